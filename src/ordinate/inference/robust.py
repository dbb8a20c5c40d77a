"""Sandwich covariances, from one further pass. Each row's score is w·r·x / σ."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ordinate.design.sample import Sample
from ordinate.inference.clusters import clustered, pooled_within
from ordinate.inference.few_clusters import ADJUSTED, adjusted_clusters
from ordinate.inference.fit import Fit, Robust
from ordinate.inference.meat import PURPOSE, Meat
from ordinate.inference.pooled import Pooled
from ordinate.inference.pooled_meat import with_priors
from ordinate.inference.row_meat import newey_west, row_by_row
from ordinate.inference.rowwise import Residuals
from ordinate.inference.statistics import mean_square
from ordinate.kernels.pair import Floats
from ordinate.scan.plans import Plan
from ordinate.solvers.solution import Triangle

KINDS = ("classical", "HC0", "HC1", "HC2", "HC3", "HAC")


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
    if not fit.sigma > 0 or not (triangle.rank or fit.absorbed):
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
        meat = yield from newey_west(fit, sample, sandwich.lags)
    else:
        meat = yield from row_by_row(fit, sample, sandwich.kind)
    return with_priors(fit, meat, nested) if fit.offers.mixed else meat


def with_meat(fit: Fit, meat: Meat) -> Fit:
    errors = fit.sigma * _unit_errors(fit.triangle(PURPOSE), meat.matrix)
    errors = np.where(np.isnan(fit.std_errors()), np.nan, errors)
    robust = Robust(meat.label, meat.matrix, meat.df, errors, levels=meat.levels, cluster_df=meat.cluster_df)
    first = int(fit.design.has_intercept_column)
    if len(meat.matrix) > first and fit.offers.tests:
        f = mean_square(fit.whitened_estimates()[first:] / fit.sigma, meat.matrix[first:, first:])
        robust = replace(robust, f_statistic=f)
        if meat.cluster_df:
            factor, df = meat.cluster_df.joint(np.eye(len(meat.matrix))[first:])
            robust = replace(robust, f_statistic=factor * f, f_df=df)
    return replace(fit, robust=robust)


def _unit_errors(triangle: Triangle, meat: Floats) -> Floats:
    """√diag L⁻ᵀ·meat·L⁻¹. Each row of L⁻ᵀ is scaled first, since its square may overflow."""
    units, halves = triangle.inverse(), triangle.solved(meat, transposed=True)
    sizes = np.abs(units).max(axis=1, initial=0.0)
    units /= np.where(sizes > 0, sizes, 1)[:, None]
    squares = np.zeros(len(sizes))
    squares[triangle.kept] = np.einsum("ij,ij->i", halves, units[triangle.kept])
    return np.asarray(np.sqrt(sizes) * np.sqrt(np.maximum(squares, 0)))
