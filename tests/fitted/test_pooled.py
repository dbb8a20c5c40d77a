"""Pooled categories against lme4, lmerTest, emmeans and clubSandwich. `tests/r/pooled.R` made the numbers."""

import json

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, estimates, run
from panels import reloaded
from scipy import stats

import ordinate as od
from ordinate.answers.comparisons.tukey import range_quantiles

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

CSV = ROOT / "tests" / "r" / "pooled.csv"
R = json.loads(CSV.with_suffix(".json").read_text())
DATA = pl.read_csv(CSV)
NEW = pl.concat([DATA[:3], DATA[3].with_columns(**dict.fromkeys(["even", "g", "h", "class"], pl.lit("new")))])
ONE, CROSSED = "y ~ x + z + (1 | even)", "y ~ x + f + (1 | g) + (1 | h)"


def near(expected):
    """R's optimiser and its numerical derivatives are good to about six digits."""
    return pytest.approx(np.atleast_1d(expected).tolist(), rel=2e-5, abs=2e-7)


def free(model):
    return model.coefficients.drop_nulls("p_value")


def assert_columns(table, names, expected):
    for name, values in zip(names.split(), expected, strict=True):
        assert table[name].to_list() == near(values), name


def assert_like_r(model, r, rows=slice(None)):
    estimate, error, df, p = (np.array(r[name])[rows] for name in ("estimate", "std_error", "df", "p_value"))
    low = estimate - stats.t.ppf(0.975, df) * error
    assert_columns(free(model), "estimate std_error p_value conf_low", [estimate, error, p, low])
    assert [model.log_lik, model.aic, model.bic] == near(r["criteria"])
    assert [model.sigma] == near(r["spreads"]["Residual"])
    for name, effects in r["effects"].items():
        assert [model.details[f"spread[{name}]"]] == near(r["spreads"][name])
        assert model.details[f"levels[{name}]"] == len(effects)
        own = model.effects.filter(category=name) if "category" in model.effects else model.effects
        assert dict(own["level", "effect"].rows()) == pytest.approx(effects, abs=1e-6)
    assert model.predict(NEW)["prediction"].to_list() == near(r["predictions"])


def assert_same(model, other):
    assert list(model.estimates) == list(other.estimates)
    for name in ("estimate", "std_error", "conf_low"):
        np.testing.assert_allclose(model.coefficients[name], other.coefficients[name], rtol=1e-7)
    np.testing.assert_allclose(model.effects["effect"], other.effects["effect"], rtol=1e-7)
    assert (model.log_lik, model.bic) == pytest.approx((other.log_lik, other.bic), rel=1e-10)


@pytest.mark.parametrize("formula", R["fits"])
def test_fits_match_lme4(formula):
    model = od.fit(DATA, formula)
    assert_like_r(model, R["fits"][formula])
    assert any("spread is zero" in note for note in model.notes) == formula.startswith("flat")


@pytest.mark.parametrize("slim", [False, True])
def test_weights_and_saved_files(slim, tmp_path):
    od.fit(DATA, ONE + " + (1 | g)", weights="w").save(tmp_path / "m.json", slim=slim)
    assert_like_r(od.load(tmp_path / "m.json"), R["weighted"])


def test_an_absorbed_category_beside_it():
    assert_like_r(od.fit(DATA, ONE + " | firm"), R["firm"], slice(1, 3))


def test_a_covariate_far_from_zero():
    model, r = od.fit(DATA, "y ~ far + z + (1 | even)"), R["fits"][ONE]
    assert_columns(free(model)[1:], "estimate p_value", [r["estimate"][1:], r["p_value"][1:]])
    assert model.predict(NEW)["prediction"].to_list() == near(r["predictions"])


def test_frequency_weights_are_repeated_rows():
    repeated = DATA[np.repeat(np.arange(len(DATA)), DATA["k"])]
    for options in ({}, {"cluster": "g"}):
        counted = od.fit(DATA, CROSSED, frequency_weights="k", **options)
        assert_same(counted, od.fit(repeated, CROSSED, **options))


@pytest.fixture(scope="module")
def asked(tmp_path_factory):
    return reloaded(od.fit(DATA, "y ~ x * f + arm + (1 | even) + (1 | g)"), tmp_path_factory.mktemp("asked"))


@pytest.mark.parametrize("kind", ["I", "III"])
def test_anova_matches_lmertest(asked, kind):
    table = asked.anova("sequential" if kind == "I" else kind)
    assert_columns(table, "sum_sq df df_resid statistic p_value", R["anova"][kind])


@pytest.mark.parametrize(("formula", "car"), json.loads(CSV.with_name("pooled_car.json").read_text()).items())
def test_type_two_matches_car(formula, car):
    assert_columns(od.fit(DATA, formula).anova("II"), "df statistic", car.values())


@pytest.mark.parametrize("options", [{}, {"se": "HC1"}, {"cluster": "g"}, {"weights": "w"}])
def test_type_two_ignores_origins_and_reference_levels(options):
    moved = DATA.with_columns(x=pl.col("x") + 2000, o=pl.col("o") - 5)
    here, there = (
        od.fit(rows, "y ~ x * f + x * o + (1 | g)", **options).anova("II") for rows in (DATA, moved)
    )
    assert_columns(there, "statistic df_resid", [here["statistic"], here["df_resid"]])
    other = od.fit(DATA, "y ~ x * C(f, ref='r') + x * o + (1 | g)", **options).anova("II")
    assert_columns(other, "statistic", [here["statistic"]])


def test_pooled_type_two_does_not_depend_on_the_origin_of_a_number():
    """car::Anova gives 166.7 either way."""
    rng = np.random.default_rng(0)
    g, a, year = np.repeat(np.arange(20), 10), rng.choice(["p", "q"], 200), rng.uniform(1990, 2020, 200)
    y = 2 * (a == "q") + 0.05 * year + rng.normal(size=20)[g] + rng.normal(size=200)
    tests = od.fit({"g": g, "a": a, "x": year, "y": y}, "y ~ a * x + (1 | g)").anova("II")
    assert tests.filter(term="a")["statistic"][0] == pytest.approx(166.7, rel=0.01)


def test_questions_match_lmertest_and_emmeans(asked):
    assert_columns(asked.anova("II")[2:], "df_resid p_value", [R["anova"]["II"][i][2:] for i in (2, 4)])
    assert asked.anova("drop-one").equals(asked.anova("II")[2:])
    assert_columns(asked.estimate("x + 2 * arm[v]"), "estimate std_error p_value conf_low", R["estimate"])
    for text in ("arm", "arm[v] = 0, arm[w] = 0"):
        assert_columns(asked.wald(text), "statistic df_resid p_value", R["wald"])
    assert_columns(asked.means(DATA, "arm"), "estimate std_error conf_low", R["means"])
    assert_columns(asked.means(DATA, "arm", pairwise=True), "estimate std_error p_value conf_low", R["pairs"])
    assert_columns(asked.slopes(DATA, "x", by="f"), "estimate std_error conf_low", R["slopes"])
    assert_columns(asked.slopes(NEW, "x", at={"f": ["p", "q", "r"]}), "estimate", R["slopes"][:1])


def test_many_tukey_quantiles():
    df = np.geomspace(8, 500, 15)
    expected = stats.studentized_range.cdf(range_quantiles(0.95, 4, df)[3], 4, df[3])
    assert expected == pytest.approx(0.95, abs=1e-8)


def test_a_level_has_the_same_mean_whether_it_is_a_column_or_was_eliminated():
    eliminated = od.fit(DATA, "y ~ x + (1 | h)").means(DATA, "h")
    column = od.fit(DATA.with_columns(one=pl.lit("a")), "y ~ x + (1 | h) | one")
    for name in ("estimate", "std_error", "conf_low"):
        assert eliminated[name].to_list() == near(column.means(DATA.with_columns(one=pl.lit("a")), "h")[name])
    assert eliminated["p_value"].is_null().all()


def test_what_is_shrunk_has_no_test():
    model = od.fit(DATA, "y ~ smooth(x) + z + (1 | even)")
    assert free(model)["term"].to_list() == ["Intercept", "z"]
    assert model.anova("III")["term"].to_list() == ["smooth(x)", "z"]
    assert free(od.fit(DATA, "y ~ smooth(x) + z", auto=True)).is_empty()
    with pytest.raises(od.FormulaError, match="have no tests"):
        model.wald("`smooth(x)[2]` = 0")


@pytest.mark.parametrize(
    ("formula", "note"), [("y ~ g + (1 | g)", "spread is zero"), ("y ~ x + (1 | id)", "has one row")]
)
def test_a_spread_that_the_data_cannot_tell(formula, note):
    model = od.fit(DATA.with_row_index("id"), formula)
    assert any(note in each for each in model.notes)
    assert free(model)["p_value"][1] == pytest.approx(
        od.fit(DATA, formula.split("+")[0]).coefficients["p_value"][1]
    )


def test_levels_that_dwarf_the_noise():
    """In a balanced design, REML gives the estimates of the analysis of variance."""
    rng = np.random.default_rng(0)
    y = 1e5 * rng.normal(size=(500, 1)) + rng.normal(size=(500, 2))
    model = od.fit({"y": y.ravel(), "g": np.arange(1000) // 2}, "y ~ (1 | g)")
    noise = y.var(axis=1, ddof=1).mean()
    expected = np.sqrt([noise, y.mean(axis=1).var(ddof=1) - noise / 2])
    assert [model.sigma, model.details["spread[g]"]] == pytest.approx(expected, rel=1e-4)
    assert not model.notes
    assert "Almost no noise" in od.fit(DATA, "z ~ x + (1 | even)").notes[0]


@pytest.mark.parametrize("formula", R["CR0"])
def test_clustered_errors_match_clubsandwich(formula, tmp_path):
    data = DATA.with_columns(school=pl.col("even"))
    for column in ("even", "school"):
        model = reloaded(od.fit(data, formula, cluster=column, se="HC0"), tmp_path)
        assert free(model)["std_error"].to_list() == near(np.sqrt(8 / 7) * np.array(R["CR0"][formula]))


@pytest.mark.parametrize("options", [{"se": "HC3"}, {"lags": 2}, {"cluster": "a"}, {"cluster": "b"}], ids=str)
@pytest.mark.parametrize("formula", ["y ~ x + z + (1 | g) + (1 | a)", "y ~ x + z + (1 | a) | b"])
def test_robust_errors_agree_with_a_model_that_is_true(formula, options):
    """Without the variation between levels, those of z would be about a fifth of these."""
    rng = np.random.default_rng(0)
    g, a, b = (rng.integers(0, count, 1500) for count in (90, 80, 70))
    x, z = rng.normal(size=1500), rng.normal(size=80)[a]
    y = x + z + rng.normal(size=90)[g] / 2 + rng.normal(size=80)[a] + rng.normal(size=1500)
    data = pl.DataFrame({"y": y, "x": x, "z": z, "g": g, "a": a, "b": b})
    robust, plain = od.fit(data, formula, **options), od.fit(data, formula)
    # The tolerance is three standard deviations of an error from 70 clusters.
    np.testing.assert_allclose(free(robust)["std_error"], free(plain)["std_error"], rtol=0.25)
    rows = [model.predict(data[:200], interval="confidence") for model in (robust, plain)]
    np.testing.assert_allclose(*((each["upper"] - each["lower"]).mean() for each in rows), rtol=0.1)


def test_what_is_shown(tmp_path):
    model, spreads = od.fit(DATA, CROSSED), R["fits"][CROSSED]["spreads"]
    model.save(tmp_path / "m.json")
    assert run("fit", CSV, CROSSED, "--json").json()["details"]["spread[h]"] == pytest.approx(spreads["h"])
    assert run("show", tmp_path / "m.json", "--effects").out.startswith("category,level,effect\ng,")
    assert od.fit(DATA, ONE).effects.columns == ["level", "effect"]
    for text in (str(model), model._repr_html_(), str(od.table(model)), str(od.table([model, model]))):
        assert all(f"{spreads[name]:.3f}"[:4] in text for name in "gh")
        assert not any(word in text.lower() for word in ("absorb", "within", "posterior", "penal", "h)["))
    assert "Random effects" in str(auto := od.fit(DATA[:60], ONE, auto=True)) and "Absorbed" not in str(auto)
    assert od.fit(DATA, "y ~ x + twice + (1 | g)").aliased == {"twice": "2·x"}
    assert od.fit(DATA, ONE + " + (1 | g)").vif()["vif"].to_list() == near(
        od.fit(DATA, "y ~ x + z").vif()["vif"]
    )


def test_groups_filters_and_several_responses():
    alone = od.fit(DATA.filter(f="p"), ONE)
    assert_same(od.fit(DATA, ONE, by="f")["p"], alone)
    assert_same(od.fit(DATA, ONE, where="f == 'p'"), alone)
    both = od.fit(DATA, "y, flat ~ x + (1 | g) + (1 | h)")
    assert_like_r(both["flat"], R["fits"]["flat ~ x + (1 | g) + (1 | h)"])


def test_update_and_merge_equal_the_full_fit(tmp_path):
    first = reloaded(od.fit(DATA[:70], CROSSED), tmp_path)
    assert_like_r(od.update(first, DATA[70:]), R["fits"][CROSSED])
    assert_like_r(od.merge(first, od.fit(DATA[70:], CROSSED)), R["fits"][CROSSED])


def test_merge_when_the_parts_differ_in_their_largest_category():
    few = pl.col("g").is_in(["J", "K", "L"])
    parts = [od.fit(DATA.filter(few), CROSSED), od.fit(DATA.filter(~few), CROSSED)]
    assert_like_r(od.merge(*parts), R["fits"][CROSSED])


@pytest.mark.parametrize("interval", ["prediction", "conformal"])
def test_an_unseen_level_gets_the_average_and_a_wider_interval(interval):
    model, r = od.fit(DATA, ONE, conformal=interval == "conformal"), R["fits"][ONE]
    rows = model.predict(pl.concat([DATA[3], NEW[3]]), interval=interval)
    assert [rows["prediction"][1]] == near(r["predictions"][3])
    seen, unseen = rows["upper"] - rows["lower"]
    known = np.hypot(1, r["spreads"]["even"] / model.sigma)  # were the spread of these 8 levels certain
    assert known < unseen / seen < known * (1 + 1 / 8) ** 0.5 * stats.t.ppf(0.975, 6) / 1.96


def test_held_out_groups_get_the_average():
    errors_left = []
    for level in DATA["even"].unique():
        own = DATA.filter(even=level)
        theta = estimates(od.fit(DATA.filter(pl.col("even") != level), ONE))
        errors_left += (own["y"] - theta[0] - theta[1] * own["x"] - theta[2] * own["z"]).to_list()
    by_group = od.evaluate(DATA, ONE, folds=8, groups="even")
    assert by_group.cv.rmse == pytest.approx(np.sqrt(np.mean(np.square(errors_left))))
    assert od.evaluate(DATA, ONE, folds=4).cv.rmse < 0.9 * by_group.cv.rmse


def test_spreads_that_pull_on_one_another_converge():
    model = od.fit(CSV.with_name("pooled_tight.csv"), "y ~ (1 | g) + (1 | h) + (1 | k)")
    assert model.converged
    assert [model.log_lik] == near(R["few_rows"])


def few_levels(rng, spread):
    """Four levels of g. Beside the twenty of h, they are columns."""
    effects, g = spread * rng.normal(size=4), np.arange(60) % 4
    data = {"g": [f"g{k}" for k in g], "h": [f"h{k // 3}" for k in range(60)], "x": rng.normal(size=60)}
    return pl.DataFrame(data | {"y": data["x"] + effects[g] + rng.normal(size=60)}), effects


@pytest.mark.parametrize("terms", ["(1 | g)", "(1 | g) + (1 | h)", "g"])
def test_differences_among_few_pooled_levels_cover(terms):
    """With the spread taken as known, they cover about 70%."""
    rng, covered, (first, second) = np.random.default_rng(0), [], np.triu_indices(4, 1)
    for _ in range(20):
        data, effects = few_levels(rng, 0.2)
        table = od.fit(data, f"y ~ x + {terms}", auto=terms == "g").means(data, "g", pairwise=True)
        misses = table["estimate"].to_numpy() - (effects[first] - effects[second])
        covered += list(np.abs(misses) < 2 * table["std_error"].to_numpy())
        assert 0.15 < table["std_error"].min() < 0.6  # with free levels it is about 0.37
    assert np.mean(covered) > 0.92


@pytest.mark.parametrize("spread", [0, 1])
@pytest.mark.parametrize("terms", ["(1 | g)", "(1 | g) | h"])
def test_the_error_of_a_pooled_level_is_its_distance_under_a_wider_posterior(terms, spread, tmp_path):
    data, _ = few_levels(np.random.default_rng(2), spread)
    model = reloaded(od.fit(data, f"y ~ x + {terms}"), tmp_path)
    (found,), fit = model._fit.solution.shrinkage.estimated_spreads, model._fit
    limit = found.variance + found.total * (found.df / stats.chi2.ppf(0.2, found.df) - 1)
    free = data["h"].to_dummies().to_numpy() if "h" in terms else np.ones(60)
    x = np.column_stack([data["g"].to_dummies().to_numpy(), data["x"], free])
    wide = np.linalg.inv(x.T @ x + np.diag(np.arange(x.shape[1]) < 4) / limit)
    row = model.predict(data[0], interval="confidence").row(0, named=True)
    moved = x[0] @ wide @ x.T @ data["y"].to_numpy() - row["prediction"]
    error = np.sqrt(fit.sigma**2 * x[0] @ wide @ x[0] + moved**2)
    assert [row["upper"] - row["prediction"]] == near(stats.t.ppf(0.975, fit.df_tests) * error)


def test_levels_that_the_other_terms_explain_are_not_known_to_be_equal():
    data = few_levels(np.random.default_rng(0), 1)[0].filter(pl.col("g") < "g2")
    data = data.with_columns(z=(pl.col("g") == "g1") * 2.0)
    table = od.fit(data, "y ~ x + z + (1 | g)").means(data, "g", at={"z": 1}, pairwise=True)
    assert table["std_error"][0] > data["y"].std()


@pytest.mark.parametrize("se", ["classical", "HC1"])
def test_a_pooled_level_that_is_a_column_has_an_interval_at_a_spread_of_zero(se, tmp_path):
    data, _ = few_levels(np.random.default_rng(0), 0)
    data = data.with_columns(y=pl.col("y") - pl.col("y").mean().over("g"))
    model = od.fit(data, "y ~ (1 | g) | h", se=se)
    assert model.details["spread[g]"] == 0 and model.coefficients["std_error"].min() > 0.1
    model.save(tmp_path / "slim.json", slim=True)
    assert od.load(tmp_path / "slim.json").coefficients.equals(model.coefficients)
