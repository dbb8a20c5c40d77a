"""Breusch and Godfrey's test of order one: n·R² of the residual on the one before it and the model's columns.

A lagged response takes up most of the correlation between neighbouring errors, so Durbin and Watson's test
misses it. Here it is measured in what the columns leave of the earlier residual.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ordinate.checks.influence import fitted_rows
from ordinate.checks.previous_rows import LaggedColumn, are_same, response_forms, series_of
from ordinate.checks.score_test import ScoreSums
from ordinate.covariance.neighbours import Neighbours
from ordinate.covariance.row_meat import by_level
from ordinate.design.encoding import AnyBatch
from ordinate.design.expressions import Evaluator
from ordinate.design.rows.sample import Sample
from ordinate.fitted.fit import Fit
from ordinate.fitted.statistics import chi_square_p
from ordinate.formula.nodes import Name
from ordinate.kernels.pair import Floats
from ordinate.scan.plans import Plan, add
from ordinate.tables.batch import Batch
from ordinate.tables.time.timeline import PERIOD

_MOST_COLUMNS = 1_000


@dataclass(frozen=True)
class BreuschGodfrey:
    statistic: float
    p_value: float  # it allows for the bias of levels, and for shocks that series share
    correlation: float  # partial, and beyond that bias
    plain_p_value: float  # it does not
    robust_p_value: float  # it allows for uneven variance
    bias: float  # the most by which levels may move the correlation


def breusch_godfrey(
    fit: Fit, sample: Sample, column: LaggedColumn | None, inflation: float
) -> Plan[BreuschGodfrey | None]:
    """None where there is no valid test, as with instruments, whose residuals vary with the columns."""
    if fit.design.formula.instruments or len(fit.layout.keys) > _MOST_COLUMNS:
        return None
    sums, level_sums, links = (yield partial(_sums, fit, sample, column)).total
    if level_sums:
        run, products = level_sums.merged(), sums.products.copy()
        places = run.keys[0].integers()
        products[0, 0] -= np.square(run.sums[:, 0]) @ (1 / fit.levels.weights[places])
        sums = replace(sums, products=products)
    found = sums.test([0], list(range(1, len(sums.scores))))
    if math.isnan(found.statistic):
        return None
    n = float(sums.count)
    bias = _own_means(fit, n - links) / n
    size = max(math.sqrt(found.share) - bias, 0)
    p_value, plain = chi_square_p(n * size**2 / inflation, 1), chi_square_p(n * found.share, 1)
    return BreuschGodfrey(
        n * found.share, p_value, math.copysign(size, sums.scores[0]), plain, found.p_value, bias
    )


def _own_means(fit: Fit, stretches: float) -> float:
    """The levels that may each be the mean of a stretch of rows, which draws their errors together.

    With T rows to a level, that moves the correlation by up to 1/T, in either direction (Nickell's bias).
    """
    dummies = max(map(len, fit.layout.levels.values()), default=0)
    levels, time = fit.levels, fit.design.timeline and fit.design.timeline.time
    sizes = zip(levels.groupings, levels.labels, levels.widths)
    effects = sum(len(labels) * width for each, labels, width in sizes if time not in each.part_names)
    return effects + min(dummies, stretches - 1)


def _sums(fit: Fit, sample: Sample, column: LaggedColumn | None, batch: AnyBatch) -> Neighbours | None:
    """A row follows the one before if both are of one series, and it looks back to that row's mark."""
    if (rows := fitted_rows(fit, sample, batch)) is None:
        return None
    assert isinstance(rows.batch, Batch)
    marks = wanted = np.zeros(rows.batch.count)
    if column:
        evaluator = Evaluator(fit.design, rows.batch)
        marks = response_forms(fit, rows, evaluator)[column.form]
        wanted = evaluator.numbers(Name(column.name))
    elif fit.design.lags:
        marks = rows.batch.numbers(PERIOD)
        wanted = marks - 1
    roots, places, triangle = np.sqrt(rows.weights), rows.applied.levels.single, fit.solution.triangle
    has_means = places is not None and fit.levels.are_free
    levels = places if places is not None and has_means else np.zeros(len(roots))
    e = roots * rows.residuals / fit.sigma
    leading = np.column_stack([e, series_of(fit, rows), marks, wanted, levels, roots])
    measure, total = partial(_measure, are_same if column else np.equal, has_means), None
    for part, matrix in rows.applied.matrices():
        z = triangle.whitened(matrix) if triangle else matrix
        total = add(total, Neighbours.of(np.hstack([leading[part], z * roots[part, None]]), 1, measure))
    return total


def _measure(agree: Any, has_means: bool, rows: Floats, sign: float) -> tuple[Any, ...]:
    """A row with none before it has zero for the earlier residual, as in R's `bgtest`."""
    e, series, marks, wanted, levels, roots = rows[:, :6].T
    follows = (series[1:] == series[:-1]) & agree(marks[:-1], wanted[1:])
    earlier, ones = np.append(0.0, e[:-1] * follows), np.ones(len(e))
    sums = ScoreSums.of(np.vstack([earlier, rows[:, 6:].T]), e, ones, sign * ones)
    means = by_level(levels.astype(np.int64), (sign * roots * earlier)[:, None]) if has_means else None
    return sums, means, sign * follows.sum()
