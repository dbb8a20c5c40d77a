"""How well a family fits: its deviance, that of the null model, the log-likelihood and the dispersion."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch
from ordinate.design.sample import Sample, SampleRows
from ordinate.estimators.base import Task
from ordinate.fitted.likelihoods.family import Family, bounded
from ordinate.fitted.likelihoods.scatter import frozen
from ordinate.fitted.linear import LinearPredictor
from ordinate.kernels.pair import Floats, Pair
from ordinate.scan.plans import Plan

_LONGEST_STEP, _LAST_STEP, _MOST_STEPS = 5.0, 1e-4, 100


def measured(
    family: Family, linear: LinearPredictor, task: Task, df_model: float
) -> Plan[tuple[Family, float]]:
    """The family with its figures, and the root of Pearson's χ²."""
    intercept = yield from _null_intercept(family, task)
    sums, scatter = yield partial(_sums, family, linear, intercept, task.sample)
    deviance, null, pearson, constant, weight = np.maximum(sums, [0, 0, 0, -np.inf, 0]).tolist()
    log_lik, df = family.log_likelihood(deviance, constant, weight), task.problem.n - df_model
    found = replace(
        family,
        deviance=deviance,
        null_deviance=null,
        scatter=frozen(scatter),
        log_lik=None if family.is_mixed or math.isnan(log_lik) else log_lik,
        dispersion=pearson / df if df > 1e-9 else None,
    )
    return found, math.sqrt(pearson)


def _sums(
    family: Family, linear: LinearPredictor, intercept: float, sample: Sample, batch: AnyBatch
) -> tuple[Floats, dict[int, Floats]] | None:
    if (rows := linear.residuals(sample, batch)) is None:
        return None
    y, fitted = rows.used.observed(linear.response), bounded(rows.fitted)
    weights, residuals = family.expected(y, fitted)
    each = (
        family.deviances(y, fitted),
        family.deviances(y, _null(rows.used, intercept)),
        weights * residuals**2,
    )
    constant = rows.copies @ family.constants(y, rows.precisions)
    sums = np.array([*(rows.weights @ own for own in each), constant, rows.weights.sum()])
    return sums, family.scatter_of(rows, y, weights * residuals**2)


def _null(rows: SampleRows, intercept: float) -> Floats:
    offset = rows.encoded.offset
    return bounded(intercept + (np.zeros(rows.batch.count) if offset is None else Pair.of(offset).hi))


def _null_intercept(family: Family, task: Task) -> Plan[float]:
    """Beside an offset it takes Newton's steps, each a pass over a design that has no terms."""
    design = task.layout.design
    if not (design.formula.intercept or design.formula.absorbed):
        return 0.0
    left = float(task.problem.means()[-1])  # the response's mean, less the offset's
    intercept = float(family.linear(np.array(task.mean))) - (task.mean - left)
    if not design.formula.offsets:
        return float(family.linear(np.array(left)))
    bare = replace(design, formula=replace(design.formula, terms=(), absorbed=(), pooled=()))
    sample = task.sample.requiring([c for c in design.predictors if c not in design.imputed])
    for _ in range(_MOST_STEPS):
        score, information = yield partial(_null_sums, family, bare, intercept, sample)
        intercept += (step := float(np.clip(score / information, -_LONGEST_STEP, _LONGEST_STEP)))
        if abs(step) < _LAST_STEP:
            break
    return intercept


def _null_sums(
    family: Family, design: Design, intercept: float, sample: Sample, batch: AnyBatch
) -> Floats | None:
    if not (rows := sample.rows(design, batch)):
        return None
    weights, residuals = family.observed(rows.observed(0), _null(rows, intercept))
    return np.array([rows.weights_or_ones() @ (weights * residuals), rows.weights_or_ones() @ weights])
