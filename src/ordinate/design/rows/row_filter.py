"""`where=`: a condition that chooses rows, in the formula's own expression language."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ordinate.design.design import Design, first_needs
from ordinate.design.expressions import Evaluator
from ordinate.design.function_table import FUNCTIONS
from ordinate.design.functions.calendar import DatePart, packed
from ordinate.design.functions.kinds import Value, learns
from ordinate.errors import DataError, FormulaError
from ordinate.formula.nodes import Chain, Constant, Name, Node, children, columns_in, walk
from ordinate.formula.terms import Factor, Formula
from ordinate.kernels.pair import Floats
from ordinate.tables.batch import Batch
from ordinate.tables.columns.column_type import Need
from ordinate.text import counted, quoted

_EXAMPLE = "Write a condition such as age >= 25 & town != 'Ames'. Equals is ==, and is &, or is |."


@dataclass(frozen=True)
class RowFilter:
    condition: Factor
    zones: Mapping[str, str] = field(default_factory=dict, compare=False)  # as they were at the fit
    packed_dates: frozenset[str] = field(default=frozenset(), compare=False)
    float32_columns: frozenset[str] = field(default=frozenset(), compare=False)
    reads_as_format_2: bool = field(default=False, compare=False)

    @classmethod
    def parse(cls, text: str, constants: Collection[str] = ()) -> Self:
        try:
            condition = Factor.parse(text, FUNCTIONS, constants)
        except FormulaError as error:
            raise FormulaError(f"The filter cannot be read. {_EXAMPLE} {error}") from None
        if not columns_in(condition.node):
            raise FormulaError(f"The filter {quoted(text)} uses no column. {_EXAMPLE}")
        if any(map(learns, walk(condition.node))):
            raise FormulaError(f"The filter cannot use scale() or center(), which learn from it. {_EXAMPLE}")
        return cls(condition)

    @property
    def text(self) -> str:
        return self.condition.source

    @property
    def _formula(self) -> Formula:
        """As a formula's left side, the condition is typed and evaluated like any other expression."""
        return Formula(self.text, (self.condition,), ())

    def needs(self) -> dict[str, Need]:
        return first_needs(self._formula, None)

    def note(self, filtered: int, undecided: int = 0) -> str:
        note = f"Kept only the rows where {self.text}, which left out {counted(filtered, 'row')}."
        return f"{note} A missing value left it open in {undecided:,} of them." if undecided else note

    @np.errstate(all="ignore")
    def truths(self, batch: Batch) -> Floats:
        """For each row 1 or 0, or NaN where a missing value leaves the condition open."""
        needed = self.needs()
        kinds = {column: reading.kind for column, reading in batch.column_types.items() if column in needed}
        design = Design(
            self._formula,
            kinds,
            zones=self.zones,
            float32_columns=self.float32_columns,
            reads_as_format_2=self.reads_as_format_2,
            packed_dates=self.packed_dates,
        )
        truths = _ThreeValuedLogic(design, batch).numbers(self.condition.node)
        odd = (truths != 0) & (truths != 1) & ~np.isnan(truths)
        if odd.any():
            row = int(odd.argmax())
            raise DataError(
                f"{batch.place(row)}: the filter {quoted(self.text)} is {truths[row]:g}, "
                f"neither true nor false. {_EXAMPLE}"
            )
        return truths


def _takes_a_date(node: Node) -> bool:
    """A calendar function, or a comparison with quoted text."""
    has_text = any(isinstance(side, Constant) and isinstance(side.value, str) for side in children(node))
    return isinstance(node, DatePart) or (isinstance(node, Chain) and has_text)


class _ThreeValuedLogic(Evaluator):
    """A filter meets the gaps that a term never does. As in R and SQL, `unknown | true` is true."""

    def value(self, node: Node) -> Value:
        if isinstance(node, Name) and self.batch.is_text(node.name):
            return self._levels_as_numbers(node.name)
        if isinstance(node, Name) and node.name in self.design.packed_dates:  # as the table has it: 20220131
            return packed(self.batch.numbers(node.name))
        if self.design.packed_dates and _takes_a_date(node):
            return Evaluator(self.design, self.batch).value(node)
        if isinstance(node, Chain) and node.rest[0][0] in ("&", "|"):
            decisive = float(node.rest[0][0] == "|")
            settled, is_open = np.zeros((2, self.batch.count), bool)
            for side in map(self.numbers, children(node)):  # one at a time, as there may be thousands
                settled |= np.sign(np.abs(side)) == decisive
                is_open |= np.isnan(side)
            return np.where(settled, decisive, np.where(is_open, np.nan, 1 - decisive))
        return super().value(node)

    def _levels_as_numbers(self, column: str) -> Floats:
        """The filter never changes a column's type, so `zone > 2` may meet a category."""
        codes, labels = self.batch.levels(column)
        try:
            return np.array([float(label or "nan") for label in labels])[codes]
        except ValueError:
            raise FormulaError(
                f"The filter uses {quoted(column)} as a number, but it is text. "
                f"Compare it with text in quotes, such as {quoted(labels[-1])}."
            ) from None
