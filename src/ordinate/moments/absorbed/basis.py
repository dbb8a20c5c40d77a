"""Makes the ones and the slopes' columns of each level orthogonal, by Gram–Schmidt in pairs.

With v a row's ones and slopes' columns, q = T·v has Σw·q·q' = Σw·I over the level's rows. So each effect of a
level can be eliminated by itself, as a plain level is, and a column like 1990 to 2020 costs no accuracy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ordinate.kernels.dispatch import eliminate
from ordinate.kernels.pair import Floats, Ints, Pair
from ordinate.moments.absorbed.levels import LevelSums

_UNFIXED = 1e-13  # rounding of the input explains a residual below this share of the columns that form it


@dataclass(frozen=True, eq=False)
class LevelBasis:
    """This one is for a grouping without slopes, whose indicators are orthogonal as they stand."""

    count: int  # of levels
    unfixed: Ints  # the places of the slopes that their levels' rows do not fix. Their q is zero
    relations: Floats  # for each, the r for which r·v is zero in all those rows

    def values(self, levels: Ints, slopes: Sequence[Floats]) -> Floats:
        """The q of some rows, from their levels and their slopes' columns."""
        return np.ones((len(levels), 1))

    def orthogonal(self, sums: Pair) -> Pair:
        """From sums of v to sums of q, with a row for each effect."""
        return sums

    def orthogonal_at(self, levels: Ints, blocks: Pair) -> Pair:
        """The same for a stack of matrices, each of one of these levels."""
        return blocks

    def raw(self, effects: Pair) -> Pair:
        """From the effects of q to those of v."""
        return effects

    def matrix(self) -> Any:
        """Every level's T along the diagonal of a sparse matrix, rounded to doubles."""
        from scipy.sparse import eye_array

        return eye_array(self.count, format="csr")

    def squared_sizes(self, effects: Floats) -> Floats:
        """For each column of effects of q, the squared norm of the raw terms, which cancel to give them."""
        return np.zeros(effects.shape[1])


@dataclass(frozen=True, eq=False)
class SlopeBasis(LevelBasis):
    transforms: Pair  # each level's T
    sizes: Floats  # for each effect, the sum of the norms of the terms of T·v

    @classmethod
    def of(cls, category: LevelSums) -> Self:
        blocks, width = category.blocks, category.width
        norms = np.sqrt(blocks.hi.diagonal(axis1=1, axis2=2))
        steps = eliminate(blocks, norms, width, np.full(len(norms), width), _UNFIXED)
        rows = -steps.slopes + np.eye(width)
        squares = steps.residual.copy()
        squares[~steps.kept] = Pair.of(1.0)
        transforms = rows * ((blocks[:, 0, :1] / squares).sqrt() * steps.kept)[:, :, None]
        parts = np.abs(rows.hi) * norms[:, None]
        relations = np.where(parts >= _UNFIXED * parts.sum(axis=2, keepdims=True), rows.hi, 0.0)
        sizes = (np.abs(transforms.hi) * norms[:, None]).sum(axis=2)
        sizes[:, 0] = 0  # nothing cancels in the ones
        return cls(len(norms), np.flatnonzero(~steps.kept), relations[~steps.kept], transforms, sizes.ravel())

    def values(self, levels: Ints, slopes: Sequence[Floats]) -> Floats:
        given = np.column_stack([np.ones(len(levels)), *slopes])
        return np.asarray(np.einsum("iab,ib->ia", self.transforms.hi[levels], given))

    def orthogonal(self, sums: Pair) -> Pair:
        return _times(self.transforms, sums.reshape(*self.transforms.shape[:2], -1)).reshape(*sums.shape)

    def orthogonal_at(self, levels: Ints, blocks: Pair) -> Pair:
        return _times(self.transforms.take(levels, 0), blocks)

    def raw(self, effects: Pair) -> Pair:
        own = effects.reshape(*self.transforms.shape[:2], 1)
        return (self.transforms * own).sum(axis=1).reshape(-1)

    def matrix(self) -> Any:
        from scipy.sparse import bsr_array

        places = np.arange(self.count + 1)
        return bsr_array((self.transforms.hi, places[:-1], places)).tocsr()

    def squared_sizes(self, effects: Floats) -> Floats:
        return np.asarray(np.square(effects * self.sizes[:, None]).sum(axis=0))


def basis_of(category: LevelSums) -> LevelBasis:
    if category.slope_keys:
        return SlopeBasis.of(category)
    return LevelBasis(len(category.labels), np.empty(0, np.int64), np.empty((0, 1)))


def _times(transforms: Pair, stack: Pair) -> Pair:
    """Each T is lower triangular, and leaves the ones as they are."""
    found = stack.copy()
    for a in range(1, stack.shape[1]):
        terms = [stack[:, b] * transforms[:, a, b, None] for b in range(a + 1)]
        found[:, a] = sum(terms[1:], terms[0])
    return found
