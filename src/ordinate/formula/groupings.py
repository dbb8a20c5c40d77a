"""The notation for levels: `a:b` and `month(day)`, with `g[x]` after the bar and `(x | a/b)` before it."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from ordinate import limits
from ordinate.errors import LimitError
from ordinate.formula.checking import Checker
from ordinate.formula.functions import AsCategory
from ordinate.formula.nodes import Call, Chain, Name, Node, children
from ordinate.formula.terms import Factor, Grouping, PooledGrouping, Term, term_label

Slopes = Callable[[Node], tuple[tuple[Term, ...], bool]]  # expands terms, and says if they have an intercept
_ABSORBED = (
    "Only columns can be absorbed, as in | firm + year, | region:year or | state[year]. "
    "Put anything else among the terms, before the bar."
)
_RANDOM = (
    "Random effects are grouped by columns, as in (1 | g), (1 | a:b) or (1 | a/b). "
    "For crossed groups, write (1 | a) + (1 | b). For a logical or, write I(a | b)."
)


def absorbed_in(node: Node, check: Checker, slopes_of: Slopes) -> tuple[Grouping, ...]:
    """Those after the bar. Levels that are named twice are absorbed once, with all their slopes."""
    found: dict[frozenset[Factor], Grouping] = {}
    for term in _operands(node, ["+"]):
        *crossed, last = _operands(term, [":", "^"])
        slopes: list[Term] = []
        if isinstance(last, Call) and last.function == "[":  # as in fixest, a:b[x] means (a:b)[x]
            slopes, last = _in_brackets(last, check, slopes_of), last.arguments[0]
        factors = _factors([*crossed, last], check, _ABSORBED)
        same = found.get(frozenset(factors), Grouping(factors))
        found[frozenset(factors)] = replace(same, slopes=_distinct([*same.slopes, *slopes]))
    if len(found) > (most := limits.ABSORBED_CATEGORIES):
        raise LimitError(f"At most {most} categories can be absorbed. Put some before the bar.")
    return tuple(found.values())


def _in_brackets(node: Call, check: Checker, slopes_of: Slopes) -> list[Term]:
    slopes: list[Term] = []
    for argument in node.arguments[1:]:
        if isinstance(argument, Call) and argument.function == "c":
            advice = "For slopes alone, write C(state):year before the bar."
            raise check.fault(node, f"Absorbed slopes come with an intercept, as in state[year]. {advice}")
        terms, intercept = slopes_of(argument)
        if not terms or not intercept:
            raise check.fault(argument, "Only terms go in these brackets, as in state[year, size].")
        slopes += terms
    if not slopes or node.options:
        raise check.fault(node, "Name the slopes in the brackets, as in state[year] or state[year, size].")
    return slopes


def random_in(node: Chain, check: Checker, slopes_of: Slopes) -> list[PooledGrouping]:
    """As in lme4, `(x | a/b)` is `(x | a) + (x | a:b)`, and `(x || g)` is `(1 | g) + (0 + x | g)`."""
    (bar, levels), *others = node.rest
    if others:
        raise check.fault(node, _RANDOM)
    nested = _operands(levels, ["/"])
    groups = dict.fromkeys(_factors(nested[: depth + 1], check, _RANDOM) for depth in range(len(nested)))
    slopes, intercept = slopes_of(node.first)
    if not slopes and any(factors[1:] for factors in groups):
        raise check.fault(node, "(1 | g) takes one column.")
    if not slopes and not intercept:
        raise check.fault(
            node, "Nothing varies here. Write (1 | g) for intercepts, or (x | g) for slopes too."
        )
    blocks = [(slopes, intercept)]
    if bar == "||":
        blocks = [((), True)] if intercept else []
        blocks += [((slope,), False) for slope in slopes]
    return [PooledGrouping(factors, *block) for factors in groups for block in blocks]


def check_effects(groupings: Sequence[Grouping], responses: Collection[Factor], check: Checker) -> None:
    """No slope is that of a response, and no random effect has two variances, which no rows tell apart."""
    owners: dict[tuple[frozenset[Factor], frozenset[Factor]], Grouping] = {}
    for grouping in groupings:
        for factor in set(grouping.slope_factors).intersection(responses):
            raise check.fault(factor.node, "The response cannot also be a term.")
        if not isinstance(grouping, PooledGrouping):
            continue
        for effect in (*([()] if grouping.intercept else []), *grouping.slopes):
            other = owners.setdefault((frozenset(grouping.factors), frozenset(effect)), grouping)
            if other is not grouping:
                what = f"slope of {term_label(effect)}" if effect else "intercept"
                advice = "Write it once." if effect else "Write it once: (0 + x | g) has the slope alone."
                problem = f"{other.label} and {grouping.label} both have a random {what} for {other.name}."
                raise check.fault(grouping.factors[0].node, f"{problem} {advice}")


def _factors(nodes: Iterable[Node], check: Checker, rule: str) -> tuple[Factor, ...]:
    """A colon and ^ both cross columns, and C() changes nothing."""

    def factor(node: Node) -> Factor:
        is_call = isinstance(node, Call) and node.function != "["
        inner = check(node, whole_factor=True) if is_call else node
        if isinstance(inner, AsCategory) and not inner.options:
            inner = inner.argument
        if not isinstance(inner, Name):
            raise check.fault(node, rule)
        return replace(Factor.column(inner.name), node=inner)

    return tuple(dict.fromkeys(factor(each) for node in nodes for each in _operands(node, [":", "^"])))


def _operands(node: Node, signs: Collection[str]) -> list[Node]:
    if isinstance(node, Chain) and all(sign in signs for sign, _ in node.rest):
        return [found for child in children(node) for found in _operands(child, signs)]
    return [node]


def _distinct(terms: Iterable[Term]) -> tuple[Term, ...]:
    return tuple({frozenset(term): term for term in terms}.values())
