"""The training data as a penalised estimator sees it: moments or, for a very wide design, the rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ordinate import limits
from ordinate.design.encoding import AnyBatch
from ordinate.design.layout import Layout
from ordinate.design.rows.sample import Partition, Sample
from ordinate.errors import LimitError
from ordinate.estimators.base import Task
from ordinate.estimators.penalised.wide import DenseData, SparseData
from ordinate.kernels.pair import Floats, Ints
from ordinate.kernels.rows import Key, response_key
from ordinate.moments.moments import Moments
from ordinate.scan.plans import Plan, all_but_each
from ordinate.solvers.absorbed import level_means
from ordinate.solvers.exact import Factored
from ordinate.solvers.penalty import penalty_scales, penalty_ties
from ordinate.solvers.problem import Problem
from ordinate.solvers.reduced import Reduced
from ordinate.solvers.solution import Solution
from ordinate.solvers.spectrum import Ridges
from ordinate.solvers.ties import NO_TIES, Ties
from ordinate.tables.arrays import ArrayBatch, ArrayTable, is_sparse
from ordinate.text import listed

DENSE_CELLS = 1 << 22  # up to here a dense copy of a sparse matrix is small, and gives standard errors


@dataclass(frozen=True, eq=False)
class MomentData:
    """The moments of the rows and of any folds, with the methods of `DenseData`."""

    moments: Moments
    keys: tuple[Key, ...]
    response: int
    problem: Problem
    folds: tuple[Moments, ...] = ()
    given_deviations: Floats | None = None
    ties: Ties = NO_TIES

    @staticmethod
    def of(task: Task) -> MomentData:
        assert task.moments is not None
        deviations = task.original.problem.deviations() if task.original else None
        keys, ties = task.layout.keys, penalty_ties(task.layout)
        return MomentData(
            task.moments, keys, task.response, task.problem, tuple(task.folds), deviations, ties
        )

    @property
    def weight(self) -> float:
        return self.problem.weight

    def deviations(self) -> Floats:
        return self.problem.deviations() if self.given_deviations is None else self.given_deviations

    def only(self, columns: Ints) -> MomentData:
        keys = tuple(self.keys[j] for j in columns)
        return replace(self, keys=keys, problem=self.problem.only(columns), ties=self.ties.among(columns))

    def reduced(self, scales: Floats) -> Reduced:
        return Reduced.of(self.problem, scales).tied(self.ties)

    def ridge(self, scales: Floats, strength: float, ridges: Ridges | None = None) -> Solution:
        """The exact solver, with the penalty added to the diagonal in pairs."""
        problem = self.problem
        solution = Factored.of(problem.with_ridge(strength, scales, self.ties)).solution()
        assert solution.unit_errors is not None
        shrunk = strength * np.nansum(self.ties.shrunk(scales, solution.unit_errors, solution.triangle))
        return replace(
            solution,
            method="ridge",
            residual_norm=problem.misfit(solution.estimates)[0],
            explained_norm=None,
            df_model=min(solution.df_model - float(shrunk), problem.n - problem.absorbed),
            ridge=strength,
        )

    def splits(self) -> Iterator[tuple[MomentData, MomentData]]:
        """Each fold's training and held-out part."""

        def part(moments: Moments) -> MomentData:
            problem = Problem.of(moments, self.keys, [self.response])
            return MomentData(moments, self.keys, self.response, problem, ties=self.ties)

        if len(self.folds) > 1:
            yield from zip(map(part, all_but_each(self.folds)), map(part, self.folds))

    @cached_property
    def level_means(self) -> tuple[Floats, Floats]:
        """Each absorbed level's weight, and its means of the columns and of the response."""
        return level_means(self.moments, (*self.keys, response_key(self.response)))

    def held_out_squares(self, theta: Floats, training: MomentData) -> tuple[Floats, float]:
        """Σw·r² for each row of θ, and the Σw that goes with it.

        With absorbed levels, that is the error within levels plus that of each level's training mean.
        A level that training lacks has no such mean, so its weight does not count.
        """
        factored = Factored.of(self.problem)
        lower = factored.lower()
        squares = ((lower[-1] - theta @ lower[:-1]) ** 2).sum(axis=1) + factored.residual_norms()[0] ** 2
        if self.moments.level_sums is None or training.moments.level_sums is None:
            return squares, self.weight
        labels = self.moments.level_sums.categories[0].labels
        places = training.moments.level_sums.categories[0].labels.places(labels)
        shared = places >= 0
        weights, means = (values[shared] for values in self.level_means)
        gaps = (means - training.level_means[1][places[shared]]) * np.sqrt(weights)[:, None]
        root = np.asarray(np.linalg.qr(gaps, mode="r")).T
        return squares + ((root[-1] - theta @ root[:-1]) ** 2).sum(axis=1), float(weights.sum())


Data = MomentData | DenseData


def data_of(task: Task, *, may_stay_sparse: bool, folds: Partition | None = None) -> Plan[Data]:
    """The moments if there are any. Otherwise one pass brings the rows into memory."""
    if task.moments:
        return MomentData.of(task)
    assert task.columns is not None and task.scanner is not None
    layout, n, table = task.layout, task.columns.count, task.scanner.table
    cells = n * len(layout.keys)
    sparse = isinstance(table, ArrayTable) and is_sparse(table.whole.predictors)
    if sparse and may_stay_sparse and cells > DENSE_CELLS and not layout.design.weighting.are_repeats:
        from scipy.sparse import vstack

        blocks, y, weights = yield partial(_sparse_rows, layout, task.sample, task.response)
        x, columns = vstack(blocks), task.columns.chosen(layout.keys)
        return SparseData(x, np.concatenate(y), np.concatenate(weights), None, None, columns, task.seed)
    if cells > limits.WIDE_CELLS or n > limits.MOMENT_COLUMNS:
        large = [column for column, levels in layout.levels.items() if 10 * len(levels) > len(layout.keys)]
        fewer = "merge rare levels" if layout.design.target else "absorb a category"
        raise LimitError(
            f"The design has {n:,.0f} rows and {len(layout.keys):,} columns. "
            f"The limits are {limits.MOMENT_COLUMNS:,} columns; or, for a wider "
            f"one, {limits.MOMENT_COLUMNS:,} rows and {limits.WIDE_CELLS:,} cells. "
            f"Use fewer columns, or {fewer}. For ridge of a given strength, --solver sgd also works."
        ).about(max(large, key=lambda column: len(layout.levels[column]), default=None))
    pieces = yield partial(_dense_rows, layout, task.sample, task.response, folds)
    return replace(DenseData(*map(np.concatenate, pieces)), ties=penalty_ties(layout))


def _sparse_rows(
    layout: Layout, sample: Sample, response: int, batch: AnyBatch
) -> tuple[list[Any], ...] | None:
    rows = sample.rows(layout.design, batch)
    if not rows:
        return None
    assert isinstance(rows.batch, ArrayBatch)
    return [rows.batch.predictors.astype(np.float64)], [rows.response(response).hi], [rows.weights_or_ones()]


def _dense_rows(
    layout: Layout, sample: Sample, response: int, folds: Partition | None, batch: AnyBatch
) -> tuple[list[Any], ...] | None:
    rows = sample.rows(layout.design, batch)
    if not rows:
        return None
    x = rows.encoded.rows.arranged(layout.positions(rows.encoded.rows.keys), len(layout.keys))
    parts = folds(rows.batch) if folds else np.zeros(len(x))
    return [x], [rows.response(response).hi], [rows.weights_or_ones()], [rows.counts], [parts]


def scales_and_notes(layout: Layout, data: Data, standardize: bool) -> tuple[Floats, tuple[str, ...]]:
    """A penalty hides that the absorbed levels explain a column, since nothing is aliased. So say it."""
    deviations = data.deviations()
    scales, absorbed = penalty_scales(layout, deviations, standardize), layout.design.formula.grouping_name
    if absorbed and (names := np.array(layout.names)[(deviations == 0) & (scales > 0)].tolist()):
        return scales, (f"Constant within each {absorbed}, so given no effect: {listed(names)}.",)
    return scales, ()
