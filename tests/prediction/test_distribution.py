"""Prediction intervals and `distribution` come from one object, for groups too."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import ordinate as od


@pytest.mark.parametrize("groups", [3, 40])  # one by one, and stacked
def test_each_row_takes_the_distribution_of_its_group(groups):
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(groups), 6 + np.arange(groups) % 3)
    x = rng.normal(size=len(g))
    data = pl.DataFrame({"g": [f"g{i}" for i in g], "x": x, "y": g * x + rng.normal(size=len(g))})
    models = od.fit(data, "y ~ x", by="g")
    new = {"g": ["g2", "g0", "nowhere", "g1"], "x": [0.1, 0.0, 0.0, None]}
    with pytest.warns(od.OrdinateWarning):
        found, bounds = models.distribution(new), models.predict(new, interval="prediction", level=0.8)
    for row, group in enumerate([2, 0]):
        peer = sm.OLS(data["y"].to_numpy()[g == group], sm.add_constant(x[g == group])).fit()
        at = peer.get_prediction([1, new["x"][row]])
        expected = stats.t(peer.df_resid, at.predicted_mean[0], at.se_obs[0])
        assert found.quantile([0.1, 0.9])[row] == pytest.approx(expected.ppf([0.1, 0.9]))
        assert bounds.select("lower", "upper").row(row) == pytest.approx(expected.ppf([0.1, 0.9]))
        assert found.log_density(1.0)[row] == pytest.approx(expected.logpdf(1))
        assert (found.df[row], found.std[row]) == pytest.approx((peer.df_resid, expected.std()))
    assert np.isnan([found.mean[2:], found.cdf([0, 1, 2, 3])[2:]]).all()
