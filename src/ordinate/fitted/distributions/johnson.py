"""Johnson's unbounded distribution, which has skew and heavy tails, and its use on amounts and counts."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordinate.fitted.distributions.base import Distribution
from ordinate.kernels.pair import Floats, Mask

MATCHED_SCORE = 1.5  # the width between the normal scores ± this is a Gaussian's, whatever the shape
_NARROW = 1e-4  # in normal scores; the mass of a narrower cell is the density at its middle
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@np.errstate(all="ignore")
def transformed(y: Floats, power: float) -> Floats:
    """y itself, twice its root, or its log, for a power of 1, ½ or 0. The slope is y^(power − 1)."""
    if power == 1:
        return y
    return np.asarray(np.maximum(y, 0) ** power / power if power else np.log(np.maximum(y, 0)))


@np.errstate(all="ignore")
def _restored(values: Floats, power: float) -> Floats:
    if power == 1:
        return values
    return np.asarray(np.maximum(power * values, 0) ** (1 / power) if power else np.exp(values))


@dataclass(frozen=True, kw_only=True, eq=False)
class Johnson(Distribution):
    """The transformed response is location + spread·z, where z is sinh(tail·N + skew), centred and scaled.

    N is the standard normal score. As `tail` falls to zero, z becomes N. A floor moves what lies below zero
    up to it, and adds a further mass there. A whole response is rounded to the nearest whole number.
    """

    prediction: Floats  # the fit's mean, which the quantiles were learned around
    location: Floats
    spread: Floats
    skew: Floats | float
    tail: Floats | float
    power: float = 1.0
    is_floored: bool = False
    is_whole: bool = False
    zeros: Floats | None = None  # the further mass at zero

    @np.errstate(all="ignore")
    def quantile(self, probability: Floats | float) -> Floats:
        from scipy.special import ndtri

        if self.zeros is not None:
            probability = np.maximum(probability - self.zeros, 0) / (1 - self.zeros)
        z = (np.sinh(self.tail * ndtri(probability) + self.skew) - self._centre) / self._width
        y = _restored(self.location + self.spread * z, self.power)
        y = np.ceil(y - 0.5) + 0.0 if self.is_whole else y
        return np.maximum(y, 0) if self.is_floored else y

    def cdf(self, y: Floats) -> Floats:
        from scipy.special import ndtr

        below = ndtr(self._score(np.floor(y) + 0.5 if self.is_whole else y))
        below = below if self.zeros is None else self.zeros + (1 - self.zeros) * below
        return np.asarray(below * (y >= 0) if self.is_floored else below)

    @np.errstate(all="ignore")
    def log_density(self, y: Floats) -> Floats:
        """A fraction, where whole numbers were expected, gets the mass of the nearest one."""
        from scipy.special import log_ndtr

        own = np.ceil(y - 0.5) if self.is_whole else y
        found = self._log_mass(own) if self.is_whole else self._log_slope(own)
        if not self.is_floored:
            return found
        if not self.is_whole and np.any(own == 0):
            found = np.where(own == 0, log_ndtr(self._score(np.zeros(()))), found)
        if self.zeros is not None:
            found = found + np.log1p(-self.zeros)
            found = np.where(own == 0, np.logaddexp(found, np.log(self.zeros)), found)
        return np.where((y < 0) & self.known(), -np.inf, found)

    def mean(self) -> Floats:
        return np.where(self.known(), self.prediction, np.nan)

    @np.errstate(all="ignore")
    def std(self) -> Floats:
        """By the midpoint rule over normal scores up to ±4. The errors tell nothing of what is beyond."""
        from scipy.special import ndtr

        scores = np.linspace(-4, 4, 161)
        weights = np.exp(-(scores**2) / 2) / np.exp(-(scores**2) / 2).sum()
        first = second = np.zeros(len(self.location))
        for probability, weight in zip(ndtr(scores).tolist(), weights):
            distance = self.quantile(probability) - self.prediction
            first, second = first + weight * distance, second + weight * distance**2
        return np.sqrt(np.maximum(second - first**2, 0))

    def known(self) -> Mask:
        return ~np.isnan(self.location + self.spread + self.tail)

    @cached_property
    def _centre(self) -> Floats:
        """The mean of sinh(tail·N + skew)."""
        return np.asarray(np.exp(np.square(self.tail) / 2) * np.sinh(self.skew))

    @cached_property
    def _width(self) -> Floats:
        return np.asarray(np.sinh(MATCHED_SCORE * self.tail) * np.cosh(self.skew) / MATCHED_SCORE)

    def _sinh(self, y: Floats) -> Floats:
        return (transformed(y, self.power) - self.location) / self.spread * self._width + self._centre

    def _score(self, y: Floats) -> Floats:
        return np.asarray((np.arcsinh(self._sinh(y)) - self.skew) / self.tail)

    def _log_slope(self, y: Floats) -> Floats:
        """Of the distribution function, before any floor or rounding."""
        sinh = self._sinh(y)
        score = (np.arcsinh(sinh) - self.skew) / self.tail
        slope = np.log(self._width / (self.tail * self.spread * np.sqrt(1 + sinh**2))) - _LOG_ROOT_TWO_PI
        return np.asarray(slope - score**2 / 2 + (0.0 if self.power == 1 else (self.power - 1) * np.log(y)))

    def _log_mass(self, y: Floats) -> Floats:
        """Between y − ½ and y + ½. A cell above the median is mirrored, so that no digits cancel."""
        from scipy.special import log_ndtr

        low, high = self._score(y - 0.5), self._score(y + 0.5)
        low = np.where(y > 0, low, -np.inf) if self.is_floored else low
        near, far = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
        mass, is_narrow = near + np.log(-np.expm1(far - near)), high - low < _NARROW
        return np.where(is_narrow, self._log_slope(y), mass) if is_narrow.any() else np.asarray(mass)
