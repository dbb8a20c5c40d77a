"""What a report says of forecasts."""

from functools import partial
from typing import Any

from ordinate.display.plots import forecasts
from ordinate.display.report.gallery import Gallery, Picture, picture
from ordinate.errors import OrdinateError
from ordinate.evaluation.backtest_result import Backtest
from ordinate.forecasting.histories import Histories
from ordinate.forecasting.outlook import NoFuture, Outlook
from ordinate.model.forecasts import Forecasts
from ordinate.text import counted, listed

_MOST_SERIES = 3


def of_forecasts(model: Forecasts, backtest: Backtest | None, data: Any) -> Gallery:
    """The largest series with their forecasts and backtests, and the error by step."""
    pictures, leads = list[Picture](), list[str]()
    histories: Histories | None = backtest._history if backtest else None
    if data is None:
        leads.append("No forecast is drawn, because the report was made without the data.")
    else:
        try:
            outlook, caption = _outlook(model, backtest, data)
        except OrdinateError as error:
            leads.append(f"No forecast is drawn. {error}")
        else:
            histories = outlook.histories
            for place in forecasts.largest_first(histories)[:_MOST_SERIES]:
                pictures += picture(partial(forecasts.draw_forecast, outlook, place), caption)
    if backtest:
        caption = "Each forecast was made by a fit of the rows before it."
        for place in forecasts.largest_first(backtest._history)[:_MOST_SERIES]:
            pictures += picture(partial(forecasts.draw_backtest, backtest, place), caption)
        caption = "The model is of use at the steps where it lies below the simple guesses."
        pictures += picture(partial(forecasts.error_by_step, backtest), caption)
    elif histories:
        caption = "How the errors of backtests grow with the distance."
        pictures += picture(partial(forecasts.error_by_step, model, data), caption)
    if histories and len(histories.labels) > _MOST_SERIES:
        leads.append(f"These are the {_MOST_SERIES} largest of {len(histories.labels):,} series.")
    return Gallery("Forecasts", " ".join(leads), pictures)


def _outlook(model: Forecasts, backtest: Backtest | None, data: Any) -> tuple[Outlook, str]:
    """With its caption. Without the other columns' future, only the latest periods can be forecast."""
    steps, level = (len(backtest.steps), backtest.level) if backtest else (model._usual_steps, 0.95)
    try:
        outlook = forecasts.outlook_of(model, data, steps, level=level)
        return outlook, "The band comes from the errors of backtests."
    except NoFuture:
        until = int(model._histories(data, 0, None).ends.max()) - steps
        histories = model._histories(data, steps, None, spare=forecasts.SHOWN_PERIODS, until=until)
        caption = (
            f"The data end before the future values of {listed(model._forecaster.other_columns)}. "
            f"So this forecasts the last {counted(steps, 'step')}, which the fit has seen."
        )
        return model._continued(histories, level), caption
