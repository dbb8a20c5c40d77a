"""Settings that make a command quicker, and that a library must not force on the program that imports it."""

import atexit
import ctypes
import dataclasses
import gc
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any


def tune_process() -> None:
    gc.set_threshold(1_000_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)  # nor is there any point in collecting on the way out
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "22")  # idle threads spin for 2²² cycles, and not 2²⁸
    _keep_freed_memory()
    if create := vars(dataclasses).get("_create_fn"):  # Python 3.13 has a quicker way of its own
        vars(dataclasses)["_create_fn"] = partial(_on_first_call, create)


def _keep_freed_memory() -> None:
    """glibc hands each batch's arrays back to the system, and the next batch faults them in page by page."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3  # as malloc.h numbers them
        mallopt(trim_threshold, 1 << 26)
        mallopt(mmap_threshold, 1 << 25)


def _on_first_call(create: Callable[..., Any], name: str, *source: Any, **scope: Any) -> Any:
    """Compiling our dataclasses' methods is over half of our import, and a command calls few of them."""
    if not (scope.get("globals") or {}).get("__name__", "").startswith("ordinate."):
        return create(name, *source, **scope)
    compiled = None

    def method(*arguments: Any, **keywords: Any) -> Any:
        nonlocal compiled
        compiled = compiled or create(name, *source, **scope)
        return compiled(*arguments, **keywords)

    method.__name__ = name
    return method
