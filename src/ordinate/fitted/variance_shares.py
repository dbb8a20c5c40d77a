"""How the response's variance divides between the fixed terms, the random effects and the noise.

These are Nakagawa and Schielzeth's R² (2013). With slopes, the variance of a row's random part depends on the
row, and its mean stands in (Johnson, 2014). The noise is that of a row of typical weight.
"""

import math
from dataclasses import dataclass
from typing import Self

from ordinate.fitted.fit import Fit


@dataclass(frozen=True)
class VarianceShares:
    """The variances are over σ²."""

    fixed: float  # NaN beside absorbed levels, and in a slim file of format 2
    random: dict[str, float]  # by grouping
    noise: float

    @classmethod
    def of(cls, fit: Fit) -> Self | None:
        """None unless there are random effects, and Gaussian noise with a single σ."""
        has_one_sigma = fit.likelihood.is_least_squares and fit.design.noise is None and fit.sigma > 0
        if not (fit.random_effects and has_one_sigma):
            return None
        spread, n = fit.term_sizes.fixed_spread if fit.term_sizes else None, fit.training.remembered
        fixed = math.nan if spread is None or n <= 1 else (spread / fit.sigma) ** 2 * n / (n - 1)
        random = {category.name: category.mean_variance(1.0) for category in fit.random_effects}
        return cls(fixed, random, 1 / fit.training.typical_weight)

    @property
    def _unexplained(self) -> float:
        return sum(self.random.values()) + self.noise

    @property
    def has_r_squared(self) -> bool:
        return not math.isnan(self.fixed)

    @property
    def marginal_r_squared(self) -> float:
        return self.fixed / (self.fixed + self._unexplained)

    @property
    def conditional_r_squared(self) -> float:
        return 1 - self.noise / (self.fixed + self._unexplained)

    @property
    def icc(self) -> float:
        """The intraclass correlation: the random effects' share of what the fixed terms leave."""
        return sum(self.iccs.values())

    @property
    def iccs(self) -> dict[str, float]:
        """Each grouping's part of that."""
        return {name: variance / self._unexplained for name, variance in self.random.items()}
