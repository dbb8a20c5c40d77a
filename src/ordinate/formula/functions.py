"""The functions that formulas know, and what a checked call of one says."""

from typing import Any, TypeGuard

from ordinate.formula.literals import items, literal, node_of
from ordinate.formula.nodes import Call, Chain, Constant, Node, canonical, children, columns_in

ELEMENTWISE = ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "sin", "cos", "asinh")
CHOICES = ("ifelse", "pmin", "pmax")  # these keep several arguments
LEARNED = ("scale", "center", "poly", "bs", "ns", "smooth", "side")
BASES = ("poly", "bs", "ns", "smooth", "side")  # these give several columns
# No formula spells these two: a `side` is one half of smooth(a, b), and `pooled` stands for (1 | g).
WRAPPERS = ("side", "pooled")

# The first value and the period of each calendar function that comes round again.
CYCLES = {"month": (1, 12), "weekday": (1, 7), "hour": (0, 24), "dayofyear": (1, 366)}
CALENDAR = ("year", *CYCLES)

# Each function's options after its first argument, in order, with their defaults.
OPTIONS: dict[str, dict[str, Any]] = {
    **{name: {} for name in (*ELEMENTWISE, "I", "-", "!", "scale", "center", "offset", "missing")},
    **{name: {} for name in CALENDAR},
    "log": {"base": None},
    "C": {"ref": None},
    "relevel": {"ref": None},
    "cut": {"breaks": None, "labels": None, "include.lowest": 0, "right": 1, "dig.lab": 3},
    "poly": {"degree": 1, "raw": 0},
    "bs": {"df": None, "knots": None, "degree": 3, "bounds": None},
    "ns": {"df": None, "knots": None, "bounds": None},
    "smooth": {"df": None, "period": 0},
}


def option(call: Call, name: str) -> Any:
    """A checked call's option: a number, a text, a tuple of either, or None."""
    given = dict(call.options).get(name)
    return OPTIONS.get(call.function, {}).get(name) if given is None else literal(given)


def part_name(call: Call) -> str:
    """The name of a calendar call, such as month(day), as a category or a column."""
    return f"{call.function}({columns_in(call)[0]})"


def is_part(node: Node) -> TypeGuard[Call]:
    """Whether this is a calendar function of a date."""
    return isinstance(node, Call) and node.function in CALENDAR


def equalities(membership: Chain) -> list[Chain]:
    """`x == a` for each `a` of a checked `x %in% c(…)`."""
    return [Chain(membership.first, (("==", item),)) for item in children(membership.rest[0][1])]


def is_learned(node: Node) -> bool:
    if isinstance(node, Call) and node.function == "cut":
        return isinstance(option(node, "breaks"), float)
    if not isinstance(node, Call) or node.function not in LEARNED:
        return False
    return not (node.function == "poly" and option(node, "raw"))


def is_pair(node: Node) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.function == "smooth" and len(node.arguments) == 2


def sides_of(pair: Call) -> list[Call]:
    """A pair is the product of its two sides. Each has its own options, and the name of the whole."""
    sides = []
    for place, argument in enumerate(pair.arguments):
        options: dict[str, Node] = {"of": Constant(canonical(pair)), **own_period(argument)}
        for name, node in pair.options:
            value = literal(node)
            options[name] = node_of(value[place] if isinstance(value, tuple) else value)
        sides.append(Call("side", (argument,), tuple(sorted(options.items())), span=pair.span))
    return sides


def own_period(argument: Node) -> dict[str, Node]:
    """A smooth of the hour, say, wraps around without being asked."""
    if is_part(argument) and argument.function in CYCLES:
        return {"period": Constant(float(CYCLES[argument.function][1]))}
    return {}


def knots_of(call: Call) -> tuple[float, ...] | None:
    given = option(call, "knots")
    return None if given is None else tuple(sorted(items(given)))
