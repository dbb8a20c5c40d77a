"""The functions that test a value, or choose among several."""

from functools import reduce
from typing import Any

import numpy as np

from ordinate.design.functions.kinds import Rate, Scope, Transform, Value, rounded
from ordinate.formula.functions import Check, Function, Misuse
from ordinate.formula.literals import literal
from ordinate.formula.nodes import Call, columns_in


class Missing(Transform):
    takes_name = True
    reads = "label"
    is_standardised = False

    def value(self, scope: Scope) -> Value:
        return scope.batch.missing(columns_in(self)[0]).astype(np.float64)


class Not(Transform):
    def value(self, scope: Scope) -> Value:
        x = rounded(scope.value(self.argument))
        return np.where(np.isnan(x), np.nan, x == 0)


class IfElse(Transform):
    @classmethod
    def of(cls, name: str, call: Call, check: Check) -> Function:
        arguments, named = list(call.arguments), dict(call.options)
        arguments += [named.pop(each) for each in ("test", "yes", "no")[len(arguments) :] if each in named]
        if named or len(arguments) != 3:
            raise Misuse(call, "Write ifelse(test, yes, no).")
        if any(isinstance(literal(argument), str) for argument in arguments):
            message = "ifelse() chooses between numbers. For two groups, the term is I(test), as in I(x > 5)."
            raise Misuse(call, message)
        return cls(name, tuple(map(check, arguments)), span=call.span)

    def value(self, scope: Scope) -> Value:
        test, yes, no = (rounded(scope.value(argument)) for argument in self.arguments)
        return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))

    def derivative(self, scope: Scope, rate: Rate) -> Any:
        test, yes, no = self.arguments
        return np.where(scope.numbers(test) != 0, rate(yes), rate(no))


class Extreme(Transform):
    """`pmin` and `pmax`."""

    @classmethod
    def of(cls, name: str, call: Call, check: Check) -> Function:
        if call.options or len(call.arguments) < 2:
            raise Misuse(call, f"Write {name}(x, z), with two or more values and no options.")
        return cls(name, tuple(map(check, call.arguments)), span=call.span)

    @property
    def is_least(self) -> bool:
        return self.function == "pmin"

    def value(self, scope: Scope) -> Value:
        values = (rounded(scope.value(argument)) for argument in self.arguments)
        return np.asarray(reduce(np.minimum if self.is_least else np.maximum, values))

    def derivative(self, scope: Scope, rate: Rate) -> Any:
        values = list(map(scope.numbers, self.arguments))
        chosen = np.argmin(values, 0) if self.is_least else np.argmax(values, 0)
        return np.choose(chosen, list(map(rate, self.arguments)))
