"""Undoes the transform on a formula's left side, where it has a plain inverse."""

import numpy as np

from ordinate.design.design import Design
from ordinate.design.functions.kinds import Inverse, Transform
from ordinate.formula.nodes import Chain, Constant, Name, Node
from ordinate.kernels.pair import Floats

InverseStep = Transform | tuple[str, float]  # a function to invert, or an operator to apply with its constant
_OPPOSITES = {"+": "-", "-": "+", "*": "/", "/": "*"}
_OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}


def steps_back(design: Design, node: Node | None = None) -> list[InverseStep]:
    """From the left side to its column, outermost first. Empty for a bare column, or if not one-to-one."""
    node, steps = node or design.formula.responses[0].node, list[InverseStep]()
    while not isinstance(node, Name):
        if isinstance(node, Transform) and node.inverse(design.state_of(node)):
            steps.append(node)
            node = node.argument
            continue
        if not isinstance(node, Chain):
            return []
        rest, node = node.rest, node.first
        if isinstance(node, Constant) and len(rest) == 1 and rest[0][0] in "+*":
            node, rest = rest[0][1], ((rest[0][0], node),)
        for sign, operand in reversed(rest):
            if not (isinstance(operand, Constant) and isinstance(c := operand.value, float)):
                return []
            if sign == "^" and not c.is_integer():
                steps.append((sign, 1 / c))
            elif sign in _OPPOSITES and (c != 0 or sign in "+-"):
                steps.append((_OPPOSITES[sign], c))
            else:
                return []
    return steps


def inverse_of(design: Design, node: Node | None = None) -> Inverse | None:
    """Of the left side, or of another expression."""
    if not (steps := steps_back(design, node)):
        return None

    @np.errstate(all="ignore")
    def undo(values: Floats) -> Floats:
        for step in steps:
            if isinstance(step, tuple):
                sign, c = step
                values = np.maximum(values, 0) ** c if sign == "^" else _OPERATIONS[sign](values, c)
            elif inverse := step.inverse(design.state_of(step)):
                values = inverse(values)
        return values

    return undo
