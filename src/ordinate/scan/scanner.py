"""Carries out plans on a table."""

import time
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, TypeVar

from ordinate.scan.plans import Job, Plan, add
from ordinate.scan.progress import with_progress
from ordinate.scan.threads import mapped, thread_count
from ordinate.tables.arrays import ArrayTable
from ordinate.tables.table import Table

T = TypeVar("T")


class Scanner:
    is_remote = False

    def __init__(self, table: Table | ArrayTable, threads: int | None = None) -> None:
        self.table, self.threads, self.passes = table, thread_count(threads), 0
        self.start = time.monotonic()

    def each(self, job: Callable[[Any], T]) -> Iterator[T]:
        """The job's result for each batch, in order, in this process."""
        self.passes += 1
        label = f"Reading {self.table.name}" + (f", pass {self.passes}" if self.passes > 1 else "")
        return with_progress(
            mapped(job, self.table.batches(), self.threads), label, lambda: self.table.share_read, self.start
        )

    def total(self, job: Job) -> Any:
        return reduce(add, self.each(job), None)

    def run(self, plan: Plan[T]) -> T:
        try:
            job = next(plan)
            while True:
                job = plan.send(self.total(job))
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
