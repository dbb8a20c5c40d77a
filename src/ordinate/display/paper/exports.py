"""Coefficients and other answers as text for papers and for other programs."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import polars as pl

from ordinate.arguments import checked
from ordinate.display.alignment import headed
from ordinate.display.paper import answer_columns, answers, coefficients
from ordinate.display.paper.choices import Choices
from ordinate.display.paper.extra_rows import extra_rows, placed
from ordinate.display.paper.latex import latex
from ordinate.display.paper.table import PaperTable, html, markdown
from ordinate.errors import OptionError
from ordinate.forks import fork_safe
from ordinate.model.model import Model
from ordinate.model.models import Models, single
from ordinate.model.text.spreadsheet import is_formula, warn_of_formulas
from ordinate.options import check_choice
from ordinate.text import as_typed, legible, printable

Shown = Model | Models | pl.DataFrame


class _TableText(str):
    """Exact text, which `print` can show whatever the encoding of standard output."""

    __slots__ = ()

    def __str__(self) -> str:
        return legible(self)

    def __format__(self, spec: str) -> str:
        return format(super().__str__(), spec)


@fork_safe
@checked
def table(
    models: Shown | Sequence[Shown] | Mapping[str, Shown],
    format: Literal["markdown", "latex", "csv", "html"] = "markdown",
    *,
    digits: int | None = None,
    labels: Mapping[str, str] | None = None,
    keep: Sequence[str] | str | None = None,
    drop: Sequence[str] | str | None = None,
    stars: bool | Sequence[float] = False,
    intervals: bool = False,
    level: float | None = None,
    statistics: Sequence[str] | str = (),
    rows: Mapping[str, Any] | None = None,
) -> str:
    """The coefficients of models, or answers such as `means` gives, alone or side by side, as text.

    A mapping's keys head the columns; a list's models are numbered. `digits` counts decimal places.
    `labels` gives the text for a coefficient, a term or a column. `keep` and `drop` name coefficients or
    whole terms, and `stars` marks small p-values; it may give the levels, as in `[0.1, 0.05, 0.01]`.
    `intervals` shows those at `level`, 0.95 by default, in place of errors. `statistics` adds rows such as
    `first_stage_f`, `within_r_squared` and `response_mean`, and `rows` adds your own: `{"Controls": ["No",
    "Yes"]}`. CSV has every digit and no stars.

    >>> import ordinate as od
    >>> model = od.fit({"y": [1.0, 3, 4, 8], "x": [0.0, 1, 2, 3]}, "y ~ x")
    >>> print(od.table({"line": model}), end="")
    | Term        |     line |
    | :---------- | -------: |
    | Intercept   |      0.7 |
    |             | (0.7937) |
    | x           |      2.2 |
    |             | (0.4243) |
    | Rows        |        4 |
    | R²          |   0.9308 |
    | Adjusted R² |   0.8962 |
    | σ           |   0.9487 |
    """
    check_choice("format", format, ("markdown", "latex", "csv", "html"))
    choices = Choices(
        digits=digits,
        labels={} if labels is None else labels,
        keep=[keep] if isinstance(keep, str) else keep,
        drop=[drop] if isinstance(drop, str) else drop,
        stars=stars,
        intervals=bool(intervals),
        level=level,
        statistics=[statistics] if isinstance(statistics, str) else list(statistics),
        rows={} if rows is None else rows,
    )
    if format == "csv":
        return _TableText(_csv(exact_rows(models, choices)))
    return _TableText({"markdown": markdown, "latex": latex, "html": html}[format](_paper(models, choices)))


def _shown(given: Any, choices: Choices) -> tuple[dict[str, Any], bool]:
    """The models or the answers by their headings, and whether they are answers."""
    shown = headed(given)
    kinds = {isinstance(each, pl.DataFrame) for each in shown.values()}
    if len(kinds) > 1:
        raise OptionError(
            "Models stand beside models, and answers beside answers. Make a table of each kind."
        )
    level = as_typed("--level", "level")
    if kinds.pop():
        if choices.level:
            raise OptionError(
                f"An answer already has its intervals. Give {level} to means or slopes instead."
            )
        return shown, True
    if choices.level and not (choices.intervals or isinstance(given, Model)):
        raise OptionError(
            f"{level} is that of the intervals. Add {as_typed('--intervals', 'intervals=True')}."
        )
    return {name: single(model, "Each column of a table of models") for name, model in shown.items()}, False


def _paper(given: Any, choices: Choices) -> PaperTable:
    shown, are_answers = _shown(given, choices)
    if isinstance(given, pl.DataFrame):
        paper = answers.answer(given, choices)
    elif isinstance(given, Model):
        paper = coefficients.one_model(given, choices)
    else:
        paper = (answer_columns if are_answers else coefficients).side_by_side(shown, choices)
    extra, width = extra_rows([*shown.values()], choices), len(paper.header)
    places = range(paper.name_columns, width)[: len(shown)]
    asked = {row.title for row in extra if row.statistic}  # a family's AIC has a row already
    footer = [row for row in paper.footer if row[0] not in asked]
    return replace(
        paper, footer=footer + [placed(row.title, row.cells(choices), places, width, "") for row in extra]
    )


def exact_rows(given: Any, choices: Choices) -> list[Sequence[Any]]:
    """The header and the rows with their numbers unrounded, for CSV and Excel."""
    if choices.digits is not None or choices.star_levels:
        stars = "--star-levels" if isinstance(choices.stars, Iterable) else "--stars"
        option = as_typed(stars, "stars") if choices.star_levels else as_typed("--digits", "digits")
        raise OptionError(
            f"CSV and Excel hold plain, unrounded numbers. Leave out {option}, "
            "or choose Markdown, LaTeX or HTML."
        )
    shown, are_answers = _shown(given, choices)
    if isinstance(given, pl.DataFrame):
        rows, places = answers.exact_rows(given, choices)
    elif are_answers:
        rows, places = answer_columns.exact_rows(shown, choices)
    else:
        rows, places = coefficients.exact_rows(shown, choices, is_single=isinstance(given, Model))
    extra = extra_rows([*shown.values()], choices)
    return [*rows, *(placed(row.title, row.values, places, len(rows[0]), None) for row in extra)]


def csv_text(frame: pl.DataFrame) -> str:
    """A frame as CSV, with every digit, and with text that a spreadsheet leaves as text."""
    return _csv([frame.columns, *frame.iter_rows()])


def _csv(rows: Iterable[Sequence[Any]]) -> str:
    changed = 0

    def cell(value: Any) -> Any:
        nonlocal changed
        if not isinstance(value, str):
            return value
        changed += (is_unsafe := is_formula(value))
        return "'" + printable(value) if is_unsafe else printable(value)

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in rows)
    warn_of_formulas(changed)
    return text.getvalue()
