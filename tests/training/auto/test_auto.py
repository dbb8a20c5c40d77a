"""What `--auto` finds: pairs, calendar terms and large categories; and the rows that it doubts."""

import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, estimates

import ordinate as od
from ordinate.estimators.priors.estimator import evidence_of
from ordinate.model.file.writer import canonical, checksum
from ordinate.training.auto import survey

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


def table(n=800, seed=0, together=1.0):
    rng = np.random.default_rng(seed)
    a, b, c = rng.uniform(-1, 1, (3, n))
    g, shop = rng.choice(list("pqr"), n), rng.integers(0, 8, n)
    truth = np.sin(3 * c) + together * (2 * a * b + (g == "p") * c)
    y = truth + rng.normal(0, 0.2, n)
    return pl.DataFrame({"y": y, "a": a, "b": b, "c": c, "g": g, "shop": shop, "w": rng.integers(1, 4, n)})


DATA, NEW = table(), table(3000, seed=1)
FORMULA = "y ~ a + b + c + g"


def pairs(model):
    return {term for term in model.importance()["term"] if ", " in term}


@pytest.fixture(scope="module")
def model():
    return od.fit(DATA, FORMULA, auto=True, conformal=True)


def test_planted_pairs_are_found_and_named(model):
    assert pairs(model) == {"smooth(a, b)", "smooth(c, g)"}
    assert "smooth(a, b, hats=7)" in str(model) and model.score(NEW).rmse < 0.22
    rows = model.predict(NEW, interval="conformal", level=0.9)
    assert NEW["y"].is_between(rows["lower"], rows["upper"]).mean() == pytest.approx(0.9, abs=0.03)


def test_additive_tables_seldom_get_a_pair():
    assert sum(len(pairs(od.fit(table(300, seed, 0), FORMULA, auto=True))) for seed in range(6)) <= 1


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (FORMULA, {"weights": "w", "se": "HC1"}),
        (FORMULA, {"frequency_weights": "w"}),
        (f"{FORMULA} | shop", {"cluster": "shop"}),
        (f"{FORMULA} + (1 | shop)", {}),
        ("y ~ a + b + c", {"by": "g"}),
        ("w, y ~ a + b + c + g", {}),
    ],
)
def test_the_search_goes_with_other_options(formula, options):
    found = od.fit(DATA, formula, auto=True, **options)
    assert "smooth(a, b)" in pairs(found if isinstance(found, od.Model) else list(found.values())[-1])


def test_the_sample_does_not_depend_on_batches_or_threads(monkeypatch):
    monkeypatch.setattr(survey, "_DRAWN_ROWS", 500)
    whole = od.fit(NEW, FORMULA, auto=True, threads=1)
    monkeypatch.setattr(od.design.design, "_BATCH_CELLS", 1)
    one, two = (od.fit(NEW, FORMULA, auto=True, threads=threads) for threads in (1, 2))
    assert one.estimates == two.estimates and list(one.estimates) == list(whole.estimates)
    assert estimates(one) == pytest.approx(estimates(whole), abs=1e-8)


def test_scrambled_held_out_rows_change_nothing():
    data = DATA.with_columns(t=np.arange(len(DATA)))
    held, rng = data["t"] >= 600, np.random.default_rng(0)
    noise = {name: pl.when(held).then(rng.normal(0, 9, len(data))).otherwise(name) for name in "yabc"}
    fits = [
        od.evaluate(each, FORMULA, auto=True, split=(0.75, 0, 0.25), time="t").model
        for each in (data, data.with_columns(**noise))
    ]
    assert fits[0].estimates == fits[1].estimates and pairs(fits[0])


def test_an_update_holds_the_terms_and_a_slim_file_predicts_alike(model, tmp_path):
    updated = od.update(model, NEW)
    assert list(updated.estimates) == list(model.estimates) and updated.n == 3800
    later = table(2000, seed=2)
    assert updated.score(later).rmse < model.score(later).rmse
    for slim in (False, True):
        model.save(tmp_path / "m.json", slim=slim)
        assert od.load(tmp_path / "m.json").predict(NEW).equals(model.predict(NEW))


def test_a_large_matrix_is_packed_and_damage_to_it_is_found(tmp_path):
    model = od.fit(DATA, "y ~ smooth(a, b) + smooth(c)")
    model.save(path := tmp_path / "m.json")
    assert od.load(path).covariance.equals(model.covariance)
    document = json.loads(path.read_text())
    packed = document["moments"][0]["high"]
    for damaged in (packed[: len(packed) // 8 * 4], "AAAA" + packed):
        document["moments"][0]["high"] = damaged
        document["checksums"]["moments"] = checksum(canonical(document["moments"]))
        path.write_text(json.dumps(document))
        with pytest.raises(od.ModelFileError, match="matrix"):
            od.load(path)


def test_a_released_auto_model_still_updates_with_its_one_penalty():
    old = od.load(ROOT / "tests" / "model_files" / "v1" / "automatic.model.json")
    updated = od.update(old, pl.read_csv(ROOT / "examples" / "ames.csv")[:50])
    assert (updated.method, updated.details["ridge"]) == ("ridge", old.details["ridge"])


def test_thousands_of_levels_are_pooled_with_gaps_and_strangers():
    rng, n = np.random.default_rng(0), 15_000
    effects, codes, x = rng.normal(0, 1, 4500), rng.integers(0, 4500, n), rng.uniform(0, 3, n)
    data = pl.DataFrame({"x": x, "plane": [f"N{code}" if code > 20 else None for code in codes]})
    data = data.with_columns(y=x + effects[codes] + rng.normal(0, 0.5, n))
    model = od.fit(data, "y ~ .", auto=True)
    assert model.n == n and "(missing)" in model.effects["level"]
    assert (model.sigma, model.details["spread[plane]"]) == pytest.approx((0.5, 1), rel=0.04)
    rows = model.predict({"x": [1.5] * 3, "plane": ["N100", None, "new"]}, interval="prediction")
    assert rows["prediction"][2] == pytest.approx(1.5, abs=0.1) and "unseen" in rows["note"][2]
    assert (rows["upper"] - rows["lower"]).arg_max() == 2 and rows["prediction"].null_count() == 0


def test_a_second_huge_category_is_left_out_with_a_note():
    rng = np.random.default_rng(0)
    data = {name: rng.integers(0, levels, 12_000).astype(str) for name, levels in (("a", 5000), ("b", 4000))}
    data = {name: np.char.add("n", labels) for name, labels in data.items()}
    model = od.fit({"y": rng.normal(size=12_000), **data}, "y ~ .", auto=True)
    assert any("thousands of levels: b" in note for note in model.notes)


@pytest.mark.parametrize(
    ("hours", "count", "expected"),
    [
        (1, 100, {"smooth(hour(t))"}),
        (5, 300, {"smooth(hour(t))", "C(weekday(t))"}),
        (24, 10, set()),
        (24, 640, {"C(weekday(t))", "smooth(dayofyear(t))"}),
        (24 * 7, 150, {"smooth(dayofyear(t))"}),
        (24 * 30, 60, {"smooth(month(t))"}),
        (24 * 365, 30, set()),
    ],
)
def test_a_date_brings_the_cycles_that_its_span_supports(hours, count, expected):
    times = pl.Series([datetime(1990, 1, 1) + timedelta(hours=hours * i) for i in range(count)])
    data = {"t": times.dt.replace_time_zone("Europe/Paris" if hours >= 24 else "UTC"), "y": NEW["y"][:count]}
    model = od.fit(data, "y ~ t", auto=True)
    assert set(model.importance()["term"]) - pairs(model) == {"smooth(t)", *expected}


def test_a_forecast_keeps_the_week_and_a_tame_trend():
    rng, days = np.random.default_rng(0), [datetime(2020, 1, 6) + timedelta(i) for i in range(200)]
    y = np.arange(200) / 20 + 5 * (np.arange(200) % 7 >= 5) + rng.normal(0, 0.2, 200)
    model = od.fit({"day": days, "y": y}, "y ~ day", auto=True)
    friday, saturday = model.predict({"day": [datetime(2030, 5, 31), datetime(2030, 6, 1)]})["prediction"]
    assert friday == pytest.approx(6 * 199 / 20, abs=0.5)  # flat after five more spans
    assert saturday - friday == pytest.approx(5, abs=0.4)


def test_a_row_unlike_training_gets_a_note_although_each_value_is_in_range(tmp_path):
    rng, n = np.random.default_rng(0), 3000
    size = rng.uniform(1, 3, n)
    data = pl.DataFrame({name: size + rng.normal(0, 0.02, n) for name in ("length", "width")})
    data = data.with_columns(y=np.sin(2 * size) * size + rng.normal(0, 0.05, n))
    od.fit(data[:2000], "y ~ .", auto=True).save(tmp_path / "m.json", slim=True)
    model = od.load(tmp_path / "m.json")
    assert model.predict(data[2000:])["note"].str.contains("unlike").sum() < 10
    with pytest.warns(od.OrdinateWarning, match=r"unlike those in training.* \(2 rows\)"):
        model.predict({"length": [1.1, 2.9, 2.0], "width": [2.9, 1.5, 2.0]})


def test_a_pair_never_has_a_looser_prior_than_its_sides():
    """Here the sides do nothing alone, so the evidence by itself would shrink them to nothing."""
    data = DATA.with_columns(y=pl.col("a") * pl.col("b") * 10 + pl.col("c"))
    fit = od.fit(data, "y ~ a + b + smooth(a, b)", auto=True)._fit
    evidence = evidence_of(fit.moments, fit.layout, 0)
    a, b, pair, _ = evidence.by_term(evidence.pulled(evidence.start(), 6))
    assert min(a[0], b[0]) >= pair.sum() > 1
