"""Fits a design with far more columns than rows, by bringing it into memory."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ordinate import limits
from ordinate.design.encoding import AnyBatch, encode
from ordinate.design.sample import screen
from ordinate.errors import LimitError
from ordinate.inference.rowwise import response_of
from ordinate.kernels.pair import Floats, Mask
from ordinate.kernels.rows import INTERCEPT
from ordinate.model.penalty_path import penalty_roles
from ordinate.moments.columns import ColumnMoments
from ordinate.options import Bayes, Lasso, Ridge
from ordinate.scan.plans import Plan
from ordinate.solvers.problem import CONSTANT
from ordinate.solvers.reduced import Reduced
from ordinate.solvers.solution import Solution
from ordinate.tables.arrays import ArrayBatch, ArrayTable, is_sparse
from ordinate.training.context import Setting, inner_folds
from ordinate.training.solving import Data, Rows, Task, solved

DENSE_CELLS = 1 << 22  # up to here a dense copy of a sparse matrix is small, and gives standard errors


def solved_wide(task: Task, summary: ColumnMoments, setting: Setting) -> Plan[Solution]:
    """A large sparse matrix stays sparse, unless the penalty is to be tuned."""
    table, penalty = setting.scanner and setting.scanner.table, task.recipe.penalty
    tuned = (
        task.recipe.tunes_by_folds
        or isinstance(penalty, Bayes)
        or (isinstance(penalty, Ridge) and not isinstance(penalty.strength, float))
    )
    sparse = isinstance(table, ArrayTable) and is_sparse(table.whole.predictors)
    small = summary.count * len(task.layout.keys) <= DENSE_CELLS
    if tuned or small or not sparse or task.layout.design.frequency:
        return (yield from solved((yield from in_memory(task, summary))))
    from scipy.sparse import vstack

    from ordinate.solvers.sparse import sparse_ridge

    blocks, y, weights = yield partial(_sparse_block, task)
    columns = summary.chosen(task.layout.keys)
    rows = SparseRows(vstack(blocks), np.concatenate(y), np.concatenate(weights), False, columns)
    if isinstance(penalty, Lasso) or task.recipe.bounds:
        return (yield from solved(replace(task, data=rows)))
    if isinstance(penalty, Ridge):
        assert isinstance(penalty.strength, float)
        scales = rows.penalty_scales(*penalty_roles(task.layout, penalty))
        return sparse_ridge(rows.reduced(scales), penalty.strength, task.recipe.seed)
    return sparse_ridge(rows.reduced((task.layout.terms >= 0).astype(np.float64)), 0.0, task.recipe.seed)


@dataclass(frozen=True, eq=False)
class SparseRows(Rows):
    """Here `x` lacks the column of ones."""

    columns: ColumnMoments

    def _deviations(self) -> Floats:
        deviations = np.sqrt(self.columns.squares / self.columns.weight)
        return np.asarray(deviations * (deviations > CONSTANT * np.abs(self.columns.means)))

    def penalty_scales(self, standardised: Mask, free: Mask) -> Floats:
        deviations = self._deviations()
        return np.where(free, 0.0, np.where(standardised & (deviations > 0), deviations, 1.0))

    def reduced(self, scales: Floats) -> Reduced:
        from ordinate.solvers.sparse import Centred

        first = int(self.columns.keys[0] == INTERCEPT)
        if first and scales[0]:
            raise LimitError("A bound on the intercept does not go with a sparse matrix this wide.")
        means, spreads = self.columns.means[first:], self._deviations()[first:]
        sizes = spreads if first else np.hypot(spreads, means)
        gains = (sizes > 0) / scales[first:]
        matrix: Any = Centred(
            self.x, np.sqrt(self.weights), first * means, gains, sizes * gains * self.columns.weight**0.5
        )
        alone = Reduced.of_rows(
            np.ones((len(self.y), first)), self.y, self.weights, len(self.y), scales[:first]
        )
        return replace(
            alone,
            matrix=matrix,
            penalised=np.arange(first, len(scales)),
            scales=scales[first:],
            free_slopes=np.hstack([means[None][:first], alone.free_slopes]),
        )


def _sparse_block(task: Task, batch: AnyBatch) -> tuple[list[Any], ...] | None:
    screened = screen(task.layout.design, task.subset(batch), task.recipe.also)
    rows, weights = screened.batch, screened.weights
    if not rows.count:
        return None
    assert isinstance(rows, ArrayBatch) and rows.responses is not None
    y = np.asarray(rows.responses[:, task.response], dtype=np.float64)
    return [rows.predictors.astype(np.float64)], [y], [np.ones(rows.count) if weights is None else weights]


def in_memory(task: Task, summary: ColumnMoments) -> Plan[Task]:
    size = len(task.layout.keys)
    if summary.count * size > limits.WIDE_CELLS or summary.count > limits.MOMENT_COLUMNS:
        raise LimitError(
            f"The design has {summary.count:,.0f} rows and {size:,} columns. "
            f"The limits are {limits.MOMENT_COLUMNS:,} columns; or, for a wider "
            f"one, {limits.MOMENT_COLUMNS:,} rows and {limits.WIDE_CELLS:,} cells. "
            "Use --solver sgd with --ridge, or absorb a category."
        )
    x, y, weights, parts = (np.concatenate(column) for column in (yield partial(_matrix, task)))
    frequency = task.layout.design.frequency
    folds: list[tuple[Data, Data]] = [
        (
            Rows(x[~held], y[~held], weights[~held], frequency),
            Rows(x[held], y[held], weights[held], frequency),
        )
        for part in np.unique(parts)
        if not (held := parts == part).all()
    ]
    return replace(task, data=Rows(x, y, weights, frequency), folds=folds)


def _matrix(task: Task, batch: AnyBatch) -> tuple[list[np.ndarray], ...] | None:
    layout, screened = task.layout, screen(task.layout.design, task.subset(batch), task.recipe.also)
    if not screened.batch.count:
        return None
    rows = encode(layout.design, screened.batch, screened.weights).rows
    y = response_of(rows, task.response if isinstance(batch, ArrayBatch) else 0).hi
    parts = inner_folds(task.recipe)(screened.batch) if task.recipe.tunes_by_folds else np.zeros(rows.count)
    weights = np.ones(rows.count) if rows.weights is None else rows.weights
    return [rows.arranged(layout.positions(rows.keys), len(layout.keys))], [y], [weights], [parts]
