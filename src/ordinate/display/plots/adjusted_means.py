"""The picture of adjusted means, with their intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from ordinate.answers.question import names_in
from ordinate.arguments import checked
from ordinate.design.questions.inverse import inverse_of
from ordinate.display.plots.drawing.canvas import COLOURS, axes, legend
from ordinate.display.plots.drawing.labels import name_rows, room_for_names, short
from ordinate.display.plots.rows import floats, model_of
from ordinate.errors import OptionError
from ordinate.evaluation.result import Evaluation
from ordinate.fitted.fit import Fit
from ordinate.formula.nodes import columns_in
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.text import as_typed, listed, number

_FIGURES = ("estimate", "conf_low", "conf_high")
_MARKERS = "osD^vP"


@checked
def means(
    source: Model | Models | Evaluation,
    data: Any,
    *,
    term: str | None = None,
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The adjusted means of the column `term`, as `Model.means` gives them, with their intervals.

    By default it is the model's first category. The levels of `by`, and the groups of a fit, get colours.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"y": [1.0, 2, 3, 5, 7], "g": list("aaabb")}
    >>> [label.get_text() for label in plots.means(od.fit(data, "y ~ g"), data).get_yticklabels()]
    ['a', 'b']
    """
    model = source if isinstance(source, Models) else model_of(source)
    if isinstance(model, Models) and model._key == "response":
        raise OptionError("Several responses share no axis. Pick one with --only LABEL.")
    fit, _ = next(iter(model._fitted().values()))
    term = term or _first_category(fit)
    table = model.means(data, term, by=by, at=at, level=level)
    labels = table[:, : table.columns.index("estimate")]
    if isinstance(model, Models) and model.by and model.by not in labels.columns:
        labels = labels.rename({model._key: model.by})
    labels = labels.with_columns(_as_text(column) for column in labels)
    first = int(isinstance(model, Models))  # the groups lead
    along = labels.columns[first : first + len(names_in(fit.design, term, None, None))]
    coloured = [name for name in labels.columns if name not in along]
    if coloured and labels.select(coloured).n_unique() > len(COLOURS):
        along, coloured = labels.columns, []
    names, series = _joined(labels, along), _joined(labels, coloured)
    response, figures = _in_own_units(fit, np.array([floats(table, name) for name in _FIGURES]))

    ax = axes(ax, "Adjusted means", "", short(":".join(along)))
    rows, kinds = list(dict.fromkeys(names)), list(dict.fromkeys(series))
    shown = rows[: room_for_names(ax, rows)]
    heights = _heights(names, shown)
    marks = []
    for kind, colour, marker in zip(kinds, COLOURS, _MARKERS):
        own = (np.array(series) == kind) & ~np.isnan(heights)
        ax.hlines(heights[own], *figures[1:, own], color=colour, linewidth=1.5)
        marks += ax.plot(figures[0, own], heights[own], marker, color=colour, markersize=4.5)

    label = short(response) + (f", with {100 * level:g}% interval" if np.isfinite(figures[1]).any() else "")
    if fixed := [
        f"{name} = {_first(value)}" for name, value in (at or {}).items() if name not in labels.columns
    ]:
        label += f"\n(at {short(listed(fixed))})"
    if len(shown) < len(rows):
        label += f"\n(the first {len(shown)} of {len(rows):,})"
    if lost := labels.filter(np.isnan(figures[0])).rows():
        label += f"\n(not estimable, and left out: {short(listed(map(':'.join, lost)), 40)})"
    ax.set_xlabel(label)
    name_rows(ax, shown)
    if coloured:
        legend(ax, [(mark, short(f"{':'.join(coloured)} = {kind}")) for mark, kind in zip(marks, kinds)])
    return ax


def _first_category(fit: Fit) -> str:
    for column in fit.layout.levels:
        if column in fit.design.predictors:
            return column
    raise OptionError(
        f"The model has no category among its terms. Name a column in {as_typed('--term', 'term')}."
    )


def _as_text(column: pl.Series) -> pl.Series:
    return column if column.dtype == pl.String else pl.Series(column.name, [number(x, 10) for x in column])


def _first(value: Any) -> Any:
    return value if np.ndim(value) == 0 else next(iter(value))


def _joined(labels: pl.DataFrame, columns: Sequence[str]) -> list[str]:
    return [":".join(row[name] for name in columns) for row in labels.iter_rows(named=True)]


def _in_own_units(fit: Fit, figures: Any) -> tuple[str, Any]:
    """What the axis shows. A transformed response is turned back, where its mean becomes a median."""
    response = fit.design.formula.responses[0]
    what = "Mean of" if fit.likelihood.quantile is None else "Quantile of"
    if undo := inverse_of(fit.design):
        return f"{what.replace('Mean of', 'Typical')} {columns_in(response.node)[0]}", undo(figures)
    return f"{what} {response.label}", figures


def _heights(names: Sequence[str], shown: Sequence[str]) -> Any:
    """The marks of one row stand a little apart. NaN for those of a row that is not shown."""
    heights, labels = np.full(len(names), np.nan), np.array(names)
    for place, name in enumerate(shown):
        count = (own := labels == name).sum()
        heights[own] = place + (np.arange(count) - (count - 1) / 2) * min(0.2, 0.7 / count)
    return heights
