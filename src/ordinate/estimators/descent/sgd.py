"""Stochastic gradient descent over the training rows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ordinate import limits
from ordinate.errors import ConvergenceError, LimitError
from ordinate.estimators.base import Task
from ordinate.estimators.descent.batch import DescentEstimator
from ordinate.estimators.descent.column_order import ColumnOrder, pile_of
from ordinate.estimators.descent.gradient import as_solution
from ordinate.estimators.descent.lms import (
    ColumnStatistics,
    DescentOutcome,
    loss_over_rows,
    stochastic_descent,
)
from ordinate.estimators.descent.shuffled_rows import ShuffledRows
from ordinate.fitted.offers import Offers
from ordinate.kernels.pair import Floats, Pair
from ordinate.kernels.rows import response_key
from ordinate.moments.columns import ColumnMoments
from ordinate.notes import Note
from ordinate.options import SGD
from ordinate.scan.plans import Plan
from ordinate.solvers.problem import CONSTANT, Problem
from ordinate.solvers.solution import Solution
from ordinate.tables.arrays import ArrayTable, is_sparse
from ordinate.text import counted

CHECKED_COLUMNS = 256  # up to here the moments are cheap, and are taken to measure the result against

_NO_MOMENTS = (
    "Without moments, dependent columns go unnoticed, and the degrees of freedom assume there are none."
)


@dataclass(frozen=True, kw_only=True)
class StochasticDescent(DescentEstimator):
    options: SGD

    takes = frozenset({"descent"})
    typed_as = "--solver sgd", "solver=SGD()"
    goes_wide = "past most_columns"

    @property
    def most_columns(self) -> int:
        return limits.MOMENT_COLUMNS if self.tuned else CHECKED_COLUMNS

    @property
    def offers(self) -> Offers:
        reason = "a fit by stochastic gradient descent has none. Use the exact solver"
        return replace(self.exact.offers, robust_errors=False, no_moments=reason)

    def solve(self, task: Task) -> Plan[Solution]:
        summary = ColumnMoments.of_moments(task.moments) if task.moments else task.columns
        assert summary is not None
        deviations = np.sqrt(_variances(summary.chosen(task.layout.keys)))
        if task.moments:
            optimum = yield from self.exact.solve(task)
            strength, scales = self.ridge(task, optimum, deviations)
        else:
            optimum, strength = None, self._given_strength()
            scales = self.scales(task, strength, deviations)
        outcome = self._descended(task, summary, strength, scales, optimum)
        if optimum:
            solution = as_solution(task.problem, optimum, outcome.theta, outcome.converged, outcome.descent)
        else:
            solution = _without_moments(task, summary, outcome, strength, scales)
        solution = replace(solution, method="stochastic gradient descent", digits=None, trace=outcome.trace)
        if outcome.converged:
            return solution
        failure = (
            f"Stochastic gradient descent did not converge in {counted(outcome.descent.count, 'epoch')}."
        )
        note = Note("unconverged", f"{failure} Raise --epochs or --tol, or use the exact solver.")
        return replace(solution, notes=(*solution.notes, note))

    def _given_strength(self) -> float:
        strength = self.penalty.strength if self.penalty else 0.0
        if not isinstance(strength, float):
            raise LimitError(
                "Choosing this penalty needs moments, and the design is over their limit of "
                f"{limits.MOMENT_COLUMNS:,} columns. Give --ridge a number."
            )
        return strength

    def _descended(
        self, task: Task, summary: ColumnMoments, strength: float, scales: Floats, optimum: Solution | None
    ) -> DescentOutcome:
        """`optimum` is the exact answer where the design is narrow. It only judges the descent."""
        assert task.scanner is not None
        table = task.scanner.table
        whole = table.whole if isinstance(table, ArrayTable) else None
        in_memory = whole is not None and isinstance(whole.predictors, np.ndarray)
        all_sparse = whole is not None and is_sparse(whole.predictors)
        order = ColumnOrder(task.layout, all_sparse, self.options.precondition)
        own = summary.chosen(order.keys)
        columns = ColumnStatistics(
            len(order.dense),
            task.n_rows,
            own.weight,
            own.means,
            _variances(own),
            order.spread(strength * scales**2),
            task.layout.design.has_intercept_column,
            float(summary.chosen((response_key(task.response),)).means[0]),
        )
        job = partial(pile_of, order, task.sample, task.response)
        piles = [job(whole)] if whole and in_memory else task.scanner.each(job)
        rng = np.random.default_rng(task.seed) if self.options.shuffle else None
        shuffled = ShuffledRows(filter(None, piles), task.n_rows, rng, held=in_memory)
        objective, least = partial(loss_over_rows, shuffled, columns), None
        if optimum:
            system = task.problem.with_ridge(strength, scales)
            objective = partial(_loss_from_moments, system, order)
            least = system.misfit(optimum.estimates)[0] ** 2
        start = None if task.start is None else order.spread(task.start)
        try:
            outcome = stochastic_descent(shuffled, columns, self.options, objective, least, start)
        except ConvergenceError as error:
            error.trace = order.trace(error.trace)
            raise
        return replace(outcome, theta=order.folded(outcome.theta), trace=order.trace(outcome.trace))


def _variances(columns: ColumnMoments) -> Floats:
    variances = columns.squares / columns.weight
    return np.where(variances > (CONSTANT * columns.means) ** 2, variances, 0.0)


def _loss_from_moments(system: Problem, order: ColumnOrder, theta: Floats) -> tuple[float, Floats]:
    norm, gradient = system.misfit(Pair.of(order.folded(theta)))
    return norm * norm, order.spread(gradient)


def _without_moments(
    task: Task, summary: ColumnMoments, outcome: DescentOutcome, strength: float, scales: Floats
) -> Solution:
    """Without moments, the error is the last epoch's, and each column's freedom is counted alone."""
    theta, response = outcome.theta, summary.chosen((response_key(task.response),))
    penalty = strength * float((scales * theta) @ (scales * theta))
    squares = float(outcome.trace.measures["loss"][-1]) - penalty
    total = float(response.squares[0])
    if not task.layout.design.has_intercept_column:
        total += float(response.weight * response.means[0] ** 2)
    sizes = summary.chosen(task.layout.keys).squares
    shares = np.divide(sizes, sizes + strength * scales**2, out=np.ones(len(theta)), where=scales > 0)
    return Solution(
        method="stochastic gradient descent",
        estimates=Pair.of(theta),
        aliased=np.zeros(len(theta), bool),
        residual_norm=max(squares, 0) ** 0.5,
        total_norm=total**0.5,
        df_model=min(summary.count, float(shares.sum())),
        converged=outcome.converged,
        ridge=strength,
        descent=outcome.descent,
        notes=(_NO_MOMENTS,),
    )
