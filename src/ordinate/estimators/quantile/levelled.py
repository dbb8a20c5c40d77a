"""Rows beside a large category, which cost only their non-zeros, and the linear algebra of their solvers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ordinate.kernels.pair import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class Levelled:
    """A matrix whose first `count` columns never share a row. It is multiplied and indexed as an array is."""

    count: int
    codes: Ints  # each row's column among those
    values: Floats  # and its entry there, which is zero in a row of the reference level
    rest: Floats

    __array_ufunc__ = None  # so that an array leaves `array @ self` to this class

    @staticmethod
    def joined(parts: Sequence[Levelled]) -> Levelled:
        arrays = zip(*((each.codes, each.values, each.rest) for each in parts))
        return Levelled(parts[0].count, *map(np.concatenate, arrays))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.codes), self.count + self.rest.shape[1]

    @property
    def size(self) -> int:
        return self.rest.size + 2 * len(self.codes)

    def __getitem__(self, rows: Ints) -> Levelled:
        return Levelled(self.count, self.codes[rows], self.values[rows], self.rest[rows])

    def __abs__(self) -> Levelled:
        return replace(self, values=np.abs(self.values), rest=np.abs(self.rest))

    def __matmul__(self, right: Floats) -> Floats:
        return np.asarray((right[self.codes].T * self.values).T + self.rest @ right[self.count :])

    def __rmatmul__(self, left: Floats) -> Floats:
        return np.append(self.sums(left * self.values), left @ self.rest)

    def sums(self, values: Floats) -> Floats:
        """Of each level's rows."""
        return np.asarray(np.bincount(self.codes, values, self.count), np.float64)

    def only(self, kept: Mask) -> Levelled:
        """These columns. A level that is left out must have no entries."""
        codes = np.maximum(np.cumsum(kept[: self.count]) - 1, 0)[self.codes]
        return Levelled(int(kept[: self.count].sum()), codes, self.values, self.rest[:, kept[self.count :]])

    def within(self, weights: Floats | float = 1.0) -> Floats:
        """What weighted least squares on the levels leaves of the other columns."""
        weighted, within = weights * self.values, np.array(self.rest, order="F")
        shares = weighted / np.maximum(self.sums(weighted * self.values), np.finfo(float).tiny)[self.codes]
        for column in within.T:
            column -= self.values * self.sums(shares * column)[self.codes]
        return within

    def projection(self, weights: Floats) -> Callable[[Floats], Floats]:
        """Takes a response to its fitted values under weighted least squares."""
        within, weighted = self.within(weights), weights * self.values
        eased, squares = within * weights[:, None], self.sums(weighted * self.values)
        inverse = np.linalg.inv(eased.T @ within)

        def fitted(y: Floats) -> Floats:
            levels = self.values * (self.sums(weighted * y) / squares)[self.codes]
            return np.asarray(levels + within @ (inverse @ (eased.T @ (y - levels))))

        return fitted

    def firsts(self, order: Ints) -> Ints:
        """Each level's first row in `order`."""
        places = np.full(self.count, len(order))
        np.minimum.at(places, self.codes[order], np.arange(len(order)))
        return np.asarray(order[places])

    def reduced(self, pivots: Ints, rows: Ints) -> tuple[Floats, Floats]:
        """The other columns of these rows less multiples of their levels' pivots, and those multiples."""
        own = pivots[self.codes[rows]]
        ratios = self.values[rows] / self.values[own]
        return self.rest[rows] - ratios[:, None] * self.rest[own], ratios


Matrix = Floats | Levelled


def row_lengths(x: Matrix) -> Floats:
    if isinstance(x, Levelled):
        return np.hypot(x.values, row_lengths(x.rest))
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", x, x)))


class LevelledInverse:
    """Of a square matrix. One row fixes each level, which leaves a small system in the other columns."""

    def __init__(self, x: Levelled) -> None:
        self._x, self._pivots = x, x.firsts(np.argsort(-np.abs(x.values), kind="stable"))
        self._others = np.delete(np.arange(len(x.codes)), self._pivots)
        self._small, self._ratios = x.reduced(self._pivots, self._others)
        self._their_pivots = self._pivots[x.codes[self._others]]
        self._divisors = x.values[self._pivots]
        self._slopes = x.rest[self._pivots] / self._divisors[:, None]

    def times(self, right: Floats) -> Floats:
        rest = np.linalg.solve(self._small, right[self._others] - self._ratios * right[self._their_pivots])
        return np.append(right[self._pivots] / self._divisors - self._slopes @ rest, rest)

    def after(self, left: Floats) -> Floats:
        """left·inverse."""
        levels, rest = np.split(left, [self._x.count])
        found = np.zeros(len(left))
        found[self._others] = np.linalg.solve(self._small.T, rest - levels @ self._slopes)
        found[self._pivots] = (levels - self._x.sums(found * self._x.values)) / self._divisors
        return found

    def column_lengths(self) -> Floats:
        """Only the rows of the small system and their pivots have more than one entry."""
        lengths, rows = np.zeros(len(self._x.codes)), np.union1d(self._others, self._their_pivots)
        lengths[self._pivots] = 1 / np.abs(self._divisors)
        right = (self._others[:, None] == rows) - self._ratios[:, None] * (
            self._their_pivots[:, None] == rows
        )
        rest = np.linalg.solve(self._small, right)
        levels = (self._pivots[:, None] == rows) / self._divisors[:, None] - self._slopes @ rest
        lengths[rows] = np.hypot(row_lengths(levels.T), row_lengths(rest.T))
        return lengths
