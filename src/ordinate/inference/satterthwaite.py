"""Satterthwaite's degrees of freedom, as lmerTest gives them, from exact derivatives.

Let A be the mixed model's matrix, C its inverse, and Pₖ the prior precision of pooled category k. The log of
a contrast's variance σ²·l'Cl has the gradient g = (1, l'CPₖCl / l'Cl) in log σ² and the logs of the variance
ratios. With H the Hessian of the REML deviance in the same, df = 1 / g'H⁻¹g.

All of it comes from √P·C·√P = TT' + E. T has a row for each level and a column for each of the model's, and
E is diagonal, so the time is linear in the levels. The strengths of any smooths are taken as known.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ordinate.inference.pooled import Pooled
from ordinate.kernels.pair import Floats
from ordinate.solvers.solution import Triangle

LevelMeans = tuple[Floats, Floats]


def loadings(category: Pooled, triangle: Triangle, level_means: LevelMeans) -> Floats:
    """T: how each level's draw from the prior moves the whitened estimates, over σ."""
    if category.columns is None:
        return -triangle.whitened(level_means[1]) / category.ratio
    picks = np.zeros((len(category.columns), len(triangle.kept)))
    picks[np.arange(len(picks)), category.columns] = 1
    return triangle.whitened(picks) / category.ratio


@dataclass(frozen=True, eq=False)
class Satterthwaite:
    categories: Sequence[Pooled]
    shares: Sequence[Floats]  # T'T for each
    inverse_hessian: Floats
    spare_rows: float

    @staticmethod
    def of(
        pooled: Sequence[Pooled], triangle: Triangle, level_means: LevelMeans, noise: tuple[float, float]
    ) -> Satterthwaite:
        """A spread of zero is taken as known, since the variance of an estimate is flat there."""
        sigma, spare_rows = noise
        categories = [category for category in pooled if category.matters and sigma > 0]
        hessian, shares, pulls = np.zeros((len(categories) + 1,) * 2), [], []
        hessian[0, 0] = spare_rows
        for k, category in enumerate(categories, 1):
            t, b = loadings(category, triangle, level_means), category.effects / (category.ratio * sigma)
            e = np.zeros(len(b)) if category.columns is not None else category.ratio**-2 / level_means[0]
            shares.append(t.T @ t)
            pulls.append(b @ t)
            hessian[0, k] = hessian[k, 0] = b @ b
            hessian[k, k] = e @ (1 - e) + (1 - 2 * e) @ (np.einsum("ij,ij->i", t, t) + b * b)
        for k, j in np.ndindex(len(categories), len(categories)):
            hessian[k + 1, j + 1] -= np.vdot(shares[k], shares[j]) + 2 * pulls[k] @ pulls[j]
        # It is singular where two spreads can trade places, which moves no estimate's variance.
        sizes = np.sqrt(np.outer(*[np.abs(hessian.diagonal()) + 1e-300] * 2))
        inverse = np.linalg.pinv(hessian / sizes, rcond=1e-9, hermitian=True) / sizes
        return Satterthwaite(categories, shares, inverse, spare_rows)

    @np.errstate(all="ignore")
    def df(self, z: Floats, own: Floats | float = 0.0, own_change: Floats | float = 0.0) -> Floats:
        """For contrasts in whitened coordinates.

        Eliminated levels that take part add `own` to l'Cl, and if they are pooled `own_change` to l'CPCl.
        """
        sizes = np.abs(z).max(axis=1, initial=0.0) + np.sqrt(own)
        units = z / sizes[:, None]
        variances = np.einsum("ij,ij->i", units, units) + own / sizes / sizes
        gradients = np.ones((len(z), len(self.inverse_hessian)))
        for k, (category, share) in enumerate(zip(self.categories, self.shares), 1):
            change = own_change / sizes / sizes if category.columns is None else 0.0
            gradients[:, k] = (np.einsum("ij,ij->i", units @ share, units) + change) / variances
        df = 1 / np.einsum("ij,ij->i", gradients @ self.inverse_hessian, gradients)
        return np.where(df > 0, np.maximum(df, 1), self.spare_rows)  # a contrast of zeros has none

    def joint_df(self, z: Floats) -> float:
        """The denominator of F for these contrasts together, by Fai and Cornelius's matching of its mean."""
        each = self.df(np.linalg.svd(z, full_matrices=False)[2])
        if np.ptp(each) < 1e-8:
            return float(each.mean())
        if each.min() <= 2:
            return 2.0
        return float((each / (each - 2)).sum() / (1 / (each - 2)).sum())
