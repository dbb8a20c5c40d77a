"""A formula that is being tried: fitting it, scoring it, and choosing the best of several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from ordinate.design.design import Design
from ordinate.design.rows.sample import Sample
from ordinate.errors import DataError
from ordinate.estimators.base import Unfittable
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.model.score import Score
from ordinate.prediction.predictor import Predictor
from ordinate.prediction.scoring import ScoreTally, score_batch
from ordinate.scan.plans import Plan
from ordinate.text import as_typed
from ordinate.training.context import Context
from ordinate.training.fit import fit_recipe
from ordinate.training.preparation import Recipe, recipe_for
from ordinate.training.request.spec import Spec

Fitted = Model | Models
Scorer = Callable[[Predictor], Plan[ScoreTally | None]]


@dataclass(frozen=True, eq=False)
class Candidate:
    design: Design
    spec: Spec
    recipe: Recipe | None = None

    def settled(self, sample: Sample, parts: Sequence[Sample] = ()) -> Plan[Self]:
        """With the recipe of these rows, for the fit of them all and for those of any part of them."""
        return replace(self, recipe=(yield from recipe_for(self.design, self.spec, sample, parts)))

    def fitted(self, context: Context) -> Plan[Fitted]:
        """A part of the rows is fitted only to be scored."""
        assert self.recipe is not None
        spec = self.spec.only_scored() if context.is_part else self.spec
        return naming_rows(fit_recipe(self.recipe, spec, context), context)


def naming_rows(plan: Plan[Fitted], context: Context) -> Plan[Fitted]:
    """A part may be separated where all the rows are not, so the error says which rows it means."""
    try:
        return (yield from plan)
    except Unfittable as error:
        raise type(error)(f"In {context.source}: {error}") from None


def scored(sample: Sample, predictor: Predictor) -> Plan[ScoreTally | None]:
    tally: ScoreTally | None = yield partial(score_batch, predictor, sample)
    return tally


def best_of(scores: Sequence[Score], metric: str) -> int:
    """The place of the lowest `metric`: the RMSE, a quantile's pinball loss, or a family's deviance.

    A formula cannot win by declining to predict hard rows: each costs what the baseline's rows do.
    """
    rows = max(score.n + score.n_unpredicted for score in scores)
    baseline = max((score.baseline_rmse for score in scores if score.n), default=None)
    if baseline is None:
        raise DataError(
            "No validation row could be predicted, so no formula can be chosen. "
            "Use more rows, or leave out terms whose values or levels those rows lack."
        )
    if metric != "rmse":  # half the MAE is about the mean's pinball loss
        lost = max(s.baseline_deviance if metric == "deviance" else s.baseline_mae / 2 for s in scores if s.n)
        if not np.isfinite(lost):
            raise DataError(
                "Some validation rows have a response outside the family's range, so no formula can be "
                "chosen. Mend or remove them."
            )
        totals = [getattr(s, metric) * s.n + lost * (rows - s.n) if s.n else np.inf for s in scores]
        return int(np.argmin(totals))
    errors = [
        np.hypot(s.rmse * (s.n / rows) ** 0.5, baseline * (1 - s.n / rows) ** 0.5) if s.n else np.inf
        for s in scores
    ]
    return int(np.argmin(errors))


def separated_in(tallies: Sequence[ScoreTally | None]) -> set[int]:
    """The places of the formulas that could not predict some rows, and had left separated rows out."""
    return {place for place, tally in enumerate(tallies) if tally and tally.n_separated}


def handicap_notes(formulas: Sequence[str], separated: set[int]) -> list[str]:
    priors = as_typed("--ridge auto or --auto", "penalty=Ridge() or auto=True")
    return [
        f"{formulas[place]} leaves separated rows out, and each row like them cost it the baseline's error "
        f"in the comparison. It may do better with a prior, from {priors}."
        for place in sorted(separated)
    ]
