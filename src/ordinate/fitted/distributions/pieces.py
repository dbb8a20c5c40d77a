"""The distributions of several groups or batches, as one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ordinate.fitted.distributions.base import Distribution
from ordinate.kernels.pair import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class Pieces(Distribution):
    """Each piece serves some of the rows, and may be of any kind. Only the rows `wanted` get answers."""

    pieces: Sequence[tuple[Ints, Distribution]]
    wanted: Mask

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        """One after the other."""
        starts = np.cumsum([0, *(len(batch.wanted) for batch in batches)])
        pieces = [(start + at, piece) for start, batch in zip(starts, batches) for at, piece in batch.pieces]
        return cls(pieces, np.concatenate([np.empty(0, bool), *(batch.wanted for batch in batches)]))

    def quantile(self, probability: Floats | float) -> Floats:
        return self._each(lambda piece, own: piece.quantile(own), probability)

    def cdf(self, y: Floats) -> Floats:
        return self._each(lambda piece, own: piece.cdf(own), y)

    def log_density(self, y: Floats) -> Floats:
        return self._each(lambda piece, own: piece.log_density(own), y)

    def mean(self) -> Floats:
        return self._each(lambda piece, _: piece.mean())

    def std(self) -> Floats:
        return self._each(lambda piece, _: piece.std())

    def known(self) -> Mask:
        return np.asarray(self._each(lambda piece, _: piece.known()) == 1)

    def interval(self, level: float) -> tuple[Floats, Floats]:
        lower, upper = self._each(lambda piece, _: piece.interval(level), np.zeros((2, 1)))
        return lower, upper

    def crps(self, y: Floats) -> Floats:
        return self._each(lambda piece, own: piece.crps(own), y)

    def parameter(self, name: str) -> Floats:
        return self._each(lambda piece, _: piece.parameter(name))

    def _each(self, answer: Callable[[Distribution, Any], Any], argument: Floats | float = 0.0) -> Floats:
        """Each piece is asked with its own rows of the argument. A single row meets all of the argument."""
        found = np.full(np.broadcast_shapes(np.shape(argument), self.wanted.shape), np.nan)
        is_shared = np.shape(argument)[-1:] in ((), (1,))
        for rows, piece in self.pieces:
            at = slice(None) if len(rows) == len(self.wanted) else rows
            found[..., at] = answer(piece, argument if is_shared else np.asarray(argument)[..., at])
        return found if self.wanted.all() else np.where(self.wanted, found, np.nan)
