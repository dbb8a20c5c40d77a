"""Tells the columns that only name their rows from predictors that happen never to repeat."""

import re

import numpy as np

from ordinate.design.design import Design
from ordinate.design.text_checks import is_identifier
from ordinate.kernels.pair import Floats
from ordinate.training.auto.survey import Survey

_LEAST_ROWS = 10
_CLEAR = 3.0  # a t statistic

# These match a name as `_words` spells it.
_TIME = re.compile(r"year|month|week|day|date|time|period|quarter|\b(?:yr|t|dt|hours?|minutes?|seconds?)\b")
_MEASURE = re.compile(
    r"\b(?:age|dos(?:e|age)|height|weight|mass|length|width|depth|size|area|volume|distance|speed|pressure"
    r"|temp(?:erature)?|degree|price|cost|income|amount|duration|atomic|mach|reynolds)s?\b(?!.*id$)"
)
_IDENTIFIER = re.compile(
    r"^(?:[^\Wabm]?id|index|idx|row ?(?:names?|num|nr|no|id|index|labels?)?|obs(?:ervation)?|serial|seq"
    r"|(?:order|case|record|invoice|subject|patient|participant|respondent|customer|user) ?(?:num|no|id)?"
    r"|s[lr]?no|unnamed \d+|(?:index )?level 0)$|\b(?:id|key|no|nr|number)$|^id\b"
)


def is_named_as_identifier(column: str) -> bool:
    words = _words(column)
    if column in ("...1", "#", "№"):  # the first is readr's name for R's row names
        return True
    return bool(_IDENTIFIER.search(words)) and not (_TIME.search(words) or _MEASURE.search(words))


def _words(name: str) -> str:
    """`PassengerId` and `passenger_id` are both `passenger id`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def names_rows(column: str, design: Design, survey: Survey) -> bool:
    """Text with nearly a level a row; and whole numbers that never repeat, if more than that gives them away.

    Heights of 58 to 72 and doses of 1 to n never repeat either. So a number must be named like an identifier,
    or count the rows of a file that is sorted by the response, or count rows and show no effect.
    """
    values, kind = survey.profiles[column].values, design.kinds[column]
    is_named = is_named_as_identifier(column)
    if kind == "text":
        rows = values.n * (survey.distinct_share if is_named else 1)
        return values.shift > 0 or is_identifier(len(values.counts), rows)
    if kind != "number" or not values.n or (values.lows != np.floor(values.lows)).any():
        return False
    distinct = np.minimum(values.counts, values.highs - values.lows + 1).sum()  # at most
    if is_named:
        return bool(distinct >= max(0.95 * values.n * survey.distinct_share, 4))
    words = _words(column)
    if _TIME.search(words) or _MEASURE.search(words) or re.fullmatch(r"x\d*", column):
        return False
    is_packed = column in survey.row_numbers or values.highs[-1] - values.lows[0] < 2 * distinct
    if not is_packed or distinct < _LEAST_ROWS or distinct < values.n * survey.distinct_share:
        return False
    x, y = (survey.rows.numbers(name) for name in (column, design.outcomes[0]))
    x, firsts = np.unique(x[known := np.isfinite(x + y)], return_index=True)
    y = y[known][firsts]
    if len(x) < _LEAST_ROWS or not np.ptp(y):
        return False
    return is_sorted_sample(x, y) or (column in survey.row_numbers and not _has_pattern(y))


def is_sorted_sample(x: Floats, y: Floats) -> bool:
    """Whether y rises or falls with x at every step, and in the ragged way of order statistics.

    Their spacings are about independent exponentials, so |a − b| / (a + b) of two neighbours averages 1/2,
    and they wander from any curve by many steps. A response to x that never turns back has even steps.
    """
    gaps = np.diff(x) / np.diff(x).min()  # in a sample of the rows, a step averages this many spacings
    steps = np.diff(y) / gaps * np.sign(y[-1] - y[0])
    if (steps < 0).any():
        return False
    sums, differences = steps[1:] + steps[:-1], np.abs(np.diff(steps))
    differences *= np.sqrt(2 / (1 / gaps[1:] + 1 / gaps[:-1]))
    raggedness = np.mean(differences[sums > 0] / sums[sums > 0])
    wander = np.std(y - np.polynomial.Polynomial.fit(x, y, 2)(x)) * (len(y) - 1) / np.ptp(y)
    return bool(raggedness > 0.25 and wander > 0.45)


def midranks(values: Floats) -> Floats:
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / 2


def _has_pattern(y: Floats) -> bool:
    """Whether the ranks of a series have a trend, or follow their neighbours."""
    ranks = midranks(y) - len(y) / 2
    trend, serial = np.corrcoef(np.arange(len(y)), ranks)[0, 1], ranks[1:] @ ranks[:-1] / (ranks @ ranks)
    return bool(max(abs(trend), serial) > _CLEAR / np.sqrt(len(y) - 2 + _CLEAR**2))
