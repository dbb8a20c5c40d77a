"""The scale on which θ acts, and so how a change in the linear predictor is told to a reader."""

import math
from dataclasses import dataclass

import numpy as np

from ordinate.design.design import Design
from ordinate.design.functions.elementwise import Elementwise
from ordinate.formula.nodes import Name
from ordinate.kernels.pair import Floats
from ordinate.text import number


@dataclass(frozen=True)
class Link:
    """The identity: changes are in the units of the formula's left side."""

    response: str  # what they are changes of

    def amount(self, change: float) -> str:
        """The size of a change, without its sign."""
        return number(abs(change), 3)

    def signed(self, change: float) -> str:
        return ("" if change == 0 else "+" if change > 0 else "−") + self.amount(change)

    def size(self, deviation: float | None) -> str:
        """A typical move either way, if it is known."""
        return number(deviation, 3) if deviation is None or math.isnan(deviation) else self.amount(deviation)

    def inverse(self, value: float) -> float:
        return value

    def derivatives(self, linear: Floats) -> tuple[Floats, Floats]:
        """The first and the second of the inverse."""
        return np.ones(len(linear)), np.zeros(len(linear))


@dataclass(frozen=True)
class LogLink(Link):
    """Terms multiply the response's own column, so a change is a percentage of where it started."""

    base: float

    def percentage(self, change: float) -> float:
        return 100 * math.expm1(min(change * math.log(self.base), 700))

    def amount(self, change: float) -> str:
        share = self.percentage(change)
        return f"{number(abs(share), 4 if share < -99 else 2)}%"

    def inverse(self, value: float) -> float:
        return float(self.base**value)

    def derivatives(self, linear: Floats) -> tuple[Floats, Floats]:
        rate, mean = math.log(self.base), self.base**linear
        return rate * mean, rate * rate * mean


@dataclass(frozen=True)
class LogitLink(LogLink):
    """Terms multiply the odds of an event."""

    event: str

    def inverse(self, value: float) -> float:
        return (1 + math.tanh(value / 2)) / 2

    def derivatives(self, linear: Floats) -> tuple[Floats, Floats]:
        odds = np.exp(-np.abs(linear))
        first = odds / np.square(1 + odds)
        return first, -first * np.tanh(linear / 2)


def percentage(chance: float) -> str:
    """Never 0% or 100%, which would claim certainty."""
    if not 1e-4 <= chance <= 0.999:
        return "under 0.01%" if chance < 0.5 else "over 99.9%"
    return f"{number(100 * chance, 3 if chance > 0.99 else 2)}%"


def points(change: float) -> str:
    """A change in a chance, in percentage points."""
    return f"{number(100 * change, 2)} points"


def link_of(design: Design) -> Link:
    """That of the formula's left side, which may be the logarithm of a column."""
    response = design.formula.responses[0]
    node = response.node
    if isinstance(node, Elementwise) and isinstance(node.argument, Name) and not node.options:
        base = node.rule.log_base
        return LogLink(node.argument.name, base) if base else Link(response.label)
    return Link(response.label)
