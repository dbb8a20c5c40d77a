"""Powell's kernel sandwich for a quantile: H⁻¹JH⁻¹, with H = Σw·f·xx' and J = q(1 − q)·Σw²·xx'.

f is the density of a row's noise at its quantile. In its place a row counts 1 / width if its residual lies in
a window about zero, so the noise may have any shape, and a spread that changes from row to row. The window's
ends are quantiles of the residuals. A symmetric kernel would reach from a heavy tail into the dense middle,
and make the errors too small.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from ordinate.covariance.meat import Meat
from ordinate.covariance.row_meat import summing_axes
from ordinate.covariance.sandwich import meat_of, with_meat
from ordinate.covariance.scores import Scores
from ordinate.design.encoding import AnyBatch
from ordinate.design.rows.sample import Sample
from ordinate.fitted.fit import Fit
from ordinate.fitted.leverage import leverages, sparse_whitened, whitened_rows
from ordinate.fitted.likelihoods.quantile import QuantileLikelihood
from ordinate.fitted.robust import Robust, Sandwich, Unmeasured
from ordinate.kernels.pair import Floats
from ordinate.scan.plans import Plan, add, together
from ordinate.solvers.arrow import Arrow
from ordinate.solvers.factor import SparseAxes

_Sum = Floats | Arrow

_LABEL = "Powell's kernel sandwich"
_TOO_FEW = "too few rows on one side of the quantile"
# Counts of rows, each about where the simulated cover of an interval of 95% falls below 90%.
_FEW_INSIDE, _ENOUGH_INSIDE = 6, 8  # of a thin direction, in the window
_FEW_BEYOND = 4.5  # of a small level, on the quantile's shorter side
_NONE_BEYOND = 0.6  # of any level
_FEW_IN_ALL = 2.5
_UNEVEN = 3  # times what is usual for the fit, from which a level counts as small
_MOSTLY = 0.8  # of a direction. The far rows of a skewed column hold less, and its others still tell


def _levels(q: float, n: float) -> tuple[float, float]:
    """q less and plus Hall and Sheather's bandwidth for intervals of 95%, kept short of 0 and 1."""
    normal = NormalDist()
    z = normal.inv_cdf(q)
    half = math.cbrt(normal.inv_cdf(0.975) ** 2 * 1.5 * normal.pdf(z) ** 2 / (2 * z * z + 1) / n)
    return max(q - half, q / 20), min(q + half, 1 - (1 - q) / 20)


def window(residuals: Floats, weights: Floats, q: float, n: float, rank: float) -> tuple[float, float]:
    """Its ends. They skip the `rank` residuals that the fit itself made zero."""
    order, (first, last), free = np.argsort(residuals), _levels(q, n), 1 - rank / n
    shares = np.cumsum(weights[order])
    ends = np.array([first * free, 1 - (1 - last) * free])
    low, high = residuals[order[np.searchsorted(shares, ends * shares[-1])]].tolist()
    return min(low, 0.0), max(high, 0.0)


def with_quantile_errors(
    fit: Fit, likelihood: QuantileLikelihood, sample: Sample, sandwich: Sandwich | None
) -> Plan[tuple[Fit, list[str]]]:
    """A `sandwich` gives J from the rows' own scores, w·(q − [r < 0])·x."""
    solution, rank, q = fit.solution, int(fit.solution.df_model), likelihood.q
    if not (fit.sigma > 0 and rank):
        robust = Robust(sandwich, _LABEL, np.zeros((rank, rank)), fit.df_tests, fit.std_errors())
        return replace(fit, robust=robust), []
    low, high = likelihood.window
    if not high > low:
        note = (
            "So many rows lie exactly on the fit that the noise has no density there, "
            "so there are no standard errors."
        )
        return replace(fit, solution=replace(solution, triangle=None, unit_errors=None)), [note]
    scores = Scores.of(fit, sample)
    axes = summing_axes(scores)
    plans: list[Plan[Any]] = [_products(fit, likelihood, sample, axes)]
    if sandwich:
        plans.append(meat_of(scores, sandwich))
    (inside, squares, thinness, scarce, tied), *asked = yield from together(plans)
    axes = axes if isinstance(inside, Arrow) else None
    if not fit.has_precisions:
        squares = Arrow.identity(axes) if axes else np.eye(rank)
    meat = Meat(q * (1 - q) * squares, None, _LABEL, fit.df_resid)
    if asked:
        meat = replace(asked[0], label=f"{_LABEL}, {asked[0].label}")
    share = _share_inside(q, fit.effective_n)
    # Gaussian columns have a thinness of (rank + 2) / n, which the factor on the bread makes up for.
    if len(thin := _axes_over(thinness, max(share / _FEW_INSIDE, _UNEVEN * (rank + 2) / fit.effective_n))):
        widened = Arrow.of_squares(axes, thin) if axes else thin
        inside = (yield from _products(fit, likelihood, sample, axes, widened))[0]
    found = [meat.unmeasured, Unmeasured.of(_axes_over(scarce, _MOSTLY), _TOO_FEW)]
    if (on := likelihood.share_on or 0.0) > _UNEVEN * rank / fit.effective_n + share / 4:
        cause = f"ties in the response ({on:.1%} of the rows lie exactly on the fit)"
        found.append(Unmeasured.of(_axes_over(tied, share / 4), cause))
    # The density rests on the rows in the window, less those that the fit put there. They are its df too.
    count = share * fit.df_resid / fit.design.weighting.design_effect
    factor = (high - low) / fit.sigma * (1 + rank / count)
    meat = replace(meat, df=min(meat.df, max(count, 1)), unmeasured=Unmeasured.joined(found))
    if isinstance(inside, Arrow) and isinstance(meat.matrix, Arrow):
        return with_meat(
            fit, sandwich, replace(meat, matrix=factor**2 * meat.matrix.between_inverses(inside))
        )
    return with_meat(fit, sandwich, meat, np.linalg.inv(np.asarray(inside)) * factor)


def _share_inside(q: float, n: float) -> float:
    return float(np.diff(_levels(q, n))[0])


def _axes_over(matrix: _Sum, bar: float) -> Floats:
    """The eigenvectors, as rows, whose values are over the bar."""
    if isinstance(matrix, Arrow):
        return matrix.axes_over(bar)
    if np.linalg.norm(matrix) <= bar:
        return matrix[:0]
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors.T[values > bar])


def _scarce_leverage(fit: Fit, q: float) -> float:
    """A row of more leverage is as one of a level that has too few rows on the quantile's shorter side."""
    tail, uneven = min(q, 1 - q), _UNEVEN * fit.solution.df_model / fit.effective_n
    leverage = min(max(tail / _FEW_BEYOND, uneven), tail / _NONE_BEYOND)
    return leverage if fit.effective_n * tail > _FEW_IN_ALL else 0.0


def _products(
    fit: Fit,
    likelihood: QuantileLikelihood,
    sample: Sample,
    axes: SparseAxes | None,
    thin: _Sum | None = None,
) -> Plan[list[_Sum]]:
    """Five sums of w·zz' over the whitened rows, which are taken in the sparse `axes` if there are any.

    They are that in the window; that under w²; the thinness, under each row's leverage, which is 1 / m in the
    direction of a level of m rows; that of the scarce rows; and that of the rows on the fit.
    """
    sums = yield partial(_batch_products, fit, likelihood, sample, axes, thin)
    return [Arrow.of(axes, each) if axes else each for each in sums]


def _batch_products(
    fit: Fit,
    likelihood: QuantileLikelihood,
    sample: Sample,
    axes: SparseAxes | None,
    thin: _Sum | None,
    batch: AnyBatch,
) -> Any:
    """A window that suits all rows may hold none of a small level's, so it widens in `thin` directions."""
    rows = fit.linear.residuals(sample, batch)
    if rows is None:
        return None
    triangle, (low, high), q = fit.triangle("A quantile's error"), likelihood.window, likelihood.q
    sums, precisions = None, rows.precisions
    parts: Iterable[tuple[slice, Any, Floats]] = whitened_rows(triangle, rows)
    if axes:
        parts = [(slice(None), sparse_whitened(triangle, axes, rows.applied), leverages(triangle, rows))]
    for part, z, leverage in parts:
        residuals, widths = rows.residuals[part], np.ones(len(leverage))
        if thin is not None:
            squares = thin.variances(z) if isinstance(thin, Arrow) else np.square(z @ thin.T).sum(axis=1)
            wanted = _ENOUGH_INSIDE * precisions[part] * squares
            widths = np.maximum(
                np.minimum(wanted, 1.5 * min(q, 1 - q)) / _share_inside(q, fit.effective_n), 1
            )
        # Rows lie at the very ends, and rounding must not push them out.
        is_inside = np.abs(residuals / widths - (low + high) / 2) <= (high - low) * (0.5 + 1e-6)
        factors: tuple[Any, ...] = (
            is_inside / widths,
            precisions[part] * fit.has_precisions,
            leverage,
            leverage > _scarce_leverage(fit, q),
            np.abs(residuals) <= 1e-7 * (high - low),
        )
        sums = add(sums, tuple(_weighted_products(z, rows.weights[part] * factor) for factor in factors))
    return sums


def _weighted_products(z: Any, weights: Floats) -> Any:
    if not weights.all():
        z, weights = z[np.flatnonzero(weights)], weights[weights != 0]
    return (z * weights[:, None]).T @ z
