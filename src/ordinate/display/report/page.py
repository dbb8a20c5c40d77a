"""One self-contained page about a fit."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from html import escape
from importlib.resources import files
from typing import Any

from ordinate import __version__
from ordinate.arguments import checked
from ordinate.design.questions.inverse import inverse_of
from ordinate.display.plots.rows import diagnosis_of
from ordinate.display.report import cautions, typical_error
from ordinate.display.report.cautions import Caution
from ordinate.display.report.ranking import ranking_of
from ordinate.display.report.typical_error import TRAINING_ROWS, TypicalError
from ordinate.errors import OptionError
from ordinate.evaluation.backtest_result import Backtest
from ordinate.evaluation.result import Evaluation
from ordinate.files import PathLike, format_for, write_text
from ordinate.formula.nodes import columns_in
from ordinate.model.diagnosis import Diagnosis
from ordinate.model.forecasts import Forecasts
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.model.text.blocks import Footnote, Heading, Paragraph, TextTable, frame_table, shortened
from ordinate.model.text.html import table_html
from ordinate.model.text.shown import Shown
from ordinate.model.text.shown_terms import shown_coefficients
from ordinate.model.text.summary import coefficient_cells, description
from ordinate.prediction.drivers.measurement import Drivers
from ordinate.tables.sources.source import Source
from ordinate.text import counted, listed, printable
from ordinate.training.results import members

Diagnoser = Callable[[Model], Diagnosis]
Ranker = Callable[[Model], Drivers | None]

_MOST_ROWS = 1_000
_MOST_CHECKED = 6  # of several models: each takes a pass over the data
_MOST_TERMS_TESTED = 100
_NO_DATA = "The assumptions were not checked, because the report was made without the training data."
_SCORED_ROWS = {
    "Train": TRAINING_ROWS,
    "Validation": "that were held out of the fit, though they may have helped to choose the model",
    "Test": "that were held out, so the model had not seen them",
    "Held out, pooled": "that were each held out of the fit that predicted them",
}


@dataclass(frozen=True, repr=False)
class Report:
    """A page that was not written to a file."""

    html: str

    def __repr__(self) -> str:
        return "A report, which a notebook shows. Its text is in .html; or give report a path to write it to."

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles and the notebook's leave each other alone."""
        style = "width:100%;height:48rem;border:0;resize:vertical"
        return f'<iframe title="Report" sandbox style="{style}" srcdoc="{escape(self.html)}"></iframe>'


@checked
def report(
    result: Forecasts | Evaluation,
    path: PathLike | None = None,
    data: Any = None,
    *,
    title: str | None = None,
    threads: int | None = None,
    scheduler: Any = None,
) -> Report | None:
    """Write one HTML page that needs no network: how well the model predicts, from what, and the cautions.

    `data` is what was given to `fit` or `evaluate`. Without it there are no checks and no pictures of rows.
    `title` is the page's heading. Without a `path` the page is returned, and a notebook shows it.

    >>> import ordinate as od, pathlib, tempfile
    >>> data = {"x": [1.0, 2, 3, 4, 5], "y": [2.0, 4, 7, 8, 9]}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     od.report(od.fit(data, "y ~ x"), f"{folder}/fit.html")
    ...     "Coefficients" in pathlib.Path(folder, "fit.html").read_text(encoding="utf-8")
    True
    """
    if not isinstance(result, Forecasts | Evaluation):
        raise OptionError(
            f"A report is about the result of fit or evaluate, not a {type(result).__name__}. "
            "For a saved model, call load first."
        )
    if path is not None:
        format_for("a report", path)
    import jinja2

    if data is not None and not isinstance(data, Source | tuple):
        data = Source(data)  # which keeps a stream for the second pass
    if isinstance(result, Backtest) or not isinstance(result, Model | Models | Evaluation):
        parts = _about_forecasts(result, data)
    else:
        parts = _about_fit(result, data, threads, scheduler)
    parts["title"] = title or parts["title"]
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(str(value)),
    )
    environment.filters["unfoldered"] = partial(_without_folders, parts["source"])
    parts["tables"] = [(table.title, _drawn(table)) for table in parts["tables"] if table.rows]
    template = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    heading, *_, notes = result._blocks("appendix")  # type: ignore[union-attr]
    assert isinstance(heading, Heading)
    formula = shortened("".join(heading.formulas[:1]))
    page = template.render(version=__version__, formula=formula, notes=notes, **parts)
    if path is None:
        return Report(page)
    write_text(path, page)
    return None


def _about_fit(result: Any, data: Any, threads: int | None, scheduler: Any) -> dict[str, Any]:
    evaluation = result if isinstance(result, Evaluation) else None
    fitted: Model | Models = result.model if evaluation else result
    check = partial(diagnosis_of, evaluation=evaluation, data=data, threads=threads, scheduler=scheduler)
    rank = partial(_drivers_of, data=data, threads=threads, scheduler=scheduler)
    about = _about_several if isinstance(fitted, Models) else _about_one
    parts = about(fitted, evaluation, None if data is None else check, rank)
    first = _largest(fitted)
    if evaluation:
        name, score = list(evaluation._titled_scores().items())[-1]
        errors = {"": typical_error.measured(first, score, _SCORED_ROWS[name]).for_aim_of(first)}
        parts["cautions"] += [Caution(note) for note in score.notes]
        parts["leads"].append(evaluation.scheme)
        parts["tables"] = [*_tables_of(evaluation), *parts["tables"]]
    elif held_out := typical_error.held_out(first):
        errors = {"": held_out}
    else:
        is_other = any(caution.plain == cautions.OTHER_DATA for caution in parts["cautions"])
        rows = "of the data given for this report" if is_other else TRAINING_ROWS
        errors = _training_errors(fitted, data, rows, threads, scheduler)
    parts["errors"] = errors
    parts["cautions"] = [*cautions.of_notes(fitted._notes), *parts["cautions"]]
    responses = listed(_responses(fitted))
    parts["title"] = f"What predicts {responses}"
    parts["opening"] = _opening(fitted, responses)
    parts["galleries"] = [each for each in parts["galleries"] if each.pictures]
    parts |= {"source": first.trained_on, "forecasts": None, "scores": ""}
    if not evaluation and first._fit.design.response_lags:
        from ordinate.display.report.forecasts import of_forecasts

        parts["forecasts"] = of_forecasts(fitted, None, data)
    return parts


def _about_forecasts(result: Any, data: Any) -> dict[str, Any]:
    """Of a backtest, or of a model that only forecasts."""
    from ordinate.display.report.forecasts import of_forecasts

    backtest, model = (result, result.model) if isinstance(result, Backtest) else (None, result)
    first = _largest(model) if isinstance(model, Models) else model
    heading, *blocks = result._blocks("appendix")
    notes = [*(backtest.notes if backtest else ()), *model.notes]
    scores, *tables = [*_tables_of(result), *(_tables_of(model) if backtest else [])]
    return {
        "scores": _drawn(scores),
        "title": f"Forecasts of {model._forecaster.response}",
        "opening": heading.lead,
        "source": first.trained_on,
        "less_sure": [block.text for block in blocks if isinstance(block, Paragraph | Footnote)],
        "forecasts": of_forecasts(model, backtest, data),
        "cautions": [Caution(note) for note in notes],
        "tables": [
            replace(table, title=table.title or " ".join(table.header[:1]) or "The fit") for table in tables
        ],
        "errors": {},
        "verdict": "",
        "effects": None,
        **{name: [] for name in ("leads", "rankings", "galleries")},
    }


def _drivers_of(model: Model, data: Any, threads: int | None, scheduler: Any) -> Drivers | None:
    """Those that the summary has, if it has any."""
    if model._record.drivers is not None or data is None:
        return model._record.drivers
    return model._drivers(data, 0, threads, scheduler)[0]


def _without_folders(source: str, text: str) -> str:
    """A page is passed on, and where its files lay is nobody's business. `source` names the first of them."""
    folders = re.findall(
        r"(?:^|(?<= and )|(?<=, ))((?:(?!\.\w+(?: and|,) ).)*[/\\])", source.partition(" where ")[0]
    )
    for folder in sorted(folders, key=len, reverse=True):
        text = re.sub(rf"(?<![^\s('\"]){re.escape(folder)}", "", text)
    return text


def _drawn(table: TextTable) -> str:
    """On one line, since the page spells out every control character. Its text is already escaped."""
    return table_html(replace(table.head(_MOST_ROWS), title=""), labelled=True).replace("\n", "")


def _tables_of(result: Shown) -> list[TextTable]:
    return [block for block in result._blocks("appendix") if isinstance(block, TextTable)]


def _largest(fitted: Model | Models) -> Model:
    return max(members(fitted), key=lambda model: model.n)


def _largest_labels(models: Models) -> list[str]:
    return sorted(models, key=lambda label: -models[label].n)[:_MOST_CHECKED]


def _column_name(model: Model) -> str:
    design = model._fit.design
    response = design.formula.responses[0]
    return columns_in(response.node)[0] if inverse_of(design) else response.label


def _responses(fitted: Model | Models) -> list[str]:
    if isinstance(fitted, Models) and fitted._key == "response":
        return [_column_name(model) for model in fitted.values()]
    return [_column_name(_largest(fitted))]


def _opening(fitted: Model | Models, responses: str) -> str:
    first = _largest(fitted)
    columns = first._fit.design.predictors
    inputs = listed(columns) if 0 < len(columns) <= 4 else counted(len(columns), "column")
    aim = f"{responses} from {inputs}" if columns else responses
    if fitted._key == "quantile":
        aim = f"quantiles of {aim}"
    learned = f"learned from {counted(first.n, 'row')} of {first.trained_on}"
    if not isinstance(fitted, Models):
        return f"This model predicts {aim}. It {learned}."
    if not fitted.by:
        return f"These models predict {aim}. They {learned}."
    rows = counted(sum(model.n for model in fitted.values()), "row")
    each = f"one for each of {counted(len(fitted), 'value')} of {fitted.by}"
    return f"These models predict {aim}, with {each}. Between them they learned from {rows}."


def _training_errors(
    fitted: Model | Models, data: Any, rows: str, threads: int | None, scheduler: Any
) -> dict[str, TypicalError]:
    """By label. Given the data, groups have one error between them."""
    has_one_response = isinstance(fitted, Model) or fitted.by
    if data is not None and has_one_response:
        score = typical_error.training_score(fitted, data, threads, scheduler)
        return {"": typical_error.measured(_largest(fitted), score, rows).for_aim_of(_largest(fitted))}
    if not isinstance(fitted, Models):
        return {"": typical_error.remembered(fitted).for_aim_of(fitted)}
    return {
        fitted._named(label): _training_errors(fitted[label], data, rows, threads, scheduler)[""]
        for label in _largest_labels(fitted)
    }


def _term_tables(model: Model) -> list[TextTable]:
    """Those that this kind of model can give."""
    tables = []
    if 1 < len(model._fit.design.formula.terms) <= _MOST_TERMS_TESTED:
        with suppress(OptionError):
            table = model.anova("drop-one").rename({"statistic": "f"})
            tables.append(frame_table("What each term adds to the others", table))
            tables.append(frame_table("Variance inflation", model.vif()))
    return tables


def _verdict(checked: list[Diagnosis]) -> str:
    if not checked:
        return _NO_DATA
    if any(map(cautions.of_checks, checked)):
        return ""
    return min(checked, key=lambda found: found._fit.df_resid)._all_clear()


def _about_one(
    model: Any, evaluation: Evaluation | None, check: Diagnoser | None, rank: Ranker
) -> dict[str, Any]:
    from ordinate.display.report import gallery, sentences

    found, drivers = check(model) if check else None, rank(model)
    single, folded, *noise, facts = _tables_of(model)
    tables = [single]
    if folded.rows:
        every = coefficient_cells(model._fit, shown_coefficients(model._fit))
        tables = [folded, TextTable("Coefficients", *every)]
    leads = [description(model._fit, model._record)]
    if found and (left_out := found._leave_one_out()):
        leads.append(f"{left_out}.")
    return {
        "leads": leads,
        "less_sure": [sentences.noise_sentence(model._fit, found)],
        "rankings": [ranking_of(model, drivers)],
        "effects": gallery.of_drivers(model, found, drivers) if found else None,
        "cautions": cautions.of_model(model, found),
        "verdict": _verdict([found] if found else []),
        "tables": [facts, *(_tables_of(found) if found else ()), *_term_tables(model), *tables, *noise],
        "galleries": gallery.of_model(model, found, evaluation),
    }


def _about_several(
    models: Any, evaluation: Evaluation | None, check: Diagnoser | None, rank: Ranker
) -> dict[str, Any]:
    from ordinate.display.report import gallery, sentences

    largest, first = _largest_labels(models), _largest(models)
    found = {label: check(models[label]) for label in largest} if check else {}
    drivers = {label: rank(models[label]) for label in largest}
    verdict = _verdict(list(found.values()))
    if len(largest) < len(models):
        done = "ranked and checked" if found else "ranked"
        verdict += f" Only the {len(largest)} models with the most rows were {done}, of {len(models):,}."
    each = {models._named(label): cautions.of_model(models[label], found.get(label)) for label in largest}
    noises = {label: sentences.noise_sentence(models[label]._fit, found.get(label)) for label in largest}
    return {
        "less_sure": [f"{models._named(label)}: {text}" for label, text in noises.items() if text],
        "leads": [models._description, f"The largest: {description(first._fit, first._record)}"],
        "rankings": [ranking_of(models[label], drivers[label], models._named(label)) for label in largest],
        "effects": gallery.of_first_drivers(models, found, drivers) if found else None,
        "cautions": cautions.merged(each),
        "verdict": verdict,
        "tables": _tables_of(models),
        "galleries": gallery.of_models(models, found, evaluation),
    }
