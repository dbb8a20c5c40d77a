"""Reads one sheet of an Excel or OpenDocument file."""

import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from zipfile import BadZipFile

import polars as pl

from ordinate.errors import DataError
from ordinate.tables.sources.reader import Reader, readable
from ordinate.tables.sources.source import Source
from ordinate.tables.sources.text import sheet_times
from ordinate.tables.sources.text.header import SEARCHED_ROWS, find_header
from ordinate.text import listed, quoted


class Workbook(Reader):
    """The sheet is read whole."""

    typed = False

    def __init__(
        self, path: Path, name: str, source: Source, wanted: Collection[str], keep_empty: bool
    ) -> None:
        import fastexcel

        self.path = path
        with readable(name, "a workbook", fastexcel.FastExcelError, BadZipFile, KeyError, zlib.error):
            is_ods = path.suffix.lower() == ".ods"
            book = fastexcel.read_excel(sheet_times.with_times_as_days(path) if is_ods else path)
            sheets = book.sheet_names
            sheet, header = "", None
            for title in sheets if source.sheet is None else [_chosen_sheet(sheets, source.sheet, name)]:
                loaded = book.load_sheet(title, header_row=None, dtypes="string")
                if source.sheet is None and loaded.visible != "visible":
                    continue
                sheet, text = title, loaded.to_polars()
                top = text.head(source.skip + 2 * SEARCHED_ROWS).fill_null("").rows()
                header = find_header(top, wanted, source)
                # A cover sheet has none of the columns.
                if header and (header.score[0] or not wanted or not source.header):
                    break
            if not sheet:
                choices = listed(map(quoted, sheets))
                raise DataError(f"{name} has only hidden sheets. Give --sheet one of {choices}.")
            numbers = book.load_sheet(sheet, header_row=None, dtypes="float").to_polars()
            # The library gives a number for text that spells one, but a truth value only for a typed cell.
            truths = book.load_sheet(sheet, header_row=None, dtypes="boolean").to_polars()
            times = None if source._in_format_2 else sheet_times.ExcelTimes(book, sheet, text)
        self.name = f"{name} (sheet {quoted(sheet)})"
        if len(sheets) > 1:
            self.hint = f"--sheet chooses among {listed(map(quoted, sheets), 20)}."
        if header is None:
            raise DataError(f"{self.name} is empty. {self.hint or 'It needs a header row and rows of data.'}")
        self.header, self.notes, self.preamble = header.names, header.notes, header.preamble
        if source.sheet is None and len(sheets) > 1:
            self.notes = (*self.notes, f"Read the sheet {quoted(sheet)}; --sheet chooses another.")
        self.hint = f"{header.hint} {self.hint}".strip()
        rows = pl.int_range(header.rows_before_data, text.height, eager=True)
        filled = text.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series().fill_null(False)
        if not keep_empty:
            rows = rows.filter(filled[rows])
        rows = rows[: source.rows]
        columns, self.with_points, self.as_dates = [], set(), {}
        cells = zip(self.header, text[rows], numbers[rows], truths[rows])
        for place, (title, words, values, truth) in enumerate(cells):
            is_number = truth.is_not_null() & values.is_not_null() & ~words.is_in(["true", "false"])
            durations = times.of(place, rows) if times else None
            if durations is not None and durations.count() == words.count():
                columns.append(durations)
                self.as_dates[title] = sheet_times.on_day_zero
                continue
            if durations is not None:
                days = durations.dt.total_milliseconds() / sheet_times.MILLISECONDS_A_DAY
                values, is_number = values.fill_null(days), is_number | days.is_not_null()
            elif times:
                words = times.without_day_zero(place, rows)
            columns.append(_column(words, values, is_number, source))
            if source.decimal != "," and (is_number & (values != values.floor())).any():
                self.with_points.add(title)
        self.cells = pl.DataFrame(columns)

    def frames(self, columns: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        yield self.cells.select(pl.nth(columns))


def _column(text: pl.Series, numbers: pl.Series, is_number: pl.Series, source: Source) -> pl.Series:
    """Numbers, if every cell is one. Otherwise text, with the numbers spelled in full, as --decimal says."""
    # Under --date-format, a number such as 20200325 may be a date.
    if is_number.any() and is_number.sum() == text.count() and not source.date_format:
        are_whole = ((numbers == numbers.floor()) & (numbers.abs() < 2**53)).all()
        return numbers.cast(pl.Int64) if are_whole else numbers
    spelled = numbers.cast(pl.String).str.strip_suffix(".0")
    return spelled.str.replace(".", source.decimal or ".", literal=True).zip_with(is_number, text)


def _chosen_sheet(sheets: list[str], wanted: str | int, name: str) -> str:
    if wanted in sheets:
        return str(wanted)
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(sheets):
        return sheets[int(wanted) - 1]
    choices = listed(map(quoted, sheets), 20)
    raise DataError(f"{name} has no sheet {quoted(wanted)}. Give --sheet one of {choices}.")
