"""A square matrix that is mostly zeros, as the products of a large category's columns are."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ordinate.kernels.dispatch import cross_products, scatter
from ordinate.kernels.pair import Floats, Ints, Pair
from ordinate.kernels.rows import Rows, Sparse

_FEWEST_COLUMNS = 200
_MOST_FILLED = 0.05


@dataclass(frozen=True, eq=False)
class FilledCells:
    size: int
    rows: Ints
    columns: Ints
    values: Pair

    @staticmethod
    def of(sums: Pair | FilledCells) -> FilledCells:
        """From a stack of one matrix."""
        if isinstance(sums, FilledCells):
            return sums
        size = sums.shape[1]
        rows, columns = np.divmod(np.flatnonzero(sums.hi != 0), size)
        return FilledCells(size, rows, columns, sums[0, rows, columns])

    def dense(self) -> Pair:
        sums = Pair.zeros(1, self.size, self.size)
        sums[0, self.rows, self.columns] = self.values
        return sums

    def compressed(self) -> Sparse:
        """With the two halves of each cell as entries of their own."""
        order = np.argsort(np.tile(self.rows, 2), kind="stable")
        starts = np.append(0, 2 * np.cumsum(np.bincount(self.rows, minlength=self.size)))
        values = np.append(self.values.hi, self.values.lo)
        return Sparse(starts, np.tile(self.columns, 2)[order], values[order], self.size)

    def moved(self, places: Ints, size: int) -> FilledCells:
        """Put row and column j at places[j], or leave them out if that is negative."""
        rows, columns = places[self.rows], places[self.columns]
        stays = (rows >= 0) & (columns >= 0)
        return FilledCells(size, rows[stays], columns[stays], self.values[stays])

    def taken(self, places: Ints) -> FilledCells:
        """These rows and columns, of which none comes twice. A negative place gives zeros."""
        targets = np.full(self.size, -1)
        targets[places[places >= 0]] = np.flatnonzero(places >= 0)
        return self.moved(targets, len(places))

    def whole_rows(self, places: Ints) -> Pair:
        targets, rows = np.full(self.size, -1), Pair.zeros(len(places), self.size)
        targets[places] = np.arange(len(places))
        chosen = targets[self.rows] >= 0
        rows[targets[self.rows[chosen]], self.columns[chosen]] = self.values[chosen]
        return rows

    def __add__(self, other: FilledCells) -> FilledCells:
        flat = np.concatenate([each.rows * self.size + each.columns for each in (self, other)])
        filled, places = np.unique(flat, return_inverse=True)
        values = Pair.zeros(len(filled))
        values[places[: len(self.rows)]] = self.values
        values[places[len(self.rows) :]] += other.values
        rows, columns = np.divmod(filled, self.size)
        return FilledCells(self.size, rows, columns, values)


def diagonals(sums: Pair | FilledCells) -> Pair:
    """Of a stack of matrices."""
    if isinstance(sums, Pair):
        return Pair(sums.hi.diagonal(axis1=1, axis2=2), sums.lo.diagonal(axis1=1, axis2=2))
    own, result = sums.rows == sums.columns, Pair.zeros(1, sums.size)
    result[0, sums.rows[own]] = sums.values[own]
    return result


def products_of(rows: Rows, groups: Ints | None, n_groups: int) -> tuple[Pair | FilledCells, Floats, Floats]:
    """As `cross_products`. Rows that fill few cells skip the whole matrix, whose size is levels²."""
    sparse, size, n_dense = rows.sparse, len(rows.keys), rows.n_dense
    if sparse and n_groups == 1 and size >= _FEWEST_COLUMNS:
        lengths = np.diff(sparse.starts)
        if lengths @ lengths + 2 * n_dense * size <= _MOST_FILLED * size**2:
            dense = rows.without_sparse()
            corner, low, high = cross_products(dense)
            side = Pair.joined([corner[0], scatter(dense, sparse)])
            at, columns = np.nonzero(side.hi)
            below = at >= n_dense
            first, second, inner = _meetings(sparse, rows.weights)
            cells = FilledCells(
                size,
                np.concatenate([at, columns[below], n_dense + first]),
                np.concatenate([columns, at[below], n_dense + second]),
                Pair.joined([side[at, columns], side[at[below], columns[below]], inner]),
            )
            return cells, low, high
    sums, low, high = cross_products(rows, groups, n_groups)
    return compact(sums), low, high


def _meetings(sparse: Sparse, weights: Floats | None) -> tuple[Ints, Ints, Pair]:
    """Each two columns that share a row, and their product."""
    owners, values = sparse.entry_rows(), sparse.entry_values()
    partners = sparse.take(owners)  # for each entry, all those of its row
    entries = partners.entry_rows()
    filled, cells = np.unique(sparse.indices[entries] * sparse.width + partners.indices, return_inverse=True)
    each = Rows(len(owners), ((),), (values,), weights=None if weights is None else weights[owners])
    sums = scatter(each, replace(partners, indices=cells, width=len(filled)))
    first, second = np.divmod(filled, sparse.width)
    return first, second, sums[:, 0]


def compact(sums: Pair | FilledCells) -> Pair | FilledCells:
    """A stack of matrices, in the form that suits it."""
    if isinstance(sums, FilledCells):
        return sums if len(sums.rows) <= _MOST_FILLED * sums.size**2 else sums.dense()
    groups, size, _ = sums.shape
    if groups > 1 or size < _FEWEST_COLUMNS or np.count_nonzero(sums.hi != 0) > _MOST_FILLED * size**2:
        return sums
    return FilledCells.of(sums)
