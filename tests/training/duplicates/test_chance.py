"""Copies are told from the repeats that discrete and rounded data have by nature."""

import numpy as np
import polars as pl
import pytest

import ordinate as od

RESPONSES = {
    "yes or no": lambda rng, mean: 1.0 * (mean + rng.logistic(size=len(mean)) > 0),
    "nearly sure": lambda rng, mean: 1.0 * (6 * mean + rng.logistic(size=len(mean)) > 0),
    "count": lambda rng, mean: 1.0 * rng.poisson(np.exp(mean / 2)),
    "log of a count": lambda rng, mean: np.log1p(rng.poisson(np.exp(2 + mean))),
    "rounded": lambda rng, mean: rng.normal(mean).round(1),
    "rounded, far apart": lambda rng, mean: rng.normal(100 * mean, 2).round(),
    "rounded, with little noise": lambda rng, mean: rng.normal(10 * mean, 0.3).round(),
    "mostly zero": lambda rng, mean: (rng.logistic(mean) > 1) * rng.lognormal(size=len(mean)),
    "measured": lambda rng, mean: rng.normal(mean),
}


def table(response, levels, n=300):
    """Two categories of so many levels; or, with none, two measured numbers."""
    rng = np.random.default_rng(0)
    if not levels:
        a, b = rng.normal(size=(2, n))
        return pl.DataFrame({"a": a, "b": b, "y": RESPONSES[response](rng, a + b)})
    a, b = rng.integers(0, levels, (2, n))
    y = RESPONSES[response](rng, rng.normal(size=levels)[a] + rng.normal(size=levels)[b])
    return pl.DataFrame({"a": [f"a{i}" for i in a], "b": [f"b{i}" for i in b], "y": y})


def observations(data, formula="y ~ a + b", **options):
    """How many the evidence counts."""
    return od.fit(data, formula, penalty=od.Bayes(), **options)._fit.n


@pytest.mark.parametrize("levels", [2, 5, 15])
@pytest.mark.parametrize("response", RESPONSES)
def test_repeats_by_chance_all_count(response, levels):
    data = table(response, levels)
    assert observations(data) == 300
    assert observations(data.group_by("a", "b", "y").len(), frequency_weights="len") == 300


@pytest.mark.parametrize("levels", [0, 15])
@pytest.mark.parametrize("response", RESPONSES)
def test_a_sparse_table_with_each_row_twice_counts_once(response, levels):
    """Rows that coincide by chance may be counted with the copies, so the count can fall a little short."""
    assert 230 < observations(pl.concat([table(response, levels)] * 2)) < 300.001


@pytest.mark.parametrize(("response", "levels"), [("measured", 0), ("measured", 2), ("yes or no", 0)])
def test_a_resample_has_kishs_effective_size(response, levels):
    drawn = np.random.default_rng(1).integers(0, 300, 300)
    assert observations(table(response, levels)[drawn]) == pytest.approx(
        300**2 / (np.bincount(drawn) ** 2).sum()
    )


def test_weights_on_measured_rows_with_a_rare_outcome_are_copies():
    counts = np.random.default_rng(2).integers(1, 20, 150)
    data = table("measured", 0, 150).with_columns(y=1.0 * (pl.col("y") > 3), f=counts)
    assert observations(data, frequency_weights="f") == pytest.approx(counts.sum() ** 2 / (counts @ counts))


def test_weights_on_a_sparse_table_of_rounded_measurements_are_copies():
    counts = np.random.default_rng(2).integers(1, 6, 150)
    data = table("rounded", 15, 150).with_columns(f=counts)
    assert observations(data, frequency_weights="f") == pytest.approx(
        counts.sum() ** 2 / (counts @ counts), rel=0.1
    )


def test_prices_that_heap_on_round_numbers_are_no_copies():
    for column in ("Central_Air", "Bldg_Type", "Year_Sold", "Second_Flr_SF"):
        assert observations("examples/ames.csv", f"Sale_Price ~ {column}") == 2930


def test_a_category_that_fixes_the_response_is_no_copy():
    product = np.random.default_rng(0).integers(0, 60, 400)
    data = {"a": [f"p{i}" for i in product], "y": np.random.default_rng(1).lognormal(size=60)[product]}
    assert observations(data, "y ~ a") == 400


def test_rows_in_which_nothing_happened_are_no_copies():
    idle = pl.DataFrame(np.zeros((200, 3)), schema=["a", "b", "y"], orient="row")
    assert observations(pl.concat([table("measured", 0), idle])) == 500


# After R's `trees`. Two pairs of rows share their predictors, and nearly their volume.
TREES = pl.DataFrame(
    {
        "a": [8.3, 8.6, 8.8, 10.5, 10.7, 10.8, 11, 11, 11.1, 11.2, 11.3, 11.4, 11.4, 11.7, 12, 18, 18],
        "b": [70, 65, 63, 72, 81, 83, 66, 75, 80, 75, 79, 76, 76, 69, 75, 80, 80],
        "y": [
            10.3,
            10.3,
            10.2,
            16.4,
            18.8,
            19.7,
            15.6,
            18.2,
            22.6,
            19.9,
            24.2,
            21,
            21.4,
            21.3,
            19.1,
            51.5,
            51,
        ],
    }
)
GROUPS = pl.DataFrame({"a": list("pqr") * 8, "y": np.random.default_rng(0).normal(5, 0.7, 24).round(2)})


@pytest.mark.parametrize("data", [TREES, GROUPS])
@pytest.mark.parametrize(("least", "most"), [(2, 2), (5, 5), (1, 5), (1, 20)])
def test_copies_in_a_small_table_are_found(data, least, most):
    data = data.unique(maintain_order=True)
    counts = np.random.default_rng(0).integers(least, most + 1, len(data))
    found = observations(data.with_columns(f=counts), "y ~ .", frequency_weights="f")
    assert found == pytest.approx(counts.sum() ** 2 / (counts @ counts))


def test_a_small_table_of_discrete_rows_twice_counts_once():
    assert observations(pl.concat([table("count", 5, 20)] * 2)) == pytest.approx(20)


def test_ties_at_the_times_of_censoring_are_no_copies():
    """MASS's `motors`."""
    data = {
        "a": [150] + [170] * 8 + [190] * 4 + [220] * 3,
        "b": [0, 0] + [1] * 7 + [0, 1, 1, 1, 0, 1, 1],
        "y": [8064, 5448, 1764, 2772, 3444, 3542, 3780, 4860, 5196, 1680, 408, 1344, 1440, 528, 408, 504],
        "f": [10, 3] + [1] * 7 + [5, 2, 2, 1, 5, 2, 3],
    }
    assert observations(data, frequency_weights="f") == 40


def test_ties_that_gather_on_the_usual_responses_are_no_copies():
    a, b = np.random.default_rng(0).geometric(0.3, (2, 300))
    assert observations({"a": a, "b": b, "y": np.maximum(a + b - 8, 0) // 3}) == 300
