"""Temporary files for what a later pass needs again, with a cap on the disk that they take."""

import errno
import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from typing import Any

import numpy as np


def room(share: float = 0.5) -> int:
    """The bytes that one spool may take: this share of the free temporary space."""
    return int(shutil.disk_usage(tempfile.gettempdir()).free * share)


class Spool:
    """Numbered records of bytes, in memory up to `in_memory` bytes and in a nameless file past that."""

    def __init__(self, in_memory: int = 1, share: float = 0.5) -> None:
        self._file = tempfile.SpooledTemporaryFile(in_memory)  # noqa: SIM115
        self._close = weakref.finalize(self, self._file.close)
        self._room = max(in_memory, room(share))
        self._ends = [0]

    @property
    def is_whole(self) -> bool:
        """Whether every record found room."""
        return self._close.alive

    def append(self, record: bytes | memoryview) -> int:
        """Return the record's number. Without room for it, give up all the records and raise OSError."""
        end = self._ends[-1] + len(record)
        try:
            if end > self._room or not self.is_whole:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            self._file.seek(self._ends[-1])
            self._file.write(record)
            self._file.flush()
        except OSError:
            with suppress(OSError):  # closing tries the write again
                self._close()
            raise
        self._ends.append(end)
        return len(self._ends) - 2

    def __getitem__(self, number: int) -> bytes:
        self._file.seek(self._ends[number])
        return self._file.read(self._ends[number + 1] - self._ends[number])


def array_on_disk(shape: tuple[int, ...], dtype: Any) -> Any:
    """An array that threads can fill in any order. The caller checks the `room` for it."""
    with tempfile.TemporaryFile() as file:  # the mapping outlives the handle
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))
