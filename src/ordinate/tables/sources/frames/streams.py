"""Readers for a table in memory, and for a run of such tables that comes by once."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from ordinate.errors import DataError
from ordinate.tables.sources.marks import without_marks
from ordinate.tables.sources.reader import SAMPLE_ROWS, Reader, readable
from ordinate.tables.sources.replay import Replay
from ordinate.tables.sources.series import library_of, series_of
from ordinate.text import quoted


class FrameReader(Reader):
    """A table held in memory. Only the columns that are asked for are converted."""

    name = "the frame"

    def __init__(self, names: Iterable[Any], table: Any) -> None:
        self.keys, self.table = list(names), table
        self.header = [str(key) for key in self.keys]
        self._converted: dict[int, pl.Series] = {}

    def frames(self, columns: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        yield without_marks(self.marked(columns))

    def sample(self, columns: Sequence[int]) -> pl.DataFrame:
        return self.marked(columns).head(SAMPLE_ROWS)

    def original(self, name: str) -> Any:
        return self.table[self.keys[self.required(name)]]

    def marked(self, columns: Sequence[int]) -> pl.DataFrame:
        for j in set(columns) - set(self._converted):
            where = f"column {quoted(self.header[j])}"
            try:
                with readable(where, "a column", TypeError, ValueError, OverflowError):
                    self._converted[j] = series_of(self.table[self.keys[j]]).alias(str(j))
            except DataError as error:
                error.about(self.header[j].strip())
                raise
        found = [self._converted[j] for j in columns]
        for j, column in zip(columns, found):
            if len(column) != len(found[0]):
                raise DataError(
                    f"Column {quoted(self.header[columns[0]])} has {len(found[0])} values but "
                    f"{quoted(self.header[j])} has {len(column)}. Give each column one value a row."
                )
        return pl.DataFrame(found)


def columns_of(data: Any) -> FrameReader | None:
    if isinstance(data, Mapping):
        return FrameReader(data, data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return FrameReader(data.dtype.names, data)
    if isinstance(data, pl.DataFrame) or (library_of(data) == "pandas" and hasattr(data, "columns")):
        return FrameReader(data.columns, data)
    if library_of(data) == "pyarrow" and hasattr(data, "column_names"):
        return FrameReader(data.column_names, data)
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        names = list(dict.fromkeys(chain.from_iterable(data)))
        return FrameReader(names, {name: [row.get(name) for row in data] for name in names})
    return None


def not_a_table(data: Any) -> DataError:
    return DataError(
        f"A {type(data).__name__} is not a table. Give a path, a frame, a dict of columns, an Arrow stream, "
        "a cursor or an iterator of frames; fit_arrays takes plain arrays."
    )


def required_columns(table: Any) -> FrameReader:
    if columns := columns_of(table):
        return columns
    raise not_a_table(table)


def selected(table: Any, names: Sequence[str], where: str) -> pl.DataFrame:
    columns = required_columns(table)
    places = [columns.place(name) for name in names]
    if None in places:
        raise DataError(f"A frame of {where} lacks the column {quoted(names[places.index(None)])}.")
    return columns.marked([place for place in places if place is not None])


def packed(table: Any, names: Sequence[str], where: str) -> bytes:
    return selected(table, names, where).write_ipc_stream(None).getvalue()


class StreamReader(Reader):
    """Frames that come by once. They are spooled, so that a further pass can be served."""

    name = "the stream"

    def __init__(self, frames: Iterator[Any]) -> None:
        first = next(frames, None)
        if first is None:
            raise DataError("The stream is empty. Has it been read already?")
        self.header = header = required_columns(first).header
        pieces = (packed(frame, header, StreamReader.name) for frame in chain([first], frames))
        self.replay = Replay(pieces, self.name)

    def _unpacked(self, columns: Sequence[int]) -> Iterator[pl.DataFrame]:
        for piece in self.replay:
            frame = pl.read_ipc_stream(piece)
            if len(frame):
                yield frame.select(pl.nth(columns))

    def frames(self, columns: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        return map(without_marks, self._unpacked(columns))

    def sample(self, columns: Sequence[int]) -> pl.DataFrame | None:
        """A column that starts with nothing but None takes its type from a later frame."""
        frames = self._unpacked(columns)
        first = next(frames, None)
        if first is None:
            return None
        sample = first.head(SAMPLE_ROWS)
        while pl.Null in sample.dtypes and (later := next(frames, None)) is not None:
            for column in later:
                if sample[column.name].dtype == pl.Null and column.dtype != pl.Null:
                    rows = column.is_not_null().arg_true().extend_constant(None, sample.height)
                    sample = sample.with_columns(column.gather(rows.head(sample.height)))
        return sample
