"""The derivative of a factor with respect to one column, by the chain rule."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ordinate.design.design import Design
from ordinate.design.expressions import Evaluator, Value, rounded, spline_of
from ordinate.design.hats import Hats, Touched
from ordinate.formula.functions import BASES, CALENDAR, CHOICES, option
from ordinate.formula.nodes import Call, Chain, Name, Node, canonical, columns_in, walk
from ordinate.kernels.pair import Floats
from ordinate.tables.batch import Batch

RATES: dict[str, Callable[[Any], Any]] = {
    "log": lambda x: 1 / x,
    "log1p": lambda x: 1 / (1 + x),
    "log2": lambda x: 1 / (x * math.log(2)),
    "log10": lambda x: 1 / (x * math.log(10)),
    "exp": np.exp,
    "sqrt": lambda x: 0.5 / np.sqrt(x),
    "abs": np.sign,
    "sin": np.cos,
    "cos": lambda x: -np.sin(x),
    "asinh": lambda x: 1 / np.hypot(1, x),
}
_SMOOTH_SIGNS = ("+", "-", "*", "/", "^")


def has_step(node: Node, column: str) -> bool:
    """Whether the expression may jump as the column changes."""
    for inner in walk(node):
        is_step = isinstance(inner, Call) and inner.function in ("cut", *CALENDAR)
        is_test = isinstance(inner, Chain) and any(sign not in _SMOOTH_SIGNS for sign, _ in inner.rest)
        if (is_step or is_test) and column in columns_in(inner):
            return True
    return False


class Differentiator(Evaluator):
    """Gives one factor's derivative in place of its value. An offset that is not that factor is zero."""

    def __init__(self, design: Design, batch: Batch, factor: Node, column: str) -> None:
        super().__init__(design, batch)
        self.factor, self.variable = factor, column

    def hats(self, call: Call, hats: Hats) -> Touched:
        if call != self.factor:
            return super().hats(call, hats)
        inner, x = self._rate(call.arguments[0]), rounded(self.column(call.arguments[0]))
        return [(which, rise * inner) for which, rise in hats.slopes(x)]

    def columns(self, node: Node) -> list[Value]:
        zeros = np.zeros(self.batch.count)
        if node != self.factor:
            return [zeros] if isinstance(node, Call) and node.function == "offset" else super().columns(node)
        if not (isinstance(node, Call) and node.function in BASES):
            return [zeros + self._rate(node)]
        inner = self._rate(node.arguments[0])
        return [rate * inner for rate in self._basis_rates(node, rounded(self.column(node.arguments[0])))]

    def _basis_rates(self, call: Call, x: Floats) -> list[Floats]:
        if call.function != "poly":
            return spline_of(call, self.design).derivative()(x)
        degree = int(option(call, "degree"))
        if option(call, "raw"):
            return [k * x ** (k - 1) for k in range(1, degree + 1)]
        state = self.design.state[canonical(call)]
        centres, norms = state[:degree], state[degree:]
        values: list[Any] = [1 / norms[0], *map(rounded, super().columns(call))]
        rates = [np.zeros(len(x))] * 2
        for k in range(degree):  # the derivative of the three-term recurrence
            rates.append((values[k] + (x - centres[k]) * rates[-1] - norms[k] * rates[-2]) / norms[k + 1])
        return rates[2:]

    def _rate(self, node: Node) -> Any:
        if self.variable not in columns_in(node):
            return 0.0
        if isinstance(node, Name):
            return 1.0
        if isinstance(node, Call):
            return self._call_rate(node)
        assert isinstance(node, Chain)
        *earlier, (sign, operand) = node.rest
        if sign not in (*_SMOOTH_SIGNS, "%%"):
            return 0.0
        if sign in ("+", "-"):  # in a loop, since a sum may be very long
            return self._rate(node.first) + sum(
                self._rate(x) if s == "+" else -self._rate(x) for s, x in node.rest
            )
        left = Chain(node.first, tuple(earlier)) if earlier else node.first
        a, b = rounded(self._value(left)), rounded(self._value(operand))
        of_a, of_b = self._rate(left), self._rate(operand)
        if sign == "*":
            return of_a * b + a * of_b
        if sign == "/":
            return (of_a - a / b * of_b) / b
        if sign == "%%":
            return of_a - np.floor(a / b) * of_b
        return np.where(of_a * b != 0, b * a ** (b - 1) * of_a, 0) + np.where(
            of_b != 0, a**b * np.log(a) * of_b, 0
        )

    def _call_rate(self, call: Call) -> Any:
        if call.function in ("missing", "!", *CALENDAR):
            return 0.0
        values = [rounded(self.column(argument)) for argument in call.arguments]
        rates = [self._rate(argument) for argument in call.arguments]
        if call.function == "ifelse":
            return np.where(values[0] != 0, rates[1], rates[2])
        if call.function in CHOICES:
            return np.choose(np.argmin(values, 0) if call.function == "pmin" else np.argmax(values, 0), rates)
        if call.function in RATES:
            base = option(call, "base") or math.e
            return np.where(rates[0] != 0, RATES[call.function](values[0]) * rates[0] / math.log(base), 0)
        if call.function in ("scale", "center"):
            return rates[0] / self.design.state[canonical(call)][1]
        return -rates[0] if call.function == "-" else rates[0]
