"""Several quantiles in one fit."""

import json
import sqlite3
from unittest import mock

import duckdb
import numpy as np
import polars as pl
import pytest
from helpers import ROOT, estimates, run

import ordinate as od
from ordinate import plots
from ordinate.display.plots.drawing.canvas import blank
from ordinate.estimators.quantile import estimator
from ordinate.scan.scanner import Scanner

PATH = ROOT / "tests" / "r" / "quantiles.csv"
DATA = pl.read_csv(PATH).with_columns(count=pl.col("firm") % 3 + 1)
CASES = json.loads(PATH.with_suffix(".json").read_text())
LEVELS = (0.1, 0.5, 0.9)
THREE = od.Quantile(LEVELS)


@pytest.fixture(scope="module")
def models():
    return od.fit(DATA, "y ~ x + z", loss=THREE)


def counted_fit(*arguments, **options):
    with mock.patch.object(Scanner, "each", autospec=True, side_effect=Scanner.each) as each:
        return od.fit(*arguments, **options), each.call_count


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("formula", sorted({case["formula"] for case in CASES}))
def test_rq(formula, weighted):
    found = od.fit(DATA, formula, loss=od.Quantile([0.9, 0.1, 0.5]), weights="w" if weighted else None)
    cases = [case for case in CASES if (case["formula"], case["weighted"]) == (formula, weighted)]
    assert list(found) == ["0.1", "0.5", "0.9"] and len(cases) == 3
    for case in cases:
        assert estimates(found[case["q"]]) == pytest.approx(case["estimates"], rel=1e-8)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ ns(x, df=3) + g", {"cluster": "firm", "weights": "w"}),
        ("y ~ x | g", {"frequency_weights": "count", "where": "z > -1"}),
        ("y ~ x", {"conformal": True, "se": "HAC"}),
    ],
)
def test_each_is_its_own_fit_in_the_passes_of_the_longest(formula, options):
    found, passes = counted_fit(DATA, formula, loss=THREE, **options)
    alone = [counted_fit(DATA, formula, loss=od.Quantile(q), **options) for q in LEVELS]
    assert [own.to_dict() for own in found.values()] == [own.to_dict() for own, _ in alone]
    assert passes == max(count for _, count in alone)


def test_bands_share_their_passes(monkeypatch):
    monkeypatch.setattr(estimator, "_LEAST_ROWS", 300)
    rng = np.random.default_rng(0)
    data = {"x": (x := rng.uniform(1, 2, 6000)), "y": x * rng.normal(size=6000)}
    found, passes = counted_fit(data, "y ~ x", loss=THREE)
    alone = [counted_fit(data, "y ~ x", loss=od.Quantile(q)) for q in LEVELS]
    assert [own.estimates for own in found.values()] == [own.estimates for own, _ in alone]
    assert passes == max(count for _, count in alone) == 5


def test_a_list_always_gives_models_with_round_keys(tmp_path):
    assert od.Quantile(np.arange(0.1, 0.45, 0.1)).q == (0.1, 0.2, 0.3, 0.4)
    od.fit_arrays(DATA["x", "z"].to_numpy(), DATA["y"], loss=od.Quantile([0.5])).save(tmp_path / "m.json")
    assert od.load(tmp_path / "m.json").coefficients["quantile"].to_list() == ["0.5"] * 3


@pytest.mark.parametrize(
    "q", [[], [0.5, 0.5], [0.5, 1], [0.5, np.nan], ["0.5"], "0.5", np.arange(1, 200) / 200]
)
def test_bad_lists(q):
    with pytest.raises(od.OptionError, match="q is"):
        od.Quantile(q)


def test_crossing_rows_keep_their_own_predictions_and_get_a_note(models):
    rows = {"x": [50.0, -500, None], "z": [0.0, 0, 0]}
    with pytest.warns(od.OrdinateWarning, match=r"the quantiles cross \(1 row\)"):
        found = models.predict(rows)
    with pytest.warns(od.OrdinateWarning):
        alone = [models[q].predict(rows) for q in LEVELS]
    assert found.columns == ["prediction_0.1", "prediction_0.5", "prediction_0.9", "note"]
    assert [column.to_list() for column in found[:, :3]] == [own["prediction"].to_list() for own in alone]
    first, far, missing = alone[0]["note"]
    assert found["note"].to_list() == [first, f"{far}; the quantiles cross", missing]


def test_quantiles_that_meet_do_not_cross():
    data = {"x": [0.1, 0.7, 1.3] * 5, "y": [0.3, 1, 2, 0.3, 2, 4, 0.3, 3, 6, 0.3, 4, 8, 0.3, 5, 10]}
    found = od.fit(data, "y ~ C(x)", loss=od.Quantile([0.3, 0.5, 0.7])).predict(data)
    assert found["note"].null_count() == 15


def test_a_missing_interval_is_explained_whichever_quantile_lacks_it():
    found = od.fit(DATA, "y ~ x", loss=od.Quantile([0.5, 0.995]))
    with pytest.warns(od.OrdinateWarning):
        row = found.predict({"x": [50.0]}, interval="confidence").row(0, named=True)
    assert row["lower_0.5"] < row["upper_0.5"] and row["lower_0.995"] is None and "no interval" in row["note"]
    assert "At 0.995: " in str(found)


def test_scores_and_answers(models):
    scores = models.score(DATA)
    for q in LEVELS:
        errors = DATA["y"].to_numpy() - models[q].predict(DATA)["prediction"].to_numpy()
        assert scores[q].pinball_loss == pytest.approx(np.mean(errors * (q - (errors < 0))))
    assert [own["quantile"] for own in scores.to_dict()["scores"]] == list(models)
    slopes = models.slopes(DATA, "x")
    assert slopes["quantile"].to_list() == list(models)
    assert slopes["estimate"].to_list() == pytest.approx([own.estimates["x"] for own in models.values()])


@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
@pytest.mark.parametrize("slim", [False, True])
def test_the_file_and_sql(models, tmp_path, slim):
    models.save(tmp_path / "m.json", slim=slim)
    loaded, expected = od.load(tmp_path / "m.json"), models.predict(DATA).drop("note")
    assert str(loaded) == str(models) and loaded.predict(DATA).drop("note").equals(expected)
    rows = DATA["x", "z"]
    found = duckdb.sql(loaded.to_sql("rows")).pl()
    assert found.columns == expected.columns and found.to_numpy() == pytest.approx(expected.to_numpy())
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t AS SELECT ? AS x, ? AS z", rows.row(0))
    assert database.execute(loaded.to_sql("t", "sqlite")).fetchone() == pytest.approx(expected.row(0))
    database.close()


def test_refusals(models):
    from ordinate.sklearn import FormulaRegressor

    for attempt, advice in [
        (lambda: od.fit(DATA, "y ~ x", loss=THREE, by="g"), "one quantile at a time"),
        (lambda: od.fit(DATA, "y, z ~ x", loss=THREE), "each response by itself"),
        (lambda: od.evaluate(DATA, "y ~ x", loss=THREE), "one at a time"),
        (lambda: od.update(models, DATA), "all the rows together"),
        (lambda: od.merge(models, models), "all the rows together"),
        (lambda: FormulaRegressor("y ~ x", loss=THREE).fit(DATA), "one number"),
    ]:
        with pytest.raises(od.OptionError, match=advice):
            attempt()
    assert od.fit(DATA, "y ~ x + z", loss=THREE, like=models)[0.5].estimates == models[0.5].estimates


def test_the_picture_has_the_band_and_least_squares():
    found = od.fit(DATA, "y ~ z + x", loss=od.Quantile([*LEVELS, 0.995]), weights="w")
    ax = plots.coefficient_by_quantile(found, term="x", ax=blank().add_subplot())
    own, root = found.coefficients.filter(term="x"), np.sqrt(DATA["w"].to_numpy())
    x = np.column_stack([root, DATA["z", "x"].to_numpy() * root[:, None]])
    assert ax.lines[0].get_xydata().tolist() == [[*each] for each in zip([*LEVELS, 0.995], own["estimate"])]
    assert ax.lines[1].get_ydata()[0] == pytest.approx(np.linalg.lstsq(x, DATA["y"].to_numpy() * root)[0][2])
    (band,) = ax.collections[0].get_paths()
    assert set(band.vertices[:, 1]) == {*own["conf_low"][:3], *own["conf_high"][:3]}
    assert "no interval can be had for 0.995" in ax.get_xlabel()
    with pytest.raises(od.OptionError, match="Fit with loss=Quantile"):
        plots.coefficient_by_quantile(found[0.5])


def test_the_report_states_each_aim():
    page = od.report(od.fit(DATA, "y ~ 0 + x", loss=od.Quantile([0.1, 0.9]))).html
    assert (
        "quantiles of y from x" in page and "have 10% of the rows" in page and "have 90% of the rows" in page
    )


def test_the_command(models, tmp_path):
    saved = tmp_path / "m.json"
    done = run(
        "fit", PATH, "y ~ x + z", "--quantile", "0.1,0.5", "--quantile", "0.9", "--save", saved, "--json"
    )
    assert [own["quantile"] for own in json.loads(done.out)["models"]] == list(models)
    assert od.load(saved).coefficients.equals(models.coefficients)
    assert "0.9, with" in run("show", saved, "--only", "0.9").out
    assert "commas between" in run("fit", PATH, "y ~ x", "--quantile", "0.1;0.5").err
