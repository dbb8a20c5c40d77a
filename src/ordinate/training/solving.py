"""Chooses the solver, and tunes its penalty where that is asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ordinate.design.encoding import AnyBatch, encode
from ordinate.design.layout import Layout
from ordinate.design.sample import screen
from ordinate.errors import DataError
from ordinate.inference.rowwise import response_of
from ordinate.kernels.pair import Floats, Mask
from ordinate.model.penalty_path import penalty_roles
from ordinate.options import Bayes, GradientDescent, Lasso, MinNorm, Ridge, Strength
from ordinate.scan.partitions import Subset
from ordinate.scan.plans import Plan
from ordinate.solvers import bayes, lasso
from ordinate.solvers.descent import descend
from ordinate.solvers.exact import Factored
from ordinate.solvers.min_norm import least_norm
from ordinate.solvers.problem import Problem
from ordinate.solvers.reduced import Reduced
from ordinate.solvers.ridge import ridge, wide_ridge
from ordinate.solvers.solution import Solution
from ordinate.solvers.spectrum import Spectrum, edge_note
from ordinate.tables.arrays import ArrayBatch
from ordinate.text import number
from ordinate.training.naming import limits_of
from ordinate.training.request import Recipe


@dataclass(frozen=True, eq=False)
class Rows:
    """A wide design, held in memory."""

    x: Floats
    y: Floats
    weights: Floats
    frequency: bool

    def reduced(self, scales: Floats) -> Reduced:
        n = float(self.weights.sum() if self.frequency else len(self.y))
        return Reduced.of_rows(self.x, self.y, self.weights, n, scales)

    def penalty_scales(self, standardised: Mask, free: Mask) -> Floats:
        shares, sizes = self.weights / self.weights.sum(), np.abs(self.x).max(axis=0)
        deviations = np.sqrt(shares @ (self.x - shares @ self.x) ** 2)
        return np.where(free, 0.0, np.where(standardised & (deviations > 1e-13 * sizes), deviations, 1.0))

    def squared_errors(self, theta: Floats) -> Floats:
        return np.asarray((self.y - theta @ self.x.T) ** 2 @ self.weights)


Data = Problem | Rows


@dataclass(frozen=True, eq=False)
class Task:
    """One response's problem, and what is needed to tune a penalty for it."""

    layout: Layout
    data: Data
    recipe: Recipe
    subset: Subset
    log_weights: float
    response: int = 0
    folds: Sequence[tuple[Data, Data]] = ()  # training and held-out
    factored: Factored | None = None  # shared by the responses


def solved(task: Task) -> Plan[Solution]:
    recipe, data, penalty = task.recipe, task.data, task.recipe.penalty
    if isinstance(penalty, Lasso) or recipe.bounds:
        return _by_coordinates(task)
    if isinstance(data, Rows) and not isinstance(penalty, Ridge | Bayes):
        return wide_ridge(Spectrum.of(data.reduced(np.where(task.layout.terms >= 0, 1.0, 0.0))), 0.0)
    if isinstance(penalty, Ridge | Bayes):
        scales = data.penalty_scales(*penalty_roles(task.layout, penalty))
        solution = yield from _with_gaussian_prior(task, penalty, scales)
        if isinstance(data, Problem) and isinstance(recipe.solver, GradientDescent):
            return descend(data, data.with_ridge(solution.details["ridge"], scales), solution, recipe.solver)
        return solution
    assert isinstance(data, Problem)
    factored, response = (task.factored, task.response) if task.factored else (Factored.of(data), 0)
    solution = least_norm(factored, response) if isinstance(penalty, MinNorm) else factored.solution(response)
    return (
        descend(data, data, solution, recipe.solver)
        if isinstance(recipe.solver, GradientDescent)
        else solution
    )


def _reduced(data: Data, scales: Floats) -> Reduced:
    return data.reduced(scales) if isinstance(data, Rows) else Reduced.of(data, scales)


def _with_gaussian_prior(task: Task, prior: Ridge | Bayes, scales: Floats) -> Plan[Solution]:
    data, strength, path = task.data, prior.strength, None
    notes: tuple[str, ...] = ()
    if isinstance(data, Problem) and isinstance(prior, Ridge) and isinstance(strength, float):
        return ridge(data, scales, strength)
    spectrum, details = Spectrum.of(_reduced(data, scales)), {}
    if isinstance(prior, Bayes) and strength == "auto":
        strength, edge = bayes.best_strength(spectrum, prior)
        notes = (f"The prior's strength, {number(strength)}, is the one of greatest evidence.", *edge)
    elif isinstance(strength, str | tuple) and spectrum.reduced.n <= spectrum.reduced.free_rank:
        strength = float(max(spectrum.grid() if isinstance(strength, str) else strength))
        notes = ("No row can be left out to choose the penalty, so it is the largest in the range.",)
    elif isinstance(strength, str | tuple):
        strengths = spectrum.grid() if isinstance(strength, str) else np.array(strength)
        squares, weight = yield partial(
            _left_out_errors, task.layout, task.subset, task.recipe.also, task.response, spectrum, strengths
        )
        errors = np.sqrt(squares / weight)
        best = int(errors.argmin())
        strength, path, details = (
            float(strengths[best]),
            spectrum.path(strengths, loo_rmse=errors),
            {"loo_rmse": float(errors[best])},
        )
        what = "ridge penalty" if task.layout.all_levels else "penalty on smooth terms"
        notes = (
            f"The {what}, {number(strength)}, has the least leave-one-out error (RMSE {number(errors[best])}).",
            *edge_note(what, strengths, best),
        )
    assert isinstance(strength, int | float)
    solution = ridge(data, scales, strength) if isinstance(data, Problem) else wide_ridge(spectrum, strength)
    solution = replace(solution, path=path, notes=notes, details={**solution.details, **details})
    return (
        bayes.posterior(solution, spectrum, prior, task.log_weights) if isinstance(prior, Bayes) else solution
    )


def _left_out_errors(
    layout: Layout,
    subset: Subset,
    also: tuple[str, ...],
    response: int,
    spectrum: Spectrum,
    strengths: Floats,
    batch: AnyBatch,
) -> tuple[Floats, float] | None:
    screened = screen(layout.design, subset(batch), also)
    if not screened.batch.count:
        return None
    rows = encode(layout.design, screened.batch, screened.weights).rows
    y, positions = (
        response_of(rows, response if isinstance(batch, ArrayBatch) else 0).hi,
        layout.positions(rows.keys),
    )
    weights, squares = np.ones(rows.count) if rows.weights is None else rows.weights, np.zeros(len(strengths))
    for start in range(0, rows.count, 512):
        part = slice(start, start + 512)
        precisions = None if rows.weights is None or layout.design.frequency else weights[part]
        errors = spectrum.left_out_residuals(
            rows.take(part).arranged(positions, len(layout.keys)), y[part], precisions, strengths
        )
        squares += weights[part] @ np.square(errors, out=errors)
    return squares, float(weights.sum())


def _by_coordinates(task: Task) -> Solution:
    layout, penalty = task.layout, task.recipe.penalty
    lower, upper = limits_of(layout, task.recipe.bounds)
    seen = (
        task.data.penalty_scales(*penalty_roles(layout, penalty))
        if isinstance(penalty, Ridge | Lasso)
        else np.zeros(len(lower))
    )
    scales = np.where((seen == 0) & (np.isfinite(lower) | np.isfinite(upper)), 1.0, seen)
    reduced, at = _reduced(task.data, scales), scales > 0
    limits = lasso.Constraints(np.sign(seen[at]), lower[at] * scales[at], upper[at] * scales[at])
    l1: Strength = penalty.strength if isinstance(penalty, Lasso) else 0.0
    l2: Strength = (
        penalty.ridge
        if isinstance(penalty, Lasso)
        else penalty.strength
        if isinstance(penalty, Ridge)
        else 0.0
    )
    path = None
    notes: tuple[str, ...] = ()
    if not (isinstance(l1, float) and isinstance(l2, float)):
        strengths = lasso.grid(reduced) if isinstance(l1, str) else np.atleast_1d(l1)
        ridges = Spectrum.of(reduced).grid()[25::12] if isinstance(l2, str) else np.atleast_1d(l2)
        errors = _fold_errors(task, scales, limits, strengths, ridges)
        row, best = (int(i) for i in np.unravel_index(errors.argmin(), errors.shape))
        l1, l2 = float(strengths[best]), float(ridges[row])
        path = lasso.path(reduced, strengths, l2, limits, cv_rmse=errors[row])
        chosen = f"The lasso penalty, {number(l1)}, " + f"with ridge {number(l2)}, " * (l2 > 0)
        notes = (
            f"{chosen}has the least error over {len(task.folds)} folds (RMSE {number(errors[row, best])}).",
            *edge_note("lasso penalty", strengths, best),
            *edge_note("ridge penalty", ridges, row),
        )
    solution = lasso.lasso(reduced, l1, l2, limits)
    theta = solution.estimates.hi
    for bound in (lower, upper):  # undo the rounding of scaling there and back
        theta[at] = np.where(np.isclose(theta, bound, rtol=1e-14, atol=0), bound, theta)[at]
    return replace(solution, path=path, notes=notes + solution.notes)


def _fold_errors(
    task: Task, scales: Floats, limits: lasso.Constraints, strengths: Floats, ridges: Floats
) -> Floats:
    """Scales stay fixed, and each fold's penalty shrinks with its share of the rows' weight."""
    if len(task.folds) < 2:
        raise DataError("There are too few rows to choose a penalty by folds. Give its strength.")
    squares, whole = np.zeros(len(ridges) * len(strengths)), _weight(task.data)
    for training, held_out in task.folds:
        reduced, share = _reduced(training, scales), _weight(training) / whole
        pairs = [(strength * share, l2 * share) for l2 in ridges for strength in strengths]
        theta = reduced.expanded(lasso.coefficients(reduced, pairs, limits))
        if isinstance(held_out, Rows):
            squares += held_out.squared_errors(theta)
        else:
            factored = Factored.of(held_out)
            lower = factored.lower()
            squares += ((lower[-1] - theta @ lower[:-1]) ** 2).sum(axis=1) + factored.residual_norms()[0] ** 2
    return np.sqrt(squares / whole).reshape(len(ridges), len(strengths))


def _weight(data: Data) -> float:
    return float(data.weights.sum()) if isinstance(data, Rows) else data.weight
