"""Update and merge under a family, against the fit of all the rows."""

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from statsmodels.genmod.families import Poisson

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


def rows(count, family="poisson", seed=1, shift=0.0, levels="bcd", firms=8):
    rng = np.random.default_rng(seed)
    x, years = rng.normal(size=count), rng.uniform(0.5, 3, count)
    level, firm = rng.choice(list(levels), count), rng.integers(0, firms, count)
    mean = years * np.exp(shift + 0.4 * x + 0.3 * (level == "c") + 0.3 * np.sin(firm))
    y = {
        "poisson": rng.poisson(mean * rng.gamma(2, 0.5, count)),
        "gamma": rng.gamma(2, mean / 2),
        "binomial": np.where(rng.random(count) < mean / (2 + mean), "yes", "no"),
    }[family]
    labels = {"level": level, "firm": [f"f{i}" for i in firm], "day": rng.choice(["mon", "tue"], count)}
    return pl.DataFrame({"y": y, "back": y[::-1], "x": x, "years": years, **labels})


def both_ways(old, new, formula, path, forget=1.0, **options):
    od.fit(old, formula, **options).save(path / "old.json")
    first = od.load(path / "old.json")
    later = od.fit(new, formula, like=first, **options)
    return first, (od.update(first, new, forget=forget), od.merge(first, later, forget=forget))


def assert_close(found, whole, table, dispersion=1.0):
    """To a fraction of a standard error. The tolerances are about twice the largest gap in these cases."""
    errors = whole.coefficients["std_error"].to_numpy()
    gaps = (found.coefficients["estimate"] - whole.coefficients["estimate"]).to_numpy()
    assert found.n == whole.n and list(found.estimates) == list(whole.estimates)
    assert np.abs(gaps / errors).max() < 0.4
    totals = [model.predict(table)["prediction"].sum() for model in (found, whole)]
    assert totals[0] == pytest.approx(totals[1], rel=0.02)
    assert found.details["deviance"] == pytest.approx(whole.details["deviance"], rel=0.01)
    assert found.details["null_deviance"] == pytest.approx(whole.details["null_deviance"], rel=1e-9)
    assert found.details["dispersion"] == pytest.approx(dispersion * whole.details["dispersion"], rel=0.08)
    assert any("rather than exact" in note for note in found.notes)


@pytest.mark.parametrize(
    ("family", "formula", "options"),
    [
        ("poisson", "y ~ x + level + offset(log(years))", {}),
        ("gamma", "y ~ x + level + offset(log(years))", {}),
        ("binomial", "y ~ x + level", {}),
        ("poisson", "y ~ x | firm + day", {"weights": "years"}),
        ("gamma", "y ~ x + (1 | firm)", {}),
        ("poisson", "y ~ x + level", {"penalty": od.Ridge(200.0)}),
        ("gamma", "y ~ smooth(x) + level", {}),
    ],
)
def test_the_result_is_close_to_the_whole_fit(family, formula, options, tmp_path):
    old, new = rows(600, family), rows(600, family, seed=2, levels="abc", firms=12)
    options = {"family": family, "se": "classical", **options}
    first, results = both_ways(old, new, formula, tmp_path, **options)
    whole = od.fit(table := pl.concat([old, new]), formula, like=first, **options)
    for found in results:
        assert_close(found, whole, table)
        errors = (model.coefficients["std_error"].to_numpy() for model in (found, whole))
        assert next(errors) == pytest.approx(next(errors), rel=0.08)
        assert found.log_lik == pytest.approx(whole.log_lik, rel=0.002, nan_ok=True)
        assert found.importance()["importance"][0] == pytest.approx(
            whole.importance()["importance"][0], rel=0.03
        )


def test_new_rows_that_outweigh_the_old_are_reweighted():
    old, new = rows(40), rows(5000, seed=2, shift=1.0)
    found = od.update(od.fit(old, "y ~ x", family="poisson", se="classical"), new)
    assert_close(found, od.fit(table := pl.concat([old, new]), "y ~ x", family="poisson"), table)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ x | firm"])
def test_a_change_of_the_whole_level_is_followed(family, formula, tmp_path):
    """With the weights left as they were, the total would be a fifth off."""
    old, new = rows(1000, family), rows(1000, family, seed=2, shift=2.0)
    whole = od.fit(table := pl.concat([old, new]), formula, family=family)
    for found in both_ways(old, new, formula, tmp_path, family=family)[1]:
        totals = [model.predict(table)["prediction"].sum() for model in (found, whole)]
        figures = [[model.details[name] for name in ("deviance", "dispersion")] for model in (found, whole)]
        tolerance = 1e-3 if formula == "y ~ 1" else 0.03
        assert [totals[0], *figures[0]] == pytest.approx([totals[1], *figures[1]], rel=tolerance)


def test_the_note_tells_how_far_off_the_total_is():
    parts = [rows(200, seed=i, shift=0.1 * i) for i in range(4)]
    found, table = od.fit(parts[0], "y ~ x + firm", family="poisson"), pl.concat(parts)
    for part in parts[1:]:
        found = od.update(found, part)
    told = next(note for note in found.notes if "off by" in note).split("about ")[1].removesuffix("%.")
    gap = found.predict(table)["prediction"].sum() / table["y"].sum() - 1
    assert float(told) / 100 == pytest.approx(abs(gap), rel=0.4)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_parts_that_are_too_unlike_are_refused(family):
    old = rows(1500, family).with_columns(x=pl.col("x") / 2)
    new = rows(1500, family, seed=2).with_columns(x=-pl.col("x") / 2)
    with pytest.raises(od.OptionError, match="too unlike"):
        od.merge(*(od.fit(part, "y ~ x", family=family) for part in (old, new)))


def test_forgetting_is_the_weighted_fit(tmp_path):
    old, new = rows(600), rows(600, seed=2)
    table = pl.concat([old.with_columns(w=0.25), new.with_columns(w=1.0)])
    whole = od.fit(table, "y ~ x + level", family="poisson", weights="w")
    for found in both_ways(old, new, "y ~ x + level", tmp_path, 0.25, family="poisson")[1]:
        assert_close(found, whole, table, dispersion=1200 / 750)  # the rows that are remembered


@pytest.mark.parametrize(("formula", "by"), [("y ~ x", "level"), ("y, back ~ x", None)])
def test_groups_and_several_responses(formula, by, tmp_path):
    old, new = rows(900), rows(900, seed=2, levels="abc")
    whole = od.fit(table := pl.concat([old, new]), formula, family="poisson", by=by)
    for found in both_ways(old, new, formula, tmp_path, family="poisson", by=by)[1]:
        assert list(found) == list(whole)
        for label in set(whole) - {"a"}:
            assert_close(found[label], whole[label], table)
        assert not by or found["a"].estimates == pytest.approx(whole["a"].estimates)


def test_classical_errors_in_place_of_robust_ones_allow_for_the_dispersion():
    old, new = rows(900), rows(900, seed=2, levels="abc")
    table = pl.concat([old, new]).to_pandas()
    bare = od.update(od.fit(old, "y ~ x", family="poisson"), new)
    assert bare.coefficients["std_error"].is_null().all()
    expected = smf.glm("y ~ x", table, family=Poisson()).fit(scale="X2")
    assert expected.scale > 2
    for found in (od.merge(bare, se="classical"), od.merge(od.merge(bare, se="classical"))):
        assert found.coefficients["std_error"].to_list() == pytest.approx(list(expected.bse), rel=0.03)
    groups = od.update(od.fit(old, "y ~ x", family="poisson", by="level"), new, se="classical")
    assert not any(model._fit.likelihood.has_known_variance for model in groups.values())
    asked = od.update(od.fit(old, "y ~ x", family="poisson", se="classical"), new)
    assert any("too small. Fit all the rows together with se='HC1'" in note for note in asked.notes)


@pytest.mark.parametrize("formula", ["y ~ x + level", "y ~ x | level"])
def test_separation(formula):
    old, zeros = rows(300), rows(20, seed=3, levels="z").with_columns(y=pl.lit(0, pl.Int64))
    model = od.fit(old, formula, family="poisson")
    assert od.update(model, zeros.with_columns(level=pl.lit("b"))).n == 320  # the old rows hold that level
    found = od.update(model, pl.concat([zeros, rows(100, seed=2)]))
    assert (found.n, found.details["separated_rows"]) == (400, 20)
    assert od.update(found, rows(100, seed=4)).details["separated_rows"] == 20
    with pytest.raises(od.OptionError, match="left out 20 rows"):
        od.update(found, rows(100, seed=4, levels="z"))


def test_arrays_and_a_lasso():
    table, options = rows(1000), {"family": "poisson", "penalty": od.Lasso(100.0)}
    x, y = table.select("x", "years").to_numpy(), table["y"].to_numpy()
    found = od.update(od.fit_arrays(x[:500], y[:500], **options), (x[500:], y[500:]))
    assert found.estimates == pytest.approx(od.fit_arrays(x, y, **options).estimates, abs=0.01)


def test_what_cannot_be_joined(tmp_path):
    table = rows(200, "gamma")
    gamma, poisson, plain = (od.fit(table, "y ~ x", family=each) for each in ("gamma", "poisson", None))
    for other in (poisson, plain):
        with pytest.raises(od.OptionError, match="families differ"):
            od.merge(gamma, other)
    with pytest.raises(od.DataError, match="must be above zero"):
        od.update(gamma, table.with_columns(y=0.0))
    gamma.save(tmp_path / "slim.json", slim=True)
    with pytest.raises(od.OptionError, match="needs the moments"):
        od.update(od.load(tmp_path / "slim.json"), table)
    answers = rows(200, "binomial")
    other = answers.with_columns(pl.col("y").replace("no", "maybe"))
    with pytest.raises(od.OptionError, match="different levels"):
        od.merge(*(od.fit(each, "y ~ x", family="binomial") for each in (answers, other)))


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ 1 | g"])
def test_rows_that_disprove_a_separation_are_not_left_out(formula):
    def part(end):
        return {"y": [end] * 3 + [0, 1, 0, 1, 1, 0], "g": list("aaabbbccc")}

    ones, zeros = (od.fit(part(end), formula, family="binomial") for end in (1, 0))
    assert od.update(ones, part(1)).details["separated_rows"] == 6
    with pytest.raises(od.OptionError, match="may contradict each other"):
        od.update(ones, part(0))
    with pytest.raises(od.OptionError, match="may contradict each other"):
        od.merge(ones, zeros)


def test_groups_that_tuned_their_own_penalties_are_not_given_the_first_one():
    old = rows(400)
    model = od.fit(old, "y ~ x + years", family="poisson", penalty=od.Ridge(), by="day")
    assert len({each.details["ridge"] for each in model.values()}) == 2
    with pytest.raises(od.OptionError, match="tuned its own penalty"):
        od.update(model, rows(400, seed=2))
