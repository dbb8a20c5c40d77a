"""Carries out plans on a table."""

import sys
import time
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, TypeVar

from ordinate.pool import lending
from ordinate.scan.plans import Job, Plan, add, carried_out
from ordinate.scan.threads import mapped, thread_count
from ordinate.tables.arrays import ArrayTable
from ordinate.tables.table import Table

T = TypeVar("T")
_PATIENCE = 1.0  # seconds before a progress bar is shown


class Scanner:
    is_remote = False

    def __init__(self, table: Table | ArrayTable, threads: int | None = None) -> None:
        self.table, self.threads, self.passes = table, thread_count(threads), 0
        self.start = time.monotonic()  # of the whole work, so that many short passes get a bar too

    def each(self, job: Callable[[Any], T]) -> Iterator[T]:
        """The job's result for each batch, in order, in this process."""
        self.passes += 1
        label = f"Reading {self.table.name}" + (f", pass {self.passes}" if self.passes > 1 else "")
        return self._with_progress(mapped(job, self.table.batches(), self.threads), label)

    def total(self, job: Job) -> Any:
        return reduce(add, self.each(job), None)

    def run(self, plan: Plan[T]) -> T:
        with lending(self.threads):
            return carried_out(plan, self.total)

    def _with_progress(self, results: Iterator[T], label: str) -> Iterator[T]:
        """On a terminal, show a bar once the work has taken a while."""
        for result in results:
            yield result
            if time.monotonic() - self.start > _PATIENCE and sys.stderr is not None and sys.stderr.isatty():
                break
        else:
            return
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(escape(label), total=1.0 if self.table.share_read else None)
            for result in results:
                bar.update(task, completed=self.table.share_read)
                yield result
