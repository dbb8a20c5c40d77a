"""Results as tables of text, and those tables as HTML: for notebooks, the report and exports."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import polars as pl

from ordinate.model.printing import Line, plain, shortened
from ordinate.text import counted, number, p_value, printable

_NOTEBOOK_ROWS = 120
_PLAIN = (
    "term estimate contrast importance hypothesis formula fold chosen unpredicted validation_rmse train_rmse "
    "training_rows folds_chosen_in actual prediction error share_of_squared_error residual leverage group "
    "response rank note f pinball_loss validation_pinball_loss share_below"
)
_TITLES = {
    "rss": "Residual SS",
    "n": "Rows",
    "n_unpredicted": "Unpredicted",
    "rmse": "RMSE",
    "mae": "MAE",
    "r_squared": "R²",
    "df": "df",
    "df_resid": "Residual df",
    "std_error": "Std. error",
    "p_value": "p",
    "conf_low": "2.5%",
    "conf_high": "97.5%",
    "sum_sq": "Sum of squares",
    "mean_sq": "Mean square",
    "vif": "VIF",
    "vif_per_df": "VIF per df",
    "cooks_distance": "Cook's distance",
    "studentized_residual": "Studentised",
    "row": "Data row",
    "sigma": "σ",
}


@dataclass(frozen=True)
class Grid:
    """A table of text. Without a header it is a list of labelled facts."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left_out: int = 0  # further rows

    def head(self, most: int) -> Grid:
        return Grid(self.title, self.header, self.rows[:most], self.left_out + max(len(self.rows) - most, 0))


@dataclass(frozen=True)
class Sheet:
    """All that there is to say about a result, short of pictures."""

    heading: str
    lead: str
    grids: Sequence[Grid]
    notes: Sequence[str] = ()
    findings: Sequence[str] = ()


def _title(name: str) -> str:
    """Only our own names are dressed up. A user's column keeps its spelling."""
    return _TITLES.get(name) or (
        name.replace("_", " ").capitalize().replace("rmse", "RMSE") if name in _PLAIN.split() else name
    )


def frame_grid(title: str, frame: pl.DataFrame, most: int = 1_000) -> Grid:
    def cell(name: str, value: Any) -> str:
        if isinstance(value, bool):
            return "yes" if value else ""
        if isinstance(value, str) or name == "row":
            return shortened(str(value), 200)
        return p_value(value) if name == "p_value" else number(value)

    header = [_title(n) for n in frame.columns]
    rows = [[*map(cell, frame.columns, row)] for row in frame.head(most).iter_rows()]
    return Grid(title, header, rows, len(frame) - len(rows))


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name}{attributes}>{escape(printable(text))}</{name}>" if text or name in ("td", "th") else ""


def grid_html(grid: Grid) -> str:
    if not grid.rows:
        return ""
    left = ' style="text-align:left"'
    parts = ["<table>" if grid.header else '<table class="facts">']
    parts.append(_tag("caption", grid.title, ' style="caption-side:top;text-align:left;font-weight:bold"'))
    if grid.header:
        first, *others = grid.header
        head = _tag("th", first, f' scope="col"{left}') + "".join(
            _tag("th", text, ' scope="col"') for text in others
        )
        parts.append(f"<thead><tr>{head}</tr></thead>")

    def cell(text: str) -> str:
        if not grid.header:
            return _tag("td", text, left)
        return _tag("td", text, ' class="prose"' if " " in text else "")

    parts.append("<tbody>\n")
    for name, *cells in grid.rows:
        label = _tag("th", name, ' scope="row" style="text-align:left;font-weight:normal"')
        parts.append(f"<tr>{label}{''.join(map(cell, cells))}</tr>\n")
    parts.append("</tbody></table>")
    if grid.left_out:
        parts.append(_tag("p", f"… and {counted(grid.left_out, 'more row')}."))
    return "".join(parts)


def _list(title: str, items: Iterable[str]) -> str:
    entries = "".join(_tag("li", item) for item in items)
    return f"<p>{_tag('strong', title)}</p><ul>{entries}</ul>" if entries else ""


def _sheet_html(sheet: Sheet) -> str:
    parts = [
        f"<p>{_tag('code', sheet.heading)}</p>" if sheet.heading else "",
        _list("Findings", sheet.findings),
        _tag("p", sheet.lead),
        *(grid_html(grid.head(_NOTEBOOK_ROWS)) for grid in sheet.grids),
        _list("Notes", sheet.notes),
    ]
    # These classes keep MathJax 2 and 3 from typesetting a name such as $x_1$.
    return f'<div class="ordinate tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Shown:
    """A result that prints as text and shows in a notebook as HTML."""

    def _lines(self) -> list[Line]:
        raise NotImplementedError

    def _sheet(self) -> Sheet:
        raise NotImplementedError

    def __repr__(self) -> str:
        return plain(self._lines())

    def _repr_html_(self) -> str:
        return _sheet_html(self._sheet())
