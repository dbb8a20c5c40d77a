"""Ticks in an axis's own units: percentage changes in a prediction, and dates."""

import math

from matplotlib import dates
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from ordinate.fitted.links import Link, LogLink
from ordinate.text import number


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
    if not isinstance(link, LogLink):
        return
    low, high = sorted(axis.get_view_interval())
    locator = MaxNLocator(5, steps=[1, 2, 2.5, 3, 4, 5, 6, 8, 10])
    ticks = {}
    for step in locator.tick_values(low - centre, high - centre):
        share = _round_percentage(link.percentage(step))
        if share > -100 and low <= (place := centre + math.log1p(share / 100) / math.log(link.base)) <= high:
            ticks[place] = f"{'+' if share > 0 else ''}{number(share, 6)}%".replace("-", "−")
    axis.set_ticks(list(ticks), list(ticks.values()))


def mark_dates(axis: Axis) -> None:
    # Matplotlib counts days from 1970, as we do.
    locator = dates.AutoDateLocator(minticks=3, maxticks=6)  # type: ignore[no-untyped-call]
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
