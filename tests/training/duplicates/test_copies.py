"""Copies of a row do not vouch for each other. The truth is the table without them, or refits in NumPy."""

from unittest import mock

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from panels import reloaded
from scipy.sparse import csr_array

import ordinate as od
from ordinate.display.plots.rows import diagnosis_of
from ordinate.scan.scanner import Scanner
from ordinate.training.duplicates import census

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
LINEAR = "y ~ a + b + c"


def one_cause(n, seed=0):
    """y is a plus noise of size 1, and b and c do nothing."""
    data = pl.DataFrame(np.random.default_rng(seed).normal(size=(n, 4)), schema=list("abcy"), orient="row")
    return data.with_columns(y=pl.col("a") + pl.col("y"))


def repeated(data, counts):
    return data[np.repeat(np.arange(len(data)), counts)]


DATA, NEW = one_cause(100), one_cause(2000, 99)
COUNTS = np.random.default_rng(1).integers(1, 5, 100)
LEVELS = DATA.with_columns(g=np.arange(100) % 7, t=np.arange(100) % 4, site=np.arange(100) // 50)


def predictions(model, rows=NEW[:20], **options):
    return model.predict(rows, **options).drop("note").to_numpy()


def test_a_table_with_each_row_twice_is_not_memorised():
    """Least squares misses new rows by 1.0, and the mean by 1.4."""
    for seed in range(4):
        model = od.fit(pl.concat([one_cause(100, seed)] * 2), target="y")
        assert model.score(NEW).rmse < 1.2


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (pl.concat([DATA] * 3), {}),
        (pl.concat([DATA] * 3).with_row_index("id"), {}),
        (pl.concat([DATA.with_row_index("id")] * 3), {}),
        (DATA.with_columns(f=3), {"frequency_weights": "f"}),
    ],
)
def test_a_target_states_the_error_of_the_table_without_copies(data, options):
    model, single = od.fit(data, target="y", **options), od.fit(DATA, target="y")
    assert model.n == 300 and "on 300 rows" in str(model)
    assert any("200 of the 300 rows" in note for note in model.notes)
    assert not any("pair" in note for note in model.notes)
    for name in ("held_out_rmse", "loo_rmse"):  # quantiles interpolate, so the knots differ a little
        assert model.details[name] == pytest.approx(single.details[name], rel=0.01)
    assert_allclose(
        predictions(model, interval="prediction"), predictions(single, interval="prediction"), atol=0.03
    )


@pytest.mark.parametrize("counts", [COUNTS, [10] * 20 + [1] * 80, [100] * 5 + [1] * 95, [300] + [1] * 99])
def test_uneven_copies_are_not_memorised(counts):
    model = od.fit(repeated(DATA, counts).sample(fraction=1, shuffle=True, seed=0), target="y")
    assert model.score(NEW).rmse < 1.2 and 0.8 < model.sigma < 1.2 and model.n == sum(counts)


@pytest.mark.usefixtures("with_flags")
def test_a_true_pair_is_still_found_among_copies():
    data = one_cause(200).with_columns(y=pl.col("y") + 2 * pl.col("b") * pl.col("c"))
    assert "--auto found 1 pair: smooth(b, c, hats=7)." in od.fit(pl.concat([data] * 3), target="y").notes


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (LINEAR, {"penalty": od.Bayes()}),
        (LINEAR, {"penalty": od.Bayes(), "by": "site"}),
        (LINEAR, {"penalty": od.Bayes(), "weights": "1 + t"}),
        (LINEAR + " | g + t", {"penalty": od.Bayes()}),
        ("y ~ a + smooth(g, 7)", {"se": "HC3"}),
        ("y ~ a + smooth(g, 7)", {"cluster": "t"}),
        ("y ~ a + smooth(g, 7) + (1 | t)", {}),
        ("y ~ a + smooth(g, 7)", {"loss": od.Huber()}),
    ],
)
def test_the_evidence_and_the_errors_are_those_of_the_table_without_copies(formula, options, tmp_path):
    single = od.fit(LEVELS, formula, **options)
    model = reloaded(
        od.fit(od.Source(pl.concat([LEVELS] * 3), chunk_rows=70), formula, like=single, **options), tmp_path
    )
    for column in ("estimate", "std_error"):
        assert_allclose(model.coefficients[column], single.coefficients[column], rtol=1e-5, atol=1e-7)


def test_each_group_has_copies_of_its_own():
    data = pl.concat([LEVELS, LEVELS.filter(site=1)])
    models, single = (od.fit(each, LINEAR, penalty=od.Bayes(), by="site") for each in (data, LEVELS))
    assert_allclose(models.coefficients["std_error"], single.coefficients["std_error"], rtol=1e-6)


def left_out_errors(counts, strength):
    x, y = np.column_stack([np.ones(100), DATA["a", "b", "c"].to_numpy()]), DATA["y"].to_numpy()
    weights = (counts * (np.arange(100) != i) for i in range(100))
    fits = [np.linalg.solve(x.T * w @ x + np.diag([0, *[strength] * 3]), x.T * w @ y) for w in weights]
    return y - (x * fits).sum(axis=1)


def test_ridge_leaves_out_all_the_copies_of_a_row():
    penalty, data = od.Ridge(standardize=False), repeated(DATA, COUNTS)
    x, y = data["a", "b", "c"].to_numpy(), data["y"].to_numpy()
    for model in (
        od.fit(data, LINEAR, penalty=penalty),
        od.fit(DATA.with_columns(f=COUNTS), LINEAR, penalty=penalty, frequency_weights="f"),
        od.fit_arrays(x, y, penalty=penalty),
        od.fit_arrays(csr_array(x), y, penalty=penalty),
    ):
        errors = left_out_errors(COUNTS, model.details["ridge"])
        assert model.details["loo_rmse"] == pytest.approx(np.average(errors**2, weights=COUNTS) ** 0.5)


@pytest.mark.parametrize("options", [{"penalty": od.Lasso()}, {"auto": True}, {"conformal": True}])
def test_frequency_weights_and_repeated_rows_give_one_fit(options):
    weighted = od.fit(DATA.with_columns(f=COUNTS), LINEAR, frequency_weights="f", **options)
    asked = {"interval": "conformal"} if "conformal" in options else {}
    expected = predictions(od.fit(repeated(DATA, COUNTS), LINEAR, **options), **asked)
    assert_allclose(predictions(weighted, **asked), expected, rtol=1e-6)


@pytest.mark.parametrize("penalty", [None, od.Lasso()])
def test_folds_and_conformal_intervals_are_those_of_the_table_without_copies(penalty):
    models = (od.fit(pl.concat([DATA] * times), LINEAR, penalty=penalty, conformal=True) for times in (1, 5))
    assert_allclose(*(predictions(model, interval="conformal") for model in models), rtol=0.01, atol=0.01)


@pytest.mark.parametrize(
    "options", [{}, {"folds": 4}, {"folds": "loo"}, {"folds": "loo", "penalty": od.Bayes()}]
)
def test_evaluate_holds_copies_out_together(options):
    results = (od.evaluate(pl.concat([DATA[:30]] * times), LINEAR, **options) for times in (1, 4))
    single, copied = ((each.cv or each.test).rmse for each in results)
    assert copied == pytest.approx(single, rel=1e-6)


def test_evaluate_sees_past_an_identifier_and_finds_its_training_rows_again():
    data = pl.concat([LEVELS] * 2).with_row_index("id")
    single, copied = (od.evaluate(each, target="y").test.rmse for each in (LEVELS, data))
    assert copied == pytest.approx(single, rel=0.02)
    result = od.evaluate(data, ["y ~ a", "y ~ b + g"])
    assert diagnosis_of(result.model, result, data)._sums.totals == pytest.approx((120, 1))


def test_least_squares_counts_every_repeat():
    assert od.fit(DATA.with_columns(f=COUNTS), LINEAR, frequency_weights="f").df_resid == COUNTS.sum() - 4


def test_the_training_rows_are_known_again():
    data = repeated(DATA, COUNTS)
    assert "are not the" not in str(od.fit(data, "y ~ smooth(a)").diagnose(data))


@pytest.mark.parametrize("by", [None, "site"])
def test_update_and_merge_give_the_fit_of_all_the_rows(by, tmp_path):
    data, options = LEVELS.with_columns(f=COUNTS), {"penalty": od.Bayes(), "frequency_weights": "f", "by": by}
    early, late = data[::2], data[1::2]
    first, whole = reloaded(od.fit(early, LINEAR, **options), tmp_path), od.fit(data, LINEAR, **options)
    few = od.update(od.update(first, late[:-2]), late[-2:])
    for model in (od.update(first, late), od.merge(first, od.fit(late, LINEAR, **options)), few):
        for column in ("estimate", "std_error"):
            assert_allclose(model.coefficients[column], whole.coefficients[column], rtol=1e-6)
    assert (few["0"].n + few["1"].n if by else few.n) == COUNTS.sum()


@pytest.mark.parametrize("counts", [2, np.tile(COUNTS, 20)])
def test_more_rows_than_the_census_holds(counts, monkeypatch):
    monkeypatch.setattr(census, "MOST_ROWS", 300)
    data = repeated(NEW, counts).sample(fraction=1, shuffle=True, seed=0)
    sources = (
        (od.Source(data, chunk_rows=rows), threads) for rows, threads in ((400, 1), (400, 2), (9000, 1))
    )
    one, threaded, whole = (
        od.fit(source, "y ~ smooth(a) + b", threads=threads) for source, threads in sources
    )
    assert one.coefficients.equals(threaded.coefficients)
    assert one.std_errors["b"] == pytest.approx(whole.std_errors["b"], rel=1e-6)
    each = np.broadcast_to(counts, 2000)
    assert one.std_errors["b"] == pytest.approx(np.linalg.norm(each) / each.sum(), rel=0.06)
    assert any(note.startswith("About") for note in one.notes)


def test_a_table_without_copies_takes_no_further_pass():
    with mock.patch.object(Scanner, "each", autospec=True, side_effect=Scanner.each) as each:
        model = od.fit(DATA, LINEAR, penalty=od.Bayes())
    assert each.call_count == 1 and not any("opies" in note for note in model.notes)


def test_a_model_of_an_earlier_release_counts_every_new_row():
    old, houses = od.load("tests/model_files/v2/smooth.model.json"), pl.read_csv("examples/ames.csv")[:100]
    at_once = od.update(old, pl.concat([houses] * 2))
    assert_allclose(
        at_once.coefficients["std_error"], od.update(od.update(old, houses), houses).coefficients["std_error"]
    )


@pytest.mark.parametrize("departments", [2, 6])
def test_a_frequency_table_states_the_error_of_its_rows_written_out(departments):
    """The truth is the spread of a yes or no about its known chance."""
    rng = np.random.default_rng(0)
    department, sex = rng.integers(0, departments, 4000), rng.integers(0, 2, 4000)
    chance = np.linspace(0.1, 0.7, departments)[department]
    rows = pl.DataFrame({"d": [f"d{i}" for i in department], "s": sex, "y": 1 * (rng.random(4000) < chance)})
    table = rows.group_by("d", "s", "y", maintain_order=True).len()
    whole, chunked = (
        od.fit(od.Source(table, chunk_rows=size), target="y", frequency_weights="len").details
        for size in (99, 5)
    )
    assert whole["held_out_rmse"] == pytest.approx(np.mean(chance * (1 - chance)) ** 0.5, rel=0.05)
    assert whole["held_out_rmse"] == pytest.approx(chunked["held_out_rmse"])
    assert whole["held_out_rows"] + whole["held_out_training_rows"] == 4000
    assert whole["held_out_rows"] == pytest.approx(1000, rel=0.1)
