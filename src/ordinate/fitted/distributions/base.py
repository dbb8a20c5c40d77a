"""What every distribution of a new row's response answers."""

from dataclasses import dataclass

import numpy as np

from ordinate.kernels.pair import Floats, Mask

# The midpoint rule in u, where the probability is sin²(πu/2), so that the nodes crowd into the tails.
_ANGLES = np.pi / 2 * (np.arange(32) + 0.5) / 32
GRID = np.sin(_ANGLES) ** 2
GRID_WEIGHTS = np.sin(2 * _ANGLES) / np.sin(2 * _ANGLES).sum()


@dataclass(frozen=True, eq=False)
class Distribution:
    """One distribution for each of some rows. A kind gives the first five methods, and may improve the rest.

    Arguments broadcast as in NumPy, with the rows on the last axis. A row whose distribution is unknown has
    NaN for a parameter, and gives NaN.
    """

    def quantile(self, probability: Floats | float) -> Floats:
        """The least value at which `cdf` reaches the probability."""
        raise NotImplementedError

    def cdf(self, y: Floats) -> Floats:
        raise NotImplementedError

    def log_density(self, y: Floats) -> Floats:
        """The log of the density, or of the mass at a value that has one."""
        raise NotImplementedError

    def mean(self) -> Floats:
        raise NotImplementedError

    def std(self) -> Floats:
        raise NotImplementedError

    def known(self) -> Mask:
        return ~np.isnan(self.mean() + self.std())

    def interval(self, level: float) -> tuple[Floats, Floats]:
        """The central interval. Where single values have mass, it holds at least this share."""
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)

    def crps(self, y: Floats) -> Floats:
        """The continuous ranked probability score: twice the pinball loss, averaged over the quantiles."""
        total = np.zeros(np.shape(y))
        for probability, weight in zip(GRID.tolist(), GRID_WEIGHTS):
            error = y - self.quantile(probability)
            total = total + 2 * weight * (probability * error - np.minimum(error, 0))
        return total

    def parameter(self, name: str) -> Floats | float:
        """A field by its name, or NaN if this kind has none."""
        found: Floats | float = vars(self).get(name, np.nan)
        return found
