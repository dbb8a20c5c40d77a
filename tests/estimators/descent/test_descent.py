"""Gradient descent and LMS: the textbook rules step for step, and defaults that just work."""

import numpy as np
import polars as pl
import pytest
from helpers import AMES, SHARED, estimates, needs_shared, run

import ordinate as od
from ordinate.estimators.descent import shuffled_rows

RAW = "Sale_Price ~ Gr_Liv_Area + Bedroom_AbvGr + Lot_Area"
SMALL = {"y": [2.0, 3, 5, 4], "x": [1.0, 2, 3, 1], "g": list("abba"), "w": [1.0, 2, 1, 0.5]}
X, Y, W = np.array([[1.0, 1, 0], [1, 2, 1], [1, 3, 1], [1, 1, 0]]), np.array(SMALL["y"]), np.array(SMALL["w"])


def rmse(model):
    return model.sigma_ml


@pytest.mark.parametrize("momentum", [None, 0.5])
def test_batch_descent_follows_the_textbook(momentum):
    solver = od.GradientDescent(learning_rate=0.02, precondition=False, max_steps=6, momentum=momentum)
    with pytest.warns(od.ConvergenceWarning):
        model = od.fit(SMALL, "y ~ x + g", weights="w", solver=solver)
    theta, move = np.zeros(3), np.zeros(3)
    for _, loss, gradient_norm, rate, *found in model.trace.rows():
        gradient = X.T @ (W * (Y - X @ theta))
        assert [*found, loss, gradient_norm, rate] == pytest.approx(
            [*theta, W @ (Y - X @ theta) ** 2, np.linalg.norm(gradient), 0.02], rel=1e-13
        )
        move = (momentum or 0) * move + 0.02 * gradient
        theta = theta + move
    assert len(model.trace) == 7 and not model.converged and model.coefficients["std_error"].is_null().all()


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("spooled", [False, True])
def test_lms_follows_the_textbook(batch, spooled, kernel, monkeypatch):
    monkeypatch.setattr(shuffled_rows, "IN_MEMORY_BYTES", 0 if spooled else 10**6)
    solver = od.SGD(
        learning_rate=0.03, precondition=False, shuffle=False, average=False, epochs=3, batch_size=batch
    )
    with pytest.warns(od.ConvergenceWarning):
        model = od.fit(od.Source(SMALL, chunk_rows=2), "y ~ x + g", weights="w", solver=solver)
    theta = np.zeros(3)
    for epoch in range(3):
        for start in range(0, 4, batch):
            x, y, w = X[start : start + batch], Y[start : start + batch], W[start : start + batch]
            theta = theta + 0.03 * x.T @ (w * (y - x @ theta))
        assert model.trace.row(epoch + 1)[4:] == pytest.approx(theta, rel=1e-13)


@pytest.mark.parametrize("options", [{}, {"line_search": True}, {"momentum": 0.5}, {"learning_rate": 0.3}])
def test_batch_descent_reaches_the_optimum(options):
    table = pl.read_csv(AMES)
    x = np.column_stack([np.ones(len(table)), table.select("Gr_Liv_Area", "Bedroom_AbvGr", "Lot_Area")])
    model = od.fit(AMES, RAW, solver=od.GradientDescent(**options))
    assert model.converged and estimates(model) == pytest.approx(
        np.linalg.lstsq(x, table["Sale_Price"])[0], rel=1e-8
    )
    assert model.details["distance"] < 1e-9 and model.digits < 15 and model.std_errors["Lot_Area"] > 0


@pytest.mark.parametrize("penalty", [None, od.Ridge(50)])
@pytest.mark.parametrize(
    "formula",
    [
        "log(Sale_Price) ~ . + I(First_Flr_SF + Second_Flr_SF)",
        "Sale_Price ~ poly(Year_Built, 2, raw=True)",
        "Sale_Price ~ 1",
    ],
)
def test_batch_descent_on_hard_designs(formula, penalty):
    model, exact = (od.fit(AMES, formula, solver=solver, penalty=penalty) for solver in ("gd", "exact"))
    assert model.converged and estimates(model) == pytest.approx(estimates(exact), rel=1e-6, nan_ok=True)


@pytest.mark.parametrize("order", [None, "Sale_Price"])
@pytest.mark.parametrize("spooled", [False, True])
@pytest.mark.parametrize("formula", [RAW, "log(Sale_Price) ~ log(Gr_Liv_Area) + Neighborhood + Year_Built"])
def test_lms_just_works(order, spooled, formula, monkeypatch):
    monkeypatch.setattr(shuffled_rows, "IN_MEMORY_BYTES", 0 if spooled else 10**9)
    monkeypatch.setattr(shuffled_rows, "PILE_BYTES", 20_000)
    table = pl.read_csv(AMES).sort(order) if order else AMES
    model = od.fit(od.Source(table, chunk_rows=500), formula, solver="sgd")
    assert model.converged and 1 <= rmse(model) / rmse(od.fit(table, formula)) < 1.001
    assert model.score(table).rmse == pytest.approx(rmse(model))


@needs_shared
def test_both_on_the_raw_ames_columns():
    formula = "SalePrice ~ Gr.Liv.Area + Bedroom.AbvGr + Lot.Area"
    exact, gd, sgd = (
        od.fit(SHARED / "ames.csv", formula, solver=solver) for solver in ("exact", "gd", "sgd")
    )
    assert gd.estimates == pytest.approx(exact.estimates, rel=1e-6) and rmse(sgd) < 1.001 * rmse(exact)


@pytest.mark.parametrize(
    "options", [{"weights": "1/Gr_Liv_Area"}, {"penalty": od.Ridge(500)}, {"penalty": od.Ridge()}]
)
@pytest.mark.parametrize("batch", [1, 16])
def test_lms_with_weights_ridge_and_batches(options, batch):
    model, exact = (
        od.fit(AMES, f"{RAW} + Bldg_Type", solver=solver, **options)
        for solver in (od.SGD(batch_size=batch), None)
    )
    assert model.converged and model.estimates["Gr_Liv_Area"] == pytest.approx(
        exact.estimates["Gr_Liv_Area"], rel=0.02
    )


def test_lms_is_seeded():
    first, again, other = (od.fit(AMES, RAW, solver="sgd", seed=seed).estimates for seed in (1, 1, 2))
    assert first == again != other


def test_lms_serves_a_design_too_wide_for_moments(tmp_path):
    rng = np.random.default_rng(0)
    shop, x = rng.integers(0, 5000, 60_000), rng.normal(size=60_000)
    table = {"y": 2 * x + rng.normal(size=5000)[shop] + rng.normal(size=60_000), "x": x, "shop": shop}
    model = od.fit(table, "y ~ x + C(shop)", solver="sgd")
    assert model.converged and rmse(model) < 1.001 * rmse(od.fit(table, "y ~ x | shop"))
    model.save(tmp_path / "m.json")
    assert od.load(tmp_path / "m.json").score(table).rmse == pytest.approx(rmse(model))
    with pytest.raises(od.OptionError, match="moments"):
        model.predict(table, interval="prediction")


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_divergence_names_a_stable_rate_and_saves_nothing(solver, tmp_path):
    fit = (
        "fit",
        AMES,
        RAW,
        "--solver",
        solver,
        "--no-precondition",
        "--save",
        tmp_path / "m.json",
        "--learning-rate",
    )
    result = run(*fit, 0.01)
    assert (result.code, result.out) == (3, "") and not (tmp_path / "m.json").exists()
    stable = float(result.err.partition("stable rate is about ")[2].partition(". ")[0])
    limit = ("--max-steps", 2000) if solver == "gd" else ("--epochs", 3)
    slow = run(*fit, 0.99 * stable, *limit)
    assert slow.code == 3 and "did not converge" in slow.err and "NOT converged" in slow.out
    if solver == "gd":
        assert "diverged" in run(*fit, 1.01 * stable, *limit).err


def test_lms_does_not_claim_an_optimum_that_it_only_creeps_towards():
    year = np.linspace(2000, 2020, 300)
    with pytest.warns(od.ConvergenceWarning):
        model = od.fit(
            {"year": year, "y": (year - 2010) ** 2 + np.sin(year)},
            "y ~ year + I(year^2)",
            solver=od.SGD(epochs=50),
        )
    assert not model.converged and model.details["distance"] > 0.5


def test_a_descent_that_was_cut_short_does_not_blame_rounding():
    with pytest.warns(od.ConvergenceWarning):
        model = od.fit(AMES, "Sale_Price ~ Gr_Liv_Area + Lot_Area", solver=od.GradientDescent(max_steps=2))
    assert "from the exact optimum" in " ".join(str(model).split()) and "rounding" not in str(model)
