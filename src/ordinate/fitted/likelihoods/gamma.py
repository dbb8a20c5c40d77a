"""Amounts above zero: the standard deviation is in proportion to the mean."""

import math
from dataclasses import dataclass

import numpy as np

from ordinate.design.rows.sample import SampleRows
from ordinate.fitted.distributions.base import Distribution
from ordinate.fitted.likelihoods.family import Family
from ordinate.fitted.likelihoods.scatter import Means, Scatter
from ordinate.kernels.pair import Floats, Mask
from ordinate.text import as_family


@dataclass(frozen=True, kw_only=True)
class GammaLikelihood(Family):
    kind = "Gamma"
    typed_as = "--family gamma", "family='gamma'"
    method = "gamma regression"
    default_errors = "HC1"  # real amounts seldom have the family's variance
    has_dispersion = True
    is_canonical = False

    def is_possible(self, y: Floats, rows: SampleRows) -> Mask:
        return y > 0

    def requirement(self, value: float, response: str) -> str:
        advice = "Mend or remove such rows, or fit without a family."
        if value == 0:
            advice = f"For an amount with zeros, use {as_family('poisson')}."
        return f"a gamma response must be above zero. {advice}"

    def expected(self, y: Floats, linear: Floats) -> tuple[Floats, Floats]:
        return np.ones(len(y)), y * np.exp(-linear) - 1

    def observed(self, y: Floats, linear: Floats) -> tuple[Floats, Floats]:
        ratios = y * np.exp(-linear)
        return ratios, 1 - 1 / ratios

    def deviances(self, y: Floats, linear: Floats) -> Floats:
        excess = np.log(y) - linear
        return np.asarray(2 * (np.expm1(excess) - excess))

    def constants(self, y: Floats, precisions: Floats) -> Floats:
        return np.asarray(-precisions * np.log(y))

    def has_counts(self, scatter: Scatter) -> bool:
        return False

    def distribution(self, rows: Means, scatter: Scatter) -> Distribution:
        return scatter.amounts(rows, rows.precisions)

    def log_likelihood(self, deviance: float, constant: float, weight: float) -> float:
        """As in R's `glm`, at the dispersion that is the mean deviance."""
        if not deviance > 0:
            return math.nan
        shape = weight / deviance
        return weight * (shape * math.log(shape) - shape - math.lgamma(shape) - 0.5) + constant
