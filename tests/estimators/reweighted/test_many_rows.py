"""Families on rows so many that a sample gives the start, and on every kind of source."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from helpers import errors, estimates
from scipy import sparse

import ordinate as od
from ordinate.estimators.reweighted import warm_start
from ordinate.tables.table import Table

COUNT = 30_000
FAMILIES = {
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "binomial": sm.families.Binomial(),
}


@pytest.fixture(autouse=True)
def _fewer_rows_are_many(monkeypatch):
    monkeypatch.setattr(warm_start, "_LEAST_ROWS", COUNT // 2)


def problem(family):
    rng = np.random.default_rng(0)
    x = np.column_stack([1000 + rng.normal(size=COUNT), rng.exponential(size=COUNT), rng.random(COUNT) < 0.2])
    amounts = rng.gamma(3, np.exp((x - x.mean(axis=0)) @ [0.6, 0.3, -0.5]) / 3)
    y = {"poisson": rng.poisson(amounts), "gamma": amounts, "binomial": rng.poisson(amounts) > 0}[family]
    return x, y.astype(float)


def assert_is_statsmodels(found, x, y, family, **options):
    expected = sm.GLM(y, sm.add_constant(x), FAMILIES[family], **options).fit(tol=1e-11, cov_type="HC0")
    assert estimates(found) == pytest.approx(expected.params, rel=1e-7)
    assert found.details["deviance"] == pytest.approx(expected.deviance, rel=1e-9)
    if family != "gamma":  # where its bread is the observed information, and R's the expected
        assert errors(found) == pytest.approx(expected.bse, rel=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_sample_saves_passes_and_changes_no_answer(family, monkeypatch):
    x, y = problem(family)
    for matrix in (sparse.csr_array(x), x):
        assert_is_statsmodels(warm := od.fit_arrays(matrix, y, family=family, se="HC0"), x, y, family)
    monkeypatch.setattr(warm_start, "_LEAST_ROWS", 2 * COUNT)
    assert warm.details["iterations"] < od.fit_arrays(x, y, family=family).details["iterations"]


@pytest.mark.parametrize("oddity", ["unseen", "all zero in the sample", "far out"])
def test_what_the_sample_misses(oddity):
    x, y = problem("poisson")
    if oddity == "far out":
        x[1, 1] = 2000
    else:
        x[:, 2] = np.arange(COUNT) // 26 == 1
        x[::13, 2] *= oddity != "unseen"
        y[[26, 39]] = 0
    found = od.fit_arrays(x, y, family="poisson", se="HC0")
    means = found.predict(x)
    assert found.converged and found.n == COUNT
    assert np.abs((y - means) @ sm.add_constant(x - x.mean(axis=0))).max() < 1e-6


def test_a_file_is_parsed_once_and_agrees_with_arrays(tmp_path, monkeypatch):
    (x, y), years = problem("poisson"), np.random.default_rng(1).uniform(0.5, 2, COUNT)
    table = pl.DataFrame(
        {"y": y, "a": x[:, 0], "b": x[:, 1], "c": np.where(x[:, 2], "v", "u"), "years": years}
    )
    table.write_csv(tmp_path / "rows.csv")
    readings, read = [], Table.in_source_order
    monkeypatch.setattr(Table, "in_source_order", lambda self: readings.append(1) or read(self))
    formula = "y ~ a + b + c + offset(log(years))"
    found = od.fit(tmp_path / "rows.csv", formula, family="poisson", se="HC0", where="b > 0.1")
    assert len(readings) == 1
    used = x[:, 1] > 0.1
    assert_is_statsmodels(found, x[used], y[used], "poisson", offset=np.log(years[used]))


def test_robust_errors_of_many_rows_name_a_row_of_leverage_one():
    x, y = problem("gamma")
    found = od.fit_arrays(np.column_stack([x, np.arange(COUNT) == 7]), y, se="HC1")
    assert any("Leverage is one in 1 row (data row 8)" in note for note in found.notes)
    expected = sm.OLS(np.delete(y, 7), sm.add_constant(np.delete(x, 7, axis=0))).fit(cov_type="HC0").bse
    assert errors(found)[:-1] == pytest.approx(expected * np.sqrt(COUNT / (COUNT - 5)), rel=1e-8)
