"""Cuts a table in memory down to its first rows, before any later cell can sway a column's type."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from ordinate.tables.sources.memory import Partitions, is_dask, library_of


def head_of(data: Any, rows: int) -> Any:
    """Other kinds of data come back as they are."""
    if isinstance(data, Mapping):
        return {name: head_of(values, rows) for name, values in data.items()}
    if isinstance(data, list | tuple) or (isinstance(data, np.ndarray) and data.ndim):
        return data[:rows]
    if library_of(data) == "pandas" and hasattr(data, "head") and not is_dask(data):
        return data.head(rows)
    return data


def first_partitions(frame: Partitions, rows: int) -> Partitions:
    """The rows stay with the workers; only their counts come here."""
    cut = copy.copy(frame)
    cut.partitions = []
    for partition in frame.partitions:
        cut.partitions.append(partition.head(rows))
        rows -= cut.partitions[-1].shape[0].compute()
        if not rows:
            break
    return cut
