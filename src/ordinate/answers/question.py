"""What `means` and `slopes` are asked: about which column, by which, and at what values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from ordinate.design.counterfactuals import cell_of, cut_of
from ordinate.design.crossing import parts_of
from ordinate.design.design import Design
from ordinate.design.functions.calendar import DatePart, part_of
from ordinate.errors import OptionError, warn
from ordinate.fitted.fit import Fit
from ordinate.kernels.labels import Labels
from ordinate.tables.columns.column_type import label_of
from ordinate.text import listed, quoted, suggestion


@dataclass(frozen=True)
class Question:
    column: str
    by: tuple[str, ...]
    at: dict[str, tuple[str, ...]]  # each value as a level's label

    @staticmethod
    def of(fit: Fit, column: Any, by: Any, at: Any) -> Question:
        by = [by] if isinstance(by, str) else by or []
        if not (isinstance(by, list | tuple) and all(isinstance(name, str) for name in (column, *by))):
            raise OptionError("column and by take names of columns.")
        if not isinstance(at, Mapping | None):
            raise OptionError(f"at is {at!r}. Give values by column, such as {{'age': 30}}.")
        for name in (column, *(at or ())):
            require_predictor(fit.design, name)
        chosen = {
            name: tuple(dict.fromkeys(_label(fit, name, v) for v in _several(name, given)))
            for name, given in (at or {}).items()
        }
        _warn_of_extrapolation(fit, chosen)
        return Question(column, tuple(dict.fromkeys(by)), chosen)

    @property
    def varied(self) -> list[str]:
        """The columns that `at` gives several values. Each value gets its own rows in the answer."""
        return [name for name, values in self.at.items() if len(values) > 1]


def names_in(column: Any, by: Any, at: Any) -> list[str]:
    """The columns that a question names. `Question.of` refuses what is malformed."""
    several = by if isinstance(by, list | tuple) else [by]
    given = [column, *several, *(at if isinstance(at, Mapping) else ())]
    return [name for name in given if isinstance(name, str)]


def _warn_of_extrapolation(fit: Fit, at: Mapping[str, Sequence[str]]) -> None:
    for name in (name for name in at if name in fit.covered and levels_of(fit, name) is None):
        low, high = fit.covered[name]
        if outside := [v for v in at[name] if not low <= float(cell_of(fit.design, name, v)) <= high]:
            warn(f"{name} = {listed(outside)} is outside the training range, so the answer extrapolates.")


def require_predictor(design: Design, name: str) -> None:
    if name not in design.predictors:
        hint = (
            suggestion(str(name), design.predictors)
            or f"It uses {listed(map(quoted, design.predictors), 8)}."
        )
        raise OptionError(f"The model does not use a column {quoted(name)}. {hint}")


def absorbed_levels(fit: Fit, column: str) -> Sequence[str] | None:
    """Those of a column that is absorbed, by itself or crossed with others."""
    each = [(grouping.columns, labels) for grouping, labels, _ in fit.levels.each()]
    for category, labels in sorted(each, key=lambda pair: len(pair[0])):
        if category == (column,):
            return labels
        if column in category:
            own = Labels.of(sorted({parts_of(label)[category.index(column)] for label in labels}))
            return own.take(own.order())
    return None


def levels_of(fit: Fit, column: str) -> Sequence[str] | None:
    """In the model's order; None unless the model has the column as a category."""
    return absorbed_levels(fit, column) or fit.layout.levels.get(cut_of(fit.design, column) or column)


def _several(name: str, given: Any) -> list[Any]:
    values = list(given) if hasattr(given, "__len__") and not isinstance(given, str) else [given]
    if not values:
        raise OptionError(f"at gives no value for {quoted(name)}.")
    return values


def _label(fit: Fit, column: str, value: Any) -> str:
    design, levels = fit.design, levels_of(fit, column)
    label = value.isoformat() if isinstance(value, date) else str(value).strip()
    if design.kinds[column] != "text" and label not in (levels or ()):
        number = float(cell_of(design, column, label))
        if not np.isfinite(number):
            raise OptionError(f"at gives {quoted(column)} the value {value!r}. Give a finite one.")
        _refuse_unseen_parts(fit, column, label, number)
        if cut := cut_of(design, column):
            intervals = design.intervals(cut)
            return _label(
                fit, column, (*intervals.labels, "")[intervals.places(np.array([number]))[0]] or np.inf
            )
        if levels is None and design.kinds[column] != "number":
            return label
        label = next(
            (level for level in levels or () if cell_of(design, column, level) == number),
            label_of(number, "number"),
        )
    if levels is not None and label not in levels:
        hint = suggestion(label, levels[:2000]) or f"Its levels are {listed(map(quoted, levels[:9]), 8)}."
        raise OptionError(f"{quoted(column)} has no level {quoted(label)} in the model. {hint}")
    return label


def _refuse_unseen_parts(fit: Fit, column: str, label: str, days: float) -> None:
    for name, call in fit.design.derived.items():
        if isinstance(call, DatePart) and call.column == column:
            level = f"{part_of(call.function, np.array([days]), fit.design.zones.get(column))[0]:.0f}"
            if level not in fit.layout.levels[name]:
                raise OptionError(f"At {label}, {name} is {level}, a level that the model has not seen.")


def crossed(values: Mapping[str, Sequence[str]]) -> list[dict[str, str]]:
    """Every combination, with the first column varying fastest."""
    return [dict(zip(values, chosen[::-1])) for chosen in product(*reversed(list(values.values())))]


def label_columns(fit: Fit, rows: Sequence[Mapping[str, str]], names: Sequence[str]) -> pl.DataFrame:
    """Levels are text, and the chosen values of a number are numbers."""
    design = fit.design
    numbers = [
        n
        for n in names
        if design.kinds.get(n) == "number" and n in design.predictors and levels_of(fit, n) is None
    ]
    frame = pl.DataFrame([pl.Series(name, [row[name] for row in rows], pl.String) for name in names])
    return frame.with_columns(pl.col(name).cast(pl.Float64) for name in numbers)


def level_weights(fit: Fit, rows: Sequence[Mapping[str, str]]) -> Any:
    """For each row, the weights on the absorbed effects: equal ones on the levels that agree with the row."""
    from scipy.sparse import hstack

    weights = [_weights_in(grouping.columns, labels, rows) for grouping, labels, _ in fit.levels.each()]
    return hstack(weights, format="csr")


def _weights_in(category: Sequence[str], labels: Sequence[str], rows: Sequence[Mapping[str, str]]) -> Any:
    from scipy.sparse import csr_array

    named = [column for column in category if column in rows[0]]
    places: dict[tuple[str, ...], Any] = {} if named else {(): np.arange(len(labels))}
    for place, label in enumerate(labels if named else ()):
        parts = dict(zip(category, parts_of(label) if category[1:] else [label]))
        places.setdefault(tuple(parts[column] for column in named), []).append(place)
    cells = [tuple(row[column] for column in named) for row in rows]
    if unseen := [":".join(cell) for cell in cells if cell not in places]:
        raise OptionError(
            f"The model has not seen {quoted(unseen[0])} of {':'.join(named)}. Choose others with at."
        )
    counts = np.array([len(places[cell]) for cell in cells])
    entries = np.repeat(1 / counts, counts), np.concatenate([places[cell] for cell in cells])
    return csr_array((*entries, np.cumsum([0, *counts])), shape=(len(rows), len(labels)))
