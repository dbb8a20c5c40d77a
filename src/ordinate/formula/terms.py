"""Expands a syntax tree into terms, by R's rules."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from ordinate import limits
from ordinate.errors import LimitError
from ordinate.formula.functions import checked, is_part, part_name
from ordinate.formula.literals import literal
from ordinate.formula.nodes import (
    CONSTANTS,
    Call,
    Chain,
    Constant,
    Dot,
    Name,
    Node,
    columns_in,
    error_at,
    written,
)
from ordinate.formula.parser import Syntax, parse_expression


@dataclass(frozen=True)
class Factor:
    """A column or an expression, with the text that the user wrote for it."""

    node: Node
    source: str = field(compare=False)

    @staticmethod
    def column(name: str) -> "Factor":
        return Factor(Name(name), written(name))

    @staticmethod
    def parse(source: str, whole_factor: bool = False, constants: Collection[str] = ()) -> "Factor":
        return Factor(checked(parse_expression(source, constants), source, whole_factor), source.strip())

    @property
    def function(self) -> str | None:
        return self.node.function if isinstance(self.node, Call) else None

    @property
    def label(self) -> str:
        if isinstance(self.node, Name):
            return self.node.name
        if is_part(self.node):
            return part_name(self.node)
        if isinstance(self.node, Call) and self.function == "C":
            return f"C({Factor(self.node.arguments[0], '').label})"
        return re.sub(r"`((?:[^`]|``)+)`", lambda match: match[1].replace("``", "`"), self.source)


Term = tuple[Factor, ...]


def term_label(term: Term) -> str:
    return ":".join(factor.label for factor in term)


@dataclass(frozen=True)
class Formula:
    text: str = field(compare=False)
    responses: tuple[Factor, ...]
    terms: tuple[Term, ...]
    intercept: bool = True
    offsets: tuple[Factor, ...] = ()
    absorbed: str | None = None
    from_dot: frozenset[str] = field(default=frozenset(), compare=False)  # columns that only `.` named
    constants: frozenset[str] = field(default=frozenset(), compare=False)  # such as pi, where no column was
    nestings: tuple[tuple[str, Term], ...] = field(default=(), compare=False)  # each a/b, and its factors


def named_columns(syntax: Syntax) -> list[str]:
    right = [syntax.right, syntax.absorbed] if syntax.absorbed else [syntax.right]
    return columns_in(*syntax.responses, *right)


def expand(syntax: Syntax, others: Callable[[Sequence[str]], Sequence[str]]) -> Formula:
    """`others(names)` lists the table's columns apart from these."""
    text = syntax.text
    responses = _responses(syntax)
    if syntax.absorbed is not None and not isinstance(syntax.absorbed, Name):
        message = "One column can be absorbed. Put any other among the terms, as C(year)."
        raise error_at(text, syntax.absorbed.span, message)
    absorbed = syntax.absorbed.name if isinstance(syntax.absorbed, Name) else None
    left = columns_in(*(response.node for response in responses))
    if absorbed:
        left.append(absorbed)

    def dot() -> list[str]:
        # Where the formula spells a column its own way, that spelling stands for it.
        rest = list(others(left))
        for name in columns_in(syntax.right):
            if name not in rest and name not in left:
                same = set(rest) - set(others([*left, name]))
                rest = [name if column in same else column for column in rest]
        return rest

    expander = _Expander(text, dot)
    sets = sorted(expander.terms(syntax.right), key=len)
    factors = list(expander.factors)
    terms = [tuple(factors[i] for i in sorted(term)) for term in sets]
    offsets = [term for term in terms if any(factor.function == "offset" for factor in term)]
    for term in terms:
        if len(term) > 1 and term in offsets:
            raise error_at(text, term[0].node.span, "An offset cannot be part of an interaction.")
        if len(term) == 1 and term[0] in responses:
            raise error_at(text, term[0].node.span, "The response cannot also be a term.")
    terms = [term for term in terms if term not in offsets]
    if not terms and not expander.intercept and not absorbed:
        raise error_at(
            text, syntax.right.span, "There is nothing to estimate. Add a term, or keep the intercept."
        )
    from_dot = frozenset(expander.from_dot - set(columns_in(syntax.right)))
    intercept = expander.intercept or absorbed is not None
    offset_factors = tuple(term[0] for term in offsets)
    nestings = tuple((source, tuple(factors[i] for i in used)) for source, used in expander.nestings.items())
    return Formula(
        text.strip(),
        responses,
        tuple(terms),
        intercept,
        offset_factors,
        absorbed,
        from_dot,
        syntax.constants,
        nestings,
    )


def _responses(syntax: Syntax) -> tuple[Factor, ...]:
    nodes = syntax.responses
    first = nodes[0]
    if len(nodes) == 1 and isinstance(first, Call) and first.function == "cbind" and not first.options:
        nodes = first.arguments or nodes
    for node in nodes:
        if isinstance(node, Chain) and all(op == "+" and isinstance(x, Name) for op, x in node.rest):
            raise error_at(
                syntax.text, node.span, "Write I(a + b) to model a sum, or a, b ~ … for several responses."
            )
        if not isinstance(node, Dot) and not columns_in(node):
            raise error_at(
                syntax.text, node.span, "The response must use a column. Odd names go in `backticks`."
            )
    return tuple(dict.fromkeys(Factor(checked(n, syntax.text), syntax.text[slice(*n.span)]) for n in nodes))


_Terms = dict[frozenset[int], None]  # an ordered set


class _Expander:
    def __init__(self, text: str, dot: Callable[[], list[str]]) -> None:
        self.text, self.dot = text, dot
        self.factors: dict[Factor, int] = {}
        self.from_dot: set[str] = set()
        self.nestings: dict[str, frozenset[int]] = {}
        self.intercept = True
        self.work = 0

    def terms(self, node: Node, adding: bool | None = True) -> _Terms:
        """`adding` says whether a 0 or 1 here is added or removed, and is None where one has no place."""
        if isinstance(node, Constant) and not isinstance(node.value, str):
            if (name := self.text[slice(*node.span)].strip("() ")) in CONSTANTS:
                raise error_at(
                    self.text, node.span, f"The table has no column {name}, and a constant is no term."
                )
            if node.value not in (0, 1) or adding is None:
                raise error_at(
                    self.text, node.span, "A number is not a term. For arithmetic use I(), as in I(2*x)."
                )
            self.intercept = (node.value == 1) == adding
            return {}
        if isinstance(node, Dot):
            columns = self.dot()
            self.from_dot.update(columns)
            return self.bounded(self.single(Factor.column(name)) for name in columns)
        if isinstance(node, Call) and node.function == "-":
            if not isinstance(node.arguments[0], Constant):
                raise error_at(
                    self.text, node.span, "There is nothing to remove this from. To negate, write I(-x)."
                )
            return self.terms(node.arguments[0], None if adding is None else not adding)
        if isinstance(node, Chain):
            return self.chain(node, adding)
        factor = Factor(checked(node, self.text, whole_factor=True), self.text[slice(*node.span)])
        if not columns_in(factor.node):
            raise error_at(self.text, node.span, "A term must use a column.")
        return {self.single(factor): None}

    def single(self, factor: Factor) -> frozenset[int]:
        return frozenset([self.factors.setdefault(factor, len(self.factors))])

    def chain(self, node: Chain, adding: bool | None) -> _Terms:
        is_sum = node.rest[0][0] in "+-"
        result = self.terms(node.first, adding if is_sum else None)
        for sign, operand in node.rest:
            if sign == "+":
                result.update(self.terms(operand, adding))
            elif sign == "-":
                for term in self.terms(operand, None if adding is None else not adding):
                    result.pop(term, None)
            elif sign in (":", "*"):
                right = self.terms(operand, None)
                products = self.crossed(result, right)
                result = products if sign == ":" else result | right | products
            elif sign == "/" and literal(operand) is None:
                nested = self.crossed(_together(result), self.terms(operand, None))
                self.nestings[self.text[slice(*node.span)]] = frozenset[int]().union(*nested)
                result = result | nested
            elif sign == "%in%" and literal(operand) is None:
                result = self.crossed(result, _together(self.terms(operand, None)))
            elif sign == "^":
                result = self.power(result, operand, node)
            else:
                inner = self.text[slice(*node.span)]
                raise error_at(
                    self.text,
                    node.span,
                    f"Among terms, {sign} does not compute a value. Write I({inner[:60]}).",
                )
            if len(result) > limits.FORMULA_TERMS:
                raise _too_many()
        return result

    def power(self, base: _Terms, exponent: Node, whole: Chain) -> _Terms:
        inner = self.text[slice(*whole.span)][:60]
        times = exponent.value if isinstance(exponent, Constant) else None
        if len(base) < 2 or not isinstance(times, float) or not times.is_integer() or times < 1:
            raise error_at(
                self.text,
                whole.span,
                f"Among terms, ^ crosses a sum with itself, so {inner} would do nothing. "
                f"For a power, write I({inner}).",
            )
        result, newest = dict(base), base
        while newest and times > 1:
            times -= 1
            newest = {term: None for term in self.crossed(base, newest) if term not in result}
            result = self.bounded([*result, *newest])
        return result

    def crossed(self, left: _Terms, right: _Terms) -> _Terms:
        self.work += len(left) * len(right)
        if self.work > 40 * limits.FORMULA_TERMS:
            raise _too_many()
        return self.bounded(a | b for a in left for b in right)

    def bounded(self, terms: Iterable[frozenset[int]]) -> _Terms:
        result: _Terms = {}
        for term in terms:
            result[term] = None
            if len(result) > limits.FORMULA_TERMS:
                raise _too_many()
        return result


def _together(terms: _Terms) -> _Terms:
    """One term with all the factors of these."""
    return {frozenset[int]().union(*terms): None} if terms else {}


def _too_many() -> LimitError:
    return LimitError(
        f"The formula expands past the limit of {limits.FORMULA_TERMS:,} terms. Cross fewer columns."
    )
