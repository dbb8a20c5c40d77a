"""Ridge coefficients of a sparse matrix by conjugate gradients, given only if a check bears them out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ordinate.kernels.pair import Floats

_TOLERANCES = 1e-13, 1e-5, 1e-5  # of the solve and of its corrections
_ERROR = 1e-10  # allowed in θ, as a share of its length


@dataclass(frozen=True, eq=False)
class Iterated:
    slopes: Floats
    intercept: float
    steps: int


def iterated_ridge(
    x: Any, y: Floats, weights: Floats, intercept: bool, strength: float, most_steps: int
) -> Iterated | None:
    """Solve (X'WX + λI)θ = X'Wy, with X and y centred by implication. None means that it is in doubt.

    No eigenvalue is below λ, so equations that are missed by g leave θ within |g|/λ of their answer. Each
    correction takes its gradient from the rows again, so its size shows what rounding has done.
    """
    width, transposed = x.shape[1], x.T
    shares = weights / weights.sum() * intercept
    means, level = transposed @ shares, float(shares @ y)
    squares = x.power(2).T @ weights - weights.sum() * means**2
    diagonal = np.maximum(squares, 0) + strength
    steps = 0

    def gradient(theta: Floats, target: Floats | float) -> Any:
        weighted = weights * (target - (x @ theta - means @ theta))
        return transposed @ weighted - means * weighted.sum() - strength * theta

    def count(_: Floats) -> None:
        nonlocal steps
        steps += 1

    normal = LinearOperator((width, width), lambda theta: -gradient(theta, 0.0), dtype=np.float64)
    scaling = LinearOperator((width, width), lambda missed: missed / diagonal, dtype=np.float64)
    theta = np.zeros(width)
    for tolerance in _TOLERANCES:
        missed = gradient(theta, y - level)
        if steps >= most_steps or not (missed.any() and np.isfinite(missed @ missed + diagonal.sum())):
            return None
        change, _ = cg(normal, missed, rtol=tolerance, maxiter=most_steps - steps, M=scaling, callback=count)
        theta = theta + change
        doubt = np.linalg.norm(change) + np.linalg.norm(missed - normal @ change) / strength
        if doubt < _ERROR * np.linalg.norm(theta):
            return Iterated(theta, level - float(means @ theta), steps)
    return None
