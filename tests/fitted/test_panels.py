"""Several absorbed categories, against regressions on dummies in NumPy and against pyfixest."""

import sqlite3
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import ordinate as od
from ordinate import limits
from ordinate.kernels.rows import Sparse
from ordinate.moments.absorbed import level_equations, levels, sweep

PARTS = [
    "worker + year",
    "year + firm + worker",
    "worker + region:year",
    "worker + year + age",
    "C(worker) + region + firm^half",
    "region:year",
]
# From pyfixest 0.60: feols("y ~ x + z | worker + shop + year", fixef_rm="none") to 1e-13. It was
# given copies of the cluster columns, since by their own names it mistakes which categories are nested.
PYFIXEST = {
    "iid": [0.13806996782508293, 0.1054355390913385],
    "HC1": [0.15950115627206976, 0.10050661917207937],
    "{'CRV1': 'worker'}": [0.1603311066519327, 0.09527718991092092],
    "{'CRV1': 'team'}": [0.18402852503307543, 0.10391104074159883],
    "{'CRV1': 'age'}": [0.20697060853611535, 0.09509875455461383],
    "{'CRV1': 'worker+shop'}": [0.14777914023536273, 0.10027492498181868],
}


def panel(count=400, seed=0):
    """Workers never leave their region, and so fall into three sets with their firms."""
    rng = np.random.default_rng(seed)
    worker, year = rng.integers(count // 5, size=count), rng.integers(6, size=count)
    firm = 3 * rng.integers(5, size=count) + worker % 3
    x, z = rng.standard_normal((2, count)) + np.array([np.sin(worker), np.cos(firm + year)])
    y = x - 2 * z + np.sin(3 * worker) + firm / 5 + year + rng.standard_normal(count) * (1 + abs(x))
    columns = {"y": y, "x": x, "z": z, "w": rng.uniform(0.2, 3, count), "worker": worker, "year": year}
    columns |= {"firm": [f"f:{f}" for f in firm], "region": worker % 3, "age": year + worker % 7}
    return pl.DataFrame(columns | {"half": year // 3, "shop": rng.integers(25, size=count)})


def dummies(data, part):
    blocks = []
    for category in part.replace("C(worker)", "worker").replace("^", ":").split(" + "):
        codes = data.select(pl.struct(category.split(":")).rank("dense")).to_series().to_numpy()
        blocks.append(codes[:, None] == np.unique(codes))
    return np.column_stack([data["x"], data["z"], *blocks])


def by_dummies(data, part, weights=None):
    roots = np.sqrt(data[weights].to_numpy()) if weights else np.ones(len(data))
    x, y = dummies(data, part) * roots[:, None], data["y"].to_numpy() * roots
    inverse = np.linalg.pinv(x, 1e-10)
    residuals, df = y - x @ inverse @ y, len(y) - np.linalg.matrix_rank(x)
    within = y - x[:, 2:] @ np.linalg.pinv(x[:, 2:], 1e-10) @ y
    return {
        "estimates": (inverse @ y)[:2],
        "errors": np.linalg.norm(inverse[:2], axis=1) * np.linalg.norm(residuals) / df**0.5,
        "df": df,
        "fitted": (y - residuals) / roots,
        "leverage": np.diag(x @ inverse),
        "within": 1 - residuals @ residuals / (within @ within),
    }


@pytest.fixture(params=["direct", "iterated"])
def solver(request, monkeypatch):
    if request.param == "iterated":
        monkeypatch.setattr(limits, "DENSE_LEVELS", 0)
    return request.param


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("part", PARTS)
def test_matches_dummies(part, weights, solver):
    data = panel()
    model, expected = od.fit(data, f"y ~ x + z | {part}", weights=weights), by_dummies(data, part, weights)
    assert_allclose(model.coefficients["estimate"], expected["estimates"], rtol=1e-11)
    assert_allclose(model.predict(data)["prediction"], expected["fitted"], atol=1e-9)
    assert model.details["within_r_squared"] == pytest.approx(expected["within"], rel=1e-11)
    assert model.converged
    assert model.digits >= 12
    if solver == "iterated" and "age" in part:  # no two of age, year and worker show that they are tied
        assert model.df_resid == expected["df"] - 1
    else:
        assert model.df_resid == expected["df"]
        assert_allclose(model.coefficients["std_error"], expected["errors"], rtol=1e-10)


@pytest.mark.parametrize(
    ("options", "vcov"),
    [
        ({}, "iid"),
        ({"se": "HC1"}, "HC1"),
        ({"cluster": "worker"}, {"CRV1": "worker"}),
        ({"cluster": "team", "weights": "w"}, {"CRV1": "team"}),
        ({"cluster": "age"}, {"CRV1": "age"}),
        ({"cluster": ["worker", "shop"]}, {"CRV1": "worker+shop"}),
    ],
)
def test_errors_match_pyfixest(options, vcov, solver):
    data = panel().with_columns(team=pl.col("worker") // 2)
    model = od.fit(data, "y ~ x + z | worker + shop + year", **options)
    assert_allclose(model.coefficients["std_error"], PYFIXEST[str(vcov)], rtol=1e-8)


def test_columns_that_the_levels_explain_are_aliased(solver):
    ring = np.arange(6000)
    rng = np.random.default_rng(1)
    data = pl.DataFrame({"worker": ring // 3, "firm": ring % 1001, "x": rng.standard_normal(6000)})
    effects = pl.col("worker").sin() + pl.col("firm") / 7
    data = data.with_columns(
        a=effects + 1e6, b=effects + 2 * pl.col("x"), y=effects + rng.standard_normal(6000)
    )
    data = data.with_columns(faint=effects + 1e-5 * rng.standard_normal(6000))
    model = od.fit(data, "y ~ a + x + b + faint | worker + firm")
    assert model.aliased == {
        "a": "a constant for each worker and firm",
        "b": "2·x + a constant for each worker and firm",
    }


def test_a_far_offset_costs_no_digits(solver):
    data = panel().with_columns((pl.col("x") * 64).round() / 64)
    near, far = (
        od.fit(data.with_columns(pl.col("x") + offset), "y ~ x + z | worker + firm + year", weights="w")
        for offset in (0, 2**26)
    )
    assert_allclose(far.coefficients["estimate"], near.coefficients["estimate"], rtol=1e-12)


@pytest.mark.parametrize("weights", [None, "w", "count"])
def test_bands_match_dummies_and_threads_change_no_bit(weights, solver, monkeypatch):
    monkeypatch.setattr(level_equations, "_BAND_ENTRIES", 50)
    monkeypatch.setattr(level_equations, "_ENTRIES_PER_LEVEL", 1)
    monkeypatch.setattr(levels, "_PART", 16)
    data, part = panel().with_columns(count=(pl.col("w") * 3).ceil()), "worker + firm + year"
    one, three = (od.fit(data, f"y ~ x + z | {part}", weights=weights, threads=n) for n in (1, 3))
    assert one.coefficients.equals(three.coefficients)
    assert one.predict(data).equals(three.predict(data))
    assert_allclose(three.coefficients["estimate"], by_dummies(data, part, weights)["estimates"], rtol=1e-11)


@pytest.mark.parametrize("scale", [1, 2**20, 0.1])
def test_links_times_effects_keep_twice_the_precision(scale):
    rng = np.random.default_rng(0)
    values = rng.integers(1, 1600, size=(20, 10)) * float(scale)
    links = Sparse(np.arange(21) * 10, np.tile(np.arange(10), 20), values.ravel(), 10)
    effects = sweep._rounded(rng.standard_normal((10, 1)) * 10.0 ** -np.arange(10)[:, None], 76)
    found = sweep._product(links, effects)
    for row, hi, lo in zip(values, found.hi[:, 0], found.lo[:, 0]):
        exact = sum(Fraction(a) * Fraction(b) for a, b in zip(row, effects[:, 0]))
        assert abs(Fraction(hi) + Fraction(lo) - exact) < 2.0**-100 * (row @ np.abs(effects[:, 0]))


def test_an_unconverged_iteration_says_so(monkeypatch):
    monkeypatch.setattr(limits, "DENSE_LEVELS", 0)
    monkeypatch.setattr(limits, "LEVEL_STEPS", 0)
    with pytest.warns(od.ConvergenceWarning, match="absorbed effects did not converge"):
        model = od.fit(panel(), "y ~ x | worker + firm")
    assert not model.converged
    assert model.digits is None
    assert not model.aliased


@pytest.mark.parametrize("part", ["year + firm + worker", "worker + region:year", "firm:half + shop"])
def test_saved_updated_merged_and_grouped(part, tmp_path, solver):
    data, formula = panel(), f"y ~ x + z | {part}"
    whole = od.fit(data, formula, weights="w")
    first, second = (od.fit(rows, formula, weights="w") for rows in (data[:250], data[250:]))
    first.save(tmp_path / "first.json")
    loaded = od.load(tmp_path / "first.json")
    both = pl.concat([data.with_columns(g=pl.lit("a")), panel(seed=1).with_columns(g=pl.lit("b"))])
    grouped = od.update(od.fit(both[::2], formula, weights="w", by="g"), both[1::2])["a"]
    for model in (od.update(loaded, data[250:]), od.merge(loaded, second), grouped):
        assert_allclose(model.coefficients[:, 1:3], whole.coefficients[:, 1:3], rtol=1e-10)
        assert_allclose(model.effects["effect"], whole.effects["effect"], atol=1e-8)
        assert model.notes == whole.notes
    with pytest.raises(od.OptionError, match="Forgetting"):
        od.update(first, data[250:], forget=0.9)


def test_sql_and_explanations_give_the_predictions(tmp_path):
    data = panel()
    model = od.fit(data, "y ~ x + z | worker + firm:half + year")
    model.save(tmp_path / "slim.json", slim=True)
    expected = model.predict(data)["prediction"]
    parts = od.load(tmp_path / "slim.json").explain(data)
    assert_allclose(
        parts.select("baseline", "x", "z", "worker", "firm:half", "year").sum_horizontal(), expected
    )
    assert set(model.importance()["term"]) == {"x", "z", "worker", "firm:half", "year"}
    database = sqlite3.connect(":memory:")
    database.execute(f"CREATE TABLE t ({', '.join(data.columns)})")
    database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * data.width)})", data.rows())
    found = database.execute(model.to_sql("t", dialect="sqlite")).fetchall()
    database.close()
    assert_allclose(np.ravel(found), expected, atol=1e-12)


def test_rows_that_join_unconnected_levels_get_a_note(solver):
    model = od.fit(panel(), "y ~ x | worker + firm")
    with pytest.warns(od.OrdinateWarning, match="do not connect"):
        notes = model.predict({"x": [0.0] * 3, "worker": [3] * 3, "firm": ["f:0", "f:1", "new"]})["note"]
    assert notes[0] is None
    assert "do not connect" in notes[1]
    assert notes[2] == "unseen level of firm: new"


def test_what_needs_leverages_is_that_of_dummies():
    data = panel().filter(pl.len().over("worker") > 1)
    absorbed, spelled = "y ~ x + z | worker + shop + year", "y ~ x + z + C(shop) + C(year) | worker"
    model, plain = od.fit(data, absorbed), od.fit(data, spelled)
    assert_allclose(model.influence(data)["leverage"], by_dummies(data, "worker + shop + year")["leverage"])
    for ask in (
        lambda m: m.predict(data, interval="prediction")["upper"],
        lambda m: m.means(data, "year")[:, 1:3],
        lambda m: m.slopes(data, "year")[:, 2:4],
    ):
        assert_allclose(ask(model), ask(plain), rtol=1e-9)
    for options in ({"se": "HC3"}, {"se": "HC0"}, {"se": "HAC"}):
        a, b = (od.fit(data, formula, **options).coefficients[:2, 1:3] for formula in (absorbed, spelled))
        assert_allclose(a, b, rtol=1e-9)
    ridge = od.fit(data[:60], "y ~ x + z | half + region", penalty=od.Ridge(standardize=False))
    x, y = dummies(data[:60], "half + region"), data["y"][:60].to_numpy()
    hat = x @ np.linalg.pinv(x.T @ x + np.diag([ridge.details["ridge"]] * 2 + [0] * 5), 1e-12) @ x.T
    assert ridge.details["loo_rmse"] == pytest.approx(
        np.sqrt(np.mean(((y - hat @ y) / (1 - hat.diagonal())) ** 2))
    )


def test_past_the_limit_leverages_are_refused_or_null(monkeypatch):
    monkeypatch.setattr(limits, "DENSE_LEVELS", 0)
    data, formula = panel(), "y ~ x | worker + year"
    for options in ({"se": "HC3"}, {"penalty": od.Ridge()}):
        with pytest.raises(od.LimitError, match="leverage"):
            od.fit(data, formula, **options)
    model = od.fit(data, formula)
    with pytest.warns(od.OrdinateWarning, match="no interval: the absorbed categories"):
        assert model.predict(data, interval="prediction")["upper"].is_null().all()
    influence = model.influence(data)
    assert influence["leverage"].is_null().all()
    assert "besides the largest" in influence["note"][0]


@pytest.mark.parametrize("weights", [None, "w"])
def test_singletons_are_counted(weights):
    data = panel()
    count = len(data.filter(pl.len().over("worker") == 1))
    assert count > 1
    model = od.fit(data, "y ~ x | year + worker", weights=weights)
    assert f"were kept: {count} levels of worker." in model.notes[0]


def test_a_likely_instrument_gets_a_note():
    data = panel().with_columns(distance=pl.col("shop") / 4)
    assert "write y ~ 1 | x ~ half" in od.fit(data, "y ~ x | half").notes[0]
    assert "with fractions" in od.fit(data, "y ~ x | distance").notes[0]
    assert not od.fit(data, "y ~ x | C(half) + shop").notes


@pytest.mark.parametrize("part", ["worker + firm + year", "worker + firm + year + age"])
def test_a_thin_panel_converges(part):
    row, rng = np.arange(120_000), np.random.default_rng(2)
    data = pl.DataFrame(
        {"worker": row // 10, "firm": row % 4347, "year": row % 10, "age": row % 10 + row // 10 % 40}
    )
    effects = pl.col("worker").sin() + pl.col("firm") / 7 + pl.col("year") ** 2
    data = data.with_columns(x=effects / 9 + rng.standard_normal(len(row)))
    model = od.fit(data.with_columns(y=3 * pl.col("x") - effects), f"y ~ x | {part}")
    assert model.converged
    assert model.estimates["x"] == pytest.approx(3, rel=1e-12)
    assert model.sigma == 0
