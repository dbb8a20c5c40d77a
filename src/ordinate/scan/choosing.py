"""Chooses where passes run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ordinate.scan.scanner import Scanner
from ordinate.tables.arrays import ArrayTable
from ordinate.tables.table import Table


@contextmanager
def scanning(
    table: Table | ArrayTable, threads: int | None = None, scheduler: Any = None
) -> Iterator[Scanner]:
    yield Scanner(table, threads)
