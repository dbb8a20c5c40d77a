"""The syntax tree of formulas and expressions."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from ordinate.errors import FormulaError
from ordinate.text import printable


@dataclass(frozen=True)
class Node:
    span: tuple[int, int] = field(default=(0, 0), compare=False, kw_only=True)


@dataclass(frozen=True)
class Name(Node):
    name: str


@dataclass(frozen=True)
class Dot(Node):
    """Every other column."""


@dataclass(frozen=True)
class Constant(Node):
    value: float | str


@dataclass(frozen=True)
class Call(Node):
    """A function. The sign `-`, the negation `!`, the list `c` and the `[` of `g[x]` are functions too."""

    function: str
    arguments: tuple[Node, ...]
    options: tuple[tuple[str, Node], ...] = ()


@dataclass(frozen=True)
class Chain(Node):
    """Operators of one precedence, applied from the left. Flat, so that a long sum is not a deep tree."""

    first: Node
    rest: tuple[tuple[str, Node], ...]


def children(node: Node) -> tuple[Node, ...]:
    if isinstance(node, Call):
        return (*node.arguments, *(value for _, value in node.options))
    return (node.first, *(operand for _, operand in node.rest)) if isinstance(node, Chain) else ()


def operands(node: Node, signs: Collection[str]) -> list[Node]:
    """What these signs join, through any brackets."""
    if isinstance(node, Chain) and all(sign in signs for sign, _ in node.rest):
        return [found for child in children(node) for found in operands(child, signs)]
    return [node]


def walk(node: Node) -> Iterator[Node]:
    """Each node, after those inside it."""
    for child in children(node):
        yield from walk(child)
    yield node


def columns_in(*nodes: Node) -> list[str]:
    names = (inner.name for node in nodes for inner in walk(node) if isinstance(inner, Name))
    return list(dict.fromkeys(names))


def equalities(membership: Chain) -> list[Chain]:
    """`x == a` for each `a` of a checked `x %in% c(…)`."""
    return [Chain(membership.first, (("==", item),)) for item in children(membership.rest[0][1])]


TRUTHS = {"True": 1.0, "TRUE": 1.0, "true": 1.0, "False": 0.0, "FALSE": 0.0, "false": 0.0}
CONSTANTS = {"pi": math.pi, "T": 1.0, "F": 0.0, "Inf": math.inf}  # unless a column has the name
_BARE = re.compile(r"[^\W\d][\w.]*")


def written(name: str) -> str:
    """A column's name as a formula must spell it."""
    return name if _BARE.fullmatch(name) and name not in TRUTHS else "`" + name.replace("`", "``") + "`"


def canonical(node: Node) -> str:
    """One spelling for each tree. Model files name learned state by it, so it must never change."""
    if isinstance(node, Name):
        return written(node.name)
    if isinstance(node, Constant):
        return repr(node.value).removesuffix(".0")
    if isinstance(node, Call):
        parts = [canonical(argument) for argument in node.arguments]
        parts += [f"{name}={canonical(value)}" for name, value in node.options]
        return f"{node.function}({', '.join(parts)})"
    if isinstance(node, Chain):
        rest = "".join(f" {op} {canonical(operand)}" for op, operand in node.rest)
        return f"({canonical(node.first)}{rest})"
    return "."


def error_at(text: str, span: tuple[int, int], message: str) -> FormulaError:
    """An error that shows the text around a place, and points at it."""
    start, end = span
    left = max(0, start - 45)
    shown = re.sub(r"\s", " ", text[left : start + 28])
    opening = "…" if left > 0 else ""
    closing = "…" if len(text) > start + 28 else ""
    before = opening + printable(shown[: start - left])
    line = before + printable(shown[start - left :]) + closing
    marks = "^" * max(1, min(end - start, 28))
    return FormulaError(f"{message}\n    {line}\n    {' ' * len(before)}{marks}")
