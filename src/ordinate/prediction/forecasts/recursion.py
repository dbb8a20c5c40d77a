"""Steps a formula forward in time: each period's response comes from its prediction, and joins the lags."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from ordinate.design.design import Design
from ordinate.design.expressions import Evaluator
from ordinate.design.functions.kinds import Inverse
from ordinate.design.questions.inverse import inverse_of
from ordinate.design.rows.label_columns import LabelColumns
from ordinate.errors import OptionError
from ordinate.forecasting.histories import Histories
from ordinate.formula.lags import Lagged
from ordinate.formula.nodes import Name, Node, walk
from ordinate.kernels.pair import Floats
from ordinate.tables.batch import Batch
from ordinate.tables.columns.column_type import ColumnType


def reads(nodes: Iterable[Node], back: int = 0) -> Iterator[tuple[str, int]]:
    """Each column of the table that the expressions use, with how many steps back."""
    for node in (node for root in nodes for node in walk(root)):
        if isinstance(node, Lagged):
            yield from reads([node.inner], back + node.steps)
            yield from reads([node.inner] if node.is_difference else [], back)
        elif isinstance(node, Name):
            yield node.name, back


@dataclass(frozen=True)
class LeftSide:
    """The way back from a formula's left side to its column. The level of diff(log(y)) is log(y)."""

    differences: tuple[tuple[Inverse | None, Lagged], ...]  # outermost first, each with what was done to it
    level: Node
    restore: Inverse | None
    column: str

    @classmethod
    def of(cls, design: Design) -> Self:
        response, differences = design.formula.responses[0], list[tuple[Inverse | None, Lagged]]()
        node = response.node
        while True:
            undo, names = inverse_of(design, node), [each for each in walk(node) if isinstance(each, Name)]
            name = names[0] if names and (undo or isinstance(node, Name)) else None
            if name and not isinstance(name, Lagged):
                return cls(tuple(differences), node, undo, name.name)
            if not (isinstance(name, Lagged) and name.is_difference and name.steps):
                raise OptionError(
                    f"A forecast continues one column, and no column can be recovered from {response.label}. "
                    "Fit a column, its log or its diff, or make the left side a column of its own."
                )
            differences.append((undo, name))
            node = name.inner


class Recursion:
    """Offsets count periods after each series' end. Every series has `copies` paths, side by side."""

    def __init__(
        self, design: Design, left: LeftSide, histories: Histories, back: int, steps: int, copies: int = 1
    ) -> None:
        self._design, self._left, self._back = replace(design, fills=None), left, back
        self._rows = histories.rows(np.arange(1 - back, steps + 1))
        self._starts = (np.arange(len(histories.labels)) * (back + steps)).repeat(copies) + back - 1
        self._made: dict[int, Floats] = {}
        self._known: dict[tuple[Node, int], pl.Series] = {}

    def record(self, offset: int, values: Floats) -> Floats:
        """Take these for the left side, and return their level. In the history they only fill gaps."""
        level = self.level_of(values, offset)
        made = self._left.restore(level) if self._left.restore else level
        given = self.response(offset)
        self._made[offset] = np.where(np.isnan(given), made, given)
        return level

    def shift_past(self, amount: float) -> None:
        """Add it to the response at each offset below zero."""
        self._made = {offset: self.response(offset) + amount for offset in range(1 - self._back, 0)}

    def level_of(self, values: Floats, offset: int) -> Floats:
        """From values of the left side."""
        for undo, difference in self._left.differences:
            before = self._values(difference.inner, offset - difference.steps).to_numpy()
            values = (undo(values) if undo else values) + before
        return values

    def response(self, offset: int) -> Floats:
        if offset in self._made:
            return self._made[offset]
        if not -self._back < offset <= 0:  # in a backtest the rows hold what followed, which must not be seen
            return np.full(len(self._starts), np.nan)
        return self._rows.numbers(self._left.column)[self._starts + offset]

    def batch(self, nodes: Iterable[Node], offset: int) -> Batch:
        """One row for each path, with the lags that these expressions take."""
        lags = {each.name: each for root in nodes for each in walk(root) if isinstance(each, Lagged)}
        places = (
            self._starts + offset
            if offset > -self._back
            else pl.Series([None] * len(self._starts), dtype=pl.Int64)
        )
        columns = [self._values(lag, offset).alias(name) for name, lag in lags.items()]
        frame = self._rows.frame.select(pl.all().gather(places))
        frame = frame.with_columns(*columns, pl.Series(self._left.column, self.response(offset)))
        types = dict(self._rows.column_types)
        for name, lag in lags.items():
            source = next(reads([lag]))[0]
            types[name] = (
                types[source] if frame[name].dtype == pl.String else ColumnType(self._design.kinds[name])
            )
        batch = replace(self._rows.holding(frame), column_types=types)
        groupings = {
            name: own for name, own in self._design.label_columns.items() if types.keys() >= set(own.columns)
        }
        return LabelColumns(groupings, self._design)(batch) if groupings else batch

    def _values(self, node: Node, offset: int) -> pl.Series:
        if isinstance(node, Lagged):
            before = self._values(node.inner, offset - node.steps)
            return self._values(node.inner, offset) - before if node.is_difference else before
        if node == Name(self._left.column):
            return pl.Series(self.response(offset))
        if (node, offset) not in self._known:
            batch = self.batch([node], offset)
            values = (
                batch.frame[node.name]
                if isinstance(node, Name)
                else Evaluator(self._design, batch).numbers(node)
            )
            self._known[node, offset] = pl.Series(values)
        return self._known[node, offset]
