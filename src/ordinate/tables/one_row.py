"""One row of plain Python values, made a batch without the work of opening a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from ordinate.tables.batch import Batch
from ordinate.tables.columns.column_type import EXACT_INTEGERS, ColumnType, Need
from ordinate.tables.sources.frames.streams import FrameReader
from ordinate.tables.sources.series import frame_of

_READINGS = {"number": ColumnType("number"), "text": ColumnType("text")}


def one_row(data: Any, needs: Mapping[str, Need]) -> Batch | None:
    """The batch that a `Table` would serve. None if there is anything to convert, look up or refuse."""
    has_plain_names = type(data) is dict and all(type(key) is str and key == key.strip() for key in data)
    if not needs or not has_plain_names:
        return None
    columns, readings, arrays = [], {}, {}
    for name, need in needs.items():
        cell = data.get(name)
        if isinstance(need, ColumnType) and need.kind == "number":  # a typed number has no padding to check
            need = need.kind
        if type(cell) is list and len(cell) == 1:
            (cell,) = cell
        is_exact = isinstance(cell, float) or (type(cell) is int and abs(cell) < EXACT_INTEGERS)
        if need == "number" and is_exact:
            cell = float(cell)
            arrays[name] = np.array([cell])
        elif need != "text" or type(cell) is not str:
            return None
        columns.append(pl.Series(name, [cell]))
        readings[name] = _READINGS[need]
    return Batch(frame_of(columns), readings, (), FrameReader.name, 0, 0, _arrays=arrays)
