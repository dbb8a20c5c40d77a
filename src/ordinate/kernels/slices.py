"""Cross-products in pairs from ordinary matrix products, for any array API library (Ozaki's scheme).

Each column is cut into three slices and a remainder. A slice lies on a grid of 2⁻²⁵ times the norm
of what is left, so by Cauchy–Schwarz every partial sum of a product of slices is a whole number
of grid steps below 2⁵³: the matrix product is exact, in whatever order it adds. One slice is
enough to measure the error of a plain product.
"""

from typing import Any

import numpy as np

from ordinate.kernels.pair import Floats, Pair, two_product, two_sum

BLOCK_ROWS = 2048  # a slice leaves at most 2⁻²⁵·√rows of the norm: what rounds is below 2⁻⁵⁸


def sliced_products(xp: Any, matrix: Any, weights: Any | None) -> tuple[Any, Any]:
    """Return hi and lo of Z'WZ, where the last two axes of `matrix` are rows and columns."""
    if weights is None:
        left = right = _slices(xp, matrix)
    else:
        # Share each weight's exponent between the sides, so that both have the weighted norm.
        root = _power_of_two(xp, xp.sqrt(weights))[..., None]
        hi, lo = two_product(matrix * root, weights[..., None] / root / root)
        left, right = _slices(xp, hi, lo), _slices(xp, matrix * root)
    a1, a2, a3, a4 = (xp.matrix_transpose(part) for part in left)
    b1, b2, b3, b4 = right
    a_rest, b_rest = a3 + a4, b3 + b4
    upper = [a1 @ b2, a1 @ b3, a1 @ b4 + a2 @ b_rest]
    if weights is None:
        lower = [xp.matrix_transpose(part) for part in upper]
    else:
        lower = [a2 @ b1, a3 @ b1, a4 @ b1 + a_rest @ b2]
    # From the least to the greatest, so that `lo` has gathered little when it rounds.
    hi, lo = upper[2] + lower[2] + a_rest @ b_rest, 0.0
    for part in (upper[1], lower[1], a2 @ b2, upper[0], lower[0], a1 @ b1):
        hi, lost = two_sum(hi, part)
        lo = lo + lost
    return two_sum(hi, lo)


def probed_products(xp: Any, matrix: Any, probe: Any) -> tuple[Any, Any]:
    """Return hi and lo of S'S in plain doubles, with a last row of S'(S·probe) that is nearly exact."""
    products, probed = xp.matrix_transpose(matrix) @ matrix, matrix @ probe[:, None]
    first, leading = _leading(xp, matrix, xp.linalg.diagonal(products)[..., None, :]), _leading(xp, probed)
    exact, rest = xp.matrix_transpose(leading) @ first, xp.matrix_transpose(probed - leading) @ first
    first -= matrix
    hi, lo = two_sum(exact, rest - xp.matrix_transpose(probed) @ first)
    return xp.concat([products, hi], axis=-2), xp.concat([xp.zeros_like(products), lo], axis=-2)


def unshifted(probed: Pair, shift: Floats, probe: Floats) -> tuple[Pair, Floats, Floats]:
    """From a sum of `probed_products`: Z'WZ, then S'S, and the error of S'S·probe."""
    size = len(shift)
    sums = probed[np.maximum(*np.ogrid[:size, :size]), np.minimum(*np.ogrid[:size, :size])]  # symmetric
    halfway = sums[0] + sums[0, :1] * (shift / 2)
    gained = halfway[None] * shift[:, None]
    errors = (sums * probe).sum(axis=1) - probed[size]
    return sums + (gained + gained.transposed()), sums.hi, errors.hi


def _slices(xp: Any, hi: Any, lo: Any | None = None) -> tuple[Any, Any, Any, Any]:
    first = _leading(xp, hi)
    rest = hi - first
    second = _leading(xp, rest)
    rest = rest - second
    if lo is not None:
        rest, lo = two_sum(rest, lo)
    third = _leading(xp, rest)
    return first, second, third, rest - third if lo is None else (rest - third) + lo


def _leading(xp: Any, matrix: Any, squares: Any | None = None) -> Any:
    norm = xp.sqrt(xp.sum(matrix * matrix, axis=-2, keepdims=True) if squares is None else squares)
    shift = _power_of_two(xp, norm) * (1.5 * 2.0**27)  # its last bit is the grid
    return (matrix + shift) - shift


def _power_of_two(xp: Any, values: Any) -> Any:
    """The least power of two not below each value, and 1 for zero (Rump), by exact operations alone."""
    large = values * 2.0**53
    power = xp.abs((large + values) - large)
    return xp.where(power > 0, power, xp.where(values > 0, values, xp.ones_like(values)))
