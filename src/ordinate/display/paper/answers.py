"""A table that a model gave: estimates, means, slopes, tests, importance or a covariance."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from ordinate.display.paper.choices import LEVEL, Choices, Numeral, RowName
from ordinate.display.paper.table import PaperTable
from ordinate.errors import OptionError
from ordinate.model.text.blocks import column_title, interval_titles, statistic_title
from ordinate.text import as_typed, number, quoted

_EXPRESSIONS = ("term", "hypothesis", "formula")
_COUNTS = ("df", "df_resid", "n")


def _is_covariance(frame: pl.DataFrame) -> bool:
    if frame.columns[0] != "term":
        return False
    return frame.columns[1:] == ["estimate[term]" if name == "term" else name for name in frame["term"]]


def name_columns(frame: pl.DataFrame) -> list[str]:
    """The leading columns, which say what a row is about. Before `estimate` they may hold numbers."""
    if "estimate" in frame.columns[1:] and not _is_covariance(frame):
        return frame.columns[: frame.columns.index("estimate")]
    others = [place for place, column in enumerate(frame) if place and column.dtype != pl.String]
    return frame.columns[: min(others, default=frame.width)]


def cell_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    return "" if value is None else str(value)


def cell_label(column: str, value: Any, choices: Choices) -> str:
    text = cell_text(value)
    if column in _EXPRESSIONS:
        return choices.label(text)
    if column == "contrast" and text not in choices.labels:
        return " - ".join(map(choices.title, text.split(" - ")))
    return choices.title(text)


def row_name(texts: Sequence[str]) -> RowName:
    return RowName(", ".join(texts), (LEVEL.sub("", texts[0]) or texts[0], *texts))


def name_title(column: str, choices: Choices) -> str:
    return choices.title(column) if column in choices.labels else choices.heading(column_title(column))


def _chosen(frame: pl.DataFrame, choices: Choices) -> tuple[pl.DataFrame, list[str], Choices]:
    """The rows to show, the note on the others, and the choices as this table spells their names.

    A covariance loses the same columns as rows.
    """
    if not frame.width:
        raise OptionError("This table has no columns.")
    for column in frame:
        if column.dtype.is_nested():
            raise OptionError(f"The cells of {quoted(column.name)} must each hold one number or text.")
    if choices.intervals and not {*choices.error_columns} <= {*frame.columns}:
        raise OptionError(f"This table has no intervals. Leave out {as_typed('--intervals', 'intervals')}.")
    if choices.intervals:
        frame = frame.drop("std_error", strict=False)
    names = frame.select(frame[name] for name in name_columns(frame))
    rows = [row_name([*map(cell_text, values)]) for values in names.iter_rows()]
    choices = choices.spelled_as(rows)
    places = choices.places(rows)
    if _is_covariance(frame):
        frame = frame[:, [0, *(place + 1 for place in places)]]
    return frame[places, :] if rows else frame, choices.left_out(rows, places), choices


def _numeral(column: str, value: Any, choices: Choices) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else ""
    if not isinstance(value, int | float):
        return str(value)
    if column == "p_value":
        return choices.p_numeral(value)
    if isinstance(value, int) or (column in _COUNTS and value.is_integer()):
        return Numeral(f"{value:,.0f}" if column in _COUNTS else value)
    if column in _COUNTS:
        return Numeral(number(value))
    return choices.numeral(value, 5 if column == "estimate" else 4)


def settings_of(frame: pl.DataFrame) -> tuple[float, str]:
    """The level of an answer's intervals, and any adjustment for many comparisons."""
    figures = frame.drop(name_columns(frame)) if "estimate" in frame.columns else pl.DataFrame()
    first = next(figures.iter_rows(named=True), {})
    level = first.get("conf_level")
    return level if isinstance(level, float) else 0.95, str(first.get("adjust") or "")


def _header(frame: pl.DataFrame, level: float, choices: Choices) -> list[str]:
    titles = {name: interval_titles(level).get(name, column_title(name)) for name in frame.columns}
    if "statistic" in titles:
        titles["statistic"] = statistic_title(frame.columns)
    labelled = choices.labels.keys() & name_columns(frame)
    return [choices.title(name) if name in labelled else choices.heading(titles[name]) for name in titles]


def answer(frame: pl.DataFrame, choices: Choices) -> PaperTable:
    frame, notes, choices = _chosen(frame, choices)
    if _is_covariance(frame):
        names = [*map(choices.label, frame["term"])]
        rows = [[name, *map(choices.numeral, row[1:])] for name, row in zip(names, frame.iter_rows())]
        return PaperTable(header=[choices.title("Term"), *names], rows=rows, notes=notes)
    names = name_columns(frame)
    empty = [column.name for column in frame if column.name not in names and column.is_null().all()]
    level, adjustment = settings_of(frame)
    told = [name for name in ("conf_level", "adjust") if name not in names and "estimate" in frame.columns]
    frame = frame.drop({*empty, *told}, strict=False)
    if adjustment:
        notes.insert(0, f"{choices.title('Adjustment')}: {choices.title(adjustment)}.")
    has_tests = "p_value" in frame.columns and frame["p_value"].dtype.is_numeric()
    marked = "estimate" if "estimate" in frame.columns else "p_value"
    rows = []
    for row in frame.iter_rows(named=True):
        cells = {
            column: cell_label(column, value, choices)
            if column in names
            else _numeral(column, value, choices)
            for column, value in row.items()
        }
        if has_tests and isinstance(numeral := cells[marked], Numeral):
            cells[marked] = choices.starred(numeral, row["p_value"])
        rows.append(list(cells.values()))
    notes += choices.legend({"": has_tests})
    return PaperTable(header=_header(frame, level, choices), rows=rows, notes=notes, name_columns=len(names))


def exact_rows(frame: pl.DataFrame, choices: Choices) -> tuple[list[Sequence[Any]], range]:
    """The header and the rows with their numbers unrounded, and the place of the first figure."""
    frame, _, choices = _chosen(frame, choices)
    rows = [
        [
            cell_label(column, value, choices) if isinstance(value, str) else value
            for column, value in row.items()
        ]
        for row in frame.iter_rows(named=True)
    ]
    header = [*map(choices.label if _is_covariance(frame) else choices.title, frame.columns)]
    return [header, *rows], range(len(name_columns(frame)), frame.width)[:1]
