"""Pictures of a series with its forecast, and of the error at each step ahead."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib import dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ordinate.display.plots.drawing.canvas import BLUE, GREY, INK, ORANGE, axes, legend
from ordinate.display.plots.drawing.labels import short
from ordinate.display.plots.drawing.ticks import mark_dates
from ordinate.display.plots.rows import floats
from ordinate.errors import OptionError
from ordinate.evaluation.backtest_result import Backtest
from ordinate.forecasting.histories import Histories
from ordinate.forecasting.outlook import Outlook
from ordinate.kernels.pair import Floats
from ordinate.model.forecasts import Forecasts
from ordinate.text import listed, quoted

SHOWN_PERIODS = 600  # the most of a history


def forecast(
    source: Forecasts | Backtest,
    data: Any = None,
    steps: int | None = None,
    *,
    future: Any = None,
    series: str | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """One series of `data`, by default the largest, with its forecast and the interval about it.

    A backtest needs no data, and shows its forecast from each origin beside what followed.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"t": range(30), "y": [float(i % 4 + i % 7) for i in range(30)]}
    >>> plots.forecast(od.fit(data, "y ~ lag(y)", time="t"), data, 5).get_ylabel()
    'y'
    """
    if isinstance(source, Backtest) and data is None:
        return draw_backtest(source, _place_of(source._history, series), ax)
    outlook = outlook_of(source, data, steps, future, level)
    return draw_forecast(outlook, _place_of(outlook.histories, series), ax)


def error_by_step(
    source: Forecasts | Backtest,
    data: Any = None,
    steps: int | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """A backtest's error at each step, beside the simple guesses'. Of a model and data, how its errors grow.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"t": range(30), "y": [float(i % 4 + i % 7) for i in range(30)]}
    >>> plots.error_by_step(od.evaluate(data, "y ~ lag(y)", time="t", horizon=3, folds=2)).get_xlabel()
    'Steps ahead'
    """
    if isinstance(source, Backtest):
        ax, table = _step_axes(ax, "Mean absolute error"), source.steps
        kinds = {"mae": "this model", "last_value_mae": "last value", "last_season_mae": "last season"}
        lines = [
            (_steps(ax, floats(table, "step"), floats(table, column), colour), name)
            for (column, name), colour in zip(kinds.items(), (BLUE, GREY, ORANGE))
            if column in table
        ]
        legend(ax, lines)
    else:
        model = _model_of(source, data)
        histories = model._histories(data, steps or model._usual_steps, None)
        spreads = np.array(model._forecaster.errors(histories, histories.steps).spreads[: histories.steps])
        if not (len(spreads) and spreads[0]):
            raise OptionError("This model has no backtested errors to draw. Give it a longer history.")
        ax = _step_axes(ax, "Backtested error, over that of step 1")
        _steps(ax, np.arange(1.0, len(spreads) + 1), spreads / spreads[0], BLUE)
    ax.set_ylim(0, 1.05 * ax.dataLim.y1 or 1)
    return ax


def _step_axes(ax: Axes | None, y: str) -> Axes:
    ax = axes(ax, "Error by step", "Steps ahead", y)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return ax


def _steps(ax: Axes, steps: Floats, errors: Floats, colour: str) -> Artist:
    return ax.plot(steps, errors, "o-", color=colour, markersize=3 * (len(steps) <= 40))[0]


def _model_of(source: Any, data: Any) -> Forecasts:
    model = source.model if isinstance(source, Backtest) else source
    if not isinstance(model, Forecasts):
        raise OptionError(f"This picture takes a model or a backtest, not a {type(model).__name__}.")
    if data is None:
        raise OptionError("This picture needs the history, and a model holds none. Give the data too.")
    return model


def outlook_of(
    source: Any, data: Any, steps: int | None = None, future: Any = None, level: float = 0.95
) -> Outlook:
    return _model_of(source, data)._outlook(data, steps, future, level, None, SHOWN_PERIODS)


def largest_first(histories: Histories) -> list[int]:
    sizes = np.nan_to_num(np.abs(histories.values[:, -24:])).sum(axis=1)
    return list(map(int, np.argsort(-sizes, kind="stable")))


def _place_of(histories: Histories, series: str | None) -> int:
    if series is None:
        return largest_first(histories)[0]
    if not histories.axis.series:
        raise OptionError("This model has only one series. Leave out the series.")
    if str(series) not in (names := histories.plain_labels):
        raise OptionError(f"There is no series {quoted(series)}. There are {listed(map(quoted, names), 10)}.")
    return names.index(str(series))


def _along(times: pl.Series) -> Floats:
    if not times.dtype.is_temporal():
        return np.asarray(times.to_numpy(), np.float64)
    clock = times if times.dtype == pl.Date else times.dt.replace_time_zone(None)
    return np.asarray(dates.date2num(clock.to_numpy()))  # type: ignore[no-untyped-call]


def _history(
    ax: Axes | None, title: str, histories: Histories, place: int, shown: int
) -> tuple[Axes, Artist]:
    name = short(histories.name(place), 40)
    ax = axes(ax, f"{title}: {name}" if name else title, histories.axis.time, histories.response)
    values = histories.values[place, -shown:]
    values = values[np.isfinite(values).argmax() :]
    times = histories.only(place).times(np.arange(1 - len(values), 1))
    if times.dtype.is_temporal():
        mark_dates(ax.xaxis)
    else:
        ax.xaxis.set_major_formatter("{x:.10g}")
    marker = "." if np.isnan(values).any() else ""
    return ax, ax.plot(_along(times), values, color=INK, linewidth=1, marker=marker, markersize=2)[0]


def _band(ax: Axes, x: Floats, mean: Floats, lower: Floats, upper: Floats) -> tuple[Artist, Artist]:
    line = ax.plot(x, mean, "o-", color=BLUE, linewidth=1.4, markersize=3 * (len(x) < 4))[0]
    if len(x) == 1:
        return line, ax.plot([*x, *x], [*lower, *upper], color=BLUE, alpha=0.3, linewidth=4)[0]
    return line, ax.fill_between(x, lower, upper, color=BLUE, alpha=0.2, linewidth=0)


def draw_forecast(outlook: Outlook, place: int, ax: Axes | None = None) -> Axes:
    histories = outlook.histories
    ax, past = _history(ax, "Forecast", histories, place, min(max(6 * histories.steps, 48), SHOWN_PERIODS))
    x = _along(histories.only(place).times(np.arange(1, histories.steps + 1)))
    line, band = _band(ax, x, *(each[place] for each in (outlook.paths.mean, *outlook.bounds)))
    ax.plot(x, histories.numbers(histories.response)[place, histories.depth :], color=INK, linewidth=1)
    legend(ax, [(past, "history"), (line, "forecast"), (band, f"{100 * outlook.level:g}% interval")])
    return ax


def draw_backtest(backtest: Backtest, place: int, ax: Axes | None = None) -> Axes:
    """Only the latest origins whose forecasts do not overlap are drawn."""
    histories, rows, horizon = backtest._history, backtest.forecasts, len(backtest.steps)
    names = histories.axis.series
    for column, name in zip(rows.columns, names):
        rows = rows.filter(pl.col(column).cast(pl.String) == histories.given(name).cast(pl.String)[place])
    if rows.is_empty():
        raise OptionError(f"No origin of the backtest lies within {histories.name(place)}. Choose another.")
    paths, limit = list[pl.DataFrame](), np.inf
    for own in reversed(rows.partition_by("origin")):
        if (x := _along(own.to_series(len(names))))[-1] < limit and (len(paths) < 4 or horizon < 4):
            paths, limit = [*paths, own], x[0]
    ax, past = _history(ax, "Backtests", histories, place, max((len(paths) + 2) * horizon, 48))
    drawn = []
    for own in paths:
        mean, lower, upper = (floats(own, column) for column in ("prediction", "lower", "upper"))
        drawn.append(_band(ax, _along(own.to_series(len(names))), mean, lower, upper))
    entries = (
        (past, "actual"),
        (drawn[0][0], "forecast"),
        (drawn[0][1], f"{100 * backtest.level:g}% interval"),
    )
    legend(ax, entries)
    return ax
