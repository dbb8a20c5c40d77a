"""Changes in a prediction, as a reader would say them: in percentages if the response is a logarithm."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ordinate.design.design import Design
from ordinate.design.percentages import log_base, percentage
from ordinate.formula.nodes import columns_in
from ordinate.text import number

if TYPE_CHECKING:
    from matplotlib.axis import Axis


def response_name(design: Design) -> str:
    """What changes are measured in. A percentage is of the column itself, not of its logarithm."""
    response = design.formula.responses[0]
    return columns_in(response.node)[0] if log_base(design) else response.label


def amount(design: Design, change: float) -> str:
    """The size of a change, without its sign. A fall is a percentage of where it started."""
    base = log_base(design)
    if base is None:
        return number(abs(change), 3)
    share = percentage(change, base)
    return f"{number(abs(share), 4 if share < -99 else 2)}%"


def signed(design: Design, change: float) -> str:
    if change == 0:
        return amount(design, 0.0)
    return ("+" if change > 0 else "−") + amount(design, change)


def _round_percentage(exact: float) -> float:
    """One digit if that is near enough. Near −100%, what is left is rounded instead."""
    if exact < -90:
        return float(f"{100 + exact:.1g}") - 100
    rough = float(f"{exact:.1g}")
    if abs(rough - exact) <= 0.13 * abs(exact) and exact > -70:
        return rough
    return 5.0 * round(exact / 5) if 10 < abs(exact) < 100 else float(f"{exact:.2g}")


def mark_percentages(axis: Axis, centre: float, base: float) -> None:
    """Tick an axis of logarithms at round percentages above and below `centre`."""
    from matplotlib.ticker import MaxNLocator

    low, high = sorted(axis.get_view_interval())
    steps = np.asarray(
        MaxNLocator(5, steps=[1, 2, 2.5, 3, 4, 5, 6, 8, 10]).tick_values(low - centre, high - centre)
    )
    ticks = {}
    for step in steps:
        share = _round_percentage(percentage(step, base))
        if share > -100 and low <= (place := centre + math.log1p(share / 100) / math.log(base)) <= high:
            ticks[place] = f"{'+' if share > 0 else ''}{number(share, 6)}%".replace("-", "−")
    axis.set_ticks(list(ticks), list(ticks.values()))
