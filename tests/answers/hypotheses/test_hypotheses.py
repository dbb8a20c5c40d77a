"""ANOVA, nested models, Wald tests, variance inflation and standardised coefficients."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import SHARED, needs_shared
from numpy.testing import assert_allclose
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.outliers_influence import variance_inflation_factor

import ordinate as od


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(5), 150
    x, g = rng.uniform(1, 5, n), rng.choice(list("abcd"), n)
    z, v = x + rng.normal(size=n) + (g == "b"), rng.normal(size=n)
    y = x + 0.4 * z + (g == "c") + rng.normal(size=n)
    return pd.DataFrame({"x": x, "z": z, "v": v, "g": g, "w": rng.uniform(0.3, 3, n), "y": y})


def numbers(table, *columns):
    return table.select(columns or ("df", "sum_sq", "statistic", "p_value")).to_numpy()


@needs_shared
@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
@pytest.mark.parametrize(
    "name", ["simple", "multiple", "log_categorical", "weighted_interaction", "collinear"]
)
def test_ames_anova_matches_r(name):
    reference = json.loads((SHARED / "ames_reference.json").read_text())["models"][name]
    table = od.fit(SHARED / "ames.csv", reference["formula"], weights=reference["weights"]).anova()
    wanted = reference["anova"]
    assert table["term"].to_list() == wanted["term"]
    columns = np.array([wanted[key] for key in ("df", "sum_sq", "mean_sq", "f", "p")], dtype=float)
    found = numbers(table, "df", "sum_sq", "mean_sq", "statistic", "p_value")
    assert_allclose(found, columns.T, rtol=1e-8, atol=1e-300)


@pytest.mark.parametrize("formula", ["y ~ g + x + z", "y ~ 0 + x + z", "y ~ x * z"])
def test_anova_matches_statsmodels(data, formula, tmp_path):
    od.fit(od.Source(data, chunk_rows=16), formula).save(tmp_path / "m.json")
    model, peer = od.load(tmp_path / "m.json"), smf.ols(formula, data).fit()
    columns = ["df", "sum_sq", "F", "PR(>F)"]
    assert_allclose(numbers(model.anova()), anova_lm(peer)[columns], rtol=1e-8)
    table = model.anova("drop-one")
    wanted = anova_lm(peer, typ=3).rename({"Residual": "Residuals"}).loc[list(table["term"]), columns]
    assert_allclose(numbers(table), wanted, rtol=1e-8)


def test_drop_one_leaves_alone_what_an_interaction_contains(data):
    assert od.fit(data, "y ~ x * g + z").anova("drop-one")["term"].to_list() == ["z", "x:g", "Residuals"]


def test_robust_drop_one_is_a_wald_test(data):
    table = od.fit(data, "y ~ g + x + z", se="HC3").anova("drop-one")
    wanted = anova_lm(smf.ols("y ~ g + x + z", data).fit(), typ=2, robust="hc3")
    assert_allclose(numbers(table, "statistic", "p_value"), wanted[["F", "PR(>F)"]], rtol=1e-8)


@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning", "ignore:The design matrix is rank-deficient")
def test_drop_one_lets_aliased_columns_stand_in(data):
    data = data.assign(total=0.1 * data.x + data.z / 3, is_b=1.0 * (data.g == "b"))
    terms = ["v", "g", "x", "z", "total", "is_b"]
    table = od.fit(data, "y ~ " + " + ".join(terms), weights="w").anova("drop-one")
    fits = [
        smf.wls("y ~ " + " + ".join(t for t in terms if t != gone), data, weights=data.w).fit()
        for gone in [None, *terms]
    ]
    assert table["df"].to_list()[:-1] == [1, 2, 0, 0, 0, 0]
    assert_allclose(table["sum_sq"][:-1], [fit.ssr - fits[0].ssr for fit in fits[1:]], rtol=1e-9, atol=1e-10)


def test_anova_within_absorbed_levels(data):
    wanted = anova_lm(smf.ols("y ~ g + x + z", data).fit())[["df", "sum_sq", "F", "PR(>F)"]]
    assert_allclose(numbers(od.fit(data, "y ~ x + z | g").anova()), wanted[1:], rtol=1e-8)


def test_anova_of_a_mean_alone(data):
    for kind in ("sequential", "drop-one"):
        assert od.fit(data, "y ~ 1").anova(kind)["term"].to_list() == ["Residuals"]
    assert od.fit(data, "y ~ 1").vif().is_empty()


@pytest.mark.filterwarnings("error::ordinate.OrdinateWarning")
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (["y ~ 1", "y ~ x", "y ~ z + x * g"], ["y ~ 1", "y ~ x", "y ~ z + x * g"]),
        (["y ~ x", "y ~ poly(x, 2)", "y ~ poly(x, 3)"], ["y ~ x", "y ~ x + I(x**2)", "y ~ bs(x, df=3)"]),
        (["y ~ 0 + x", "y ~ x + g", "y ~ x + z | g"], ["y ~ 0 + x", "y ~ x + g", "y ~ x + z + g"]),
    ],
)
def test_nested_models_match_statsmodels(data, ours, theirs):
    table = od.compare(*(od.fit(data, formula) for formula in reversed(ours)))
    wanted = anova_lm(*(smf.ols(formula, data).fit() for formula in theirs))
    assert table["formula"].to_list() == ours
    columns = ["df_resid", "ssr", "ss_diff", "F"]
    assert_allclose(numbers(table, "df_resid", "rss", "sum_sq", "statistic"), wanted[columns], rtol=1e-8)
    # statsmodels takes each row's own residual degrees of freedom; R, and we, take the largest model's.
    assert table["p_value"][-1] == pytest.approx(wanted["Pr(>F)"].iloc[-1], rel=1e-8)


def test_nesting_that_the_formulas_do_not_show_is_warned_of(data):
    large = od.fit(data, "y ~ x + z")
    with pytest.warns(od.OrdinateWarning, match="nested"):
        table = od.compare(od.fit(data, "y ~ I(x + z)"), large)
    assert table["statistic"][1] == pytest.approx(smf.ols("y ~ x + z", data).fit().f_test("x = z").fvalue)
    with pytest.warns(od.OrdinateWarning, match="nested"):
        od.compare(od.fit(data, "y ~ log(x)"), od.fit(data, "y ~ poly(x, 2)"))


def test_models_that_cannot_be_compared_are_refused(data):
    small = od.fit(data, "y ~ v")
    for other, message in [
        (od.fit(data, "y ~ x + z"), "not nested"),
        (od.fit(data[1:], "y ~ v + x"), "same rows"),
        (od.fit(data, "z ~ v + x"), "same response"),
        (od.fit(data, "y ~ v + x", weights="w"), "same"),
        (od.fit(data, "y ~ v + x", penalty=od.Ridge(1.0)), "least squares"),
        ("y ~ v + x", "model"),
    ]:
        with pytest.raises(od.OptionError, match=message):
            od.compare(small, other)


@pytest.mark.parametrize(
    ("text", "weights", "values"),
    [
        ("x = z, v = 0", [{4: 1, 5: -1}, {6: 1}], [0, 0]),
        ("v", [{6: 1}], [0]),
        ("2*x - z/4 == 1 + 1e-1*v", [{4: 2, 5: -0.25, 6: -0.1}], [1]),
        ("g[b] = -g[c], `g[d]` = 0.5", [{1: 1, 2: 1}, {3: 1}], [0, 0.5]),
        ("(x:z + log(x)) * 3 = Intercept", [{8: 3, 7: 3, 0: -1}], [0]),
        ("g[b] = g[c] = g[d]", [{1: 1, 2: -1}, {2: 1, 3: -1}], [0, 0]),
    ],
)
def test_wald_matches_statsmodels(data, text, weights, values):
    matrix = np.array([[row.get(j, 0) for j in range(9)] for row in weights], dtype=float)
    peer = smf.wls("y ~ g + x + z + v + np.log(x) + x:z", data, weights=data.w).fit().f_test((matrix, values))
    found = od.fit(data, "y ~ g + x + z + v + log(x) + x:z", weights="w").wald(text)
    wanted = [peer.fvalue, peer.df_num, peer.df_denom, peer.pvalue]
    assert_allclose(numbers(found, "statistic", "df", "df_resid", "p_value")[0], wanted, rtol=1e-8)


def test_wald_reads_names_that_hold_its_own_signs(data):
    odd = data.rename(columns={"x": "a = b, c", "z": "1"}).assign(g=data.g.replace("b", "b-c, `d`"))
    model, plain = od.fit(odd, "y ~ `a = b, c` + g + `1`"), od.fit(data, "y ~ x + g + z")
    found = model.wald("a = b, c = g[b-c, `d`], `1` = 1")["statistic"][0]
    assert found == pytest.approx(plain.wald("x = g[b], z = 1")["statistic"][0])


@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
def test_wald_with_aliased_columns_tests_only_what_is_estimable(data):
    model = od.fit(data.assign(total=0.1 * data.x + data.z), "y ~ v + x + z + total")
    peer = smf.ols("y ~ v + x + z", data).fit()
    for ours, theirs in [("v = 0", "v = 0"), ("z + total = 1", "z = 1")]:
        assert model.wald(ours)["statistic"][0] == pytest.approx(peer.f_test(theirs).fvalue)
    for text in ("total = 0", "x = 0", "1e12 * v = 1, x = 0"):
        with pytest.raises(od.FormulaError, match="aliased"):
            model.wald(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("xx = 0", "no coefficient 'xx'"),
        ("g[a] = 0", "reference level's coefficient is zero"),
        ("x * z = 0", "linear"),
        ("x / 0 = 1", "division by zero"),
        ("x >= 0", "linear"),
        ("(x == 1) + z", "neither a coefficient"),
        ("x = 1e999", "finite|large"),
        ("x = z, z = x", "follows from"),
        ("1 = 2", "empty"),
        (["x = 0"], "text"),
    ],
)
def test_bad_hypotheses_are_refused(data, text, message):
    with pytest.raises(od.FormulaError, match=message):
        od.fit(data, "y ~ x + z + g").wald(text)


def test_variance_inflation(data):
    table = od.fit(data, "y ~ g + x + z + v").vif()
    design = smf.ols("y ~ g + x + z + v", data).exog
    assert_allclose(table["vif"][1:], [variance_inflation_factor(design, j) for j in (4, 5, 6)], rtol=1e-9)
    r, det = np.corrcoef(design[:, 1:].T), np.linalg.det
    generalised = det(r[:3, :3]) * det(r[3:, 3:]) / det(r)  # Fox and Monette
    assert table.row(0) == ("g", 3, pytest.approx(generalised), pytest.approx(generalised ** (1 / 3)))


def test_weighted_variance_inflation(data):
    wanted = 1 / (1 - smf.wls("x ~ z + v", data, weights=data.w).fit().rsquared)
    assert od.fit(data, "y ~ x + z + v", weights="w").vif()["vif"][0] == pytest.approx(wanted)


def test_standardised_coefficients_are_those_of_standardised_data(data):
    numeric = data[["y", "x", "z"]]
    wanted = smf.ols("y ~ x + z", (numeric - numeric.mean()) / numeric.std()).fit()
    table = od.fit(data, "y ~ x + z").standardized()
    assert_allclose(numbers(table, "estimate", "std_error").T, [wanted.params[1:], wanted.bse[1:]])


def test_penalised_models_have_no_classical_tests(data):
    model = od.fit(data, "y ~ x + z", penalty=od.Ridge(1.0))
    for ask in (model.anova, lambda: model.anova("drop-one"), lambda: model.wald("x = 0")):
        with pytest.raises(od.OptionError, match="plain least squares"):
            ask()
