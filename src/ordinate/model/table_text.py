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
    base = log_base(fit.design) if fit else None
    if fit and base and "importance" in table.columns:
        table = table.with_columns(
            pl.Series("Typical change", [as_size(fit.design, v) for v in table["importance"]])
        )
    if base and are_changes:
        shares = [None if value is None else percentage(value, base) for value in table["estimate"]]
        table = table.with_columns(
            pl.Series(
                "Change",
                [s if s is None else f"{'+' if s > 0 else ''}{number(s, 3)}%" for s in shares],
                pl.String,
            )
        )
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
    return [*lines, ("", ""), *grid(header, rows)] if lines else grid(header, rows)
