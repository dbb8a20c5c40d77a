"""Expands a syntax tree into a `Formula`, by R's rules."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from ordinate import limits
from ordinate.errors import FormulaError, LimitError
from ordinate.formula.checking import Checker
from ordinate.formula.functions import Functions, Pooled
from ordinate.formula.groupings import absorbed_in, check_effects, random_in
from ordinate.formula.ivreg import on_both_sides, with_dot_as
from ordinate.formula.lags import LAG_FUNCTIONS, Lagged
from ordinate.formula.literals import literal
from ordinate.formula.nodes import CONSTANTS, Call, Chain, Constant, Dot, Name, Node, columns_in
from ordinate.formula.parser import BARS, Syntax
from ordinate.formula.terms import Factor, Formula, PooledGrouping, Term, has, term_label

_RANDOM_SLOPE = "For a slope that varies by level, write (x | g)."


def named_columns(syntax: Syntax) -> list[str]:
    right = syntax.right, syntax.absorbed, syntax.endogenous, syntax.instruments
    return columns_in(*syntax.responses, *filter(None, right))


def expand(syntax: Syntax, functions: Functions, others: Callable[[Sequence[str]], Sequence[str]]) -> Formula:
    """`others(names)` lists the table's columns apart from these."""
    check = Checker(syntax.text, functions)
    responses = _responses(syntax, check) if syntax.responses else ()
    if syntax.absorbed and not syntax.instruments:
        _refuse_ivreg(syntax, syntax.absorbed, check, responses, others)
    absorbed = () if syntax.absorbed is None else absorbed_in(syntax.absorbed, check, partial(_slopes, check))
    after_bar = filter(None, [syntax.endogenous, syntax.instruments, syntax.absorbed])
    left = columns_in(*syntax.responses, *after_bar)

    def dot() -> list[str]:
        # Where the formula spells a column its own way, that spelling stands for it.
        rest = list(others(left))
        for name in columns_in(syntax.right):
            if name not in rest and name not in left:
                same = set(rest) - set(others([*left, name]))
                rest = [name if column in same else column for column in rest]
        return rest

    expander = _Expander(check, dot)
    terms = expander.expanded(syntax.right)
    offsets = [term for term in terms if any(factor.is_offset for factor in term)]
    for term in terms:
        if len(term) > 1 and term in offsets:
            raise check.fault(term[0].node, "An offset cannot be part of an interaction.")
        if len(term) > 1 and has(term, Pooled):
            raise check.fault(
                term[0].node, f"Random effects cannot be part of an interaction. {_RANDOM_SLOPE}"
            )
        if len(term) == 1 and term[0] in responses:
            raise check.fault(term[0].node, "The response cannot also be a term.")
    random = [expander.random[term] for term in terms if term in expander.random]
    check_effects((*absorbed, *random), responses, check)
    terms = [_in_parts(term) for term in terms if term not in offsets]
    labels = Counter(map(term_label, terms)) if any(f.option("hats") for term in terms for f in term) else {}
    for term in terms:
        if any(factor.option("hats") for factor in term) and labels[term_label(term)] > 1:
            raise check.fault(term[0].node, f"Two terms would be named {term_label(term)}. Keep one of them.")
    if not terms and not expander.intercept and not absorbed and not syntax.endogenous:
        raise check.fault(syntax.right, "There is nothing to estimate. Add a term, or keep the intercept.")
    factors = list(expander.factors)
    formula = Formula(
        text=syntax.text.strip(),
        responses=responses,
        terms=tuple(terms),
        intercept=expander.intercept or bool(absorbed),
        offsets=tuple(term[0] for term in offsets),
        absorbed=absorbed,
        from_dot=frozenset(expander.from_dot - set(columns_in(syntax.right))),
        constants=syntax.constants,
        nestings=tuple((source, tuple(factors[i] for i in own)) for source, own in expander.nestings.items()),
    )
    return _with_random(_with_instruments(formula, syntax, check), random)


def _with_random(formula: Formula, random: Sequence[PooledGrouping]) -> Formula:
    """Beside an absorbed category, random intercepts stay terms."""
    if formula.absorbed and not any(grouping.slopes for grouping in random):
        return formula
    by_levels: dict[frozenset[Factor], list[PooledGrouping]] = {}
    for grouping in random:
        by_levels.setdefault(frozenset(grouping.factors), []).append(grouping)
    if len(by_levels) > (most := limits.RANDOM_GROUPINGS):
        raise LimitError(f"The formula has over {most} random groupings, the limit.")
    terms = tuple(term for term in formula.terms if not has(term, Pooled))
    return replace(formula, terms=terms, pooled=tuple(map(PooledGrouping.joined, by_levels.values())))


def _slopes(check: Checker, node: Node) -> tuple[tuple[Term, ...], bool]:
    """The terms that vary between levels, and whether the intercept is among them."""

    expander = _without_dot(check, node, "term whose slope varies")
    terms = tuple(map(_in_parts, expander.expanded(node)))
    for factor in expander.factors:
        if factor.is_offset or isinstance(factor.node, Pooled):
            raise check.fault(factor.node, "This has no slope that could vary. Put it among the other terms.")
    return terms, expander.intercept


def _refuse_ivreg(
    syntax: Syntax,
    part: Node,
    check: Checker,
    responses: Term,
    others: Callable[[Sequence[str]], Sequence[str]],
) -> None:
    def expander() -> _Expander:
        return _Expander(check, lambda: list(others(columns_in(*syntax.responses, part))))

    def summands(node: Node) -> list[Node]:
        if isinstance(node, Chain) and node.rest[0][0] in "+-":
            return [*summands(node.first), *(n for sign, x in node.rest if sign == "+" for n in summands(x))]
        return [] if isinstance(node, Chain) and node.rest[0][0] in "*/^" else [node]

    regressors = expander()
    try:
        before = regressors.expanded(syntax.right)
        after = expander().expanded(with_dot_as(syntax.right, part))
        spelled = [term for node in summands(syntax.right) for term in expander().expanded(node)]
    except FormulaError:  # such as a^b, which only absorbing reads. A real fault is met again there
        return
    left = ", ".join(response.source for response in responses)
    spelled = [term for term in spelled if any(set(term) == set(kept) for kept in before)]
    intercept, has_dot = regressors.intercept, with_dot_as(syntax.right, part) != part
    if refusal := on_both_sides(left, before, after, spelled, intercept=intercept, has_dot=has_dot):
        raise check.fault(part, refusal)


def _with_instruments(formula: Formula, syntax: Syntax, check: Checker) -> Formula:
    """The endogenous terms follow the others, and the instruments come last."""
    if syntax.endogenous is None or syntax.instruments is None:
        return formula
    endogenous, instruments = _plain_terms(check, syntax.endogenous), _plain_terms(check, syntax.instruments)
    roles = {frozenset([response]): "the response" for response in formula.responses}
    roles |= {frozenset(term): "a term before the bar" for term in formula.terms}
    for role, terms in (("endogenous", endogenous), ("an instrument", instruments)):
        for term in terms:
            if (other := roles.setdefault(frozenset(term), role)) != role:
                advice = "Write it once: terms before the bar are their own instruments."
                raise check.fault(term[0].node, f"{term_label(term)} is both {other} and {role}. {advice}")
    terms = (*formula.terms, *endogenous, *instruments)
    return replace(formula, terms=terms, endogenous=endogenous, instruments=instruments)


def _plain_terms(check: Checker, node: Node) -> tuple[Term, ...]:
    """Those on one side of the second ~."""

    expander = _without_dot(check, node, "endogenous term and each instrument")
    terms = expander.expanded(node)
    if expander.random:
        raise check.fault(node, "Random effects go before the bar.")
    if not terms or not expander.intercept or any(factor.is_offset for factor in expander.factors):
        message = "This part takes one term or more. An offset, or a 0 for no intercept, goes before the bar."
        raise check.fault(node, message)
    return tuple(map(_in_parts, terms))


def _in_parts(term: Term) -> Term:
    return tuple(part for factor in term for part in factor.parts())


def _responses(syntax: Syntax, check: Checker) -> tuple[Factor, ...]:
    nodes = syntax.responses
    first = nodes[0]
    if len(nodes) == 1 and isinstance(first, Call) and first.function == "cbind" and not first.options:
        nodes = first.arguments or nodes
    for node in nodes:
        if isinstance(node, Chain) and all(op == "+" and isinstance(x, Name) for op, x in node.rest):
            raise check.fault(node, "Write I(a + b) to model a sum, or a, b ~ … for several responses.")
        if not isinstance(node, Dot) and not columns_in(node):
            raise check.fault(node, "The response must use a column. Odd names go in `backticks`.")
    return tuple(dict.fromkeys(Factor(check(n), check.source(n)) for n in nodes))


_Terms = dict[frozenset[int], None]  # an ordered set of terms, each as the numbers of its factors


class _Expander:
    def __init__(self, check: Checker, dot: Callable[[], list[str]]) -> None:
        self.check, self.dot = check, dot
        self.factors: dict[Factor, int] = {}
        self.random: dict[Term, PooledGrouping] = {}
        self.lags: dict[tuple[Node, int, bool], Lagged] = {}  # lag(y) is lag(y, 1), as first spelled
        self.from_dot: set[str] = set()
        self.nestings: dict[str, frozenset[int]] = {}
        self.intercept = True
        self.work = 0

    def expanded(self, node: Node) -> list[Term]:
        """Terms of fewer factors come first, and a term's factors are in the order of their first use."""
        sets = sorted(self.terms(node), key=len)
        factors = list(self.factors)
        return [tuple(factors[i] for i in sorted(term)) for term in sets]

    def terms(self, node: Node, adding: bool | None = True) -> _Terms:
        """`adding` says whether a 0 or 1 here is added or removed, and is None where one has no place."""
        if isinstance(node, Constant) and not isinstance(node.value, str):
            if (name := self.check.source(node).strip("() ")) in CONSTANTS:
                raise self.check.fault(node, f"The table has no column {name}, and a constant is no term.")
            if node.value not in (0, 1) or adding is None:
                raise self.check.fault(node, "A number is not a term. For arithmetic use I(), as in I(2*x).")
            self.intercept = (node.value == 1) == adding
            return {}
        if isinstance(node, Dot):
            columns = self.dot()
            self.from_dot.update(columns)
            return self.bounded(self.single(Factor.column(name)) for name in columns)
        if isinstance(node, Call) and node.function == "-":
            if not isinstance(node.arguments[0], Constant):
                raise self.check.fault(node, "There is nothing to remove this from. To negate, write I(-x).")
            return self.terms(node.arguments[0], None if adding is None else not adding)
        if isinstance(node, Chain) and node.rest[0][0] in BARS:
            found = random_in(node, self.check, partial(_slopes, self.check))
            self.random |= {grouping.term: grouping for grouping in found}
            return {self.single(*grouping.term): None for grouping in found}
        if isinstance(node, Chain):
            return self.chain(node, adding)
        if isinstance(node, Call) and node.function in LAG_FUNCTIONS:
            lags = (self.lags.setdefault(n.meaning, n) for n in self.check.lagged(node))
            return self.bounded(self.single(Factor(lag, lag.name)) for lag in lags)
        factor = Factor(self.check(node, whole_factor=True), self.check.source(node))
        if not columns_in(factor.node):
            raise self.check.fault(node, "A term must use a column.")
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
                self.nestings[self.check.source(node)] = frozenset[int]().union(*nested)
                result = result | nested
            elif sign == "%in%" and literal(operand) is None:
                result = self.crossed(result, _together(self.terms(operand, None)))
            elif sign == "^":
                result = self.power(result, operand, node)
            else:
                advice = f"Write I({self.check.source(node)[:60]})."
                raise self.check.fault(node, f"Among terms, {sign} does not compute a value. {advice}")
            if len(result) > limits.FORMULA_TERMS:
                raise _too_many()
        return result

    def power(self, base: _Terms, exponent: Node, whole: Chain) -> _Terms:
        inner = self.check.source(whole)[:60]
        times = exponent.value if isinstance(exponent, Constant) else None
        if len(base) < 2 or not isinstance(times, float) or not times.is_integer() or times < 1:
            problem = f"Among terms, ^ crosses a sum with itself, so {inner} would do nothing."
            raise self.check.fault(whole, f"{problem} For a power, write I({inner}).")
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


def _without_dot(check: Checker, node: Node, what: str) -> _Expander:
    def refuse() -> list[str]:
        raise check.fault(node, f"Name each {what}, in place of the dot.")

    return _Expander(check, refuse)


def _together(terms: _Terms) -> _Terms:
    """One term with all the factors of these."""
    return {frozenset[int]().union(*terms): None} if terms else {}


def _too_many() -> LimitError:
    most = limits.FORMULA_TERMS
    return LimitError(f"The formula expands past the limit of {most:,} terms. Cross fewer columns.")
