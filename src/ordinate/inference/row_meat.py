"""The meat of the sandwiches that need no clusters: row by row, and Newey–West."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ordinate.design.encoding import AnyBatch
from ordinate.design.sample import Sample
from ordinate.inference.absorbed import require_leverages
from ordinate.inference.fit import Fit
from ordinate.inference.meat import PURPOSE, Meat, by_level, in_level_order
from ordinate.inference.neighbours import Neighbours
from ordinate.inference.rowwise import Residuals
from ordinate.kernels.pair import Floats
from ordinate.moments.keyed import KeyedSums
from ordinate.scan.plans import Plan, add
from ordinate.solvers.factor import SparseAxes
from ordinate.text import counted, shell_word

_POWERS = {"HC2": 0.5, "HC3": 1.0}  # of 1 − leverage, by which a residual is divided
_COLUMNS_FOR_EACH_OTHER = 20  # with more columns outside the large category, dense products are faster


def row_by_row(fit: Fit, sample: Sample, kind: str) -> Plan[Meat]:
    if kind in _POWERS:
        require_leverages(fit.moments, kind, "Use HC1, or cluster the errors.")
    matrix, level_sums, count, rows = yield partial(_row_scores, fit, sample, kind)
    if axes := _summing_axes(fit):
        matrix = axes.rotated_back(matrix.toarray())
    factor = fit.n / fit.df_resid if kind == "HC1" else 1
    levels = factor * in_level_order(fit, level_sums) if level_sums else None
    return Meat(
        factor * matrix, levels, kind, fit.df_resid, [_leverage_note(kind, count, rows)] if count else []
    )


def _summing_axes(fit: Fit) -> SparseAxes | None:
    """The sparse axes, if it is faster to sum the scores' products in them."""
    rank, axes = fit.triangle(PURPOSE).rank, fit.sparse_axes
    return axes if axes and rank >= _COLUMNS_FOR_EACH_OTHER * axes.n_dense else None


def _row_scores(fit: Fit, sample: Sample, kind: str, batch: AnyBatch) -> tuple[Any, ...] | None:
    """The products of scores, the levels' sums, and the number and first few of the rows of leverage one."""
    rows = Residuals.of(fit, sample, batch)
    if rows is None:
        return None
    matrix, levels, level_sums = None, rows.applied.levels, None
    ones: list[int] = []
    scaled, roots = np.sqrt(rows.precisions) * rows.residuals / fit.sigma, np.sqrt(rows.weights)
    if _summing_axes(fit):
        parts = iter([(slice(None), rows.applied.sparse_whitened(), rows.leverages(PURPOSE))])
    else:
        parts = rows.whitened(PURPOSE, leverages=kind in _POWERS)
    for part, z, leverage in parts:
        sizes, alone = scaled[part], leverage == 1
        if kind in _POWERS:
            sizes = np.where(alone, 1.0, sizes / np.where(alone, 1, 1 - leverage) ** _POWERS[kind])
        sizes = sizes * roots[part]
        scores = z * sizes[:, None]
        matrix = add(matrix, scores.T @ scores)
        if levels is not None:
            u = (sizes / fit.level_means[0][levels[part]])[:, None]
            level_sums = add(level_sums, by_level(levels[part], u * np.hstack([u, scores])))
        if alone.any():
            ones += (rows.batch.rows[part][alone] + 1).tolist()
    return matrix, level_sums, len(ones), ones[:5]


def _leverage_note(kind: str, count: int, rows: list[int]) -> str:
    rule = (
        "it is given the classical variance σ²"
        if kind in _POWERS
        else "the error of what it fixes is understated"
    )
    named = ", ".join(map(str, rows[:5])) + (", …" if count > 5 else "")
    return (
        f"Leverage is one in {counted(count, 'row')} (data row {named}). "
        f"Such a row is fitted exactly and has no residual, so {rule}."
    )


def newey_west(fit: Fit, sample: Sample, given: int | None) -> Plan[Meat]:
    lags = min(int(4 * (fit.n / 100) ** (2 / 9)) if given is None else given, int(fit.n) - 1)
    matrix, level_sums = (yield partial(_serial_scores, fit, sample, lags)).total
    label = f"Newey–West, {counted(lags, 'lag')}"
    if not fit.absorbed:
        return Meat(matrix, None, label, fit.df_resid)
    unit = fit.design.formula.absorbed_columns[0]
    note = (
        "Newey–West errors take the rows as one series in file order, "
        f"so their lags run from one {unit} into "
        f"the next. For a panel, use --cluster {shell_word(unit)} in their place."
    )
    return Meat(matrix, in_level_order(fit, level_sums) if level_sums else None, label, fit.df_resid, [note])


def _serial_scores(fit: Fit, sample: Sample, lags: int, batch: AnyBatch) -> Neighbours | None:
    rows = Residuals.of(fit, sample, batch)
    if rows is None:
        return None
    sizes, levels, total = rows.weights * rows.residuals / fit.sigma, rows.applied.levels, None
    measure = partial(_bartlett if levels is None else _bartlett_with_levels, lags)
    for part, z, _ in rows.whitened(PURPOSE, leverages=False):
        scores = z * sizes[part, None]
        if levels is not None:
            scores = np.column_stack([levels[part], sizes[part] / fit.level_means[0][levels[part]], scores])
        total = add(total, Neighbours.of(scores, lags, measure))
    return total


def _past(scores: Floats, lags: int) -> Floats:
    """For each row, the earlier rows' scores under Bartlett's weights."""
    past = np.zeros_like(scores)
    for lag in range(1, min(lags + 1, len(scores))):
        past[lag:] += (1 - lag / (lags + 1)) * scores[:-lag]
    return past


def _bartlett(lags: int, scores: Floats, sign: float) -> tuple[Floats, None]:
    lagged = scores.T @ _past(scores, lags)
    return sign * (scores.T @ scores + lagged + lagged.T), None


def _bartlett_with_levels(lags: int, rows: Floats, sign: float) -> tuple[Floats, KeyedSums[Floats] | None]:
    """Each row holds its level, its u and its score."""
    levels, u, scores = rows[:, 0].astype(np.int64), rows[:, 1], rows[:, 2:]
    near, near_u = scores + _past(scores, lags) + _past(scores[::-1], lags)[::-1], u.copy()
    for lag in range(1, min(lags + 1, len(rows))):
        near_u[lag:] += 2 * (1 - lag / (lags + 1)) * np.where(levels[lag:] == levels[:-lag], u[:-lag], 0)
    sums = by_level(levels, sign * u[:, None] * np.column_stack([near_u, near])) if len(rows) else None
    return sign * scores.T @ near, sums
