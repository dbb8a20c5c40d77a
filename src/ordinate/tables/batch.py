"""A run of rows with typed columns, which remembers where each row came from."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ordinate.tables.columns.clocks import offsets_name
from ordinate.tables.columns.column_type import EXACT_INTEGERS, ColumnType, label_of

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
SortedCodes = tuple[Ints, tuple[str, ...]]
Coded = tuple[Ints, pl.Series]

MISSING = ""  # the label of a missing value
ROW = "\0row"  # where rows were sorted, the column of their places in the table as it came
_FEW_LABELS = 1000  # Python tidies these in less time than Polars takes to plan the work
_FEW_CELLS = 100  # and it codes these
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))  # all that `str.strip` takes off


@dataclass(frozen=True, eq=False)
class Batch:
    frame: pl.DataFrame  # doubles and text, then the offsets of times that have their own clocks
    column_types: Mapping[str, ColumnType]
    na: Sequence[str]
    source: str
    first_row: int  # in the whole table, from 0
    first_row_in_source: int
    kept: pl.DataFrame | None = None  # columns passed through as they came
    float32_columns: frozenset[str] = frozenset()  # as the source held them
    chosen: Ints | None = None  # of the frame's rows
    starts: Sequence[tuple[int, str]] = ()  # where rows were sorted, each source's first row and its name
    _arrays: dict[str, Floats] = field(default_factory=dict)
    _extremes: dict[str, tuple[float, float]] = field(default_factory=dict)
    _coded: dict[str, Coded] = field(default_factory=dict)
    _levels: dict[str, SortedCodes] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return self.frame.height if self.chosen is None else len(self.chosen)

    @property
    def rows(self) -> Ints:
        """Each row's place in the whole table as it is served, from 0."""
        return self.first_row + (np.arange(self.count) if self.chosen is None else self.chosen)

    @property
    def row_numbers(self) -> Ints:
        """As the user counts them: from 1, and before any sorting."""
        return (self.numbers(ROW).astype(np.int64) if ROW in self.frame else self.rows) + 1

    def take(self, mask: NDArray[np.bool_]) -> Self:
        if mask.all():
            return self
        return replace(self, chosen=np.flatnonzero(mask) if self.chosen is None else self.chosen[mask])

    def holding(self, frame: pl.DataFrame) -> "Batch":
        """Other rows in the same place, with nothing remembered of these."""
        place = self.source, self.first_row, self.first_row_in_source
        return Batch(frame, self.column_types, self.na, *place, None, self.float32_columns, None, self.starts)

    def place(self, row: int) -> str:
        number, own = self.row_numbers[row], (self.first_row - self.first_row_in_source, self.source)
        start, source = max((each for each in self.starts if each[0] < number), default=own)
        return f"{source}, data row {number - start}"

    def lacks(self, column: str) -> bool:
        return column in self.column_types and self.column_types[column].is_lacking

    def is_text(self, column: str) -> bool:
        return self.column_types[column].kind == "text"

    def numbers(self, column: str) -> Floats:
        """NaN is missing."""
        if column not in self._arrays:
            self._arrays[column] = self.frame.get_column(column).to_numpy()
        return self._arrays[column] if self.chosen is None else self._arrays[column][self.chosen]

    def offsets(self, column: str) -> Floats | None:
        """Of times that have their own clocks, in seconds. NaN where the offset is not known."""
        return self.numbers(name) if (name := offsets_name(column)) in self.frame else None

    def extremes(self, column: str) -> tuple[float, float]:
        """The least and the greatest number, both NaN if any is missing. One look serves several checks."""
        if self.chosen is None and column in self._extremes:
            return self._extremes[column]
        values = self.numbers(column)
        if len(values) == 1:
            found = values.item(), values.item()
        else:
            found = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
        return self._extremes.setdefault(column, found) if self.chosen is None else found

    def is_finite(self, column: str) -> bool:
        if self.is_text(column):
            return False
        least, greatest = self.extremes(column)
        return math.isfinite(least) and math.isfinite(greatest)

    def coded(self, column: str) -> Coded:
        """As `levels`, with no Python object for each label. Text comes in the order that it first appears.

        If all the labels are whole numbers they stay so, and a missing one is null.
        """
        codes, labels = self._coded_frame(column)
        return codes if self.chosen is None else codes[self.chosen], labels

    def levels(self, column: str) -> SortedCodes:
        """Each row's code, and the sorted labels. Some may belong only to rows that were left out."""
        if column not in self._levels:
            codes, values = self._coded_frame(column)
            labels = [label or MISSING for label in values.cast(pl.String).to_list()]
            if self.is_text(column) and len(labels) > 1:
                order = sorted(range(len(labels)), key=labels.__getitem__)
                codes, labels = np.argsort(order).take(codes), [labels[place] for place in order]
            self._levels[column] = codes, tuple(labels)
        codes, sorted_labels = self._levels[column]
        return codes if self.chosen is None else codes[self.chosen], sorted_labels

    def missing(self, column: str) -> NDArray[np.bool_]:
        if not self.is_text(column):
            return np.isnan(self.numbers(column))
        codes, labels = self.coded(column)
        if len(labels) <= _FEW_CELLS and MISSING not in labels.to_list():
            return np.zeros(self.count, bool)
        is_missing = (labels == MISSING).to_numpy()
        return is_missing.take(codes) if is_missing.any() else np.zeros(self.count, bool)

    def _coded_frame(self, column: str) -> Coded:
        if column not in self._coded:
            values = self.frame.get_column(column)
            if self.is_text(column):
                self._coded[column] = _coded_text(values, self.na)
            else:
                self._coded[column] = _coded_numbers(values.to_numpy(), self.column_types[column])
        return self._coded[column]


def _coded_text(cells: pl.Series, na: Sequence[str]) -> Coded:
    if len(cells) <= _FEW_CELLS:
        seen: dict[str, int] = {}
        found = [seen.setdefault(_tidy(cell or MISSING, na), len(seen)) for cell in cells.to_list()]
        return np.array(found, np.int64), pl.Series(list(seen), dtype=pl.String)
    codes, labels = distinct(cells.fill_null(MISSING) if cells.has_nulls() else cells)
    tidy = _tidied(labels, na)  # tidying the labels rather than the cells costs nothing on a long column
    if tidy.equals(labels):
        return codes, labels
    places, labels = distinct(tidy)
    return places[codes], labels


def _tidy(label: str, na: Sequence[str]) -> str:
    text = unicodedata.normalize("NFC", label.strip())
    return MISSING if text in na else text


def _tidied(labels: pl.Series, na: Sequence[str]) -> pl.Series:
    if len(labels) <= _FEW_LABELS:
        return pl.Series([_tidy(label, na) for label in labels.to_list()], dtype=pl.String)
    tidy = labels.str.strip_chars(SPACES)
    if not tidy.str.len_bytes().equals(tidy.str.len_chars()):  # normalising is slow, and leaves ASCII alone
        tidy = tidy.str.normalize("NFC")
    return tidy.set(tidy.is_in(list(na)), MISSING) if na else tidy


def _coded_numbers(values: Floats, reading: ColumnType) -> Coded:
    is_number = reading.kind == "number"
    if is_number and _are_whole(values):
        return _sorted_distinct(values.astype(np.int64))
    numbers, codes = np.unique(values, return_inverse=True)
    if is_number and _are_whole(numbers[~np.isnan(numbers)]):
        return codes, pl.Series(numbers, nan_to_null=True).cast(pl.Int64)
    labels = [MISSING if math.isnan(x) else label_of(x, reading.kind) for x in numbers.tolist()]
    return codes, pl.Series(labels, dtype=pl.String)


def coded_numbers(values: Floats) -> Coded:
    """As `Batch.coded`, for numbers that were computed rather than read."""
    return _coded_numbers(values, ColumnType("number"))


def whole_levels(values: Floats) -> SortedCodes:
    """The levels of whole numbers that were computed rather than read."""
    codes, labels = coded_numbers(values)
    return codes, tuple(MISSING if label is None else str(label) for label in labels.to_list())


def _are_whole(values: Floats) -> bool:
    size = np.maximum(-values.min(initial=0), values.max(initial=0))
    return bool(size < EXACT_INTEGERS and (np.floor(values) == values).all())


def distinct(values: pl.Series) -> Coded:
    """Return each row's code, and the distinct values: Int64 sorted, and text as it first appears."""
    if values.dtype != pl.String:
        return _sorted_distinct(values.to_numpy())
    values = values.rechunk()
    firsts = _first_rows(values)
    used = np.flatnonzero(firsts == np.arange(len(values), dtype=np.uint32))
    codes = np.empty(len(values), dtype=np.int32)
    codes[used] = np.arange(len(used))
    # Appending nothing copies the text. Otherwise a few labels would keep all the cells alive.
    return codes.take(firsts).astype(np.int64), values[used] + ""


def _sorted_distinct(values: Ints) -> Coded:
    low = int(values.min()) if len(values) else 0
    span = int(values.max(initial=low)) - low + 1
    if span <= 4 * len(values):  # close enough to mark, which beats a sort
        offsets = values - low
        present = np.zeros(span, dtype=bool)
        present[offsets] = True
        if present.all():
            return offsets.astype(np.int64, copy=False), pl.Series(np.arange(span) + low)
        places = np.cumsum(present, dtype=np.int32) - 1  # narrow, so that more of it stays in the cache
        return places.take(offsets).astype(np.int64), pl.Series(np.flatnonzero(present) + low)
    numbers, codes = np.unique(values, return_inverse=True)
    return codes, pl.Series(numbers)


def _first_rows(values: pl.Series, seed: int = 0) -> NDArray[np.uint32]:
    """For each row, the first that has its value. With many values, this is far faster than a Categorical.

    A hash only proposes that row. Where the two values differ, the row is tried again with another hash.
    """
    size = 2 << (len(values) - 1).bit_length()
    slots = values.hash(seed).to_numpy().view(np.int64) & (size - 1)
    table = np.empty(size, dtype=np.uint32)
    table[slots[::-1]] = np.arange(len(values), dtype=np.uint32)[::-1]  # backwards, so that the first stays
    firsts = table.take(slots)
    differs = values[firsts] != values
    if differs.any():
        missed = np.flatnonzero(differs.to_numpy())
        firsts[missed] = missed[_first_rows(values[missed], seed + 1)]
    return firsts
