"""Feeds the training rows to stochastic gradient descent."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np

from ordinate.design.encoding import AnyBatch, encode
from ordinate.design.layout import Layout
from ordinate.design.sample import screen
from ordinate.errors import ConvergenceError
from ordinate.inference.rowwise import response_of
from ordinate.kernels.pair import Floats, Pair
from ordinate.kernels.rows import INTERCEPT, Key, Sparse, response_key, union
from ordinate.model.penalty_path import penalty_roles
from ordinate.moments.columns import ColumnMoments
from ordinate.options import SGD, Ridge
from ordinate.scan.scanner import Scanner
from ordinate.solvers.deck import Deck, Pile
from ordinate.solvers.descent import measured
from ordinate.solvers.problem import Problem
from ordinate.solvers.solution import Course, Solution
from ordinate.solvers.stochastic import Columns, judge_by_rows, stochastic_descent
from ordinate.tables.arrays import ArrayBatch, ArrayTable, is_sparse, on_host
from ordinate.training.solving import Task

CHECKED_COLUMNS = 256  # up to here the moments are cheap, and are taken to measure the result against


class _Order:
    """The deck's columns: dense, sparse, spare, and last the intercept.

    A spare column is a category's reference level. Learning it apart, then folding it into the
    intercept, removes the one slow direction that treatment contrasts give the loss.
    """

    def __init__(self, layout: Layout, all_sparse: bool, with_spares: bool) -> None:
        self.layout, design = layout, layout.design
        own = [key for key in layout.keys if key != INTERCEPT]
        self.dense = tuple(key for key in own if len(key) == 2 and not all_sparse)
        self.spares: list[Key] = []
        for index, term in enumerate(design.formula.terms):
            if (
                with_spares
                and design.has_intercept_column
                and len(term) == 1
                and (column := design.category(term[0]))
            ):
                cells = [(index, 0, level) for level in layout.levels[column]]
                self.spares += [cell for cell, place in zip(cells, layout.positions(cells)) if place < 0]
        self.keys = (
            *self.dense,
            *(key for key in own if len(key) > 2 or all_sparse),
            *self.spares,
            INTERCEPT,
        )
        self.places, self.in_layout = dict(zip(self.keys, range(len(self.keys)))), layout.positions(self.keys)
        self.in_deck = union(self.keys, layout.keys)[1]

    def folded(self, theta: Floats) -> Floats:
        """From the deck's order to the model's, along the last axis."""
        result = theta[..., self.in_deck]
        for spare in self.spares:
            effect = theta[..., self.places[spare], None]
            result += effect * ((self.layout.terms < 0) * 1.0 - (self.layout.terms == spare[0]))
        return result

    def spread(self, values: Floats) -> Floats:
        return np.append(values, 0.0)[self.in_layout]


def _pile(task: Task, order: _Order, batch: AnyBatch) -> Pile | None:
    design = task.layout.design
    screened = screen(design, task.subset(batch), task.recipe.also)
    if not screened.batch.count:
        return None
    rows, n_dense = encode(design, screened.batch, screened.weights).rows, len(order.dense)
    y = np.ascontiguousarray(response_of(rows, task.response if isinstance(batch, ArrayBatch) else 0).hi)
    places = np.array([order.places.get(key, -1) for key in rows.keys])
    if isinstance(screened.batch, ArrayBatch) and not rows.sparse:
        dense = on_host(screened.batch.predictors)
    else:
        dense = replace(rows, sparse=None).arranged(np.where(places < n_dense, places, -1), n_dense)
    sparse = rows.sparse
    if sparse:
        firsts = np.zeros(len(places), bool)  # a pair's low half is beyond what descent can use
        firsts[np.unique(places, return_index=True)[1]] = True
        indices = np.where(firsts, places, -1)[rows.n_dense + sparse.indices] - n_dense
        used = indices >= 0
        starts = np.concatenate([[0], np.cumsum(used)])[sparse.starts]
        sparse = Sparse(starts, indices[used], sparse.entry_values()[used], len(order.keys) - 1 - n_dense)
    return Pile(
        np.ascontiguousarray(dense, dtype=np.float64),
        y,
        rows.weights,
        sparse if sparse and sparse.width else None,
    )


def by_stochastic_descent(
    task: Task,
    options: SGD,
    scanner: Scanner,
    summary: ColumnMoments,
    optimum: Solution | None,
    rows: int,
    start: Floats | None = None,
) -> Solution:
    """`optimum` is the exact answer where the design is narrow. It only judges the descent."""
    layout, table, penalty = task.layout, scanner.table, task.recipe.penalty
    in_memory = isinstance(table, ArrayTable) and isinstance(table.whole.predictors, np.ndarray)
    order = _Order(
        layout, isinstance(table, ArrayTable) and is_sparse(table.whole.predictors), options.precondition
    )
    own, response = summary.chosen(order.keys), summary.chosen((response_key(task.response),))
    variances, strength, scales = own.squares / own.weight, 0.0, np.zeros(len(layout.keys))
    variances[variances <= 1e-26 * own.means**2] = 0
    if isinstance(penalty, Ridge):
        strength = optimum.details["ridge"] if optimum else float(penalty.strength)  # type: ignore[arg-type]
        (standardised, free), deviations = penalty_roles(layout, penalty), np.sqrt(variances[order.in_deck])
        scales = np.where(free, 0.0, np.where(standardised & (deviations > 0), deviations, 1.0))
    intercept = layout.design.has_intercept_column
    columns = Columns(
        len(order.dense),
        rows,
        own.weight,
        own.means,
        variances,
        order.spread(strength * scales**2),
        intercept,
        float(response.means[0]),
    )

    with ExitStack() as stack:
        job = partial(_pile, task, order)
        piles = [job(table.whole)] if in_memory and isinstance(table, ArrayTable) else scanner.each(job)
        rng = np.random.default_rng(task.recipe.seed) if options.shuffle else None
        deck = Deck((pile for pile in piles if pile is not None), rows, rng, stack, held=in_memory)
        judge, least = judge_by_rows(deck, columns), None
        if optimum and isinstance(task.data, Problem):
            system = task.data.with_ridge(strength, scales)

            def judge(theta: Floats) -> tuple[float, Floats]:
                norm, gradient = system.misfit(Pair.of(order.folded(theta)))
                return norm * norm, order.spread(gradient)

            least = system.misfit(optimum.estimates)[0] ** 2
        try:
            outcome = stochastic_descent(
                deck, columns, options, judge, least, None if start is None else order.spread(start)
            )
        except ConvergenceError as error:
            error.trace = _in_layout(error.trace, order)
            raise

    theta, trace = order.folded(outcome.theta), _in_layout(outcome.trace, order)
    notes = optimum.notes if optimum else ()
    if not outcome.converged:
        notes += (
            f"Stochastic gradient descent did not converge in {outcome.details['epochs']:,} epochs. Raise --epochs or --tol, or use the exact solver.",
        )
    if optimum and isinstance(task.data, Problem):
        solution = replace(
            measured(task.data, optimum, theta, outcome.converged, outcome.details), digits=None
        )
        return replace(solution, method="stochastic gradient descent", trace=trace, notes=notes)
    squares = float(trace.measures["loss"][-1]) - strength * float((scales * theta) @ (scales * theta))
    total = float(response.squares[0] + (not intercept) * response.weight * response.means[0] ** 2)
    sizes = own.squares[order.in_deck]
    return Solution(
        method="stochastic gradient descent",
        estimates=Pair.of(theta),
        aliased=np.zeros(len(theta), bool),
        residual_norm=max(squares, 0) ** 0.5,
        total_norm=total**0.5,
        df_model=min(
            summary.count,
            float(
                np.divide(
                    sizes, sizes + strength * scales**2, out=np.ones(len(theta)), where=scales > 0
                ).sum()
            ),
        ),
        converged=outcome.converged,
        details=outcome.details | ({"ridge": strength} if strength else {}),
        trace=trace,
        notes=(
            *notes,
            "Without moments, dependent columns go unnoticed, and the degrees of freedom assume there are none.",
        ),
    )


def _in_layout(trace: Course, order: _Order) -> Course:
    return Course(trace.measures, None if trace.estimates is None else order.folded(trace.estimates))
