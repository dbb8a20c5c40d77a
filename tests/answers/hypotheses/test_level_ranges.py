"""A range of levels in a Wald test, against statsmodels and against the coefficients spelled out."""

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from helpers import ROOT, run
from panels import reloaded

import ordinate as od

CASTLE = pl.read_csv(ROOT / "examples" / "castle.csv")


@pytest.fixture(scope="module")
def study():
    return od.fit(CASTLE, "homicide ~ C(since, ref=-1) | state + year", cluster="state")


def test_the_leads_match_statsmodels(tmp_path):
    terms = "C(since, Treatment(-1)) + C(state) + C(year)"
    peer = smf.ols(f"homicide ~ {terms}", CASTLE.to_pandas()).fit()
    leads = [f"C(since, Treatment(-1))[T.{k}]" for k in range(-5, -1)]
    expected = peer.f_test(np.eye(len(peer.params))[[list(peer.params.index).index(name) for name in leads]])
    od.fit(CASTLE, "homicide ~ C(since, ref=-1) | state + year").save(tmp_path / "m.json")
    (found,) = run("show", tmp_path / "m.json", "--wald", "since[-5:-2]", "--json").json()
    assert (found["statistic"], found["df"]) == (pytest.approx(expected.fvalue), 4)


@pytest.mark.parametrize(
    ("text", "levels", "value"),
    [
        ("since[-4:-1]", [-4, -3, -2], 0),
        ("C(since)[3:] = 0.1", [3, 4, 5], 0.1),
        ("`since[-3:-2]`, since[ 0.5 : 2 ]", [-3, -2, 1, 2], 0),
    ],
)
def test_a_range_stands_for_its_coefficients(study, text, levels, value):
    expected = study.wald(", ".join(f"C(since)[{level}] = {value}" for level in levels))
    assert study.wald(text).drop("hypothesis").equals(expected.drop("hypothesis"))


def test_a_range_in_an_interaction_and_of_text(tmp_path):
    data = CASTLE.with_columns(period=pl.format("t:{}", "year"))
    formula = "homicide ~ treated + treated:C({}, ref={!r}) | state + year"
    years = reloaded(od.fit(data, formula.format("year", 2005), cluster="state"), tmp_path)
    periods = od.fit(data, formula.format("period", "t:2005"), cluster="state")
    expected = years.wald(", ".join(f"treated:C(year)[{k}]" for k in (2000, 2001, 2002)))["statistic"][0]
    assert years.wald("treated:year[:2002]")["statistic"][0] == pytest.approx(expected)
    assert periods.wald("treated:period[t:2000:t:2002]")["statistic"][0] == pytest.approx(expected)
    assert periods.wald("treated:C(period)[t:2000]")["df"][0] == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("since[-2:-5]", "run from -9 to 5"),
        ("since[-1:-1]", "holds no coefficient"),
        ("since[a:b]", "needs two numbers"),
        ("since[1:2] = since[3:4]", "one range"),
        ("sinse[1:2]", "no coefficient 'sinse"),
    ],
)
def test_bad_ranges(study, text, words):
    with pytest.raises(od.FormulaError, match=words):
        study.wald(text)
