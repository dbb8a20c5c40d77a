"""What a report says of forecasts."""

from functools import partial
from typing import Any

from ordinate.display.plots import forecasts
from ordinate.display.report.gallery import Gallery, Picture, picture
from ordinate.errors import OrdinateError
from ordinate.evaluation.backtest_result import Backtest
from ordinate.forecasting.histories import Histories
from ordinate.model.forecasts import Forecasts
from ordinate.text import counted

_MOST_SERIES = 3


def of_forecasts(model: Forecasts, backtest: Backtest | None, data: Any) -> Gallery:
    """The largest series with their forecasts and backtests, and the error by step."""
    pictures, leads = list[Picture](), list[str]()
    histories: Histories | None = backtest._history if backtest else None
    steps = len(backtest.steps) if backtest else None
    if data is None:
        leads.append("No forecast is drawn, because the report was made without the data.")
    else:
        try:
            outlook = forecasts.outlook_of(model, data, steps, level=backtest.level if backtest else 0.95)
        except OrdinateError as error:
            leads.append(f"No forecast is drawn. {error}")
        else:
            histories = outlook.histories
            caption = (
                f"The next {counted(histories.steps, 'step')}. The band comes from the errors of backtests."
            )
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
