"""The functions of one number, such as `log`, each with its derivative and its inverse."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ordinate.design.functions.kinds import Inverse, Rate, Scope, State, Transform, Value, rounded
from ordinate.formula.functions import Check, Function, Misuse, Option
from ordinate.formula.nodes import Call, Chain, Constant


class Rule(NamedTuple):
    value: Callable[[Any], Any]
    derivative: Callable[[Any], Any]
    inverse: Inverse | None = None
    log_base: float | None = None


ELEMENTWISE = {
    "log": Rule(np.log, lambda x: 1 / x, np.exp, math.e),
    "log1p": Rule(np.log1p, lambda x: 1 / (1 + x), np.expm1),
    "log2": Rule(np.log2, lambda x: 1 / (x * math.log(2)), np.exp2, 2.0),
    "log10": Rule(np.log10, lambda x: 1 / (x * math.log(10)), lambda v: 10.0**v, 10.0),
    "exp": Rule(np.exp, np.exp, lambda v: np.log(np.maximum(v, 0))),
    "sqrt": Rule(np.sqrt, lambda x: 0.5 / np.sqrt(x), lambda v: np.maximum(v, 0) ** 2),
    "abs": Rule(np.abs, np.sign),
    "sin": Rule(np.sin, np.cos),
    "cos": Rule(np.cos, lambda x: -np.sin(x)),
    "asinh": Rule(np.arcsinh, lambda x: 1 / np.hypot(1, x), np.sinh),
}


class Elementwise(Transform):
    @property
    def rule(self) -> Rule:
        return ELEMENTWISE[self.function]

    def value(self, scope: Scope) -> Value:
        return np.asarray(self.rule.value(rounded(scope.value(self.argument))))

    def derivative(self, scope: Scope, rate: Rate) -> Any:
        inner = rate(self.argument)
        slope = self.rule.derivative(scope.numbers(self.argument)) * inner
        return np.where(inner != 0, slope / math.log(self.option("base") or math.e), 0)

    def inverse(self, state: State) -> Inverse | None:
        return self.rule.inverse


class Log(Elementwise):
    takes: ClassVar = {"base": Option()}

    @classmethod
    def of(cls, name: str, call: Call, check: Check) -> Function:
        """A base that is no constant makes it a ratio of two logarithms."""
        base = cls.given_options(name, call).get("base")
        log = cls(name, (check(call.arguments[0]),), span=call.span)
        if base is None:
            return log
        if not isinstance(base := check(base), Constant):
            return AsIs("I", (Chain(log, (("/", cls(name, (base,))),)),), span=call.span)
        if base.value in (0, 1, math.inf):
            raise Misuse(base, "The base must be a positive number other than 1.")
        if base.value in (2, 10):
            return Elementwise(f"log{base.value:g}", log.arguments, span=call.span)
        return log.with_options({"base": base})

    def value(self, scope: Scope) -> Value:
        base, natural = self.option("base"), rounded(super().value(scope))
        return np.asarray(natural / math.log(base)) if base else natural

    def inverse(self, state: State) -> Inverse:
        return (lambda v: base**v) if (base := self.option("base")) else np.exp


class AsIs(Transform):
    """`I(x)`."""

    def value(self, scope: Scope) -> Value:
        return scope.value(self.argument)

    def derivative(self, scope: Scope, rate: Rate) -> Any:
        return rate(self.argument)

    def inverse(self, state: State) -> Inverse:
        return np.asarray


class Offset(AsIs):
    stands_alone = is_offset = True


class Negative(Transform):
    def value(self, scope: Scope) -> Value:
        return -scope.value(self.argument)

    def derivative(self, scope: Scope, rate: Rate) -> Any:
        return -rate(self.argument)

    def inverse(self, state: State) -> Inverse:
        return np.negative
