"""The groups or periods for which scores are also given one by one."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from ordinate import limits
from ordinate.design.design import Design
from ordinate.design.function_table import FUNCTIONS
from ordinate.design.functions.calendar import DatePart
from ordinate.design.rows.label_columns import evaluator_for
from ordinate.errors import LimitError, OptionError
from ordinate.formula.groupings import grouping_named
from ordinate.formula.nodes import columns_in
from ordinate.formula.terms import Factor
from ordinate.kernels.pair import Ints
from ordinate.tables.batch import MISSING, Batch
from ordinate.tables.columns.column_type import ColumnType
from ordinate.text import as_typed, listed, quoted

Group = tuple[str, ...]
"""A level of each of the terms."""


@dataclass(frozen=True)
class Breakdown:
    """Columns, or calendar terms such as `month(day)`."""

    terms: tuple[Factor, ...]

    @classmethod
    def parse(cls, by: Sequence[str], is_column: Callable[[str], bool]) -> Self:
        terms = (factor for text in by for factor in grouping_named(text, FUNCTIONS, is_column).factors)
        found = cls(tuple(dict.fromkeys(terms)))
        if not found.terms:
            raise OptionError(f"{as_typed('--by', 'by')} is empty. Give a column, or a term like month(day).")
        return found

    @property
    def names(self) -> list[str]:
        return [term.label for term in self.terms]

    @property
    def columns(self) -> list[str]:
        return list(columns_in(*(term.node for term in self.terms)))

    def groups(self, design: Design, batch: Batch) -> Iterator[tuple[Group, Ints]]:
        """Each group that has rows in this batch, with those rows. Dates go by the model's clocks."""
        evaluator = evaluator_for(batch, design)
        each = [
            term.node.levels(evaluator) if isinstance(term.node, DatePart) else evaluator.levels(term.label)
            for term in self.terms
        ]
        order = np.lexsort([levels.codes for levels in each])
        starts = np.flatnonzero(np.any([np.diff(levels.codes[order]) for levels in each], axis=0)) + 1
        self.check_count(len(starts) + 1)
        for rows in np.split(order, starts):
            yield tuple(levels.labels[levels.codes[rows[0]]] for levels in each), rows

    def check_count(self, count: int) -> None:
        if count > limits.ANSWERS:
            raise LimitError(
                f"{listed(map(quoted, self.names))} would give over {limits.ANSWERS:,} scores, which is the "
                "limit. Score by a column with fewer levels, or by a term such as month(day)."
            )

    def ordered(
        self, groups: Collection[Group], design: Design, readings: Mapping[str, ColumnType]
    ) -> list[Group]:
        """The first term changes slowest."""
        orders = {name: reading.order for name, reading in readings.items() if reading.order}
        orders |= design.orders
        ranks = [_ranks({group[k] for group in groups}, orders.get(n, ())) for k, n in enumerate(self.names)]
        return sorted(groups, key=lambda group: [rank[level] for rank, level in zip(ranks, group)])


def _ranks(levels: set[str], order: Sequence[str]) -> dict[str, int]:
    """Numbers by value, an ordered category in its own order, other text by code point; missing last."""
    real = sorted(levels - {MISSING})
    if not pl.Series(real, dtype=pl.String).cast(pl.Float64, strict=False).has_nulls():
        real.sort(key=float)
    return {level: rank for rank, level in enumerate(dict.fromkeys([*order, *real, MISSING]))}
