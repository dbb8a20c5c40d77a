"""Newey–West and Driscoll–Kraay errors by a time column, against R's sandwich and plm."""

import json

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, errors
from panels import reloaded
from scipy import stats

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

R = json.loads((ROOT / "tests/r/time_errors.json").read_text())
ORDERED = pl.read_csv(ROOT / "tests/r/time_errors.csv")
PANEL = ORDERED.sample(fraction=1, shuffle=True, seed=0)
ONE = PANEL.filter(shop="a")
CASES = {
    "pooling": ("y ~ x + z", {}),
    "within": ("y ~ x + z | shop", {}),
    "twoways": ("y ~ x + z | shop + t", {}),
    "weighted": ("y ~ x + z | shop", {"weights": "w"}),
    "slopes": ("y ~ x + z | shop[near]", {}),
    "poisson": ("count ~ x + z | shop", {"family": "poisson"}),
    "instruments": ("y ~ z | shop | x ~ near", {}),
}


def of_slopes(model):
    found = dict(zip(model.coefficients["term"], errors(model)))
    return [found["x"], found["z"]]


@pytest.mark.parametrize("case", CASES)
def test_driscoll_kraay_matches_r(case, tmp_path):
    formula, options = CASES[case]
    model = od.fit(od.Source(PANEL, chunk_rows=90), formula, time="t", series="shop", lags=3, **options)
    model = reloaded(model, tmp_path)
    assert of_slopes(model) == pytest.approx(R["driscoll_kraay"][case], rel=1e-7)
    assert "Driscoll–Kraay, 40 periods, 3 lags" in str(model)


def test_times_that_repeat_need_no_series():
    model = od.fit(
        PANEL, "y ~ x + z", time="t", se="HAC"
    )  # 40 periods make 3 lags, where the rows would make 4
    assert of_slopes(model) == pytest.approx(R["driscoll_kraay"]["pooling"], rel=1e-10)
    assert "Driscoll–Kraay" in str(od.table([model, model]))


@pytest.mark.parametrize(
    "time", [pl.col("t") * 5, pl.col("t") / 7 + 0.01, pl.date(1990 + pl.col("t"), 1, 31)]
)
def test_newey_west_follows_the_time_column_and_counts_gaps(time):
    for case, rows in {"whole": ONE, "gaps": ONE.filter(~pl.col("t").is_in([7, 20, 21]))}.items():
        model = od.fit(od.Source(rows.with_columns(t=time), chunk_rows=9), "y ~ x + z", time="t", se="HAC")
        assert of_slopes(model) == pytest.approx(R["newey_west"][case], rel=1e-10)
        assert model.to_dict()["std_error_kind"] == "Newey–West, 3 lags"


def test_default_lags_reach_the_neighbours_where_most_steps_are_empty():
    rows = ONE.with_columns(t=pl.col("t") * 1000 + pl.col("t") % 3)
    model = od.fit(rows, "y ~ x + z", time="t", se="HAC")
    assert of_slopes(model) == pytest.approx(R["newey_west"]["whole"], rel=1e-2)
    assert "Give more lags" in od.fit(rows, "y ~ x + z", time="t", lags=3).notes[0]


@pytest.mark.parametrize("options", [{"loss": od.Huber()}, {"loss": od.Quantile(0.4)}, {"noise": "z"}])
def test_other_likelihoods_follow_the_time_too(options):
    expected = od.fit(ONE.sort("t"), "y ~ x + z", lags=3, **options)
    model = od.fit(ONE, "y ~ x + z", time="t", series="shop", lags=3, **options)
    assert errors(model) == pytest.approx(errors(expected), rel=1e-6)


def test_each_group_has_its_own_periods():
    models = od.fit(PANEL, "y ~ x + z", time="t", by="shop", lags=3)
    assert of_slopes(models["a"]) == pytest.approx(R["newey_west"]["whole"], rel=1e-10)


@pytest.mark.parametrize("rows", [PANEL, PANEL.filter(shop="b").with_columns(shop=pl.col("t") // 9)])
def test_intervals_with_absorbed_levels_are_those_of_dummies(rows):
    absorbed, dummies = (
        od.fit(rows, formula, time="t", lags=3, weights="w").predict(rows, interval="confidence")["upper"]
        for formula in ("y ~ x | shop", "y ~ x + C(shop)")
    )
    assert absorbed.to_numpy() == pytest.approx(dummies.to_numpy(), rel=1e-9)


@pytest.mark.parametrize(
    ("formula", "periods", "kept"),
    [
        ("y ~ x + C(t)", 40, ["x"]),
        ("y ~ x + I(t == 9) | shop", 40, ["x"]),
        ("y ~ x + I((t == 9) * z) | shop + t", 40, ["x"]),
        ("y ~ x | shop", 2, []),
        ("y ~ x", 1, []),
    ],
)
def test_what_the_periods_cannot_show_has_no_error(formula, periods, kept, tmp_path):
    model = od.fit(PANEL.filter(pl.col("t") <= periods), formula, time="t", series="shop", se="HAC")
    assert reloaded(model, tmp_path).coefficients.drop_nulls("std_error")["term"].to_list() == kept
    assert any("no standard error" in note for note in model.notes)


def test_tests_have_a_degree_of_freedom_for_each_stretch_of_lags():
    model = od.fit(PANEL.filter(pl.col("t") <= 10), "y ~ x | shop", time="t", se="HAC")
    (row,) = model.coefficients.to_dicts()
    assert row["p_value"] == pytest.approx(2 * stats.t.sf(abs(row["statistic"]), 9 / 3))
    assert any("only 10 periods" in note for note in model.notes)


@pytest.mark.parametrize(
    "formula",
    ["y ~ x | shop", "y ~ C(shop) + x", "y ~ x | t + shop", "y ~ x + (1 | shop)", "y ~ x + (1 | shop) | t"],
)
def test_series_one_after_another_need_the_time(formula):
    with pytest.raises(od.OptionError, match=r"shop come in long runs.*time=.*cluster='shop'"):
        od.fit(od.Source(ORDERED, chunk_rows=50), formula, se="HAC")
    for advised in ({"se": "HAC", "time": "t"}, {"cluster": "shop"}):
        assert np.isfinite(errors(od.fit(ORDERED, formula, **advised))[-1])


@pytest.mark.parametrize("term", ["C(season)", "era", "cut(t, 3)", "C(gappy)"])
def test_dummies_of_seasons_or_eras_are_no_series(term):
    season, era = pl.col("t") // 5 % 3, pl.col("t") > pl.col("t").median()
    rows = ONE.sort("t").with_columns(season=season, era=era, gappy=pl.when(season > 0).then(season))
    by_row, by_time = (
        od.fit(rows, f"y ~ x + {term}", se="HAC", missing="impute", time=t) for t in (None, "t")
    )
    assert by_row.std_errors == pytest.approx(by_time.std_errors)


def test_levels_that_take_turns_are_no_series():
    rows = ONE.sort("t").with_columns(weekend=pl.col("t") % 7 > 4)
    absorbed, dummy = (od.fit(rows, f"y ~ x {sign} weekend", se="HAC") for sign in "|+")
    assert errors(absorbed)[0] == pytest.approx(errors(dummy)[1])


def test_a_shuffled_series_gets_the_errors_of_its_rows_in_order():
    in_order = od.fit(ONE.sort("t"), "y ~ x", se="HAC")
    assert od.fit(ONE, "y ~ x", se="HAC", time="t").std_errors == pytest.approx(in_order.std_errors)
    assert "only 40 rows" in in_order.notes[0]
