"""Expands a syntax tree into terms, by R's rules."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from ordinate import limits
from ordinate.errors import LimitError
from ordinate.formula.functions import WRAPPERS, checked, is_pair, is_part, part_name, sides_of
from ordinate.formula.literals import literal
from ordinate.formula.nodes import (
    CONSTANTS,
    Call,
    Chain,
    Constant,
    Dot,
    Name,
    Node,
    canonical,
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
    def bare(self) -> "Factor":
        """The column or expression inside one side of a pair, or inside (1 | g). Otherwise itself."""
        if isinstance(self.node, Call) and self.function in WRAPPERS:
            return Factor(self.node.arguments[0], canonical(self.node.arguments[0]))
        return self

    def parts(self) -> "Term":
        """The two sides of a pair. Any other factor is its only part."""
        if is_pair(self.node):
            return tuple(Factor(side, self.source) for side in sides_of(self.node))
        return (self,)

    @property
    def label(self) -> str:
        if self.function == "pooled":
            return pooled_label(columns_in(self.node)[0])
        if isinstance(self.node, Name):
            return self.node.name
        if is_part(self.node):
            return part_name(self.node)
        if isinstance(self.node, Call) and self.function == "C":
            return f"C({Factor(self.node.arguments[0], '').label})"
        return re.sub(r"`((?:[^`]|``)+)`", lambda match: match[1].replace("``", "`"), self.source)


Term = tuple[Factor, ...]
Category = tuple[str, ...]  # the columns that are crossed in an absorbed category; mostly just one


def pooled_label(column: str) -> str:
    return f"(1 | {column})"


def parse_term(*sources: str, constants: Collection[str] = ()) -> Term:
    """From the source of each factor. The two sides of a pair have one source between them."""
    factors = (Factor.parse(source, whole_factor=True, constants=constants) for source in sources)
    return tuple(dict.fromkeys(part for factor in factors for part in factor.parts()))


def term_label(term: Term) -> str:
    labels = [factor.label for factor in term]
    return ":".join(dict.fromkeys(labels) if any(f.function == "side" for f in term) else labels)


@dataclass(frozen=True)
class Formula:
    text: str = field(compare=False)
    responses: tuple[Factor, ...]
    terms: tuple[Term, ...]
    intercept: bool = True
    offsets: tuple[Factor, ...] = ()
    categories: tuple[Category, ...] = ()  # those that are absorbed
    from_dot: frozenset[str] = field(default=frozenset(), compare=False)  # columns that only `.` named
    constants: frozenset[str] = field(default=frozenset(), compare=False)  # such as pi, where no column was
    nestings: tuple[tuple[str, Term], ...] = field(default=(), compare=False)  # each a/b, and its factors
    pools: bool = False  # whether the absorbed levels are pooled: they share a prior, beside an intercept
    endogenous: tuple[Term, ...] = ()  # these are among the terms
    instruments: tuple[Term, ...] = ()  # the last of the terms while rows are gathered, but not in a model

    @property
    def absorbed_names(self) -> list[str]:
        return [":".join(category) for category in self.categories]

    @property
    def absorbed_columns(self) -> list[str]:
        return list(dict.fromkeys(column for category in self.categories for column in category))

    @property
    def absorbed(self) -> str | None:
        """All that is absorbed, in words. For a single plain category, that is its column."""
        return " + ".join(self.absorbed_names) if self.categories else None

    @property
    def absorbed_label(self) -> str:
        assert self.absorbed is not None
        return pooled_label(self.absorbed) if self.pools else self.absorbed

    @property
    def pooled_terms(self) -> dict[str, Term]:
        """Each (1 | g) that is among the terms, by its column."""
        return {columns_in(term[0].node)[0]: term for term in self.terms if term[0].function == "pooled"}

    def with_dummies(self) -> "Formula":
        """With the absorbed categories as the first of the terms."""
        if self.pools or not self.categories:
            return self
        terms = (parse_term(*(f"C({written(column)})" for column in own)) for own in self.categories)
        return replace(self, terms=tuple(dict.fromkeys((*terms, *self.terms))), categories=())

    def pooling(self, column: str, term: Term) -> "Formula":
        """With the levels of this term absorbed, so that there may be millions of them."""
        return replace(
            self, terms=tuple(t for t in self.terms if t != term), categories=((column,),), pools=True
        )


def named_columns(syntax: Syntax) -> list[str]:
    right = syntax.right, syntax.absorbed, syntax.endogenous, syntax.instruments
    return columns_in(*syntax.responses, *filter(None, right))


def expand(syntax: Syntax, others: Callable[[Sequence[str]], Sequence[str]]) -> Formula:
    """`others(names)` lists the table's columns apart from these."""
    text = syntax.text
    responses = _responses(syntax)
    absorbed = () if syntax.absorbed is None else _categories(text, syntax.absorbed)
    left = columns_in(*(response.node for response in responses))
    left += columns_in(*filter(None, [syntax.endogenous, syntax.instruments]))
    left += [column for category in absorbed for column in category]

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
        if len(term) > 1 and any(factor.function == "pooled" for factor in term):
            raise error_at(text, term[0].node.span, "(1 | g) cannot be part of an interaction.")
        if len(term) == 1 and term[0] in responses:
            raise error_at(text, term[0].node.span, "The response cannot also be a term.")
    terms = [tuple(p for factor in term for p in factor.parts()) for term in terms if term not in offsets]
    if not terms and not expander.intercept and not absorbed and not syntax.endogenous:
        raise error_at(
            text, syntax.right.span, "There is nothing to estimate. Add a term, or keep the intercept."
        )
    from_dot = frozenset(expander.from_dot - set(columns_in(syntax.right)))
    intercept = expander.intercept or bool(absorbed)
    offset_factors = tuple(term[0] for term in offsets)
    nestings = tuple((source, tuple(factors[i] for i in used)) for source, used in expander.nestings.items())
    formula = Formula(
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
    formula = _with_instruments(formula, syntax)
    if not absorbed and len(formula.pooled_terms) == 1:  # of several, the rows must tell the largest
        return formula.pooling(*formula.pooled_terms.popitem())
    return formula


def _categories(text: str, node: Node) -> tuple[Category, ...]:
    """Those after the bar, where a colon and ^ both cross columns, and C() changes nothing."""

    def operands(node: Node, signs: Collection[str]) -> list[Node]:
        if isinstance(node, Chain) and all(sign in signs for sign, _ in node.rest):
            return [
                found for own in (node.first, *(x for _, x in node.rest)) for found in operands(own, signs)
            ]
        return [node]

    def column(node: Node) -> str:
        inner = checked(node, text, whole_factor=True) if isinstance(node, Call) else node
        if (
            isinstance(inner, Call)
            and inner.function == "C"
            and len(inner.arguments) == 1
            and not inner.options
        ):
            inner = inner.arguments[0]
        if not isinstance(inner, Name):
            message = (
                "Only columns can be absorbed, as in | firm + year or | region:year. "
                "Put anything else among the terms, before the bar."
            )
            raise error_at(text, node.span, message)
        return inner.name

    found: dict[frozenset[str], Category] = {}
    for term in operands(node, ["+"]):
        columns = tuple(dict.fromkeys(map(column, operands(term, [":", "^"]))))
        found.setdefault(frozenset(columns), columns)
    if len(found) > limits.ABSORBED_CATEGORIES:
        raise LimitError(
            f"At most {limits.ABSORBED_CATEGORIES} categories can be absorbed. Put some before the bar."
        )
    return tuple(found.values())


def _with_instruments(formula: Formula, syntax: Syntax) -> Formula:
    """The endogenous terms follow the others, and the instruments come last."""
    if syntax.endogenous is None or syntax.instruments is None:
        return formula
    endogenous, instruments = (
        _plain_terms(syntax.text, node) for node in (syntax.endogenous, syntax.instruments)
    )
    roles = {frozenset([response]): "the response" for response in formula.responses}
    roles |= {frozenset(term): "a term before the bar" for term in formula.terms}
    for role, terms in (("endogenous", endogenous), ("an instrument", instruments)):
        for term in terms:
            if (other := roles.setdefault(frozenset(term), role)) != role:
                message = (
                    f"{term_label(term)} is both {other} and {role}. Write it once: terms before the bar "
                    "are their own instruments."
                )
                raise error_at(syntax.text, term[0].node.span, message)
    terms = (*formula.terms, *endogenous, *instruments)
    return replace(formula, terms=terms, endogenous=endogenous, instruments=instruments)


def _plain_terms(text: str, node: Node) -> tuple[Term, ...]:
    """Those on one side of the second ~."""

    def no_dot() -> list[str]:
        raise error_at(text, node.span, "Name each endogenous term and each instrument, in place of the dot.")

    expander = _Expander(text, no_dot)
    sets = sorted(expander.terms(node), key=len)
    factors = list(expander.factors)
    if not sets or not expander.intercept or any(factor.function == "offset" for factor in factors):
        message = "This part takes one term or more. An offset, or a 0 for no intercept, goes before the bar."
        raise error_at(text, node.span, message)
    return tuple(tuple(part for i in sorted(term) for part in factors[i].parts()) for term in sets)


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
        if isinstance(node, Chain) and node.rest[0][0] != "|":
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
