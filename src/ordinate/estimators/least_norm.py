"""Of all least-squares answers, the one of least norm."""

from dataclasses import dataclass

import numpy as np

from ordinate.estimators.base import Estimator, Task
from ordinate.estimators.penalised.data import data_of
from ordinate.fitted.fit import Fit
from ordinate.fitted.offers import TESTS_AND_SANDWICH, Offers
from ordinate.scan.plans import Plan
from ordinate.solvers.min_norm import least_norm
from ordinate.solvers.solution import Solution


@dataclass(frozen=True, kw_only=True)
class LeastNorm(Estimator):
    takes = frozenset({"robust errors", "absorbed", "by"})
    typed_as = "--min-norm", "penalty=MinNorm()"

    @property
    def offers(self) -> Offers:
        return TESTS_AND_SANDWICH

    def solve(self, task: Task) -> Plan[Solution]:
        if task.moments:
            return least_norm(task.factored(), task.response)
        data = yield from data_of(task, may_stay_sparse=True)
        return data.ridge(np.where(task.layout.terms >= 0, 1.0, 0.0), 0.0)

    def notes(self, fit: Fit) -> list[str]:
        if not fit.solution.relations:
            return []
        return [
            "The design is singular, so this is the answer of least norm among many that fit equally well."
        ]
