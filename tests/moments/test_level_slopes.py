"""Each level's sums with slopes, against sums of whole numbers, which are exact."""

from functools import reduce
from operator import add

import numpy as np
import pytest

from ordinate.kernels.rows import INTERCEPT, LevelCodes, Rows
from ordinate.moments.gather import moments_of

RNG = np.random.default_rng(0)
N = 60
X, Z, W = RNG.integers(1, 9, (3, N)).astype(float)
A, B = np.arange(N) % 4, RNG.integers(0, 3, N)
ARM = np.arange(N) // 20  # as a slope, each of its levels comes in a batch of its own


def gathered(part, weight):
    rows = Rows(20, (INTERCEPT, (0, 0)), (np.ones(20), X[part]), None, W[part] * weight)
    first = LevelCodes(A[part], tuple("abcd"), ((0, 0), (1, 0, str(ARM[part][0]))), (Z[part], np.ones(20)))
    second = LevelCodes(B[part], tuple("pqr"), ((0, 0),), (X[part],))
    return moments_of(rows, None, [first, second])[0]


@pytest.mark.parametrize("weight", [1.0, 2.0**500])
def test_the_sums_of_batches_with_different_slopes_add(weight):
    moments = reduce(add, (gathered(slice(start, start + 20), weight) for start in (0, 20, 40))).counted(0.5)
    first, exponents = moments.level_sums.categories[0], moments.exponents
    z, other = np.column_stack([np.ones(N), Z, np.eye(3)[ARM]]), np.column_stack([np.ones(N), X])
    weighted = np.eye(4)[A] * (W * weight / 2)[:, None]

    assert first.slope_keys == ((0, 0), (1, 0, "0"), (1, 0, "1"), (1, 0, "2"))
    sums = np.ldexp(first.sums.hi, exponents[0] + exponents).reshape(4, 5, 2)
    assert (sums == np.einsum("il,ia,ij->laj", weighted, z, other)).all()
    assert (np.ldexp(first.blocks.hi, 2 * exponents[0]) == np.einsum("il,ia,ib->lab", weighted, z, z)).all()
    a, b, blocks = moments.level_sums.link_blocks(0, 1, merged=True)
    links = np.einsum("il,im,ia,ib->lmab", weighted, np.eye(3)[B], z, other)
    assert len(a) == 12
    assert (np.ldexp(blocks.hi, 2 * exponents[0]) == links[a, b]).all()
    assert (moments.level_sums.row_counts(1) == np.bincount(B)).all()
