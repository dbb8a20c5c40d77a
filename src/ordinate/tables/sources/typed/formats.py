"""Readers for the file formats that have types: Parquet, Arrow IPC and JSON Lines."""

import copy
import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

import polars as pl

from ordinate.errors import DataError
from ordinate.tables.sources.reader import SAMPLE_ROWS, Reader, readable
from ordinate.tables.sources.series import frame_of, series_of
from ordinate.tables.sources.text.lines import Lines
from ordinate.tables.sources.typed import long_rows
from ordinate.tables.sources.typed.saved_types import SavedTypes
from ordinate.text import quoted

PART_ROWS = 1 << 20
_NOT_FINITE = re.compile(rb'("(?:[^"\\\n]|\\.)*")|NaN|-?Infinity')  # the group passes over text


class Lazy(Reader):
    """Anything that Polars scans."""

    def __init__(self, scan: pl.LazyFrame, name: str, kind: str, path: Path | None = None) -> None:
        self.scan, self.name, self.kind, self.path = scan, name, kind, path
        self.saved: SavedTypes | None = None
        with readable(name, kind):
            if path and path.is_file() and kind in ("Parquet", "Arrow IPC"):
                self.saved = SavedTypes(scan, path, is_parquet=kind == "Parquet")
                self.scan, self.header = self.saved.scan, self.saved.header
            else:
                self.header = scan.collect_schema().names()

    def _rows(self) -> int:
        with readable(self.name, self.kind):
            return int(self.scan.select(pl.len()).collect().item())

    def frames(self, columns: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        total = self._rows() if self.path else 0
        seen = 0
        with readable(self.name, self.kind):
            for frame in self._pieces(self.scan.select(pl.nth(columns)), total):
                seen += frame.height
                self.share_read = seen / total if total else 0.0
                yield _each_column(self.saved.cells if self.saved else series_of, frame)

    def _pieces(self, scan: pl.LazyFrame, total: int) -> Iterator[pl.DataFrame]:
        is_whole_parquet = self.saved and self.saved.is_parquet and self.scan is self.saved.scan
        parquet = self.path if is_whole_parquet else None
        if rows := long_rows.rows_in_a_piece(scan, total, parquet):
            return long_rows.pieces(scan, total, rows, parquet)
        return scan.collect_batches(chunk_size=1 << 16)

    def sample(self, columns: Sequence[int]) -> pl.DataFrame:
        with readable(self.name, self.kind):
            head = self.scan.select(pl.nth(columns)).head(SAMPLE_ROWS).collect()
            return _each_column(self.saved.restored if self.saved else series_of, head)

    def split(self) -> list[Reader]:
        parts: list[Reader] = []
        for start in range(0, self._rows(), PART_ROWS):
            part = copy.copy(self)
            part.scan = self.scan.slice(start, PART_ROWS)
            parts.append(part)
        return parts or [self]


def _each_column(change: Callable[[pl.Series], pl.Series], frame: pl.DataFrame) -> pl.DataFrame:
    return frame_of([own if (new := change(own)) is own else new.alias(own.name) for own in frame])


class JsonLines(Reader):
    def __init__(self, lines: Lines) -> None:
        self.lines, self.name, self.path = lines, lines.name, lines.path
        first = lines.first_chunk()
        if not lines.decoded(first).strip():
            raise DataError(f"{self.name} is empty. It needs one JSON object on each line.")
        self.header = self._parsed(first, 0).columns

    def _parsed(self, chunk: bytes, lines_before: int) -> pl.DataFrame:
        if b"NaN" in chunk or b"Infinity" in chunk:  # not JSON, but Python writes them
            chunk = _NOT_FINITE.sub(lambda found: found[1] or b'"%b"' % found[0], chunk)
        with readable(self.name, "JSON Lines"):
            try:
                return pl.read_ndjson(chunk, infer_schema_length=None)
            except pl.exceptions.PolarsError:
                for number, line in enumerate(self.lines.decoded(chunk).split("\n"), lines_before + 1):
                    if line.strip() and not _is_object(line):
                        raise DataError(
                            f"{self.name}, line {number}: {quoted(line)} is not a whole JSON object. "
                            "JSON Lines has one object on each line; mend or remove it."
                        ) from None
                raise

    def frames(self, columns: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        names = [self.header[j] for j in columns]
        seen = 0
        for chunk, share_read in self.lines.chunks():
            self.share_read = share_read
            if chunk.strip():
                frame = self._parsed(chunk, seen)
                nulls = pl.Series([None] * frame.height)
                yield pl.DataFrame([frame.get_column(name, default=nulls.alias(name)) for name in names])
            seen += chunk.count(b"\n")


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False
