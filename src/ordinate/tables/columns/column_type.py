"""How a column is read, and the conversion of raw cells under such a reading."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

import polars as pl

from ordinate.tables.columns import spellings
from ordinate.tables.columns.padding import Padding
from ordinate.tables.sources.marks import unmarked
from ordinate.tables.sources.series import without_missing_codes

Kind = Literal["number", "boolean", "date", "text"]

EXACT_INTEGERS = 2.0**53
PACKED_DATE, TIME_OF_DAY = "%Y%m%d", "%H:%M"
NO_PACKED_DATE = ("0", "00000000", "99999999")


@dataclass(frozen=True)
class ColumnType:
    kind: Kind
    spelling: str | None = None  # the decimal mark, or the order or pattern of a date; None is the plain form
    sign: str = ""
    order: tuple[str, ...] | None = None  # of an ordered category's levels
    declared: bool = False  # the source itself calls it a category
    note: str | None = None
    zone: str | None = None  # of a date that has one; its numbers are still days since 1970 in UTC
    own_clock: bool = False  # each time has its own offset, and the zone serves only those that have lost it
    utc_is_lost: bool = False  # text in UTC has lost its offset too, as training had another clock
    padding: Padding | None = None  # of labels that the source has as text, and that are all numbers
    is_surveyed: bool = False  # whether all those labels were searched for twins, such as 1.1 and 1.10
    is_lacking: bool = False  # the table has no such column, and serves it as missing in every row


PlainNeed = Kind | Literal["any", "numeric", "label"]
"""What a column must be: one kind, anything, anything but text, or anything that keeps its values apart."""

Need = PlainNeed | ColumnType
"""A later table may be given a reading from training, whose clock and padding then hold."""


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


def for_model(raw: pl.Series, need: Need) -> pl.Series:
    """A later table's blanks among packed dates become missing, and its times of day serve for an hour."""
    spelling = need.spelling if isinstance(need, ColumnType) else None
    if spelling == PACKED_DATE and (raw.dtype.is_numeric() or raw.dtype == pl.String):
        is_blank = tidied(raw, ()).str.strip_suffix(".0").is_in(NO_PACKED_DATE)
        return raw.set(is_blank.fill_null(False), None)
    if spelling == TIME_OF_DAY and raw.dtype == pl.Time:
        return (raw.to_physical() // 1000).cast(pl.Datetime("us"))
    return raw


def numerals(raw: pl.Series, reading: ColumnType) -> pl.Series:
    """Numbers as they are written, but with a point for the decimal mark."""
    cells = as_text(raw).str.strip_chars()
    return cells.str.replace_many({",": ".", ".": ","}) if reading.spelling == "," else cells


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
        return _labels(raw, reading, reading.padding, na) if reading.padding else as_text(raw)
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
    elif (plain := _plain_numbers(raw, reading)) is not None:
        values = plain
    else:
        cells = tidied(raw, na)
        values = parse(cells, reading)
        unread = values.null_count() > cells.null_count()
        if unread and not spellings.is_missing_word(cells.filter(values.is_null())).all():
            return None
    return without_missing_codes(values, na) if na and reading.kind == "number" else values


def _plain_numbers(raw: pl.Series, reading: ColumnType) -> pl.Series | None:
    """Labels come as text, to show their zeros. Most need no tidying, which would double the work."""
    if not reading.padding or reading.spelling or raw.dtype != pl.String:
        return None
    values = raw.cast(pl.Float64, strict=False)
    return values if values.count() == raw.count() else None


def _labels(raw: pl.Series, reading: ColumnType, padding: Padding, na: Sequence[str]) -> pl.Series | None:
    """Each number's label, which is its own spelling if that makes it a name."""
    values = convert(raw, replace(reading, kind="number"), na)
    if values is None:
        return None
    values, is_typed = values.fill_nan(None), kind_of(raw.dtype) is not None
    labels = {value: label_of(value, "number") for value in values.drop_nulls().unique()}
    labels |= {float(name): name for name in padding.lone if is_typed}
    found = values.replace_strict(labels, default=None, return_dtype=pl.String)
    if is_typed:
        return found
    cells = numerals(raw, reading)
    return cells.zip_with(padding.are_names(cells) & values.is_not_null(), found)
