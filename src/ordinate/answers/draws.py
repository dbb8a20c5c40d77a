"""Draws of θ and σ from the posterior."""

import math

import numpy as np

from ordinate.errors import OptionError
from ordinate.fitted.fit import Fit
from ordinate.solvers.solution import Trace


def posterior_draws(fit: Fit, count: int, seed: int) -> Trace:
    """σ² is s²·df/χ², and given σ, θ is normal about the estimates with covariance σ²((LL')⁻¹ + DD')."""
    fit.require_squares("A draw from the posterior")
    triangle = fit.triangle("A draw from the posterior")
    if fit.robust or math.isnan(fit.sigma):
        raise OptionError("Draws need the Gaussian model's own errors, and some residual degrees of freedom.")
    rng = np.random.default_rng(seed)
    sigma = fit.sigma * np.sqrt(fit.df_tests / rng.chisquare(fit.df_tests, count))
    steps = rng.standard_normal((count, len(triangle.lower))) @ triangle.inverse().T
    if (doubt := fit.solution.doubt) is not None:
        steps += rng.standard_normal((count, doubt.shape[1])) @ doubt.T
    draws = fit.solution.estimates.hi + sigma[:, None] * steps
    draws[:, fit.solution.aliased] = np.nan
    return Trace({"sigma": sigma}, draws)
