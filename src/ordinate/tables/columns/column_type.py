"""How a column is read, and the conversion of raw cells under such a reading."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

import polars as pl

from ordinate.tables.columns import spellings
from ordinate.tables.sources.marks import unmarked

Kind = Literal["number", "boolean", "date", "text"]

Need = Kind | Literal["any", "numeric", "label"]
"""What a column must be: one kind, anything, anything but text, or anything that keeps its values apart."""

EXACT_INTEGERS = 2.0**53
PACKED_DATE = "%Y%m%d"


@dataclass(frozen=True)
class ColumnType:
    kind: Kind
    spelling: str | None = None  # the decimal mark, or the order or pattern of a date; None is the plain form
    sign: str = ""
    order: tuple[str, ...] | None = None  # of an ordered category's levels
    declared: bool = False  # the source itself calls it a category
    note: str | None = None
    zone: str | None = None  # of a date that has one; its numbers are still days since 1970 in UTC


def label_of(value: float, kind: Kind) -> str:
    """A number as the name of a level."""
    if kind == "boolean":
        return str(bool(value))
    if kind == "date" and abs(value) < 700_000:
        return (datetime(1970, 1, 1) + timedelta(days=value)).isoformat(" ").removesuffix(" 00:00:00")
    return repr(value + 0.0).removesuffix(".0")


def kind_of(dtype: pl.DataType) -> Kind | None:
    """The kind of a column of this type. None for text, which may spell out any kind."""
    if dtype == pl.Boolean:
        return "boolean"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    return "number" if dtype.is_numeric() or dtype.is_temporal() else None


def as_text(raw: pl.Series) -> pl.Series:
    raw = unmarked(raw)
    if raw.dtype == pl.Duration:
        raw = spellings.in_days(raw)
    if raw.dtype.is_float():
        return raw.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return raw if raw.dtype == pl.String else raw.cast(pl.String)


def tidied(raw: pl.Series, na: Sequence[str]) -> pl.Series:
    cells = as_text(raw).str.strip_chars()
    return cells.set(cells.is_in(["", *na]).fill_null(False), None)


def parse(cells: pl.Series, reading: ColumnType) -> pl.Series:
    if reading.kind == "date":
        if reading.spelling == PACKED_DATE:  # a float's spelling will do, but not 2022131
            cells = cells.str.replace(r"^(\d{8})\.0+$", "$1").str.replace(r"^\d{0,7}(?:\D.*)?$", "")
        return spellings.dates(cells, reading.spelling)
    if reading.kind == "boolean":
        return spellings.booleans(cells).fill_null(cells.replace_strict({"1": 1.0, "0": 0.0}, default=None))
    return spellings.numbers(cells, reading.spelling, reading.sign)


def convert(raw: pl.Series, reading: ColumnType, na: Sequence[str]) -> pl.Series | None:
    """Return doubles or text, or None if some cell does not fit the reading."""
    if reading.kind == "text":
        return as_text(raw)
    is_spelled_date = reading.kind == "date" and reading.spelling and raw.dtype.is_numeric()
    if (kind := kind_of(raw.dtype)) and not is_spelled_date:
        if raw.dtype.is_temporal():
            values = spellings.in_days(raw)
        elif raw.dtype == pl.Decimal:  # through its digits, so that it is rounded once
            values = raw.cast(pl.String).cast(pl.Float64)
        else:
            values = raw if raw.dtype == pl.Float64 else raw.cast(pl.Float64)
        if (kind == "date") != (reading.kind == "date") and raw.null_count() < len(raw):
            return None
    else:
        cells = tidied(raw, na)
        values = parse(cells, reading)
        unread = values.null_count() > cells.null_count()
        if unread and not spellings.is_missing_word(cells.filter(values.is_null())).all():
            return None
    if na and reading.kind == "number":  # -999 stands for -999.0 too
        codes = pl.Series(na, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls().to_list()
        return values.set(values.is_in(codes).fill_null(False), None) if codes else values
    return values
