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
