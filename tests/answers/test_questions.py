"""Means, pairs, slopes and ANOVA against R's emmeans and car. `tests/r/questions.R` made the numbers."""

import json

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from helpers import ROOT, run
from panels import panel, reloaded
from scipy import stats

import ordinate as od
from ordinate.answers.comparisons.tukey import range_exceeds, range_quantile

R = json.loads((ROOT / "tests" / "r" / "questions.json").read_text())
DATA = pl.read_csv(ROOT / "tests" / "r" / "questions.csv")
FORMULA = "y ~ a * b + a * x + I(x^2) + log(z) + flag"
ERRORS = {"classical": {}, "HC3": {"se": "HC3"}, "cluster": {"cluster": "firm"}}


@pytest.fixture(
    scope="module", params=R["cases"], ids=lambda c: f"{c['balanced']}-{c['weighted']}-{c['errors']}"
)
def case(request, tmp_path_factory):
    """The unbalanced rows are chosen by a filter, and the model has been saved."""
    r = request.param
    options = {"weights": "w" if r["weighted"] else None, "where": None if r["balanced"] else "kept == 1"}
    return reloaded(
        od.fit(DATA, FORMULA, **options, **ERRORS[r["errors"]]), tmp_path_factory.mktemp("case")
    ), r


def assert_matches(table, expected):
    for name, values in expected.items():
        assert table[name].to_list() == pytest.approx(np.atleast_1d(values).tolist(), rel=1e-6, abs=1e-9), (
            name
        )


def assert_same(found, expected):
    assert found.columns == expected.columns
    assert_matches(found, expected.select("estimate", "std_error").to_dict(as_series=False))


def test_means_match_emmeans(case):
    model, r = case
    assert_matches(model.means(od.Source(DATA, chunk_rows=17), "a"), r["means"])
    found = model.means(DATA, "a", by="b", at={"x": 2.5})
    assert_matches(found, r["means_by"])
    assert found.select("a", "b").rows() == [(a, b) for b in "uv" for a in "pqr"]


@pytest.mark.parametrize("by", [None, "b"])
def test_pairs_match_emmeans(case, by):
    model, r = case
    found, expected = model.means(DATA, "a", by=by, pairwise=True), dict(r["pairs_by" if by else "pairs"])
    # R's qtukey stops at four digits, so the interval is checked against SciPy below.
    assert found["conf_low"].to_list() == pytest.approx(expected.pop("conf_low"), abs=1e-4)
    assert found["p_value"].to_list() == pytest.approx(expected.pop("p_value"), rel=1e-6, abs=1e-8)
    assert_matches(found, expected)
    assert found["contrast"].to_list()[:3] == ["p - q", "p - r", "q - r"]


@pytest.mark.parametrize(("means", "df"), [(2, 1), (3, 2.5), (5, 19), (30, 3000)])
def test_the_studentised_range_matches_scipy(means, df):
    ranges = np.array([0.0, 0.5, 3, 6])
    assert range_exceeds(ranges, means, df) == pytest.approx(
        stats.studentized_range.sf(ranges, means, df), abs=1e-9
    )
    assert stats.studentized_range.cdf(range_quantile(0.95, means, df), means, df) == pytest.approx(
        0.95, abs=1e-9
    )


def test_the_range_of_two_means_is_a_t_test_far_into_the_tail():
    assert range_exceeds(np.sqrt([2 * 81.0]), 2, 100)[0] == pytest.approx(2 * stats.t.sf(9, 100), rel=1e-8)


@pytest.mark.parametrize(("kind", "name"), [("II", "two"), ("III", "three")])
def test_anova_matches_car(case, kind, name):
    model, r = case
    found, expected = model.anova(kind), r[name]
    assert found["term"].to_list() == [
        term.strip("()") if term[0] == "(" else term for term in expected["term"]
    ]
    assert found["df"].to_list()[:-1] == expected["df"][:-1]
    assert found["statistic"].to_list()[:-1] == pytest.approx(expected["statistic"][:-1], rel=1e-6)
    if r["errors"] == "classical":
        assert found["sum_sq"].to_list() == pytest.approx(expected["sum_sq"], rel=1e-6)


def test_slopes_match_their_gradients_in_r(case):
    model, r = case
    assert_matches(model.slopes(od.Source(DATA, chunk_rows=17), "x"), r["slope_x"])
    assert_matches(model.slopes(DATA, "x", by="b").filter(b="v"), r["slope_x_in_v"])
    assert_matches(model.slopes(DATA, "z"), r["slope_z"])
    assert_matches(model.slopes(DATA, "a").filter(contrast="r - p"), r["slope_r"])
    assert_matches(model.estimate("-x / (2 * I(x^2))"), dict(zip(("estimate", "std_error"), r["ratio"])))


def test_the_slope_of_a_spline_matches_r():
    assert_matches(od.fit(DATA, "y ~ bs(x, df=6) * b").slopes(DATA, "x"), R["spline"])


@pytest.mark.parametrize(
    "terms",
    [
        "poly(x, 3) + ns(x, df=3):b + x:z",
        "poly(log(x), 2, raw=True) + scale(x * z) + offset(x / 7)",
        "smooth(x) + sqrt(x):exp(x / 9) + I(z / x) + I(2^x) + I(x^0.3)",
        "sin(x) + cos(-x) + abs(x - 4.001) + log1p(x) + log2(x + 1):log10(x) + center(x)",
        "pmax(x, 5.001) + pmin(x, z / 10.01) + asinh(x) + log(x, 3) + ifelse(flag, x^2, x)",
    ],
)
def test_slopes_equal_differences_of_predictions(terms):
    model, inside = od.fit(DATA, f"y ~ {terms}"), DATA.filter(pl.col("x").is_between(1.5, 8.5))
    up, down = (
        model.predict(inside.with_columns(pl.col("x") + step))["prediction"].mean() for step in (1e-5, -1e-5)
    )
    assert model.slopes(inside.drop("y"), "x")["estimate"][0] == pytest.approx((up - down) / 2e-5, rel=1e-6)


def test_a_jump_is_warned_of():
    with pytest.warns(od.OrdinateWarning, match="jumps"):
        od.fit(DATA, "y ~ x + I(x > 5)").slopes(DATA, "x")


def test_chosen_values_get_rows_of_their_own():
    model = od.fit(DATA, "y ~ x + I(x^2) + flag")
    theta, found = model.estimates, model.slopes(DATA, "x", at={"x": [2, 6]})
    assert found["x"].to_list() == [2.0, 6.0]
    assert found["estimate"].to_list() == pytest.approx(
        [theta["x"] + 2 * x * theta["I(x^2)"] for x in (2, 6)]
    )
    assert model.means(DATA, "flag", pairwise=True)["estimate"][0] == pytest.approx(-theta["flag"])
    means = model.means(DATA, "x", at={"x": [2, 6], "flag": 1})
    assert means["estimate"].to_list() == pytest.approx(
        model.predict({"x": [2, 6], "flag": [1, 1]})["prediction"].to_list()
    )


@pytest.mark.parametrize("options", [{}, {"weights": "w", "se": "HC1"}])
def test_an_absorbed_category_answers_as_dummies_do(options, tmp_path):
    absorbed = reloaded(od.fit(DATA, "y ~ b * x | a", **options), tmp_path)
    dummies = od.fit(DATA, "y ~ b * x + a", **options)
    for ask in (
        lambda model: model.means(DATA, "b"),
        lambda model: model.means(DATA, "a", by="b"),
        lambda model: model.means(DATA, "b", at={"a": "q"}),
        lambda model: model.means(DATA, "a", pairwise=True),
        lambda model: model.slopes(DATA, "x", by="a"),
        lambda model: model.slopes(DATA, "a"),
    ):
        assert_same(ask(absorbed), ask(dummies))
    for kind in ("II", "III"):
        found, expected = (
            m.anova(kind).filter(pl.col("term").str.contains("^[bx]")) for m in (absorbed, dummies)
        )
        assert found["statistic"].to_list() == pytest.approx(expected["statistic"].to_list())


def test_clustered_errors_cover_differences_but_not_the_average_level():
    model = od.fit(DATA, "y ~ b + x | firm", cluster="firm")
    with pytest.warns(od.OrdinateWarning, match="2 answers have no standard error"):
        assert model.means(DATA, "b")["std_error"].is_null().all()
    assert model.means(DATA, "b", pairwise=True)["std_error"][0] == pytest.approx(model.std_errors["b[v]"])


def test_frequency_weights_and_groups():
    data = panel()
    repeated = data[np.repeat(np.arange(300), data["count"])].filter(fold=1)
    model = od.fit(data, "y ~ region * log(a)", frequency_weights="count", by="fold")["1"]
    alone = od.fit(repeated, "y ~ region * log(a)")
    assert_same(model.means(data, "region"), alone.means(repeated, "region"))
    assert_same(model.slopes(data, "a"), alone.slopes(repeated, "a"))


@pytest.mark.parametrize("options", [{"penalty": od.Ridge(2)}, {"penalty": od.Lasso(2)}, {"auto": True}])
def test_a_penalised_mean_is_a_mean_of_predictions(options):
    model = od.fit(DATA, "y ~ a + b + x", **options)
    grid = {"a": list("ppqqrr"), "b": list("uv") * 3, "x": [DATA["x"].mean()] * 6}
    found = model.means(DATA, "a")
    assert found["estimate"].to_numpy() == pytest.approx(
        model.predict(grid)["prediction"].to_numpy().reshape(3, 2).mean(1)
    )
    assert found["p_value"].is_null().all() and found["std_error"].is_null().all() == (
        model.method == "lasso"
    )


def test_what_is_not_estimable_is_refused():
    data = DATA.filter((pl.col("a") != "r") | (pl.col("b") != "v"))
    model = od.fit(data, "y ~ a * b")
    with pytest.warns(od.OrdinateWarning, match="for r is not estimable"):
        assert model.means(data, "a")["estimate"].is_null().to_list() == [False, False, True]
    for ask in (
        lambda: model.estimate("a[r]:b[v]"),
        lambda: model.anova("III"),
        lambda: model.slopes(data, "b"),
    ):
        with pytest.raises(od.OrdinateError, match="aliased"):
            ask()
    main = od.fit(data, "y ~ a + b").anova("drop-one")
    assert model.anova("II")["sum_sq"].to_list()[:2] == pytest.approx(main["sum_sq"].to_list()[:2])


def test_covariance_estimates_and_whole_terms_match_statsmodels(tmp_path):
    peer = smf.wls("y ~ a + x + z", DATA.to_pandas(), weights=DATA["w"].to_numpy()).fit(
        cov_type="HC1", use_t=True
    )
    model = reloaded(od.fit(DATA, "y ~ a + x + z", weights="w", se="HC1"), tmp_path)
    assert model.covariance.columns == ["term", *model.estimates]
    assert model.covariance.drop("term").to_numpy() == pytest.approx(peer.cov_params().to_numpy())
    found, expected = (
        model.estimate("a[q] - a[p], a[r] + 2*x + 1"),
        peer.t_test(([[0, 1, 0, 0, 0], [0, 0, 1, 2, 0]], [0, -1])),
    )
    assert found["term"].to_list() == ["a[q] - a[p]", "a[r] + 2*x + 1"]
    assert found["p_value"].to_numpy() == pytest.approx(expected.pvalue)
    for text, rows in (("a", [1, 2]), ("a = 0, z", [1, 2, 4]), ("a[p] = a[q] = a[r]", [1, 2])):
        assert model.wald(text)["statistic"][0] == pytest.approx(peer.f_test(np.eye(5)[rows]).fvalue)
    product = model.estimate("x * z, exp(x) - 1")
    x, z = peer.params[["x", "z"]]
    assert product["estimate"].to_list() == pytest.approx([x * z, np.expm1(x)])
    assert product["std_error"].to_list() == pytest.approx(
        [peer.t_test([0, 0, 0, z, x]).sd.item(), np.exp(x) * peer.bse["x"]]
    )


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda m: m.means(DATA, "aa"), "Did you mean 'a'"),
        (lambda m: m.means(DATA, "x"), "is a number"),
        (lambda m: m.means(DATA, "a", at={"b": "w"}), "no level 'w'"),
        (lambda m: m.means(DATA, "a", at={"z": -1}), "infinite or undefined"),
        (lambda m: m.means(DATA, "a", at={"x": "old"}), "old"),
        (lambda m: m.means(DATA, "a", at=3), "by column"),
        (
            lambda m: m.slopes(DATA.with_columns(b=pl.lit("new")), "x"),
            "data row 1: the model has no level 'new'",
        ),
        (lambda m: m.estimate("a + x"), "whole term"),
        (lambda m: m.estimate("x / 0"), "not finite"),
    ],
)
def test_bad_questions(ask, words):
    with pytest.raises(od.OrdinateError, match=words):
        ask(od.fit(DATA, FORMULA))


def test_the_command_gives_the_same_tables(tmp_path):
    model, path, data = od.fit(DATA, FORMULA), tmp_path / "m.json", ROOT / "tests" / "r" / "questions.csv"
    model.save(path)
    for words, table in (
        (
            ["means", path, data, "a", "--by", "b", "--at", "x=2.5", "--pairwise"],
            model.means(DATA, "a", by="b", at={"x": 2.5}, pairwise=True),
        ),
        (
            ["slopes", path, data, "x", "--at", "x=2,4", "--at", "a=q"],
            model.slopes(DATA, "x", at={"x": [2, 4], "a": "q"}),
        ),
        (["show", path, "--estimate", "x / flag"], model.estimate("x / flag")),
        (["show", path, "--anova", "III"], model.anova("III")),
        (["show", path, "--importance"], model.importance()),
        (["show", path, "--covariance"], model.covariance),
    ):
        assert run(*words, "--json").json() == table.to_dicts()
        printed = run(*words).out
        assert table[0, 0] in printed and "p_value" not in printed


@pytest.mark.parametrize("errors", ERRORS)
def test_groups_answer_as_their_own_fits_do(errors, tmp_path):
    options = {"weights": "w", **ERRORS[errors]}
    models = reloaded(od.fit(DATA, "y ~ a * x + z", by="b", **options), tmp_path)
    for ask in (
        lambda m, data: m.means(data, "a", pairwise=True),
        lambda m, data: m.slopes(data, "x", by="a"),
        lambda m, data: m.estimate("x + a[q]:x"),
    ):
        found = ask(models, iter([DATA[:40], DATA[40:]]))
        for (label,), rows in DATA.group_by("b"):
            expected = ask(od.fit(rows, "y ~ a * x + z", **options), rows)
            assert_same(found.filter(group=label).drop("group"), expected)


def test_several_responses_answer_together():
    found = od.fit(DATA, "y, z ~ a * x").slopes(DATA, "x")
    assert found["response"].to_list() == ["y", "z"]
    assert_same(found[1:].drop("response"), od.fit(DATA, "z ~ a * x").slopes(DATA, "x"))


def test_a_model_of_arrays_takes_an_array():
    x, y = DATA.select("x", "z").to_numpy(), DATA["y"].to_numpy()
    model = od.fit_arrays(x, y)
    assert model.slopes(x, "x2")["estimate"][0] == pytest.approx(model.estimates["x2"])
    at_mean = model.means(x, "x1", at={"x1": x[:, 0].mean()})
    assert at_mean["estimate"][0] == pytest.approx(y.mean())


def test_a_coefficient_may_be_spelled_with_the_backticks_of_its_formula():
    model = od.fit(DATA.rename({"x": "my x"}), "y ~ `my x` * a + log(`my x`)")
    expected = od.fit(DATA, "y ~ x * a + log(x)").estimate("x + x:a[q] + log(x)")
    for text in ("`my x` + `my x`:a[q] + log(`my x`)", "`my x` + `my x:a[q]` + log(`my x`)"):
        assert_same(model.estimate(text).drop("term"), expected.drop("term"))


def test_a_value_outside_the_training_range_is_warned_of():
    with pytest.warns(od.OrdinateWarning, match="x = 500 is outside the training range"):
        od.fit(DATA, "y ~ a + x").means(DATA, "a", at={"x": [5, 500]})


def test_printed_answers_about_a_logged_response_speak_plainly(tmp_path):
    data, path = tmp_path / "d.csv", tmp_path / "m.json"
    pl.DataFrame({"y": [50, 200, 100, 400] * 2, "g": list("aabb") * 2, "s": list("ppppqqqq")}).write_csv(data)
    od.fit(data, "log(y) ~ g", by="s").save(path)
    means = run("means", path, data, "g").out.splitlines()
    assert [(line.split()[:2], line.split()[-1]) for line in means[-2:]] == [
        (["q", "a"], "100"),
        (["q", "b"], "200"),
    ]
    assert run("slopes", path, data, "g").out.endswith("+100%\n")
    assert run("show", path, "--importance", "--only", "p").out.endswith(" 41%\n")  # √2, either way
