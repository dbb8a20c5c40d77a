"""The θ that obeys the constraints and is nearest to the free optimum, in the metric of its normal equations.

That is the optimum under the constraints. It is found by Goldfarb and Idnani's (1983) dual active set, which
needs only the constraints that are broken on the way, and so never lists them all.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ordinate.errors import DataError
from ordinate.estimators.monotone.slopes import Slope
from ordinate.kernels.pair import Floats
from ordinate.solvers.solution import Triangle

_ROUNDING = 1e-13  # of the sizes that a slope is a sum of
_DEPENDENT = 1e-9  # the sine below which a constraint repeats the active ones
_MOST_ROUNDS = 2_000


class Projection(NamedTuple):
    theta: Floats
    distance: float  # its square is what the constraints add to the penalised squared error


def projected(free: Floats, triangle: Triangle, slopes: Sequence[Slope]) -> Projection | None:
    """None if the free optimum obeys them already."""
    if not any(len(slope.worst(free)) for slope in slopes):
        return None
    columns = np.unique(np.concatenate([slope.columns for slope in slopes]))
    # The constrained coefficients are free + root·z, at a cost of ‖z‖².
    units = np.arange(len(free)) == columns[:, None]
    axes, upper = np.linalg.qr(triangle.whitened(units.astype(np.float64)).T)
    root, theta, active = upper.T, free.copy(), _ActiveSet(len(upper))
    places = [np.searchsorted(columns, slope.columns) for slope in slopes]
    roots = [root[at] for at in places]
    for _ in range(_MOST_ROUNDS):
        noise, has_moved = _ROUNDING * (np.abs(free[columns]) + np.abs(root) @ np.abs(active.z)), False
        for slope, at, own in zip(slopes, places, roots):
            theta[columns] = free[columns] + root @ active.z
            rows = slope.worst(theta)
            has_moved |= active.obey(rows @ own, -rows @ free[slope.columns], np.abs(rows) @ noise[at])
        if not has_moved:
            break
    else:
        raise DataError("The monotone constraints did not settle. Use fewer of them, or fewer pairs.")
    result = free.copy()
    result[triangle.kept] += triangle.solved(axes @ active.z, transposed=True)
    result[columns] = np.where(np.abs(theta[columns]) <= noise, 0.0, theta[columns])
    return Projection(result, float(np.linalg.norm(active.z)))


class _ActiveSet:
    """The shortest z that meets the active constraints, whose normals are the columns of q·r."""

    def __init__(self, size: int) -> None:
        self.z, self.multipliers = np.zeros(size), np.empty(0)
        self.q, self.r = np.zeros((size, size), order="F"), np.zeros((size, size), order="F")

    def obey(self, normals: Floats, floors: Floats, noise: Floats) -> bool:
        """Takes in each of normals·z ≥ floors that is broken, the worst first. Returns whether z moved."""
        lengths = np.linalg.norm(normals, axis=1)
        lengths[lengths == 0] = np.inf
        normals, floors, noise = normals / lengths[:, None], floors / lengths, noise / lengths
        waiting, has_moved = np.ones(len(floors), bool), False
        while (gaps := waiting * (floors - normals @ self.z - noise)).max(initial=0) > 0:
            waiting[worst := gaps.argmax()] = False
            has_moved |= self._add(normals[worst], floors[worst])
        return has_moved

    def _add(self, normal: Floats, floor: float) -> bool:
        """Moves z towards this constraint, and drops each active one whose multiplier comes to zero."""
        from scipy.linalg import lapack

        multiplier = 0.0
        while True:
            count = len(self.multipliers)
            q = self.q[:, :count]
            inside = normal @ q
            outside = normal - q @ inside
            again = outside @ q  # twice is enough for Gram and Schmidt
            inside, outside = inside + again, outside - q @ again
            length = float(np.linalg.norm(outside))
            rates = lapack.dtrtrs(self.r[:, :count], inside)[0] if count else inside  # with no copy of r
            limits = np.divide(self.multipliers, rates, out=np.full(count, np.inf), where=rates > _DEPENDENT)
            full = float(floor - normal @ self.z) / length**2 if length > _DEPENDENT else np.inf
            if (step := min(full, limits.min(initial=np.inf))) == np.inf:
                return False  # θ = 0 obeys them all, so only rounding breaks this one
            self.z = self.z + step * outside * (length > _DEPENDENT)
            self.multipliers, multiplier = np.maximum(self.multipliers - step * rates, 0), multiplier + step
            if step == full:
                self.q[:, count], self.r[: count + 1, count] = outside / length, np.append(inside, length)
                self.multipliers = np.append(self.multipliers, multiplier)
                return True
            self._drop(int(limits.argmin()))

    def _drop(self, place: int) -> None:
        from scipy.linalg import qr_delete

        count = len(self.multipliers)
        self.multipliers = np.delete(self.multipliers, place)
        if place < count - 1:
            q, r = self.q[:, :count], self.r[:count, :count]
            q, r = qr_delete(q, r, place, which="col", overwrite_qr=True, check_finite=False)
            self.q[:, : count - 1], self.r[: count - 1, : count - 1] = q[:, : count - 1], r[: count - 1]
