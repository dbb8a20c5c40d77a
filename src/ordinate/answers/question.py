"""What `means` and `slopes` are asked: about which column, by which, and at what values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import product
from typing import Any, Self

import numpy as np
import polars as pl

from ordinate.design.crossing import parts_of
from ordinate.design.design import Design
from ordinate.design.functions.calendar import DatePart, part_of
from ordinate.design.questions.counterfactuals import cell_of, cut_of
from ordinate.errors import LimitError, OptionError, warn
from ordinate.fitted.fit import Fit
from ordinate.fitted.separated import outcome
from ordinate.formula.nodes import columns_in
from ordinate.kernels.labels import Labels
from ordinate.tables.columns.column_type import label_of
from ordinate.text import listed, quoted, suggestion


@dataclass(frozen=True)
class Question:
    columns: tuple[str, ...]  # several are crossed
    by: tuple[str, ...]
    crosses_by: int  # how many of those were written as one crossing at the start, as in a:b
    at: dict[str, tuple[str, ...]]  # each value as a level's label

    @classmethod
    def of(cls, fit: Fit, column: Any, by: Any, at: Any) -> Self:
        columns, by = ([own] if isinstance(own, str) else own or [] for own in (column, by))
        are_names = (
            isinstance(own, list | tuple) and all(isinstance(n, str) for n in own) for own in (columns, by)
        )
        if not (columns and all(are_names)):
            raise OptionError("column and by take names of columns.")
        crosses_by = len(_uncrossed(fit.design, by[:1]))
        columns, by = _uncrossed(fit.design, columns), _uncrossed(fit.design, by)
        if not isinstance(at, Mapping | None):
            raise OptionError(f"at is {at!r}. Give values by column, such as {{'age': 30}}.")
        for name in (*columns, *(at or ())):
            require_predictor(fit.design, name)
        chosen = {
            name: tuple(dict.fromkeys(_label(fit, name, v) for v in _several(name, given)))
            for name, given in (at or {}).items()
        }
        _warn_of_extrapolation(fit, chosen)
        return cls(columns, by, crosses_by, chosen)

    @property
    def column(self) -> str:
        """For a question that takes only one."""
        if self.columns[1:]:
            raise OptionError(
                f"A slope is of one column. Ask about {self.columns[0]}, and name the others in by."
            )
        return self.columns[0]

    @property
    def named(self) -> set[str]:
        return {*self.columns, *self.by, *self.at}

    @property
    def varied(self) -> list[str]:
        """The columns that `at` gives several values. Each value gets its own rows in the answer."""
        return [name for name, values in self.at.items() if len(values) > 1]

    @property
    def groups(self) -> list[str]:
        """The columns of `by` whose values come from the rows, since `at` does not set them."""
        return [name for name in self.by if name not in self.at]


def _uncrossed(design: Design, names: Sequence[str]) -> tuple[str, ...]:
    """With each crossing of the model's columns, a:b, as those columns."""
    found = []
    for name in names:
        parts = [part.strip().strip("`") for part in name.split(":")]
        is_crossing = name not in design.predictors and not set(parts).isdisjoint(design.predictors)
        found += parts if is_crossing else [name]
    return tuple(dict.fromkeys(found))


def names_in(design: Design, column: Any, by: Any, at: Any) -> list[str]:
    """The columns that a question names. `Question.of` refuses what is malformed."""
    several = [name for own in (column, by) for name in (own if isinstance(own, list | tuple) else [own])]
    given = [*several, *(at if isinstance(at, Mapping) else ())]
    return list(_uncrossed(design, [name for name in given if isinstance(name, str)]))


def _warn_of_extrapolation(fit: Fit, at: Mapping[str, Sequence[str]]) -> None:
    for name in (name for name in at if name in fit.covered and model_levels(fit, name) is None):
        low, high = fit.covered[name]
        if outside := [v for v in at[name] if not low <= float(cell_of(fit.design, name, v)) <= high]:
            warn(f"{name} = {listed(outside)} is outside the training range, so the answer extrapolates.")


def require_predictor(design: Design, name: str) -> None:
    if name not in design.predictors:
        known = design.predictors
        hint = suggestion(str(name), known) or f"It uses {listed(map(quoted, known), 8)}."
        raise OptionError(f"The model does not use a column {quoted(name)}. {hint}")


def absorbed_levels(fit: Fit, column: str) -> Sequence[str] | None:
    """Those of a column that groups the rows, by itself or crossed with others."""
    each = [(grouping, labels) for grouping, labels, _ in fit.levels.each()]
    if column not in fit.layout.levels:
        each += [(own, fit.layout.levels[name]) for name, own in fit.design.crossed_terms.items()]
    for grouping, labels in sorted(each, key=lambda pair: len(pair[0].factors)):
        if (category := grouping.part_names) == (column,):
            return labels
        if column in category and fit.design.takes_part(grouping, [column]):
            own = Labels.of(sorted({parts_of(label)[category.index(column)] for label in labels}))
            return own.take(own.order())
    return None


def model_levels(fit: Fit, column: str) -> Sequence[str] | None:
    """In the model's order; None unless the model has the column as a category."""
    return absorbed_levels(fit, column) or fit.layout.levels.get(cut_of(fit.design, column) or column)


def reference_of(fit: Fit, column: str, levels: Sequence[str]) -> str:
    """The formula's reference level, if it is among these. Otherwise the first."""
    references = (own for factor, own in fit.layout.references.items() if column in columns_in(factor.node))
    return next((level for level in references if level in levels), levels[0])


def level_label(fit: Fit, column: str, value: Any) -> str:
    """The label that a value stands for, as 2.0 does for the level 2."""
    if fit.design.kinds.get(column, "text") == "text":
        return str(value).strip()
    return _label(fit, column, value)


def _several(name: str, given: Any) -> list[Any]:
    values = list(given) if hasattr(given, "__len__") and not isinstance(given, str) else [given]
    if not values:
        raise OptionError(f"at gives no value for {quoted(name)}.")
    return values


def _label(fit: Fit, column: str, value: Any) -> str:
    """A value of `at` as the label of one of the model's levels, or else as that of a number or date."""
    design, levels = fit.design, model_levels(fit, column)
    label = value.isoformat() if isinstance(value, date) else str(value).strip()
    if design.kinds[column] != "text" and label not in (levels or ()):
        number = float(cell_of(design, column, label))
        if not np.isfinite(number):
            raise OptionError(f"at gives {quoted(column)} the value {value!r}. Give a finite one.")
        _refuse_unseen_parts(fit, column, label, number)
        if cut := cut_of(design, column):
            intervals = design.intervals(cut)
            interval = (*intervals.labels, "")[intervals.places(np.array([number]))[0]]
            return _label(fit, column, interval or np.inf)
        if levels is None and design.kinds[column] != "number":
            return label
        equal = (level for level in levels or () if cell_of(design, column, level) == number)
        label = next(equal, label_of(number, "number"))
    if ends := fit.likelihood.levels_left_out.get(column, {}).get(label):
        raise OptionError(
            f"The fit left out {column} = {label} as separated, since {outcome(fit, ends)} there. "
            "Choose another level."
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
    numbers = [name for name in names if name in fit.design.predictors and fit.design.kinds[name] == "number"]
    frame = pl.DataFrame([pl.Series(name, [row[name] for row in rows], pl.String) for name in names])
    return frame.cast({name: pl.Float64 for name in numbers if model_levels(fit, name) is None})


def too_many_answers(most: int) -> LimitError:
    return LimitError(
        f"The question has over {most:,} answers, which is too many. Choose some levels with at."
    )
