"""How well a family fits: its deviance, that of the null model, the log-likelihood and the dispersion."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch
from ordinate.design.rows.sample import Sample, SampleRows
from ordinate.estimators.base import Task
from ordinate.fitted.likelihoods import scatter
from ordinate.fitted.likelihoods.family import Family, bounded
from ordinate.fitted.linear import LinearPredictor
from ordinate.kernels.pair import Floats, Pair
from ordinate.scan.plans import Plan

_LONGEST_STEP, _LAST_STEP, _MOST_STEPS = 5.0, 1e-4, 100


@dataclass(frozen=True)
class NullModel:
    """The deviance of some rows as a function of the intercept alone, by one row that stands for them all.

    That is exact, except for the logit link beside an offset.
    """

    least: float  # at the intercept that gives this mean
    mean: float
    weight: float

    def deviance(self, family: Family, intercept: float) -> float:
        return (
            self.least + self.weight * family.deviances(np.array([self.mean]), np.array([intercept])).item()
        )

    def joined(self, other: NullModel, family: Family) -> NullModel:
        weight = self.weight + other.weight
        mean = (self.weight * self.mean + other.weight * other.mean) / weight
        with np.errstate(divide="ignore"):
            intercept = float(bounded(family.linear(np.array(mean))))
        return NullModel(self.deviance(family, intercept) + other.deviance(family, intercept), mean, weight)


@dataclass(frozen=True)
class Deviances:
    """Sums over some rows, at their fit."""

    deviance: float
    pearson: float  # χ²
    constant: float  # the part of the log-likelihood that does not depend on θ
    weight: float
    null: NullModel
    bins: scatter.Bins

    def joined(self, other: Deviances, family: Family) -> Deviances:
        return Deviances(
            self.deviance + other.deviance,
            self.pearson + other.pearson,
            self.constant + other.constant,
            self.weight + other.weight,
            self.null.joined(other.null, family),
            scatter.joined(self.bins, other.bins),
        )

    def times(self, factor: float) -> Deviances:
        """Had every weight been multiplied by this."""
        null = replace(self.null, least=factor * self.null.least, weight=factor * self.null.weight)
        sums = factor * self.deviance, factor * self.pearson, factor * self.constant, factor * self.weight
        return Deviances(*sums, null, scatter.discounted(self.bins, factor))

    def recorded_in(self, family: Family, design: Design, df: float) -> Family:
        log_lik = family.log_likelihood(self.deviance, self.constant, self.weight)
        is_known = design.weighting.has_likelihood and not (family.is_mixed or math.isnan(log_lik))
        return replace(
            family,
            deviance=self.deviance,
            null_deviance=self.null.least if has_intercept(design) else self.null.deviance(family, 0.0),
            null_model=(self.null.least, self.null.mean, self.null.weight),
            scatter=self.bins,
            log_lik=log_lik if is_known else None,
            dispersion=self.pearson / df if df > 1e-9 else None,
        )

    @staticmethod
    def kept_by(family: Family, pearson: float, weight: float) -> Deviances:
        """Those that were `recorded_in` it."""
        log_lik = math.nan if family.log_lik is None else family.log_lik
        constant = log_lik - family.log_likelihood(family.deviance, 0.0, weight)
        return Deviances(
            family.deviance, pearson, constant, weight, NullModel(*family.null_model), family.scatter
        )


def deviances_of(
    family: Family, linear: LinearPredictor, sample: Sample, intercept: float
) -> Plan[Deviances | None]:
    """The null model is measured at this intercept, which should be near its own."""
    if (found := (yield partial(_sums, family, linear, intercept, sample))) is None:
        return None
    deviance, pearson, null, score, information, constant, weight = found[0].tolist()
    at = np.array([intercept])
    unit, from_zero = (each.item() for each in family.expected(np.zeros(1), at))
    mean = float(np.clip(family.mean(at).item() * (1 - score / information / from_zero), *family.ends))
    excess = NullModel(0.0, mean, information / unit)
    least = max(null - excess.deviance(family, intercept), 0.0)
    return Deviances(
        max(deviance, 0.0), pearson, constant, weight, replace(excess, least=least), scatter.frozen(found[1])
    )


def _sums(
    family: Family, linear: LinearPredictor, intercept: float, sample: Sample, batch: AnyBatch
) -> tuple[Floats, dict[int, Floats]] | None:
    if (rows := linear.residuals(sample, batch)) is None:
        return None
    y, fitted, null = rows.used.observed(linear.response), bounded(rows.fitted), _null(rows.used, intercept)
    weights, residuals = family.expected(y, fitted)
    null_weights, null_residuals = family.expected(y, null)
    pearson = weights * residuals**2
    each = (
        family.deviances(y, fitted),
        pearson,
        family.deviances(y, null),
        null_weights * null_residuals,
        null_weights,
    )
    constant = rows.copies @ family.constants(y, rows.used.noise_precisions)
    sums = np.array([*(rows.weights @ own for own in each), constant, rows.weights.sum()])
    return sums, family.scatter_of(rows, y, pearson)


def _null(rows: SampleRows, intercept: float) -> Floats:
    offset = rows.encoded.offset
    return bounded(intercept + (np.zeros(rows.batch.count) if offset is None else Pair.of(offset).hi))


def has_intercept(design: Design) -> bool:
    return bool(design.formula.intercept or design.formula.absorbed)


def null_intercept(family: Family, task: Task) -> Plan[float]:
    """Beside an offset it takes Newton's steps, each a pass over a design that has no terms."""
    design = task.layout.design
    if not has_intercept(design):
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
