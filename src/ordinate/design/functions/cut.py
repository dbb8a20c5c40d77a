"""`cut`: the interval that a number falls in, with R's labels."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from ordinate.design.functions.kinds import Discrete, Learner, Scope, State
from ordinate.design.quantiles import Quantiles
from ordinate.formula.functions import Categorical, Misuse, Option, switch
from ordinate.formula.literals import are_numbers, items
from ordinate.formula.nodes import Node
from ordinate.kernels.pair import Floats, Ints
from ordinate.kernels.rows import Codes
from ordinate.limits import SPLINE_COLUMNS

OUTSIDE = "(outside the breaks)"
_MOST_DIGITS = 12
_BREAKS = f"a number of intervals, from 2 to {SPLINE_COLUMNS}, or distinct numbers, as in c(0, 18, 65, Inf)"


@dataclass(frozen=True)
class Intervals:
    breaks: tuple[float, ...]
    right: bool  # whether an interval holds its upper end, rather than its lower
    closed: bool  # whether the outermost break that would be left out is held too
    labels: tuple[str, ...]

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


def _are_breaks(value: Any) -> bool:
    is_count = isinstance(value, float) and value.is_integer() and 2 <= value <= SPLINE_COLUMNS
    return is_count or (are_numbers(value) and 2 <= len(set(items(value))) == len(items(value)))


def _are_labels(value: Any) -> bool:
    are_names = isinstance(value, tuple) and all(isinstance(label, str) and label for label in value)
    return are_names and len(set(value)) == len(value)


class Cut(Categorical, Discrete, Learner):
    """Given only the number of intervals, it learns their breaks."""

    takes: ClassVar = {
        "breaks": Option(None, _are_breaks, _BREAKS),
        "labels": Option(None, _are_labels, 'distinct names, as in c("low", "high")'),
        "include.lowest": switch(0),
        "right": switch(1),
        "dig.lab": Option(3, lambda value: value in range(100), "a whole number of digits, such as 5"),
    }

    def check_together(self) -> None:
        breaks, labels = self.option("breaks"), self.option("labels")
        if breaks is None:
            raise Misuse(self, "Give the breaks, as in cut(age, c(0, 18, 65, Inf)) or cut(age, 4).")
        count = int(breaks) if self.learns else len(breaks) - 1
        if labels is not None and len(labels) != count:
            raise Misuse(self, f"Give one label for each of the {count} intervals.")

    @property
    def source(self) -> Node:
        return self

    @property
    def learns(self) -> bool:
        return isinstance(self.option("breaks"), float)

    def learn(self, summary: Quantiles) -> State:
        """Even breaks. As in R, the ends move out by a thousandth of the range, so that both are inside."""
        low, high = float(summary.lows[0]), float(summary.highs[-1])
        margin = (high - low or abs(low) or 1.0) / 1000
        ends = (low, high) if low < high else (low - margin, high + margin)
        inner = np.linspace(*ends, int(self.option("breaks")) + 1)[1:-1]
        return (low - margin, *inner.tolist(), high + margin)

    def accepts(self, state: State) -> bool:
        return len(state) == self.option("breaks") + 1 and list(state) == sorted(state)

    def intervals(self, state: State) -> Intervals:
        breaks = state or tuple(sorted(self.option("breaks")))
        right, closed = bool(self.option("right")), bool(self.option("include.lowest"))
        labels = self.option("labels") or _labels(breaks, right, closed, int(self.option("dig.lab")))
        return Intervals(breaks, right, closed, labels)

    def levels(self, scope: Scope) -> Codes[str]:
        intervals = self.intervals(scope.state(self))
        values = scope.against(self.argument, scope.numbers(self.argument), intervals.breaks)
        return Codes(intervals.places(values), (*intervals.labels, OUTSIDE))

    def ordered(self, labels: Collection[str], state: State) -> tuple[str, ...]:
        return tuple(label for label in self.intervals(state).labels if label in labels)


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
