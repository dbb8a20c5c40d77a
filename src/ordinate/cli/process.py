"""Settings that make a command quicker, and that a library must not force on the program that imports it."""

import atexit
import ctypes
import gc
import os
import sys


def tune_process() -> None:
    gc.set_threshold(1_000_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)  # nor is there any point in collecting on the way out
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "22")  # idle threads spin for 2²² cycles, and not 2²⁸
    _keep_freed_memory()


def _keep_freed_memory() -> None:
    """glibc hands each batch's arrays back to the system, and the next batch faults them in page by page."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3  # as malloc.h numbers them
        mallopt(trim_threshold, 1 << 26)
        mallopt(mmap_threshold, 1 << 25)
