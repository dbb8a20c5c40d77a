"""Results as tables of text, and those tables as HTML: for notebooks, the report and exports."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

import polars as pl

from ordinate.model.score import Score, score_cells
from ordinate.model.summary import coefficient_cells, description, facts, shortened
from ordinate.text import counted, number, p_value, printable

if TYPE_CHECKING:
    from ordinate.model.diagnosis import Diagnosis
    from ordinate.model.model import Model
    from ordinate.model.models import Models

ALL_CLEAR = "No check found anything large enough to matter."
_NOTEBOOK_ROWS = 120
_TITLES = {
    "n": "Rows", "n_unpredicted": "Unpredicted", "rmse": "RMSE", "mae": "MAE", "r_squared": "R²",
    "df": "df", "df_resid": "Residual df", "std_error": "Std. error", "p_value": "p", "conf_low": "2.5%",
    "conf_high": "97.5%", "sum_sq": "Sum of squares", "mean_sq": "Mean square", "vif": "VIF",
    "vif_per_df": "VIF per df", "cooks_distance": "Cook's distance", "studentized_residual": "Studentised",
    "row": "Data row", "sigma": "σ",
}  # fmt: skip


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


def frame_grid(title: str, frame: pl.DataFrame, most: int = 1_000) -> Grid:
    def cell(name: str, value: Any) -> str:
        if isinstance(value, bool):
            return "yes" * value
        if isinstance(value, str) or name == "row":
            return shortened(str(value), 200)
        return p_value(value) if name == "p_value" else number(value)

    header = [_TITLES.get(n, n.replace("_", " ").capitalize().replace("rmse", "RMSE")) for n in frame.columns]
    rows = [[*map(cell, frame.columns, row)] for row in frame.head(most).iter_rows()]
    return Grid(title, header, rows, len(frame) - len(rows))


def _of_model(model: Model) -> Sheet:
    grids = [Grid("Coefficients", *coefficient_cells(model)), Grid("The fit", (), facts(model))]
    return Sheet(shortened(model.formula), description(model), grids, model.notes)


def _of_models(models: Models) -> Sheet:
    each = (
        f"{counted(len(models), 'level')} of {models.by}" if models.by else counted(len(models), "response")
    )
    statistics = models.statistics
    grids = [
        frame_grid("The models", statistics.drop("note")),
        frame_grid("Coefficients", models.coefficients.rename({"statistic": "t"})),
        frame_grid("Notes on single models", statistics.select(pl.nth(0), "note").drop_nulls()),
    ]
    formula = next(iter(models.values())).formula
    return Sheet(shortened(formula), f"One model for each of {each}.", grids, models.notes)


def _score_grids(scores: Mapping[str, Score]) -> list[Grid]:
    grids = [Grid("Errors", *score_cells(scores))]
    if originals := {name: score.original for name, score in scores.items() if score.original}:
        grids.append(Grid("Errors in original units", *score_cells(originals)))
    return grids


def _worst_grid(score: Score) -> Grid:
    return frame_grid("Worst rows", score.worst.head(5))


def _of_diagnosis(diagnosis: Diagnosis) -> Sheet:
    columns = "row", "residual", "studentized_residual", "leverage", "cooks_distance"
    grids = [
        Grid("Checks", *diagnosis._cells()),
        frame_grid("Most influential rows", diagnosis.influential.select(columns).head(5)),
    ]
    lead = "" if math.isnan(diagnosis.loo_rmse) else f"Leave-one-out RMSE {number(diagnosis.loo_rmse)}."
    return Sheet("", lead, grids, findings=diagnosis.findings or (ALL_CLEAR,))


def _of_evaluation(evaluation: Any) -> Sheet:
    scores = evaluation._titled_scores()
    frames = {
        "Candidates": evaluation.candidates,
        "Folds": evaluation.folds,
        "Learning curve": evaluation.curve,
    }
    grids = [
        *_score_grids(scores),
        *(frame_grid(title, frame) for title, frame in frames.items() if frame is not None),
        _worst_grid(list(scores.values())[-1]),
    ]
    return Sheet(shortened(evaluation.model.formula), evaluation.scheme, grids, evaluation.notes)


def sheet_of(result: Any) -> Sheet:
    """An Evaluation lives a layer above, so it is what remains when the other kinds are ruled out."""
    from ordinate.model.diagnosis import Diagnosis
    from ordinate.model.model import Model
    from ordinate.model.models import Models

    if isinstance(result, Model):
        return _of_model(result)
    if isinstance(result, Models):
        return _of_models(result)
    if isinstance(result, Score):
        return Sheet("", "", [*_score_grids({"Model": result}), _worst_grid(result)], result.notes)
    return _of_diagnosis(result) if isinstance(result, Diagnosis) else _of_evaluation(result)


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name}{attributes}>{escape(printable(text))}</{name}>" if text or name in ("td", "th") else ""


def grid_html(grid: Grid) -> str:
    if not grid.rows:
        return ""
    left = ' style="text-align:left"'
    head = "".join(_tag("th", text, ' scope="col"' + left * (j == 0)) for j, text in enumerate(grid.header))
    rows = [
        _tag("th", name, ' scope="row" style="text-align:left;font-weight:normal"')
        + "".join(
            _tag("td", text, (' class="prose"' * (" " in text)) if grid.header else left) for text in cells
        )
        for name, *cells in grid.rows
    ]
    return "".join(
        [
            "<table>" if grid.header else '<table class="facts">',
            _tag("caption", grid.title, ' style="caption-side:top;text-align:left;font-weight:bold"'),
            f"<thead><tr>{head}</tr></thead>" * bool(head),
            "<tbody>\n",
            *(f"<tr>{row}</tr>\n" for row in rows),
            "</tbody></table>",
            _tag("p", f"… and {counted(grid.left_out, 'more row')}." * bool(grid.left_out)),
        ]
    )


def _list(title: str, items: Iterable[str]) -> str:
    entries = "".join(_tag("li", item) for item in items)
    return f"<p>{_tag('strong', title)}</p><ul>{entries}</ul>" if entries else ""


def html_of(result: Any) -> str:
    """A Model, Models, Score, Diagnosis or Evaluation as a notebook shows it."""
    sheet = sheet_of(result)
    parts = [
        f"<p>{_tag('code', sheet.heading)}</p>" * bool(sheet.heading),
        _list("Findings", sheet.findings),
        _tag("p", sheet.lead),
        *(grid_html(grid.head(_NOTEBOOK_ROWS)) for grid in sheet.grids),
        _list("Notes", sheet.notes),
    ]
    # These classes keep MathJax 2 and 3 from typesetting a name such as $x_1$.
    return f'<div class="ordinate tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
