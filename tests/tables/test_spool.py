"""A spool gives its records back in any order, and keeps within its share of the disk."""

import numpy as np
import pytest

import ordinate as od
from ordinate.estimators.descent import shuffled_rows
from ordinate.tables import spool


def with_free_bytes(monkeypatch, free):
    usage = spool.shutil.disk_usage(".")._replace(free=free)
    monkeypatch.setattr(spool.shutil, "disk_usage", lambda _: usage)


@pytest.mark.parametrize("in_memory", [1, 4, 100])
def test_reading_and_appending_may_take_turns(in_memory):
    records = spool.Spool(in_memory)
    assert [records.append(each) for each in (b"one", b"", b"three")] == [0, 1, 2]
    assert records[0] == b"one"
    assert records.append(b"four") == 3
    assert [records[i] for i in (3, 1, 2, 0)] == [b"four", b"", b"three", b"one"]


def test_past_half_of_the_free_space_it_takes_no_more(monkeypatch):
    with_free_bytes(monkeypatch, 10)
    records = spool.Spool()
    records.append(b"1234")
    assert records.is_whole
    for record in (b"56", b"5"):  # the second would fit, but would leave a gap
        with pytest.raises(OSError, match="No space"):
            records.append(record)
    assert not records.is_whole


def test_descent_without_room_says_where_to_find_more(monkeypatch):
    with_free_bytes(monkeypatch, 100)
    monkeypatch.setattr(shuffled_rows, "IN_MEMORY_BYTES", 0)
    with pytest.raises(od.LimitError, match="Set TMPDIR to a larger disk"):
        od.fit({"x": np.arange(50.0), "y": np.arange(50.0) % 7}, "y ~ x", solver="sgd")
