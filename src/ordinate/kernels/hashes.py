"""Hashes of 64-bit words and of rows of numbers, which depend on no batch, layout or machine."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ordinate.kernels.pair import Floats, Ints

Words: TypeAlias = NDArray[np.uint64]
_BLOCK_CELLS = 1 << 15


def split_mix(numbers: Ints | Words, seed: int = 0) -> Words:
    """The SplitMix64 generator's draw at each of these places."""
    start = np.uint64((seed + 1) * 0xD1B54A32D192ED03 % 2**64)
    x = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + start
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(x ^ (x >> np.uint64(31)))


def words_of(values: Floats) -> Words:
    """Each number's bits, with the high ones copied into the low ones, which round numbers leave empty."""
    words = np.add(values, 0.0, dtype=np.float64).view(np.uint64)  # adding zero makes -0 into 0
    words ^= words >> np.uint64(41)
    return words


def multipliers(count: int) -> Words:
    """For a multilinear hash: a row's words times these, added up modulo 2⁶⁴."""
    return split_mix(np.arange(count)) | np.uint64(1)


def matrix_hashes(matrix: Any) -> Words:
    """The multilinear hash of each row of a dense or a CSR matrix."""
    factors = multipliers(matrix.shape[1])
    if not isinstance(matrix, np.ndarray):
        totals = np.cumsum(np.append(np.uint64(0), words_of(matrix.data) * factors[matrix.indices]))
        return np.asarray(np.diff(totals[matrix.indptr]))
    step = max(_BLOCK_CELLS // max(len(factors), 1), 1)
    blocks = (matrix[start : start + step] for start in range(0, max(len(matrix), 1), step))
    return np.concatenate([np.einsum("ij,j->i", words_of(block), factors) for block in blocks])
