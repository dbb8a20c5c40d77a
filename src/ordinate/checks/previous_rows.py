"""Which row comes before which, and whether a column is the response of the row before."""

from dataclasses import dataclass

import numpy as np

from ordinate.covariance.row_meat import by_level
from ordinate.design.expressions import Evaluator
from ordinate.fitted.fit import Fit
from ordinate.fitted.linear import Residuals
from ordinate.formula.nodes import Name
from ordinate.kernels.pair import Floats, Mask
from ordinate.moments.keyed import KeyedSums
from ordinate.tables.batch import Batch
from ordinate.tables.time.timeline import PERIOD, SERIES

_ROWS_COMPARED = 1_000  # of each batch
_ROUNDING = 1e-6
_LEAST_INFLATION = 1.2
_LEAST_SHARE = 0.45  # a half, in series of two rows


@dataclass(frozen=True)
class LaggedColumn:
    """A lag of the response that was made by hand."""

    name: str
    form: int  # its place among the `response_forms`


def series_of(fit: Fit, rows: Residuals) -> Floats:
    timeline, batch = fit.design.timeline, rows.batch
    return batch.numbers(SERIES) if timeline and isinstance(batch, Batch) else np.zeros(batch.count)


def period_sums(fit: Fit, rows: Residuals, e: Floats) -> KeyedSums[Floats] | None:
    """Σ1, Σe and Σe² in each period, where there are several series."""
    timeline, batch = fit.design.timeline, rows.batch
    if not (timeline and timeline.n_series > 1 and isinstance(batch, Batch)):
        return None
    return by_level(batch.numbers(PERIOD).view(np.int64), np.column_stack([np.ones(len(e)), e, e * e]))


def shared_shocks(by_period: KeyedSums[Floats] | None) -> float:
    """The factor by which they inflate the variance of a serial correlation: 1 + (series − 1)·ρ².

    ρ is the correlation between two errors of one period.
    """
    if by_period is None:
        return 1.0
    counts, totals, squares = by_period.merged().sums.T
    if not (pairs := counts @ (counts - 1)):
        return 1.0
    inflation = 1 + (totals @ totals / squares.sum() - 1) ** 2 * counts.sum() / pairs
    return float(inflation) if inflation > _LEAST_INFLATION else 1.0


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
