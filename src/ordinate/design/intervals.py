"""The intervals of `cut`, with R's labels."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ordinate.formula.functions import option
from ordinate.formula.nodes import Call
from ordinate.kernels.pair import Floats, Ints

OUTSIDE = "(outside the breaks)"
_MOST_DIGITS = 12


@dataclass(frozen=True)
class Intervals:
    breaks: tuple[float, ...]
    right: bool  # whether an interval holds its upper end, rather than its lower
    closed: bool  # whether the outermost break that would be left out is held too
    labels: tuple[str, ...]

    @staticmethod
    def of(call: Call, learned: tuple[float, ...] | None) -> Intervals:
        breaks = learned or tuple(sorted(option(call, "breaks")))
        right, closed = bool(option(call, "right")), bool(option(call, "include.lowest"))
        labels = option(call, "labels") or _labels(breaks, right, closed, int(option(call, "dig.lab")))
        return Intervals(breaks, right, closed, labels)

    def inside(self, label: str) -> float:
        """Some value in the interval."""
        place = self.labels.index(label)
        low, high = np.clip(self.breaks[place : place + 2], -1e300, 1e300)
        return float(low / 2 + high / 2)

    def places(self, x: Floats) -> Ints:
        """Each value's interval, or the number of intervals for a value that is in none."""
        count = len(self.labels)
        places = np.searchsorted(self.breaks, x, side="left" if self.right else "right") - 1
        if self.closed:
            places[x == self.breaks[0]] = 0
            places[x == self.breaks[-1]] = count - 1
        return np.where(places < 0, count, places)


def even_breaks(low: float, high: float, count: int) -> tuple[float, ...]:
    """As in R, the ends move out by a thousandth of the range, so that both are inside."""
    margin = (high - low or abs(low) or 1.0) / 1000
    ends = (low, high) if low < high else (low - margin, high + margin)
    return (low - margin, *np.linspace(*ends, count + 1)[1:-1].tolist(), high + margin)


def _labels(breaks: tuple[float, ...], right: bool, closed: bool, least_digits: int) -> tuple[str, ...]:
    for digits in range(least_digits, max(_MOST_DIGITS, least_digits) + 1):
        ends = [f"{x + 0.0:.{digits}g}".replace("inf", "Inf") for x in breaks]
        if len(set(ends)) == len(ends):
            break
    else:
        return tuple(f"Range_{i}" for i in range(1, len(breaks)))
    if (ends[0], ends[-1]) == ("-Inf", "Inf"):  # R pads the two to one width
        ends[-1] = " Inf"
    labels = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
    if closed and right:
        labels[0] = "[" + labels[0][1:]
    elif closed:
        labels[-1] = labels[-1][:-1] + "]"
    return tuple(labels)
