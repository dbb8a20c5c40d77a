"""Batch gradient descent, towards the optimum of least squares or ridge."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from ordinate.estimators.base import Estimator, Task
from ordinate.estimators.descent.gradient import descend
from ordinate.fitted.fit import Fit
from ordinate.fitted.offers import Offers
from ordinate.kernels.pair import Floats
from ordinate.options import GradientDescent, Ridge
from ordinate.scan.plans import Plan
from ordinate.solvers.penalty import ridge_of
from ordinate.solvers.solution import Solution


@dataclass(frozen=True, kw_only=True)
class Descent(Estimator):
    """The exact estimator defines the optimum, tunes any penalty, and measures how near the descent came."""

    exact: Estimator
    penalty: Ridge | None = None

    @property
    def steps(self) -> tuple[Estimator, ...]:
        return self, self.exact

    @property
    def tuned(self) -> tuple[str, ...]:
        return self.exact.tuned

    @property
    def offers(self) -> Offers:
        return self.exact.offers

    def as_tuned(self, solution: Solution) -> Estimator:
        exact = self.exact.as_tuned(solution)
        return replace(self, exact=exact, penalty=exact.penalty)  # type: ignore[arg-type]

    def notes(self, fit: Fit) -> list[str]:
        return self.exact.notes(fit)

    def ridge(self, task: Task, optimum: Solution, deviations: Floats) -> tuple[float, Floats]:
        """The strength and the scales of the optimum's penalty."""
        strength, scales = ridge_of(
            optimum, task.layout, deviations, getattr(self.penalty, "standardize", True)
        )
        return strength, scales * (strength > 0)


@dataclass(frozen=True, kw_only=True)
class BatchDescent(Descent):
    options: GradientDescent

    takes = frozenset({"robust errors", "descent", "absorbed", "by"})

    @property
    def goes_wide(self) -> Literal["never"]:
        return "never"

    def solve(self, task: Task) -> Plan[Solution]:
        optimum = yield from self.exact.solve(task)
        problem = task.problem
        system = problem.with_ridge(*self.ridge(task, optimum, problem.deviations()))
        return descend(problem, system, optimum, self.options)
