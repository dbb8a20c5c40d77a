"""The labels of a category that has too many to handle one by one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, overload

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ordinate.kernels.pair import Ints


class Labels(Sequence[str]):
    """Reads as a sequence of text. Whole numbers stay numbers until then, and 7 is the same label as "7"."""

    def __init__(self, values: pl.Series) -> None:
        self.values = values  # Int64 or String

    @staticmethod
    def of(labels: Sequence[str]) -> Labels:
        return labels if isinstance(labels, Labels) else Labels(pl.Series(labels, dtype=pl.String))

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[str]:
        return iter(self.values.cast(pl.String).to_list())

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> tuple[str, ...]: ...

    def __getitem__(self, index: int | slice) -> str | tuple[str, ...]:
        if isinstance(index, slice):
            return tuple(Labels(self.values[index]))
        return str(self.values[index])

    def __reduce__(self) -> tuple[Any, ...]:
        return Labels, (self.values,)  # not the tables: another release of Polars may hash otherwise

    def take(self, places: Ints) -> Labels:
        return Labels(self.values[places])

    def order(self) -> Ints:
        """The places that sort the labels: by value if all are numbers, else by code point."""
        order = self.values.arg_sort().to_numpy().astype(np.int64)
        if self.values.dtype == pl.String:
            numbers = self.values.cast(pl.Float64, strict=False)
            if not numbers.has_nulls():
                return order[np.argsort(numbers.to_numpy()[order], kind="stable")]
        return order

    def places(self, wanted: Labels) -> Ints:
        """Where each of `wanted` is among these, or -1. Only the first call takes time for all of these."""
        if wanted.values.dtype != self.values.dtype:
            return self._as_text.places(wanted._as_text)
        if self._by_number is not None and not wanted.values.has_nulls():
            before, by_number = self._by_number
            numbers: Ints = wanted.values.to_numpy().clip(before, before + len(by_number) - 1)
            return by_number.take(numbers - before)
        found, rows, values = np.full(len(wanted), -1), np.arange(len(wanted)), wanted.values
        for seed, table in enumerate(self._tables):
            candidates = table.take(_slots(values, seed, len(table)))
            found[rows] = candidates
            missed = np.flatnonzero(self.values[candidates].ne_missing(values).to_numpy())
            rows, values = rows[missed], values[missed]
            if not len(rows):
                break
        found[rows] = -1
        return found

    @cached_property
    def _by_number(self) -> tuple[int, Ints] | None:
        """For whole numbers that lie close together: the one before the least, and the places from it on."""
        if self.values.dtype == pl.String or self.values.has_nulls() or not len(self):
            return None
        numbers = self.values.to_numpy()
        before = int(numbers.min()) - 1
        if (size := int(numbers.max()) + 2 - before) > 4 * len(self) + 1024:
            return None
        places = np.full(size, -1)
        places[numbers - before] = np.arange(len(self))
        return before, places

    @cached_property
    def _as_text(self) -> Labels:
        return self if self.values.dtype == pl.String else Labels(self.values.cast(pl.String))

    @cached_property
    def _tables(self) -> list[NDArray[np.int32]]:
        """Hash tables of places. A label that loses its slot to another goes on to the next table."""
        tables: list[NDArray[np.int32]] = []
        places = np.arange(len(self))
        while len(places):
            table = np.zeros(max(4 << len(places).bit_length(), 1024), dtype=np.int32)
            slots = _slots(self.values[places], len(tables), len(table))
            table[slots] = places
            tables.append(table)
            places = places[table[slots] != places]
        return tables


def _slots(values: pl.Series, seed: int, size: int) -> Ints:
    return values.hash(seed).to_numpy().view(np.int64) & (size - 1)  # the size is a power of two
