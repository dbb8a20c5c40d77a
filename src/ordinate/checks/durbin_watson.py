"""Durbin and Watson's statistic, d = ‖Δe‖² / ‖e‖², and its p-value.

With A = Δ'Δ and H the hat matrix, independent errors give d a mean and a variance that follow from the traces
of (I − H)·A and of its square. A beta distribution on (0, 4) with those two moments gives the p-value.
"""

from functools import partial

import numpy as np

from ordinate.covariance.neighbours import Neighbours
from ordinate.fitted.fit import Fit
from ordinate.fitted.linear import Residuals
from ordinate.kernels.pair import Floats


def serial_sums(fit: Fit, rows: Residuals, part: slice, e: Floats, z: Floats) -> Neighbours:
    """Each row holds e, its absorbed level, its entry in that level's unit column, and √w·z."""
    roots, levels = np.sqrt(rows.weights[part]), rows.applied.levels.single
    level, share = np.zeros((2, len(e)))
    if levels is not None and rows.applied.linear.levels.moments:
        level = levels[part].astype(np.float64)
        share = roots / np.sqrt(rows.applied.linear.levels.weights[levels[part]])
    measure = partial(_differences, is_whole=fit.is_projection)
    return Neighbours.of(np.column_stack([e, level, share, z * roots[:, None]]), 2, measure)


def _differences(rows: Floats, sign: float, *, is_whole: bool) -> tuple[Floats, Floats]:
    """Return [‖Δe‖², the levels' part of trace(HA), ‖Δ²Z‖²], and Z'AZ or just its trace.

    Only a projection's variance needs the whole, which costs a wide model most of its pass.
    """
    steps, shares = np.diff(rows, axis=0), rows[:, 2]
    of_levels = np.where(steps[:, 1] == 0, steps[:, 2] ** 2, shares[1:] ** 2 + shares[:-1] ** 2)
    moves = steps[:, 3:]
    sums = np.array([steps[:, 0] @ steps[:, 0], of_levels.sum(), np.square(np.diff(moves, axis=0)).sum()])
    return sign * sums, sign * (moves.T @ moves if is_whole else np.square(moves).sum(keepdims=True))


def durbin_watson(fit: Fit, sums: Neighbours, squares: float) -> tuple[float, float, float]:
    """Return d, its two-sided p-value, and the correlation of neighbours beyond what fitting alone gives."""
    from scipy.special import betainc

    (differences, of_levels, second), products = sums.total
    n, d = fit.n, float(differences / squares)
    if (
        len(fit.levels.groupings) > 1
        or fit.levels.has_slopes
        or (fit.levels and fit.solution.triangle is None)
    ):
        return d, np.nan, np.nan  # the levels' part of the trace is not known
    if fit.solution.triangle is None:  # as for a mean alone
        mean, variance = 2.0, 4 * (n - 2) / (n * n - 1)
    else:
        df, trace = fit.df_resid, 2 * (n - 1) - np.trace(products) - of_levels
        ends = sum(np.square(np.diff(rows[:, 3:], axis=0)).sum() for rows in (sums.head, sums.tail))
        square_trace = 2 * (3 * n - 4) - 2 * (second + ends) + np.square(products).sum()
        mean = float(trace / df)
        variance = float(2 * (square_trace - trace * mean) / (df * (df + 2)))
        if not fit.is_projection:
            variance = 4 / (df + 2)
    size = mean * (4 - mean) / variance - 1 if variance > 0 else np.nan
    a, b = size * mean / 4, size * (1 - mean / 4)
    p_value = 2 * min(betainc(a, b, d / 4), betainc(b, a, 1 - d / 4))
    return d, float(p_value), (mean - d) / 2
