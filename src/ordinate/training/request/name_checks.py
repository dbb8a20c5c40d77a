"""Checks that the reference levels and bounded terms that the user named are in the model."""

from ordinate.design.layout import Layout
from ordinate.errors import FormulaError
from ordinate.estimators.penalised.bounds import bounded_names
from ordinate.options import Bounds
from ordinate.text import listed, quoted, suggestion


def check_names(layout: Layout, bounds: Bounds) -> None:
    for factor, column, label in layout.absent_references():
        levels = layout.levels[column]
        hint = suggestion(label, levels) or f"Its levels are {listed(map(quoted, levels), 8)}."
        raise FormulaError(
            f"{factor.source}: {quoted(column)} has no level {quoted(label)} in the rows used. {hint}"
        )
    for name in _absent_bounds(layout, bounds):
        hint = suggestion(name, bounded_names(layout))
        raise FormulaError(f"There is a bound on {quoted(name)}, but no such term. {hint}".strip())


def absence_notes(layout: Layout, bounds: Bounds) -> list[str]:
    """A group or a fold may lack a level that the whole table has, and is fitted all the same."""
    notes = []
    for _, column, label in () if layout.all_levels else layout.absent_references():
        first = quoted(layout.levels[column][0])
        notes.append(f"These rows lack the level {quoted(label)} of {column}, so its reference is {first}.")
    for name in _absent_bounds(layout, bounds):
        notes.append(f"These rows give no coefficient {quoted(name)}, so its bound does not apply.")
    return notes


def _absent_bounds(layout: Layout, bounds: Bounds) -> list[str]:
    known = set(bounded_names(layout)) if bounds else ()
    return [name for name in bounds if name not in known]
