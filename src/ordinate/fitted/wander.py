"""How far the level of a series strays from its trend, past the latest row."""

from dataclasses import dataclass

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
