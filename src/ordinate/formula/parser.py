"""Text to syntax tree, by recursive descent."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

from ordinate import limits
from ordinate.errors import FormulaError, LimitError
from ordinate.formula.nodes import CONSTANTS, TRUTHS, Call, Chain, Constant, Dot, Name, Node, error_at
from ordinate.text import as_typed, quoted

_LETTER = r"[^\s\x00-\x40\x5b-\x5e\x60\x7b-\x7f“”‘’−×]"  # anything beyond ASCII may stand in a name
_TOKEN = re.compile(
    rf"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    |(?P<name>\.*{_LETTER}(?:{_LETTER}|[0-9.])*)
    |(?P<ticked>`(?:[^`]|``)+`)
    |(?P<text>"[^"]*"|'[^']*')
    |(?P<sign>\*\*|\|\||%%|%in%|[<>=!]=|[-+*/^:~|&!<>=(),.\[\]])
    |(?P<end>\Z)|(?P<other>.))""",
    re.VERBOSE | re.DOTALL,
)
BARS = ("|", "||")
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_PRECEDENCE = (BARS, ("&",), COMPARISONS, ("+", "-"), ("*", "/"), ("%%", "%in%"), (":",))
_COMPARISON, _SUM = 2, 3  # places in _PRECEDENCE, which runs from the loosest operators to the tightest
_BARS = (
    "After a bar come absorbed categories, as in y ~ x | firm + year. Instruments come last, after a second "
    "~, as in y ~ x | educ ~ near or y ~ x | firm | educ ~ near."
)


class _Token(NamedTuple):
    kind: str
    text: str
    span: tuple[int, int]


@dataclass(frozen=True)
class Syntax:
    text: str
    responses: tuple[Node, ...]
    right: Node
    absorbed: Node | None
    constants: frozenset[str]
    endogenous: Node | None
    instruments: Node | None


def parse_formula(text: str, constants: Collection[str] = ()) -> Syntax:
    """`constants` are the names, such as pi, that stand for numbers rather than columns."""
    parser = _Parser(text, constants)
    if parser.peek() == "~" or not any(token.text == "~" for token in parser.tokens):
        message = "A formula is the response, then ~, then the terms, as in price ~ area."
        if all(token.kind != "sign" for token in parser.tokens):  # a column's name, it seems
            message += f" To predict a column from all the others, use {as_typed('--target', 'target=')}."
        raise error_at(text, (0, 1), message)
    responses = [parser.chain(_SUM)]
    while parser.accept(","):
        responses.append(parser.chain(_SUM))
    parser.expect("~")
    right = parser.chain(_SUM)
    parts: list[Node] = []
    while len(parts) < 2 and parser.accept("|"):
        parts.append(parser.chain(_SUM))
    endogenous = parts.pop() if parts and parser.accept("~") else None
    instruments = parser.chain(_SUM) if endogenous else None
    if len(parts) > 1 and parser.peek() == "":
        start, end = parts[0].span[1], parts[1].span[0]
        mended = f"{text[:start]} ~ {text[end:]}".strip()
        advice = f"If these are the three parts of R's ivreg, write {mended}"
        raise error_at(text, parts[1].span, f"{_BARS} {advice}")
    if len(parts) > 1 or parser.peek() == "|":
        raise error_at(text, parts[-1].span if len(parts) > 1 else parser.tokens[parser.at].span, _BARS)
    parser.expect("")
    absorbed = parts[0] if parts else None
    return Syntax(text, tuple(responses), right, absorbed, frozenset(constants), endogenous, instruments)


def parse_terms(text: str, constants: Collection[str] = ()) -> Syntax:
    """A right side by itself, with or without the ~ that R puts before it."""
    parser = _Parser(text, constants)
    parser.accept("~")
    right = parser.chain(_SUM)
    if parser.peek() in ("~", "|"):
        raise parser.fault(parser.tokens[parser.at], "Give only terms here, as in x + site.")
    parser.expect("")
    return Syntax(text, (), right, None, frozenset(constants), None, None)


def parse_expression(text: str, constants: Collection[str] = ()) -> Node:
    parser = _Parser(text, constants)
    node = parser.chain(0)
    parser.expect("")
    return node


class _Parser:
    def __init__(self, text: str, constants: Collection[str]) -> None:
        if not isinstance(text, str):
            raise FormulaError(
                f"A formula or expression is text, such as 'price ~ area', not a {type(text).__name__}."
            )
        if len(text) > (most := limits.FORMULA_CHARACTERS):
            raise LimitError(f"The formula has {len(text):,} characters; the limit is {most:,}.")
        self.text = text
        self.numbers = TRUTHS | {name: CONSTANTS[name] for name in constants}
        self.at = self.depth = 0
        matches = _TOKEN.finditer(text.rstrip())
        self.tokens = [_Token(kind, m[kind], m.span(kind)) for m in matches if (kind := m.lastgroup)]

    def peek(self, ahead: int = 0) -> str | None:
        """The coming sign, "" at the end, or None before a name or a value."""
        token = self.tokens[min(self.at + ahead, len(self.tokens) - 1)]
        return token.text if token.kind in ("sign", "end") else None

    def accept(self, *signs: str) -> str | None:
        if (sign := self.peek()) in signs:
            self.at += 1
            return sign
        return None

    def expect(self, sign: str) -> None:
        if self.accept(sign) is not None:
            return
        token = self.tokens[self.at]
        if token.kind == "end":
            raise self.fault(token, f"A {sign} is missing at the end.")
        if token.kind != "sign":
            advice = "A name with spaces or signs goes in `backticks`."
            raise self.fault(token, f"An operator such as + is missing here. {advice}")
        if token.text in COMPARISONS:
            raise self.fault(token, "A comparison goes inside I(), as in I(area > 100).")
        if token.text == "||":
            raise self.fault(token, "Random effects go in brackets, as in y ~ x + (x || g).")
        expected = f"; expected {sign}" if sign else ""
        raise self.fault(token, f"{quoted(token.text)} is out of place here{expected}.")

    def fault(self, token: _Token, message: str) -> FormulaError:
        """A character that no token can hold is the real fault, whatever was expected."""
        if token.kind == "other" and token.text in "`'\"":
            message = f"This {token.text} is never closed."
        elif token.kind == "other":
            advice = "A name with such a sign goes in `backticks`."
            message = f"{quoted(token.text)} has no meaning here. {advice}"
        return error_at(self.text, token.span, message)

    def since(self, first: int) -> tuple[int, int]:
        return self.tokens[first].span[0], self.tokens[self.at - 1].span[1]

    def nested(self, parse: Callable[[], Node]) -> Node:
        self.depth += 1
        if self.depth > (most := limits.FORMULA_NESTING):
            raise LimitError(f"The formula is nested too deeply; the limit is {most} levels.")
        node = parse()
        self.depth -= 1
        return node

    def chain(self, level: int) -> Node:
        if level == len(_PRECEDENCE):
            return self.signed()
        start = self.at
        first = self.chain(level + 1)
        rest: list[tuple[str, Node]] = []
        while sign := self.accept(*_PRECEDENCE[level]):
            if rest and level == _COMPARISON:
                second = self.tokens[self.at - 1]
                raise self.fault(second, "Join two comparisons with &, as in (1 < x) & (x < 5).")
            rest.append((sign, self.chain(level + 1)))
        return Chain(first, tuple(rest), span=self.since(start)) if rest else first

    def signed(self) -> Node:
        start = self.at
        if sign := self.accept("-", "+", "!"):
            operand = self.nested(lambda: self.chain(_COMPARISON) if sign == "!" else self.signed())
            return operand if sign == "+" else Call(sign, (operand,), span=self.since(start))
        base = self.atom()
        if self.accept("["):
            inside = self.call("[", "]", start)
            base = replace(inside, arguments=(base, *inside.arguments))
        if self.accept("^", "**"):
            return Chain(base, (("^", self.nested(self.signed)),), span=self.since(start))
        return base

    def atom(self) -> Node:
        start, token = self.at, self.tokens[self.at]
        self.at += 1
        if token.kind == "number":
            if math.isinf(float(token.text)):
                raise self.fault(token, "This number is too large.")
            return Constant(float(token.text), span=token.span)
        if token.kind == "text":
            return Constant(token.text[1:-1], span=token.span)
        if token.kind == "ticked":
            return Name(token.text[1:-1].replace("``", "`"), span=token.span)
        if token.kind == "name":
            if self.accept("("):
                return self.call(token.text, ")", start)
            if token.text in self.numbers:
                return Constant(self.numbers[token.text], span=token.span)
            return Name(token.text, span=token.span)
        if token.text == ".":
            return Dot(span=token.span)
        if token.text == "[":
            return self.call("c", "]", start)
        if token.text == "(":
            inner = self.nested(lambda: self.chain(0))
            self.expect(")")
            return replace(inner, span=self.since(start))
        raise self.fault(token, "A column, a number or a function is missing here.")

    def call(self, function: str, closing: str, start: int) -> Call:
        arguments: list[Node] = []
        options: list[tuple[str, Node]] = []
        while not self.accept(closing):
            if arguments or options:
                self.expect("," if self.peek() == "," else closing)
            token = self.tokens[self.at]
            if token.kind == "name" and self.peek(1) == "=":
                self.at += 2
                options.append((token.text, self.nested(lambda: self.chain(0))))
            else:
                arguments.append(self.nested(lambda: self.chain(0)))
        return Call(function, tuple(arguments), tuple(options), span=self.since(start))
