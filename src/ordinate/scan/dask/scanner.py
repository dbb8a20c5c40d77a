"""Carries out plans on a Dask cluster: a task for each part of the data, and a tree of sums."""

import copy
from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from itertools import islice
from typing import Any, TypeVar

from ordinate.scan.dask.link import Link
from ordinate.scan.dask.parts import Sealed, array_batches, placed, table_parts, task
from ordinate.scan.plans import Job, add
from ordinate.scan.scanner import Scanner
from ordinate.tables.arrays import ArrayBatch, ArrayTable
from ordinate.tables.columns.column_type import ColumnType
from ordinate.tables.table import Part, Table
from ordinate.tables.total_row import Totals

T = TypeVar("T")
FAN_IN = 8

Outcome = tuple[Any, dict[int, Totals], list[tuple[str, ColumnType]]]
"""A job's sum, each source's column totals, and the readings that late cells refined. Outcomes add."""


class ClusterScanner(Scanner):
    is_remote = True

    def __init__(self, table: Table | ArrayTable, threads: int | None, link: Link) -> None:
        super().__init__(table, threads)
        self.link = link

    def total(self, job: Job) -> Any:
        tasks = self._tasks(job)
        if not tasks:
            return None
        # Neighbours are added, so rows stay in order and the sum does not depend on who finishes first.
        while len(tasks) > 1:
            tasks = [task(_summed, *tasks[i : i + FAN_IN]) for i in range(0, len(tasks), FAN_IN)]
        return self._settled(self.link.result(self.link.start(tasks[0])))

    def each(self, job: Callable[[Any], T]) -> Iterator[T]:
        """The results come back a part at a time, and only a few parts are asked for ahead."""
        futures = map(self.link.start, self._tasks(partial(_listed, job)))
        waiting = deque(islice(futures, self.link.threads() + 1))
        rest: Outcome = (None, {}, [])
        while waiting:
            results, *others = self.link.result(waiting.popleft())
            waiting.extend(islice(futures, 1))
            rest = add(rest, (None, *others))
            yield from results or ()
        self._settled(rest)

    @cached_property
    def _parts(self) -> list[tuple[int, Part]]:
        assert isinstance(self.table, Table)
        return table_parts(self.table, self.link)

    @cached_property
    def _array_batches(self) -> list[Any]:
        assert isinstance(self.table, ArrayTable)
        return array_batches(self.table, self.link)

    def _tasks(self, job: Job) -> list[Any]:
        self.passes += 1
        table = self.table
        # As a task of its own, a large job travels once rather than with every part.
        light = table.without_readers() if isinstance(table, Table) else None
        work = self.link.start(task(_as_it_is, Sealed((job, light))))
        if isinstance(table, ArrayTable):
            return [task(_of_arrays, work, batch) for batch in self._array_batches]
        return [
            task(_of_part, work, placed(p.reader), source, p.first_row, p.first_row_in_source, p.ends_source)
            for source, p in self._parts
        ]

    def _settled(self, outcome: Outcome) -> Any:
        result, totals, readings = outcome
        if isinstance(self.table, Table):
            self.table.column_types.update(readings)
            for source, total in totals.items():
                total.check(self.table.readers[source].name)
        return result


def _as_it_is(work: Sealed) -> Sealed:
    return work


def _listed(job: Job, batch: Any) -> list[Any]:
    return [job(batch)]


def _summed(*outcomes: Outcome) -> Any:
    return reduce(add, outcomes)


def _of_arrays(work: Sealed, batch: ArrayBatch) -> Outcome:
    return work.value[0](batch), {}, []


def _of_part(work: Sealed, reader: Sealed, source: int, *place: Any) -> Outcome:
    job, shared = work.value
    table = copy.deepcopy(shared)  # reading refines it, and a worker's threads share the original
    totals: list[Totals] = []
    result = reduce(add, map(job, table.batches_of(Part(reader.value, *place), totals)), None)
    refined = [(name, new) for name, new in table.column_types.items() if new != shared.column_types[name]]
    return result, {source: totals[0]} if totals else {}, refined
