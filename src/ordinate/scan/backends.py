"""Chooses where passes run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from ordinate.errors import OptionError, warn
from ordinate.scan.scanner import Scanner
from ordinate.tables.arrays import ArrayTable
from ordinate.tables.sources.frames.memory import is_dask
from ordinate.tables.sources.frames.queries import DaskFrame, current_client
from ordinate.tables.table import Table
from ordinate.text import how_to_install

T = TypeVar("T")


def scanned(
    table: Table | ArrayTable, work: Callable[[Scanner], T], threads: int | None = None, scheduler: Any = None
) -> T:
    """What `work` makes of a scanner of the table. It starts again if late cells change a column's type."""
    with scanning(table, threads, scheduler) as scanner:
        return table.retrying(lambda: work(scanner))


@contextmanager
def scanning(
    table: Table | ArrayTable, threads: int | None = None, scheduler: Any = None
) -> Iterator[Scanner]:
    """On the given scheduler; for Dask's own collections, on the current client; otherwise in threads."""
    if isinstance(table, Table) and table.order:
        if scheduler is not None:
            warn("Rows are sorted by time on this machine, so the work is done in local threads.")
        scheduler = None
    elif scheduler is None and _is_collection(table):
        scheduler = current_client()
    if scheduler is None:
        yield Scanner(table, threads)
        return
    try:
        from ordinate.scan.dask.link import connected
        from ordinate.scan.dask.scanner import ClusterScanner
    except ImportError:
        raise OptionError(f"--scheduler needs Dask. {how_to_install('dask')}") from None
    with connected(scheduler) as link:
        if _is_collection(table) or (isinstance(table, Table) and all(r.path for r in table.readers)):
            yield ClusterScanner(table, threads, link)
        else:
            # Sending a row to a worker costs more than taking its moments here.
            warn(
                f"The workers cannot read {table.name}, so the work is done in local threads. "
                "To use the cluster, give files, or a Dask frame or array."
            )
            yield Scanner(table, threads)


def _is_collection(table: Table | ArrayTable) -> bool:
    if isinstance(table, ArrayTable):
        return is_dask(table.whole.predictors)
    return isinstance(table.readers[0], DaskFrame)
