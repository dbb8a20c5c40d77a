"""Pictures of what moves the prediction: over the training rows, and in one row."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ordinate.answers.explanation import contributors
from ordinate.arguments import checked
from ordinate.design.bases.bumps import Joint
from ordinate.design.design import MISSING_LEVEL, Design
from ordinate.design.functions.calendar import local_label
from ordinate.display.plots.drawing.canvas import BLUE, GREY, INK, ORANGE, PLAIN, axes
from ordinate.display.plots.drawing.labels import name_rows, room_for_names, short
from ordinate.display.plots.drawing.ticks import mark_changes
from ordinate.display.plots.rows import model_of
from ordinate.errors import DataError, OptionError, warn
from ordinate.evaluation.result import Evaluation
from ordinate.fitted.links import Link, LogitLink, percentage
from ordinate.forks import fork_safe
from ordinate.formula.terms import term_columns
from ordinate.kernels.pair import Floats
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.model.passes.inputs import table_for
from ordinate.options import check_count
from ordinate.prediction.predictor import Predictor
from ordinate.tables.batch import Batch
from ordinate.tables.table import Table
from ordinate.text import as_typed, counted, listed, number


def _bars(ax: Axes, link: Link, names: Sequence[str], values: Sequence[float], texts: list[str]) -> None:
    """Each bar's figure stands to the right of it, or of zero, where no name can be in its way."""
    ax.barh(range(len(values)), values, 0.7, color=[ORANGE if value < 0 else BLUE for value in values])
    for place, (value, text) in enumerate(zip(values, texts)):
        spot = (max(value, 0), place)
        ax.annotate(text, spot, (3, 0), textcoords="offset points", va="center", size=8, color=INK, **PLAIN)
    low, high = min(0, *values), max(0, *values)
    span = (high - low) or 1.0
    ax.set_xlim(low - 0.03 * span if low else 0, high + 0.25 * span)
    ax.axvline(0, color=GREY, linewidth=1)
    name_rows(ax, names)
    ax.grid(False, axis="y")
    mark_changes(ax.xaxis, link)


@checked
def importance(source: Model | Evaluation, *, ax: Axes | None = None) -> Axes:
    """The terms, ranked by how far each typically moves the prediction over the training rows.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"x": [1.0, 2, 3, 4, 5], "g": list("ababa"), "y": [2.0, 4, 7, 8, 9]}
    >>> [label.get_text() for label in plots.importance(od.fit(data, "y ~ g + x")).get_yticklabels()]
    ['x', 'g']
    """
    model = model_of(source)
    link, ranked = model._fit.link, model.importance()
    table = ranked.drop_nulls("importance")
    if table.is_empty():
        raise OptionError("This model has no term whose importance is known.")
    ax = axes(ax, "What moves the prediction", f"Typical move in {short(link.response)}", "")
    table = table.head(room_for_names(ax, table["term"]))
    if len(table) < len(ranked):
        ax.set_xlabel(f"{ax.get_xlabel()}\n({len(table)} of {len(ranked):,} terms)")
    sizes = table["importance"].to_list()
    _bars(ax, link, table["term"].to_list(), sizes, [link.size(size) for size in sizes])
    return ax


def _find_row(table: Table, row: int) -> Batch:
    """Reading stops at the batch that holds the row."""
    count = 0
    for batch in table.batches():
        if (wanted := batch.rows == row - 1).any():
            return batch.take(wanted)
        count += batch.count
    raise DataError(f"There is no data row {row:,}: {table.name} has {counted(count, 'row')}.")


def _cell(design: Design, batch: Batch, column: str) -> str:
    if design.kinds[column] == "number" and column in design.ranged:
        value = float(batch.numbers(column)[0])
        return MISSING_LEVEL if math.isnan(value) else number(value)
    codes, labels = batch.levels(column)
    label, zone = labels[codes[0]], design.zones.get(column)
    return (local_label(label, zone) if zone and label else label) or MISSING_LEVEL


def _row_names(design: Design, batch: Batch) -> list[str]:
    """A term that is alone in using its one column goes by that column and its value."""
    formula, names = design.formula, contributors(design)
    sources = [term_columns(term) for term in formula.terms]
    sources += (grouping.used_columns for grouping in formula.groupings)
    for place, columns in enumerate(sources):
        if len(columns) == 1 and sources.count(columns) == 1:
            names[place] = f"{short(columns[0])} = {short(_cell(design, batch, columns[0]))}"
    return names


def _row_parts(design: Design, batch: Batch, found: dict[str, Any]) -> tuple[list[str], Floats]:
    """A term of many columns can stand in for any term of just those columns, so they share one bar."""
    names, changes = _row_names(design, batch), np.array([found[name] for name in contributors(design)])
    sources, owners = [term_columns(term) for term in design.formula.terms], np.arange(len(names))
    joints = [place for place, term in enumerate(design.formula.terms) if isinstance(term[0].node, Joint)]
    for joint in sorted(joints, key=lambda place: len(sources[place])):
        owners[[place for place, own in enumerate(sources) if {*own} <= {*sources[joint]}]] = joint
        names[joint] = _together(sources[joint])
    kept = np.unique(owners)
    return [names[place] for place in kept], np.array([changes[owners == place].sum() for place in kept])


def _together(columns: Sequence[str]) -> str:
    """As many of the columns as a label has room for."""
    labels = (f"{listed(columns, most)} together" for most in range(len(columns), 0, -1))
    return next((label for label in labels if short(label) == label), f"{len(columns)} columns together")


def _explainer(source: Model | Models | Evaluation) -> Predictor:
    fitted = source.model if isinstance(source, Evaluation) else source
    if not (isinstance(fitted, Models) and fitted.by):
        fitted = model_of(fitted)
    explainer = replace(fitted._predictor(), explains=True)
    explainer.check()
    if not contributors(explainer.design):
        raise OptionError("This model has no terms, so every row gets the same prediction.")
    return explainer


@fork_safe
@checked
def explain(source: Model | Models | Evaluation, data: Any, *, row: int = 1, ax: Axes | None = None) -> Axes:
    """How each term moves one row's prediction from the baseline. Data rows are counted from 1.

    The row needs no response. With groups, it takes its own group's model.

    >>> import ordinate as od; from ordinate import plots
    >>> model = od.fit({"y": [2.0, 4, 6], "x": [1.0, 2, 3]}, "y ~ x")
    >>> plots.explain(model, {"x": [1.0, 3.0]}, row=2).get_title("left")
    'Why row 2 is predicted at 6'
    """
    check_count(as_typed("--row", "row"), row, 1)
    explainer = _explainer(source)
    design, link = explainer.design, next(iter(explainer.fits.values())).link
    labels = [explainer.by] if explainer.by else []
    table = table_for(design, data, outcomes=False, labels=labels, keep_empty=True)
    batch = table.retrying(lambda: _find_row(table, row))
    found = explainer(batch).frame().row(0, named=True)
    if found["prediction"] is None:
        raise DataError(f"Data row {row:,} has no prediction to explain: {found['note']}.")
    if found["note"]:
        warn(f"In data row {row:,}, {found['note']}.")
    baseline, prediction = link.inverse(found["baseline"]), link.inverse(found["prediction"])
    written = percentage if isinstance(link, LogitLink) else number
    label = f"Change in {short(link.response)}\nfrom a baseline of {written(baseline)}"
    ax = axes(ax, f"Why row {row:,} is predicted at {written(prediction)}", label, "")
    every_name, changes = _row_parts(design, batch, found)
    order, room = np.argsort(-np.abs(changes), kind="stable"), room_for_names(ax, every_name)
    shown = order if len(order) <= room else order[: room - 1]
    names, values = [every_name[place] for place in shown], changes[shown].tolist()
    if len(rest := order[len(shown) :]):
        names.append(f"{len(rest):,} other terms")
        values.append(float(changes[rest].sum()))
    _bars(ax, link, names, values, [link.signed(value) for value in values])
    return ax
