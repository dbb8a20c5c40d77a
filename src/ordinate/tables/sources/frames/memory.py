"""Chooses a reader for what is already in the process: frames, queries, streams and cursors."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from ordinate.errors import DataError
from ordinate.tables.sources.frames.cursors import chunks_of
from ordinate.tables.sources.frames.queries import DaskFrame, Query, is_plain_scan
from ordinate.tables.sources.frames.streams import StreamReader, columns_of, not_a_table
from ordinate.tables.sources.reader import Reader, readable
from ordinate.tables.sources.series import library_of
from ordinate.tables.sources.typed.formats import Lazy
from ordinate.text import quoted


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
            yield sys.modules["pyarrow"].Table.from_batches([], data.schema)
            yield from data
    elif hasattr(data, "__arrow_c_stream__"):
        with readable("the stream", "an Arrow stream"):
            stream = _scan_relation(data) if library_of(data) == "duckdb" else pl.scan_arrow_c_stream(data)
            yield pl.DataFrame(schema=stream.collect_schema())
            yield from stream.collect_batches()
    elif hasattr(data, "fetchmany"):
        yield from chunks_of(data)
    elif isinstance(data, Iterable) and not isinstance(data, np.ndarray | bytes):
        yield from data
    else:
        raise not_a_table(data)


def _scan_relation(relation: Any) -> pl.LazyFrame:
    """DuckDB itself converts the types that Polars cannot take: an interval to ticks, the others to text."""
    if repeated := [name for name, count in Counter(relation.columns).items() if count > 1]:
        raise DataError(f"The relation has several columns named {quoted(repeated[0])}. Rename them with AS.")
    kinds = list(map(str, relation.types))
    intervals = [j for j, kind in enumerate(kinds) if kind == "INTERVAL"]
    values = [f"#{j + 1}" for j in range(len(kinds))]
    is_odd = [
        kind[:4] != "ENUM" and re.search(r"\b(INTERVAL|UNION|BIGNUM|VARIANT)\b", kind) for kind in kinds
    ]
    if any(is_odd):
        values = [f"{value}::VARCHAR" if odd else value for value, odd in zip(values, is_odd)]
        for j in intervals:
            values[j] = f"(epoch(#{j + 1}) * 1e6)::BIGINT"
        names = (name.replace('"', '""') for name in relation.columns)
        relation = relation.project(", ".join(f'{value} AS "{name}"' for value, name in zip(values, names)))
    return pl.scan_arrow_c_stream(relation).with_columns(pl.nth(intervals).cast(pl.Duration("us")))
