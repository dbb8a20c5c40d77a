"""An absorbed category gives what its indicator columns would, and what pyfixest does."""

import numpy as np
import polars as pl
import pytest
from helpers import errors, estimates, exact_fit

import ordinate as od


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 600
    shop = np.append(rng.integers(0, 40, n - 1), 99)  # one level has a single row
    x, z = rng.normal(size=n) + shop / 10, rng.normal(size=n)
    y = 2 * x - z + np.sin(shop) * 5 + rng.normal(size=n) * (1 + np.abs(z))
    columns = {"shop": shop, "region": shop // 4, "day": rng.integers(0, 15, n), "x": x, "z": z, "y": y}
    return pl.DataFrame(columns | {"w": rng.uniform(0.5, 3, n), "size": np.cos(shop)})


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("options", "vcov"),
    [
        ({}, "iid"),
        ({"se": "HC1"}, "hetero"),
        ({"cluster": "shop"}, {"CRV1": "shop"}),
        ({"cluster": "region"}, {"CRV1": "region"}),  # the levels are nested in the clusters
        ({"cluster": "day"}, {"CRV1": "day"}),
    ],
)
def test_matches_pyfixest(data, weights, options, vcov):
    pyfixest = pytest.importorskip("pyfixest")
    data = data[:-1]
    peer = pyfixest.feols("y ~ x + z | shop", data.to_pandas(), vcov=vcov, weights=weights)
    model = od.fit(od.Source(data, chunk_rows=97), "y ~ x + z | shop", weights=weights, **options)
    np.testing.assert_allclose(estimates(model), peer.coef(), rtol=1e-8)
    np.testing.assert_allclose(errors(model), peer.se(), rtol=1e-8)
    np.testing.assert_allclose(model.coefficients["conf_low"], peer.confint().iloc[:, 0], rtol=1e-8)
    np.testing.assert_allclose(model.predict(data)["prediction"], peer.predict(), atol=1e-8)


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"se": "HC3"}, {"frequency_weights": "day"}])
def test_equals_the_fit_with_indicator_columns(data, options, tmp_path):
    data = data[:-1] if "se" in options else data
    od.fit(data, "y ~ x * z | shop", **options).save(tmp_path / "m.json")
    model, full = od.load(tmp_path / "m.json"), od.fit(data, "y ~ 0 + C(shop) + x * z", **options)
    for name in ("n", "rank", "df_resid", "sigma", "log_lik", "aic"):
        assert getattr(model, name) == pytest.approx(getattr(full, name), rel=1e-13)
    np.testing.assert_allclose(estimates(model), estimates(full)[-3:], rtol=1e-13)
    np.testing.assert_allclose(errors(model), errors(full)[-3:], rtol=1e-12)
    effects = model.effects.sort(pl.col("level").cast(int))["effect"]
    np.testing.assert_allclose(effects, estimates(full)[:-3], rtol=1e-12)
    assert model.r_squared == pytest.approx(
        od.fit(data, "y ~ C(shop) + x * z", **options).r_squared, rel=1e-13
    )
    if "se" not in options:
        ours, theirs = (m.predict(data[:50], interval="prediction")[:, :3].to_numpy() for m in (model, full))
        np.testing.assert_allclose(ours, theirs, atol=1e-11)


def test_level_means_far_larger_than_the_spread_within(kernel):
    rng = np.random.default_rng(1)
    shop = np.arange(48) % 6
    x = 1e8 * (1 + shop) + rng.normal(size=48)
    y = 3 * x + 1e7 * shop**2 + rng.normal(size=48)
    theta, variances = exact_fit(np.column_stack([x, np.eye(6)[shop]]), y)
    model = od.fit({"shop": shop, "x": x, "y": y}, "y ~ x | shop")
    assert model.digits > 10
    assert model.estimates["x"] == pytest.approx(float(theta[0]), rel=10**-model.digits)
    assert model.std_errors["x"] == pytest.approx(float(variances[0]) ** 0.5, rel=1e-10)


def test_a_column_that_is_constant_within_levels_is_aliased(data):
    model, without = od.fit(data, "y ~ size + x | shop"), od.fit(data, "y ~ x | shop")
    assert list(model.aliased) == ["size"] and model.df_resid == without.df_resid
    assert model.estimates["x"] == pytest.approx(without.estimates["x"], rel=1e-14)
    np.testing.assert_allclose(
        model.predict(data)["prediction"], without.predict(data)["prediction"], atol=1e-12
    )


def test_columns_of_extreme_size(data):
    huge = data.with_columns(pl.col("x") * 2.0**-500, pl.col("y") * 2.0**400)
    model, plain = od.fit(huge, "y ~ x | shop"), od.fit(data, "y ~ x | shop")
    assert model.estimates["x"] == pytest.approx(plain.estimates["x"] * 2.0**900, rel=1e-14)
    np.testing.assert_allclose(model.effects["effect"], plain.effects["effect"] * 2.0**400, rtol=1e-13)


def test_levels_alone_give_their_means(data):
    found = dict(od.fit(data, "y ~ 1 | shop").effects.rows())
    assert found == pytest.approx({str(s): m for s, m in data.group_by("shop").agg(pl.mean("y")).rows()})


def test_an_unseen_level_has_no_prediction(data):
    with pytest.warns(od.OrdinateWarning):
        found = od.fit(data, "y ~ x | shop").predict({"shop": [3, 1234], "x": [1.0, 1.0]})
    assert found["prediction"].is_null().to_list() == [False, True]
    assert "1234" in found["note"][1]


def test_several_responses(data):
    for response, model in od.fit(data, "y, z ~ x | shop", cluster="region").items():
        own = od.fit(data, f"{response} ~ x | shop", cluster="region")
        np.testing.assert_allclose(
            [estimates(model), errors(model)], [estimates(own), errors(own)], rtol=1e-13
        )
        np.testing.assert_allclose(model.effects["effect"], own.effects["effect"], rtol=1e-13)


def test_far_more_levels_than_the_moments_could_hold_as_columns():
    rng, levels = np.random.default_rng(2), 30_000
    x, y = rng.normal(size=(2, 2, levels))
    model = od.fit({"id": np.tile(np.arange(levels), 2), "x": x.ravel(), "y": y.ravel()}, "y ~ x | id")
    dx, dy = x[1] - x[0], y[1] - y[0]  # with two rows a level, absorbing is differencing
    assert model.estimates["x"] == pytest.approx(dx @ dy / (dx @ dx), rel=1e-11)
    assert model.df_resid == levels - 1
