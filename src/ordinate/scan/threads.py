"""Runs a job over batches in local threads, in order and in bounded memory."""

import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

from ordinate.errors import OptionError
from ordinate.pool import in_order
from ordinate.text import as_typed

T = TypeVar("T")
_FEW_ROWS = 256


def thread_count(asked: int | None) -> int:
    """The number asked for, else ORDINATE_THREADS, else the processors that this process may use."""
    given = os.environ.get("ORDINATE_THREADS") if asked is None else asked
    if given is None or not str(given):
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return min(allowed, _quota())
    if not str(given).isdecimal() or not 1 <= int(given) <= 1024:
        name = "ORDINATE_THREADS" if asked is None else as_typed("--threads", "threads")
        raise OptionError(f"{name} is {given!r}. Give a whole number of threads, from 1 to 1024.")
    return int(given)


@cache
def _quota() -> int:
    """A container's limit on processor time."""
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            text = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files)
            quota, period = map(int, text.split())
            if quota > 0:
                return math.ceil(quota / period)
    return 1024


_limiting = threading.Lock()


@cache
def _blas(with_scipy: bool) -> Any:
    """Finding the libraries is slow, so it is done again only once SciPy has brought its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_threads(most: int) -> Iterator[None]:
    """Limit BLAS for a while. Of passes that overlap, the first sets the limit and lifts it."""
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _blas("scipy.linalg" in sys.modules).limit(limits=most):
            yield
    finally:
        _limiting.release()


def mapped(job: Callable[[Any], T], batches: Iterator[Any], threads: int) -> Iterator[T]:
    first = list(islice(batches, 1))
    small, batches = all(batch.count < _FEW_ROWS for batch in first), chain(iter(first), batches)
    del first
    # Jobs make many small BLAS calls, between which NumPy's and SciPy's idle threads would spin against ours.
    with nullcontext() if small else blas_threads(1):
        yield from in_order(job, batches, threads)
