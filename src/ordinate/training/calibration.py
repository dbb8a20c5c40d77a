"""Gathers the held-out errors that conformal intervals are calibrated on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch
from ordinate.errors import DataError
from ordinate.inference import conformal
from ordinate.inference.fit import Calibration, Fit
from ordinate.inference.predictor import Predictor
from ordinate.inference.rowwise import Residuals
from ordinate.kernels.pair import Floats
from ordinate.model.model import Model
from ordinate.scan.lottery import Top, lots
from ordinate.scan.partitions import Shuffled, Subset
from ordinate.scan.plans import Plan, together
from ordinate.tables.batch import MISSING
from ordinate.training.context import Setting
from ordinate.training.request import Recipe, as_tuned

_CONFORMAL_FOLDS = 5


def calibration(
    fit: Fit, design: Design, setting: Setting, refit: Callable[[Design, Setting], Plan[list[Model]]]
) -> Plan[Calibration]:
    """Leave-one-out errors where the factor gives them; otherwise errors of refits on held-out folds."""
    if fit.solution.triangle is not None and fit.df_resid >= 1:
        sample = yield partial(_left_out_sample, fit, setting.subset, setting.recipe)
    else:
        sample = yield from _refitted_sample(fit, design, setting, refit)
    if sample is None or not len(sample.scores):
        raise DataError(
            "No held-out errors are left to calibrate conformal intervals on. Use more rows, or fewer terms."
        )
    return conformal.calibrate(*(sample.frame[name].to_numpy() for name in ("prediction", "error", "copies")))


def _refitted_sample(
    fit: Fit, design: Design, setting: Setting, refit: Callable[[Design, Setting], Plan[list[Model]]]
) -> Plan[Top | None]:
    subset, parts = setting.subset, range(_CONFORMAL_FOLDS)
    folds, penalty = (
        Shuffled(tuple(parts), setting.recipe.seed + 2),
        as_tuned(setting.recipe.penalty, fit.solution.details),
    )
    recipe = replace(setting.recipe, conformal=False, penalty=penalty, by=None, skip_errors=True)
    again = replace(
        setting,
        recipe=recipe,
        unvouched=frozenset(),
        is_part=True,
        source=f"{setting.source}, less a fold for calibration",
    )
    refits = yield from together(
        [refit(design, again.within(subset.among(folds, [j for j in parts if j != k]))) for k in parts]
    )
    jobs = [
        partial(_held_out_sample, refits[k][fit.response]._fit, subset.among(folds, [k]), recipe)
        for k in parts
    ]
    sample: Top | None = yield partial(_all_samples, jobs)
    return sample


def _sample(rows: Residuals, errors: Floats, seed: int) -> Top:
    predictions, scaled = rows.fitted + rows.residuals - errors, errors * np.sqrt(rows.precisions)
    frame = pl.DataFrame({"prediction": predictions, "error": scaled, "copies": rows.copies})
    return Top.of(
        frame, np.where(np.isfinite(errors), lots(rows.batch.rows, seed), np.nan), conformal.SAMPLE_ROWS
    )


@np.errstate(all="ignore")
def _left_out_sample(fit: Fit, subset: Subset, recipe: Recipe, batch: AnyBatch) -> Top | None:
    rows = Residuals.of(fit, subset(batch), recipe.also)
    return _sample(rows, rows.residuals / (1 - rows.leverages("Calibration")), recipe.seed) if rows else None


def _held_out_sample(fit: Fit, subset: Subset, recipe: Recipe, batch: AnyBatch) -> Top | None:
    rows = Residuals.of(fit, subset(batch), recipe.also)
    if rows is None:
        return None
    blocked = Predictor(fit.design, {MISSING: fit})(rows.batch).notes.blocked
    return _sample(rows, np.where(blocked, np.nan, rows.residuals), recipe.seed)


def _all_samples(jobs: Sequence[Callable[[AnyBatch], Top | None]], batch: AnyBatch) -> Top | None:
    samples = [sample for job in jobs if (sample := job(batch))]
    return sum(samples[1:], samples[0]) if samples else None
