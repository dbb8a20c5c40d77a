"""Checks an expression, and puts its function's object in the place of each call."""

from dataclasses import dataclass, replace

from ordinate.formula.advice import instead_of
from ordinate.formula.functions import AsCategory, Function, Functions, Misuse, Pooled
from ordinate.formula.literals import are_numbers, items, literal, node_of
from ordinate.formula.nodes import COMPARISONS, Call, Chain, Constant, Dot, Name, Node, canonical, error_at
from ordinate.text import quoted

_ALIASES = {"factor": "C", "as.factor": "C", "centre": "center"}
_ONLY_COMPARED = "Text in quotes can only be compared with a column."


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
                return _pooled(node) if whole_factor and node.rest[0][0] == "|" else self._chain(node)
            return self._call(node, whole_factor) if isinstance(node, Call) else node
        except Misuse as misuse:
            place, message = misuse.args
            raise error_at(self.text, place.span, message) from None

    def _chain(self, node: Chain) -> Chain:
        if node.rest[0][0] == ":":
            raise Misuse(node, "A colon joins terms. Inside a function, multiply with *.")
        if any(sign == "%in%" for sign, _ in node.rest):
            return self._membership(node)
        if node.rest[0][0] in COMPARISONS:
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

    def _call(self, call: Call, whole_factor: bool) -> Function:
        name = _ALIASES.get(call.function, call.function)
        if name not in self.functions:
            hint = instead_of(name, [known for known in (*self.functions, "factor") if known.isalnum()])
            if f"{name} (" in self.text[slice(*call.span)]:  # a heading with its unit, as in Area (m2)
                hint = f"A column's name with brackets goes in `backticks`. {hint}"
            raise Misuse(call, f"There is no function {quoted(name)}. {hint}")
        if self.functions[name].stands_alone and not whole_factor:
            raise Misuse(call, f"{name}() must stand as a term, or a factor of one.")
        return self.functions[name].of(name, call, self)


def _pooled(node: Chain) -> Pooled:
    if node.first != Constant(1.0):
        message = "Only an intercept can be pooled, as in (1 | g). For a slope or a curve by level, write"
        raise Misuse(node, f"{message} smooth(x, g). For a logical or, write I(a | b).")
    if len(node.rest) > 1 or not isinstance(node.rest[0][1], Name):
        message = "(1 | g) takes one column. For nested levels, give each a label of its own and write"
        raise Misuse(node, f"{message} (1 | school) + (1 | class).")
    return Pooled("pooled", (AsCategory("C", (node.rest[0][1],)),), span=node.span)
