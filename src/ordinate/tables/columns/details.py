"""What a reading keeps of a cell besides its value: the zeros that pad a label, and a time's offset."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from ordinate.errors import DataError
from ordinate.tables.columns import clocks
from ordinate.tables.columns.column_type import ColumnType, Need, kind_of, numerals, parse
from ordinate.tables.columns.padding import Padding
from ordinate.text import listed, quoted

_SPELL_ALIKE = "Spell them alike if they are one level, or else fit again on all the rows."
Survey = Callable[[], list[pl.Series]]
"""Reads a whole column, and gives the distinct cells of each source."""


def with_details(
    reading: ColumnType, need: Need, cells: pl.Series | None, where: str, survey: Survey
) -> ColumnType:
    """Complete a reading from the distinct cells seen so far. A typed column has none."""
    if isinstance(need, ColumnType):
        padding = need.padding if need.kind == "number" else None
        if padding and cells is not None and not padding.fits(numerals(cells, reading)).all():
            return _like_untwinned(need, reading, survey(), where)
        return _like(need, reading, cells, where)
    if cells is None:
        return reading
    if reading.kind == "number" and need == "label":
        return _with_padding(reading, numerals(cells, reading), where, survey)
    if reading.kind == "date" and (seconds := clocks.offsets(cells, reading.spelling)).abs().sum():
        return replace(reading, zone=clocks.zone_of(parse(cells, reading), seconds), own_clock=True)
    return reading


def details_hold(reading: ColumnType, need: Need, raw: pl.Series, values: pl.Series, where: str) -> bool:
    """Whether later cells, which have been converted to `values`, leave the details as they are."""
    if kind_of(raw.dtype) or reading.is_surveyed or (reading.padding == Padding() and _are_counts(raw)):
        return True
    if reading.padding and isinstance(need, ColumnType) and need.kind == "text":
        return _like(need, reading, raw, where).kind == reading.kind
    if reading.padding and reading.kind == "number":
        return bool(reading.padding.fits(numerals(raw, reading)).all())
    if reading.kind == "date" and not isinstance(need, ColumnType):
        is_declared = reading.zone and not reading.own_clock
        return bool(is_declared) or clocks.agree(reading.zone, values, clocks.offsets(raw, reading.spelling))
    return True


def _are_counts(raw: pl.Series) -> bool:
    """Whether these are bare whole numbers, as most labels are. It takes a third of the time of a pattern."""
    if raw.dtype != pl.String or raw.cast(pl.UInt64, strict=False).count() < raw.count():
        return False
    return raw.str.starts_with("0").sum() == (raw == "0").sum()


def _with_padding(reading: ColumnType, cells: pl.Series, where: str, survey: Survey) -> ColumnType:
    """Only labels that no one padding fits can be twins, so only they cost a survey."""
    if not (padding := Padding.of(cells)).is_mixed:
        return replace(reading, padding=padding, note=_one_level(cells, where))
    sources = [numerals(each, reading) for each in survey()]
    cells, reading = _united(sources), replace(reading, is_surveyed=True)
    if not any(map(Padding.has_twins, sources)):
        return replace(reading, padding=Padding(is_mixed=True), note=_one_level(cells, where))
    padding = Padding.of(cells)
    note = _one_level(cells.filter(~padding.are_names(cells)), where)
    within = pl.concat([values.filter(values.is_duplicated()) for values in map(_values, sources)])
    if twins := _twins(cells.filter(~_values(cells).is_in(within.implode()))):
        note = (
            f"{where}: {twins} are in different files, but are two levels, since one file tells labels "
            "apart by their zeros. Spell them alike if they are one."
        )
    return replace(reading, kind="text", padding=padding, note=note)


def _like_untwinned(
    trained: ColumnType, reading: ColumnType, sources: list[pl.Series], where: str
) -> ColumnType:
    """For a model without twins, a later table's labels are their values, unless it has twins itself."""
    reading, spelled = replace(reading, is_surveyed=True), [numerals(each, reading) for each in sources]
    if (twinned := next(filter(Padding.has_twins, spelled), None)) is None:
        note = _one_level(_united(spelled), where) if len(sources) > 1 else None
        return replace(reading, padding=trained.padding, note=note or reading.note)
    if trained.padding and trained.padding.is_mixed:
        problem = f"{_twins(twinned)} are equal as numbers, and the model knows its levels only by value."
        raise DataError(f"{where}: {problem} {_SPELL_ALIKE}")
    return _like(trained, reading, _united(sources), where)


def _like(trained: ColumnType, reading: ColumnType, cells: pl.Series | None, where: str) -> ColumnType:
    """The reading of a later table, whose labels and clocks must be those of training."""
    padding = trained.padding
    if padding is None:
        return replace(reading, own_clock=trained.own_clock, utc_is_lost=trained.utc_is_lost)
    kind, note = "text" if trained.kind == "text" else reading.kind, reading.note
    if cells is None and kind == "text":
        note = f"{where} holds numbers, which cannot tell such labels as 1.1 and 1.10 apart. Give it as text."
    elif cells is not None and not padding.fits(cells := numerals(cells, reading)).all():
        cells = cells.drop_nulls().unique(maintain_order=True)
        names, bare = padding.are_names(cells), ~padding.fits(cells) & ~padding.are_names(cells)
        if bare.any():
            note = f"{where}: {quoted(cells.filter(bare)[0])} is taken for the model's level of that value."
            if twins := _twins(cells.filter(~names).str.replace(r"\.0+$", "").unique(maintain_order=True)):
                raise DataError(f"{where}: {twins} are both the model's level of that value. {_SPELL_ALIKE}")
        if names.any() and trained.kind != "text":
            kind, name = "text", quoted(cells.filter(names)[0])
            note = f"{where}: {name} is padded unlike the model's levels, so it is a level of its own."
    return replace(reading, kind=kind, padding=padding, note=note)


def _united(sources: list[pl.Series]) -> pl.Series:
    return pl.concat(sources).unique(maintain_order=True)


def _values(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.Float64, strict=False)


def _one_level(cells: pl.Series, where: str) -> str | None:
    advice = "If they are two, give one of them another name."
    return f"{where}: {twins} are taken for one level. {advice}" if (twins := _twins(cells)) else None


def _twins(cells: pl.Series) -> str:
    """The first of these distinct cells that are equal as numbers, for a message."""
    values = _values(cells)
    repeated = values.filter(values.is_duplicated()).drop_nulls().drop_nans()
    return listed(map(quoted, cells.filter(values == repeated[0]))) if len(repeated) else ""
