"""Whether a model beats guessing the average. Every summary, note and report asks here, so they agree."""

import math
from dataclasses import dataclass

_NO_GAIN = 0.995  # a gain below this would round to 0%
_ALL_GAIN = 0.005


@dataclass(frozen=True)
class Verdict:
    """By the RMSE, which the mean minimises.

    The mean absolute error rewards the median. On a skewed response, a model that predicts too low can beat
    the average by it while knowing nothing.
    """

    rmse: float
    baseline_rmse: float

    @property
    def ratio(self) -> float:
        """NaN if either is unknown, or if neither misses."""
        if not self.baseline_rmse:
            return math.inf if self.rmse > 0 else math.nan
        return self.rmse / self.baseline_rmse

    @property
    def is_no_better(self) -> bool:
        return self.ratio > _NO_GAIN

    @property
    def sentence(self) -> str:
        """Empty if there is nothing to compare."""
        if math.isnan(self.ratio):
            return ""
        if self.is_no_better:
            return "The model does no better than guessing the average."
        if self.ratio < _ALL_GAIN:
            return "The model's error is under 1% of that of guessing."
        return f"The model's error is {1 - self.ratio:.0%} smaller than that of guessing."
