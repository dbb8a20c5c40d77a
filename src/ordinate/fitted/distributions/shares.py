"""Responses from zero to one: a yes or a no, the share of yeses in some trials, and any other share."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ordinate.fitted.distributions.base import Distribution
from ordinate.fitted.distributions.negative_binomial import WHOLE
from ordinate.kernels.pair import Floats

_MOST_SUMMED = 200  # trials


@dataclass(frozen=True, eq=False)
class Bernoulli(Distribution):
    log_odds: Floats

    def quantile(self, probability: Floats | float) -> Floats:
        return np.asarray(np.heaviside(probability - (1 - self.mean()), 0))

    def cdf(self, y: Floats) -> Floats:
        return np.asarray((1 - self.mean() * np.heaviside(1 - y, 0)) * (y >= 0))

    @np.errstate(all="ignore")
    def log_density(self, y: Floats) -> Floats:
        return np.asarray(np.log(y * (1 - y) == 0) - np.logaddexp(0, (1 - 2 * y) * self.log_odds))

    def mean(self) -> Floats:
        from scipy.special import expit

        return np.asarray(expit(self.log_odds))

    def std(self) -> Floats:
        return np.asarray(np.sqrt(self.mean() * (1 - self.mean())))

    def crps(self, y: Floats) -> Floats:
        """At a yes or a no, it is the Brier score."""
        chance = self.mean()
        return np.asarray(chance * np.abs(1 - y) + (1 - chance) * np.abs(y) - chance * (1 - chance))


@dataclass(frozen=True, eq=False)
class Beta(Distribution):
    a: Floats
    b: Floats

    @staticmethod
    def of(mean: Floats, ratio: Floats) -> "Beta":
        """With a variance of this ratio to mean·(1 − mean), which is the most that a share can have."""
        mean, total = np.clip(mean, 1e-150, 1 - 1e-15), 1 / np.clip(ratio, 1e-9, 0.999) - 1
        return Beta(mean * total, (1 - mean) * total)

    def quantile(self, probability: Floats | float) -> Floats:
        from scipy.special import betaincinv

        return np.asarray(betaincinv(self.a, self.b, probability))

    def cdf(self, y: Floats) -> Floats:
        from scipy.special import betainc

        return np.asarray(betainc(self.a, self.b, np.clip(y, 0, 1)))

    @np.errstate(all="ignore")
    def log_density(self, y: Floats) -> Floats:
        from scipy.special import betaln

        found = (self.a - 1) * np.log(y) + (self.b - 1) * np.log1p(-y) - betaln(self.a, self.b)
        return np.where((y * (1 - y) <= 0) & self.known(), -np.inf, found)

    def mean(self) -> Floats:
        return self.a / (self.a + self.b)

    def std(self) -> Floats:
        return np.asarray(np.sqrt(self.a * self.b / (self.a + self.b + 1)) / (self.a + self.b))

    def crps(self, y: Floats) -> Floats:
        """The closed form of Taillardat and others (2016)."""
        from scipy.special import betaln

        apart = 2 / self.a * np.exp(betaln(2 * self.a, 2 * self.b) - 2 * betaln(self.a, self.b))
        weighted = Beta(self.a + 1, self.b).cdf(y)
        return np.asarray(y * (2 * self.cdf(y) - 1) + self.mean() * (1 - 2 * weighted - apart))


@dataclass(frozen=True, eq=False)
class BetaBinomial(Distribution):
    """The share of yeses in some trials, whose one chance is drawn from a beta.

    The masses of a few trials are summed. For many, a beta of the same mean and variance is rounded.
    """

    chance: Beta
    trials: Floats

    def quantile(self, probability: Floats | float) -> Floats:
        summed = sum((below < probability) * (k < self.trials) for k, below in self._steps())
        return self._either(summed, np.rint(self._smooth.quantile(probability) * self.trials)) / self.trials

    def cdf(self, y: Floats) -> Floats:
        count = np.floor(y * self.trials + WHOLE)
        summed = sum(below * (count == k) for k, below in self._steps())
        found = self._either(summed, self._smooth.cdf((count + 0.5) / self.trials))
        return np.where(np.isnan(count + found), np.nan, np.where(count < self.trials, found, 1))

    @np.errstate(all="ignore")
    def log_density(self, y: Floats) -> Floats:
        """Of the nearest count, since shares are often rounded."""
        from scipy.special import betaln

        yes, a, b = np.rint(y * self.trials), self.chance.a, self.chance.b
        no = self.trials - yes
        found = betaln(yes + a, no + b) - betaln(a, b) - betaln(yes + 1, no + 1) - np.log1p(self.trials)
        return np.where((y * (1 - y) < 0) & self.known(), -np.inf, found)

    def mean(self) -> Floats:
        return self.chance.mean()

    def std(self) -> Floats:
        return np.asarray(self.chance.std() * np.sqrt(1 + (self.chance.a + self.chance.b) / self.trials))

    def crps(self, y: Floats) -> Floats:
        """The integral of the squared gap between the distribution function and a step at y."""
        summed = np.abs(y - np.clip(y, 0, 1))
        for k, below in self._steps():
            before = np.clip(y * self.trials - k, 0, 1)
            squares = before * below**2 + (1 - before) * (1 - below) ** 2
            summed = summed + (k < self.trials) * squares / self.trials
        return self._either(summed, self._smooth.crps(y))

    @property
    def _smooth(self) -> Beta:
        """NaN, which costs no time, for the rows that are summed."""
        total = np.where(self.trials > _MOST_SUMMED, self.chance.a + self.chance.b, np.nan)
        return Beta.of(self.mean(), (1 + total / self.trials) / (1 + total))

    def _either(self, summed: ArrayLike, smooth: Floats) -> Floats:
        return np.where((self.trials <= _MOST_SUMMED) & self.known(), summed, smooth)

    def _steps(self) -> Iterator[tuple[int, Floats]]:
        """Each count short of all the trials, with the probability of at most that many."""
        trials, a, b = self.trials, self.chance.a, self.chance.b
        log_mass, below = self.log_density(np.zeros(1)), np.zeros(len(trials))
        for k in range(int(np.max(trials, where=trials <= _MOST_SUMMED, initial=0))):
            below = below + np.exp(log_mass) * (k < trials)
            yield k, below
            rest = np.maximum(trials - k, 1)
            log_mass = np.minimum(log_mass + np.log(rest * (k + a) / ((k + 1) * (rest - 1 + b))), 0)
