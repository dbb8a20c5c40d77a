"""A monotone column: the guarantee on awkward rows, the optimum against other solvers, and the refusals."""

from datetime import date
from itertools import product

import numpy as np
import polars as pl
import pytest
from helpers import estimates, run
from numpy.testing import assert_allclose
from panels import reloaded
from scipy.optimize import isotonic_regression, nnls

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
RISING, BOTH = {"x": "rising"}, {"x": "rising", "z": "falling"}


def table(n=300, seed=0):
    """The truth rises and falls in x and in z, and differently at each value of the others."""
    rng = np.random.default_rng(seed)
    x, z, v = rng.uniform(1, 5, (3, n))
    g, h, firm = rng.choice(list("abc"), n), rng.choice(list("pq"), n), rng.integers(0, 12, n)
    mean = 0.3 * x + np.sin(2 * x) * (z - 3) * 0.7 - x * (g == "b") * (h == "q") + np.cos(2 * z) + 0.1 * firm
    y = 12 + mean + rng.normal(0, 0.4, n)
    others = {"firm": [f"f{each}" for each in firm], "w": rng.integers(1, 4, n), "flag": v > 3}
    return pl.DataFrame({"y": y, "x": x, "z": z, "v": v, "g": g, "h": h, **others})


DATA = table()
GRID = np.concatenate([[1e-3, 0.1], np.linspace(0.5, 7.5, 141), [50, 1000]])


def worst_fall(model, column="x", sign=1):
    """Along the column, within the data and far beyond, for rows that are unlike any in training too."""
    rows = table(24, 1).with_columns(pl.col("x", "z", "v") * np.resize([1, 1, 0.01, 1.3, 30], 24))
    rows = rows.drop(column).join(pl.DataFrame({column: GRID}), how="cross", maintain_order="left_right")
    found = model.predict(rows)["prediction"].to_numpy().reshape(24, -1)
    with np.errstate(invalid="ignore"):
        falls = -sign * np.diff(found) / (1 + np.abs(found[:, 1:]))
    assert np.isfinite(falls).mean() > 0.95
    return np.nanmax(falls)


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("x * g * h", {}),
        ("log(x) * g * h + I(-x / 2):flag", {}),
        ("ns(x, df=5) * g", {"se": "HC1"}),
        ("x + smooth(x, z)", {}),
        ("smooth(x, z) + smooth(x, g) + smooth(v, x, df=5)", {"weights": "w"}),
        ("smooth(log(x)):smooth(z, 4)", {"penalty": od.Bayes()}),
        ("smooth(x) * g + missing(v):x", {"penalty": od.Ridge(), "family": "gamma"}),
        ("smooth(x) + smooth(x, z, df=5) | firm", {"family": "poisson"}),
        ("smooth(x) + smooth(x, z, df=5) + (1 | firm)", {"cluster": "firm"}),
        ("smooth(x) + smooth(x, z, df=5)", {"loss": od.Huber()}),
        ("smooth(x) + smooth(x, z, df=5)", {"by": "h", "conformal": True}),
        ("smooth(x) + smooth(x, z, df=5)", {"noise": "v"}),
    ],
)
def test_it_holds_through_every_term(terms, options):
    assert worst_fall(od.fit(DATA, f"y ~ {terms}")) > 1e-3
    assert worst_fall(od.fit(DATA, f"y ~ {terms}", monotone=RISING, **options)) < 1e-12


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_it_holds_for_a_target_and_after_saving_updating_and_merging(family, tmp_path):
    first, later = (table(400, seed).filter(g="a").select("y", "x", "z") for seed in (0, 2))
    model = reloaded(od.fit(first, target="y", family=family, monotone=BOTH), tmp_path)
    assert any("smooth(x, z)" in name for name in model.estimates)
    other = od.fit(later, target="y", like=model, monotone=BOTH)
    for each in model, od.update(model, later), od.merge(model, other):
        assert max(worst_fall(each), worst_fall(each, "z", -1)) < 1e-12
    with pytest.raises(od.OptionError, match="monotone columns differ: x rising, z falling against none"):
        od.merge(model, od.fit(later, target="y", like=model))


def test_it_holds_for_a_yes_or_no_with_gaps_and_an_unseen_level():
    data = DATA.select("x", "g", y=pl.col("y") > 13, z=pl.when(pl.col("v") > 1.5).then("z"))
    model = od.fit(data, target="y", monotone=RISING)
    for z, g in product([None, 1.0, 5.0], ["b", "new"]):
        rows = pl.DataFrame({"x": GRID}).with_columns(z=pl.lit(z, pl.Float64), g=pl.lit(g))
        assert np.diff(model.predict(rows)["prediction"]).min() > -1e-12


@pytest.mark.usefixtures("with_flags")
def test_a_monotone_date_gets_no_cycles():
    days = pl.date_range(date(2020, 1, 1), date(2020, 4, 29), eager=True)
    data = DATA[:120].select(day=days, y=pl.col("y") + np.arange(120) % 7 + np.arange(120) / 20)
    model = od.fit(data, "y ~ .", auto=True, monotone={"day": "rising"})
    rises = np.diff(model.predict(data)["prediction"])
    assert rises.min() > -1e-12 and rises.sum() > 3
    assert "--auto gave no calendar terms to the monotone dates: day." in model.notes


def test_steps_give_isotonic_regression():
    data = DATA.with_columns((pl.col("x") * 3).floor())
    levels = data.group_by("x").agg((pl.col("y") * pl.col("w")).sum() / pl.sum("w"), pl.sum("w")).sort("x")
    steps = " + ".join(f"I(x > {each})" for each in levels["x"][:-1])
    model = od.fit(data, f"y ~ {steps}", weights="w", monotone={"x": "falling"})
    expected = isotonic_regression(levels["y"], weights=levels["w"], increasing=False)
    assert 2 < len(expected.blocks) <= len(levels)
    assert_allclose(model.predict(levels)["prediction"], expected.x, rtol=1e-12)


def test_it_is_the_optimum_under_every_constraint_listed_in_full():
    """With few values, each is a knot. The dual of the programme is non-negative least squares."""
    data = DATA.with_columns(pl.col("x", "z").round())
    formula = "y ~ smooth(x, z) + smooth(x, g)"
    free, model = od.fit(data, formula), od.fit(data, formula, monotone=RISING)
    names = list(free.estimates)

    def row(x, z, g):
        return 1.0 * np.isin(names, [f"smooth(x, z)[{x}, {z}]", f"smooth(x, g)[{x}, {g}]"])

    rises = np.array(
        [row(x + 1, z, g) - row(x, z, g) for x, z, g in product(range(1, 5), range(1, 6), "abc")]
    )
    assert (np.abs(rises).sum(axis=1) == 4).all()
    root, theta = free._fit.solution.triangle.inverse(), estimates(free)
    system = np.vstack([(rises @ root).T, -rises @ theta])
    left = system @ nnls(system, np.eye(len(system))[-1])[0] - np.eye(len(system))[-1]
    assert_allclose(estimates(model), theta - root @ left[:-1] / left[-1], atol=1e-7)


@pytest.mark.parametrize(
    ("rest", "options"),
    [
        ("", {"frequency_weights": "w"}),
        (" | firm + g", {}),
        ("", {"family": "gamma"}),
        ("", {"loss": od.Huber()}),
    ],
)
def test_a_line_of_the_wrong_sign_is_the_fit_without_it(rest, options):
    model = od.fit(DATA, f"y ~ v + x{rest}", monotone={"x": "falling"}, **options)
    without = od.fit(DATA, f"y ~ v{rest}", **options)
    assert model.estimates["x"] == 0
    assert_allclose(model.predict(DATA)["prediction"], without.predict(DATA)["prediction"], rtol=1e-6)
    assert model.std_errors["v"] == pytest.approx(without.std_errors["v"], rel=0.02)
    assert model.std_errors["x"] > 0 and model.coefficients["p_value"].null_count() == len(model.estimates)


def test_the_residuals_of_a_pooled_fit_are_those_of_the_constrained_one():
    model = od.fit(DATA, "y ~ smooth(x) + (1 | firm)", weights="w", monotone={"x": "falling"})
    residuals = DATA["y"] - model.predict(DATA)["prediction"]
    assert model._fit.solution.residual_norm**2 == pytest.approx((DATA["w"] * residuals**2).sum())


def test_a_constraint_that_the_fit_obeys_changes_nothing():
    data = DATA.with_columns(pl.col("y") + 9 * pl.col("x") * pl.col("w").mean())
    formula = "y ~ x * g * h + z"
    free, model = od.fit(data, formula), od.fit(data, formula, monotone=RISING)
    assert model.predict(data, interval="prediction").equals(free.predict(data, interval="prediction"))


@pytest.mark.parametrize("slope", [0, 3])
def test_intervals_cover_a_monotone_truth(slope):
    rng, new, hits = np.random.default_rng(0), {"x": np.linspace(0.05, 0.95, 10)}, []
    for _ in range(25):
        x = rng.uniform(0, 1, 80)
        data = {"x": x, "y": slope * np.tanh(6 * x - 3) + rng.normal(size=80)}
        found = od.fit(data, "y ~ smooth(x)", monotone=RISING).predict(new, interval="confidence", level=0.9)
        truth = slope * np.tanh(6 * new["x"] - 3)
        hits.append((found["lower"].to_numpy() < truth) & (truth < found["upper"].to_numpy()))
        assert (found["upper"] - found["lower"]).mean() < 1.5  # eight free columns would give about 1.1
    assert np.mean(hits) > 0.86


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("z", "no term uses that column"),
        ("z | x", "it is a category"),
        ("x * z", r"in x:z, an extreme z could reverse the slope\. In its place write smooth\(x, z\)"),
        ("x + I(x^2)", r"I\(x\^2\) cannot be held"),
        ("x + offset(-x)", "may go the other way"),
        *(
            (term, r"write smooth\(x\)")
            for term in ("poly(x, 2)", "bs(x, df=4)", "I(1/x)", "I(x/z)", "sin(x)")
        ),
        *((term, r"write smooth\(x\)") for term in ("C(x)", "cut(x, 3)", "smooth(x, period=4)", "x:log(x)")),
    ],
)
def test_a_term_that_cannot_be_held_is_refused(terms, message):
    with pytest.raises(od.OptionError, match=message):
        od.fit(DATA, f"y ~ {terms}", monotone=RISING)


@pytest.mark.parametrize("given", ["x", ["x"], {"x": "up"}, {"x": 1}, {"x": None}, {"g": "rising"}])
def test_a_bad_option_is_refused(given):
    with pytest.raises(od.OptionError, match="rising"):
        od.fit(DATA, "y ~ x + g", monotone=given)


def test_a_pair_beside_a_bounded_smooth_is_refused():
    with pytest.raises(od.OptionError, match=r"smooth\(x, z\) uses 'x' too.* monotone=\{'x': 'rising'\}"):
        od.fit(DATA, "y ~ smooth(x) + smooth(x, z)", bounds={"smooth(x)": (0, None)})


def test_the_flags(tmp_path):
    DATA.write_csv(path := tmp_path / "data.csv")
    flags = "y ~ x + z + v", "--falling", "x,v", "--rising", "z"
    assert "kept rising in z, and falling in x and v" in " ".join(run("fit", path, *flags).out.split())
    assert run("evaluate", path, *flags, "--save", tmp_path / "m.json").code == 0
    assert od.load(tmp_path / "m.json").estimates["x"] == 0
    assert "both --rising and --falling" in run("fit", path, *flags, "--rising", "x").err
