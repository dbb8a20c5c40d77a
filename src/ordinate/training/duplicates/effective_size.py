"""Makes the copies of a row one observation between them, for a fit whose priors the evidence chooses."""

from dataclasses import replace

from ordinate.text import counted
from ordinate.training.context import Context
from ordinate.training.gathering.main_pass import Gathered


def with_copies_as_one(gathered: Gathered, context: Context) -> tuple[Gathered, Context]:
    """Every row becomes the same share of an observation, so the rows keep their weights among themselves.

    The share is one over the copies of an average row. The count is then Kish's effective sample size.
    """
    share = gathered.n / (gathered.n + sum((gathered.surplus or {}).values()))
    if share > 1 - 1e-12:
        return gathered, context
    moments, columns = gathered.moments and gathered.moments.counted(share), gathered.columns
    if columns:  # its means and spreads stay as they are
        columns = replace(columns, count=columns.count * share, log_weight=columns.log_weight * share)
    memories = {group: memory.counted(share) for group, memory in (gathered.memories or {}).items()}
    gathered = replace(gathered, moments=moments, columns=columns, surplus=None, memories=memories)
    size = counted(round(gathered.n), "observation")
    note = f"Copies of a row add no evidence, so the priors and the errors rest on {size}."
    return gathered, context.within(replace(context.sample, share=context.sample.share * share)).noting(note)
