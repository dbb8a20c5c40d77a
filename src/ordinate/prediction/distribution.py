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

    Where a fit took the log of its `target`, `logged` is true. The methods then work in the target's own
    units, as `predict` does, while `mean`, `scale` and `std` describe its log.

    >>> import ordinate as od
    >>> model = od.fit({"y": [1.0, 2.1, 2.9, 4.2, 4.8], "x": [1.0, 2, 3, 4, 5]}, "y ~ x")
    >>> model.distribution({"x": [3.0]}).quantile(0.5).round(3).tolist()
    [3.0]
    """

    mean: Floats
    scale: Floats
    df: Floats | float  # one for each row only where unseen pooled levels, CR2 or CR3 make them differ
    logged: bool = False

    @property
    def std(self) -> Floats:
        """The standard deviation, which is infinite at two degrees of freedom or fewer."""
        with np.errstate(divide="ignore"):
            return np.asarray(self.scale * np.sqrt(self.df / np.maximum(self.df - 2, 0)))

    def quantile(self, probability: ArrayLike) -> Floats:
        """The value that each response falls below with this probability. Several give a column each."""
        from scipy.special import stdtrit

        shares = _numbers("probability", probability)
        if not ((shares > 0) & (shares < 1)).all():
            raise OptionError(f"The probability is {probability!r}. Give numbers between 0 and 1.")
        values = np.asarray((self.mean + stdtrit(self.df, shares[..., None]) * self.scale).T)
        with np.errstate(over="ignore"):
            return np.exp(values) if self.logged else values

    def cdf(self, y: ArrayLike) -> Floats:
        """The probability that each response is at most `y`."""
        from scipy.special import stdtr

        return np.asarray(stdtr(self.df, self._studentised(y)))

    def log_density(self, y: ArrayLike) -> Floats:
        """The log of the density at `y`."""
        from scipy.special import betaln

        t = self._studentised(y)
        constant = -betaln(0.5, self.df / 2) - np.log(self.df) / 2
        density = constant - np.log(self.scale) - (self.df + 1) / 2 * np.log1p(t * t / self.df)
        if self.logged:  # the density of y is that of its log, over y
            values = _numbers("y", y)
            density = density - np.log(np.where(values > 0, values, 1))
        return np.asarray(density)

    def _studentised(self, y: ArrayLike) -> Floats:
        values = _numbers("y", y)
        if values.ndim and values.shape[-1] != 1 and len(self.mean) not in (1, values.shape[-1]):
            raise DataError(
                f"y has {values.shape[-1]:,} values for {len(self.mean):,} rows. Give one for each."
            )
        if (self.scale == 0).any():
            raise OptionError("The fit is perfect, so the response has no spread: it equals the mean.")
        if self.logged:
            with np.errstate(divide="ignore"):
                values = np.log(np.maximum(values, 0))
        return np.asarray((values - self.mean) / self.scale)


def _numbers(name: str, given: ArrayLike) -> Floats:
    try:
        return np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise OptionError(f"{name} is {quoted(given)}. Give a number, or an array of them.") from None
