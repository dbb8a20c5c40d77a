"""Rows that only an infinite coefficient would fit."""

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, errors, estimates
from panels import reloaded

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

DATA = pl.read_csv(ROOT / "tests" / "r" / "families.csv")


def stuck(family, rows, value=0):
    return DATA.with_columns(y=pl.when(rows).then(value).otherwise(family), flag=rows.cast(pl.Int8))


@pytest.mark.parametrize(("family", "value"), [("poisson", 0), ("binomial", 0), ("binomial", 1)])
@pytest.mark.parametrize("level", ["a", "c"])
@pytest.mark.parametrize(
    "terms", ["x + g", "x * g", "x | g", "x | shop + g", "x + flag", "smooth(x) + g", "x + g + (1 | shop)"]
)
def test_the_rest_is_fitted_as_if_alone(family, value, level, terms, tmp_path):
    data = stuck(family, pl.col("g") == level, value)
    model = reloaded(od.fit(data, f"y ~ {terms}", family=family, frequency_weights="w"), tmp_path)
    rest = od.fit(data.filter(flag=0), f"y ~ {terms}", family=family, frequency_weights="w", like=model)
    assert [*estimates(model), *errors(model)] == pytest.approx(
        [*estimates(rest), *errors(rest)], nan_ok=True
    )
    assert model.details["separated_rows"] == data.filter(flag=1)["w"].sum() == data["w"].sum() - model.n
    assert any(note.startswith("Left out") and ("flag" in note or " g" in note) for note in model.notes)
    assert (model.predict(data)["prediction"].is_null() == (data["flag"] == 1)).all()


def test_a_combination_of_columns_is_found():
    """Neither column alone separates, but their difference does."""
    rows = pl.col("z") > 2
    data = stuck("poisson", rows).with_columns(other=pl.col("x") + rows * pl.col("years"))
    model = od.fit(data, "y ~ x + other + z", family="poisson")
    rest = od.fit(data.filter(~rows), "y ~ x + z", family="poisson")
    assert model.n == rest.n and model.estimates["z"] == pytest.approx(rest.estimates["z"])


@pytest.mark.parametrize("terms", ["x + z", "smooth(x)", "x | shop", "x + (1 | shop)"])
def test_complete_separation_is_refused_with_advice_that_works(terms):
    data = DATA.with_columns(y=pl.col("x") > 52)
    with pytest.raises(od.DataError, match="complete separation") as raised:
        od.fit(data, f"y ~ {terms}", family="binomial")
    advised = {"auto": True} if "auto=True" in str(raised.value) else {"penalty": od.Ridge()}
    model = od.fit(data, f"y ~ {terms}", family="binomial", **advised)
    assert ((model.predict(data)["prediction"] > 0.5) == data["y"]).mean() > 0.95
    assert np.abs(model.explain(data)["prediction"]).max() < 200


def test_auto_predicts_a_response_that_a_column_gives_away():
    data = DATA.select("x", "z", "g", y=pl.col("x") > 52)
    model = od.fit(data, "y ~ .", family="binomial", auto=True)
    assert model.n == len(data) and ((model.predict(data)["prediction"] > 0.5) == data["y"]).mean() > 0.97


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_a_group_that_cannot_be_fitted_stops_no_other(family):
    data = stuck(family, pl.col("g") == "b")
    models = od.fit(data, "y ~ x", family=family, by="g")
    assert list(models) == ["a", "c"] and any("no model for 'b'" in note for note in models.notes)
    with pytest.raises(od.DataError, match="'y' is 0 in every row"):
        od.fit(data.filter(g="b"), "y ~ x", family=family)


def test_rare_events_and_far_rows_are_not_taken_for_separation():
    n = 20_000
    data = pl.DataFrame({"g": np.arange(n) % 2, "y": (np.arange(n) % 4 == 0) | (np.arange(n) == 1)})
    model = od.fit(data, "y ~ g", family="binomial")
    assert model.n == n and model.estimates["g"] == pytest.approx(-np.log(n / 2 - 1))
    far = DATA.with_columns(DATA["z"].scatter(0, 1e4), DATA["binomial"].scatter(0, 1))
    assert od.fit(far, "binomial ~ z", family="binomial").n == len(far)
