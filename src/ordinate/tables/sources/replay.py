"""Lets a stream that can be read only once be read again, by spooling it as it goes by."""

import io
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from itertools import count
from typing import Any

from ordinate.errors import DataError

_IN_MEMORY_BYTES = 1 << 25


class Replay:
    """The spool may take half of the free temporary space. Past that, only one pass is served."""

    def __init__(self, items: Iterator[bytes], name: str) -> None:
        self._items, self._name = items, name
        self._spool = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._ends = [0]  # of the spooled items
        self._taken = 0
        self._broken = False
        self._room = max(_IN_MEMORY_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 2)

    def __iter__(self) -> Iterator[bytes]:
        """Passes may overlap: each keeps its own place."""
        for place in count():
            if place < len(self._ends) - 1 and self._taken == len(self._ends) - 1:
                self._spool.seek(self._ends[place])
                yield self._spool.read(self._ends[place + 1] - self._ends[place])
            elif place < self._taken:
                raise DataError(
                    f"{self._name} can be read only once, and is too large to spool for the further pass "
                    "that this work needs. Save it to a file first, or set TMPDIR to a larger disk."
                )
            elif (item := self._take()) is None:
                return
            else:
                yield item

    def _take(self) -> bytes | None:
        if self._broken:  # what follows would pass for the whole
            raise DataError(f"An earlier reading of {self._name} broke off. Open it again.")
        self._broken = True
        item = next(self._items, None)
        if item is not None:
            self._taken += 1
            self._room -= len(item)
            try:
                if self._room >= 0:
                    self._spool.seek(0, os.SEEK_END)
                    self._spool.write(item)
                    self._spool.flush()
                    self._ends.append(self._ends[-1] + len(item))
            except OSError:  # the disk is full, which matters only to a further pass
                self._room = -1
        self._broken = False
        return item


class ReplayedBytes(io.RawIOBase):
    """A replay as a binary file."""

    def __init__(self, replay: Replay) -> None:
        self._items = iter(replay)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._items, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
