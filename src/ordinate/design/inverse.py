"""Undoes the transform on a formula's left side, where it has a plain inverse."""

from collections.abc import Callable

import numpy as np

from ordinate.design.design import Design
from ordinate.formula.functions import option
from ordinate.formula.nodes import Call, Chain, Constant, Name, Node, canonical
from ordinate.kernels.pair import Floats

Step = Callable[[Floats], Floats]

_INVERSES: dict[str, Step] = {
    "log": np.exp,
    "log1p": np.expm1,
    "log2": np.exp2,
    "log10": lambda v: 10.0**v,
    "exp": lambda v: np.log(np.maximum(v, 0)),
    "sqrt": lambda v: np.maximum(v, 0) ** 2,
    "asinh": np.sinh,
    "-": np.negative,
    "I": np.asarray,
}


def inverse_of(design: Design) -> Step | None:
    """A function from the left side back to its column. None for a bare column, or if not one-to-one."""
    node = design.formula.responses[0].node
    steps = None if isinstance(node, Name) else _steps(node, design)
    if steps is None:
        return None

    @np.errstate(all="ignore")
    def undo(values: Floats) -> Floats:
        for step in steps:
            values = step(values)
        return values

    return undo


def _steps(node: Node, design: Design) -> list[Step] | None:
    if isinstance(node, Name):
        return []
    own: list[Step | None] = [None]
    inner = node
    if isinstance(node, Call):
        inner = node.arguments[0]
        own = [_INVERSES.get(node.function)]
        if base := option(node, "base"):
            own = [lambda v: base**v]
        if node.function in ("scale", "center"):
            mean, deviation = design.state[canonical(node)]
            own = [lambda v: v * deviation + mean]
    elif isinstance(node, Chain):
        inner, rest = node.first, node.rest
        if isinstance(inner, Constant) and len(rest) == 1 and rest[0][0] in "+*":
            inner, rest = rest[0][1], ((rest[0][0], inner),)
        own = [_undone(sign, operand) for sign, operand in reversed(rest)]
    below = None if None in own else _steps(inner, design)
    return None if below is None else [*filter(None, own), *below]


def _undone(sign: str, operand: Node) -> Step | None:
    if not isinstance(operand, Constant) or isinstance(operand.value, str):
        return None
    c = operand.value
    if c == 0 and sign not in "+-":
        return None
    if sign == "^":
        return None if c.is_integer() else lambda v: np.maximum(v, 0) ** (1 / c)
    steps: dict[str, Step] = {
        "+": lambda v: v - c,
        "-": lambda v: v + c,
        "*": lambda v: v / c,
        "/": lambda v: v * c,
    }
    return steps.get(sign)
