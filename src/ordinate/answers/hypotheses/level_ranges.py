"""Reads a range of a category's levels, such as `since[-5:-2]`, as the coefficients in it."""

import math
import re
from collections.abc import Sequence

from ordinate.design.design import MISSING_LEVEL
from ordinate.design.layout import Layout
from ordinate.errors import FormulaError
from ordinate.text import near_or_known, quoted


def ranges_in(layout: Layout, text: str) -> dict[str, list[str]]:
    """Each range as the text spells it, with its coefficients. A reference level has none, and is zero."""
    found: dict[str, list[str]] = {}
    if not re.search(r"\[[^\]]*:", text):
        return found
    for (before, after, column), names in _by_level(layout).items():
        pattern = rf"(?<![\w.:]){re.escape(before)}\[([^\[\]]*:[^\[\]]*)\]{re.escape(after)}(?![\w.\[:])"
        levels = [level for level in layout.levels[column] if level != MISSING_LEVEL]
        for match in re.finditer(pattern, text):
            if match[1] not in levels:
                within = _between(levels, match[1], column, layout.design.kinds.get(column) == "number")
                found[match[0]] = [names[level] for level in within if level in names]
                if not found[match[0]]:
                    raise FormulaError(
                        f"{quoted(match[0])} holds no coefficient. The levels of {column} run from "
                        f"{levels[0]} to {levels[-1]}, and a reference level's coefficient is zero already."
                    )
    return found


def _by_level(layout: Layout) -> dict[tuple[str, str, str], dict[str, str]]:
    """The names that differ only in one category's level, by what stands before and after it.

    A category may go by its column, as `since` for `C(since)`.
    """
    design, found = layout.design, dict[tuple[str, str, str], dict[str, str]]()
    for (term, _, *cell), name in zip(layout.keys, layout.names):
        factors = [factor for factor in design.formula.terms[term] if design.category(factor)] if cell else []
        short = name
        for factor in factors:
            short = short.replace(f"{factor.label}[", f"{design.category(factor)}[")
        for factor, level in zip(factors, cell):
            column = str(design.category(factor))
            for spelling, label in ((name, factor.label), (short, column)):
                before, _, after = spelling.partition(f"{label}[{level}]")
                found.setdefault((before + label, after, column), {})[level] = name
    return found


def _between(levels: Sequence[str], span: str, column: str, by_value: bool) -> Sequence[str]:
    """Both ends count, and either may be left open. Those of a number need not be levels."""
    cuts = [(span[: at.start()].strip(), span[at.end() :].strip()) for at in re.finditer(":", span)]
    low, high = next((ends for ends in cuts if set(ends) <= {"", *levels}), cuts[0])
    if by_value:
        try:
            least, most = float(low or -math.inf), float(high or math.inf)
        except ValueError:
            raise FormulaError(
                f"The range {quoted(span)} of {column} needs two numbers, as in 1:3."
            ) from None
        return [level for level in levels if least <= float(level) <= most]
    for end in (low, high):
        if end and end not in levels:
            raise FormulaError(f"{quoted(column)} has no level {quoted(end)}. {near_or_known(end, levels)}")
    return levels[levels.index(low or levels[0]) : levels.index(high or levels[-1]) + 1]
