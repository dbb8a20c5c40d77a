"""Readers for what is already in the process: frames, dicts of columns, streams and cursors."""

import io
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from ordinate.errors import DataError
from ordinate.tables.sources.formats import Lazy
from ordinate.tables.sources.reader import SAMPLE_ROWS, Reader, readable
from ordinate.tables.sources.replay import Replay
from ordinate.text import quoted

_CURSOR_ROWS = 50_000


def library_of(data: Any) -> str:
    return str(type(data).__module__).lstrip("_").partition(".")[0]


def is_dask(data: Any) -> bool:
    return hasattr(data, "to_delayed")


def reader_of(data: Any) -> Reader:
    if isinstance(data, pl.LazyFrame):
        return Lazy(data, "the frame", "a Polars query")
    if is_dask(data) and hasattr(data, "columns"):
        return Partitions(list(map(str, data.columns)), data.to_delayed())
    return _columns_of(data) or Stream(_frames_of(data))


class Columns(Reader):
    """A table held in memory. Only the columns that are asked for are converted."""

    name = "the frame"

    def __init__(self, names: Iterable[Any], table: Any) -> None:
        self.keys, self.table = list(names), table
        self.header = [str(key) for key in self.keys]
        self._converted: dict[int, pl.Series] = {}

    def frames(self, columns: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        for j in set(columns) - set(self._converted):
            where = f"column {quoted(self.header[j])}"
            with readable(where, "a column", TypeError, ValueError, OverflowError):
                self._converted[j] = _series(self.table[self.keys[j]]).alias(str(j))
        first, *others = columns
        for j in others:
            if len(self._converted[j]) != len(self._converted[first]):
                raise DataError(
                    f"Column {quoted(self.header[first])} has {len(self._converted[first])} values but "
                    f"{quoted(self.header[j])} has {len(self._converted[j])}. "
                    "Give each column one value a row."
                )
        yield pl.DataFrame([self._converted[j] for j in columns])


def _columns_of(data: Any) -> Columns | None:
    if isinstance(data, Mapping):
        return Columns(data, data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return Columns(data.dtype.names, data)
    if isinstance(data, pl.DataFrame) or (library_of(data) == "pandas" and hasattr(data, "columns")):
        return Columns(data.columns, data)
    if library_of(data) == "pyarrow" and hasattr(data, "column_names"):
        return Columns(data.column_names, data)
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        names = list(dict.fromkeys(chain.from_iterable(data)))
        return Columns(names, {name: [row.get(name) for row in data] for name in names})
    return None


def _series(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if library_of(values) == "pandas":
        return _from_pandas(values)
    if library_of(values) == "pyarrow":
        series = pl.Series(values)
        if getattr(values.type, "ordered", False):
            order = values.unique().dictionary.to_pylist()
            return series.cast(pl.String).cast(pl.Enum([str(level) for level in order]))
        return series
    if isinstance(values, np.ndarray) and values.ndim != 1:
        raise ValueError(f"it has {values.ndim} dimensions")
    if isinstance(values, np.ndarray) and values.dtype != object and not np.ma.isMaskedArray(values):
        if values.dtype.kind == "f":
            return pl.Series(values.astype(np.float64, copy=False))
        if values.dtype.kind == "M":
            return pl.Series(values.astype("datetime64[us]"))
        return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False))
    items: Any = values.tolist() if isinstance(values, np.ndarray) else values
    items = [items] if np.isscalar(items) else items
    absent = getattr(sys.modules.get("pandas"), "NA", None)
    items = [None if item is absent or item != item else item for item in items]
    kinds = {type(item) for item in items} - {type(None)}
    if len(kinds) > 1 and all(issubclass(kind, int | float | np.number) for kind in kinds):
        return pl.Series([None if item is None else float(item) for item in items], dtype=pl.Float64)
    return pl.Series([None if item is None else str(item) for item in items] if len(kinds) > 1 else items)


def _from_pandas(values: Any) -> pl.Series:
    if values.dtype.name == "category":
        levels = _series(values.cat.categories.to_series())
        if levels.dtype.is_float() and (levels == levels.floor()).all():
            levels = levels.cast(pl.Int64)
        ordered = values.cat.ordered or levels.dtype.is_numeric()
        order = (levels if values.cat.ordered else levels.sort()).cast(pl.String)
        codes = pl.Series(values.cat.codes.to_numpy()).replace(-1, None)
        return levels.cast(pl.String).cast(pl.Enum(order) if ordered else pl.Categorical).gather(codes)
    if isinstance(values.dtype, np.dtype) and values.dtype != object:
        return _series(values.to_numpy())
    if getattr(values.dtype, "storage", None) == "pyarrow":
        return pl.Series(values)
    if getattr(values.dtype, "tz", None):
        return _series(values.dt.tz_convert(None).to_numpy())
    return _series(values.to_numpy(dtype=object, na_value=None))


def _frames_of(data: Any) -> Iterator[Any]:
    if hasattr(data, "__arrow_c_stream__"):
        with readable("the stream", "an Arrow stream"):
            stream = pl.scan_arrow_c_stream(data)
            yield pl.DataFrame(schema=stream.collect_schema())
            yield from stream.collect_batches()
    elif hasattr(data, "fetchmany") and getattr(data, "description", None):
        names = [str(entry[0]) for entry in data.description]
        if len(set(names)) < len(names):
            raise DataError(f"The cursor has repeated column names: {', '.join(names)}. Rename them with AS.")
        while rows := data.fetchmany(_CURSOR_ROWS):
            yield dict(zip(names, zip(*rows)))
    elif isinstance(data, Iterable) and not isinstance(data, np.ndarray | bytes):
        yield from data
    else:
        raise _not_a_table(data)


def _not_a_table(data: Any) -> DataError:
    return DataError(
        f"A {type(data).__name__} is not a table. Give a path, a frame, a dict of columns, an Arrow stream, "
        "a cursor or an iterator of frames; fit_arrays takes plain arrays."
    )


def _required_columns(table: Any) -> Columns:
    columns = _columns_of(table)
    if columns is None:
        raise _not_a_table(table)
    return columns


def _select(table: Any, names: Sequence[str], where: str) -> pl.DataFrame:
    columns = _required_columns(table)
    places = [columns.place(name) for name in names]
    if None in places:
        raise DataError(f"A frame of {where} lacks the column {quoted(names[places.index(None)])}.")
    return next(columns.frames([place for place in places if place is not None], ()))


class Stream(Reader):
    """Frames that come by once. They are spooled, so that a further pass can be served."""

    name = "the stream"

    def __init__(self, frames: Iterator[Any]) -> None:
        first = next(frames, None)
        if first is None:
            raise DataError("The stream is empty. Has it been read already?")
        self.header = _required_columns(first).header
        self.replay = Replay(map(self._packed, chain([first], frames)), self.name)

    def _packed(self, frame: Any) -> bytes:
        return _select(frame, self.header, self.name).write_ipc_stream(None).getvalue()

    def frames(self, columns: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        for packed in self.replay:
            frame = pl.read_ipc_stream(io.BytesIO(packed))
            if len(frame):
                yield frame.select(pl.nth(columns))


class Partitions(Reader):
    """A Dask frame. On a cluster, each part is handed its partition already computed."""

    name = "the Dask frame"

    def __init__(self, header: Sequence[str], partitions: Sequence[Any]) -> None:
        self.header, self.partitions = header, list(partitions)

    def frames(self, columns: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        for i, partition in enumerate(self.partitions):
            frame = partition if library_of(partition) == "pandas" else partition.compute()
            self.share_read = (i + 1) / len(self.partitions)
            if len(frame):
                yield _select(frame, [self.header[j] for j in columns], self.name)

    def sample(self, columns: Sequence[int]) -> pl.DataFrame | None:
        heads = Partitions(self.header, [partition.head(SAMPLE_ROWS) for partition in self.partitions])
        return next(heads.frames(columns, ()), None)

    def split(self) -> list[Reader]:
        return [Partitions(self.header, [partition]) for partition in self.partitions]
