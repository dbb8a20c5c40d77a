"""One model for each group equals a fit of that group's rows alone."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from helpers import AMES, errors, estimates, exact_fit, run

import ordinate as od


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 300
    shop = rng.choice([2, 10, 33], n)
    x, z = rng.uniform(0, 1, n) + shop, rng.normal(size=n)
    kind = np.where(shop == 10, rng.choice(["b", "c"], n), rng.choice(["a", "b", "c"], n))
    y = 50 + shop * x + z + rng.normal(size=n)
    z[::41] = np.nan
    columns = {"shop": shop, "x": x, "z": z, "kind": kind, "y": y}
    return pl.DataFrame(columns | {"w": rng.uniform(1, 2, n), "k": rng.integers(0, 4, n)})


def assert_each_is_its_own_fit(models, data, formula, **options):
    assert list(models) == ["2", "10", "33"]
    for label, model in models.items():
        own = od.fit(data.filter(shop=int(label)), formula, **options)
        rows = models.coefficients.filter(group=label).drop("group")
        assert rows["term"].to_list() == list(own.estimates) == list(model.estimates)
        np.testing.assert_allclose(rows[:, 1:].to_numpy(), own.coefficients[:, 1:].to_numpy(), rtol=1e-10)
        np.testing.assert_allclose(estimates(model), estimates(own), rtol=1e-13)
        np.testing.assert_allclose(errors(model), errors(own), rtol=1e-13)
        assert (model.n, model.n_dropped, model._fit.training.ranges) == (
            own.n,
            own.n_dropped,
            own._fit.training.ranges,
        )
        assert (model.log_lik, *model._fit.training.means) == pytest.approx(
            (own.log_lik, *own._fit.training.means), rel=1e-13
        )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w"},
        {"frequency_weights": "k"},
        {"penalty": od.Ridge(1.0)},
        {"bounds": {"z": (None, 0.5)}},
    ],
)
@pytest.mark.parametrize("order", ["shop", "w"])
def test_groups_in_any_order_and_chunking(data, options, order):
    formula = "log(y) ~ x + z + kind"
    models = od.fit(od.Source(data.sort(order), chunk_rows=70), formula, by="shop", **options)
    assert_each_is_its_own_fit(models, data, formula, **options)


@pytest.mark.parametrize("options", [{"se": "HC3"}, {"cluster": "kind"}, {"penalty": od.Ridge("auto")}])
def test_options_that_need_a_further_pass(data, options):
    assert_each_is_its_own_fit(od.fit(data, "y ~ x + z", by="shop", **options), data, "y ~ x + z", **options)


def test_ill_conditioned_groups_match_rational_arithmetic(kernel):
    rng = np.random.default_rng(1)
    x, group = 1e4 + rng.uniform(size=60), np.arange(60) % 2
    columns = {"g": group, "x": x, "x2": x * x, "y": x * x + rng.normal(size=60)}
    table = od.fit(columns, "y ~ x + x2", by="g").coefficients
    for g in (0, 1):
        theta, _ = exact_fit(np.column_stack([np.ones(60), x, x * x])[group == g], columns["y"][group == g])
        digits = od.fit(columns, "y ~ x + x2", by="g")[g].digits
        assert digits > 8
        np.testing.assert_allclose(
            table.filter(group=str(g))["estimate"], theta.astype(float), rtol=10**-digits
        )


AWKWARD = {
    "g": ["fine"] * 4 + ["one"] + ["flat"] * 3 + ["gaps"] * 2 + [None],
    "x": [1.0, 2, 3, 4, 1, 5, 5, 5, None, None, 1],
    "y": [1.0, 3, 2, 5, 7, 1, 2, 3, 1, 2, 3],
}


@pytest.mark.parametrize("options", [{}, {"se": "HC1"}, {"conformal": True}, {"solver": "gd"}])
def test_tiny_and_singular_groups_are_flagged_and_stop_nothing(options, tmp_path):
    od.fit(AWKWARD, "y ~ x", by="g", **options).save(tmp_path / "m.json")
    models = od.load(tmp_path / "m.json")
    assert list(models) == ["fine", "flat", "one"]
    assert models["fine"].estimates["x"] == pytest.approx(1.1)
    assert models["flat"].aliased and models["one"].df_resid == 0
    assert "2 groups are too small or singular for a full fit: 'flat' and 'one'" in " ".join(models.notes)
    assert "no model for 'gaps'" in " ".join(models.notes)
    assert "flat" in repr(models) and models.statistics["n"].to_list() == [4, 3, 1]


def test_a_row_is_predicted_by_its_group_and_judged_by_that_group_s_range(data, tmp_path):
    od.fit(data, "y ~ x", by="shop").save(tmp_path / "m.json")
    models, new = od.load(tmp_path / "m.json"), pl.DataFrame({"shop": [10, 2, 7], "x": [10.5, 10.5, 10.5]})
    with pytest.warns(od.OrdinateWarning):
        found = models.predict(new, interval="prediction")
    own = od.fit(data.filter(shop=10), "y ~ x").predict(new[:1], interval="prediction")
    assert found.row(0)[:3] == pytest.approx(own.row(0)[:3], rel=1e-13)
    assert found["note"].is_null().to_list() == [True, False, False]
    assert found["prediction"].is_null().to_list() == [False, False, True]


def test_grouped_models_update_and_merge(data, tmp_path):
    data, formula = data.sort("shop", descending=True), "y ~ x + z + kind"  # new groups arrive late
    od.fit(data[:150], formula, by="shop").save(tmp_path / "m.json")
    first = od.load(tmp_path / "m.json")
    assert_each_is_its_own_fit(od.update(first, data[150:]), data, formula)
    assert_each_is_its_own_fit(od.merge(od.fit(data[150:], formula, by="shop"), first), data, formula)
    assert od.update(first, data[150:])[2].trained_on == "the frame where shop is '2'"


def test_one_group_s_model_updates_with_that_group_s_rows(data):
    updated = od.update(od.fit(data[:150], "y ~ x", by="shop")[10], data[150:])
    own = od.fit(data.filter(shop=10), "y ~ x")
    assert updated.n == own.n
    np.testing.assert_allclose(estimates(updated), estimates(own), rtol=1e-13)


def test_the_command_gives_one_table(data, tmp_path):
    data.write_csv(tmp_path / "d.csv")
    found = run("fit", tmp_path / "d.csv", "y ~ x", "--by", "shop", "--json").json()
    assert [(m["group"], m["n"]) for m in found["models"]] == [
        (str(shop), n) for shop, n in data["shop"].value_counts().sort("shop").rows()
    ]


@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
@pytest.mark.parametrize("terms", ["Second_Flr_SF:Central_Air", "Second_Flr_SF * Central_Air"])
def test_a_number_that_is_zero_throughout_a_group_hides_no_level(terms):
    houses = pl.read_csv(AMES)
    predicted = od.fit(houses, f"Sale_Price ~ {terms}", by="Neighborhood").predict(houses)["prediction"]
    for name in houses["Neighborhood"].unique():
        own = houses["Neighborhood"] == name
        alone = od.fit(houses.filter(own), f"Sale_Price ~ {terms}").predict(houses.filter(own))["prediction"]
        assert predicted.filter(own).to_list() == pytest.approx(alone.to_list(), rel=1e-9)


@pytest.mark.parametrize(
    ("options", "interval"), [({"conformal": True}, "conformal"), ({"penalty": od.Bayes()}, "prediction")]
)
def test_a_tiny_group_lacks_only_its_own_interval(options, interval):
    models = od.fit(AMES, "Sale_Price ~ Gr_Liv_Area", by="Neighborhood", **options)
    with pytest.warns(od.OrdinateWarning, match="no interval"):
        predicted = models.predict(
            {"Neighborhood": ["North_Ames", "Landmark"], "Gr_Liv_Area": [1320, 1320]}, interval=interval
        )
    assert (
        predicted["lower"].is_null().to_list() == [False, True] and predicted["prediction"].null_count() == 0
    )


def test_a_group_that_lacks_a_named_level_stops_nothing(data, tmp_path):
    od.fit(data, 'y ~ x + C(kind, ref="a")', by="shop").save(tmp_path / "m.json")
    lacking = od.load(tmp_path / "m.json")["10"]
    own = od.fit(data.filter(shop=10), "y ~ x + kind")
    np.testing.assert_allclose(estimates(lacking), estimates(own), rtol=1e-13)
    assert "These rows lack the level 'a' of kind, so its reference is 'b'." in lacking.notes

    bounded = od.fit(data, "y ~ x + kind", by="shop", bounds={"kind[b]": (5, None)})
    assert bounded["2"].estimates["kind[b]"] == 5
    np.testing.assert_allclose(estimates(bounded["10"]), estimates(own), rtol=1e-9)
    assert any("its bound does not apply" in note for note in bounded["10"].notes)


@pytest.mark.parametrize(
    "work", [partial(od.fit, by="shop"), partial(od.evaluate, folds=3)], ids=["groups", "folds"]
)
def test_a_name_that_no_part_has_is_an_error(data, work):
    with pytest.raises(od.FormulaError, match="has no level 'q'"):
        work(data, 'y ~ C(kind, ref="q")')
    with pytest.raises(od.FormulaError, match="no such term"):
        work(data, "y ~ kind", bounds={"kind[q]": (0, None)})


def test_a_fold_that_lacks_the_reference_is_scored_as_with_any_other(data):
    rare = data.with_columns(pl.Series("kind", ["rare", *data["kind"][1:]]))
    named, plain = (
        od.evaluate(rare, f"y ~ x + {term}", folds=5).cv for term in ('C(kind, ref="rare")', "kind")
    )
    assert named.n_unpredicted == 1 and named.rmse == pytest.approx(plain.rmse, rel=1e-12)


def test_a_group_of_one_row_claims_no_left_out_error(data):
    lone = data.with_columns(pl.Series("shop", [1, *data["shop"][1:]]))
    model = od.fit(lone, "y ~ x", by="shop", penalty=od.Ridge())["1"]
    assert "loo_rmse" not in model.details and "No row can be left out" in model.notes[0]
