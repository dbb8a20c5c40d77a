"""NIST's certified problems, and R's results on the Ames data."""

import json
import math

import polars as pl
import pytest
from helpers import SHARED, close, needs_shared, run

import ordinate as od

pytestmark = needs_shared
NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{i}" for i in range(1, 6))]


def correct_digits(found, certified):
    error = abs(found - float(certified)) / (abs(float(certified)) or 1)
    return -math.log10(error) if error else math.inf


@pytest.mark.parametrize("name", NIST)
def test_nist(name, kernel):
    certified = json.loads((SHARED / "nist" / "certified.json").read_text())[name]
    found = run("fit", SHARED / "nist" / f"{name}.csv", certified["formula"], "--json").json()
    least = (10, 9) if name == "Filip" else (13, 13)
    for row, estimate, error in zip(
        found["coefficients"], certified["coefficients"], certified["std_errors"], strict=True
    ):
        assert correct_digits(row["estimate"], estimate) >= least[0]
        assert correct_digits(row["std_error"], error) >= least[1]
    assert correct_digits(found["sigma"], certified["residual_sd"]) >= least[1]
    assert correct_digits(found["r_squared"], certified["r_squared"]) >= least[1]
    if certified["f_statistic"] == "Infinity":
        assert found["f_statistic"] is None
    else:
        assert correct_digits(found["f_statistic"], certified["f_statistic"]) >= least[1]


@pytest.mark.parametrize(
    "name", ["simple", "multiple", "log_categorical", "weighted_interaction", "collinear"]
)
def test_ames_matches_r(name):
    r = json.loads((SHARED / "ames_reference.json").read_text())["models"][name]
    model = od.fit(SHARED / "ames.csv", r["formula"], weights=r["weights"])
    assert (model.n, model.n_dropped, model.rank, model.df_resid) == (
        r["n"],
        r["n_dropped"],
        r["rank"],
        r["df_residual"],
    )
    assert list(model.aliased) == r["aliased"]
    terms = [term.replace("[", "").replace("]", "") for term in model.estimates]
    assert terms == [term.replace("(Intercept)", "Intercept") for term in r["coefficients"]["term"]]
    for ours, theirs in zip(
        model.coefficients.columns[1:], ("estimate", "std_error", "t", "p", "ci95_lower", "ci95_upper")
    ):
        assert model.coefficients[ours].to_list() == close(r["coefficients"][theirs], 1e-8)
    for key in ("sigma", "r_squared", "adj_r_squared", "log_lik", "aic", "bic"):
        assert getattr(model, key) == pytest.approx(r[key], rel=1e-8)
    assert [model.f_statistic, model.f_p_value] == pytest.approx(
        [r["f"]["statistic"], r["f"]["p"]], rel=1e-8, abs=1e-300
    )
    new = pl.read_csv(SHARED / "ames.csv", infer_schema_length=None)[r["predictions"]["row"]]
    for kind in ("confidence", "prediction"):
        predicted = model.predict(new, interval=kind)
        for ours, theirs in (
            ("prediction", "fit"),
            ("lower", f"{kind}95_lower"),
            ("upper", f"{kind}95_upper"),
        ):
            assert predicted[ours].to_list() == pytest.approx(r["predictions"][theirs], rel=1e-8)


def test_the_relation_behind_an_aliased_column_is_printed():
    formula = "SalePrice ~ Gr.Liv.Area + X1st.Flr.SF + X2nd.Flr.SF + Low.Qual.Fin.SF"
    assert (
        "Low.Qual.Fin.SF = Gr.Liv.Area − X1st.Flr.SF − X2nd.Flr.SF"
        in run("fit", SHARED / "ames.csv", formula).out
    )


def test_a_square_of_a_large_column_is_not_lost():
    model = od.fit(SHARED / "ames.csv", "SalePrice ~ Gr.Liv.Area + Bedroom.AbvGr + Lot.Area + I(Lot.Area^2)")
    assert round(model.r_squared, 3) == 0.573
