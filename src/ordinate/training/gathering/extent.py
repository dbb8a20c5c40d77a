"""What a model remembers of its rows besides the moments: the columns' ranges and the responses' sums."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch
from ordinate.design.expressions import Evaluator
from ordinate.formula.nodes import Name, columns_in
from ordinate.kernels.pair import Floats
from ordinate.kernels.rows import Codes, union
from ordinate.scan.plans import add
from ordinate.tables.arrays import ArrayBatch, is_sparse, on_host
from ordinate.tables.batch import Batch
from ordinate.training.gathering.missing_codes import MissingCodes

Ends = tuple[Floats, Floats]  # each column's lowest value, and its highest


@dataclass(frozen=True, eq=False)
class Extent:
    """The range of each numeric column, and the sum of each response on both its scales.

    With `groups`, each array and count has one more axis, the last, and there is one response.
    """

    low: Floats
    high: Floats
    sums: Floats  # responses × 2
    count: Any  # what the rows count for in those sums, by their frequency or sampling weights
    rows: Any
    missing_codes: dict[str, MissingCodes] = field(default_factory=dict)  # of all the groups together
    groups: tuple[str, ...] = ()
    target: Floats | None = None  # its lowest value and minus its highest, so that both add by the minimum

    def __add__(self, other: Extent) -> Extent:
        """Groups come in the same order as they do when moments are added."""
        groups, places = union(self.groups, other.groups)

        def joined(operation: Any, first: Any, second: Any, start: float) -> Any:
            if not groups:
                return operation(first, second)
            result = np.full((*first.shape[:-1], len(groups)), start)
            result[..., : len(self.groups)] = first
            result[..., places] = operation(result[..., places], second)
            return result

        knows_target = self.target is not None and other.target is not None
        return Extent(
            joined(np.fmin, self.low, other.low, np.nan),
            joined(np.fmax, self.high, other.high, np.nan),
            joined(operator.add, self.sums, other.sums, 0.0),
            joined(operator.add, self.count, other.count, 0.0),
            joined(operator.add, self.rows, other.rows, 0),
            add(self.missing_codes, other.missing_codes),
            groups,
            joined(np.minimum, self.target, other.target, np.inf) if knows_target else None,
        )

    @property
    def target_range(self) -> tuple[float, float] | None:
        return None if self.target is None else (float(self.target[0]), -float(self.target[1]))

    @staticmethod
    @np.errstate(all="ignore")
    def of(design: Design, batch: AnyBatch, copies: Floats | None, known: Ends | None = None) -> Extent:
        """`known` holds the ends of the dense columns of arrays, which the kernel has found already."""

        def total(values: Any) -> Any:
            return values.sum(axis=0, dtype=np.float64) if copies is None else copies @ values

        count = float(batch.count if copies is None else copies.sum())
        if isinstance(batch, ArrayBatch):
            return Extent.of_arrays(batch, known, total(on_host(batch.responses)), count)
        low, high = np.array([_ends(batch, column) for column in design.ranged]).reshape(-1, 2).T
        responses, codes = _responses(design, batch), _missing_codes(design, batch, low, high)
        sums = np.array([total(y) for y in responses]).reshape(-1, 2)
        target = np.array([responses[0].min(), -responses[0].max()]) if has_bare_target(design) else None
        return Extent(low, high, sums, count, batch.count, codes, target=target)

    @staticmethod
    def of_arrays(batch: ArrayBatch, known: Ends | None, sums: Floats, count: float) -> Extent:
        width = batch.predictors.shape[1]
        low = high = np.full(width, np.nan)
        if known and not is_sparse(batch.predictors):
            low, high = (ends[1 : width + 1] for ends in known)
        return Extent(low, high, sums[:, None].repeat(2, axis=1), count, batch.count)

    @staticmethod
    @np.errstate(all="ignore")
    def of_groups(design: Design, batch: Batch, copies: Floats | None, groups: Codes[str]) -> Extent:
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
        responses, target = _responses(design, batch), None
        sums = [reduced(np.add, y if copies is None else y * copies, 0.0) for y in responses]
        if has_bare_target(design):
            target = np.array([reduced(np.minimum, sign * responses[0], np.inf) for sign in (1, -1)])
        low = np.array([reduced(least, x, np.inf) for x in values]).reshape(-1, size)
        high = np.array([reduced(most, x, -np.inf) for x in values]).reshape(-1, size)
        count = rows.astype(np.float64) if copies is None else reduced(np.add, copies, 0.0)
        missing_codes = _missing_codes(design, batch, np.fmin.reduce(low, 1), np.fmax.reduce(high, 1))
        return Extent(low, high, np.array([sums]), count, rows, missing_codes, tuple(groups.labels), target)

    @staticmethod
    def stacked(extents: dict[str, Extent]) -> Extent:
        fields = zip(*((each.low, each.high, each.sums, each.count, each.rows) for each in extents.values()))
        low, high, sums, count, rows = (np.moveaxis(np.array(values), 0, -1) for values in fields)
        targets = [each.target for each in extents.values() if each.target is not None]
        target = np.column_stack(targets) if len(targets) == len(extents) else None
        return Extent(low, high, sums, count, rows, groups=tuple(extents), target=target)

    def group(self, index: int) -> Extent:
        count, rows = float(self.count[index]), int(self.rows[index])
        low, high, sums = self.low[:, index], self.high[:, index], self.sums[..., index]
        return Extent(
            low, high, sums, count, rows, target=None if self.target is None else self.target[:, index]
        )


def has_bare_target(design: Design) -> bool:
    """In formats 1 and 2 a target may be logged."""
    return design.target is not None and isinstance(design.formula.responses[0].node, Name)


def _ends(batch: Batch, column: str) -> tuple[float, float]:
    if batch.is_finite(column):
        return batch.extremes(column)
    return np.fmin.reduce(batch.numbers(column)), np.fmax.reduce(batch.numbers(column))


def _missing_codes(design: Design, batch: Batch, low: Floats, high: Floats) -> dict[str, MissingCodes]:
    ends = dict(zip(design.ranged, zip(low.tolist(), high.tolist())))
    for column in design.outcomes:
        if column not in ends and design.kinds[column] == "number":
            ends[column] = _ends(batch, column)
    return {c: MissingCodes.of(batch, c, *own) for c, own in ends.items() if design.kinds[c] == "number"}


def _responses(design: Design, batch: Batch) -> list[Floats]:
    """Each response as the formula has it, and then as its first numeric column."""
    evaluator, found = Evaluator(design, batch), []
    for factor in design.formula.responses:
        column = next(
            (c for c in columns_in(factor.node) if c in design.events or not batch.is_text(c)), None
        )
        found.append(evaluator.numbers(factor.node))
        found.append(np.zeros(batch.count) if column is None else evaluator.numbers(Name(column)))
    return found
