"""Rows of sums under keys of one or more labels, which add in time proportional to the rows added.

Adding only lines up the runs of rows. They are merged once they hold several times more rows than there are
known to be keys, so the cost of a merge is spread over the rows that led to it. Keys are compared as they
are, with no numbering to agree on, and the rows of a key are added in the order of their runs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ordinate.kernels.dispatch import add_rows
from ordinate.kernels.labels import Labels
from ordinate.kernels.pair import Floats, Ints, Pair
from ordinate.kernels.rows import Codes
from ordinate.tables.batch import distinct

Sums = TypeVar("Sums", Pair, Floats)

_ROWS_PER_KEY = 3  # as many as this may wait to be merged
_MANY_ROWS = 1 << 18  # from here on, a second copy of the rows is worth avoiding
_SHARES = 16
_UNCOUNTED_ROWS, _UNCOUNTED_RUNS = 1 << 21, 256


@dataclass(frozen=True, eq=False)
class KeyColumn:
    """Each row's index into `labels`, which are distinct."""

    codes: NDArray[np.int32]  # with a key for every row of the data, wider ones would rival the sums
    labels: pl.Series

    @staticmethod
    def of(category: Codes[str]) -> KeyColumn:
        return KeyColumn(category.codes.astype(np.int32), Labels.of(category.labels).values)

    @staticmethod
    def of_integers(values: Ints) -> KeyColumn:
        codes, labels = distinct(pl.Series(values))
        return KeyColumn(codes.astype(np.int32), labels)

    @staticmethod
    def of_groups(groups: Ints | None, count: int) -> KeyColumn:
        if groups is None:
            return KeyColumn(np.zeros(count, dtype=np.int32), pl.Series([0]))
        return KeyColumn.of_integers(groups)

    def take(self, rows: Ints) -> KeyColumn:
        return KeyColumn(self.codes.take(rows), self.labels)

    def integers(self) -> Ints:
        """Each row's label, where those are whole numbers."""
        return np.asarray(self.labels.to_numpy()[self.codes], np.int64)

    def hashes(self) -> Floats:
        """For each row, a number that stands for its label in every batch."""
        return np.asarray(self.labels.hash().to_numpy() >> 11, np.float64)[self.codes]


Keys = tuple[KeyColumn, ...]


def combinations(columns: Sequence[KeyColumn]) -> tuple[Keys, Ints]:
    """Return the distinct combinations of the columns' labels, and each row's place among them."""
    first, *others = [column for column in columns if len(column.labels) > 1] or columns[:1]
    places, count = first.codes.astype(np.int64), len(first.labels)
    for column in others:
        places, present = distinct(pl.Series(places * len(column.labels) + column.codes))
        count = len(present)
    if not others:
        is_used = np.zeros(count, dtype=bool)
        is_used[places] = True
        if not is_used.all():
            places, count = (np.cumsum(is_used) - 1)[places], int(is_used.sum())

    def of_each_combination(column: KeyColumn) -> KeyColumn:
        codes = np.zeros(count, dtype=np.int32)
        if len(column.labels) > 1:
            codes[places] = column.codes
        return KeyColumn(codes, column.labels)

    return tuple(map(of_each_combination, columns)), places


def counted_combinations(columns: Sequence[KeyColumn]) -> tuple[Keys, Floats]:
    """The same combinations, and the number of rows of each. With no places to find, a plain sort serves."""
    widths = [(len(column.labels) - 1).bit_length() for column in columns]
    cells: Any = np.zeros(len(columns[0].codes), np.int32 if sum(widths) < 32 else np.int64)
    for column, width in zip(columns, widths):
        cells <<= width
        cells |= column.codes
    cells.sort()
    is_edge = np.ones(len(cells) + 1, bool)
    np.not_equal(cells[1:], cells[:-1], out=is_edge[1:-1])
    edges, keys = np.flatnonzero(is_edge), []
    cells, counts = cells.take(edges[:-1]), np.subtract(edges[1:], edges[:-1], dtype=np.float64)
    for column, width in zip(columns[::-1], widths[::-1]):
        keys.append(KeyColumn((cells & ((1 << width) - 1)).astype(np.int32, copy=False), column.labels))
        cells >>= width
    return tuple(keys[::-1]), counts


@dataclass(frozen=True, eq=False)
class Run(Generic[Sums]):
    """A row of sums for each of some distinct keys."""

    keys: Keys
    sums: Sums

    @property
    def count(self) -> int:
        return int(self.sums.shape[0])

    def take(self, rows: Ints) -> Run[Sums]:
        return Run(tuple(column.take(rows) for column in self.keys), self.sums.take(rows, 0))


@dataclass(frozen=True, eq=False)
class KeyedSums(Generic[Sums]):
    runs: tuple[Run[Sums], ...]
    rows: int  # in all the runs
    least_count: int  # there are at least this many distinct keys
    most_rows: int  # with more, a merge is due

    @staticmethod
    def of(run: Run[Sums]) -> KeyedSums[Sums]:
        return KeyedSums((run,), run.count, run.count, _ROWS_PER_KEY * run.count)

    def __add__(self, later: KeyedSums[Sums]) -> KeyedSums[Sums]:
        runs, rows = self.runs + later.runs, self.rows + later.rows
        most_rows = max(self.most_rows, later.most_rows)
        if rows <= most_rows:
            return KeyedSums(runs, rows, max(self.least_count, later.least_count), most_rows)
        runs = _with_common_labels(runs)
        if _merge_saves_little(runs):
            count = sum(_count_and_rows(runs, share)[0] for share in _shares(runs))
            # Look again soon, since until then each new run keeps a copy of its labels.
            return KeyedSums(runs, rows, count, rows + rows // 3)
        return KeyedSums.of(_merged(runs))

    def loosely_added(self, later: KeyedSums[Sums]) -> KeyedSums[Sums]:
        """For keys that seldom come again and need no count: one share tells whether a merge would pay."""
        runs, rows = self.runs + later.runs, self.rows + later.rows
        most_rows = max(self.most_rows, later.most_rows)
        least_count = max(self.least_count, later.least_count)
        if rows <= max(most_rows, _UNCOUNTED_ROWS) and len(runs) <= _UNCOUNTED_RUNS:
            return KeyedSums(runs, rows, least_count, most_rows)
        if len(runs) <= _UNCOUNTED_RUNS and _merge_saves_little(runs := _with_common_labels(runs)):
            return KeyedSums(runs, rows, max(least_count, rows // 2), _ROWS_PER_KEY * rows)
        return KeyedSums.of(_merged(_with_common_labels(runs)))

    def merged(self) -> Run[Sums]:
        """One row for each key, in no particular order."""
        return _merged(_with_common_labels(self.runs))

    def pieces(self) -> Iterator[Run[Sums]]:
        """The rows of `merged`, in parts if the whole would nearly double the memory in use."""
        runs = _with_common_labels(self.runs)
        if not _merge_saves_little(runs):
            yield _merged(runs)
            return
        for share in _shares(runs):
            yield _merged([run.take(rows) for run, rows in zip(runs, share)])

    def mapped(self, change: Callable[[Run[Sums]], Run[Sums]]) -> KeyedSums[Sums]:
        """Apply a change that keeps keys apart and is linear in the sums."""
        return replace(self, runs=tuple(map(change, self.runs)))


def _with_common_labels(runs: tuple[Run[Sums], ...]) -> tuple[Run[Sums], ...]:
    """The same runs, in which equal labels have equal codes. The functions below need that."""
    if len(runs) == 1:
        return runs
    by_column = [_recoded(columns) for columns in zip(*(run.keys for run in runs))]
    return tuple(Run(keys, run.sums) for keys, run in zip(zip(*by_column), runs))


def _recoded(columns: Sequence[KeyColumn]) -> list[KeyColumn]:
    lists = {id(column.labels): column.labels for column in columns}  # runs that were recoded share theirs
    parts = list(lists.values())
    if len({part.dtype for part in parts}) > 1:  # as when a loaded model is updated with whole numbers
        parts = [part.cast(pl.String) for part in parts]
    places, labels = distinct(pl.concat(parts))
    lookups = dict(zip(lists, _split(places.astype(np.int32), list(map(len, parts)))))
    return [KeyColumn(lookups[id(column.labels)].take(column.codes), labels) for column in columns]


def _merged(runs: Sequence[Run[Sums]]) -> Run[Sums]:
    if len(runs) == 1:
        return runs[0]
    keys, places = _united([run.keys for run in runs])
    shape = len(keys[0].codes), runs[0].sums.shape[1]
    total = Pair.zeros(*shape) if isinstance(runs[0].sums, Pair) else np.zeros(shape)
    own_places = _split(places, [run.count for run in runs])
    total[own_places[0]] = runs[0].sums
    for run, own in zip(runs[1:], own_places[1:]):
        add_rows(total, own, run.sums)
    return Run(keys, total)


def _united(keys: Sequence[Keys]) -> tuple[Keys, Ints]:
    joined = [KeyColumn(np.concatenate([own.codes for own in runs]), runs[0].labels) for runs in zip(*keys)]
    return combinations(joined)


def _merge_saves_little(runs: Sequence[Run[Sums]]) -> bool:
    """Whether a merge would copy many rows, of which few share a key. One share stands for all."""
    if len(runs) == 1 or sum(run.count for run in runs) < _MANY_ROWS:
        return False
    count, rows = _count_and_rows(runs, next(_shares(runs)))
    return 4 * count > 3 * rows


def _shares(runs: Sequence[Run[Sums]]) -> Iterator[list[Ints]]:
    """Deal out the rows of each run, so that all the rows of a key are in one share."""
    numbers = [sum(column.codes.astype(np.uint8) for column in run.keys) % _SHARES for run in runs]
    for share in range(_SHARES):
        yield [np.flatnonzero(own == share) for own in numbers]


def _count_and_rows(runs: Sequence[Run[Sums]], share: Sequence[Ints]) -> tuple[int, int]:
    """The number of distinct keys in a share, and of its rows."""
    taken = [tuple(column.take(rows) for column in run.keys) for run, rows in zip(runs, share)]
    keys, places = _united(taken)
    return len(keys[0].codes), len(places)


def _split(values: NDArray[Any], lengths: Sequence[int]) -> list[NDArray[Any]]:
    return np.split(values, np.cumsum(lengths[:-1], dtype=np.int64))


def places_among(known: Keys, wanted: Keys) -> Ints:
    """Where each of the wanted keys stands among the known ones, which are distinct and hold them all."""
    _, places = _united(list(zip(*map(_recoded, zip(known, wanted)))))
    count = len(known[0].codes)
    return np.argsort(places[:count])[places[count:]]
