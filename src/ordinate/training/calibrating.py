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
from ordinate.inference.prediction import Predictor
from ordinate.inference.rowwise import Residuals
from ordinate.kernels.pair import Floats
from ordinate.model.model import Model
from ordinate.scan.plans import Plan, together
from ordinate.scan.sampling import Top, lots
from ordinate.solvers.options import Bayes, Lasso, Ridge
from ordinate.tables.batch import MISSING
from ordinate.training.parts import Shuffled, Subset
from ordinate.training.setting import Setting

_CONFORMAL_FOLDS = 5


def calibration(
    fit: Fit, design: Design, setting: Setting, refit: Callable[[Design, Setting], Plan[list[Model]]]
) -> Plan[Calibration]:
    """Leave-one-out errors where the factor gives them; otherwise errors of refits on held-out folds."""
    recipe, subset = setting.recipe, setting.subset
    if fit.solution.triangle is not None:
        sample = yield partial(_left_out_sample, fit, subset, recipe.also, recipe.seed)
    else:
        folds, parts, penalty = (
            Shuffled(tuple(range(_CONFORMAL_FOLDS)), recipe.seed + 2),
            range(_CONFORMAL_FOLDS),
            recipe.penalty,
        )
        if isinstance(penalty, Ridge | Lasso | Bayes):
            details = fit.solution.details
            penalty = (
                Lasso(details["lasso"], ridge=details.get("ridge", 0.0), standardize=penalty.standardize)
                if "lasso" in details
                else replace(penalty, strength=details["ridge"])
            )
        again = replace(
            setting, recipe=replace(recipe, conformal=False, penalty=penalty, by=None), unvouched=frozenset()
        )
        refits = yield from together(
            [refit(design, again.within(subset.among(folds, [j for j in parts if j != k]))) for k in parts]
        )
        jobs = [
            partial(
                _held_out_sample,
                models[fit.response]._fit,
                subset.among(folds, [k]),
                recipe.also,
                recipe.seed,
            )
            for k, models in zip(parts, refits)
        ]
        sample = yield partial(_all_samples, jobs)
    if sample is None or not len(sample.scores):
        raise DataError(
            "No held-out errors are left to calibrate conformal intervals on. Use more rows, or fewer terms."
        )
    return conformal.calibrate(sample.frame["prediction"].to_numpy(), sample.frame["error"].to_numpy())


def _sample(rows: AnyBatch, predictions: Floats, errors: Floats, seed: int) -> Top:
    frame = pl.DataFrame({"prediction": predictions, "error": errors})
    return Top.of(frame, np.where(np.isfinite(errors), lots(rows.rows, seed), np.nan), conformal.SAMPLE_ROWS)


@np.errstate(all="ignore")
def _left_out_sample(
    fit: Fit, subset: Subset, also: tuple[str, ...], seed: int, batch: AnyBatch
) -> Top | None:
    rows = Residuals.of(fit, subset(batch), also)
    if rows is None:
        return None
    errors = rows.residuals / (1 - rows.leverages("Calibration"))
    return _sample(rows.batch, rows.fitted + rows.residuals - errors, errors * np.sqrt(rows.precisions), seed)


def _held_out_sample(
    fit: Fit, subset: Subset, also: tuple[str, ...], seed: int, batch: AnyBatch
) -> Top | None:
    rows = Residuals.of(fit, subset(batch), also)
    if rows is None:
        return None
    blocked = Predictor(fit.design, {MISSING: fit})(rows.batch).notes.blocked
    return _sample(
        rows.batch, rows.fitted, np.where(blocked, np.nan, rows.residuals * np.sqrt(rows.precisions)), seed
    )


def _all_samples(jobs: Sequence[Callable[[AnyBatch], Top | None]], batch: AnyBatch) -> Top | None:
    samples = [sample for job in jobs if (sample := job(batch))]
    return sum(samples[1:], samples[0]) if samples else None
