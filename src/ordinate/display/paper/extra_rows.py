"""The rows that a user adds to a table: further statistics of the models, and rows of their own."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from ordinate.display.paper.choices import Choices, Numeral
from ordinate.errors import OptionError
from ordinate.model.model import Model
from ordinate.text import as_typed, counted, near_or_known, quoted

_TITLES = {
    "first_stage_f": "First-stage F",
    "within_r_squared": "Within R²",
    "response_mean": "Mean of the response",
    "f_statistic": "F",
    "log_lik": "Log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
    "wu_hausman_p": "Wu–Hausman p",
    "sargan_p": "Overidentification p",
    "pinball_loss": "Pinball loss",
    "effective_n": "Effective rows",
}
_ATTRIBUTES = ("f_statistic", "log_lik", "aic", "bic")
_LIKELIHOODS = ("log_lik", "aic", "bic")
Value = str | float | None


@dataclass(frozen=True)
class ExtraRow:
    title: str
    values: Sequence[Value]  # one for each model or answer
    statistic: str = ""  # empty for the user's own

    def cells(self, choices: Choices) -> list[str]:
        return [self._cell(value, choices) for value in self.values]

    def _cell(self, value: Value, choices: Choices) -> str:
        if isinstance(value, str) or (value is None and not self.statistic):
            return value or ""
        if isinstance(value, int):
            return Numeral(f"{value:,}" if self.statistic or abs(value) > 9999 else value)  # but not a year
        if self.statistic.partition("[")[0].endswith("_p"):
            return choices.p_numeral(value)
        if self.statistic in _LIKELIHOODS:
            return choices.numeral(value, 6)
        return choices.numeral(value, least_places=3 if self.statistic.endswith("r_squared") else 0)


def _figures(model: Model, names: Sequence[str]) -> dict[str, float]:
    found = model.details | {name: getattr(model, name) for name in names if name in _ATTRIBUTES}
    return found | {"response_mean": model._fit.training.means[0]}


def _statistics(models: Sequence[Any], choices: Choices) -> list[ExtraRow]:
    option = as_typed("--statistics", "statistics")
    if not choices.statistics:
        return []
    if not isinstance(models[0], Model):
        own = as_typed("--row", "rows")
        raise OptionError(
            f"{option} needs models, and an answer holds only its numbers. Add them with {own}."
        )
    each = [_figures(model, choices.statistics) for model in models]
    known, rows = list(dict.fromkeys([*_TITLES, *(name for own in each for name in own)])), []
    for name in dict.fromkeys(choices.statistics):
        if name not in known:
            hint = near_or_known(name, known, 12)
            raise OptionError(f"{option} names {quoted(name)}, which these models do not have. {hint}")
        title = _TITLES.get(name, name)
        if name == "first_stage_f" and any(
            sum(key.startswith(f"{name}[") for key in own) > 1 for own in each
        ):
            title = "Smallest first-stage F"
        if name in _LIKELIHOODS and any(model._fit.random_effects for model in models):
            title += " (REML with random effects)"
        values = [None if math.isnan(value := own.get(name, math.nan)) else value for own in each]
        rows.append(ExtraRow(choices.labels.get(name, choices.title(title)), values, name))
    return rows


def _own_value(title: str, value: Any) -> Value:
    if isinstance(value, bool | np.bool_):
        return "Yes" if value else "No"
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else None if math.isnan(value) else float(value)
    if not isinstance(value, str | None):
        raise OptionError(f"The row {quoted(title)} holds a {type(value).__name__}. Give texts or numbers.")
    return value


def _own(title: str, given: Any, count: int) -> ExtraRow:
    is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping | set)
    values = [_own_value(title, value) for value in (given if is_list else [given])]
    if len(values) != count:
        raise OptionError(
            f"The row {quoted(title)} has {counted(len(values), 'cell')}, and the table needs {count}: "
            f"one for each model or answer. For an empty one, {as_typed('leave two commas', 'give None')}."
        )
    return ExtraRow(title, values)


def extra_rows(shown: Sequence[Any], choices: Choices) -> list[ExtraRow]:
    """For these models, or these answers."""
    own = [_own(title, given, len(shown)) for title, given in choices.rows.items()]
    return [*_statistics(shown, choices), *own]


def placed(title: str, cells: Sequence[Any], places: Sequence[int], width: int, blank: Any) -> list[Any]:
    """A row of a table, with its cells in these columns."""
    if len(places) < len(cells):
        raise OptionError(f"This table has no column of figures for the row {quoted(title)}. Leave it out.")
    row = [title, *[blank] * (width - 1)]
    for place, cell in zip(places, cells):
        row[place] = cell
    return row
