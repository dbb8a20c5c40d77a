"""Counts that vary as much as Poisson's, or more."""

from dataclasses import dataclass

import numpy as np

from ordinate.fitted.distributions.base import Distribution
from ordinate.kernels.pair import Floats

WHOLE = 1e-6  # how far from a whole number rounding may leave a count
_LARGEST = 2.0**52
_STEP = 0.25  # of the midpoint rule, whose error is then below 1e-8


@dataclass(frozen=True, eq=False)
class NegativeBinomial(Distribution):
    """A count over its exposure. The count has the mean `expected`, and (1 + excess) times that variance."""

    expected: Floats
    excess: Floats  # above zero
    exposure: Floats | float = 1.0

    def quantile(self, probability: Floats | float) -> Floats:
        """From a gamma's quantile by Wilson and Hilferty, in steps that double and then halve."""
        from scipy.special import gammaincinv, ndtri

        share, mean, excess = np.broadcast_arrays(probability, self.expected, self.excess)
        ninth = (1 + excess) / mean / 9
        guess = mean * np.maximum(1 - ninth + ndtri(share) * np.sqrt(ninth), 0) ** 3
        is_vast = mean + excess > _LARGEST / 1e3  # and so a gamma
        found = (excess * gammaincinv(np.where(is_vast, mean / excess, np.nan), share)).ravel()
        at = np.flatnonzero(~(is_vast | np.isnan(guess)))
        share, mean, excess, trial = (each.ravel()[at] for each in (share, mean, excess, np.rint(guess)))
        short, enough, step = np.full(len(at), -1.0), np.full(len(at), _LARGEST), 1.0
        while len(at):
            reaches = _cdf(trial, mean / excess, excess) >= share
            short, enough = np.where(reaches, short, trial), np.where(reaches, trial, enough)
            found[at], middle = enough, np.floor((short + enough) / 2)
            trial = np.where(reaches, np.maximum(trial - step, middle), np.minimum(trial + step, middle))
            state, is_open = (at, share, mean, excess, trial, short, enough), enough - short > 1
            at, share, mean, excess, trial, short, enough = (each[is_open] for each in state)
            step *= 2
        return np.asarray(found.reshape(guess.shape) / self.exposure)

    def cdf(self, y: Floats) -> Floats:
        return _cdf(np.floor(y * self.exposure + WHOLE), self._size, self.excess)

    @np.errstate(all="ignore")
    def log_density(self, y: Floats) -> Floats:
        from scipy.special import betaln

        count, size = np.rint(y * self.exposure), self._size
        ways = np.where(count == 0, 0, -betaln(size, count) - np.log(count))
        found = ways - size * np.log1p(self.excess) - count * np.log1p(1 / self.excess)
        is_impossible = (count < 0) | (np.abs(y * self.exposure - count) > WHOLE)
        return np.where(is_impossible & ~np.isnan(size), -np.inf, found)

    def mean(self) -> Floats:
        return self.expected / self.exposure

    def std(self) -> Floats:
        return np.asarray(np.sqrt(self.expected) * np.sqrt(1 + self.excess) / self.exposure)

    def crps(self, y: Floats) -> Floats:
        """E|X − y| − E|X − X′|/2, as in Wei and Held (2014)."""
        value, size = y * self.exposure, self._size
        count = np.floor(value)
        below, weighted = _cdf(count, size, self.excess), _cdf(count - 1, size + 1, self.excess)
        distance = value * (2 * below - 1) + self.expected * (1 - 2 * weighted)
        return np.asarray((distance - self._half_mean_difference()) / self.exposure)

    @property
    def _size(self) -> Floats:
        return self.expected / self.excess

    def _half_mean_difference(self) -> Floats:
        """The variance times ₂F₁(size + 1, ½; 2; −c), by Euler's integral, which serves any size.

        That is (4/π)·∫cos²t·(1 + c·sin²t)^−(size + 1) dt, which is smooth in u where tan t = width·sinh u.
        """
        c, power = 4 * self.excess * (1 + self.excess), self._size + 1
        width, total = 1 / np.sqrt(1 + power * c), np.zeros(len(c))
        least = max(float(np.min(width, where=width > 0, initial=1.0)), 1 / _LARGEST)
        for u in np.arange(_STEP / 2, 7 - np.log(least), _STEP).tolist():
            squares = np.square(width * np.sinh(u))
            total += (
                np.cosh(u) / np.square(1 + squares) * np.exp(-power * np.log1p(c * squares / (1 + squares)))
            )
        return np.asarray(self.expected * (1 + self.excess) * 4 / np.pi * _STEP * width * total)


def _cdf(count: Floats, size: Floats, excess: Floats) -> Floats:
    from scipy.special import betainc

    is_wild, more = excess > 1, np.clip(count, 0, 1e150) + 1  # each form keeps its argument below a half
    first, second = np.where(is_wild, size, more), np.where(is_wild, more, size)
    tail = betainc(first, second, np.minimum(excess, 1) / (1 + excess))
    return np.asarray(np.where(is_wild, tail, 1 - tail) * (count >= 0))
