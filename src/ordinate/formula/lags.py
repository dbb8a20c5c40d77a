"""`lag` and `diff`. To a formula each is a column, which the table computes before a term sees the rows."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ordinate.formula.functions import Misuse
from ordinate.formula.literals import items, literal
from ordinate.formula.nodes import Call, Name, Node, walk

LAG_FUNCTIONS = ("lag", "diff")
_LONGEST = 100_000


@dataclass(frozen=True, eq=False)
class Lagged(Name):
    """The value of `inner` some steps before, or its change since then."""

    inner: Node
    steps: int
    is_difference: bool

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Name) and self.name == other.name

    __hash__ = Name.__hash__

    @property
    def meaning(self) -> tuple[Node, int, bool]:
        """The same for lag(y) and lag(y, 1)."""
        return self.inner, self.steps, self.is_difference

    @property
    def reach(self) -> int:
        """How many steps back it looks, with the lags inside it."""
        return self.steps + max((lag.reach for lag in lags_in([self.inner]).values()), default=0)

    @property
    def copies(self) -> str | None:
        """The column whose cells it takes as they are, and so whose type it has."""
        return self.inner.name if isinstance(self.inner, Name) and not self.is_difference else None


def steps_of(call: Call) -> list[int | None]:
    """None stands for the one step that goes unsaid."""
    given = [*call.arguments[1:], *(value for _, value in call.options)]
    if not call.arguments or given[1:] or any(name not in ("k", "lag") for name, _ in call.options):
        raise Misuse(call, f"Write {call.function}(x), or {call.function}(x, k) to look k steps back.")
    if not given:
        return [None]
    steps = items(literal(given[0]))
    if not (steps and all(isinstance(k, float) and 0 <= k <= _LONGEST and k % 1 == 0 for k in steps)):
        rule = f"The steps back must be whole numbers from 0 to {_LONGEST:,}, as in 2, 1:3 or c(1, 12)."
        raise Misuse(given[0], rule)
    return list(dict.fromkeys(map(int, steps)))


def mentions_lags(*texts: str | None) -> bool:
    return any(re.search(r"(?<![\w.])(lag|diff)\s*\(", re.sub("`[^`]*`", "", text or "")) for text in texts)


def lags_in(nodes: Iterable[Node]) -> dict[str, Lagged]:
    """By name, inner ones first."""

    def found(root: Node) -> Iterator[Lagged]:
        for node in walk(root):
            if isinstance(node, Lagged):
                yield from found(node.inner)
                yield node

    return {lag.name: lag for node in nodes for lag in found(node)}
