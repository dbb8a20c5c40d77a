"""Chooses the kernel, and gives it arrays in the form that it takes."""

import os
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from operator import call
from typing import Any

import numpy as np

from ordinate.errors import OptionError
from ordinate.kernels.pair import Floats, Ints, Mask, Pair
from ordinate.kernels.rows import INTERCEPT, Rows, Sparse
from ordinate.pool import shared

_SANDWICH_COLUMNS = 4  # as in native/kernels.hpp
_WORTH_A_THREAD = 10**8  # dense products
PRECISION = 2.0**-98
"""The error of a cross-product of columns a and b, as a share of ‖a‖·‖b‖."""


@cache
def _native_sets() -> dict[str, Any]:
    try:
        from ordinate.kernels._native import supported_sets
    except ModuleNotFoundError:
        return {}
    return {kernel.name: kernel for kernel in supported_sets()}


def available() -> list[str]:
    """The kernels that can run here, fastest first."""
    return [*_native_sets(), "portable"]


def name() -> str:
    names = available()
    chosen = os.environ.get("ORDINATE_KERNEL") or names[0]
    if chosen not in names:
        raise OptionError(f"ORDINATE_KERNEL is {chosen!r}, but this machine has only {', '.join(names)}.")
    return chosen


def active() -> Any:
    """The native instruction set in use, or the portable module, which has the same functions."""
    if kernel := _native_sets().get(name()):
        return kernel
    from ordinate.kernels import portable

    return portable


def aligned(values: Floats) -> Floats:
    """A copy that starts on a cache line. A vector that straddles two is slow to store and load again."""
    room = np.empty(len(values) + 8)
    copy = room[-room.ctypes.data // 8 % 8 :][: len(values)]
    copy[:] = values
    return copy


def compressed(sparse: Sparse | None) -> tuple[Ints, Ints, Floats | None] | None:
    return (sparse.starts, sparse.indices, sparse.values) if sparse else None


def cross_products(rows: Rows, groups: Ints | None = None, n_groups: int = 1) -> tuple[Pair, Floats, Floats]:
    """Return Z'WZ for each group of rows, and the least and greatest value of each dense column."""
    size, n_dense = len(rows.keys), rows.n_dense
    sums = Pair.zeros(n_groups, size, size)
    low, high = np.full(n_dense, np.inf), np.full(n_dense, -np.inf)
    order, bounds = None, np.array([0, rows.count])
    if groups is not None:
        narrow = groups.astype(np.min_scalar_type(n_groups))  # short keys get a radix sort
        order = None if (narrow[1:] >= narrow[:-1]).all() else np.argsort(narrow, kind="stable")
        bounds = np.concatenate([[0], np.cumsum(np.bincount(groups, minlength=n_groups))])
    given = rows.count, list(rows.dense), rows.weights, order, bounds
    parts = [partial(active().gram, *given, sums.hi, sums.lo, low, high)]
    parts += [partial(add_sparse_products, rows, rows.sparse, groups, sums)] if rows.sparse else []
    list(shared(call, parts) if rows.count * n_dense**2 > _WORTH_A_THREAD else map(call, parts))
    return sums, low, high


@dataclass(frozen=True, eq=False)
class PlainProducts:
    """With S for the shifted and weighed columns, whose products were taken in plain doubles."""

    sums: Pair  # Z'WZ, in a stack of one
    shifted: Floats  # S'S
    errors: Floats  # S'S·probe, less the same taken with care
    low: Floats
    high: Floats


def plain_products(rows: Rows, shift: Floats, probe: Floats) -> PlainProducts:
    """Of dense columns, of which the first is the ones and has no shift. Nothing here judges the error."""
    size = rows.n_dense
    sums, shifted = Pair.zeros(1, size, size), np.zeros((size, size))
    vectors = np.zeros(size), np.full(size, np.inf), np.full(size, -np.inf)
    active().plain_gram(
        rows.count, list(rows.dense), rows.weights, shift, probe, sums.hi, sums.lo, shifted, *vectors
    )
    return PlainProducts(sums, shifted, *vectors)


def pair_products(rows: Pair) -> Pair:
    """Return rows'·rows for a matrix of pairs."""
    count, size = rows.shape
    halves = cross_products(Rows(count, (INTERCEPT,) * (2 * size), (rows.hi, rows.lo)))[0]
    return halves.reshape(2, size, 2, size).sum(axis=2).sum(axis=0)


def add_sparse_products(rows: Rows, sparse: Sparse, groups: Ints | None, sums: Pair) -> None:
    """By blocks, so that the sums stay in the cache, and those above the diagonal need only a copy."""
    if sparse.is_rough and groups is None:
        return _add_rough_products(rows, sparse, sums[0])
    earlier: list[tuple[slice, Rows]] = []
    start, n_groups = rows.n_dense, sums.shape[0]
    for block in sparse.blocks():
        left = replace(block, width=n_groups * block.width)
        if groups is not None:  # each group has its own copy of the block's columns
            left = replace(left, indices=block.indices + block.width * groups[block.entry_rows()])
        own, dense = slice(start, start + block.width), slice(rows.n_dense)
        with_dense = replace(rows, keys=rows.keys[dense] + rows.keys[own], sparse=block)
        by_group = n_groups, block.width
        products = scatter(with_dense, left).reshape(*by_group, len(with_dense.keys))
        sums[:, own, own] = products[:, :, rows.n_dense :]
        below = [(dense, products[:, :, dense])]
        below += [(at, scatter(other, left).reshape(*by_group, len(other.keys))) for at, other in earlier]
        for at, part in below:
            sums[:, own, at], sums[:, at, own] = part, part.transposed()
        earlier.append((own, replace(rows, keys=rows.keys[own], dense=(), sparse=block)))
        start = own.stop


def _add_rough_products(rows: Rows, sparse: Sparse, sums: Pair) -> None:
    """The same, with pairs only for the dense columns, whose means may dwarf their spreads."""
    start, weights = rows.n_dense, np.ones(rows.count) if rows.weights is None else rows.weights
    side = scatter(rows.without_sparse(), sparse)
    sums[start:, :start], sums[:start, start:] = side, side.transposed()
    blocks = [replace(block, values=block.entry_values()) for block in sparse.blocks()]
    spans = [slice(*each) for each in pairwise(np.cumsum([start, *(block.width for block in blocks)]))]

    def with_earlier(last: int) -> None:
        left, own = blocks[last], spans[last]
        for right, at in zip(blocks[: last + 1], spans):
            part = np.zeros((left.width, right.width))
            active().meet(compressed(left), compressed(right), weights, part)
            sums.hi[own, at], sums.hi[at, own] = part, part.T

    list(shared(with_earlier, reversed(range(len(blocks)))))


def scatter(rows: Rows, left: Sparse) -> Pair:
    """Return left'·W·Z. With a category's indicators as `left`, that is a sum for each level."""
    sums = Pair.zeros(left.width, len(rows.keys))
    dense, sparse = list(rows.dense), compressed(rows.sparse)
    active().scatter(rows.count, dense, sparse, rows.weights, compressed(left), sums.hi, sums.lo)
    return sums


def add_rows(total: Pair | Floats, places: Ints, rows: Pair | Floats) -> None:
    """total[places] += rows, where no place comes twice. Both are pairs, or neither is."""
    if isinstance(total, Pair):
        assert isinstance(rows, Pair)
        left = compressed(Sparse.indicators(places, total.shape[0]))
        for half in (rows.hi, rows.lo):
            active().scatter(len(places), [half], None, None, left, total.hi, total.lo)
    else:
        assert not isinstance(rows, Pair)
        total[places] = total.take(places, 0) + rows


def combine(rows: Rows, coefficients: Pair) -> Pair:
    """Return Z·coefficients, with no digits lost where large terms cancel."""
    out = Pair.zeros(rows.count)
    hi, lo = np.ascontiguousarray(coefficients.hi), np.ascontiguousarray(coefficients.lo)
    active().combine(rows.count, list(rows.dense), compressed(rows.sparse), hi, lo, out.hi, out.lo)
    return out


def matmul(matrix: Pair | Sparse, right: Pair) -> Pair:
    """Return matrix·right in pairs, for a vector or a matrix on the right.

    A matrix of pairs goes to the kernel as its high half beside its low one. A sparse one holds each low
    half as a further entry of the same cell.
    """
    if isinstance(matrix, Sparse):
        rows = Rows(len(matrix.starts) - 1, (), (), matrix)
    else:
        rows, right = Rows(matrix.shape[0], (), (matrix.hi, matrix.lo)), Pair.joined([right, right])
    if len(right.shape) == 1:
        return combine(rows, right)
    result = Pair.zeros(rows.count, right.shape[1])
    for j in np.flatnonzero(right.hi.any(axis=0) if rows.count else []):
        result[:, j] = combine(rows, right[:, j])
    return result


def sandwich(matrix: Sparse, scales: Floats, x: Floats) -> Floats:
    """Return matrix'·diag(scales)·matrix·x, in plain doubles."""
    result, used = np.zeros(x.shape), np.flatnonzero(x.any(axis=0))
    for start in range(0, len(used), _SANDWICH_COLUMNS):
        columns = used[start : start + _SANDWICH_COLUMNS]
        given, out = aligned(np.zeros(2 * len(x) * _SANDWICH_COLUMNS)).reshape(2, len(x), -1)
        given[:, : len(columns)] = x[:, columns]
        active().sandwich(compressed(matrix), scales, given, out)
        result[:, columns] = out[:, : len(columns)]
    return result


@dataclass(frozen=True, eq=False)
class Elimination:
    """Each column j regressed on the kept columns before it, for a stack of problems."""

    factor: Pair  # lower triangular, with zero columns where not kept
    slopes: Pair  # row j holds column j's coefficients
    residual: Pair  # its residual sum of squares
    kept: Mask


def eliminate(products: Pair, norms: Floats, n_design: int, max_rank: Ints, tolerance: float) -> Elimination:
    """Cholesky in pairs of a stack of cross-product matrices, in their own order and with no pivoting.

    Of the first `n_design` columns, one is kept unless its residual norm is at most
    tolerance·(its norm + Σ|slope|·the other's norm). The rest are responses.
    """
    groups, size, _ = products.shape
    hi, lo = np.ascontiguousarray(products.hi), np.ascontiguousarray(products.lo)
    norms = np.ascontiguousarray(norms)
    factor, slopes = np.zeros((2, *hi.shape)), np.zeros((2, *hi.shape))
    residual, kept = np.zeros((2, groups, size)), np.zeros((groups, size), dtype=np.uint8)
    outputs = factor, slopes, residual, kept
    step = max(1, 200_000_000 // (groups * size * size + 1))  # short calls, so that Ctrl-C is heard
    for begin in range(0, size, step):
        end = min(begin + step, size)
        active().eliminate(hi, lo, norms, n_design, max_rank, tolerance, begin, end, *outputs)
    return Elimination(Pair(*factor), Pair(*slopes), Pair(*residual), kept.view(np.bool_))
