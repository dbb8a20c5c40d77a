"""The values that an option, or the right side of %in%, may spell out."""

import math
from typing import Any

from ordinate.formula.nodes import CONSTANTS, Call, Chain, Constant, Name, Node

_LONGEST_SEQUENCE = 10_000


def literal(node: Node) -> Any:
    """A number, a text, a tuple of either, or None. No column can stand here, so `T` is always true."""
    if isinstance(node, Constant):
        return node.value
    if isinstance(node, Name):
        return CONSTANTS.get(node.name)
    if isinstance(node, Chain) and [sign for sign, _ in node.rest] == [":"]:
        return _sequence(literal(node.first), literal(node.rest[0][1]))
    if not isinstance(node, Call):
        return None
    values = [literal(argument) for argument in node.arguments]
    if node.function == "seq" and [name for name, _ in node.options] in ([], ["by"]):
        values += [literal(value) for _, value in node.options]
        return _sequence(*values) if len(values) in (2, 3) else None
    if node.options or None in values:
        return None
    if node.function == "c":
        return tuple(item for value in values for item in items(value))
    return -values[0] if node.function == "-" and isinstance(values[0], float) else None


def node_of(value: Any) -> Node:
    """The inverse of `literal`."""
    return Call("c", tuple(map(Constant, value))) if isinstance(value, tuple) else Constant(value)


def items(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def are_numbers(value: Any) -> bool:
    return all(isinstance(item, float) for item in items(value))


def _sequence(start: Any, end: Any, step: Any = 1.0) -> tuple[float, ...] | None:
    """As R's `seq`, which forgives a rounding in the last step."""
    if not all(isinstance(x, float) and math.isfinite(x) for x in (start, end, step)) or step <= 0:
        return None
    steps = (end - start) / step + 1e-10
    if not 0 <= steps < _LONGEST_SEQUENCE:
        return None
    return tuple(min(start + i * step, end) for i in range(int(steps) + 1))
