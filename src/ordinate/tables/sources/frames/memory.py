"""Chooses a reader for what is already in the process: frames, queries, streams and cursors."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from ordinate.tables.sources.frames.cursors import chunks_of
from ordinate.tables.sources.frames.queries import DaskFrame, Query, is_plain_scan
from ordinate.tables.sources.frames.streams import StreamReader, columns_of, not_a_table
from ordinate.tables.sources.reader import Reader, readable
from ordinate.tables.sources.series import library_of
from ordinate.tables.sources.typed.formats import Lazy


def is_dask(data: Any) -> bool:
    return hasattr(data, "to_delayed")


def head_of(data: Any, rows: int) -> Any:
    """The first rows, cut before any later cell can sway a column's type. Other data comes back as it is."""
    if isinstance(data, Mapping):
        return {name: head_of(values, rows) for name, values in data.items()}
    if isinstance(data, list | tuple) or (isinstance(data, np.ndarray) and data.ndim):
        return data[:rows]
    if is_dask(data) and hasattr(data, "columns"):
        return data.head(rows, npartitions=-1, compute=False)
    if library_of(data) == "pandas" and hasattr(data, "head"):
        return data.head(rows)
    return data


def reader_of(data: Any) -> Reader:
    if isinstance(data, pl.LazyFrame):
        return Lazy(data, "the frame", "a Polars query") if is_plain_scan(data) else Query(data)
    if is_dask(data) and hasattr(data, "columns"):
        return DaskFrame(data)
    return columns_of(data) or StreamReader(_frames_of(data))


def _frames_of(data: Any) -> Iterator[Any]:
    if library_of(data) == "pyarrow" and hasattr(data, "read_next_batch"):
        with readable("the stream", "an Arrow stream", ValueError):
            yield data.schema.empty_table()
            yield from data
    elif hasattr(data, "__arrow_c_stream__"):
        with readable("the stream", "an Arrow stream"):
            stream = pl.scan_arrow_c_stream(data)
            yield pl.DataFrame(schema=stream.collect_schema())
            yield from stream.collect_batches()
    elif hasattr(data, "fetchmany"):
        yield from chunks_of(data)
    elif isinstance(data, Iterable) and not isinstance(data, np.ndarray | bytes):
        yield from data
    else:
        raise not_a_table(data)
