"""What a formula function gives: a column of numbers, levels or a basis. Any of them may learn a state."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable
from typing import Any, Protocol

from ordinate.design.quantiles import Quantiles
from ordinate.formula.functions import Function, Option
from ordinate.formula.nodes import Node
from ordinate.kernels.pair import Floats, Pair
from ordinate.kernels.rows import Codes
from ordinate.tables.batch import Batch

Value = Floats | Pair
State = tuple[float, ...]  # empty where nothing has been learned
Inverse = Callable[[Floats], Floats]
Rate = Callable[[Node], Any]  # an expression's derivative with respect to the column in question


def rounded(value: Value) -> Floats:
    return value.hi if isinstance(value, Pair) else value


class Scope(Protocol):
    """What a function may ask of `expressions.Evaluator`."""

    batch: Batch

    def value(self, node: Node) -> Value: ...
    def numbers(self, node: Node) -> Floats: ...
    def against(self, node: Node, values: Floats, boundaries: Iterable[float]) -> Floats: ...
    def state(self, call: Function) -> State: ...
    def zone(self, call: Function) -> str | None: ...
    def offsets(self, column: str, term: Callable[[Floats], Floats] | None = None) -> Floats | None: ...


class Transform(Function):
    """Gives one column of numbers."""

    @abstractmethod
    def value(self, scope: Scope) -> Value: ...

    def derivative(self, scope: Scope, rate: Rate) -> Any:
        """By the chain rule. The default suits a function that is flat between its steps."""
        return 0.0

    def inverse(self, state: State) -> Inverse | None:
        return None


class Discrete(Function):
    """Gives levels."""

    is_discrete = True

    @abstractmethod
    def levels(self, scope: Scope) -> Codes[str]: ...

    @abstractmethod
    def ordered(self, labels: Collection[str], state: State) -> tuple[str, ...]: ...


class Learner(Function):
    """Learns a state from the training values of its argument, in a pass before the moments."""

    @property
    def learns(self) -> bool:
        return True

    def summary(self, x: Floats, counts: Floats | None) -> Any:
        """Of one batch. Summaries add, and `learn` gets their sum."""
        return Quantiles.of(x, counts)

    @abstractmethod
    def learn(self, summary: Any) -> State: ...

    @abstractmethod
    def accepts(self, state: State) -> bool:
        """Whether a state from a model file is one that it could have learned."""


def learns(node: Node) -> bool:
    return isinstance(node, Learner) and node.learns


class Basis(Learner):
    """Gives several columns from one number."""

    stands_alone = True

    @property
    def degree(self) -> int:
        """It spans the polynomials up to this degree."""
        return int(self.option("degree") or 1)

    @abstractmethod
    def width(self, state: State) -> int: ...

    def columns(self, x: Value, state: State) -> list[Value]:
        """Never asked of hats, which give only the entries that a row touches."""
        raise NotImplementedError

    def derivatives(self, x: Floats, state: State) -> list[Floats]:
        raise NotImplementedError


def count_option(default: int | None, limit: int, least: int = 1) -> Option:
    def accepts(value: Any) -> bool:
        return isinstance(value, float) and value.is_integer() and value >= least

    return Option(default, accepts, f"a whole number, {least} or more", limit)
