"""A table of tests or answers, printed as the summary is."""

from typing import Literal

import polars as pl

from ordinate.design.inverse import inverse_of
from ordinate.fitted.fit import Fit
from ordinate.fitted.links import LogLink
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.model.text.blocks import Block, Heading, TextTable, frame_table
from ordinate.model.text.terminal import narrowed
from ordinate.text import listed, number

Holds = Literal["means", "changes", "sizes"] | None


def answer_blocks(
    table: pl.DataFrame, model: Model | Models | None = None, caption: str = "", holds: Holds = None
) -> list[Block]:
    """`holds` says what the figures are, so that they can also be given in plainer terms."""
    each = list(model.values()) if isinstance(model, Models) else [model] if model else []
    formulas = list(dict.fromkeys(one.formula for one in each))
    errors = list(dict.fromkeys(one._fit.robust.label for one in each if one._fit.robust))
    if errors and {"std_error", "p_value"} & set(table.columns):
        caption = f"{caption} Errors: {listed(errors, 2)}."
    if holds == "means":  # nobody asks whether a mean is zero
        table = table.drop("statistic", "p_value")
    if holds and len(formulas) == 1:
        table = table.hstack(_in_plain_terms(table, each[0]._fit, holds))
    return [Heading(formulas, caption.strip()), _text_table(table)]


def _text_table(table: pl.DataFrame) -> TextTable:
    figures = [name for name in ("estimate", "importance") if name in table.columns]
    labels = table.columns.index(figures[0]) if figures else 1
    table = table.select(column for column in table if column.null_count() < len(table) or not len(table))
    if "statistic" in table.columns:
        table = table.rename({"statistic": "t" if "std_error" in table.columns else "F"})
    shown = frame_table("", table, len(table))
    rows = [["" if cell == "–" else cell for cell in row] for row in shown.rows]
    shown = TextTable("", shown.header, rows, name_columns=labels)
    if "t" in table.columns:  # p says what t does, and names need the room
        shown = narrowed(shown, table.columns.index("t"))
    if not labels:  # a single slope has nothing to tell it from
        return TextTable("", ["", *shown.header], [["Average", *row] for row in shown.rows])
    return shown


def _in_plain_terms(table: pl.DataFrame, fit: Fit, holds: Holds) -> list[pl.Series]:
    """Means in the response's own units; and for a logged response, sizes and changes as percentages."""
    link, undo = fit.link, inverse_of(fit.design)
    if holds == "means" and undo:
        return [pl.Series("Original units", undo(table["estimate"].to_numpy()), nan_to_null=True)]
    if holds == "sizes" and isinstance(link, LogLink):
        return [pl.Series("Typical change", [link.size(v) for v in table["importance"]], pl.String)]
    if holds == "changes" and isinstance(link, LogLink):
        shares = [None if value is None else link.percentage(value) for value in table["estimate"]]
        changes = [s if s is None else f"{'+' if s > 0 else ''}{number(s, 3)}%" for s in shares]
        return [pl.Series("Change", changes, pl.String)]
    return []
