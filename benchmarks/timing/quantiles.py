"""Quantile regression beside statsmodels, standard errors included, and on a large file."""

import numpy as np
from common import race, race_processes, slopes

import ordinate as od
from timing.speed import large_files


def heavy_tailed(count=1_000_000):
    """Ten columns of the kinds that tables have: skewed, whole, rare, correlated and far from zero."""
    rng = np.random.default_rng(0)
    age, z = rng.integers(18, 80, count), rng.standard_normal((4, count))
    x = np.column_stack(
        [
            age,
            0.6 * age + 5 * z[0],
            np.exp(z[1]),
            rng.integers(1990, 2025, count),
            rng.poisson(2, count),
            rng.random(count) < 0.5,
            rng.random(count) < 0.02,
            rng.random(count),
            z[2],
            170 + 10 * z[3],
        ]
    )
    return x, x @ (rng.standard_normal(10) / x.std(axis=0)) + rng.standard_t(3, count)


def quantiles():
    from statsmodels.regression.quantile_regression import QuantReg

    x, y = heavy_tailed()
    with_ones = np.column_stack([x, np.ones(len(y))])

    def ours():
        model = od.fit_arrays(x, y, loss=od.Quantile(0.9))
        return model.std_errors and slopes(model)

    # statsmodels reweights until its steps are small, so it only comes near the answer.
    contenders = {"Ordinate": ours, "statsmodels": lambda: QuantReg(y, with_ones).fit(q=0.9).params[:-1]}
    race("The 0.9 quantile, 1,000,000×10", contenders, rounds=3, tolerance=1e-3)
    command = ("ordinate_fit", large_files()[0], "--quantile", 0.9)
    race_processes("The 0.9 quantile, CSV of 5,000,000 rows", {"Ordinate": command}, rounds=1)
