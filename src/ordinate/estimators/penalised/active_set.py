"""Least squares within bounds, by Lawson and Hanson's active set with updated QR factors.

Coordinate descent sees only the gradient, which squares the condition number: on a nearly singular design
it stops far from the optimum. Here a column is judged by what it adds to the free ones, which does not.
"""

import numpy as np

from ordinate.kernels.pair import Floats
from ordinate.solvers.exact import ALIASED

_ROUNDING = 2.0**-52


def within_bounds(
    matrix: Floats, target: Floats, lower: Floats, upper: Floats, start: Floats
) -> tuple[Floats, bool]:
    """Return the u that minimises ‖target − matrix·u‖, from a feasible start, and whether it was reached."""
    if not matrix.size:
        return start, True
    active = _ActiveSet(matrix, target, lower, upper, start)
    for _ in range(100 + 30 * len(start)):
        active.descend()
        if not active.release():
            return active.u, True
    return active.u, False


def feasible_step(u: Floats, step: Floats, lower: Floats, upper: Floats) -> tuple[Floats, int | None]:
    """The ratio test: move along the step as far as the bounds allow. Also which entry blocked it, if any."""
    stops = np.where(step > 0, upper, lower)
    shares = np.divide(stops - u, step, out=np.full(len(u), np.inf), where=step != 0)
    first = int(shares.argmin())
    moved = np.clip(u + min(1.0, shares[first]) * step, lower, upper)
    if shares[first] >= 1:
        return moved, None
    moved[first] = stops[first]
    return moved, first


class _ActiveSet:
    """The free columns, scaled to unit length, are independent and equal q·r. The others are held still."""

    def __init__(self, matrix: Floats, target: Floats, lower: Floats, upper: Floats, start: Floats) -> None:
        from scipy.linalg import qr

        self.matrix, self.target = matrix, target
        self.lower, self.upper = lower, upper
        self.u = start.copy()
        self.norms = np.linalg.norm(matrix, axis=0)
        inside = np.flatnonzero((lower < start) & (start < upper) & (self.norms > 0))
        self.q, r, order = qr(matrix[:, inside] / self.norms[inside], pivoting=True)
        rank = int((np.abs(np.diagonal(r)) > ALIASED).sum())
        self.r, self.free = r[:, :rank], inside[order[:rank]]

    def _rotated_residual(self) -> Floats:
        return np.asarray((self.target - self.matrix @ self.u) @ self.q)

    def descend(self) -> None:
        """Go to the minimum over the free columns, holding each one that meets its bound on the way."""
        from scipy.linalg import qr_delete, solve_triangular

        while len(self.free):
            at, count = self.free, len(self.free)
            step = solve_triangular(self.r[:count], self._rotated_residual()[:count]) / self.norms[at]
            self.u[at], blocked = feasible_step(self.u[at], step, self.lower[at], self.upper[at])
            if blocked is None:
                return
            self.free = np.delete(at, blocked)
            self.q, self.r = qr_delete(self.q, self.r, blocked, which="col", check_finite=False)

    def release(self) -> bool:
        """Free a held column that lowers the error by more than rounding, if there is one."""
        from scipy.linalg import qr_insert

        count = len(self.free)
        outside, residual = self.q[:, count:], self._rotated_residual()[count:]
        pulls = outside @ residual @ self.matrix / np.where(self.norms > 0, self.norms, 1)
        pulls[self.free] = 0
        movable = np.flatnonzero((pulls > 0) & (self.u < self.upper) | (pulls < 0) & (self.u > self.lower))
        noise = 4 * _ROUNDING * (np.linalg.norm(self.target) + self.norms @ np.abs(self.u))
        for j in movable[np.argsort(-np.abs(pulls[movable]))]:
            column = self.matrix[:, j] / self.norms[j]
            new = column @ outside
            length = np.linalg.norm(new)
            if length > ALIASED and np.sign(pulls[j]) * (new @ residual) > noise * length:
                self.q, self.r = qr_insert(self.q, self.r, column, count, which="col", check_finite=False)
                self.free = np.append(self.free, j)
                return True
        return False
