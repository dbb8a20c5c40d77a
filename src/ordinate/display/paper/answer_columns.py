"""Several answers side by side, such as the means or the slopes of several models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from ordinate.display.paper.answers import (
    cell_label,
    cell_text,
    name_columns,
    name_title,
    row_name,
    settings_of,
)
from ordinate.display.paper.choices import Choices
from ordinate.display.paper.table import PaperTable
from ordinate.errors import OptionError
from ordinate.text import quoted

_FIGURES = ("estimate", "std_error", "p_value", "conf_low", "conf_high")
Figures = dict[str, Any]


def _check(heading: str, frame: pl.DataFrame, choices: Choices) -> None:
    for name in ("estimate", *(choices.error_columns if choices.intervals else ())):
        if name not in frame.columns:
            raise OptionError(
                f"The answer {quoted(heading)} has no column {name}. Answers stand side by side as means, "
                "slopes and estimate give them. Give any other table by itself."
            )
    if frame.columns[0] == "estimate":
        raise OptionError(
            f"The answer {quoted(heading)} must keep the columns that name its rows, before estimate."
        )
    for column in frame:
        if column.name in _FIGURES and not (column.dtype.is_numeric() or column.is_null().all()):
            raise OptionError(f"The column {column.name} of the answer {quoted(heading)} must hold numbers.")


def _by_names(heading: str, frame: pl.DataFrame, columns: Sequence[str]) -> dict[tuple[str, ...], Figures]:
    """A row's key has its text in each of the columns, or "" in those that name only other answers' rows."""
    own, found = name_columns(frame), {}
    for row in frame.iter_rows(named=True):
        key = tuple(cell_text(row[name]) if name in own else "" for name in columns)
        if key in found:
            raise OptionError(
                f"The answer {quoted(heading)} has two rows for {quoted(', '.join(filter(None, key)))}. "
                "Keep the columns before estimate, which tell its rows apart."
            )
        found[key] = row
    return found


@dataclass(frozen=True)
class _Aligned:
    columns: list[str]  # that name the rows
    rows: list[tuple[list[str], list[Figures | None]]]  # the labels, and the figures of each answer
    notes: list[str]

    @classmethod
    def of(cls, frames: Mapping[str, pl.DataFrame], choices: Choices) -> Self:
        for heading, frame in frames.items():
            _check(heading, frame, choices)
        columns = [*dict.fromkeys(name for frame in frames.values() for name in name_columns(frame))]
        each = [_by_names(heading, frame, columns) for heading, frame in frames.items()]
        keys = list(dict.fromkeys(key for own in each for key in own))
        names = [row_name([*filter(None, key)] or [""]) for key in keys]
        choices = choices.spelled_as(names)
        places = choices.places(names)
        rows = [
            (
                [cell_label(*cell, choices) for cell in zip(columns, keys[i])],
                [own.get(keys[i]) for own in each],
            )
            for i in places
        ]
        return cls(columns, rows, choices.left_out(names, places))


def side_by_side(frames: Mapping[str, pl.DataFrame], choices: Choices) -> PaperTable:
    """A column for each answer, with each error or interval under its estimate."""
    aligned, rows = _Aligned.of(frames, choices), []
    blanks = [""] * len(aligned.columns)
    for labels, each in aligned.rows:
        rows.append([*labels, *(choices.estimate(own) if own else "" for own in each)])
        if any(errors := [choices.error(own or {}) for own in each]):
            rows.append([*blanks, *errors])
    levels, adjustments = zip(*map(settings_of, frames.values()))
    footer, notes = [], aligned.notes
    if any(adjustments):
        footer.append([choices.title("Adjustment"), *blanks[1:], *map(choices.title, adjustments)])
    if choices.intervals and len(set(levels)) > 1:
        footer.append([choices.title("Intervals"), *blanks[1:], *(f"{100 * level:g}%" for level in levels)])
    elif choices.intervals:
        notes.append(choices.brackets(levels[0]))
    tested = {
        name: "p_value" in own.columns and own["p_value"].is_not_null().any() for name, own in frames.items()
    }
    return PaperTable(
        header=[*(name_title(name, choices) for name in aligned.columns), *map(choices.title, frames)],
        rows=rows,
        footer=footer,
        notes=[*notes, *choices.legend(tested)],
        name_columns=len(blanks),
    )


def exact_rows(frames: Mapping[str, pl.DataFrame], choices: Choices) -> tuple[list[Sequence[Any]], range]:
    """The header and the rows with their numbers unrounded, and the places of the estimates."""
    aligned, figures = _Aligned.of(frames, choices), ["estimate", *choices.error_columns]
    if choices.intervals:
        figures += [
            name for name in ("conf_level", "adjust") if any(name in f.columns for f in frames.values())
        ]
    header = [*map(choices.title, aligned.columns)]
    header += [f"{choices.title(heading)} {name}" for heading in frames for name in figures]
    usual = {"conf_level": 0.95}
    rows = [
        [*labels, *(own and own.get(name, usual.get(name)) for own in each for name in figures)]
        for labels, each in aligned.rows
    ]
    return [header, *rows], range(len(aligned.columns), len(header), len(figures))
