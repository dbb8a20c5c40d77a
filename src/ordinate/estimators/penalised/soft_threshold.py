"""A start for the lasso beside a large category, where coordinate descent alone would crawl.

Given the few other coefficients, each level's own is a soft threshold. That leaves a small convex
problem, quadratic in pieces, which Newton's method settles in a few steps.
"""

import numpy as np

from ordinate.kernels.dispatch import active
from ordinate.kernels.pair import Floats
from ordinate.solvers.reduced import Reduced

_STEPS, _HALVINGS, _SWEEPS = 50, 50, 1_000
_DAMPING = 1e-9  # while every level moves, they stand in for the intercept and the curvature is zero


class SoftThresholdStart:
    """The small problem is in z: the other penalised coefficients, then what the free columns give back."""

    def __init__(self, reduced: Reduced, lower: Floats, upper: Floats) -> None:
        assert reduced.levels is not None
        self.block, self.shares = reduced.levels.block, reduced.levels.shares
        matrix, self.lower, self.upper = reduced.matrix, lower, upper
        self.others = np.r_[: self.block.start, self.block.stop : matrix.shape[1]]
        count, pulls = len(self.others), reduced.target @ matrix
        products = matrix.T @ matrix[:, self.others]
        self.squares = reduced.levels.weights
        self.crossed = np.hstack([products[self.block], self.shares])
        self.products = np.eye(self.crossed.shape[1])
        self.products[:count, :count] = products[self.others]
        self.level_pulls, self.pulls = pulls[self.block], self._small(pulls)
        self.size = float(reduced.target @ reduced.target)

    def _small(self, values: Floats, fill: float = 0.0) -> Floats:
        return np.append(values[self.others], np.full(self.shares.shape[1], fill))

    def _z(self, u: Floats) -> Floats:
        return np.append(u[self.others], -u[self.block] @ self.shares)

    def pull(self, u: Floats) -> Floats:
        """matrix'·(target − matrix·u), in time linear in the levels."""
        z, levels, pull = self._z(u), u[self.block], np.empty(len(u))
        pull[self.block] = self.level_pulls - self.crossed @ z - self.squares * levels
        pull[self.others] = (self.pulls - self.products @ z - levels @ self.crossed)[: len(self.others)]
        return pull

    def improved(self, u: Floats, l1: Floats, l2: Floats, least: float) -> Floats:
        """Proximal Newton with step halving. It stops once a step promises to gain no more than `least`."""
        block, count = self.block, len(self.others)
        squares, halves = self.squares + l2[block], l1[block] / 2
        inverses = 1 / np.where(squares > 0, squares, np.inf)
        products, small_l1 = self.products + np.diag(self._small(l2)), self._small(l1)
        bounds = self._small(self.lower, -np.inf), self._small(self.upper, np.inf)

        def settled(z: Floats) -> tuple[Floats, float]:
            """The levels that are best for z, and the loss less a constant."""
            pulls = self.level_pulls - self.crossed @ z
            levels = (pulls - pulls.clip(-halves, halves)) * inverses
            levels = levels.clip(self.lower[block], self.upper[block])
            loss = levels @ (squares * levels - 2 * pulls) + l1[block] @ np.abs(levels)
            return levels, loss + z @ (products @ z - 2 * self.pulls) + small_l1 @ np.abs(z)

        z = self._z(u)
        levels, loss = settled(z)
        for _ in range(_STEPS if len(z) else 0):
            moves = (levels != 0) & (levels > self.lower[block]) & (levels < self.upper[block])
            curvature = products - (self.crossed.T * (inverses * moves)) @ self.crossed
            curvature += np.diag(_DAMPING * products.diagonal())
            goal, pull = z.copy(), self.pulls - products @ z - levels @ self.crossed
            active().coordinate_descent(curvature, small_l1, *bounds, least * 1e-4, _SWEEPS, goal, pull)
            step = goal - z
            promised = step**2 @ products.diagonal()
            for _ in range(_HALVINGS):
                if (tried := settled(z + step))[1] <= loss + 1e-14 * self.size:
                    break
                step /= 2
            else:
                break
            z, (levels, loss) = z + step, tried
            if promised <= least:
                break
        u = np.empty(len(u))
        u[self.others], u[block] = z[:count], levels
        return np.clip(u, self.lower, self.upper)
