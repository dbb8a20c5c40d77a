"""Boundaries on 32-bit floats, against the same table in doubles."""

import contextlib
import json
import sqlite3

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, close
from panels import reloaded

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore:.*outside the training range")
X = np.arange(60.0)
DOUBLES = pl.DataFrame(
    {"dose": [0.1, 0.2, 0.3, 0.7, 0.9] * 12, "limit": 0.2, "x": np.cos(X), "y": np.sin(9 * X)}
)
SINGLES = DOUBLES.cast({"dose": pl.Float32})
WIDENED = SINGLES.cast({"dose": pl.Float64})


@pytest.mark.parametrize(
    ("where", "n"),
    [
        ("dose <= 0.2", 24),
        ("dose > 0.2", 36),
        ("dose < 0.7", 36),
        ("0.7 <= dose", 24),
        ("dose == 0.3", 12),
        ("dose != '0.3'", 48),
        ("dose %in% c(0.1, 0.7)", 24),
        ("dose %in% seq(0.1, 0.3, 0.1)", 36),
        ("dose <= 1/5", 24),
        ("abs(-dose) <= limit", 24),
        ("limit >= dose", 24),
        ("dose >= 0.20000000298023224", 48),
        ("dose <= 0.19999999", 12),
        ("dose < 1e300 & dose > -Inf", 60),
    ],
)
def test_a_filter_on_32_bit_floats_keeps_its_boundary(where, n):
    assert od.fit(SINGLES, "y ~ x", where=where).n == n


def test_every_source_keeps_the_boundary(tmp_path):
    SINGLES.to_pandas().to_stata(tmp_path / "a.dta")
    SINGLES.write_ipc(tmp_path / "a.arrow")
    DOUBLES.write_parquet(tmp_path / "a.parquet")
    SINGLES.write_parquet(tmp_path / "b.parquet")
    arrays = {column.name: column.to_numpy() for column in SINGLES}
    pandas = SINGLES.to_pandas(), SINGLES.to_pandas().astype({"dose": "Float32"})
    for data in (*pandas, SINGLES.to_arrow(), SINGLES.lazy(), arrays, *tmp_path.iterdir()):
        assert od.fit(data, "y ~ x", where="dose <= 0.2").n == 24
    assert od.fit(od.Source(str(tmp_path / "*.parquet"), chunk_rows=7), "y ~ x", where="dose <= 0.2").n == 48


def test_a_pandas_category_of_32_bit_floats_keeps_the_labels_of_its_values():
    model = od.fit(SINGLES.to_pandas().astype({"dose": "category"}), "y ~ dose")
    assert "dose[0.20000000298023224]" in model.estimates


def test_doubles_and_zeros_are_compared_exactly():
    assert od.fit(WIDENED, "y ~ x", where="dose <= 0.2").n == 12
    zeros = SINGLES.with_columns(pl.col("dose").floor())
    assert od.fit(zeros, "y ~ x", where="dose < 1e-60").n == 60


@pytest.mark.parametrize(
    "terms",
    [
        "I(dose <= 0.2)",
        "ifelse(dose < 0.7, x, 0)",
        "cut(dose, c(0, 0.2, 0.9))",
        "cut(dose, c(0, 0.7, 1), right=FALSE)",
    ],
)
def test_terms_keep_the_boundary_in_fits_predictions_and_updates(terms, tmp_path):
    formula, where = f"y ~ {terms}", "dose != 0.3"
    right = od.fit(DOUBLES, formula, where=where)
    model = reloaded(od.fit(SINGLES, formula, where=where), tmp_path)
    assert model.estimates == close(right.estimates, 1e-12)
    wanted = close(right.predict(DOUBLES)["prediction"].to_list(), 1e-12)
    for fitted, data in [(model, SINGLES), (model, DOUBLES), (model, WIDENED), (right, SINGLES)]:
        assert fitted.predict(data)["prediction"].to_list() == wanted
        updated = od.update(fitted, data)
        assert updated.n == 96 and updated.estimates == close(right.estimates, 1e-12)


@pytest.mark.usefixtures("with_flags")
def test_a_model_of_format_2_compares_as_it_did(tmp_path):
    """The files were made by the last release of that format, from SINGLES."""
    folder = ROOT / "tests" / "model_files" / "v2-float32"
    model = reloaded(od.load(folder / "model.json"), tmp_path)
    expected = json.loads((folder / "expected.json").read_text())
    assert model.predict(SINGLES[:5])["prediction"].to_list() == close(expected["predictions"], 1e-12)
    updated = od.update(model, SINGLES[:30])
    assert (updated.n, updated.estimates) == (expected["updated_n"], close(expected["updated"], 1e-12))
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t AS SELECT ? AS dose, ? AS x", SINGLES["dose", "x"].row(1))
        assert database.execute(model.to_sql("t", "sqlite")).fetchone()[0] == pytest.approx(
            expected["predictions"][1]
        )
    with pytest.raises(od.OptionError, match=r"compared the 32-bit 'dose' exactly.*--like"):
        od.merge(model, od.fit(SINGLES, model.formula, where="dose != 0.7"))
    merged = od.merge(model, od.fit(SINGLES[:30], model.formula, where="dose != 0.7", like=model))
    assert merged.estimates == close(expected["updated"], 1e-12)
