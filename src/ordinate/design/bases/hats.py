"""Hat functions, which are the B-splines of degree one. A row touches only two of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordinate.design.bases.trend import Trend
from ordinate.design.quantiles import Quantiles
from ordinate.kernels.pair import Floats, Ints

HatEntries = list[tuple[Ints, Floats]]
"""For each hat that a row touches: which one it is, and its height there."""

# How far a curve carries on: this many of its average pieces, up to this share of its knots' span. More rows
# bring more knots, and make a value far beyond them likelier to be a mistake. Model files rely on these.
_PIECES_BEYOND, _MOST_REACH = 5, 0.9
_SPARE_FROM = 5  # knots, of which one can then go to a stray value


@dataclass(frozen=True)
class Hats:
    """A coefficient is the curve's height at its knot. The curve is flat outside them, or wraps around.

    One that `extends` first carries on for its `reach`, along the chord over that half of the knots' span.
    So a line stays a line, a monotone curve stays monotone, and a mistyped value has a bounded effect.
    A `trend` says instead how the curve of a time goes on past its end.
    """

    knots: tuple[float, ...]
    period: float = 0.0
    extends: bool = False
    trend: Trend | None = None

    @property
    def reach(self) -> float:
        share = min(_PIECES_BEYOND / (len(self.knots) - 1), _MOST_REACH) if self.extends else 0.0
        return share * self.knots[-1] - share * self.knots[0]

    @cached_property
    def edges(self) -> Floats:
        """The ends of the straight pieces. The last piece of a cycle leads back to the first knot."""
        return np.array([*self.knots, self.knots[0] + self.period] if self.period else self.knots)

    @cached_property
    def _inner(self) -> tuple[int, int]:
        """The last knot up to the middle of the span, and the first one from there on."""
        middle, others = self.knots[0] / 2 + self.knots[-1] / 2, self.edges[1:-1]
        return int((others <= middle).sum()), 1 + int((others < middle).sum())

    def __call__(self, x: Floats) -> HatEntries:
        left, right, share, _ = self._located(np.minimum(x, self.trend.end) if self.trend else x)
        if not (self.trend and self.trend.share and (x > self.trend.end).any()):
            return [(left, 1.0 - share), (right, share)]
        anchor, rate, furthest = self._onward
        gain = rate * (x.clip(self.trend.end, furthest) - self.trend.end)
        return _with_anchor(left, right, (1.0 - share) * (1 + gain), share * (1 + gain), anchor, -gain)

    def slopes(self, x: Floats) -> HatEntries:
        """At a knot the slope is that of the piece after it, or at the last knot of the piece before."""
        left, right, share, rise = self._located(np.minimum(x, self.trend.end) if self.trend else x)
        if not (self.trend and (is_past := x > self.trend.end).any()):
            return [(left, -rise), (right, rise)]
        anchor, rate, furthest = self._onward
        gain, rise = np.where(is_past & (x <= furthest), rate, 0.0), rise * ~is_past
        return _with_anchor(left, right, (1.0 - share) * gain - rise, share * gain + rise, anchor, -gain)

    @cached_property
    def _onward(self) -> tuple[int, float, float]:
        """Where a trend's chord starts, the share of its rise in a unit of time, and the last time."""
        assert self.trend is not None
        end, span = self.trend.end, self.trend.end - self.knots[0]
        anchor = int(np.abs(self.edges[:-1] - (end - self.trend.window * span)).argmin())
        anchor = min(anchor, max(len(self.knots) - 3, 0))  # the last piece may hold a single row
        return anchor, self.trend.share / (end - self.knots[anchor]), end + self.trend.reach * span

    @property
    def unfolded(self) -> "Hats":
        """Hats that can give the same curves without extending, by a further knot at each end."""
        ends = self.knots[0] - self.reach, self.knots[-1] + self.reach
        if self.trend:
            before, after = ends[: self.extends], self._onward[2:] if self.trend.share else ()
            return Hats((*before, *self.knots[:-1], self.trend.end, *after))
        return Hats((ends[0], *self.knots, ends[1])) if self.extends else self

    def unfold(self, heights: Floats, axis: int) -> Floats:
        """From the heights at these knots to those at the `unfolded` ones."""
        if not (self.extends or self.trend):
            return heights
        heights = heights.swapaxes(axis, -1)
        parts = (heights[..., at] * share for at, share in self(self.unfolded.edges))
        return np.asarray(sum(parts)).swapaxes(axis, -1)

    def _located(self, x: Floats) -> tuple[Ints, Ints, Floats, Floats]:
        """The knots whose chord each value is on, its share of the way along, and that share's slope."""
        edges, reach = self.edges, self.reach
        if self.period:
            x = edges[0] + np.mod(x - edges[0], self.period)
        left = edges[1:-1].searchsorted(x, side="right")
        right, held = left + 1, np.minimum(np.maximum(x, edges[0] - reach), edges[-1] + reach)
        if reach:
            left[x > edges[-1]], right[x < edges[0]] = self._inner
        start = edges[left]
        length = edges[right] - start
        share = np.where(np.isfinite(x), (held - start) / length, np.nan)
        return left, right % len(self.knots) if self.period else right, share, (held == x) / length


def _with_anchor(
    left: Ints, right: Ints, on_left: Floats, on_right: Floats, anchor: int, on_anchor: Floats
) -> HatEntries:
    """A row names no hat twice, so one that touches the anchor anyway names another with no height."""
    on_left, on_right = on_left + on_anchor * (left == anchor), on_right + on_anchor * (right == anchor)
    is_own = (left == anchor) | (right == anchor)
    spare = np.where(is_own, np.where(left > 0, 0, 2), anchor)
    return [(left, on_left), (right, on_right), (spare, on_anchor * ~is_own)]


def bulk_of(rising: Floats) -> slice:
    """All but a stray end, which is over twice as far from its neighbour as the other values span."""
    gaps = np.diff(rising / 4)
    if len(rising) < 4:
        return slice(None)
    return slice(int(gaps[0] > 2 * gaps[1:].sum()), len(rising) - int(gaps[-1] > 2 * gaps[:-1].sum()))


def knots_for(values: Quantiles, count: int, period: float = 0.0) -> tuple[float, ...]:
    """A stray value, as from a slip of the decimal point, gets a knot to itself and leaves the others be."""
    bulk = bulk_of(values.lows)
    others = Quantiles(values.lows[bulk], values.highs[bulk], values.counts[bulk])
    if period or not _SPARE_FROM <= count <= len(others.lows) < len(values.lows):
        return _at_quantiles(values, count, period)
    stray = values.lows[0] if bulk.start else values.highs[-1]
    return tuple(sorted([float(stray), *_at_quantiles(others, count - 1, period)]))


def _at_quantiles(values: Quantiles, count: int, period: float) -> tuple[float, ...]:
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
