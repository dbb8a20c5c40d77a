"""A change in a logged response, as the percentage by which the response itself changes."""

import math

from ordinate.design.design import Design
from ordinate.design.functions.elementwise import Elementwise
from ordinate.formula.nodes import Name
from ordinate.text import number


def log_base(design: Design) -> float | None:
    """None unless the formula's left side is the logarithm of a column."""
    node = design.formula.responses[0].node
    if isinstance(node, Elementwise) and isinstance(node.argument, Name) and not node.options:
        return node.rule.log_base
    return None


def percentage(change: float, base: float) -> float:
    return 100 * math.expm1(min(change * math.log(base), 700))


def as_size(design: Design, deviation: float | None) -> str:
    """A typical move either way: a percentage for a logged response, or else in the response's units."""
    base = log_base(design)
    if deviation is None or math.isnan(deviation) or base is None:
        return number(deviation, 3)
    return f"{number(percentage(deviation, base), 2)}%"
