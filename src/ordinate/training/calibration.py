"""Gathers the held-out errors that conformal intervals are calibrated on."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from ordinate.design.encoding import AnyBatch
from ordinate.design.sample import Sample
from ordinate.errors import DataError
from ordinate.fitted import conformal
from ordinate.fitted.conformal import Calibration
from ordinate.fitted.fit import Fit
from ordinate.fitted.leverage import leverages_with_copies
from ordinate.fitted.linear import Residuals
from ordinate.kernels.pair import Floats
from ordinate.model.model import Model
from ordinate.prediction.predictor import Predictor
from ordinate.scan.lottery import Stream, Top, row_uniforms
from ordinate.scan.partitions import Shuffled
from ordinate.scan.plans import Plan, add, together
from ordinate.tables.batch import MISSING
from ordinate.training.context import Context
from ordinate.training.request.spec import Spec

_CONFORMAL_FOLDS = 5

Refit = Callable[[Spec, Context], Plan[list[Model]]]


def calibration(fit: Fit, spec: Spec, context: Context, refit: Refit) -> Plan[Calibration]:
    """Leave-one-out errors where the factor gives them; otherwise errors of refits on held-out folds."""
    if fit.has_leverages and fit.df_resid >= 1:
        errors = yield partial(_left_out_errors, fit, context.sample.with_known_copies(), spec.seed)
    else:
        errors = yield from _refitted_errors(fit, spec, context, refit)
    if errors is None or not len(errors.scores):
        raise DataError(
            "No held-out errors are left to calibrate conformal intervals on. Use more rows, or fewer terms."
        )
    predictions, sizes, repeats = (column.to_numpy() for column in errors.frame)
    duplicates = context.sample.duplicates
    copies = duplicates.typical if duplicates and duplicates.is_whole else 1.0
    return conformal.calibrate(predictions, sizes, repeats, copies)


def _refitted_errors(fit: Fit, spec: Spec, context: Context, refit: Refit) -> Plan[Top | None]:
    sample, parts = context.sample, range(_CONFORMAL_FOLDS)
    folds = Shuffled(tuple(parts), Stream.CALIBRATION_FOLDS.seeded(spec.seed), sample.duplicates)
    held = Spec(estimator=spec.estimator.as_tuned(fit.solution), seed=spec.seed)
    source = f"{context.source}, less a fold for calibration"
    trainings = [context.as_trial(sample.among(folds, [j for j in parts if j != k]), source) for k in parts]
    refits = yield from together([refit(held, training) for training in trainings])
    fits = [models[fit.response]._fit for models in refits]
    samples = [sample.among(folds, [k]) for k in parts]
    errors: Top | None = yield partial(_held_out_errors, fits, samples, spec.seed)
    return errors


def _sampled_errors(rows: Residuals, errors: Floats, seed: int) -> Top:
    """A uniform sample of the finite errors, times √w, each beside the prediction that made it."""
    predictions, scaled = rows.fitted + rows.residuals - errors, errors * np.sqrt(rows.precisions)
    repeats = np.ones(len(errors)) if rows.repeats is None else rows.repeats
    frame = pl.DataFrame({"prediction": predictions, "error": scaled, "repeats": repeats})
    draws = row_uniforms(rows.batch.rows, Stream.CALIBRATION_SAMPLE.seeded(seed))
    return Top.of(frame, np.where(np.isfinite(errors), draws, np.nan), conformal.SAMPLE_ROWS)


@np.errstate(all="ignore")
def _left_out_errors(fit: Fit, sample: Sample, seed: int, batch: AnyBatch) -> Top | None:
    rows = fit.linear.residuals(sample, batch)
    if rows is None:
        return None
    room = 1 - leverages_with_copies(fit.triangle("Calibration"), rows)
    return _sampled_errors(rows, rows.residuals / room, seed)


def _held_out_errors(fits: list[Fit], samples: list[Sample], seed: int, batch: AnyBatch) -> Top | None:
    errors = None
    for fit, sample in zip(fits, samples):
        if (rows := fit.linear.residuals(sample, batch)) is not None:
            blocked = Predictor(fit.design, {MISSING: fit})(rows.batch).notes.blocked
            errors = add(errors, _sampled_errors(rows, np.where(blocked, np.nan, rows.residuals), seed))
    return errors
