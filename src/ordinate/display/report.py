"""One self-contained page about a fit."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.resources import files
from typing import Any

from ordinate.display.rows import diagnosed, model_of
from ordinate.errors import OptionError
from ordinate.evaluation.result import Evaluation
from ordinate.files import PathLike, write_text
from ordinate.inference.influence import mismatch
from ordinate.model.diagnosis import Diagnosis
from ordinate.model.markup import ALL_CLEAR, Grid, frame_grid, grid_html, sheet_of
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.model.summary import description
from ordinate.text import number, printable

Check = Callable[[Model | Evaluation], Diagnosis]

_MOST_ROWS = 1_000
_MOST_CHECKED = 6  # models of a family: each takes a pass over the data
_MOST_TERMS_TESTED = 100
_NO_DATA = "The assumptions were not checked, because the report was made without the training data."


def report(
    result: Model | Models | Evaluation,
    path: PathLike,
    data: Any = None,
    *,
    threads: int | None = None,
    scheduler: Any = None,
) -> None:
    """Write one HTML page that needs no network: what was fitted, the findings, the tables and the pictures.

    `data` is what was given to `fit` or `evaluate`. Without it there are no findings and no pictures of rows.

    >>> import ordinate as od, pathlib, tempfile
    >>> data = {"x": [1.0, 2, 3, 4, 5], "y": [2.0, 4, 7, 8, 9]}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     od.report(od.fit(data, "y ~ x"), f"{folder}/fit.html")
    ...     "Coefficients" in pathlib.Path(folder, "fit.html").read_text(encoding="utf-8")
    True
    """
    if not isinstance(result, Model | Models | Evaluation):
        raise OptionError(
            f"A report is about the result of fit or evaluate, not a {type(result).__name__}. "
            "For a saved model, call load first."
        )
    import jinja2

    from ordinate import __version__

    check = None if data is None else partial(diagnosed, data=data, threads=threads, scheduler=scheduler)
    parts = _about_family(result, check) if isinstance(result, Models) else _about_one(result, check)
    parts["galleries"] = [gallery for gallery in parts["galleries"] if gallery.pictures]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"printable": printable, "html": lambda grid: grid_html(grid.head(_MOST_ROWS))}
    template = environment.from_string(files("ordinate.display").joinpath("report.html").read_text("utf-8"))
    write_text(path, template.render(sheet=sheet_of(result), version=__version__, **parts))


def _findings(found: Diagnosis) -> list[str]:
    return [*filter(None, [mismatch(found._fit, *found._survey.totals)]), *found.findings]


def _term_grids(model: Model) -> list[Grid]:
    """Those that this kind of model can give."""
    grids = []
    if 1 < len(model._fit.design.formula.terms) <= _MOST_TERMS_TESTED:
        with suppress(OptionError):
            table = model.anova("drop-one").rename({"statistic": "f"})
            grids.append(frame_grid("What each term adds to the others", table))
            grids.append(frame_grid("Variance inflation", model.vif()))
    return grids


def _about_one(result: Model | Evaluation, check: Check | None) -> dict[str, Any]:
    from ordinate.display.gallery import of_model

    model, evaluation = model_of(result), result if isinstance(result, Evaluation) else None
    found = check(result) if check else None
    coefficients, facts = sheet_of(model).grids
    figures = {"Rows": f"{model.n:,}", "R²": number(model.r_squared), "Noise σ": number(model.sigma)}
    if evaluation:
        name, score = list(evaluation._titled_scores().items())[-1]
        name = name.removesuffix(", pooled")
        figures = {
            f"{name} rows": f"{score.n:,.0f}",
            f"{name} RMSE": number(score.rmse),
            f"{name} R²": number(score.r_squared),
        }
    elif found and not math.isnan(found.loo_rmse):
        figures["Leave-one-out RMSE"] = number(found.loo_rmse)
    return {
        "leads": [description(model), *([evaluation.scheme] if evaluation else [])],
        "figures": figures,
        "findings": _findings(found) if found else [],
        "verdict": _NO_DATA if not found else "" if _findings(found) else ALL_CLEAR,
        "grids": [
            *(sheet_of(evaluation).grids if evaluation else ()),
            *(sheet_of(found).grids if found else ()),
            facts,
            coefficients,
            *_term_grids(model),
        ],
        "galleries": of_model(model, found, evaluation),
    }


def _about_family(models: Models, check: Check | None) -> dict[str, Any]:
    from ordinate.display.gallery import of_models

    sheet, largest = sheet_of(models), sorted(models, key=lambda label: -models[label].n)[:_MOST_CHECKED]
    found = {label: check(models[label]) for label in largest} if check else {}
    findings = [f"{label}: {finding}" for label, own in found.items() for finding in _findings(own)]
    verdict = _NO_DATA if not found else "" if findings else ALL_CLEAR
    if found and len(found) < len(models):
        verdict += f" Only the {len(found)} models with the most rows were checked, of {len(models):,}."
    return {
        "leads": [sheet.lead, f"The largest: {description(models[largest[0]])}"],
        "figures": {},
        "findings": findings,
        "verdict": verdict,
        "grids": sheet.grids,
        "galleries": of_models(models, found),
    }
