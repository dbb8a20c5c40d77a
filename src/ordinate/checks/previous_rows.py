"""Which row comes before which, and whether a column is the response of the row before."""

from dataclasses import dataclass

import numpy as np

from ordinate.design.expressions import Evaluator
from ordinate.fitted.fit import Fit
from ordinate.fitted.linear import Residuals
from ordinate.formula.nodes import Name
from ordinate.kernels.pair import Floats, Mask

_ROWS_COMPARED = 1_000  # of each batch
_ROUNDING = 1e-6
_LEAST_SHARE = 0.45  # a half, in series of two rows


@dataclass(frozen=True)
class LaggedColumn:
    """A lag of the response that was made by hand."""

    name: str
    form: int  # its place among the `response_forms`


def series_of(fit: Fit, rows: Residuals) -> Floats:
    return np.zeros(rows.batch.count)


def response_forms(fit: Fit, rows: Residuals, evaluator: Evaluator) -> list[Floats]:
    """The response, and the numbers that it is computed from."""
    sources = [name for name in fit.design.outcomes if fit.design.kinds[name] == "number"]
    return [rows.used.observed(fit.response), *(evaluator.numbers(Name(name)) for name in sources[:1])]


def are_same(first: Floats, second: Floats) -> Mask:
    return np.asarray(np.abs(first - second) <= _ROUNDING * np.abs(first))


def lag_matches(forms: list[Floats], columns: list[Floats]) -> Floats:
    """How often a response changes, and how often each column then has its old and its new value."""
    y = np.array([each[:_ROWS_COMPARED] for each in forms])[:, None]
    x = np.array([each[1:_ROWS_COMPARED] for each in columns]).reshape(len(columns), y.shape[2] - 1)
    old, new = y[..., :-1], y[..., 1:]
    changes = ~are_same(old, new) & np.ones(x.shape, bool)
    return np.asarray(np.sum([changes, changes & are_same(old, x), changes & are_same(new, x)], 3), float)


def lagged_column(matches: Floats, names: list[str]) -> LaggedColumn | None:
    """Where a response has few values, other columns match it by chance, but old and new values alike."""
    changes, old, new = matches
    bar = np.maximum(_LEAST_SHARE * changes, 3 * np.sqrt(old + new))
    if not (excess := old - new > bar).any():
        return None
    form, column = np.unravel_index(np.argmax(excess * old), old.shape)
    return LaggedColumn(names[column], int(form))
