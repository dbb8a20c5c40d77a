"""Gives a table of results in the caller's kind of frame, with the kept columns as they came in."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from ordinate.tables.sources.frames.streams import columns_of
from ordinate.tables.sources.series import library_of
from ordinate.tables.sources.source import Source


def in_kind_of(data: Any, frame: pl.DataFrame, kept: Sequence[str]) -> Any:
    data = data.data if isinstance(data, Source) else data
    table = columns_of(data) if kept else None
    given = {name: table.original(name) for name in kept if name in frame} if table else {}
    rows = frame.height
    if library_of(data) == "pandas" and hasattr(data, "index"):
        own = {name: values.iloc[:rows].reset_index(drop=True) for name, values in given.items()}
        columns = {name: own[name] if name in own else frame[name].to_numpy() for name in frame.columns}
        return sys.modules["pandas"].DataFrame(columns).set_axis(data.index[:rows])
    if library_of(data) == "pyarrow":
        result = frame.to_arrow()
        for name, values in given.items():
            result = result.set_column(frame.get_column_index(name), name, values[:rows])
        return result
    return frame.with_columns(_as_given(frame[name], values) for name, values in given.items())


def _as_given(read: pl.Series, values: Any) -> pl.Series:
    """Objects that no Polars type holds were read as text or as doubles."""
    if isinstance(values, pl.Series):
        return values.head(len(read)).alias(read.name)
    is_objects = isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.dtype(object)
    if is_objects and read.dtype in (pl.String, pl.Float64):
        items = list(values)[: len(read)]
        plain = str if read.dtype == pl.String else int | float | np.number
        if any(cell is not None and not isinstance(item, plain) for cell, item in zip(read, items)):
            return pl.Series(read.name, items, dtype=pl.Object)
    return read
