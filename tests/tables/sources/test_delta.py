"""A Delta table's files are not its rows."""

import json
import re

import numpy as np
import polars as pl
import pytest
from deltalake import DeltaTable

import ordinate as od

ROWS = np.arange(60)
DATA = pl.DataFrame({"y": np.sin(ROWS), "x": ROWS % 10, "year": 2020 + ROWS % 3, "soil": ["a b", "c"] * 30})


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    lake = tmp_path_factory.mktemp("lake")
    DATA.write_delta(lake / "t", delta_write_options={"partition_by": ["year", "soil"]})
    DeltaTable(lake / "t").delete("x > 5")
    DATA.write_csv(lake / "t" / "_export.csv")
    return lake


@pytest.mark.parametrize(
    ("inside", "rows"),
    [
        ("t/year=2020", 12),
        ("t/year=2020/soil=a*", 6),
        ("t/year=*", 36),
        ("t/*/*/*.parquet", 36),
        ("**/*.parquet", 36),
        ("t/**", 36),
    ],
)
def test_a_path_inside_a_table_is_refused_with_advice_that_works(lake, inside, rows):
    with pytest.raises(od.DataError, match="Delta") as refusal:
        od.fit(str(lake / inside), "y ~ x")
    folder, where = re.search(r'folder, (.*?)(?:, .*where="(.*)")?\.$', str(refusal.value)).groups()
    assert od.fit(folder, "y ~ x", where=where).n == rows


def test_a_file_of_a_table_by_any_way(lake, tmp_path, monkeypatch):
    files = sorted(lake.glob("t/year=2020/*/*.parquet"))
    (tmp_path / "link").symlink_to(files[0].parent)
    monkeypatch.chdir(files[0].parent)
    for data in (files[0], files, tmp_path / "link", ".", files[0].name):
        with pytest.raises(od.DataError, match="Delta"):
            od.fit(data, "y ~ x")


def test_whole_tables_and_other_files_are_read(lake):
    assert [od.fit(data, "y ~ x").n for data in (lake, str(lake / "*"), [lake / "t"] * 2)] == [36, 36, 72]
    assert od.fit(lake / "t" / "_export.csv", "y ~ x").n == 60


def test_the_data_folder_of_an_iceberg_table(tmp_path):
    DATA.write_parquet(tmp_path / "data" / "a.parquet", mkdir=True)
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata" / "v1.metadata.json").touch()
    with pytest.raises(od.DataError, match="Iceberg"):
        od.fit(tmp_path / "data", "y ~ x")


def mapped_table(folder, protocol):
    """With x and y renamed to each other's names, and the year only in the log."""
    fields = []
    for i, (name, stored) in enumerate({"Y 1": "x", "x": "y", "year": "col-3"}.items(), 1):
        mapping = {"delta.columnMapping.id": i, "delta.columnMapping.physicalName": stored}
        fields.append(
            {"name": name, "type": "double" if i < 3 else "long", "nullable": True, "metadata": mapping}
        )
    about = {"id": "a", "format": {"provider": "parquet", "options": {}}, "partitionColumns": ["year"]}
    about["schemaString"] = json.dumps({"type": "struct", "fields": fields})
    about["configuration"] = {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "3"}
    log = [{"protocol": protocol}, {"metaData": about}]
    for (year,), part in DATA.group_by("year"):
        part.select(x="y", y=pl.col("x") * 1.0).write_parquet(path := folder / f"{year}.parquet")
        added = {"path": path.name, "size": path.stat().st_size, "modificationTime": 1, "dataChange": True}
        log.append({"add": added | {"partitionValues": {"col-3": str(year)}}})
    (folder / "_delta_log").mkdir()
    (folder / "_delta_log" / f"{0:020}.json").write_text("\n".join(map(json.dumps, log)))
    return folder


def with_features(*features):
    return {
        "minReaderVersion": 3,
        "minWriterVersion": 7,
        "readerFeatures": features,
        "writerFeatures": features,
    }


@pytest.mark.parametrize(
    "protocol",
    [{"minReaderVersion": 2, "minWriterVersion": 5}, with_features("columnMapping", "deletionVectors")],
)
def test_column_mapping(tmp_path, protocol):
    model = od.fit(mapped_table(tmp_path, protocol), "`Y 1` ~ x + C(year)", se="HC1")
    assert model.estimates == pytest.approx(od.fit(DATA, "y ~ x + C(year)").estimates)
    assert model.predict(tmp_path).equals(model.predict(tmp_path))
    assert od.fit(od.Source(tmp_path, rows=25), "`Y 1` ~ x").n == 25


def test_a_feature_that_nothing_here_reads(tmp_path):
    with pytest.raises(od.DataError, match="Export it as Parquet"):
        od.fit(mapped_table(tmp_path, with_features("columnMapping", "unheardOf")), "x ~ year")
