"""A source opened for reading: finds columns by name, settles their types and serves batches."""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import polars as pl

from ordinate.errors import DataError, OrdinateError
from ordinate.tables.batch import Batch
from ordinate.tables.batch_spool import BatchSpool
from ordinate.tables.columns import detection
from ordinate.tables.columns.clocks import offsets, offsets_name
from ordinate.tables.columns.column_type import (
    EXACT_INTEGERS,
    ColumnType,
    Need,
    PlainNeed,
    convert,
    for_model,
    tidied,
)
from ordinate.tables.columns.details import details_hold, with_details
from ordinate.tables.columns.text_evidence import Decision, cells_of
from ordinate.tables.rebatch import Piece, in_batches, without_last_row
from ordinate.tables.sources.opening import open_readers
from ordinate.tables.sources.reader import Reader
from ordinate.tables.sources.series import frame_of
from ordinate.tables.sources.source import Source
from ordinate.tables.sources.wrapped import Partitioned
from ordinate.tables.total_row import Totals
from ordinate.text import quoted

T = TypeVar("T")
_PLAIN_NUMBER = ColumnType("number")


class Reread(DataError):
    """Late cells showed that a column was being read wrongly. Work that can start again should."""

    column: str
    reading: ColumnType
    evidence: pl.DataFrame
    is_partial = False  # whether a worker surveyed the labels, and so saw only its own part


@dataclass(frozen=True)
class Part:
    """A reader, with the number of its first row in the whole table and in its own source."""

    reader: Reader
    first_row: int = 0
    first_row_in_source: int = 0
    ends_source: bool = True


class Order(Protocol):
    """Serves a table's rows by time, or with columns that are computed from other rows."""

    notes: list[str]

    def types(self, read: Mapping[str, ColumnType]) -> dict[str, ColumnType]: ...
    def prepare(self, table: "Table") -> None: ...
    def batches(self, table: "Table") -> Iterator[Batch]: ...


class Table:
    def __init__(self, data: Any, wanted: Collection[str], *, keep_empty: bool = False) -> None:
        """`wanted` names columns that mark the header. With `keep_empty`, a row of empty cells is a row."""
        source = data if isinstance(data, Source) else Source(data)
        self.readers = open_readers(source, set(wanted), keep_empty)
        self.source = replace(source, data=None)  # the options travel to workers; the data need not
        first, *others = self.readers
        self.name = f"{first.name} and {len(others)} more" if others else first.name
        self.column_types: dict[str, ColumnType] = {}
        self.has_formula = True  # or else a target, whose user cannot be told to change a term
        self.recover: Callable[[OrdinateError], bool] | None = None  # selects anew, if that helps
        self.extended: Callable[[Batch], Batch] | None = None  # adds columns computed from those selected
        self.order: Order | None = None
        self.kept: Sequence[str] = ()
        self.blank: dict[str, ColumnType] = {}  # columns that it lacks, and serves as missing in every row
        self.batch_rows = 1 << 16
        self.share_read = 0.0
        self._spools = False
        self._spool: BatchSpool | None = None
        self._needs: dict[str, Need] = {}
        self._evidence: dict[str, pl.DataFrame] = {}
        self._stamps = {reader.name: _stamp(reader) for reader in self.readers}

    @property
    def notes(self) -> list[str]:
        notes = [note for reader in self.readers for note in reader.notes]
        notes += [reading.note for reading in self.column_types.values() if reading.note]
        if self.source.last_row == "drop":
            notes.append("The last row was left out.")
        notes += [f"{self.name} has no column {quoted(column)}." for column in self.blank]
        notes += self.order.notes if self.order else []
        return list(dict.fromkeys(notes))

    @property
    def served_types(self) -> Mapping[str, ColumnType]:
        """With those of the lags."""
        return self.order.types(self.column_types) if self.order else self.column_types

    def has(self, column: str) -> bool:
        return all(reader.place(column) is not None for reader in self.readers)

    def lacks(self, column: str) -> bool:
        return all(reader.place(column) is None for reader in self.readers)

    def can_be_dates(self, column: str) -> bool:
        """Whether it holds years or times of day, which are numbers unless dates are asked for."""
        readers = (reader for reader in self.readers if reader.as_dates)
        return any(reader.header[reader.required(column)] in reader.as_dates for reader in readers)

    def other_columns(self, used: Collection[str]) -> list[str]:
        reader = self.readers[0]
        taken = {reader.required(name) for name in used}
        return [name.strip() for j, name in enumerate(reader.header) if name.strip() and j not in taken]

    def select(self, needs: Mapping[str, Need], kept: Sequence[str] = ()) -> None:
        """Choose the columns that batches hold, and settle how to read each from the first rows."""
        self.kept = kept
        for reader in self.readers:
            for name in (*needs, *kept):
                reader.required(name)
        fresh = [name for name in needs if name not in self.column_types or self._needs[name] != needs[name]]
        self._needs = dict(needs)
        self.column_types = {name: self.column_types[name] for name in needs if name not in fresh}
        reader, columns = self.first_cells(fresh)
        for name, raw in columns.items():
            try:
                self.column_types[name] = self._first_reading(name, raw, reader)
            except DataError as error:
                raise error.about(name) from None

    def first_cells(self, names: Sequence[str]) -> tuple[Reader, dict[str, pl.Series]]:
        """The first rows of these columns as the source has them, and their reader."""
        if not names:
            return self.readers[0], {}
        for reader in self.readers:  # the first files of a folder may have no rows
            places = {name: reader.required(name) for name in names}
            distinct = sorted(set(places.values()))
            sample = reader.sample(distinct)
            if sample is not None and sample.height:
                break
        if sample is None:
            return reader, dict.fromkeys(names, pl.Series(dtype=pl.String))
        columns = dict(zip(distinct, sample.head(-1) if self.source.last_row == "drop" else sample))
        return reader, {name: columns[place] for name, place in places.items()}

    def retrying(self, work: Callable[[], T]) -> T:
        """Do some work, starting again whenever late cells change which columns are read, or how."""
        while True:
            try:
                if self.order:
                    self.order.prepare(self)
                return work()
            except Reread as change:
                name, reading = change.column, change.reading
                if change.is_partial:
                    reading = self._settled(name, change.evidence, self.readers[0])
                self.column_types[name], self._evidence[name] = reading, change.evidence
            except OrdinateError as error:
                if not (self.recover and self.recover(error)):
                    raise

    def expect_many_passes(self) -> None:
        """Then text is parsed only once."""
        self._spools = True

    def batches(self) -> Iterator[Batch]:
        if self.order:
            yield from self.order.batches(self)
        elif not self._spools or self.kept or all(reader.typed for reader in self.readers):
            yield from self.in_source_order()
        elif self._spool and self._spool.read_as == (self.column_types, self.batch_rows):
            for batch, share in self._spool.replayed():
                self.share_read = share
                yield batch
        else:
            self._spool = spool = BatchSpool()
            for batch in self.in_source_order():
                spool.record(batch)
                yield batch
            if spool.is_whole:
                spool.read_as = dict(self.column_types), self.batch_rows

    def in_source_order(self) -> Iterator[Batch]:
        first_row = 0
        for i, reader in enumerate(self.readers):
            totals: list[Totals] = []
            for batch in self.batches_of(Part(reader, first_row), totals):
                self.share_read = (i + reader.share_read) / len(self.readers)
                first_row += batch.count
                yield batch
            for total in totals:
                total.check(reader.name)

    def batches_of(self, part: Part, totals: list[Totals]) -> Iterator[Batch]:
        """Serve one part. If its last row might be a row of totals, put its column sums in `totals`."""
        reader, offset, float32s = part.reader, 0, set[str]()
        self._check_unchanged(reader)
        pieces = self._converted(part, float32s)
        for frame, kept in in_batches(pieces, self.source.chunk_rows or self.batch_rows):
            first_rows = part.first_row + offset, part.first_row_in_source + offset
            types, passed = self.column_types | self.blank, kept if self.kept else None
            for name, reading in self.blank.items():
                cells = pl.lit(None, pl.String if reading.kind == "text" else pl.Float64)
                frame = frame.with_columns(cells.alias(name))
            batch = Batch(frame, types, self.source.na, reader.name, *first_rows, passed, frozenset(float32s))
            if not reader.typed and self.source.last_row is None:
                totals[:] = [totals[0] + Totals.of(batch) if totals else Totals.of(batch)]
            yield self.extended(batch) if self.extended else batch
            offset += frame.height
        self._check_unchanged(reader)

    def without_readers(self) -> Self:
        """A copy that is small enough to send to a worker, which needs no readers to serve a part."""
        light = copy.copy(self)
        light.recover = None
        light.readers, light.column_types, light._spool = [], dict(self.column_types), None
        return light

    def _converted(self, part: Part, float32s: set[str]) -> Iterator[Piece]:
        """The columns that come as 32-bit floats are added to `float32s`."""
        reader, row = part.reader, part.first_row_in_source
        places = {name: reader.required(name) for name in (*self.column_types, *self.kept)}
        distinct = sorted(set(places.values())) or [reader.first_named]
        numbers = {name: reading for name, reading in self.column_types.items() if reading.kind == "number"}
        plain = {name for name, reading in numbers.items() if not (reading.spelling or reading.padding)}
        spelled = {places[name] for name in places if name not in plain or name in self.kept}
        frames = reader.frames(distinct, set(distinct) - spelled)
        if self.source.last_row == "drop" and part.ends_source:
            frames = without_last_row(frames)
        for frame in frames:
            if frame.height:
                by_place = dict(zip(distinct, frame.get_columns()))
                raw = {name: by_place[place] for name, place in places.items()}
                float32s.update(name for name in numbers if isinstance(raw[name].dtype, pl.Float32))
                columns = []
                for name in self.column_types:
                    try:
                        columns.append(self._column(name, raw[name], reader, row).alias(name))
                    except DataError as error:
                        raise error.about(name) from None
                columns += self._offsets(raw, columns)
                kept = pl.DataFrame([raw[name].alias(name) for name in self.kept])
                yield frame_of(columns or [pl.zeros(frame.height, eager=True)]), kept
                row += frame.height

    def _offsets(self, raw: Mapping[str, pl.Series], columns: Sequence[pl.Series]) -> list[pl.Series]:
        """Of the times that have their own clocks."""
        return [
            offsets(raw[name], reading.spelling, reading.utc_is_lost)
            .set(days.is_null(), None)
            .alias(offsets_name(name))
            for (name, reading), days in zip(self.column_types.items(), columns)
            if reading.own_clock
        ]

    def _column(self, name: str, raw: pl.Series, reader: Reader, row: int) -> pl.Series:
        """Convert the cells. Any that do not fit refine the column's type, which may raise `Reread`."""
        before = self.column_types[name]
        if self._is_ready(name, raw):
            return raw
        raw = for_model(reader.as_needed(name, raw, self._need(name)), self._needs[name])
        values = convert(raw, before, self.source.na)
        if before.spelling == "," and raw.dtype == pl.String and reader.has_number_cells(name):
            values = None  # an earlier file's decimal comma would make thousands of this sheet's numbers
        is_numeric_label = self._needs[name] == "label" and before.kind == "number"
        if is_numeric_label and values is not None and (np.abs(values.to_numpy()) >= EXACT_INTEGERS).any():
            values = None  # as doubles, two such labels could become one
        need, where = self._needs[name], _column_of(name, reader)
        if values is not None and details_hold(before, need, raw, values, where):
            return values
        detection.by_type(name, self._need(name), raw.dtype, reader.name)
        evidence = cells_of(raw, self.source, reader.name, row)
        evidence = pl.concat([self._evidence[name], evidence]) if name in self._evidence else evidence
        reading = self._settled(name, evidence, reader)
        values = convert(raw, reading, self.source.na)
        if values is None or reading == before:
            raise DataError(
                f"{reader.name}, column {quoted(name)}: expected a {before.kind}, but its type is "
                f"{raw.dtype}. Give the column one type throughout."
            )
        marks = {before.spelling or ".", reading.spelling or "."}
        same_mark = before.kind == reading.kind == "number" and len(marks) == 1
        is_same_otherwise = reading.sign != "%" and reading.padding == before.padding
        is_partial = reading.is_surveyed and not self.readers
        if same_mark and is_same_otherwise and not is_partial:  # earlier rows read the same either way
            self.column_types[name], self._evidence[name] = reading, evidence
            return values
        change = Reread(
            f"{reader.name}, column {quoted(name)}: the cells after data row {row} are spelled unlike "
            "the first ones. Say how with --decimal or --date-format."
        )
        change.column, change.reading, change.evidence = name, reading, evidence
        change.is_partial = is_partial
        raise change

    def _is_ready(self, name: str, raw: pl.Series) -> bool:
        """Whether these are doubles that are wanted just as they are."""
        is_plain = self._needs[name] in ("any", "number", "numeric") and not self.source.na
        return is_plain and isinstance(raw.dtype, pl.Float64) and self.column_types[name] == _PLAIN_NUMBER

    def _first_reading(self, name: str, raw: pl.Series, reader: Reader) -> ColumnType:
        need, where = self._need(name), _column_of(name, reader)
        raw = for_model(reader.as_needed(name, raw, need), self._needs[name])
        survey = partial(self._survey, name, reader)
        if reading := detection.by_type(name, need, raw.dtype, reader.name):
            return with_details(reading, self._needs[name], None, where, survey)
        evidence = self._evidence[name] = cells_of(raw, self.source, reader.name, 0)
        if detection.is_plainly_numeric(evidence["cell"], need, reader, self.source):
            return with_details(ColumnType("number"), self._needs[name], evidence["cell"], where, survey)
        return self._settled(name, evidence, reader)

    def _settled(self, name: str, evidence: pl.DataFrame, reader: Reader) -> ColumnType:
        decision = Decision(name, self._need(name), self.source, reader, self.has_formula)
        reading = detection.by_cells(decision, evidence, self.readers or [reader])
        cells = evidence["cell"].unique(maintain_order=True)
        survey = partial(self._survey, name, reader)
        return with_details(reading, self._needs[name], cells, _column_of(name, reader), survey)

    def _survey(self, name: str, own: Reader) -> list[pl.Series]:
        """The distinct cells of each source. The names of folders count as one source."""
        files: list[pl.Series] = []
        folders: list[pl.Series] = []
        for reader in self.readers or [own]:
            place, cells = reader.required(name), pl.Series(dtype=pl.String)
            for frame in reader.frames([place], ()):
                raw = reader.as_needed(name, frame.to_series(), self._need(name))
                cells = cells.append(tidied(raw, self.source.na).drop_nulls()).unique(maintain_order=True)
            is_folder = isinstance(reader, Partitioned) and reader.header[place] in reader.constants
            (folders if is_folder else files).append(cells)
        return [*files, pl.concat(folders).unique(maintain_order=True)] if folders else files

    def _need(self, name: str) -> PlainNeed:
        """What the cells must hold. Padded labels are numbers, even where training kept them as text."""
        need = self._needs[name]
        return ("number" if need.padding else need.kind) if isinstance(need, ColumnType) else need

    def _check_unchanged(self, reader: Reader) -> None:
        stamp = _stamp(reader)
        if stamp is None and reader.path:
            advice = "On a cluster, every worker needs it at that path."
            raise DataError(f"The file {reader.path} is not there. {advice}")
        # Copies on other machines have times of their own, so there only the size is compared.
        compared = 2 if self.readers else 1  # a worker's table has no readers
        if stamp and stamp[:compared] != (self._stamps[reader.name] or ())[:compared]:
            raise DataError(f"{reader.name} changed while it was being read. Run again once it is at rest.")


def _column_of(name: str, reader: Reader) -> str:
    return f"{reader.name}, column {quoted(name)}"


def _stamp(reader: Reader) -> tuple[int, int] | None:
    if reader.path is None or not reader.path.exists():
        return None
    status = reader.path.stat()
    return status.st_size, status.st_mtime_ns
