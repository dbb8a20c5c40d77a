"""Poisson, gamma and logistic regression, on overdispersed rows."""

import numpy as np
from common import race, race_processes, realistic, slopes

import ordinate as od
from timing.speed import large_files


def families():
    rng = np.random.default_rng(0)
    x = realistic(rng, 1_000_000, 20)
    means = np.exp(0.5 + (x - x.mean(axis=0)) @ (0.12 * rng.standard_normal(20) / x.std(axis=0)))
    amounts = rng.gamma(4, means / 4)
    counts = rng.poisson(amounts).astype(float)
    for family, y, se in [
        ("poisson", counts, "classical"),
        ("poisson", counts, "HC1"),
        ("gamma", amounts, "HC1"),
        ("binomial", 1.0 * (counts > 1), "classical"),
    ]:
        race(
            f"{family.capitalize()}, 1,000,000×20, {se} errors", _contenders(x, y, family, se), tolerance=1e-3
        )
    path = large_files()[0]
    commands = {"Ordinate": ("ordinate_poisson", path), "Polars + glum, no errors": ("glum_poisson", path)}
    race_processes("Poisson, the 850 MB CSV", commands, rounds=1, tolerance=1e-3)


def _contenders(x, y, family, se):
    from glum import GeneralizedLinearRegressor

    by_column, spreads = np.asfortranarray(x), x[:1000].std(axis=0)

    def glum(with_errors):
        model = GeneralizedLinearRegressor(family=family, alpha=0, robust=se != "classical")
        return model.fit(by_column, y, store_covariance_matrix=with_errors).coef_ * spreads

    return {
        "Ordinate": lambda: slopes(od.fit_arrays(x, y, family=family, se=se)) * spreads,
        "glum, the same errors": lambda: glum(with_errors=True),
        "glum, no errors": lambda: glum(with_errors=False),
    }
