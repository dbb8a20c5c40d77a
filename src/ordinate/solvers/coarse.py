"""For model files of the first release, which took the moments of wide arrays in plain doubles."""

import numpy as np

from ordinate.kernels.dispatch import Elimination
from ordinate.solvers.diagonal import BlockElimination
from ordinate.solvers.problem import Problem


def coarse_error(problem: Problem, steps: Elimination | BlockElimination, response: int) -> float:
    """θ's relative error at most, for moments precise only about their means, by power iteration on G⁻¹."""
    size = problem.size
    spreads = np.ldexp(problem.spreads()[0], -problem.exponents)
    norms, own = problem.norms[0, 1:size], spreads[1:size]
    rests, theta = steps.residual.hi[0, 1:size], steps.slopes.hi[0, size + response, :size]
    if not (problem.intercept and steps.kept[0, :size].all() and own.all() and theta.any()):
        return 1.0
    slopes = steps.slopes.hi[0, 1:size, 1:size]
    vector = np.cos(np.arange(size - 1.0) ** 2)
    for _ in range(20):
        half = (own * vector - slopes @ (own * vector)) / rests
        vector = own * (half - half @ slopes)
        largest = float(np.linalg.norm(vector))
        vector /= largest
    reach = spreads[size + response] + np.abs(theta[1:]) @ own
    centred = 1.15 * largest * problem.precision * size**0.5 * reach
    # Back among the columns as given, an error grows with their offsets, most of all in the intercept.
    growth = np.sqrt(((norms / own) ** 2).max() + np.maximum((norms / own) ** 2 - 1, 0).sum())
    of_sigma = problem.precision * reach**2 / max(steps.residual.hi[0, size + response], 1e-300)
    error = centred * growth / np.linalg.norm(theta * problem.norms[0, :size])
    return max(float(error), float(of_sigma) / 1000)
