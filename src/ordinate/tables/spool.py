"""Keeps a table's typed batches on disk, so that work of many passes parses its text only once."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator

import polars as pl

from ordinate.tables.batch import Batch


class Spool:
    """It may take half of the free temporary space. If that is too little, it never becomes whole."""

    def __init__(self) -> None:
        self.is_whole = False
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._room = shutil.disk_usage(tempfile.gettempdir()).free // 2
        self._batches: list[tuple[Batch, int, int]] = []  # without rows; where those start, and their size

    def recording(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if self._room >= 0:
                self._write(batch)
            yield batch
        self.is_whole = self._room >= 0

    def _write(self, batch: Batch) -> None:
        data, start = batch.frame.write_ipc(None).getbuffer(), self._file.tell()
        self._room -= len(data)
        try:
            is_written = self._room >= 0 and self._file.write(data) == len(data)
        except OSError:  # a full disk only costs the later passes their speed
            is_written = False
        if not is_written:
            self._room = -1
            self._file.close()
        self._batches.append((batch.holding(batch.frame.clear()), start, len(data)))

    def replayed(self) -> Iterator[tuple[Batch, float]]:
        """Each batch, and the share that has been read with it."""
        for place, (empty, start, size) in enumerate(self._batches, 1):
            self._file.seek(start)
            yield empty.holding(pl.read_ipc(self._file.read(size))), place / len(self._batches)
