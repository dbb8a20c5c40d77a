"""One self-contained page about a fit."""

import math
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from typing import Any

from ordinate.arguments import checked
from ordinate.display.rows import diagnosed_part
from ordinate.errors import OptionError
from ordinate.evaluation.result import Evaluation
from ordinate.files import PathLike, format_for, write_text
from ordinate.inference.influence import mismatch
from ordinate.model.diagnosis import Diagnosis
from ordinate.model.markup import Grid, frame_grid, grid_html
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.text import number, printable

Check = Callable[[Model], Diagnosis]

_MOST_ROWS = 1_000
_MOST_CHECKED = 6  # models of a family: each takes a pass over the data
_MOST_TERMS_TESTED = 100
_NO_DATA = "The assumptions were not checked, because the report was made without the training data."


@checked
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
    format_for("a report", path)
    import jinja2

    from ordinate import __version__

    evaluation = result if isinstance(result, Evaluation) else None
    fitted = evaluation.model if evaluation else result

    def check(model: Model) -> Diagnosis:
        if evaluation:
            return diagnosed_part(model, evaluation, data, threads, scheduler)
        return model.diagnose(data, threads=threads, scheduler=scheduler)

    about = _about_family if isinstance(fitted, Models) else _about_one
    parts = about(fitted, evaluation, None if data is None else check)
    if evaluation:
        name, score = list(evaluation._titled_scores().items())[-1]
        name = name.removesuffix(", pooled")
        parts["figures"] = {
            f"{name} rows": f"{score.n:,.0f}",
            f"{name} RMSE": number(score.rmse),
            f"{name} R²": number(score.r_squared),
        }
        parts["leads"].append(evaluation.scheme)
        parts["grids"] = [*evaluation._sheet().grids, *parts["grids"]]
    parts["galleries"] = [gallery for gallery in parts["galleries"] if gallery.pictures]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"printable": printable, "html": lambda grid: grid_html(grid.head(_MOST_ROWS))}
    template = environment.from_string(files("ordinate.display").joinpath("report.html").read_text("utf-8"))
    write_text(path, template.render(sheet=result._sheet(), version=__version__, **parts))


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


def _verdict(checked: list[Diagnosis], findings: list[str]) -> str:
    if not checked:
        return _NO_DATA
    return "" if findings else min(checked, key=lambda found: found._fit.df_resid)._all_clear()


def _about_one(model: Any, evaluation: Evaluation | None, check: Check | None) -> dict[str, Any]:
    from ordinate.display.gallery import of_model

    found, sheet = check(model) if check else None, model._sheet()
    findings = _findings(found) if found else []
    figures = {"Rows": f"{model.n:,}", "R²": number(model.r_squared), "Noise σ": number(model.sigma)}
    if found and not math.isnan(found.loo_rmse):
        figures["Leave-one-out RMSE"] = number(found.loo_rmse)
    return {
        "leads": [sheet.lead],
        "figures": figures,
        "findings": findings,
        "verdict": _verdict([found] if found else [], findings),
        "grids": [*(found._sheet().grids if found else ()), *reversed(sheet.grids), *_term_grids(model)],
        "galleries": of_model(model, found, evaluation),
    }


def _about_family(models: Any, evaluation: Evaluation | None, check: Check | None) -> dict[str, Any]:
    from ordinate.display.gallery import of_models

    sheet, largest = models._sheet(), sorted(models, key=lambda label: -models[label].n)[:_MOST_CHECKED]
    found = {label: check(models[label]) for label in largest} if check else {}
    findings = [f"{label}: {finding}" for label, own in found.items() for finding in _findings(own)]
    verdict = _verdict(list(found.values()), findings)
    if found and len(found) < len(models):
        verdict += f" Only the {len(found)} models with the most rows were checked, of {len(models):,}."
    return {
        "leads": [sheet.lead, f"The largest: {models[largest[0]]._sheet().lead}"],
        "figures": {},
        "findings": findings,
        "verdict": verdict,
        "grids": sheet.grids,
        "galleries": of_models(models, found, evaluation),
    }
