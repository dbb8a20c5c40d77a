"""The passes of Huber's regression, and its errors. u is a row's residual times √w, over the scale."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from ordinate.design.encoding import AnyBatch
from ordinate.design.quantiles import Quantiles
from ordinate.design.sample import Sample, SampleRows
from ordinate.inference.fit import Fit
from ordinate.inference.offers import Offers
from ordinate.inference.robust import Sandwich, meat_of, with_meat
from ordinate.inference.rowwise import Residuals
from ordinate.kernels.pair import Floats
from ordinate.kernels.rows import response_key
from ordinate.moments.gather import moments_of
from ordinate.moments.moments import Moments
from ordinate.scan.lottery import Top
from ordinate.scan.plans import Plan
from ordinate.solvers.exact import Factored
from ordinate.solvers.problem import Problem
from ordinate.solvers.solution import Triangle
from ordinate.tables.batch import Batch

MEDIAN_OF_NORMAL = 0.6745  # of |z|, as MASS rounds it
_LEAST_WEIGHT = 1e-9  # in the curvature, so that a level whose rows are all far out keeps a mean
_NAMED_ROWS = 5
_EXACT_VALUES = 2048


@dataclass(frozen=True, eq=False)
class Clipping:
    """A fit, and the size of √w·r beyond which its loss is absolute."""

    fit: Fit
    limit: float

    def _sizes(self, rows: Residuals) -> Floats:
        sizes = np.abs(rows.residuals)
        return sizes if self.fit.design.weights is None else sizes * np.sqrt(rows.precisions)

    def _weights(self, sizes: Floats) -> Floats:
        return np.asarray(self.limit / np.maximum(sizes, self.limit))

    def weights(self, rows: SampleRows) -> Floats:
        return self._weights(self._sizes(Residuals.of_rows(self.fit, rows)))

    def sizes(self, sample: Sample, batch: AnyBatch) -> Quantiles | None:
        if (rows := Residuals.of(self.fit, sample, batch)) is None:
            return None
        return _around(self._sizes(rows), rows.weights if self.fit.design.frequency else None, 0.0, 1.0)

    def reweighted(self, sample: Sample, window: float, batch: AnyBatch) -> tuple[Moments, Quantiles] | None:
        """The moments under Huber's weights, and the sizes, in detail only within a window of shares."""
        if (rows := Residuals.of(self.fit, sample, batch)) is None:
            return None
        sizes, copies = self._sizes(rows), rows.weights if self.fit.design.frequency else None
        centre = self.fit.solution.details["scale"] * MEDIAN_OF_NORMAL
        return _moments(rows, self._weights(sizes)), _around(sizes, copies, centre, window)

    def curvature(self, sample: Sample, batch: AnyBatch) -> Moments | None:
        """The moments of the rows whose loss is squared."""
        rows = Residuals.of(self.fit, sample, batch)
        if rows is None:
            return None
        return _moments(rows, np.where(self._sizes(rows) <= self.limit, 1.0, _LEAST_WEIGHT))

    def census(self, sample: Sample, batch: AnyBatch) -> tuple[Floats, Top] | None:
        """The rows beyond the limit, Σψ² and Σw·r² over limit², and the rows furthest out."""
        if (rows := Residuals.of(self.fit, sample, batch)) is None:
            return None
        sizes, copies = self._sizes(rows) / self.limit, rows.copies
        far = np.flatnonzero(sizes > 1)
        with np.errstate(over="ignore"):
            sums = copies[far].sum(), copies @ np.minimum(sizes, 1) ** 2, copies @ sizes**2
        return np.array(sums), Top.of(
            pl.DataFrame({"row": rows.batch.rows[far] + 1}), sizes[far], _NAMED_ROWS
        )


def _moments(rows: Residuals, factors: Floats) -> Moments:
    encoded = rows.applied.encoded
    moments = moments_of(
        replace(encoded.rows, weights=factors if encoded.rows.weights is None else rows.weights * factors),
        None,
        encoded.absorbed,
        with_logs=False,
    )[0]
    if isinstance(rows.batch, Batch):  # a table brings only the fit's own response, as its first
        own = response_key(rows.applied.fit.response)
        moments = replace(moments, keys=tuple(own if key == response_key(0) else key for key in moments.keys))
    return replace(moments, counts=np.array([rows.copies.sum()]))


def _around(sizes: Floats, copies: Floats | None, centre: float, window: float) -> Quantiles:
    """The sizes outside the window stand as the nearest one on their side, which leaves a median within it
    exact. Many sizes within it are rounded, to a thousandth of its width.
    """
    counts, rest = np.ones(len(sizes)) if copies is None else copies, []
    if window < 1:
        below, above = sizes < centre * (1 - window), sizes > centre * (1 + window)
        nearest = (sizes * below).max(), np.where(above, sizes, np.inf).min()
        rest = [(size, count) for size, side in zip(nearest, (below, above)) if (count := counts @ side)]
        within = np.flatnonzero(~(below | above))
        sizes, counts = sizes[within], counts[within]
    if len(sizes) > _EXACT_VALUES:
        dropped_bits = 42 + min(math.floor(math.log2(window)), 0)
        sizes = (sizes.view(np.int64) >> dropped_bits << dropped_bits).view(np.float64)
    found = Quantiles.of(sizes, None if copies is None else counts)
    return found + Quantiles.of(*np.transpose(rest)) if rest else found


def error_scale(limit: float, sums: Floats, n: float, coefficients: float) -> float:
    """What stands for σ in the errors of R's `summary.rlm`, with Huber's correction for few rows."""
    far, squares = sums[:2].tolist()
    inside = 1 - far / n
    if n <= coefficients or not inside:
        return math.nan
    correction = 1 + coefficients * (1 - inside) / ((n - 1) * inside)
    return float(limit * math.sqrt(squares / (n - coefficients)) * correction / inside)


def change_of_products(triangle: Triangle, old: Problem, new: Problem) -> Floats:
    """I + L⁻¹(new − old)L⁻ᵀ, where LL' is the old products plus any penalty."""
    before, after = (triangle.whitened(Factored.of(each).lower()[: each.size].T) for each in (old, new))
    return np.asarray(np.eye(triangle.rank) - before.T @ before + after.T @ after)


def with_sandwich(clipping: Clipping, sample: Sample, sandwich: Sandwich) -> Plan[tuple[Fit, list[str]]]:
    """The bread is the curvature of the loss, and the scores have their residuals clipped."""
    fit = clipping.fit
    inside = yield partial(clipping.curvature, sample)
    problem = Problem.of(inside, fit.layout.keys, [fit.response])
    bread = change_of_products(fit.triangle("A sandwich"), fit.problem("A sandwich"), problem)
    scoring = replace(fit, moments=inside, offers=Offers(), residual_limit=clipping.limit)
    meat = yield from meat_of(scoring, sample, sandwich)
    values, vectors = np.linalg.eigh(bread)
    inverse, notes = vectors / np.maximum(values, _LEAST_WEIGHT) @ vectors.T, meat.notes
    if values.min(initial=1) < 100 * _LEAST_WEIGHT:
        notes = [
            *notes,
            "Some coefficient rests only on rows that were weighed down, so the loss is flat along it and "
            "its robust error is huge. Merge rare levels, or use the default errors.",
        ]
    return with_meat(fit, replace(meat, matrix=inverse @ meat.matrix @ inverse, levels=None)), notes
