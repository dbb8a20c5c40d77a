"""Coefficients and other answers as text for papers and for other programs."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import polars as pl

from ordinate.arguments import checked
from ordinate.display.paper import answers, coefficients
from ordinate.display.paper.choices import Choices
from ordinate.display.paper.latex import latex
from ordinate.display.paper.table import html, markdown
from ordinate.errors import OptionError
from ordinate.forks import fork_safe
from ordinate.model.model import Model
from ordinate.model.text.spreadsheet import is_formula, warn_of_formulas
from ordinate.options import check_choice
from ordinate.text import as_typed, legible, printable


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
    models: Model | Sequence[Model] | Mapping[str, Model] | pl.DataFrame,
    format: Literal["markdown", "latex", "csv", "html"] = "markdown",
    *,
    digits: int | None = None,
    labels: Mapping[str, str] | None = None,
    keep: Sequence[str] | str | None = None,
    drop: Sequence[str] | str | None = None,
    stars: bool = False,
) -> str:
    """The coefficients of one model or of several side by side, or a table such as `means` gives, as text.

    A mapping's keys head the columns; a list's models are numbered. `digits` counts decimal places.
    `labels` gives the text for a coefficient, a term or a column. `keep` and `drop` name coefficients or
    whole terms, and `stars` marks small p-values. CSV has every digit and no stars.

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
    )
    if format == "csv":
        return _TableText(_csv(exact_rows(models, choices)))
    if isinstance(models, pl.DataFrame):
        paper = answers.answer(models, choices)
    elif isinstance(models, Model):
        paper = coefficients.one_model(models, choices)
    else:
        paper = coefficients.side_by_side(coefficients.named(models), choices)
    return _TableText({"markdown": markdown, "latex": latex, "html": html}[format](paper))


def exact_rows(models: Any, choices: Choices) -> list[Sequence[Any]]:
    """The header and the rows with their numbers unrounded, for CSV and Excel."""
    if choices.digits is not None or choices.stars:
        option = "stars" if choices.stars else "digits"
        raise OptionError(
            f"CSV and Excel hold plain, unrounded numbers. Leave out {as_typed(f'--{option}', option)}, "
            "or choose Markdown, LaTeX or HTML."
        )
    if isinstance(models, pl.DataFrame):
        return answers.exact_rows(models, choices)
    return coefficients.exact_rows(models, choices)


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
