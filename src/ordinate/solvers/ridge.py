"""Ridge regression: the MAP estimate under a Gaussian prior."""

from dataclasses import replace

import numpy as np

from ordinate.kernels.pair import Floats, Pair
from ordinate.solvers.exact import Factored
from ordinate.solvers.problem import Problem
from ordinate.solvers.solution import Solution
from ordinate.solvers.spectrum import Spectrum


def ridge(problem: Problem, scales: Floats, strength: float) -> Solution:
    """The exact solver, with the penalty added to the diagonal in pairs."""
    solution = Factored.of(problem.with_ridge(strength, scales)).solution()
    assert solution.unit_errors is not None
    shrunk = strength * np.nansum((solution.unit_errors * scales) ** 2)  # trace of (G + P)⁻¹P
    return replace(
        solution,
        method="ridge",
        residual_norm=problem.misfit(solution.estimates)[0],
        explained_norm=None,
        df_model=min(solution.df_model - float(shrunk), problem.n - problem.absorbed),
        ridge=strength,
    )


def wide_ridge(spectrum: Spectrum, strength: float) -> Solution:
    """From the SVD of the rows, without moments. A strength of zero gives the answer of least norm."""
    reduced, only = spectrum.reduced, np.array([strength])
    squares = float(spectrum.squared_errors(only)[0])
    return Solution(
        method="ridge" if strength else "least norm",
        estimates=Pair.of(reduced.expanded(spectrum.coefficients(only)[0])),
        aliased=np.zeros(reduced.size, bool),
        residual_norm=squares**0.5 if squares**0.5 > 1e-13 * reduced.total_norm else 0.0,
        total_norm=reduced.total_norm,
        df_model=float(spectrum.degrees_of_freedom(only)[0]),
        unit_errors=spectrum.unit_errors(strength) if strength else None,
        ridge=strength,
    )
