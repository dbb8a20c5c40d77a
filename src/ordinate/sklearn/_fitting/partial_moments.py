"""Exact fits of arrays that arrive in chunks. Only moments are kept, so the penalty may change."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ordinate import limits
from ordinate.design.layout import plain_layout
from ordinate.errors import OptionError
from ordinate.estimators.base import Task
from ordinate.estimators.penalised.ridge import RidgeRegression
from ordinate.kernels.pair import Floats
from ordinate.kernels.rows import RESPONSE_TERM, response_key
from ordinate.moments.cells import FilledCells
from ordinate.options import Ridge
from ordinate.scan.plans import without_passes
from ordinate.solvers.reduced import Reduced
from ordinate.tables.arrays import ArrayTable
from ordinate.training.context import Context
from ordinate.training.gathering.main_pass import Gathered
from ordinate.training.notes.fit_notes import no_rows
from ordinate.training.pipeline import fit_gathered, one_response, task_of
from ordinate.training.request.request import Request
from ordinate.training.request.spec import Spec
from ordinate.training.results import one_or_many, warn_unconverged

PENALISED = Spec(estimator=RidgeRegression(penalty=Ridge(1.0)))  # it gathers what any penalty needs
_NO_ROWS_AT_HAND = Context(None, ArrayTable.name)


def penalised_task(
    gathered: Gathered, context: Context = _NO_ROWS_AT_HAND, folds: Sequence[Gathered] = ()
) -> Task:
    if gathered.extent is None:
        raise no_rows(gathered.design, gathered.dropped, context)
    return task_of(gathered, plain_layout(gathered.design, True), PENALISED, context, folds)


def check_unchanged(what: str, old: int, new: int) -> None:
    if old != new:
        raise OptionError(
            f"{what} was {old} for the earlier rows and is now {new}. Start afresh with a clone."
        )


@dataclass(frozen=True, eq=False)
class AccumulatedMoments:
    """All that is kept of the rows so far."""

    gathered: Gathered
    weight: float

    def __add__(self, later: AccumulatedMoments) -> AccumulatedMoments:
        old, new = self.gathered.design, later.gathered.design
        check_unchanged("The number of targets", len(old.formula.responses), len(new.formula.responses))
        check_unchanged("fit_intercept", old.formula.intercept, new.formula.intercept)
        if self.gathered.moments is None:
            raise OptionError(
                "The earlier fit had far more columns than rows, so it kept no moments to add to. Give the "
                f"first rows to partial_fit too, which takes up to {limits.MOMENT_COLUMNS:,} columns."
            )
        gathered = replace(self.gathered + later.gathered, design=old if old.weights else new)
        return AccumulatedMoments(gathered, self.weight + later.weight)

    def packed(self) -> AccumulatedMoments:
        """With the moments as their filled cells, if that takes less room."""
        moments = self.gathered.moments
        if moments is None or isinstance(moments.held, FilledCells):
            return self
        if 2 * np.count_nonzero(moments.held.hi) > moments.held.hi.size:
            return self
        moments = replace(moments, held=FilledCells.of(moments.held))
        return replace(self, gathered=replace(self.gathered, moments=moments))

    def fitted(self, request: Request) -> Any:
        plan = fit_gathered(self.gathered, Spec.of(request, self.gathered.design), _NO_ROWS_AT_HAND)
        return warn_unconverged(one_or_many(without_passes(plan)))

    def targets(self) -> list[AccumulatedMoments]:
        """Each response as if it had been the only one."""
        whole, moments, extent = self.gathered, self.gathered.moments, self.gathered.extent
        if moments is None or extent is None:
            return [self]
        columns, parts = tuple(key for key in moments.keys if key[0] != RESPONSE_TERM), []
        for i in range(len(whole.design.formula.responses)):
            own = replace(moments.chosen((*columns, response_key(i))), keys=(*columns, response_key(0)))
            sums = replace(extent, sums=extent.sums[i : i + 1])
            gathered = Gathered(one_response(whole.design, i), whole.dropped, own, None, sums)
            parts.append(AccumulatedMoments(gathered, self.weight))
        return parts

    def singular_values(self) -> Floats:
        """Of the columns with the intercept taken out."""
        task = penalised_task(self.gathered)
        matrix = Reduced.of(task.problem, task.layout.penalised.astype(float)).matrix
        values = np.zeros(min(int(task.problem.n), matrix.shape[1]))
        values[: len(matrix)] = np.linalg.svd(matrix, compute_uv=False)
        return values
