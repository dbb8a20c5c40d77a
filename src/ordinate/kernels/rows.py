"""The one shape in which rows of numbers reach a kernel."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from ordinate.kernels.labels import Labels
from ordinate.kernels.pair import Floats, Ints, Pair

Key = tuple[Any, ...]
"""Names a column of a design: (term, column of the term's numeric part, level, level, …)."""

INTERCEPT: Key = (-1, 0)
RESPONSE_TERM = -2
NO_RESPONSE = -1  # the index of one that is zero in every row
_BLOCK_ENTRIES, _BLOCK_ROWS = 7, 256  # with fewer, a block would not repay a call of its own


def response_key(index: int) -> Key:
    return (RESPONSE_TERM, index)


@dataclass(frozen=True, eq=False)
class Sparse:
    """Compressed sparse rows. Without `values`, every entry is one."""

    starts: Ints
    indices: Ints
    values: Floats | None
    width: int
    is_rough: bool = False  # whether plain doubles will do for these columns' products with each other

    @staticmethod
    def indicators(codes: Ints, width: int) -> Sparse:
        return Sparse(np.arange(len(codes) + 1), codes, None, width)

    def entry_rows(self) -> Ints:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def entry_values(self) -> Floats:
        return np.ones(len(self.indices)) if self.values is None else self.values

    def take(self, rows: Ints) -> Sparse:
        lengths = self.starts[rows + 1] - self.starts[rows]
        starts = np.concatenate([[0], np.cumsum(lengths)])
        entries = np.repeat(self.starts[rows] - starts[:-1], lengths) + np.arange(starts[-1])
        values = None if self.values is None else self.values[entries]
        return Sparse(starts, self.indices[entries], values, self.width)

    def blocks(self) -> Iterator[Sparse]:
        """Cut the columns into runs, each with a few of a row's entries, where all rows can be cut alike."""
        count, each = len(self.starts) - 1, int(self.starts[min(1, len(self.starts) - 1)])
        if each <= 2 * _BLOCK_ENTRIES or count < _BLOCK_ROWS or (np.diff(self.starts) != each).any():
            yield self
            return
        indices, values = self.indices.reshape(count, each), self.entry_values().reshape(count, each)
        highest = np.maximum.accumulate(indices.max(axis=0))
        lowest = np.append(np.minimum.accumulate(indices.min(axis=0)[::-1])[::-1], self.width)
        first, column = 0, 0
        for last in range(1, each + 1):
            if last == each or (last - first >= _BLOCK_ENTRIES and highest[last - 1] < lowest[last]):
                own, width = (indices[:, first:last] - column).ravel(), int(lowest[last]) - column
                yield Sparse(np.arange(count + 1) * (last - first), own, values[:, first:last].ravel(), width)
                first, column = last, column + width

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        shape = len(self.starts) - 1, self.width
        return csr_array((self.entry_values(), self.indices, self.starts), shape=shape)


@dataclass(frozen=True, eq=False)
class Rows:
    """Dense columns followed by sparse ones, each named by a key.

    A dense piece is a vector or a matrix of any strides, so nothing is copied. Columns that share
    a key are to be added: that is how a column held as a pair of doubles gets through the kernels.
    """

    count: int
    keys: tuple[Key, ...]
    dense: tuple[NDArray[Any], ...]
    sparse: Sparse | None = None
    weights: Floats | None = None

    @property
    def n_dense(self) -> int:
        return len(self.keys) - (self.sparse.width if self.sparse else 0)

    def take(self, rows: Ints | slice) -> Rows:
        chosen = np.arange(*rows.indices(self.count)) if isinstance(rows, slice) else rows
        return replace(
            self,
            count=len(chosen),
            dense=tuple(piece[rows] for piece in self.dense),
            sparse=self.sparse and self.sparse.take(chosen),
            weights=None if self.weights is None else self.weights[rows],
        )

    def with_response(self, key: Key, values: Pair) -> Rows:
        """With this one in place of all the responses, which are the last of the dense pieces."""
        first = next((j for j, own in enumerate(self.keys) if own[0] == RESPONSE_TERM), self.n_dense)
        ends = accumulate(piece.shape[1] if piece.ndim > 1 else 1 for piece in self.dense)
        pieces = (piece for piece, end in zip(self.dense, ends) if end <= first)
        halves = (values.hi, values.lo) if values.lo.any() else (values.hi,)
        keys = (*self.keys[:first], *[key] * len(halves), *self.keys[self.n_dense :])
        return replace(self, keys=keys, dense=(*pieces, *halves))

    def without_sparse(self) -> Rows:
        return replace(self, keys=self.keys[: self.n_dense], sparse=None)

    def dense_matrix(self) -> Floats:
        return np.column_stack([np.empty((self.count, 0)), *self.dense])

    def arranged(self, positions: Ints, width: int) -> Floats:
        """Return a dense matrix with column j added in at `positions[j]`, or left out where that is -1."""
        matrix = np.zeros((width + 1, self.count)).T
        start = 0
        for piece in self.dense:
            columns = piece[:, None] if piece.ndim == 1 else piece
            places = positions[start : start + columns.shape[1]]
            if len(places) > 1 and places[0] >= 0 and (np.diff(places) == 1).all():
                matrix[:, places[0] : places[-1] + 1] = columns  # only a vector can be half of a pair
            else:
                for place, column in zip(places, columns.T):
                    if place >= 0:
                        matrix[:, place] += column
            start += len(places)
        if self.sparse:
            places = positions[start + self.sparse.indices] % (width + 1)
            cells = places * self.count + self.sparse.entry_rows()
            np.add.at(matrix.T.reshape(-1), cells, self.sparse.entry_values())
        return matrix[:, :width]


Label = TypeVar("Label", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Codes(Generic[Label]):
    """A category: each row's index into `labels`."""

    codes: Ints
    labels: tuple[Label, ...] | Labels

    def are_in(self, known: Container[Any]) -> NDArray[np.bool_]:
        """For each row, whether its label is."""
        return np.array([label in known for label in self.labels], bool)[self.codes]

    def take(self, rows: Ints | NDArray[np.bool_] | slice) -> Codes[Label]:
        """Keep some rows, and only the labels that they use."""
        codes = self.codes[rows]
        if 16 * len(codes) < len(self.labels):  # one group of many must not pay for the labels of all
            used, codes = np.unique(codes, return_inverse=True)
        else:
            is_used = np.bincount(codes, minlength=len(self.labels)) > 0
            if is_used.all():
                return Codes(codes, self.labels)
            used, codes = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[codes]
        if isinstance(self.labels, Labels):
            return Codes(codes, self.labels.take(used))
        return Codes(codes, tuple(self.labels[i] for i in used.tolist()))


@dataclass(frozen=True, eq=False)
class LevelCodes(Codes[str]):
    """A grouping: each row's level, and the columns in which each level has a slope of its own."""

    slope_keys: tuple[Key, ...] = ()
    slopes: tuple[Floats, ...] = ()

    @staticmethod
    def of(levels: Codes[str]) -> LevelCodes:
        return levels if isinstance(levels, LevelCodes) else LevelCodes(levels.codes, levels.labels)

    def take(self, rows: Ints | NDArray[np.bool_] | slice) -> LevelCodes:
        levels = super().take(rows)
        return LevelCodes(levels.codes, levels.labels, self.slope_keys, tuple(z[rows] for z in self.slopes))

    def values(self) -> Floats:
        """Rows × effects: the ones, and then the slopes' columns."""
        return np.column_stack([np.ones(len(self.codes)), *self.slopes])

    def slopes_at(self, keys: tuple[Key, ...]) -> tuple[Floats, ...]:
        """The columns of these slopes. That of a category's level which no row has is zero."""
        known = dict(zip(self.slope_keys, self.slopes))
        return tuple(known[key] if key in known else np.zeros(len(self.codes)) for key in keys)

    def spread(self, places: Ints, count: int) -> Sparse:
        """A matrix of `count` blocks of columns, in which row i has its `values` in block places[i]."""
        if not self.slopes:
            return Sparse.indicators(places, count)
        width = 1 + len(self.slopes)
        indices = (places[:, None] * width + np.arange(width)).ravel()
        return Sparse(np.arange(len(places) + 1) * width, indices, self.values().ravel(), count * width)


def union(first: tuple[Label, ...], second: tuple[Label, ...]) -> tuple[tuple[Label, ...], Ints]:
    """Return `first` followed by what only `second` has, and the place there of each of `second`."""
    if first == second and len(set(first)) == len(first):
        return first, np.arange(len(first))
    places = dict(zip(first, range(len(first))))
    found = [places.setdefault(label, len(places)) for label in second]
    return tuple(places), np.array(found, dtype=np.int64)
