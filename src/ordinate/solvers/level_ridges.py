"""Every ridge fit beside a large category, in time linear in its levels, where an SVD is cubic.

The levels' columns are orthogonal. So a strength λ leaves a level of weight D the share λ / (D + λ) of its
mean residual, and their Schur complement is a small least-squares problem in the other columns.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from ordinate.kernels.pair import Floats, Ints
from ordinate.solvers.factor import substituted
from ordinate.solvers.reduced import Reduced
from ordinate.solvers.spectrum import Ridges, Spectrum

_LEVELS_FOR_EACH_OTHER = 20  # with fewer, one decomposition is cheaper than a factor for each strength
_HALVINGS = 60


def ridges_of(reduced: Reduced) -> Ridges:
    if reduced.levels:
        count = len(reduced.levels.weights)
        if count >= _LEVELS_FOR_EACH_OTHER * (reduced.size - count):
            return LevelRidges.of(reduced)
    return Spectrum.of(reduced)


@dataclass(frozen=True, eq=False)
class _SmallProblem:
    """The problem at one strength. Its columns are the free ones, the other penalised ones and the target."""

    left: Floats  # of each level's mean residual
    inverse: Floats  # of the upper factor, without the target
    direction: Floats  # the combination of the columns that is the residual
    squares: float  # of the residual and the penalty


@dataclass(frozen=True, eq=False)
class LevelRidges(Ridges):
    reduced: Reduced
    block: slice  # the levels, among the penalised columns
    others: Ints
    weights: Floats  # of the levels
    means: Floats  # of the small problem's columns, in each level
    within: Floats  # the upper factor of those columns, less their means
    _solved: dict[float, _SmallProblem] = field(default_factory=dict)

    @classmethod
    def of(cls, reduced: Reduced) -> Self:
        """The free columns are put back, as unit vectors, since only then are the levels orthogonal."""
        assert reduced.levels is not None
        matrix, free, size = reduced.levels, reduced.free_rank, len(reduced.penalised)
        block, shares, weights = matrix.block, matrix.shares, matrix.weights
        others = np.r_[: block.start, block.stop : size]
        rest = np.zeros((free + len(reduced.target), free + len(others) + 1))
        rest[:free, :free] = np.eye(free)
        rest[free:, free:] = np.column_stack(
            [matrix.times(1.0 * (np.arange(size)[:, None] == others)), reduced.target]
        )
        means, step = np.zeros((len(weights), rest.shape[1])), np.zeros((size, rest.shape[1]))
        divisors = np.where(weights > 0, weights, 1)[:, None]
        for _ in range(2):  # the second round takes out what the rounding of the first left
            step[block] = (shares @ rest[:free] + matrix.transposed_times(rest[free:])[block]) / divisors
            rest -= np.vstack([shares.T @ step[block], matrix.times(step)])
            means += step[block]
        return cls(reduced, block, others, weights, means, np.asarray(np.linalg.qr(rest, mode="r")))

    @cached_property
    def _penalty(self) -> Floats:
        """A unit row for each of the other penalised columns."""
        return np.eye(self.means.shape[1])[self.reduced.free_rank : -1]

    def _at(self, strength: float) -> _SmallProblem:
        if strength not in self._solved:
            left = strength / (self.weights + strength)
            between = self.means * np.sqrt(self.weights * left)[:, None]
            stacked = np.vstack([self.within, between, strength**0.5 * self._penalty])
            upper = np.asarray(np.linalg.qr(stacked, "r"))
            inverse = substituted(upper[:-1, :-1].T, np.eye(len(upper) - 1)).T
            direction = np.append(-inverse @ upper[:-1, -1], 1.0)
            self._solved[strength] = _SmallProblem(left, inverse, direction, float(upper[-1, -1] ** 2))
        return self._solved[strength]

    def _count_below(self, value: float) -> int:
        """How many eigenvalues of the penalised columns' products are below a value, by Sylvester's law."""
        gaps = np.where(self.weights == value, np.spacing(value), self.weights - value)
        small = self.within.T @ self.within - value * self._penalty.T @ self._penalty
        small = (small - (self.means.T * (self.weights / gaps * value)) @ self.means)[:-1, :-1]
        sizes = np.sqrt(np.abs(small.diagonal()))
        sizes[sizes == 0] = 1
        return int((gaps < 0).sum() + (np.linalg.eigvalsh(small / sizes / sizes[:, None]) < 0).sum())

    def _eigenvalue(self, place: int, high: float) -> float:
        """The eigenvalue at this place from the least, by bisection on a log scale."""
        low = high * 1e-30
        for _ in range(_HALVINGS):
            middle = low**0.5 * high**0.5
            low, high = (low, middle) if self._count_below(middle) > place else (middle, high)
        return high

    @cached_property
    def extremes(self) -> tuple[float, float]:
        rank, size = len(self.reduced.target), len(self.reduced.penalised)
        if not rank:
            return 1.0, 1.0
        squares = np.square(self.within).sum(axis=0) + self.weights @ np.square(self.means)
        trace = float(self.weights.sum() + (self._penalty @ squares).sum())  # with the free columns put back
        return self._eigenvalue(size - 1, trace), self._eigenvalue(size - rank, trace)

    def coefficients(self, strengths: Floats) -> Floats:
        u = np.empty((len(strengths), len(self.reduced.penalised)))
        for row, strength in zip(u, strengths):
            direction = self._at(strength).direction
            row[self.others] = -self._penalty @ direction
            row[self.block] = self.weights / (self.weights + strength) * (self.means @ direction)
        return u

    def degrees_of_freedom(self, strengths: Floats) -> Floats:
        """The number of columns, less λ times the penalised ones' variances."""

        def lost(strength: float, small: _SmallProblem) -> float:
            moved = np.vstack([self._penalty, self.means * (1 - small.left)[:, None]])[:, :-1]
            return float(small.left.sum() + strength * np.square(moved @ small.inverse).sum())

        size = self.reduced.free_rank + len(self.reduced.penalised)
        return np.array([size - lost(strength, self._at(strength)) for strength in strengths])

    def squared_errors(self, strengths: Floats) -> Floats:
        squares = [
            np.square(self.within @ small.direction).sum()
            + self.weights @ np.square(small.left * (self.means @ small.direction))
            for small in map(self._at, strengths)
        ]
        return np.asarray(np.add(self.reduced.floor, squares))

    def penalised_errors(self, strengths: Floats) -> Floats:
        return np.array([self.reduced.floor + self._at(strength).squares for strength in strengths])

    def log_volumes(self, strengths: Floats) -> Floats:
        small = [-2 * np.log(np.abs(self._at(strength).inverse.diagonal())).sum() for strength in strengths]
        levels = np.log1p(self.weights / strengths[:, None]).sum(axis=1)
        return np.asarray(levels + small - len(self.others) * np.log(strengths))

    def variances(self, x: Any, strengths: Floats) -> Floats:
        """By the block inverse: the levels' own part, plus a quadratic form in the Schur complement."""
        from scipy.sparse import csr_array

        reduced, x = self.reduced, csr_array(x)
        free, others = (x[:, at].toarray() for at in (reduced.free, reduced.penalised[self.others]))
        others = (others - free @ reduced.free_slopes[:, self.others]) / reduced.scales[self.others]
        others = reduced.ties.among(self.others).after(others)
        rest = np.hstack([reduced.free_triangle.whitened(free), others])
        levels = x[:, reduced.penalised[self.block]].multiply(1 / reduced.scales[self.block]).tocsr()
        totals = self.weights[:, None] + strengths
        variances = levels.power(2) @ (1 / totals)
        for j, strength in enumerate(strengths):
            apart = rest - levels @ (self.means[:, :-1] * (self.weights / totals[:, j])[:, None])
            z = apart @ self._at(strength).inverse
            variances[:, j] += np.einsum("ij,ij->i", z, z)
        return np.asarray(variances)
