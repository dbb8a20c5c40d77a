"""Turns the errors of backtests into an interval at each step ahead."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ordinate.kernels.pair import Floats, Ints

_LEVELS = np.array([0.2, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 0.99, 0.995, 0.999])
_BANDWIDTH = 0.35  # in the log of the step
_TAIL_CASES = 10  # so many errors beyond a quantile give it half the say, and the normal curve has the rest


@dataclass(frozen=True)
class StepErrors:
    """The size and shape of scaled forecast errors. With no `spreads`, nothing was measured."""

    spreads: tuple[float, ...] = ()  # the root mean square at steps 1, 2, …, smoothed and never falling
    df: tuple[float, ...] = ()  # how many independent errors each of those is worth
    growth: float = 0.5  # past the last of them, the spread is proportional to this power of the step
    tails: tuple[float, ...] = ()  # the quantiles of |error| / spread at `_LEVELS`, over the normal curve's

    @classmethod
    def of(cls, errors: Floats, origins: Ints, least_growth: float = 0.5) -> Self:
        """`errors` has a row for each series and origin, and a column for each step. NaN is unknown.

        `origins` has each row's period. The default growth is a random walk's.
        """
        known = np.isfinite(errors)
        if not known.any():
            return cls()
        horizon = np.flatnonzero(known.any(axis=0))[-1] + 1
        errors, known = errors[:, :horizon], known[:, :horizon]
        squares, counts = (np.where(known, errors, 0.0) ** 2).sum(axis=0), known.sum(axis=0)
        if not squares.any():
            return cls((0.0,) * horizon, (1.0,) * horizon, least_growth, (1.0,) * len(_LEVELS))
        power = _power(squares, counts)
        spreads = _smoothed(squares, counts, power)
        df = _independent(known, origins, power)
        sizes = np.abs(errors / np.where(spreads > 0, spreads, 1.0))[known]
        beyond = max(df) * (1 - _LEVELS)
        say = beyond / (beyond + _TAIL_CASES)
        tails = 1 + say * (np.quantile(sizes, _LEVELS) / _normal(_LEVELS) - 1)
        growth = max(min(power, 1.0), least_growth)
        return cls(tuple(spreads.tolist()), tuple(df), growth, tuple(tails.tolist()))

    @property
    def horizon(self) -> int:
        return len(self.spreads)

    def spread(self, steps: int) -> Floats:
        """The root mean square error at steps 1 to `steps`."""
        if not self.spreads:
            return np.full(steps, np.nan)
        beyond = np.arange(self.horizon + 1, steps + 1) / self.horizon
        return np.append(self.spreads[:steps], self.spreads[-1] * beyond**self.growth)

    def multiples(self, steps: int, level: float) -> Floats:
        """Half the width of the interval at each step. Student's t allows for a spread from few errors."""
        from scipy.special import stdtrit

        if not self.spreads:
            return np.full(steps, np.nan)
        df = np.take(self.df, np.arange(steps), mode="clip")
        normal = _normal(np.array([level]))
        shape = np.interp(normal, _normal(_LEVELS), self.tails)
        widths = self.spread(steps) * shape * stdtrit(df, (1 + level) / 2)
        return np.asarray(np.maximum.accumulate(widths))


def _normal(levels: Floats) -> Floats:
    from scipy.special import ndtri

    return np.asarray(ndtri((1 + levels) / 2))


def _power(squares: Floats, counts: Ints) -> float:
    """The slope of the log spread on the log step, from steps pooled by octaves."""
    logs = np.log(np.arange(1, len(squares) + 1))
    octaves = np.log2(np.arange(1, len(squares) + 1)).astype(np.int64)
    total, count, place = (np.bincount(octaves, each) for each in (squares, counts, counts * logs))
    used = total > 0
    if used.sum() < 2:
        return 0.0
    slope = np.polyfit(place[used] / count[used], np.log(total[used] / count[used]) / 2, 1)[0]
    return float(np.clip(slope, 0, 2))


def _smoothed(squares: Floats, counts: Ints, power: float) -> Floats:
    """The power law, times a kernel average of how far the mean squares are from it."""
    logs = np.log(np.arange(1, len(squares) + 1))
    law, ratios = np.exp(2 * power * logs), np.empty(len(logs))
    for step, own in enumerate(logs):
        distances = np.where(counts > 0, ((logs - own) / _BANDWIDTH) ** 2 / 2, np.inf)
        weights = np.exp(distances.min() - distances)
        ratios[step] = (weights @ (squares / law)) / (weights @ counts)
    return np.asarray(np.maximum.accumulate(np.sqrt(law * ratios)))


def _independent(known: np.ndarray, origins: Ints, power: float) -> list[float]:
    """Where errors build up, paths that overlap share theirs. Series share shocks, so n count as n^¾."""
    found: list[float] = []
    for step, own in enumerate(known.T, start=1):
        if not own.any():
            found.append(found[-1] if found else 1.0)
            continue
        distinct = np.unique(origins[own])
        overlap = step ** min(1.0, 2 * power)
        stretches = 1 + np.minimum(np.diff(distinct) / overlap, 1).sum()
        found.append(float(stretches * (own.sum() / len(distinct)) ** 0.75))
    # One origin's path still has many steps, which the smoothing pools.
    return [max(each, min(3.0, float(known.sum()))) for each in found]
