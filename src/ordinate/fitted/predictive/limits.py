"""What the training values of a target allow its predictions to be."""

import math
from typing import NamedTuple, Self

from ordinate.fitted.likelihoods.base import Likelihood

_HEADROOM = 1.5  # times the largest value. A log link multiplies effects, so an odd row could get any size
_MOST_RISE = 30.0


class Limits(NamedTuple):
    """Of a mean, on the response's scale. One that the link keeps to by itself is infinite here."""

    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def of(cls, target_range: tuple[float, float] | None, likelihood: Likelihood, rise: float = 0.0) -> Self:
        """Values that run from exactly 0 to exactly 1 are a yes or no, or a share.

        A ceiling leaves room for the `rise` of the linear predictor along a trend.
        """
        if target_range is None or target_range[0] < 0 or likelihood.link_name == "logit":
            return cls()
        is_share = tuple(target_range) == (0, 1)
        if likelihood.link_name:
            return cls(
                high=1.0 if is_share else _HEADROOM * target_range[1] * math.exp(min(rise, _MOST_RISE))
            )
        return cls(0.0, 1.0 if is_share else math.inf)

    def __bool__(self) -> bool:
        return self.low > -math.inf or self.high < math.inf
