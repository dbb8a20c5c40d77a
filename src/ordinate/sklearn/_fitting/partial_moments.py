"""Exact fits of arrays that arrive in chunks. Only moments are kept, so the penalty may change."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ordinate import limits
from ordinate.design.design import Design
from ordinate.design.layout import Layout
from ordinate.design.sample import Sample
from ordinate.errors import OptionError
from ordinate.estimators.base import Estimator
from ordinate.kernels.pair import Floats
from ordinate.kernels.rows import RESPONSE_TERM, response_key
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.moments.cells import Cells
from ordinate.scan.backends import scanning
from ordinate.scan.plans import Plan
from ordinate.solvers.problem import Problem
from ordinate.solvers.reduced import Reduced
from ordinate.tables.arrays import ArrayTable
from ordinate.training.array_design import array_design
from ordinate.training.context import Context, without_passes
from ordinate.training.main_pass import Gathered, MainPass
from ordinate.training.notes import no_rows
from ordinate.training.pipeline import fit_gathered, one_response
from ordinate.training.request import Request
from ordinate.training.results import one_or_many, warn_unconverged
from ordinate.training.spec import Spec


def total_weight(table: ArrayTable) -> float:
    """A negative weight is left for the pass to refuse, with its row."""
    weights = table.whole.weights
    return float(table.whole.count if weights is None else np.abs(weights).sum())


def one_target(table: ArrayTable, index: int) -> ArrayTable:
    rows = table.whole
    assert rows.responses is not None
    return ArrayTable(rows.predictors, rows.responses[:, index], rows.weights)


def check_unchanged(what: str, old: int, new: int) -> None:
    if old != new:
        raise OptionError(
            f"{what} was {old} for the earlier rows and is now {new}. Start afresh with a clone."
        )


@dataclass(frozen=True, eq=False)
class Seen:
    """All that is kept of the rows so far."""

    gathered: Gathered
    weight: float

    @staticmethod
    def of(
        table: ArrayTable, names: Sequence[str] | None, intercept: bool, threads: int | None = None
    ) -> Seen:
        """Takes the moments however few the rows are, since more may follow."""
        main_pass = MainPass(array_design(table, names, intercept, False), Sample())
        with scanning(table, threads) as scanner:
            return Seen(scanner.run(main_pass.everything()), total_weight(table))

    def __add__(self, other: Seen) -> Seen:
        return other.after(self)

    def after(self, earlier: Seen | None) -> Seen:
        if earlier is None:
            return self
        old, new = earlier.gathered.design, self.gathered.design
        check_unchanged("The number of targets", len(old.formula.responses), len(new.formula.responses))
        check_unchanged("fit_intercept", old.formula.intercept, new.formula.intercept)
        if earlier.gathered.moments is None:
            raise OptionError(
                "The earlier fit had far more columns than rows, so it kept no moments to add to. Give the "
                f"first rows to partial_fit too, which takes up to {limits.MOMENT_COLUMNS:,} columns."
            )
        gathered = replace(earlier.gathered + self.gathered, design=old if old.weights else new)
        return Seen(gathered, earlier.weight + self.weight)

    def packed(self) -> Seen:
        """With the moments as their filled cells, if that takes less room."""
        moments = self.gathered.moments
        if (
            moments is None
            or isinstance(moments.held, Cells)
            or 2 * np.count_nonzero(moments.held.hi) > moments.held.hi.size
        ):
            return self
        return replace(
            self, gathered=replace(self.gathered, moments=replace(moments, held=Cells.of(moments.held)))
        )

    def fitted(self, request: Request) -> Any:
        plan = fit_gathered(
            self.gathered, Spec.of(request, self.gathered.design), Context(None, ArrayTable.name)
        )
        return warn_unconverged(one_or_many(without_passes(plan)))

    def targets(self) -> list[Seen]:
        """Each response as if it had been the only one."""
        whole, moments, extent = self.gathered, self.gathered.moments, self.gathered.extent
        if moments is None or extent is None:
            return [self]
        columns, parts = tuple(key for key in moments.keys if key[0] != RESPONSE_TERM), []
        for i in range(len(whole.design.formula.responses)):
            own = replace(moments.chosen((*columns, response_key(i))), keys=(*columns, response_key(0)))
            sums = replace(extent, sums=extent.sums[i : i + 1])
            parts.append(
                Seen(Gathered(one_response(whole.design, i), whole.dropped, own, None, sums), self.weight)
            )
        return parts

    def problem(self) -> Problem:
        """That of the first response."""
        if self.gathered.moments is None:
            raise no_rows(self.gathered.design, self.gathered.dropped, Context(None, ArrayTable.name))
        return Problem.of(self.gathered.moments, Layout(self.gathered.design, {}, True).keys)

    def singular_values(self) -> Floats:
        """Of the columns with the intercept taken out."""
        problem = self.problem()
        matrix = Reduced.of(problem, np.where(np.arange(problem.size) < problem.intercept, 0.0, 1.0)).matrix
        values = np.zeros(min(int(problem.n), matrix.shape[1]))
        values[: len(matrix)] = np.linalg.svd(matrix, compute_uv=False)
        return values


def fitted_at_once(
    table: ArrayTable,
    names: Sequence[str] | None,
    intercept: bool,
    request: Request,
    threads: int | None = None,
) -> tuple[Seen, Model | Models]:
    """As `fit_arrays`, which does without moments where the rows are few and the columns many."""
    design = array_design(table, names, intercept, False)
    return _fitted(table, design, Spec.of(request, design), threads)


def fitted_by(
    estimator: Estimator, table: ArrayTable, names: Sequence[str] | None, intercept: bool
) -> Model | Models:
    """For an estimator that no option of `fit` stands for."""
    return _fitted(table, array_design(table, names, intercept, False), Spec(estimator=estimator), None)[1]


def _fitted(
    table: ArrayTable, design: Design, spec: Spec, threads: int | None
) -> tuple[Seen, Model | Models]:
    def plan(context: Context) -> Plan[tuple[Gathered, list[Model]]]:
        gathered = yield from MainPass.of(design, spec, context).everything()
        return gathered, (yield from fit_gathered(gathered, spec, context))

    with scanning(table, threads) as scanner:
        gathered, models = Context(scanner, table.name).run(plan, (spec, design))
    return Seen(gathered, total_weight(table)), warn_unconverged(one_or_many(models))
