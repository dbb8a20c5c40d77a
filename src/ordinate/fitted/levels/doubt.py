"""What doubt about the spreads adds to the variance of an answer in which pooled levels take part.

As for the other priors, an error is the root mean squared distance from the estimate under a wider posterior,
with the variance of each draw at an upper confidence limit. That posterior's precision is the fit's less a
product of the draws' loadings, so the time is linear in the levels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ordinate.fitted.levels.base import Levels
from ordinate.fitted.levels.categories import PooledCategory
from ordinate.fitted.levels.pooled import PooledLevels
from ordinate.kernels.pair import Floats, Mask
from ordinate.solvers.solution import Solution, Spread, Triangle

ABOVE = 0.2  # the chance that a variance is above its limit. Simulated intervals then cover at their level


@dataclass(frozen=True, eq=False)
class _Wider:
    levels: Levels
    moves: Floats  # of their effects, were θ known
    covariance: Floats  # of the whitened estimates, over σ²
    shift: Floats  # of their mean, over σ


@dataclass(frozen=True, eq=False)
class LevelDoubt:
    triangle: Triangle
    levels: Levels
    categories: Sequence[PooledCategory]
    limits: Sequence[Floats]  # for the variance of each of their axes
    sigma: float

    @classmethod
    def of(
        cls, categories: Sequence[PooledCategory], solution: Solution, levels: Levels, weight: float
    ) -> Self | None:
        """Where the levels tell nothing of their spread, its limit is that of the response."""
        from scipy.special import chdtri

        triangle, sigma = solution.triangle, solution.noise[0] if solution.noise else 0.0
        if not (any(category.estimated for category in categories) and triangle and sigma > 0):
            return None

        def limit(spread: Spread) -> float:
            if not spread.df:
                return spread.variance + (solution.total_norm / sigma) ** 2 / weight
            return float(spread.variance + spread.total * (spread.df / chdtri(spread.df, 1 - ABOVE) - 1))

        limits = [np.array(list(map(limit, category.estimated))) for category in categories]
        return cls(triangle, levels, categories, limits, sigma)

    @cached_property
    def columns(self) -> Mask:
        """Of the widened categories that have columns."""
        columns = np.zeros(len(self.triangle.kept), bool)
        for category in self.categories:
            columns[[] if category.columns is None else category.columns] = True
        return columns

    @cached_property
    def _wider(self) -> _Wider:
        triangle, levels = self.triangle, self.levels
        wide = levels
        if isinstance(levels, PooledLevels):
            limits = iter(np.concatenate(self.limits))
            each = (
                own._replace(variances=np.fromiter(limits, float, len(own.variances)))
                for own in levels.covariances
            )
            wide = replace(levels, covariances=list(each))
        precision, pull, pushes = np.eye(triangle.rank), np.zeros(triangle.rank), []
        for category, limit in zip(self.categories, self.limits):
            growth = np.tile(limit / category.variances, len(category.labels))
            lost = 1 - 1 / growth  # of the prior's precision
            lost *= np.sqrt(growth) if category.columns is None else 1  # into the units of the wider draws
            t, wide_t = category.loadings(triangle, levels), category.loadings(triangle, wide)
            precision -= (t.T * lost) @ wide_t
            pull += (lost * category.draws(levels) / self.sigma) @ wide_t
            pushes += [lost * category.draws(levels)] if category.columns is None else []
        moves = np.empty(0)
        if isinstance(wide, PooledLevels):
            moves = wide.factor.effects(wide.factor.solved(np.concatenate(pushes)[:, None]))[:, 0]
        covariance = np.asarray(np.linalg.inv((precision + precision.T) / 2), np.float64)
        return _Wider(wide, moves, covariance, covariance @ pull)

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
        if of_levels is not None and self.levels.takes_unseen:
            sizes += abs(of_levels).sum(axis=1)
        return np.asarray(sizes > 1e-12 * np.abs(weights).max(axis=1, initial=0.0))

    def variances(self, z: Floats, of_levels: Any) -> Floats:
        """What it adds, over σ², to whitened contrasts from which their levels' means were taken."""
        wider, wide, own, moved = self._wider, z, np.zeros(len(z)), 0.0
        if of_levels is not None and self.levels.takes_unseen:
            wide = z - self.triangle.whitened(of_levels @ wider.levels.means - of_levels @ self.levels.means)
            own = wider.levels.variances(of_levels) - self.levels.variances(of_levels)
            moved = of_levels @ wider.moves / self.sigma
        gain = np.einsum("ij,ij->i", wide, wide @ wider.covariance) - np.einsum("ij,ij->i", z, z) + own
        return np.asarray(np.maximum(gain, 0) + (moved + wide @ wider.shift) ** 2)
