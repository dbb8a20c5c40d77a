"""A response whose logarithm was modelled."""

from dataclasses import dataclass

import numpy as np

from ordinate.fitted.distributions.base import Distribution
from ordinate.kernels.pair import Floats, Mask


@dataclass(frozen=True, eq=False)
class Exponentiated(Distribution):
    """The distribution of exp(rate·z). It has no mean where z has the tails of Student's t."""

    logarithm: Distribution
    rate: float = 1.0  # the natural log of the base

    @np.errstate(over="ignore")
    def quantile(self, probability: Floats | float) -> Floats:
        return np.asarray(np.exp(self.rate * self.logarithm.quantile(probability)))

    def cdf(self, y: Floats) -> Floats:
        return self.logarithm.cdf(self._log(y))

    def log_density(self, y: Floats) -> Floats:
        jacobian = np.log(np.where(y > 0, y, 1) * self.rate)
        return np.asarray(self.logarithm.log_density(self._log(y)) - jacobian)

    def known(self) -> Mask:
        return self.logarithm.known()

    @np.errstate(divide="ignore")
    def _log(self, y: Floats) -> Floats:
        return np.asarray(np.log(np.maximum(y, 0)) / self.rate)
