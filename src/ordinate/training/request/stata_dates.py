"""Stata counts a date in its own unit from 1960, so a number that is meant for one would be misread."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from ordinate.design.functions.calendar import DatePart
from ordinate.errors import FormulaError
from ordinate.formula.functions import Categorical
from ordinate.formula.literals import items, literal
from ordinate.formula.nodes import Chain, Name, Node, children, columns_in, walk
from ordinate.formula.parser import COMPARISONS
from ordinate.tables.sources.typed.date_formats import of_stata
from ordinate.text import quoted


def check_comparisons(roots: Sequence[Node], displays: Mapping[str, str]) -> None:
    """Refuse a bare number beside one of these columns, which are given with their display formats."""
    for node in filter(_is_comparison, (node for root in roots for node in walk(root))):
        for side, other in zip(children(node), children(node)[::-1]):
            if not (isinstance(side, Name) and side.name in displays) or columns_in(other):
                continue
            values = list(items(literal(other)))
            if any(isinstance(value, str) for value in values):
                continue
            advice, convert = 'Write a date in quotes, such as "1990-01-01".', of_stata(displays[side.name])
            if (
                convert
                and values
                and (day := convert(pl.Series(values, dtype=pl.Float64)).cast(pl.String)[0])
            ):
                advice = f'For Stata\'s {values[0]:.15g}, write "{day}" with its quotes.'
            raise FormulaError(
                f"{quoted(side.name)} is a date ({displays[side.name]} in Stata), "
                f"so it cannot be compared with a bare number. {advice}"
            )


def unit_notes(roots: Sequence[Node], displays: Mapping[str, str]) -> list[str]:
    """For the weeks, months, quarters and halves that are used as numbers."""
    periods = {"w": "weeks", "m": "months", "q": "quarters", "h": "half-years"}
    return [
        f"{quoted(column)} is a date, so as a number it counts days since 1970, not Stata's {unit}. "
        "A slope is for one day."
        for column in dict.fromkeys(column for root in roots for column in _as_numbers(root))
        if column in displays and (unit := periods.get(displays[column].lstrip("%-t")[:1]))
    ]


def _is_comparison(node: Node) -> bool:
    return isinstance(node, Chain) and node.rest[0][0] in (*COMPARISONS, "%in%")


def _as_numbers(node: Node) -> Iterator[str]:
    if isinstance(node, Name):
        yield node.name
    takes_dates = isinstance(node, DatePart | Categorical) or _is_comparison(node)
    for child in children(node):
        if not (takes_dates and isinstance(child, Name)):
            yield from _as_numbers(child)
