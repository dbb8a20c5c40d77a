"""Finds among a layout's columns the reference levels and bounded terms that the user named."""

import numpy as np

from ordinate.design.layout import Layout
from ordinate.errors import FormulaError
from ordinate.formula.terms import term_label
from ordinate.kernels.pair import Floats
from ordinate.model.record import Bounds
from ordinate.text import listed, quoted, suggestion
from ordinate.training.request import EVERY_TERM


def check_names(layout: Layout, bounds: Bounds) -> None:
    for factor, column, label in layout.absent_references():
        levels = layout.levels[column]
        hint = suggestion(label, levels) or f"Its levels are {listed(map(quoted, levels), 8)}."
        raise FormulaError(
            f"{factor.source}: {quoted(column)} has no level {quoted(label)} in the rows used. {hint}"
        )
    for name in _absent_bounds(layout, bounds):
        hint = suggestion(name, [*_terms(layout), *layout.names])
        raise FormulaError(f"There is a bound on {quoted(name)}, but no such term. {hint}".strip())


def absence_notes(layout: Layout, bounds: Bounds) -> list[str]:
    """A group or a fold may lack a level that the whole table has, and is fitted all the same."""
    references = [
        f"These rows lack the level {quoted(label)} of {column}, so its reference is {quoted(layout.levels[column][0])}."
        for _, column, label in layout.absent_references()
        if not layout.all_levels
    ]
    return references + [
        f"These rows give no coefficient {quoted(name)}, so its bound does not apply."
        for name in _absent_bounds(layout, bounds)
    ]


def limits_of(layout: Layout, bounds: Bounds) -> tuple[Floats, Floats]:
    """A bound may name one coefficient, or a term and so all of its columns."""
    lower, upper = np.full(len(layout.keys), -np.inf), np.full(len(layout.keys), np.inf)
    terms = _terms(layout)
    for name in sorted(bounds, key=lambda name: (name != EVERY_TERM, name not in terms)):
        if name in layout.names:
            chosen = np.arange(len(lower)) == layout.names.index(name)
        elif name in terms or name == EVERY_TERM:
            chosen = layout.terms == terms[name] if name in terms else layout.terms >= 0
        else:
            continue
        low, high = bounds[name]
        lower[chosen], upper[chosen] = -np.inf if low is None else low, np.inf if high is None else high
    return lower, upper


def _terms(layout: Layout) -> dict[str, int]:
    return {term_label(term): index for index, term in enumerate(layout.design.formula.terms)}


def _absent_bounds(layout: Layout, bounds: Bounds) -> list[str]:
    known = {EVERY_TERM, *_terms(layout), *layout.names} if bounds else ()
    return [name for name in bounds if name not in known]
