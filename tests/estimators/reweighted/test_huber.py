"""Huber's regression against MASS::rlm, its own equations and simulations."""

import json

import duckdb
import numpy as np
import polars as pl
import pytest
from helpers import ROOT, errors, estimates, run

import ordinate as od
from ordinate.estimators.reweighted import resistant
from ordinate.tables import spool
from ordinate.tables.table import Table

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

PATH = ROOT / "tests" / "r" / "huber.csv"
DATA, CASES = pl.read_csv(PATH), json.loads(PATH.with_suffix(".json").read_text())
ERRORS = {"classical": {}, "HC1": {"se": "HC1"}, "cluster": {"cluster": "firm"}}
FORMULA = "y ~ x + z + g"


def fit(data=DATA, formula=FORMULA, **options):
    return od.fit(data, formula, loss=od.Huber(), **options)


def figures(model):
    return [*estimates(model), *errors(model), model.sigma]


def like(model):
    return pytest.approx(figures(model), rel=1e-5)


@pytest.mark.parametrize("kind", ERRORS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['formula']}, {case['weighted']}")
def test_rlm(case, kind):
    model = fit(DATA, case["formula"], weights="w" if case["weighted"] else None, **ERRORS[kind])
    assert figures(model) == pytest.approx([*case["estimates"], *case[kind], case["scale"]], rel=1e-5)


@pytest.mark.parametrize("penalty", [None, od.Ridge(50.0), od.Ridge()])
def test_many_batches_solve_the_estimating_equations(penalty):
    rng, n = np.random.default_rng(0), 30_000
    x = rng.normal(size=(n, 2)) * [1, 100] + [1e6, 0]
    y = x @ [2, 0.03] + rng.standard_t(2, n) + rng.exponential(size=n)
    data = od.Source(pl.DataFrame({"y": y, "a": x[:, 0], "b": x[:, 1]}), chunk_rows=8000)
    model = fit(data, "y ~ a + b", penalty=penalty)
    theta = estimates(model)
    residuals = y - theta[0] - x @ theta[1:]
    assert model.sigma == pytest.approx(np.median(np.abs(residuals)) / 0.6745, rel=1e-6)
    pulls = np.clip(residuals, -1.345 * model.sigma, 1.345 * model.sigma)
    expected = model.details.get("ridge", 0) * theta[1:] * x.std(axis=0)
    assert pulls @ ((x - x.mean(axis=0)) / x.std(axis=0)) == pytest.approx(expected, abs=1e-6 * n)
    assert abs(pulls.mean()) < 1e-6 and model.details["iterations"] < 15


def test_groups_responses_filters_repeats_and_arrays():
    assert figures(fit(formula="y ~ x", by="g", se="HC1")["b"]) == like(
        fit(DATA.filter(g="b"), "y ~ x", se="HC1")
    )
    assert figures(fit(formula="z, y ~ x")["y"]) == like(fit(formula="y ~ x"))
    assert figures(fit(where="x > 45")) == like(fit(DATA.filter(pl.col("x") > 45)))
    repeated = DATA[np.repeat(np.arange(len(DATA)), DATA["shop"])]
    for options in ERRORS.values():
        assert figures(fit(frequency_weights="shop", **options)) == like(fit(repeated, **options))
    x, both = DATA.select("x", "z").to_numpy(), DATA.select("w", "y").to_numpy()
    arrays = od.fit_arrays(x, both, weights=DATA["w"].to_numpy(), loss=od.Huber())
    assert figures(arrays["y2"]) == like(fit(formula="y ~ x + z", weights="w"))
    shifted = DATA.with_columns(y=pl.col("y") + pl.col("z"))
    assert figures(fit(shifted, "y ~ x + offset(z)")) == like(fit(formula="y ~ x"))


@pytest.mark.parametrize("options", [{}, {"auto": True}, {"penalty": od.Ridge()}, {"cluster": "firm"}])
def test_a_smooth_is_not_pulled(options):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, 400)
    y = np.sin(x) + rng.normal(0, 0.1, 400) + 100 * (np.arange(400) < 8)
    data, new = {"y": y, "x": x, "firm": np.arange(400) % 30}, {"x": np.linspace(0.3, 5.7, 20)}
    formula = "y ~ x" if "auto" in options else "y ~ smooth(x)"
    found = fit(data, formula, **options).predict(new, interval="confidence")
    assert np.abs(found["prediction"].to_numpy() - np.sin(new["x"])).max() < 0.06
    assert 0.02 < (found["upper"] - found["lower"]).mean() < 0.12


@pytest.mark.parametrize(("se", "uneven"), [("classical", 0), ("HC1", 0), ("HC1", 2)])
def test_intervals_cover_under_heavy_tails(se, uneven):
    rng, covered = np.random.default_rng(1), []
    for _ in range(60):
        x = rng.normal(size=(200, 4))
        y = x.sum(axis=1) + rng.standard_t(2, 200) * (1 + uneven * np.abs(x).sum(axis=1))
        table = od.fit_arrays(x, y, loss=od.Huber(), se=se).coefficients[1:]
        covered += ((table["conf_low"] < 1) & (table["conf_high"] > 1)).to_list()
    assert 0.905 < np.mean(covered) < 0.995  # three standard errors of 240 draws


@pytest.mark.usefixtures("with_flags")
def test_it_names_the_wild_rows_and_leaves_out_gaussian_figures():
    model = fit()
    assert "most of all data row 7 (weight" in model.notes[0] and "), 90 (weight" in model.notes[0]
    assert np.isnan([model.r_squared, model.f_statistic, model.log_lik, model.aic, model.sigma_ml]).all()
    assert "Scale" in str(model) and "R²" not in str(model) and "nan" not in str(od.table([model])).lower()
    with pytest.raises(od.OptionError, match=r"assumes Gaussian noise.*--conformal"):
        model.predict(DATA, interval="prediction")
    for refused in (lambda: od.update(model, DATA), lambda: od.merge(model, model)):
        with pytest.raises(od.OptionError, match="depends on the fit"):
            refused()


@pytest.mark.parametrize("formula", [FORMULA, "y ~ x + z | shop", "y ~ smooth(x) + z"])
def test_saving_sql_effects_and_the_report(formula, tmp_path):
    model = fit(formula=formula, conformal=True)
    predicted = model.predict(DATA, interval="conformal")
    for slim in False, True:
        model.save(tmp_path / "m.json", slim=slim)
        loaded = od.load(tmp_path / "m.json")
        assert str(loaded) == str(model) and loaded.predict(DATA, interval="conformal").equals(predicted)
    new = DATA  # noqa: F841 (the query reads it)
    assert duckdb.sql(model.to_sql("new")).pl()["prediction"].to_list() == pytest.approx(
        predicted["prediction"]
    )
    assert model.explain(DATA)["prediction"].to_list() == pytest.approx(predicted["prediction"])
    assert model.slopes(DATA, "z")["std_error"][0] == pytest.approx(model.std_errors["z"])
    if formula == FORMULA:
        od.report(model, tmp_path / "r.html", data=DATA)
        page = (tmp_path / "r.html").read_text()
        assert "weighed down" in page and "are not what the model" not in page


def test_awkward_tables_end_in_an_answer_and_a_note():
    x = np.arange(20.0)
    perfect = fit({"y": 2 * x, "x": x}, "y ~ x")
    assert perfect.estimates["x"] == 2 and perfect.sigma == 0 and "perfect" in perfect.notes[0]
    for slope in 2, 0:
        mostly = fit({"y": slope * x + 50 * (x % 7 == 3), "x": x}, "y ~ x", se="HC1")
        assert mostly.estimates["x"] == pytest.approx(slope, abs=1e-10)
        assert mostly.converged and "the scale is zero" in mostly.notes[0]
    aliased = fit(DATA.with_columns(twice=2 * pl.col("x")), "y ~ x + twice", se="HC1")
    assert list(aliased.aliased) == ["twice"]
    assert aliased.std_errors["x"] == pytest.approx(fit(formula="y ~ x", se="HC1").std_errors["x"])
    assert "no more rows" in fit(DATA[:2], "y ~ x").notes[0]
    wildest = DATA.with_columns(y=pl.when(pl.col("y") == 900).then(1e25).otherwise("y"))
    assert figures(fit(wildest)) == like(fit())


def test_small_tables_with_ties_always_end():
    rng, settled = np.random.default_rng(0), []
    for _ in range(40):
        n = rng.integers(3, 14)
        model = od.fit_arrays(rng.integers(0, 3, (n, 2)), rng.integers(0, 3, n), loss=od.Huber())
        assert model.converged != any("did not converge" in note for note in model.notes)
        settled.append(model.converged)
    assert np.mean(settled) > 0.9


def test_running_out_of_passes_is_status_3(monkeypatch):
    monkeypatch.setattr(resistant, "_MOST_PASSES", 2)
    result = run("fit", PATH, FORMULA, "--huber")
    assert result.code == 3 and "did not converge" in result.out


@pytest.mark.parametrize("room", [True, False])
def test_text_is_parsed_once_if_there_is_room(monkeypatch, room):
    reads, read = [], Table.in_source_order
    monkeypatch.setattr(Table, "in_source_order", lambda table: reads.append(1) or read(table))
    if not room:
        usage = spool.shutil.disk_usage(".")._replace(free=9000)
        monkeypatch.setattr(spool.shutil, "disk_usage", lambda _: usage)
    model = fit(od.Source(PATH, chunk_rows=64), cluster="firm")
    assert (len(reads) == 1) == room
    assert figures(model) == like(fit(cluster="firm")) and "data row 7 " in model.notes[0]


@pytest.mark.usefixtures("with_flags")
def test_the_checks_point_to_the_losses_and_the_advice_works():
    findings = " ".join(od.fit(DATA, FORMULA).diagnose(DATA).findings)
    assert findings.count("--huber or --quantile 0.5") == 2
    assert "--huber" not in " ".join(od.fit(DATA, FORMULA, penalty=od.Lasso(1.0)).diagnose(DATA).findings)
    findings = " ".join(fit().diagnose(DATA).findings)
    assert "--huber" not in findings and "rows 7" in findings


@pytest.mark.parametrize(
    "flags", [["--lasso", "1"], ["--se", "HC3"], ["--solver", "gd"], ["--positive"], ["--quantile", "0.5"]]
)
def test_refusals(flags):
    result = run("fit", PATH, FORMULA, "--huber", *flags)
    assert result.code == 2 and "--huber" in result.err


def with_singletons(count):
    rng = np.random.default_rng(0)
    g, x = np.r_[np.repeat(np.arange(30), 6), 100 + np.arange(count)], rng.normal(size=180 + count)
    columns = {"g": g, "t": np.arange(len(g)) % 6, "x": x, "w": rng.uniform(0.5, 2, len(g))}
    return pl.DataFrame({"y": x + rng.normal(size=len(g)), **columns})


@pytest.mark.parametrize("count", [120, 220])  # the second is over half of the rows
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x | g + t", {}),
        ("y ~ x + C(g)", {}),
        ("y ~ x | g", {"weights": "w"}),
        ("y ~ x | g", {"se": "HC0"}),
        ("y ~ x | g", {"penalty": od.Ridge(1.0, standardize=False)}),
    ],
)
def test_singletons_do_not_move_the_fit(count, formula, options):
    data = with_singletons(count)
    full, without = (od.fit(rows, formula, loss=od.Huber(), **options) for rows in (data, data[:180]))
    found, expected = ([m.sigma, m.estimates["x"], m.std_errors["x"]] for m in (full, without))
    assert found == pytest.approx(expected, rel=1e-6)


def test_a_row_that_least_squares_happens_to_meet_still_counts():
    """The mean is 0, and the sizes are 0, 1, 1, 4 and 4."""
    assert od.fit({"y": [-4.0, -1, 0, 1, 4]}, "y ~ 1", loss=od.Huber()).sigma == pytest.approx(1 / 0.6745)


@pytest.mark.parametrize("formula", ["y ~ smooth(a, b)", "y ~ smooth(a) + smooth(b) + smooth(a, b)"])
@pytest.mark.parametrize("seed", range(3))
def test_it_converges_with_a_surface(formula, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-2, 2, (2, 80))
    rng.choice(3, 80)
    model = od.fit({"a": a, "b": b, "y": a + np.sin(2 * b) + rng.normal(size=80)}, formula, loss=od.Huber())
    assert model.converged and model.details["iterations"] < 100


def test_a_wild_row_is_measured_against_the_resistant_sigma():
    data = with_singletons(0).with_columns(y=pl.col("y") + 50 * (pl.int_range(180) == 7))
    found = od.fit(data, "y ~ x", loss=od.Huber()).diagnose(data)
    assert found.checks.filter(check="outlier")["statistic"][0] == pytest.approx(50, rel=0.15)
    assert "times the usual error" in found.findings[0]


@pytest.mark.parametrize("is_discrete", [False, True])
def test_frequency_weights_repeat_rows_for_a_tuned_huber_fit(is_discrete):
    """Measured rows repeat as copies, and discrete ones by chance."""
    rng = np.random.default_rng(1)
    data = pl.DataFrame(rng.normal(size=(40, 6)), schema=list("abcdeg"), orient="row")
    data = data.with_columns(y=data["a"] + rng.standard_t(3, 40), f=rng.integers(1, 4, 40))
    if is_discrete:
        data = data.with_columns(pl.col("a", "b", "y").round(), c=0, d=0, e=0, g=0)
    formula, options = "y ~ a + b + c + d + e + g", {"loss": od.Huber(), "penalty": od.Ridge()}
    weighted = od.fit(data, formula, frequency_weights="f", **options)
    repeated = od.fit(data[np.repeat(np.arange(40), data["f"])], formula, **options)
    assert any("copies" in note for note in weighted.notes) != is_discrete
    for name in ("ridge", "loo_rmse"):
        assert weighted.details[name] == pytest.approx(repeated.details[name], rel=1e-6)
