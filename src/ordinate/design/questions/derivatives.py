"""The derivative of a factor with respect to one column, by the chain rule."""

from typing import Any

import numpy as np

from ordinate.design.bases.bumps import Joint, bumps_of
from ordinate.design.bases.hats import HatEntries, Hats
from ordinate.design.design import Design
from ordinate.design.expressions import Evaluator
from ordinate.design.functions.kinds import Basis, Discrete, Transform, Value, rounded
from ordinate.formula.functions import Function
from ordinate.formula.nodes import Chain, Name, Node, columns_in, walk
from ordinate.tables.batch import Batch

_DIFFERENTIABLE = ("+", "-", "*", "/", "^")


def has_step(node: Node, column: str) -> bool:
    """Whether the expression may jump as the column changes."""
    for inner in walk(node):
        is_test = isinstance(inner, Chain) and any(sign not in _DIFFERENTIABLE for sign, _ in inner.rest)
        if (isinstance(inner, Discrete) or is_test) and column in columns_in(inner):
            return True
    return False


class Differentiator(Evaluator):
    """Gives one factor's derivative in place of its value. An offset that is not that factor is zero."""

    def __init__(self, design: Design, batch: Batch, factor: Node, column: str) -> None:
        super().__init__(design, batch)
        self.factor, self.variable = factor, column

    def hats(self, call: Function, hats: Hats) -> HatEntries:
        if call != self.factor:
            return super().hats(call, hats)
        inner, x = self._rate(call.argument), self.numbers(call.argument)
        return [(which, rise * inner) for which, rise in hats.slopes(x)]

    def columns(self, node: Node) -> list[Value]:
        zeros = np.zeros(self.batch.count)
        if node != self.factor:
            return [zeros] if isinstance(node, Function) and node.is_offset else super().columns(node)
        if isinstance(node, Joint):
            columns, rates = (list(map(each, node.arguments)) for each in (self.coordinate, self._rate))
            return [bumps_of(self.state(node)).derivatives(columns, rates)]
        if not isinstance(node, Basis):
            return [zeros + self._rate(node)]
        inner = self._rate(node.argument)
        return [rate * inner for rate in node.derivatives(self.numbers(node.argument), self.state(node))]

    def _rate(self, node: Node) -> Any:
        """d node / d column, by forward-mode differentiation. Comparisons are flat."""
        if self.variable not in columns_in(node):
            return 0.0
        if isinstance(node, Name):
            return 1.0
        if isinstance(node, Transform):
            return node.derivative(self, self._rate)
        assert isinstance(node, Chain)
        *earlier, (sign, operand) = node.rest
        if sign not in (*_DIFFERENTIABLE, "%%"):
            return 0.0
        if sign in ("+", "-"):  # in a loop, since a sum may be very long
            signed = (self._rate(x) if s == "+" else -self._rate(x) for s, x in node.rest)
            return self._rate(node.first) + sum(signed)
        left = Chain(node.first, tuple(earlier)) if earlier else node.first
        a, b = rounded(self.value(left)), rounded(self.value(operand))
        of_a, of_b = self._rate(left), self._rate(operand)
        if sign == "*":
            return of_a * b + a * of_b
        if sign == "/":
            return (of_a - a / b * of_b) / b
        if sign == "%%":
            return of_a - np.floor(a / b) * of_b
        through_base = np.where(of_a * b != 0, b * a ** (b - 1) * of_a, 0)
        return through_base + np.where(of_b != 0, a**b * np.log(a) * of_b, 0)
