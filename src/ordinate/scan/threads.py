"""Runs a job over batches in local threads, in order and in bounded memory."""

import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

from ordinate.errors import OptionError
from ordinate.pool import in_order
from ordinate.text import as_typed

T = TypeVar("T")
_FEW_ROWS = 256
_MIDDLING, _LARGE = range(100, 2_000), 1_000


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
_holder = threading.local()  # the thread that has set a limit knows what it was before


@cache
def _blas(with_scipy: bool) -> Any:
    """Finding the libraries is slow, so it is done again only once SciPy has brought its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_threads(most: int, *, but_lapack: bool = False) -> Iterator[None]:
    """Limit BLAS for a while. Of passes that overlap, the first sets the limit and lifts it.

    With `but_lapack`, `lapack_threads` may lift it for one call.
    """
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _blas("scipy.linalg" in sys.modules).limit(limits=most) as limit:
            _holder.usual = but_lapack and limit.get_original_num_threads()
            yield
    finally:
        _holder.usual = None
        _limiting.release()


def lapack_threads(size: int) -> AbstractContextManager[Any]:
    """For calls of SciPy alone, on a matrix of this size.

    Its threads would lose more to NumPy's idle ones than they gain, unless a limit has kept those asleep.
    """
    if usual := getattr(_holder, "usual", None):
        return _blas("scipy.linalg" in sys.modules).limit(limits=usual) if size >= _LARGE else nullcontext()
    return blas_threads(1) if size in _MIDDLING else nullcontext()


def mapped(job: Callable[[Any], T], batches: Iterator[Any], threads: int) -> Iterator[T]:
    first = list(islice(batches, 1))
    small, batches = all(batch.count < _FEW_ROWS for batch in first), chain(iter(first), batches)
    del first
    # Jobs make many small BLAS calls, between which NumPy's and SciPy's idle threads would spin against ours.
    with nullcontext() if small else blas_threads(1):
        yield from in_order(job, batches, threads)
