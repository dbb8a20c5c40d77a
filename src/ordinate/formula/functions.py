"""What the grammar knows of a formula function. The functions that compute are in `design`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

from ordinate.errors import LimitError
from ordinate.formula.literals import literal, node_of
from ordinate.formula.nodes import Call, Name, Node, canonical, children, columns_in
from ordinate.text import listed, quoted

Check = Callable[..., Node]  # checks an argument; see `checking.Checker`
_OPTION_ALIASES = {"reference": "ref", "Boundary.knots": "bounds"}
_A_LEVEL = 'a level, as in C(town, ref="Ames") or C(year, ref=2020)'


class Misuse(Exception):
    """A node, and what is wrong with it. The checker adds the formula's text."""


class Option(NamedTuple):
    default: Any = None
    accepts: Callable[[Any], bool] = lambda value: True
    rule: str = ""  # completes "df must be …"
    limit: int | None = None

    def checked(self, function: str, name: str, node: Node) -> Node:
        value = literal(node)
        if not self.accepts(value):
            raise Misuse(node, f"{name} must be {self.rule}.")
        if self.limit and value > self.limit:
            advice = "For a flexible curve, use smooth(x)."
            raise LimitError(f"{function}() has {name} {value:,.0f}; the limit is {self.limit}. {advice}")
        return node_of(value) if columns_in(node) else node  # T or Inf must not be taken for a column


def switch(default: int) -> Option:
    return Option(default, lambda value: value in (0, 1), "True or False")


class Function(Call):
    """A checked call, which has its options by name. Each function is a subclass."""

    takes: ClassVar[Mapping[str, Option]] = {}  # the options after the first argument, in order
    takes_name: ClassVar = False  # whether the argument must be a bare column
    stands_alone: ClassVar = False  # whether it must be a whole factor, and not inside an expression
    reads: ClassVar[Literal["numeric", "any", "label"]] = "numeric"  # the columns of its arguments
    is_discrete: ClassVar = False  # whether it goes in steps, which may serve as levels
    is_calendar: ClassVar = False  # whether it is a part of a date, which may group rows as a column does
    is_standardised: ClassVar = True  # whether a penalty measures its columns by their deviations
    is_offset: ClassVar = False

    def __eq__(self, other: object) -> bool:
        """By spelling, whichever basis stands behind it."""
        own = self.function, self.arguments, self.options
        return isinstance(other, Call) and own == (other.function, other.arguments, other.options)

    __hash__ = Call.__hash__

    @classmethod
    def of(cls, name: str, call: Call, check: Check) -> Function:
        """Check a call as it was written. `name` is the function's own, where the call may have an alias."""
        options = cls.checked_options(name, call)
        if cls.takes_name and not isinstance(call.arguments[0], Name):
            raise Misuse(call, f"{name}() takes the name of a column.")
        checked = cls(name, (check(call.arguments[0]),), span=call.span).with_options(options)
        checked.check_together()
        return checked

    @classmethod
    def given_options(cls, name: str, call: Call) -> dict[str, Node]:
        if not 1 <= len(call.arguments) <= 1 + len(cls.takes):
            usage = ", ".join(["x", *(f"{option}=…" for option in cls.takes)])
            raise Misuse(call, f"Write {name}({usage}).")
        options = dict(zip(cls.takes, call.arguments[1:]))
        for given, value in call.options:
            option = _OPTION_ALIASES.get(given, given)
            if option not in cls.takes or option in options:
                takes = f"It takes {listed(cls.takes)}, once each." if cls.takes else "It has no options."
                raise Misuse(value, f"{name}() cannot take {quoted(given)} here. {takes}")
            options[option] = value
        return options

    @classmethod
    def checked_options(cls, name: str, call: Call) -> dict[str, Node]:
        options = cls.given_options(name, call)
        return {option: cls.takes[option].checked(name, option, node) for option, node in options.items()}

    def check_together(self) -> None:
        """Raise `Misuse` if options that are each in order do not go together."""

    def with_options(self, options: Mapping[str, Node]) -> Function:
        return replace(self, options=tuple(sorted({**dict(self.options), **options}.items())))

    def option(self, name: str) -> Any:
        """A number, a text, a tuple of either, or None."""
        if given := dict(self.options).get(name):
            return literal(given)
        return self.takes[name].default if name in self.takes else None

    @property
    def argument(self) -> Node:
        return self.arguments[0]

    @cached_property
    def key(self) -> str:
        """The name of its learned state."""
        return canonical(self)

    @property
    def label(self) -> str | None:
        """Its name in results, if that is not what the user wrote."""
        return None

    def parts(self) -> tuple[Function, ...]:
        """The factors whose product it is."""
        return (self,)


Functions = Mapping[str, type[Function]]


class Wrapper(Function):
    """Puts a column under a prior. If that is a category, it has no reference level and may meet new ones."""

    is_standardised = False


class Pooled(Wrapper):
    """(1 | g)."""

    stands_alone = True

    @classmethod
    def over(cls, parts: Sequence[Node]) -> Pooled:
        """From the columns and calendar terms that are crossed."""
        source = parts[0] if len(parts) == 1 and isinstance(parts[0], Name) else Crossing(":", tuple(parts))
        return cls("pooled", (AsCategory("C", (source,)),), span=parts[0].span)

    @property
    def crossed(self) -> tuple[Node, ...]:
        (source,) = children(self.argument)
        return source.arguments if isinstance(source, Crossing) else (source,)


class Crossing(Function):
    """The grouping of (1 | a:b) or (1 | month(day)), which has a level for each combination that occurs."""

    reads = "label"

    @property
    def label(self) -> str:
        return ":".join(getattr(part, "label", None) or columns_in(part)[0] for part in self.arguments)


class Categorical(Function):
    stands_alone = True
    is_standardised = False

    @property
    def source(self) -> Node:
        """The column, or the discrete function, that gives the levels."""
        return self.argument


class AsCategory(Categorical):
    """`C(x)`."""

    takes: ClassVar = {"ref": Option(None, lambda value: isinstance(value, str | float), _A_LEVEL)}
    reads = "label"

    @classmethod
    def of(cls, name: str, call: Call, check: Check) -> Function:
        options = cls.checked_options(name, call)
        inner = check(call.arguments[0], whole_factor=True)
        if not isinstance(inner, Categorical):
            if not (isinstance(inner, Name) or (isinstance(inner, Function) and inner.is_discrete)):
                raise Misuse(call, f"{call.function}() takes the name of a column.")
            inner = AsCategory("C", (inner,))
        return replace(inner.with_options(options), span=call.span)

    @property
    def label(self) -> str:
        inner = self.argument
        return f"C({inner.label if isinstance(inner, Function) else columns_in(inner)[0]})"


class Relevel(AsCategory):
    """As in R, the reference goes first, and a number is its place among the levels."""

    @classmethod
    def of(cls, name: str, call: Call, check: Check) -> Function:
        category = super().of(name, call, check)
        if "ref" not in cls.given_options(name, call):
            raise Misuse(call, 'Name the reference level, as in relevel(town, ref="Ames").')
        return category.with_options({"relevel": node_of(1.0)})
