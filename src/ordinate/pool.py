"""Maps a function over a stream in threads, in order, and only a few items ahead."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from itertools import chain, islice
from typing import Any, TypeVar

T = TypeVar("T")

_idle = ContextVar("idle threads", default=1)


def in_order(job: Callable[[Any], T], items: Iterator[Any], threads: int) -> Iterator[T]:
    first = list(islice(items, 2 if threads > 1 else 0))
    several = len(first) > 1
    items = chain(iter(first), items)
    del first  # so that those items can be freed
    if not several:
        for item in items:  # `map` would take a job's stray StopIteration for the end of the items
            yield job(item)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    with lending(1):
        context = copy_context()  # it holds NumPy's error state, and how messages name options
    # A pool for each pass: none is left behind to be broken by a fork.
    pool = ThreadPoolExecutor(threads, thread_name_prefix="ordinate")
    try:
        waiting: deque[Future[T]] = deque()
        for item in items:
            waiting.append(pool.submit(context.copy().run, job, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def lending(threads: int) -> Iterator[None]:
    """Between its passes, a scanner's threads are free for `shared`."""
    token = _idle.set(threads)
    try:
        yield
    finally:
        _idle.reset(token)


def shared(job: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    """`in_order`, in whatever threads were lent. The items must not depend on how many those are."""
    return in_order(job, iter(items), _idle.get())
