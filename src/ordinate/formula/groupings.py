"""The notation for levels: `a:b` and `month(day)`, with `g[x]` after the bar and `(x | a/b)` before it."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from ordinate import limits
from ordinate.errors import FormulaError, LimitError
from ordinate.formula.checking import Checker
from ordinate.formula.functions import Functions
from ordinate.formula.nodes import Call, Chain, Name, Node, columns_in, operands
from ordinate.formula.parser import parse_expression
from ordinate.formula.terms import Factor, Grouping, PooledGrouping, Term, term_label

Slopes = Callable[[Node], tuple[tuple[Term, ...], bool]]  # expands terms, and says if they have an intercept
_ABSORBED = (
    "Only columns and calendar terms can be absorbed, as in | firm + year or | shop:month(day). "
    "Put anything else among the terms, before the bar."
)
_RANDOM = (
    "Random effects are grouped by columns and calendar terms, as in (1 | g), (1 | a:b) or (1 | a/b). "
    "For crossed groups, write (1 | a) + (1 | b). For a logical or, write I(a | b)."
)
_NAMED = (
    "Rows are grouped by a column, a calendar term such as month(day), or a crossing such as shop:year(day). "
    "Give several in a list, and add anything else to the table as a column."
)


def grouping_named(text: str, functions: Functions, is_column: Callable[[str], bool]) -> Grouping:
    """What `by`, `cluster` and their like mean by this text. A column of that very name comes first."""
    plain, node = Grouping.of([text]), _parsed(text)
    if node is None or is_column(text):
        return plain
    try:
        parts = _factors([node], Checker(text, functions), _NAMED)
    except FormulaError:
        if (columns := columns_in(node)) and all(map(is_column, columns)):
            raise
        return plain  # a misspelt heading, it seems, such as Area (m2)
    # Backticks may hold the notation too, as they do when `crossing_of` joins a list.
    each = (
        grouping_named(part.label, functions, is_column).factors
        if isinstance(part.node, Name) and part.label != text
        else (part,)
        for part in parts
    )
    return Grouping(tuple(dict.fromkeys(factor for factors in each for factor in factors)))


def crossing_of(names: Sequence[str]) -> str:
    """A list of groupings as one. The backticks keep it apart from a column that is named a:b."""
    return names[0] if len(names) == 1 else ":".join("`" + name.replace("`", "``") + "`" for name in names)


def possible_columns(text: str) -> list[str]:
    """All that `grouping_named` may take for a column, before the table is open."""
    inner = columns_in(node) if (node := _parsed(text)) else []
    return [text, *(column for name in inner if name != text for column in possible_columns(name))]


def _parsed(text: str) -> Node | None:
    try:
        return parse_expression(text)
    except FormulaError:
        return None


def absorbed_in(node: Node, check: Checker, slopes_of: Slopes) -> tuple[Grouping, ...]:
    """Those after the bar. Levels that are named twice are absorbed once, with all their slopes."""
    found: dict[frozenset[Factor], Grouping] = {}
    for term in operands(node, ["+"]):
        *crossed, last = operands(term, [":", "^"])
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
    nested = operands(levels, ["/"])
    groups = dict.fromkeys(_factors(nested[: depth + 1], check, _RANDOM) for depth in range(len(nested)))
    slopes, intercept = slopes_of(node.first)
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
    return tuple(map(Factor.of, check.crossed(nodes, rule)))


def _distinct(terms: Iterable[Term]) -> tuple[Term, ...]:
    return tuple({frozenset(term): term for term in terms}.values())
