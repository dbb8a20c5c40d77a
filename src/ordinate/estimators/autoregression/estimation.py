"""From series to their autoregression, with errors that its own choices do not flatter."""

import numpy as np

from ordinate.estimators.autoregression.backtests import BLOCKS, Backtests
from ordinate.estimators.autoregression.equations import LagEquations, Settings
from ordinate.estimators.autoregression.search import search
from ordinate.fitted.autoregression.accuracy import Accuracy
from ordinate.fitted.autoregression.autoregression import Autoregression
from ordinate.fitted.autoregression.features import effects_of
from ordinate.fitted.autoregression.history import running_mean
from ordinate.fitted.autoregression.panel import Form, Panel
from ordinate.fitted.autoregression.typical import Typical
from ordinate.forecasting.step_errors import StepErrors
from ordinate.kernels.pair import Floats

_WILD = 6  # times the large errors. One beyond that would widen every interval


def estimate(tests: Backtests) -> tuple[Autoregression, Accuracy]:
    others, histories = tests.others, tests.others.histories
    columns = others.ranked(Settings(Form(tests.seasons.short, tests.width), ())) if others.features else []
    settings = search(tests, columns)
    misses, scaled = _nested_errors(tests, columns, settings)
    slopes = others.slopes(settings, tests.width)
    panel = Panel(settings.form, tests.values, effects_of(slopes, histories))
    orders = tests.orders[tests.orders <= settings.lags[-1]]
    coefficients = LagEquations.of(panel.history, orders, 0, tests.width).solved(settings)
    sizes = np.abs(scaled[np.abs(scaled) > 0])
    most = _WILD * np.quantile(sizes, 0.9) if len(sizes) else 0.0
    errors = StepErrors.of(scaled.clip(-most, most), tests.origins)
    typical = Typical.of(tests.whole, histories.ends)
    found = Autoregression(
        histories.response, tests.width, settings.form, coefficients, slopes, errors, typical
    )
    return found, _accuracy(tests, misses)


def _nested_errors(tests: Backtests, columns: list[str], best: Settings) -> Floats:
    """Both kinds of `Backtests.errors`. Those in each block are from a search that never saw it.

    That search only takes or leaves the best sharing, since each one is slow to try.
    """
    chosen = [
        search(tests, columns, block, [best.sharing] if best.sharing else []) for block in range(BLOCKS)
    ]
    errors = {settings: np.array(tests.errors(settings, tests.steps)) for settings in dict.fromkeys(chosen)}
    return np.asarray(np.choose(tests.blocks, [errors[settings] for settings in chosen]))


def _accuracy(tests: Backtests, misses: Floats) -> Accuracy:
    actual, filled, season = tests.later(tests.values), tests.whole.filled, tests.seasons.short
    known = ~np.isnan(actual) & (np.arange(tests.steps) < tests.horizon)
    counts, steps = known.sum(axis=0), np.flatnonzero(known.any(axis=0))
    last = filled[tests.rows, tests.origins][:, None]
    periods = tests.origins[:, None] + 1 - season + np.arange(tests.steps) % season
    seasonal = filled[tests.rows[:, None], np.maximum(periods, 0)]
    unit = float(np.abs(actual[known]).max()) or 1.0  # so that no square overflows

    def means(errors: Floats, power: int) -> Floats:
        return np.asarray((np.abs(errors / unit) ** power).sum(axis=0, where=known)[steps] / counts[steps])

    def rmse(errors: Floats) -> float:
        return unit * float(np.sqrt(means(errors, 2).mean()))

    return Accuracy(
        rmse=rmse(misses),
        mae=unit * float(means(misses, 1).mean()),
        last_step_rmse=unit * float(np.sqrt(means(misses, 2)[-1])),
        last_value_rmse=rmse(actual - last),
        last_season_rmse=rmse(actual - np.where(np.isnan(seasonal), last, seasonal)),
        average_rmse=rmse(actual - running_mean(tests.values)[tests.rows, tests.origins][:, None]),
        steps=int(steps[-1]) + 1,
        origins=len(np.unique(tests.origins)),
        forecasts=int(counts.sum()),
    )
