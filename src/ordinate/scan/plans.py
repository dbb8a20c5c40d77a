"""Work that needs passes over the data, written so that several pieces of it can share them.

A plan is a generator. It yields a job, a function of one batch, and is sent the sum of that job's
results over all batches. It knows nothing of where the batches come from or where jobs run.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial, reduce
from typing import Any, Self, TypeAlias, TypeVar

S = TypeVar("S")
T = TypeVar("T")
Job: TypeAlias = Callable[[Any], Any]
Plan: TypeAlias = Generator[Job, Any, T]


def add(first: Any, second: Any) -> Any:
    """Add results, the earlier rows first. None is nothing; tuples and dicts add part by part."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, tuple):
        return tuple(map(add, first, second))
    if isinstance(first, dict):
        return first | {key: add(first.get(key), value) for key, value in second.items()}
    return first + second


class AddsByField:
    """A dataclass of results, each of whose fields adds."""

    def __add__(self, later: Self) -> Self:
        return type(self)(**add(vars(self), vars(later)))


def together(plans: Sequence[Plan[T]]) -> Plan[list[T]]:
    """Run plans side by side, so that they take only as many passes as the longest."""
    results: dict[int, T] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(plans)))
    while answers:
        jobs = {}
        for index, answer in answers.items():
            try:
                jobs[index] = plans[index].send(answer)
            except StopIteration as stop:
                results[index] = stop.value
        sums = (yield partial(_each, tuple(jobs.values()))) if jobs else None
        answers = dict(zip(jobs, sums or [None] * len(jobs)))
    return [results[index] for index in range(len(plans))]


def _each(jobs: tuple[Job, ...], batch: Any) -> tuple[Any, ...]:
    return tuple(job(batch) for job in jobs)


def all_but_each(parts: Sequence[T]) -> Iterator[T]:
    """For each part in turn, the sum of the others. Nothing is ever subtracted."""

    def halves(outside: Any, inside: Sequence[T]) -> Iterator[T]:
        if len(inside) == 1:
            yield outside
            return
        first, second = inside[: len(inside) // 2], inside[len(inside) // 2 :]
        yield from halves(add(outside, reduce(add, second)), first)
        yield from halves(add(outside, reduce(add, first)), second)

    return halves(None, parts)


def alongside(short: Plan[S], long: Plan[T]) -> Plan[tuple[S, Plan[T]]]:
    """Run a plan in the first passes of one that is no shorter. Returns its result and the other's rest."""

    def rest(answer: Any) -> Plan[T]:
        try:
            while True:
                answer = yield long.send(answer)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]

    own = other = None
    while True:
        try:
            job = short.send(own)
        except StopIteration as stop:
            return stop.value, rest(other)
        own, other = (yield partial(_each, (job, long.send(other)))) or (None, None)


def carried_out(plan: Plan[T], total: Callable[[Job], Any]) -> T:
    """The result of a plan, where `total` makes a pass: it gives a job's sum over all the batches."""
    try:
        job = next(plan)
        while True:
            job = plan.send(total(job))
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]


def without_passes(plan: Plan[T]) -> T:
    """The result of a plan that reads no rows."""

    def refuse(job: Job) -> None:
        raise AssertionError("the plan asked for a pass")

    return carried_out(plan, refuse)


def on_batch(plan: Plan[T], batch: Any) -> T:
    """The result of a plan whose rows are all in this batch. If that is None, every pass finds nothing."""
    return carried_out(plan, lambda job: None if batch is None else job(batch))
