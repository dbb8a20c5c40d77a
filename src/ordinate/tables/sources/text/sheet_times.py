"""A sheet's durations and times of day, which the library reads as dates around 1900, or not at all."""

import io
import re
import zipfile
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

MILLISECONDS_A_DAY = 86_400_000
_EARLY = r"^(?:1[0-8]\d\d|19[0-2]\d)-\d\d-\d\d \d\d:"
_ODS_TIME = re.compile(
    rb"""office:time-value=["'](-?)P(?:0+Y)?(?:0+M)?(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?["']"""
)


def with_times_as_days(path: Path) -> Path | bytes:
    """An OpenDocument file whose time cells are numbers. The library drops any beyond 24 hours."""

    def in_days(found: re.Match[bytes]) -> bytes:
        seconds = sum(float(n or 0) * unit for n, unit in zip(found.groups()[1:], (86_400, 3600, 60, 1)))
        return b'office:value="%b%r"' % (found[1], seconds / 86_400)

    with zipfile.ZipFile(path) as given:
        content, count = _ODS_TIME.subn(in_days, given.read("content.xml"))
        if not count:
            return path
        with zipfile.ZipFile(changed := io.BytesIO(), "w") as copy:
            for name in ("mimetype", "META-INF/manifest.xml"):
                copy.writestr(name, given.read(name))
            copy.writestr("content.xml", content)
    return changed.getvalue()


class ExcelTimes:
    """Excel holds a date, a time of day and a duration alike, as days since the end of 1899."""

    def __init__(self, book: Any, sheet: str, text: pl.DataFrame) -> None:
        self.book, self.sheet, self.text = book, sheet, text
        self.serials: pl.DataFrame | None = None
        if any(column.str.contains(_EARLY).any() for column in text):  # each load parses the sheet again
            self.serials = book.load_sheet(sheet, header_row=None, dtypes="duration").to_polars()

    def of(self, place: int, rows: pl.Series) -> pl.Series | None:
        """The column's durations, with null for its other cells. None if it holds dates instead."""
        if self.serials is None or not self.text[rows, place].str.contains(_EARLY).any():
            return None
        serials = self.serials[rows, place]
        days = serials.dt.total_milliseconds() / MILLISECONDS_A_DAY
        # Under a format such as h:mm or d hh:mm only the values tell, and whole days of 1900 may be dates.
        is_clock = (days < 367).all() and ((days < 1) | (days != days.floor())).any()
        if days.count() and (is_clock or self._is_elapsed(rows[days.arg_max() or 0], place)):
            return serials
        return None

    def without_day_zero(self, place: int, rows: pl.Series) -> pl.Series:
        """The column's text. A time of day among dates is spelled as one, and so is not taken for a date."""
        words = self.text[rows, place]
        if self.serials is None:
            return words
        return words.zip_with(self.serials[rows, place].is_null(), words.str.strip_prefix("1899-12-31 "))

    def _is_elapsed(self, row: int, place: int) -> bool:
        """Whether the cell has a format such as [h]:mm. The library says so only in a column's type."""
        above = self.book.load_sheet(self.sheet, header_row=None, skip_rows=0, dtypes="string").height
        skipped = row + above - self.text.height
        cell = self.book.load_sheet(self.sheet, header_row=None, skip_rows=skipped, n_rows=1).to_polars()
        return bool(cell.dtypes[place] == pl.Duration)


def on_day_zero(times: pl.Series) -> pl.Series:
    """As dates, so that `hour` can be taken of them."""
    return pl.select(datetime(1899, 12, 31) + pl.lit(times)).to_series()
