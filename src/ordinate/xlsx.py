"""Writes rows as an Excel workbook, in which text stays text and numbers keep every digit."""

import math
import tempfile
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from ordinate.errors import LimitError
from ordinate.files import PathLike, atomic
from ordinate.text import quoted

MOST_SHEET_ROWS = 1_048_575  # below the header
MOST_SHEET_COLUMNS = 16_384
MOST_CELL_CHARACTERS = 32_767
_DIGITS = 15  # that Excel shows of a number
_PATTERNS = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}


class _Exact(float):
    """XlsxWriter formats a number to 16 digits, and a double may need 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self)).upper().removesuffix(".0")


def check_size(n_rows: int, n_columns: int) -> None:
    for count, most, what in ((n_rows, MOST_SHEET_ROWS, "rows"), (n_columns, MOST_SHEET_COLUMNS, "columns")):
        if count > most:
            raise LimitError(
                f"An Excel sheet holds at most {most:,} {what} of data, and this table has more. "
                "Write to a .csv file instead."
            )


def write_workbook(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """The caller has checked the size, so that a refusal does not wait for the writing."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with atomic(path) as file, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        book = Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        styles = {kind: book.add_format({"num_format": pattern}) for kind, pattern in _PATTERNS.items()}
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(header) - 1, 19)  # a date in a narrower column shows as ####
        for j, name in enumerate(header):
            _write_text(sheet, 0, j, name)
        for i, row in enumerate(rows, 1):
            for j, value in enumerate(row):
                _write_cell(sheet, i, j, value, styles)
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None


def _write_cell(sheet: Any, row: int, column: int, value: Any, styles: dict[type, Any]) -> None:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif _fits_number(value):
        sheet.write_number(row, column, _Exact(value))
    elif _fits_time(value):
        sheet.write_datetime(row, column, value, styles[type(value)])
    else:
        _write_text(sheet, row, column, str(value))


def _fits_number(value: Any) -> bool:
    """A long identifier would lose its last digits, and Excel has no infinity."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, Decimal):
        return Decimal(f"{float(value):.{_DIGITS}g}") == value
    return isinstance(value, int) and abs(value) < 10**_DIGITS


def _fits_time(value: Any) -> bool:
    """Excel has no time zones and no negative times, and its calendar is wrong until March 1900."""
    if type(value) not in _PATTERNS or getattr(value, "tzinfo", None):
        return False
    if isinstance(value, timedelta):
        return value >= timedelta(0)
    return isinstance(value, time) or (value.year, value.month) >= (1900, 3)


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if len(text) > MOST_CELL_CHARACTERS:
        raise LimitError(
            f"An Excel cell holds at most {MOST_CELL_CHARACTERS:,} characters, and {quoted(text, 20)} "
            f"in row {row + 1:,} has {len(text):,}. Write to a .csv file instead."
        )
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its own markup
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)
