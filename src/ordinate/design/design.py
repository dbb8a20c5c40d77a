"""A formula bound to the types of its columns and to what has been learned from them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeGuard

from ordinate.design.hats import Hats
from ordinate.design.intervals import Intervals
from ordinate.formula.functions import BASES, is_learned, is_part, knots_of, option, part_name
from ordinate.formula.literals import items, literal
from ordinate.formula.nodes import Call, Chain, Name, Node, canonical, children, columns_in, walk
from ordinate.formula.terms import Factor, Formula, Term
from ordinate.tables.columns.column_type import Kind, Need

MISSING_LEVEL = "(missing)"
SMOOTH_COLUMNS = 8
HAT_COLUMNS = 12  # of a cycle, or of one side of a pair
_BATCH_CELLS = 1 << 21


class Role(NamedTuple):
    """How a factor is encoded: as a category, as hats, or else as plain numbers."""

    factor: Factor
    category: str | None
    hats: Hats | None


@dataclass(frozen=True, eq=False)
class Design:
    formula: Formula
    kinds: Mapping[str, Kind]
    weights: Factor | None = None
    frequency: bool = False  # whether a weight counts repeats of a row, rather than its precision
    orders: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of ordered categories
    state: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # by canonical call
    fills: Mapping[str, float] | None = None  # None unless missing values are imputed
    zones: Mapping[str, str] = field(default_factory=dict)  # of the dates that have one
    singles: frozenset[str] = frozenset()  # the columns that came as 32-bit floats
    all_hats: bool = False  # whether even a plain smooth(x) is made of hats, as `--auto` makes it
    parts: Mapping[str, Call] = field(default_factory=dict)  # the columns that `date_parts.split` made
    target: str | None = None  # the column named in place of a formula; it is predicted in its own units

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(dict.fromkeys(factor for term in self.formula.terms for factor in term))

    @cached_property
    def predictors(self) -> list[str]:
        """The columns that a prediction needs."""
        columns = columns_in(*(factor.node for factor in (*self.factors, *self.formula.offsets)))
        return list(dict.fromkeys([*columns, *self.formula.absorbed_columns]))

    @cached_property
    def outcomes(self) -> list[str]:
        """The columns of the responses and the weights."""
        return columns_in(
            *(factor.node for factor in (*self.formula.responses, *filter(None, [self.weights])))
        )

    @cached_property
    def instrument_columns(self) -> list[str]:
        return columns_in(*(factor.node for term in self.formula.instruments for factor in term))

    @cached_property
    def imputed(self) -> list[str]:
        if self.fills is None:
            return []
        fixed = {
            *self.outcomes,
            *columns_in(*(offset.node for offset in self.formula.offsets)),
            *(() if self.formula.pools else self.formula.absorbed_columns),
        }
        return [column for column in self.predictors if column not in fixed]

    @cached_property
    def ranged(self) -> list[str]:
        """The columns whose training range is kept."""
        numeric = columns_in(*(f.node for f in self.factors if f.bare.function not in ("C", "missing")))
        numeric = list(dict.fromkeys([*numeric, *columns_in(*self.derived.values())]))
        return [column for column in numeric if self.kinds[column] in ("number", "date")]

    @cached_property
    def learned_calls(self) -> dict[str, Call]:
        others = (*self.formula.responses, *self.formula.offsets, *filter(None, [self.weights]))
        nodes = (node for factor in (*self.factors, *others) for node in walk(self._learner(factor)))
        return {canonical(node): node for node in nodes if isinstance(node, Call) and is_learned(node)}

    def _learner(self, factor: Factor) -> Node:
        """A side that is a category has no knots."""
        return factor.bare.node if factor.function == "side" and self.category(factor) else factor.node

    def is_hats(self, node: Node) -> TypeGuard[Call]:
        """Whether this numeric factor is made of hats. A smooth that is not is a cubic spline."""
        if not isinstance(node, Call) or node.function not in ("smooth", "side"):
            return False
        return node.function == "side" or self.all_hats or bool(option(node, "period"))

    def hats(self, call: Call) -> Hats:
        return Hats(self.state[canonical(call)], option(call, "period") or 0.0)

    @cached_property
    def roles(self) -> list[Role]:
        """One for each of `factors`, worked out once rather than for every batch."""
        found = []
        for factor in self.factors:
            category, node = self.category(factor), factor.node
            found.append(
                Role(factor, category, self.hats(node) if not category and self.is_hats(node) else None)
            )
        return found

    @cached_property
    def term_roles(self) -> list[tuple[list[int], list[int], list[int] | None]]:
        """For each term, its numbers and its categories as places in `roles`; with hats, the widths too."""
        places, found = {factor: place for place, factor in enumerate(self.factors)}, []
        for term in self.formula.terms:
            own = [places[factor] for factor in term]
            numeric = [place for place in own if not self.roles[place].category]
            has_hats = any(self.roles[place].hats for place in numeric)
            widths = [self.width(self.factors[place]) for place in numeric] if has_hats else None
            found.append((numeric, [place for place in own if place not in numeric], widths))
        return found

    @cached_property
    def derived(self) -> dict[str, Call]:
        """Each category that is computed, by its name: a `cut`, or the calendar call inside a `C`."""
        return dict(filter(None, map(_derivation, self.factors)))

    def intervals(self, cut: str) -> Intervals:
        return Intervals.of(self.derived[cut], self.state.get(cut))

    @property
    def has_intercept_column(self) -> bool:
        return self.formula.intercept and (self.formula.pools or not self.formula.absorbed)

    def category(self, factor: Factor) -> str | None:
        """The column whose levels this factor stands for, if it is a category; or its name in `derived`."""
        factor = factor.bare
        if derivation := _derivation(factor):
            return derivation[0]
        if isinstance(factor.node, Name):
            return factor.node.name if self.kinds[factor.node.name] == "text" else None
        return columns_in(factor.node)[0] if factor.function == "C" else None

    def width(self, factor: Factor) -> int:
        """How many columns a numeric factor gives."""
        call = factor.node
        if not isinstance(call, Call) or call.function not in BASES:
            return 1
        if call.function == "poly":
            return int(option(call, "degree"))
        if self.is_hats(factor.node):
            return len(self.state.get(canonical(call), ())) or int(option(call, "df") or HAT_COLUMNS)
        if call.function == "smooth":
            state = self.state.get(canonical(call))
            return len(state) + 2 if state else int(option(call, "df") or SMOOTH_COLUMNS)
        least = int(option(call, "degree")) if call.function == "bs" else 1
        return int(option(call, "df") or len(knots_of(call) or ()) + least)

    def numeric_width(self, term: Term) -> int:
        return math.prod(self.width(factor) for factor in term if not self.category(factor))

    @cached_property
    def entries(self) -> int:
        """How many numbers each row gives, counting a category as one and a row of hats as two."""
        return 1 + sum(
            math.prod(2 if self.is_hats(f.node) else self.width(f) for f in term if not self.category(f))
            for term in self.formula.terms
        )

    def batch_rows(self, many_groups: bool = False) -> int:
        """Enough rows that a batch's summary costs little beside them, and few enough to keep memory low."""
        cells, most = _BATCH_CELLS, 1 << 16
        if many_groups:
            cells, most = 4 * _BATCH_CELLS, 1 << 20
        elif self.formula.absorbed:  # with more rows, the sums of their levels outgrow the cache
            cells, most = 4 * _BATCH_CELLS, 1 << 18
        return max(1 << 10, min(most, cells // (self.entries + 1)))

    def with_instruments(self) -> Design:
        """What is gathered: the instruments are the last of the terms."""
        return self._with_terms(tuple(dict.fromkeys(self.formula.terms + self.formula.instruments)))

    def without_instruments(self) -> Design:
        """What predicts."""
        return self._with_terms(tuple(t for t in self.formula.terms if t not in self.formula.instruments))

    def _with_terms(self, terms: tuple[Term, ...]) -> Design:
        return replace(self, formula=replace(self.formula, terms=terms)) if self.formula.instruments else self

    def needs(self, outcomes: bool) -> dict[str, Need]:
        """Later tables are read with the types of training."""
        return {
            column: self.kinds[column] for column in (*self.predictors, *(self.outcomes if outcomes else ()))
        }


def _derivation(factor: Factor) -> tuple[str, Call] | None:
    call = factor.bare.node
    if not isinstance(call, Call):
        return None
    if call.function == "C" and is_part(inner := call.arguments[0]):
        return part_name(inner), inner
    return (canonical(call), call) if call.function == "cut" else None


def first_needs(formula: Formula, weights: Factor | None) -> dict[str, Need]:
    """What the formula asks of each column, before any type is known."""
    strength: dict[Need, int] = {"label": 0, "any": 1, "numeric": 2}
    needs: dict[str, Need] = {}

    def visit(node: Node, need: Need) -> None:
        if isinstance(node, Name):
            needs[node.name] = max(needs.get(node.name, need), need, key=strength.__getitem__)
            return
        inner: Need = "any" if is_part(node) else "numeric"
        if (isinstance(node, Call) and node.function in ("C", "missing")) or (
            isinstance(node, Chain)
            and any(isinstance(value, str) for child in children(node) for value in items(literal(child)))
        ):
            inner = "label"
        for child in children(node):
            visit(child, inner)

    for factor in (*formula.responses, *formula.offsets, *filter(None, [weights])):
        visit(factor.node, "numeric")
    for term in formula.terms:
        for factor in term:
            visit(factor.bare.node, "any")
    for column in formula.absorbed_columns:
        visit(Name(column), "label")
    return needs
