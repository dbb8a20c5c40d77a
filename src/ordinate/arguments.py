"""Refuses an argument of the wrong type, going by the annotations of the public function that takes it.

Ranges, choices and the library's own classes are left to the checks that know what they mean.
"""

import functools
import inspect
import os
import reprlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Integral, Number, Real
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, TypeVar, Union, cast, get_args, get_origin

from ordinate.errors import FormulaError, OptionError

F = TypeVar("F", bound=Callable[..., Any])


class _Kind(NamedTuple):
    words: str
    accepts: Callable[[Any], bool]


def _is_switch(value: Any) -> bool:
    plain = value.item() if getattr(value, "shape", None) == () else value  # NumPy's booleans
    return plain is None or (isinstance(plain, Real) and plain in (0, 1))


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, bytes) and getattr(value, "ndim", 1) > 0


def _list_of(*types: type) -> Callable[[Any], bool]:
    return lambda value: _is_list(value) and all(isinstance(item, types) for item in value)


_KINDS: dict[Any, _Kind] = {
    NoneType: _Kind("", lambda value: value is None),
    bool: _Kind("True or False", _is_switch),
    int: _Kind("a whole number", lambda value: isinstance(value, int | Integral)),
    float: _Kind("a number", lambda value: isinstance(value, float | Real)),
    str: _Kind("text", lambda value: isinstance(value, str)),
    os.PathLike[str]: _Kind("a path", lambda value: isinstance(value, os.PathLike)),
    Sequence[str]: _Kind("a list of texts", _list_of(str)),
    Sequence[float]: _Kind("a list of numbers", _list_of(Number, str)),
    Iterable[object]: _Kind("a list", _is_list),
}
_CHECKED_ELSEWHERE = ("threads",)  # it may be text, as it is in the environment
_FORMULAS = ("formula", "hypothesis", "expression", "where")
_WEIGHTS = " With a formula, weights are a column or an expression, such as '1/area'. Add them to the table."
_ADVICE = dict.fromkeys(("weights", "frequency_weights", "sampling_weights"), _WEIGHTS)


def _kind_of(annotation: Any) -> _Kind | None:
    if get_origin(annotation) is Literal:
        return _Kind(" or ".join(map(repr, get_args(annotation))), _KINDS[str].accepts)
    return _KINDS.get(annotation)


@functools.cache
def _rules(function: Callable[..., Any]) -> tuple[list[str], dict[str, list[_Kind]]]:
    """The names of the positional parameters, and the kinds that each checked parameter may be of."""
    parameters = inspect.signature(function, eval_str=True).parameters
    rules = {}
    for name, parameter in parameters.items():
        hint = parameter.annotation
        choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
        kinds = [kind for kind in map(_kind_of, choices) if kind]
        if len(kinds) == len(choices) and name not in _CHECKED_ELSEWHERE:
            rules[name] = kinds
    return [name for name, p in parameters.items() if p.kind == p.POSITIONAL_OR_KEYWORD], rules


def _accepted(name: str, value: Any, kinds: list[_Kind]) -> Any:
    """A generator comes back as a tuple, since looking at its items uses it up."""
    if isinstance(value, Iterator) and any(kind.accepts(()) for kind in kinds):
        value = tuple(value)
    for kind in kinds:
        if kind.accepts(value):
            return value
    wanted = " or ".join(kind.words for kind in kinds if kind.words)
    error = FormulaError if name in _FORMULAS else OptionError
    raise error(f"{name} is {reprlib.repr(value)}. Give {wanted}.{_ADVICE.get(name, '')}")


def checked(function: F) -> F:
    """Check each argument against its annotation. Write it below `fork_safe`, which must be outermost."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        positional, rules = _rules(function)
        given = list(arguments)
        for place, name in enumerate(positional[: len(given)]):
            if name in rules:
                given[place] = _accepted(name, given[place], rules[name])
        for name, value in options.items():
            if name in rules:
                options[name] = _accepted(name, value, rules[name])
        return function(*given, **options)

    return cast(F, call)


def check_fields(options: object) -> None:
    """The same for a frozen dataclass, to be called first in its `__post_init__`."""
    constructor: Callable[..., Any] = type(options)
    for name, kinds in _rules(constructor)[1].items():
        object.__setattr__(options, name, _accepted(name, getattr(options, name), kinds))
