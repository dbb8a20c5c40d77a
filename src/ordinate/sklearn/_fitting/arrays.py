"""The arrays that an estimator is given, and the library's fits of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from ordinate.design.design import Design
from ordinate.design.layout import Layout, plain_layout
from ordinate.design.rows.sample import Sample
from ordinate.estimators.penalised.data import Data, data_of
from ordinate.kernels.pair import Floats, Ints
from ordinate.scan.backends import scanning
from ordinate.scan.plans import Plan
from ordinate.sklearn._fitting.partial_moments import PENALISED, AccumulatedMoments, penalised_task
from ordinate.tables.arrays import ArrayTable
from ordinate.training.context import Context
from ordinate.training.gathering.main_pass import Gathered, MainPass
from ordinate.training.pipeline import fit_gathered
from ordinate.training.request.array_design import array_design
from ordinate.training.request.request import Request
from ordinate.training.request.spec import Spec
from ordinate.training.results import one_or_many, warn_unconverged
from ordinate.weighting import PRECISION, UNWEIGHTED

T = TypeVar("T")
_CELLS_AT_A_TIME = 1 << 19


@dataclass(frozen=True, eq=False)
class TrainingArrays:
    table: ArrayTable
    names: Sequence[str] | None
    intercept: bool
    threads: int | None = None

    @property
    def x(self) -> Any:
        return self.table.whole.predictors

    @property
    def y(self) -> Any:
        """A column for each target."""
        return self.table.whole.responses

    @property
    def weights(self) -> Floats | None:
        return self.table.whole.weights

    @property
    def total_weight(self) -> float:
        return float(len(self.y) if self.weights is None else self.weights.sum())

    @property
    def design(self) -> Design:
        weighting = UNWEIGHTED if self.weights is None else PRECISION
        return array_design(self.table, self.names, self.intercept, weighting)

    @property
    def layout(self) -> Layout:
        return plain_layout(self.design, True)

    def check_weights(self) -> None:
        """The sample refuses a negative weight. Asked before any fold is cut, it names the caller's row."""
        if self.weights is not None and self.weights.min() < 0:
            Sample().rows(self.design, self.table.whole)

    def targets(self) -> list[Self]:
        """Each target as if it were the only one."""
        return [replace(self, table=ArrayTable(self.x, y, self.weights)) for y in self.y.T]

    def rows(self, at: Ints | slice) -> Self:
        return replace(self, table=ArrayTable(*self.table.whole.mapped(lambda array: array[at]).arrays))

    def copy(self) -> Self:
        return replace(self, table=ArrayTable(*self.table.whole.mapped(lambda array: array.copy()).arrays))

    def moments(self) -> AccumulatedMoments:
        """However few the rows are, since more may follow."""
        with scanning(self.table, self.threads) as scanner:
            gathered = scanner.run(MainPass(self.design, Sample()).everything())
        return AccumulatedMoments(gathered, self.total_weight)

    def fitted(self, how: Request | Spec) -> tuple[AccumulatedMoments, Any]:
        """As `fit_arrays`, which does without moments where the rows are few and the columns many."""
        spec = how if isinstance(how, Spec) else Spec.of(how, self.design)
        gathered, models = self._run(spec, lambda gathered, context: fit_gathered(gathered, spec, context))
        return AccumulatedMoments(gathered, self.total_weight), warn_unconverged(one_or_many(models))

    def data(self, *, may_stay_sparse: bool = True) -> Data:
        """What a penalised fit of the first target works on."""

        def plan(gathered: Gathered, context: Context) -> Plan[Data]:
            return data_of(penalised_task(gathered, context), may_stay_sparse=may_stay_sparse)

        return self._run(PENALISED, plan)[1]

    def held_out_squares(self, thetas: Floats, training: Data) -> tuple[Floats, float]:
        """Σw·r² for each row of θ, and Σw."""
        first = int(self.intercept)
        slopes, intercepts = np.ascontiguousarray(thetas[:, first:].T), thetas[:, 0] * first
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        parts = np.array_split(np.arange(len(weights)), len(weights) * len(thetas) // _CELLS_AT_A_TIME + 1)
        squares = sum(weights[at] @ (self.y[at] - self.x[at] @ slopes - intercepts) ** 2 for at in parts)
        return np.asarray(squares), self.total_weight

    def _run(self, spec: Spec, after_main_pass: Callable[[Gathered, Context], Plan[T]]) -> tuple[Gathered, T]:
        def plan(context: Context) -> Plan[tuple[Gathered, T]]:
            gathered = yield from MainPass.of(self.design, spec, context).everything()
            return gathered, (yield from after_main_pass(gathered, context))

        with scanning(self.table, self.threads) as scanner:
            return Context(scanner, self.table.name).run(plan, (spec, self.design))
