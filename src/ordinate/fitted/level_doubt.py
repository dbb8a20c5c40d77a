"""What doubt about the spreads adds to the variance of an answer in which pooled levels take part.

As for the other priors, an error is the root mean squared distance from the estimate under a wider posterior,
with each spread at an upper confidence limit. That posterior's precision is the fit's less a product of the
levels' loadings, so the time is linear in the levels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ordinate.fitted.levels import Levels
from ordinate.fitted.pooled import PooledCategory
from ordinate.fitted.satterthwaite import loadings
from ordinate.kernels.pair import Floats, Mask
from ordinate.solvers.solution import Solution, Triangle

ABOVE = 0.2  # the chance that a variance is above its limit. Simulated intervals then cover at their level


@dataclass(frozen=True, eq=False)
class LevelDoubt:
    triangle: Triangle
    levels: Levels
    columns: Mask  # of the widened categories that have columns
    growth: Floats  # the share by which each eliminated level's mean is less shrunk
    covariance: Floats  # of the whitened estimates under the wider posterior, over σ²
    shift: Floats  # of their mean, over σ
    sigma: float

    @classmethod
    def of(
        cls, categories: Sequence[PooledCategory], solution: Solution, levels: Levels, weight: float
    ) -> Self | None:
        """Where the levels tell nothing of their spread, its limit is that of the response."""
        from scipy.special import chdtri

        triangle, sigma = solution.triangle, solution.noise[0] if solution.noise else 0.0
        known = [(category, category.estimated) for category in categories if category.estimated]
        if not (known and triangle and sigma > 0):
            return None
        precision, pull = np.eye(triangle.rank), np.zeros(triangle.rank)
        columns, growth = np.zeros(len(triangle.kept), bool), np.zeros(len(levels.effects))
        for category, spread in known:
            limit = spread.variance + (
                spread.total * (spread.df / chdtri(spread.df, 1 - ABOVE) - 1)
                if spread.df
                else (solution.total_norm / sigma) ** 2 / weight
            )
            lost = np.full(len(category.effects), 1 - category.ratio**2 / limit)  # of the prior's precision
            if category.columns is None:
                growth = lost * levels.pooling / (levels.weights - lost * levels.pooling)
                lost *= 1 + growth
            else:
                columns[category.columns] = True
            t = loadings(category, triangle, levels)
            precision -= (t.T * lost) @ t
            pull += (lost * category.effects / (category.ratio * sigma)) @ t
        covariance = np.asarray(np.linalg.inv(precision), np.float64)
        return cls(triangle, levels, columns, growth, covariance, covariance @ pull, sigma)

    @cached_property
    def of_coefficients(self) -> Floats:
        """The root of what it adds, over σ, to each level that is a column. It is zero for the others."""
        found = np.zeros(len(self.columns))
        if self.columns.any():
            found[self.columns] = np.sqrt(self.variances(self.triangle.inverse()[self.columns], None))
        return found

    def takes_part(self, weights: Floats, of_levels: Any) -> Mask:
        """For contrasts with these weights on θ, and a sparse matrix or None on the eliminated levels."""
        sizes = np.abs(weights[:, self.columns]).sum(axis=1)
        if of_levels is not None and self.levels.pooling:
            sizes += abs(of_levels).sum(axis=1)
        return np.asarray(sizes > 1e-12 * np.abs(weights).max(axis=1, initial=0.0))

    def variances(self, z: Floats, of_levels: Any) -> Floats:
        """What it adds, over σ², to whitened contrasts from which their levels' means were taken."""
        wide, own, moved = z, 0.0, 0.0
        if of_levels is not None and self.levels.pooling:
            grown = of_levels.multiply(self.growth).tocsr()
            wide = z - self.triangle.whitened(grown @ self.levels.means)
            own = grown.multiply(of_levels) @ (1 / self.levels.weights)
            moved = grown @ self.levels.effects / self.sigma
        gain = np.einsum("ij,ij->i", wide, wide @ self.covariance) - np.einsum("ij,ij->i", z, z) + own
        return np.asarray(np.maximum(gain, 0) + (moved + wide @ self.shift) ** 2)
