"""Stochastic gradient descent that carries on from one chunk of arrays to the next."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ordinate.fitted.term_sizes import TermSizes
from ordinate.kernels.pair import Floats, Pair
from ordinate.kernels.rows import response_key
from ordinate.model.model import Model
from ordinate.moments.columns import ColumnMoments
from ordinate.options import SGD
from ordinate.scan.backends import scanning
from ordinate.sklearn._fitting.arrays import TrainingArrays
from ordinate.sklearn._fitting.partial_moments import check_unchanged
from ordinate.training.context import Context
from ordinate.training.gathering.main_pass import MainPass
from ordinate.training.notes.fit_notes import no_rows
from ordinate.training.pipeline import fit_gathered
from ordinate.training.request.request import Request
from ordinate.training.request.spec import Spec


@dataclass(frozen=True, eq=False)
class DescentState:
    model: Model
    iterate: Floats  # where the next step starts; the model may hold a mean of many
    columns: ColumnMoments  # of every row so far

    def moved_to(self, theta: Floats) -> "DescentState":
        """As it is, unless the caller has set other coefficients than the model's."""
        fit = self.model._fit
        if np.array_equal(theta, fit.solution.estimates.hi):
            return self
        moved = replace(fit, solution=replace(fit.solution, estimates=Pair.of(theta)))
        return DescentState(Model(moved, self.model._record), theta, self.columns)


def each_target(
    arrays: TrainingArrays, earlier: Sequence[DescentState] | None
) -> list[tuple[TrainingArrays, DescentState | None]]:
    if earlier:
        check_unchanged("The number of targets", len(earlier), arrays.y.shape[1])
        check_unchanged("fit_intercept", earlier[0].model._fit.design.formula.intercept, arrays.intercept)
    return [(own, earlier[i] if earlier else None) for i, own in enumerate(arrays.targets())]


def descended(arrays: TrainingArrays, request: Request, start: Floats | None) -> DescentState:
    """A whole descent over these rows alone."""
    design, table = arrays.design, arrays.table
    spec = Spec.of(request, design)
    with scanning(table) as scanner:
        is_wide = table.width + 2 > spec.estimator.most_columns
        context = Context(scanner, table.name, start=start, wide=is_wide)
        gathered = scanner.run(MainPass.of(design, spec, context).everything())
        (model,) = scanner.run(fit_gathered(gathered, spec, context))
    columns = ColumnMoments.of_moments(gathered.moments) if gathered.moments else gathered.columns
    assert columns is not None
    return DescentState(model, model._fit.solution.estimates.hi, columns)


def stepped(
    arrays: TrainingArrays, request: Request, earlier: DescentState | None, start: Floats | None
) -> DescentState:
    """One more epoch, over these rows, from the coefficients that the estimator holds.

    The steps are sized by all the rows so far, since a chunk may be a single row. They do not shrink from
    chunk to chunk; Polyak's mean takes the noise out instead, weighted so as to forget the start.
    """
    design, table, options = arrays.design, arrays.table, request.solver
    assert isinstance(options, SGD)
    if earlier and start is not None:
        earlier = earlier.moved_to(start)
    start, before = (earlier.iterate, earlier.columns.count) if earlier else (start, 0.0)
    one_epoch = replace(request, solver=replace(options, epochs=1), seed=request.seed + int(before))
    spec = Spec.of(one_epoch, design)
    with scanning(table) as scanner:
        context = Context(scanner, table.name, wide=True, start=start)
        gathered = scanner.run(MainPass.of(design, spec, context).everything())
        if (own := gathered.columns) is None:
            if earlier:
                return earlier
            raise no_rows(design, gathered.dropped, context)
        columns = earlier.columns + own if earlier else own
        typical = replace(own, means=columns.means, squares=columns.squares * own.weight / columns.weight)
        (model,) = scanner.run(fit_gathered(replace(gathered, columns=typical), spec, context))
    theta = iterate = model._fit.solution.estimates.hi
    if earlier and options.average:
        theta = iterate + (before / columns.count) ** 2 * (earlier.model._fit.solution.estimates.hi - iterate)
    return DescentState(_scored_on_chunk(model, theta, arrays, own), iterate, columns)


def _scored_on_chunk(model: Model, theta: Floats, rows: TrainingArrays, own: ColumnMoments) -> Model:
    """The model with these estimates, and with the error that they make on this chunk."""
    response = own.chosen((response_key(0),))
    intercept, slopes, total = theta[0], theta[1:], response.squares[0]
    if not rows.intercept:
        intercept, slopes, total = 0.0, theta, total + response.weight * response.means[0] ** 2
    squares = (rows.y[:, 0] - rows.x @ slopes - intercept) ** 2
    note = "This descent has run chunk by chunk. Its statistics describe the last chunk alone."
    solution = replace(
        model._fit.solution,
        estimates=Pair.of(theta),
        residual_norm=float(np.sqrt(squares.sum() if rows.weights is None else squares @ rows.weights)),
        total_norm=float(np.sqrt(total)),
        trace=None,
        notes=(note,),
    )
    sizes = TermSizes.of_columns(model._fit.layout, solution.estimates, own)
    fit = replace(model._fit, solution=solution, kept_term_sizes=sizes)
    return Model(fit, replace(model._record, notes=(note,)))
