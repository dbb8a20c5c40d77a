"""Least squares, free or within bounds."""

from dataclasses import dataclass

import numpy as np

from ordinate.estimators.base import Estimator, Task
from ordinate.estimators.penalised.bounds import Box, bound_notes
from ordinate.estimators.penalised.data import MomentData
from ordinate.fitted.fit import Fit
from ordinate.fitted.offers import TESTS_AND_SANDWICH, Offers
from ordinate.scan.plans import Plan
from ordinate.solvers.solution import Solution


@dataclass(frozen=True, kw_only=True)
class LeastSquares(Estimator):
    takes = frozenset({"robust errors", "bounds", "descent", "absorbed", "by"})

    @property
    def is_plain(self) -> bool:
        return not self.bounds

    @property
    def offers(self) -> Offers:
        return Offers() if self.bounds else TESTS_AND_SANDWICH

    def solve(self, task: Task) -> Plan[Solution]:
        yield from ()  # it takes no pass
        if self.bounds:
            unpenalised = np.zeros(len(task.layout.keys))
            return Box.of(MomentData.of(task), task.layout, self.bounds, unpenalised).solution(0.0, 0.0)
        return task.factored().solution(task.response)

    def notes(self, fit: Fit) -> list[str]:
        return bound_notes(fit, self.bounds)
