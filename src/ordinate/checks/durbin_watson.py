"""Durbin and Watson's statistic, d = ‖Δe‖² / ‖e‖², and its p-value.

With A = Δ'Δ and H the hat matrix, independent errors give d a mean and a variance that follow from the traces
of (I − H)·A and of its square. A beta distribution on (0, 4) with those two moments gives the p-value.
Δ takes no difference between two series.
"""

from functools import partial

import numpy as np

from ordinate.checks.previous_rows import series_of
from ordinate.covariance.neighbours import Neighbours
from ordinate.fitted.fit import Fit
from ordinate.fitted.linear import Residuals
from ordinate.kernels.pair import Floats, Mask


def serial_sums(fit: Fit, rows: Residuals, part: slice, e: Floats, z: Floats) -> Neighbours:
    """Each row holds e, its absorbed level, its entry in that level's unit column, its series, and √w·z."""
    roots, levels = np.sqrt(rows.weights[part]), rows.applied.levels.single
    level, share = np.zeros((2, len(e)))
    if levels is not None and rows.applied.linear.levels.moments:
        level = levels[part].astype(np.float64)
        share = roots / np.sqrt(rows.applied.linear.levels.weights[levels[part]])
    measure = partial(_differences, is_whole=fit.is_projection)
    series = series_of(fit, rows)[part]
    return Neighbours.of(np.column_stack([e, level, share, series, z * roots[:, None]]), 2, measure)


def _steps(rows: Floats) -> tuple[Floats, Mask]:
    steps = np.diff(rows, axis=0)
    follows = steps[:, 3] == 0
    steps[~follows] = 0
    return steps, follows


def _differences(rows: Floats, sign: float, *, is_whole: bool) -> tuple[Floats, Floats]:
    """Return [‖Δe‖², the levels' part of trace(HA), ‖Δ²Z‖², pairs, triples], and Z'AZ or just its trace.

    Only a projection's variance needs the whole, which costs a wide model most of its pass.
    """
    (steps, follows), shares = _steps(rows), rows[:, 2]
    of_levels = np.where(steps[:, 1] == 0, steps[:, 2] ** 2, shares[1:] ** 2 + shares[:-1] ** 2)
    moves, counts = steps[:, 4:], (follows.sum(), (follows[1:] & follows[:-1]).sum())
    sums = np.array(
        [steps[:, 0] @ steps[:, 0], of_levels.sum(), np.square(np.diff(moves, axis=0)).sum(), *counts]
    )
    return sign * sums, sign * (moves.T @ moves if is_whole else np.square(moves).sum(keepdims=True))


def has_p_value(fit: Fit) -> bool:
    """Whether the levels' part of the trace is known."""
    levels = fit.levels
    return not (len(levels.groupings) > 1 or levels.has_slopes or (levels and fit.solution.triangle is None))


def durbin_watson(fit: Fit, sums: Neighbours, squares: float) -> tuple[float, float, float, float] | None:
    """Return d, its two-sided p-value, and the correlation and Σe·e′ beyond what fitting alone gives."""
    from scipy.special import betainc

    (differences, of_levels, second, pairs, triples), products = sums.total
    n, d = fit.n, float(differences / squares)
    if not pairs:
        return None
    if not has_p_value(fit):
        return d, np.nan, np.nan, np.nan
    if fit.solution.triangle is None:  # as for a mean alone
        mean, variance = 2 * pairs / (n - 1), 4 * (n - 2) / (n * n - 1)
    else:
        df, trace = fit.df_resid, 2 * pairs - np.trace(products) - of_levels
        ends = sum(np.square(_steps(rows)[0][:, 4:]).sum() for rows in (sums.head, sums.tail))
        square_trace = 4 * pairs + 2 * triples - 2 * (second + ends) + np.square(products).sum()
        mean = float(trace / df)
        variance = float(2 * (square_trace - trace * mean) / (df * (df + 2)))
        if not fit.is_projection:
            variance = 4 / (df + 2)
    size = mean * (4 - mean) / variance - 1 if variance > 0 else np.nan
    a, b = size * mean / 4, size * (1 - mean / 4)
    p_value = 2 * min(betainc(a, b, d / 4), betainc(b, a, 1 - d / 4))
    return d, float(p_value), (mean - d) / 2 * (n - 1) / pairs, (mean - d) / 2 * squares
