"""A text file as chunks of UTF-8 that end where a line ends."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ordinate import limits
from ordinate.errors import DataError, LimitError
from ordinate.tables.sources.reader import readable
from ordinate.tables.sources.replay import Replay, ReplayedBytes

FIRST_CHUNK_BYTES = 1 << 20
CHUNK_BYTES = 1 << 23
_LINES_IN_A_CELL = 10_000
_FILLED_LINE = re.compile(rb"\S.*\n?")


def count_byte(chunk: bytes, byte: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == byte[0])) if byte in chunk else 0


@dataclass(frozen=True)
class Lines:
    origin: Path | Replay
    name: str
    encoding: str
    quoted: bool = True  # whether a line end inside quotes belongs to a cell
    span: tuple[int, int] | None = None  # of bytes, from the start of a line to the start of another
    most: int | None = None  # of the lines that are not blank

    @property
    def path(self) -> Path | None:
        return self.origin if isinstance(self.origin, Path) else None

    def chunks(self) -> Iterator[tuple[bytes, float]]:
        """Yield each chunk with the share of the file read so far."""
        left = self.most
        for chunk, share_read in self._all_chunks():
            if left is not None:
                ends = [line.end() for line in islice(_FILLED_LINE.finditer(chunk), left)]
                left -= len(ends)
                if not left:
                    yield chunk[: ends[-1]], 1.0
                    return
            yield chunk, share_read

    def _all_chunks(self) -> Iterator[tuple[bytes, float]]:
        with self._opened() as (raw, stream):
            text = stream if self._is_plain(stream) else io.TextIOWrapper(stream, self.encoding, newline=None)
            start, end = self.span or (0, self.path.stat().st_size if self.path else 0)
            if self.span:
                raw.seek(start)
            size, first = FIRST_CHUNK_BYTES, start == 0
            can_seek = text is raw and self.path is not None and self.path.is_file()
            while chunk := self._whole_lines(text, size, can_seek):
                chunk = self._completed(chunk, text)
                share_read = (raw.tell() - start) / (end - start) if end else 0.0
                yield chunk.removeprefix(codecs.BOM_UTF8) if first else chunk, share_read
                size, first = CHUNK_BYTES, False

    def first_chunk(self) -> bytes:
        return next(self.chunks(), (b"", 0))[0]

    def head(self, size: int) -> bytes:
        """The first `size` bytes or more, wherever the lines end."""
        with self._opened() as (_, stream):
            text = stream if self.encoding == "utf-8" else io.TextIOWrapper(stream, self.encoding)
            return _as_bytes(text.read(size)).removeprefix(codecs.BOM_UTF8)

    def spans(self, size: int) -> list[tuple[int, int]] | None:
        """Cut a plain file at line ends into parts of about `size` bytes. Others cannot be cut."""
        with self._opened() as (raw, stream):
            if not isinstance(self.origin, Path) or stream is not raw or not self._is_plain(stream):
                return None
            cuts, end = [0], self.origin.stat().st_size
            while cuts[-1] < end:
                raw.seek(cuts[-1] + size)
                raw.readline(limits.ROW_BYTES)
                cuts.append(min(raw.tell(), end))
        return list(pairwise(cuts))

    def decoded(self, chunk: bytes) -> str:
        try:
            text = chunk.decode()
        except UnicodeDecodeError as error:
            raise self._not_encoded(error) from None
        if "\0" in text:
            raise DataError(
                f"{self.name} holds zero bytes, so it is not {self.encoding} text. If it is UTF-16, pass "
                "--encoding utf-16-le; if it is Parquet, Arrow or a workbook, give it that file ending."
            )
        return text

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        with readable(self.name, "text", zlib.error), ExitStack() as stack:
            origin = self.origin
            raw = origin.open("rb") if isinstance(origin, Path) else io.BufferedReader(ReplayedBytes(origin))
            stack.enter_context(raw)
            try:
                is_gzip = raw.peek(2)[:2] == b"\x1f\x8b"
                yield raw, stack.enter_context(gzip.GzipFile(fileobj=raw)) if is_gzip else raw
            except UnicodeError as error:
                raise self._not_encoded(error) from None

    def _is_plain(self, stream: Any) -> bool:
        """Whether the bytes can go to the parser as they are."""
        head = stream.peek(4096)
        return self.encoding == "utf-8" and (b"\n" in head or b"\r" not in head)

    def _line(self, text: Any) -> bytes:
        past_span = self.span and text.tell() >= self.span[1]
        return b"" if past_span else _as_bytes(text.readline(limits.ROW_BYTES))

    def _whole_lines(self, text: Any, size: int, can_seek: bool) -> bytes:
        """Read `size`, and on to the end of the line. Finding that end first spares a copy of it all."""
        size = min(size, self.span[1] - text.tell()) if self.span else size
        if can_seek:
            start = text.tell()
            text.seek(start + size)
            rest = self._line(text)
            text.seek(start)
            chunk = _as_bytes(text.read(size + len(rest)))
        else:
            chunk = _as_bytes(text.read(size))
            rest = self._line(text) if chunk else b""
            chunk += rest
        if len(rest) >= limits.ROW_BYTES:
            raise LimitError(f"{self.name} has a line of over {limits.ROW_BYTES >> 20} MB. Is it a table?")
        return chunk

    def _completed(self, chunk: bytes, text: Any) -> bytes:
        """Read on to the end of the row."""
        parts = [chunk]
        quotes = count_byte(chunk, b'"') if self.quoted else 0
        while quotes % 2 and parts[-1] and len(parts) < _LINES_IN_A_CELL:
            parts.append(self._line(text))
            quotes += parts[-1].count(b'"')
        return b"".join(parts)

    def _not_encoded(self, error: UnicodeError) -> DataError:
        near = ""
        if isinstance(error, UnicodeDecodeError):
            near = f", at {error.object[max(0, error.start - 12) : error.end + 12]!r}"
        return DataError(
            f"{self.name} has bytes that are not {self.encoding}{near}. Name its encoding, such as "
            "--encoding cp1252 or --encoding utf-16."
        )


def _as_bytes(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text
