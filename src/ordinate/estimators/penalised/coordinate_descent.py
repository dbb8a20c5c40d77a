"""The lasso, the elastic net and bounded coefficients, by coordinate descent with Newton steps."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ordinate.estimators.penalised.active_set import feasible_step, within_bounds
from ordinate.estimators.penalised.soft_threshold import SoftThresholdStart
from ordinate.kernels.dispatch import active
from ordinate.kernels.pair import Floats, Ints, Pair
from ordinate.notes import Note
from ordinate.solvers.factor import substituted
from ordinate.solvers.reduced import Reduced
from ordinate.solvers.solution import TRACE_COLUMNS, Method, Solution, Trace
from ordinate.solvers.spectrum import PATH_POINTS

PATH_TOLERANCE = 1e-7  # enough to draw a path and to compare errors along it
_ROUNDS = 2_000
_SWEEPS = 100
_FEW_COLUMNS = 500  # up to here the products of all columns are formed once
_FROM_PRODUCTS = 1e-9  # a finer tolerance needs the pull from residuals, which lose fewer digits


@dataclass(frozen=True, eq=False)
class Constraints:
    """For each penalised column: whether the penalties count it, and bounds on u."""

    counted: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def none(cls, size: int) -> Self:
        return cls(np.ones(size), np.full(size, -np.inf), np.full(size, np.inf))


@dataclass(frozen=True, kw_only=True, eq=False)
class LassoSolution(Solution):
    """With the count of sweeps and the duality gap. A model file keeps neither."""

    sweeps: int
    gap: float


@dataclass(frozen=True, eq=False)
class LassoPath:
    """A row of u for each penalty, with the sweeps and the duality gap of each."""

    u: Floats
    sweeps: list[int]
    gaps: Floats
    converged: bool


class CoordinateDescent:
    """Minimises ‖target − matrix·u‖² + lasso·Σ|u| + ridge·Σu² within bounds, from its last answer.

    This is glmnet's covariance update, on a working set if the columns are many. The "pull" is minus half the
    gradient of the squares.
    """

    def __init__(self, reduced: Reduced, constraints: Constraints | None = None) -> None:
        self.matrix, self.target = reduced.matrix, reduced.target
        self.limits = constraints or Constraints.none(self.matrix.shape[1])
        self.u = np.clip(0.0, self.limits.lower, self.limits.upper)
        matrix: Any = self.matrix  # a sparse one, with implied centring, brings its own norms
        self.norms = np.sqrt((matrix**2).sum(axis=0)) if isinstance(matrix, np.ndarray) else matrix.norms
        self.sweeps = 0
        self.scale = float(np.linalg.norm(self.target) + self.norms @ np.abs(self.u))
        self.products = self._products(np.arange(len(self.u))) if len(self.u) <= _FEW_COLUMNS else None
        self.start = reduced.levels and SoftThresholdStart(reduced, self.limits.lower, self.limits.upper)

    def _products(self, at: Ints) -> Floats:
        columns = self.matrix[:, at]
        return columns.T @ columns

    def solve(self, lasso: float, ridge: float, tolerance: float, polish: bool = False) -> bool:
        """Return whether the KKT conditions hold, to `tolerance` times the largest possible gradient."""
        l1, l2 = lasso * self.limits.counted, ridge * self.limits.counted
        least = (0.1 * tolerance * self.scale) ** 2
        if self.start:
            self.u = self.start.improved(self.u, l1, l2, least)
        for _ in range(_ROUNDS):
            pull, excess = self.excess(lasso, ridge, tolerance)
            if (excess <= 0).all() and not polish:
                return True
            if self.products is None:
                worst = np.argsort(-excess)[: max(20, np.count_nonzero(self.u))]
                work = np.union1d(np.flatnonzero(self.u), worst[excess[worst] > 0])
                products = self._products(work) + np.diag(l2[work])
            else:
                work = np.arange(len(self.u))
                products = self.products + np.diag(l2) if ridge else self.products
            u, bounds = self.u[work], (self.limits.lower[work], self.limits.upper[work])
            sweeps = active().coordinate_descent(products, l1[work], *bounds, least, _SWEEPS, u, pull[work])
            self.u[work], self.sweeps = u, self.sweeps + sweeps
            if sweeps == _SWEEPS or polish:
                self._newton(l1, l2, is_rough=tolerance >= _FROM_PRODUCTS)
                polish = False
        return False

    def excess(self, lasso: float, ridge: float, tolerance: float) -> tuple[Floats, Floats]:
        """The pull on each coefficient, and by how much more than is allowed it misses its KKT condition."""
        l1, l2 = lasso * self.limits.counted, ridge * self.limits.counted
        if self.start and tolerance >= _FROM_PRODUCTS:
            pull = self.start.pull(self.u) - l2 * self.u
        else:
            pull = (self.target - self.matrix @ self.u) @ self.matrix - l2 * self.u
        up = np.where(self.u < self.limits.upper, pull - np.where(self.u < 0, -l1, l1) / 2, 0)
        down = np.where(self.u > self.limits.lower, -pull - np.where(self.u > 0, -l1, l1) / 2, 0)
        allowed = tolerance * self.scale * np.sqrt(self.norms**2 + l2)
        return pull, np.maximum(up, down) - allowed - 1e-14 * self.norms * (self.norms @ np.abs(self.u))

    def solve_unpenalised(self) -> bool:
        """A few sweeps guess which bounds hold, and the active set settles it."""
        bounds = self.limits.lower, self.limits.upper
        if len(self.u) <= 2 * len(self.target):  # among far more columns than rows, the guess is no help
            products = self.matrix.T @ self.matrix if self.products is None else self.products
            pull = (self.target - self.matrix @ self.u) @ self.matrix
            active().coordinate_descent(products, np.zeros(len(pull)), *bounds, 0.0, 20, self.u, pull)
        self.u, converged = within_bounds(self.matrix, self.target, *bounds, self.u)
        return converged

    def gap(self, lasso: float, ridge: float) -> float:
        """The duality gap, which bounds how far the loss is above its least.

        It is NaN unless the penalties count every column and the only bounds are on signs.
        """
        lower, upper = self.limits.lower, self.limits.upper
        on_signs = all(((ends == 0) | np.isinf(ends)).all() for ends in (lower, upper))
        if not ((lasso or ridge) and on_signs and self.limits.counted.all()):
            return np.nan
        residuals = self.target - self.matrix @ self.u
        pull = residuals @ self.matrix
        usable = np.abs(np.clip(pull, lower, upper))
        penalty = lasso * np.abs(self.u).sum() + ridge * (self.u @ self.u)
        if ridge:
            share, rest = 1.0, (np.maximum(usable - lasso / 2, 0) ** 2).sum() / ridge
        else:  # the residuals are shrunk until they are a feasible dual point
            share = lasso / max(2 * usable.max(initial=0.0), lasso)
            rest = (1 - share) ** 2 * (residuals @ residuals)
        return max(float(penalty - 2 * share * (pull @ self.u) + rest), 0.0)

    def inside(self) -> Ints:
        """The coefficients that neither the lasso nor a bound holds in place."""
        return np.flatnonzero((self.u != 0) & (self.u > self.limits.lower) & (self.u < self.limits.upper))

    def _newton(self, l1: Floats, l2: Floats, is_rough: bool) -> None:
        """With signs and bounds held, the loss is quadratic. Minimise it directly, where sweeps would crawl.

        That takes a QR, but for a rough answer the Cholesky factor of well conditioned products will do.
        """
        first = self.inside()
        products = self._products(first) + np.diag(l2[first]) if is_rough else None
        for _ in range(20):
            if not len(at := self.inside()):
                return
            u, columns, sizes = self.u[at], self.matrix[:, at], np.sqrt(self.norms[at] ** 2 + l2[at])
            pull = (self.target - self.matrix @ self.u) @ columns - l2[at] * u - l1[at] * np.sign(u) / 2
            sizes[sizes == 0] = 1
            kept = np.ix_(*[np.searchsorted(first, at)] * 2)
            lower = None if products is None else _safe_factor(products[kept] / sizes / sizes[:, None])
            if lower is None:
                stacked = np.vstack([columns, np.diag(np.sqrt(l2[at]) + 1e-11 * sizes)]) / sizes
                lower = np.asarray(np.linalg.qr(stacked, mode="r")).T
            step = substituted(lower, substituted(lower, pull / sizes), transposed=True) / sizes
            low, high = self.limits.lower[at], self.limits.upper[at]
            low = np.where((l1[at] > 0) & (u > 0), np.maximum(low, 0), low)
            high = np.where((l1[at] > 0) & (u < 0), np.minimum(high, 0), high)
            self.u[at], blocked = feasible_step(u, step, low, high)
            if blocked is None:
                return

    def degrees_of_freedom(self, ridge: float) -> float:
        """The rank of the active columns (Tibshirani and Taylor), or the trace of their ridge hat matrix."""
        at = self.inside()
        stacked = columns = self.matrix[:, at]
        if ridge:
            stacked = np.vstack([columns, np.diag(np.sqrt(ridge * self.limits.counted[at]))])
        stacked = stacked / np.maximum(np.linalg.norm(stacked, axis=0), 1e-300)
        if not ridge:
            return int((np.linalg.svd(stacked, compute_uv=False) > 1e-10).sum())
        left, values, _ = np.linalg.svd(stacked, full_matrices=False)
        return float((left[: len(columns), values > 1e-10] ** 2).sum())


def _safe_factor(products: Floats) -> Floats | None:
    """Of columns of unit length. None if they are so nearly dependent that it would lose half its digits."""
    try:
        lower = np.asarray(np.linalg.cholesky(products), np.float64)
    except np.linalg.LinAlgError:
        return None
    return lower if lower.diagonal().min() > 1e-4 else None


def largest_strength(reduced: Reduced, positive: bool = False) -> float:
    """λ_max, the least lasso penalty that zeroes every coefficient."""
    pulls = reduced.target @ reduced.matrix
    return 2 * float((pulls if positive else np.abs(pulls)).max(initial=0.0))


def grid(reduced: Reduced) -> Floats:
    """From λ_max downwards, with glmnet's ratios for the smallest."""
    top = largest_strength(reduced) or 1.0
    return np.geomspace(top, top * (1e-4 if reduced.n > reduced.size else 1e-2), PATH_POINTS)


def solve_path(
    reduced: Reduced,
    pairs: Iterable[tuple[float, float] | Floats],
    limits: Constraints | None,
    tolerance: float = PATH_TOLERANCE,
    *,
    with_gaps: bool = False,
) -> LassoPath:
    """Solve for each (lasso, ridge) in turn, from the answer before it. Gaps not asked for are NaN."""
    solver, rows, sweeps, gaps, converged = CoordinateDescent(reduced, limits), [], [], [], True
    for lasso, ridge in pairs:
        solver.sweeps = 0
        converged &= solver.solve(lasso, ridge, tolerance)
        rows.append(solver.u.copy())
        sweeps.append(solver.sweeps)
        gaps.append(solver.gap(lasso, ridge) if with_gaps else np.nan)
    return LassoPath(np.array(rows), sweeps, np.array(gaps), converged)


def path(
    reduced: Reduced, strengths: Floats, ridge: float, limits: Constraints | None = None, **measures: Floats
) -> Trace:
    u = solve_path(reduced, [(strength, ridge) for strength in strengths], limits).u
    fit = {"nonzero": np.count_nonzero(u, axis=1).astype(np.float64), "rss": reduced.squared_error(u)}
    estimates = reduced.expanded(u) if reduced.size <= TRACE_COLUMNS else None
    return Trace({"lasso": strengths, **fit, **measures}, estimates)


def lasso(reduced: Reduced, strength: float, ridge: float, limits: Constraints | None = None) -> Solution:
    """The fit at one penalty, with the KKT conditions met to twelve digits."""
    solver = CoordinateDescent(reduced, limits)
    if strength and reduced.n < reduced.size:  # a cold start would wake far too many columns
        for warm in grid(reduced)[::5]:
            solver.solve(max(warm, strength), ridge, 1e-5)
    if strength or ridge or not isinstance(reduced.matrix, np.ndarray):
        converged = solver.solve(strength, ridge, 1e-12, polish=True)
        if strength:  # the twin of an active column is at its threshold, and rounding can tip it over
            is_dust = np.abs(solver.u) * solver.norms < 1e-15 * solver.scale
            solver.u[is_dust] = np.clip(0.0, solver.limits.lower, solver.limits.upper)[is_dust]
    else:
        converged = solver.solve_unpenalised()
    aliased = np.zeros(reduced.size, bool)
    aliased[reduced.free] = ~reduced.free_triangle.kept
    method: Method = "ridge" if ridge else "bounded least squares"
    if strength:
        method = "elastic net" if ridge else "lasso"
    failure = f"Coordinate descent did not converge. {'Raise' if ridge else 'Add'} a ridge penalty."
    return LassoSolution(
        sweeps=solver.sweeps,
        gap=solver.gap(strength, ridge),
        method=method,
        estimates=Pair.of(reduced.expanded(solver.u)),
        aliased=aliased,
        residual_norm=float(np.sqrt(reduced.squared_error(solver.u))),
        total_norm=reduced.total_norm,
        df_model=reduced.free_rank + solver.degrees_of_freedom(ridge),
        converged=converged,
        ridge=ridge,
        lasso=strength,
        notes=() if converged else (Note("unconverged", failure),),
    )
