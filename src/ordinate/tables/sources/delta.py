"""Reads the current version of a Delta table."""

from pathlib import Path

import polars as pl

from ordinate.errors import DataError
from ordinate.tables.sources.formats import Lazy
from ordinate.tables.sources.reader import Reader, readable


def delta_reader(path: Path, name: str) -> Reader:
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise DataError(
            f"{name} is a Delta table, which needs deltalake. "
            "Run, in Ordinate's folder: pip install '.[delta]'"
        ) from None
    with readable(name, "a Delta table", DeltaError):
        return Lazy(pl.scan_delta(DeltaTable(path)), name, "a Delta table", path)
