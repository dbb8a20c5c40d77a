"""`smooth(a, b, c, …)`, and when `--auto` adds it, against known truths."""

import re

import numpy as np
import polars as pl
import pytest
from panels import reloaded

import ordinate as od
from ordinate.design.bases.bumps import bumps_of
from ordinate.training.auto import metric

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

FORMULA, NOISE = "y ~ g + smooth(a, b, c, g, df=120)", 0.2


def rows(n, seed, truth="three"):
    rng = np.random.default_rng(seed)
    a, b, c, d = rng.uniform(-1, 1, (4, n))
    g = rng.choice(["p", "q"], n)
    mean = {"three": 5 * a * b * c, "pair": 2 * a * b + c, "lines": a - b}[truth] + (g == "q")
    columns = {"a": a, "b": b, "c": c, "d": d, "g": g, "y": mean + NOISE * rng.normal(size=n)}
    return pl.DataFrame(columns), mean


DATA, (NEW, MEAN) = rows(600, 0)[0], rows(1000, 1)


def miss(model):
    return float(np.sqrt(np.mean((model.predict(NEW)["prediction"].to_numpy() - MEAN) ** 2)))


def joints(model):
    return [term for term in model.importance()["term"] if re.match(r"smooth\(\w+, \w+, \w+[,)]", term)]


@pytest.fixture(scope="module")
def written():
    return od.fit(DATA, FORMULA)


@pytest.fixture(scope="module")
def chosen():
    return od.fit(DATA, "y ~ .", auto=True)


def test_it_finds_what_no_pair_can(written, chosen):
    assert max(miss(written), miss(chosen)) < 1.25 * NOISE
    assert len(joints(chosen)) == 1 and any(note.startswith("The fit lets") for note in chosen.notes)
    for order in 1, 2:
        lesser = od.fit(DATA, "y ~ .", auto=True, order=order)
        assert miss(lesser) > 4 * NOISE and not joints(lesser)


def test_order_is_the_most_columns_in_a_term():
    data = rows(400, 0, "pair")[0]
    terms = [od.fit(data, "y ~ .", auto=True, order=k).importance()["term"].to_list() for k in (1, 2)]
    assert not any("," in term for term in terms[0]) and any("," in term for term in terms[1])
    with pytest.raises(od.OptionError, match="auto=True or target="):
        od.fit(data, "y ~ a", order=2)


@pytest.mark.parametrize("truth", ["pair", "lines"])
def test_it_is_not_added_where_nothing_is_to_gain(truth):
    assert [joints(od.fit(rows(300, seed, truth)[0], "y ~ .", auto=True)) for seed in range(4)] == [[]] * 4


def test_mere_noise_is_not_chased():
    tables = (dict(zip("abcdefy", np.random.default_rng(seed).normal(size=(7, 200)))) for seed in range(10))
    found = [od.fit(table, "y ~ smooth(a, b, c, d, e, f, df=40)").anova()["p_value"][0] for table in tables]
    assert sum(p < 0.05 for p in found) <= 1


def test_a_written_term_chases_no_noise_beside_auto():
    tables = [dict(zip("abcdefy", np.random.default_rng(seed).normal(size=(7, 200)))) for seed in range(4)]
    for table in tables:
        model = od.fit(table, "y ~ smooth(a, b, c, d, e, f, df=40)", auto=True)
        assert model.sigma == pytest.approx(table["y"].std(ddof=1), rel=0.03)


def test_intervals_cover(chosen):
    found = chosen.predict(NEW, interval="prediction", level=0.9)
    assert NEW["y"].is_between(found["lower"], found["upper"]).mean() == pytest.approx(0.9, abs=0.04)


def test_no_centre_is_a_row_even_on_a_lattice():
    grid = np.stack(np.meshgrid(*[np.arange(5.0)] * 3)).reshape(3, -1)
    data = dict(zip("abc", np.tile(grid, 2))) | {"y": np.tile(grid.prod(axis=0), 2) + np.arange(250) % 3}
    design = od.fit(data, "y ~ smooth(a, b, c)")._fit.design
    bumps = bumps_of(design.state_of(design.joints[0]))
    assert np.abs(bumps.points(list(grid))[:, None] - bumps.centres).max(axis=2).min() > 1e-3


def test_it_streams_saves_updates_and_explains(written, tmp_path):
    expected, loaded = written.predict(NEW)["prediction"].to_numpy(), reloaded(written, tmp_path)
    assert np.array_equal(loaded.predict(NEW)["prediction"], expected)
    streamed = od.fit(od.Source(DATA, chunk_rows=170), FORMULA)
    assert streamed.predict(NEW)["prediction"].to_numpy() == pytest.approx(expected, abs=1e-6)
    more = rows(500, 2)[0]
    updated, whole = od.update(loaded, more), od.fit(pl.concat([DATA, more]), FORMULA, like=written)
    assert miss(updated) == pytest.approx(miss(whole), rel=1e-5) and miss(updated) < miss(written)
    parts = written.explain(NEW[:5]).select(pl.selectors.numeric().exclude("prediction"))
    assert parts.sum_horizontal().to_numpy() == pytest.approx(expected[:5])


def test_a_slope_is_that_of_the_predictions(written):
    def mean(step):
        return written.predict(NEW.with_columns(pl.col("a") + step))["prediction"].mean()

    assert written.slopes(NEW, "a")["estimate"][0] == pytest.approx(
        (mean(1e-7) - mean(-1e-7)) / 2e-7, abs=1e-5
    )


@pytest.mark.parametrize(
    ("ending", "options"),
    [
        ("", {"weights": "w", "se": "HC1"}),
        (" | shop", {"cluster": "shop"}),
        (" + (1 | shop)", {}),
        ("", {"loss": od.Huber()}),
        ("", {"penalty": od.Ridge()}),
    ],
)
def test_beside_other_options(ending, options):
    def more(data):
        return data.with_columns(w=1 + pl.col("d") ** 2, shop=pl.int_range(pl.len()) % 12)

    model = od.fit(more(DATA), FORMULA + ending, **options)
    assert np.sqrt(np.mean((model.predict(more(NEW))["prediction"].to_numpy() - MEAN) ** 2)) < 1.5 * NOISE


def test_groups_and_a_family():
    counts = DATA.with_columns(y=np.random.default_rng(0).poisson(20 * np.exp(rows(600, 0)[1] / 2)))
    models = od.fit(counts, "y ~ smooth(a, b, c, df=80)", family="poisson", by="g")
    assert np.std(np.log(models.predict(NEW)["prediction"].to_numpy()) - MEAN / 2) < 0.2


def test_gaps_wild_values_and_new_levels(chosen):
    odd = {"a": [None, 1e300, 0.0], "b": [0.5] * 3, "c": [0.5] * 3, "d": [0.0] * 3, "g": ["p", "p", "new"]}
    found = chosen.predict(odd)
    assert found["prediction"].abs().max() < DATA["y"].abs().max() and found["note"][1:].null_count() == 0


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        ("y ~ smooth(a, b, g)", "Add \\+ g"),
        ("y ~ smooth(a, b, c):g", "Put them all inside it"),
        ("y ~ smooth(a, b, C(c))", "write the column by itself"),
        ("y ~ smooth(a, b, a)", "different columns"),
        ("y ~ smooth(a, b, c, period=2)", "cannot take 'period'"),
    ],
)
def test_misuse(formula, said):
    with pytest.raises(od.FormulaError, match=said):
        od.fit(DATA, formula)


def test_a_damaged_state_is_refused(written):
    design = written._fit.design
    call, state = design.joints[0], design.state_of(design.joints[0])
    assert call.accepts(state) and not any(call.accepts(state[:end]) for end in (0, 1, 40, -1))


def test_the_gradient_of_the_metric():
    from scipy.optimize import approx_fprime

    rng = np.random.default_rng(0)
    at, others = rng.normal(0, 0.5, 14), (np.zeros(14), rng.normal(size=(2, 20, 3)), rng.normal(size=(2, 20)))
    expected = approx_fprime(at, lambda each: metric._loss(each, *others)[0])
    assert metric._loss(at, *others)[1] == pytest.approx(expected, abs=1e-4)
