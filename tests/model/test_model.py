"""Predictions, the model file and the public surface."""

import inspect
import json
import multiprocessing
import os
import pickle
import pty
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import AMES, ROOT, close, run

import ordinate as od

FORMULA = "log(Sale_Price) ~ log(Gr_Liv_Area) + Bldg_Type"
NEW = {
    "id": ["007", "008", "009", "010", "011"],
    "Bldg_Type": ["OneFam", "Castle", "OneFam", "Duplex", "Duplex"],
    "Gr_Liv_Area": [1500, 1500, None, 90_000, 0],
}
FIXTURES = ROOT / "tests" / "model_files"


@pytest.fixture(scope="module")
def model():
    return od.fit(AMES, FORMULA)


def test_every_row_gets_a_row_and_one_warning_sums_up(model):
    with pytest.warns(od.OrdinateWarning, match="3 of 5 rows got no prediction") as caught:
        predicted = model.predict(NEW, interval="prediction", keep="id")
    assert len(caught) == 1 and caught[0].filename == __file__
    assert predicted.columns == [
        "id",
        "prediction",
        "lower",
        "upper",
        "prediction_original",
        "lower_original",
        "upper_original",
        "note",
    ]
    assert predicted["prediction"].is_null().to_list() == [False, True, True, False, True]
    assert predicted["note"].to_list() == [
        None, "unseen level of Bldg_Type: Castle", "Gr_Liv_Area is missing", "Gr_Liv_Area is outside the training range",
        "log(Gr_Liv_Area) is infinite or undefined",
    ]  # fmt: skip
    assert predicted["upper_original"][0] == pytest.approx(np.exp(predicted["upper"][0]))


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (dict, pl.DataFrame),
        (pl.DataFrame, pl.DataFrame),
        (pa.table, pa.Table),
        (lambda d: pd.DataFrame(d, index=[7]), pd.DataFrame),
    ],
)
def test_predictions_come_in_the_callers_kind_of_frame(model, make, kind):
    predicted = model.predict(make({"Gr_Liv_Area": [1500], "Bldg_Type": ["Twnhs"]}))
    theta = model.estimates
    assert isinstance(predicted, kind) and list(getattr(predicted, "index", [7])) == [7]
    assert np.asarray(predicted["prediction"]) == pytest.approx(
        theta["Intercept"] + theta["log(Gr_Liv_Area)"] * np.log(1500) + theta["Bldg_Type[Twnhs]"]
    )


@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_the_command_streams_at_full_precision(model, ending, tmp_path):
    model.save(tmp_path / "m.json")
    pl.DataFrame(NEW).write_csv(tmp_path / "new.csv")
    result = run(
        "predict",
        tmp_path / "m.json",
        tmp_path / "new.csv",
        "--keep",
        "id",
        "--chunk-rows",
        2,
        "-o",
        tmp_path / f"out.{ending}",
    )
    written = (
        pl.read_csv(tmp_path / "out.csv", schema_overrides={"id": pl.String})
        if ending == "csv"
        else pl.read_parquet(tmp_path / "out.parquet")
    )
    assert (result.code, result.out, result.err.count("Warning")) == (0, "", 1) and written.equals(
        model.predict(NEW, keep="id")
    )


@pytest.mark.parametrize(
    "left", ["log1p(y)", "sqrt(y)", "I(y / 1000)", "log10(y + 2)", "scale(log(y))", "I(-y)"]
)
def test_the_original_units_undo_the_transform(left):
    data = {"y": [3.0, 5, 40, 50], "g": list("abcc")}
    predicted = od.fit(data, f"{left} ~ g").predict(data, interval="confidence")
    assert predicted["prediction_original"][:2].to_list() == pytest.approx([3, 5])
    assert (predicted["lower_original"] < predicted["upper_original"]).all()


def test_a_row_that_leans_on_an_aliased_term_is_noted():
    model = od.fit({"y": [1.0, 2, 4, 3], "a": [1.0, 2, 3, 4], "b": [2.0, 4, 6, 8]}, "y ~ a + b")
    with pytest.warns(od.OrdinateWarning, match="aliased"):
        assert model.predict({"a": [2.5, 2.5], "b": [5.0, 3]})["note"].is_null().to_list() == [True, False]
    assert model.aliased == {"b": "2·a"}


def test_prediction_intervals_need_the_new_rows_weights():
    model = od.fit(AMES, "Sale_Price ~ Year_Built", weights="1/Gr_Liv_Area")
    assert model.predict({"Year_Built": [2000]}, interval="confidence")["lower"][0] > 0
    with pytest.raises(od.FormulaError, match="Gr_Liv_Area"):
        model.predict({"Year_Built": [2000]}, interval="prediction")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[: len(text) // 2], "cut off"),
        (
            lambda text: (
                text.replace('"estimates":[6', '"estimates":[7')
                .replace('"estimates":[4', '"estimates":[7')
                .replace('"estimates":[5', '"estimates":[7')
            ),
            "checksum",
        ),
        (lambda text: text.replace('"format_version": 1', '"format_version": 99'), "newer"),
        (lambda text: '{"coef": [1, 2]}', "not an Ordinate model"),
        (lambda text: "a,b\n1,2\n", "not an Ordinate model"),
        (lambda text: "", "not an Ordinate model"),
    ],
)
def test_a_damaged_foreign_or_newer_file_is_refused(model, change, words, tmp_path):
    path = tmp_path / "m.json"
    model.save(path)
    path.write_text(change(path.read_text()))
    result = run("show", path)
    assert result.code == 2 and words in result.err and "m.json" in result.err


def test_the_moments_are_optional_and_layout_is_free(model, tmp_path):
    model.save(tmp_path / "m.json")
    document = json.loads((tmp_path / "m.json").read_text())
    del document["moments"]
    (tmp_path / "m.json").write_text(json.dumps(document, indent=4))
    loaded = od.load(tmp_path / "m.json")
    assert loaded.predict(AMES, interval="prediction").equals(
        model.predict(AMES, interval="prediction")
    ) and str(loaded) == str(model)
    with pytest.raises(od.OptionError, match="needs the moments"):
        loaded.anova()


@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("v*/*.model.json")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_released_files_still_open_whole(path):
    """Never make these files again: add a folder for each new format."""
    expected, model = (
        json.loads(path.with_name(path.name.replace(".model", ".expected")).read_text()),
        od.load(path),
    )
    predicted = model.predict(pl.read_csv(AMES).head(5), interval=expected["interval"]).drop("note")
    assert predicted.to_dict(as_series=False) == close(expected["predictions"], 1e-13)
    assert model.coefficients.select("estimate", "std_error").to_dict(as_series=False) == close(
        expected["coefficients"], 1e-13
    )
    if expected["rows_after_update"]:
        updated = od.update(model, pl.read_csv(AMES).tail(50))
        assert (
            sum(m.n for m in (updated.values() if isinstance(updated, od.Models) else [updated]))
            == expected["rows_after_update"]
        )


def public_surface():
    import ordinate.plots
    import ordinate.sklearn

    def signature(function):
        return [
            f"{'*' * (p.kind == p.KEYWORD_ONLY)}{p.name}{'=' * (p.default is not p.empty)}"
            for p in inspect.signature(function).parameters.values()
            if not p.name.startswith("_")
        ]

    lines = []
    for module in (od, ordinate.plots, ordinate.sklearn):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            assert thing.__doc__, path
            built = (
                inspect.isfunction(thing)
                or module is ordinate.sklearn
                or thing.__module__ == "ordinate.options"
                or name == "Source"
            )
            lines.append(f"{path}({', '.join(signature(thing))})" if built else path)
            if inspect.isclass(thing) and module is od:
                for member in sorted({*vars(thing), *getattr(thing, "__annotations__", ())}):
                    value = getattr(thing, member, None)
                    if not member.startswith("_"):
                        lines.append(
                            f"{path}.{member}"
                            + (f"({', '.join(signature(value)[1:])})" if inspect.isfunction(value) else "")
                        )
    import typer

    from ordinate.cli.main import application

    for name, command in typer.main.get_command(application()).commands.items():
        lines += [f"ordinate {name} {' '.join(parameter.opts)}" for parameter in command.params]
    return lines


def test_the_public_surface_is_pinned():
    """A released line may gain optional arguments, and must never be removed."""
    assert public_surface() == (ROOT / "tests" / "public_surface.txt").read_text().splitlines()


def test_fitting_loads_no_heavy_package():
    code = f"import sys, ordinate as od; print(od.fit({str(AMES)!r}, {FORMULA!r})); print({{'matplotlib', 'sklearn', 'pandas', 'dask', 'scipy.stats'}} & set(sys.modules))"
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


def test_the_version_names_the_kernel(kernel):
    assert kernel in run("--version").out


def test_a_terminal_gets_style_and_progress_and_a_pipe_gets_neither():
    code = (
        "import sys, ordinate.scan.progress as p; p._PATIENCE = 0; from ordinate.cli.main import main; main()"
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
