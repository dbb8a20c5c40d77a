"""Trial fits of a target on three quarters of its rows, and their errors on the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ordinate.design.sample import Sample
from ordinate.errors import DataError, FormulaError
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.model.record import HeldOut
from ordinate.notes import of_kind
from ordinate.prediction.score_sums import ErrorSums
from ordinate.prediction.scoring import score_batch
from ordinate.scan.lottery import Stream
from ordinate.scan.partitions import Share, Shuffled, rows_in
from ordinate.scan.plans import Plan, together
from ordinate.training.context import Context
from ordinate.training.preparation import Recipe
from ordinate.training.request.spec import Spec
from ordinate.training.results import members

TRIAL_ROWS = 20_000  # about the most to train on, and the most to score
_PARTS = (0, 0, 0, 0, 0, 0, 1, 1)  # the training rows, and the held-out ones

FitRecipe = Callable[[Recipe, Spec, Context], Plan[Model | Models]]


@dataclass(frozen=True, eq=False)
class Trial:
    spec: Spec
    held_out: HeldOut


def trials_of(
    recipe: Recipe, specs: Sequence[Spec], context: Context, count: float, fit: FitRecipe
) -> Plan[list[Trial]]:
    """Those that could be fitted and scored. They share their passes."""
    spec, duplicates, share = specs[0], context.sample.duplicates, _PARTS.count(0) / len(_PARTS)
    parts = Shuffled(_PARTS, Stream.TARGET_TRIAL.seeded(spec.seed), duplicates)

    def thinned(part: int, size: float) -> Sample:
        """`size` is what the rows of this kind would come to. Groups cannot spare any of theirs."""
        rows = rows_in(context.sample, recipe.design, parts, [part])
        if size <= TRIAL_ROWS or spec.by:
            return rows
        return rows.among(Share(TRIAL_ROWS / size, Stream.TARGET_THINNING.seeded(spec.seed), duplicates), [0])

    training, held = context.as_trial(thinned(0, share * count)), thinned(1, (1 - share) * count)

    def tried(spec: Spec) -> Plan[Trial | None]:
        fitted = yield from if_sound(fit(recipe, replace(spec.only_scored(), auto_noise=False), training))
        if fitted is None:
            return None
        tally = yield partial(score_batch, fitted._predictor(), held)
        held_out = tally and tally.errors and _held_out(tally.errors, sum(m.n for m in members(fitted)))
        return Trial(spec, held_out) if held_out else None

    return list(filter(None, (yield from together(list(map(tried, specs))))))


def if_sound(plan: Plan[Model | Models]) -> Plan[Model | Models | None]:
    """None if the rows are too few for the options, or if a family has no finite fit of them all."""
    try:
        fitted = yield from plan
    except (DataError, FormulaError):  # any other fault will come up again in the Gaussian fit
        return None
    families = [model for model in members(fitted) if model._fit.likelihood.link_name]
    is_unsound = any(model._fit.likelihood.separated_rows or not model.converged for model in families)
    return None if is_unsound or of_kind("unfitted groups", fitted._notes) else fitted


def _held_out(total: ErrorSums, training_rows: float) -> HeldOut | None:
    metrics = total.metrics()
    sizes = {name: metrics[name] for name in ("rmse", "mae", "baseline_rmse", "baseline_mae")}
    if not np.isfinite(list(sizes.values())).all():
        return None
    return HeldOut(**sizes, rows=total.n, training_rows=training_rows)
