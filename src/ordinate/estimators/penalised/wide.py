"""A design with far more columns than rows, held in memory: n·p numbers, where its moments are p²."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ordinate.errors import LimitError
from ordinate.kernels.pair import Floats, Ints, Mask, Pair
from ordinate.kernels.rows import INTERCEPT
from ordinate.moments.columns import ColumnMoments
from ordinate.solvers.problem import CONSTANT
from ordinate.solvers.reduced import Reduced
from ordinate.solvers.solution import Solution
from ordinate.solvers.spectrum import Ridges, Spectrum
from ordinate.solvers.ties import NO_TIES, Ties


@dataclass(frozen=True, eq=False)
class DenseData:
    x: Floats
    y: Floats
    weights: Floats
    counts: Floats | None  # of the observations in each row, if not one
    parts: Ints | None  # each row's fold
    ties: Ties = field(default=NO_TIES, kw_only=True)

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    def deviations(self) -> Floats:
        """Each column's standard deviation; zero for a constant."""
        shares = self.weights / self.weight
        deviations = np.sqrt(shares @ (self.x - shares @ self.x) ** 2)
        return np.where(deviations > CONSTANT * np.abs(self.x).max(axis=0), deviations, 0.0)

    def only(self, columns: Ints) -> Self:
        return replace(self, x=self.x[:, columns], ties=self.ties.among(columns))

    def reduced(self, scales: Floats) -> Reduced:
        n = len(self.y) if self.counts is None else float(self.counts.sum())
        return Reduced.of_rows(self.x, self.y, self.weights, n, scales).tied(self.ties)

    def ridge(self, scales: Floats, strength: float, ridges: Ridges | None = None) -> Solution:
        """From the SVD of the rows. A strength of zero gives the answer of least norm."""
        spectrum = ridges if isinstance(ridges, Spectrum) else Spectrum.of(self.reduced(scales))
        reduced, only = spectrum.reduced, np.array([strength])
        squares = float(spectrum.squared_errors(only)[0])
        return Solution(
            method="ridge" if strength else "least norm",
            estimates=Pair.of(reduced.expanded(spectrum.coefficients(only)[0])),
            aliased=np.zeros(reduced.size, bool),
            residual_norm=squares**0.5 if squares**0.5 > 1e-13 * reduced.total_norm else 0.0,
            total_norm=reduced.total_norm,
            df_model=float(spectrum.degrees_of_freedom(only)[0]),
            unit_errors=spectrum.unit_errors(strength) if strength else None,
            ridge=strength,
        )

    def splits(self) -> Iterator[tuple[Self, Self]]:
        """Each fold's training and held-out part."""
        assert self.parts is not None
        if len(folds := np.unique(self.parts)) > 1:
            yield from ((self._part(self.parts != fold), self._part(self.parts == fold)) for fold in folds)

    def _part(self, rows: Mask) -> Self:
        counts = None if self.counts is None else self.counts[rows]
        return replace(
            self, x=self.x[rows], y=self.y[rows], weights=self.weights[rows], counts=counts, parts=None
        )

    def held_out_squares(self, theta: Floats, training: Any) -> tuple[Floats, float]:
        """Σw·r² for each row of θ, and Σw."""
        return (self.y - theta @ self.x.T) ** 2 @ self.weights, self.weight


@dataclass(frozen=True, eq=False)
class SparseData(DenseData):
    """Here `x` is sparse and lacks the column of ones. It serves a penalty of given strength only."""

    columns: ColumnMoments
    seed: int

    def deviations(self) -> Floats:
        deviations = np.sqrt(self.columns.squares / self.columns.weight)
        return np.where(deviations > CONSTANT * np.abs(self.columns.means), deviations, 0.0)

    def ridge(self, scales: Floats, strength: float, ridges: Ridges | None = None) -> Solution:
        from ordinate.estimators.penalised.sparse import sparse_ridge

        return sparse_ridge(self.reduced(scales), strength, self.seed)

    def reduced(self, scales: Floats) -> Reduced:
        from ordinate.estimators.penalised.sparse import CentredMatrix, reduced_of

        first = int(self.columns.keys[0] == INTERCEPT)
        if first and scales[0]:
            raise LimitError("A bound on the intercept does not go with a sparse matrix this wide.")
        means, spreads = self.columns.means[first:], self.deviations()[first:]
        sizes = spreads if first else np.hypot(spreads, means)
        gains = (sizes > 0) / scales[first:]
        centres = means if first else np.zeros(len(means))
        norms = sizes * gains * self.columns.weight**0.5
        matrix = CentredMatrix(self.x, np.sqrt(self.weights), centres, gains, norms)
        return reduced_of(matrix, self.y, self.weights, bool(first), scales[first:])
