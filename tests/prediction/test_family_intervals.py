"""Prediction and conformal intervals under a family: they cover a known truth, and keep to its range."""

import numpy as np
import polars as pl
import pytest
from helpers import AMES
from scipy import stats
from scipy.special import expit

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


def table(n, seed=0, levels=5):
    rng = np.random.default_rng(seed)
    x, w, g = rng.normal(size=n), rng.integers(1, 400, n), rng.integers(0, levels, n)
    mean, chance = np.exp(2 + 0.8 * x), expit(x)
    columns = {
        "poisson": rng.poisson(10 * mean),
        "count": rng.poisson(mean * rng.gamma(4, 1 / 4, n)),
        "rate": rng.poisson(w * mean * rng.gamma(8, 1 / 8, n)) / w,
        "claims": rng.gamma(rng.poisson(mean**0.5 / 2), mean**0.5),
        "amount": rng.gamma(3, mean / 3),
        "average": rng.gamma(w / 2, 2 * mean / w),
        "yes": (rng.random(n) < chance).astype(int),
        "share": rng.binomial(w, rng.beta(20 * chance, 20 * (1 - chance))) / w,
        "fraction": rng.beta(30 * chance, 30 * (1 - chance)),
        "mixed": rng.poisson(3 * mean * np.exp(0.8 * rng.normal(size=levels))[g]),
    }
    return pl.DataFrame({"x": x, "w": w, "one": 1, "g": [f"g{seed}-{each}" for each in g], **columns})


def covered(model, new, response, interval="prediction"):
    found = model.predict(new, interval=interval, level=0.9)
    assert found["lower"].min() >= 0 and not found["upper"].has_nulls()
    return new[response].is_between(found["lower"], found["upper"]).to_numpy()


# An interval of counts holds a little more than its level, and one that starts at zero has no lower tail.
@pytest.mark.parametrize(
    ("response", "family", "weights", "most"),
    [
        ("poisson", "poisson", None, 0.94),
        ("count", "poisson", None, 0.95),
        ("rate", "poisson", "w", 0.93),
        ("claims", "poisson", None, 0.97),
        ("amount", "poisson", None, 0.93),
        ("amount", "gamma", None, 0.93),
        ("average", "gamma", "w", 0.93),
        ("share", "binomial", "w", 0.94),
        ("fraction", "binomial", "one", 0.93),
    ],
)
def test_intervals_cover_all_the_rows_and_the_top_fifth(response, family, weights, most, tmp_path):
    model, new = (
        od.fit(table(2000), f"{response} ~ x", family=family, weights=weights, conformal=True),
        table(2000, 1),
    )
    model.save(tmp_path / "m.json")
    for interval in "prediction", "conformal":
        hits = covered(model, new, response, interval)
        least = 0.85 if interval == "prediction" else 0.8  # a conformal interval promises only the average
        assert 0.87 < hits.mean() < most and hits[new["x"] > 0.84].mean() > least
        found = model.predict(new[:9], interval=interval)
        assert found.equals(od.load(tmp_path / "m.json").predict(new[:9], interval=interval))
        assert family != "binomial" or found["upper"].max() <= 1
        assert response != "count" or (found["upper"] % 1 == 0).all()
    assert model.distribution(new[:9]).mean == pytest.approx(found["prediction"].to_numpy())


def test_the_log_loss_of_counts_is_near_that_of_their_true_distribution():
    new = table(3000, 1)
    mean = np.exp(2 + 0.8 * new["x"].to_numpy())
    truth = -stats.nbinom(4, 4 / (4 + mean)).logpmf(new["count"].to_numpy()).mean()
    assert od.fit(table(2000), "count ~ x", family="poisson").score(new).log_loss == pytest.approx(
        truth, abs=0.005
    )


@pytest.mark.parametrize(("response", "family"), [("poisson", "poisson"), ("amount", "gamma")])
def test_the_doubt_in_absorbed_effects_widens_the_interval(response, family):
    """With three rows to a level, leaving it out would cover 84%. Clustered errors cannot measure it."""
    rows = table(1800).with_columns(g=pl.int_range(1800) % 300, h=pl.int_range(1800) % 7)
    model = od.fit(rows[:900], f"{response} ~ x | g + h", family=family, cluster="g")
    assert 0.87 < covered(model, rows[900:], response).mean() < 0.94


@pytest.mark.parametrize("interval", ["prediction", "conformal"])
def test_unseen_pooled_levels_are_covered(interval):
    model = od.fit(table(900, 0, 150), "mixed ~ x + (1 | g)", family="poisson", conformal=True)
    assert 0.86 < covered(model, table(1500, 1, 1000), "mixed", interval).mean() < 0.96


def test_an_imputed_row_is_covered():
    model, new = od.fit(table(500), "poisson ~ x", family="poisson", missing="impute"), table(500, 1)
    assert covered(model, new.with_columns(x=np.nan), "poisson").mean() > 0.86


def test_a_frequency_weight_is_its_rows_written_out_and_a_group_is_its_own_fit():
    rows, new = table(120).with_columns(w=pl.col("w") % 3 + 1), table(20)
    written = rows[np.repeat(np.arange(120), rows["w"])]
    weighted = od.fit(rows, "claims ~ x + offset(x / 2)", family="poisson", frequency_weights="w", by="g")
    alone = od.fit(written.filter(g="g0-1"), "claims ~ x", family="poisson")
    expected = alone.distribution(new.filter(g="g0-1")).quantile(0.9)
    assert weighted.distribution(new).quantile(0.9)[new["g"] == "g0-1"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.usefixtures("with_flags")
def test_a_lasso_has_intervals_and_a_slim_model_only_conformal_ones(tmp_path):
    model = od.fit(table(600), "amount ~ x + w", family="gamma", penalty=od.Lasso(0.01), conformal=True)
    model.save(tmp_path / "m.json", slim=True)
    slim, new = od.load(tmp_path / "m.json"), table(1000, 1)
    assert covered(model, new, "amount").mean() == pytest.approx(0.9, abs=0.04)
    assert covered(slim, new, "amount", "conformal").mean() == pytest.approx(0.9, abs=0.04)
    with pytest.raises(od.OptionError, match=r"saved slim.*--interval conformal"):
        slim.predict(new, interval="prediction")


def test_a_yes_or_no_has_the_answers_that_it_could_be():
    model, new = od.fit(table(1000), "yes ~ x", family="binomial", conformal=True), {"x": [-6.0, 0, 600]}
    for interval in "prediction", "conformal":
        assert model.predict(new, interval=interval).select("lower", "upper").rows() == [
            (0, 0),
            (0, 1),
            (1, 1),
        ]


@pytest.mark.parametrize(
    ("response", "family"), [("count", "poisson"), ("claims", "poisson"), ("amount", "gamma")]
)
def test_far_from_the_training_rows_an_interval_holds_the_true_mean_or_is_withheld(response, family):
    x = np.array([6.0, 150])
    found = od.fit(table(60), f"{response} ~ x", family=family).predict({"x": x}, interval="prediction")
    assert found["lower"][0] < np.exp(2 + 0.8 * x[0]) < found["upper"][0]
    assert found["upper"][1] is None and "no interval: the row is too far" in found["note"][1]


def test_an_update_has_the_spread_of_all_the_rows():
    """The first rows are Poisson's with a variance of 9, and the new ones have 9 + 81/3."""
    rng = np.random.default_rng(0)
    first = od.fit({"y": rng.poisson(9, 4000)}, "y ~ 1", family="poisson")
    updated = od.update(first, {"y": rng.poisson(rng.gamma(3, 3, 4000))})
    assert updated.distribution({"y": [0]}).std == pytest.approx([((9 + 36) / 2) ** 0.5], rel=0.04)


def test_counts_that_vary_far_less_than_poissons_are_not_given_its_zeros():
    houses = pl.read_csv(AMES)
    model = od.fit(houses, "Full_Bath ~ log(Gr_Liv_Area)", family="poisson")
    assert model.distribution(houses).cdf(0).sum() == pytest.approx(
        (houses["Full_Bath"] == 0).sum(), rel=0.05
    )
    assert 0.87 < covered(model, houses, "Full_Bath").mean() < 0.95


def test_rows_that_tell_no_spread_give_no_interval():
    model = od.fit({"x": [1.0, 2], "y": [3.0, 5]}, "y ~ x", family="poisson")
    found = model.predict({"x": [1.5]}, interval="prediction").row(0, named=True)
    assert found["lower"] is None and "too few training rows" in found["note"]
