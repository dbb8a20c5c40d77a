"""Readers for the file formats that have types: Parquet, Arrow IPC, JSON Lines and workbooks."""

import copy
import json
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import polars as pl

from ordinate.errors import DataError
from ordinate.tables.sources.header import SEARCHED_ROWS, find_header
from ordinate.tables.sources.lines import Lines
from ordinate.tables.sources.reader import SAMPLE_ROWS, Reader, readable
from ordinate.tables.sources.source import Source
from ordinate.text import listed, quoted

PART_ROWS = 1 << 20
_NOT_FINITE = re.compile(rb'("(?:[^"\\\n]|\\.)*")|NaN|-?Infinity')  # the group passes over text


class Lazy(Reader):
    """Anything that Polars scans."""

    def __init__(self, scan: pl.LazyFrame, name: str, kind: str, path: Path | None = None) -> None:
        self.scan, self.name, self.kind, self.path = scan, name, kind, path
        with readable(name, kind):
            self.header = scan.collect_schema().names()

    def _rows(self) -> int:
        with readable(self.name, self.kind):
            return int(self.scan.select(pl.len()).collect().item())

    def frames(self, columns: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        total = self._rows() if self.path else 0
        seen = 0
        with readable(self.name, self.kind):
            for frame in self.scan.select(pl.nth(columns)).collect_batches(chunk_size=1 << 16):
                seen += frame.height
                self.share_read = seen / total if total else 0.0
                yield frame

    def sample(self, columns: Sequence[int]) -> pl.DataFrame:
        with readable(self.name, self.kind):
            return self.scan.select(pl.nth(columns)).head(SAMPLE_ROWS).collect()

    def split(self) -> list[Reader]:
        parts: list[Reader] = []
        for start in range(0, self._rows(), PART_ROWS):
            part = copy.copy(self)
            part.scan = self.scan.slice(start, PART_ROWS)
            parts.append(part)
        return parts or [self]


class JsonLines(Reader):
    def __init__(self, lines: Lines) -> None:
        self.lines, self.name = lines, lines.name
        self.path = lines.origin if isinstance(lines.origin, Path) else None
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
                yield pl.DataFrame(
                    [frame.get_column(n, default=pl.Series(n, [None] * frame.height)) for n in names]
                )
            seen += chunk.count(b"\n")


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


class Workbook(Reader):
    """One sheet of an Excel or OpenDocument file. These are read whole."""

    typed = False

    def __init__(
        self, path: Path, name: str, source: Source, wanted: Collection[str], keep_empty: bool
    ) -> None:
        import fastexcel

        self.path = path
        with readable(name, "a workbook", fastexcel.FastExcelError):
            book = fastexcel.read_excel(path)
            sheets = book.sheet_names
            for sheet in sheets if source.sheet is None else [_chosen_sheet(sheets, source.sheet, name)]:
                text = book.load_sheet(sheet, header_row=None, dtypes="string").to_polars()
                top = text.head(source.skip + 2 * SEARCHED_ROWS).fill_null("").rows()
                header = find_header(top, wanted, source.skip)
                if header and (header.score[0] or not wanted):  # a cover sheet has none of the columns
                    break
            numbers = book.load_sheet(sheet, header_row=None, dtypes="float").to_polars()
        self.name = f"{name} (sheet {quoted(sheet)})"
        if len(sheets) > 1:
            self.hint = f"--sheet chooses among {listed(map(quoted, sheets), 20)}."
        if header is None:
            raise DataError(f"{self.name} is empty. {self.hint or 'It needs a header row and rows of data.'}")
        self.header, self.notes, self.rows_before_data = header.names, header.notes, header.rows_before_data
        if source.sheet is None and len(sheets) > 1:
            self.notes = (*self.notes, f"Read the sheet {quoted(sheet)}; --sheet chooses another.")
        cells = pl.DataFrame([_exact_text(*both) for both in zip(text, numbers)])
        self.cells = cells.slice(header.rows_before_data)
        if not keep_empty:
            self.cells = self.cells.filter(pl.any_horizontal(pl.all().str.strip_chars() != ""))

    def frames(self, columns: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        yield self.cells.select(pl.nth(columns))


def _exact_text(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """The library rounds a number when it gives it as text, so spell those out again in full."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text)


def _chosen_sheet(sheets: list[str], wanted: str | int, name: str) -> str:
    if wanted in sheets:
        return str(wanted)
    number = str(wanted)
    if number.isdecimal() and 1 <= int(number) <= len(sheets):
        return sheets[int(number) - 1]
    raise DataError(
        f"{name} has no sheet {quoted(wanted)}. Give --sheet one of {listed(map(quoted, sheets), 20)}."
    )
