"""A square matrix that is mostly zeros, as the products of a large category's columns are."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ordinate.kernels.pair import Ints, Pair

_FEWEST_COLUMNS = 200
_MOST_FILLED = 0.1


@dataclass(frozen=True, eq=False)
class Cells:
    size: int
    rows: Ints
    columns: Ints
    values: Pair

    @staticmethod
    def of(sums: Pair | Cells) -> Cells:
        """From a stack of one matrix."""
        if isinstance(sums, Cells):
            return sums
        size = sums.shape[1]
        rows, columns = np.divmod(np.flatnonzero(sums.hi != 0), size)
        return Cells(size, rows, columns, sums[0, rows, columns])

    def dense(self) -> Pair:
        sums = Pair.zeros(1, self.size, self.size)
        sums[0, self.rows, self.columns] = self.values
        return sums

    def moved(self, places: Ints, size: int) -> Cells:
        """Put row and column j at places[j], or leave them out if that is negative."""
        rows, columns = places[self.rows], places[self.columns]
        stays = (rows >= 0) & (columns >= 0)
        return Cells(size, rows[stays], columns[stays], self.values[stays])

    def __add__(self, other: Cells) -> Cells:
        flat = np.concatenate([each.rows * self.size + each.columns for each in (self, other)])
        filled, places = np.unique(flat, return_inverse=True)
        values = Pair.zeros(len(filled))
        values[places[: len(self.rows)]] = self.values
        values[places[len(self.rows) :]] += other.values
        rows, columns = np.divmod(filled, self.size)
        return Cells(self.size, rows, columns, values)


def compact(sums: Pair | Cells) -> Pair | Cells:
    """A stack of matrices, in the form that suits it."""
    if isinstance(sums, Cells):
        return sums if len(sums.rows) <= _MOST_FILLED * sums.size**2 else sums.dense()
    groups, size, _ = sums.shape
    if groups > 1 or size < _FEWEST_COLUMNS or np.count_nonzero(sums.hi != 0) > _MOST_FILLED * size**2:
        return sums
    return Cells.of(sums)
