"""A table as people write it gives the clean table's result, or a message that names the cause."""

import io
import re

import polars as pl
import pytest
from helpers import run
from samples import FORMULA, TABLE, assert_reads_clean, assert_refused, lines, predicted, saved, text

import ordinate as od

HEADER, *ROWS = lines()


def joined(*rows):
    return "\n".join(rows) + "\n"


def german(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


def with_cell(column, row, cell):
    return text(",", TABLE.with_columns(TABLE[column].cast(str).scatter(row - 1, cell)))


SAME = {
    **{f"separator {sep!r}": text(sep) for sep in (";", "\t", "|", " ", ", ", " ; ")},
    "aligned": joined(*("".join(f"{cell:>12}" for cell in line.split(",")) for line in lines())),
    **{f"line end {end!r}": text().replace("\n", end) for end in ("\r\n", "\r", "\r\r\n")},
    "no last line end": text().strip(),
    "byte-order mark": "\ufeff" + text(),
    "sep line": "sep=:\n" + text(":"),
    "trailing separator": text().replace("\n", ",\n"),
    "trailing separator in rows": joined(HEADER, *(row + "," for row in ROWS)),
    "title": joined('"Best" sales; by town, price', "Source:,the county", "", HEADER, *ROWS),
    "padded title": joined("Sales,,,,,", ",,,,,", HEADER, *ROWS),
    "empty rows": joined(HEADER, "", *ROWS[:5], "", "  ", *ROWS[5:], ",,,,,", ""),
    "spaces": joined(*(f" {line.replace(',', ' , ')} " for line in lines())),
    "capitals": joined(HEADER.upper(), *ROWS),
    "unicode forms": text().replace("area", "ａｒｅａ").replace("ö", "o\u0308", 3),
    "decimal commas": text(";", price=german, rate=german, area=german),
    "quoted decimal commas": text(price=german, rate=german),
    "thousands": text(price="{:,}".format, area="{:,}".format),
    "thin spaces": text(";", area=lambda x: f"{x:,}".replace(",", "\u202f")),
    "apostrophes": text(area=lambda x: f"{x:,}".replace(",", "'")),
    "dollars": text(price="${:,.2f}".format, rate=lambda x: f"${x}" if x > 0 else f"(${-x})"),
    "euros": text(";", rate=lambda x: german(x) + " €"),
    "percent": text(rate="{}%".format),
    "minus sign": text(rate=lambda x: str(x).replace("-", "−")),
    "trailing minus": text(rate=lambda x: f"{-x}-" if x < 0 else str(x)),
    "full-width digits": text(area=lambda x: "".join(chr(0xFF10 + int(digit)) for digit in str(x))),
    "truth in capitals": text(pool=lambda x: str(x).upper()),
    "truth in small letters": text(pool=lambda x: str(x).lower()),
    **{
        pattern: text(sold=f"{{:{pattern}}}".format)
        for pattern in (
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%Y",
            "%m/%d/%y",
            "%Y/%m/%d",
            "%d-%b-%Y",
            "%d-%b-%y",
            "%B %d, %Y",
            "%d %b %Y",
            "%Y-%m-%dT%H:%M:%SZ",
            "%Y-%m-%d %H:%M:%S+00:00",
            "%m/%d/%Y %I:%M %p",
        )
    },
}

TOTAL = f"{TABLE['price'].sum():.0f},{TABLE['area'].sum()},,,,Total"
UNITS = "USD,sq ft,%,day,,"

REFUSED = {
    "a word": (with_cell("area", 7, "big"), "column 'area', data row 7: 'big'", "--na 'big'"),
    "a unit": (with_cell("rate", 3, "2.5 kg"), "data row 3: '2.5 kg'"),
    "units throughout": (text(area="{} sq ft".format), "data row 1", "taking the units out"),
    "units in front": (text(rate="kr {}".format), "data row 1", "taking the units out"),
    "two decimal marks": (with_cell("rate", 3, "2,5"), "data row 3: '2,5'", "--decimal"),
    "one percent sign": (with_cell("rate", 3, "2%"), "column 'rate'", "is not a number"),
    "a bad date": (with_cell("sold", 2, "2020-02-30"), "data row 2: '2020-02-30'", "--date-format"),
    "infinity": (with_cell("rate", 5, "inf"), "data row 5", "rate", "infinite"),
    "repeated names": (joined(HEADER + ",area", *(r + ",1" for r in ROWS)), "'area' is repeated", "7 ("),
    "long row": (joined(HEADER, *ROWS[:3], ROWS[3] + ",1", *ROWS[4:]), "data row 4", "7 cells", "--sep"),
    "cut off": (text()[:-25], "data row 24", "cut off"),
    "open quote": (joined(HEADER, *ROWS[:3], '"' + ROWS[3], *ROWS[4:]), "data row 4", "quote"),
    "blank": ("\n \n", "is empty"),
}

SETTLED = {
    "separator": (text("~"), "--sep", {"sep": "~"}),
    "cp1252": (text().encode("cp1252"), "--encoding cp1252", {"encoding": "cp1252"}),
    "utf-16": (text().encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}),
    "units row": (joined(HEADER, UNITS, *ROWS), "--skip 1", {"skip": 1}),
    "title and units": (joined("Sales", "", HEADER, UNITS, *ROWS), "--skip 3", {"skip": 3}),
    "total": (joined(HEADER, *ROWS, TOTAL), "--last-row drop", {"last_row": "drop"}),
    "1.234 among commas": (text(price=german, rate=german, area=german), "--decimal", {"decimal": ","}),
}


@pytest.mark.parametrize("form", SAME)
def test_same_as_clean(tmp_path, form):
    assert_reads_clean(saved(tmp_path, SAME[form]))


@pytest.mark.parametrize("form", REFUSED)
@pytest.mark.usefixtures("with_flags")
def test_message_names_the_cause(tmp_path, form):
    content, *phrases = REFUSED[form]
    if form == "infinity":  # a prediction is owed for every other row
        assert predicted(saved(tmp_path, content))["prediction"].is_null().arg_true().to_list() == [4]
        assert all(phrase in run("fit", tmp_path / "data.csv", FORMULA).err for phrase in phrases)
    else:
        assert_refused(saved(tmp_path, content), "data.csv", *phrases)


@pytest.mark.parametrize("form", SETTLED)
@pytest.mark.usefixtures("with_flags")
def test_the_option_in_the_message_settles_it(tmp_path, form):
    content, advice, options = SETTLED[form]
    assert_refused(saved(tmp_path, content), advice)
    assert_reads_clean(od.Source(tmp_path / "data.csv", **options))


@pytest.mark.parametrize(
    "word", ["", "NA", "n/a", "NaN", "null", "None", "#N/A", "#DIV/0!", "-", "?", "-999.0"]
)
def test_missing_values(tmp_path, word):
    source = od.Source(saved(tmp_path, with_cell("area", 1, word)), na=["?", "-999"])
    model = od.fit(source, FORMULA)
    assert (model.n_dropped, model.estimates) == (1, od.fit(TABLE[1:], FORMULA).estimates)
    assert predicted(source)["prediction"].is_null().arg_true().to_list() == [0]


def fit(content, formula="y ~ x", **options):
    return od.fit(od.Source(io.StringIO(content), **options), formula)


def column(cells):
    return joined("y,x", *(f"{i % 7},{cell}" for i, cell in enumerate(cells)))


def test_none_and_na_are_levels_of_text():
    assert list(fit(column(["Brick", "None", "NA"] * 4)).estimates) == ["Intercept", "x[NA]", "x[None]"]


def test_a_few_codes_and_words_are_a_category():
    model = fit(column(["1", "2", "3", "many"] * 4))
    assert list(model.estimates) == ["Intercept", "x[2]", "x[3]", "x[many]"]
    assert "so it is a category" in " ".join(model.notes)


@pytest.mark.parametrize(
    ("cells", "phrase"),
    [
        (["Ames", "ames", "Boone"] * 4, "differ only by letter case"),
        ([f"house {i}" for i in range(30)], "nearly one level per row"),
        (["unknown"] * 30 + [i + 0.5 for i in range(10)], "'unknown' is not a number"),
        (["unknown"] * 10_001 + list(range(30)), "among words such as 'unknown'"),
    ],
)
def test_doubtful_categories_need_c(cells, phrase):
    with pytest.raises(od.DataError, match=rf"{phrase}.*C\(x\)"):
        fit(column(cells))
    assert len(fit(column(cells), "y ~ C(x)").estimates) == len(set(cells))


@pytest.mark.parametrize("sep", [";", "\t"])
@pytest.mark.parametrize(("mark", "slope"), [(".", 2), (",", 0.002)])
@pytest.mark.usefixtures("with_flags")
def test_two_readings_of_a_number(sep, mark, slope):
    content = "y;x\n3;1.500\n5;2.500\n9;4.500\n".replace(";", sep)
    with pytest.raises(od.DataError, match=r"'1\.500' could be 1\.5 or 1500.*--decimal"):
        fit(content)
    assert fit(content, decimal=mark).estimates["x"] == pytest.approx(slope)


@pytest.mark.parametrize("time", ["", " 10:30"])
@pytest.mark.usefixtures("with_flags")
def test_two_readings_of_a_date(time):
    content = f"y,x\n0,03/04/2020{time}\n30,03/05/2020{time}\n"
    with pytest.raises(od.DataError, match="--date-format %d/%m/%Y or --date-format %m/%d/%Y"):
        fit(content)
    assert fit(content, date_format="%d/%m/%Y").estimates["x"] == pytest.approx(1)
    assert fit(content, date_format="%m/%d/%Y").estimates["x"] == pytest.approx(30)


@pytest.mark.usefixtures("with_flags")
def test_dates_that_fit_no_spelling_are_not_a_category():
    with pytest.raises(od.DataError, match="'25/03/2020' is not a date"):
        fit(column(["25/03/2020", "26/03/2020"] * 4), date_format="%m/%d/%Y")
    with pytest.raises(od.DataError, match=r"is not a date.*--date-format"):
        fit(column(["2020-03-25 10h", "2020-03-26 11h"] * 4))


def test_percent_is_noted():
    assert "12% is read as 12" in " ".join(fit(column(["1%", "2%", "4%"])).notes)


@pytest.mark.parametrize("empty", [",,,,,", ",".join(['""'] * 6)])
def test_a_row_of_empty_cells_is_skipped_by_fit_and_kept_by_predict(tmp_path, empty):
    assert od.fit(saved(tmp_path, joined(HEADER, *ROWS[:5], empty, *ROWS[5:])), FORMULA).n_dropped == 0
    result = predicted(saved(tmp_path, joined(HEADER, ROWS[0], "", empty, ROWS[1], ",,,,,")))
    assert result["prediction"].is_null().to_list() == [False, True, False]
    assert "missing" in result["note"][1]


def test_one_column_with_decimal_commas():
    model = fit("y,x\n2,1\n4,2\n8,4\n")
    assert model.predict(io.StringIO("x\n1,5\n2,25\n"))["prediction"].to_list() == pytest.approx([3, 4.5])


@pytest.mark.parametrize("last", ["5;2.5", "5;2,5"])
def test_the_first_decimal_comes_a_million_rows_in(tmp_path, last):
    path = saved(tmp_path, "y;x\n" + "2;1\n8;4\n" * 500_000 + last + "\n")
    model = od.fit(path, "y ~ x")
    assert (model.n, model.estimates["x"], model.sigma) == (1_000_001, 2, 0)
    model.save(tmp_path / "m.json")
    printed = pl.read_csv(run("predict", tmp_path / "m.json", path).out.encode())["prediction"]
    assert (len(printed), printed[-1]) == (1_000_001, 5)


def test_a_late_word_is_named_by_its_row():
    with pytest.raises(od.DataError, match="data row 200001: 'oops'"):
        fit(column([*range(200_000), "oops"]))


@pytest.mark.parametrize("row", [1, 2, 300])
@pytest.mark.parametrize("cells", ["1,2", "1,2,3,4"])
def test_a_ragged_row_is_seen_when_every_column_is_read(row, cells, tmp_path):
    lines = ["y,a,b", *(f"{i % 7},{i % 5},{i % 3}" for i in range(300))]
    lines[row] = cells
    (tmp_path / "t.csv").write_text("\n".join(lines) + "\n")
    with pytest.raises(od.DataError, match=f"data row {row}: it has"):
        od.fit(tmp_path / "t.csv", "y ~ .")


@pytest.mark.parametrize("formula", ["y ~ x", "x ~ y"])
@pytest.mark.parametrize("cell", ["3.2 b", "<0.5", "<LOD", "12 kg", "5*", '"1,2,3"', "½", "3-4"])
@pytest.mark.usefixtures("with_flags")
def test_a_cell_with_a_value_is_not_called_missing(cell, formula):
    with pytest.raises(od.DataError, match=r"data row 3: .* is not a number. Mend each such") as caught:
        fit(column([cell if i % 5 == 2 else i + 0.25 for i in range(30)]), formula)
    assert not re.search(r"--na|--decimal|--skip", str(caught.value))


def test_a_flagged_first_row_is_no_row_of_units():
    with pytest.raises(od.DataError, match=r"data row 1: '3\.2 b' is not a number\. Mend"):
        fit(column(["3.2 b", *(i + 0.25 for i in range(30))]))


@pytest.mark.usefixtures("with_flags")
def test_values_among_codes_or_late_numbers_are_not_called_missing():
    assert "--na" not in " ".join(fit(column(["1", "2", "3", "4+"] * 4)).notes)
    with pytest.raises(od.DataError, match=r"such as '<1'. Put a number in each"):
        fit(column(["<1"] * 10_001 + list(range(30))))


@pytest.mark.usefixtures("with_flags")
def test_only_a_blank_date_is_called_missing():
    days = [f"2020-03-{day}" for day in range(10, 30)]
    with pytest.raises(od.DataError, match="--na '0000-00-00'"):
        fit(column([*days, "0000-00-00", *days]))
    with pytest.raises(od.DataError, match="Mend the cell, or give the spelling"):
        fit(column([*days, "2020-02-30", *days]))


@pytest.mark.usefixtures("with_flags")
def test_notes_at_the_top_of_a_frame_are_not_taken_for_totals():
    scores = ["Total score", '{"ImportId":"QID3"}', *(f"{i * i / 8}" for i in range(20))]
    data = pl.DataFrame({"y": scores, "x": ["Age?", "{}", *(f"{i / 4}" for i in range(20))]})
    with pytest.raises(od.DataError, match="first 2 rows are notes under the header, drop them") as caught:
        od.fit(data, target="y")
    assert "--last-row" not in str(caught.value)
    assert od.fit(data[2:], "y ~ x").n == 20
