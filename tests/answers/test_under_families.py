"""Questions put to a family: against R's emmeans, car and lmtest, and average effects made by hand."""

import json

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, estimates, run
from panels import reloaded
from scipy.special import expit

import ordinate as od

PATH = ROOT / "tests" / "r" / "families.csv"
DATA = pl.read_csv(PATH)
R = json.loads(PATH.with_name("family_answers.json").read_text())
FAMILIES = ["poisson", "gamma", "binomial"]
INTERVAL = ["estimate", "std_error", "conf_low", "conf_high"]
CLINICS = {
    "visits": [0, 0, 0, 2, 1, 4, 3, 6, 5, 0],
    "clinic": list("aaabbbcccb"),
    "x": [1.0, 2, 3, 1, 2, 3, 1, 2, 3, 0],
}

pytestmark = pytest.mark.filterwarnings("ignore:The rows vary")


def fit(response, terms, data=DATA, **options):
    own = {"family": "binomial", "weights": "w"} if response == "share" else {"family": response}
    return od.fit(data, f"{response} ~ {terms}", **own, **options)


def figures(table, names=("estimate", "std_error")):
    return table.select(names).to_numpy().T


def near(expected, rel=1e-6):
    return pytest.approx(np.array(expected), rel=rel)


@pytest.mark.parametrize("response", R)
@pytest.mark.parametrize("shops", ["+ C(shop)", "| shop"])
def test_emmeans(response, shops, tmp_path):
    model = reloaded(fit(response, f"x * g + z + offset(log(years)) {shops}", se="classical"), tmp_path)
    means = model.means(DATA, "g", at={"years": 2})
    assert figures(means, INTERVAL) == near(R[response]["means"])
    assert means["p_value"].is_null().all()
    pairs = model.means(DATA, "g", at={"years": 2}, pairwise=True)
    assert figures(pairs, INTERVAL) == near(R[response]["pairs"][:4], 1e-5)  # R's qtukey has few digits
    assert pairs["p_value"].to_list() == pytest.approx(R[response]["pairs"][4], rel=1e-5, abs=1e-9)


def by_hand(model, family, answer):
    """The answer at θ, and its error from a numerical gradient. `answer` takes the mean of changed rows."""

    def at(theta):
        def mean(**changes):
            x, z, g, years = (changes.get(name, DATA[name].to_numpy()) for name in ("x", "z", "g", "years"))
            b, c = g == "b", g == "c"
            columns = np.broadcast_arrays(1, x, b, c, np.sqrt(z), x * b, x * c)
            linear = theta @ np.array(columns) + np.log(years)
            return expit(linear) if family == "binomial" else np.exp(linear)

        return np.atleast_1d(answer(mean))

    theta = estimates(model)
    gradient = np.array([(at(theta + step) - at(theta - step)) / 2e-5 for step in 1e-5 * np.eye(len(theta))])
    covariance = model.covariance.drop("term").to_numpy()
    return near([at(theta), np.sqrt(np.einsum("ik,ij,jk->k", gradient, covariance, gradient))], 2e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_average_marginal_effects(family):
    model = fit(family, "x * g + sqrt(z) + offset(log(years))", cluster="firm", frequency_weights="w")
    w, g = DATA["w"].to_numpy(), DATA["g"].to_numpy()

    def slope(mean, column, **changes):
        x = DATA[column].to_numpy()
        up, down = (mean(**changes, **{column: x * factor}) for factor in (1.0002, 0.9998))
        return (up - down) / (0.0004 * x)

    for column in ("x", "z", "years"):
        expected = by_hand(model, family, lambda mean, c=column: np.average(slope(mean, c), weights=w))
        assert figures(model.slopes(DATA, column)) == expected
    within = [w * (g == level) for level in "abc"]
    assert figures(model.slopes(od.Source(DATA, chunk_rows=50), "x", by="g", at={"z": 1})) == by_hand(
        model, family, lambda mean: [np.average(slope(mean, "x", z=1), weights=own) for own in within]
    )
    assert figures(model.slopes(DATA, "g", at={"x": [45, 55]})) == by_hand(
        model,
        family,
        lambda mean: [
            np.average(mean(g=g, x=x) - mean(g="a", x=x), weights=w) for x in (45, 55) for g in "bc"
        ],
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("absorbed", "se"), [("shop", "classical"), ("shop", "HC1"), ("shop + w", "classical")]
)
def test_absorbed_levels_give_the_slopes_of_dummies(family, absorbed, se):
    dummies = " + ".join(f"C({name})" for name in absorbed.split(" + "))
    model, plain = fit(family, f"x + g | {absorbed}", se=se), fit(family, f"x + g + {dummies}", se=se)
    for column, by in ("x", None), ("x", "shop"), ("g", None), ("shop", "g"):
        assert figures(model.slopes(DATA, column, by=by)) == near(figures(plain.slopes(DATA, column, by=by)))


def test_a_clustered_panel_has_errors_for_its_slopes():
    model = fit("poisson", "x + z | firm", cluster="firm")
    (slope,), (error,) = figures(model.slopes(DATA, "x"))
    theta, mean = model.estimates["x"], DATA["poisson"].mean()
    assert slope == near(theta * mean)
    of_mean = model.details["dispersion"] * mean / len(DATA)
    assert error**2 == near((mean * model.std_errors["x"]) ** 2 + theta**2 * of_mean)
    with pytest.raises(od.DataError, match="no level '99' of 'firm'"):
        model.slopes(DATA.with_columns(firm=99), "x")


def test_pooled_levels_take_part_in_a_slope_and_leave_it_a_test():
    model = fit("poisson", "x + z + (1 | shop)", se="classical")
    found = model.slopes(DATA, "x").row(0, named=True)
    assert found["estimate"] == near(model.estimates["x"] * model.predict(DATA)["prediction"].mean())
    assert found["statistic"] == near(model.coefficients["statistic"][1], 0.1)


def test_crossed_pooled_levels_of_yes_or_no_survive_a_save(tmp_path):
    model = fit("binomial", "x + g + (1 | shop) + (1 | firm)")
    assert figures(reloaded(model, tmp_path).slopes(DATA, "g")) == near(figures(model.slopes(DATA, "g")))


def test_intervals_stay_in_range():
    data = {"y": [0, 0, 0, 0, 1, 1, 1, 1, 1, 0], "g": list("aaaaabbbbb")}
    model = od.fit(data, "y ~ g", family="binomial")
    means = model.means(data, "g")
    assert 0 < means["conf_low"].min() < means["conf_high"].max() < 1
    assert model.slopes(data, "g")["conf_high"][0] == 1
    assert model.means(data, "g", pairwise=True)["conf_low"][0] == -1


@pytest.mark.parametrize(
    "formula", ["visits ~ x + clinic", "visits ~ x | clinic", "visits ~ x + I(clinic == 'a')"]
)
def test_separated_rows_are_left_out_again(formula, tmp_path):
    model = reloaded(od.fit(CLINICS, formula, family="poisson", se="classical"), tmp_path)
    rest = pl.DataFrame(CLINICS)[3:]
    with pytest.warns(od.OrdinateWarning, match="leaves out 3 rows"):
        assert model.slopes(CLINICS, "x").equals(model.slopes(rest, "x"))
    with pytest.warns(od.OrdinateWarning, match="leaves out (clinic = a|the 3 separated rows)"):
        assert model.means(CLINICS, "clinic").equals(model.means(rest, "clinic"))
    rows = model.influence(CLINICS)
    assert rows["note"].to_list() == ["not used in the fit"] * 3 + [None] * 7
    assert rows["leverage"].sum() == near(model.rank)
    assert model.diagnose(CLINICS).checks.equals(model.diagnose(rest).checks)
    with pytest.raises(od.OptionError, match="left out 3 rows"):
        od.compare(od.fit(CLINICS, "visits ~ x", family="poisson"), model)


@pytest.mark.parametrize("response", R)
def test_tests_of_terms_and_of_models(response, tmp_path):
    expected, sides = R[response], ("x", "x + g", "x * g + z")
    small, middle, large = (reloaded(fit(response, side, se="classical"), tmp_path) for side in sides)
    table = od.compare(large, small, middle)
    assert table["deviance"].to_numpy() == near(expected["deviance"])
    assert table["p_value"].to_numpy()[1:] == pytest.approx(expected["compare"], rel=1e-5, abs=0)
    robust = [fit(response, side, se="HC1") for side in sides[1:]]
    assert od.compare(*robust).row(1)[-2:] == near(expected["robust"], 1e-5)
    for model, name in (large, "type_two"), (robust[1], "type_two_robust"):
        table = model.anova("II")[:-1]
        assert (table["statistic"] * table["df"]).to_numpy() == near(expected[name])
    assert large.anova().row(-2) == pytest.approx(large.anova("II").row(-2))
    assert large.wald("x:g")["p_value"][0] == near(large.anova()["p_value"][-2])
    assert fit(response, "x + g + z").vif()["vif"].to_numpy() == near(expected["vif"])


def test_updated_models_have_only_close_deviances_so_their_test_is_walds():
    small, large = (od.update(fit("binomial", side, DATA[:120]), DATA[120:]) for side in ("x", "x + g"))
    assert od.compare(small, large)["p_value"][1] == near(large.wald("g")["p_value"][0])


def test_models_that_no_test_compares():
    poisson = fit("poisson", "x")
    for other, why in (
        (od.fit(DATA, "poisson ~ x + z"), "one family"),
        (fit("poisson", "x + (1 | shop)"), "wald or anova"),
        (fit("poisson", "x + z", penalty=od.Ridge(1)), "without a penalty"),
        (fit("poisson", "z + g"), "not nested"),
    ):
        with pytest.raises(od.OptionError, match=why):
            od.compare(poisson, other)
    with pytest.warns(od.OrdinateWarning, match="p-values are too small"):
        od.compare(fit("poisson", "x", se="classical"), fit("poisson", "x + z", se="classical"))


def test_explanations_and_importance_are_on_the_scale_of_the_link():
    model = fit("binomial", "x + z | shop")
    parts = model.explain(DATA)
    assert expit(parts["prediction"].to_numpy()) == near(model.predict(DATA)["prediction"])
    assert parts["baseline"][0] == near(parts["prediction"].mean())
    for term, importance in model.importance().iter_rows():
        assert importance == near(parts[term].std(ddof=0))


def test_the_commands_name_their_scales(tmp_path):
    saved = tmp_path / "m.json"
    fit("poisson", "x + g + C(w)").save(saved)
    assert "%" not in run("slopes", saved, PATH, "x").out.replace("2.5%", "").replace("97.5%", "")
    assert "on the log scale" in run("means", saved, PATH, "g").out
    assert "is on the log" in run("show", saved, "--importance").out
    assert "on the log scale" in run("predict", saved, PATH, "--explain").err
