"""Series as an autoregression reads them. Whatever is held for a period rests on no later period."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ordinate.kernels.pair import Floats, Ints

LEADING = 3  # the regressors before the lags: the scale, the distance from the mean, and the mean change
_LONG_RUN_SHARE = 0.2  # of a scale, so that a calm spell does not take it to zero
_LEAST_SHARE = 1e-3  # of the mean change in a period, for a season that repeats exactly


@dataclass(frozen=True, eq=False)
class History:
    """A row of `values` for each series, which ends in the last column. NaN is a gap, or before the start."""

    values: Floats
    season: int
    memory: int  # the periods that a scale mostly rests on
    pattern: float = 0.0  # how much of its weight a cycle keeps in the seasonal pattern. Zero is no pattern

    @cached_property
    def ages(self) -> Ints:
        """How many changes a series has made up to each period. It is negative before the first value."""
        seen = ~np.isnan(self.values)
        first = np.where(seen.any(axis=1), seen.argmax(axis=1), seen.shape[1])
        ages: Ints = np.arange(seen.shape[1]) - first[:, None]
        return ages

    @cached_property
    def filled(self) -> Floats:
        """A gap takes the value of a season before, or failing that the last value."""
        filled, season = self.values.copy(), self.season
        gaps = np.isnan(filled) & (self.ages > 0)
        for period in np.flatnonzero(gaps.any(axis=0)):
            rows = np.flatnonzero(gaps[:, period])
            step = 0.0
            if season > 1 and period > season:
                step = np.nan_to_num(filled[rows, period - season] - filled[rows, period - season - 1])
            filled[rows, period] = filled[rows, period - 1] + step
        return filled

    @cached_property
    def changes(self) -> Floats:
        """Since the period before, less any seasonal pattern; and zero where there is none."""
        changes = self.filled - earlier(self.filled, 1)
        if self.pattern:
            sums = np.pad(np.nan_to_num(self._phase_means).cumsum(axis=1), ((0, 0), (1, 0)))
            centres = (sums[:, self.season : -1] - sums[:, : -self.season - 1]) / self.season
            changes -= self._phase_means[:, : -self.season] - centres
        return np.nan_to_num(changes)

    @cached_property
    def _phase_means(self) -> Floats:
        """For each period and a season more, the mean of the changes at its phase in earlier cycles."""
        (count, width), season = self.values.shape, self.season
        changes = self.filled - earlier(self.filled, 1)
        cycles = np.pad(changes, ((0, 0), (season, -width % season)), constant_values=np.nan)
        phases = cycles.reshape(count, -1, season).swapaxes(1, 2).reshape(count * season, -1)
        means = running_mean(phases, self.pattern).reshape(count, season, -1).swapaxes(1, 2)
        return means.reshape(count, -1)[:, : width + season]

    def pattern_after(self, rows: Ints, origins: Ints) -> Floats:
        """How far the season takes each of the next cycle's values from that at the origin."""
        if not self.pattern:
            return np.zeros((len(rows), 1))
        ahead = np.nan_to_num(sliding_window_view(self._phase_means, self.season, axis=1)[rows, origins + 1])
        return np.asarray((ahead - ahead.mean(axis=1, keepdims=True)).cumsum(axis=1))

    @cached_property
    def means(self) -> Floats:
        return running_mean(self.values)

    @cached_property
    def scales(self) -> Floats:
        """The mean absolute change across a season, or across a period while a season has not passed."""
        moves = np.abs(self.values - earlier(self.filled, self.season))
        recent, whole = running_mean(moves, 1 - 1 / self.memory), running_mean(moves)
        scales = (1 - _LONG_RUN_SHARE) * recent + _LONG_RUN_SHARE * whole
        return np.where(np.isnan(scales), self._steps, np.maximum(scales, _LEAST_SHARE * self._steps))

    @cached_property
    def _steps(self) -> Floats:
        return running_mean(np.abs(self.values - earlier(self.filled, 1)))

    @cached_property
    def _trends(self) -> Floats:
        """The mean change in a period, measured across seasons."""
        return np.nan_to_num(running_mean(self.values - earlier(self.filled, self.season))) / self.season

    def error_scales(self, rows: Ints, origins: Ints) -> Floats:
        """Wider where the scale rests on few changes."""
        ages = np.maximum(self.ages[rows, origins], 1)
        counts = np.where(ages < self.season, ages, ages - self.season + 1)
        return np.asarray(
            self.scales[rows, origins] * (1 + 1 / counts) + self._steps[rows, origins] / counts**2
        )

    def regressors(self, rows: Ints, origins: Ints, lags: int) -> Floats:
        """For the period after each origin: the `LEADING` ones, and the latest changes."""
        found = np.empty((len(rows), LEADING + lags))
        found[:, 0] = np.nan_to_num(self.scales[rows, origins])
        found[:, 1] = self.filled[rows, origins] - self.means[rows, origins]
        found[:, 1] += self.pattern_after(rows, origins).mean(axis=1)
        found[:, 2] = self._trends[rows, origins]
        if lags:
            last = self.values.shape[1] - 1
            found[:, LEADING:] = sliding_window_view(self._reversed(lags), lags, axis=1)[rows, last - origins]
        return found

    def scaled_rows(self, rows: Ints, origins: Ints, lags: int) -> Floats:
        """The next change, then its regressors, over the scale."""
        found = np.column_stack([self.changes[rows, origins + 1], self.regressors(rows, origins, lags)])
        found /= self.divisors(rows, origins)[:, None]
        return found

    def divisors(self, rows: Ints, origins: Ints) -> Floats:
        """The scale at each origin, but more where the next change doubles it."""
        return np.fmax(self.scales[rows, origins], self.scales[rows, origins + 1] / 2)

    def usable_origins(self, start: int, stop: int) -> tuple[Ints, Ints]:
        """The series and origins of the known changes into the periods from `start` up to `stop`."""
        start = max(start, 1)
        known = ~np.isnan(self.values[:, start:stop] - self.values[:, start - 1 : stop - 1])
        known &= self.ages[:, start:stop] > (self.season if self.pattern else 0)
        rows, origins = np.nonzero(known & (self.scales[:, start:stop] > 0))
        return rows, origins + start - 1

    def _reversed(self, lags: int) -> Floats:
        """The changes from the latest back, with room for `lags` more."""
        kept: Floats | None = self.__dict__.get("_padded")
        if kept is None or kept.shape[1] < self.values.shape[1] + lags:
            kept = self.__dict__["_padded"] = np.pad(self.changes[:, ::-1], ((0, 0), (0, lags)))
        return kept


def earlier(values: Floats, periods: int) -> Floats:
    shifted = np.full_like(values, np.nan)
    shifted[:, periods:] = values[:, :-periods]
    return shifted


def running_mean(values: Floats, decay: float = 1.0) -> Floats:
    """Of each row up to each column, without its NaNs. A value's weight falls by `decay` each period."""
    seen = ~np.isnan(values)
    sums = np.stack([np.where(seen, values, 0.0), seen])
    if decay == 1:
        sums = sums.cumsum(axis=2)
    else:
        reach = 1  # by doubling, so that the loop is short
        while reach < values.shape[1] and decay**reach > 1e-17:
            sums[..., reach:] += decay**reach * sums[..., :-reach]
            reach *= 2
    return np.asarray(np.divide(sums[0], sums[1], out=np.full(values.shape, np.nan), where=sums[1] > 0))
