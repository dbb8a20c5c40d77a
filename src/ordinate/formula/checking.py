"""Checks the calls in an expression, and brings each to one form."""

import math
from dataclasses import replace
from typing import Any

from ordinate import limits
from ordinate.errors import LimitError
from ordinate.formula.advice import instead_of
from ordinate.formula.functions import BASES, CALENDAR, CHOICES, OPTIONS, is_part, option, own_period
from ordinate.formula.literals import are_numbers, items, literal, node_of
from ordinate.formula.nodes import (
    COMPARISONS,
    Call,
    Chain,
    Constant,
    Dot,
    Name,
    Node,
    canonical,
    columns_in,
    error_at,
)
from ordinate.text import listed, quoted

_ALIASES = {
    "factor": "C",
    "as.factor": "C",
    "reference": "ref",
    "Boundary.knots": "bounds",
    "centre": "center",
}


def checked(node: Node, text: str, whole_factor: bool = False) -> Node:
    """Check an expression, and give each call its options by name and, but for `CHOICES`, one argument."""
    if isinstance(node, Dot):
        raise error_at(text, node.span, "A dot stands for the other columns only among the terms.")
    if isinstance(node, Constant) and isinstance(node.value, str):
        raise error_at(
            text, node.span, "Text in quotes can only be compared with a column. Names go in `backticks`."
        )
    if isinstance(node, Chain):
        if whole_factor and node.rest[0][0] == "|":
            return _pooled(node, text)
        if node.rest[0][0] == ":":
            raise error_at(text, node.span, "A colon joins terms. Inside a function, multiply with *.")
        if any(sign == "%in%" for sign, _ in node.rest):
            return _checked_membership(node, text)
        if node.rest[0][0] in COMPARISONS:
            sides = node.first, node.rest[0][1]
            if any(isinstance(a, Name) and isinstance(b, Constant) for a, b in (sides, sides[::-1])):
                return node
        first = checked(node.first, text)
        return replace(node, first=first, rest=tuple((op, checked(x, text)) for op, x in node.rest))
    return _checked_call(node, text, whole_factor) if isinstance(node, Call) else node


def _pooled(node: Chain, text: str) -> Call:
    if node.first != Constant(1.0):
        message = "Only an intercept can be pooled, as in (1 | g). For a slope or a curve by level, write"
        raise error_at(text, node.span, f"{message} smooth(x, g). For a logical or, write I(a | b).")
    if len(node.rest) > 1 or not isinstance(node.rest[0][1], Name):
        message = "(1 | g) takes one column. For nested levels, give each a label of its own and write"
        raise error_at(text, node.span, f"{message} (1 | school) + (1 | class).")
    return Call("pooled", (Call("C", (node.rest[0][1],)),), span=node.span)


def _checked_pair(call: Call, text: str) -> Call:
    """A `smooth` with two arguments, which `sides_of` takes apart."""
    first, second, *rest = call.arguments
    arguments = tuple(checked(each, text, whole_factor=True) for each in (first, second))
    is_refused = (isinstance(x, Call) and x.function in (*BASES, "offset", "pooled") for x in arguments)
    if len(rest) > 1 or any(map(columns_in, rest)) or any(is_refused):
        raise error_at(text, call.span, "smooth() takes one or two numbers or categories: smooth(a, b).")
    if arguments[0] == arguments[1] or not columns_in(first):
        raise error_at(text, call.span, "The two sides of smooth(a, b) must be different columns.")
    options = [*(("df", value) for value in rest), *call.options]
    for name, value in options:
        if name not in ("df", "period") or len(dict(options)) < len(options):
            message = f"smooth() cannot take {quoted(name)} here. It takes df and period, once each."
            raise error_at(text, value.span, message)
        given = literal(value)
        if isinstance(given, tuple) and len(given) == 2:
            for each in given:
                _check_option("smooth", name, replace(node_of(each), span=value.span), text)
        elif name == "period":
            raise error_at(text, value.span, "Give a period for each side, or 0, as in period=c(24, 0).")
        else:
            _check_option("smooth", name, value, text)
    return Call("smooth", arguments, tuple(sorted(options)), span=call.span)


def _checked_membership(node: Chain, text: str) -> Chain:
    """The result is a chain of its own, with a `c` of constants on its right."""
    *earlier, (sign, operand) = node.rest
    left = checked(replace(node, rest=tuple(earlier)) if earlier else node.first, text)
    if sign != "%in%":
        return replace(node, first=left, rest=((sign, checked(operand, text)),))
    values = literal(operand)
    if values is None or values == ():
        raise error_at(text, operand.span, 'List the values after %in%, as in c(1, 2) or c("a", "b").')
    if not are_numbers(values):
        if not isinstance(left, Name):
            raise error_at(text, node.span, "Text in quotes can only be compared with a column.")
        values = tuple(x if isinstance(x, str) else canonical(Constant(x)) for x in items(values))
    return replace(node, first=left, rest=(("%in%", node_of(items(values))),))


def _checked_choice(call: Call, text: str) -> Call:
    arguments, named = list(call.arguments), dict(call.options)
    if call.function == "ifelse":
        arguments += [named.pop(name) for name in ("test", "yes", "no")[len(arguments) :] if name in named]
        if named or len(arguments) != 3:
            raise error_at(text, call.span, "Write ifelse(test, yes, no).")
        if any(isinstance(literal(argument), str) for argument in arguments):
            message = "ifelse() chooses between numbers. For two groups, the term is I(test), as in I(x > 5)."
            raise error_at(text, call.span, message)
    elif named or len(arguments) < 2:
        raise error_at(
            text, call.span, f"Write {call.function}(x, z), with two or more values and no options."
        )
    return Call(call.function, tuple(checked(argument, text) for argument in arguments), span=call.span)


def _logarithm(x: Node, base: Node, text: str) -> Call:
    base = checked(base, text)
    if not isinstance(base, Constant):
        return Call("I", (Chain(Call("log", (x,)), (("/", Call("log", (base,))),)),))
    if base.value in (0, 1, math.inf):
        raise error_at(text, base.span, "The base must be a positive number other than 1.")
    if base.value in (2, 10):
        return Call(f"log{base.value:g}", (x,))
    return Call("log", (x,), (("base", base),))


def _category(call: Call, function: str, options: dict[str, Node], text: str) -> Call:
    """A `C` or a `cut`. With the option `relevel`, the reference goes first, and a number is its place."""
    inner = checked(call.arguments[0], text, whole_factor=True)
    if isinstance(inner, Name) or is_part(inner):
        inner = Call("C", (inner,))
    if not isinstance(inner, Call) or inner.function not in ("C", "cut"):
        raise error_at(text, call.span, f"{call.function}() takes the name of a column.")
    if function == "relevel":
        if "ref" not in options:
            raise error_at(text, call.span, 'Name the reference level, as in relevel(town, ref="Ames").')
        options = options | {"relevel": Constant(1.0)}
    return replace(inner, options=tuple(sorted((dict(inner.options) | options).items())), span=call.span)


def _check_cut(call: Call, text: str) -> None:
    breaks, labels = option(call, "breaks"), option(call, "labels")
    if breaks is None:
        raise error_at(text, call.span, "Give the breaks, as in cut(age, c(0, 18, 65, Inf)) or cut(age, 4).")
    count = len(breaks) - 1 if isinstance(breaks, tuple) else int(breaks)
    if labels is not None and len(labels) != count:
        raise error_at(text, call.span, f"Give one label for each of the {count} intervals.")


def _checked_call(call: Call, text: str, whole_factor: bool) -> Call:
    function = _ALIASES.get(call.function, call.function)
    if function in CHOICES:
        return _checked_choice(call, text)
    if function not in OPTIONS:
        hint = instead_of(function, [name for name in (*OPTIONS, *CHOICES, "factor") if name.isalnum()])
        if f"{function} (" in text[slice(*call.span)]:  # a heading with its unit, as in Area (m2)
            hint = f"A column's name with brackets goes in `backticks`. {hint}"
        raise error_at(text, call.span, f"There is no function {quoted(function)}. {hint}")
    if function in (*BASES, "C", "relevel", "cut", "offset") and not whole_factor:
        raise error_at(text, call.span, f"{function}() must stand as a term, or a factor of one.")
    if function == "smooth" and columns_in(*call.arguments[1:2]):
        return _checked_pair(call, text)
    names = list(OPTIONS[function])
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
    if "base" in options:
        return replace(_logarithm(checked(call.arguments[0], text), options["base"], text), span=call.span)
    if function in ("missing", *CALENDAR) and not isinstance(call.arguments[0], Name):
        raise error_at(text, call.span, f"{function}() takes the name of a column.")
    for name, value in options.items():
        _check_option(function, name, value, text)
        if columns_in(value):  # T or Inf, which must not be taken for a column
            options[name] = replace(node_of(literal(value)), span=value.span)
    if function in ("C", "relevel"):
        return _category(call, function, options, text)
    argument = checked(call.arguments[0], text)
    if function == "smooth":
        options = own_period(argument) | options
    result = Call(function, (argument,), tuple(sorted(options.items())), span=call.span)
    if function == "cut":
        _check_cut(result, text)
    if "df" in options and "knots" in options:
        raise error_at(text, call.span, "Give df or knots, not both.")
    if function == "bs" and "df" in options and option(result, "df") < option(result, "degree"):
        raise error_at(text, call.span, f"df must be at least the degree, {option(result, 'degree'):g}.")
    return result


def _check_option(function: str, name: str, node: Node, text: str) -> None:
    value = literal(node)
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
    elif name == "period" and not (isinstance(value, float) and 0 <= value < math.inf):
        raise error_at(text, node.span, "period must be a positive number, as in smooth(hour, period=24).")
    elif name in ("raw", "right", "include.lowest") and value not in (0.0, 1.0):
        raise error_at(text, node.span, f"{name} must be True or False.")
    elif function == "cut":
        _check_cut_option(name, value, node, text)
    elif name == "ref" and not isinstance(value, str | float):
        raise error_at(
            text, node.span, 'ref must be a level, as in C(town, ref="Ames") or C(year, ref=2020).'
        )
    elif name == "knots":
        most = limits.SPLINE_COLUMNS
        if not _are_finite(value) or len(items(value)) > most:
            raise error_at(text, node.span, f"knots must be at most {most} numbers, as in knots=[10, 20].")
    elif name == "bounds" and not (_are_finite(value) and len(items(value)) == 2 and value[0] < value[1]):
        raise error_at(text, node.span, "bounds must be two rising numbers, as in bounds=[0, 100].")


def _are_finite(value: Any) -> bool:
    return are_numbers(value) and all(map(math.isfinite, items(value)))


def _check_cut_option(name: str, value: Any, node: Node, text: str) -> None:
    given, most = items(value), limits.SPLINE_COLUMNS
    if name == "breaks":
        is_count = isinstance(value, float) and value.is_integer() and 2 <= value <= most
        if not is_count and not (are_numbers(value) and 2 <= len(set(given)) == len(given)):
            message = f"breaks must be a number of intervals, from 2 to {most}, or distinct numbers"
            raise error_at(text, node.span, f"{message}, as in c(0, 18, 65, Inf).")
    elif name == "labels":
        are_names = isinstance(value, tuple) and all(isinstance(label, str) and label for label in given)
        if not are_names or len(set(given)) < len(given):
            raise error_at(text, node.span, 'labels must be distinct names, as in c("low", "high").')
    elif name == "dig.lab" and value not in range(1, 18):
        raise error_at(text, node.span, "dig.lab must be a whole number from 1 to 17.")
