"""Of all least-squares answers, the one of least norm in the user's units. The intercept is free."""

from dataclasses import replace

import numpy as np

from ordinate.kernels.pair import Floats, Pair
from ordinate.solvers.exact import Factored
from ordinate.solvers.solution import Solution


def null_space(solution: Solution) -> Floats:
    """For each dependent column, a change of θ that moves no fitted value."""
    null = -np.array(list(solution.relations.values()))
    null[np.arange(len(null)), list(solution.relations)] = 1
    return null


def least_norm(factored: Factored, response: int = 0) -> Solution:
    """Move the basic answer along the null space, which the aliased columns' relations span."""
    basic, size, first = factored.solution(response), factored.problem.size, int(factored.problem.intercept)
    if not basic.relations or basic.unit_errors is None:
        return basic
    null = null_space(basic)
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
