"""Series with all that turns them into an autoregression's terms and back: the log, and columns' effects."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordinate.fitted.autoregression.coefficients import Coefficients
from ordinate.fitted.autoregression.history import History, earlier, running_mean
from ordinate.forecasting.forecaster import Paths
from ordinate.kernels.pair import Floats, Ints, Mask

_MOST_LOG_VARIANCE = 2.0  # beyond it the lognormal's mean rests on a tail that no backtest has seen
_SPIKE = 20  # times a series' large changes


@dataclass(frozen=True)
class Form:
    """How series are read."""

    season: int
    memory: int
    logged: bool = False
    proportional: bool = False  # whether other columns' effects are shares of a series' mean size
    pattern: float = 0.0


@dataclass(frozen=True, eq=False)
class Panel:
    """Series in a form. `effects` are those of the other columns, and may run on past the `values`."""

    form: Form
    values: Floats
    effects: Floats | None = None
    drops_spikes: bool = True

    @cached_property
    def is_logged(self) -> Mask:
        """A series with a value of zero or less stays as it is. The coefficients have no units."""
        return np.asarray(~(self.values <= 0).any(axis=1) & self.form.logged)

    @cached_property
    def is_signed(self) -> Mask:
        return np.asarray((self.values < 0).any(axis=1))

    @cached_property
    def transformed(self) -> Floats:
        return np.log(self.values, out=self.values.copy(), where=self.is_logged[:, None])

    @cached_property
    def sizes(self) -> Floats:
        """What an effect is multiplied by after each period."""
        if not (self.form.proportional or self.form.logged):
            return np.ones_like(self.values)
        return np.where(self.is_logged[:, None], 1.0, running_mean(np.abs(self.values)))

    @cached_property
    def multipliers(self) -> Floats:
        """Of each period's own effect."""
        before = earlier(self.sizes, 1)
        return np.where(np.isnan(before), self.sizes, before)

    @cached_property
    def history(self) -> History:
        effects = 0 if self.effects is None else self.multipliers * self.effects[:, : self.values.shape[1]]
        values = self.transformed - effects
        values = np.where(spikes(values), np.nan, values) if self.drops_spikes else values
        return History(values, self.form.season, self.form.memory, self.form.pattern)

    @property
    def is_spike(self) -> Mask:
        return np.asarray(np.isnan(self.history.values) & ~np.isnan(self.values))

    @np.errstate(over="ignore", invalid="ignore")
    def paths(self, coefficients: Coefficients, rows: Ints, origins: Ints, steps: int, stop: int) -> Paths:
        """From each series and origin, by coefficients that may adapt to the periods before `stop`."""
        centre = coefficients.paths(self.history, rows, origins, steps, stop)
        if self.effects is not None:
            later = np.minimum(origins[:, None] + np.arange(1, steps + 1), self.effects.shape[1] - 1)
            centre += self.sizes[rows, origins][:, None] * self.effects[rows[:, None], later]
        scale, logs = self.history.error_scales(rows, origins)[:, None], self.is_logged[rows, None]
        centre = np.where(logs, centre, self.restored(rows, centre))
        squared_scales = np.nan_to_num(self.history.scales[rows, origins, None]) ** 2
        variances = squared_scales * coefficients.variances(steps)
        mean = self.restored(rows, centre + np.where(logs, np.minimum(variances, _MOST_LOG_VARIANCE) / 2, 0))
        return Paths(mean, centre, np.where(scale > 0, scale, np.nan))

    def restored(self, rows: Ints, values: Floats) -> Floats:
        """In the response's units. A series that has never been negative stays so."""
        floored = np.maximum(values, np.where(self.is_signed[rows, None], -np.inf, 0.0))
        return np.asarray(np.exp(values, out=floored, where=self.is_logged[rows, None]))


def spikes(values: Floats) -> Mask:
    """The lone values that are far above or below both their neighbours, which would otherwise echo on."""
    changes = np.diff(values, axis=1, prepend=np.nan, append=np.nan)
    sizes = np.sort(np.where(np.abs(changes) > 0, np.abs(changes), np.inf), axis=1)
    counts = np.isfinite(sizes).sum(axis=1, keepdims=True)
    bar = _SPIKE * np.take_along_axis(sizes, np.maximum(counts * 9 // 10 - 1, 0), axis=1)
    into, out = changes[:, :-1], changes[:, 1:]
    return np.asarray(
        (counts >= 20) & (np.minimum(np.abs(into), np.abs(out)) > bar) & ((into > 0) != (out > 0))
    )
