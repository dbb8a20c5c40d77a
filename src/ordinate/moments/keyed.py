"""Rows of sums under keys of one or more labels, which add in time proportional to the rows added.

Adding only lines up the runs of rows. They are merged once they hold several times more rows than there are
known to be keys, so the cost of a merge is spread over the rows that led to it. Keys are compared as they
are, with no numbering to agree on, and the rows of a key are added in the order of their runs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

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
_SHARES = 8


@dataclass(frozen=True, eq=False)
class KeyColumn:
    """Each row's index into `labels`, which are distinct and all in use."""

    codes: NDArray[np.int32]  # with a key for every row of the data, wider ones would rival the sums
    labels: pl.Series

    @staticmethod
    def of(category: Codes[str]) -> KeyColumn:
        return KeyColumn(category.codes.astype(np.int32), Labels.of(category.labels).values)

    @staticmethod
    def of_integers(values: Ints) -> KeyColumn:
        codes, labels = distinct(pl.Series(values))
        return KeyColumn(codes.astype(np.int32), labels)

    def take(self, rows: Ints) -> KeyColumn:
        codes, used = distinct(pl.Series(self.codes[rows], dtype=pl.Int64))
        return KeyColumn(codes.astype(np.int32), self.labels.gather(used))


Keys = tuple[KeyColumn, ...]


def combinations(columns: Sequence[KeyColumn]) -> tuple[Keys, Ints]:
    """Return the distinct combinations of the columns' labels, and each row's place among them."""
    first, *others = [column for column in columns if len(column.labels) > 1] or columns[:1]
    places, count = first.codes.astype(np.int64), len(first.labels)
    for column in others:
        places, present = distinct(pl.Series(places * len(column.labels) + column.codes))
        count = len(present)
    examples = np.empty(count, dtype=np.int64)
    examples[places] = np.arange(len(places))
    return tuple(KeyColumn(column.codes[examples], column.labels) for column in columns), places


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

    @staticmethod
    def of(run: Run[Sums]) -> KeyedSums[Sums]:
        return KeyedSums((run,), run.count, run.count)

    def __add__(self, later: KeyedSums[Sums]) -> KeyedSums[Sums]:
        least_count = max(self.least_count, later.least_count)
        total = KeyedSums(self.runs + later.runs, self.rows + later.rows, least_count)
        if total.rows <= _ROWS_PER_KEY * least_count:
            return total
        if total._merge_saves_little():
            return replace(total, least_count=sum(len(_united(share)[0][0].codes) for share in total._shares()))
        return KeyedSums.of(total.merged())

    def merged(self) -> Run[Sums]:
        """One row for each key, in no particular order."""
        return _merged(self.runs)

    def pieces(self) -> Iterator[Run[Sums]]:
        """The rows of `merged`, a part at a time, which takes less memory."""
        if self._merge_saves_little():
            return map(_merged, self._shares())
        return iter([self.merged()])

    def mapped(self, change: Callable[[Run[Sums]], Run[Sums]]) -> KeyedSums[Sums]:
        """Apply a change that keeps keys apart and is linear in the sums."""
        return replace(self, runs=tuple(map(change, self.runs)))

    def _merge_saves_little(self) -> bool:
        """Whether a merge would copy many rows, of which few share a key. One share stands for all."""
        if self.rows < _MANY_ROWS or len(self.runs) == 1:
            return False
        keys, places = _united(next(self._shares()))
        return 4 * len(keys[0].codes) > 3 * len(places)

    def _shares(self) -> Iterator[list[Run[Sums]]]:
        """Deal out the rows by a hash of their keys, so that all the rows of a key are in one share."""
        numbers = [np.zeros(run.count, dtype=np.uint8) for run in self.runs]
        for place, columns in enumerate(zip(*(run.keys for run in self.runs))):
            for own, column, labels in zip(numbers, columns, _comparable(columns)):
                own ^= (labels.hash(place).to_numpy() % _SHARES).astype(np.uint8)[column.codes]
        for share in range(_SHARES):
            yield [run.take(np.flatnonzero(own == share)) for run, own in zip(self.runs, numbers)]


def _merged(runs: Sequence[Run[Sums]]) -> Run[Sums]:
    if len(runs) == 1:
        return runs[0]
    keys, places = _united(runs)
    shape = len(keys[0].codes), runs[0].sums.shape[1]
    total = Pair.zeros(*shape) if isinstance(runs[0].sums, Pair) else np.zeros(shape)
    for run, own in zip(runs, np.split(places, np.cumsum([run.count for run in runs[:-1]]))):
        add_rows(total, own, run.sums)
    return Run(keys, total)


def _united(runs: Sequence[Run[Sums]]) -> tuple[Keys, Ints]:
    return combinations([_joined(columns) for columns in zip(*(run.keys for run in runs))])


def _joined(columns: Sequence[KeyColumn]) -> KeyColumn:
    """The rows of all the columns, coded by one list of labels."""
    places, labels = distinct(pl.concat(_comparable(columns), rechunk=True))
    lookups = np.split(places.astype(np.int32), np.cumsum([len(column.labels) for column in columns[:-1]]))
    return KeyColumn(np.concatenate([own[column.codes] for own, column in zip(lookups, columns)]), labels)


def _comparable(columns: Sequence[KeyColumn]) -> list[pl.Series]:
    """Whole numbers meet text when a model file is updated, or when a later batch holds a fraction."""
    if len({column.labels.dtype for column in columns}) == 1:
        return [column.labels for column in columns]
    return [column.labels.cast(pl.String) for column in columns]
