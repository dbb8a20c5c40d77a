"""How a model came to be: what it was fitted on, and with what options."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ordinate.options import Penalty

Bounds = Mapping[str, tuple[float | None, float | None]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Record:
    trained_on: str
    n_dropped: int = 0
    notes: tuple[str, ...] = ()
    penalty: Penalty | None = None
    bounds: Bounds = field(default_factory=dict)
    also: tuple[str, ...] = ()  # columns outside the formula whose gaps dropped rows
    group: tuple[str, str] | None = None  # the column and the level, for one model of many
