"""A large category's block is never formed, yet the answers are those of fractions and of the dense path."""

import json
import tracemalloc
from contextlib import contextmanager, nullcontext
from unittest import mock

import numpy as np
import polars as pl
import pytest
from helpers import close, errors, estimates, fractions

import ordinate as od
from ordinate.estimators.penalised import coordinate_descent
from ordinate.model.file.writer import canonical, checksum
from ordinate.solvers.arrow import Arrow
from ordinate.solvers.factor import Bordered

LEVELS = 240


def table(seed=0, levels=LEVELS, count=1200):
    rng = np.random.default_rng(seed)
    g = rng.permutation(np.append(np.arange(levels), (levels * rng.random(count - levels) ** 2).astype(int)))
    x, z, size = rng.normal(50, 10, count), rng.lognormal(size=count), rng.normal(size=levels)[g]
    columns = {"x": x, "z": z, "size": size, "far": 1e6 + x, "tiny": 1e-200 * z, "twice": 2 * x}
    columns |= {"near": size + 1e-9 * z, "w": 10 ** rng.uniform(-2, 2, count), "half": np.arange(count) % 2}
    labels = {
        "g": [f"g{i:04}" for i in g],
        "region": [f"r{i % 5}" for i in g],
        "h": rng.choice(list("abc"), count),
    }
    return pl.DataFrame(
        {"y": x + z + rng.normal(size=levels)[g] + rng.normal(size=count), **columns, **labels}
    )


@contextmanager
def densely():
    with (
        mock.patch("ordinate.moments.cells._FEWEST_COLUMNS", 10**9),
        mock.patch("ordinate.solvers.diagonal._FEWEST_LEVELS", 10**9),
    ):
        yield


def triangle(model):
    return model._fit.solution.triangle


@pytest.mark.parametrize("weights", [None, "w"])
def test_coefficients_match_fractions(weights, kernel):
    data = table(count=400)
    model = od.fit(data, "y ~ far + C(g) + z", weights=weights)
    assert isinstance(triangle(model).factor, Bordered)
    values, w = (
        fractions(data["far", "z", "y"].to_numpy()),
        fractions(data["w"].to_numpy()) ** int(bool(weights)),
    )
    codes = data["g"].rank("dense").to_numpy() - 1
    means = np.array([w[codes == i] @ values[codes == i] / w[codes == i].sum() for i in range(LEVELS)])
    within = values - means[codes]
    (a, b, p), (_, d, q) = (within[:, :2].T * w) @ within
    slopes = np.array([d * p - b * q, a * q - b * p]) / (a * d - b * b)
    effects = means[:, 2] - means[:, :2] @ slopes
    exact = np.array([effects[0], slopes[0], *(effects[1:] - effects[0]), slopes[1]], dtype=float)
    np.testing.assert_allclose(estimates(model), exact, rtol=1e-14)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + z + C(g)",
        "y ~ C(g)",
        "y ~ 0 + C(g)",
        "y ~ 0 + C(g) + x",
        "y ~ far + tiny + C(g) + h",
        "y ~ x + twice + size + region + C(g) + z",  # the last levels are aliased
        "y ~ C(g) + size + x + region + twice",  # what follows the levels is
        "y ~ near + poly(x, 3) + C(g)",
        "y ~ z + x:C(g)",
    ],
)
def test_all_agrees_with_the_dense_path(formula, tmp_path):
    data = table(1)
    od.fit(data, formula, weights="w").save(tmp_path / "model.json")
    model = od.load(tmp_path / "model.json")
    with densely():
        dense = od.fit(data, formula, weights="w")
        squares = dense.anova()["sum_sq"]
    assert isinstance(triangle(model).factor, Bordered) and not isinstance(triangle(dense).factor, Bordered)
    assert (model.aliased, model.digits) == (dense.aliased, dense.digits)
    np.testing.assert_allclose(estimates(model), estimates(dense), rtol=1e-9)
    np.testing.assert_allclose(errors(model), errors(dense), rtol=1e-11)
    np.testing.assert_allclose(model.anova()["sum_sq"], squares, rtol=1e-11)
    lower = triangle(dense).lower
    assert (np.abs(triangle(model).lower - lower) <= 1e-15 * np.hypot.reduce(lower, axis=1)[:, None]).all()


def test_with_fewer_rows_than_columns_the_last_are_aliased():
    data = table(count=LEVELS + 1)
    model = od.fit(data, "y ~ x + z + C(g)")
    with densely():
        assert model.aliased == od.fit(data, "y ~ x + z + C(g)").aliased
    assert model.rank == LEVELS + 1 and model.aliased


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + C(g)", {"se": "HC1"}),
        ("y ~ x + C(g)", {"cluster": "h"}),
        ("y ~ x + C(g) | h", {}),
        ("y ~ x + C(g) | h", {"se": "HC3", "penalty": od.Ridge([30.0, 1.0])}),
        ("y ~ x + C(g) + z", {"se": "HAC"}),
        ("y ~ x + C(g)", {"se": "HC2", "frequency_weights": "half"}),
        ("y ~ x + C(g)", {"loss": od.Huber(), "weights": "w"}),
        ("y ~ x + C(g) + z", {"loss": od.Huber(), "se": "HC1", "weights": "w"}),
        ("y ~ x + C(g)", {"loss": od.Quantile(0.7), "se": "HC1", "weights": "w"}),
        ("y ~ x + C(g)", {"penalty": od.Ridge([30.0, 1.0]), "bounds": {"x": (0, 0.5)}}),
        ("y ~ x + C(g)", {"frequency_weights": "half"}),
        ("y ~ x + C(g)", {"penalty": od.Ridge(3.0)}),
        ("y ~ x + C(g) + z", {"penalty": od.Lasso(20.0), "weights": "w"}),
        ("y ~ x + C(g)", {"penalty": od.Lasso(2.0, ridge=1.0), "bounds": {"C(g)": (-0.5, 0.5)}}),
        ("y ~ 0 + C(g)", {"penalty": od.Lasso(2.0)}),
        ("y ~ x + C(g)", {"bounds": {"x": (0, 0.5)}}),
        ("y ~ x + C(g)", {"bounds": {"C(g)": (0, None)}}),
    ],
)
def test_options_agree_with_the_dense_path(formula, options):
    data = table(2, count=2400)
    model = od.fit(data, formula, **options)
    with densely():
        dense = od.fit(data, formula, **options)
    np.testing.assert_allclose(estimates(model), estimates(dense), rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(errors(model), errors(dense), rtol=1e-9)


@pytest.mark.parametrize("path", [nullcontext, densely])
def test_a_level_along_which_hubers_loss_is_flat_spoils_no_other_error(path):
    data = table(2, count=2400).filter(half=1)
    with path():
        model = od.fit(data, "y ~ x + C(g) + z", loss=od.Huber(), se="HC0")
    levels = data["g"].to_numpy()[:, None] == data["g"].unique().sort().to_numpy()[1:]
    x, limit = (
        np.column_stack([np.ones(len(data)), data["x"], levels, data["z"]]),
        model._fit.likelihood.limit,
    )
    residuals = data["y"].to_numpy() - x @ estimates(model)
    bread = (x.T * np.maximum(np.abs(residuals) <= limit, 1e-9)) @ x
    expected = np.linalg.norm(np.linalg.solve(bread, x.T * residuals.clip(-limit, limit)), axis=1)
    found = np.array(errors(model), float)
    assert any("is flat" in note for note in model.notes) and (found[expected > 1e4] > 1e4).all()
    assert np.nanmax(np.abs(found / expected - 1)[expected < 1e4]) < 1e-4


def test_groups_and_merges_add_cells():
    data, formula = table(3, count=2400), "y ~ x + C(g) + tiny"
    parts = od.fit(data, formula, by="half")
    merged = od.merge(*[od.fit(part, formula) for part in (data[:20], data[20:1500], data[1500:])])
    with densely():
        assert estimates(merged) == close(estimates(od.fit(data, formula)), 1e-12)
        assert estimates(parts["1"]) == close(estimates(od.fit(data.filter(half=1), formula)), 1e-12)


def test_the_lasso_path_needs_few_sweeps():
    from ordinate.estimators.penalised import coordinate_descent

    with mock.patch.object(coordinate_descent, "path", wraps=coordinate_descent.path) as path:
        od.fit(table(4), "y ~ x + z + C(g)", penalty=od.Lasso(folds=2))
    reduced, strengths, _, limits = path.call_args.args
    pairs = [(strength, 0.0) for strength in strengths]
    found = coordinate_descent.solve_path(reduced, pairs, limits, 1e-11, with_gaps=True)
    assert found.converged and found.gaps.max() < 1e-9 * reduced.total_norm**2
    assert sum(found.sweeps) < len(strengths)


def test_no_array_of_levels_by_levels_is_formed(tmp_path):
    data, path = table(levels=2000, count=6000), tmp_path / "model.json"
    od.evaluate(table(), "y ~ x + C(g)", folds=2)  # imports are not what is measured
    tracemalloc.start()
    try:
        model = od.evaluate(data, "y ~ x + C(g)", folds=2).model
        model.save(path)
        model.predict(data)
        assert tracemalloc.get_traced_memory()[1] < 8 * 2000**2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("options", [{"se": "HC3"}, {"penalty": od.Bayes()}])
def test_nor_is_one_formed_for_robust_errors_or_tuning(options, tmp_path):
    data, path = pl.concat([table(seed, levels=2100, count=2100) for seed in (0, 1)]), tmp_path / "model.json"
    od.fit(table(count=400), "y ~ x + C(g)", **options).save(path)  # imports are not what is measured
    tracemalloc.start()
    try:
        model = od.fit(data, "y ~ x + C(g)", **options)
        model.save(path)
        assert model.predict(data, interval="confidence")["upper"].is_finite().mean() > 0.99
        assert tracemalloc.get_traced_memory()[1] < 8 * 2100**2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("part", ["cells", "stop", "diagonal"])
def test_a_damaged_block_is_refused(part, tmp_path):
    path = tmp_path / "model.json"
    od.fit(table(), "y ~ x + C(g)").save(path)
    document = json.loads(path.read_text())
    factor = document["model"]["fits"][0]["factor"]
    if part == "cells":
        document["moments"][0]["cells"][-1] = 10**9
    elif part == "stop":
        factor["stop"] = 10**9
    else:
        factor["diagonal"][0][5] = 0.0
    document["checksums"] = {name: checksum(canonical(document[name])) for name in ("model", "moments")}
    path.write_text(json.dumps(document))
    with pytest.raises(od.ModelFileError, match="not fit the rest"):
        od.load(path)


FORMULAS = [
    "y ~ x + z + C(g)",
    "y ~ 0 + C(g)",
    "y ~ far + tiny + C(g) + h",
    "y ~ x + twice + size + C(g) + z",
    "y ~ C(g) + size + x",
    "y ~ z + x:C(g)",
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_the_block_solves_as_its_dense_form_does(formula):
    factor = triangle(od.fit(table(5), formula.replace("tiny", "z"), weights="w")).factor
    lower, right = factor.dense(), np.random.default_rng(0).normal(size=(len(factor), 3))
    for matrix, found in (lower, factor.solved(right)), (lower.T, factor.solved(right, transposed=True)):
        assert (np.abs(matrix @ found - right) <= 1e-13 * np.abs(matrix) @ np.abs(found)).all()
    assert factor.solved(right[:, 0]) == close(factor.solved(right)[:, 0], 1e-12)


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("options", [{}, {"se": "HC3"}, {"cluster": "region"}, {"penalty": od.Ridge(2.0)}])
def test_leverages_and_intervals_agree_with_the_dense_path(formula, options, tmp_path):
    data, new = table(5), table(6)
    od.fit(data, formula, weights="w", **options).save(tmp_path / "model.json")
    model = od.load(tmp_path / "model.json")
    with densely():
        dense = od.fit(data, formula, weights="w", **options)
    np.testing.assert_allclose(errors(model), errors(dense), rtol=1e-9, atol=1e-14)
    np.testing.assert_allclose(*(each.influence(data)["leverage"] for each in (model, dense)), rtol=1e-9)
    for rows in new, new[:1]:
        found = (each.predict(rows, interval="confidence") for each in (model, dense))
        np.testing.assert_allclose(*(each["upper"] - each["lower"] for each in found), rtol=1e-9, atol=1e-6)


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3", "cluster"])
def test_robust_errors_match_statsmodels(kind):
    smf = pytest.importorskip("statsmodels.formula.api")
    data, formula = pl.concat([table(7), table(8), table(9)]).with_row_index(), "y ~ x + C(g) + z"
    data = data.with_columns(pl.col("index") % 900)
    model = od.fit(
        data, formula, weights="w", **({"cluster": "index"} if kind == "cluster" else {"se": kind})
    )
    frame = data.to_pandas()
    more = {"cov_kwds": {"groups": frame["index"]}} if kind == "cluster" else {}
    peer = smf.wls(formula, frame, weights=frame["w"]).fit(cov_type=kind, **more)
    np.testing.assert_allclose(np.sort(errors(model)), np.sort(peer.bse), rtol=1e-8)
    assert model.f_statistic == close(peer.fvalue, 1e-6)


@pytest.mark.parametrize(
    ("formula", "kind"),
    [
        ("y ~ far + tiny + C(g) + h", "HC3"),
        ("y ~ 0 + C(g) + x", "HC2"),
        ("y ~ x + twice + C(g) + z", "HC0"),
        ("y ~ x + C(g) + z", "HAC"),
        ("y ~ x + C(g)", "HC1"),  # many levels have one row, and so no error
    ],
)
def test_robust_tests_and_answers_agree_with_the_dense_path(formula, kind, tmp_path):
    def answers(model):
        tests = [model.f_statistic or np.nan, *model.anova()["statistic"].to_numpy()]
        means = model.means(data, "g")["std_error"].to_numpy()
        return np.r_[errors(model), tests, means, model.covariance[:, 2].to_numpy()]

    data = pl.concat(
        [table(13, count=600), table(14, count=LEVELS)[: LEVELS * (kind != "HC1")]]
    ).with_columns(tiny=pl.col("z") * 1e-100)
    od.fit(data, formula, weights="w", se=kind).save(tmp_path / "model.json")
    model = od.load(tmp_path / "model.json")
    assert isinstance(model._fit.meat, Arrow) and np.isnan(model._fit.robust.f_statistic) == (kind == "HC1")
    with densely():
        np.testing.assert_allclose(
            answers(model), answers(od.fit(data, formula, weights="w", se=kind)), rtol=1e-7
        )


def test_columns_that_are_only_orthogonal_have_a_full_meat():
    from scipy.linalg import hadamard

    x, rng = np.tile(hadamard(256)[:, 1:241], (2, 1)).astype(float), np.random.default_rng(0)
    y = rng.normal(size=512) * (2 + x[:, 0] + x[:, 1] / 2)
    model = od.fit(pl.DataFrame(x).with_columns(y=y), "y ~ .", se="HC0")
    assert isinstance(triangle(model).factor, Bordered)
    x = np.column_stack([np.ones(512), x])
    scores = x * (y - x @ (x.T @ y) / 512)[:, None] / 512
    np.testing.assert_allclose(model.covariance.drop("term"), scores.T @ scores, atol=1e-14)


def test_an_arrow_between_inverses_is_that_of_the_full_matrices():
    from scipy.sparse import csr_array

    axes, rng = triangle(od.fit(table(), "y ~ x + C(g) + z")).factor.sparse_axes, np.random.default_rng(0)
    count, size = len(axes.lengths), len(axes.factor)
    rows = csr_array(np.hstack([np.tile(np.eye(count), (3, 1)), rng.normal(size=(3 * count, axes.n_dense))]))
    bread, near = Arrow.of(axes, (rows.T * rng.uniform(1, 3, 3 * count)) @ rows), rows[1:] + rows[:-1] / 2
    meat = Arrow.of(axes, near.T @ near, may_tie=True)
    np.testing.assert_allclose(np.asarray(meat), Arrow.of(axes, near.T @ near), atol=1e-10)
    found, inverse = meat.between_inverses(bread), np.linalg.inv(bread)
    expected, z = inverse @ np.asarray(meat) @ inverse, rng.normal(size=(size, 2))
    np.testing.assert_allclose(np.asarray(found), expected, atol=1e-12)
    np.testing.assert_allclose(found.variances(csr_array(axes.rotated(z).T)), np.diag(z.T @ expected @ z))
    np.testing.assert_allclose(found.inverse_products(z, 1e-11), z.T @ np.linalg.solve(expected, z))


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("penalty", [od.Ridge(), od.Bayes(), od.Ridge(standardize=False)])
def test_tuning_agrees_with_the_dense_path(formula, penalty):
    data = table(10).with_columns(tiny=pl.col("z") * 1e-3)
    with mock.patch("numpy.linalg.svd", side_effect=AssertionError):
        model = od.fit(data, formula, weights="w", penalty=penalty)
    with densely():
        dense = od.fit(data, formula, weights="w", penalty=penalty)
    assert model.details == pytest.approx(dense.details, rel=1e-7) and model.sigma == close(dense.sigma, 1e-9)
    for name in set(dense.path.columns) - set(dense.estimates):
        # A lone row's 1 − leverage falls to 1e-9 along the path, and both sides lose that many digits.
        np.testing.assert_allclose(
            model.path[name], dense.path[name], rtol=1e-6 if name == "loo_rmse" else 1e-8
        )
    np.testing.assert_allclose(model.path[20:60], dense.path[20:60], rtol=1e-6, atol=1e-8)


def test_the_left_out_error_matches_scikit_learn():
    from sklearn.linear_model import RidgeCV

    data, strengths = table(11), [30.0, 1.0, 0.01]
    model = od.fit(data, "y ~ x + C(g) + z", penalty=od.Ridge(strengths, standardize=False))
    peer = RidgeCV(strengths, store_cv_results=True).fit(data["x", "z", "g"].to_dummies("g"), data["y"])
    np.testing.assert_allclose(model.path["loo_rmse"] ** 2, peer.cv_results_.mean(axis=0), rtol=1e-8)


@pytest.mark.parametrize("formula", FORMULAS)
def test_the_pull_through_the_block_is_that_of_the_residuals(formula):
    with mock.patch.object(
        coordinate_descent, "SoftThresholdStart", wraps=coordinate_descent.SoftThresholdStart
    ) as made:
        od.fit(table(12), formula, weights="w", penalty=od.Lasso(20.0))
    reduced = made.call_args.args[0]
    u = np.random.default_rng(0).normal(size=reduced.matrix.shape[1])
    expected = (reduced.target - reduced.matrix @ u) @ reduced.matrix
    found = coordinate_descent.SoftThresholdStart(*made.call_args.args).pull(u)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-13 * np.abs(expected).max())
