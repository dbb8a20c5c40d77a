"""Forecasts from origins in the latest periods, by coefficients that were fitted to earlier ones."""

from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from ordinate.estimators.autoregression.effects import OtherColumns
from ordinate.estimators.autoregression.equations import LagEquations, Settings
from ordinate.estimators.autoregression.season import Seasons
from ordinate.fitted.autoregression.features import effects_of
from ordinate.fitted.autoregression.panel import Form, Panel
from ordinate.kernels.pair import Floats, Ints

BLOCKS = 3  # runs of forecast periods. Each is scored under settings that the others chose
_MOST_LAGS, _MOST_CELLS = 400, 1 << 21


class Backtests:
    """A case is a series and an origin. Arrays have a row for each case, and a column for each step."""

    def __init__(self, others: OtherColumns, seasons: Seasons, horizon: int) -> None:
        self.others, self.values, self.seasons = others, others.histories.values, seasons
        count, self.width = self.values.shape
        self.whole = Panel(Form(seasons.short, self.width), self.values).history
        ages = self.whole.ages
        self.length = int(np.quantile(ages[ages[:, -1] >= min(ages.max(), 5), -1] + 1, 0.75))
        span = max(1, min(self.length // 2, max(3 * horizon, 2 * seasons.short, 12, 400 // count)))
        self.horizon = min(horizon, span)
        self.steps = min(max(horizon, 2 * seasons.short, 12), span)  # intervals are measured further
        wanted = min(span, max(12, 3000 // count), max(3, _MOST_CELLS // (count * self.steps)))
        origins = self.width - 1 - np.unique(np.rint(np.linspace(1, span, wanted)).astype(int))[::-1]
        folds = np.array_split(origins, min(len(origins), 3 if count > 20 else 6))
        self.stops = [int(fold[0]) + 1 for fold in folds]
        least = np.minimum(seasons.short, ages[:, -1:] // 2)
        places, self.rows = np.nonzero(((ages[:, origins] >= least) & ~np.isnan(self.values[:, origins])).T)
        self.origins = origins[places]
        self.periods = self.origins[:, None] + np.arange(1, self.steps + 1)
        self.blocks = np.minimum((self.periods - self.stops[0]) * BLOCKS // span, BLOCKS - 1)
        self._equations: dict[object, tuple[Panel, list[LagEquations]]] = {}
        self._squares: dict[Settings, Floats] = {}

    @cached_property
    def choices(self) -> list[int]:
        """The numbers of lagged changes to try."""
        short, long = self.seasons
        seasonal = {k * short + 1 for k in (1, 2, 3, 4, 6)} | {long + 1, long + short + 1, 2 * long + 1}
        lags = {0, 1, 2, 4, 8, 16, 32, 56} if short == 1 else {1, 4, *seasonal}
        most = min(_MOST_LAGS, max(self.length // 2, short + 1))
        return sorted(n for n in lags if n <= most)

    @cached_property
    def orders(self) -> Ints:
        fewer = {*range(13), 16, self.seasons.short, 2 * self.seasons.short}
        return np.array(sorted({n for n in fewer if n < self.choices[-1]} | {*self.choices}))

    def later(self, values: Floats) -> Floats:
        """What followed each origin."""
        padded = np.pad(values, ((0, 0), (0, self.steps)), constant_values=np.nan)
        return np.asarray(padded[self.rows[:, None], self.periods])

    def equations(self, settings: Settings) -> tuple[Panel, list[LagEquations]]:
        """Those of the periods before each fold. Other columns' slopes are from before the first."""
        if (key := (settings.form, settings.columns)) not in self._equations:
            slopes = self.others.slopes(settings, self.stops[0])
            panel = Panel(settings.form, self.values, effects_of(slopes, self.others.histories))
            parts = (
                LagEquations.of(panel.history, self.orders, *ends) for ends in pairwise([0, *self.stops])
            )
            self._equations = dict([*self._equations.items()][-5:]) | {key: (panel, list(accumulate(parts)))}
        return self._equations[key]

    def errors(self, settings: Settings, steps: int) -> tuple[Floats, Floats]:
        """Of the mean, in the response's units; and of the interval's centre, in the series' scale."""
        panel, equations = self.equations(settings)
        misses = self.later(self.values)[:, :steps]
        scaled = self.later(np.where(panel.is_spike, np.nan, panel.transformed))[:, :steps]
        last = panel.history.scales[self.rows, -1:]  # serves a series until it first changes
        last = np.where(last > 0, last, np.nan)
        for own, (stop, end) in zip(equations, pairwise([*self.stops, self.width])):
            cases = (self.origins >= stop - 1) & (self.origins < end - 1)
            paths = panel.paths(own.solved(settings), self.rows[cases], self.origins[cases], steps, stop)
            misses[cases] -= paths.mean
            scaled[cases] = (scaled[cases] - paths.centre) / np.where(
                np.isnan(paths.scale), last[cases], paths.scale
            )
        return misses, scaled

    @cached_property
    def _weights(self) -> Floats:
        """Each series counts by its own seasonal change, as in MASE, and each step counts alike."""
        scales = self.whole.scales[self.rows, -1:]
        usable = ~np.isnan(self.later(self.whole.values)[:, : self.horizon]) & (scales > 0)
        return np.asarray(
            np.divide(1, scales * np.sqrt(usable.sum(axis=0)), out=np.zeros(usable.shape), where=usable)
        )

    @np.errstate(over="ignore", invalid="ignore")
    def loss(self, settings: Settings, without: int | None) -> float:
        """The sum of the series' scaled RMSEs up to the horizon, in all the blocks but one."""
        if settings not in self._squares:
            usable = self._weights > 0
            squares = (self.errors(settings, self.horizon)[0] * self._weights)[usable] ** 2
            cells = (self.rows[:, None] * BLOCKS + self.blocks[:, : self.horizon])[usable]
            sums = np.bincount(cells, squares, len(self.values) * BLOCKS)
            self._squares[settings] = sums.astype(float).reshape(-1, BLOCKS)
        loss = np.sqrt(self._squares[settings][:, np.arange(BLOCKS) != without].sum(axis=1)).sum()
        return float(loss) if np.isfinite(loss) else np.inf
