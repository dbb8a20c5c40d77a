"""Tests between nested models."""

import polars as pl

from ordinate.answers.hypotheses.deviances import deviances
from ordinate.answers.hypotheses.mixed_ratios import mixed_ratios
from ordinate.answers.hypotheses.nesting import nested
from ordinate.answers.hypotheses.noise_ratios import noise_ratios
from ordinate.errors import OptionError
from ordinate.estimators.mixed.maximum_likelihood import maximum_likelihood
from ordinate.model.model import Model
from ordinate.model.models import Models, single


def compare(*models: Model) -> pl.DataFrame:
    """Test each of some nested models against the next smaller one, as R's `anova(small, large)` does.

    With robust or clustered errors, the test is Wald's, with the larger model's errors.
    Under a family with classical errors, it is the analysis of deviance.
    Where a formula gives the noise, it is the likelihood ratio, as for R's `gls`.
    With random effects it is too, after fitting again by maximum likelihood, as in lme4.

    >>> import ordinate as od
    >>> data = {"y": [1.0, 2.2, 2.9, 4.1, 5.2], "x": [1.0, 2, 3, 4, 5]}
    >>> od.compare(od.fit(data, "y ~ 1"), od.fit(data, "y ~ x"))["df"].to_list()
    [None, 1]
    """
    if len(models) < 2:
        raise OptionError("Give two or more models to compare.")
    if not all(isinstance(model, Model | Models) for model in models):
        raise OptionError("Give fitted models, each as its own argument: compare(small, large).")
    fits = [single(model, "A comparison")._fit for model in models]
    if any(fit.likelihood.link_name for fit in fits):
        return deviances(sorted(fits, key=lambda fit: -fit.df_resid))
    if any(fit.design.noise for fit in fits):
        return noise_ratios(fits)
    if any(fit.random_effects for fit in fits):
        return mixed_ratios(fits, lambda fit: maximum_likelihood(fit)[0])
    return nested(sorted(fits, key=lambda fit: -fit.df_resid))
