"""Trial fits of a target on three quarters of its rows, and their errors on the rest, or on the latest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import polars as pl

from ordinate.design.rows.sample import Sample
from ordinate.errors import DataError, FormulaError
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.model.record import HeldOut, Latest
from ordinate.notes import of_kind
from ordinate.prediction.scoring import ScoreTally, score_batch
from ordinate.scan.lottery import Stream
from ordinate.scan.partitions import ByValue, Share, Shuffled, rows_in
from ordinate.scan.plans import Plan, add, together
from ordinate.tables.columns.column_type import label_of
from ordinate.training.context import Context
from ordinate.training.preparation import Recipe
from ordinate.training.request.spec import Spec
from ordinate.training.results import members
from ordinate.training.target.overview import Overview
from ordinate.training.trend.time_column import LEAST_TIMES

TRIAL_ROWS = 20_000  # about the most to train on, and the most to score
FEW_ROWS = 100  # one quarter of fewer would tell too little, so each is held out in turn
_PARTS = (0, 0, 0, 0, 0, 0, 1, 1)  # the training rows, and the held-out ones

FitRecipe = Callable[[Recipe, Spec, Context], Plan[Model | Models]]


@dataclass(frozen=True, eq=False)
class Trial:
    spec: Spec
    held_out: HeldOut
    rows: pl.DataFrame  # the held-out ones with their errors, or a sample of many

    def clearly_beats(self, other: "Trial") -> bool:
        """Whether its squared errors are lower by over the standard error of the paired differences."""
        rows, unit = self.rows.join(other.rows, on=("quarter", "row")), other.held_out.rmse or 1.0
        own, others, copies, weights = (
            rows.select("error", "error_right", "copies", "represented").to_numpy().T
        )
        gains = (others / unit) ** 2 - (own / unit) ** 2
        mean = weights @ gains / weights.sum()
        return bool(weights @ gains > np.sqrt(weights**2 / copies @ (gains - mean) ** 2))


def trials_of(
    recipe: Recipe, specs: Sequence[Spec], context: Context, overview: Overview, fit: FitRecipe
) -> Plan[list[Trial]]:
    """Those that could be fitted and scored. If the earlier rows give no fit, random ones are held out."""
    count, times = min(overview.count, overview.rows), overview.times
    if (time := recipe.time) and len(times.counts) >= LEAST_TIMES:
        shares = np.cumsum(times.counts)[:-1] / times.n
        last = int(np.abs(shares - _PARTS.count(0) / len(_PARTS)).argmin())
        cut, share = float(times.highs[last]), float(shares[last])
        parts = ByValue(time, np.array([cut]))
        earlier = _thinned(context.sample.among(parts, [-1, 0]), count * share, specs[0])
        later = _thinned(context.sample.among(parts, [1]), count * (1 - share), specs[0])
        latest = Latest(time, label_of(cut, recipe.design.kinds[time]), float(times.highs[-1] - cut))
        if trials := (yield from _trials(recipe, specs, context, [(earlier, later)], fit)):
            return [replace(each, held_out=replace(each.held_out, latest=latest)) for each in trials]
    distinct = count if context.sample.duplicates else overview.count  # natural repeats are dealt out
    quarters = range(4 if distinct < FEW_ROWS or overview.has_ruling_rows else 1)
    splits = [_split(recipe, specs[0], context.sample, count, quarter) for quarter in quarters]
    return (yield from _trials(recipe, specs, context, splits, fit))


def _trials(
    recipe: Recipe,
    specs: Sequence[Spec],
    context: Context,
    splits: Sequence[tuple[Sample, Sample]],
    fit: FitRecipe,
) -> Plan[list[Trial]]:
    """They share their passes."""

    def scored(spec: Spec, training: Sample, held: Sample) -> Plan[tuple[ScoreTally, float] | None]:
        spec = replace(spec.only_scored(), auto_noise=False)
        if (fitted := (yield from if_sound(fit(recipe, spec, context.as_trial(training))))) is None:
            return None
        tally = yield partial(score_batch, fitted._predictor(), held)
        return (tally, sum(model.n for model in members(fitted))) if tally and tally.errors else None

    def tried(spec: Spec) -> Plan[Trial | None]:
        found = [each for each in (yield from together([scored(spec, *split) for split in splits])) if each]
        if len(found) < len(splits) or not (held_out := _held_out(found)):
            return None
        tops = [tally.sample for tally, _ in found]
        rows = pl.concat(top.frame.with_columns(quarter=k) for k, top in enumerate(tops) if top)
        return Trial(spec, held_out, rows)

    return list(filter(None, (yield from together(list(map(tried, specs))))))


def _split(recipe: Recipe, spec: Spec, sample: Sample, count: float, quarter: int) -> tuple[Sample, Sample]:
    """The training rows and the held-out ones, at random."""
    pattern = tuple(np.roll(_PARTS, 2 * quarter).tolist())
    parts = Shuffled(pattern, Stream.TARGET_TRIAL.seeded(spec.seed), sample.duplicates)

    def thinned(part: int) -> Sample:
        rows, size = rows_in(sample, recipe.design, parts, [part]), count * _PARTS.count(part) / len(_PARTS)
        return _thinned(rows, size, spec)

    return thinned(0), thinned(1)


def _thinned(rows: Sample, size: float, spec: Spec) -> Sample:
    """Fewer, if they are many. Groups cannot spare any."""
    if size <= TRIAL_ROWS or spec.by:
        return rows
    return rows.among(
        Share(TRIAL_ROWS / size, Stream.TARGET_THINNING.seeded(spec.seed), rows.duplicates), [0]
    )


def if_sound(plan: Plan[Model | Models]) -> Plan[Model | Models | None]:
    """None if the rows are too few for the options, or if a family has no finite fit of them all."""
    try:
        fitted = yield from plan
    except (DataError, FormulaError):  # any other fault will come up again in the Gaussian fit
        return None
    families = [model for model in members(fitted) if model._fit.likelihood.link_name]
    is_unsound = any(model._fit.likelihood.separated_rows or not model.converged for model in families)
    return None if is_unsound or of_kind("unfitted groups", fitted._notes) else fitted


def _held_out(quarters: Sequence[tuple[ScoreTally, float]]) -> HeldOut | None:
    """Each comes with the number of its training rows."""
    total, training_rows = reduce(add, [(tally.errors, rows) for tally, rows in quarters])
    assert total is not None
    metrics = total.metrics()
    sizes = {name: metrics[name] for name in ("rmse", "mae", "baseline_rmse", "baseline_mae")}
    if not np.isfinite(list(sizes.values())).all():
        return None
    return HeldOut(
        latest=None, **sizes, rows=total.n, training_rows=training_rows // len(quarters), fits=len(quarters)
    )
