"""The coefficient table as text for other programs."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import polars as pl

from ordinate.arguments import checked
from ordinate.errors import OptionError
from ordinate.model.markup import Grid, grid_html
from ordinate.model.model import Model
from ordinate.model.models import single
from ordinate.model.summary import coefficient_cells
from ordinate.options import check_choice
from ordinate.text import number, printable

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_MARKDOWN = re.compile(r"[\\`*\[\]|$~^<>&]|(?<![^\W_])_|_(?![^\W_])")  # an underscore within a word is plain
_LATEX_NAMES = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "`": "asciigrave"}
_LATEX_NAMES |= {"|": "bar", "<": "less", ">": "greater"}
_LATEX = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {c: f"{{{c}}}" for c in "[]*"}  # at the start of a row they would be read as options of \\
    | {c: f"\\text{name}{{}}" for c, name in _LATEX_NAMES.items()}
    | {"²": "$^2$", "σ": r"$\sigma$", "–": "--"}
)


@checked
def table(
    models: Model | Sequence[Model] | Mapping[str, Model],
    format: Literal["markdown", "latex", "csv", "html"] = "markdown",
) -> str:
    """The coefficient table of one model, or of several side by side, as text.

    A mapping's keys head the columns; a list's models are numbered. CSV has every digit.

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
    if format == "csv":
        return _csv(exact_rows(models))
    if isinstance(models, Model):
        header, rows = coefficient_cells(models._fit)
        footer: list[list[str]] = []
    else:
        named = _named(models)
        header, rows = ["Term", *named], _side_by_side(named)
        footer = _footer(list(named.values()))
    if format == "html":
        return grid_html(Grid("", header, rows + footer)) + "\n"
    return _markdown([header, *rows, *footer]) if format == "markdown" else _latex([header], rows, footer)


def exact_rows(models: Model | Sequence[Model] | Mapping[str, Model]) -> list[Sequence[Any]]:
    """The header and the rows with their numbers unrounded, for CSV and Excel."""
    if isinstance(models, Model):
        return [models.coefficients.columns, *models.coefficients.iter_rows()]
    named = _named(models)
    titles = [f"{name} {what}" for name in named for what in ("estimate", "std_error")]
    lines = [
        [term, *(value for pair in pairs for value in pair or (None, None))]
        for term, pairs in _aligned(named).items()
    ]
    return [["term", *titles], *lines]


def _named(models: Any) -> dict[str, Model]:
    if isinstance(models, list | tuple):
        models = {f"({place})": model for place, model in enumerate(models, 1)}
    if not isinstance(models, Mapping):
        models = {"": models}
    if not models:
        raise OptionError("A table needs at least one model.")
    return {str(name): single(model, "Each column of a table of models") for name, model in models.items()}


def _aligned(models: Mapping[str, Model]) -> dict[str, list[tuple[float | None, float | None] | None]]:
    """For each term, every model's estimate and error, or None where the model lacks the term."""
    each = [
        {term: (estimate, error) for term, estimate, error, *_ in model.coefficients.iter_rows()}
        for model in models.values()
    ]
    terms = dict.fromkeys(term for own in each for term in own)
    return {term: [own.get(term) for own in each] for term in terms}


def _side_by_side(models: Mapping[str, Model]) -> list[list[str]]:
    def estimate(value: float | None) -> str:
        return "aliased" if value is None else number(value, 5)

    rows = []
    for term, pairs in _aligned(models).items():
        rows.append([term, *(estimate(pair[0]) if pair else "" for pair in pairs)])
        errors = [f"({number(pair[1])})" if pair and pair[1] is not None else "" for pair in pairs]
        if any(errors):
            rows.append(["", *errors])
    return rows


def _footer(models: Sequence[Model]) -> list[list[str]]:
    """The models' statistics, after a row for each choice in which they differ or leave the default."""
    responses = [model._fit.design.formula.responses[0].label for model in models]
    errors = [model.to_dict()["std_error_kind"] or "" for model in models]
    methods = [model.method for model in models]
    absorbed = [model._fit.design.formula.absorbed or "" for model in models]
    choices = []
    if len(set(responses)) > 1:
        choices.append(["Response", *responses])
    if set(methods) != {"least squares"}:
        choices.append(["Method", *methods])
    if set(errors) - {"classical", ""}:
        choices.append(["Std. errors", *errors])
    if any(absorbed):
        choices.append(["Absorbed", *absorbed])
    return [
        *choices,
        ["Rows", *(f"{model.n:,}" for model in models)],
        ["R²", *(number(model.r_squared) for model in models)],
        ["Adjusted R²", *(number(model.adj_r_squared) for model in models)],
        ["σ", *(number(model.sigma) for model in models)],
    ]


def csv_text(frame: pl.DataFrame) -> str:
    """A frame as CSV, with every digit, and with text that a spreadsheet leaves as text."""
    return _csv([frame.columns, *frame.iter_rows()])


def _csv(rows: Iterable[Sequence[Any]]) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        is_formula = value.lstrip().startswith(("=", "+", "-", "@"))
        return "'" + printable(value) if is_formula else printable(value)

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return text.getvalue()


def _markdown(rows: Sequence[Sequence[str]]) -> str:
    cells = [
        [_MARKDOWN.sub(lambda found: _ENTITIES.get(found[0], f"\\{found[0]}"), printable(c)) for c in row]
        for row in rows
    ]
    first, *widths = (max(3, *map(len, column)) for column in zip(*cells))
    cells.insert(1, [":".ljust(first, "-"), *(":".rjust(width, "-") for width in widths)])
    return "".join(
        f"| {' | '.join([name.ljust(first), *map(str.rjust, values, widths)])} |\n" for name, *values in cells
    )


def _latex(*blocks: Sequence[Sequence[str]]) -> str:
    """A bare tabular, which needs no package."""
    lines = [f"\\begin{{tabular}}{{l{'r' * (len(blocks[0][0]) - 1)}}}", r"\hline"]
    for rows in filter(None, blocks):
        for row in rows:
            cells = (re.sub(r"^-(?=\d)", "$-$", printable(cell).translate(_LATEX)) for cell in row)
            lines.append(" & ".join(cells) + r" \\")
        lines.append(r"\hline")
    return "\n".join([*lines, r"\end{tabular}", ""])
