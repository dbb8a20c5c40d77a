"""Sandwich covariances, from one further pass. Each row's score is w·r·x / σ."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ordinate.design.encoding import AnyBatch
from ordinate.design.sample import Sample
from ordinate.inference.clusters import clustered, pooled_within
from ordinate.inference.few_clusters import ADJUSTED, adjusted_clusters
from ordinate.inference.fit import Fit, Robust
from ordinate.inference.meat import Meat, by_level, in_level_order
from ordinate.inference.neighbours import Neighbours
from ordinate.inference.pooled import Pooled
from ordinate.inference.pooled_meat import with_priors
from ordinate.inference.rowwise import Residuals
from ordinate.inference.statistics import wald_statistic
from ordinate.kernels.pair import Floats
from ordinate.moments.keyed import KeyedSums
from ordinate.scan.plans import Plan, add
from ordinate.text import counted, shell_word

KINDS = ("classical", "HC0", "HC1", "HC2", "HC3", "HAC")
_PURPOSE = "A robust standard error"


@dataclass(frozen=True)
class Sandwich:
    """Which robust errors are asked for."""

    kind: str
    clusters: tuple[str, ...] = ()
    lags: int | None = None


def with_robust_errors(fit: Fit, sample: Sample, sandwich: Sandwich) -> Plan[tuple[Fit, list[str]]]:
    """The covariance is A⁻¹MA⁻¹, where A is X'WX plus any ridge penalty and M sums products of scores."""
    triangle = fit.solution.triangle
    if triangle is None:
        return fit, ["The fit has no standard errors, so it has no robust ones."]
    if not fit.sigma > 0 or not (len(triangle.lower) or fit.absorbed):
        return fit, ["No residuals are left to form robust standard errors from."]
    meat = yield from meat_of(fit, sample, sandwich)
    return with_meat(fit, meat), meat.notes


def meat_of(fit: Fit, sample: Sample, sandwich: Sandwich) -> Plan[Meat]:
    nested: list[Pooled] = []
    if sandwich.clusters and sandwich.kind in ADJUSTED:
        meat = yield from adjusted_clusters(fit, sample, sandwich.clusters[0], sandwich.kind)
    elif sandwich.clusters:
        residuals_of = partial(Residuals.of, fit, sample)
        nested = yield from pooled_within(fit, residuals_of, sandwich.clusters)
        meat = yield from clustered(fit, residuals_of, sandwich.clusters, sandwich.kind, nested)
    elif sandwich.kind == "HAC":
        meat = yield from _newey_west(fit, sample, sandwich.lags)
    else:
        meat = yield from _row_by_row(fit, sample, sandwich.kind)
    return with_priors(fit, meat, nested) if fit.offers.mixed else meat


def with_meat(fit: Fit, meat: Meat) -> Fit:
    inverse = fit.triangle(_PURPOSE).inverse()
    sizes = np.abs(inverse).max(axis=1, initial=0.0)
    units = inverse / np.where(sizes > 0, sizes, 1)[:, None]
    errors = fit.sigma * sizes * np.sqrt(np.maximum(np.einsum("ij,ij->i", units @ meat.matrix, units), 0))
    errors = np.where(np.isnan(fit.std_errors()), np.nan, errors)
    robust = Robust(meat.label, meat.matrix, meat.df, errors, levels=meat.levels, cluster_df=meat.cluster_df)
    first = int(fit.design.has_intercept_column)
    if len(meat.matrix) > first and fit.offers.tests:
        slopes = np.eye(len(meat.matrix))[first:]
        f = wald_statistic(replace(fit, robust=robust), slopes, fit.whitened_estimates()[first:])
        f_df = meat.cluster_df.joint(slopes)[1] if meat.cluster_df else None
        robust = replace(robust, f_statistic=f, f_df=f_df)
    return replace(fit, robust=robust)


def _row_by_row(fit: Fit, sample: Sample, kind: str) -> Plan[Meat]:
    matrix, level_sums, count, rows = yield partial(_row_scores, fit, sample, kind)
    factor = fit.n / fit.df_resid if kind == "HC1" else 1
    levels = factor * in_level_order(fit, level_sums) if level_sums else None
    return Meat(
        factor * matrix, levels, kind, fit.df_resid, [_leverage_note(kind, count, rows)] if count else []
    )


def _row_scores(fit: Fit, sample: Sample, kind: str, batch: AnyBatch) -> tuple[Any, ...] | None:
    """The products of scores, the levels' sums, and the number and first few of the rows of leverage one."""
    rows = Residuals.of(fit, sample, batch)
    if rows is None:
        return None
    matrix, levels, level_sums = np.zeros(1), rows.applied.levels, None
    ones: list[int] = []
    scaled, roots = np.sqrt(rows.precisions) * rows.residuals / fit.sigma, np.sqrt(rows.weights)
    for part, z, leverage in rows.whitened(_PURPOSE):
        sizes, alone = scaled[part], leverage == 1
        if kind in ("HC2", "HC3"):
            power = 0.5 if kind == "HC2" else 1
            sizes = np.where(alone, 1.0, sizes / np.where(alone, 1, 1 - leverage) ** power)
        sizes = sizes * roots[part]
        scores = z * sizes[:, None]
        matrix = matrix + scores.T @ scores
        if levels is not None:
            u = (sizes / fit.level_means[0][levels[part]])[:, None]
            level_sums = add(level_sums, by_level(levels[part], u * np.hstack([u, scores])))
        if alone.any():
            ones += (rows.batch.rows[part][alone] + 1).tolist()
    return matrix, level_sums, len(ones), ones[:5]


def _leverage_note(kind: str, count: int, rows: list[int]) -> str:
    rule = (
        "it is given the classical variance σ²"
        if kind in ("HC2", "HC3")
        else "the error of what it fixes is understated"
    )
    named = ", ".join(map(str, rows[:5])) + (", …" if count > 5 else "")
    return (
        f"Leverage is one in {counted(count, 'row')} (data row {named}). "
        f"Such a row is fitted exactly and has no residual, so {rule}."
    )


def _newey_west(fit: Fit, sample: Sample, given: int | None) -> Plan[Meat]:
    lags = min(int(4 * (fit.n / 100) ** (2 / 9)) if given is None else given, int(fit.n) - 1)
    matrix, level_sums = (yield partial(_serial_scores, fit, sample, lags)).total
    label = f"Newey–West, {counted(lags, 'lag')}"
    if not (unit := fit.design.formula.absorbed):
        return Meat(matrix, None, label, fit.df_resid)
    note = (
        "Newey–West errors take the rows as one series in file order, "
        f"so their lags run from one {unit} into "
        f"the next. For a panel, use --cluster {shell_word(unit)} in their place."
    )
    return Meat(matrix, in_level_order(fit, level_sums), label, fit.df_resid, [note])


def _serial_scores(fit: Fit, sample: Sample, lags: int, batch: AnyBatch) -> Neighbours | None:
    rows = Residuals.of(fit, sample, batch)
    if rows is None:
        return None
    sizes, levels, total = rows.weights * rows.residuals / fit.sigma, rows.applied.levels, None
    measure = partial(_bartlett if levels is None else _bartlett_with_levels, lags)
    for part, z, _ in rows.whitened(_PURPOSE):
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
