"""Sandwich covariances, from one further pass. Each row's score is w·r·x / σ."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ordinate.design.encoding import AnyBatch
from ordinate.design.sample import Sample
from ordinate.inference.clusters import clustered
from ordinate.inference.fit import Fit, Robust
from ordinate.inference.rowwise import Residuals
from ordinate.inference.statistics import wald_statistic
from ordinate.kernels.pair import Floats
from ordinate.scan.plans import Plan
from ordinate.text import counted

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
    triangle, kind, clusters = fit.solution.triangle, sandwich.kind, sandwich.clusters
    if triangle is None:
        return fit, ["The fit has no standard errors, so it has no robust ones."]
    if not fit.sigma > 0 or not len(triangle.lower):
        return fit, ["No residuals are left to form robust standard errors from."]
    if clusters:
        meat, label, df, notes = yield from clustered(fit, partial(Residuals.of, fit, sample), clusters, kind)
    elif kind == "HAC":
        lags = int(4 * (fit.n / 100) ** (2 / 9)) if sandwich.lags is None else sandwich.lags
        lags = min(lags, int(fit.n) - 1)
        meat = (yield partial(_serial_scores, fit, sample, lags)).meat
        label, df, notes = f"Newey–West, {counted(lags, 'lag')}", fit.df_resid, []
    else:
        meat, ones, rows = yield partial(_row_scores, fit, sample, kind)
        if kind == "HC1":
            meat = meat * (fit.n / fit.df_resid)
        label, df = kind, fit.df_resid
        notes = [_leverage_note(kind, ones, rows)] if ones else []

    inverse = triangle.inverse()
    sizes = np.abs(inverse).max(axis=1, initial=0.0)
    units = inverse / np.where(sizes > 0, sizes, 1)[:, None]
    if len(clusters) == 2 and (np.einsum("ij,ij->i", units @ meat, units) < 0).any():
        values, vectors = np.linalg.eigh(meat)
        meat = (vectors * np.maximum(values, 0)) @ vectors.T
        notes.append(
            "The two-way covariance had negative variances, so its negative eigenvalues were set to zero."
        )
    errors = fit.sigma * sizes * np.sqrt(np.maximum(np.einsum("ij,ij->i", units @ meat, units), 0))
    robust = Robust(label, meat, df, np.where(np.isnan(fit.std_errors()), np.nan, errors))
    first = int(fit.design.has_intercept_column)
    if len(meat) > first and fit.offers.tests:
        slopes = np.eye(len(meat))[first:]
        f = wald_statistic(replace(fit, robust=robust), slopes, fit.whitened_estimates()[first:])
        robust = replace(robust, f_statistic=f)
    return replace(fit, robust=robust), notes


def _row_scores(fit: Fit, sample: Sample, kind: str, batch: AnyBatch) -> tuple[Floats, int, list[int]] | None:
    rows = Residuals.of(fit, sample, batch)
    if rows is None:
        return None
    precisions, meat = rows.precisions, np.zeros(1)
    ones: list[int] = []
    scaled, roots = np.sqrt(precisions) * rows.residuals / fit.sigma, np.sqrt(rows.weights)
    for part, z, leverage in rows.whitened(_PURPOSE):
        sizes, alone = scaled[part], leverage == 1
        if kind in ("HC2", "HC3"):
            power = 0.5 if kind == "HC2" else 1
            sizes = np.where(alone, 1.0, sizes / np.where(alone, 1, 1 - leverage) ** power)
        scores = z * (sizes * roots[part])[:, None]
        meat = meat + scores.T @ scores
        ones += (rows.batch.rows[part][alone] + 1).tolist() if alone.any() else []
    return meat, len(ones), ones[:5]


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


@dataclass(frozen=True, eq=False)
class _Serial:
    """Bartlett-weighted products of scores within a run of rows, and the scores at its two ends."""

    meat: Floats
    head: Floats
    tail: Floats
    lags: int

    @staticmethod
    def of(scores: Floats, lags: int) -> _Serial:
        meat = scores.T @ scores + _lagged(scores, lags)
        return _Serial(meat, scores[:lags].copy(), scores[max(len(scores) - lags, 0) :].copy(), lags)

    def __add__(self, later: _Serial) -> _Serial:
        lags, earlier = self.lags, np.vstack([self.tail, np.zeros_like(later.head)])
        across = later.head.T @ _smoothed(earlier, lags)[len(self.tail) :]
        tail = np.vstack([self.tail, later.tail])
        head = np.vstack([self.head, later.head])[:lags]
        return _Serial(
            self.meat + later.meat + across + across.T, head, tail[max(len(tail) - lags, 0) :], lags
        )


def _smoothed(scores: Floats, lags: int) -> Floats:
    past = np.zeros_like(scores)
    for lag in range(1, min(lags + 1, len(scores))):
        past[lag:] += (1 - lag / (lags + 1)) * scores[:-lag]
    return past


def _lagged(scores: Floats, lags: int) -> Floats:
    products = scores.T @ _smoothed(scores, lags)
    return products + products.T


def _serial_scores(fit: Fit, sample: Sample, lags: int, batch: AnyBatch) -> _Serial | None:
    rows = Residuals.of(fit, sample, batch)
    if rows is None:
        return None
    sizes = rows.weights * rows.residuals / fit.sigma
    runs = (_Serial.of(z * sizes[part, None], lags) for part, z, _ in rows.whitened(_PURPOSE))
    return sum(runs, next(runs))
