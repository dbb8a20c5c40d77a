"""The checks of a family against R and against known truths, and the advice to fit one."""

import json
import re

import numpy as np
import polars as pl
import pytest
from helpers import AMES, ROOT, run
from panels import reloaded
from scipy.special import expit

import ordinate as od

DATA = pl.read_csv(ROOT / "tests" / "r" / "families.csv")
R = json.loads((ROOT / "tests" / "r" / "family_answers.json").read_text())
NOISES = {
    "poisson": lambda rng, linear: rng.poisson(np.exp(linear)),
    "gamma": lambda rng, linear: np.exp(linear) * rng.gamma(1.5, size=len(linear)),
    "binomial": lambda rng, linear: (rng.random(len(linear)) < expit(linear)).astype(int),
}


def table(family, linear=lambda x, z: 0.7 * x - 0.3 * z, n=1500, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=n), rng.exponential(size=n)
    return pl.DataFrame(
        {"x": x, "z": z, "g": rng.integers(20, size=n), "y": NOISES[family](rng, linear(x, z))}
    )


def findings(data, formula="y ~ x + z", **options):
    checks = od.fit(data, formula, **options).diagnose(data).checks
    return dict(checks.select("check", "finding").drop_nulls().iter_rows())


@pytest.mark.parametrize("response", R)
def test_influence_is_that_of_glm(response, tmp_path):
    options = {"family": "binomial", "weights": "w"} if response == "share" else {"family": response}
    model = reloaded(od.fit(DATA, f"{response} ~ x * g + z", se="classical", **options), tmp_path)
    found = model.influence(DATA)[[row - 1 for row in R[response]["rows"]]]
    assert pytest.approx(np.array(R[response]["influence"]), rel=1e-6) == found[:, 1:7].to_numpy().T


@pytest.mark.parametrize("family", NOISES)
def test_leaving_a_row_out(family):
    formula = f"{family} ~ x + z + offset(log(years)) | shop"
    row = od.fit(DATA, formula, family=family).influence(DATA).row(0, named=True)
    refitted = od.fit(DATA[1:], formula, family=family).predict(DATA[:1])["prediction"][0]
    move = row["residual"] - row["loo_residual"]
    assert move == pytest.approx(refitted - row["fitted"], rel=0.1)  # it is one Newton step


def test_frequency_weights_are_repeats():
    repeated = DATA[np.repeat(np.arange(len(DATA)), DATA["w"])]
    one = od.fit(DATA, "poisson ~ x + z", family="poisson", frequency_weights="w").diagnose(DATA).checks
    other = od.fit(repeated, "poisson ~ x + z", family="poisson").diagnose(repeated).checks
    other = other.filter(pl.col("check") != "serial correlation")
    assert one["statistic"].to_list() == pytest.approx(other["statistic"].to_list(), rel=1e-6)


@pytest.mark.parametrize("family", NOISES)
def test_a_true_model_raises_no_alarm(family):
    for seed, (level, n) in enumerate([(1, 1500), (-3, 1500), (0, 80)]):
        data = table(family, lambda x, z, level=level: level + 0.7 * x - 0.3 * z, n, seed)
        assert findings(data, family=family) == {}
    assert findings(table(family), "y ~ x + z | g", family=family, cluster="g") == {}


@pytest.mark.parametrize("family", NOISES)
def test_a_bend_is_named_and_a_smooth_cures_it(family):
    data = table(family, lambda x, z: 1 + 0.7 * x - 0.3 * x * x - 0.3 * z)
    assert re.search(r"bend along x,.*smooth\(x\)", findings(data, family=family)["curvature"])
    assert findings(data, "y ~ smooth(x) + z", family=family) == {}


def test_probabilities_that_are_off():
    data = table("binomial", lambda x, z: np.clip(4 * x, -1.5, 1.5), n=3000)
    assert "where the model says" in findings(data, family="binomial")["calibration"]


@pytest.mark.usefixtures("with_flags")
def test_overdispersion_matters_only_to_errors_that_ignore_it():
    data = table(
        "poisson", lambda x, z: 2 + 0.5 * x + np.log(np.random.default_rng(9).gamma(3, size=len(x)) / 3)
    )
    assert "use --se HC1" in findings(data, family="poisson", se="classical")["dispersion"]
    found = od.fit(data, "y ~ x + z", family="poisson").diagnose(data)
    assert not found.findings
    assert found.checks.filter(check="dispersion")["verdict"][0] == "allowed for"


@pytest.mark.usefixtures("with_flags")
def test_a_spread_that_the_family_does_not_expect():
    data = table("gamma").with_columns(y=pl.col("y") ** (0.2 + pl.col("z").clip(0, 2) / 3))
    assert "--noise auto" in findings(data, family="gamma")["variance"]
    assert "variance" not in findings(data, family="gamma", noise="auto")


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_a_misplaced_point_is_an_outlier(family):
    data = table(family, lambda x, z: 2 + 0.5 * x, n=200)
    data[6, "y"] = 100 * data["y"].mean()
    assert "row 7 " in findings(data, family=family)["outlier"]


@pytest.mark.parametrize("family", NOISES)
@pytest.mark.usefixtures("with_flags")
def test_least_squares_is_advised_the_family_that_cures_it(family):
    data = table(family, lambda x, z: 1.2 * x - 0.3 * z)
    found = findings(data)
    for check in ("constant variance", "range" if family == "binomial" else "normal errors"):
        assert f"--family {family}" in found[check]
    assert "--huber" not in str(found)
    assert findings(data, family=family) == {}


@pytest.mark.usefixtures("with_flags")
def test_an_offset_that_is_a_log_asks_for_a_link():
    assert "--family poisson" in str(findings(DATA, "poisson ~ x + offset(log(years))"))
    assert "--family" not in str(findings(DATA, "poisson ~ x + offset(years)"))


@pytest.mark.usefixtures("with_flags")
def test_wild_rows_are_no_skewed_amount():
    rng = np.random.default_rng(0)
    data = pl.DataFrame({"x": rng.normal(size=200), "z": rng.normal(size=200), "y": rng.normal(50, 1, 200)})
    data[3, "y"] = 500.0
    assert "--huber" in findings(data)["outlier"]


def test_learned_noise_allows_for_spread_and_shape():
    found = findings(table("gamma"), noise="auto", se="HC3")
    assert not {"constant variance", "normal errors"} & set(found)


def test_a_response_of_two_words_is_advised_the_binomial_family():
    data = {"bought": ["No", "Yes", "No", "Yes", "Yes", "No"], "x": [1.0, 2, 3, 4, 5, 6]}
    with pytest.raises(od.DataError, match=r"'No' and 'Yes'.*family='binomial'.*I\(bought == 'Yes'\)"):
        od.fit(data, "bought ~ x")
    assert od.fit(data, "I(bought == 'Yes') ~ x").n == od.fit(data, "bought ~ x", family="binomial").n == 6
    assert "--family binomial" in run("fit", AMES, "Central_Air ~ Year_Built").err
    assert "I(Bldg_Type == 'TwoFmCon') and use --family" in run("fit", AMES, "Bldg_Type ~ Year_Built").err


@pytest.mark.parametrize(
    ("terms", "slope", "is_noted"),
    [("x", 2, True), ("x", 0.1, False), ("I(x > 0)", 9, False), ("C(g)", 2, False)],
)
def test_a_note_on_impossible_probabilities(terms, slope, is_noted):
    data = table("binomial", lambda x, z: slope * x)
    model = od.fit(data, f"y ~ {terms}")
    assert (not model.predict(data)["prediction"].is_between(0, 1).all()) == is_noted
    assert any("family='binomial'" in note for note in model.notes) == is_noted


def test_the_log_of_a_zero():
    data = {"y": [0.0, 1, 3, 2], "x": [1.0, 0, 3, 4]}
    with pytest.raises(od.DataError, match="fit y itself with family='poisson'"):
        od.fit(data, "log(y) ~ x")
    with pytest.raises(od.DataError, match="log1p"):
        od.fit(data, "y ~ log(x)")


def test_curvature_beside_many_absorbed_levels_shows_the_test_that_was_made():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    data = {"x": x, "g": np.arange(400) % 40, "y": rng.poisson(np.exp(1 + 0.3 * x))}
    checks = od.fit(data, "y ~ x | g", family="poisson").diagnose(data).checks
    assert 0.001 < checks.filter(check="curvature")["p_value"].item() <= 1
