"""Stata and SPSS hold a date as a number, and only its display format says what that number counts."""

import re
from collections.abc import Callable
from datetime import date
from functools import partial

import numpy as np
import polars as pl

Conversion = Callable[[pl.Series], pl.Series]

_DAY = 86_400  # seconds
_STATA_EPOCH, _SPSS_EPOCH = -3_653, -141_428  # 1 January 1960 and 14 October 1582, in days since 1970
_STATA = re.compile(r"%-?(?:t([dcCwmqh])|d)(.*)")
_CLOCK_ONLY = re.compile(r"(?:[Hh][Hh]|[Mm]M|mm|SS|ss?|[AaPp]\.?[Mm]\.?|!.|[^A-Za-z])+")
# A leap second came just before 1 July of each of the first years, and 1 January of each of the others.
_LEAP_JULY = (1972, 1981, 1982, 1983, 1985, 1992, 1993, 1994, 1997, 2012, 2015)
_LEAP_JANUARY = (*range(1973, 1981), 1988, 1990, 1991, 1996, 1999, 2006, 2009, 2017)


def of_spss(display: str) -> Conversion | None:
    """Every such format counts seconds. `WKDAY` and `MONTH` are plain numbers."""
    name = display.upper().rstrip("0123456789.")
    if name in ("TIME", "DTIME", "MTIME"):
        return _duration
    if name in ("DATETIME", "YMDHMS"):
        return lambda seconds: _instant(seconds, _SPSS_EPOCH)
    if name in ("DATE", "ADATE", "EDATE", "JDATE", "SDATE", "QYR", "MOYR", "WKYR"):
        return lambda seconds: _date(seconds // _DAY + _SPSS_EPOCH)
    return None


def of_stata(display: str) -> Conversion | None:
    """A week, month, quarter or half is the date on which it starts. A year is its own number."""
    if not (found := _STATA.fullmatch(display)):
        return None
    unit = found[1] or "d"
    if unit in "cC":
        return partial(_of_clock, leaps=unit == "C", shows_no_day=bool(_CLOCK_ONLY.fullmatch(found[2])))
    if unit == "d":
        return lambda days: _date(days + _STATA_EPOCH)
    if unit == "w":  # each year has 52, of which the last is longer
        return lambda weeks: _date(_month_start(weeks // 52 * 12) + weeks.floor() % 52 * 7)
    return lambda periods: _date(_month_start(periods.floor() * {"m": 1, "q": 3, "h": 6}[unit]))


def is_stata_year(display: str) -> bool:
    return display.startswith(("%ty", "%-ty"))


def year_start(years: pl.Series) -> pl.Series:
    return _date(_month_start((years.cast(pl.Float64).floor() - 1960) * 12))


def _month_start(since_1960: pl.Series) -> pl.Series:
    months = (since_1960 - 120).cast(pl.Int32, strict=False)
    days = months.fill_null(0).to_numpy().astype("M8[M]").astype("M8[D]").astype(np.float64)
    return pl.Series(days).set(months.is_null(), None)


def _date(days: pl.Series) -> pl.Series:
    return days.floor().cast(pl.Int32, strict=False).cast(pl.Date)


def _duration(seconds: pl.Series) -> pl.Series:
    whole = seconds.floor()  # apart, since a double cannot count the microseconds of centuries
    parts = whole, (seconds - whole) * 1e6
    whole_ticks, rest = (part.round().cast(pl.Int64, strict=False) for part in parts)
    return (whole_ticks * 1_000_000 + rest).cast(pl.Duration("us"))


def _instant(seconds: pl.Series, epoch: int) -> pl.Series:
    return (_duration(seconds).to_physical() + epoch * _DAY * 1_000_000).cast(pl.Datetime("us"))


def _of_clock(milliseconds: pl.Series, leaps: bool, shows_no_day: bool) -> pl.Series:
    """What shows no day, and lies within ten years of zero, is a time of day or a duration."""
    seconds = milliseconds / 1000
    if shows_no_day and (seconds.abs() < 3_653 * _DAY).all():
        return _duration(seconds)
    if leaps:
        days = sorted([*(date(y, 7, 1) for y in _LEAP_JULY), *(date(y, 1, 1) for y in _LEAP_JANUARY)])
        starts = [(day - date(1960, 1, 1)).days * _DAY + earlier for earlier, day in enumerate(days)]
        seconds = seconds - pl.Series(np.searchsorted(starts, seconds.to_numpy(), side="right"))
    return _instant(seconds, _STATA_EPOCH)
