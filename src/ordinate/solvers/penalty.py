"""What a penalty sees of each coefficient."""

import numpy as np

from ordinate.design.layout import Layout
from ordinate.design.priors import penalty_bases
from ordinate.kernels.pair import Floats
from ordinate.solvers.ties import Ties


def penalty_scales(layout: Layout, deviations: Floats, standardize: bool) -> Floats:
    """What the penalty multiplies each coefficient by: a standard deviation, one, or zero if it is free.

    The intercept is always free. Unless a penalty was asked for, so is everything but the smooths' bends.
    """
    scaled = layout.standardised & (deviations > 0) & standardize
    return np.where(layout.penalised & ~layout.lines, np.where(scaled, deviations, 1.0), 0.0)


def penalty_ties(layout: Layout) -> Ties:
    return Ties(penalty_bases(layout) if layout.design.ties_hats else ())
