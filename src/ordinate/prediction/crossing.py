"""Finds the rows where a higher quantile is predicted below a lower one."""

from collections.abc import Sequence

import numpy as np

from ordinate.kernels.pair import Floats, Ints
from ordinate.prediction.predictor import Predictor

_ROUNDING = 1e-9  # two quantiles' planes often pass through the same training row


def crossed_rows(predictors: Sequence[Predictor], predictions: Sequence[Floats]) -> Ints:
    """The predictors are in the order of their quantiles. Those of several responses cross nowhere."""
    if len({predictor.likelihood.quantile for predictor in predictors}) == 1:
        return np.empty(0, np.int64)
    values = np.array(predictions)
    size = max(predictor.likelihood.details()["pinball_loss"] for predictor in predictors)
    falls = values[:-1] - values[1:] > _ROUNDING * (np.abs(values[1:]) + size)
    return np.flatnonzero(falls.any(axis=0))
