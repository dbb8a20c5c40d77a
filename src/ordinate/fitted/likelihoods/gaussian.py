"""Gaussian noise of even spread, whose likelihood is greatest at least squares."""

import math
from dataclasses import dataclass, replace

from ordinate.fitted.likelihoods.base import Facts, Likelihood
from ordinate.fitted.linear import Residuals
from ordinate.fitted.statistics import Statistics
from ordinate.formula.terms import Formula
from ordinate.kernels.pair import Floats
from ordinate.text import number, p_value, share


@dataclass(frozen=True, kw_only=True)
class GaussianLikelihood(Likelihood):
    kind = "Gaussian"
    is_least_squares = has_leverages = has_gaussian_noise = has_sufficient_moments = True

    def scores(self, rows: Residuals, sigma: float) -> Floats:
        return rows.residuals / sigma

    def statistics(self, gaussian: Statistics) -> Statistics:
        return gaussian

    def headline(self, statistics: Statistics, errors: str | None) -> Facts:
        return {"R²": f"{share(statistics.r_squared)}, adjusted {share(statistics.adj_r_squared)}"}

    def facts(self, statistics: Statistics, robust: str | None, formula: Formula) -> Facts:
        found = {"Noise σ": self._noise(statistics)}
        if not math.isnan(statistics.f_statistic):
            degrees = f"{statistics.f_df[0]:g} and {number(statistics.f_df[1], 6)} degrees of freedom"
            found["F"] = f"{number(statistics.f_statistic)} on {degrees}, p {p_value(statistics.f_p_value)}"
        if not math.isnan(statistics.log_lik):
            criteria = f"AIC {number(statistics.aic, 6)}, BIC {number(statistics.bic, 6)}"
            found["Log-likelihood"] = f"{self._log_likelihood(statistics)}, {criteria}"
        return found | super().facts(statistics, robust, formula)

    def _noise(self, statistics: Statistics) -> str:
        noun = "degree" if statistics.df_resid == 1 else "degrees"
        text = f"{number(statistics.sigma)} on {number(statistics.df_resid, 6)} {noun} of freedom"
        if math.isnan(statistics.sigma_ml):
            return text
        return f"{text} (max. likelihood {number(statistics.sigma_ml)})"

    def _log_likelihood(self, statistics: Statistics) -> str:
        return number(statistics.log_lik, 6)


@dataclass(frozen=True, kw_only=True)
class MixedLikelihood(GaussianLikelihood):
    """A mixed model's restricted likelihood (REML), with the free terms and the levels integrated out."""

    kind = "Mixed"

    @property
    def has_random_effects(self) -> bool:
        return True

    def statistics(self, gaussian: Statistics) -> Statistics:
        if math.isnan(gaussian.log_evidence):
            return gaussian
        return replace(gaussian, log_lik=gaussian.log_evidence, log_evidence=math.nan)

    def _noise(self, statistics: Statistics) -> str:
        return number(statistics.sigma)

    def _log_likelihood(self, statistics: Statistics) -> str:
        return f"{super()._log_likelihood(statistics)} (REML)"
