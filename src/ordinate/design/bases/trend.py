"""How the curve of a table's time carries on past the latest row."""

from dataclasses import dataclass

from ordinate import limits

_FINEST = 1 / 50  # of the span: the least gap before a new knot, so that their number grows with its log


@dataclass(frozen=True)
class Trend:
    """Past the `end` the curve goes on in a straight line, at a `share` of its slope over the `window`."""

    end: float  # the latest time of any row. After an update, the last knot may lie beyond it
    share: float = 0.0
    window: float = 1.0  # the latest part of the span, as a share of it
    reach: float = 1.0  # in spans. After that the curve is flat, so a mistyped year has a bounded effect


def knots_up_to(knots: tuple[float, ...], end: float) -> tuple[float, ...]:
    """With further knots as far as this time. Earlier rows touch no new hat, so their moments still hold."""
    while knots[-1] < end and len(knots) < limits.HATS:
        step = (knots[-1] - knots[0]) * max(1 / (len(knots) - 1), _FINEST)
        knots = (*knots, knots[-1] + step)
    return knots
