"""`compare` of mixed models, against lme4. `tests/r/mixed_summaries.R` made the numbers."""

import json
import warnings

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, run
from panels import reloaded

import ordinate as od

R = json.loads((ROOT / "tests" / "r" / "mixed_summaries.json").read_text())
DATA = pl.read_csv(ROOT / "tests" / "r" / "random_slopes.csv")

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


def compared(*formulas, data=DATA, **options):
    return od.compare(*(od.fit(data, formula, **options) for formula in formulas))


@pytest.mark.parametrize(
    ("r", "options"), [*((r, {}) for r in R["ratios"]), (R["weighted"], {"weights": "w"})]
)
def test_ratios_match_lme4(r, options, tmp_path):
    models = [reloaded(od.fit(DATA, formula, **options), tmp_path) for formula in r["formulas"]]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        table = od.compare(*models[::-1])
    assert table["formula"].to_list() == r["formulas"]
    for name in table.columns[1:]:
        assert table[name].drop_nulls().to_list() == pytest.approx(r[name], rel=1e-5, abs=0), name


def test_absorbed_levels_are_dummies_and_frequency_weights_are_rows():
    dummies = compared("y ~ x + f", "y ~ x + f + (1 | even)", "y ~ x + day + f + (1 | even)")
    absorbed = compared("y ~ x | f", "y ~ x + (1 | even) | f", "y ~ x + day + (1 | even) | f")
    np.testing.assert_allclose(absorbed.drop("formula"), dummies.drop("formula"), rtol=1e-6)
    data, formulas = DATA.with_columns(k=pl.col("day") % 2 + 1), ("u ~ x", "u ~ x + (x | g)")
    counted = compared(*formulas, data=data, frequency_weights="k")
    repeated = compared(*formulas, data=data[np.repeat(np.arange(len(data)), data["k"])])
    np.testing.assert_allclose(counted.drop("formula"), repeated.drop("formula"), rtol=1e-6)


@pytest.mark.parametrize("terms", ["(1 | g) + (1 | h)", "(x | g)"])
def test_robust_errors_give_walds_test(terms):
    small, large = (od.fit(DATA, f"u ~ {fixed} + {terms}", cluster="g") for fixed in ("x", "x + f"))
    test, names = od.compare(small, large)[1], ["df", "df_resid", "statistic", "p_value"]
    np.testing.assert_allclose(test[names], large.wald("f")[names], rtol=1e-8)
    with pytest.raises(od.OptionError, match="differ in their random effects"):
        od.compare(od.fit(DATA, "u ~ x", cluster="g"), small)


@pytest.mark.parametrize(
    ("small", "large", "message"),
    [
        ("u ~ x + (1 | g)", "u ~ x + g", "not nested"),
        ("u ~ x + (1 | g)", "u ~ x + v + (1 | h)", "not nested"),
        ("u ~ x + (1 | g)", "u ~ 1 + (x | g)", "not nested"),
        ("u ~ x + (1 | g)", "y ~ x + v + (1 | g)", "same response"),
        ("u ~ x + (1 | g)", "u ~ smooth(x) + (1 | g)", "no penalty, constraint, smooth"),
    ],
)
def test_what_no_ratio_can_test_is_refused(small, large, message):
    with pytest.raises(od.OptionError, match=message):
        compared(small, large)


def test_a_term_that_few_levels_tell_has_a_warning():
    with pytest.warns(od.OrdinateWarning, match="only 6 degrees of freedom"):
        compared("y ~ day + (1 | school)", "y ~ day + I(school == 'k4') + (1 | school)")


def test_the_command(tmp_path):
    files = [tmp_path / "small.json", tmp_path / "large.json"]
    for file, formula in zip(files, R["ratios"][0]["formulas"]):
        od.fit(DATA, formula).save(file)
    printed = run("compare", *files).out
    assert all(word in printed for word in ("maximum likelihood", "AIC", "χ²"))
    assert "AIC" in str(od.table(od.compare(*map(od.load, files))))
    od.load(files[1]).save(files[1], slim=True)
    assert "saved slim" in run("compare", *files).err
