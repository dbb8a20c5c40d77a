"""The main pass: the moments of the training rows, with the counts and ranges that go with them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ordinate import limits
from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch, encode
from ordinate.design.expressions import Evaluator, rounded
from ordinate.design.screening import Dropped, Screened, screen
from ordinate.formula.nodes import Name, columns_in
from ordinate.formula.terms import term_label
from ordinate.kernels.pair import Floats
from ordinate.kernels.rows import Codes
from ordinate.moments.columns import ColumnMoments
from ordinate.moments.gather import NotFinite, moments_of
from ordinate.moments.moments import Moments, TooWide
from ordinate.scan.plans import Plan, add
from ordinate.tables.arrays import ArrayBatch, is_sparse, on_host
from ordinate.tables.batch import Batch
from ordinate.text import quoted
from ordinate.training.parts import Partition, Subset

_WIDE_AT_LEAST = 500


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


@dataclass(frozen=True, eq=False)
class Gathered:
    design: Design
    dropped: Dropped
    moments: Moments | None = None
    columns: ColumnMoments | None = None
    extent: Extent | None = None

    def __add__(self, other: Gathered) -> Gathered:
        with _named_widths(self.design):
            moments = add(self.moments, other.moments)
        return Gathered(
            self.design,
            self.dropped + other.dropped,
            moments,
            add(self.columns, other.columns),
            add(self.extent, other.extent),
        )


@dataclass(frozen=True, eq=False)
class Gathering:
    """How to gather. With `most_columns` at zero, each column is summarised alone."""

    design: Design
    subset: Subset
    also: tuple[str, ...] = ()
    by: str | None = None
    most_columns: int = limits.MOMENT_COLUMNS
    may_go_wide: bool = False

    def everything(self) -> Plan[Gathered]:
        return (yield self._of) or Gathered(self.design, Dropped())

    def by_part(self, partition: Partition, parts: int) -> Plan[list[Gathered]]:
        found = (yield partial(self._of_parts, partition)) or {}
        return [found.get(part) or Gathered(self.design, Dropped()) for part in range(parts)]

    def _of_parts(self, partition: Partition, batch: AnyBatch) -> dict[int, Gathered]:
        batch = self.subset(batch)
        parts, rest = partition(batch), replace(self, subset=Subset(), may_go_wide=False)
        return {part: rest._of(batch.take(parts == part)) for part in np.unique(parts[parts >= 0]).tolist()}

    def _of(self, batch: AnyBatch) -> Gathered:
        batch = self.subset(batch)
        if isinstance(batch, ArrayBatch) and self.most_columns:
            try:
                return self._summary(screen(self.design, batch, trusting=True))
            except NotFinite:
                pass  # find the gaps after all
        return self._summary(screen(self.design, batch, self.also))

    def _summary(self, screened: Screened) -> Gathered:
        design, batch = self.design, screened.batch
        if not batch.count:
            return Gathered(design, screened.dropped)
        encoded = encode(design, batch, screened.weights)
        rows, copies = encoded.rows, screened.weights if design.frequency else None
        if not self.most_columns:
            columns = ColumnMoments.of(rows)
            columns = replace(columns, count=columns.weight, log_weight=0.0) if design.frequency else columns
            return Gathered(design, screened.dropped, None, columns, _extent(design, batch, copies))
        groups = (
            Codes(*batch.levels(self.by)).take(np.arange(batch.count))
            if self.by and isinstance(batch, Batch)
            else None
        )
        few_rows = self.may_go_wide and batch.first_row == 0 and batch.count < 1000
        with _named_widths(design):
            most = (
                min(self.most_columns, max(_WIDE_AT_LEAST, 4 * batch.count))
                if few_rows
                else self.most_columns
            )
            moments, low, high = moments_of(rows, groups, encoded.absorbed, most)
        if design.frequency:
            counts = np.rint(np.ldexp(moments.sums.hi[:, 0, 0], 2 * moments.exponents[0]))
            moments = replace(moments, counts=counts, log_weights=np.zeros(len(counts)))
        return Gathered(design, screened.dropped, moments, None, _extent(design, batch, copies, (low, high)))


@np.errstate(all="ignore")
def _extent(
    design: Design, batch: AnyBatch, copies: Floats | None, known: tuple[Floats, Floats] | None = None
) -> Extent:
    def total(values: Any) -> Any:
        return values.sum(axis=0, dtype=np.float64) if copies is None else copies @ values

    count = float(batch.count if copies is None else copies.sum())
    if isinstance(batch, ArrayBatch):
        width = batch.predictors.shape[1]
        low = high = np.full(width, np.nan)
        if known and not is_sparse(batch.predictors):
            low, high = (ends[1 : width + 1] for ends in known)
        return Extent(
            low, high, np.repeat(total(on_host(batch.responses))[:, None], 2, axis=1), count, batch.count
        )
    evaluator, values = Evaluator(design, batch), [batch.numbers(column) for column in design.ranged]
    both = [
        (f.node, Name(next((c for c in columns_in(f.node) if not batch.is_text(c)), "")))
        for f in design.formula.responses
    ]
    sums = [
        [total(rounded(evaluator.column(node))) if node != Name("") else 0.0 for node in nodes]
        for nodes in both
    ]
    return Extent(
        np.array([np.fmin.reduce(x) for x in values]),
        np.array([np.fmax.reduce(x) for x in values]),
        np.array(sums),
        count,
        batch.count,
    )


@contextmanager
def _named_widths(design: Design) -> Iterator[None]:
    try:
        yield
    except TooWide as error:
        sizes = np.bincount([key[0] for key in set(error.keys) if key[0] >= 0])
        term = design.formula.terms[int(sizes.argmax())]
        message = f"The design has at least {sizes.sum():,} columns; the limit for moments is {limits.MOMENT_COLUMNS:,}. "
        if column := next(filter(None, map(design.category, term)), None):
            message += (
                f"{quoted(term_label(term))} alone has {sizes.max():,} levels or more. If it is an identifier, leave it out; "
                f"otherwise absorb it, as in y ~ x | {column}, or use --solver sgd."
            )
        else:
            message += "Use fewer terms, --solver sgd, or a penalty if the rows are few."
        raise TooWide(message) from None


def summed(parts: Sequence[Gathered]) -> Gathered:
    return reduce(Gathered.__add__, parts)


def all_but_each(parts: Sequence[Gathered]) -> Iterator[Gathered]:
    """For each part in turn, the sum of the others. Nothing is ever subtracted."""

    def halves(outside: Gathered | None, inside: Sequence[Gathered]) -> Iterator[Gathered]:
        if len(inside) == 1:
            assert outside is not None
            yield outside
            return
        first, second = inside[: len(inside) // 2], inside[len(inside) // 2 :]
        yield from halves(add(outside, summed(second)), first)
        yield from halves(add(outside, summed(first)), second)

    return halves(None, parts)
