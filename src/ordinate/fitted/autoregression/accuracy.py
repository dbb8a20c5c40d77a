"""What the backtests of an autoregression measured."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Accuracy:
    """In the response's units, over steps 1 to `steps`, each of which counts alike."""

    rmse: float
    mae: float
    last_step_rmse: float
    last_value_rmse: float  # of repeating the last value
    last_season_rmse: float
    average_rmse: float  # of guessing the mean of the series so far
    steps: int
    origins: int
    forecasts: int
