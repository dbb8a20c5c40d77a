"""Coefficients of a sparse matrix by iteration, given only if a check bears them out. Otherwise None.

A step costs the matrix's entries, and a factor the cube of its width: at 20,000×3,900, ridge takes 0.04 s
here and can take a minute from moments.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg, lsqr

from ordinate import limits
from ordinate.estimators.penalised.coordinate_descent import Constraints, CoordinateDescent
from ordinate.estimators.penalised.sparse import CentredMatrix, reduced_of
from ordinate.kernels.pair import Floats
from ordinate.scan.threads import blas_threads
from ordinate.sklearn._fitting.arrays import TrainingArrays
from ordinate.solvers.reduced import Reduced
from ordinate.tables.arrays import is_sparse

_FEW_COLUMNS = 500  # whose moments are soon solved
_FEW_ROWS = 1000  # which may be fitted without moments
_FEWEST_STEPS, _MOST_STEPS = 50, 5000
_SHARE = 0.1  # of the exact solver's work, which grows as the width cubed, that a failed attempt may cost
_TOLERANCES = 1e-13, 1e-5, 1e-5  # of the solve and of its corrections
_ERROR = 1e-10  # allowed in θ, as a share of its length
_ROUNDING = 1e-15  # asked for less, LSQR takes the rounding of dependent columns for data
_SPREAD = 1e3  # of the columns' lengths, and of a column's length over its centred one
_OPTIMAL = 1e-14  # as in `CoordinateDescent.solve`
_POWER_STEPS, _CHECK_EVERY = 20, 10


@dataclass(frozen=True, eq=False)
class IteratedFit:
    slopes: Floats
    intercept: float
    steps: int
    gap: float = 0.0  # the lasso's duality gap


def sparse_answers(
    arrays: TrainingArrays, strengths: Sequence[tuple[float, float]], positive: bool
) -> list[IteratedFit] | None:
    """For one lasso and ridge strength, or one pair a target.

    None leaves the fit, and any refusal, to the exact solver.
    """
    x, responses, weights = arrays.x, arrays.y, arrays.table.whole.host_weights()
    (rows, width), targets = x.shape, responses.shape[1]
    if not is_sparse(x) or rows < _FEW_ROWS or not _FEW_COLUMNS < width < limits.MOMENT_COLUMNS - targets:
        return None
    weights = np.ones(rows) if weights is None else weights
    most_steps = min(int(_SHARE * width**3 / (targets * (x.nnz + rows))), _MOST_STEPS)
    if most_steps < _FEWEST_STEPS or not weights.any():
        return None
    x, answers = x.astype(np.float64, copy=False), []
    with np.errstate(all="ignore"), blas_threads(1):
        for y, (lasso, ridge) in zip(responses.T, np.broadcast_to(strengths, (targets, 2)).tolist()):
            given = x, y.astype(np.float64), weights, arrays.intercept
            if positive and not lasso:
                return None
            if ridge and not lasso:
                answer = _ridge_by_cg(*given, ridge, most_steps)
            elif (reduced := _centred(*given)) is None:
                return None
            elif lasso:
                answer = _lasso_by_fista(reduced, lasso, ridge, positive, most_steps)
            else:
                answer = _least_norm_by_lsqr(reduced, most_steps)
            if answer is None:
                return None
            answers.append(answer)
    return answers


def _ridge_by_cg(
    x: Any, y: Floats, weights: Floats, intercept: bool, strength: float, most_steps: int
) -> IteratedFit | None:
    """Solve (X'WX + λI)θ = X'Wy by preconditioned conjugate gradients, with X and y centred by implication.

    No eigenvalue is below λ, so equations that are missed by g leave θ within |g|/λ of their answer. Each
    correction takes its gradient from the rows again, so its size shows what rounding has done.
    """
    width, transposed = x.shape[1], x.T
    shares = weights / weights.sum() * intercept
    means, level = transposed @ shares, float(shares @ y)
    squares = x.power(2).T @ weights - weights.sum() * means**2
    diagonal = np.maximum(squares, 0) + strength
    steps = 0

    def gradient(theta: Floats, target: Floats | float) -> Any:
        weighted = weights * (target - (x @ theta - means @ theta))
        return transposed @ weighted - means * weighted.sum() - strength * theta

    def count(_: Floats) -> None:
        nonlocal steps
        steps += 1

    normal = LinearOperator((width, width), lambda theta: -gradient(theta, 0.0), dtype=np.float64)
    scaling = LinearOperator((width, width), lambda missed: missed / diagonal, dtype=np.float64)
    theta = np.zeros(width)
    for tolerance in _TOLERANCES:
        missed = gradient(theta, y - level)
        if steps >= most_steps or not (missed.any() and np.isfinite(missed @ missed + diagonal.sum())):
            return None
        change, _ = cg(normal, missed, rtol=tolerance, maxiter=most_steps - steps, M=scaling, callback=count)
        theta = theta + change
        error_bound = np.linalg.norm(change) + np.linalg.norm(missed - normal @ change) / strength
        if error_bound < _ERROR * np.linalg.norm(theta):
            return IteratedFit(theta, level - float(means @ theta), steps)
    return None


def _centred(x: Any, y: Floats, weights: Floats, intercept: bool) -> Reduced | None:
    """None if a column is so far from zero that centring by implication would cost many digits."""
    means, squares = x.T @ (weights / weights.sum() * intercept), x.power(2).T @ weights
    highest, lowest = (np.ravel(ends.toarray()) for ends in (x.max(axis=0), x.min(axis=0)))
    varies = (squares > 0) & (highest > lowest) if intercept else squares > 0
    norms = np.sqrt(np.maximum(squares - weights.sum() * means**2, 0)) * varies
    lost = (norms == 0) & (highest > lowest) & (abs(x).T @ weights > 0)  # to underflow
    if not varies.any() or lost.any() or not (np.sqrt(squares) < _SPREAD * norms)[varies].all():
        return None
    matrix = CentredMatrix(x, np.sqrt(weights), means, varies * 1.0, norms)
    return reduced_of(matrix, y, weights, intercept, np.ones(x.shape[1]))


def _answer(reduced: Reduced, slopes: Floats, steps: int, gap: float = 0.0) -> IteratedFit:
    return IteratedFit(slopes, float(reduced.expanded(slopes)[reduced.free].sum()), steps, gap)


def _least_norm_by_lsqr(reduced: Reduced, most_steps: int) -> IteratedFit | None:
    """Least squares by LSQR, which from zero ends at the answer of least norm.

    The fitted values of random coefficients cannot be met to rounding until LSQR has found every direction
    that rounding does not explain. So that trial measures the pseudo-inverse, which bounds the error.
    """
    matrix: Any = reduced.matrix
    if matrix.norms.max() > _SPREAD * matrix.norms[matrix.norms > 0].min():
        return None

    def solve(target: Floats) -> tuple[Floats, int, float]:
        """Also the steps, and the norm of the pseudo-inverse along them: infinite if they ran out."""
        most = most_steps // 2
        theta, _, steps, _, _, norm, condition, *_ = lsqr(matrix, target, 0, _ROUNDING, _ROUNDING, 0, most)
        return theta, steps, condition / norm if 0 < steps < most else np.inf

    trial = solve(matrix @ np.random.default_rng(0).standard_normal(matrix.shape[1]))[2]
    if not trial < np.inf:
        return None
    slopes, steps, inverse = solve(reduced.target)
    error_bound = np.linalg.norm((reduced.target - matrix @ slopes) @ matrix) * max(trial, inverse) ** 2
    return _answer(reduced, slopes, steps) if error_bound < _ERROR * np.linalg.norm(slopes) else None


def _lasso_by_fista(
    reduced: Reduced, lasso: float, ridge: float, positive: bool, most_steps: int
) -> IteratedFit | None:
    """Soft thresholding with momentum (FISTA), until the exact solver's own test of an optimum is met."""
    matrix, width = reduced.matrix, reduced.matrix.shape[1]
    free = Constraints.none(width)
    state = CoordinateDescent(reduced, replace(free, lower=np.zeros(width)) if positive else free)
    rates = 1 / np.where(state.norms > 0, state.norms**2 + ridge, np.inf)
    roots, direction = rates**0.5, np.random.default_rng(0).standard_normal(width)
    for _ in range(_POWER_STEPS):  # the power method, for the largest eigenvalue, which limits a step
        direction /= np.linalg.norm(direction)
        direction = roots * ((matrix @ (roots * direction)) @ matrix + ridge * roots * direction)
    rates /= 1.1 * np.linalg.norm(direction)
    ahead, run = state.u, 0
    for step in range(1, most_steps + 1):
        pull = (reduced.target - matrix @ ahead) @ matrix - ridge * ahead
        moved, cut = ahead + rates * pull, rates * lasso / 2
        u = np.maximum(moved - np.clip(moved, -cut, cut), state.limits.lower)
        # The momentum starts afresh once it leads uphill.
        run = 0 if ((ahead - u) * (state.norms**2 + ridge)) @ (u - state.u) > 0 else run + 1
        ahead, state.u = u + run / (run + 3) * (u - state.u), u
        if step % _CHECK_EVERY == 0 and (state.excess(lasso, ridge, _OPTIMAL)[1] <= 0).all():
            return _answer(reduced, u, step, state.gap(lasso, ridge))
    return None
