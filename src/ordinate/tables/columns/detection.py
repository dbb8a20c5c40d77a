"""Settles a column's reading: by its type, by its first cells, or by later ones where those leave doubt."""

from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from ordinate.errors import DataError
from ordinate.tables.columns.column_type import ColumnType, Need, kind_of
from ordinate.tables.columns.text_evidence import Ambiguous, Decision, cells_of
from ordinate.tables.sources.marks import facts_of
from ordinate.tables.sources.reader import Reader
from ordinate.tables.sources.source import Source
from ordinate.text import quoted


def by_type(name: str, need: Need, dtype: pl.DataType, where: str) -> ColumnType | None:
    """The reading, if the cells need not be looked at."""
    dtype, facts = facts_of(dtype)
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
        raise DataError(f"{where}, column {quoted(name)}: its type is {dtype}. Give numbers, dates or text.")
    if dtype in (pl.Enum, pl.Categorical) and need in ("any", "label", "text"):
        order = tuple(level.strip() for level in dtype.categories) if isinstance(dtype, pl.Enum) else None
        is_noted = "note" in facts and need != "text"  # a saved model asks for text, and has its order
        note = f"Column {quoted(name)} {facts['note']}" if is_noted else None
        return ColumnType("text", order=order, declared=True, note=note)
    if need == "text":
        return ColumnType("text")
    kind = kind_of(dtype)
    if kind and (need in ("any", "label", "numeric") or (kind == "date") == (need == "date")):
        return ColumnType(kind, zone=facts.get("zone") or getattr(dtype, "time_zone", None))
    return None


def is_plainly_numeric(cells: pl.Series, need: Need, reader: Reader, source: Source) -> bool:
    """Whether these are plain numbers as a program writes them, so that no other reading need be tried."""
    if reader.separator != "," or need == "date" or source.decimal or source.date_format:
        return False
    if cells.is_empty() or cells.cast(pl.Float64, strict=False).null_count():
        return False
    if cells.str.contains(r"^[+-]?\d{1,15}$").all():
        return True
    return not cells.str.contains(r"^[+-]?(?:\d+|[1-9]\d{0,2}\.\d{3})$").all()


def by_cells(decision: Decision, evidence: pl.DataFrame, everywhere: Sequence[Reader]) -> ColumnType:
    """The reading that the cells call for. If two fit, search `everywhere` for a cell that rules one out."""
    try:
        return decision.reading(evidence)
    except Ambiguous:
        for other in everywhere:
            row = 0
            for frame in other.frames([other.required(decision.column)], ()):
                later = cells_of(frame.to_series(), decision.source, other.name, row)
                with suppress(Ambiguous):
                    return decision.reading(pl.concat([evidence, later]))
                row += frame.height
        raise
