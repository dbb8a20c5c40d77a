"""Readers for Polars queries and Dask frames, which may give their rows in a new order on each run."""

import re
import sys
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from ordinate.tables.sources.frames.streams import StreamReader, packed, selected
from ordinate.tables.sources.marks import without_marks
from ordinate.tables.sources.reader import SAMPLE_ROWS, Reader, readable
from ordinate.tables.sources.replay import Replay
from ordinate.tables.sources.series import library_of


def current_client() -> Any:
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.default_client()
    return None


def is_plain_scan(query: pl.LazyFrame) -> bool:
    """Whether this only reads a file or a frame, whose order is fixed."""
    with readable("the frame", "a Polars query"):
        return bool(re.match(r"(?:Parquet|Ipc) SCAN |DF \[", query.explain(optimized=False)))


class Evaluated(StreamReader):
    """Run once for the columns that are asked for, and spooled. Only a call for more columns runs it anew."""

    spooled: Sequence[int] = ()

    def _run(self, columns: Sequence[int]) -> Iterator[bytes]:
        raise NotImplementedError

    def _unpacked(self, columns: Sequence[int]) -> Iterator[pl.DataFrame]:
        if not set(columns) <= set(self.spooled):
            self.spooled = sorted({*columns, *self.spooled})
            self.replay = Replay(self._run(self.spooled), self.name)
        return super()._unpacked([self.spooled.index(j) for j in columns])


class Query(Evaluated):
    name = "the frame"

    def __init__(self, query: pl.LazyFrame) -> None:
        self.query = query
        with readable(self.name, "a Polars query"):
            self.header = query.collect_schema().names()

    def _run(self, columns: Sequence[int]) -> Iterator[bytes]:
        with readable(self.name, "a Polars query"):
            for frame in self.query.select(pl.nth(columns)).collect_batches(chunk_size=1 << 16):
                yield packed(frame, frame.columns, self.name)

    def sample(self, columns: Sequence[int]) -> pl.DataFrame | None:
        if self.spooled and not set(columns) <= set(self.spooled):  # a look must not replace the spool
            return Query(self.query.head(SAMPLE_ROWS)).sample(columns)
        return super().sample(columns)


class DaskFrame(Evaluated):
    name = "the Dask frame"

    def __init__(self, frame: Any) -> None:
        self.frame, self.header = frame, list(map(str, frame.columns))
        self._held: tuple[Any, set[int], Partitions] | None = None

    def _partitions(self, columns: Sequence[int]) -> list[Any]:
        return list(self.frame[[self.frame.columns[j] for j in columns]].to_delayed())

    def _run(self, columns: Sequence[int]) -> Iterator[bytes]:
        import dask

        names = [self.header[j] for j in columns]
        if client := current_client():
            for partition in self.held_by(client, columns).partitions:
                yield packed(partition.compute(), names, self.name)
            return
        # In one graph, so that a shuffle that feeds every partition is done once.
        with tempfile.TemporaryDirectory(prefix="ordinate-") as folder:
            partitions = self._partitions(columns)
            paths = [Path(folder, str(i)) for i in range(len(partitions))]
            save = dask.delayed(_save, pure=False)
            dask.compute(*(save(part, names, path) for part, path in zip(partitions, paths)))
            for i, path in enumerate(paths):
                self.share_read = (i + 1) / len(paths)
                yield path.read_bytes()
                path.unlink()

    def sample(self, columns: Sequence[int]) -> pl.DataFrame | None:
        """Only the first rows, since the whole may be meant for a cluster."""
        if set(columns) <= set(self.spooled):
            return super().sample(columns)
        names = [self.header[j] for j in columns]
        for partition in self._partitions(columns):
            if len(head := partition.head(SAMPLE_ROWS).compute()):
                return selected(head, names, self.name)
        return None

    def held_by(self, client: Any, columns: Collection[int]) -> "Partitions":
        """These columns, computed once and kept by the workers."""
        wanted = set(columns)
        if self._held and self._held[0] is client:
            if wanted <= self._held[1]:
                return self._held[2]
            wanted |= self._held[1]
        header = [name if j in wanted else "" for j, name in enumerate(self.header)]
        self._held = client, wanted, Partitions(header, client.persist(self._partitions(sorted(wanted))))
        return self._held[2]


def _save(partition: Any, names: Sequence[str], path: Path) -> None:
    path.write_bytes(packed(partition, names, DaskFrame.name))


class Partitions(Reader):
    """What a cluster holds of a Dask frame. Each part is handed its partition already computed."""

    name = DaskFrame.name

    def __init__(self, header: Sequence[str], partitions: Sequence[Any]) -> None:
        self.header, self.partitions = header, list(partitions)

    def frames(self, columns: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        for partition in self.partitions:
            frame = partition if library_of(partition) == "pandas" else partition.compute()
            if len(frame):
                yield without_marks(selected(frame, [self.header[j] for j in columns], self.name))

    def split(self) -> list[Reader]:
        return [Partitions(self.header, [partition]) for partition in self.partitions]
