"""Rows kept for several epochs: in memory while they are few, and dealt out to a spool when many.

Dealing each row to a random pile, then shuffling within piles, is a full shuffle (Rao and Sandelius). So a
file sorted by its response does no harm, and it is parsed only once.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ordinate.errors import LimitError
from ordinate.kernels.pair import Floats, Ints
from ordinate.kernels.rows import Sparse
from ordinate.tables.spool import Spool

IN_MEMORY_BYTES = 1 << 27
PILE_BYTES = 1 << 25


@dataclass(frozen=True, eq=False)
class Pile:
    dense: Floats  # row-major
    response: Floats
    weights: Floats | None
    sparse: Sparse | None

    def __len__(self) -> int:
        return len(self.response)

    def take(self, rows: Ints) -> Pile:
        weights = None if self.weights is None else self.weights[rows]
        return Pile(self.dense[rows], self.response[rows], weights, self.sparse and self.sparse.take(rows))

    def arrays(self) -> list[Floats | Ints]:
        arrays: list[Floats | Ints] = [self.dense, self.response]
        if self.weights is not None:
            arrays.append(self.weights)
        if self.sparse:
            arrays += [np.diff(self.sparse.starts), self.sparse.indices, self.sparse.entry_values()]
        return arrays

    def joined(self, parts: list[list[Floats | Ints]]) -> Pile:
        """One pile from the arrays of several that are shaped like this one."""
        dense, response, *rest = (np.concatenate(column) for column in zip(*parts))
        sparse = None
        if self.sparse:
            lengths, indices, values = rest[-3:]
            sparse = Sparse(np.concatenate([[0], np.cumsum(lengths)]), indices, values, self.sparse.width)
        return Pile(dense, response, None if self.weights is None else rest[0], sparse)


_Stored = list[tuple[int, Any, tuple[int, ...]]]  # of each array of some rows: its record, type and shape


class ShuffledRows:
    def __init__(self, piles: Iterable[Pile], rows: int, rng: np.random.Generator | None, held: bool) -> None:
        """`rng` is None to keep the order. `held` says that the piles already live in memory."""
        self.rng = rng
        self.whole = None
        self.places: list[list[_Stored]] = []
        self.spool: Spool | None = None
        parts = []
        seen = 0
        for pile in piles:
            if not seen:
                self.like = pile.take(np.arange(0))
                size = sum(array.nbytes for array in pile.arrays()) * rows / len(pile)
                if size > IN_MEMORY_BYTES and not held:
                    self.spool = Spool(share=1.0)  # descent has no other way to go on
                    self.places = [[] for _ in range(int(size // PILE_BYTES) + 1)] if rng else []
            seen += len(pile)
            if self.spool:
                self._deal(pile, self.spool)
            else:
                parts.append(pile)
        if not self.spool:
            self.whole = parts[0] if len(parts) == 1 else self.like.joined([part.arrays() for part in parts])

    def _deal(self, pile: Pile, spool: Spool) -> None:
        if self.rng:
            targets = self.rng.integers(len(self.places), size=len(pile))
            order = np.argsort(targets, kind="stable")
            shares = np.split(order, np.searchsorted(targets[order], np.arange(1, len(self.places))))
            dealt = [(places, pile.take(rows)) for places, rows in zip(self.places, shares) if len(rows)]
        else:
            self.places.append([])
            dealt = [(self.places[-1], pile)]
        try:
            for places, share in dealt:
                places.append([(spool.append(a.tobytes()), a.dtype, a.shape) for a in share.arrays()])
        except OSError as error:
            raise LimitError(
                f"Cannot spool the rows for descent: {error}. Set TMPDIR to a larger disk."
            ) from error

    def piles(self, multiple: int = 1) -> Iterator[Pile]:
        """Each pile but the last holds a multiple of this many rows."""
        if self.spool is None:
            assert self.whole is not None
            yield self.whole
            return
        carried = self.like
        for index in self.rng.permutation(len(self.places)) if self.rng else range(len(self.places)):
            parts = [carried.arrays()]
            for stored in self.places[index]:
                parts.append([np.ndarray(shape, dtype, self.spool[at]) for at, dtype, shape in stored])
            pile = self.like.joined(parts)
            fits = len(pile) // multiple * multiple
            carried = pile.take(np.arange(fits, len(pile)))
            yield pile.take(np.arange(fits)) if len(carried) else pile
        if len(carried):
            yield carried
