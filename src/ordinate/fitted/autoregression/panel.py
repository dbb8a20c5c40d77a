"""Series with all that turns them into an autoregression's terms and back: the log, and columns' effects."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordinate.fitted.autoregression.coefficients import Coefficients
from ordinate.fitted.autoregression.history import History, earlier, running_mean
from ordinate.forecasting.forecaster import Paths
from ordinate.kernels.pair import Floats, Ints, Mask

_MOST_LOG_VARIANCE = 2.0  # beyond it the lognormal's mean rests on a tail that no backtest has seen


@dataclass(frozen=True)
class Form:
    """How series are read."""

    season: int
    memory: int
    logged: bool = False
    proportional: bool = False  # whether other columns' effects are shares of a series' mean size


@dataclass(frozen=True, eq=False)
class Panel:
    """Series in a form. `effects` are those of the other columns, and may run on past the `values`."""

    form: Form
    values: Floats
    effects: Floats | None = None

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
        return History(self.transformed - effects, self.form.season, self.form.memory)

    @np.errstate(over="ignore", invalid="ignore")
    def paths(self, coefficients: Coefficients, rows: Ints, origins: Ints, steps: int, stop: int) -> Paths:
        """From each series and origin. A series that has never been negative stays so."""
        centre = coefficients.paths(self.history, rows, origins, steps, stop)
        if self.effects is not None:
            later = np.minimum(origins[:, None] + np.arange(1, steps + 1), self.effects.shape[1] - 1)
            centre += self.sizes[rows, origins][:, None] * self.effects[rows[:, None], later]
        scale, logs = self.history.scales[rows, origins][:, None], self.is_logged[rows, None]
        floor = np.where(self.is_signed[rows, None] | logs, -np.inf, 0.0)
        centre = np.maximum(centre, floor)

        def restore(values: Floats) -> Floats:
            return np.exp(values, out=np.maximum(values, floor), where=logs)

        variances = np.nan_to_num(scale) ** 2 * coefficients.variances(steps) if logs.any() else 0.0
        mean = restore(centre + np.where(logs, np.minimum(variances, _MOST_LOG_VARIANCE) / 2, 0))
        return Paths(mean, centre, np.where(scale > 0, scale, np.nan), restore)
