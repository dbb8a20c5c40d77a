"""Chooses a reader for each file, frame or stream of a source."""

import io
import re
import select
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from ordinate.errors import DataError, OptionError
from ordinate.tables.sources.delta import delta_reader
from ordinate.tables.sources.files import endings
from ordinate.tables.sources.files.listing import Listing, is_spark_part, listing_of
from ordinate.tables.sources.files.partition_values import partition_values
from ordinate.tables.sources.frames.memory import head_of, reader_of
from ordinate.tables.sources.frames.queries import DaskFrame
from ordinate.tables.sources.frames.streams import StreamReader
from ordinate.tables.sources.reader import Reader, readable
from ordinate.tables.sources.replay import Replay
from ordinate.tables.sources.source import Source
from ordinate.tables.sources.text.delimited import Delimited
from ordinate.tables.sources.text.lines import FIRST_CHUNK_BYTES, Lines
from ordinate.tables.sources.text.workbook import Workbook
from ordinate.tables.sources.typed.formats import JsonLines, Lazy
from ordinate.tables.sources.typed.json_array import JsonArray
from ordinate.tables.sources.typed.labelled import Labelled
from ordinate.tables.sources.wrapped import FirstRows, Partitioned
from ordinate.text import printable

_OPENING_BYTES = 1024  # enough to see what kind of text a source holds


def files_of(data: Any) -> list[Path]:
    """The files that reading `data` touches, the one behind standard input included."""
    data = data.data if isinstance(data, Source) else data
    if isinstance(data, str) and data == "-":
        return [Path("/dev/stdin")]
    paths = [path for path, _ in (listing_of(data) or Listing()).files]
    return [file for path in paths for file in (path.rglob("*") if path.is_dir() else [path])]


def open_readers(source: Source, wanted: Collection[str], keep_empty: bool) -> list[Reader]:
    data = source.data
    if listing := listing_of(data):
        return _file_readers(listing, source, wanted, keep_empty)
    if isinstance(data, str):
        return [_stream_reader(lambda: sys.stdin.buffer, "standard input", source, wanted, keep_empty)]
    if hasattr(data, "read") and hasattr(data, "readline"):
        return [_stream_reader(lambda: data, "the open file", source, wanted, keep_empty)]
    reader = source._spooled.get("frames") or reader_of(head_of(data, source.rows) if source.rows else data)
    if isinstance(reader, StreamReader):
        source._spooled["frames"] = reader
    return [_as_asked(reader, source)]


def _as_asked(reader: Reader, source: Source) -> Reader:
    """Apply the options that delimited text and sheets apply for themselves."""
    if not reader.typed:
        return reader
    if not source.header:
        raise OptionError(f"{reader.name} names its own columns. Leave --no-header out.")
    if source.rows is None or isinstance(reader, DaskFrame):  # that has been cut already
        return reader
    return FirstRows(reader, source.rows)


def _file_readers(found: Listing, source: Source, wanted: Collection[str], keep_empty: bool) -> list[Reader]:
    readers: list[Reader] = []
    for (path, _), values in zip(found.files, partition_values(found.files, source.na)):
        if source.rows and readers:
            if not (left := source.rows - readers[-1].count_rows()):
                break
            source = replace(source, rows=left)
        reader = _as_asked(_file_reader(path, source, wanted, keep_empty), source)
        reader.is_alone = reader.typed or len(found.files) == 1
        constants = {name: value for name, value in values.items() if name not in reader.header}
        readers.append(Partitioned(reader, constants) if constants else reader)
    readers[0].notes = (*found.notes, *readers[0].notes)
    return readers


def _file_reader(path: Path, source: Source, wanted: Collection[str], keep_empty: bool) -> Reader:
    name = printable(str(path))
    ending = endings.ending_of(path)
    path = path.absolute()
    if path.is_dir():
        return delta_reader(path, name)
    with readable(name, "a table"):
        if not path.is_file():  # a pipe, such as the shell's <(…)
            return _stream_reader(lambda: path.open("rb"), name, source, wanted, keep_empty)
        if refusal := endings.refusal(path, name):
            raise DataError(refusal)
        if path.stat().st_size == 0:
            raise DataError(f"{name} is empty. It needs a header row and rows of data.")
        if path.suffix.lower() == ".gz" and ending in endings.BINARY:
            raise DataError(f"{name} is a compressed {ending} file. Unpack it first.")
        if ending in endings.PARQUET:
            return Lazy(pl.scan_parquet(path, glob=False, hive_partitioning=False), name, "Parquet", path)
        if ending in endings.ARROW:
            scan = pl.read_ipc_stream(path).lazy() if ending == ".arrows" else pl.scan_ipc(path, glob=False)
            return Lazy(scan, name, "Arrow IPC", path)
    if ending in endings.LABELLED:
        return Labelled(path, name, wanted, source)
    if ending in endings.WORKBOOK:
        return Workbook(path, name, source, wanted, keep_empty)
    lines = Lines(path, name, source.encoding)
    if ending in endings.JSON_LINES or (is_spark_part(path) and not ending and _starts_as_json(lines)):
        return _json_reader(lines, source)
    return Delimited(lines, source, wanted, keep_empty)


def _starts_as_json(lines: Lines) -> bool:
    return bool(re.match(rb'\s*(?:\[\s*)?\{\s*"', lines.head(_OPENING_BYTES)))


def _json_reader(lines: Lines, source: Source) -> Reader:
    if lines.head(_OPENING_BYTES).lstrip().startswith(b"["):
        return JsonArray(lines, source.rows)
    return JsonLines(replace(lines, quoted=False, most=source.rows))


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
    if _starts_as_json(lines):
        return _as_asked(_json_reader(lines, source), source)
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
