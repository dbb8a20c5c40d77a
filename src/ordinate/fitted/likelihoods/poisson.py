"""Counts, and amounts from zero up: the variance is in proportion to the mean."""

from dataclasses import dataclass

import numpy as np

from ordinate.design.sample import SampleRows
from ordinate.fitted.likelihoods.family import Family
from ordinate.kernels.pair import Floats, Mask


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
        excess = linear - np.log(np.where(y > 0, y, 1))  # log(μ/y), in which no digits cancel near a fit
        return np.asarray(2 * np.where(y > 0, y * (np.expm1(excess) - excess), np.exp(linear)))

    def constants(self, y: Floats, precisions: Floats) -> Floats:
        from scipy.special import gammaln, xlogy

        return np.asarray(precisions * (xlogy(y, y) - y - gammaln(y + 1)))
