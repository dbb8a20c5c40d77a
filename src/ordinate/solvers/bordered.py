"""The Cholesky factor of a matrix that is diagonal but for a few first and last columns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ordinate.kernels.pair import Floats, Ints, Mask

_ROWS = 256  # formed at a time, so that the zeros above the diagonal cost nothing


@dataclass(frozen=True, eq=False)
class Bordered:
    """Within the block, the entry of row j and an earlier column k is first[j]·links[k]."""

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
        return Bordered(
            self.first[np.ix_(kept, before)],
            self.last[np.ix_(after, kept)],
            self.diagonal[inside],
            self.links[np.ix_(inside, before)],
        )

    def dense(self) -> Floats:
        lower, block = np.zeros((len(self), len(self))), self.block
        lower[:, : block.start], lower[block.stop :] = self.first, self.last
        inside, rows = lower[block, block], self.first[block]
        for start in range(0, len(rows), _ROWS):
            own = slice(start, start + _ROWS)
            inside[own, : own.stop] = rows[own] @ self.links[: own.stop].T
            inside[own, own] = np.tril(inside[own, own], -1) + np.diag(self.diagonal[own])
        return lower
