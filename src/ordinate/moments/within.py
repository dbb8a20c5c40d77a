"""The moments of rows about the means of their absorbed levels."""

from ordinate.kernels.dispatch import cross_products
from ordinate.kernels.pair import Pair
from ordinate.kernels.rows import INTERCEPT, Rows
from ordinate.moments.moments import Moments


def within_levels(moments: Moments) -> Pair:
    """Eliminate the levels' indicators. They are orthogonal, so each takes out one outer product."""
    assert moments.absorbed and len(moments.groups) == 1
    size, total = len(moments.keys), moments.sums
    for start in range(0, moments.absorbed.sums.shape[0], 1 << 12):
        sums = moments.absorbed.sums[start : start + (1 << 12)]
        rows = sums / sums[:, :1].sqrt()
        halves = cross_products(Rows(rows.shape[0], (INTERCEPT,) * (2 * size), (rows.hi, rows.lo)))[0]
        total = total - halves.reshape(2, size, 2, size).sum(axis=2).sum(axis=0)
    return total
