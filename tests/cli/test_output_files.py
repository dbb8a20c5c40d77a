"""What we write is what its name says, is whole, and is the same on every platform."""

import datetime as dt
import io
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from filelock import FileLock, Timeout
from helpers import run

import ordinate as od
from ordinate.cli.main import main

X = np.random.default_rng(0).normal(size=30)
DATA = pl.DataFrame({"x": X, "y": np.sin(9 * X), "town": ["Ames", "Łódź", "=1+1"] * 10})
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and symbolic links")


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.write_csv("rows.csv")
    od.fit(DATA, "y ~ x + town").save("m.json")
    return od.load("m.json")


def start(*words, **options):
    command = [sys.executable, "-m", "ordinate", *words]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def cells(path):
    return list(openpyxl.load_workbook(path).active.iter_rows(values_only=True))


@posix
def test_updates_and_merges_at_one_time_lose_no_rows(model):
    model.save("part.json")
    os.symlink("m.json", "link.json")
    before = set(os.listdir())
    runs = [start("update", name, "rows.csv", "--save", name) for name in ("m.json", "link.json")]
    runs.append(start("merge", "m.json", "part.json", "--save", "m.json"))
    assert [(each.communicate()[1], each.returncode) for each in runs] == [(b"", 0)] * 3
    assert od.load("m.json").n == 120
    assert set(os.listdir()) == before


@posix
@pytest.mark.parametrize("words", ["update link.json rows.csv", "merge link.json link.json"])
def test_a_model_is_locked_from_its_reading_to_its_writing(model, words, monkeypatch):
    """Processes that race may miss each other by luck, so here the rival comes at the two worst moments."""
    os.symlink("m.json", "link.json")
    load, replace, shut_out = od.load, os.replace, []

    def after_a_rival(step, *arguments):
        with pytest.raises(Timeout):
            FileLock(".m.json.lock").acquire(blocking=False)
        shut_out.append(step)
        return step(*arguments)

    monkeypatch.setattr(od, "load", partial(after_a_rival, load))
    monkeypatch.setattr(Path, "replace", lambda *paths: after_a_rival(replace, *paths))
    assert run(*words.split(), "--save", "link.json").code == 0
    assert (shut_out[0], shut_out[-1], load("m.json").n) == (load, replace, 60)


@posix
def test_sigterm_cleans_up_while_waiting_for_input(model):
    before = set(os.listdir())
    with start("update", "m.json", "-", "--save", "m.json", stdin=subprocess.PIPE) as process:
        while set(os.listdir()) == before and process.poll() is None:
            time.sleep(0.02)
        time.sleep(1)
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 143
    assert set(os.listdir()) == before


@posix
@pytest.mark.parametrize("output", ["p.csv", "p.parquet", "p.xlsx"])
def test_sigterm_removes_drafts(model, monkeypatch, output):
    before = set(os.listdir())
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGTERM))
    assert run("predict", "m.json", "rows.csv", "-o", output).code == 143
    assert set(os.listdir()) == before


@pytest.mark.parametrize(
    "words", ["export m.json --sql sqlite --table t", "table m.json", "show m.json --draws 2"]
)
def test_text_for_programs_is_utf8(model, words, monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\r\n")  # as on Windows
    monkeypatch.setattr(sys, "stdout", pipe)
    with pytest.raises(SystemExit):
        main(words.split())
    assert "Łódź".encode() in pipe.buffer.getvalue() and b"\r" not in pipe.buffer.getvalue()


def test_a_workbook_keeps_text_and_digits(model):
    words = ["=1+1", "007", "https://example.org", "<r>&</r>", "{=A1}", " a "] * 5
    data = DATA.with_columns(word=pl.Series(words), id=2**60 + 1, day=dt.date(2024, 2, 29), wet=True)
    model.predict(data, keep=["word", "id", "day", "wet"], output="p.xlsx")
    header, *rows = cells("p.xlsx")
    assert header == ("word", "id", "day", "wet", "prediction", "note")
    assert [row[0] for row in rows] == words
    assert {cell.data_type for cell in openpyxl.load_workbook("p.xlsx").active["A"]} == {"s"}
    assert rows[0][1:4] == (str(2**60 + 1), dt.datetime(2024, 2, 29), True)
    assert [row[4] for row in rows] == model.predict(data)["prediction"].to_list()


def test_influence_and_tables_as_workbooks(model):
    assert run("influence", "m.json", "rows.csv", "-o", "i.XLSX").code == 0
    assert len(cells("i.XLSX")) == 31
    assert run("table", "m.json", "-o", "t.xlsx").code == 0
    assert cells("t.xlsx")[1:] == model.coefficients.rows()


def test_past_excels_limits(model):
    with pytest.raises(od.LimitError, match="1,048,575 rows"):
        od.fit(DATA, "y ~ x").predict({"x": np.zeros(2**20)}, output="p.xlsx")
    with pytest.raises(od.LimitError, match="32,767 characters"):
        model.predict(DATA.with_columns(long=pl.lit("a" * 2**15)), keep="long", output="p.xlsx")
    assert sorted(os.listdir()) == ["m.json", "rows.csv"]


@pytest.mark.parametrize(
    ("name", "start"), [("t.tex", "\\begin"), ("t.csv", "term,"), ("t.html", "<table"), ("t.txt", "| Term")]
)
def test_the_ending_chooses_a_tables_format(model, tmp_path, name, start):
    assert run("table", "m.json", "-o", name).code == 0
    assert (tmp_path / name).read_text("utf-8").startswith(start)


@pytest.mark.parametrize(
    "words",
    [
        "fit empty.csv y~x --report r.pdf",
        "fit empty.csv y~x --save m.pkl",
        "evaluate empty.csv y~x --report r.md",
        "update empty.json empty.csv --save m.csv",
        "merge empty.json --save m.json.gz",
        "predict empty.json empty.csv -o p.dta",
        "influence empty.json empty.csv -o p.html",
        "table empty.json -o t.parquet",
        "export empty.json --sql sqlite --table t -o q.xlsx",
    ],
)
def test_other_formats_are_refused_before_any_work(model, words, tmp_path):
    for name in ("empty.csv", "empty.json"):  # reading either would give another error
        (tmp_path / name).touch()
    done = run(*words.split())
    assert done.code == 2 and "Cannot write a ." in done.err


def test_python_refuses_other_formats(model):
    for write in (
        lambda: model.save("m.pkl"),
        lambda: od.report(model, "r.docx", "absent.csv"),
        lambda: model.predict("absent.csv", output="p.ods"),
        lambda: model.influence("absent.csv", output="p.xls"),
    ):
        with pytest.raises(od.OptionError, match=r"Cannot write a \."):
            write()
    model.save("m.model")
    assert od.load("m.model").n == 30


def test_slim_without_save_is_refused_before_the_report_is_written(model):
    result = run("fit", "rows.csv", "y ~ x", "--slim", "--report", "fit.html")
    assert (result.code, result.err) == (2, "Error: --slim goes with --save.\n")
    assert not os.path.exists("fit.html")


def test_a_level_without_an_interval_is_warned_of(model):
    alone = run("predict", "m.json", "rows.csv", "--level", "0.9")
    assert alone.out == run("predict", "m.json", "rows.csv").out
    assert "add --interval" in alone.err
    assert not run("predict", "m.json", "rows.csv", "--level", "0.9", "--interval", "prediction").err


def test_a_long_file_name_in_another_script(model):
    for name in ("価" * 80 + ".json", "😀" * 62 + ".json"):
        model.save(name)
        assert od.load(name).n == 30
        assert run("update", name, "rows.csv", "--save", name, "--json").json()["n"] == 60
