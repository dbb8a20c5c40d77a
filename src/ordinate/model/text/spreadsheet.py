"""Keeps a spreadsheet from running the text of a CSV: an apostrophe goes before what starts a formula."""

import re

import polars as pl

from ordinate.errors import warn
from ordinate.text import counted

_FORMULA = r"^(?:[\s\x00-\x1f\ufeff]*[=+@-]|[\t\r])"
_DIGITS = r"(?:[0-9]+(?:[.,][0-9]+)*\.?|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?"
_NUMBER = rf"(?i)^\s*[+-]?(?:[$€£]?{_DIGITS} ?[%€]?|inf|infinity)\s*$"


def is_formula(text: str) -> bool:
    return bool(re.match(_FORMULA, text)) and not re.match(_NUMBER, text)


def without_formulas(frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """`is_formula` for whole columns. Returns the cells to write, and how many were changed."""
    changed = 0
    for column in frame:
        if column.dtype not in (pl.String, pl.Categorical, pl.Enum) or column.null_count() == len(column):
            continue
        cells = column.cast(pl.String)
        # Comparisons rule out what starts with an ASCII letter or digit, four times as fast as the pattern.
        places = ((cells < "0") | ((cells >= "=") & (cells < "A")) | (cells > "~")).arg_true()
        places = places.filter(~cells[places].str.contains(_NUMBER))
        places = places.filter(cells[places].str.contains(_FORMULA))
        if len(places):
            frame = frame.with_columns(cells.clone().scatter(places, "'" + cells[places]))
            changed += len(places)
    return frame, changed


def warn_of_formulas(changed: int) -> None:
    if changed:
        warn(
            f"{counted(changed, 'cell')} would start a formula in a spreadsheet, "
            "and got an apostrophe in front. Excel and Parquet files keep text as it is."
        )
