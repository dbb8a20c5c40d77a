"""Moments of very wide arrays from plain BLAS products of centred columns: faster than pairs, and coarser."""

import math

import numpy as np

from ordinate import limits
from ordinate.kernels.dispatch import active
from ordinate.kernels.pair import Floats, Pair
from ordinate.kernels.rows import Rows
from ordinate.moments.gather import SAFE_SQUARES, NotFinite
from ordinate.moments.moments import Moments

LEAST_COLUMNS = 501
LEAST_DIGITS = 10
BATCH_ROWS = 1 << 16
_BLOCK_ROWS = 448
# In whatever order BLAS adds, an entry is rounded at most this often: in a block, over a batch's blocks,
# and in centring and weighting its two factors. The error is relative to the centred columns' norms.
PRECISION = (_BLOCK_ROWS + BATCH_ROWS // _BLOCK_ROWS + 9) * 2.0**-53


def suits(matrix: object) -> bool:
    return isinstance(matrix, np.ndarray) and LEAST_COLUMNS <= matrix.shape[1] < min(
        len(matrix), limits.MOMENT_COLUMNS - 1
    )


def batch_rows(rows: int) -> int:
    """Few batches, since adding their moments is slow at this width; and an even number, to share out.

    The number of threads has no say, so that it changes no bit.
    """
    return math.ceil(rows / (2 * math.ceil(rows / (2 * BATCH_ROWS))))


@np.errstate(all="ignore")
def shifted_moments(rows: Rows) -> tuple[Moments, Floats, Floats] | None:
    """As `moments_of`, for rows of ones, a matrix and responses. None if their size needs pairs."""
    size, weights = len(rows.keys), np.ones(rows.count) if rows.weights is None else rows.weights
    _, x, y = rows.dense
    means = np.concatenate([[0.0], weights @ x / weights.sum(), weights @ y / weights.sum()])
    if not np.isfinite(means).all():
        raise NotFinite("A column's sum is not finite. Rescale it.")
    block, low, high = np.ones((_BLOCK_ROWS, size)), np.full(x.shape[1], np.inf), np.full(x.shape[1], -np.inf)
    total, products = np.zeros((size, size)), np.zeros((size, size))
    for start in range(0, rows.count, _BLOCK_ROWS):
        part = slice(start, start + _BLOCK_ROWS)
        own, centred = x[part], block[: len(weights[part])]
        np.subtract(own, means[1 : 1 + x.shape[1]], out=centred[:, 1 : 1 + x.shape[1]])
        np.subtract(y[part], means[1 + x.shape[1] :], out=centred[:, 1 + x.shape[1] :])
        np.minimum(low, own.min(axis=0), out=low)
        np.maximum(high, own.max(axis=0), out=high)
        if rows.weights is not None:
            centred = centred * np.sqrt(weights[part, None])
        total += np.matmul(centred.T, centred, out=products)
    squares = total.diagonal()
    if not (
        squares.min() > SAFE_SQUARES[0] and squares.max() + squares[0] * (means @ means) < SAFE_SQUARES[1]
    ):
        return None
    sums = Pair.of(total)

    # Undo the shift m in pairs. With s the first row, that adds m·(s + Σw·m)' + s·m'.
    first = sums.hi[0].copy()
    moved = Pair.of(means) * first[0] + first
    left = np.arange(4) * size, np.tile(np.arange(size), 3), np.concatenate([means, means, first])
    active().scatter(3, [np.array([moved.hi, moved.lo, means])], None, None, left, sums.hi, sums.lo)
    totals = np.array([float(rows.count)]), np.array([np.log(weights).sum()])
    moments = Moments(rows.keys, sums[None], np.zeros(size, np.int64), *totals, precision=PRECISION)
    return moments, np.append(1.0, low), np.append(1.0, high)
