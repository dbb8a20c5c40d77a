"""Student's t, which Gaussian noise of an estimated spread gives to a new row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ordinate.fitted.distributions.base import Distribution
from ordinate.fitted.statistics import t_quantile
from ordinate.kernels.pair import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class StudentT(Distribution):
    location: Floats
    scale: Floats
    df: Floats | float
    coded_df: tuple[Floats, Ints] | None = None  # its distinct values and each row's place, if known

    def quantile(self, probability: Floats | float) -> Floats:
        from scipy.special import stdtrit

        if np.ndim(probability):
            return np.asarray(self.location + stdtrit(self.df, probability) * self.scale)
        return np.asarray(self.location + self._of_df(lambda df: stdtrit(df, probability)) * self.scale)

    def cdf(self, y: Floats) -> Floats:
        from scipy.special import stdtr

        return np.asarray(stdtr(self.df, (y - self.location) / self.scale))

    def log_density(self, y: Floats) -> Floats:
        from scipy.special import betaln

        t = (y - self.location) / self.scale
        constant = self._of_df(lambda df: -betaln(0.5, df / 2) - np.log(df) / 2)
        return np.asarray(constant - np.log(self.scale) - (self.df + 1) / 2 * np.log1p(t * t / self.df))

    def mean(self) -> Floats:
        return self.location

    @np.errstate(all="ignore")
    def std(self) -> Floats:
        """Infinite at two degrees of freedom or fewer."""
        return np.asarray(self.scale * np.sqrt(self.df / np.maximum(self.df - 2, 0)))

    def known(self) -> Mask:
        return ~np.isnan(self.location + self.scale) & (self.df > 0)

    def interval(self, level: float) -> tuple[Floats, Floats]:
        reach = self.reach(level)
        return self.location - reach, self.location + reach

    @np.errstate(all="ignore")
    def crps(self, y: Floats) -> Floats:
        """The closed form of Jordan, Krüger and Lerch (2019). At one degree of freedom, its limit."""
        from scipy.special import betaln, ndtr

        def constants(df: Any) -> Any:
            df = np.where(np.abs(df - 1) < 1e-7, 1 + 1e-7, df)
            factor = 2 * np.sqrt(df) / (df - 1) * np.exp(-betaln(0.5, df / 2))
            return np.array([df, factor, np.exp(betaln(0.5, df - 0.5) - betaln(0.5, df / 2))]).T

        df, factor, spread = self._of_df(constants).T
        error = y - self.location
        logs = np.log1p((error / self.scale) ** 2 / df)
        if np.all(df >= 1000):  # Hill's normalising transform is then good to 1e-14, and ten times as fast
            squares = (df - 0.5) * logs
            below = ndtr(np.copysign(np.sqrt(squares), error) * (1 + (squares + 3) / (48 * (df - 0.5) ** 2)))
        else:
            below = self.cdf(y)
        score = error * (2 * below - 1) + self.scale * factor * (np.exp((1 - df) / 2 * logs) - spread)
        return np.where(self.scale == 0, np.abs(error), score)

    def reach(self, level: float) -> Floats:
        """Half the width of the central interval."""
        return np.asarray(self._of_df(lambda df: t_quantile(df, level)) * self.scale)

    def _of_df(self, function: Callable[[Any], Any]) -> Any:
        """Special functions are slow, so each distinct number of degrees is taken once."""
        if not np.ndim(self.df):
            return function(self.df)
        distinct, places = self._distinct_df
        return function(distinct)[places]

    @cached_property
    def _distinct_df(self) -> tuple[Floats, Ints]:
        return self.coded_df or np.unique(self.df, return_inverse=True)
