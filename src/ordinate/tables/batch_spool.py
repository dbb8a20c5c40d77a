"""Keeps a table's typed batches on disk, so that work of many passes parses its text only once."""

from collections.abc import Iterator
from contextlib import suppress

import polars as pl

from ordinate.tables.batch import Batch
from ordinate.tables.spool import Spool


class BatchSpool(Spool):
    def __init__(self) -> None:
        super().__init__()
        self.read_as: object = None  # the types and the size of the batches, once they are all here
        self._empties: list[Batch] = []  # each batch without its rows

    def record(self, batch: Batch) -> None:
        if self.is_whole:
            self._empties.append(batch.holding(batch.frame.clear()))
            with suppress(OSError):  # a full disk only costs the later passes their speed
                self.append(batch.frame.write_ipc(None).getbuffer())

    def replayed(self) -> Iterator[tuple[Batch, float]]:
        """Each batch, and the share that has been read with it."""
        for place, empty in enumerate(self._empties):
            yield empty.holding(pl.read_ipc(self[place])), (place + 1) / len(self._empties)
