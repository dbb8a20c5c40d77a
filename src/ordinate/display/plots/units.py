"""Ticks for an axis of changes in a prediction."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ordinate.fitted.links import Link, LogLink
from ordinate.text import number

if TYPE_CHECKING:
    from matplotlib.axis import Axis


def _round_percentage(exact: float) -> float:
    """One digit if that is near enough. Near −100%, what is left is rounded instead."""
    if exact < -90:
        return float(f"{100 + exact:.1g}") - 100
    rough = float(f"{exact:.1g}")
    if abs(rough - exact) <= 0.13 * abs(exact) and exact > -70:
        return rough
    return 5.0 * round(exact / 5) if 10 < abs(exact) < 100 else float(f"{exact:.2g}")


def mark_changes(axis: Axis, link: Link, centre: float = 0.0) -> None:
    """Under a log link, tick the axis at round percentages above and below `centre`."""
    from matplotlib.ticker import MaxNLocator

    if not isinstance(link, LogLink):
        return
    low, high = sorted(axis.get_view_interval())
    steps = np.asarray(
        MaxNLocator(5, steps=[1, 2, 2.5, 3, 4, 5, 6, 8, 10]).tick_values(low - centre, high - centre)
    )
    ticks = {}
    for step in steps:
        share = _round_percentage(link.percentage(step))
        if share > -100 and low <= (place := centre + math.log1p(share / 100) / math.log(link.base)) <= high:
            ticks[place] = f"{'+' if share > 0 else ''}{number(share, 6)}%".replace("-", "−")
    axis.set_ticks(list(ticks), list(ticks.values()))
