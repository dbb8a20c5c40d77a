"""The passes of a reweighted fit. A row's size is its residual times √w."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from ordinate.design.encoding import AnyBatch
from ordinate.design.quantiles import Quantiles
from ordinate.design.rows.sample import Sample, SampleRows
from ordinate.fitted.leverage import leverages
from ordinate.fitted.likelihoods.resistant import ResistantLikelihood
from ordinate.fitted.linear import LinearPredictor, Residuals
from ordinate.fitted.working_rows import WorkingRows
from ordinate.kernels.pair import Floats, Pair
from ordinate.moments.moments import Moments
from ordinate.scan.lottery import Top
from ordinate.solvers.solution import Triangle

MEDIAN_OF_NORMAL = 0.6745  # of |z|, as MASS rounds it
LEAST_CURVATURE = 1e-9  # so that a level whose rows are all far out keeps a mean
_NO_RESIDUAL = 1e-6  # of the scale
_NAMED_ROWS = 5
_EXACT_VALUES = 2048


@dataclass(frozen=True, eq=False)
class Iterate:
    """Where the reweighting stands: θ, the levels' effects and the scale."""

    linear: LinearPredictor
    likelihood: ResistantLikelihood
    lone_rows: float = 0.0  # those of leverage one, whose residuals are zero at every iterate

    @property
    def scale(self) -> float:
        return self.likelihood.scale

    def vector(self) -> Pair:
        rest = np.append(self.linear.levels.effects, self.scale)
        return Pair.joined([self.linear.estimates, Pair.of(rest)])

    def with_scale(self, scale: float) -> Self:
        return replace(self, likelihood=replace(self.likelihood, scale=scale))

    def moved(self, vector: Pair) -> Self:
        """To the θ and the effects of a `vector`."""
        size = len(self.linear.layout.keys)
        levels = replace(self.linear.levels, effects=vector.hi[size:-1])
        return replace(self, linear=replace(self.linear, estimates=vector[:size], levels=levels))

    def working(self, rows: SampleRows) -> SampleRows:
        return WorkingRows.of(
            rows, self.linear.response, self.likelihood.weights(self.linear.residuals_of(rows))
        )

    def clipped(self, rows: SampleRows) -> WorkingRows:
        """Under the squares of the weights, so that no residual counts for more than the limit."""
        weights = self.likelihood.weights(self.linear.residuals_of(rows))
        return WorkingRows.of(rows, self.linear.response, weights**2)

    def clipped_moments(self, sample: Sample, batch: AnyBatch) -> Moments | None:
        rows = sample.rows(self.linear.layout.design, batch)
        return self.clipped(rows).moments() if rows else None

    def median(self, sizes: Quantiles) -> float:
        """Of the rows that can show noise. The lone rows are the smallest."""
        middle = (self.lone_rows + (n := round(sizes.n)) - 1) / 2
        return float(sizes.ranked(np.minimum([math.floor(middle), math.ceil(middle)], n - 1)).mean())

    def sizes(
        self, triangle: Triangle | None, sample: Sample, batch: AnyBatch
    ) -> tuple[Quantiles, int] | None:
        """At the fit of least squares, whose factor this is: the sizes, and the number of lone rows.

        Only a batch in which some row is fitted exactly is worth the leverages. Where they cannot be had,
        every such row counts as lone.
        """
        if (rows := self.linear.residuals(sample, batch)) is None:
            return None
        is_lone = rows.sizes <= _NO_RESIDUAL * self.scale
        if triangle and is_lone.any():
            is_lone &= ~(leverages(triangle, rows) < 1)
        return _around(rows.sizes, _frequencies(rows.used), 0.0, 1.0), int(is_lone.sum())

    def reweighted(self, sample: Sample, window: float, batch: AnyBatch) -> tuple[Moments, Quantiles] | None:
        """The moments under the likelihood's weights, and the sizes, in detail only near their median."""
        if (rows := self.linear.residuals(sample, batch)) is None:
            return None
        sizes = _around(rows.sizes, _frequencies(rows.used), self.scale * MEDIAN_OF_NORMAL, window)
        return _moments(rows, self.likelihood.weights(rows)), sizes

    def curvature(self, sample: Sample, batch: AnyBatch) -> Moments | None:
        """The moments that make the Hessian of the loss."""
        rows = self.linear.residuals(sample, batch)
        return _moments(rows, np.maximum(self.likelihood.curvatures(rows), LEAST_CURVATURE)) if rows else None

    def final_sums(self, sample: Sample, batch: AnyBatch) -> tuple[Floats, Top] | None:
        """Return the sums that `LossSums` names, and the rows beyond the limit that weigh least."""
        if (rows := self.linear.residuals(sample, batch)) is None:
            return None
        likelihood, copies = self.likelihood, rows.copies
        weights, curvatures = likelihood.weights(rows), likelihood.curvatures(rows)
        far, pulls = np.flatnonzero(rows.sizes > likelihood.limit), rows.sizes * weights / likelihood.limit
        with np.errstate(over="ignore"):
            squares = np.square(rows.sizes / likelihood.limit)
        sums = [
            rows.used.represented_counts @ each for each in (squares, pulls**2, curvatures, curvatures**2)
        ]
        named = pl.DataFrame({"row": rows.batch.row_numbers[far], "weight": weights[far]})
        return np.array([copies[far].sum(), *sums]), Top.of(named, rows.sizes[far], _NAMED_ROWS)


@dataclass(frozen=True)
class LossSums:
    """Sums over the rows, with sizes in units of the likelihood's limit."""

    beyond: float  # the count of sizes over one
    squares: float  # Σ size²
    pulls: float  # Σψ², where ψ = ρ′
    curvatures: float  # Σρ″
    squared_curvatures: float

    def error_scale(self, n: float, coefficients: float, lone_rows: float) -> float:
        """What stands for σ in the errors of R's `summary.rlm`, with Huber's correction for few rows.

        Each lone row is left out, with its curvature of one and the coefficient that it fixes.
        """
        n, coefficients = n - lone_rows, coefficients - lone_rows
        if n <= coefficients or (mean := (self.curvatures - lone_rows) / n) <= 0:
            return math.nan
        variance = (self.squared_curvatures - lone_rows) / n - mean**2
        correction = 1 + coefficients * variance / ((n - 1) * mean**2)
        return math.sqrt(self.pulls / (n - coefficients)) * correction / mean


def _frequencies(rows: SampleRows) -> Floats | None:
    """None where each row counts once, which sorts faster."""
    return rows.repeats if rows.sampling is None else rows.represented


def _moments(rows: Residuals, factors: Floats) -> Moments:
    return WorkingRows.of(rows.used, rows.applied.linear.response, factors).moments()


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
