"""Random slopes against lme4 and lmerTest, by `tests/r/random_slopes.R`, and against dense algebra."""

import json

import numpy as np
import polars as pl
import pytest
from helpers import ROOT
from panels import reloaded
from scipy import stats
from scipy.linalg import block_diag

import ordinate as od
from ordinate import limits
from ordinate.estimators.mixed.maximum_likelihood import maximum_likelihood
from ordinate.solvers.mixed import factor

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

CSV = ROOT / "tests" / "r" / "random_slopes.csv"
R = json.loads(CSV.with_suffix(".json").read_text())
DATA = pl.read_csv(CSV)
UNSEEN = dict.fromkeys(["even", "g", "h", "school"], pl.lit("new"))
NEW = pl.concat([DATA[[0, 14, 39]], DATA[76].with_columns(**UNSEEN)])
ONE, CROSSED = "y ~ day + (day | even)", "u ~ x + f + (x | g) + (x | h)"
MANY_KINDS = "u ~ x + (f | g) + (log(v) || h) + (0 + x | school)"


def near(expected):
    """R's optimiser and its numerical derivatives are good to about six digits."""
    return pytest.approx(np.atleast_1d(expected).tolist(), rel=2e-5, abs=2e-6)


def assert_like_r(model, r):
    fit = model._fit
    assert fit.solution.converged
    assert model.coefficients["estimate"].to_list() == near(r["estimate"])
    assert model.coefficients["std_error"].to_list() == near(r["std_error"])
    assert fit.coefficient_df.tolist() == near(r["df"])
    assert [model.sigma, model.log_lik, model.aic] == near([r["sigma"], *r["criteria"]])
    blocks = (own.covariance(model.sigma)[np.ix_(at, at)] for own in fit.pooled for at in own.blocks)
    assert sorted(v for block in blocks for v in block[np.triu_indices(len(block))]) == near(r["covariances"])
    assert maximum_likelihood(fit)[0] == pytest.approx(r["maximum"], abs=1e-6)
    assert model.predict(NEW)["prediction"].to_list() == near(r["predictions"])


def assert_same(model, other, rows=NEW):
    for name in ("estimate", "std_error", "conf_low"):
        np.testing.assert_allclose(model.coefficients[name], other.coefficients[name], rtol=1e-6)
    both = [each.predict(rows, interval="prediction")["prediction", "lower"] for each in (model, other)]
    np.testing.assert_allclose(*both, rtol=1e-6)


@pytest.mark.parametrize("formula", R["fits"])
def test_it_is_lme4s_fit_with_lmertests_degrees_of_freedom(formula):
    assert_like_r(model := od.fit(DATA, formula), r := R["fits"][formula])
    assert model.anova("sequential")["df_resid"].to_list() == near(r["tests"])


def test_weights():
    assert_like_r(od.fit(DATA, CROSSED, weights="w"), R["weighted"])
    counts = DATA.with_columns(k=pl.col("w").ceil().cast(int))
    repeated = counts[np.repeat(np.arange(len(counts)), counts["k"])]
    assert_same(od.fit(counts, CROSSED, frequency_weights="k"), od.fit(repeated, CROSSED))


def test_it_goes_on_where_lme4_stops_short():
    assert od.fit(DATA, "tied ~ day + x + (day + x | even) + (1 | h)").log_lik > R["stuck"] + 1e-3


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("tied ~ day + (day | even)", "Intercept and day have the correlation -1"),
        ("level ~ day + (day || even)", "the spread of day is estimated as zero"),
        ("flat ~ day + (day | even)", "their spread is zero"),
        ("u ~ f + (1 | g) + (0 + f | g)", "add up to the intercept"),
        ("y ~ day + (I(school == 'k0') | even)", "do not determine the spreads"),
        ("y ~ day + (day + I(2 * day) | even)", r"the spread of I\(2 \* day\)"),
    ],
)
def test_a_singular_fit_has_a_note(formula, words):
    (note,) = od.fit(DATA, formula).notes
    assert pl.Series([note]).str.contains(words).item(), note


def test_uncorrelated_slopes_of_a_year_are_not_said_to_hold():
    years = DATA.with_columns(year=pl.col("day") + 1990)
    notes = " ".join(od.fit(years, "y ~ year + (year || even)").notes)
    assert "Centre year" in notes and "still hold" not in notes
    assert not od.fit(years, "y ~ year + (center(year) || even)").notes
    assert not od.fit(years, "y ~ year + (year | even)").notes


def test_only_a_singular_fit_shows_a_correlation_of_one():
    assert "-1.00" in str(od.fit(DATA, "tied ~ day + (day | even)")).split()
    assert " -0.9999" in str(od.fit(DATA.with_columns(pl.col("day") + 1990), ONE))


@pytest.mark.parametrize(("shift", "scale"), [(1.7e9, 1), (2000, 1e-9), (0, 1e12)])
def test_the_origin_and_unit_of_a_slope_change_nothing(shift, scale):
    moved = od.fit(DATA.with_columns((pl.col("day") + shift) * scale), "y ~ day + x + (day | school/even)")
    r = R["fits"]["y ~ day + x + (day | school/even)"]
    assert (moved.coefficients["std_error"][1:] * pl.Series([scale, 1])).to_list() == near(r["std_error"][1:])
    assert moved._fit.coefficient_df[1:].tolist() == near(r["df"][1:])


def test_nested_groupings_are_sparse_and_have_no_limit(monkeypatch):
    formula, rng = "y ~ x + (x | a / b)", np.random.default_rng(0)
    b = np.sort(rng.integers(0, 150, 900))
    data = {"a": b // 3, "b": b, "x": (x := rng.normal(size=900))}
    data["y"] = sum((rng.normal(size=(150, 2))[g] * np.c_[np.ones(900), x]).sum(1) for g in (b, b // 3))
    data["y"] += rng.normal(size=900)
    dense = od.fit(data, formula)
    monkeypatch.setattr(factor, "_ALWAYS_DENSE", 0)
    monkeypatch.setattr(limits, "CROSSED_EFFECTS", 20)
    assert_same(od.fit(data, formula), dense, pl.DataFrame(data)[:5])
    with pytest.raises(od.LimitError, match="where they are crossed"):
        od.fit(data | {"a": rng.permutation(b) // 3}, "y ~ x + (x | a) + (x | b)")


def random_part(model, rows, name):
    """Z and G of one grouping whose slope is x."""
    (own,) = [each for each in model._fit.pooled if each.name == name]
    levels = np.equal.outer(rows[name].to_numpy(), list(own.labels))
    z = (levels[:, :, None] * np.c_[np.ones(len(rows)), rows["x"]][:, None]).reshape(len(rows), -1)
    return z, np.kron(np.eye(len(own.labels)), own.covariance(model.sigma))


def test_leverages_are_those_of_hendersons_equations():
    model = od.fit(DATA, "u ~ x + (x | g) + (x | h)")
    (z, g), (y, h) = (random_part(model, DATA, name) for name in "gh")
    columns = np.c_[np.ones(len(DATA)), DATA["x"], z, y]
    prior = block_diag(np.zeros((2, 2)), *(np.linalg.inv(each / model.sigma**2) for each in (g, h)))
    hat = columns @ np.linalg.solve(columns.T @ columns + prior, columns.T)
    np.testing.assert_allclose(model.predict(DATA)["prediction"], hat @ DATA["u"].to_numpy(), atol=1e-8)
    np.testing.assert_allclose(model.influence(DATA).sort("row")["leverage"], hat.diagonal(), rtol=1e-7)


def test_clustered_errors_are_those_of_generalised_least_squares():
    model = od.fit(DATA, "u ~ x + (x | even) + (x | school)", cluster="school", se="HC0")
    parts, x = [random_part(model, DATA, name) for name in ("even", "school")], np.c_[np.ones(240), DATA["x"]]
    weighed = np.linalg.solve(sum(z @ g @ z.T for z, g in parts) + model.sigma**2 * np.eye(240), x)
    residuals = DATA["u"].to_numpy() - x @ model.coefficients["estimate"].to_numpy()
    scores = (weighed * residuals[:, None]).reshape(8, 30, 2).sum(axis=1) @ np.linalg.inv(x.T @ weighed)
    errors = np.sqrt(np.square(scores).sum(axis=0) * 8 / 7)
    assert model.coefficients["std_error"].to_list() == pytest.approx(errors, rel=1e-6)


def test_two_way_clusters_measure_each_grouping_once():
    """The model is true and the levels are many, so the two kinds of error agree."""
    rng, (g, h) = np.random.default_rng(4), np.indices((60, 60)).reshape(2, -1)
    x, (a, b, c, d) = rng.normal(size=3600), rng.normal(size=(4, 60))
    data = {"g": g, "h": h, "x": x, "y": a[g] + b[h] + (c[g] + d[h]) * x + rng.normal(size=3600)}
    classical, robust = (od.fit(data, "y ~ x + (x | g) + (x | h)", cluster=own) for own in (None, ["g", "h"]))
    assert dict(robust.std_errors) == pytest.approx(dict(classical.std_errors), rel=0.05)


def test_a_constant_response_and_a_slope_of_zeros():
    assert od.fit(DATA.with_columns(y=pl.lit(3.0)), ONE).sigma == 0
    with pytest.raises(od.DataError, match="zero in every row"):
        od.fit(DATA, "y ~ x + (0 + I(0 * x) | g)")


def test_an_unseen_level_has_the_spread_at_its_own_slope():
    rng, g, x = np.random.default_rng(1), np.repeat(np.arange(3000), 6), np.tile(np.arange(6.0), 3000)
    model = od.fit(
        {"g": g, "x": x, "y": rng.normal(size=3000)[g] * (1 - x) + rng.normal(size=18_000)}, "y ~ x + (x | g)"
    )
    rows = model.predict({"g": [-1, -1], "x": [1.0, 5.0]}, interval="prediction")
    assert (rows["upper"] - rows["prediction"]).to_list() == pytest.approx(1.96 * np.sqrt([1, 17]), rel=0.04)


def test_the_interval_of_a_slope_covers_with_few_levels():
    rng, g, x, hits = np.random.default_rng(2), np.repeat(np.arange(8), 6), np.tile(np.arange(6.0), 8), 0
    for _ in range(40):
        y = rng.normal(size=8)[g] + rng.normal(size=8)[g] * x + rng.normal(size=48)
        hits += od.fit({"g": g, "x": x, "y": y}, "y ~ x + (x | g)").coefficients["p_value"][1] > 0.05
    assert stats.binomtest(hits, 40, 0.95).pvalue > 0.01


@pytest.mark.parametrize("formula", [ONE, MANY_KINDS])
def test_a_saved_an_updated_and_a_merged_model_are_the_whole_fit(formula, tmp_path):
    whole, rows = od.fit(DATA, formula), DATA.sort("f", descending=True)  # so that a slope's level comes late
    first = od.fit(rows[:130], formula)
    assert_same(reloaded(whole, tmp_path), whole)
    assert_same(od.update(reloaded(first, tmp_path), rows[130:]), whole)
    assert_same(od.merge(first, od.fit(rows[130:], formula)), whole)


def test_forgetting_counts_old_rows_as_less():
    """The count of the rows that are left is an approximation, which moves the spreads a little."""
    old, new = DATA[::2], DATA[1::2]
    faded = od.update(od.fit(old, CROSSED), new, forget=1e-9)
    assert dict(faded.estimates) == pytest.approx(dict(od.fit(new, CROSSED).estimates), abs=1e-3)


def test_each_group_has_its_own_covariances():
    data = DATA.with_columns(half=pl.col("day") % 2)
    assert_same(od.fit(data, CROSSED, by="half")["1"], od.fit(data.filter(half=1), CROSSED))


def test_a_smooth_stands_beside_them():
    data = DATA.with_columns(pl.col("y") + 3 * (2 * pl.col("x")).sin())
    model, plain = (od.fit(data, f"y ~ {x} + day + (day | even)") for x in ("smooth(x)", "x + sin(2 * x)"))
    assert model.sigma == pytest.approx(plain.sigma, rel=0.03)
    np.testing.assert_allclose(*(own._fit.pooled[0].spreads(own.sigma) for own in (model, plain)), rtol=0.05)


def test_a_family_takes_them():
    rng, g = np.random.default_rng(3), np.repeat(np.arange(80), 25)
    x, effects = rng.normal(size=2000), rng.normal(size=(80, 2)) * [0.5, 0.3]
    y = rng.poisson(np.exp(2 + effects[g, 0] + (0.4 + effects[g, 1]) * x))
    model = od.fit({"g": g, "x": x, "y": y}, "y ~ x + (x | g)", family="poisson")
    assert model._fit.pooled[0].spreads(1.0) == pytest.approx(effects.std(axis=0), rel=0.1)
    assert model.estimates["x"] == pytest.approx(0.4 + effects[:, 1].mean(), abs=0.02)


@pytest.mark.parametrize(
    ("formula", "options", "instead"),
    [(f"{ONE} | f", {}, f"{ONE} + C(f)"), (f"{ONE} + x", {"auto": True}, f"{ONE} + smooth(x)")],
)
def test_what_is_refused_has_advice_that_works(formula, options, instead):
    with pytest.raises(od.OptionError, match="A random slope does not go with"):
        od.fit(DATA, formula, **options)
    assert od.fit(DATA, instead)._fit.solution.converged
