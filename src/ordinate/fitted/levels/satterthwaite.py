"""Satterthwaite's degrees of freedom, as lmerTest gives them, from exact derivatives.

In whitened coordinates a contrast z has the variance σ²·z'z. If the covariance of the draws moves in the
direction G, that grows by σ²·z'T'GTz, where T has the draws' loadings. With g the gradient of its log, in
log σ² and those directions, and H the Hessian of the REML deviance in the same, df = 1 / g'H⁻¹g.

The strengths of any smooths are taken as known.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ordinate.fitted.levels.base import Levels
from ordinate.fitted.levels.categories import PooledCategory
from ordinate.fitted.levels.pooled import PooledLevels
from ordinate.kernels.pair import Floats
from ordinate.solvers.mixed.derivatives import Derivatives, Direction, Draws
from ordinate.solvers.mixed.factor import NO_FACTOR
from ordinate.solvers.solution import Solution


@dataclass(frozen=True, eq=False)
class Satterthwaite:
    shares: Floats  # T'GT for each direction
    of_levels: int  # how many of those are the eliminated levels'
    inverse_hessian: Floats
    spare_rows: float
    most: float  # that any robust errors allow

    @classmethod
    def of(
        cls, pooled: Sequence[PooledCategory], solution: Solution, levels: Levels, most: float
    ) -> Self | None:
        """A spread of zero is taken as known, since the variance of an estimate is flat there."""
        if not (pooled and solution.triangle and solution.noise):
            return None
        (sigma, spare_rows), triangle = solution.noise, solution.triangle
        if not sigma > 0:
            no_shares = np.empty((0, triangle.rank, triangle.rank))
            return cls(no_shares, 0, np.array([[1 / spare_rows]]), spare_rows, most)
        directions, is_free = _directions(pooled)
        terms = [category for category in pooled if category.columns is not None]
        shares = np.repeat(np.eye(len(terms)), [len(category.labels) for category in terms], axis=1)
        loadings = np.vstack([category.loadings(triangle, levels) for category in pooled])
        means = np.concatenate([category.draws(levels) for category in pooled]) / sigma
        factor = levels.factor if isinstance(levels, PooledLevels) else NO_FACTOR
        found = Derivatives.of(Draws(factor, directions, shares, loadings, means))
        free = np.flatnonzero([*is_free, *(category.matters for category in terms)])
        sizes = found.sizes[free, None]
        hessian = np.block([[spare_rows, sizes.T], [sizes, found.hessian()[np.ix_(free, free)]]])
        # It is singular where two spreads can trade places, which moves no estimate's variance.
        scales = np.sqrt(np.outer(*[np.abs(hessian.diagonal()) + 1e-300] * 2))
        inverse = np.linalg.pinv(hessian / scales, rcond=1e-9, hermitian=True) / scales
        return cls(found.shares[free], sum(is_free), inverse, spare_rows, most)

    def each(self, z: Floats, own: Floats | float = 0.0, own_change: Floats | float = 0.0) -> Floats:
        """For contrasts in whitened coordinates.

        Eliminated levels that take part add `own` to z'z. A lone random intercept adds twice `own_change` to
        z'T'GTz.
        """
        return np.minimum(self._df(z, own, own_change), self.most)

    @np.errstate(all="ignore")
    def _df(self, z: Floats, own: Floats | float, own_change: Floats | float) -> Floats:
        sizes = np.abs(z).max(axis=1, initial=0.0) + np.sqrt(own)
        units = z / sizes[:, None]
        variances = np.einsum("ij,ij->i", units, units) + own / sizes / sizes
        gradients = np.ones((len(z), len(self.inverse_hessian)))
        for k, share in enumerate(self.shares):
            change = 2 * own_change / sizes / sizes if k < self.of_levels else 0.0
            gradients[:, k + 1] = (np.einsum("ij,ij->i", units @ share, units) + change) / variances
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


def _directions(pooled: Sequence[PooledCategory]) -> tuple[list[Direction], list[bool]]:
    """Also whether each moves the covariance, which a draw of no variance does not."""
    directions, is_free = [], []
    for category in pooled:
        start = 0
        for own in category.covariances if category.grouping is not None else ():
            within = Direction.within(own.grouping, range(start, start + len(own.variances)))
            directions += within
            is_free += [direction.column < start + own.rank for direction in within]
            start += len(own.variances)
    return directions, is_free
