"""What every way to forecast answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from ordinate.forecasting.histories import Histories
from ordinate.forecasting.step_errors import StepErrors
from ordinate.kernels.pair import Floats, Mask


@dataclass(frozen=True, eq=False)
class Paths:
    """A row for each series, and a column for each step."""

    mean: Floats  # in the response's own units; NaN where there is no forecast
    centre: Floats  # of the interval, on the scale on which errors are measured
    scale: Floats  # what errors are divided by. One column serves all the steps
    restore: Callable[[Floats], Floats] | None = None  # from that scale to the response's own
    notes: Mapping[str, Mask] = field(default_factory=dict)  # each with its series, or its series and steps
    doubt: Floats | float = 0.0  # a standard deviation that no backtest could show, on the centre's scale

    @np.errstate(all="ignore")
    def interval(self, errors: StepErrors, level: float) -> tuple[Floats, Floats]:
        from scipy.special import ndtri

        half = self.scale * errors.multiples(self.mean.shape[1], level)
        half = np.hypot(half, self.doubt * ndtri((1 + level) / 2))
        ends = np.array([self.centre - half, self.centre + half])
        ends = self.restore(ends) if self.restore else ends
        ends = np.where(np.isnan(self.mean), np.nan, ends)
        return ends.min(axis=0), ends.max(axis=0)


class Forecaster(Protocol):
    @property
    def response(self) -> str:
        """The column that it continues."""

    @property
    def depth(self) -> int:
        """How many of each series' latest periods it needs."""

    @property
    def other_columns(self) -> Mapping[str, Sequence[int]]:
        """Those that it does not forecast, each with the lags at which it reads them. Zero is no lag."""

    def paths(self, histories: Histories, steps: int) -> Paths: ...

    def errors(self, histories: Histories, steps: int) -> StepErrors:
        """From backtests, on the scale of its paths."""
