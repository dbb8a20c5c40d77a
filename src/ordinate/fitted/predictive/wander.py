"""How far the level of a series strays from its trend, past the latest row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ordinate.kernels.pair import Floats


@dataclass(frozen=True)
class Wander:
    """A standard deviation of the linear predictor, which grows as a power of the distance."""

    deviation: float  # at the horizon
    horizon: float
    power: float  # ½ for a random walk, and 1 for a slope that is in doubt

    def at(self, distances: Floats) -> Floats:
        return np.asarray(self.deviation * (np.fmax(distances, 0) / self.horizon) ** self.power)

    def at_least(self, size: float, span: float) -> Self:
        """Widened, if need be, until its root mean square over this span has this size."""
        needed = size * (2 * self.power + 1) ** 0.5 * (self.horizon / span) ** self.power
        return replace(self, deviation=max(self.deviation, needed))
