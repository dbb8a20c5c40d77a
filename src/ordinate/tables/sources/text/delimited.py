"""Reads CSV and its kin, a chunk at a time."""

import copy
import csv
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

import polars as pl

from ordinate.errors import DataError
from ordinate.pool import in_order
from ordinate.tables.sources.reader import Reader
from ordinate.tables.sources.source import Source
from ordinate.tables.sources.text import bare_na
from ordinate.tables.sources.text.dialect import SPACED, find_dialect, records
from ordinate.tables.sources.text.lines import Lines
from ordinate.tables.sources.text.regular_rows import regular_rows
from ordinate.text import counted, quoted

PART_BYTES = 1 << 26


def _loosely_decoded(chunk: bytes) -> str:
    return chunk.decode(errors="surrogateescape")


class Delimited(Reader):
    typed = False
    separator: str

    def __init__(self, lines: Lines, source: Source, wanted: Collection[str], keep_empty: bool) -> None:
        self.lines, self.name, self.keep_empty = lines, lines.name, keep_empty
        self.path, self.most_rows = lines.path, source.rows
        first = lines.first_chunk()
        # With --rows, bytes are judged only when their row is read.
        text = _loosely_decoded(first) if source.rows and b"\0" not in first[:100] else lines.decoded(first)
        found = find_dialect(text, wanted, source)
        if found is None:
            raise DataError(f"{self.name} is empty. It needs a header row and rows of data.")
        self.separator, header = found
        self.header, self.notes = header.names, header.notes
        self.preamble, self.hint = header.preamble, header.hint
        if len(self.header) == 1:
            self.hint = f"If the separator is an unusual one, name it with --sep. {header.hint}".strip()
        self.data_offset = self._bytes_of_rows(text, header.rows_before_data, lambda row: True)
        above = lines.decoded(first[: self.data_offset])
        self.has_bare_na = not source._in_format_2 and bare_na.quotes_its_text(above, text[len(above) :])

    def tells_na_apart(self) -> bool:
        return self.has_bare_na and any(map(bare_na.is_in, self._rows()))

    def frames(self, columns: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        has_na = self.has_bare_na and not set(columns).issubset(numeric)
        parsed = partial(self._parse_around_na if has_na else self._parse_fast, columns, numeric)
        seen = self.rows_before
        results: Iterator[pl.DataFrame | bytes]
        if most := self.most_rows:  # each chunk is cut only once the rows before it are counted
            results = (parsed(self._first_rows(chunk, most - seen)) for chunk in self._rows())
        else:  # two chunks at a time, so that Polars has one to parse while the other is read and checked
            results = in_order(parsed, self._rows(), min(2, pl.thread_pool_size()) if numeric else 1)
        for result in results:
            frame = self._parse_with_care(result, columns, seen) if isinstance(result, bytes) else result
            seen += frame.height
            yield bare_na.restored(frame) if has_na and isinstance(result, bytes) else frame
            if most and seen >= most:
                return

    def _first_rows(self, chunk: bytes, count: int) -> bytes:
        if chunk.count(b"\n") < count:
            return chunk
        return chunk[: self._bytes_of_rows(_loosely_decoded(chunk), count, self._counts)]

    def _bytes_of_rows(self, text: str, count: int, counts: Callable[[list[str]], bool]) -> int:
        rows, file = records(text, self.separator, strict=False)
        for _ in islice(filter(counts, rows), count):
            pass
        return len(text[: file.tell()].encode(errors="surrogateescape"))

    def _counts(self, row: list[str]) -> bool:
        return bool("".join(row).strip()) or (self.keep_empty and (len(row) > 1 or len(self.header) == 1))

    def _rows(self) -> Iterator[bytes]:
        """Empty rows count only if data follows them, so those at the end of a chunk wait for the next."""
        offset, held = self.data_offset, b""
        padding = b" \r\n" + (b"" if self.separator in SPACED else self.separator.encode())
        for chunk, share_read in self.lines.chunks():
            self.share_read = share_read
            chunk, offset = held + chunk[offset:], 0
            tail = chunk[-65536:]
            filled = len(chunk) - len(tail) + len(tail.rstrip(padding))
            end = (chunk.find(b"\n", filled) + 1 or len(chunk)) if filled else 0
            chunk, held = chunk[:end], chunk[end:]
            if chunk:
                yield chunk
        if held and self.path and self.lines.span and self.lines.span[1] < self.path.stat().st_size:
            yield held

    def _parse_fast(
        self, columns: Sequence[int], numeric: Collection[int], chunk: bytes
    ) -> pl.DataFrame | bytes:
        """By Polars, in native threads. A chunk that it might misread comes back, to go row by row."""
        if self.separator in SPACED:
            return chunk
        for floats in (numeric, ()):
            schema = {str(j): pl.Float64 if j in floats else pl.String for j in range(len(self.header))}
            with suppress(pl.exceptions.PolarsError):
                table = pl.scan_csv(chunk, has_header=False, separator=self.separator, schema=schema)
                frame = table.select([str(j) for j in columns]).collect()
                # If all columns are read, a long row is refused, and a short one leaves a gap at the end.
                whole = len(columns) == len(schema) and not frame[:, -1].has_nulls() and b'"' not in chunk
                is_regular = whole or frame.height == regular_rows(chunk, self.separator, len(schema))
                return frame if is_regular else chunk
        return chunk

    def _parse_around_na(
        self, columns: Sequence[int], numeric: Collection[int], chunk: bytes
    ) -> pl.DataFrame | bytes:
        """The chunk is searched only if some cell is NA, and parsed again only if one has quotes."""
        result = self._parse_fast(columns, numeric, chunk)
        if isinstance(result, pl.DataFrame) and not bare_na.holds_na(result):
            return result
        if (disguised := bare_na.disguised(chunk)) != chunk:
            result = self._parse_fast(columns, numeric, disguised)
        return result if isinstance(result, bytes) else bare_na.restored(result)

    def _parse_with_care(self, chunk: bytes, columns: Sequence[int], seen: int) -> pl.DataFrame:
        width = len(self.header)
        kept = []
        named = max((j + 1 for j, name in enumerate(self.header) if name), default=0)
        try:
            rows, file = records(self.lines.decoded(chunk), self.separator)
            for row in rows:
                if not "".join(row).strip():
                    if self._counts(row):
                        kept.append([""] * width)
                elif len(row) < named or "".join(row[width:]).strip():
                    raise DataError(
                        f"{self.name}, data row {seen + len(kept) + 1}: it has {counted(len(row), 'cell')} "
                        f"where the header has {named}, so the row is ragged or cut off: "
                        f"{quoted((self.separator if len(self.separator) == 1 else ' ').join(row))}. "
                        "Mend or remove it, put quotes around cells that hold the separator, or pass --sep."
                        + self._ragged_row_advice(file.read(), seen + len(kept))
                    )
                else:
                    kept.append(row)
        except csv.Error as error:
            raise DataError(
                f"{self.name}, data row {seen + len(kept) + 1}: a quote is not closed properly ({error}), "
                "or the file is cut off. Mend the row; a quote inside a quoted cell is written twice."
            ) from None
        return pl.DataFrame([pl.Series(str(j), [row[j] or None for row in kept], pl.String) for j in columns])

    def _ragged_row_advice(self, rest: str, rows_before: int) -> str:
        """A ragged row may be a note under the header, or start a footer if few later rows are whole."""
        if rows_before < self.preamble.rows:
            return f" {self.preamble.advice(rows_before + 1)}."
        later = filter(any, islice(records(rest, self.separator, strict=False)[0], 200))
        whole = [len(row) == len(self.header) for row in later]
        return self.footer_advice(rows_before) if sum(whole) <= max(1, len(whole) / 2) else ""

    def split(self) -> list[Reader]:
        if self.most_rows:
            return [self]
        parts: list[Reader] = []
        for span in self.lines.spans(PART_BYTES) or ():
            part = copy.copy(self)
            part.lines = replace(self.lines, span=span)
            part.data_offset = 0 if span[0] else self.data_offset
            parts.append(part)
        return parts or [self]
