"""Contrasts of means and slopes, and their adjustments. `tests/r/comparisons.R` has emmeans' numbers."""

import json

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, run
from panels import reloaded
from scipy import stats

import ordinate as od
from ordinate.answers.comparisons.max_t import MaxT
from ordinate.answers.comparisons.tukey import range_exceeds

PATH = ROOT / "tests" / "r" / "comparisons.csv"
R, DATA = json.loads(PATH.with_suffix(".json").read_text()), pl.read_csv(PATH)
TERMS = "a * b + a * x"
FITS = {
    "classical": (f"y ~ {TERMS}", {}),
    "weights": (f"y ~ {TERMS}", {"weights": "w"}),
    "HC3": (f"y ~ {TERMS}", {"weights": "w", "se": "HC3"}),
    "cluster": (f"y ~ {TERMS}", {"weights": "w", "cluster": "firm"}),
    "poisson": (f"count ~ {TERMS}", {"family": "poisson", "se": "classical"}),
    "binomial": (f"yes ~ {TERMS}", {"family": "binomial"}),
    "random": (f"y ~ {TERMS} + (1 | firm)", {}),
}
PLANNED = {"both": {"q": 0.5, "r": 0.5, "p": -1}, "last": {"s": 1, **dict.fromkeys("pqr", -1 / 3)}}


@pytest.fixture(scope="module", params=FITS)
def case(request, tmp_path_factory):
    formula, options = FITS[request.param]
    model = reloaded(od.fit(DATA, formula, **options), tmp_path_factory.mktemp("case"))
    return model, R["cases"][request.param], request.param


@pytest.fixture(scope="module")
def model():
    return od.fit(DATA, f"y ~ {TERMS}")


def assert_matches(table, expected, p_value=1e-6, reach=1e-6, rel=1e-6):
    """`reach` is the relative tolerance of an interval's half-width."""
    for name in ("estimate", "std_error"):
        assert table[name].to_list() == pytest.approx(list(expected[name]), rel=rel, abs=rel / 10), name
    assert table["p_value"].to_list() == pytest.approx(list(expected["p_value"]), abs=p_value)
    widths = np.array(expected["estimate"]) - np.array(expected["conf_low"])
    in_range = table["conf_low"].to_numpy() != -1  # where a difference of probabilities ends
    found = (table["estimate"] - table["conf_low"]).to_numpy()
    assert found[in_range] == pytest.approx(widths[in_range], rel=reach)


def test_contrasts_match_emmeans(case):
    model, r, kind = case
    slack = 1e-5 if kind == "random" else 1e-6  # lmerTest differentiates numerically
    questions = {
        "planned": {"by": "b", "contrasts": PLANNED},
        "holm": {"contrasts": "control", "adjust": "holm", "level": 0.9},
        "bonferroni": {"at": {"x": [2, 7]}, "pairwise": True, "adjust": "bonferroni"},
        "sidak": {"contrasts": PLANNED, "adjust": "sidak"},
        "interaction": {"by": "b", "contrasts": "interaction"},
    }
    for name, asked in questions.items():
        assert_matches(model.means(DATA, "a", **asked), r[name], slack, slack, slack)
    cells = model.means(DATA, "a:b", pairwise=True, level=0.99)
    assert_matches(cells, r["cells"], slack, 1e-4, slack)  # R's qtukey stops at four digits
    assert cells["contrast"][0] == "p:u - q:u"
    if "trends" in r:
        assert_matches(model.slopes(DATA, "x", by="a", pairwise=True), r["trends"], slack, 1e-4, slack)
        found = model.slopes(DATA, "x", by="a", contrasts=PLANNED, level=0.8)
        assert_matches(found, r["planned_trends"], slack, slack, slack)


def test_dunnett_matches_emmeans_to_its_three_digits(case):
    model, r, _ = case
    found = model.means(DATA, "a", by="b", contrasts="control")
    assert_matches(found, r["dunnett"], 1e-3, 3e-3, 1e-5)
    assert found.select("contrast", "b", "adjust").row(0) == ("q - p", "u", "dunnett")
    assert_matches(
        model.means(DATA, "a", pairwise=True, adjust="dunnett"), r["dunnett_pairs"], 1e-3, 3e-3, 1e-5
    )


def test_the_largest_t_matches_mvtnorm():
    r = R["largest"]
    largest = MaxT.of(np.array(r["correlations"]))
    for df, expected in ((np.inf, r["normal"]), (6, r["six_df"])):
        found = [largest.exceeds(bound, df) for bound in r["bounds"]]
        assert found == pytest.approx(expected, abs=1e-4)
        assert found == pytest.approx(expected, rel=1e-3)
        assert largest.quantile(1 - expected[2], df) == pytest.approx(r["bounds"][2], rel=1e-4)


@pytest.mark.parametrize("count", [2, 3, 6])
def test_the_largest_t_of_all_pairs_is_the_studentised_range_far_into_the_tail(count):
    """Their correlations are singular."""
    first, second = np.triu_indices(count, 1)
    pairs = np.eye(count)[first] - np.eye(count)[second]
    largest, bounds = MaxT.of(pairs @ pairs.T / 2), np.array([0, 1, 2.5, 6, 9])
    expected = range_exceeds(bounds * np.sqrt(2), count, 40)
    assert [largest.exceeds(bound, 40) for bound in bounds] == pytest.approx(expected, rel=1e-3, abs=0)


def test_a_contrast_that_is_repeated_counts_once(model):
    twice = {"gap": {"q": 1, "p": -1}, "back": {"q": -2, "p": 2}}
    found, plain = (model.means(DATA, "a", contrasts=twice, adjust=how) for how in ("dunnett", "none"))
    assert_matches(found, plain)


def test_three_spellings_of_an_interaction_contrast(model):
    expected = model.estimate("a[r]:b[v]")
    for column, by, weights in (
        ("a:b", None, {"p:u": 1, "r:u": -1, "p:v": -1, ("r", "v"): 1}),
        (["a", "b"], None, {"a": {"r": 1, "p": -1}, "b": {"v": 1, "u": -1}}),
        ("a", "b", {"a": {"r": 1, "p": -1}, "b": {"v": 1, "u": -1}}),
    ):
        assert_matches(model.means(DATA, column, by=by, contrasts={"gap": weights}), expected)
    for ask in (model.means, model.slopes):
        found = ask(DATA, "a", at={"b": ["u", "v"]}, contrasts="interaction", adjust="none")
        assert_matches(found.filter(contrast="(p - r):(u - v)"), expected)
    main_effect = model.means(DATA, "a:b", contrasts={"gap": {"b": {"u": 1, "v": -1}}})
    assert_matches(main_effect, model.means(DATA, "b", pairwise=True))


def test_the_control_is_the_reference_level_or_the_first_of_at(model):
    expected = model.means(DATA, "a", contrasts="control", at={"a": list("rpqs")})
    assert expected["contrast"].to_list() == ["p - r", "q - r", "s - r"]
    assert_matches(
        od.fit(DATA, "y ~ C(a, ref='r') * (b + x)").means(DATA, "a", contrasts="control"), expected
    )
    named = DATA.with_columns(pl.col("a").replace({"p": "A", "s": "control"}))
    with pytest.warns(od.OrdinateWarning, match=r"write C\(a, ref='control'\)"):
        od.fit(named, "y ~ a").means(named, "a", contrasts="control")


def test_weights_of_one_sign_give_an_average_and_numbers_name_levels():
    model = od.fit(DATA, "y ~ C(firm)")
    found = model.means(DATA, "firm", contrasts={"early": {1: 0.5, 2.0: 0.5}})["estimate"][0]
    assert found == pytest.approx(np.mean([DATA.filter(firm=k)["y"].mean() for k in (1, 2)]))


def test_the_slopes_of_a_category_compare_as_its_means_do_where_nothing_interacts():
    model = od.fit(DATA, "y ~ a + b + x", se="HC3")
    for asked in ({"pairwise": True}, {"contrasts": "control", "level": 0.9}, {"contrasts": PLANNED}):
        assert_matches(model.slopes(DATA, "a", **asked), model.means(DATA, "a", **asked))
    assert "adjust" not in model.slopes(DATA, "a").columns


def test_slopes_compare_across_chosen_values_and_crossed_groups():
    model = od.fit(DATA, "y ~ x * a * b + I(x^2)")
    found = model.slopes(DATA, "x", at={"x": [2, 7]}, contrasts={"rise": {7: 1, 2: -1}})
    assert_matches(found, model.estimate("10 * I(x^2)"))
    assert model.slopes(DATA, "x", by=["b", "a"], pairwise=True)["contrast"].to_list() == ["u - v"] * 4
    assert len(model.slopes(DATA, "x", by="a:b", contrasts="control")) == 7


def test_means_themselves_take_a_level_and_an_adjustment(model):
    found = model.means(DATA, "a", by="b", adjust="bonferroni", level=0.9)
    reach = stats.t.ppf(1 - 0.1 / 8, len(DATA) - 12) * found["std_error"].to_numpy()
    assert (found["conf_high"] - found["estimate"]).to_numpy() == pytest.approx(reach)
    assert found.select("adjust", "conf_level").row(0) == ("bonferroni", 0.9)


def test_tukey_gives_way_to_sidak_where_the_contrasts_are_not_all_the_pairs(model):
    with pytest.warns(od.OrdinateWarning, match="Sidak's is used"):
        found = model.means(DATA, "a", contrasts=PLANNED, adjust="tukey")
    assert_matches(found, R["cases"]["classical"]["sidak"])


@pytest.mark.parametrize("options", [{}, {"weights": "w", "se": "HC1"}, {"family": "poisson"}])
def test_an_absorbed_category_compares_as_dummies_do(options):
    absorbed, dummies = (od.fit(DATA, f"count ~ b * x {sign} a", **options) for sign in "|+")
    for ask in (
        lambda model: model.means(DATA, "a", contrasts="control"),
        lambda model: model.slopes(DATA, "a", contrasts=PLANNED, adjust="dunnett"),
    ):
        assert_matches(ask(absorbed), ask(dummies))


def test_each_group_is_a_family_of_its_own():
    found = od.fit(DATA, "y ~ a + x", by="b").means(DATA, "a", contrasts="control")
    rows = DATA.filter(b="v")
    assert_matches(found.filter(group="v"), od.fit(rows, "y ~ a + x").means(rows, "a", contrasts="control"))


def test_a_contrast_that_is_not_estimable_does_not_count_in_its_family():
    data = DATA.filter((pl.col("a") != "s") | (pl.col("b") != "v"))
    model = od.fit(data, "y ~ a * b")
    with pytest.warns(od.OrdinateWarning, match="s - p is not estimable"):
        found = model.means(data, "a", contrasts="control")
    assert_matches(found[:2], model.means(data, "a", contrasts="control", at={"a": list("pqr")}))
    with pytest.warns(od.OrdinateWarning, match="'last' needs 's', so it is left out"):
        found = od.fit(data, "y ~ a * x + b").slopes(data, "x", by=["a", "b"], contrasts=PLANNED)
    assert found.select("contrast", "b").rows() == [("both", "u"), ("last", "u"), ("both", "v")]


def test_a_difference_that_the_formula_rules_out_has_no_test():
    """Weighted averages of one slope differ by rounding."""
    model = od.fit(DATA, "y ~ x + a", sampling_weights="w")
    with pytest.warns(od.OrdinateWarning, match="nothing to test"):
        found = model.slopes(DATA, "x", by="a", pairwise=True)
    assert found.select("estimate", "p_value").rows() == [(0, None)] * 6


def test_the_family_wise_error_rate_is_five_percent():
    """An interval is so many errors wide whatever y is, so one fit serves 40,000 trials of no effect."""
    arms = np.repeat(np.arange(4), [2, 4, 6, 6])
    y = np.random.default_rng(0).normal(size=(40_000, len(arms)))
    data = {"arm": arms, "y": y[0]}
    found = od.fit(data, "y ~ C(arm)").means(data, "arm", contrasts="control")
    means = np.column_stack([y[:, arms == arm].mean(axis=1) for arm in range(4)])
    sigma = np.sqrt(np.square(y - means[:, arms]).sum(axis=1) / 14)
    reach = (found["conf_high"] - found["estimate"]).to_numpy() * sigma[:, None] / sigma[0]
    wrong = (np.abs(means[:, 1:] - means[:, :1]) > reach).any(axis=1)
    assert wrong.mean() == pytest.approx(0.05, abs=0.0033)  # three standard errors


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"contrasts": {"gap": {"pp": 1, "q": -1}}}, "no level 'pp' in this question. Did you mean 'p'"),
        ({"contrasts": {"gap": {"p": 1, "q": 1, "r": -1}}}, "positive ones make 2, and the negative ones -1"),
        ({"contrasts": {"gap": {"p": 0.33, "q": 0.33, "r": 0.33, "s": -1}}}, "do not add up to zero"),
        ({"contrasts": {"gap": {"p": 0}}}, "no weight but zero"),
        ({"contrasts": {"gap": {"p": "1", "q": -1}}}, "the weight '1'"),
        ({"contrasts": {"gap": {"c": {"p": 1}}}}, "no column 'c'"),
        ({"contrasts": {"p": 1, "q": -1}}, "needs a name for each"),
        ({"contrasts": "controls"}, "Give 'control'"),
        ({"contrasts": "interaction"}, "needs a second column"),
        ({"contrasts": "control", "pairwise": True}, "Give one of them"),
        ({"contrasts": "control", "at": {"a": "p"}}, "one level here"),
        ({"adjust": "scheffe"}, "Give one of 'tukey'"),
        ({"level": 95}, "above 0 and below 1"),
    ],
)
def test_bad_comparisons(model, asked, words):
    with pytest.raises(od.OptionError, match=words):
        model.means(DATA, "a", **asked)


def test_bad_comparisons_of_slopes_and_cells(model):
    with pytest.raises(od.OptionError, match="with one slope"):
        model.slopes(DATA, "x", pairwise=True)
    with pytest.raises(od.OptionError, match="must add up to zero"):
        model.slopes(DATA, "a", contrasts={"p": {"p": 1}})
    with pytest.raises(od.OptionError, match="as in 'p:u'"):
        model.means(DATA, "a:b", contrasts=PLANNED)


def test_the_command(model, tmp_path):
    model.save(path := tmp_path / "m.json")
    flags = ["--contrasts", "both: q=1/2, r=.5, p=-1", "--contrasts", json.dumps({"last": PLANNED["last"]})]
    flags += ["--adjust", "holm", "--level", "0.9"]
    asked = {"contrasts": PLANNED, "adjust": "holm", "level": 0.9}
    assert (
        run("means", path, PATH, "a", *flags, "--json").json() == model.means(DATA, "a", **asked).to_dicts()
    )
    printed = run("slopes", path, PATH, "x", "--by", "a", *flags).out
    assert "Holm's" in printed and printed.splitlines()[-4].split()[-2:] == ["5%", "95%"]
    assert "Dunnett's" in run("means", path, PATH, "a", "--contrasts", "control").out
    assert "Write a name" in run("means", path, PATH, "a", "--contrasts", "p=1,q=-1").err


def test_an_adjustment_that_changes_nothing_says_so(model):
    with pytest.warns(od.OrdinateWarning, match="Nothing was adjusted"):
        plain = model.means(DATA, "b", by="a", pairwise=True, adjust="bonferroni")
    planned = {a: {(a, "u"): 1, (a, "v"): -1} for a in "pqrs"}
    together = model.means(DATA, "a:b", contrasts=planned, adjust="bonferroni")
    assert together["p_value"].to_list() == pytest.approx((4 * plain["p_value"]).clip(0, 1).to_list())


def test_one_pair_with_one_degree_of_freedom_has_students_interval_at_a_high_level():
    data = {"y": [1.0, 2.0, 4.0], "g": list("aab")}
    row = od.fit(data, "y ~ g").means(data, "g", pairwise=True, level=0.999).row(0, named=True)
    assert (row["conf_high"] - row["estimate"]) / row["std_error"] == pytest.approx(stats.t.ppf(0.9995, 1))
