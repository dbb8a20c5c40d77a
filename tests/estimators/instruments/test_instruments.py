"""Two-stage least squares against R's ivreg, exact fractions and the long way round."""

import json
import re

import duckdb
import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from helpers import ROOT, errors, estimates, exact_fit, fractions, run
from scipy import stats

import ordinate as od
from ordinate.estimators.instruments.diagnostics import weak_below

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

PATH = ROOT / "tests" / "r" / "instruments.csv"
DATA = pl.read_csv(PATH).with_columns(town_year=pl.format("{} {}", "town", "year"))
CASES = json.loads(PATH.with_suffix(".json").read_text())
ERRORS = {"classical": {}, "HC1": {"se": "HC1"}, "cluster": {"cluster": "town_year"}, "HAC": {"lags": 3}}
FORMULA = "y ~ x + sex | educ ~ near + sibs"


@pytest.mark.parametrize("case", CASES, ids=lambda c: f"{c['formula']}, {c['kind']}, {c['weighted']}")
def test_ivreg(case):
    model = od.fit(DATA, case["formula"], weights="w" if case["weighted"] else None, **ERRORS[case["kind"]])
    absorbs = "firm" in case["formula"]
    rel = 1e-8
    assert estimates(model) == pytest.approx(case["estimates"][absorbs:], rel=rel)
    assert errors(model) == pytest.approx(case["errors"][absorbs:], rel=rel)
    assert (model.sigma, model.r_squared) == pytest.approx((case["sigma"], case["r_squared"]), rel=rel)
    if not absorbs:
        assert model.f_statistic == pytest.approx(case["f"], rel=rel)
    details = model.details
    firsts = [name for name in details if name.startswith("first_stage_f[")]
    shared = slice(None if case["kind"] == "classical" else -1)  # ivreg's Sargan test is never robust
    found = [details.get(name) for name in (*firsts, "wu_hausman", "sargan")]
    assert found[shared] == [value and pytest.approx(value, rel=rel) for value in case["statistics"]][shared]
    assert details["first_stage_f"] == min(found[:-2])
    if case["kind"] != "cluster" and not absorbs:  # where the degrees of freedom are ivreg's
        names = [*(name.replace("_f[", "_p[") for name in firsts), "wu_hausman_p", "sargan_p"]
        expected = [p and pytest.approx(p, rel=1e-7) for p in case["p_values"]]
        assert list(map(details.get, names))[shared] == expected[shared]


@pytest.mark.parametrize("cluster", [None, "town_year"])
def test_hansens_j_is_the_criterion_of_two_step_gmm(cluster):
    ones, root = np.ones((len(DATA), 1)), np.sqrt(DATA["w"].to_numpy())[:, None]
    towns = DATA["town"].to_dummies(drop_first=True)
    x = root * np.hstack([ones, DATA["x", "educ", "tenure"]])
    z, y = root * np.hstack([ones, DATA["x", "near", "sibs"], towns]), root[:, 0] * DATA["y"].to_numpy()

    def residuals(covariance):
        mixed = z @ np.linalg.solve(covariance, z.T @ x)
        return y - x @ np.linalg.solve(mixed.T @ x, mixed.T @ y)

    scores, factor = z * residuals(z.T @ z)[:, None], 1
    if cluster:
        scores = DATA[cluster].to_dummies().to_numpy().T @ scores
        factor = len(scores) / (len(scores) - 1)
    covariance = factor * scores.T @ scores
    gaps = z.T @ residuals(covariance)
    j = gaps @ np.linalg.solve(covariance, gaps)
    model = od.fit(DATA, "y ~ x | educ + tenure ~ near + sibs + town", weights="w", se="HC0", cluster=cluster)
    expected = j, stats.chi2.sf(j, z.shape[1] - x.shape[1])
    assert (model.details["sargan"], model.details["sargan_p"]) == pytest.approx(expected, rel=1e-8)
    assert "Hansen's J" in str(model) and "assumes" not in str(model)


def many_instruments(count, pull, endogenous=1):
    rng = np.random.default_rng(0)
    z, u = rng.normal(size=(600, count)), rng.normal(size=600)
    x, names = pull * z.sum(1) + 0.9 * u + 0.44 * rng.normal(size=600), [f"z{i}" for i in range(count)]
    data = {**dict(zip(names, z.T)), "x": x, "y": x + u, "v": 3 * z[:, 0] + rng.normal(size=600)}
    return od.fit(data, f"y ~ 1 | {' + '.join('xv'[:endogenous])} ~ {' + '.join(names)}")


@pytest.mark.parametrize("endogenous", [1, 2])
def test_the_bar_for_weak_instruments_rises_with_their_number(endogenous):
    """F is about 14. With 30 instruments the interval then covers half the time."""
    weak, few = many_instruments(30, 0.15, endogenous), many_instruments(2, 0.18 * endogenous, endogenous)
    assert weak.details["first_stage_f"] > 10 and any("weak" in note for note in weak.notes)
    assert not few.notes and not many_instruments(30, 0.4, endogenous).notes


@pytest.mark.parametrize("count", [3, 10, 30, 100])
def test_at_the_bar_the_worst_size_is_fifteen_percent(count):
    """Stock and Yogo's limit experiment, in which the noise of both stages is the same."""
    from scipy.special import chndtrinc

    concentration = chndtrinc(count * weak_below(count, 1), count, 0.95)  # the most that this F rules out
    noise = np.random.default_rng(0).normal(size=(20_000, count))
    moved = noise + np.eye(count)[0] * concentration**0.5
    size = np.einsum("ij,ij->i", moved, moved)
    miss = np.einsum("ij,ij->i", moved, noise) / size
    assert np.mean(miss**2 * size / (1 - miss) ** 2 > 3.841) == pytest.approx(0.15, abs=0.015)


@pytest.mark.parametrize("cluster", [None, "firm"])
def test_pyfixest(cluster):
    import pyfixest

    formula = "y ~ x | firm + year | educ ~ near + sibs"
    vcov = {"CRV1": cluster} if cluster else "iid"
    theirs = pyfixest.feols(formula, DATA.to_pandas(), vcov=vcov, weights="w", fixef_rm="none")
    model = od.fit(DATA, formula, cluster=cluster, weights="w")
    assert model.estimates == pytest.approx(theirs.coef().to_dict(), rel=1e-6)
    assert model.std_errors == pytest.approx(theirs.se().to_dict(), rel=1e-6)


@pytest.mark.parametrize("formula", [FORMULA, "y ~ x | firm + year | educ ~ near + sibs"])
def test_club_sandwich(formula):
    expected = json.loads(PATH.with_name("instruments_cr2.json").read_text())[formula]
    row = od.fit(DATA, formula, cluster="firm", se="HC2").coefficients.row(-1, named=True)
    assert (row["std_error"], row["p_value"]) == pytest.approx((expected["SE"], expected["p_Satt"]), rel=1e-8)


def test_digits_survive_both_stages():
    """Columns this far from zero leave nothing of the normal equations in doubles."""
    rng, n = np.random.default_rng(0), 30
    x, z, other = 1e8 + rng.normal(size=(3, n))
    educ = z + other + rng.normal(size=n)
    y = 2 * educ - x + rng.normal(size=n)
    known = fractions(np.column_stack([np.ones(n), x, z, other]))
    fitted = known @ exact_fit(known, educ)[0]
    exact = exact_fit(np.column_stack([known[:, :2], fitted]), y)[0].astype(float)
    model = od.fit({"y": y, "x": x, "z": z, "other": other, "educ": educ}, "y ~ x | educ ~ z + other")
    assert model.digits > 9
    assert estimates(model) == pytest.approx(exact, rel=10**-model.digits)


def test_leverages_are_those_of_the_second_stage():
    z, x = (
        sm.add_constant(DATA.select(columns).to_numpy()) for columns in (["x", "near", "sibs"], ["x", "educ"])
    )
    fitted = z @ np.linalg.lstsq(z, x)[0]
    solver = np.linalg.pinv(fitted)
    residuals = DATA["y"].to_numpy() - x @ solver @ DATA["y"].to_numpy()
    scores = solver * residuals / (1 - np.diagonal(fitted @ solver))
    model = od.fit(DATA, "y ~ x | educ ~ near + sibs", se="HC3")
    assert errors(model) == pytest.approx(np.linalg.norm(scores, axis=1), rel=1e-9)


@pytest.mark.parametrize("instruments", [["faint"], ["faint", "w", "year"]])
@pytest.mark.parametrize("se", ["classical", "HC1"])
def test_the_anderson_rubin_interval_ends_where_the_test_rejects(instruments, se):
    data = DATA.with_columns(faint=pl.col("faint") + 0.01 * (len(instruments) - 1) * pl.col("educ"))
    model = od.fit(data, f"y ~ x | educ ~ {' + '.join(instruments)}", se=se)
    assert "weak for educ" in model.notes[-1] and "Anderson–Rubin" in model.notes[-1]
    z = sm.add_constant(data.select("x", *instruments).to_numpy())
    for end in "low", "high":
        y = (data["y"] - model.details[f"anderson_rubin_{end}"] * data["educ"]).to_numpy()
        found = sm.OLS(y, z).fit(cov_type="nonrobust" if se == "classical" else se, use_t=True)
        assert found.f_test(np.eye(z.shape[1])[2:]).pvalue == pytest.approx(0.05, rel=1e-7)


def test_the_anderson_rubin_interval_covers_where_the_usual_one_does_not():
    rng, usual, robust, shapes = np.random.default_rng(0), [], [], set()
    for _ in range(150):
        z, ability = rng.normal(size=(3, 100)), rng.normal(size=100)
        educ = 0.05 * z[0] + ability + 0.1 * rng.normal(size=100)
        data = {"y": educ + ability, "educ": educ, "a": z[0], "b": z[1], "c": z[2]}
        model = od.fit(data, "y ~ 1 | educ ~ a + b + c")
        row, text = model.coefficients.row(1, named=True), model.notes[-1].partition("It is ")[2]
        usual.append(row["conf_low"] < 1 < row["conf_high"])
        ends = {word: float(end) for word, end in re.findall(r"(below|above|from|to) (-?[\d.]+\d)", text)}
        inside = ends.get("from", np.inf) < 1 < ends.get("to", np.inf)
        robust.append("whole" in text or inside or ends.get("above", np.inf) < 1 or ends.get("below", 0) > 1)
        shapes.add(text.split()[0])
    assert np.mean(usual) < 0.5 and 0.9 <= np.mean(robust) < 1
    assert shapes >= {"the", "below"}


def test_instruments_that_cannot_tell_two_columns_apart():
    rng, n = np.random.default_rng(0), 500
    a, b, noise, other = rng.normal(size=(4, n))
    data = {"y": rng.normal(size=n), "a": a, "b": b, "p": a + noise, "q": a + other}
    model = od.fit(data, "y ~ 1 | p + q ~ a + b")
    assert model.details["first_stage_f"] > 100 and "barely tell p and q apart" in model.notes[-1]
    assert not od.fit(DATA, "y ~ x | educ + tenure ~ near + sibs + town").notes


def test_sargan_keeps_its_level_in_a_short_panel():
    rng, n, chances = np.random.default_rng(0), 200, []
    for _ in range(100):
        a, b, u = rng.normal(size=(3, n))
        data = {"y": u, "e": a + b + u, "a": a, "b": b, "g": np.arange(n) // 2}
        chances.append(od.fit(data, "y ~ 1 | g | e ~ a + b").details["sargan_p"])
    assert stats.kstest(chances, "uniform").pvalue > 0.05


def figures(model):
    return [*estimates(model), *errors(model), *dict(sorted(model.details.items())).values()]


def like(model):
    return pytest.approx(figures(model), rel=1e-10)


@pytest.mark.parametrize("formula", [FORMULA, "y ~ x | firm | educ ~ town + ns(sibs, df=2)"])
def test_update_merge_save_and_sql(formula, tmp_path):
    first = od.fit(DATA[:150], formula, weights="w")
    whole = od.fit(DATA, formula, weights="w", like=first)
    first.save(tmp_path / "m.json")
    loaded = od.load(tmp_path / "m.json")
    assert str(loaded) == str(first)
    later = od.fit(DATA[150:], formula, weights="w", like=loaded)
    for model in od.update(loaded, DATA[150:]), od.merge(loaded, later):
        assert figures(model) == like(whole)
    whole.save(tmp_path / "slim.json", slim=True)
    assert str(od.load(tmp_path / "slim.json")) == str(whole)

    new = DATA.drop("near", "sibs", "town", "w")  # a prediction needs no instruments
    predicted = whole.predict(new)["prediction"].to_numpy()
    assert np.sqrt(
        DATA["w"].to_numpy() @ (DATA["y"].to_numpy() - predicted) ** 2 / whole.df_resid
    ) == pytest.approx(whole.sigma)
    assert duckdb.sql(whole.to_sql("new")).pl()["prediction"].to_numpy() == pytest.approx(predicted)
    assert whole.explain(new)["prediction"].to_numpy() == pytest.approx(predicted)
    assert whole.slopes(new, "educ")["std_error"][0] == pytest.approx(whole.std_errors["educ"])


@pytest.mark.parametrize("options", [{}, {"se": "HC1"}, {"cluster": "firm"}])
def test_groups_responses_and_repeats(options):
    formula = "y ~ x | educ ~ near + town"
    grouped = od.fit(DATA, formula, by="sex", **options)
    assert figures(grouped["m"]) == like(od.fit(DATA.filter(sex="m"), formula, **options))
    both = od.fit(DATA, f"tenure, {formula}", **options)
    assert figures(both["y"]) == like(od.fit(DATA, formula, **options))
    counted = DATA.with_columns(count=pl.col("sibs") + 1)
    repeated = counted[np.repeat(np.arange(len(DATA)), counted["count"])]
    model = od.fit(counted, formula, frequency_weights="count", **options)
    assert figures(model) == like(od.fit(repeated, formula, **options))


def test_absorbed_intervals_equal_those_with_dummies():
    absorbed, dummies = (
        od.fit(DATA, formula, se="HC1").predict(DATA.filter(pl.col("firm") > 20), interval="confidence")[
            "lower"
        ]
        for formula in ("y ~ x | firm | educ ~ near", "y ~ x + C(firm) | educ ~ near")
    )
    assert absorbed.to_numpy() == pytest.approx(dummies.to_numpy(), rel=1e-9)


def test_a_group_without_a_working_instrument_stops_nothing():
    data = DATA.with_columns(near=pl.when(town="a").then(1).otherwise("near"))
    models = od.fit(data, "y ~ x | educ ~ near", by="town")
    assert list(models) == ["b", "c", "d"] and "no model for 'a'" in models.notes[0]


def test_rows_without_an_instrument_are_dropped_everywhere(tmp_path):
    data = DATA.with_columns(sibs=pl.when(pl.col("x") > 40).then("sibs"))
    model = od.fit(data, FORMULA, se="HC1", conformal=True)
    assert figures(model) == like(od.fit(data.drop_nulls(), FORMULA, se="HC1"))
    assert model.n_dropped == data["sibs"].null_count() and "impute" not in model.notes[0]
    diagnosis = model.diagnose(data)
    assert diagnosis._sums.totals[0] == model.n and np.isnan(diagnosis.loo_rmse)
    od.report(model, tmp_path / "r.html", data=data)
    assert "Wu–Hausman" in (tmp_path / "r.html").read_text()
    assert od.evaluate(data, FORMULA, folds=3).cv.n == len(data)


def test_what_needs_least_squares_is_refused_and_the_rest_is_wald():
    model = od.fit(DATA, FORMULA)
    for ask in (model.anova, model.sample, lambda: model.influence(DATA), lambda: od.compare(model, model)):
        with pytest.raises(od.OptionError, match="minimises squared error"):
            ask()
    assert np.isnan([model.log_lik, model.aic, model.bic]).all() and "AIC" not in str(model)
    table = model.anova("II")
    assert table["statistic"][:3].to_numpy() == pytest.approx(
        model.coefficients["statistic"][1:].to_numpy() ** 2
    )
    assert table["sum_sq"].null_count() == 4


def test_aliased_and_idle_columns_are_named():
    data = DATA.with_columns(size=pl.col("firm") * 2.5, twice=pl.col("near") * 2)
    model = od.fit(data, "y ~ x | firm | educ + size ~ near + twice")
    plain = od.fit(data, "y ~ x | firm | educ ~ near")
    assert list(model.aliased) == ["size"] and "twice adds nothing" in model.notes[-1]
    assert model.std_errors["educ"] == pytest.approx(plain.std_errors["educ"])
    assert "I(educ^2) is taken as exogenous" in od.fit(DATA, "y ~ I(educ^2) | educ ~ near").notes[0]
    exact = od.fit(data, "y ~ x | twice ~ near", se="HC1")
    assert "determine twice exactly" in exact.notes[0]
    assert errors(exact) == pytest.approx(errors(od.fit(data, "y ~ x + twice", se="HC1")))


@pytest.mark.parametrize(
    ("formula", "flags", "message"),
    [
        (
            "y ~ x | educ + tenure ~ near",
            [],
            "too few instruments: 1 useful one for 2 endogenous columns",
        ),
        ("y ~ x | firm | educ ~ I(firm * 2)", [], "adds nothing to the absorbed levels"),
        ("y ~ x | educ | near", [], "Instruments come last"),
        ("y ~ x + educ | educ ~ near", [], "both a term before the bar and endogenous"),
        ("y ~ x | educ ~ x + near", [], "their own instruments"),
        ("y ~ x | educ ~ 1", [], "one term or more"),
        ("y ~ x | educ ~ .", [], "in place of the dot"),
        ("y ~ x | educ ~ nearr", [], "Did you mean 'near'"),
        ("y ~ smooth(x) | educ ~ near", [], "ns(x, df=4)"),
        ("y ~ x + (1 | firm) | educ ~ near", [], "does not go with"),
        *(
            (FORMULA, flags, "does not go with")
            for flags in (["--ridge", "1"], ["--auto"], ["--solver", "gd"])
        ),
    ],
)
def test_refusals(formula, flags, message):
    result = run("fit", PATH, formula, *flags)
    assert result.code == 2 and message in " ".join(result.err.split())


def test_an_instrument_that_is_unrelated():
    data = {"y": [1.0, 2, 4, 3], "e": [1.0, 2, 1, 2], "z": [1.0, 1, 2, 2]}
    with pytest.raises(od.DataError, match="do not move e"):
        od.fit(data, "y ~ 1 | e ~ z")


def test_the_dot_leaves_out_both_sides():
    model = od.fit(DATA.select("y", "x", "educ", "near"), "y ~ . | educ ~ near")
    assert list(model.estimates) == ["Intercept", "x", "educ"]


def test_a_robust_first_stage_of_an_interaction_is_that_of_its_level():
    model = od.fit(DATA, "y ~ sex | educ + educ:sex ~ sibs + sibs:sex", se="HC0")
    men = DATA.filter(sex="m")
    alone = sm.OLS(men["educ"].to_numpy(), sm.add_constant(men["sibs"].to_numpy())).fit(cov_type="HC0")
    assert model.details["first_stage_f[educ:sex[m]]"] == pytest.approx(alone.tvalues[1] ** 2)


def test_groups_with_weak_instruments_are_named():
    data = DATA.with_columns(z=pl.when(sex="m").then("sibs").otherwise("w"))
    assert "The instruments are weak in 'f'." in od.fit(data, "y ~ x | educ ~ z", by="sex").notes[-1]
