"""Amounts, which may be exactly zero."""

from dataclasses import dataclass

import numpy as np

from ordinate.fitted.distributions.base import Distribution
from ordinate.kernels.pair import Floats


@dataclass(frozen=True, eq=False)
class Gamma(Distribution):
    """With the chance `positive`, a gamma of this shape and scale. Otherwise zero."""

    shape: Floats
    scale: Floats
    positive: Floats | float = 1.0

    def quantile(self, probability: Floats | float) -> Floats:
        from scipy.special import gammaincinv

        share = np.maximum(probability - (1 - self.positive), 0) / self.positive
        return np.asarray(self.scale * gammaincinv(self.shape, share))

    def cdf(self, y: Floats) -> Floats:
        return np.asarray((1 - self.positive + self.positive * self._below(y, self.shape)) * (y >= 0))

    @np.errstate(all="ignore")
    def log_density(self, y: Floats) -> Floats:
        from scipy.special import gammaln

        x = y / self.scale
        above = np.log(self.positive / y) + self.shape * np.log(x) - x - gammaln(self.shape)
        return np.where(x == 0, np.log1p(-self.positive), np.where(x < 0, -np.inf, above))

    def mean(self) -> Floats:
        return self.positive * self.shape * self.scale

    def std(self) -> Floats:
        variance = self.positive * self.shape * (1 + (1 - self.positive) * self.shape)
        return np.asarray(self.scale * np.sqrt(variance))

    def crps(self, y: Floats) -> Floats:
        """E|X − y| − E|X − X′|/2, with the gamma's parts as in Scheuerer and Möller (2015)."""
        from scipy.special import beta

        shape, positive, mean = self.shape, self.positive, self.shape * self.scale
        distance = y * (2 * self._below(y, shape) - 1) - mean * (2 * self._below(y, shape + 1) - 1)
        apart = (1 - positive) * mean + positive * self.scale / beta(0.5, shape)
        return np.asarray((1 - positive) * np.abs(y) + positive * (distance - apart))

    def _below(self, y: Floats, shape: Floats) -> Floats:
        from scipy.special import gammainc

        return np.asarray(gammainc(shape, np.maximum(y, 0) / self.scale))


def shape_of(deviance: Floats) -> Floats:
    """The shape k of the gamma with this mean deviance, 2·(log k − ψ(k)), to 1.5%, by Minka's formula."""
    s = np.maximum(deviance, 1e-12) / 2
    return np.asarray(2 / (s + s * (s + 18) / (np.sqrt(s * (s + 18) + 9) + 3)))
