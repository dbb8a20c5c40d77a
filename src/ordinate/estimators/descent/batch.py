"""Batch gradient descent, towards the optimum of least squares or ridge."""

from dataclasses import dataclass, replace

from ordinate.estimators.base import Estimator, Task, Wrapper
from ordinate.estimators.descent.gradient import descend
from ordinate.kernels.pair import Floats
from ordinate.options import GradientDescent, Ridge
from ordinate.scan.plans import Plan
from ordinate.solvers.penalty import penalty_scales, penalty_ties
from ordinate.solvers.solution import Solution
from ordinate.solvers.ties import Ties


@dataclass(frozen=True, kw_only=True)
class DescentEstimator(Wrapper):
    """The exact estimator defines the optimum, tunes any penalty, and measures how near the descent came."""

    exact: Estimator
    penalty: Ridge | None = None

    @property
    def inner(self) -> Estimator:
        return self.exact

    def as_tuned(self, solution: Solution) -> Estimator:
        exact = self.exact.as_tuned(solution)
        return replace(self, exact=exact, penalty=exact.penalty)  # type: ignore[arg-type]

    def ridge(self, task: Task, optimum: Solution, deviations: Floats) -> tuple[float, Floats]:
        """The strength and the scales of the optimum's penalty."""
        if optimum.shrinkage and optimum.shrinkage.scales is not None:
            return 1.0, optimum.shrinkage.scales
        return optimum.ridge, self.scales(task, optimum.ridge, deviations)

    def scales(self, task: Task, strength: float, deviations: Floats) -> Floats:
        standardize = self.penalty.standardize if self.penalty else True
        return penalty_scales(task.layout, deviations, standardize) * (strength > 0)


@dataclass(frozen=True, kw_only=True)
class BatchDescent(DescentEstimator):
    options: GradientDescent

    takes = frozenset({"robust errors", "descent", "absorbed", "by"})

    def solve(self, task: Task) -> Plan[Solution]:
        optimum = yield from self.exact.solve(task)
        strength, scales = self.ridge(task, optimum, task.problem.deviations())
        ties = penalty_ties(task.layout)
        if optimum.shrinkage and ties.blocks:
            strength, (scales, ties) = 1.0, Ties.of_roots(optimum.prior_roots, len(scales))
        system = task.problem.with_ridge(strength, scales, ties)
        return descend(task.problem, system, optimum, self.options, ties)
