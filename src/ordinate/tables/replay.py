"""Lets a stream that can be read only once be read again, by spooling it as it goes by."""

import io
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

from ordinate.errors import DataError

_IN_MEMORY_BYTES = 1 << 25


class Replay:
    """The spool may take half of the free temporary space. Past that, only one pass is served."""

    def __init__(self, items: Iterator[bytes], name: str) -> None:
        self._items, self._name = items, name
        self._spool = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._sizes: list[int] = []
        self._room = max(_IN_MEMORY_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 2)

    def __iter__(self) -> Iterator[bytes]:
        if self._room < 0:
            raise DataError(
                f"{self._name} can be read only once, and is too large to spool for the further pass that this "
                "work needs. Save it to a file first, or set TMPDIR to a larger disk."
            )
        offset = 0
        for size in self._sizes:
            self._spool.seek(offset)
            offset += size
            yield self._spool.read(size)
        for item in self._items:
            self._room -= len(item)
            if self._room >= 0:
                self._spool.seek(0, os.SEEK_END)
                self._spool.write(item)
                self._sizes.append(len(item))
            yield item


class ReplayedBytes(io.RawIOBase):
    """A replay as a binary file."""

    def __init__(self, replay: Replay) -> None:
        self._items, self._rest = iter(replay), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._items, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
