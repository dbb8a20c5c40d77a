"""Sums under labels, against dictionaries, however the rows are cut up and added."""

import pickle
from collections import defaultdict
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
import polars as pl
import pytest

import ordinate as od
from ordinate import limits
from ordinate.kernels.labels import Labels
from ordinate.kernels.pair import Pair
from ordinate.kernels.rows import INTERCEPT, Codes, Rows
from ordinate.moments import keyed
from ordinate.moments.absorbed.levels import LevelSums
from ordinate.moments.gather import moments_of
from ordinate.moments.keyed import KeyColumn, KeyedSums, Run, combinations
from ordinate.tables import batch
from ordinate.tables.batch import distinct


def added_in_a_tree(parts, rng):
    parts = list(parts)
    while len(parts) > 1:
        at = rng.integers(len(parts) - 1)
        parts[at : at + 2] = [pickle.loads(pickle.dumps(parts[at] + parts[at + 1]))]  # noqa: S301 (as on Dask)
    return parts[0]


def codes_of(values):
    labels, codes = np.unique(values, return_inverse=True)
    return Codes(codes, tuple(map(str, labels)))


def as_dict(*runs):
    found = {}
    for run in runs:
        keys = zip(*(Labels(column.labels[column.codes]) for column in run.keys))
        found |= dict(zip(keys, run.sums.tolist()))
    assert len(found) == sum(run.count for run in runs)
    return found


@pytest.fixture(params=["as it is", "weak"])
def any_hash(request, monkeypatch):
    """With two bits of hash, nearly all labels collide."""
    if request.param == "weak":
        strong = pl.Series.hash
        monkeypatch.setattr(pl.Series, "hash", lambda values, seed: strong(values, seed) % 4)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("many_rows", [8, 1 << 18])
def test_keyed_sums_equal_a_dictionary(seed, many_rows, monkeypatch):
    monkeypatch.setattr(keyed, "_MANY_ROWS", many_rows)
    rng = np.random.default_rng(seed)
    sizes, stride = rng.choice([1, 3, 40, 5000], 1 + seed % 3), rng.choice([1, 10**9])
    expected, parts = defaultdict(lambda: np.zeros(2)), []
    for count in rng.integers(1, 80, 25):
        labels, values = (
            (rng.integers(0, sizes, (count, len(sizes))) - 1) * stride,
            rng.integers(-9, 9, (count, 2)),
        )
        columns = [
            KeyColumn.of(codes_of(own)) if rng.random() < 0.1 * (seed % 2) else KeyColumn.of_integers(own)
            for own in labels.T
        ]
        keys, places = combinations(columns)
        sums = np.zeros((len(keys[0].codes), 2))
        np.add.at(sums, places, values)
        parts.append(KeyedSums.of(Run(keys, sums)))
        for key, row in zip(labels, values):
            expected[tuple(map(str, key))] += row
    before, expected = [as_dict(*part.runs) for part in parts], {k: v.tolist() for k, v in expected.items()}
    for total in (reduce(add, parts), added_in_a_tree(parts, rng)):
        assert as_dict(total.merged()) == as_dict(*total.pieces()) == expected
        assert total.least_count <= len(expected) and total.rows <= 3 * len(expected)
    assert [as_dict(*part.runs) for part in parts] == before


def test_labels_that_collide_stay_apart(any_hash):
    cells = [f"a label that is long, {i}" for i in np.random.default_rng(0).integers(0, 150, 400)]
    codes, labels = distinct(pl.Series(cells))
    assert labels.to_list() == list(dict.fromkeys(cells)) and labels[codes].to_list() == cells
    known = Labels(labels[:100])
    assert known.places(Labels.of(cells)).tolist() == np.where(codes < 100, codes, -1).tolist()


def test_a_whole_number_is_the_same_label_as_its_text():
    numbers, text = Labels(pl.Series([7, -1, 10])), Labels.of(["10", "07", "7", "7.5"])
    assert numbers.places(text).tolist() == [2, -1, 0, -1]
    assert text.places(numbers).tolist() == [2, -1, 0]
    assert (list(numbers), numbers[1], numbers[:2]) == (["7", "-1", "10"], "-1", ("7", "-1"))


def level_rows(moments):
    scale = 2.0 ** np.maximum(moments.exponents + moments.exponents[0], -1000)
    rows = (dict(zip(moments.keys, row)) for row in moments.level_sums.sums.hi * scale)
    return {label: {k: v for k, v in row.items() if v} for label, row in zip(moments.level_sums.labels, rows)}


@pytest.mark.parametrize("seed", range(5))
def test_each_group_has_its_own_levels(seed, kernel):
    rng, parts = np.random.default_rng(seed), []
    expected = defaultdict(lambda: defaultdict(lambda: defaultdict(float)))
    for count in rng.integers(1, 40, 12):
        keys = (INTERCEPT, *((j, 0) for j in rng.permutation(4)[:2].tolist()))
        values = np.column_stack([np.ones(count), rng.integers(1, 9, (count, 2))])
        values[:, 1:] *= [2.0**300 if key == (3, 0) else 1 for key in keys[1:]]
        groups, levels, weights = (
            rng.integers(0, 5, count),
            rng.integers(0, 30, count),
            rng.integers(1, 4, count),
        )
        rows = Rows(count, keys, (values,), None, weights.astype(float))
        parts.append(moments_of(rows, codes_of(groups), [codes_of(levels)])[0])
        for group, level, row in zip(groups, levels, values * weights[:, None] / 4):
            for key, value in zip(keys, row):
                expected[str(group)][str(level)][key] += value

    def each_group(moments):
        present = np.ones(len(moments.keys), bool)
        return {label: moments.group(index, present) for index, label in enumerate(moments.groups)}

    whole = added_in_a_tree(parts, rng).discounted(0.25)
    stacked = added_in_a_tree(
        (replace(own, groups=(label,)) for label, own in each_group(whole).items()), rng
    )
    for moments in (whole, stacked):
        assert {label: level_rows(own) for label, own in each_group(moments).items()} == expected
    without_last = whole.group(0, np.arange(len(whole.keys)) < len(whole.keys) - 1)
    assert without_last.level_sums.sums.shape[1] == len(without_last.keys)


def test_level_sums_keep_their_order_until_added_and_both_halves_after(kernel):
    levels = LevelSums.of_group(["10", "9"], Pair(np.array([[1.0], [2.0]]), np.full((2, 1), 2.0**-80)))
    assert list(levels.with_columns(lambda sums: sums.scaled(1)).labels) == ["10", "9"]
    total = levels + levels
    assert list(total.labels) == ["9", "10"]
    assert (total.sums.hi.tolist(), total.sums.lo.tolist()) == ([[4.0], [2.0]], [[2.0**-79]] * 2)


@pytest.fixture(scope="module")
def panel():
    rng, n = np.random.default_rng(0), 900
    shop = rng.integers(0, 120, n)
    columns = {"shop": shop, "day": rng.integers(0, 50, n), "x": rng.normal(size=n), "y": rng.normal(size=n)}
    return pl.DataFrame(columns).with_columns(name=pl.format("s{}", "shop"), region=pl.col("shop") // 4)


@pytest.mark.parametrize(("column", "order"), [("shop", int), ("name", str)])
def test_effects_come_in_one_order_however_the_rows_came(panel, column, order, tmp_path):
    formula = f"y ~ x | {column}"
    od.fit(panel[:100], formula).save(tmp_path / "m.json")
    whole = od.fit(panel, formula).effects
    assert whole["level"].to_list() == sorted(map(str, panel[column].unique()), key=order)
    chunked = od.fit(od.Source(panel.reverse(), chunk_rows=37), formula)
    for model in (chunked, od.update(od.load(tmp_path / "m.json"), panel[100:])):
        assert model.effects["level"].equals(whole["level"])
        np.testing.assert_allclose(model.effects["effect"], whole["effect"], rtol=1e-14)


@pytest.mark.parametrize("few_labels", [0, 1000])
def test_labels_are_tidied_and_spelled_as_for_any_category(few_labels, monkeypatch):
    monkeypatch.setattr(batch, "_FEW_LABELS", few_labels)
    data = {
        "name": ["é", "e\u0301", " é\u3000", "b", "b\x1f", "NA", None, "c"],
        "size": [2, 2, -0.0, 0, None, 2.5, 1e15, 2],
        "y": [1.0, 2, 3, 4, 5, 6, 7, 8],
    }
    source = od.Source(pl.DataFrame(data, strict=False), chunk_rows=2, na=["NA"])
    assert od.fit(source, "y ~ 1 | name").effects.rows() == [("b", 4.5), ("c", 8.0), ("é", 2.0)]
    assert od.fit(source, "y ~ 1 | size").effects["level"].to_list() == ["0", "2", "2.5", str(10**15)]


@pytest.mark.parametrize("many_rows", [8, 1 << 18])
def test_two_way_clusters_equal_the_sandwich(panel, many_rows, monkeypatch):
    monkeypatch.setattr(keyed, "_MANY_ROWS", many_rows)
    x, y, n = np.column_stack([np.ones(len(panel)), panel["x"]]), panel["y"].to_numpy(), len(panel)
    bread = np.linalg.inv(x.T @ x)
    scores, meat = x * (y - x @ bread @ x.T @ y)[:, None], 0
    for sign, columns in ((1, ["name"]), (1, ["day"]), (-1, ["name", "day"])):
        sums = defaultdict(float)
        for key, score in zip(panel[columns].rows(), scores):
            sums[key] += score
        meat += sign * len(sums) / (len(sums) - 1) * sum(np.outer(s, s) for s in sums.values())
    models = [
        od.fit(od.Source(panel, chunk_rows=41), "y ~ x", cluster=["name", "day"], threads=threads)
        for threads in (1, 3)
    ]
    expected = np.sqrt(np.diag(bread @ meat @ bread) * (n - 1) / (n - 2))
    assert models[0].std_errors == models[1].std_errors
    np.testing.assert_allclose(list(models[0].std_errors.values()), expected, rtol=1e-12)


def test_one_late_row_in_another_cluster_ends_the_nesting(panel):
    strayed = pl.concat([panel, panel[:1].with_columns(region=(pl.col("region") + 1) % 30)])
    for data, levels in ((panel, 1), (strayed, panel["shop"].n_unique())):
        source, n = od.Source(data, chunk_rows=30), len(data)
        plain, scaled = (od.fit(source, "y ~ x | name", cluster="region", se=se) for se in ("HC0", "HC1"))
        ratio = (scaled.std_errors["x"] / plain.std_errors["x"]) ** 2
        assert ratio == pytest.approx((n - 1) / (n - 1 - levels), rel=1e-12)


@pytest.mark.parametrize("chunk_rows", [50, 500, 1000])
def test_the_limit_on_levels_is_exact(panel, chunk_rows, monkeypatch):
    source, count = od.Source(panel, chunk_rows=chunk_rows), panel["shop"].n_unique()
    monkeypatch.setattr(limits, "ABSORBED_LEVELS", count)
    od.fit(source, "y ~ x | shop")
    monkeypatch.setattr(limits, "ABSORBED_LEVELS", count - 1)
    with pytest.raises(od.LimitError, match="levels"):
        od.fit(source, "y ~ x | shop")
