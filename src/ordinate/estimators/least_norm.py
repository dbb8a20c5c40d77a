"""Of all least-squares answers, the one of least norm in the user's units. The intercept is free."""

from dataclasses import dataclass, replace

import numpy as np

from ordinate.estimators.base import Estimator, Task
from ordinate.estimators.penalised.data import data_of
from ordinate.fitted.fit import Fit
from ordinate.fitted.offers import TESTS_AND_SANDWICH
from ordinate.kernels.pair import Pair
from ordinate.scan.plans import Plan
from ordinate.solvers.exact import Factored
from ordinate.solvers.solution import Solution


@dataclass(frozen=True, kw_only=True)
class LeastNorm(Estimator):
    takes = frozenset({"robust errors", "absorbed", "by"})
    typed_as = "--min-norm", "penalty=MinNorm()"
    offers = TESTS_AND_SANDWICH

    def solve(self, task: Task) -> Plan[Solution]:
        if task.moments:
            return _least_norm(task.factored(), task.response)
        data = yield from data_of(task, may_stay_sparse=True)
        return data.ridge(np.where(task.layout.terms >= 0, 1.0, 0.0), 0.0)

    def notes(self, fit: Fit) -> list[str]:
        note = "The design is singular, so this is the answer of least norm among many that fit equally well."
        return [note] if fit.solution.relations else []


def _least_norm(factored: Factored, response: int) -> Solution:
    """Move the basic answer along the null space, which the aliased columns' relations span."""
    basic, size, first = factored.solution(response), factored.problem.size, int(factored.problem.intercept)
    if not basic.relations or basic.unit_errors is None:
        return basic
    null = basic.null_space()
    involved = np.asarray(null.any(axis=0))
    counted = np.flatnonzero(involved[first:]) + first
    q, r = np.linalg.qr(null[:, counted].T)
    # In pairs, so that the fitted values stay put even where the columns' units differ widely.
    moved = basic.estimates.copy()
    for _ in range(2):  # the second round takes out what the rounding of a long first step left
        step = np.linalg.solve(r, q.T @ moved.hi[counted])
        moved[involved] -= (Pair.of(null[:, involved]) * step[:, None]).sum()
    return replace(
        basic,
        method="least norm",
        estimates=moved,
        aliased=np.zeros(size, bool),
        unit_errors=np.where(involved, np.nan, basic.unit_errors),
        digits=None,
    )
