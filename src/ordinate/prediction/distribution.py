"""P(Y|X): the distribution of a new row's response."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ordinate.errors import DataError, OptionError
from ordinate.fitted.distributions.base import Distribution
from ordinate.fitted.distributions.exponentiated import Exponentiated
from ordinate.fitted.distributions.pieces import Pieces
from ordinate.kernels.pair import Floats
from ordinate.text import quoted


@dataclass(frozen=True, eq=False, repr=False)
class Predictive:
    """A distribution for each new row, on the scale of the formula's left side. NaN for a row not predicted.

    Where a fit took the log of its `target`, `logged` is true. The methods then work in the target's own
    units, as `predict` does, while `mean`, `scale` and `std` describe its log.

    >>> import ordinate as od
    >>> model = od.fit({"y": [1.0, 2.1, 2.9, 4.2, 4.8], "x": [1.0, 2, 3, 4, 5]}, "y ~ x")
    >>> model.distribution({"x": [3.0]}).quantile(0.5).round(3).tolist()
    [3.0]
    """

    _rows: Pieces
    logged: bool = False

    def __repr__(self) -> str:
        return f"Predictive(mean={self.mean!r}, std={self.std!r}, logged={self.logged})"

    @cached_property
    def mean(self) -> Floats:
        """The mean of each response."""
        return self._rows.mean()

    @cached_property
    def std(self) -> Floats:
        """The standard deviation, which for Student's t is infinite at two degrees of freedom or fewer."""
        return self._rows.std()

    @cached_property
    def scale(self) -> Floats:
        """The scale of Student's t, or of a gamma. NaN for a distribution that has none."""
        return self._rows.parameter("scale")

    @cached_property
    def df(self) -> Floats | float:
        """The degrees of freedom of Student's t: one number, or one for each row if they differ."""
        each = self._rows.parameter("df")
        distinct = np.unique(each[~np.isnan(each)])
        return each if len(distinct) > 1 else float(next(iter(distinct), np.nan))

    def quantile(self, probability: ArrayLike) -> Floats:
        """The value that each response falls below with this probability. Several give a column each."""
        shares = _numbers("probability", probability)
        if not ((shares > 0) & (shares < 1)).all():
            raise OptionError(f"The probability is {probability!r}. Give numbers between 0 and 1.")
        return self._in_own_units.quantile(shares[..., None]).T

    def cdf(self, y: ArrayLike) -> Floats:
        """The probability that each response is at most `y`."""
        return self._in_own_units.cdf(self._responses(y))

    def log_density(self, y: ArrayLike) -> Floats:
        """The log of the density at `y`, or of the probability of a value that has one, such as a count."""
        return self._in_own_units.log_density(self._responses(y))

    @property
    def _in_own_units(self) -> Distribution:
        return Exponentiated(self._rows) if self.logged else self._rows

    def _responses(self, y: ArrayLike) -> Floats:
        values, count = _numbers("y", y), len(self._rows.wanted)
        if values.ndim and values.shape[-1] != 1 and count not in (1, values.shape[-1]):
            raise DataError(f"y has {values.shape[-1]:,} values for {count:,} rows. Give one for each.")
        if (self.scale == 0).any():
            raise OptionError("The fit is perfect, so the response has no spread: it equals the mean.")
        return values


def _numbers(name: str, given: ArrayLike) -> Floats:
    try:
        return np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise OptionError(f"{name} is {quoted(given)}. Give a number, or an array of them.") from None
