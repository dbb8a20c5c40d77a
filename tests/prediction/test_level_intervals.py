"""Robust intervals of predictions with an absorbed category, against dummies and in simulation."""

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from helpers import AMES, ROOT, errors
from panels import dummies, panel, reloaded, ridge
from scipy import stats

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
DATA = panel()


def half_widths(model, rows, interval="confidence"):
    found = model.predict(rows, interval=interval)
    return (found["upper"] - found["prediction"]).to_numpy()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        *(({"se": kind}, {"cov_type": kind}) for kind in ("HC0", "HC1", "HC2", "HC3")),
        ({"lags": 3}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}),
        ({"lags": 60}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 60}}),
        ({"cluster": "firm"}, {"cov_type": "cluster", "cov_kwds": {"groups": DATA["firm"].to_numpy()}}),
    ],
)
@pytest.mark.parametrize("terms", ["a + b", "1"])
def test_they_equal_those_of_dummies_in_statsmodels(ours, theirs, terms, tmp_path):
    peer = smf.wls(f"y ~ {terms} + shop", DATA.to_pandas(), weights=DATA["w"].to_numpy()).fit(**theirs)
    source = od.Source(DATA, chunk_rows=47)
    model = reloaded(od.fit(source, f"y ~ {terms} | shop", weights="w", **ours), tmp_path)
    t = stats.t.ppf(0.975, 24 if "cluster" in ours else model.df_resid)
    expected = peer.get_prediction(DATA.to_pandas()).se_mean
    assert half_widths(model, DATA) == pytest.approx(t * expected, rel=1e-8)
    noise = model.sigma**2 / DATA["w"].to_numpy()
    assert half_widths(model, DATA, "prediction") == pytest.approx(t * np.sqrt(expected**2 + noise), rel=1e-8)


@pytest.mark.parametrize("options", [{"se": "HC3"}, {"cluster": "firm"}])
def test_frequency_weights_and_groups(options):
    repeated = DATA[np.repeat(np.arange(300), DATA["count"])]
    model = od.fit(DATA, "y ~ a | shop", frequency_weights="count", by="fold", **options)
    rows = DATA.filter(fold=1)
    alone = od.fit(repeated.filter(fold=1), "y ~ a | shop", **options)
    assert half_widths(model, rows) == pytest.approx(half_widths(alone, rows), rel=1e-8, nan_ok=True)


def test_with_a_ridge_penalty():
    x, y = np.hstack([DATA.select("a", "b").to_numpy(), dummies(DATA["shop"])]), DATA["y"].to_numpy()
    theta, inverse, _ = ridge(x, y, np.ones(300), np.append([50.0, 50.0], np.zeros(12)))
    expected = np.linalg.norm(x @ inverse @ (x.T * (y - x @ theta)), axis=1)
    model = od.fit(DATA, "y ~ a + b | shop", penalty=od.Ridge(50, standardize=False), se="HC0")
    assert half_widths(model, DATA) == pytest.approx(stats.t.ppf(0.975, model.df_resid) * expected, rel=1e-7)


@pytest.mark.parametrize("options", [{"cluster": "firm"}, {"cluster": ["firm", "fold"]}, {"se": "HC1"}])
def test_a_level_within_one_cluster_gets_none_and_a_note(options, tmp_path):
    lone = pl.int_range(300) == 0 if "se" in options else pl.col("firm") == DATA["firm"][0]
    data = DATA.with_columns(shop=pl.when(lone).then(pl.lit("lone")).otherwise("shop"))
    found = reloaded(od.fit(data, "y ~ a | shop", **options), tmp_path).predict(data, interval="prediction")
    assert found["prediction"].is_not_null().all()
    assert found["lower"].is_null().equals(data["shop"] == "lone", check_names=False)
    assert "this level of shop lies within one" in found["note"][0]


def test_clustering_by_the_absorbed_column_gives_none():
    found = od.fit(DATA, "y ~ a | shop", cluster="shop").predict(DATA, interval="confidence")
    assert found["upper"].is_null().all() and found["note"].str.contains("within one cluster").all()


def test_a_file_of_format_1_gives_none():
    """Saved by the first release: log(Sale_Price) ~ log(Gr_Liv_Area) | Bldg_Type, with HC1 errors."""
    model = od.load(ROOT / "tests" / "model_files" / "v1-absorbed-robust.json")
    found = model.predict(pl.read_csv(AMES).head(3), interval="confidence")
    assert found["prediction"].is_not_null().all() and found["upper"].is_null().all()
    assert "holds no robust errors for the levels of Bldg_Type" in found["note"][0]


@pytest.mark.parametrize("options", [{"se": "HC1"}, {"cluster": "a"}, {"cluster": ["a", "b"]}])
def test_absorbed_intervals_cover(options):
    covered, new = [], {"x": [0.0, 1.0], "shop": ["calm", "wild"]}
    for seed in range(120):
        rng = np.random.default_rng(seed)
        x, shop, (a, b) = rng.normal(size=400), rng.choice(new["shop"], 400), rng.integers(0, 25, (2, 400))
        noise = rng.normal(size=400) * np.where(shop == "wild", 3, 0.3)
        for way in np.atleast_1d(options.get("cluster", [])):
            noise += rng.normal(size=25)[a if way == "a" else b]
        data = {"x": x, "shop": shop, "a": a, "b": b, "y": x + noise}
        found = od.fit(data, "y ~ x | shop", **options).predict(new, interval="confidence")
        covered.append((found["lower"].to_numpy() < new["x"]) & (found["upper"].to_numpy() > new["x"]))
    # 120 draws put a share of 95% within 0.06 of it, at three standard errors.
    assert (np.mean(covered, axis=0) > 0.89).all() and np.mean(covered) < 0.99


def test_two_way_intervals_cover_and_every_repair_is_noted():
    covered, repairs = [], 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        x, (a, b) = rng.normal(size=(300, 5)), rng.integers(0, 10, (2, 300))
        model = od.fit_arrays(x[:, 1:], x[:, 0], cluster=[a, b])
        design = np.column_stack([np.ones(300), x[:, 1:]])
        basis = np.linalg.qr(design)[0]  # the repair is made where X'X is the identity
        scores = basis * (x[:, 0] - basis @ (basis.T @ x[:, 0]))[:, None]
        sums = [dummies(pl.Series(way)).T @ scores for way in (a, b, 10 * a + b)]
        meat = sum(sign * len(s) / (len(s) - 1) * s.T @ s for sign, s in zip((1, 1, -1), sums))
        repaired = any("repaired" in note for note in model.notes)
        values, vectors = np.linalg.eigh(meat * 299 / 295)
        assert repaired == (values[0] < 0)
        found = model.predict(x[:50, 1:], interval="confidence")
        widths = 2 * stats.t.ppf(0.975, 9) * np.sqrt((basis[:50] @ vectors) ** 2 @ np.abs(values))
        assert np.asarray(found["upper"] - found["lower"]) == pytest.approx(widths, rel=1e-8)
        covered.append(((found["lower"] < 0) & (found["upper"] > 0)).mean())
        repairs += repaired
    assert repairs > 20 and 0.92 < np.mean(covered) < 0.99


def test_the_repair_does_not_depend_on_units():
    rng = np.random.default_rng(0)
    x, ways = rng.normal(size=(300, 9)), list(rng.integers(0, 8, (2, 300)))
    plain, moved = (od.fit_arrays(x[:, 1:] * k + c, x[:, 0], cluster=ways) for k, c in ((1, 0), (1e4, 3e5)))
    assert any("repaired" in note for note in plain.notes)
    assert errors(moved)[1:] * 1e4 == pytest.approx(errors(plain)[1:], rel=1e-8)


def test_newey_west_on_a_panel_says_that_it_crosses_units():
    (note,) = od.fit(DATA, "y ~ a | shop", se="HAC").notes
    assert "If each shop is a series of its own" in note and "time=" in note
