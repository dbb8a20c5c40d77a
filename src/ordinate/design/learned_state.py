"""What a design must learn from the training rows before it can be encoded: fills, scales and knots."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ordinate.design.bases.bumps import Joint, level_numbers
from ordinate.design.design import Design
from ordinate.design.expressions import Evaluator
from ordinate.design.functions.kinds import Learner
from ordinate.design.gap_flags import flags_of, with_flags
from ordinate.design.quantiles import Quantiles
from ordinate.design.unusable import not_finite
from ordinate.formula.nodes import canonical, walk
from ordinate.formula.terms import Factor
from ordinate.kernels.pair import Floats
from ordinate.tables.batch import Batch


def ready_calls(design: Design) -> dict[str, Learner]:
    """The calls whose state can be learned next: they have none yet, but the calls inside them do."""
    calls = (each for each in design.learned_calls.items() if not isinstance(each[1], Joint))  # it comes last
    lacking = {name: call for name, call in calls if name not in design.state}
    return {
        name: call
        for name, call in lacking.items()
        if not any(isinstance(inner, Learner) and inner.key in lacking for inner in walk(call.argument))
    }


@np.errstate(all="ignore")
def summarise(call: Learner, design: Design, batch: Batch, counts: Floats | None) -> Any:
    values = Evaluator(design, batch).numbers(call.argument)
    if not np.isfinite(values).all():
        argument = Factor(call.argument, canonical(call.argument))
        raise not_finite(argument, batch, int(np.isfinite(values).argmin()))
    return call.summary(values, counts)


@dataclass(frozen=True, eq=False)
class Profile:
    """What imputing and `--auto` need to know of one column."""

    missing: int
    values: Quantiles  # of a number, or of hashes of text

    @staticmethod
    def of(column: str, batch: Batch, counts: Floats | None) -> Profile:
        present = ~batch.missing(column)
        if batch.is_text(column):
            codes, labels = batch.levels(column)
            values = level_numbers(labels)[codes[present]]
        else:
            values = batch.numbers(column)[present]
            if np.isinf(values).any():
                raise not_finite(Factor.column(column), batch, int(np.isinf(batch.numbers(column)).argmax()))
        quantiles = Quantiles.of(values, None if counts is None else counts[present])
        return Profile(int((~present).sum() if counts is None else counts @ ~present), quantiles)

    def __add__(self, other: Profile) -> Profile:
        return Profile(self.missing + other.missing, self.values + other.values)


def with_fills(design: Design, profiles: dict[str, Profile]) -> Design:
    """Fill each number with its median, and flag the columns that had gaps with a term of their own."""
    filled = [column for column in flags_of(design) if column in profiles]
    fills = {c: float(profiles[c].values.at(0.5)) if profiles[c].values.n else 0.0 for c in filled}
    if design.noise:
        imputed = {column: profiles[column] for column in design.imputed}
        design = replace(design, noise=with_fills(replace(design.noise, fills={}), imputed))
    return with_flags(replace(design, fills=fills), [column for column in fills if profiles[column].missing])
