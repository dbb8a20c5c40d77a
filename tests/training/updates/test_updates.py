"""Update and merge give the fit of all the rows together."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers import errors, estimates, exact_fit, run

import ordinate as od

STATISTICS = ("n", "n_dropped", "rank", "df_resid", "sigma", "r_squared", "f_statistic", "log_lik")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 240
    x, z = rng.uniform(1, 5, n), rng.normal(size=n)
    town = np.where(np.arange(n) < 100, rng.choice(["m", "n"], n), rng.choice(["a", "m", "z"], n))
    y = 10 + x + z * (town == "m") + rng.normal(size=n)
    z[::37] = np.nan
    columns = {"x": x, "z": z, "town": town, "y": y, "y2": y * x, "w": rng.uniform(0.5, 2, n)}
    return pl.DataFrame(columns | {"k": rng.integers(0, 4, n)})


def assert_same(model, single):
    assert list(model.estimates) == list(single.estimates)
    np.testing.assert_allclose(estimates(model), estimates(single), rtol=1e-13, atol=1e-15)
    np.testing.assert_allclose(errors(model), errors(single), rtol=1e-13)
    for name in STATISTICS:
        assert getattr(model, name) == pytest.approx(getattr(single, name), rel=1e-13, nan_ok=True), name
    assert model._fit.training.ranges == single._fit.training.ranges
    assert model._fit.training.means == pytest.approx(single._fit.training.means, rel=1e-13)


def reloaded(model, folder, **options):
    model.save(folder / "model.json", **options)
    return od.load(folder / "model.json")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z + town", {}),  # the reference level arrives late
        ("log(y) ~ 0 + town + x:town", {"weights": "w"}),
        ("y ~ x + C(k) + offset(z)", {"frequency_weights": "k"}),
        ("y ~ x + I(2*x) + z", {}),
        ("y ~ x + z | town", {"weights": "1/x"}),
        ("y ~ x + z + town", {"penalty": od.Ridge(2.0)}),
        ("y ~ x + z + town", {"penalty": od.Bayes(1.0)}),
        ("y ~ x + I(2*x)", {"penalty": od.MinNorm()}),
        ("y ~ x + z", {"bounds": {"x": (None, 0.5)}}),
        ("y ~ x + z", {"penalty": od.Lasso(30.0)}),
    ],
)
def test_parts_equal_the_single_fit(data, formula, options, tmp_path):
    single = od.fit(data, formula, **options)
    parts = [
        reloaded(od.fit(data[a:b], formula, **options), tmp_path) for a, b in ((0, 90), (90, 170), (170, 240))
    ]
    assert_same(od.merge(*parts), single)
    assert_same(od.merge(parts[2], od.merge(parts[0], parts[1])), single)
    assert_same(od.update(reloaded(od.update(parts[0], data[90:91]), tmp_path), data[91:]), single)


def test_ill_conditioned_parts_match_rational_arithmetic(kernel, tmp_path):
    rng = np.random.default_rng(1)
    x = np.vander(np.linspace(1, 2, 90), 8, increasing=True)  # normal equations in doubles keep no digit
    y = x.sum(axis=1) + rng.normal(0, 1e-4, 90)
    theta, variances = exact_fit(x, y)
    parts = [reloaded(od.fit_arrays(x[a : a + 5, 1:], y[a : a + 5]), tmp_path) for a in range(0, 90, 5)]
    for model in (od.merge(*parts), od.update(parts[0], (x[5:, 1:], y[5:]))):  # each part alone is singular
        scales = np.linalg.norm(x, axis=0)
        miss = np.linalg.norm((estimates(model) - theta.astype(float)) * scales)
        assert model.digits > 9
        assert miss <= max(1e-13, 10**-model.digits) * np.linalg.norm(theta.astype(float) * scales)
        np.testing.assert_allclose(errors(model), np.sqrt(variances.astype(float)), rtol=10**-model.digits)


def test_parts_of_very_different_sizes_add():
    x, y = np.array([1e-150, 2e-150, 4e-150, 1e150, 3e150, 4e150]), np.array([1.0, 2, 4, 3, 8, 9])
    merged = od.merge(od.fit_arrays(x[:3], y[:3]), od.fit_arrays(x[3:], y[3:]))
    theta, _ = exact_fit(np.column_stack([np.ones(6), x]), y)
    np.testing.assert_allclose(estimates(merged), theta.astype(float), rtol=1e-14)


@pytest.mark.parametrize("formula", ["y ~ x + z + town", "y ~ x + z | town"])
def test_forgetting_is_a_weight_on_the_older_rows(data, formula):
    aged = data.with_columns(age=np.repeat([0.7 * 0.7, 0.7, 1.0], 80))
    single, parts = od.fit(aged, formula, weights="age"), [data[a : a + 80] for a in (0, 80, 160)]
    models = [od.fit(part, formula) for part in parts]
    merged = od.merge(*models, forget=0.7)
    assert_same(od.update(od.update(models[0], parts[1], forget=0.7), parts[2], forget=0.7), merged)
    np.testing.assert_allclose(estimates(merged), estimates(single), rtol=1e-13)
    assert (merged.n, merged.r_squared) == pytest.approx((single.n, single.r_squared), rel=1e-13)
    # The old rows are as noisy as the new, so only the divisor of the squared error differs.
    assert merged.sigma**2 * merged.df_resid == pytest.approx(single.sigma**2 * single.df_resid, rel=1e-12)
    assert merged.df_resid == pytest.approx(aged.drop_nans("z")["age"].sum() - 0.8 * merged.rank, abs=0.5)


@pytest.mark.parametrize("new_levels", [0, 10])
def test_forgetting_leaves_the_degrees_of_freedom_that_the_noise_has(new_levels, tmp_path):
    """They are Σd·(1 − h), whether the levels stay or come and go."""
    rng, ages = np.random.default_rng(0), np.repeat(0.5 ** np.arange(8)[::-1], 20)
    g = np.arange(160) % 10 + new_levels * (np.arange(160) // 20)
    rows = pl.DataFrame({"g": g, "x": rng.normal(size=160), "y": rng.normal(size=160)})
    model = od.fit(rows[:20], "y ~ x | g")
    for start in range(20, 160, 20):
        model = reloaded(od.update(model, rows[start : start + 20], forget=0.5), tmp_path)
    q = np.linalg.qr(np.column_stack([rows["x"], rows["g"].to_dummies()]) * ages[:, None] ** 0.5)[0]
    assert model.df_resid == pytest.approx(ages @ (1 - np.square(q).sum(axis=1)), rel=0.05)
    assert reloaded(model, tmp_path, slim=True).sigma == model.sigma and model.n == 160


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ x", {}), ("y ~ x", {"by": "half"}), ("y ~ smooth(x, 5)", {}), ("y ~ x + (1 | g)", {})],
)
def test_steady_noise_does_not_fade_with_the_rows(formula, options):
    rng, g = np.random.default_rng(0), np.arange(4000) % 20
    effects = rng.normal(size=20) * ("g" in formula)
    rows = pl.DataFrame(
        {"g": g, "half": g % 2, "x": rng.normal(size=4000), "y": effects[g] + rng.normal(size=4000)}
    )
    model = od.fit(rows[:400], formula, **options)
    for part in rows[400:].iter_slices(400):
        model = od.update(model, part, forget=0.5)
    for each in model.values() if options else [model]:
        assert each.sigma == pytest.approx(1, rel=0.1)
        assert each.details.get("spread[g]", 0) == pytest.approx(effects.std(ddof=1), rel=0.1)


def test_a_group_without_new_rows_keeps_its_noise(data):
    first = od.fit(data, "y ~ x", by="town")
    later = od.update(first, data.filter(town="m"), forget=0.25)
    assert later["n"].sigma == pytest.approx(first["n"].sigma, rel=1e-12)
    assert errors(later["n"]) == pytest.approx(2 * np.array(errors(first["n"])), rel=1e-12)


def test_a_pooled_group_waits_for_new_rows_before_it_fades(data, tmp_path):
    first, others = od.fit(data, "y2 ~ z + (1 | k)", by="town"), data.filter(town="m")
    idle = reloaded(od.update(od.update(first, others, forget=0.5), others, forget=0.5), tmp_path)
    assert idle["a"].details == pytest.approx(first["a"].details)
    later, direct = od.update(idle, data, forget=0.5), od.update(first, data, forget=0.125)
    assert estimates(later["a"]) == pytest.approx(estimates(direct["a"]), rel=1e-8)


def test_a_level_that_fades_past_the_range_of_doubles_keeps_its_coefficient():
    model = od.fit({"y": [5.0, 7.0], "g": ["old", "old"]}, "y ~ 0 + C(g)")
    for _ in range(15):
        model = od.update(model, {"y": [1.0, 2.0], "g": ["new", "new"]}, forget=1e-30)
    assert list(model.estimates.values()) == pytest.approx([1.5, 6.0], rel=1e-14)


def test_a_group_or_absorbed_level_that_fades_keeps_its_coefficients(data):
    groups, absorbing = od.fit(data, "y ~ x", by="town"), od.fit(data, "y ~ x | town")
    new, old = data.filter(town="m"), data.filter(town="a")
    for _ in range(15):
        groups, absorbing = (od.update(model, new, forget=1e-30) for model in (groups, absorbing))
    np.testing.assert_allclose(estimates(groups["a"]), estimates(od.fit(old, "y ~ x")), rtol=1e-13)
    slope = od.fit(new, "y ~ x").estimates["x"]
    assert absorbing.estimates["x"] == pytest.approx(slope, rel=1e-13)
    assert dict(absorbing.effects.rows())["a"] == pytest.approx(
        (old["y"] - slope * old["x"]).mean(), rel=1e-13
    )


@pytest.mark.parametrize("forget", [0, -1, 1.5, float("nan")])
def test_the_forgetting_factor_is_a_share(data, forget):
    model = od.fit(data, "y ~ x")
    for call in (
        lambda: od.update(model, data, forget=forget),
        lambda: od.merge(model, model, forget=forget),
    ):
        with pytest.raises(od.OptionError, match="forgetting factor"):
            call()


@pytest.mark.usefixtures("with_flags")
def test_learned_bases_stay_fixed(data, tmp_path):
    formula = "y ~ ns(x, df=3) + scale(z) + town"
    first = reloaded(od.fit(data[:120], formula, missing="impute"), tmp_path)
    single, updated = od.fit(data, formula, like=first), od.update(first, data[120:])
    assert single.n == 240
    assert_same(updated, single)
    assert_same(od.merge(first, od.fit(data[120:], formula, like=first)), single)
    assert any("stay as they were" in note for note in updated.notes)
    with pytest.raises(od.OptionError, match=r"learned ns\(x.*scale\(z.*--like"):
        od.merge(first, od.fit(data[120:], formula, missing="impute"))


@pytest.mark.parametrize(
    ("formula", "options", "named"),
    [
        ("y ~ x + z", {}, "formulas differ: 'y ~ x' and 'y ~ x \\+ z'"),
        ("y ~ x", {"weights": "w"}, "weights differ: none and w"),
        ("y ~ x", {"by": "town"}, "grouped"),
        ("y ~ x", {"penalty": od.Ridge(1.0)}, "penalties"),
        ("y ~ x", {"solver": od.SGD()}, "stochastic"),
    ],
)
@pytest.mark.filterwarnings("ignore::ordinate.ConvergenceWarning")
def test_unlike_models_are_refused_by_name(data, formula, options, named):
    with pytest.raises(od.OptionError, match=named):
        od.merge(od.fit(data, "y ~ x"), od.fit(data, formula, **options))


def test_what_needs_the_old_rows_is_dropped_aloud(data):
    updated = od.update(od.fit(data[:150], "y ~ x", se="HC3", conformal=True), data[150:], se="classical")
    assert_same(updated, od.fit(data, "y ~ x"))
    assert "classical, as asked, in place of the robust ones" in str(updated.notes)
    assert "Conformal intervals need the old rows" in str(updated.notes)
    with pytest.raises(od.OptionError, match="no conformal calibration"):
        updated.predict(data, interval="conformal")


def test_a_tuned_penalty_is_held(data):
    first = od.fit(data[:150], "y ~ x + z", penalty=od.Ridge("auto"))
    updated = od.update(first, data[150:])
    assert_same(updated, od.fit(data, "y ~ x + z", penalty=od.Ridge(first.details["ridge"])))
    assert "stays as it was tuned" in str(updated.notes)


def test_a_smooth_updates_twice(data):
    first = od.fit(data[:150], "y ~ smooth(x) + town")
    once, twice = od.update(first, data[150:]), od.update(od.update(first, data[150:200]), data[200:])
    assert_same(twice, once)
    assert "town[a]" not in once.estimates  # still the reference level


def test_tuned_models_merge_in_stages(data):
    first = od.fit(data[:80], "y ~ smooth(x)")
    second, third = (od.fit(data[a : a + 80], "y ~ smooth(x)", like=first) for a in (80, 160))
    assert_same(od.merge(od.merge(first, second), third), od.merge(first, second, third))


def test_a_frame_serves_as_x_only_with_the_model_s_columns(data):
    model = od.fit_arrays(data[:99, ["x", "w"]], data["y"][:99])
    assert_same(od.update(model, (data[99:, ["x", "w"]], data["y"][99:])), od.fit(data, "y ~ x + w"))
    with pytest.raises(od.OptionError, match="columns w and x, but the model has x and w"):
        od.update(model, (data["w", "x"], data["y"]))


def test_a_slim_model_only_predicts(data, tmp_path):
    model = od.fit(data, "y ~ x + town")
    slim = reloaded(model, tmp_path, slim=True)
    assert slim.predict(data).equals(model.predict(data))
    with pytest.raises(od.OptionError, match="saved slim"):
        od.update(slim, data)


def test_several_responses_share_a_pass_and_combine(data, tmp_path):
    formula = "y, log(y2) ~ x + z + town"
    first = reloaded(od.fit(data[:100], formula), tmp_path)
    for models in (
        od.fit(data, formula),
        od.update(first, data[100:]),
        od.merge(first, od.fit(data[100:], formula)),
    ):
        assert list(models) == ["y", "log(y2)"]
        for response, model in models.items():
            assert_same(model, od.fit(data, f"{response} ~ x + z + town"))
    alone = od.update(reloaded(first["log(y2)"], tmp_path), data[100:])
    assert_same(alone, od.fit(data, "log(y2) ~ x + z + town"))


def test_new_arrays_must_be_like_the_old(data):
    x, y = data.select("x", "w").to_numpy(), data["y"].to_numpy()
    model = od.fit_arrays(x, y)
    for given, named in [((x, None), "0 columns"), ((x, x), "2 columns"), ((x, y, y), "no weights")]:
        with pytest.raises(od.OptionError, match=named):
            od.update(model, given)
    with pytest.raises(od.OptionError, match="transforms its response"):
        od.update(od.fit(data, "log(y) ~ x + w"), (x, y))


def test_no_new_rows_change_nothing(data):
    model = od.fit(data, "y ~ x")
    assert_same(same := od.update(model, data.clear()), model)
    assert "No rows were added" in str(same.notes)


def coarse(x, y):
    model = od.fit_arrays(x, y)
    fit = replace(model._fit, moments=replace(model._fit.moments, precision=2.0**-50))
    return od.Model(fit, model._record)


def test_coarse_moments_serve_only_a_well_conditioned_fit():
    rng = np.random.default_rng(2)
    x, noise = rng.normal(size=(200, 2)), rng.normal(size=200)
    y = x.sum(axis=1) + noise
    assert od.merge(coarse(x, y), od.fit_arrays(x, y)).digits >= 10
    for columns, response, doubt in [
        (x @ [[1, 1], [0, 1e-3]], y, "sure digits"),
        (x * [1, 0], y, "depends on the others"),
        (x, x.sum(axis=1), "perfect"),
    ]:
        with pytest.raises(od.OptionError, match=f"{doubt}.*this release"):
            od.update(coarse(columns, response), (columns, response))


def test_the_commands(data, tmp_path):
    a, b, m, n = (tmp_path / name for name in ("a.csv", "b.csv", "m.json", "n.json"))
    data[:100].write_csv(a)
    data[100:].write_csv(b)
    assert (
        run("fit", a, "y ~ x + town", "--save", m).code
        == run("fit", b, "y ~ x + town", "--save", n).code
        == 0
    )
    assert run("merge", m, n, "--save", n).code == run("update", m, b, "--save", m).code == 0
    for path in (m, n):
        assert_same(od.load(path), od.fit(data, "y ~ x + town"))
