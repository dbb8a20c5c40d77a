"""Reads text about coefficients, such as `a + 2*b` or `a / b`, as a value and its gradient."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ordinate.design.functions.elementwise import ELEMENTWISE
from ordinate.errors import FormulaError
from ordinate.fitted.fit import Fit
from ordinate.formula.nodes import Call, Chain, Constant, Name, Node, error_at
from ordinate.formula.parser import parse_expression
from ordinate.formula.terms import term_label
from ordinate.kernels.pair import Floats
from ordinate.text import quoted, suggestion

TICKED = r"`(?:[^`]|``)+`"


@dataclass(frozen=True, eq=False)
class Tangent:
    """An expression near the estimates: gradient·θ + constant. A linear one is that everywhere."""

    gradient: Floats
    constant: float
    is_linear: bool = True
    divisors: tuple["Tangent", ...] = ()  # what it was divided by, at any depth


class CoefficientText:
    def __init__(self, fit: Fit) -> None:
        layout, self.theta = fit.layout, fit.solution.estimates.hi
        self.places = {name: place for place, name in enumerate(layout.names)}
        self.terms = {term_label(term): index for index, term in enumerate(fit.design.formula.terms)}
        self.references = {f"{factor.label}[{level}]" for factor, level in layout.references.items()}

    def parts(self, text: str, ranges: Iterable[str] = ()) -> list[str]:
        """What stands between commas, with each name in backticks."""
        return list(split(_with_ticks(text, [*self.places, *self.terms, *self.references, *ranges]), ","))

    def whole_term(self, text: str) -> int | None:
        """The term that the text names, unless that is also the name of one coefficient."""
        node = parse_expression(text)
        return self.terms.get(node.name) if isinstance(node, Name) and node.name not in self.places else None

    @np.errstate(all="ignore")
    def tangent(self, text: str) -> Tangent:
        return self._tangent(parse_expression(text), text)

    def _tangent(self, node: Node, text: str) -> Tangent:
        if isinstance(node, Name):
            return self._named(node.name)
        if isinstance(node, Constant) and not isinstance(node.value, str):
            return Tangent(np.zeros(len(self.theta)), node.value)
        if isinstance(node, Call) and node.function in ("-", *ELEMENTWISE) and len(node.arguments) == 1:
            x = self._tangent(node.arguments[0], text)
            if node.function == "-":
                return replace(x, gradient=-x.gradient, constant=-x.constant)
            at, rule = self._value(x), ELEMENTWISE[node.function]
            return replace(
                self._through(rule.value(at), rule.derivative(at) * x.gradient), divisors=x.divisors
            )
        if not isinstance(node, Chain) or node.rest[0][0] not in ("+", "-", "*", "/", "^"):
            problem = "This is neither a coefficient nor a sum, product or ratio of them."
            raise error_at(text, node.span, f"{problem} Spell a coefficient as the summary does.")
        result = self._tangent(node.first, text)
        for sign, operand in node.rest:
            other = self._tangent(operand, text)
            divisors = [other] if sign == "/" else [result] if sign == "^" and self._value(other) < 0 else []
            divisors += result.divisors + other.divisors
            result = replace(self._applied(sign, result, other), divisors=tuple(divisors))
        return result

    def _named(self, name: str) -> Tangent:
        gradient = np.zeros(len(self.theta))
        if name in self.places:
            gradient[self.places[name]] = 1
        elif name in self.terms:
            first = next((other for other in self.places if other.startswith(name)), name)
            raise FormulaError(
                f"{quoted(name)} is a whole term. Here, name one coefficient, such as {quoted(first)}."
            )
        elif not self._is_reference(name):
            hint = suggestion(name, list(self.places)) or "Spell it as the summary does."
            raise FormulaError(f"The model has no coefficient {quoted(name)}. {hint}")
        return Tangent(gradient, 0.0)

    def _is_reference(self, name: str) -> bool:
        """A reference level's coefficient is zero, and so is that of its cell in an interaction."""
        term = re.sub(r"\[[^\]]*\]", "", name)
        is_cell = term in self.terms and not self.references.isdisjoint(name.split(":"))
        return is_cell or name in self.references

    def _applied(self, sign: str, a: Tangent, b: Tangent) -> Tangent:
        """One step of forward-mode differentiation, for a + b, a − b, a·b, a / b or a^b."""
        if sign in ("+", "-"):
            side, is_linear = 1 if sign == "+" else -1, a.is_linear and b.is_linear
            return Tangent(a.gradient + side * b.gradient, a.constant + side * b.constant, is_linear)
        if sign == "*" and b.gradient.any() and not a.gradient.any():
            a, b = b, a
        if sign != "^" and b.is_linear and not b.gradient.any():
            factor = np.float64(b.constant) if sign == "*" else 1 / np.float64(b.constant)
            return Tangent(a.gradient * factor, a.constant * factor, a.is_linear)
        x, y = self._value(a), self._value(b)
        if sign == "*":
            return self._through(x * y, y * a.gradient + x * b.gradient)
        if sign == "/":
            return self._through(x / y, (a.gradient - x / y * b.gradient) / y)
        of_exponent = x**y * np.log(x) * b.gradient if b.gradient.any() else 0
        return self._through(x**y, y * x ** (y - 1) * a.gradient + of_exponent)

    def _value(self, tangent: Tangent) -> np.float64:
        return np.float64(tangent.gradient @ self.theta + tangent.constant)

    def _through(self, value: float, gradient: Floats) -> Tangent:
        return Tangent(gradient, float(value - gradient @ self.theta), not gradient.any())


def _as_in_summary(text: str, names: Sequence[str]) -> str:
    """A formula writes `my col`:x, with backticks, for the coefficient that the summary calls my col:x."""
    bare = text.replace("`", "")
    for name in sorted((n for n in names if n in bare and n not in text), key=len, reverse=True):
        for spelling in re.findall("`?".join(["", *map(re.escape, name), ""]), text):
            if spelling.count("`") % 2 == 0:
                text = text.replace(spelling, name)
    return text


def ticked(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _with_ticks(text: str, names: Sequence[str]) -> str:
    """Put the coefficients' names in backticks, as they may hold any sign. A number is left as a number."""
    text = _as_in_summary(text, names)
    present = (name for name in names if name in text and not re.fullmatch(r"[\d.]+", name))
    known = [*map(re.escape, sorted(present, key=len, reverse=True)), r"[\w.:]+\[[^\]]*\]"]
    return re.sub(
        rf"{TICKED}|(?<![\w.:])({'|'.join(known)})(?![\w.\[:])",
        lambda match: ticked(match[1]) if match[1] else match[0],
        text,
    )


def split(text: str, sign: str) -> Iterator[str]:
    """Cut at a sign, except within backticks or brackets."""
    start = depth = 0
    for match in re.finditer(rf"{TICKED}|[()]|({sign})", text):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        if match[1] and not depth:
            yield text[start : match.start()].strip()
            start = match.end()
    yield text[start:].strip()
