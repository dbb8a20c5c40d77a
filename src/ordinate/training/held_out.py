"""A bounded sample of the training rows, each with the prediction of a fit that did not see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np
import polars as pl

from ordinate.design.encoding import AnyBatch
from ordinate.design.rows.sample import Sample, SampleRows
from ordinate.fitted.fit import Fit
from ordinate.fitted.leverage import leverages_with_copies
from ordinate.fitted.linear import Residuals
from ordinate.kernels.pair import Floats, Ints
from ordinate.model.model import Model
from ordinate.prediction.predictor import Predictor
from ordinate.scan.lottery import RowSample, Stream, Top, row_uniforms
from ordinate.scan.partitions import Shuffled
from ordinate.scan.plans import Plan, add, together
from ordinate.tables.batch import MISSING, Batch
from ordinate.training.context import Context
from ordinate.training.request.spec import Spec

_FOLDS = 5
_WIDEST_ARRAY = 200

Refit = Callable[[Spec, Context], Plan[list[Model]]]


@dataclass(frozen=True, eq=False)
class HeldOutRows:
    """Under a link, `errors` are those of the working response."""

    batch: Batch  # with the model's columns, if they were asked for
    are_left_out: bool  # one at a time, rather than in folds
    design_effect: float  # of any sampling weights
    y: Floats
    linear: Floats  # the linear predictor
    errors: Floats  # times √w
    leverages: Floats  # with those of a row's copies; where folds were refitted, the average one
    precisions: Floats  # as they were given
    repeats: Floats  # or sampling weights, whose mean is one
    counts: Floats  # for how many observations a row counts, with its copies as one between them


@dataclass(frozen=True)
class Draw:
    """Which of the rows to keep: a uniform sample."""

    size: int
    seed: int
    keeps_columns: bool = False
    share: float = 1.0  # of the rows, beyond which none can be drawn, so that they need no leverage

    def __call__(self, batch: AnyBatch) -> Ints:
        """As a partition, whose part 0 has the rows that may be drawn."""
        return np.where(self._uniforms(batch) >= 1 - self.share, 0, -1)

    def _uniforms(self, batch: AnyBatch) -> Floats:
        return row_uniforms(batch.rows, Stream.CALIBRATION_SAMPLE.seeded(self.seed))

    def of(self, fit: Fit, used: SampleRows, rows: Residuals, errors: Floats, leverages: Floats) -> RowSample:
        """Only finite errors are drawn."""
        figures = {
            "y": used.observed(fit.response),
            "linear": rows.fitted + rows.residuals - errors,
            "errors": errors * np.sqrt(rows.used.noise_precisions),
            "leverages": leverages,
            "precisions": used.noise_precisions,
            "repeats": used.represented,
            "counts": used.represented_counts / used.together / fit.design.weighting.design_effect,
        }
        frame = pl.DataFrame({f"(held-out {name})": values for name, values in figures.items()})
        like = Batch(pl.DataFrame(), {}, (), "", 0, 0)
        if self.keeps_columns and (own := _with_columns(used.batch, fit.design.predictors)):
            frame = frame.hstack(own.frame if own.chosen is None else own.frame[own.chosen])
            like = replace(own.holding(pl.DataFrame()), first_row=0, first_row_in_source=0)
        draws = np.where(np.isfinite(errors), self._uniforms(used.batch), np.nan)
        return RowSample(Top.of(frame, draws, self.size), like)


def _with_columns(batch: AnyBatch, names: Sequence[str]) -> Batch | None:
    """A wide array, which may be sparse, is not copied."""
    if isinstance(batch, Batch):
        return batch
    return batch.named(names) if len(names) <= _WIDEST_ARRAY else None


def held_out_rows(
    fit: Fit, spec: Spec, context: Context, refit: Refit, draw: Draw
) -> Plan[HeldOutRows | None]:
    """Leave-one-out errors where the factor gives them; otherwise errors of refits on held-out folds."""
    if _can_leave_out(fit):
        return (yield from left_out_rows(fit, context.sample, draw))
    return _rows_in(fit, (yield from _refitted(fit, spec, context, refit, draw)), are_left_out=False)


def left_out_rows(fit: Fit, sample: Sample, draw: Draw) -> Plan[HeldOutRows | None]:
    """Without a refit. If the fit has no leverages, each row is taken to have the average one."""
    drawn = yield partial(_left_out, fit, sample.with_known_copies().among(draw, [0]), draw)
    return _rows_in(fit, drawn, are_left_out=_can_leave_out(fit))


def _can_leave_out(fit: Fit) -> bool:
    return fit.has_leverages and fit.df_resid >= 1


def _rows_in(fit: Fit, drawn: RowSample | None, *, are_left_out: bool) -> HeldOutRows | None:
    if drawn is None or not len(drawn.top.scores):
        return None
    batch = drawn.batch()
    figures = (batch.numbers(f"(held-out {field.name})") for field in fields(HeldOutRows)[3:])
    return HeldOutRows(batch, are_left_out, fit.design.weighting.design_effect, *figures)


def _refitted(fit: Fit, spec: Spec, context: Context, refit: Refit, draw: Draw) -> Plan[RowSample | None]:
    sample, parts = context.sample, range(_FOLDS)
    folds = Shuffled(tuple(parts), Stream.CALIBRATION_FOLDS.seeded(spec.seed), sample.duplicates)
    held = Spec(estimator=spec.estimator.as_tuned(fit.solution), seed=spec.seed)
    source = f"{context.source}, less a fold for calibration"
    trainings = [context.as_trial(sample.among(folds, [j for j in parts if j != k]), source) for k in parts]
    refits = yield from together([refit(held, training) for training in trainings])
    fits = [models[fit.response]._fit for models in refits]
    samples = [sample.among(folds, [k]).among(draw, [0]) for k in parts]
    drawn: RowSample | None = yield partial(_held_out, fits, samples, draw, fit.mean_leverage)
    return drawn


@np.errstate(all="ignore")
def _left_out(fit: Fit, sample: Sample, draw: Draw, batch: AnyBatch) -> RowSample | None:
    if not (used := sample.rows(fit.design, batch)):
        return None
    rows = fit.linear.residuals_of(used)
    if _can_leave_out(fit):
        leverages = leverages_with_copies(fit.triangle("Calibration"), rows)
    else:
        leverages = np.full(used.batch.count, fit.mean_leverage)
    return draw.of(fit, used, rows, rows.residuals / (1 - leverages), leverages)


def _held_out(
    fits: Sequence[Fit], samples: Sequence[Sample], draw: Draw, leverage: float, batch: AnyBatch
) -> RowSample | None:
    drawn = None
    for fit, sample in zip(fits, samples):
        if used := sample.rows(fit.design, batch):
            rows = fit.linear.residuals_of(used)
            blocked = Predictor(fit.design, {MISSING: fit})(used.batch).notes.blocked
            errors = np.where(blocked, np.nan, rows.residuals)
            drawn = add(drawn, draw.of(fit, used, rows, errors, np.full(len(errors), leverage)))
    return drawn
