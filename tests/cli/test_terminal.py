"""Printing where the encoding is a code page, and where a closed pipe raises EINVAL, as on Windows."""

import contextlib
import errno
import io
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import ordinate as od
from ordinate.cli.main import main

X = np.arange(24.0)
DATA = pl.DataFrame({"цена": X, "y": np.sin(9 * X), "g": list("abé") * 8})


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.write_csv("rows.csv")
    od.fit(DATA, "y ~ цена + g").save("m.json")
    return od.load("m.json")


class Screen(io.BytesIO):
    def isatty(self):
        return True


class ClosedPipe(io.BytesIO):
    def write(self, data):
        raise OSError(errno.EINVAL, "Invalid argument")


def command(words, out, err):
    out, err = (io.TextIOWrapper(each, "cp1252", write_through=True) for each in (out, err))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), pytest.raises(SystemExit) as stop:
        main(words.split())
    return stop.value.code, out.detach().getvalue(), err.detach().getvalue()


def test_redirected_output_keeps_names_under_a_windows_code_page(model):
    words = [sys.executable, "-m", "ordinate", "fit", "rows.csv", "y ~ цена"]
    done = subprocess.run(
        words, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, check=True
    )
    assert "цена".encode() in done.stdout


def test_redirected_errors_and_help_are_utf8(model):
    assert "'цены'".encode() in command("fit rows.csv y~цены", io.BytesIO(), io.BytesIO())[2]
    assert "Newey–West".encode() in command("fit --help", io.BytesIO(), io.BytesIO())[1]


def test_a_terminal_keeps_its_own_encoding(model):
    code, shown, _ = command("show m.json", Screen(), Screen())
    assert code == 0 and all(word.encode("cp1252") in shown for word in ("g[é]", "sigma", r"\u0446", "----"))


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "ascii"])
def test_every_result_prints_under_a_code_page(model, encoding):
    results = [model, od.fit(DATA, "y ~ цена", by="g"), model.score(DATA), model.diagnose(DATA)]
    results += [
        od.evaluate(DATA, "y ~ цена"),
        od.table([model]),
        od.table(model, "csv"),
        od.table(model, "html"),
    ]
    out = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    with contextlib.redirect_stdout(out):
        print(*results, [model], sep="\n")
        assert "σ" in f"{od.table([model])}"  # only what is printed is spelled out
    text = out.buffer.getvalue().decode(encoding)
    assert r"\u0446\u0435\u043d\u0430" in text and "?" not in text and "\\u2" not in text
    assert "цена" in str(model)


@pytest.mark.parametrize(
    "words",
    ["show m.json", "show m.json --json", "predict m.json rows.csv", "table m.json", "--version", "-h"],
)
def test_a_closed_pipe_ends_quietly_on_windows(model, words):
    assert command(words, ClosedPipe(), io.BytesIO()) == (141, b"", b"")


def test_another_invalid_argument_is_still_an_error(model, monkeypatch):
    monkeypatch.setattr(od, "load", ClosedPipe().write)
    code, _, said = command("show m.json", io.BytesIO(), io.BytesIO())
    assert code == 2 and b"Invalid argument" in said
