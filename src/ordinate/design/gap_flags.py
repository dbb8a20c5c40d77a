"""The missing() terms that go with imputation: one for each filled column that has had a gap."""

from collections.abc import Collection
from dataclasses import replace

from ordinate.design.design import Design
from ordinate.design.function_table import FUNCTIONS
from ordinate.formula.nodes import written
from ordinate.formula.terms import Term, parse_term


def flags_of(design: Design) -> dict[str, Term]:
    """The term of each column that is filled with a number, whether or not the design has it."""
    filled = [column for column in design.ranged if column in design.imputed]
    filled += [column for column in design.imputed if design.kinds[column] == "boolean"]
    return {column: parse_term([f"missing({written(column)})"], FUNCTIONS) for column in filled}


def flagged(design: Design) -> list[str]:
    terms = set(design.formula.terms)
    return [column for column, flag in flags_of(design).items() if flag in terms]


def with_flags(design: Design, columns: Collection[str]) -> Design:
    """With these columns' flags too. Those that end the terms stay in the order of their columns."""
    flags, terms = flags_of(design), list(design.formula.terms)
    if not (added := {flags[column] for column in columns}.difference(terms)):
        return design
    while terms and terms[-1] in flags.values():
        added.add(terms.pop())
    terms += [flag for flag in flags.values() if flag in added]
    return replace(design, formula=replace(design.formula, terms=tuple(terms)))
