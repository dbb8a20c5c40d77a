"""The scale on which θ acts, and so how a change in the linear predictor is told."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

from ordinate.text import number


@dataclass(frozen=True)
class Link:
    """The identity: a change is told in the units of the formula's left side."""

    multiplies: ClassVar[bool] = False

    def change(self, step: float) -> float:
        """What a step of the linear predictor does to the response."""
        return step

    def size(self, deviation: float | None) -> str:
        """A typical move either way, in words."""
        return number(deviation, 3)


@dataclass(frozen=True)
class LogLink(Link):
    """Terms multiply the response's own column, so a change is told as a percentage."""

    base: float = math.e

    multiplies = True

    def change(self, step: float) -> float:
        return 100 * math.expm1(min(step * math.log(self.base), 700))

    def size(self, deviation: float | None) -> str:
        if deviation is None or math.isnan(deviation):
            return super().size(deviation)
        return f"{number(self.change(deviation), 2)}%"
