"""Counts, and amounts from zero up: the variance is in proportion to the mean."""

from dataclasses import dataclass

import numpy as np

from ordinate.design.rows.sample import SampleRows
from ordinate.fitted.distributions.base import Distribution
from ordinate.fitted.distributions.gamma import shape_of
from ordinate.fitted.distributions.negative_binomial import NegativeBinomial
from ordinate.fitted.likelihoods.family import Family
from ordinate.fitted.likelihoods.scatter import Means, Scatter
from ordinate.kernels.pair import Floats, Mask

_MOST_DISPERSION = 100  # whole numbers that vary more than this are amounts, such as prices
_LEAST_EXCESS = 1e-7


@dataclass(frozen=True, kw_only=True)
class PoissonLikelihood(Family):
    kind = "Poisson"
    typed_as = "--family poisson", "family='poisson'"
    method = "Poisson regression"
    default_errors = "HC1"  # real counts and amounts seldom have the family's variance

    def is_possible(self, y: Floats, rows: SampleRows) -> Mask:
        return y >= 0

    def requirement(self, value: float, response: str) -> str:
        return "a Poisson response cannot be negative. Mend or remove such rows, or fit without a family."

    def expected(self, y: Floats, linear: Floats) -> tuple[Floats, Floats]:
        mean = np.exp(linear)
        return mean, y / mean - 1

    def deviances(self, y: Floats, linear: Floats) -> Floats:
        is_zero = y == 0
        excess = linear - np.log(y + is_zero)  # log(μ/y), in which no digits cancel near a fit
        return np.asarray(2 * (y * (np.expm1(excess) - excess) + is_zero * np.exp(linear)))

    def constants(self, y: Floats, precisions: Floats) -> Floats:
        from scipy.special import gammaln, xlogy

        counts = y.astype(np.int64) if y.max() < len(y) else None
        if counts is None or (counts != y).any():
            return np.asarray(precisions * (xlogy(y, y) - y - gammaln(y + 1)))
        each = np.arange(y.max() + 1)  # the logs of factorials are slow, so each is taken once
        return np.asarray(precisions * (xlogy(each, each) - each - gammaln(each + 1)).take(counts))

    def sizes(self, means: Floats, precisions: Floats) -> Floats:
        return means * precisions

    def has_counts(self, scatter: Scatter) -> bool:
        is_even = scatter.is_too_even_for_counts(float(scatter.counts @ np.exp(-scatter.sizes)) / 2)
        return not (scatter.support == "continuous" or is_even or scatter.dispersion > _MOST_DISPERSION)

    def distribution(self, rows: Means, scatter: Scatter) -> Distribution:
        """Counts are negative binomial, as a Poisson count is whose mean is drawn from a gamma."""
        sizes = np.exp(rows.linear) * rows.precisions
        if not self.has_counts(scatter):
            return scatter.amounts(rows, sizes)
        # Where few counts are expected, a single row's Pearson residual can be huge.
        trust, both = scatter.sizes / (1 + scatter.sizes), np.array([sizes, scatter.within(sizes)])
        exposure = rows.precisions if scatter.support == "rates" else 1.0
        own, nearest = np.maximum(scatter.dispersions(both, trust) * exposure / rows.precisions, 1)
        plain = np.exp(rows.linear) * exposure
        means, doubts, unknown = rows.under_log(nearest / plain)
        mixing = (1 + (own - 1) / plain) * (unknown > 0) / shape_of(unknown) + doubts
        excess = np.maximum(own - 1 + means * exposure * mixing, _LEAST_EXCESS)
        return NegativeBinomial(means * exposure, excess, exposure)
