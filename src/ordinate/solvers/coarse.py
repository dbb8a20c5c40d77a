"""Factors moments that came from plain products. Pairs would add nothing to them, so LAPACK does it."""

import numpy as np

from ordinate.kernels.dispatch import Elimination, active
from ordinate.kernels.pair import Pair
from ordinate.solvers.problem import Problem

_WELL_APART = 1e-6  # the least share of a column's spread that must be its own


def eliminate_coarsely(problem: Problem) -> Elimination | None:
    """What `eliminate` gives, for one response; or None unless the columns are far from dependent."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    size = problem.size
    products = problem.products[0].copy()
    if not problem.intercept or products.shape[0] != size + 1 or problem.exponents.any():
        return None
    # Centre in pairs, by adding −(s / √Σw)·(s / √Σw)'.
    first = products[0] / products[0, 0].sqrt()
    left = (
        np.arange(4) * (size + 1),
        np.tile(np.arange(size + 1), 3),
        -np.concatenate([first.hi, first.hi, first.lo]),
    )
    right = np.array([first.hi, first.lo, first.hi])
    active().scatter(3, [right], None, None, left, products.hi, products.lo)
    centred, failed = dpotrf(products.hi[1:, 1:], lower=True)
    if failed or (centred.diagonal() ** 2 < _WELL_APART * products.hi.diagonal()[1:]).any():
        return None
    factor = Pair.zeros(size + 1, size + 1)
    factor.hi[:, 0], factor.hi[1:, 1:] = first.hi, centred
    inverse = dtrtri(factor.hi.T)[0].T
    pivots = factor.hi.diagonal().copy()
    slopes, residual = Pair.of(inverse * -pivots[:, None]), Pair.of(pivots**2)
    np.fill_diagonal(slopes.hi, 0)

    # One step of refinement in pairs takes out the factor's own rounding.
    own, theta = inverse[:size, :size], slopes[size, :size]
    theta[:] = theta + (own @ problem.misfit(theta)[1]) @ own
    residual.hi[size] = problem.misfit(theta)[0] ** 2
    factor.hi[size, size] = 0
    return Elimination(factor[None], slopes[None], residual[None], (np.arange(size + 1) < size)[None])
