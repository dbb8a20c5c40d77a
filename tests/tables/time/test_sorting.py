import numpy as np
import polars as pl
import pytest

from ordinate.tables.time import sorting


@pytest.mark.parametrize("arrangement", ["shuffled", "sorted", "backwards"])
def test_runs_on_disk_merge_into_one_order_and_few_rows_are_held(arrangement, monkeypatch):
    monkeypatch.setattr(sorting, "RUN_BYTES", 40_000)
    monkeypatch.setattr(sorting, "_BLOCKS", 16)
    random = np.random.default_rng(0)
    rows = pl.DataFrame(
        {"label": random.choice(["a", "b", "é", ""], 20_000), "time": random.integers(0, 50, 20_000)}
    )
    rows = rows.with_columns(pl.col("label").replace("", None)).with_row_index("row")
    by = ["label", "time", "row"]
    expected = rows.sort(by, nulls_last=True)
    given = {"shuffled": rows, "sorted": expected, "backwards": expected.reverse()}[arrangement]
    frames = list(sorting.sorted_frames(given.iter_slices(700), by))
    assert pl.concat(frames).equals(expected)
    assert max(frame.height for frame in frames) < rows.height / 3


def test_no_rows_sort_to_none():
    assert list(sorting.sorted_frames([], ["row"])) == []


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_keys_sorts_as_polars_does(seed):
    random, count = np.random.default_rng(seed), 2000
    pools = {
        "text": ["", "a", "B", "é", "z", "a long label, not held inline", None],
        "fractions": [-0.0, 0.0, 0.5, -2.25, 1e300, -np.inf, None],
        "far apart": [1.0 - 2**31, 0.0, 2.0**31 - 1, None],
        "as far": [1 - 2**31, 7, 2**31 - 1],
        "past doubles": [2**60, 2**60 + 1, -(2**62), None],
    }
    columns = {
        name: [pool[i] for i in random.integers(len(pool), size=count)] for name, pool in pools.items()
    }
    rows = pl.DataFrame(columns).with_columns(row=random.permutation(count))
    by = [*random.permutation(list(pools)).tolist(), "row"]
    assert pl.concat(sorting.sorted_frames([rows], by)).equals(rows.sort(by, nulls_last=True))
