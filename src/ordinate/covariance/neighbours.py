"""Sums over rows that stand near each other, which add across batches."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from ordinate.kernels.pair import Floats
from ordinate.scan.plans import add

Measure = Callable[[Floats, float], Any]
"""Sums something over each set of rows that are within reach of each other, and multiplies it by a sign."""


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The measure of a run of rows, and the rows at its two ends."""

    total: Any
    head: Floats
    tail: Floats
    reach: int
    measure: Measure

    @classmethod
    def of(cls, rows: Floats, reach: int, measure: Measure) -> Self:
        return cls(measure(rows, 1), rows[:reach].copy(), _last(rows, reach).copy(), reach, measure)

    def __add__(self, later: Self) -> Self:
        """What crosses the seam is the measure of the two ends together, less that of each alone."""
        reach, measure = self.reach, self.measure
        seam = measure(np.vstack([self.tail, later.head]), 1), measure(self.tail, -1), measure(later.head, -1)
        head = np.vstack([self.head, later.head])[:reach]
        tail = _last(np.vstack([self.tail, later.tail]), reach)
        return replace(self, total=reduce(add, (self.total, later.total, *seam)), head=head, tail=tail)


def _last(rows: Floats, count: int) -> Floats:
    return rows[max(len(rows) - count, 0) :]
