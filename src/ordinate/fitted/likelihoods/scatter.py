"""How the training rows of a family scatter about their means, which its predictive distribution follows.

A row's size is what its precision grows with: its expected count, or its weight. Rows are summed in narrow
bins of that, so one pass serves for any number of them, and the sums of an update add.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import add

import numpy as np

from ordinate.fitted.distributions.gamma import Gamma, shape_of
from ordinate.fitted.statistics import t_quantile
from ordinate.kernels.pair import Floats, Mask

Bins = tuple[tuple[int, tuple[float, ...]], ...]
"""The place of each bin that holds rows, and its sums."""

_BINS, _BINS_A_LOG = 1024, 4
_SLOPES = np.exp(np.arange(-8, 8.05, 0.1))  # over the intercept, at the typical size
_COST_OF_A_SLOPE = 1.0  # in deviance
_POWERS = np.linspace(0, 1, 21)[:, None]
_MOST_VARIANCE, _WILD_DOUBT, _FAR_LEVERAGE = 12.0, 4.0, 2.0
_MOST_RATE = 20.0  # where training had zeros, one is never impossible


def binned(
    sizes: Floats, counts: Floats, pearson: Floats, ratios: Floats, flags: Sequence[Mask]
) -> dict[int, Floats]:
    """The sums of a `Scatter`, whose last three count the flags. Those of batches add."""
    places = np.clip(_BINS_A_LOG * np.log(sizes) + _BINS / 2, 0, _BINS - 1).astype(np.int64)
    inside = np.maximum(ratios, 1e-300) * ~flags[0] + flags[0]
    each = counts, *(counts * values for values in (sizes, pearson, ratios, inside - 1 - np.log(inside)))
    sums = np.zeros((_BINS, len(each) + len(flags)))
    for j, values in enumerate((*each, *(counts * flag if flag.any() else None for flag in flags))):
        sums[:, j] = 0 if values is None else np.bincount(places, values, _BINS)
    return {place: sums[place] for place in np.flatnonzero(sums[:, 0]).tolist()}


def frozen(sums: dict[int, Floats]) -> Bins:
    return tuple((place, tuple(np.minimum(sums[place], 1e300).tolist())) for place in sorted(sums))


def joined(first: Bins, second: Bins) -> Bins:
    found = dict(first)
    for place, sums in second:
        found[place] = tuple(map(add, found[place], sums)) if place in found else sums
    return tuple(sorted(found.items()))


def discounted(bins: Bins, factor: float) -> Bins:
    return tuple((place, tuple(factor * each for each in sums)) for place, sums in bins)


@dataclass(frozen=True, eq=False)
class Means:
    """What a fit knows of the means of some new rows."""

    linear: Floats
    precisions: Floats
    leverages: Floats  # the variance of the estimated mean, over that of the row's own response
    unknown: Floats  # the variance of η that unseen levels and imputed values leave

    def under_log(self, relative_variances: Floats) -> tuple[Floats, Floats, Floats]:
        """The rows' means, with the variances of their logs from the doubt in θ and from the unknowns.

        A gamma that is given ever more variance about one mean gathers at zero, so those have a limit. Far
        from the training rows it cannot stand for the doubt at all, and there the mean is NaN.
        """
        doubts, unknown = self.leverages * relative_variances, np.minimum(self.unknown, _MOST_VARIANCE)
        is_lost = (doubts > _WILD_DOUBT) & (self.leverages > _FAR_LEVERAGE)
        means = np.where(is_lost, np.nan, np.exp(self.linear + unknown / 2))
        return means, np.minimum(doubts, _MOST_VARIANCE), unknown


@dataclass(frozen=True, eq=False)
class Scatter:
    """Each array has an entry for each bin that holds rows."""

    df: float  # of the residuals
    counts: Floats
    sizes: Floats  # their mean
    pearson: Floats  # Σw·(y − μ)²/V(μ)
    ratios: Floats  # Σy/μ
    gaps: Floats  # Σ(y/μ − 1 − log(y/μ)), which is half a gamma's deviance, without the rows at the ends
    ends: Floats  # the rows at an end of the response's range
    fractions: Floats  # those whose y is not whole
    odd_totals: Floats  # those whose w·y is no count

    @staticmethod
    def of(bins: Bins, df: float) -> "Scatter":
        counts, sizes, *others = np.array([sums for _, sums in bins if sums[0] > 0]).T
        return Scatter(df if df > 1e-9 else np.nan, counts, sizes / counts, *others)

    @property
    def dispersion(self) -> float:
        return float(self.pearson.sum()) / self.df

    @property
    def support(self) -> str:
        """Responses are `whole`, or `rates` that are whole times their weights, or `continuous`."""
        return "whole" if not self.fractions.any() else "continuous" if self.odd_totals.any() else "rates"

    def is_too_even_for_counts(self, most_ends: float = 0.0) -> bool:
        return bool(self.dispersion < 0.5 and self.ends.sum() <= most_ends)

    def dispersions(self, sizes: Floats, trust: Floats | float = 1.0) -> Floats:
        """The variance over the family's, at these sizes. `trust` discounts the rows of each bin."""
        return self._line(self.pearson * trust, self.counts * trust, sizes)

    def amounts(self, rows: Means, sizes: Floats) -> Gamma:
        """Under a log link. Independent factors add their deviances. A lognormal's is its log's variance."""
        both = np.array([sizes, self.within(sizes)])
        own, positive = self._chances(self.sizes, both) if self.ends.any() else (1.0, np.ones((2, 1)))
        counts = self.counts - self.ends
        halves = self.gaps - (1 - own) * self.ratios - counts * np.log(own)
        deviances = self._line(2 * np.maximum(halves, 0) * self.sizes, counts, both) / both
        dispersions = both[1] * ((1 + 1 / shape_of(deviances[1])) / positive[1] - 1)
        means, doubts, unknown = rows.under_log(dispersions / sizes)
        shape = shape_of(deviances[0] + doubts + unknown)
        return Gamma(shape, means / positive[0] / shape, positive[0])

    def within(self, sizes: Floats) -> Floats:
        """The doubt in θ comes from the training rows, so it has the dispersion of the nearest of those."""
        return np.clip(sizes, self.sizes[0], self.sizes[-1])

    def _chances(self, *sizes: Floats) -> list[Floats]:
        """A zero has the chance exp(−c·sizeᵈ), as in Tweedie's amounts.

        For each d on a grid, bisection finds the log c that gives the right number of zeros.
        """
        logs, c = _POWERS * np.log(self.sizes), np.zeros(_POWERS.shape)
        for step in 256 * 0.5 ** np.arange(24):
            zeros = np.exp(-np.exp(np.minimum(c + logs, 50))) @ self.counts
            c += step * np.sign(zeros - self.ends.sum())[:, None]
        rates = np.exp(np.clip(c + logs, -300, 50))
        best = np.argmax(np.log(-np.expm1(-rates)) @ (self.counts - self.ends) - rates @ self.ends)
        return [-np.expm1(-np.minimum(np.exp(c[best]) * each ** _POWERS[best], _MOST_RATE)) for each in sizes]

    def _line(self, sums: Floats, counts: Floats, sizes: Floats) -> Floats:
        """The rows' mean as a + b·size, by a gamma quasi-likelihood with b/a on a grid.

        It allows for what fitting took from the residuals. It also allows for its own doubt, by as much
        as Student's t does in a 95% interval.
        """
        slopes = np.append(0, _SLOPES / np.exp(np.average(np.log(self.sizes), weights=counts)))
        shapes = 1 + np.outer(slopes, self.sizes)
        levels = np.maximum((sums / shapes).sum(axis=1) / counts.sum(), 1e-300)
        deviances = np.log(shapes) @ counts + counts.sum() * np.log(levels)
        best = np.argmin(deviances + _COST_OF_A_SLOPE * (slopes > 0))
        doubt = (t_quantile(max(self.df, 1), 0.95) / t_quantile(np.inf, 0.95)) ** 2
        return np.asarray(levels[best] * self.counts.sum() / self.df * doubt * (1 + slopes[best] * sizes))
