"""The functions that formulas know, and the checking of their arguments."""

from dataclasses import replace
from typing import Any

from ordinate import limits
from ordinate.errors import LimitError
from ordinate.formula.nodes import Call, Chain, Constant, Dot, Name, Node, error_at
from ordinate.text import listed, quoted, suggestion

ELEMENTWISE = ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "sin", "cos")
LEARNED = ("scale", "center", "poly", "bs", "ns", "smooth")
BASES = ("poly", "bs", "ns", "smooth")  # these give several columns

# Each function's options after its first argument, in order, with their defaults.
_OPTIONS: dict[str, dict[str, Any]] = {
    **{name: {} for name in (*ELEMENTWISE, "I", "-", "!", "scale", "center", "offset", "missing")},
    "C": {"ref": None},
    "poly": {"degree": 1, "raw": 0},
    "bs": {"df": None, "knots": None, "degree": 3, "bounds": None},
    "ns": {"df": None, "knots": None, "bounds": None},
    "smooth": {"df": None},
}
_ALIASES = {"factor": "C", "reference": "ref", "Boundary.knots": "bounds", "centre": "center"}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


def option(call: Call, name: str) -> Any:
    """A checked call's option: a number, a text, a tuple of numbers or None."""
    given = dict(call.options).get(name)
    return _OPTIONS[call.function][name] if given is None else _value(given)


def is_learned(node: Node) -> bool:
    if not isinstance(node, Call) or node.function not in LEARNED:
        return False
    return not (node.function == "poly" and option(node, "raw"))


def checked(node: Node, text: str, whole_factor: bool = False) -> Node:
    """Check an expression, and give each call one argument and options by name."""
    if isinstance(node, Dot):
        raise error_at(text, node.span, "A dot stands for the other columns only among the terms.")
    if isinstance(node, Constant) and isinstance(node.value, str):
        raise error_at(
            text, node.span, "Text in quotes can only be compared with a column. Names go in `backticks`."
        )
    if isinstance(node, Chain):
        if node.rest[0][0] == ":":
            raise error_at(text, node.span, "A colon joins terms. Inside a function, multiply with *.")
        if node.rest[0][0] in _COMPARISONS:
            sides = node.first, node.rest[0][1]
            if any(isinstance(a, Name) and isinstance(b, Constant) for a, b in (sides, sides[::-1])):
                return node
        first = checked(node.first, text)
        return replace(node, first=first, rest=tuple((op, checked(x, text)) for op, x in node.rest))
    return _checked_call(node, text, whole_factor) if isinstance(node, Call) else node


def _checked_call(call: Call, text: str, whole_factor: bool) -> Call:
    function = _ALIASES.get(call.function, call.function)
    if function not in _OPTIONS:
        known = [name for name in _OPTIONS if name.isalnum()]
        hint = suggestion(function, known) or f"The functions are {listed(known, 30)}."
        raise error_at(text, call.span, f"There is no function {quoted(function)}. {hint}")
    if function in (*BASES, "C", "offset") and not whole_factor:
        raise error_at(text, call.span, f"{function}() must stand as a term, or a factor of one.")
    names = list(_OPTIONS[function])
    if not 1 <= len(call.arguments) <= 1 + len(names):
        usage = ", ".join(["x", *(f"{name}=…" for name in names)])
        raise error_at(text, call.span, f"Write {function}({usage}).")
    options = dict(zip(names, call.arguments[1:]))
    for given, value in call.options:
        name = _ALIASES.get(given, given)
        if name not in names or name in options:
            takes = f"It takes {listed(names)}, once each." if names else "It has no options."
            raise error_at(text, value.span, f"{function}() cannot take {quoted(given)} here. {takes}")
        options[name] = value
    if function in ("C", "missing") and not isinstance(call.arguments[0], Name):
        raise error_at(text, call.span, f"{function}() takes the name of a column.")
    for name, value in options.items():
        _check_option(function, name, value, text)
    argument = checked(call.arguments[0], text)
    result = Call(function, (argument,), tuple(sorted(options.items())), span=call.span)
    if "df" in options and "knots" in options:
        raise error_at(text, call.span, "Give df or knots, not both.")
    if function == "bs" and "df" in options and option(result, "df") < option(result, "degree"):
        raise error_at(text, call.span, f"df must be at least the degree, {option(result, 'degree'):g}.")
    return result


def _check_option(function: str, name: str, node: Node, text: str) -> None:
    value = _value(node)
    if name in ("degree", "df"):
        least = 4 if function == "smooth" else 1
        if not isinstance(value, float) or not value.is_integer() or value < least:
            raise error_at(text, node.span, f"{name} must be a whole number, {least} or more.")
        most = limits.POLYNOMIAL_DEGREE if name == "degree" else limits.SPLINE_COLUMNS
        if value > most:
            raise LimitError(
                f"{function}() has {name} {value:,.0f}; the limit is {most}. "
                "For a flexible curve, use smooth(x)."
            )
    elif name == "raw" and value not in (0.0, 1.0):
        raise error_at(text, node.span, "raw must be True or False.")
    elif name == "ref" and not isinstance(value, str | float):
        raise error_at(
            text, node.span, 'ref must be a level, as in C(town, ref="Ames") or C(year, ref=2020).'
        )
    elif name == "knots":
        most = limits.SPLINE_COLUMNS
        if not isinstance(value, tuple | float) or len(_numbers(value)) > most:
            raise error_at(text, node.span, f"knots must be at most {most} numbers, as in knots=[10, 20].")
    elif name == "bounds" and not (isinstance(value, tuple) and len(value) == 2 and value[0] < value[1]):
        raise error_at(text, node.span, "bounds must be two rising numbers, as in bounds=[0, 100].")


def knots_of(call: Call) -> tuple[float, ...] | None:
    given = option(call, "knots")
    return None if given is None else tuple(sorted(_numbers(given)))


def _numbers(value: tuple[float, ...] | float) -> tuple[float, ...]:
    return value if isinstance(value, tuple) else (value,)


def _value(node: Node) -> Any:
    if isinstance(node, Constant):
        return node.value
    if isinstance(node, Call) and not node.options:
        values = tuple(map(_value, node.arguments))
        if all(isinstance(value, float) for value in values):
            if node.function == "-":
                return -values[0]
            if node.function == "c":
                return values
    return None
