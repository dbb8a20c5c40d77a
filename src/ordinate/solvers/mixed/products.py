"""Z'WZ, where Z has a column for each effect of each level of the random groupings.

Every slope is taken about its mean, in pairs of doubles, so that a slope in years or seconds loses no digits.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ordinate.kernels.pair import Floats, Pair
from ordinate.kernels.rows import INTERCEPT
from ordinate.moments.absorbed.panel import Panel
from ordinate.moments.moments import Moments


@dataclass(frozen=True, eq=False)
class LevelProducts:
    blocks: Sequence[Floats]  # for each grouping, levels × effects × effects
    centres: Sequence[Floats]  # of each grouping's slopes
    links: Mapping[tuple[int, int], Any]  # sparse, between two groupings, in either order

    @classmethod
    def of(cls, moments: Moments) -> Self:
        sums, exponent = moments.chosen((INTERCEPT,)).level_sums, 2 * int(moments.exponents[0])
        assert sums is not None
        blocks, centres, links = [], [], {}
        for category in sums.categories:
            own = category.blocks
            centres.append(own.hi[:, 0, 1:].sum(axis=0) / own.hi[:, 0, 0].sum())
            blocks.append(np.ldexp(_both_centred(own, centres[-1], centres[-1]), exponent))
        for j, k in sums.links if isinstance(sums, Panel) else ():
            assert isinstance(sums, Panel)
            first, second, cells = sums.link_blocks(j, k, merged=True)
            values = np.ldexp(_both_centred(cells, centres[j], centres[k]), exponent)
            links[j, k] = block_matrix(values, first, second, len(blocks[j]), len(blocks[k]))
            links[k, j] = links[j, k].T.tocsr()
        return cls(blocks, centres, links)

    @cached_property
    def largest(self) -> int:
        """The grouping of most effects."""
        return int(np.argmax([len(own) * own.shape[1] for own in self.blocks]))

    def split(self, values: Any) -> list[Any]:
        """Rows for all the effects, as levels × effects × columns for each grouping."""
        found, start = [], 0
        for count, width, _ in (own.shape for own in self.blocks):
            found.append(values[start : start + count * width].reshape(count, width, values.shape[1]))
            start += count * width
        return found

    def centred(self, sums: Pair) -> Pair:
        """From Z'WX for the slopes as they were given."""
        each = (_centred(own, centres) for own, centres in zip(self.split(sums), self.centres))
        return Pair.joined([own.reshape(own.shape[0] * own.shape[1], sums.shape[1]) for own in each])

    def about_centres(self, grouping: int, effects: Floats) -> Floats:
        """Columns of effects, with the intercept moved to where the slopes are at their means."""
        return np.vstack([effects[0] + self.centres[grouping] @ effects[1:], effects[1:]])


NO_PRODUCTS = LevelProducts([np.empty((0, 1, 1))], [np.empty(0)], {})


def block_matrix(blocks: Floats, rows: Any, columns: Any, height: int, width: int) -> Any:
    """A sparse matrix of `height` × `width` blocks, with these ones at these places."""
    from scipy.sparse import csr_array

    _, a, b = blocks.shape
    down = np.broadcast_to(rows.astype(np.int64)[:, None, None] * a + np.arange(a)[:, None], blocks.shape)
    across = np.broadcast_to(columns.astype(np.int64)[:, None, None] * b + np.arange(b), blocks.shape)
    return csr_array((blocks.ravel(), (down.ravel(), across.ravel())), shape=(height * a, width * b))


def block_diagonal(blocks: Floats) -> Any:
    from scipy.sparse import bsr_array

    count, a, b = blocks.shape
    parts = np.ascontiguousarray(blocks), np.arange(count), np.arange(count + 1)
    return bsr_array(parts, shape=(count * a, count * b)).tocsr()


def _centred(sums: Pair, centres: Floats) -> Pair:
    """The effects are along the second of three axes."""
    if not len(centres):
        return sums
    sums = sums.copy()
    sums[:, 1:] -= sums[:, :1] * centres[:, None]
    return sums


def _both_centred(cells: Pair, first: Floats, second: Floats) -> Floats:
    return _centred(_centred(cells, first).transposed(), second).transposed().hi
