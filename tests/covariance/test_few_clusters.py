"""CR2 and CR3 against clubSandwich. The numbers are from tests/r/few_clusters.R."""

import json

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, run

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

PATH = ROOT / "tests" / "r" / "few_clusters.csv"
PANEL = pl.read_csv(PATH)
CASES = json.loads(PATH.with_suffix(".json").read_text())
TERMS = ["x", "treat", "g[b]", "g[c]"]
BASE = "y ~ x + treat + g"
SPELLINGS = {
    "": [""],
    "+ factor(year)": ["+ C(year)", "| year"],
    "+ factor(county)": ["+ C(county)", "| county"],
    "+ factor(county) + factor(year)": ["+ C(year) | county", "+ C(county) | year"],
}
ROWS = {
    "balanced": {},
    "unbalanced": {"where": "keep == 1"},
    "weighted": {"where": "keep == 1", "weights": "w"},
    "repeated": {"where": "keep == 1", "frequency_weights": "w"},
}


def close(expected):
    return pytest.approx(expected, rel=1e-8)


def case_of(dummies, rows):
    return next(c for c in CASES if (c["dummies"], c["rows"], c["type"]) == (dummies, rows, "CR2"))


def fitted(case, spelling, data=PANEL, **options):
    se = case["type"].replace("CR", "HC")
    return od.fit(data, f"{BASE} {spelling}", cluster="state", se=se, **ROWS[case["rows"]], **options)


def check_coefficients(model, case):
    table = model.coefficients.filter(pl.col("term").is_in(TERMS))
    assert table["std_error"].to_list() == close(case["std_error"][:4])
    assert table["conf_low"].to_list() == close(case["conf_low"][:4])


def check(model, case):
    check_coefficients(model, case)
    contrast = model.estimate("x - 2 * treat").select("std_error", "conf_low").row(0)
    assert contrast == close((case["std_error"][4], case["conf_low"][4]))
    for hypothesis, name in [("g", "g"), ("x, treat, g", "all")]:
        assert list(model.wald(hypothesis).select("statistic", "df_resid", "p_value").row(0)) == close(
            case[name]
        )


@pytest.mark.parametrize(
    ("case", "spelling"),
    [
        pytest.param(case, spelling, id=f"{case['type']} {case['rows']} {spelling}")
        for case in CASES
        for spelling in SPELLINGS[case["dummies"]]
    ],
)
def test_errors_intervals_and_joint_tests_match_club_sandwich(case, spelling):
    check(fitted(case, spelling), case)


def test_every_other_test_has_the_same_degrees_of_freedom():
    case = case_of("+ factor(county)", "weighted")
    model = fitted(case, "| county")
    assert [model.f_statistic, model.f_p_value] == close(case["all"][::2])
    assert list(model.anova("drop-one").select("statistic", "p_value").row(2)) == close(case["g"][::2])
    smaller = od.fit(PANEL, "y ~ x + treat | county", cluster="state", se="HC2", **ROWS["weighted"])
    assert list(od.compare(smaller, model).select("statistic", "p_value").row(1)) == close(case["g"][::2])
    assert model.slopes(PANEL, "x")["conf_low"][0] == close(case["conf_low"][0])


def test_means_have_the_interval_of_their_contrast():
    model = fitted(case_of("", "balanced"), "")
    mean = model.means(PANEL, "g").select("estimate", "conf_low").row(1)
    same = model.estimate(f"Intercept + {PANEL['x'].mean()} * x + {PANEL['treat'].mean()} * treat + g[b]")
    assert mean == close(same.select("estimate", "conf_low").row(0))


def test_batches_groups_and_files_change_nothing(tmp_path):
    case = case_of("+ factor(county) + factor(year)", "weighted")
    other = PANEL.with_columns(pl.col("y") ** 2, part=pl.lit("b"))
    pl.concat([PANEL.with_columns(part=pl.lit("a")), other]).sample(
        fraction=1, shuffle=True, seed=1
    ).write_csv(tmp_path / "both.csv")
    for spelling in SPELLINGS[case["dummies"]]:
        models = fitted(case, spelling, od.Source(tmp_path / "both.csv", chunk_rows=37), by="part")
        models.save(tmp_path / "full.json")
        models.save(tmp_path / "slim.json", slim=True)
        check(od.load(tmp_path / "full.json")["a"], case)
        slim = od.load(tmp_path / "slim.json")["a"]
        check_coefficients(slim, case)
        assert "(Satterthwaite)" in str(slim)


def test_a_category_with_indicators_beside_a_nested_one():
    """Years get indicators, taken within counties. States are nested too, and redundant."""
    case = case_of("+ factor(county) + factor(year)", "weighted")
    formula = f"{BASE} | year + county + state"
    table = od.fit(PANEL.filter(keep=1), formula, weights="w", cluster="state", se="HC2").coefficients
    assert table["std_error"].to_list() == close(case["std_error"][:4])
    assert table["conf_low"].to_list() == close(case["conf_low"][:4])


def test_cr3_is_the_jackknife_even_where_clusters_have_dummies():
    formula = "y ~ x + treat + C(year) | county"
    model = od.fit(PANEL, formula, weights="w", cluster="state", se="HC3")
    without = [od.fit(PANEL.filter(pl.col("state") != s), formula, weights="w") for s in range(1, 10)]
    moves = np.array([each.coefficients["estimate"] - model.coefficients["estimate"] for each in without])
    assert model.coefficients["std_error"].to_numpy() == close(np.sqrt((moves**2).sum(axis=0)))


@pytest.mark.parametrize("se", ["HC2", "HC3"])
def test_clusters_of_one_row_give_the_unclustered_errors(se):
    rows = PANEL.with_row_index()
    one, other = (od.fit(rows, BASE, weights="w", se=se, cluster=each) for each in ("index", None))
    assert one.coefficients["std_error"].to_list() == close(other.coefficients["std_error"].to_list())


def test_a_cluster_of_great_leverage_keeps_the_digits_of_the_degrees_of_freedom():
    from scipy.special import stdtrit

    rng = np.random.default_rng(0)
    x, g = rng.normal(size=12) * np.repeat([2e3, 1, 1, 1], 3), np.repeat(np.arange(4), 3)
    table = od.fit(
        {"x": x, "y": rng.normal(size=12), "g": g}, "y ~ 0 + x", cluster="g", se="HC2"
    ).coefficients
    shares = np.bincount(g, x * x) / (x @ x)
    ties = shares / np.sqrt([np.delete(shares, k).sum() for k in range(4)])
    df = 1 / (shares @ shares + 2 * (np.triu(np.outer(ties, ties), 1) ** 2).sum())
    assert (table["conf_high"][0] - table["estimate"][0]) / table["std_error"][0] == close(stdtrit(df, 0.975))


def test_a_lone_treated_cluster_is_noted():
    def notes(term):
        return " ".join(od.fit(PANEL, f"y ~ {term} + C(year) | state", cluster="state", se="HC2").notes)

    assert "Leverage is one in 1 cluster of state" in notes("I(treat * (state == 1))")
    assert "Leverage" not in notes("treat")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (BASE, {"cluster": ["state", "year"]}),
        (BASE, {"cluster": "state", "penalty": od.Ridge(1)}),
        ("y ~ smooth(x)", {"cluster": "state"}),
        ("y ~ x + (1 | county)", {"cluster": "state"}),
    ],
)
def test_the_remedy_is_not_offered_where_it_is_refused(formula, options):
    with pytest.raises(od.OptionError, match=r"se='HC2' with clusters does not go with .* errors out"):
        od.fit(PANEL, formula, se="HC2", **options)
    (note,) = (note for note in od.fit(PANEL, formula, **options).notes if "too small" in note)
    assert "HC2" not in note


def test_the_remedy_works_as_offered():
    command = "fit", str(PATH), BASE, "--cluster", "state"
    assert "Use --se HC2" in " ".join(run(*command).out.split())
    after = run(*command, "--se", "HC2").out
    assert "CR2" in after
    assert "too small" not in after


@pytest.mark.parametrize("formula", ["y ~ x | unit", "y ~ x + C(kind)"])
def test_too_many_clusters_and_columns_are_refused(formula):
    row = np.arange(8000)
    data = {"y": np.sin(row), "x": np.cos(row), "unit": row % 1999, "kind": row % 90, "pair": row // 2}
    with pytest.raises(od.LimitError, match="clusters × columns²"):
        od.fit(data, formula, cluster="pair", se="HC2")


def test_one_cluster_is_an_error():
    with pytest.raises(od.DataError, match="one cluster"):
        od.fit(PANEL, "y ~ x | year", where="state == 1", cluster="state", se="HC2")


@pytest.mark.parametrize("se", ["HC2", "HC3"])
def test_a_predicted_mean_has_the_interval_of_the_same_estimate(se, tmp_path):
    od.fit(PANEL, "y ~ x + treat", cluster="state", se=se).save(tmp_path / "m.json")
    model = od.load(tmp_path / "m.json")
    new = {"x": [0.0, 3.0, -1.0], "treat": [0, 1, 1]}
    found = model.predict(new, interval="confidence")
    for row, (x, treat) in enumerate(zip(*new.values())):
        expected = model.estimate(f"Intercept + {x} * x + {treat} * treat")
        assert found["lower"][row] == close(expected["conf_low"][0])
    df = model.distribution(new).df
    assert (df < PANEL["state"].n_unique() - 1).all() and (df > 1).all()
