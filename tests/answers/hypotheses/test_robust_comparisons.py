"""`compare` with robust errors, and clusters given as arrays."""

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from helpers import errors
from panels import panel, reloaded

import ordinate as od

DATA = panel()


@pytest.mark.parametrize(
    ("small", "large", "spelled_out", "tested"),
    [
        ("a", "a + b + c", "a + b + c", "b = 0, c = 0"),
        ("c", "poly(c, 3)", "c + I(c**2) + I(c**3)", "I(c ** 2) = 0, I(c ** 3) = 0"),
        ("I(a + b)", "a + b + c", "a + b + c", "a = b, c = 0"),
        ("c", "0 + region + region:c", "c * region", [1, 2, 4, 5]),
        ("a", "a + I(2 * a) + c", "a + c", "c = 0"),
    ],
)
@pytest.mark.parametrize("clustered", [False, True])
def test_it_is_statsmodels_wald_test(small, large, spelled_out, tested, clustered, tmp_path):
    ours = {"cluster": "firm"} if clustered else {"se": "HC3"}
    theirs = (
        {"cov_type": "cluster", "cov_kwds": {"groups": DATA["firm"].to_numpy()}}
        if clustered
        else {"cov_type": "HC3"}
    )
    peer = smf.ols(f"y ~ {spelled_out}", DATA.to_pandas()).fit(use_t=True, **theirs)
    expected = peer.f_test(tested if isinstance(tested, str) else np.eye(6)[tested])
    models = [reloaded(od.fit(DATA, f"y ~ {terms}", **ours), tmp_path) for terms in (large, small)]
    row = od.compare(*models).row(1, named=True)
    assert (row["statistic"], row["p_value"]) == pytest.approx(
        (expected.fvalue, float(expected.pvalue)), rel=1e-7
    )
    assert row["df"] == expected.df_num


@pytest.mark.parametrize("small", ["y ~ c | shop", "y ~ poly(c, 1) | shop"])
def test_within_absorbed_levels_and_with_weights(small):
    small, large = (od.fit(DATA, f, cluster="firm", weights="w") for f in (small, "y ~ c + a + b | shop"))
    assert od.compare(small, large)["p_value"][1] == pytest.approx(large.wald("a = 0, b = 0")["p_value"][0])


def test_from_the_levels_alone():
    small, large = (od.fit(DATA, f, se="HC1") for f in ("y ~ 1 | shop", "y ~ a + b | shop"))
    with pytest.warns(od.OrdinateWarning, match="different kinds of errors"):
        assert od.compare(od.fit(DATA, small.formula), large)["statistic"][1] == pytest.approx(
            large.f_statistic
        )


def test_what_is_not_nested_is_refused():
    with pytest.raises(od.OptionError, match="do not show which coefficients"):
        od.compare(od.fit(DATA, "y ~ log(c)", se="HC1"), od.fit(DATA, "y ~ c + a", se="HC1"))
    with pytest.raises(od.OptionError, match="same absorbed category"):
        od.compare(od.fit(DATA, "y ~ a", se="HC1"), od.fit(DATA, "y ~ a | shop", se="HC1"))


GAPPY = DATA.with_columns(pl.when(pl.int_range(300) % 20 > 0).then("shop"))


@pytest.mark.parametrize(
    ("labels", "columns"),
    [
        (GAPPY["firm"].to_numpy(), "firm"),
        (GAPPY["shop"].to_list(), "shop"),
        (GAPPY["shop"].to_pandas(), "shop"),
        ([GAPPY["firm"], GAPPY["shop"]], ["firm", "shop"]),
        (GAPPY.select("firm", "shop").to_pandas(), ["firm", "shop"]),
        (GAPPY.select("firm", "count").to_numpy(), ["firm", "count"]),
    ],
)
@pytest.mark.parametrize("penalty", [None, od.Ridge(5)])
def test_arrays_cluster_as_a_table_does(labels, columns, penalty):
    x, y, w = GAPPY.select("a", "b").to_numpy(), GAPPY["y"].to_numpy(), GAPPY["w"].to_numpy()
    model = od.fit_arrays(x, y, weights=w, cluster=labels, penalty=penalty)
    table = od.fit(GAPPY, "y ~ a + b", weights="w", cluster=columns, penalty=penalty)
    assert errors(model) == pytest.approx(errors(table), rel=1e-10) and model.n_dropped == table.n_dropped


def test_labels_of_the_wrong_length():
    for labels in ("firm", [1, 2, 3], [np.arange(300), np.arange(4)]):
        with pytest.raises(od.DataError, match="one label for each of the 300 rows"):
            od.fit_arrays(DATA["a"].to_numpy(), DATA["y"].to_numpy(), cluster=labels)
