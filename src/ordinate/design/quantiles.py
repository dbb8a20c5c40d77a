"""A summary of a column's distribution that adds, and that no order or chunking of the rows can change."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ordinate import limits
from ordinate.kernels.pair import Floats, Ints


@dataclass(frozen=True, eq=False)
class Quantiles:
    """Counts of distinct values.

    Past the limit, values that agree but for their last `shift` bits share a bin. The shift is the least
    that fits, so it depends on the set of values alone.
    """

    lows: Floats
    highs: Floats
    counts: Floats
    shift: int = 0

    @staticmethod
    def of(values: Floats, counts: Floats | None = None) -> Quantiles:
        order = np.argsort(values) if counts is not None else None
        rising = (np.sort(values) if order is None else values[order]) + 0.0
        return _binned(rising, rising, np.ones(len(values)) if counts is None else counts[order], 0)

    def __add__(self, other: Quantiles) -> Quantiles:
        lows = np.concatenate([self.lows, other.lows])
        order = np.argsort(lows, kind="stable")
        highs, counts = np.concatenate([self.highs, other.highs]), np.concatenate([self.counts, other.counts])
        return _binned(lows[order], highs[order], counts[order], max(self.shift, other.shift))

    @property
    def n(self) -> float:
        return float(self.counts.sum())

    def at(self, shares: ArrayLike) -> Floats:
        """R's default quantiles (type 7), taking the values in a bin to be evenly spread."""
        place = (self.n - 1) * np.asarray(shares, dtype=np.float64)
        below, above = self.ranked(np.floor(place)), self.ranked(np.ceil(place))
        return np.asarray(below + (place - np.floor(place)) * (above - below))

    def ranked(self, ranks: Floats) -> Floats:
        """The values at these ranks, from 0."""
        ends = np.cumsum(self.counts)
        bins = np.searchsorted(ends, ranks, side="right")
        within = (ranks - (ends - self.counts)[bins]) / np.maximum(self.counts[bins] - 1, 1)
        between = self.lows[bins] + within * (self.highs - self.lows)[bins]
        return np.asarray(np.where(within == 1, self.highs[bins], between))


def _binned(lows: Floats, highs: Floats, counts: Floats, shift: int) -> Quantiles:
    """Merge sorted bins that share their leading bits, as an HDR histogram does, until few are left."""
    if not len(lows):
        return Quantiles(lows, highs, counts, shift)
    bits: Ints = lows.view(np.int64)
    keys = bits ^ ((bits >> 63) & np.iinfo(np.int64).max)  # integers in the order of the values
    differing = (keys[1:] ^ keys[:-1]).view(np.uint64)
    if (spare := len(differing) - limits.EXACT_QUANTILE_VALUES) >= 0:
        shift = max(shift, int(np.partition(differing, spare)[spare]).bit_length())
    is_start = np.append(True, differing >> np.uint64(shift) != 0)
    starts = np.flatnonzero(is_start)
    if 2 * len(starts) < len(lows):
        greatest, totals = np.maximum.reduceat(highs, starts), np.add.reduceat(counts, starts)
    else:  # most bins stay alone, and `reduceat` is slow to start on each
        greatest, totals, joining = highs[starts], counts[starts], np.flatnonzero(~is_start)
        bins = joining - np.arange(1, len(joining) + 1)
        np.maximum.at(greatest, bins, highs[joining])
        np.add.at(totals, bins, counts[joining])
    return Quantiles(lows[starts], greatest, totals, shift)
