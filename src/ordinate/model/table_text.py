"""A table of tests or answers, printed as the summary is."""

import polars as pl

from ordinate.design.percentages import as_size, log_base, percentage
from ordinate.inference.fit import Fit
from ordinate.model.markup import frame_grid
from ordinate.model.printing import WIDTH, Line, grid, shortened, wrapped
from ordinate.text import number


def table_lines(
    table: pl.DataFrame, fit: Fit | None = None, caption: str = "", are_changes: bool = False
) -> list[Line]:
    """With `are_changes`, the estimates of a logged response are also given as percentages."""
    labels = table.columns.index("estimate") if "estimate" in table.columns else 1
    if fit:
        table = _in_plain_terms(table, fit, are_changes)
    table = table.select(column for column in table if column.null_count() < len(table) or not len(table))
    if "statistic" in table.columns:
        table = table.rename({"statistic": "t" if "std_error" in table.columns else "F"})
    shown = frame_grid("", table, len(table))
    header, rows = list(shown.header), [["" if cell == "–" else cell for cell in row] for row in shown.rows]
    if "t" in table.columns and sum(max(map(len, column)) + 2 for column in zip(header, *rows)) > WIDTH + 2:
        place = table.columns.index("t")  # p says what t does, and names need the room
        header, *rows = ([*row[:place], *row[place + 1 :]] for row in (header, *rows))
    lines = wrapped(shortened(fit.design.formula.text), "bold", later="    ") if fit else []
    if fit and fit.robust and {"std_error", "p_value"} & set(table.columns):
        caption = f"{caption} Errors: {fit.robust.label}."
    lines += wrapped(caption.strip())
    return [*lines, *([("", "")] if lines else []), *grid(header, rows, labels)]


def _in_plain_terms(table: pl.DataFrame, fit: Fit, are_changes: bool) -> pl.DataFrame:
    """For a logged response, sizes and changes are also given as percentages."""
    base = log_base(fit.design)
    if base and table.columns == ["term", "importance"]:
        sizes = [as_size(fit.design, value) for value in table["importance"]]
        return table.with_columns(pl.Series("Typical change", sizes, pl.String))
    if base and are_changes:
        shares = [None if value is None else percentage(value, base) for value in table["estimate"]]
        changes = [s if s is None else f"{'+' if s > 0 else ''}{number(s, 3)}%" for s in shares]
        return table.with_columns(pl.Series("Change", changes, pl.String))
    return table
