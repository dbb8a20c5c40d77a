"""A run of rows with typed columns, which remembers where each row came from."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ordinate.tables.columns.column_type import Reading, label_of

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Levels = tuple[Ints, tuple[str, ...]]

MISSING = ""  # the label of a missing value


@dataclass(frozen=True, eq=False)
class Batch:
    frame: pl.DataFrame  # doubles and text
    readings: Mapping[str, Reading]
    na: Sequence[str]
    source: str
    first_row: int  # in the whole table, from 0
    first_row_in_source: int
    carried: pl.DataFrame | None = None  # columns passed through as they came
    chosen: Ints | None = None  # of the frame's rows
    _arrays: dict[str, Floats] = field(default_factory=dict)
    _extremes: dict[str, tuple[float, float]] = field(default_factory=dict)
    _levels: dict[str, Levels] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return self.frame.height if self.chosen is None else len(self.chosen)

    @property
    def rows(self) -> Ints:
        """Each row's place in the whole table, from 0."""
        return self.first_row + (np.arange(self.count) if self.chosen is None else self.chosen)

    def take(self, mask: NDArray[np.bool_]) -> Batch:
        if mask.all():
            return self
        return replace(self, chosen=np.flatnonzero(mask) if self.chosen is None else self.chosen[mask])

    def place(self, row: int) -> str:
        return f"{self.source}, data row {self.rows[row] - self.first_row + self.first_row_in_source + 1}"

    def is_text(self, column: str) -> bool:
        return self.readings[column].kind == "text"

    def numbers(self, column: str) -> Floats:
        """NaN is missing."""
        if column not in self._arrays:
            self._arrays[column] = self.frame.get_column(column).to_numpy()
        return self._arrays[column] if self.chosen is None else self._arrays[column][self.chosen]

    def extremes(self, column: str) -> tuple[float, float]:
        """The least and the greatest number, both NaN if any is missing. One look serves several checks."""
        if self.chosen is None and column in self._extremes:
            return self._extremes[column]
        values = self.numbers(column)
        found = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
        return self._extremes.setdefault(column, found) if self.chosen is None else found

    def is_finite(self, column: str) -> bool:
        return not self.is_text(column) and all(map(math.isfinite, self.extremes(column)))

    def levels(self, column: str) -> Levels:
        """Each row's code, and the labels. Some labels may belong only to rows that were left out."""
        if column not in self._levels:
            self._levels[column] = self._coded(self.frame.get_column(column), self.readings[column])
        codes, labels = self._levels[column]
        return codes if self.chosen is None else codes[self.chosen], labels

    def missing(self, column: str) -> NDArray[np.bool_]:
        if not self.is_text(column):
            return np.isnan(self.numbers(column))
        codes, labels = self.levels(column)
        return np.asarray(codes == labels.index(MISSING)) if MISSING in labels else np.zeros(self.count, bool)

    def _coded(self, values: pl.Series, reading: Reading) -> Levels:
        if reading.kind != "text":
            return coded_numbers(values.to_numpy(), reading)
        values = values.fill_null(MISSING) if values.has_nulls() else values
        coded = values.cast(pl.Categorical(pl.Categories.random()))  # fresh, so its codes are small
        distinct = coded.unique()
        used = distinct.to_physical().to_numpy()
        # Tidying the labels rather than the cells costs nothing on a long column.
        tidy = [unicodedata.normalize("NFC", label.strip()) for label in distinct.to_list()]
        tidy = [MISSING if label in self.na else label for label in tidy]
        places = {label: place for place, label in enumerate(sorted(set(tidy)))}
        lookup = np.zeros(int(used.max(initial=0)) + 1, dtype=np.int64)
        lookup[used] = [places[label] for label in tidy]
        return lookup.take(coded.to_physical().to_numpy()), tuple(places)


def coded_numbers(values: Floats, reading: Reading) -> Levels:
    low, high = (values.min(), values.max()) if len(values) else (np.nan, np.nan)
    if reading.kind == "number" and max(-low, high, 0) < 1e15 and high - low < 4 * len(values):
        whole = values.astype(np.int64)
        if (whole == values).all():  # identifiers, as a rule: count them rather than sort them
            present = np.bincount(whole - int(low)) > 0
            labels = pl.Series(np.flatnonzero(present) + int(low)).cast(pl.String).to_list()
            return (np.cumsum(present) - 1)[whole - int(low)], tuple(labels)
    distinct, codes = np.unique(values, return_inverse=True)
    return codes, tuple(MISSING if x != x else label_of(x, reading.kind) for x in distinct.tolist())
