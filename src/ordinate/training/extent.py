"""What a model remembers of its rows besides the moments: the columns' ranges and the responses' sums."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch
from ordinate.design.expressions import Evaluator, rounded
from ordinate.formula.nodes import Name, columns_in
from ordinate.kernels.pair import Floats
from ordinate.kernels.rows import Codes, union
from ordinate.tables.arrays import ArrayBatch, is_sparse, on_host
from ordinate.tables.batch import Batch


@dataclass(frozen=True, eq=False)
class Extent:
    """The range of each numeric column, and the sum of each response on both its scales."""

    low: Floats
    high: Floats
    sums: Floats  # responses × 2
    count: float  # of observations, which frequency weights make more than the rows
    rows: int

    def __add__(self, other: Extent) -> Extent:
        return Extent(
            np.fmin(self.low, other.low),
            np.fmax(self.high, other.high),
            self.sums + other.sums,
            self.count + other.count,
            self.rows + other.rows,
        )

    @staticmethod
    @np.errstate(all="ignore")
    def of(
        design: Design, batch: AnyBatch, copies: Floats | None, known: tuple[Floats, Floats] | None = None
    ) -> Extent:
        """`known` holds the ends of the dense columns of arrays, which the kernel has found already."""

        def total(values: Any) -> Any:
            return values.sum(axis=0, dtype=np.float64) if copies is None else copies @ values

        count = float(batch.count if copies is None else copies.sum())
        if isinstance(batch, ArrayBatch):
            return Extent.of_arrays(batch, known, total(on_host(batch.responses)), count)
        low, high = np.array([_ends(batch, column) for column in design.ranged]).reshape(-1, 2).T
        return Extent(
            low,
            high,
            np.array([total(y) for y in _responses(design, batch)]).reshape(-1, 2),
            count,
            batch.count,
        )

    @staticmethod
    def of_arrays(
        batch: ArrayBatch, known: tuple[Floats, Floats] | None, sums: Floats, count: float
    ) -> Extent:
        width = batch.predictors.shape[1]
        low = high = np.full(width, np.nan)
        if known and not is_sparse(batch.predictors):
            low, high = (ends[1 : width + 1] for ends in known)
        return Extent(low, high, np.repeat(sums[:, None], 2, axis=1), count, batch.count)


@dataclass(frozen=True, eq=False)
class GroupExtents:
    """An extent for each group, for one response. The last axis of each array is the groups."""

    labels: tuple[str, ...]
    low: Floats
    high: Floats
    totals: Floats  # the response's two sums, the observations and the rows

    @staticmethod
    @np.errstate(all="ignore")
    def of(design: Design, batch: Batch, copies: Floats | None, groups: Codes[str]) -> GroupExtents:
        codes, size = groups.codes, len(groups.labels)
        rows = np.bincount(codes, minlength=size)
        starts = np.cumsum(rows) - rows if (codes[1:] >= codes[:-1]).all() else None

        def reduced(operation: Any, values: Floats, start: float) -> Any:
            if starts is not None:
                return operation.reduceat(values, starts)
            result = np.full(size, start)
            operation.at(result, codes, values)
            return result

        values = [batch.numbers(column) for column in design.ranged]
        # Only imputed columns have gaps, and the operations that skip gaps are the slower ones.
        least, most = (np.fmin, np.fmax) if design.imputed else (np.minimum, np.maximum)
        sums = [reduced(np.add, y if copies is None else y * copies, 0.0) for y in _responses(design, batch)]
        return GroupExtents(
            tuple(groups.labels),
            np.array([reduced(least, x, np.inf) for x in values]).reshape(-1, size),
            np.array([reduced(most, x, -np.inf) for x in values]).reshape(-1, size),
            np.array([*sums, rows if copies is None else reduced(np.add, copies, 0.0), rows]),
        )

    @staticmethod
    def stacked(extents: dict[str, Extent]) -> GroupExtents:
        each = extents.values()
        return GroupExtents(
            tuple(extents),
            np.array([extent.low for extent in each]).T,
            np.array([extent.high for extent in each]).T,
            np.array([[*extent.sums[0], extent.count, extent.rows] for extent in each]).T,
        )

    def __add__(self, other: GroupExtents) -> GroupExtents:
        """Groups come in the same order as they do when moments are added."""
        labels, places = union(self.labels, other.labels)

        def joined(operation: Any, first: Floats, second: Floats, start: float) -> Floats:
            result = np.full((len(first), len(labels)), start)
            result[:, : len(self.labels)] = first
            result[:, places] = operation(result[:, places], second)
            return result

        return GroupExtents(
            labels,
            joined(np.fmin, self.low, other.low, np.nan),
            joined(np.fmax, self.high, other.high, np.nan),
            joined(np.add, self.totals, other.totals, 0.0),
        )

    def group(self, index: int) -> Extent:
        *sums, count, rows = self.totals[:, index].tolist()
        return Extent(self.low[:, index], self.high[:, index], np.array([sums]), count, int(rows))


def _ends(batch: Batch, column: str) -> tuple[float, float]:
    if batch.is_finite(column):
        return batch.extremes(column)
    return np.fmin.reduce(batch.numbers(column)), np.fmax.reduce(batch.numbers(column))


def _responses(design: Design, batch: Batch) -> list[Floats]:
    """Each response as the formula has it, and then as its first numeric column."""
    evaluator, found = Evaluator(design, batch), []
    for factor in design.formula.responses:
        column = next((c for c in columns_in(factor.node) if not batch.is_text(c)), None)
        found.append(rounded(evaluator.column(factor.node)))
        found.append(np.zeros(batch.count) if column is None else rounded(evaluator.column(Name(column))))
    return found
