"""Keeps a table's typed batches on disk, so that work of many passes parses its text only once."""

from collections.abc import Iterator
from contextlib import suppress

import polars as pl

from ordinate.tables.batch import Batch
from ordinate.tables.spool import Spool


class BatchSpool:
    def __init__(self) -> None:
        self.is_whole = False
        self._spool = Spool()
        self._empties: list[Batch] = []  # each batch without its rows

    def recording(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if self._spool.is_whole:
                self._empties.append(batch.holding(batch.frame.clear()))
                with suppress(OSError):  # a full disk only costs the later passes their speed
                    self._spool.append(batch.frame.write_ipc(None).getbuffer())
            yield batch
        self.is_whole = self._spool.is_whole

    def replayed(self) -> Iterator[tuple[Batch, float]]:
        """Each batch, and the share that has been read with it."""
        for place, empty in enumerate(self._empties):
            yield empty.holding(pl.read_ipc(self._spool[place])), (place + 1) / len(self._empties)
