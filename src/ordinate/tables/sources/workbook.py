"""Reads one sheet of an Excel or OpenDocument file."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import polars as pl

from ordinate.errors import DataError
from ordinate.tables.sources.header import SEARCHED_ROWS, find_header
from ordinate.tables.sources.reader import Reader, readable
from ordinate.tables.sources.source import Source
from ordinate.text import listed, quoted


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
