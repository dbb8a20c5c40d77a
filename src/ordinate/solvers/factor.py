"""A lower Cholesky factor L, dense or beside a large category. The two forms have one interface."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ordinate.kernels.pair import Floats, Ints, Mask

_RUN = 128  # rows of the block that are formed at a time


@dataclass(frozen=True, eq=False)
class DenseFactor:
    lower: Floats
    sparse_axes = None

    def __len__(self) -> int:
        return len(self.lower)

    def dense(self) -> Floats:
        return self.lower

    def solved(self, right: Floats, transposed: bool = False) -> Floats:
        return substituted(self.lower, right, transposed)

    def times(self, right: Floats, transposed: bool = False) -> Floats:
        return (self.lower.T if transposed else self.lower) @ right


@dataclass(frozen=True, eq=False)
class Bordered:
    """The factor of a matrix that is diagonal but for a few first and last columns, in linear room and time.

    The block is semiseparable: the entry of row j and an earlier column k is first[j]·links[k].
    """

    first: Floats  # the columns before the block
    last: Floats  # the rows after the block
    diagonal: Floats  # of the block
    links: Floats

    def __len__(self) -> int:
        return len(self.first)

    @property
    def block(self) -> slice:
        return slice(self.first.shape[1], self.first.shape[1] + len(self.diagonal))

    def scaled(self, exponents: Ints) -> Bordered:
        """With row j times 2^exponents[j]."""
        first, last = np.ldexp(self.first, exponents[:, None]), exponents[self.block.stop :, None]
        diagonal = np.ldexp(self.diagonal, exponents[self.block])
        return Bordered(first, np.ldexp(self.last, last), diagonal, self.links)

    def only(self, kept: Mask) -> Bordered:
        before, inside, after = np.split(kept, [self.block.start, self.block.stop])
        first, last = self.first[np.ix_(kept, before)], self.last[np.ix_(after, kept)]
        return Bordered(first, last, self.diagonal[inside], self.links[np.ix_(inside, before)])

    def runs(self) -> Iterator[tuple[slice, Floats, Floats]]:
        """A few rows of the block: their places, their links, and their own triangle."""
        for begin in range(0, len(self.diagonal), _RUN):
            links, start = self.links[begin : begin + _RUN], self.block.start + begin
            own = slice(start, start + len(links))
            triangle = np.tril(self.first[own] @ links.T, -1)
            np.fill_diagonal(triangle, self.diagonal[begin : begin + _RUN])
            yield own, links, triangle

    def dense(self) -> Floats:
        lower, start = np.zeros((len(self), len(self))), self.block.start
        lower[:, :start], lower[self.block.stop :] = self.first, self.last
        for own, _, triangle in self.runs():
            lower[own, start : own.start] = self.first[own] @ self.links[: own.start - start].T
            lower[own, own] = triangle
        return lower

    def times(self, right: Floats, transposed: bool = False) -> Floats:
        """L·right, or L'·right."""
        start, stop = self.block.start, self.block.stop
        if transposed:
            product, later = self.last.T @ right[stop:], np.zeros((start, *right.shape[1:]))
            for own, links, triangle in reversed(list(self.runs())):
                product[own] += triangle.T @ right[own] + links @ later
                later += self.first[own].T @ right[own]
            product[:start] += self.first[:start].T @ right[:start] + later
            return product
        product, earlier = np.empty(right.shape), right[:start]
        product[:start], product[stop:] = self.first[:start] @ earlier, self.last @ right
        for own, links, triangle in self.runs():
            product[own] = triangle @ right[own] + self.first[own] @ earlier
            earlier = earlier + links.T @ right[own]
        return product

    def solved(self, right: Floats, transposed: bool = False) -> Floats:
        """By substitution. All that a run needs of the earlier ones is one small sum."""
        return self._backward(right) if transposed else self._forward(right)

    def _forward(self, right: Floats) -> Floats:
        start, stop, z = self.block.start, self.block.stop, np.empty(right.shape)
        z[:start] = earlier = substituted(self.first[:start], right[:start])
        for own, links, triangle in self.runs():
            z[own] = substituted(triangle, right[own] - self.first[own] @ earlier)
            earlier = earlier + links.T @ z[own]
        z[stop:] = substituted(self.last[:, stop:], right[stop:] - self.last[:, :stop] @ z[:stop])
        return z

    def _backward(self, right: Floats) -> Floats:
        start, stop, z = self.block.start, self.block.stop, np.empty(right.shape)
        z[stop:] = substituted(self.last[:, stop:], right[stop:], transposed=True)
        later = self.last[:, :start].T @ z[stop:]
        inside = np.zeros_like(later)
        for own, links, triangle in reversed(list(self.runs())):
            rest = right[own] - self.last[:, own].T @ z[stop:] - links @ inside
            z[own] = substituted(triangle, rest, transposed=True)
            inside += self.first[own].T @ z[own]
        z[:start] = substituted(self.first[:start], right[:start] - later - inside, transposed=True)
        return z

    @cached_property
    def sparse_axes(self) -> SparseAxes:
        start, stop = self.block.start, self.block.stop
        shares = np.einsum("ij,ij->i", self.first[self.block] / self.diagonal[:, None], self.links)
        rest = np.zeros((len(self), len(self) - len(self.diagonal)))
        rest[:stop, :start] = np.linalg.qr(np.vstack([np.eye(start), self.links]))[0]
        rest[stop:, start:] = np.eye(len(self.last))
        return SparseAxes(self, self.diagonal * np.sqrt(1 - shares), rest)


CholeskyFactor = DenseFactor | Bordered


@dataclass(frozen=True, eq=False)
class SparseAxes:
    """A rotation of the coordinates L⁻¹x, after which a row that has one level of the category is sparse."""

    factor: Bordered
    lengths: Floats  # of the block's rows of L, which are orthogonal and give the first axes
    rest: Floats  # an orthonormal basis of what they do not span

    @property
    def n_dense(self) -> int:
        return int(self.rest.shape[1])

    @cached_property
    def whitener(self) -> Any:
        """A sparse matrix that takes rows x to L⁻¹x in these axes."""
        from scipy.sparse import csr_array, hstack

        factor, at = self.factor, np.arange(len(self.lengths))
        levels = csr_array((1 / self.lengths, (factor.block.start + at, at)), shape=(len(factor), len(at)))
        return hstack([levels, csr_array(factor.solved(self.rest, transposed=True))], format="csr")

    def rotated(self, columns: Floats) -> Floats:
        """Columns in the coordinates L⁻¹x, turned into these axes."""
        levels = self.factor.times(columns)[self.factor.block] / self.lengths[:, None]
        return np.vstack([levels, self.rest.T @ columns])

    def rotated_back(self, columns: Floats) -> Floats:
        levels, count = np.zeros(columns.shape), len(self.lengths)
        levels[self.factor.block] = columns[:count] / self.lengths[:, None]
        return self.factor.times(levels, transposed=True) + self.rest @ columns[count:]


def substituted(lower: Floats, right: Floats, transposed: bool = False) -> Floats:
    """lower⁻¹·right, for a dense triangle."""
    if right.size == 0 or len(lower) == 1:
        return right / lower[0, 0] if right.size else right
    from scipy.linalg import blas, solve_triangular

    are_many_rows = right.ndim == 2 and right.flags.c_contiguous and right.shape[1] > len(lower)
    if are_many_rows and lower.diagonal().all():
        # Many rows are solved from the right as they lie, which saves a transposed copy and half the time.
        return np.asarray(blas.dtrsm(1.0, lower.T, right.T, side=1, trans_a=int(transposed)).T)
    return np.asarray(solve_triangular(lower, right, lower=True, trans=int(transposed), check_finite=False))
