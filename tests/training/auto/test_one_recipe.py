"""`--auto` has the same terms under every option that can take them, and a formula can spell them."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, estimates
from numpy.testing import assert_allclose
from panels import reloaded

import ordinate as od
from ordinate import limits

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


def table(n=500, seed=0):
    rng = np.random.default_rng(seed)
    (a, b, c), g = rng.uniform(-1, 1, (3, n)), rng.choice(list("pqr"), n)
    y = np.sin(3 * c) + c + 2 * a * b + (g == "p") + rng.normal(0, 0.2, n)
    return pl.DataFrame({"y": y, "a": a, "b": b, "c": c, "g": g})


DATA, NEW = table(), table(2000, seed=1)
AMES = pl.read_csv(ROOT / "examples" / "ames.csv")


def auto(data=DATA, formula="y ~ .", **options):
    return od.fit(data, formula, auto=True, **options)


@pytest.fixture(scope="module")
def usual():
    return auto()


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": od.Ridge()},
        {"penalty": od.Lasso(folds=3)},
        {"penalty": od.Bayes()},
        {"loss": od.Huber()},
        {"loss": od.Huber(), "penalty": od.Ridge()},
        {"solver": od.GradientDescent()},
        {"bounds": {"g[p]": (None, 0.7)}},
    ],
    ids=str,
)
def test_every_option_has_the_same_terms_and_predicts_near_the_noise(usual, options):
    model = auto(**options)
    assert list(model.estimates) == list(usual.estimates) and "smooth(a, b)[1, 1]" in model.estimates
    assert model.converged and model.score(NEW).rmse < 0.22


def test_a_descent_reaches_the_exact_fit(usual):
    assert_allclose(estimates(auto(solver=od.GradientDescent())), estimates(usual), atol=1e-6)


def test_huber_finds_the_pair_among_wild_rows():
    wild = DATA.with_columns(y=DATA["y"] + 500.0 * (np.arange(len(DATA)) % 20 == 0))
    assert auto(wild, loss=od.Huber()).score(NEW).rmse < 0.3


@pytest.mark.usefixtures("with_flags")
def test_a_bounded_column_is_one_line_in_no_pair_and_is_named():
    model = auto(bounds={"a": (0.5, None)})
    assert [name for name in model.estimates if "a" in name] == ["a"] and model.estimates["a"] == 0.5
    assert "--auto gave no curve or pair to the columns with bounds: a." in model.notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": od.SGD()}, "cannot tie neighbouring hats"),
        ({"penalty": od.MinNorm()}, "cannot tie neighbouring hats"),
        ({"bounds": {"smooth(c)": (0, None)}}, "--rising or --falling"),
    ],
)
@pytest.mark.usefixtures("with_flags")
def test_what_cannot_take_hats_is_refused_and_takes_a_cubic_smooth(options, message):
    with pytest.raises(od.OptionError, match=message):
        auto(**options)
    assert od.fit(DATA, "y ~ smooth(c)", **options).score(NEW).r_squared > 0.5


def test_too_many_terms_stay_straight_and_a_note_says_so(monkeypatch):
    monkeypatch.setattr(limits, "AUTO_TERMS", 3)
    model = auto()
    assert len(model.estimates) == 7 and any("no curve or pair to over 3" in note for note in model.notes)


def test_a_ridge_on_hats_is_the_ridge_of_their_waves():
    """The penalty of docs/method.md, solved by NumPy from the rows."""
    knots, x = np.arange(6.0), np.tile(np.arange(6.0), 5)
    y, k = np.sin(x) + np.random.default_rng(0).normal(0, 0.3, 30), np.arange(1, 6)
    smooth, rough = np.hypot(2, k) ** -4, np.hypot(8, k) ** -2
    sizes = np.sqrt(3 * smooth / smooth.sum() + 0.3 * rough / rough.sum())
    basis = np.column_stack(
        [
            (knots - 2.5) / knots.std() + 1e-7**0.5,
            2**0.5 * np.cos(np.outer(knots + 0.5, k) * np.pi / 6) * sizes,
        ]
    )
    rows = np.column_stack([np.ones(30), basis[x.astype(int)]])
    inverse = np.linalg.inv(rows.T @ rows + np.diag([0, *[3.0] * 6]))
    model = od.fit({"x": x, "y": y}, "y ~ smooth(x, hats=6)", penalty=od.Ridge(3))
    assert_allclose(estimates(model)[1:], basis @ (inverse @ rows.T @ y)[1:], atol=1e-8)
    assert model.df_model == pytest.approx(np.trace(inverse @ rows.T @ rows))


@pytest.mark.parametrize("penalty", [od.Ridge(2), od.Lasso(2)], ids=str)
def test_a_saved_model_keeps_its_ties_in_an_update(penalty, tmp_path):
    first = auto(DATA[:300], penalty=penalty)
    updated, whole = od.update(reloaded(first, tmp_path), DATA[300:]), auto(penalty=penalty, like=first)
    assert_allclose(estimates(updated), estimates(whole), atol=1e-7)


def test_rows_held_in_memory_get_the_same_ties(monkeypatch):
    narrow = od.fit(DATA[:20], formula := "y ~ smooth(a, b, hats=9) + smooth(c, hats=9)", penalty=od.Ridge())
    monkeypatch.setattr("ordinate.training.gathering.main_pass._WIDE_AT_LEAST", 1)
    wide = od.fit(DATA[:20], formula, penalty=od.Ridge())
    assert wide._fit.moments is None
    assert_allclose(estimates(wide), estimates(narrow), atol=1e-7)
    assert_allclose(*(list(each.std_errors.values()) for each in (wide, narrow)), rtol=1e-5)


def shop(n=700):
    """Hours over two years, with gaps, a pile of zeros, an awkward name and a category of 320 levels."""
    rng = np.random.default_rng(0)
    hours, price = rng.integers(0, 24 * 730, n), np.maximum(rng.normal(size=n), 0)
    flag, code = rng.integers(0, 2, n), np.arange(n) % 320
    y = np.sin(hours * np.pi / 12) * (1 + 2 * flag) + price + rng.normal(0, 0.3, n)
    times = [
        None if i % 50 == 0 else datetime(2021, 1, 1) + timedelta(hours=int(h)) for i, h in enumerate(hours)
    ]
    price[::9] = np.nan
    columns = {"y": y, "t": times, "net price": price, "flag": flag, "the shop": [f"s{k}" for k in code]}
    return pl.DataFrame(columns, nan_to_null=True)


@pytest.mark.parametrize(
    ("data", "formula", "spelled"),
    [
        (
            AMES[:600],
            "log(Sale_Price) ~ Gr_Liv_Area + Year_Built + Overall_Cond",
            "smooth(Year_Built, hats=16)",
        ),
        (shop().drop("the shop"), "y ~ .", "smooth(hour(t), flag, hats=c(7, 2))"),
        (
            shop()[:300].select("y", day=pl.col("t").dt.strftime("%Y%m%d").cast(int)),
            "y ~ .",
            "smooth(day, hats=12)",
        ),
        (DATA, "y ~ smooth(a, 5) + smooth(b, period=2) + offset(c) | g", "period=c(0, 2), hats=7)"),
    ],
    ids=["ames", "dates and gaps", "packed dates", "written smooths"],
)
def test_the_printed_terms_are_a_formula_for_the_same_model(data, formula, spelled):
    chosen = auto(data, formula, penalty=od.Ridge(1))
    again = od.fit(data, chosen.chosen_formula, penalty=od.Ridge(1), missing="impute")
    assert spelled in chosen.chosen_formula and spelled in str(chosen)
    assert_allclose(again.predict(data)["prediction"], chosen.predict(data)["prediction"], atol=1e-8)
    assert {name.replace("(a, 5)", "(a)") for name in chosen.estimates} == set(again.estimates)


def test_a_pooled_category_is_spelled_and_the_formula_needs_no_penalty(tmp_path):
    chosen = reloaded(auto(data := shop()), tmp_path)
    assert (
        "+ missing(`net price`) +" in chosen.chosen_formula and "+ (1 | `the shop`)" in chosen.chosen_formula
    )
    again = reloaded(od.fit(data, chosen.chosen_formula, missing="impute"), tmp_path)
    assert set(chosen.estimates) - set(again.estimates) == {"C(weekday(t))[1]"}  # the reference level
    assert again.sigma == pytest.approx(chosen.sigma, rel=0.05)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("smooth(a, 5, hats=6)", "either df or hats"),
        ("smooth(a, b, df=5, hats=6)", "either df or hats"),
        ("smooth(a, hats=1)", "hats must be a whole number, 2 or more"),
        ("smooth(a) + smooth(a, hats=6)", r"Two terms would be named smooth\(a\)"),
    ],
)
def test_misused_hats_are_refused(terms, message):
    with pytest.raises(od.FormulaError, match=message):
        od.fit(DATA, f"y ~ {terms}")
