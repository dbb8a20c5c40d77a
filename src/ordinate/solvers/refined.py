"""Factors a wide problem of plain products by LAPACK, and refines θ with residuals in pairs.

The means come out first, with care. What is left was summed in doubles, so a factor in doubles adds an error
of the same order to the standard errors, and the refinement leaves none in θ.
"""

import numpy as np

from ordinate.kernels.dispatch import PRECISION, Elimination, matmul
from ordinate.kernels.pair import Floats, Pair
from ordinate.scan.threads import blas_threads
from ordinate.solvers.problem import Problem

_LEAST_COLUMNS, _MOST_RESPONSES = 512, 8
_FARTHEST = 2.0**24  # a column's squares about zero, over those about its mean
_MOST_INFLATED = 1e3  # a coefficient's variance, over what it would be without the other columns
_ROUNDS = 3


def eliminate_in_doubles(problem: Problem) -> Elimination | None:
    """As `eliminate`, or None for a problem that is too small to gain or that needs pairs."""
    size, width = problem.size, len(problem.exponents)
    is_plain = problem.rounding and problem.precision == PRECISION and problem.intercept
    if not (is_plain and size >= _LEAST_COLUMNS and width - size <= _MOST_RESPONSES):
        return None
    products = problem.products[0]
    first = products[0] / products[0, :1].sqrt()
    centred = _less_outer(products[1:size, 1:size], first[1:size])
    squares = centred.diagonal().copy()
    if not (squares * _FARTHEST > first.hi[1:size] ** 2).all():
        return None
    from scipy.linalg.lapack import dpotrf, dtrtri

    with blas_threads(1):  # so that threads change no bit
        lower, failed = dpotrf(centred.T, lower=True, overwrite_a=True)
        inverse = dtrtri(lower, lower=True)[0]
        if failed or not (np.einsum("ij,ij->j", inverse, inverse) * squares < _MOST_INFLATED).all():
            return None
        factor, slopes = Pair.zeros(width, width), Pair.zeros(width, width)
        residual, means, roots = Pair.zeros(width), products[0, 1:size] / products[0, :1], lower.diagonal()
        factor[:, 0], factor.hi[1:size, 1:size] = first, lower
        np.multiply(inverse, -roots[:, None], out=slopes.hi[1:size, 1:size])
        np.fill_diagonal(slopes.hi, 0)
        slopes.hi[1:size, 0] = roots * (inverse @ means.hi)
        residual[:1], residual.hi[1:size] = products[0, :1], roots**2
        for row in range(size, width):
            slopes[row, :size], residual[row] = _refined(products, row, means, inverse)
            factor.hi[row, 1:size] = slopes.hi[row, 1:size] @ lower
    return Elimination(factor[None], slopes[None], residual[None], (np.arange(width) < size)[None])


def _less_outer(matrix: Pair, vector: Pair) -> Floats:
    """matrix − vector·vector'. The products of the leading 26 bits are exact, and the rest are small."""
    fractions, powers = np.frexp(vector.hi)
    lead = np.ldexp(np.rint(np.ldexp(fractions, 26)), powers - 26)
    rest = (vector.hi - lead) + vector.lo
    result = matrix.hi - np.outer(lead, lead)
    result += matrix.lo
    result -= np.outer(lead, rest)
    result -= np.outer(rest, vector.hi)
    return np.asarray(result)


def _refined(products: Pair, row: int, means: Pair, inverse: Floats) -> tuple[Pair, Pair]:
    """One response's coefficients, and its residual sum of squares."""
    size, direction = len(inverse) + 1, Pair.zeros(products.shape[0])
    direction.hi[row] = 1
    pulls = products[row]
    for _ in range(_ROUNDS):
        step = (inverse @ (pulls[1:size] - means * pulls[:1]).hi) @ inverse
        direction[1:size] -= Pair.of(step)
        direction[:1] -= pulls[:1] / products[0, :1] - (means * step).sum()
        pulls = matmul(products, direction)
    return -direction[:size], (pulls * direction).sum()
