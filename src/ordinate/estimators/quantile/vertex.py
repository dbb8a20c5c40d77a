"""Exact quantile regression for rows in memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ordinate.estimators.quantile.interior import near_optimum
from ordinate.estimators.quantile.levelled import Levelled, LevelledInverse, Matrix
from ordinate.estimators.quantile.simplex import independent_rows, simplex
from ordinate.kernels.pair import Floats, Ints, Mask, Pair

_DEPENDENT = 1e-13  # of a column's length


@dataclass(frozen=True, kw_only=True, eq=False)
class Vertex:
    theta: Floats  # zero where aliased
    aliased: Mask
    basis: Ints  # the rows that the plane passes through, one for each column that is not aliased
    iterations: int = 0
    converged: bool = True  # whether the conditions for an optimum were seen to hold
    is_unique: bool = True  # False if other planes were seen to have the same loss


def quantile_regression(x: Any, y: Floats, weights: Floats, quantiles: Floats | float) -> Vertex:
    """Minimise Σ wᵢ·rᵢ·(qᵢ - [rᵢ < 0]) over θ, where r = y - xθ.

    x holds every column, so an intercept is a column of ones. A sparse x is made dense. Weights are zero or
    more. Each row may have its own quantile, strictly between 0 and 1: the penalty λ·|θⱼ| is one more row,
    with 1 in column j, y = 0, w = 2λ and q = 0.5.

    An interior-point method comes close, and the simplex method goes on from the nearest rows to the best
    vertex. Both work on an orthonormal basis of the columns, so their scales and offsets do not matter.
    """
    if not isinstance(x, Levelled):
        x = np.asarray(x.toarray() if hasattr(x, "toarray") else x, dtype=np.float64)
    y, weights = np.asarray(y, dtype=np.float64), np.asarray(weights, dtype=np.float64)
    quantiles, used = np.broadcast_to(quantiles, y.shape), np.flatnonzero(weights > 0)
    if len(used) < len(y):
        x, y, weights, quantiles = x[used], y[used], weights[used], quantiles[used]
    theta = np.zeros(x.shape[1])
    if isinstance(x, Levelled) and not x.values.any():
        x = np.column_stack([np.zeros((len(y), x.count)), x.rest])
    orthonormal, kept = _orthonormal_levels(x) if isinstance(x, Levelled) else _orthonormal(x)
    if not kept.any():
        return Vertex(theta=theta, aliased=~kept, basis=used[:0])
    scaled, weights = y / (np.abs(y).max() or 1), weights / weights.max()
    residuals, steps = near_optimum(orthonormal, scaled, weights, quantiles)
    start = independent_rows(orthonormal, np.argsort(np.abs(residuals)))
    end = simplex(orthonormal, scaled, weights, quantiles, start)
    theta[kept] = _plane_through(x[end.basis], kept, y[end.basis])
    return Vertex(
        theta=theta,
        aliased=~kept,
        basis=used[end.basis],
        iterations=steps + end.steps,
        converged=end.is_optimal,
        is_unique=end.is_unique,
    )


def _plane_through(x: Matrix, kept: Mask, y: Floats) -> Floats:
    """Solve xθ = y in the kept columns, which are square, and refine θ with residuals in pairs."""
    from scipy.linalg import lu_factor, lu_solve

    solved: Callable[[Floats], Floats]
    if isinstance(x, Levelled):
        x = x.only(kept)
        solved, entries = LevelledInverse(x).times, np.column_stack([x.values, x.rest])
        places = np.column_stack([x.codes, np.tile(np.arange(x.count, len(y)), (len(y), 1))])
    else:
        entries = x[:, kept]
        solved = partial(lu_solve, lu_factor(entries, check_finite=False))
        places = np.broadcast_to(np.arange(len(y)), entries.shape)
    theta, sizes = solved(y), np.zeros(len(y))
    for _ in range(2):
        theta = theta + solved((Pair.of(y) - (Pair.of(entries) * theta[places]).sum(axis=1)).hi)
    # What is left of a coefficient of zero would otherwise print as 1e-33.
    np.maximum.at(sizes, places.ravel(), np.abs(entries * theta[places]).ravel())
    return np.where(sizes > 1e-28 * sizes.max(), theta, 0.0)


def _orthonormal_levels(x: Levelled) -> tuple[Levelled, Mask]:
    """The levels are orthogonal already. They are taken out of the other columns twice, for the rounding."""
    values = x.values / np.abs(x.values).max()
    lengths = np.sqrt(x.sums(values**2))
    units = replace(x, values=values / np.where(lengths > 0, lengths, 1)[x.codes])
    basis, kept = _orthonormal(replace(units, rest=units.within()).within(), x.rest)
    units = replace(units, rest=basis).only(np.append(lengths > 0, np.ones(basis.shape[1], bool)))
    return units, np.append(lengths > 0, kept)


def _orthonormal(x: Floats, whole: Floats | None = None) -> tuple[Floats, Mask]:
    """A basis of the columns, and which do not depend on earlier ones. x may be a rest of `whole`."""
    from scipy.linalg import qr

    sizes = np.abs(x if whole is None else whole).max(axis=0, initial=0)
    kept = sizes > 0
    if not kept.any():
        return x[:, kept], kept
    scaled = np.divide(x if kept.all() else x[:, kept], sizes[kept], order="F")
    basis, upper = qr(scaled, mode="economic", overwrite_a=True, check_finite=False)
    floors = _DEPENDENT * np.linalg.norm(upper if whole is None else whole[:, kept] / sizes[kept], axis=0)
    if len(upper) == len(floors) and (np.abs(np.diag(upper)) > floors).all():
        return basis, kept
    span = np.zeros((len(upper), 0))
    for j, column, floor in zip(np.flatnonzero(kept), upper.T, floors):
        rest = column - span @ (span.T @ column)
        rest -= span @ (span.T @ rest)
        kept[j] = np.linalg.norm(rest) > floor
        if kept[j]:
            span = np.column_stack([span, rest / np.linalg.norm(rest)])
    return np.asfortranarray(basis @ span), kept
