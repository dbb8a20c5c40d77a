"""Newey and West's meat for one series whose rows are in time order."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ordinate.covariance.meat import Meat, by_cell, clusters_of
from ordinate.covariance.neighbours import Neighbours
from ordinate.covariance.row_meat import (
    ExactRows,
    by_level,
    exact_rows,
    fixed_by_one_row,
    in_level_order,
    summing_axes,
)
from ordinate.covariance.scores import ScoredRows, Scores
from ordinate.errors import OptionError
from ordinate.fitted.leverage import sparse_whitened, whitened_rows
from ordinate.kernels.pair import Floats
from ordinate.moments.keyed import KeyColumn, KeyedSums
from ordinate.scan.plans import Plan, add
from ordinate.solvers.arrow import Arrow
from ordinate.tables.batch import Batch
from ordinate.tables.time.timeline import PERIOD
from ordinate.text import as_typed, counted, shell_word

_FEW_ROWS = 50


def default_lags(periods: float) -> int:
    """Their rule of 1994."""
    return int(4 * (periods / 100) ** (2 / 9))


def newey_west(scores: Scores, given: int | None) -> Plan[Meat | None]:
    """Σs·s' over rows up to some lags apart, under Bartlett's weights. None if gaps are the rule."""
    lags = min(default_lags(scores.n) if given is None else given, int(scores.n) - 1)
    sums, exact, runs, gaps = yield scores.job(_serial_scores, lags)
    if gaps and 2 * gaps.total >= scores.n - 1:
        return None
    time, dummies = as_typed("--time", "time="), _dummies(scores)
    for name, (changes, sizes) in runs.items():
        counts = sizes.merged().sums[:, 0]
        if _are_long(changes.total, counts) and (name not in dummies or changes.total < len(counts)):
            cluster = as_typed(f"--cluster {shell_word(name)}", f"cluster={name!r}")
            raise OptionError(
                f"The levels of {name} come in long runs, as series do, and Newey–West's lags would run from "
                f"one into the next. Name the column of times with {time}, or use {cluster} in place of "
                "these errors."
            )
    notes = [
        f"Newey–West errors take the rows as one series in file order. If each {name} is a series of its "
        f"own, name the column of times with {time}."
        for name in [name for name in runs if name not in dummies][:1]
    ]
    matrix, level_sums = sums.total
    if axes := summing_axes(scores):
        matrix = Arrow.of(axes, matrix, may_tie=True)
    levels = in_level_order(scores, level_sums) if level_sums else None
    return of_one_series(scores, matrix, levels, lags, exact, notes)


def of_one_series(
    scores: Scores, matrix: Floats, levels: Floats | None, lags: int, exact: ExactRows, notes: list[str]
) -> Meat:
    few = f"With only {counted(int(scores.n), 'row')}, Newey–West errors tend to be too small."
    notes = [*notes, few] if scores.n < _FEW_ROWS else notes
    label = f"Newey–West, {counted(lags, 'lag')}"
    return Meat(matrix, levels, label, scores.df_resid, notes, unmeasured=fixed_by_one_row(scores, exact))


def _dummies(scores: Scores) -> list[str]:
    """Categories that are series if no level comes back, as seasons do. Two levels are a before and after."""
    layout = scores.linear.layout
    others = {*layout.design.derived, *(each.name for each in scores.random_effects)}
    others |= {each.name for each in scores.levels.groupings}
    return [column for column, levels in layout.levels.items() if len(levels) > 2 and column not in others]


def _groupings(scores: Scores, rows: ScoredRows) -> Iterator[tuple[str, KeyColumn]]:
    for grouping, places in zip(scores.levels.groupings, rows.applied.levels.places):
        yield grouping.name, KeyColumn.of_integers(places)
    for category in scores.random_effects:
        if category.grouping is None:
            yield category.name, clusters_of(rows, category.name)
    for column in _dummies(scores):
        yield column, clusters_of(rows, column)


def _runs(levels: KeyColumn) -> tuple[Neighbours, KeyedSums[Floats]]:
    """How often the level changes from one row to the next, and the rows of each level."""
    numbers = levels.hashes()[:, None]
    return Neighbours.of(numbers, 1, _changes), by_cell([levels], np.ones(len(numbers)))


def _changes(levels: Floats, sign: float) -> float:
    return sign * float(np.count_nonzero(np.diff(levels[:, 0])))


def _are_long(changes: float, counts: Floats) -> bool:
    """Whether the level changes at most half as often as it would among shuffled rows."""
    return 0 < 2 * changes <= counts.sum() - counts @ counts / counts.sum()


def _gaps(periods: Floats, sign: float) -> float:
    return sign * float(np.count_nonzero(np.diff(periods[:, 0]) > 1))


def _serial_scores(scores: Scores, rows: ScoredRows, lags: int) -> tuple[Any, ...]:
    periods = rows.batch.numbers(PERIOD) if scores.timeline and isinstance(rows.batch, Batch) else None
    total = _lagged_products(scores, rows, np.zeros(len(rows.weights)) if periods is None else periods, lags)
    exact = exact_rows(scores, rows)
    if periods is not None:
        return total, exact, {}, Neighbours.of(periods[:, None], 1, _gaps)
    return total, exact, {name: _runs(key) for name, key in _groupings(scores, rows)}, None


def _lagged_products(scores: Scores, rows: ScoredRows, periods: Floats, lags: int) -> Neighbours | None:
    """Each row holds its period, any level and its u, and its score. File order needs no period."""
    sizes, places, total = rows.weights * rows.scores, rows.applied.levels.single, None
    if axes := summing_axes(scores):
        from scipy.sparse import csr_array, hstack

        sparse = sparse_whitened(scores.triangle, axes, rows.applied) * sizes[:, None]
        whole = hstack([csr_array(periods[:, None]), sparse], format="csr")
        return Neighbours.of(whole, lags, partial(_sparse_bartlett, lags))
    measure = partial(_bartlett if places is None else _bartlett_with_levels, lags)
    for part, z, _ in whitened_rows(scores.triangle, rows, with_leverages=False):
        leading: list[Any] = [periods[part]]
        if places is not None:
            leading += [places[part], sizes[part] / scores.levels.weights[places[part]]]
        total = add(total, Neighbours.of(np.column_stack([*leading, z * sizes[part, None]]), lags, measure))
    return total


def _weights(periods: Floats, lags: int) -> Iterator[tuple[int, Floats]]:
    """For k = 1, 2, …, Bartlett's weight between each row and the kth after it."""
    for k in range(1, min(lags + 1, len(periods))):
        steps = np.maximum(np.abs(periods[k:] - periods[:-k]), k)
        yield k, np.maximum(1 - steps / (lags + 1), 0)


def around(scores: Floats, weights: Iterable[tuple[int, Floats]]) -> Floats:
    """For each row, its own scores plus those before and after it, under the weights for each lag."""
    near = scores.copy()
    for k, own in weights:
        near[k:] += own[:, None] * scores[:-k]
        near[:-k] += own[:, None] * scores[k:]
    return near


def _bartlett(lags: int, rows: Floats, sign: float) -> tuple[Floats, None]:
    scores = np.ascontiguousarray(rows[:, 1:])
    past = np.zeros_like(scores)
    for k, weights in _weights(rows[:, 0].copy(), lags):
        past[k:] += weights[:, None] * scores[:-k]
    lagged = scores.T @ past
    return sign * (scores.T @ scores + lagged + lagged.T), None


def _sparse_bartlett(lags: int, rows: Any, sign: float) -> tuple[Any, None]:
    """The same beside a large category, in the axes where a row costs only its non-zeros."""
    scores = rows[:, 1:]
    half = scores.T @ scores / 2
    for k, weights in _weights(rows[:, :1].toarray()[:, 0], lags):
        half += scores[k:].T @ (scores[:-k] * weights[:, None])
    return sign * (half + half.T).tocsr(), None


def _bartlett_with_levels(lags: int, rows: Floats, sign: float) -> tuple[Floats, KeyedSums[Floats] | None]:
    periods, levels, u, scores = rows[:, 0].copy(), rows[:, 1].astype(np.int64), rows[:, 2], rows[:, 3:]
    near, near_u = around(scores, _weights(periods, lags)), u.copy()
    for k, weights in _weights(periods, lags):
        near_u[k:] += 2 * weights * np.where(levels[k:] == levels[:-k], u[:-k], 0)
    sums = by_level(levels, sign * u[:, None] * np.column_stack([near_u, near])) if len(rows) else None
    return sign * scores.T @ near, sums
