"""Lets a stream that can be read only once be read again, by spooling it as it goes by."""

import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any

from ordinate.errors import DataError
from ordinate.tables.spool import Spool

_IN_MEMORY_BYTES = 1 << 25


class Replay:
    """If the spool runs out of room, only one pass is served."""

    def __init__(self, items: Iterator[bytes], name: str) -> None:
        self._items, self._name = items, name
        self._spool = Spool(_IN_MEMORY_BYTES)
        self._taken = 0
        self._broken = False

    def __iter__(self) -> Iterator[bytes]:
        """Passes may overlap: each keeps its own place."""
        for place in count():
            if place < self._taken and self._spool.is_whole:
                yield self._spool[place]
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
            with suppress(OSError):  # a full disk matters only to a further pass
                self._spool.append(item)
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
