"""Parses numbers, dates and truth values as people write them. What does not parse becomes null."""

import re
from collections.abc import Sequence

import polars as pl

from ordinate.errors import OptionError
from ordinate.text import quoted

_EXCEL_ERRORS = ("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#calc!", "#spill!")
_NOT_AVAILABLE = ("na", "n/a", "n.a.", "<na>", "#n/a", "#na", "#n/a n/a")
_NULLS = ("nan", "-nan", "null", "none", "nil", "nat", "\\n")
_PLACEHOLDERS = (".", "..", "-", "--", "–", "—")
MISSING_WORDS = (*_NOT_AVAILABLE, *_NULLS, *_PLACEHOLDERS, *_EXCEL_ERRORS)
MICROSECONDS_A_DAY = 86_400_000_000
_SIGN = r"(?:US|CA|AU|R|A|C)?\p{Sc}|%|\b(?:USD|EUR|GBP|CHF|JPY)\b"
_LOOKALIKES = dict(zip("−－０１２３４５６７８９．，", "--0123456789.,"))
_GAP = r"[ \u{a0}\u{202f}\u{2009}]"


def is_missing_word(cells: pl.Series) -> pl.Series:
    return cells.str.to_lowercase().is_in(MISSING_WORDS)


def may_mean_missing(cell: str) -> bool:
    """Whether it holds no value. To call `<0.5` missing would drop rows that are unlike the rest."""
    is_blank_date = re.fullmatch(r"([09])\1+([-/.])\1+\2\1+[ T:0]*", cell)
    return bool(is_blank_date) or not (
        any(map(str.isnumeric, cell)) or re.match("[<>≤≥].|(?i:yes|no)$", cell)
    )


def signs(cells: pl.Series) -> pl.Series:
    """The currency or percent sign of each cell, or an empty text."""
    return cells.str.extract(f"({_SIGN})").fill_null("")


def numbers(cells: pl.Series, decimal: str | None, sign: str = "") -> pl.Series:
    """Parse plain numbers or, given the decimal mark, ones with thousands marks and the column's sign.

    `12%` is 12. A cell may lack a currency sign, but not a percent sign, which could hide a factor of 100.
    """
    plain = cells.cast(pl.Float64, strict=False)
    if decimal is None or (decimal == "." and sign != "%" and plain.null_count() == cells.null_count()):
        return plain
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    bare = cells.str.replace(f"{_GAP}?(?:{_SIGN}){_GAP}?", "").str.replace_many(_LOOKALIKES)
    bare = bare.str.replace(r"^\((.*)\)$", "-$1").str.replace(r"^(.*\d[.,]\d+)-$", "-$1")
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:(?:{group}|{_GAP}|['’])\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
    shaped = bare.str.contains(
        rf"^[+-]?(?:(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d+)?|(?i:inf|infinity))$"
    )
    digits = bare.str.replace_all(f"{group}|{_GAP}|['’]", "").str.replace(",", ".", literal=True)
    signed = signs(cells).is_in([sign] if sign == "%" else [sign, ""])
    return digits.cast(pl.Float64, strict=False).set(~(shaped & signed).fill_null(False), None)


def booleans(cells: pl.Series) -> pl.Series:
    truths = {"true": 1.0, "false": 0.0}
    return cells.str.to_lowercase().replace_strict(truths, default=None, return_dtype=pl.Float64)


DATE_SHAPE = (
    r"^(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ]\p{L}{3,9}[- ,]+\d{2,4}|\p{L}{3,9} \d{1,2},? \d{4})"
)
_YEAR_FIRST = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d")
_PLAIN_DATES = (*_YEAR_FIRST, "%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%B %d, %Y", "%B %d %Y")
DAY_FIRST, MONTH_FIRST = "day first", "month first"
_DATES: dict[str | None, Sequence[str]] = {
    order: (*_PLAIN_DATES, *(mark.join([*fields, year]) for year in ("%Y", "%y") for mark in "/.-"))
    for order, fields in {DAY_FIRST: ("%d", "%m"), MONTH_FIRST: ("%m", "%d")}.items()
}
_DATES[None] = _PLAIN_DATES
_TIMES = (" %H:%M:%S%.f", " %H:%M", " %H:%M:%S%.f%#z", " %H:%M%#z", " %I:%M:%S %p", " %I:%M %p")


PERIODS = "weeks, months or quarters"


def _first_days(cells: pl.Series) -> pl.Series:
    """Spell out the day on which each of 2024-01, 2024M01, Jan 2024, 2024 Q1, Q1 2024 or 2024-W05 starts."""
    weeks = cells.str.extract(r"^(\d{4}[- ]?[Ww]\d\d?)$").str.replace(r"\D+", "-") + "-1"
    cells = weeks.str.to_date("%G-%V-%u", strict=False).cast(pl.String).fill_null(cells)
    cells = cells.str.replace(r"^([Qq][1-4]|\p{L}{3,9})[- /]?(\d{4})$", "$2 $1")
    for quarter in range(4):
        cells = cells.str.replace(rf"^(\d{{4}})[- :/]?[Qq]{quarter + 1}$", f"${{1}}-{3 * quarter + 1}")
    cells = cells.str.replace(r"^(\d{4})(?:[-/]|[- ]?[Mm])(\d\d?)$", "$1-$2-01")
    return cells.str.replace(r"^(\d{4})[- ](\p{L}{3,9})$", "1 $2 $1")


def dates(cells: pl.Series, spelling: str | None) -> pl.Series:
    """Parse into days since 1970, by a `strftime` pattern or in the usual spellings of an order."""
    if spelling == PERIODS:
        return dates(_first_days(cells), None)
    patterns = [spelling or ""]
    if spelling in _DATES or not re.search("%[HIRTXcs+]", spelling or ""):  # any time may follow the day
        times: tuple[str, ...] = ("",)
        if cells.str.contains(":", literal=True).any():
            cells = cells.str.replace(r"(\d)(?:T|, )(\d\d?:)", "$1 $2").str.replace(r"(?:Z| UTC)$", "")
            times = ("", *_TIMES)
        patterns = [day + time for day in _DATES.get(spelling, patterns) for time in times]
    days = pl.Series([None], dtype=pl.Float64).new_from_index(0, len(cells))
    for pattern in patterns:
        left = (days.is_null() & cells.is_not_null()).arg_true()
        if left.is_empty():
            break
        try:
            parsed = cells.gather(left).str.to_datetime(pattern, time_unit="us", strict=False)
        except pl.exceptions.PolarsError:
            advice = "Write it like %d/%m/%Y."
            raise OptionError(f"--date-format {quoted(pattern)} is not usable. {advice}") from None
        # The library takes the 20 of 03/04/20 for a whole year.
        early = (parsed.dt.year() < 1000).fill_null(False)
        days = days.scatter(left, in_days(parsed).set(early, None))
    return days


def in_days(times: pl.Series) -> pl.Series:
    """Dates, times and durations as days. True division keeps a midnight a whole number."""
    if times.dtype == pl.Date:
        return times.cast(pl.Int32).cast(pl.Float64)
    ticks = {"ms": 1e-3, "us": 1, "ns": 1e3}[getattr(times.dtype, "time_unit", "ns")] * MICROSECONDS_A_DAY
    return pl.Series(times.to_physical().cast(pl.Float64).to_numpy() / ticks, nan_to_null=True)
