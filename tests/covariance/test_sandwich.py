"""Sandwich standard errors, against R's sandwich and statsmodels."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import statsmodels.formula.api as smf
from helpers import SHARED, needs_shared
from numpy.testing import assert_allclose
from scipy import stats

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

REFERENCES = ["simple", "multiple", "log_categorical", "weighted_interaction", "collinear"]
FORMULA = "y ~ g + x + z"  # in the order that statsmodels gives its columns
KINDS = {
    **{kind: ({"se": kind}, kind) for kind in ("HC0", "HC1", "HC2", "HC3")},
    "one-way": ({"cluster": "firm"}, "cluster"),
    "two-way": ({"cluster": ["firm", "year"]}, "cluster"),
    "HAC": ({"se": "HAC", "lags": 9}, "HAC"),
}


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(3), 300
    firm, year, x = rng.integers(0, 30, n), rng.integers(0, 22, n), rng.normal(size=n)
    noise = rng.normal(size=n) * (1 + np.abs(x)) + rng.normal(size=30)[firm] + rng.normal(size=22)[year]
    columns = {"z": rng.normal(50, 9, n), "g": rng.choice(list("abc"), n), "w": rng.uniform(0.2, 4, n)}
    return pd.DataFrame(
        {"x": x, "firm": firm, "year": year, "f": rng.integers(0, 4, n), "y": 1 + x + noise, **columns}
    )


def errors(model):
    return np.array(list(model.std_errors.values()))


def peer(data, kind, weights=None, formula=FORMULA):
    ours, theirs = KINDS[kind]
    options = {"maxlags": 9} if theirs == "HAC" else None
    if theirs == "cluster":
        options = {"groups": data[ours["cluster"]].to_numpy()}
    model = smf.wls(formula, data, weights=data[weights] if weights else 1.0)
    result = model.fit(cov_type=theirs, cov_kwds=options, use_t=True)
    if (
        kind == "two-way"
    ):  # statsmodels leaves negative eigenvalues, so apply the documented repair to its matrix
        covariance = result._results.cov_params_default
        values, vectors = scipy.linalg.eigh(covariance, result.normalized_cov_params)
        if values[0] < 0:
            back = np.linalg.inv(vectors)
            covariance[:] = back.T * np.abs(values) @ back
    return result


@needs_shared
@pytest.mark.parametrize("name", REFERENCES)
def test_ames_errors_match_r(name):
    reference = json.loads((SHARED / "ames_reference.json").read_text())["models"][name]
    wanted = [({"se": kind}, values) for kind, values in reference["robust_std_errors"].items()]
    cluster = reference["clustered"]["by"]
    wanted.append(({"cluster": cluster}, reference["clustered"]["std_error"]))
    for options, values in wanted:
        model = od.fit(SHARED / "ames.csv", reference["formula"], weights=reference["weights"], **options)
        # R gives an error to a cluster's own dummy too, though no residual shows its noise.
        own = ["cluster" in options and name.startswith(f"{cluster}[") for name in model.std_errors]
        assert_allclose(errors(model), np.where(own, np.nan, np.array(values, dtype=float)), rtol=1e-8)


@pytest.mark.parametrize(("weights", "chunk_rows"), [(None, None), ("w", 7)])  # 7 is fewer than the lags
@pytest.mark.parametrize("kind", KINDS)
def test_errors_tests_and_intervals_match_statsmodels(data, kind, weights, chunk_rows):
    model = od.fit(od.Source(data, chunk_rows=chunk_rows), FORMULA, weights=weights, **KINDS[kind][0])
    wanted, table = peer(data, kind, weights), model.coefficients
    assert_allclose(errors(model), wanted.bse, rtol=1e-9)
    assert_allclose(table["p_value"], wanted.pvalues, rtol=1e-8)
    assert_allclose(table.select("conf_low", "conf_high"), wanted.conf_int(), rtol=1e-8)
    assert_allclose([model.f_statistic, model.f_p_value], [wanted.fvalue, wanted.f_pvalue], rtol=1e-8)
    test = wanted.f_test("x = 1, z = 0")
    assert_allclose(
        model.wald("x = 1, z = 0").select("statistic", "p_value").row(0), [test.fvalue, test.pvalue]
    )
    bands = model.predict(data[:9], interval="confidence")[["lower", "upper"]]
    # Its own bands forget that clusters leave fewer degrees of freedom, though its tests do not.
    reach = wanted.get_prediction(data[:9]).se_mean * stats.t.ppf(0.975, test.df_denom)
    assert_allclose((bands["upper"] - bands["lower"]) / 2, reach, rtol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_aliased_columns_dropped_rows_and_units_change_nothing(data, kind):
    gappy = data.assign(x=data.x.mask(data.index % 11 == 0), z=data.z * 1e120, y=data.y * 1e-100)
    model = od.fit(gappy, "y ~ g + x + I(2 * x) + z", **KINDS[kind][0])
    wanted = peer(data[data.index % 11 != 0], kind)
    assert np.isnan(errors(model)[4])
    assert_allclose(np.delete(errors(model), 4), wanted.bse * [1, 1, 1, 1, 1e-120] * 1e-100, rtol=1e-9)
    assert model.f_statistic == pytest.approx(wanted.fvalue, rel=1e-8)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "HAC"])
def test_frequency_weights_are_repeated_rows(data, kind):
    model = od.fit(data, FORMULA, frequency_weights="f", **KINDS[kind][0])
    wanted = peer(data.loc[data.index.repeat(data.f)], kind)
    assert (model.n, model.df_resid) == (wanted.nobs, wanted.df_resid)
    assert_allclose(errors(model), wanted.bse, rtol=1e-9)
    assert_allclose([model.log_lik, model.f_statistic], [wanted.llf, wanted.fvalue], rtol=1e-9)


@pytest.mark.parametrize("kind", ["HC3", "two-way", "HAC"])
def test_saved_models_keep_their_errors(data, kind, tmp_path):
    model = od.fit(data, FORMULA, **KINDS[kind][0])
    model.save(tmp_path / "full.json")
    model.save(tmp_path / "slim.json", slim=True)
    full, slim = od.load(tmp_path / "full.json"), od.load(tmp_path / "slim.json")
    assert full.to_dict() == model.to_dict()
    assert slim.coefficients.equals(model.coefficients)
    assert full.wald("x = z").equals(model.wald("x = z"))
    assert full.predict(data, interval="confidence").equals(model.predict(data, interval="confidence"))
    with pytest.raises(od.OptionError, match="slim"):
        slim.wald("x = z")


@pytest.mark.parametrize("kind", ["HC1", "HC3", "HAC"])
def test_arrays_and_absorbed_levels(data, kind):
    options = KINDS[kind][0]
    arrays = od.fit_arrays(data[["x", "z"]].to_numpy(), data.y.to_numpy(), **options)
    assert_allclose(errors(arrays), peer(data, kind, formula="y ~ x + z").bse, rtol=1e-9)
    absorbed = od.fit(data, "y ~ x + z | g", weights="w", **options)
    assert_allclose(errors(absorbed), peer(data, kind, "w").bse[3:], rtol=1e-9)


@pytest.mark.parametrize("absorbed", ["firm", "g"])
def test_two_way_clusters_with_absorbed_levels_match_pyfixest(data, absorbed):
    import pyfixest

    formula = f"y ~ x + z | {absorbed}"
    wanted = pyfixest.feols(formula, data, vcov={"CRV1": "firm + year"})
    table = od.fit(od.Source(data, chunk_rows=64), formula, cluster=["firm", "year"]).coefficients
    assert_allclose(table.select("std_error", "p_value"), np.c_[wanted.se(), wanted.pvalue()], rtol=1e-7)


def test_each_group_and_response_gets_its_own_errors(data):
    groups = od.fit(od.Source(data, chunk_rows=50), "y ~ x", by="g", cluster="firm")
    for level in "abc":
        assert_allclose(errors(groups[level]), peer(data[data.g == level], "one-way", formula="y ~ x").bse)
    both = od.fit(data, "cbind(y, z) ~ x", se="HC2")
    assert_allclose(errors(both["z"]), peer(data, "HC2", formula="z ~ x").bse)


@pytest.mark.parametrize("kind", ["HC0", "HC2", "HC3"])
def test_row_of_leverage_one_is_named_and_spoils_nothing(data, kind):
    lonely = data.assign(g=data.g.mask(data.index == 41, "d"))
    model = od.fit(od.Source(lonely, chunk_rows=40), FORMULA, se=kind)
    rest = peer(data.drop(41), kind)
    assert any("Leverage is one" in note and "row 42" in note for note in model.notes)
    assert_allclose(np.delete(errors(model), 3), rest.bse, rtol=1e-9)
    # That level's coefficient is the row's response less its prediction from the other rows.
    others = np.array([1, 0, 0, data.x[41], data.z[41]])
    variance = others @ rest.cov_params() @ others + (np.nan if kind == "HC0" else rest.scale)
    assert model.std_errors["g[d]"] == pytest.approx(variance**0.5, rel=1e-9, nan_ok=True)


def test_default_lags_follow_newey_and_west(data):
    assert od.fit(data, FORMULA, se="HAC").to_dict()["std_error_kind"] == "Newey–West, 5 lags"
    none = od.fit(data, FORMULA, se="HAC", lags=0)
    assert_allclose(errors(none), peer(data, "HC0").bse, rtol=1e-9)


def test_few_clusters_are_noted_and_cannot_test_many_terms(data):
    model = od.fit(data, "y ~ x + z + w", cluster="g")
    assert any("only 3 clusters" in note for note in model.notes)
    assert np.isnan(model.f_statistic)


def test_rows_without_a_cluster_are_dropped_and_counted(data):
    model = od.fit(data.assign(firm=data.firm.mask(data.index < 5)), FORMULA, cluster="firm")
    assert model.n_dropped == 5
    assert_allclose(errors(model), peer(data[5:], "one-way").bse, rtol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": "one"}, "one cluster"),
        ({"cluster": "frim"}, "firm"),
        ({"cluster": "firm", "se": "HAC"}, "does not go with"),
        ({"se": "HAC", "frequency_weights": "f"}, "frequency"),
        ({"se": "HC1", "penalty": od.Lasso(1.0)}, "penal"),
    ],
)
def test_what_cannot_be_done_is_refused(data, options, message):
    with pytest.raises(od.OrdinateError, match=message):
        od.fit(data.assign(one="all"), FORMULA, **options)


@pytest.mark.parametrize("absorbed", ["firm[z]", "firm[z] + year"])
def test_errors_beside_absorbed_slopes_keep_their_digits_far_from_zero(data, absorbed):
    near = data.assign(x=np.round(data.x * 1024) / 1024)  # so that the move is exact
    here, there = (od.fit(near.assign(x=near.x + by), f"y ~ x | {absorbed}", se="HC1") for by in (0, 1e6))
    assert there.std_errors["x"] == pytest.approx(here.std_errors["x"], rel=1e-14, abs=0)
