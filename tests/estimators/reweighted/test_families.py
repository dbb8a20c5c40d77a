"""Poisson, gamma and binomial regression against R, pyfixest, their own equations and simulations."""

import json

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, errors, estimates, run
from panels import reloaded
from scipy import stats
from scipy.special import expit

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

PATH = ROOT / "tests" / "r" / "families.csv"
DATA, R = pl.read_csv(PATH), json.loads(PATH.with_suffix(".json").read_text())
FAMILIES = ["poisson", "gamma", "binomial"]
ERRORS = {kind: {"se": kind} for kind in ("classical", "HC0", "HC1", "HC3")}
ERRORS |= {"cluster": {"cluster": "firm"}, "HAC": {"lags": 3}}


def fit(family, terms="x + z + g", data=DATA, **options):
    return od.fit(data, f"{family} ~ {terms}", family=family, **options)


def figures(model):
    return [*estimates(model), *errors(model), model.details["deviance"]]


def like(model):
    return pytest.approx(figures(model), rel=1e-6)


def scores(model, family, data=DATA):
    """Each row's derivative of the log-likelihood by its linear predictor."""
    mean, y = model.predict(data)["prediction"].to_numpy(), data[family].to_numpy()
    return y / mean - 1 if family == "gamma" else y - mean


@pytest.mark.parametrize("case", R["glm"], ids=lambda case: f"{case['formula']}, {case['weighted']}")
def test_glm_and_sandwich(case, tmp_path):
    options = {"family": case["family"], "weights": "w" if case["weighted"] else None}
    models = {kind: od.fit(DATA, case["formula"], **options, **asked) for kind, asked in ERRORS.items()}
    for kind, model in models.items():
        assert [*estimates(model), *errors(model)] == pytest.approx(
            [*case["estimates"], *case[kind]], rel=1e-6
        )
    model = reloaded(models["classical"], tmp_path)
    assert model.coefficients["p_value"].to_list() == pytest.approx(case["p_values"], rel=1e-4)
    found = [model.details["deviance"], model.details["null_deviance"], model.aic]
    assert found == pytest.approx([case["deviance"], case["null_deviance"], case["aic"]], rel=1e-7)
    quantile = stats.t.ppf(0.975, model.df_resid) if case["family"] == "gamma" else stats.norm.ppf(0.975)
    ends = np.array(case["link"]) + np.outer([0, -quantile, quantile], case["link_errors"])
    got = model.predict(DATA.head(3), interval="confidence").select("prediction", "lower", "upper").to_numpy()
    assert pytest.approx((expit if case["family"] == "binomial" else np.exp)(ends), rel=1e-6) == got.T


@pytest.mark.parametrize(
    ("family", "kind"), [("poisson", "HC1"), ("gamma", "HC1"), ("binomial", "classical")]
)
def test_the_default_errors(family, kind):
    assert figures(fit(family)) == figures(fit(family, se=kind))


def test_ppml_is_pyfixests_with_levels_that_are_all_zero():
    import pyfixest

    rng = np.random.default_rng(0)
    a, b, x = rng.integers(0, 60, 900), rng.integers(0, 25, 900), rng.normal(size=900)
    y = (
        np.exp(0.5 * x + rng.normal(size=60)[a] + rng.normal(size=900))
        * (rng.random(900) < 0.6)
        * (a > 3)
        * (b > 0)
    )
    data = pl.DataFrame({"y": y, "x": x, "a": a, "b": b})
    for options, vcov in (({}, "hetero"), ({"cluster": "a"}, {"CRV1": "a"})):
        model = od.fit(data, "y ~ x | a + b", family="poisson", **options)
        peer = pyfixest.fepois("y ~ x | a + b", data.to_pandas(), vcov=vcov, fixef_rm="none", iwls_tol=1e-13)
        assert [*estimates(model), *errors(model)] == pytest.approx([*peer.coef(), *peer.se()], rel=1e-6)
        assert model.n == peer._N == 900 - model.details["separated_rows"] < 850


@pytest.mark.parametrize("family", FAMILIES)
def test_other_ways_to_ask_for_the_same_fit(family, tmp_path):
    repeated = DATA[np.repeat(np.arange(len(DATA)), DATA["w"])]
    counted, written_out = fit(family, frequency_weights="w"), fit(family, data=repeated)
    assert figures(counted) == like(written_out) and counted.aic == pytest.approx(written_out.aic)
    for label, model in fit(family, "x + z", by="g", where="x > 35").items():
        assert figures(model) == like(fit(family, "x + z", DATA.filter(pl.col("x") > 35, g=label)))
    arrays = od.fit_arrays(DATA.select("x", "z").to_numpy(), DATA[family].to_numpy(), family=family)
    assert figures(arrays) == like(fit(family, "x + z"))
    result = run("fit", PATH, f"{family} ~ x + z + g", "--family", family, "--save", tmp_path / "m.json")
    assert result.code == 0 and "Deviance" in result.out
    assert figures(od.load(tmp_path / "m.json")) == like(fit(family))


def test_several_responses_each_have_their_own_weights():
    both = od.fit(DATA, "gamma, poisson ~ x + z + offset(log(years))", family="poisson")
    arrays = od.fit_arrays(
        DATA.select("x").to_numpy(), DATA.select("gamma", "poisson").to_numpy(), family="poisson"
    )
    for (name, model), of_arrays in zip(both.items(), arrays.values()):
        assert figures(model) == like(od.fit(DATA, f"{name} ~ x + z + offset(log(years))", family="poisson"))
        assert figures(of_arrays) == like(od.fit(DATA, f"{name} ~ x", family="poisson"))


@pytest.mark.parametrize("family", ["poisson", "gamma"])
@pytest.mark.parametrize("unit", [1e-12, 1e15])
def test_the_unit_of_an_amount_moves_only_the_intercept(family, unit):
    plain, scaled = fit(family), fit(family, data=DATA.with_columns(pl.col(family) * unit))
    assert estimates(scaled) == pytest.approx(np.add(estimates(plain), [np.log(unit), 0, 0, 0, 0]), rel=1e-7)
    assert errors(scaled) == pytest.approx(errors(plain), rel=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_ridge_minimises_the_deviance_plus_its_penalty(family):
    model = fit(family, "x + z", penalty=od.Ridge(30.0))
    x = DATA.select("x", "z").to_numpy()
    assert scores(model, family) @ x == pytest.approx(30 * x.var(axis=0) * estimates(model)[1:], rel=1e-6)
    assert scores(model, family).sum() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("family", R["lasso"])
def test_the_lasso_is_glmnets(family):
    model = fit(family, "x + z + years + w", penalty=od.Lasso(12.0))
    assert estimates(model) == pytest.approx(R["lasso"][family], rel=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_pooled_levels_are_mgcvs_by_penalised_quasi_likelihood(family, tmp_path):
    model = fit(family, "x + z + g + (1 | shop)", se="classical")
    assert estimates(model)[:5] == pytest.approx(R["pooled"][family]["estimates"], rel=1e-3)
    assert errors(model)[1:5] == pytest.approx(R["pooled"][family]["errors"][1:], rel=1e-3)
    assert "PQL" in str(reloaded(model, tmp_path))


def curved(family, n, seed):
    rng = np.random.default_rng(seed)
    data = pl.DataFrame(rng.uniform(-3, 3, (n, 4)), list("xabc"))
    linear = 1.5 * np.sin(1.5 * data["x"].to_numpy())
    mean = expit(linear) if family == "binomial" else np.exp(linear)
    y = {"poisson": rng.poisson(mean), "gamma": rng.gamma(2, mean / 2), "binomial": rng.random(n) < mean}
    return data.with_columns(pl.Series(family, y[family])), mean


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("smooth(x) + a", {}),
        (".", {"auto": True}),
        ("ns(x, df=12) + a + b + c", {"penalty": od.Ridge()}),
        ("ns(x, df=12) + a + b + c", {"penalty": od.Lasso()}),
    ],
)
def test_a_chosen_penalty_finds_the_curve(family, terms, options, tmp_path):
    model = reloaded(fit(family, terms, curved(family, 1500, 0)[0], **options), tmp_path)
    new, mean = curved(family, 2000, 1)
    # Sampling alone costs about √(12/1500) of a row's own spread.
    assert model.converged and np.abs(model.predict(new)["prediction"] - mean).mean() < 0.12 * mean.mean()
    assert scores(model, family, curved(family, 1500, 0)[0]).sum() == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_wild_tables_end_at_the_optimum(family):
    fitted = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x = rng.standard_cauchy((40, 2))
        y = rng.random(40) < expit(x[:, 0]) if family == "binomial" else np.exp(4 * rng.normal(size=40))
        data = pl.DataFrame({"a": x[:, 0], "b": x[:, 1], family: y.astype(float)})
        model = fit(family, "a + b", data)
        size = np.abs(x).T @ (y if family == "poisson" else np.ones(40))
        fitted += model.converged and (np.abs(scores(model, family, data) @ x) < 1e-7 * size).all()
    assert fitted == 30


def test_two_levels_and_truth_values_are_zeros_and_ones(tmp_path):
    yes = pl.col("binomial") == 1
    text = DATA.with_columns(binomial=pl.when(yes).then(pl.lit("Yes")).otherwise(pl.lit("No")))
    model = reloaded(fit("binomial", data=text), tmp_path)
    assert figures(model) == figures(fit("binomial")) == figures(fit("binomial", data=DATA.with_columns(yes)))
    assert "The event is that binomial is 'Yes' rather than 'No'." in model.notes
    turned = text.with_columns(pl.col("binomial").cast(pl.Enum(["Yes", "No"])))
    assert estimates(fit("binomial", data=turned)) == pytest.approx(-np.array(estimates(model)))
    with pytest.raises(od.DataError, match=r"row 1.*'Maybe'.*only 'No' and 'Yes'"):
        model.score(text.with_columns(binomial=pl.lit("Maybe")))
    with pytest.raises(od.DataError, match=r"'g' has more: 'a', 'b', 'c'.* I\(g == '.'\)"):
        od.fit(DATA, "g ~ x", family="binomial")


@pytest.mark.parametrize(
    ("family", "value", "advice"),
    [
        ("poisson", -1, "cannot be negative"),
        ("gamma", 0, "family='poisson'"),
        ("binomial", 2, r"I\(binomial == 2\)"),
        ("binomial", 0.5, "weights="),
    ],
)
def test_a_response_outside_the_range_is_named(family, value, advice):
    data = DATA.with_columns(DATA[family].cast(pl.Float64).scatter(6, value))
    with pytest.raises(od.DataError, match=f"row 7.*'{family}' is {value}, .*{advice}"):
        fit(family, data=data)


@pytest.mark.parametrize(
    "options", [{"loss": od.Huber()}, {"solver": "gd"}, {"penalty": od.Bayes()}, {"terms": "x | z ~ years"}]
)
def test_what_a_family_does_not_take_is_refused(options):
    with pytest.raises(od.OptionError, match="family='poisson' does not go with"):
        fit("poisson", **options)


def test_classical_errors_of_overdispersed_counts_come_with_a_note():
    assert any("too small" in note for note in fit("poisson", se="classical").notes)
    data = curved("poisson", 500, 0)[0]
    assert not fit("poisson", "I(sin(1.5 * x))", data, se="classical").notes
