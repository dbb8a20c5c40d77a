"""Hat functions, which are the B-splines of degree one. A row touches only two of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordinate.design.quantiles import Quantiles
from ordinate.kernels.pair import Floats, Ints

HatEntries = list[tuple[Ints, Floats]]
"""For each hat that a row touches: which one it is, and its height there."""


@dataclass(frozen=True)
class Hats:
    """A coefficient is the curve's height at its knot. The curve is flat outside them, or wraps around."""

    knots: tuple[float, ...]
    period: float = 0.0

    @cached_property
    def edges(self) -> Floats:
        """The ends of the straight pieces. The last piece of a cycle leads back to the first knot."""
        return np.array([*self.knots, self.knots[0] + self.period] if self.period else self.knots)

    @cached_property
    def _lengths(self) -> Floats:
        return np.diff(self.edges)

    def __call__(self, x: Floats) -> HatEntries:
        piece, share = self._located(x)
        share = np.minimum(np.maximum(share, 0.0), 1.0)
        return [(piece, 1.0 - share), (self._next(piece), share)]

    def slopes(self, x: Floats) -> HatEntries:
        """At a knot the slope is that of the piece after it, or at the last knot of the piece before."""
        piece, share = self._located(x)
        rise = np.where((share < 0) | (share > 1), 0.0, 1 / self._lengths[piece])
        return [(piece, -rise), (self._next(piece), rise)]

    def _next(self, piece: Ints) -> Ints:
        return (piece + 1) % len(self.knots) if self.period else piece + 1

    def _located(self, x: Floats) -> tuple[Ints, Floats]:
        """Each value's piece, and its share of the way along it, which is beyond 0 to 1 outside the knots."""
        edges = self.edges
        if self.period:
            x = edges[0] + np.mod(x - edges[0], self.period)
        piece = edges[1:-1].searchsorted(x, side="right")
        return piece, np.where(np.isfinite(x), (x - edges[piece]) / self._lengths[piece], np.nan)


def knots_for(values: Quantiles, count: int, period: float = 0.0) -> tuple[float, ...]:
    """Every value, if there are few. Otherwise even quantiles, with ties capped at one knot's share."""
    knots = values.lows
    if len(knots) > count:
        shares = values.counts
        for _ in range(4):
            shares = np.minimum(values.counts, shares.sum() / count)
        middles = np.cumsum(shares) - shares / 2
        wanted = np.linspace(middles[0], middles[-1], count + bool(period))[:count]
        places, steps = np.rint(np.interp(wanted, middles, np.arange(len(knots)))), np.arange(count)
        spare = np.minimum(np.maximum.accumulate(places - steps), len(knots) - count)  # so that none repeats
        knots = knots[spare.astype(np.int64) + steps]
    if len(knots) == 1:
        return float(knots[0]), float(knots[0] + (period / 2 or max(1.0, abs(knots[0]))))
    return (*knots[:-1].tolist(), float(knots[-1] if period else values.highs[-1]))
