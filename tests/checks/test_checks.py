"""Influence of single rows, and the checks of a model's assumptions."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from helpers import SHARED, needs_shared
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from statsmodels.stats import diagnostic, stattools

import ordinate as od

FORMULA = "y ~ x + z + g"
MEASURES = ["leverage", "standardized_residual", "studentized_residual", "cooks_distance", "loo_residual"]
quietly = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


def made(n, seed, fault=None):
    """Rows that meet every assumption, but for the one named."""
    rng = np.random.default_rng(seed)
    x, z, g, e = rng.uniform(0, 4, n), rng.normal(size=n), rng.integers(0, 3, n), rng.normal(size=n)
    if fault == "constant variance":
        e *= 0.3 + x
    elif fault == "curvature":
        e += 0.6 * (x - 2) ** 2
    elif fault == "normal errors":
        e = rng.exponential(size=n)
    elif fault == "serial correlation":
        e = lfilter([1], [1, -0.5], e)
    elif fault == "collinearity":
        z = x + 0.1 * z
    elif fault == "influence":
        z[7], e[7] = n**0.5, 40
    return pl.DataFrame({"x": x, "z": z, "g": pl.Series(list("abc")).gather(g), "y": 1 + x - z + g + e})


def fired(model, data):
    return dict(model.diagnose(data).checks.drop_nulls("finding").select("check", "finding").rows())


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    frame = made(120, 0, "constant variance").to_pandas()
    return frame.assign(w=rng.uniform(0.3, 3, 120), f=rng.integers(1, 4, 120))


@needs_shared
@quietly
@pytest.mark.parametrize(
    "name", ["simple", "multiple", "log_categorical", "weighted_interaction", "collinear"]
)
def test_ames_influence_matches_r(name):
    reference = json.loads((SHARED / "ames_reference.json").read_text())["models"][name]
    source = od.Source(SHARED / "ames.csv", chunk_rows=700)
    model = od.fit(source, reference["formula"], weights=reference["weights"])
    table, wanted, diagnosis = model.influence(source), reference["influence"], model.diagnose(source)
    assert (len(table), table["leverage"].null_count()) == (2930, reference["n_dropped"])
    for column in ("leverage", "cooks_distance"):
        assert_allclose(table[column].gather(wanted["row"]), wanted[column], rtol=1e-8)
    assert diagnosis.loo_rmse == pytest.approx(reference["loo_rmse"], rel=1e-8)
    weighted = reference.get("loo_rmse_weighted", reference["loo_rmse"])
    assert diagnosis.loo_rmse_weighted == pytest.approx(weighted, rel=1e-8)


def peer_measures(fit):
    i = fit.get_influence()
    studentised = i.resid_studentized_internal, i.resid_studentized_external
    return np.array([i.hat_matrix_diag, *studentised, i.cooks_distance[0], i.resid_press]).T


@quietly
@pytest.mark.parametrize("formula", [FORMULA, "y ~ x + I(3 * x) + z + g", "y ~ x + z | g"])
def test_influence_matches_statsmodels(data, formula, tmp_path):
    od.fit(data, formula).save(tmp_path / "m.json")
    table = od.load(tmp_path / "m.json").influence(od.Source(pl.from_pandas(data), chunk_rows=17))
    peer = smf.ols(FORMULA, data).fit()
    assert table["row"].to_list() == list(range(1, 121))
    assert_allclose(table[MEASURES], peer_measures(peer), rtol=1e-9)
    assert_allclose(table[["fitted", "residual"]], np.c_[peer.fittedvalues, peer.resid], rtol=1e-9)


def test_weighted_influence_is_that_of_the_rescaled_rows(data):
    table, root = od.fit(data, "y ~ x", weights="w").influence(data), data.w**0.5
    wanted = peer_measures(smf.ols("y ~ 0 + one + x", data[["y", "x"]].assign(one=1).mul(root, axis=0)).fit())
    wanted[:, -1] /= root
    assert isinstance(table, pd.DataFrame)
    assert_allclose(table[MEASURES], wanted, rtol=1e-9)


def test_frequency_weights_are_repeated_rows(data):
    repeated = data.loc[data.index.repeat(data.f)]
    model, plain = od.fit(data, FORMULA, frequency_weights="f"), od.fit(repeated, FORMULA)
    wanted = peer_measures(smf.ols(FORMULA, repeated).fit())[~repeated.index.duplicated()]
    assert_allclose(model.influence(data)[MEASURES], wanted, rtol=1e-9)
    ours, theirs = model.diagnose(data), plain.diagnose(repeated)
    common = theirs.checks.filter(pl.col("check") != "serial correlation")
    assert_allclose(ours.checks["statistic", "effect"], common["statistic", "effect"], rtol=1e-8)
    assert ours.loo_rmse == pytest.approx(theirs.loo_rmse)


@pytest.mark.parametrize("chunk_rows", [None, 11])
def test_statistics_match_statsmodels(data, chunk_rows):
    diagnosis = od.fit(data, FORMULA).diagnose(od.Source(data, chunk_rows=chunk_rows))
    found = {test: (s, p) for test, s, p in diagnosis.checks["test", "statistic", "p_value"].rows()}
    peer = smf.ols(FORMULA, data).fit()
    reset = diagnostic.linear_reset(peer, power=3, use_f=True)
    assert_allclose(found["Breusch–Pagan"], diagnostic.het_breuschpagan(peer.resid, peer.model.exog)[:2])
    assert_allclose(found["Ramsey RESET"], [reset.fvalue, reset.pvalue])
    assert_allclose(found["Jarque–Bera"], stattools.jarque_bera(peer.resid)[:2])
    assert_allclose(found["Durbin–Watson"][0], stattools.durbin_watson(peer.resid))
    cooks = peer.get_influence().cooks_distance[0]
    assert diagnosis.influential["row"].to_list() == list(np.argsort(-cooks)[:10] + 1)
    assert_allclose(found["largest Cook's distance"][0], cooks.max())


@pytest.mark.parametrize(("n", "seeds"), [(200, 20), (200_000, 2)])
def test_clean_data_sets_off_nothing(n, seeds):
    for seed in range(seeds):
        rows = made(n, seed)
        assert fired(od.fit(rows, FORMULA), rows) == {}


@pytest.mark.parametrize(("n", "seeds"), [(200, 5), (200_000, 2)])
@pytest.mark.parametrize(
    "fault",
    ["constant variance", "curvature", "normal errors", "serial correlation", "collinearity", "influence"],
)
def test_each_check_fires_on_its_fault(fault, n, seeds):
    for seed in range(seeds):
        rows = made(n, seed, fault)
        finding = fired(od.fit(rows, FORMULA), rows)[fault]
        assert "; " in finding and ". " not in finding  # one sentence, with a next step
        assert {"curvature": "smooth(x)", "influence": "row 8 "}.get(fault, "") in finding


def test_faults_too_small_to_matter_stay_quiet_however_certain():
    rows, rng = made(200_000, 0), np.random.default_rng(9)
    x, e = rows["x"].to_numpy(), lfilter([1], [1, -0.04], rng.standard_t(25, len(rows)))
    rows = rows.with_columns(y=x + 0.04 * x**2 + e * (1 + 0.04 * x))
    diagnosis = od.fit(rows, FORMULA).diagnose(rows)
    assert diagnosis.checks["p_value"].drop_nulls().lt(1e-6).sum() == 4
    assert diagnosis.findings == ()


@pytest.mark.parametrize("n", [200, 20_000])
def test_variance_that_differs_only_by_level_is_found(n):
    rows, e = made(n, 0), np.random.default_rng(4).normal(size=n)
    rows = rows.with_columns(y=pl.col("x") * 9 + pl.Series(e) * pl.when(g="b").then(3).otherwise(1))
    assert "constant variance" in fired(od.fit(rows, FORMULA), rows)


def test_weighted_variance_check_is_glejsers(data):
    checks = od.fit(data, FORMULA, weights="w").diagnose(data).checks
    row = checks.filter(check="constant variance").row(0, named=True)
    peer = smf.wls(FORMULA, data, weights=data.w).fit()
    second = smf.ols("e ~ c + I(c**2)", data.assign(e=np.abs(peer.wresid), c=peer.fittedvalues)).fit()
    assert (row["test"], row["statistic"]) == ("Glejser", pytest.approx(120 * second.rsquared))


def test_following_the_advice_quiets_the_check():
    rows = made(2000, 0, "constant variance")
    assert fired(od.fit(rows, FORMULA, weights="1 / (0.3 + x)^2"), rows) == {}
    rows = made(2000, 0, "curvature")
    assert fired(od.fit(rows, "y ~ smooth(x) + z + g"), rows) == {}
    assert fired(od.fit(rows, "y ~ x + I(x^2) + z + g"), rows) == {}


@quietly
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z | g", {}),
        ("y ~ 0 + g + x + z", {}),
        ("y ~ x + g + offset(-z)", {}),
        ("I(y * 1e120) ~ x + z + g", {}),
        ("I(y + 1e9) ~ I(x + 1e6) + z + g", {}),
        (FORMULA, {"weights": "1e-60 + 0 * x"}),
        (FORMULA, {"penalty": od.Ridge(0.1)}),
        (FORMULA, {"penalty": od.Lasso(0.1)}),
        (FORMULA, {"penalty": od.MinNorm()}),
        (FORMULA, {"penalty": od.Bayes()}),
        (FORMULA, {"solver": "sgd"}),
        (FORMULA, {"auto": True}),
        (FORMULA, {"cluster": "g"}),
    ],
)
def test_checks_serve_every_kind_of_model(formula, options):
    clean, uneven = made(400, 1), made(400, 1, "constant variance")
    assert fired(od.fit(clean, formula, **options), clean) == {}
    assert "constant variance" in fired(od.fit(uneven, formula, **options), uneven)


def test_model_without_an_intercept_is_not_collinear_for_its_means():
    rows = made(400, 1).with_columns(pl.col("x", "z") + 50)
    assert "collinearity" not in fired(od.fit(rows, "y ~ 0 + g + x + z"), rows)


def test_an_interaction_does_not_hide_collinearity():
    rows = made(400, 1, "collinearity")
    finding = fired(od.fit(rows, "y ~ x * g + z * g"), rows)["collinearity"]
    assert "x and z" in finding or "z and x" in finding
    rows = made(400, 1).with_columns(pl.col("x") + 2000)
    assert fired(od.fit(rows, "y ~ x * g + x * z + I(x^2)"), rows) == {}


@quietly
@pytest.mark.parametrize("fault", [None, "influence"])
def test_row_of_leverage_one_is_named_and_not_ranked(fault):
    rows = made(200, 0, fault)
    rows[41, "g"] = "alone"
    model = od.fit(rows, FORMULA)
    row, diagnosis = model.influence(rows).row(41, named=True), model.diagnose(od.Source(rows, chunk_rows=30))
    assert [row[name] for name in MEASURES] == [1.0, None, None, None, None]
    assert "leverage is one" in row["note"]
    assert 42 not in diagnosis.influential["row"]
    assert any("Leverage is one" in finding and "row 42" in finding for finding in diagnosis.findings)
    rest = smf.ols(FORMULA, rows.to_pandas().drop(41)).fit().get_influence().resid_press
    assert diagnosis.loo_rmse == pytest.approx(np.sqrt(np.mean(rest**2)))


@quietly
@pytest.mark.parametrize(
    ("formula", "n"), [("y ~ 1", 50), ("y ~ g", 50), ("I(2 * x) ~ x", 50), ("y ~ x", 2), ("y ~ x", 3)]
)
def test_degenerate_fits_give_a_diagnosis(formula, n):
    rows = made(n, 2)
    diagnosis = od.fit(rows, formula).diagnose(rows)
    assert json.loads(json.dumps(diagnosis.to_dict(), allow_nan=False))["findings"] == [*diagnosis.findings]
    assert len(diagnosis.findings) == (n == 2)
    assert "Findings" in repr(diagnosis)


def test_names_stay_text_in_a_notebook():
    rows = made(200, 0, "curvature").rename({"x": "<script>"})
    page = od.fit(rows, "y ~ .").diagnose(rows)._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page


def test_groups_and_arrays_are_diagnosed_on_their_own_rows(data):
    wanted = od.fit(data[data.g == "b"], "y ~ x").diagnose(data[data.g == "b"]).loo_rmse
    assert od.fit(data, "y ~ x", by="g")["b"].diagnose(data).loo_rmse == pytest.approx(wanted)
    x, y = data[data.g == "b"][["x"]].to_numpy(), data[data.g == "b"].y.to_numpy()
    assert od.fit_arrays(x, y).diagnose((x, y)).loo_rmse == pytest.approx(wanted)


def test_other_rows_than_the_training_rows_are_warned_of(data):
    model = od.fit(data, FORMULA)
    for other in (data[:50], data.assign(y=data.y + 1)):
        for ask in (model.influence, model.diagnose):
            with pytest.warns(od.OrdinateWarning, match="training rows"):
                ask(other)


@quietly
def test_one_wild_row_is_not_taken_for_a_curve():
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 1, 500), 2)
    data = {"x": x, "y": x + np.append(rng.normal(size=500), 100)}
    said = " ".join(str(od.fit(data, "y ~ x").diagnose(data)).split())
    assert "data row 501 alone could explain that" in said and "a curve would remove" not in said
