"""The learned shape of the noise, which turns a row's mean and σ into the distribution of its response."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ordinate.fitted.distributions.johnson import MATCHED_SCORE, Johnson, transformed
from ordinate.kernels.pair import Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class RowMeans:
    """What a fit says of some rows that it has not seen."""

    linear: Floats  # the linear predictor
    means: Floats
    doubt: Floats  # the factor by which the doubt in θ multiplies each row's variance
    below: Floats  # the means one standard deviation either way, for what the fit cannot know of each row:
    above: Floats  # a gap, a new level, or a value beyond the training range

    @classmethod
    @np.errstate(over="ignore")
    def of(
        cls, mean: Callable[[Floats], Floats], linear: Floats, doubt: Floats, unknown: Floats | float
    ) -> Self:
        """`mean` is the inverse of the link, and `unknown` a standard deviation of the linear predictor."""
        below, above = mean(linear - unknown), mean(linear + unknown)
        return cls(linear=linear, means=mean(linear), doubt=doubt, below=below, above=above)

    def take(self, rows: slice) -> Self:
        return type(self)(**{name: values[rows] for name, values in vars(self).items()})


@dataclass(frozen=True, kw_only=True)
class Form:
    """The values that the response can take, and the scale on which its noise is told."""

    is_floored: bool = False  # at zero
    is_whole: bool = False
    power: float = 1.0  # 1, or for a floored response also ½ (its root) or 0 (its log)
    least_mean: float = 0.0  # a root or a log is taken of no less, since a straight line may pass zero

    def centres(self, means: Floats) -> Floats:
        return means if self.power == 1 else transformed(np.maximum(means, self.least_mean), self.power)

    def widened(self, sigmas: Floats, factors: Floats | float) -> Floats:
        """The σ's at which the response's variance is larger by these factors. A log's is ∝ exp(σ²) − 1."""
        if self.power:
            return np.asarray(sigmas * np.sqrt(factors))
        return np.asarray(np.sqrt(sigmas**2 + np.log1p((1 - factors) * np.expm1(-(sigmas**2)))))

    def unknowns(self, rows: RowMeans) -> Floats:
        """The standard deviation, on this scale, of what the fit cannot know."""
        return (self.centres(rows.above) - self.centres(rows.below)) / 2


@dataclass(frozen=True, kw_only=True, eq=False)
class Parameters:
    """Of some rows' distributions."""

    shift: Floats  # of the location from the transformed mean, in σ's
    stretch: Floats  # added to log σ
    skew: Floats | float
    tail: Floats | float
    zeros: Floats | None = None  # the log odds of the further mass at zero

    @np.errstate(all="ignore")
    def about(self, form: Form, rows: RowMeans, sigmas: Floats, df: Floats | float = np.inf) -> Johnson:
        """With a σ that rests on `df` degrees of freedom, a Gaussian shape becomes Student's t.

        Its quantile is N + (N³ + N)/(4·df) to first order, and sinh(τN)/τ is N + τ²N³/6.
        """
        from scipy.special import ndtr, stdtrit

        sigmas = sigmas * np.exp(self.stretch)
        widened = sigmas * stdtrit(df, ndtr(MATCHED_SCORE)) / MATCHED_SCORE
        return Johnson(
            prediction=rows.means,
            location=form.centres(rows.means) + sigmas * self.shift,
            spread=np.hypot(form.widened(widened, rows.doubt), form.unknowns(rows)),
            skew=self.skew,
            tail=np.sqrt(np.square(self.tail) + 1.5 / df),
            power=form.power,
            is_floored=form.is_floored,
            is_whole=form.is_whole,
            zeros=None if self.zeros is None else 1 / (1 + np.exp(-self.zeros)),
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Shape:
    """The `Parameters` of any row. The curves join their values at knots of the linear predictor."""

    form: Form
    knots: Floats
    shifts: Floats
    stretches: Floats
    zeros: Floats | None
    skew: float
    tail: float

    def at(self, linear: Floats) -> Parameters:
        return Parameters(
            shift=np.interp(linear, self.knots, self.shifts),
            stretch=np.interp(linear, self.knots, self.stretches),
            skew=self.skew,
            tail=self.tail,
            zeros=None if self.zeros is None else np.interp(linear, self.knots, self.zeros),
        )

    def widened(self, factor: float) -> Self:
        """About the median."""
        zero = np.zeros(1)
        median = Johnson(
            prediction=zero, location=zero, spread=zero + 1, skew=self.skew, tail=self.tail
        ).quantile(0.5)
        return replace(
            self, shifts=(self.shifts + median) / factor - median, stretches=self.stretches + np.log(factor)
        )
