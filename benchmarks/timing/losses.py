"""Huber's loss under heavy-tailed noise."""

import numpy as np
from common import race, race_processes, realistic

import ordinate as od
from timing.speed import large_files


def huber():
    from sklearn.linear_model import HuberRegressor
    from statsmodels.api import RLM, add_constant

    rng = np.random.default_rng(0)
    x = realistic(rng, 1_000_000, 10)
    y = x @ (1 / x.std(axis=0)) + rng.standard_t(3, len(x))
    # scikit-learn's solver crawls, and stops short, unless its columns are standardised.
    spreads = x.std(axis=0)
    scaled, with_ones = (x - x.mean(axis=0)) / spreads, add_constant(x)
    contenders = {
        "Ordinate": lambda: od.fit_arrays(x, y, loss=od.Huber()).coefficients["estimate"].to_numpy()[1:],
        "scikit-learn, standardised": lambda: HuberRegressor().fit(scaled, y).coef_ / spreads,
        "statsmodels": lambda: RLM(y, with_ones).fit().params[1:],
    }
    race("Huber, 1,000,000×10", contenders, rounds=3, tolerance=0.01)  # scikit-learn has another scale
    path = large_files()[0]
    commands = {"Ordinate": ("ordinate_fit", path, "--huber"), "Least squares": ("ordinate_fit", path)}
    race_processes("Huber, the 850 MB CSV", commands, rounds=1, tolerance=0.01)
