"""The standard errors of a reweighted fit: Huber's own, as in MASS, and the sandwich."""

from dataclasses import replace
from functools import partial

import numpy as np

from ordinate.covariance.sandwich import meat_of, with_meat
from ordinate.covariance.scores import PURPOSE, Scores
from ordinate.design.sample import Sample
from ordinate.estimators.base import Task
from ordinate.estimators.reweighted.passes import LEAST_CURVATURE, Iterate
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.resistant import ResistantLikelihood
from ordinate.fitted.robust import Sandwich
from ordinate.kernels.pair import Floats
from ordinate.scan.plans import Plan
from ordinate.solvers.exact import Factored
from ordinate.solvers.factor import DenseFactor
from ordinate.solvers.problem import Problem
from ordinate.solvers.solution import Triangle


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
    assert isinstance(fit.likelihood, ResistantLikelihood)
    curvature = yield partial(Iterate(fit.linear, fit.likelihood).curvature, sample)
    hessian = Problem.of(curvature, fit.layout.keys, [fit.response])
    change = _change_of_products(fit.triangle(PURPOSE), fit.problem(PURPOSE), hessian)
    values, vectors = np.linalg.eigh(change)
    linear = replace(fit.linear, levels=replace(fit.levels, moments=curvature))
    meat = yield from meat_of(replace(Scores.of(fit, sample), linear=linear), sandwich)
    fit, notes = with_meat(fit, sandwich, meat, vectors / np.maximum(values, LEAST_CURVATURE) @ vectors.T)
    if values.min(initial=1) < 100 * LEAST_CURVATURE:
        notes.append(
            "Some coefficient rests only on rows that were weighed down, so the loss is flat along it and "
            "its robust error is huge. Merge rare levels, or use the default errors."
        )
    return fit, notes
