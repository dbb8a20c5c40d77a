"""What a penalty sees of each coefficient."""

import numpy as np

from ordinate.design.layout import Layout
from ordinate.kernels.pair import Floats
from ordinate.solvers.solution import Solution


def penalty_scales(layout: Layout, deviations: Floats, standardize: bool) -> Floats:
    """What the penalty multiplies each coefficient by: a standard deviation, one, or zero if it is free.

    The intercept is always free. Unless a penalty was asked for, so is everything but the smooth terms.
    """
    scaled = layout.standardised & (deviations > 0) & standardize
    return np.where(layout.penalised, np.where(scaled, deviations, 1.0), 0.0)


def ridge_of(
    solution: Solution, layout: Layout, deviations: Floats, standardize: bool
) -> tuple[float, Floats]:
    """The strength and the scales of the ridge penalty that this solution is the optimum of."""
    if solution.shrinkage and solution.shrinkage.scales is not None:
        return 1.0, solution.shrinkage.scales
    return solution.ridge, penalty_scales(layout, deviations, standardize)
