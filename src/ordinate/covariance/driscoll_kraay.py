"""The meat of HAC errors that follow a time column: Newey and West's, of the scores summed in each period.

Where a period has several rows, that is Driscoll and Kraay's. The sums add, so the rows may be in any order.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ordinate.covariance.cluster_leverage import drawn_evenly, lone_directions, unreached
from ordinate.covariance.clusters import ClusterSums, LevelCells
from ordinate.covariance.meat import Meat, by_cell, clusters_of, sums_at, without_empty
from ordinate.covariance.newey_west import around, default_lags, newey_west, of_one_series
from ordinate.covariance.pooled_meat import score_matrices
from ordinate.covariance.row_meat import exact_rows
from ordinate.covariance.scores import ScoredRows, Scores
from ordinate.fitted.robust import Unmeasured
from ordinate.kernels.dispatch import add_rows
from ordinate.kernels.pair import Floats, Ints
from ordinate.moments.keyed import KeyColumn, KeyedSums, Run
from ordinate.scan.plans import Plan
from ordinate.tables.time.timeline import PERIOD, Timeline
from ordinate.text import counted, number

_FEW_PERIODS = 20
_OTHERWISE = "If there are many series and they share no shocks, cluster by series instead."
_COARSER = "Use a coarser time, or cluster the errors by long stretches of it."


def by_period(scores: Scores, timeline: Timeline, given: int | None) -> Plan[Meat]:
    """Lags count steps of the time. Their default grows with the median gap, if most steps are empty.

    Where times have no step, the median gap stands for one.
    """
    is_one_series = timeline.step and timeline.n_series == 1 and not timeline.repeats
    if is_one_series and (given or 0) < scores.n and (meat := (yield from newey_west(scores, given))):
        return meat  # it holds no more than a batch
    sums, n_rows, cells, drawn, exact = yield scores.job(_period_scores)
    run = sums.scores.merged()
    order = np.argsort(periods := run.keys[0].integers().view(np.float64))
    periods, whitened, count = periods[order], scores.triangle.whitened(run.sums[order]), run.count
    usual = float(np.median(np.diff(periods))) if count > 1 else 1.0
    step, gap = (1.0, int(usual)) if timeline.step else (usual, 1)
    lags = (default_lags(count) + 1) * gap - 1 if given is None else given
    lags = min(lags, round((periods[-1] - periods[0]) / step))
    width = (lags + 1) * step
    near = around(whitened, _weights(periods, width))
    matrix = (whitened.T @ near + near.T @ whitened) / 2
    levels = _level_terms(scores, cells.sums.merged(), periods, near, width) if cells.sums else None
    short = (
        f"Lags count steps of {timeline.step}, but most times of {timeline.time} are {gap:,} steps apart or "
        "more, so few rows are within reach of each other. Give more lags, or leave them to their default."
    )
    notes = [short] if 0 < lags < gap else []
    if n_rows == count:
        return of_one_series(scores, matrix, levels, lags, exact, notes)

    # About the number of stretches of time that the lags leave independent. See docs/inference.md.
    df = min((count - 1) / max((lags + 1) / gap, 2), scores.df_resid)
    label = f"Driscoll–Kraay, {counted(count, 'period')}, {counted(lags, 'lag')}"
    meat = Meat(matrix, levels, label, max(df, 1))
    if df < 1:
        cause = f"only {counted(count, 'period')} with {counted(lags, 'lag')}"
        note = "Driscoll–Kraay errors need three periods or more, and two more than lags. " + _OTHERWISE
        return replace(meat, levels=None, notes=[note], unmeasured=Unmeasured.of(np.eye(len(matrix)), cause))
    lone = np.empty((0, len(matrix)))
    if drawn:
        lone, _ = yield from lone_directions(scores, [PERIOD], drawn, scores.levels.are_free)
    elif len(matrix) and not scores.random_effects:
        lone = unreached(whitened.T @ whitened, count)
    few = (
        f"With only {count} periods, Driscoll–Kraay errors are rough, so their tests have {number(df, 2)} "
        f"degrees of freedom. {_OTHERWISE}"
    )
    unmeasured = Unmeasured.of(lone, f"one period of {timeline.time} alone")
    return replace(meat, notes=notes + [few] * (count < _FEW_PERIODS), unmeasured=unmeasured)


def _period_scores(scores: Scores, rows: ScoredRows) -> tuple[Any, ...]:
    """The sums, the count of rows, Σu for each level and period, and rows that show what has no error."""
    periods, sizes = clusters_of(rows, PERIOD), rows.weights * rows.scores
    sums = np.zeros((len(periods.labels), len(scores.linear.layout.keys)))
    for part, matrix in score_matrices(scores, rows.applied):
        present = KeyColumn.of_integers(periods.codes[part].astype(np.int64))
        own = sums_at(present.codes, len(present.labels), matrix, sizes[part])
        add_rows(sums, present.labels.to_numpy(), own)
    run = Run((KeyColumn(np.arange(len(sums), dtype=np.int32), periods.labels),), sums)
    cells = None
    if (places := rows.applied.levels.single) is not None and not scores.random_effects:
        cells = by_cell([KeyColumn.of_integers(places), periods], sizes / scores.levels.weights[places])
    drawn = drawn_evenly(scores, rows, [periods])
    total = ClusterSums(KeyedSums.of(run), "Periods", _COARSER)
    return total, len(sizes), LevelCells(cells), drawn, exact_rows(scores, rows)


def _weights(periods: Floats, width: float, series: Ints | None = None) -> Iterator[tuple[int, Floats]]:
    """For k = 1, 2, …, Bartlett's weight between each entry and the kth after it. Entries are in order."""
    for k in range(1, len(periods)):
        weights = np.maximum(1 - (periods[k:] - periods[:-k]) / width, 0)
        if series is not None:
            weights = weights * (series[k:] == series[:-k])
        if not weights.any():
            return
        yield k, weights


def _level_terms(scores: Scores, cells: Run[Floats], periods: Floats, near: Floats, width: float) -> Floats:
    """Each level's own variance, and its covariance with the slopes."""
    from scipy.sparse import csr_array

    levels, times = cells.keys[0].integers(), cells.keys[1].integers().view(np.float64)
    order = np.lexsort((times, levels))
    levels, times, u, count = levels[order], times[order], cells.sums[order, 0], scores.levels.rank
    own = np.asarray(np.bincount(levels, u * u, count), np.float64)
    for k, weights in _weights(times, width, levels):
        own += np.bincount(levels[k:], 2 * weights * u[k:] * u[:-k], count)
    cross = csr_array((u, (levels, np.searchsorted(periods, times))), shape=(count, len(periods))) @ near
    return without_empty(scores.levels, np.column_stack([own, cross]), own)
