"""The command that saves a picture."""

import inspect
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

from typer import Argument, Option

from ordinate.cli.options import Future, ReadOptions, SavedModel, Steps, check_outputs, model_files, names_in
from ordinate.cli.questions import At, values_at
from ordinate.cli.table_inputs import file_headings
from ordinate.errors import OptionError

Kind = Literal[
    "fitted-curve",
    "actual-vs-predicted",
    "residuals",
    "qq",
    "scale-location",
    "leverage",
    "coefficients",
    "coefficient-by-group",
    "coefficient-by-quantile",
    "event-study",
    "effect",
    "means",
    "importance",
    "explain",
    "forecast",
    "error-by-step",
    "penalty-path",
    "validation-curve",
    "loss",
    "loss-contours",
    "descent-animation",
]


def plot(
    saved: SavedModel,
    further: Annotated[
        list[str] | None,
        Argument(
            metavar="[DATA | MODEL...]",
            help="Training data, for pictures of rows; rows to explain; or more models, for coefficients.",
        ),
    ] = None,
    *,
    kind: Annotated[Kind, Option(help="Which picture.")],
    output: Annotated[
        str,
        Option("--output", "-o", metavar="FILE", help="A .png, .svg or .pdf file; .gif for the animation."),
    ],
    term: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="The term or coefficient to show. Repeat it for coefficients and contours."
        ),
    ] = None,
    standardized: Annotated[bool, Option("--standardized", help="Standardise the coefficients.")] = False,
    row: Annotated[
        int | None,
        Option(metavar="N", min=1, help="The data row to explain, from 1. The default is the first."),
    ] = None,
    by: Annotated[list[str] | None, Option(metavar="COL", help="For means: a colour for each level.")] = None,
    at: At = None,
    level: Annotated[
        float | None, Option(help="For means and forecasts: the intervals' level. The default is 0.95.")
    ] = None,
    steps: Steps = None,
    future: Future = None,
    series: Annotated[
        str | None, Option(metavar="LABEL", help="The series to forecast. The default is the largest.")
    ] = None,
    reading: ReadOptions,
) -> None:
    """Save a picture of a model.

    Example: ordinate plot m.json ames.csv --kind effect --term Year_Built -o year.png
    """
    from ordinate import plots
    from ordinate.display.plots.descent import save_animation
    from ordinate.display.plots.drawing import canvas

    moving = kind == "descent-animation"
    draw = getattr(plots, kind.replace("-", "_"))
    canvas.format_of(output, ("gif",) if moving else canvas.FORMATS)
    others = model_files(further or ()) if kind == "coefficients" else []
    data, *surplus = (None,) if others or not further else further
    if surplus:
        raise OptionError(f"--kind {kind} takes one model and at most one DATA. Leave out {surplus[0]}.")
    check_outputs({"a picture": output}, [saved.model, data, future, *others])
    takes = inspect.signature(draw).parameters
    given: dict[str, tuple[str, Any]] = {
        "data": ("DATA", data and reading.source(data)),
        "standardized": ("--standardized", standardized or None),
        "by": ("--by", names_in(by) or None),
        "at": ("--at", values_at(at) or None),
        "level": ("--level", level),
        "row": ("--row", row),
        "steps": ("--steps", steps),
        "future": ("--future", future and reading.source(future)),
        "series": ("--series", series),
        **(
            {"terms": ("--term", term or None)}
            if "terms" in takes
            else {"term": ("--term", term[0] if term else None)}
        ),
    }
    if unused := [flag for name, (flag, value) in given.items() if value is not None and name not in takes]:
        raise OptionError(f"--kind {kind} does not use {unused[0]}. Leave it out.")
    if term and len(term) > 1 and "terms" not in takes:
        raise OptionError(f"--kind {kind} shows one term. Give --term once.")
    if "data" in takes and not data:
        raise OptionError(f"--kind {kind} shows rows, and a model holds none. Give DATA after {saved.model}.")
    options = {name: value for name, (_, value) in given.items() if value is not None}
    save = save_animation if moving else canvas.save
    paths = [saved.model, *others]
    models = [replace(saved, model=path).load() for path in paths]
    save(partial(draw, dict(zip(file_headings(paths), models)) if others else models[0], **options), output)
