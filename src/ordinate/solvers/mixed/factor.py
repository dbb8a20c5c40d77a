"""Solves the equations of the random effects, Λ'Z'WZΛ + I, in time linear in the largest grouping's levels.

As in lme4, a level's effects are Λu, and the draws u are independent with the variance σ². The largest
grouping has a block for each level, so it is eliminated first. With E the inverse of those blocks and R = E
times their ties to the other groupings, what is left has the inverse C, and the whole has the inverse

    E + RCR'   −RC
     −CR'       C

An array over the draws has those of the first grouping, level by level, then those of the second.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ordinate import limits
from ordinate.errors import LimitError
from ordinate.kernels.pair import Floats, Ints
from ordinate.scan.threads import blas_threads
from ordinate.solvers.mixed.products import NO_PRODUCTS, LevelProducts, block_diagonal

_CELLS = 1 << 22  # of a dense product that is formed at a time
_LOOKUP = 6  # multiplications that cost as much as looking up one cell
_SPARSE_PAIR, _DENSE_GAIN = 50, 8  # the same for a pair of ties, and how much faster BLAS multiplies
_ALWAYS_DENSE = 200  # effects


@dataclass(frozen=True, eq=False)
class Crossing:
    """What the groupings besides the largest add."""

    ties: Any  # R, which is sparse
    inverse: Any  # C, which is sparse if the groupings are nested
    log_determinant: float

    def spread(self, draws: int) -> Floats | None:
        """RC, if it is small, and quicker to work from than the products of each level's ties."""
        (count, size), ties = self.ties.shape, np.diff(self.ties.indptr).astype(np.float64)
        if not isinstance(self.inverse, np.ndarray) or count * size > 2 * _CELLS:
            return None
        otherwise = _SPARSE_PAIR * (ties @ ties) + size**3 / _DENSE_GAIN
        return np.asarray(self.ties @ self.inverse) if (1 + draws) * ties.sum() * size < otherwise else None

    def forms(self, left: Any, right: Any) -> Floats:
        """Each row's left·C·right', for two CSR matrices."""
        found, is_dense = np.zeros(left.shape[0]), isinstance(self.inverse, np.ndarray)
        counts = np.maximum(np.diff(left.indptr), np.diff(right.indptr)).astype(np.int64)
        if is_dense and _LOOKUP * (counts @ counts) < counts.sum() * len(self.inverse):
            for count in np.unique(counts[counts > 0]).tolist():
                alike = np.flatnonzero(counts == count)
                for rows in np.array_split(alike, 1 + len(alike) * count**2 // _CELLS):
                    (i, a), (j, b) = _padded(left, rows, count), _padded(right, rows, count)
                    cells = self.inverse.take(i[:, :, None] * len(self.inverse) + j[:, None])
                    found[rows] = (a[:, None] @ cells @ b[:, :, None]).ravel()
            return found
        step = max(_CELLS // len(self.inverse) if is_dense else len(found), 1)
        for start in range(0, len(found), step):
            span = slice(start, start + step)
            found[span] = right[span].multiply(left[span] @ self.inverse).sum(axis=1)
        return found


def _padded(matrix: Any, rows: Ints, count: int) -> tuple[Ints, Floats]:
    """The columns and the values of some rows of a CSR matrix, with zeros to make up `count` of each."""
    places = matrix.indptr[rows, None] + np.arange(count)
    is_filled = places < matrix.indptr[rows + 1, None]
    columns, values = np.zeros(places.shape, np.int64), np.zeros(places.shape)
    columns[is_filled], values[is_filled] = matrix.indices[places[is_filled]], matrix.data[places[is_filled]]
    return columns, values


@dataclass(frozen=True, eq=False)
class LevelFactor:
    products: LevelProducts
    roots: Sequence[Floats]  # Λ of each grouping: effects × draws
    known_traces: dict[Hashable, tuple[Floats, Floats]] = field(default_factory=dict)  # for its derivatives

    @cached_property
    def spans(self) -> list[slice]:
        """Each grouping's draws."""
        sizes = [len(own) * root.shape[1] for own, root in zip(self.products.blocks, self.roots)]
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist())]

    @property
    def size(self) -> int:
        return int(self.spans[-1].stop)

    @cached_property
    def others(self) -> Ints:
        """The draws of all the groupings but the largest."""
        own = self.spans[self.products.largest]
        return np.delete(np.arange(self.size), own)

    @cached_property
    def _centred_roots(self) -> list[Floats]:
        return [self.products.about_centres(*each) for each in enumerate(self.roots)]

    def _blocks(self, grouping: int) -> Floats:
        root, blocks = self._centred_roots[grouping], self.products.blocks[grouping]
        (count, width, _), k = blocks.shape, root.shape[1]
        return (blocks.reshape(count, width * width) @ np.kron(root, root)).reshape(count, k, k) + np.eye(k)

    @cached_property
    def _largest(self) -> tuple[Floats, float]:
        return _inverse_blocks(self._blocks(self.products.largest))

    @property
    def own(self) -> Floats:
        """E, as levels × draws × draws."""
        return self._largest[0]

    @cached_property
    def _sparse_roots(self) -> list[Any]:
        return _for_each_level(self._centred_roots, self.products)

    @cached_property
    def crossing(self) -> Crossing | None:
        if not len(self.others):
            return None
        from scipy.sparse import bmat, hstack

        def block(j: int, k: int) -> Any:
            if j == k:
                return block_diagonal(self._blocks(j))
            return self._sparse_roots[j].T @ (self.products.links[j, k] @ self._sparse_roots[k])

        first = self.products.largest
        rest = [k for k in range(len(self.roots)) if k != first]
        links = hstack([block(first, k) for k in rest], format="csr")
        ties = block_diagonal(self.own) @ links
        left = bmat([[block(j, k) for k in rest] for j in rest], format="csr") - links.T @ ties
        return Crossing(ties, *_inverse(left))

    @property
    def log_determinant(self) -> float:
        return self._largest[1] + (self.crossing.log_determinant if self.crossing else 0.0)

    def loaded(self, sums: Floats) -> Floats:
        """Λ' times some columns of Z'WX, about the centres."""
        each = (root.T @ own for root, own in zip(self._centred_roots, self.products.split(sums)))
        return _stacked(each, sums.shape[1])

    def by_grouping(self, draws: Floats) -> list[Floats]:
        """Columns of draws, as levels × draws × columns."""
        each = zip(self.spans, self.products.blocks, self.roots)
        return [draws[span].reshape(len(own), root.shape[1], draws.shape[1]) for span, own, root in each]

    def effects(self, draws: Floats) -> Floats:
        """Λ times some columns of draws."""
        return _stacked(map(np.matmul, self.roots, self.by_grouping(draws)), draws.shape[1])

    def solved(self, right: Floats) -> Floats:
        first, crossing = self.products.largest, self.crossing
        own = _stacked([self.own @ self.by_grouping(right)[first]], right.shape[1])
        if crossing is None:
            return own
        span, found = self.spans[first], np.empty(right.shape)
        found[self.others] = others = crossing.inverse @ (right[self.others] - crossing.ties.T @ right[span])
        found[span] = own - crossing.ties @ others
        return found

    @cached_property
    def _sparse_effects(self) -> tuple[Any, Any]:
        """Λ for all the levels, and E."""
        from scipy.sparse import block_diag

        return block_diag(_for_each_level(self.roots, self.products), format="csr"), block_diagonal(self.own)

    def variances(self, contrasts: Any) -> Floats:
        """The variance over σ², were θ known, of each row of a sparse matrix times the effects."""
        roots, inverse = self._sparse_effects
        draws = (contrasts @ roots).tocsr()
        own = draws[:, self.spans[self.products.largest]]
        found = np.asarray((own @ inverse).multiply(own).sum(axis=1), np.float64)
        if crossing := self.crossing:
            left = (draws[:, self.others] - own @ crossing.ties).tocsr()
            found += crossing.forms(left, left)
        return found


NO_FACTOR = LevelFactor(NO_PRODUCTS, [np.empty((1, 0))])


def _for_each_level(roots: Sequence[Floats], products: LevelProducts) -> list[Any]:
    each = zip(roots, products.blocks)
    return [block_diagonal(np.broadcast_to(root, (len(own), *root.shape))) for root, own in each]


def _stacked(each: Any, columns: int) -> Floats:
    parts = [own.reshape(len(own) * own.shape[1], columns) for own in each]
    return np.asarray(parts[0] if len(parts) == 1 else np.concatenate(parts))


def _inverse_blocks(blocks: Floats) -> tuple[Floats, float]:
    """Also the sum of their log-determinants. Goodnight's sweep takes a pivot of all the blocks at once."""
    swept, log_determinant = np.ascontiguousarray(blocks.transpose(1, 2, 0)), 0.0
    for j in range(len(swept)):
        pivots, row = swept[j, j].copy(), swept[j] / swept[j, j]
        if not (pivots > 0).all():
            raise np.linalg.LinAlgError("A level's block is not positive definite.")
        swept -= swept[j][:, None] * row
        swept[j], swept[:, j], swept[j, j] = row, row, -1 / pivots
        log_determinant += float(np.log(pivots).sum())
    return np.ascontiguousarray(-swept.transpose(2, 0, 1)), log_determinant


def _inverse(matrix: Any) -> tuple[Any, float]:
    """Of a sparse matrix, with its log-determinant. Parts that do not meet are inverted each by itself."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    if (size := matrix.shape[0]) <= _ALWAYS_DENSE:
        return _dense_inverse(matrix.toarray())
    parts = connected_components(matrix, directed=False)[1]
    sizes = np.bincount(parts)
    if sizes @ sizes > (most := limits.CROSSED_EFFECTS) ** 2:
        raise LimitError(
            f"The random groupings besides the largest have {size:,} effects, and the limit is {most:,} "
            "where they are crossed. Use coarser groupings or fewer slopes."
        )
    if 30 * (sizes @ sizes) > size**2 and size <= most:
        return _dense_inverse(matrix.toarray())
    order, entries, log_determinant = np.argsort(parts, kind="stable"), [], 0.0
    for own in np.unique(sizes).tolist():
        members = order[sizes[parts[order]] == own].reshape(-1, own)
        rows, columns = np.repeat(members, own, axis=1).ravel(), np.tile(members, own).ravel()
        blocks = np.asarray(matrix[rows, columns]).reshape(-1, own, own)
        log_determinant += 2 * float(np.log(np.linalg.cholesky(blocks).diagonal(axis1=1, axis2=2)).sum())
        entries.append((np.linalg.inv(blocks).ravel(), rows, columns))
    values, rows, columns = map(np.concatenate, zip(*entries))
    return csr_array((values, (rows, columns)), shape=matrix.shape), log_determinant


def _dense_inverse(matrix: Floats) -> tuple[Floats, float]:
    from scipy.linalg import cholesky
    from scipy.linalg.lapack import dpotri

    with blas_threads(1):  # SciPy's threads would lose more to NumPy's idle ones than they gain
        lower = cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        log_determinant = 2 * float(np.log(lower.diagonal()).sum())
        half = dpotri(lower, lower=1, overwrite_c=1)[0]
    half[np.diag_indices(len(half))] /= 2
    return np.add(half, half.T, order="C"), log_determinant
