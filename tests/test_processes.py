"""Ordinate in a process: imports, threads, forks and terminals."""

import multiprocessing
import os
import pickle
import pty
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from helpers import AMES, run

import ordinate as od

FORMULA = "log(Sale_Price) ~ log(Gr_Liv_Area) + Bldg_Type"


@pytest.fixture(scope="module")
def model():
    return od.fit(AMES, FORMULA)


def test_fitting_loads_no_heavy_package():
    code = (
        f"import sys, ordinate as od; print(od.fit({str(AMES)!r}, {FORMULA!r})); "
        "print({'matplotlib', 'sklearn', 'pandas', 'dask', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.endswith("set()\n")


def test_models_pickle_and_serve_several_threads(model):
    copy, expected = pickle.loads(pickle.dumps(model)), model.predict(AMES)  # noqa: S301
    with ThreadPoolExecutor(4) as pool:
        assert all(frame.equals(expected) for frame in pool.map(copy.predict, [AMES] * 8))
        assert all(
            m.estimates == model.estimates
            for m in pool.map(od.fit, [od.Source(AMES, chunk_rows=300)] * 4, [FORMULA] * 4)
        )


def _fit_in_child(queue):
    model = od.fit(AMES, FORMULA)
    n = len(model.predict(pl.DataFrame({"Gr_Liv_Area": [1500] * model.n, "Bldg_Type": ["Twnhs"] * model.n})))
    assert "Intercept" in str(model) and model.to_dict()["n"] == n
    groups = od.fit(AMES, FORMULA, by="Central_Air", se="HC1")
    assert "Intercept" in str(groups) and "Intercept" in groups._repr_html_() and len(groups.statistics) == 2
    assert len(groups.importance()) == 4 and len(model.wald("Bldg_Type")) == 1
    assert len(model.standardized()) == 5 and "Residuals" in od.table(model.anova())
    x = np.random.default_rng(0).normal(size=(900_000, 3))
    queue.put((od.fit_arrays(x, x[:, 0]).predict(x[:9])[0] - x[0, 0], n))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_fit():
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    _fit_in_child(queue)
    child = context.Process(target=_fit_in_child, args=(queue,), daemon=True)
    child.start()
    try:
        assert queue.get(timeout=30) == queue.get(timeout=30) == (pytest.approx(0), 2930)
    finally:
        child.kill()


def _print_in_child(model, path):
    with path.open("w") as sys.stdout:
        print("before")
        model.predict(od.Source(AMES, chunk_rows=1000), output="-")
        print(len(model.predict(AMES)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_prints_to_its_own_standard_output(model, tmp_path, capfd):
    child = multiprocessing.get_context("fork").Process(
        target=_print_in_child, args=(model, tmp_path / "out")
    )
    child.start()
    child.join(60)
    child.kill()
    assert (tmp_path / "out").read_text() == f"before\n{model.predict(AMES).write_csv()}2930\n"
    assert not capfd.readouterr().err


def test_the_version_names_the_kernel(kernel):
    assert kernel in run("--version").out


def test_a_terminal_gets_style_and_progress_and_a_pipe_gets_neither():
    code = (
        "import sys, ordinate.scan.scanner as p; p._PATIENCE = 0; from ordinate.cli.main import main; main()"
    )
    command = [sys.executable, "-c", code, "fit", AMES, FORMULA, "--chunk-rows", "100"]
    piped = subprocess.run(command, capture_output=True, check=True)
    assert b"\x1b" not in piped.stdout and not piped.stderr
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        command, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm", "NO_COLOR": ""}
    ):
        shown = b""
        while b"Accuracy" not in shown and b"Traceback" not in shown:
            shown += os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)
    assert b"Reading" in shown and b"\x1b[1m" in shown
