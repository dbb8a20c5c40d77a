"""What is said of a mixed model, against lme4. `tests/r/mixed_summaries.R` made the numbers."""

import json

import numpy as np
import polars as pl
import pytest
from helpers import ROOT

import ordinate as od

R = json.loads((ROOT / "tests" / "r" / "mixed_summaries.json").read_text())
DATA = pl.read_csv(ROOT / "tests" / "r" / "random_slopes.csv")
SHARES = ["marginal_r_squared", "conditional_r_squared", "icc"]

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


def shares(model):
    return {name: model.details[name] for name in SHARES}


@pytest.mark.parametrize(("formula", "r"), R["shares"].items())
def test_shares_match_lme4_in_a_slim_file(formula, r, tmp_path):
    od.fit(DATA, formula).save(tmp_path / "m.json", slim=True)
    assert shares(od.load(tmp_path / "m.json")) == pytest.approx(r, rel=1e-5, abs=1e-12)


def test_weights_have_no_unit_and_frequencies_are_rows():
    data, formula = DATA.with_columns(k=pl.col("day") % 2 + 1), "u ~ x + (x | g)"
    weighted = shares(od.fit(data, formula, weights="w"))
    assert shares(od.fit(data, formula, weights="I(100 * w)")) == pytest.approx(weighted)
    repeated = shares(od.fit(data[np.repeat(np.arange(len(data)), data["k"])], formula))
    assert shares(od.fit(data, formula, frequency_weights="k")) == pytest.approx(repeated)


def test_what_is_not_defined_is_not_given():
    absorbed = od.fit(DATA, "u ~ x + (1 | g) | f").details
    assert absorbed["icc"] == pytest.approx(od.fit(DATA, "u ~ x + f + (1 | g)").details["icc"])
    assert "marginal_r_squared" not in absorbed
    for options in ({"family": "gamma"}, {"noise": "x"}, {"auto": True}):
        assert "icc" not in od.fit(DATA[:60], "w ~ x + (1 | f)", **options).details


def test_spreads_correlations_and_effects_are_shown():
    model, r = od.fit(DATA, "u ~ x * f + (x | g) + (1 | h)"), R["asked"]
    names, figures = (
        ["spread[g]", "spread[x | g]", "correlation[Intercept, x | g]"],
        [*r["spreads"], r["correlation"]],
    )
    assert [model.details[name] for name in names] == pytest.approx(figures, rel=1e-4)
    assert model.details["icc[g]"] + model.details["icc[h]"] == pytest.approx(model.details["icc"])
    effects = model.effects.filter(category="g").pivot("term", index="level", values="effect").sort("level")
    np.testing.assert_allclose(effects["Intercept", "x"].to_numpy().T, r["effects"], atol=1e-5)
    table = od.table([od.fit(DATA, "u ~ x + (1 | g)"), model], digits=4)
    for text in (str(model), model._repr_html_(), str(table)):
        shown = [*(f"{spread:.3f}"[:4] for spread in r["spreads"]), f"{r['correlation']:.2f}"[1:4]]
        assert all(figure in text for figure in shown)
        assert all(f"{share:.4f}" in text for share in shares(model).values())
