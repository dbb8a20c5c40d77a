"""The largest of several correlated |t|, for Dunnett's method. Any correlations will do, singular ones too.

Write the statistics as tᵢ = aᵢ·z / s, with unit vectors aᵢ and a standard normal z in r dimensions. The
largest is |z|·cos(θ) / s, where θ is the angle from z to the nearest ±aᵢ, and |z|² / (r·s²) is F(r, df)
whatever θ is. So one distribution of θ serves every p-value and quantile. Its density is that of the angle to
one fixed axis, sinʳ⁻²θ, times the expected number of axes that are still the nearest at that angle. Only this
count is integrated numerically, so small p-values keep their digits. Its Sobol points never change.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from ordinate.kernels.pair import Floats

_CELLS = 2048
_ANGLES = (np.arange(_CELLS) + 0.5) * np.pi / 2 / _CELLS


@dataclass(frozen=True, eq=False)
class MaxT:
    rank: int
    cosines: Floats
    chances: Floats  # of each cosine. They add up to one, but for the error of integration

    @classmethod
    def of(cls, correlations: Floats) -> Self:
        from scipy.special import betainc

        distinct = ~np.triu(np.abs(correlations) > 1 - 1e-10, 1).any(axis=0)
        values, vectors = np.linalg.eigh(correlations[np.ix_(distinct, distinct)])
        values, vectors = values[values > 1e-12], vectors[:, values > 1e-12]
        if (rank := len(values)) == 1:
            return cls(1, np.ones(1), np.ones(1))
        axes = vectors * np.sqrt(values)
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        # Turned by the eigenvectors, the points do not depend on which of those the solver picks.
        counts = _nearest_counts(axes, _normal_points(len(axes)) @ vectors)
        edges = np.sin(np.linspace(0, np.pi / 2, _CELLS + 1)) ** 2
        chances = counts * np.diff(betainc((rank - 1) / 2, 0.5, edges))
        return cls(rank, np.cos(_ANGLES[chances > 0]), chances[chances > 0])

    def exceeds(self, statistic: float, df: float) -> float:
        """P(max |tᵢ| > statistic). The total's error is divided out, in step with the share of it used."""
        from scipy.special import chdtrc, fdtrc

        squares = (statistic / self.cosines) ** 2
        tails = chdtrc(self.rank, squares) if np.isinf(df) else fdtrc(self.rank, df, squares / self.rank)
        tail, total = self.chances @ tails, self.chances.sum()
        return float(tail / (1 + tail * (1 - 1 / total)))

    def quantile(self, level: float, df: float) -> float:
        from scipy.optimize import brentq

        high = 4.0
        while self.exceeds(high, df) > 1 - level:
            high *= 4
        return float(brentq(lambda statistic: self.exceeds(statistic, df) - (1 - level), 0, high, xtol=1e-10))


@lru_cache(maxsize=2)
def _normal_points(dimensions: int) -> Floats:
    """Fewer for a large family, whose work grows with the square of its size."""
    from scipy.special import ndtri
    from scipy.stats.qmc import Sobol

    power = int(np.clip(27 - 2 * np.log2(dimensions), 10, 15))
    return np.asarray(ndtri(Sobol(dimensions, rng=0).random_base2(power) + 2.0**-31))


@np.errstate(divide="ignore", invalid="ignore")
def _nearest_counts(axes: Floats, points: Floats) -> Floats:
    """At each of the angles, the sum over the axes of the chance that no other is nearer.

    From aᵢ towards a unit v at right angles to it, ±aⱼ takes over where cot θ = ±aⱼ·v / (1 ∓ aᵢ·aⱼ).
    """
    along, squares, ends = axes @ points.T, np.square(points).sum(axis=1), np.zeros(_CELLS + 2)
    for i, axis in enumerate(axes):
        cosines = (axes @ axis)[:, None]
        across = along - cosines * along[i]
        cotangents = np.maximum(across / (1 - cosines), across / (-1 - cosines))
        cotangents[i] = 0
        angles = np.arctan2(np.sqrt(np.maximum(squares - along[i] ** 2, 0)), cotangents.max(axis=0))
        shares, cells = np.modf(angles * (2 * _CELLS / np.pi))
        ends += np.bincount(cells.astype(np.int64), 1 - shares, _CELLS + 2)
        ends += np.bincount(cells.astype(np.int64) + 1, shares, _CELLS + 2)
    return np.asarray(np.cumsum(ends[::-1])[::-1][1:-1] / len(points))
