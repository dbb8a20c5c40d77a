"""Stochastic gradient descent that carries on from one chunk of arrays to the next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ordinate.design.design import Design
from ordinate.inference.drivers import Drivers
from ordinate.kernels.pair import Floats, Pair
from ordinate.kernels.rows import response_key
from ordinate.model.model import Model
from ordinate.moments.columns import ColumnMoments
from ordinate.options import SGD
from ordinate.scan.backends import scanning
from ordinate.sklearn._fitting.partial_moments import check_unchanged, one_target
from ordinate.tables.arrays import ArrayTable
from ordinate.training.array_design import array_design
from ordinate.training.context import Context
from ordinate.training.main_pass import MainPass
from ordinate.training.notes import no_rows
from ordinate.training.pipeline import fit_gathered
from ordinate.training.request import Request
from ordinate.training.spec import Spec


@dataclass(frozen=True, eq=False)
class Descent:
    model: Model
    iterate: Floats  # where the next step starts; the model may hold a mean of many
    columns: ColumnMoments  # of every row so far


def each_target(
    table: ArrayTable, earlier: Sequence[Descent] | None
) -> list[tuple[ArrayTable, Descent | None]]:
    rows = table.whole
    assert rows.responses is not None
    count = rows.responses.shape[1]
    check_unchanged("The number of targets", len(earlier) if earlier else count, count)
    return [(one_target(table, i), earlier[i] if earlier else None) for i in range(count)]


def _design(
    table: ArrayTable, names: Sequence[str] | None, intercept: bool, earlier: Descent | None
) -> Design:
    if earlier:
        check_unchanged("fit_intercept", earlier.model._fit.design.formula.intercept, intercept)
    return array_design(table, names, intercept, False)


def descended(
    table: ArrayTable,
    names: Sequence[str] | None,
    intercept: bool,
    request: Request,
    earlier: Descent | None,
    start: Floats | None = None,
) -> Descent:
    """A whole descent over these rows alone, from `start` or else from any earlier estimates."""
    design = _design(table, names, intercept, earlier)
    if start is None and earlier:
        start = earlier.model._fit.solution.estimates.hi
    spec = Spec.of(request, design)
    with scanning(table) as scanner:
        context = Context(
            scanner, table.name, start=start, wide=table.width + 2 > spec.estimator.most_columns
        )
        gathered = scanner.run(MainPass.of(design, spec, context).everything())
        (model,) = scanner.run(fit_gathered(gathered, spec, context))
    columns = ColumnMoments.of_moments(gathered.moments) if gathered.moments else gathered.columns
    assert columns is not None
    return Descent(model, model._fit.solution.estimates.hi, columns)


def stepped(
    table: ArrayTable, names: Sequence[str] | None, intercept: bool, request: Request, earlier: Descent | None
) -> Descent:
    """One more epoch, over these rows.

    The steps are sized by all the rows so far, since a chunk may be a single row. They do not shrink from
    chunk to chunk; Polyak's mean takes the noise out instead, weighted so as to forget the start.
    """
    design, options = _design(table, names, intercept, earlier), request.solver
    assert isinstance(options, SGD)
    start, before = (earlier.iterate, earlier.columns.count) if earlier else (None, 0.0)
    spec = Spec.of(
        replace(request, solver=replace(options, epochs=1), seed=request.seed + int(before)), design
    )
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
    return Descent(_measured(model, theta, table, own), iterate, columns)


def _measured(model: Model, theta: Floats, table: ArrayTable, own: ColumnMoments) -> Model:
    """The model with these estimates, and with the error that they make on this chunk."""
    rows, response = table.whole, own.chosen((response_key(0),))
    intercept, slopes, total = theta[0], theta[1:], response.squares[0]
    if not model._fit.design.formula.intercept:
        intercept, slopes, total = 0.0, theta, total + response.weight * response.means[0] ** 2
    assert rows.responses is not None
    squares = (rows.responses[:, 0] - rows.predictors @ slopes - intercept) ** 2
    note = "This descent has run chunk by chunk. Its statistics describe the last chunk alone."
    solution = replace(
        model._fit.solution,
        estimates=Pair.of(theta),
        residual_norm=float(np.sqrt(squares.sum() if rows.weights is None else squares @ rows.weights)),
        total_norm=float(np.sqrt(total)),
        trace=None,
        notes=(note,),
    )
    drivers = Drivers.of_columns(model._fit.layout, solution.estimates, own)
    return Model(
        replace(model._fit, solution=solution, kept_drivers=drivers), replace(model._record, notes=(note,))
    )
