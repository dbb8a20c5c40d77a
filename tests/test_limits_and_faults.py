"""Limits, interrupts, full disks and files that change."""

import signal
import subprocess
import sys
from string import ascii_lowercase

import polars as pl
import pytest
from helpers import run
from samples import FORMULA, TABLE, saved, text

import ordinate as od
from ordinate import limits
from ordinate.files import atomic
from ordinate.tables.table import Table

posix = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and resource limits")
MANY = "y,x\n" + "2,1\n8,4\n5,3\n" * 200_000


def command(*args, limit=None, **pipes):
    cap = (
        f"import resource; resource.setrlimit(resource.RLIMIT_{limit[0]}, ({limit[1]},) * 2); "
        if limit
        else ""
    )
    # A shell's background job inherits an ignored Ctrl-C.
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    code = cap + start + "from ordinate.cli.main import main; main()"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | pipes
    return subprocess.Popen([sys.executable, "-c", code, *map(str, args)], **pipes)


@pytest.fixture
def model(tmp_path):
    od.fit({"y": [2, 8, 5], "x": [1, 4, 3]}, "y ~ x").save(tmp_path / "m.json")
    return tmp_path / "m.json"


@pytest.mark.parametrize(
    "formula",
    [
        f"y ~ ({'+'.join(ascii_lowercase.replace('y', ''))})^20",
        "y ~ " + "*".join(ascii_lowercase.replace("y", "")),
        "y ~ poly(x, 1000000)",
        "y ~ bs(x, df=1000000)",
        "y ~ " + "(" * 1000 + "x" + ")" * 1000,
        "y ~ I(" + "-" * 1000 + "x)",
        "y ~ x" + " + x" * 250_000,
    ],
    ids=["power", "product", "degree", "spline", "brackets", "signs", "length"],
)
def test_a_formula_past_a_limit(formula):
    with pytest.raises(od.LimitError, match="limit"):
        od.fit({name: [1.0, 2.0, 4.0] for name in ascii_lowercase}, formula)


def test_a_model_file_past_the_limit(model, monkeypatch):
    monkeypatch.setattr(limits, "MODEL_FILE_BYTES", 100)
    with pytest.raises(od.LimitError, match="limit"):
        od.load(model)


@posix
def test_a_million_levels_are_refused_in_2_gb(tmp_path):
    rows = pl.int_range(1_000_000, eager=True)
    pl.DataFrame({"y": rows % 7, "id": "k" + rows.cast(str)}).write_csv(tmp_path / "a.csv")
    process = command("fit", tmp_path / "a.csv", "y ~ C(id)", "--threads", 2, limit=("DATA", 2 << 30))
    err = process.communicate(timeout=120)[1]
    assert process.returncode == 2 and b"limit" in err, err


def assert_untouched(output):
    assert output.read_text() == "earlier"
    assert not list(output.parent.glob(".*"))


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_late_bad_row_leaves_the_earlier_output(tmp_path, model, name):
    output = saved(tmp_path, "earlier", name)
    result = run("predict", model, saved(tmp_path, MANY + "1,2,3\n"), "-o", output)
    assert result.code == 2 and "data row 600001" in result.err
    assert_untouched(output)


@posix
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_full_disk_leaves_the_earlier_output(tmp_path, model, name):
    output = saved(tmp_path, "earlier", name)
    process = command("predict", model, saved(tmp_path, MANY), "-o", output, limit=("FSIZE", 100_000))
    err = process.communicate(timeout=120)[1]
    assert process.returncode == 2 and b"Cannot write" in err, err
    assert_untouched(output)


@posix
def test_an_interrupt_leaves_the_earlier_output(tmp_path, model):
    output = saved(tmp_path, "earlier", "out.csv")
    with command("predict", model, "-", "-o", output, stdin=subprocess.PIPE) as process:
        process.stdin.write(MANY.encode())  # returns once the pass is under way; the input never ends
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert process.wait(20) in (130, -signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert_untouched(output)


def test_an_interrupted_write_leaves_no_draft(tmp_path):
    output = saved(tmp_path, "earlier")
    with pytest.raises(KeyboardInterrupt), atomic(output) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert_untouched(output)


@posix
def test_a_closed_pipe_is_quiet(tmp_path, model):
    with command("predict", model, saved(tmp_path, MANY)) as process:
        assert process.stdout.readline().startswith(b"prediction")
        process.stdout.close()
        assert process.stderr.read() == b""


def test_an_output_that_is_an_input(tmp_path, model):
    data = saved(tmp_path, text())
    (link := tmp_path / "link.csv").hardlink_to(data)
    for arguments in (
        ("fit", data, FORMULA, "--save", link),
        ("predict", model, tmp_path, "-o", data),
        ("predict", model, data, "-o", model),
    ):
        result = run(*arguments)
        assert result.code == 2 and "also an input" in result.err
    with pytest.raises(od.OptionError, match="also an input"):
        od.fit(TABLE, FORMULA).predict(data, output=data)
    assert data.read_bytes() == text().encode()


def test_a_file_that_changes_between_passes(tmp_path):
    table = Table(saved(tmp_path, "x\n1\n2\n"), ["x"])
    table.select({"x": "any"})
    assert sum(batch.count for batch in table.batches()) == 2
    saved(tmp_path, "x\n1\n2\n3\n")
    with pytest.raises(od.DataError, match="changed while it was being read"):
        list(table.batches())
