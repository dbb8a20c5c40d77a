"""Cross-products in pairs from ordinary matrix products, for any array API library.

Each column is cut into two slices and a remainder. A slice lies on a grid of 2⁻²⁵ times the norm
of what is left, so by Cauchy–Schwarz every partial sum of a product of slices is a whole number
of grid steps below 2⁵³: the matrix product is exact, in whatever order it adds.
"""

from typing import Any

from ordinate.kernels.pair import two_product, two_sum

BLOCK_ROWS = 2048  # the remainder is about 2⁻⁵² · rows of the norm, and its products do round


def sliced_products(xp: Any, matrix: Any, weights: Any | None) -> tuple[Any, Any]:
    """Return hi and lo of Z'WZ, where the last two axes of `matrix` are rows and columns."""
    if weights is None:
        left = right = _slices(xp, matrix)
    else:
        # Share each weight's exponent between the sides, so that both have the weighted norm.
        root = _power_of_two(xp, xp.sqrt(weights))[..., None]
        hi, lo = two_product(matrix * root, weights[..., None] / root / root)
        first, second, rest = _slices(xp, hi)
        left, right = (first, second, rest + lo), _slices(xp, matrix * root)
    a1, a2, a3 = (xp.matrix_transpose(part) for part in left)
    b1, b2, b3 = right
    cross, tail = a1 @ b2, a3 @ (b1 + b2)
    if weights is None:
        mirrored, other_tail = xp.matrix_transpose(cross), xp.matrix_transpose(tail)
    else:
        mirrored, other_tail = a2 @ b1, (a1 + a2) @ b3
    hi, lo = a1 @ b1, tail + other_tail + a3 @ b3
    for part in (cross, mirrored, a2 @ b2):
        hi, lost = two_sum(hi, part)
        lo = lo + lost
    return two_sum(hi, lo)


def _slices(xp: Any, matrix: Any) -> tuple[Any, Any, Any]:
    first = _leading(xp, matrix)
    rest = matrix - first
    second = _leading(xp, rest)
    return first, second, rest - second


def _leading(xp: Any, matrix: Any) -> Any:
    norm = xp.sqrt(xp.sum(matrix * matrix, axis=-2, keepdims=True))
    shift = _power_of_two(xp, norm) * (1.5 * 2.0**27)  # its last bit is the grid
    return (matrix + shift) - shift


def _power_of_two(xp: Any, values: Any) -> Any:
    """The least power of two not below each value, and 1 for zero (Rump), by exact operations alone."""
    large = values * 2.0**53
    power = xp.abs((large + values) - large)
    return xp.where(power > 0, power, xp.where(values > 0, values, xp.ones_like(values)))
