"""Checks an expression, and puts its function's object in the place of each call."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ordinate.errors import FormulaError
from ordinate.formula.functions import Functions, Misuse, Pooled
from ordinate.formula.lags import LAG_FUNCTIONS, Lagged, steps_of
from ordinate.formula.literals import are_numbers, items, literal, node_of
from ordinate.formula.nodes import (
    Call,
    Chain,
    Constant,
    Dot,
    Name,
    Node,
    canonical,
    children,
    columns_in,
    error_at,
    operands,
    walk,
)
from ordinate.formula.parser import COMPARISONS
from ordinate.text import listed, quoted, suggestion

_ALIASES = {"factor": "C", "as.factor": "C", "centre": "center"}
_ONLY_COMPARED = "Text in quotes can only be compared with a column."
_SQUARE_BRACKETS = (
    "Square brackets absorb slopes, and go after the bar, as in y ~ x | state[year]. "
    "A column's name with brackets goes in `backticks`."
)
# What to do instead of a function that formulas lack. A near spelling would be another function.
_INSTEAD = {
    "shift L d": "For an earlier value write lag(x), and for the change since then diff(x).",
    "lead cumsum rank": "A term sees one row at a time, so add that column to the table before fitting.",
    "s lo loess pspline": "For a smooth curve, write smooth(x).",
    "te ti t2": "For a surface, cross two splines, as in ns(x, df=3) * ns(z, df=3).",
    "rcs cr": "For a natural cubic spline, write ns(x, df=4).",
    "min max": "Within each row, use pmin(x, z) or pmax(x, z). For a whole column's, write the number.",
    "mean sd": "Use center(x) or scale(x), or write the number.",
    "is.na": "Write missing(x).",
    "ln": "The natural logarithm is log(x).",
    "logit qlogis": "Write log(p / (1 - p)).",
    "ordered as.ordered as.character": "For a category, write C(x).",
    "as.numeric as.integer": "Numbers, booleans and dates count as numbers already, so leave it out.",
    "wday dayofweek day_of_week weekdays dow": "Write weekday(d), which is 1 on Monday and 7 on Sunday.",
    "yday day_of_year doy": "Write dayofyear(d).",
    "quarter": "Write cut(month(d), c(0, 3, 6, 9, 12)).",
    "interaction": "Write a:b.",
    "sign sinh cosh tan tanh asin acos atan acosh atanh expm1 floor ceiling round sum cumprod": (
        "Add that column to the table before fitting."
    ),
}


@dataclass(frozen=True)
class Checker:
    text: str
    functions: Functions

    def __call__(self, node: Node, whole_factor: bool = False) -> Node:
        try:
            if isinstance(node, Dot):
                raise Misuse(node, "A dot stands for the other columns only among the terms.")
            if isinstance(node, Constant) and isinstance(node.value, str):
                raise Misuse(node, f"{_ONLY_COMPARED} Names go in `backticks`.")
            if isinstance(node, Chain):
                return self._pooled(node) if whole_factor and node.rest[0][0] == "|" else self._chain(node)
            return self._call(node, whole_factor) if isinstance(node, Call) else node
        except Misuse as misuse:
            raise self.fault(*misuse.args) from None

    def source(self, node: Node) -> str:
        return self.text[slice(*node.span)]

    def fault(self, node: Node, message: str) -> FormulaError:
        return error_at(self.text, node.span, message)

    def crossed(self, nodes: Iterable[Node], rule: str) -> tuple[Node, ...]:
        """The columns and calendar terms of a grouping. A colon and ^ both cross, and C() changes nothing."""

        def part(node: Node) -> Node:
            if isinstance(node, Name):
                return node
            name = _ALIASES.get(node.function, node.function) if isinstance(node, Call) else ""
            if name == "C" and len(inner := children(node)) == 1:
                return part(inner[0])
            if name in self.functions and self.functions[name].is_calendar:
                return self(node)
            raise self.fault(node, rule)

        return tuple(dict.fromkeys(part(each) for node in nodes for each in operands(node, [":", "^"])))

    def lagged(self, call: Call) -> list[Lagged]:
        """The columns of a lag() or a diff(), which may be several. Each is named as a formula spells it."""
        try:
            steps = steps_of(call)
        except Misuse as misuse:
            raise self.fault(*misuse.args) from None
        inner, text = self(call.arguments[0]), self.source(call.arguments[0])
        if not columns_in(inner):
            raise self.fault(call, f"{call.function}() must use a column.")
        if learner := next((n for n in walk(inner) if getattr(n, "learns", False)), None):
            name = call.function
            raise self.fault(learner, f"This learns from the rows, so put it outside: scale({name}(x)).")
        names = {k: f"{call.function}({text}{'' if k is None else f', {k}'})" for k in steps}
        is_difference = call.function == "diff"
        return [
            Lagged(name, inner, 1 if k is None else k, is_difference, span=call.span)
            for k, name in names.items()
        ]

    def _as_column(self, node: Node) -> Node:
        """A lag may stand wherever a column's name must."""
        return self(node) if isinstance(node, Call) and node.function in LAG_FUNCTIONS else node

    def _pooled(self, node: Chain) -> Pooled:
        rule = "Random effects must stand as a term. For a logical or, write I(a | b)."
        if node.first != Constant(1.0) or len(node.rest) > 1:
            raise Misuse(node, rule)
        return Pooled.over(self.crossed([node.rest[0][1]], rule))

    def _chain(self, node: Chain) -> Chain:
        if any(sign == "||" for sign, _ in node.rest):
            raise Misuse(node, "For a logical or, write a single bar, as in I(a | b).")
        if node.rest[0][0] == ":":
            raise Misuse(node, "A colon joins terms. Inside a function, multiply with *.")
        if any(sign == "%in%" for sign, _ in node.rest):
            return self._membership(node)
        if node.rest[0][0] in COMPARISONS:
            rest = tuple((sign, self._as_column(x)) for sign, x in node.rest)
            node = replace(node, first=self._as_column(node.first), rest=rest)
            sides = node.first, node.rest[0][1]
            if any(isinstance(a, Name) and isinstance(b, Constant) for a, b in (sides, sides[::-1])):
                return node
        return replace(node, first=self(node.first), rest=tuple((sign, self(x)) for sign, x in node.rest))

    def _membership(self, node: Chain) -> Chain:
        """The result is a chain of its own, with a `c` of constants on its right."""
        *earlier, (sign, operand) = node.rest
        left = self(replace(node, rest=tuple(earlier)) if earlier else node.first)
        if sign != "%in%":
            return replace(node, first=left, rest=((sign, self(operand)),))
        values = literal(operand)
        if values is None or values == ():
            raise Misuse(operand, 'List the values after %in%, as in c(1, 2) or c("a", "b").')
        if not are_numbers(values):
            if not isinstance(left, Name):
                raise Misuse(node, _ONLY_COMPARED)
            values = tuple(x if isinstance(x, str) else canonical(Constant(x)) for x in items(values))
        return replace(node, first=left, rest=(("%in%", node_of(items(values))),))

    def _call(self, call: Call, whole_factor: bool) -> Node:
        name = _ALIASES.get(call.function, call.function)
        if name in LAG_FUNCTIONS:
            lag, *others = self.lagged(call)
            if others:
                raise Misuse(call, "Several lags are several terms, so here give just one.")
            return lag
        if name == "[":
            raise Misuse(call, _SQUARE_BRACKETS)
        if name not in self.functions:
            known = [each for each in (*self.functions, *LAG_FUNCTIONS, "factor") if each.isalnum()]
            advice = next((advice for names, advice in _INSTEAD.items() if name in names.split()), None)
            hint = advice or suggestion(name, known) or f"The functions are {listed(known, 40)}."
            if f"{name} (" in self.source(call):  # a heading with its unit, as in Area (m2)
                hint = f"A column's name with brackets goes in `backticks`. {hint}"
            raise Misuse(call, f"There is no function {quoted(name)}. {hint}")
        if self.functions[name].stands_alone and not whole_factor:
            raise Misuse(call, f"{name}() must stand as a term, or a factor of one.")
        call = replace(call, arguments=tuple(map(self._as_column, call.arguments)))
        return self.functions[name].of(name, call, self)
