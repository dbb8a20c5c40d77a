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
    """The measure of a run of rows, and the rows at its two ends. The rows may be a sparse matrix."""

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
        seam = measure(_stacked(self.tail, later.head), 1), measure(self.tail, -1), measure(later.head, -1)
        head = _stacked(self.head, later.head)[:reach]
        tail = _last(_stacked(self.tail, later.tail), reach)
        return replace(self, total=reduce(add, (self.total, later.total, *seam)), head=head, tail=tail)


def _stacked(*parts: Any) -> Any:
    from scipy import sparse

    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.vstack(parts)


def _last(rows: Floats, count: int) -> Floats:
    return rows[max(rows.shape[0] - count, 0) :]
