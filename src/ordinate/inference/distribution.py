"""P(Y|X): the distribution of a new row's response."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ordinate.errors import DataError, OptionError
from ordinate.kernels.pair import Floats
from ordinate.text import quoted


@dataclass(frozen=True, eq=False)
class Predictive:
    """Student's t for each new row, on the scale of the formula's left side. NaN for a row not predicted.

    >>> import ordinate as od
    >>> model = od.fit({"y": [1.0, 2.1, 2.9, 4.2, 4.8], "x": [1.0, 2, 3, 4, 5]}, "y ~ x")
    >>> model.distribution({"x": [3.0]}).quantile(0.5).round(3).tolist()
    [3.0]
    """

    mean: Floats
    scale: Floats
    df: float

    @property
    def std(self) -> Floats:
        """The standard deviation, which is infinite at two degrees of freedom or fewer."""
        return self.scale * (np.sqrt(self.df / (self.df - 2)) if self.df > 2 else np.inf)

    def quantile(self, probability: ArrayLike) -> Floats:
        """The value that each response falls below with this probability. Several give a column each."""
        from scipy.special import stdtrit

        shares = _numbers("probability", probability)
        if not ((shares > 0) & (shares < 1)).all():
            raise OptionError(f"The probability is {probability!r}. Give numbers between 0 and 1.")
        return np.asarray((self.mean + np.multiply.outer(stdtrit(self.df, shares), self.scale)).T)

    def cdf(self, y: ArrayLike) -> Floats:
        """The probability that each response is at most `y`."""
        from scipy.special import stdtr

        return np.asarray(stdtr(self.df, self._studentised(y)))

    def log_density(self, y: ArrayLike) -> Floats:
        """The log of the density at `y`."""
        from scipy.special import betaln

        t = self._studentised(y)
        constant = -betaln(0.5, self.df / 2) - np.log(self.df) / 2
        return np.asarray(constant - np.log(self.scale) - (self.df + 1) / 2 * np.log1p(t * t / self.df))

    def _studentised(self, y: ArrayLike) -> Floats:
        values = _numbers("y", y)
        if values.ndim and values.shape[-1] != 1 and len(self.mean) not in (1, values.shape[-1]):
            raise DataError(
                f"y has {values.shape[-1]:,} values for {len(self.mean):,} rows. Give one for each."
            )
        if (self.scale == 0).any():
            raise OptionError("The fit is perfect, so the response has no spread: it equals the mean.")
        return np.asarray((values - self.mean) / self.scale)


def _numbers(name: str, given: ArrayLike) -> Floats:
    try:
        return np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise OptionError(f"{name} is {quoted(given)}. Give a number, or an array of them.") from None
