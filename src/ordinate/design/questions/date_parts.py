"""A model seen with `month(d)` and the like as columns of their own.

A question or a picture can then vary the month while the weekday and the trend stay as they are,
which no real date can do.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np
import polars as pl

from ordinate.design.bases.smooth import Smooth
from ordinate.design.design import Design
from ordinate.design.expressions import Evaluator
from ordinate.design.functions.calendar import DatePart, whole_years
from ordinate.formula.nodes import Call, Chain, Name, Node, canonical, columns_in, walk
from ordinate.formula.terms import Factor, Grouping, term_columns
from ordinate.tables.batch import Batch
from ordinate.tables.columns.column_type import ColumnType
from ordinate.text import listed, quoted

G = TypeVar("G", bound=Grouping)


def parts_in(design: Design) -> dict[str, DatePart]:
    """The calendar calls among the terms, offsets and groupings, by name."""
    grouped = (factor for grouping in design.formula.groupings for factor in grouping.factors)
    factors = (*design.all_factors, *design.formula.offsets, *grouped)
    nodes = (node for factor in factors for node in walk(factor.node))
    return {node.label: node for node in nodes if isinstance(node, DatePart)}


def split(design: Design, named: Collection[str] = ()) -> Design:
    """The design with a column for each part. A date that is `named`, and no part of it, stays whole."""
    parts = parts_in(design)
    whole = set(named).difference(columns_in(*(call for name, call in parts.items() if name in named)))
    parts = {name: call for name, call in parts.items() if call.column not in whole}
    if not parts:
        return design
    names: dict[Node, Node] = {call: Name(name) for name, call in parts.items()}

    def renamed(node: Node) -> Node:
        if isinstance(node, Chain):
            return Chain(renamed(node.first), tuple((sign, renamed(x)) for sign, x in node.rest))
        if isinstance(node, Call):
            return names.get(node) or replace(node, arguments=tuple(map(renamed, node.arguments)))
        return node

    def factors(old: tuple[Factor, ...]) -> tuple[Factor, ...]:
        return tuple(replace(factor, node=renamed(factor.node)) for factor in old)

    def groupings(old: tuple[G, ...]) -> tuple[G, ...]:
        return tuple(
            replace(g, factors=factors(g.factors), slopes=tuple(map(factors, g.slopes))) for g in old
        )

    old = design.formula
    formula = replace(old, terms=tuple(map(factors, old.terms)), offsets=factors(old.offsets))
    learned = {canonical(renamed(call)): design.state[name] for name, call in design.learned_calls.items()}
    return replace(
        design,
        formula=replace(formula, absorbed=groupings(old.absorbed), pooled=groupings(old.pooled)),
        kinds={**design.kinds, **dict.fromkeys(parts, "number")},
        state={**design.state, **learned},
        parts=parts,
    )


def advice_on_parts(design: Design, column: str) -> str:
    """A sentence to add, if the column is a date that has parts."""
    names = [quoted(name) for name, call in parts_in(design).items() if call.column == column]
    return f" You can also ask about {listed(names)}." if names else ""


def only_in_parts(design: Design) -> set[str]:
    """The dates that the terms use as numbers through calendar functions alone."""
    return set(design.ranged).difference(split(design).ranged)


def covered(design: Design, ranges: Mapping[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
    """The ranges beyond which a prediction extrapolates. A cycle has none, and `year` covers whole years."""
    open_ended = term_columns(
        f for f in design.all_factors if not (isinstance(f.node, Smooth) and f.node.period)
    )
    found = {column: ends for column, ends in ranges.items() if column in open_ended}
    for column in only_in_parts(design) & found.keys():
        low, high = found.pop(column)
        if any(call.column == column and not call.period for call in parts_in(design).values()):
            found[column] = whole_years(low, high, design.zones.get(column))
    return found


def with_parts(design: Design, batch: Batch) -> Batch:
    """Real rows, with the columns that `split` gave the design."""
    if not design.parts:
        return batch
    evaluator = Evaluator(design, replace(batch, chosen=None))
    columns = [pl.Series(name, np.asarray(evaluator.column(call))) for name, call in design.parts.items()]
    types = {**batch.column_types, **dict.fromkeys(design.parts, ColumnType("number"))}
    return replace(batch, frame=batch.frame.with_columns(columns), column_types=types)
