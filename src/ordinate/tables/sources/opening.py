"""Chooses a reader for each file, frame or stream of a source."""

import glob
import io
import os
import re
import select
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from ordinate.errors import DataError
from ordinate.tables.sources.delimited import Delimited
from ordinate.tables.sources.formats import JsonLines, Lazy
from ordinate.tables.sources.lines import FIRST_CHUNK_BYTES, Lines
from ordinate.tables.sources.memory import Stream, reader_of
from ordinate.tables.sources.reader import Reader, readable
from ordinate.tables.sources.replay import Replay
from ordinate.tables.sources.source import Source
from ordinate.tables.sources.workbook import Workbook
from ordinate.text import printable, suggestion

_PARQUET = (".parquet", ".pq", ".parq")
_ARROW = (".arrow", ".feather", ".ipc", ".arrows")
_WORKBOOK = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_JSON_LINES = (".jsonl", ".ndjson", ".json")
_DELIMITED = (".csv", ".tsv", ".txt", ".dat", ".tab", ".psv")


def paths_of(data: Any) -> list[tuple[Path, Path | None]] | None:
    """Each file that `data` names, with the folder that it was found in; or None if it names no files."""
    if isinstance(data, Source):
        return paths_of(data.data)
    if isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data):
        return [found for item in data for found in paths_of(item) or ()]
    if not isinstance(data, str | os.PathLike) or data == "-":
        return None
    text = os.path.expanduser(data)
    if os.path.isdir(text):
        root = Path(text)
        found = [path for path in sorted(root.rglob("*")) if _is_data(path, root)]
        if not found:
            raise DataError(f"The folder {printable(text)} holds no data files, such as .csv or .parquet.")
        return [(path, root) for path in found]
    if os.path.exists(text):
        return [(Path(text), None)]
    if matches := sorted(name for name in glob.glob(text, recursive=True) if os.path.isfile(name)):
        return [(Path(name), Path(text.partition("*")[0] + "_").parent) for name in matches]
    folder, name = os.path.split(text)
    near = suggestion(name, os.listdir(folder or ".")) if os.path.isdir(folder or ".") else ""
    raise DataError(f"There is no file {printable(text[:300])}. {near or 'Check the path.'}")


def files_of(data: Any) -> list[Path]:
    """The files that reading `data` touches, the one behind standard input included."""
    data = data.data if isinstance(data, Source) else data
    if isinstance(data, str) and data == "-":
        return [Path("/dev/stdin")]
    return [path for path, _ in paths_of(data) or ()]


def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _is_data(path: Path, root: Path) -> bool:
    parts = path.relative_to(root).parts
    hidden = any(part.startswith((".", "_", "~$")) and "=" not in part for part in parts)
    known = _ending(path) in (*_PARQUET, *_ARROW, *_WORKBOOK, *_JSON_LINES[:2], *_DELIMITED)
    return known and not hidden and path.is_file()


def open_readers(source: Source, wanted: Collection[str], keep_empty: bool) -> list[Reader]:
    data = source.data
    if paths := paths_of(data):
        return [
            _with_partitions(_file_reader(path, source, wanted, keep_empty), root) for path, root in paths
        ]
    if isinstance(data, str):
        return [_stream_reader(lambda: sys.stdin.buffer, "standard input", source, wanted, keep_empty)]
    if hasattr(data, "read") and hasattr(data, "readline"):
        return [_stream_reader(lambda: data, "the open file", source, wanted, keep_empty)]
    reader = source._spooled.get("frames") or reader_of(data)
    if isinstance(reader, Stream):
        source._spooled["frames"] = reader
    return [reader]


def _file_reader(path: Path, source: Source, wanted: Collection[str], keep_empty: bool) -> Reader:
    name = printable(str(path))
    ending = _ending(path)
    path = path.absolute()
    with readable(name, "a table"):
        if not path.is_file():  # a pipe, such as the shell's <(…)
            return _stream_reader(lambda: path.open("rb"), name, source, wanted, keep_empty)
        if path.stat().st_size == 0:
            raise DataError(f"{name} is empty. It needs a header row and rows of data.")
        if path.suffix.lower() == ".gz" and ending in (*_PARQUET, *_ARROW, *_WORKBOOK):
            raise DataError(f"{name} is a compressed {ending} file. Unpack it first.")
        if ending in _PARQUET:
            return Lazy(pl.scan_parquet(path, glob=False, hive_partitioning=False), name, "Parquet", path)
        if ending in _ARROW:
            scan = pl.read_ipc_stream(path).lazy() if ending == ".arrows" else pl.scan_ipc(path, glob=False)
            return Lazy(scan, name, "Arrow IPC", path)
    if ending in _WORKBOOK:
        return Workbook(path, name, source, wanted, keep_empty)
    if ending in _JSON_LINES:
        return JsonLines(Lines(path, name, source.encoding, quoted=False))
    return Delimited(Lines(path, name, source.encoding), source, wanted, keep_empty)


def _stream_reader(
    opened: Callable[[], Any], name: str, source: Source, wanted: Collection[str], keep_empty: bool
) -> Reader:
    with readable(name, "text", ValueError):
        if name not in source._spooled:
            file = opened()
            is_text = isinstance(file.read(0), str)
            source._spooled[name] = Replay(_pieces(file), name), "utf-8" if is_text else source.encoding
    replay, encoding = source._spooled[name]
    lines = Lines(replay, name, encoding)
    if re.match(rb'\s*\{\s*"', lines.first_chunk()):
        return JsonLines(replace(lines, quoted=False))
    return Delimited(lines, source, wanted, keep_empty)


def _pieces(file: Any) -> Iterator[bytes]:
    if isinstance(file, io.BufferedReader) and isinstance(file.raw, io.FileIO) and hasattr(select, "poll"):
        # Polars makes a blocked read resume after Ctrl-C, so wait where the interrupt is seen.
        waiting = select.poll()
        waiting.register(file, select.POLLIN)
        while True:
            if waiting.poll(100):
                if not (ready := file.read1(FIRST_CHUNK_BYTES)):
                    return
                yield ready
    while piece := file.read(FIRST_CHUNK_BYTES):
        yield piece.encode() if isinstance(piece, str) else piece


class _Partitioned(Reader):
    """A file under folders named `column=value`, with those columns added."""

    def __init__(self, inner: Reader, constants: dict[str, str | None]) -> None:
        self.inner, self.constants = inner, constants
        self.name, self.path, self.notes = inner.name, inner.path, inner.notes
        self.typed, self.separator = inner.typed, inner.separator
        self.rows_before_data, self.hint = inner.rows_before_data, inner.hint
        self.header = [*inner.header, *constants]

    def frames(self, columns: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        own = [j for j in columns if j < len(self.inner.header)]
        for frame in self.inner.frames(own or [0], numeric):
            self.share_read = self.inner.share_read
            series = [
                frame.to_series(own.index(j)) if j in own else self._constant(j, frame.height)
                for j in columns
            ]
            yield pl.DataFrame([each.alias(str(j)) for j, each in zip(columns, series)])

    def _constant(self, place: int, count: int) -> pl.Series:
        value = pl.Series([self.constants[self.header[place]]], dtype=pl.String)
        number = value.cast(pl.Int64, strict=False)
        number = value.cast(pl.Float64, strict=False) if number.null_count() else number
        plain = number.null_count() == 0 and not value.str.contains(r"^0\d").item()
        return (number if plain else value).new_from_index(0, count)

    def split(self) -> list[Reader]:
        return [_Partitioned(part, self.constants) for part in self.inner.split()]


def _with_partitions(reader: Reader, root: Path | None) -> Reader:
    if root is None or reader.path is None:
        return reader
    folders = reader.path.parts[len(root.absolute().parts) : -1]
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
    constants = {
        k: None if v == "__HIVE_DEFAULT_PARTITION__" else v for k, v in pairs if k not in reader.header
    }
    return _Partitioned(reader, constants) if constants else reader
