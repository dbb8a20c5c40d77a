"""Noise that a formula gives. tests/r/noise.R made the expected numbers, with nlme and sandwich."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, run
from numpy.testing import assert_allclose
from panels import reloaded
from scipy import stats

import ordinate as od

PATH = ROOT / "tests/r/noise.csv"
DATA, R = pl.read_csv(PATH), json.loads(PATH.with_suffix(".json").read_text())
FORMULA, NOISE = "y ~ x + z + site", "x + site"
quietly = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


def made(n, seed):
    """log σ is −1 + x/2, and one more at the wild site."""
    rng = np.random.default_rng(seed)
    x, z, is_wild = rng.uniform(0, 4, n), rng.normal(size=n), rng.random(n) < 0.25
    y = 1 + 2 * x - z + np.exp(-1 + x / 2 + is_wild) * rng.normal(size=n)
    return pl.DataFrame({"x": x, "z": z, "site": np.where(is_wild, "wild", "calm"), "y": y})


def covered(model, rows, interval="prediction"):
    found = model.predict(rows, interval=interval, level=0.9)
    return ((found["lower"] <= rows["y"]) & (rows["y"] <= found["upper"])).to_numpy()


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: "{formula}, {noise}, {weighted}".format(**case))
def test_the_fit_is_that_of_gls(case):
    def fitted(**options):
        weights = "w" if case["weighted"] else None
        return od.fit(DATA, case["formula"], noise=case["noise"], weights=weights, **options)

    model = fitted()
    assert_allclose(model.coefficients["estimate"], case["estimates"], rtol=1e-7)
    assert_allclose(model.coefficients["std_error"], case["std_errors"], rtol=1e-7)
    assert_allclose(model.noise["estimate"], case["log_sigma"], rtol=1e-7)
    assert model.log_lik == pytest.approx(case["log_lik"], rel=1e-11)
    if case["noise"] == NOISE:
        assert_allclose(fitted(se="HC3").coefficients["std_error"], case["HC3"], rtol=1e-7)
    if case["noise"] == NOISE and "|" not in case["formula"]:
        assert_allclose(fitted(cluster="firm").coefficients["std_error"], case["clustered"], rtol=1e-7)


def test_the_criteria_and_the_anova_are_those_of_gls():
    model, expected = od.fit(DATA, FORMULA, noise="~ x + site"), R["both"]
    assert model.noise.columns == model.coefficients.columns
    assert model.noise["term"].to_list() == ["Intercept", "x", "site[b]", "site[c]"]
    assert_allclose(model.noise["estimate"], expected["log_sigma"], atol=1e-6)
    assert (model.aic, model.bic) == pytest.approx((expected["aic"], expected["bic"]), rel=1e-10)
    assert_allclose(model.anova()["statistic"][:-1], expected["f"], rtol=1e-6)
    misses = DATA["y"] - model.predict(DATA)["prediction"]
    assert model.r_squared == pytest.approx(1 - (misses**2).mean() / DATA["y"].var(ddof=0))


def test_with_a_pooled_category_the_fit_is_that_of_lme():
    model, expected = od.fit(DATA, "y ~ x + z + (1 | firm)", noise=NOISE), R["mixed"]
    sites = model.noise["estimate"].to_numpy()  # lme took the sites as they came, from c
    log_sigma = [sites[0] + sites[3], sites[1], -sites[3], sites[2] - sites[3]]
    assert_allclose(log_sigma, expected["log_sigma"], atol=1e-4)  # it stops with about five digits
    assert_allclose(model.coefficients["estimate"], expected["estimates"], rtol=1e-4)
    assert (model.log_lik, model.aic) == pytest.approx((expected["log_lik"], expected["aic"]), rel=1e-8)


def test_compare_gives_the_likelihood_ratios_of_gls():
    with pytest.warns(od.OrdinateWarning, match="heavy tails .* 'site' is"):  # since it leaves x out
        table = od.compare(*(od.fit(DATA, FORMULA, noise=noise) for noise in (NOISE, None, "site")))
    assert table["noise"].to_list() == ["1", "site", NOISE] and table["df"].to_list() == [None, 2, 1]
    assert_allclose(table["statistic"][1:], R["ratios"]["statistic"], rtol=1e-8)
    assert table["p_value"][2] == pytest.approx(R["ratios"]["p_value"][1], rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("small", "large", "message"),
    [
        ({"noise": "x"}, {"noise": "site"}, "not nested"),
        ({"cluster": "firm"}, {"noise": "x", "cluster": "firm"}, "noise's own table"),
        ({}, {"noise": "smooth(x)"}, "no penalty, constraint or smooth"),
        ({}, {"noise": "x", "where": "x > 2"}, "same rows"),
    ],
)
def test_compare_refuses_what_a_ratio_cannot_test(small, large, message):
    with pytest.raises(od.OptionError, match=message):
        od.compare(od.fit(DATA, FORMULA, **small), od.fit(DATA, FORMULA, **large))


def test_heavy_tails_widen_the_tests_of_the_noise():
    """A row tells log σ with the variance (κ − 1) / 4, and Laplace's noise has the kurtosis 6."""
    rng, n = np.random.default_rng(0), 20_000
    rows = {"x": rng.normal(size=n), "y": rng.laplace(size=n)}
    even, model = (od.fit(rows, "y ~ x", noise=noise) for noise in (None, "x"))
    assert model.noise["std_error"][1] == pytest.approx(np.sqrt(5 / 4 / n), rel=0.1)
    with pytest.warns(od.OrdinateWarning, match="heavy tails"):
        test = od.compare(even, model).row(1, named=True)
    assert test["statistic"] / stats.chi2.isf(test["p_value"], 1) == pytest.approx(5 / 2, rel=0.1)
    assert "χ²" in str(od.table(od.compare(even, od.fit(rows, "y ~ x", noise="1"))))


def test_the_errors_of_the_noise_follow_its_clusters():
    rng = np.random.default_rng(0)
    firm = np.repeat(np.arange(60), 30)
    rows = {
        "firm": firm,
        "x": rng.normal(size=60)[firm],
        "y": rng.normal(size=60)[firm] + rng.normal(size=1800) / 3,
    }
    alone, clustered = (od.fit(rows, "y ~ x", noise="x", cluster=own).noise for own in (None, "firm"))
    assert clustered["std_error"][1] > 3 * alone["std_error"][1]


def test_a_level_with_its_own_mean_and_spread_gets_students_interval():
    rows = made(60, 0).with_columns(site=pl.Series(["few"] * 3 + ["many"] * 57))
    found = od.fit(rows, "y ~ site", noise="site").predict({"site": ["few", "many"]}, interval="prediction")
    for (_, lower, upper, _), y in zip(found.rows(), np.split(rows["y"].to_numpy(), [3])):
        expected = stats.t.interval(0.95, len(y) - 1, y.mean(), y.std(ddof=1) * np.sqrt(1 + 1 / len(y)))
        assert (lower, upper) == pytest.approx(expected)


@quietly
@pytest.mark.parametrize(
    ("formula", "noise", "interval", "options"),
    [
        ("y ~ x + z", NOISE, "prediction", {}),
        ("y ~ x + z", NOISE, "conformal", {"conformal": True}),
        ("y ~ x + z", NOISE, "conformal", {"conformal": True, "penalty": od.Lasso()}),
        ("y ~ smooth(x) + z", "smooth(x) + site", "prediction", {}),
        ("y ~ x + z", "x", "prediction", {"by": "site"}),
        ("y ~ x + z", "smooth(x) + site", "prediction", {"auto": True}),
    ],
)
def test_intervals_cover_calm_rows_and_wild_ones_alike(formula, noise, interval, options, tmp_path):
    model, new = reloaded(od.fit(made(2000, 0), formula, noise=noise, **options), tmp_path), made(10_000, 1)
    hits = covered(model, new, interval)
    parts = new["x"] < 1, new["x"] > 3, new["site"] == "wild", new["site"] == "calm"
    assert [hits[part].mean() for part in parts] == pytest.approx([0.9] * 4, abs=0.035)


@pytest.mark.usefixtures("with_flags")
def test_a_smooth_finds_a_spread_that_bends():
    rng = np.random.default_rng(0)
    x, grid = rng.uniform(0, 4, 3000), np.linspace(0.5, 3.5, 7)
    rows = {"x": x, "y": x + np.exp(np.sin(x)) * rng.normal(size=3000)}
    assert "--noise 'smooth(x)'" in " ".join(od.fit(rows, "y ~ x", noise="x").diagnose(rows).findings)
    model = od.fit(rows, "y ~ x", noise="smooth(x)")
    assert_allclose(np.log(model.distribution({"x": grid}).scale), np.sin(grid), atol=0.1)


def test_an_offset_in_the_noise_is_a_weight():
    model = od.fit(DATA, FORMULA, noise="site + offset(log(x))")
    weighted = od.fit(DATA, FORMULA, noise="site", weights="1 / x^2")
    assert_allclose(model.noise.drop("term"), weighted.noise.drop("term"), rtol=1e-6)
    assert model.log_lik == pytest.approx(weighted.log_lik)


@pytest.mark.parametrize("ratio", [1e-8, 1e8])
def test_spreads_may_lie_far_apart(ratio):
    rows = made(200, 0).with_columns(
        y=1e-3 * pl.col("x") + pl.col("z") * pl.when(site="wild").then(ratio).otherwise(1)
    )
    model = od.fit(rows, "y ~ I(x + 1e6)", noise="site")
    assert model.converged and model.noise["estimate"][1] == pytest.approx(np.log(ratio), abs=0.3)


def test_questions_and_influence_are_those_of_the_weighted_fit():
    model = od.fit(DATA, "y ~ x * site", noise=NOISE)
    _, slope, b, c = model.noise["estimate"]
    rows = DATA.with_columns(
        w=(-2 * (slope * pl.col("x") + pl.col("site").replace_strict({"a": 0.0, "b": b, "c": c}))).exp()
    )
    weighted = od.fit(rows, "y ~ x * site", weights="w")
    for ask in (lambda m: m.means(rows, "site"), lambda m: m.slopes(rows, "x"), lambda m: m.influence(rows)):
        assert_allclose(
            *(ask(each).select(pl.col(pl.Float64)) for each in (model, weighted)), rtol=1e-7, atol=1e-12
        )


@pytest.mark.parametrize(("where", "wanted"), [("site == 'calm'", "x"), ("x < 0.5", "site")])
@pytest.mark.usefixtures("with_flags")
def test_following_the_advice_of_diagnose_quiets_it(where, wanted):
    rows = made(3000, 0)
    assert f"--noise {wanted} to allow" in " ".join(
        od.fit(rows, FORMULA, where=where).diagnose(rows).findings
    )
    assert od.fit(rows, FORMULA, where=where, noise=wanted).diagnose(rows).findings == ()


def test_a_gap_in_a_column_of_the_noise_drops_the_row_or_is_imputed():
    rows = DATA.with_columns(pl.when(pl.int_range(150) >= 20).then(pl.col("w")))
    model = od.fit(rows, "y ~ x", noise="w")
    assert (model.n, model.n_dropped) == (130, 20) and "w" in model.notes[0]
    imputed = od.fit(rows, "y ~ x", noise="w", missing="impute")
    assert imputed.n == 150 and imputed.noise["term"].to_list() == ["Intercept", "w", "missing(w)"]
    with pytest.warns(od.OrdinateWarning, match="w is missing and was imputed"):
        assert imputed.predict(rows[:1], interval="prediction")["lower"].is_finite().all()


def test_a_new_row_that_has_no_spread_keeps_its_prediction():
    model, new = od.fit(DATA, "y ~ x", noise="site"), {"x": [2.0] * 3, "site": ["a", "d", None]}
    with pytest.warns(od.OrdinateWarning, match="Every row was predicted"):
        found = model.predict(new, interval="prediction")
    assert found["note"].to_list() == [
        None,
        "no interval: unseen level of site: d",
        "no interval: site is missing",
    ]
    assert found["upper"].is_null().to_list() == [False, True, True] and not found["prediction"].has_nulls()
    assert model.predict({"x": [2.0]}, interval="confidence")["upper"][0] < found["upper"][0]
    with pytest.raises(od.OrdinateError, match="site"):
        model.predict({"x": [2.0]}, interval="prediction")


@pytest.mark.parametrize(
    ("formula", "count", "message"),
    [
        ("y ~ x", 1, "only one row at 'rare'"),
        ("y ~ x * site", 2, r"data row [12]: the noise's σ runs to zero"),
        ("capped ~ site", 10, r"data row \d+: the noise's σ runs to zero"),
        ("I(2 * x) ~ x", 10, "no noise"),
    ],
)
def test_a_spread_that_the_rows_cannot_tell_is_an_error(formula, count, message):
    rows = DATA.with_columns(site=pl.when(pl.int_range(150) < count).then(pl.lit("rare")).otherwise("site"))
    rows = rows.with_columns(capped=pl.when(site="rare").then(5.0).otherwise("y"))
    with pytest.raises(od.DataError, match=message):
        od.fit(rows, formula, noise="site")


def test_a_group_too_small_for_its_noise_stops_no_other():
    models = od.fit(DATA.with_columns(part=pl.int_range(150) < 2), "y ~ x", noise="x", by="part")
    assert list(models) == ["False"] and "There is no model for 'True'" in " ".join(models.notes)
    assert models.noise["group"].to_list() == ["False"] * 2


def test_a_repeated_column_of_the_noise_is_aliased():
    model = od.fit(DATA, FORMULA, noise="x + I(2 * x) + site")
    assert model.noise["estimate"][2] is None and "I(2 * x)" in model.notes[0]
    assert (model.aic, model.log_lik) == pytest.approx((R["both"]["aic"], R["cases"][0]["log_lik"]))


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        ("y", "cannot depend on the response"),
        ("0 + site", "needs its intercept"),
        (".", "cannot have a dot"),
        ("(1 | site)", "no random effects"),
        ("y ~ x", "only terms"),
        ("sight", "sight"),
        (" ", "is empty"),
    ],
)
def test_bad_terms_are_explained(noise, message):
    with pytest.raises(od.OrdinateError, match=message):
        od.fit(DATA, FORMULA, noise=noise)


def test_a_wrong_formula_for_the_mean_is_noted_by_its_bias():
    rows = made(1000, 0).with_columns(pl.col("y") + pl.col("x") ** 3)
    model = od.fit(rows, "y ~ x + z", noise=NOISE)
    bias = (rows["y"] - model.predict(rows)["prediction"]).mean()
    assert float(model.notes[0].removeprefix("The predictions are too low by ").split()[0]) == pytest.approx(
        bias, rel=1e-3
    )
    assert od.fit(rows, "y ~ poly(x, 3) + z", noise=NOISE).notes == ()


def test_a_question_needs_no_column_of_the_noise_and_standardising_ignores_its_weights(tmp_path):
    model = reloaded(od.fit(DATA, "y ~ x + z", noise="site"), tmp_path)
    assert model.slopes(DATA["x", "z"], "x")["estimate"][0] == pytest.approx(model.estimates["x"])
    expected = model.estimates["x"] * DATA["x"].std() / DATA["y"].std()
    assert model.standardized()["estimate"][0] == pytest.approx(expected)


def test_counted_rows_and_several_responses_are_fitted_as_if_written_out():
    rows = DATA.with_columns(count=pl.int_range(150) % 3 + 1, other=pl.col("y") * pl.col("w"))
    counted = od.fit(rows, "y, other ~ x", noise=NOISE, frequency_weights="count")["other"]
    written_out = od.fit(rows[np.repeat(np.arange(150), rows["count"])], "other ~ x", noise=NOISE)
    assert_allclose(
        counted.noise["estimate", "std_error"], written_out.noise["estimate", "std_error"], rtol=1e-7
    )
    assert counted.log_lik == pytest.approx(written_out.log_lik)


@pytest.mark.parametrize("options", [{"loss": od.Huber()}, {"solver": od.GradientDescent()}])
@pytest.mark.usefixtures("with_flags")
def test_what_cannot_take_a_noise_formula_refuses_one_and_is_not_advised_one(options):
    rows = made(1000, 0)
    with pytest.raises(od.OptionError, match="A formula for the noise does not go with"):
        od.fit(rows, FORMULA, noise=NOISE, **options)
    findings = " ".join(od.fit(rows, FORMULA, **options).diagnose(rows).findings)
    assert "size of the errors changes" in findings and "--noise x" not in findings


@pytest.mark.parametrize("penalty", [od.Ridge(standardize=False), od.Bayes(standardize=False), od.MinNorm()])
def test_a_penalty_is_that_of_the_weighted_fit(penalty):
    model = od.fit(DATA, "y ~ x + z + I(x + z)", noise="x", penalty=penalty)
    weights = (-2 * model.noise["estimate"][1] * (pl.col("x") - pl.col("x").mean())).exp()
    weighted = od.fit(DATA.with_columns(w=weights), "y ~ x + z + I(x + z)", weights="w", penalty=penalty)
    # The strength was chosen under weights that had only roughly settled.
    assert_allclose(model.coefficients["estimate"], weighted.coefficients["estimate"], atol=1e-3)


@pytest.mark.usefixtures("with_flags")
def test_a_family_is_sent_to_learned_noise():
    with pytest.raises(od.OptionError, match="--noise auto"):
        od.fit(DATA, "w ~ x", noise=NOISE, family="gamma")


def test_the_fit_cannot_be_updated_or_merged():
    model = od.fit(DATA, FORMULA, noise=NOISE)
    for ask in (lambda: od.update(model, DATA), lambda: od.merge(od.fit(DATA, FORMULA), model)):
        with pytest.raises(od.OptionError, match="Fit all the rows together"):
            ask()


def test_the_command_prints_the_noise_and_a_slim_file_keeps_it(tmp_path):
    path = tmp_path / "model.json"
    printed = json.loads(run("fit", PATH, FORMULA, "--noise", NOISE, "--json", "--save", path, "--slim").out)
    assert_allclose([row["estimate"] for row in printed["noise"]], R["both"]["log_sigma"], atol=1e-6)
    model = pickle.loads(pickle.dumps(od.load(path)))  # noqa: S301
    assert model.noise.to_dicts() == printed["noise"] and "Noise, as log σ" in str(model)
