"""Cuts a table in memory down to its first rows, before any later cell can sway a column's type."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ordinate.tables.sources.memory import is_dask, library_of


def head_of(data: Any, rows: int) -> Any:
    """Other kinds of data come back as they are."""
    if isinstance(data, Mapping):
        return {name: head_of(values, rows) for name, values in data.items()}
    if isinstance(data, list | tuple) or (isinstance(data, np.ndarray) and data.ndim):
        return data[:rows]
    if is_dask(data) and hasattr(data, "columns"):
        return data.head(rows, npartitions=-1, compute=False)
    if library_of(data) == "pandas" and hasattr(data, "head"):
        return data.head(rows)
    return data
