"""Long kept cells travel in batches of bounded bytes, and arrive whole."""

from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pyarrow.parquet import ParquetFile

import ordinate as od
from ordinate.model.passes import outputs
from ordinate.tables import rebatch
from ordinate.tables.sources.text import lines
from ordinate.tables.sources.typed import long_rows
from ordinate.tables.table import Table


@pytest.mark.parametrize("form", ["csv", "parquet", "parquet without pyarrow", "ipc"])
def test_long_cells_are_batched_by_bytes(form, tmp_path, monkeypatch):
    for module, name in [
        (rebatch, "BATCH_BYTES"),
        (outputs, "BATCH_BYTES"),
        (long_rows, "_PIECE_BYTES"),
        (lines, "CHUNK_BYTES"),
        (lines, "FIRST_CHUNK_BYTES"),
    ]:
        monkeypatch.setattr(module, name, 100_000)
    if "without" in form:
        monkeypatch.setattr(long_rows, "find_spec", lambda _: None)
    texts = [None if i % 50 == 7 else f'é "{i}",\n' * 100 for i in range(1000)]
    data = pl.DataFrame({"a.text": texts, "x": range(1000), "day": date(2020, 1, 2)})
    ending = form.split()[0]
    path, output = tmp_path / f"in.{ending}", tmp_path / "out.parquet"
    getattr(data, f"write_{ending}")(path)
    table = Table(path, ["x"])
    table.select({}, ["a.text"])
    assert max(batch.count for batch in table.batches()) < 250
    od.fit({"x": [0, 1, 999], "y": [0, 2, 1998]}, "y ~ x").predict(
        path, keep=["a.text", "day"], output=output
    )
    found = pl.read_parquet(output)
    assert_frame_equal(found["a.text", "day"].cast(pl.String), data["a.text", "day"].cast(pl.String))
    assert found["prediction"].to_list() == pytest.approx(range(0, 2000, 2))
    assert ParquetFile(output).num_row_groups > 5
