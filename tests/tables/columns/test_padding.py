"""Labels that are equal only as numbers stay apart, and numbers that are only spelled otherwise do not."""

import io

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import ordinate as od
from ordinate.tables.sources.text import lines
from ordinate.tables.table import Table

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
PLOTS = ["1.1", "1.2", "1.10", "2", "10"]


def frame(labels, first=0):
    """The mean of y is 10 times a label's place."""
    places = np.repeat(np.arange(len(labels)), 4)
    y = 10.0 * (places + first) + np.tile([-1, 1, -2, 2], len(labels))
    return pl.DataFrame({"y": y, "k": np.repeat(labels, 4), "x": np.tile([1, 1, 2, 2], len(labels))})


def csv(data, **options):
    return od.Source(io.StringIO(data.write_csv(**options)))


def predicted(model, labels):
    data = pl.DataFrame({"k": labels, "x": 1})
    found = model.predict(csv(data) if data["k"].dtype == pl.String else data)["prediction"]
    return found.round(6).to_list()


@pytest.mark.parametrize(
    "labels", [PLOTS, ["042", "0042", "42"], ["1E2", "100"], ["9.0", "9.00", "9.1", "9.10"]]
)
def test_twins_stay_apart_in_every_role(labels):
    data, count = csv(frame(labels)), len(labels)
    for formula in ("y ~ factor(k)", "y ~ 1 | k"):
        assert predicted(od.fit(data, formula), labels) == [10 * i for i in range(count)]
    assert od.fit(data, "y ~ x + (1 | k)").details["levels[k]"] == count
    assert f"({count} clusters" in str(od.fit(data, "y ~ x", cluster="k"))
    assert len(od.fit(data, "y ~ 1", by="k")) == count
    assert [od.fit(data, "y ~ 1", where=f"k == '{label}'").n for label in labels] == [4] * count


def test_folds_and_groups():
    data, named = frame(PLOTS), frame([f"p{i}" for i in range(5)])
    for options in ({"fold_column": "k"}, {"groups": "k", "folds": 5}):
        found, wanted = (od.evaluate(each, "y ~ x", **options).cv for each in (csv(data), named))
        assert found.rmse == pytest.approx(wanted.rmse)


@pytest.mark.parametrize("form", ["frame", "commas", "parquet", "json", "ndjson", "xlsx"])
def test_every_source_of_text(tmp_path, form):
    data, path = frame(PLOTS), tmp_path / f"a.{form}"
    if form == "xlsx":
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for i, row in enumerate([data.columns, *data.rows()]):
                sheet.write_row(i, 0, row)
    elif form == "commas":
        path.write_text(data.write_csv(separator=";").replace(".", ","))
    elif form != "frame":
        getattr(data, f"write_{form}")(path)
    model = od.fit(data if form == "frame" else path, "y ~ 0 + C(k)")
    assert list(model.estimates) == [f"C(k)[{k}]" for k in ("1.1", "1.10", "1.2", "2", "10")]
    assert list(model.estimates.values()) == pytest.approx([0, 20, 10, 30, 40], abs=1e-9)


@pytest.mark.parametrize(
    ("early", "late"), [("1.1", "1.10"), ("1.10", "1.1"), ("042", "0042"), ("042", "42")]
)
def test_twins_that_meet_late(early, late):
    data = pl.concat([frame([early])] * 3000 + [frame([late], 1)])
    for source in (data.with_columns(pl.col("k") + " "), csv(data)):
        assert predicted(od.fit(source, "y ~ C(k)"), [early, late]) == [0, 10]


@pytest.mark.parametrize("formula", ["y ~ C(k)", "y ~ 1 | k"])
@pytest.mark.parametrize(("old", "new"), [(["1.1", "2"], "1.10"), (["042", "043"], "0042")])
def test_twins_that_meet_in_later_tables(tmp_path, formula, old, new):
    od.fit(csv(frame(old)), formula).save(tmp_path / "m.json")
    model, more = od.load(tmp_path / "m.json"), csv(frame([*old, new]))
    assert predicted(model, [*old, new]) == [0, 10, None]
    od.update(model, more).save(tmp_path / "m.json")
    assert predicted(od.load(tmp_path / "m.json"), [*old, new]) == [0, 10, 20]
    merged = od.merge(model, od.fit(csv(frame([old[0], new], 1)[2:]), formula, like=model))
    assert predicted(merged, [old[1], new]) == [10, 20]


DOSES, PADDED = ["0.5", "1", "2"], ["0.50", "1.00", "2.00"]
ALIKE = [
    (DOSES, PADDED),
    (PADDED, DOSES),
    (["1", "2", "10"], ["01", "02", "10"]),
    (["01", "02", "10"], ["001", "002", "010"]),
]


@pytest.mark.filterwarnings("error::ordinate.OrdinateWarning")
@pytest.mark.parametrize(("old", "new"), [*ALIKE, (["0.5", "2.50", "03"], ["0.50", "2.5", "3"])])
def test_a_later_table_without_twins_goes_by_value(tmp_path, old, new):
    od.fit(csv(frame(old)), "y ~ C(k)").save(tmp_path / "m.json")
    model, later = od.load(tmp_path / "m.json"), csv(frame(new))
    assert predicted(model, new) == [0, 10, 20]
    assert model.score(later).n == 12
    for joined in (od.update(model, later), od.merge(model, od.fit(later, "y ~ C(k)"))):
        assert (joined.n, joined.rank, predicted(joined, old)) == (24, 3, [0, 10, 20])


def test_zeros_that_first_show_in_an_update():
    model = od.update(od.fit(csv(frame(["10", "11"])), "y ~ C(k)"), csv(frame(["10", "11", "01"])))
    assert not model.notes
    assert predicted(model, ["1"]) == predicted(model, ["01"]) == [20]


@pytest.mark.parametrize(("early", "wanted"), [("2", 0), ("1.1", None)])
def test_zeros_that_show_late_in_a_later_table(monkeypatch, early, wanted):
    for size in ("FIRST_CHUNK_BYTES", "CHUNK_BYTES"):
        monkeypatch.setattr(lines, size, 1 << 14)
    model = od.fit(csv(frame(["1.1", "2"])), "y ~ C(k)")
    assert predicted(model, ["2"] * 20_000 + [early] + ["2"] * 20_000 + ["1.10"])[-1] == wanted


def test_twins_cannot_be_matched_to_levels_of_no_one_padding():
    model = od.fit(csv(frame(["1.10", "1.2"])), "y ~ C(k)")
    with pytest.raises(od.DataError, match="only by value"):
        predicted(model, ["1.1", "1.10"])
    with pytest.raises(od.OptionError, match="cannot be merged"):
        od.merge(model, od.fit(csv(frame(["1.1", "1.10"])), "y ~ C(k)"))


def files(folder, *labels):
    for i, each in enumerate(labels):
        frame(each).write_csv(folder / f"{i}.csv")
    return folder


@pytest.mark.parametrize("labels", ALIKE)
def test_files_that_are_each_consistent_join_by_value(tmp_path, labels):
    data = files(tmp_path, *labels)
    for formula in ("y ~ C(k)", "y ~ 1 | k"):
        model = od.fit(data, formula)
        assert predicted(model, labels[0]) == predicted(model, labels[1]) == [0, 10, 20]
        assert "are taken for one level" in " ".join(model.notes)
    assert "(3 clusters" in str(od.fit(data, "y ~ x", cluster="k"))
    assert len(od.fit(data, "y ~ 1", by="k")) == 3


def test_twins_in_one_of_several_files(tmp_path):
    model = od.fit(files(tmp_path, ["2.50"], ["1.1", "1.10", "2.5"]), "y ~ C(k)")
    assert model.rank == 4
    assert "'2.50' and '2.5' are in different files" in " ".join(model.notes)


def test_questions_name_twins():
    data = csv(frame(PLOTS))
    model = od.fit(data, "y ~ C(k, ref='1.10')")
    assert model.estimates["Intercept"] == pytest.approx(20)
    assert model.means(data, "k")["estimate"].to_list() == pytest.approx([0, 20, 10, 30, 40], abs=1e-9)
    with pytest.warns(od.OrdinateWarning, match="Give it as text"):
        assert predicted(model, [1.2, 10.0]) == [10, 40]


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["999", "2020"], ["999", "2020"]),
        (["09", "10", "100"], ["9", "10", "100"]),
        (["0.50", "1.25", "10.00"], ["0.5", "1.25", "10"]),
        (["0.5", "2.50", "10"], ["0.5", "2.5", "10"]),
        ([".5", "1e+05"], ["0.5", "100000"]),
    ],
)
def test_labels_without_twins_are_their_values(labels, names):
    model, wanted = od.fit(csv(frame(labels)), "y ~ 0 + C(k)"), [10 * i for i in range(len(labels))]
    assert list(model.estimates) == [f"C(k)[{name}]" for name in names]
    assert len(model.notes) == 1  # that there is no intercept
    assert predicted(model, labels) == predicted(model, list(map(float, labels))) == wanted
    assert predicted(model, [f"{float(labels[-1]):.1f}", "NA"]) == [wanted[-1], None]


def test_questions_on_rows_with_a_new_twin():
    model, later = od.fit(csv(frame(["1.1", "2"])), "y ~ C(k) + x"), csv(frame(["1.1", "2", "1.10"]))
    assert model.means(later, "k")["estimate"].to_list() == pytest.approx([0, 10], abs=1e-9)
    assert model.score(later).n == 8


def test_one_typed_row_needs_no_table(monkeypatch):
    model = od.fit(csv(frame(["09", "10"])), "y ~ C(k)")
    monkeypatch.delattr(Table, "select")
    assert model.predict({"k": 10})["prediction"][0] == pytest.approx(10)


def test_a_model_of_typed_numbers_takes_any_spelling():
    assert predicted(od.fit(frame([1.1, 42.0]), "y ~ C(k)"), ["1.10", "0042"]) == [0, 10]


def test_a_whole_number_with_a_point_is_the_same_code():
    model = od.fit(csv(frame(["1", "1.0", "2"])), "y ~ C(k)")
    assert model.rank == 2
    assert "'1' and '1.0' are taken for one level" in " ".join(model.notes)


def test_a_label_that_lost_its_zeros():
    model = od.fit(csv(frame(["042", "043"])), "y ~ C(k)")
    assert predicted(model, ["43"]) == [10]
    with pytest.raises(od.DataError, match="'042' and '42' are both"):
        od.update(model, csv(frame(["042", "42"])))
