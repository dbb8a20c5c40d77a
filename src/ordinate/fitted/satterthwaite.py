"""Satterthwaite's degrees of freedom, as lmerTest gives them, from exact derivatives.

Let A be the mixed model's matrix, C its inverse, and Pₖ the prior precision of pooled category k. The log of
a contrast's variance σ²·l'Cl has the gradient g = (1, l'CPₖCl / l'Cl) in log σ² and the logs of the variance
ratios. With H the Hessian of the REML deviance in the same, df = 1 / g'H⁻¹g.

All of it comes from √P·C·√P = TT' + E. T has a row for each level and a column for each of the model's, and
E is diagonal, so the time is linear in the levels. The strengths of any smooths are taken as known.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ordinate.fitted.levels import Levels
from ordinate.fitted.pooled import PooledCategory
from ordinate.kernels.pair import Floats
from ordinate.solvers.solution import Solution, Triangle


def loadings(category: PooledCategory, triangle: Triangle, levels: Levels) -> Floats:
    """T: how each level's draw from the prior moves the whitened estimates, over σ."""
    if category.columns is None:
        return -triangle.whitened(levels.means) / category.ratio
    picks = np.zeros((len(category.columns), len(triangle.kept)))
    picks[np.arange(len(picks)), category.columns] = 1
    return triangle.whitened(picks) / category.ratio


@dataclass(frozen=True, eq=False)
class Satterthwaite:
    categories: Sequence[PooledCategory]
    shares: Sequence[Floats]  # T'T for each
    inverse_hessian: Floats
    spare_rows: float
    most: float  # that any robust errors allow

    @classmethod
    def of(cls, pooled: list[PooledCategory], solution: Solution, levels: Levels, most: float) -> Self | None:
        """A spread of zero is taken as known, since the variance of an estimate is flat there."""
        if not (pooled and solution.triangle and solution.noise):
            return None
        sigma, spare_rows = solution.noise
        categories = [category for category in pooled if category.matters and sigma > 0]
        hessian, shares, pulls = np.zeros((len(categories) + 1,) * 2), [], []
        hessian[0, 0] = spare_rows
        for k, category in enumerate(categories, 1):
            t, b = loadings(category, solution.triangle, levels), category.effects / (category.ratio * sigma)
            e = np.zeros(len(b)) if category.columns is not None else category.ratio**-2 / levels.weights
            shares.append(t.T @ t)
            pulls.append(b @ t)
            hessian[0, k] = hessian[k, 0] = b @ b
            hessian[k, k] = e @ (1 - e) + (1 - 2 * e) @ (np.einsum("ij,ij->i", t, t) + b * b)
        for k, j in np.ndindex(len(categories), len(categories)):
            hessian[k + 1, j + 1] -= np.vdot(shares[k], shares[j]) + 2 * pulls[k] @ pulls[j]
        # It is singular where two spreads can trade places, which moves no estimate's variance.
        sizes = np.sqrt(np.outer(*[np.abs(hessian.diagonal()) + 1e-300] * 2))
        inverse = np.linalg.pinv(hessian / sizes, rcond=1e-9, hermitian=True) / sizes
        return cls(categories, shares, inverse, spare_rows, most)

    def each(self, z: Floats, own: Floats | float = 0.0, own_change: Floats | float = 0.0) -> Floats:
        """For contrasts in whitened coordinates.

        Eliminated levels that take part add `own` to l'Cl, and if they are pooled `own_change` to l'CPCl.
        """
        return np.minimum(self._df(z, own, own_change), self.most)

    @np.errstate(all="ignore")
    def _df(self, z: Floats, own: Floats | float, own_change: Floats | float) -> Floats:
        sizes = np.abs(z).max(axis=1, initial=0.0) + np.sqrt(own)
        units = z / sizes[:, None]
        variances = np.einsum("ij,ij->i", units, units) + own / sizes / sizes
        gradients = np.ones((len(z), len(self.inverse_hessian)))
        for k, (category, share) in enumerate(zip(self.categories, self.shares), 1):
            change = own_change / sizes / sizes if category.columns is None else 0.0
            gradients[:, k] = (np.einsum("ij,ij->i", units @ share, units) + change) / variances
        df = 1 / np.einsum("ij,ij->i", gradients @ self.inverse_hessian, gradients)
        return np.where(df > 0, np.maximum(df, 1), self.spare_rows)  # a contrast of zeros has none

    def joint(self, z: Floats) -> tuple[float, float]:
        """As `ClusterDf.joint`, by Fai and Cornelius's matching of the mean of F. That needs no factor."""
        each = self._df(np.linalg.svd(z, full_matrices=False)[2], 0.0, 0.0)
        if np.ptp(each) < 1e-8:
            df = each.mean()
        else:
            df = 2.0 if each.min() <= 2 else (each / (each - 2)).sum() / (1 / (each - 2)).sum()
        return 1.0, min(float(df), self.most)
