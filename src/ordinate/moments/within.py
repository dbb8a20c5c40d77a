"""The moments of rows about the means of their absorbed levels."""

from ordinate.kernels.dispatch import pair_products
from ordinate.kernels.pair import Pair
from ordinate.moments.moments import Moments


def within_levels(moments: Moments) -> Pair:
    """Eliminate the levels' indicators. They are orthogonal, so each takes out one outer product."""
    assert moments.absorbed and len(moments.groups) == 1
    total = moments.sums
    for start in range(0, moments.absorbed.sums.shape[0], 1 << 12):
        sums = moments.absorbed.sums[start : start + (1 << 12)]
        total = total - pair_products(sums / sums[:, :1].sqrt())
    return total
