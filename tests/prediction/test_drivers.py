"""Drivers against their definition, worked by predicting every pair of rows."""

import re

import numpy as np
import polars as pl
import pytest
from helpers import run

import ordinate as od


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    x, z, g = rng.normal(size=n), rng.uniform(1, 3, n), rng.choice(list("pqr"), n)
    shop, hours = rng.choice(list("ABCDE"), n), rng.uniform(1, 4, n)
    linear = 0.4 * x * (g == "p") + 0.5 * z + 0.3 * (shop == "A")
    return pl.DataFrame(
        {
            "x": x,
            "z": z,
            "g": g,
            "shop": shop,
            "hours": hours,
            "day": np.datetime64("2020-01-01") + rng.integers(0, 900, n),
            "gappy": np.where(rng.uniform(size=n) < 0.2, np.nan, rng.normal(size=n)),
            "w": rng.integers(1, 5, n),
            "y": np.exp(linear + rng.normal(0, 0.2, n)),
            "count": rng.poisson(hours * np.exp(linear)),
            "yes": rng.uniform(size=n) < 1 / (1 + np.exp(2 - 2 * linear)),
        }
    )


def ranked(model, data=None, **options):
    return dict(model.drivers(data, **options).iter_rows())


def by_all_pairs(model, data, columns, weights=None):
    count = len(data)
    takers, givers = np.divmod(np.arange(count**2), count)
    changed = data[takers].with_columns(data[givers].select(columns))
    changes = (model.predict(changed)["prediction"] - model.predict(data)["prediction"][takers]).to_numpy()
    w = np.ones(count) if weights is None else data[weights].to_numpy()
    return np.sqrt(np.average(changes**2, weights=w[takers] * w[givers]) / 2)


@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("log(y) ~ x * g + poly(z, 2)", {"se": "HC3"}),
        ("y ~ x * g + offset(2 * z) | shop", {"weights": "w"}),
        ("y ~ x:z + (1 | shop)", {"frequency_weights": "w"}),
        ("y ~ x | shop + g", {"cluster": "shop"}),
        ("y ~ gappy * x + day + C(weekday(day))", {"missing": "impute"}),
        ("count ~ x * g + offset(log(hours)) | shop", {"family": "poisson"}),
        ("yes ~ x + z", {"family": "binomial"}),
        ("y ~ smooth(x, z) + g", {}),
    ],
)
def test_few_rows_give_the_definition_exactly(formula, options, tmp_path):
    data = table(70)
    od.fit(data, formula, **options).save(tmp_path / "m.json")
    model, weights = od.load(tmp_path / "m.json"), options.get("weights") or options.get("frequency_weights")
    found = ranked(model, data)
    named = set(re.findall(r"\w+", formula.partition("~")[2])) & set(data.columns)
    assert found == pytest.approx({c: by_all_pairs(model, data, [c], weights) for c in named}, rel=1e-9)
    assert list(found.values()) == sorted(found.values(), reverse=True)
    assert ranked(model, data.drop("y", "count", "yes")) == pytest.approx(found)


@pytest.mark.parametrize("weights", [None, "w"])
def test_a_lattice_of_pairs_is_close_to_all_of_them(weights):
    data = table(400)
    model = od.fit(data, "count ~ x * g + z + offset(log(hours))", family="poisson", weights=weights)
    expected = {column: by_all_pairs(model, data, [column], weights) for column in ("x", "g", "z", "hours")}
    assert ranked(model, data) == pytest.approx(expected, rel=0.02)


def test_a_lone_term_agrees_with_importance_even_where_a_sample_misses_its_tail():
    data = table(40_000).with_columns(pl.col("x").mul(3).exp(), pl.col("z") + 1e9)
    model = od.fit(data, "y ~ x + z + g | shop", weights="w")
    assert ranked(model, data) == pytest.approx(dict(model.importance().iter_rows()), rel=1e-9)


def test_a_sample_follows_the_seed_and_the_weights_but_not_the_batches():
    data = table(30_000).with_columns(w=pl.when(pl.col("x") > 1).then(50).otherwise(1))
    data = data.with_columns(y=pl.col("x") * pl.col("z"))
    model, x, z, w = od.fit(data, "y ~ x:z", weights="w"), *data.select("x", "z", "w").to_numpy().T
    found = ranked(model, data)
    spread = np.sqrt(np.cov(x, aweights=w, ddof=0) * np.average(z**2, weights=w))
    assert found["x"] == pytest.approx(spread, rel=0.03)
    assert ranked(model, od.Source(data, chunk_rows=7_000)) == found != ranked(model, data, seed=1)


@pytest.mark.parametrize("has_empty_cell", [False, True])
def test_reference_levels_do_not_matter(has_empty_cell):
    data = table(300).filter((pl.col("g") != "p") | (pl.col("shop") != "A") | (not has_empty_cell))
    formulas = ("y ~ g * shop", "y ~ C(g, ref='r') * C(shop, ref='D')", "y ~ 1 | g:shop")
    first, *others = (ranked(od.fit(data, formula), data) for formula in formulas)
    assert set(first) == {"g", "shop"} and others == [pytest.approx(first)] * 2


def test_columns_that_determine_each_other_are_one_driver():
    rng, data = np.random.default_rng(1), table(100)
    data = data.with_columns(
        bent=(3 * pl.col("x")).exp() * rng.lognormal(0, 0.02, 100),
        label=pl.col("g").replace({"p": "z", "q": "a"}),
        code=pl.col("shop").replace_strict(dict(zip("ABCDE", [3, 1, 4, 0, 2]))),
        total=pl.col("z") + pl.col("hours") + rng.normal(0, 0.01, 100),
    )
    model = od.fit(
        data, "y ~ x + bent + g + label + shop + code + z + hours + total + w", penalty=od.Ridge(0.1)
    )
    sets = {"x and bent", "g and label", "shop and code", "z, hours and total", "w"}
    expected = {name: by_all_pairs(model, data, re.split(", | and ", name)) for name in sets}
    assert ranked(model, data) == pytest.approx(expected)


def test_a_correlation_a_shared_wild_row_and_many_levels_tie_nothing():
    data = table(200).with_columns(
        near=pl.col("x") + pl.col("w") / 3, name="row" + pl.int_range(200).cast(str)
    )
    data[0, "z"], data[0, "hours"] = 1e6, 1e6
    model = od.fit(data, "y ~ x + near + z + hours + C(name)", penalty=od.Ridge(1))
    assert set(ranked(model, data)) == {"x", "near", "z", "hours", "name"}


@pytest.mark.parametrize("formula", ["y ~ x + city + shop", "y ~ x + city | shop", "y ~ x | city + shop"])
def test_a_column_that_cannot_change_alone_joins_the_one_that_holds_it(formula):
    data = table(100).with_columns(city=pl.col("shop").is_in(["A", "B"]))
    expected = ranked(od.fit(data, "y ~ x + shop"), data)
    found = ranked(od.fit(data, formula), data)
    assert found == pytest.approx({"x": expected["x"], "city and shop": expected["shop"]})


@pytest.mark.parametrize(("sign", "names"), [(1, {"patient", "arm"}), (-1, {"patient and arm"})])
def test_a_column_joins_one_that_determines_it_only_if_they_cancel(sign, names):
    patient = np.arange(200) % 40
    data = {"patient": patient, "arm": patient // 20, "y": patient + sign * 20 * (patient // 20)}
    assert set(ranked(od.fit(data, "y ~ patient + arm"), data)) == names


@pytest.mark.parametrize("is_label", [False, True])
def test_a_number_whose_values_merely_label_groups_joins_nothing(is_label):
    town = np.arange(400) % 80
    roads = town // 20 + is_label * np.random.default_rng(0).integers(0, 3, 80)[town]
    data = {"smog": town, "roads": roads, "y": town - 20 * roads}
    names = {"smog", "roads"} if is_label else {"smog and roads"}
    assert set(ranked(od.fit(data, "y ~ smog + roads"), data)) == names


def test_curves_that_cancel_do_not_count():
    rng, t = np.random.default_rng(1), np.arange(400)
    data = {
        "pop": 200 + t * 0.25 + np.cumsum(rng.normal(0, 0.02, 400)),
        "spend": np.exp(t / 150 + np.cumsum(rng.normal(0, 0.003, 400))),
        "debt": t**1.2 + np.cumsum(rng.normal(0, 0.5, 400)),
        "y": np.convolve(np.cumsum(rng.normal(size=405)), np.ones(6) / 6, "valid"),
    }
    found = ranked(od.fit(data, target="y"), data)
    assert found == {"pop, spend and debt": pytest.approx(data["y"].std(), rel=0.05)}


def test_each_group_is_measured_on_its_own_filtered_rows():
    data = table(150)
    found = od.fit(data, "y ~ x * z", by="g", where="hours > 2").drivers(data)
    own = data.filter(pl.col("g") == "q", pl.col("hours") > 2)
    assert found.columns == ["group", "column", "importance"]
    expected = ranked(od.fit(own, "y ~ x * z"), own)
    assert dict(found.filter(group="q").drop("group").iter_rows()) == pytest.approx(expected)


def test_rows_that_cannot_be_predicted_are_left_out_aloud():
    data = table(100)
    known = data.filter(pl.col("g") != "r")
    model = od.fit(known, "y ~ x + g")
    with pytest.warns(od.OrdinateWarning, match=f"cannot predict, about {100 - len(known)}%"):
        assert ranked(model, data) == pytest.approx(ranked(model, known))
    with pytest.raises(od.DataError, match="no rows that the model can predict"):
        model.drivers(data.filter(g="r"))


def test_a_target_keeps_its_drivers_and_leads_with_them(tmp_path):
    data = table(120).select("x", "z", "g", "count")
    od.fit(data, target="count", family="poisson").save(tmp_path / "m.json", slim=True)
    model = od.load(tmp_path / "m.json")
    found = ranked(model)
    assert found == pytest.approx({column: by_all_pairs(model, data, [column]) for column in "xzg"})
    assert model.to_dict()["drivers"] == run("drivers", tmp_path / "m.json", "--json").json()
    for text in (str(model), re.sub("<[^>]+>", " ", model._repr_html_())):
        assert re.search(rf"(?s)Held-out error.*Driver.*\sz +{found['z']:.3g}\s.*Notes", text)
        assert not re.search("(?i)--|kurtosis|REML|deviance|ridge", text)


def test_an_update_and_a_merge_drop_them_and_say_so(tmp_path):
    data = table(80).select("x", "z", "y")
    model = od.fit(data, "log(y) ~ x + z", auto=True)
    assert re.search(r"Driver.*\n─+\nz +\d+%", str(model))
    for later in (od.update(model, data), od.merge(model, model)):
        assert any("drivers were measured on the earlier rows" in note for note in later.notes)
        assert "Driver " not in str(later) and set(ranked(later, data)) == {"x", "z"}
        with pytest.raises(od.OptionError, match=r"Give the data: model.drivers\(data\)"):
            later.drivers()
