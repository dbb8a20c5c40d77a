"""What a penalty sees of each coefficient."""

import numpy as np

from ordinate.design.layout import Layout
from ordinate.kernels.pair import Floats


def penalty_scales(layout: Layout, deviations: Floats, standardize: bool) -> Floats:
    """What the penalty multiplies each coefficient by: a standard deviation, one, or zero if it is free.

    The intercept is always free. Unless a penalty was asked for, so is everything but the smooths' bends.
    """
    scaled = layout.standardised & (deviations > 0) & standardize
    return np.where(layout.penalised & ~layout.lines, np.where(scaled, deviations, 1.0), 0.0)
