"""Rolling-origin backtests of a trend, on the mean partial residual of each short stretch of time.

At each origin the curve is smoothed again from the earlier stretches alone, and carried on as `Trend` would.
It is judged against the curve through all the stretches, so the noise of single rows plays no part.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from ordinate.design.bases.trend import Trend
from ordinate.fitted.predictive.wander import Wander
from ordinate.kernels.pair import Floats

_STRETCHES, _MOST_KNOTS, _LEAST_PAST = 200, 30, 3
_ORIGINS, _HORIZON = np.linspace(0.35, 0.92, 12), 0.3  # as shares of the stretches, and of the span
_STIFFNESSES = 10.0 ** np.arange(-2, 5.5, 0.5)
_SHARES, _WINDOWS, _POWERS = (0.0, 0.25, 0.5, 0.75, 1.0), (1.0, 0.5, 0.25), (0.5, 0.75, 1.0)
# A random walk often seems to drift, so a whole slope, and a shorter window, must each gain this much.
_FOR_A_SLOPE, _FOR_A_WINDOW = 0.4, 0.2
# The origins overlap, and so tell as much as about four. This is Student's t at 95% over the normal's.
_FEW_ORIGINS = 1.4


def stretch_sums(times: Floats, values: Floats, weights: Floats, ends: tuple[float, float]) -> Floats:
    """Σw, Σw·place and Σw·value for each stretch, where a place runs from 0 to 1 between the ends."""
    places = (times - ends[0]) / (ends[1] - ends[0])
    is_used = (places >= 0) & (places <= 1) & np.isfinite(values)
    places, values, weights = places[is_used], values[is_used], weights[is_used]
    at = np.rint(places * (_STRETCHES - 1)).astype(np.int64)
    return np.array([np.bincount(at, weights * each, _STRETCHES) for each in (1.0, places, values)], float)


@dataclass(frozen=True, eq=False)
class TrendBacktest:
    """Each array has an entry for each origin and later stretch."""

    distances: Floats  # in spans
    moves: Floats  # of the curve since the origin
    slopes: dict[float, Floats]  # known at the origin, over each window

    @classmethod
    def of(cls, sums: Floats, knots: int) -> Self | None:
        """None if the stretches that have rows are too few."""
        weights, places, values = sums[:, sums[0] > 0]
        places, values, count = places / weights, values / weights, len(weights)
        if count <= _LEAST_PAST:
            return None
        spacing, weights = np.ptp(places) / (min(knots, _MOST_KNOTS) - 1), weights / weights.mean()
        curve, found = np.interp(places, *_smoothed(places, values, weights, spacing)), []
        for past in np.unique(np.rint(_ORIGINS * count).clip(_LEAST_PAST, count - 1).astype(int)):
            at, heights = _smoothed(places[:past], values[:past], weights[:past], spacing)
            ahead = places[past:] - at[-1]
            near = ahead <= max(_HORIZON, ahead[0])
            lengths = np.ptp(at) * np.array(_WINDOWS)
            slopes = (heights[-1] - np.interp(at[-1] - lengths, at, heights)) / lengths
            found.append(np.broadcast_arrays(ahead[near], curve[past:][near] - heights[-1], *slopes[:, None]))
        distances, moves, *each = np.hstack(found)
        return cls(distances, moves, dict(zip(_WINDOWS, each)))

    def errors(self, share: float, window: float) -> Floats:
        return self.moves - share * self.slopes.get(window, self.slopes[1.0]) * self.distances

    def wander(self, trend: Trend, span: float) -> Wander:
        """The size of the errors, and the power of the distance under which they are likeliest."""
        errors = self.errors(trend.share, trend.window)
        unit = float(np.abs(errors).max()) or 1.0
        squares = (errors / unit) ** 2

        def fitted(power: float) -> tuple[float, Wander]:
            growth = (self.distances / _HORIZON) ** (2 * power)
            variance = squares.sum() / growth.sum()
            each = variance * growth + 0.05 * squares.mean() + 1e-300  # the level is off at the origin too
            deviation = _FEW_ORIGINS * unit * float(np.sqrt(variance))
            return float((np.log(each) + squares / each).sum()), Wander(deviation, _HORIZON * span, power)

        return min(map(fitted, _POWERS), key=lambda each: each[0])[1]


def best_rule(backtests: Sequence[TrendBacktest]) -> tuple[float, float]:
    """The share of the slope and its window. Each series counts alike, whatever its units."""
    units = [float(np.abs(each.moves).max()) or 1.0 for each in backtests]

    def cost(rule: tuple[float, float]) -> float:
        squares = (np.mean((each.errors(*rule) / unit) ** 2) for each, unit in zip(backtests, units))
        mean = np.mean([np.log(square + 1e-12) for square in squares])
        return float(mean + np.log1p(_FOR_A_SLOPE * rule[0]) + np.log1p(_FOR_A_WINDOW * (rule[1] < 1)))

    return min(product(_SHARES, _WINDOWS), key=cost) if backtests else (0.0, 1.0)


def _smoothed(places: Floats, values: Floats, weights: Floats, spacing: float) -> tuple[Floats, Floats]:
    """Even knots and the heights there, under the prior of a random walk with drift. REML picks its size."""
    size = int(np.clip(np.rint(np.ptp(places) / spacing) + 1, 2, len(places)))
    knots, steps = np.linspace(places[0], places[-1], size), np.diff(np.eye(size), axis=0)
    hats = np.maximum(1 - np.abs(places[:, None] - knots) / (knots[1] - knots[0]), 0)
    steps -= steps.mean(axis=0)
    centre = values.mean()
    unit = np.abs(values - centre).max() or 1.0
    y = (values - centre) / unit
    systems = hats.T * weights @ hats + _STIFFNESSES[:, None, None] * (steps.T @ steps)
    heights = np.linalg.solve(systems, (hats.T @ (weights * y))[None, :, None])[..., 0]
    squares = (y - heights @ hats.T) ** 2 @ weights + _STIFFNESSES * ((heights @ steps.T) ** 2).sum(axis=1)
    criteria = (len(y) - 2) * np.log(squares + 1e-24) + np.linalg.slogdet(systems)[1]
    return knots, centre + unit * heights[np.argmin(criteria - (size - 2) * np.log(_STIFFNESSES))]
