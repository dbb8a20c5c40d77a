"""The standard errors of a reweighted fit: Huber's own, as in MASS, and the sandwich."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ordinate.covariance.row_meat import summing_axes
from ordinate.covariance.sandwich import meat_of, with_meat
from ordinate.covariance.scores import PURPOSE, ScoredRows, Scores
from ordinate.design.rows.sample import Sample
from ordinate.estimators.base import Task
from ordinate.estimators.reweighted.passes import LEAST_CURVATURE, Iterate
from ordinate.fitted.fit import Fit
from ordinate.fitted.leverage import sparse_whitened
from ordinate.fitted.likelihoods.resistant import ResistantLikelihood
from ordinate.fitted.robust import Sandwich
from ordinate.kernels.pair import Floats
from ordinate.scan.plans import Plan
from ordinate.solvers.arrow import Arrow
from ordinate.solvers.exact import Factored
from ordinate.solvers.factor import DenseFactor, SparseAxes
from ordinate.solvers.problem import Problem
from ordinate.solvers.solution import Triangle

_FLAT = 100 * LEAST_CURVATURE
_LEAST_INVERTED = 1e-5  # in a full matrix, the rounding of a flatter direction would swamp all the others
_FLAT_NOTE = (
    "Some coefficient rests only on rows that were weighed down, so the loss is flat along it and "
    "its robust error is huge. Merge rare levels, or use the default errors."
)


def unweighted_factor(triangle: Triangle, reweighted: Task, task: Task) -> tuple[Triangle, Floats]:
    """The factor with the same penalty, but without the likelihood's weights, and its errors for σ = 1."""
    if task.layout.penalised.any():
        change = _change_of_products(triangle, reweighted.problem, task.problem)
        triangle = Triangle(DenseFactor(triangle.lower @ np.linalg.cholesky(change)), triangle.kept)
        return triangle, np.hypot.reduce(triangle.inverse(), axis=1, initial=0.0)
    plain = task.factored().solution(task.response)
    assert plain.triangle is not None and plain.unit_errors is not None
    return plain.triangle, plain.unit_errors


def _change_of_products(triangle: Triangle, old: Problem, new: Problem) -> Floats:
    """I + L⁻¹(new − old)L⁻ᵀ, where LL' is the old products plus any penalty."""
    before, after = (triangle.whitened(Factored.of(each).lower()[: each.size].T) for each in (old, new))
    return np.asarray(np.eye(triangle.rank) - before.T @ before + after.T @ after)


def with_sandwich(fit: Fit, sample: Sample, sandwich: Sandwich) -> Plan[tuple[Fit, list[str]]]:
    """The bread is the Hessian of the loss, and the levels' means are taken under the same weights."""
    scores = Scores.of(fit, sample)
    if (axes := summing_axes(scores)) and not (sandwich.ties_rows or fit.layout.penalised.any()):
        bread = Arrow.of(axes, (yield scores.job(_curvature_products, axes)))
        meat = yield from meat_of(scores, sandwich)
        if isinstance(bread, Arrow) and isinstance(meat.matrix, Arrow):
            fit, notes = with_meat(fit, sandwich, replace(meat, matrix=meat.matrix.between_inverses(bread)))
            return fit, notes if bread.exceeds(_FLAT) else [*notes, _FLAT_NOTE]
    assert isinstance(fit.likelihood, ResistantLikelihood)
    curvature = yield partial(Iterate(fit.linear, fit.likelihood).curvature, sample)
    hessian = Problem.of(curvature, fit.layout.keys, [fit.response])
    change = _change_of_products(fit.triangle(PURPOSE), fit.problem(PURPOSE), hessian)
    values, vectors = np.linalg.eigh(change)
    linear = replace(fit.linear, levels=replace(fit.levels, moments=curvature))
    meat = yield from meat_of(replace(scores, linear=linear), sandwich)
    fit, notes = with_meat(fit, sandwich, meat, vectors / np.maximum(values, _LEAST_INVERTED) @ vectors.T)
    return fit, notes if values.min(initial=1) >= _FLAT else [*notes, _FLAT_NOTE]


def _curvature_products(scores: Scores, rows: ScoredRows, axes: SparseAxes) -> Any:
    """The Hessian beside a large category, as a sparse matrix in its axes."""
    assert isinstance(scores.likelihood, ResistantLikelihood)
    weights = rows.weights * np.maximum(scores.likelihood.curvatures(rows), LEAST_CURVATURE)
    z = sparse_whitened(scores.triangle, axes, rows.applied)
    return (z * weights[:, None]).T @ z
