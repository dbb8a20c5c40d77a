"""Intervals and tests under priors, against mgcv, least squares and simulated truths."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

TESTS = Path(__file__).parents[2]
DATA = pl.read_csv(TESTS / "r/smooths.csv").with_columns(shop=np.arange(100) % 10, w=np.sin(np.arange(100)))
MGCV = json.loads((TESTS / "r/smooths.json").read_text())


def row(table, term):
    return table.filter(term=term).row(0, named=True)


def covers(answer, truth):
    return answer["conf_low"] <= truth <= answer["conf_high"]


def confounded(seed, slope=0.25, n=80):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    return {"x": z + 0.3 * rng.normal(size=n), "z": z, "y": slope * z + rng.normal(size=n)}


def test_a_smooth_adjusts_for_its_column():
    """x has no effect. On these tables y ~ x + z, and mgcv's y ~ x + s(z), cover zero at about 95%."""
    models = (od.fit(confounded(seed), "y ~ x + smooth(z)") for seed in range(60))
    assert np.mean([covers(row(model.coefficients, "x"), 0) for model in models]) > 0.85


@pytest.mark.parametrize("response", MGCV)
def test_a_smooth_agrees_with_mgcv(response):
    """Only roughly, since mgcv has another basis and penalty: a moderate p within a factor of two."""
    model, expected = od.fit(DATA, f"{response} ~ x + g + smooth(z)"), MGCV[response]
    assert model.estimates["x"] == pytest.approx(expected["x"], abs=0.2 * expected["error"])
    assert model.std_errors["x"] == pytest.approx(expected["error"], rel=0.03)
    found = [row(model.anova("II"), term)["p_value"] for term in ("g", "smooth(z)")]
    assert np.log(found) == pytest.approx(np.log([expected["g_p"], expected["p"]]), rel=0.2, abs=0.7)


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("smooth(z)", {}),
        ("z + smooth(z)", {}),
        ("smooth(z) + I(2 * z)", {}),
        ("g + smooth(z):g", {}),
        ("smooth(z, w, 5)", {}),
        ("smooth(z, g, 5)", {}),
        ("smooth(z) + smooth(w) + smooth(z, w, 5)", {}),
        ("smooth(z) | shop", {}),
        ("smooth(z, w, 5) + (1 | shop)", {}),
        ("smooth(z)", {"loss": od.Huber()}),
        ("smooth(z)", {"solver": "gd"}),
        ("smooth(z)", {"bounds": {"x": (-9, 9)}}),
    ],
)
def test_a_line_is_free_so_adding_one_moves_nothing_else(terms, options):
    steeper = DATA.with_columns(pl.col("wavy") + 1000 * pl.col("z"))
    first, second = (od.fit(rows, f"wavy ~ x + {terms}", **options) for rows in (DATA, steeper))
    assert not second.aliased
    assert [second.estimates["x"], second.sigma] == pytest.approx(
        [first.estimates["x"], first.sigma], abs=1e-3
    )
    moves = second.predict(DATA)["prediction"] - first.predict(DATA)["prediction"]
    assert moves.to_numpy() == pytest.approx(1000 * DATA["z"].to_numpy(), abs=1e-2)


def test_a_straight_smooth_has_the_slope_and_the_test_of_least_squares():
    """A third of the rows are at the last knot, and the means of the three values lie on a line."""
    z = np.arange(60) % 3
    noise = np.sin(np.arange(60.0) ** 2)
    data = {"z": z, "y": 0.1 * z + noise - np.array([noise[z == k].mean() for k in range(3)])[z]}
    line, model = row(od.fit(data, "y ~ z").coefficients, "z"), od.fit(data, "y ~ smooth(z)")
    assert model.slopes(data, "z")["estimate"][0] == pytest.approx(0.1)
    assert model.wald("smooth(z)")["p_value"][0] == pytest.approx(line["p_value"], rel=1e-5)


def test_free_terms_beside_a_smooth_have_tests():
    model = od.fit(DATA, "wavy ~ g + smooth(z)")
    p = row(model.coefficients, "g[b]")["p_value"]
    answers = model.estimate("g[b]"), model.wald("g[b] = 0"), model.slopes(DATA, "g")
    assert 0 < p < 1 and [each["p_value"][0] for each in answers] == pytest.approx([p] * 3)
    assert row(model.anova(), "g")["p_value"] == pytest.approx(model.wald("g")["p_value"][0])
    assert model.slopes(DATA, "z")["p_value"][0] is None


@pytest.mark.parametrize("term", ["smooth(z)", "smooth(z, period=1)", "smooth(z, g, 5)"])
@pytest.mark.parametrize("options", [{}, {"se": "HC1"}])
def test_a_smooths_test_is_the_same_everywhere(term, options, tmp_path):
    model = od.fit(DATA, f"wavy ~ x + {term}", **options)
    model.save(tmp_path / "full.json")
    model.save(tmp_path / "slim.json", slim=True)
    full, slim, p = (
        od.load(tmp_path / "full.json"),
        od.load(tmp_path / "slim.json"),
        model.wald(term)["p_value"][0],
    )
    assert p < 0.01 and p == pytest.approx(row(full.anova("III"), term)["p_value"])
    (line,) = (line for line in str(slim).splitlines() if line.startswith(term))
    assert float(line.split()[-1]) == pytest.approx(p, rel=0.06, abs=5e-5)
    assert slim.std_errors == model.std_errors
    assert full.covariance.drop("term").to_numpy().diagonal() ** 0.5 == pytest.approx(
        [*model.std_errors.values()]
    )


def test_a_smooths_test_is_about_uniform_where_nothing_is_there():
    p = np.array([od.fit(confounded(s, 0), "y ~ smooth(z)").anova()["p_value"][0] for s in range(100)])
    assert (p < 0.05).mean() < 0.12 and 0.35 < (p < 0.5).mean() < 0.65


def test_a_cycle_that_is_shrunk_away_keeps_the_error_of_its_leading_wave():
    hour = np.arange(96) % 24
    data = {"hour": hour, "y": (-1.0) ** (np.arange(96) // 24)}
    slope = (
        od.fit(data, "y ~ smooth(hour, period=24)").slopes(data, "hour", at={"hour": 3}).row(0, named=True)
    )
    assert abs(slope["estimate"]) < 1e-9 and slope["std_error"] > 0.7 * (2 / 96) ** 0.5 * 2 * np.pi / 24


def test_a_difference_under_auto_has_an_interval_that_covers():
    hits = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        g, x = np.repeat(["a", "b"], 30), rng.normal(size=60)
        data = {"g": g, "x": x, "y": x + 0.4 * (g == "b") + rng.normal(size=60)}
        hits.append(covers(od.fit(data, "y ~ g + x", auto=True).slopes(data, "g").row(0, named=True), 0.4))
    assert np.mean(hits) > 0.85


@pytest.mark.parametrize("options", [{}, {"se": "HC1"}, {"loss": od.Huber()}, {"penalty": od.Ridge()}])
def test_what_auto_shrinks_away_has_about_the_error_of_least_squares(options):
    """The response is what least squares leaves of noise, so no column does anything."""
    plain = od.fit(DATA, "idle ~ g + z")
    data = DATA.with_columns(idle=DATA["idle"] - plain.predict(DATA)["prediction"])
    model = od.fit(data, "idle ~ g + z", auto=True, **options)
    for column in "gz":
        ratios = model.slopes(data, column)["std_error"] / plain.slopes(data, column)["std_error"]
        assert 0.75 < ratios.min() <= ratios.max() < 1.3
    bands = [each.predict(data, interval="confidence") for each in (model, plain)]
    assert 0.75 < np.divide(*((band["upper"] - band["lower"]).mean() for band in bands)) < 1.3


def test_draws_have_the_doubt_too():
    model = od.fit(DATA, "idle ~ g + w", auto=True)
    spreads = model.sample(4000).drop("sigma").std().row(0)
    assert spreads == pytest.approx([*model.std_errors.values()], rel=0.06)


def test_a_pair_under_a_descent_admits_that_it_may_not_adjust():
    data = confounded(0) | {"w": np.sin(np.arange(80))}
    model = od.fit(data, "y ~ x + smooth(z, w, 5)", solver="gd")
    assert model.std_errors["x"] > 0.7 * od.fit(data, "y ~ x + z").std_errors["x"]


@pytest.mark.parametrize("options", [{"cluster": "shop"}, {"se": "HC1"}])
@pytest.mark.parametrize(
    ("formula", "auto"), [("y ~ x + g + (1 | shop)", True), ("y ~ x + smooth(z)", False)]
)
def test_robust_errors_keep_the_priors_share(formula, auto, options):
    """The noise is even and independent, so they should be near the model's own."""
    data = DATA.with_columns(y=pl.col("wavy") + auto * 3 * np.cos(DATA["shop"].to_numpy() ** 2))
    own, robust = (od.fit(data, formula, auto=auto, **given).std_errors for given in ({}, options))
    assert robust == pytest.approx(own, rel=0.45)


def test_an_older_smooth_keeps_its_basis_and_its_prior(tmp_path):
    """The numbers are those that the release of format 2 gave."""
    folder = TESTS / "model_files/v2-smooths"
    expected = json.loads((folder / "expected.json").read_text())
    od.load(folder / "model.json").save(tmp_path / "again.json")
    old = od.load(tmp_path / "again.json")
    merged = od.merge(od.fit(DATA[60:], old.formula, like=old), old)
    for name, model in (("opened", old), ("updated", od.update(old, DATA[60:])), ("updated", merged)):
        found = model.predict(DATA[:4], interval="confidence").select("prediction", "upper").to_numpy()
        assert found.ravel() == pytest.approx(expected[name], rel=1e-6)
        assert model.coefficients["p_value"].is_null().all()
    with pytest.raises(od.OptionError, match="different bases or priors"):
        od.merge(old, od.fit(DATA[:60], old.formula))


@pytest.mark.parametrize("terms", ["g * smooth(z)", "g + smooth(z):g", "g + smooth(z, g, 5)"])
def test_a_free_terms_anova_ignores_the_origin_and_direction_of_a_smooth(terms):
    data = DATA.with_columns(z=(pl.col("z").rank("ordinal") - 1) // 20 / 4)  # so that hats' knots mirror too
    data = data.with_columns(y=pl.col("wavy") + 3 * pl.col("z") * (pl.col("g") == "b"))
    first, second = (od.fit(rows, f"y ~ {terms}") for rows in (data, data.with_columns(z=7 - pl.col("z"))))
    for kind in ("sequential", "II", "III"):
        found = [row(model.anova(kind), "g")["statistic"] for model in (first, second)]
        assert found[0] == pytest.approx(found[1], rel=1e-3)


@pytest.mark.parametrize("terms", ["g * smooth(z)", "g + smooth(z):g"])
def test_a_category_with_curves_is_tested_after_the_common_curve(terms):
    """The levels differ in z, which has a steep effect. Least squares knows that it is a line."""
    data = DATA.with_columns(z=pl.col("z") + 0.3 * (pl.col("g") == "c"))
    data = data.with_columns(y=pl.col("idle") + 20 * pl.col("z"))
    found, expected = (row(od.fit(data, f"y ~ {each}").anova("II"), "g") for each in (terms, "g * z"))
    assert found["statistic"] == pytest.approx(expected["statistic"], rel=0.25)


@pytest.mark.parametrize("response", ["straight", "wavy"])
@pytest.mark.parametrize(
    ("plain", "smooth"), [("z", "smooth(z)"), ("g + g:z", "g:smooth(z)")], ids=["one", "each"]
)
def test_a_plain_term_beside_its_smooth_holds_the_overall_line(response, plain, smooth):
    line, model = (od.fit(DATA, f"{response} ~ {terms}") for terms in (plain, f"{plain} + {smooth}"))
    for name in (name for name in line.estimates if "z" in name):
        assert model.estimates[name] == pytest.approx(line.estimates[name], abs=1e-4)
        assert model.std_errors[name] / model.sigma == pytest.approx(
            line.std_errors[name] / line.sigma, rel=1e-3
        )
    assert min(model.std_errors.values()) > 0.01


@pytest.mark.parametrize("pair", ["smooth(z, g, 5)", "smooth(z, w, 5)"])
def test_a_plain_term_beside_a_pair_holds_the_overall_line(pair):
    line, model = (od.fit(DATA, f"straight ~ z + g + w{more}") for more in ("", f" + {pair}"))
    assert model.estimates["z"] == pytest.approx(line.estimates["z"], abs=0.2 * line.std_errors["z"])
    assert model.std_errors["z"] == pytest.approx(line.std_errors["z"], rel=0.1)


@pytest.mark.usefixtures("with_flags")
def test_the_advice_of_an_anova_under_auto_works():
    formula = "wavy ~ x + smooth(z) + (1 | shop)"
    with pytest.raises(od.OptionError, match=r"without --auto.*may write smooths and random effects"):
        od.fit(DATA, formula, auto=True).anova()
    assert od.fit(DATA, formula).anova()["p_value"].is_between(0, 1).to_list() == [True, True]
