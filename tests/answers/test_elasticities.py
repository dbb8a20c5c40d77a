"""The slope of a logged response along a logged column."""

import numpy as np
import polars as pl
import pytest
from helpers import run

import ordinate as od

RNG = np.random.default_rng(0)
PRICE, G = RNG.uniform(0.5, 2, 200), RNG.choice(["a", "b"], 200)
SOLD = 50 * PRICE ** np.where(G == "a", -1.2, -0.5) * RNG.lognormal(0, 0.1, 200)
DATA = pl.DataFrame({"price": PRICE, "g": G, "sold": SOLD, "w": RNG.integers(1, 4, 200)})
FIGURES = ("elasticity", "elasticity_low", "elasticity_high")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("log(sold) ~ log(price)", {"se": "HC3"}),
        ("log(sold) ~ log(price) | g", {"frequency_weights": "w"}),
        ("sold ~ log(price) + g", {"family": "poisson"}),
    ],
)
def test_a_constant_elasticity_is_the_coefficient(formula, options):
    model = od.fit(DATA, formula, **options)
    expected = model.coefficients.filter(term="log(price)").select("estimate", "conf_low", "conf_high").row(0)
    assert model.slopes(DATA, "price").select(FIGURES).row(0) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:Every row was predicted")
def test_it_goes_through_every_term_in_any_base():
    model = od.fit(DATA, "log10(sold) ~ log2(price) * g + price")
    higher = model.predict(DATA.with_columns(pl.col("price") * (1 + 1e-7)))["prediction_original"]
    each = (higher / model.predict(DATA)["prediction_original"] - 1).to_numpy() / 1e-7
    found = model.slopes(DATA, "price", by="g")["elasticity"].to_list()
    assert found == pytest.approx([each[level == G].mean() for level in "ab"], rel=1e-5)


def test_the_command_prints_it_in_place_of_a_change_for_each_unit(tmp_path):
    DATA.write_csv(tmp_path / "a.csv")
    model = od.fit(DATA, "log(sold) ~ log(price) + w")
    model.save(tmp_path / "m.json")
    logged, plain = (run("slopes", tmp_path / "m.json", tmp_path / "a.csv", c).out for c in ("price", "w"))
    assert f"{model.estimates['log(price)']:.4g}" in logged.partition("Elasticity")[2]
    assert "Change" not in logged and "Change" in plain and "Elasticity" not in plain


@pytest.mark.parametrize(("response", "options"), [("log10(sold)", {}), ("sold", {"family": "poisson"})])
def test_absorbed_slopes_give_the_elasticity_of_their_dummies(response, options):
    found, expected = (
        od.fit(DATA, f"{response} ~ w {rest}", se="classical", **options)
        .slopes(DATA, "price")
        .select(FIGURES)
        .row(0)
        for rest in ("| g[log(price)]", "+ g * log(price)")
    )
    assert found == pytest.approx(expected)
