"""Pictures of the fitted relation along one column."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from ordinate.arguments import checked
from ordinate.display.plots.canvas import BLUE, COLOURS, GREY, ORANGE, axes, dots, legend
from ordinate.display.plots.heat_map import draw_heat_map
from ordinate.display.plots.labels import name_rows, room_for_names, short
from ordinate.display.plots.profiles import Profiler
from ordinate.display.plots.rows import Checkable, diagnosed, floats
from ordinate.display.plots.ticks import mark_changes, mark_dates
from ordinate.errors import OptionError
from ordinate.fitted.fit import Fit
from ordinate.fitted.links import Link, LogLink
from ordinate.kernels.pair import Floats, Mask
from ordinate.scan.lottery import Stream, row_uniforms
from ordinate.text import number, quoted

_MOST_CURVES = 4
# What a second column is held at, the rows nearest that, and the curve's name.
Curve = tuple[dict[str, Any], Mask, str]


def _has_bands(fit: Fit) -> bool:
    return fit.solution.triangle is not None and fit.sigma > 0


def curves_of(profiler: Profiler, second: str | None) -> list[Curve]:
    """One curve, or one for each of a few values of an interaction's second column."""
    if second is None:
        return [({}, np.ones(len(profiler.rows), bool), "")]
    if profiler.is_category(second):
        values = profiler.commonest(second)[:_MOST_CURVES]
        names = [profiler.label(second, value) for value in values]
        own = np.array([profiler.label(second, value) for value in profiler.raw[second]])
        masks = [own == name for name in names]
    else:
        values = sorted(set(profiler.quantiles(second, [0.1, 0.5, 0.9])))
        is_date = profiler.fit.design.kinds[second] == "date" or second in profiler.fit.design.parts
        names = [profiler.label(second, value) if is_date else number(value) for value in values]
        nearest = np.abs(floats(profiler.raw, second)[:, None] - values).argmin(axis=1)
        masks = [nearest == k for k in range(len(values))]
    titles = [f"{short(second, 12)} = {short(name, 14)}" for name in names]
    return [({second: value}, mask, title) for value, mask, title in zip(values, masks, titles)]


def _along_numbers(ax: Axes, profiler: Profiler, column: str, y: Floats, curves: list[Curve]) -> list[Artist]:
    x, grid = floats(profiler.raw, column), profiler.grid(column)
    lines: list[Artist] = []
    for (held, rows, _), colour in zip(curves, COLOURS):
        interval = "confidence" if _has_bands(profiler.fit) else None
        values = profiler.predicted({column: grid} | {c: [v] * len(grid) for c, v in held.items()}, interval)
        dots(ax, x[rows], y[rows], colour)
        colour = colour if held else ORANGE
        lines += ax.plot(grid, values["prediction"], color=colour, zorder=4)
        if interval:
            ax.fill_between(grid, values["lower"], values["upper"], color=colour, alpha=0.3, zorder=3, lw=0)
    mark_dates(ax.xaxis, profiler, column)
    return lines


def _along_levels(ax: Axes, profiler: Profiler, column: str, y: Floats, curves: list[Curve]) -> list[Artist]:
    levels = profiler.shown_levels(column, room_for_names(ax) - len(curves) - 1)
    names, total = list(levels), profiler.count_levels(column)
    if len(names) < total:
        ax.set_ylabel(f"{ax.get_ylabel()}\n(the commonest {len(names)} of {total:,} levels)")
    places = {name: place for place, name in enumerate(names)}
    own = np.array([places.get(profiler.label(column, value), np.nan) for value in profiler.raw[column]])
    jitter = row_uniforms(profiler.rows["row"].to_numpy(), Stream.PLOT_JITTER.seeded()) - 0.5
    width = 0.7 / len(curves)
    marks = list[Artist]()
    for k, ((held, rows, _), colour) in enumerate(zip(curves, COLOURS)):
        varied = {column: [levels[name] for name in names]} | {c: [v] * len(names) for c, v in held.items()}
        values = profiler.predicted(varied, "confidence" if _has_bands(profiler.fit) else None)
        shift = (k + 0.5) * width - 0.35
        rows = rows & ~np.isnan(own)
        dots(ax, y[rows], (own + shift + 0.8 * width * jitter)[rows], colour)
        colour = colour if held else ORANGE
        at = np.arange(len(names)) + shift
        marks += ax.plot(values["prediction"], at, "D", color=colour, ms=5, mec="white", mew=0.6, zorder=4)
        if "lower" in values:
            ax.hlines(at, values["lower"], values["upper"], color=colour, linewidth=2, zorder=3)
    name_rows(ax, names)
    return marks


def is_heat_map(profiler: Profiler, term: str) -> bool:
    """A smooth interaction is one, unless it is of a number and so few levels that each can have a curve."""
    if term not in profiler.interactions:
        return False
    first, second = profiler.columns_of(term)
    has_few_levels = profiler.is_category(second) and profiler.count_levels(second) <= _MOST_CURVES
    return profiler.is_category(first) or not has_few_levels


def draw_effect(profiler: Profiler, term: str | None, ax: Axes | None) -> Axes:
    """A partial-residual (component-plus-residual) plot of a term, or a smooth interaction's heat map."""
    column, *others = profiler.columns_of(term)
    subject = term if term and term in profiler.terms else column
    title = f"Effect of {short(subject, 20 if profiler.is_category(column) else 30)}"
    if term in profiler.interactions:
        title = short(subject, 40)
    if is_heat_map(profiler, subject):
        return draw_heat_map(profiler, subject, title, ax)
    curves = curves_of(profiler, others[0] if others else None)
    y = profiler.partial_residuals([column, *others])
    link, centre = profiler.fit.link, float(profiler.predicted(profiler.typical.to_dict())["prediction"][0])
    if not np.isfinite(centre):  # there is nothing for a percentage to be of
        link = Link(profiler.response)
    is_relative = isinstance(link, LogLink)
    response = f"{short(link.response, 18)}, against a typical row" if is_relative else short(link.response)
    if profiler.is_category(column):
        ax = axes(ax, title, response + profiler.remark, short(column))
        marks = _along_levels(ax, profiler, column, y, curves)
    else:
        ax = axes(ax, title, short(column, 40) + profiler.remark, response)
        marks = _along_numbers(ax, profiler, column, y, curves)
    mark_changes(ax.xaxis if profiler.is_category(column) else ax.yaxis, link, centre)
    if others:
        entries = [(mark, name) for mark, (_, _, name) in zip(marks, curves)]
        legend(ax, entries, columns=1 if profiler.is_category(column) else 2)
    else:
        effect = "prediction, 95%" if _has_bands(profiler.fit) else "prediction"
        legend(ax, [(marks[0], effect), (ax.lines[-2], "rows, adjusted")])
    return ax


@checked
def effect(source: Checkable, data: Any = None, *, term: str | None = None, ax: Axes | None = None) -> Axes:
    """A term's effect with partial residuals, the other columns held at their medians or commonest levels.

    `term` is a term or a column; by default, the column that moves the prediction most. An interaction
    of two columns gets a curve for each of a few values of the second. A pair, smooth(a, b), is a heat
    map of what it adds to the prediction, or curves if it is of a number and up to four levels.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"x": [1.0, 2, 3, 4, 5], "g": list("ababa"), "y": [2.0, 4, 7, 8, 9]}
    >>> ax = plots.effect(od.fit(data, "y ~ x + g"), data, term="g")
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['a', 'b']
    """
    return draw_effect(Profiler(diagnosed(source, data)), term, ax)


def draw_curve(profiler: Profiler, term: str | None, ax: Axes | None) -> Axes:
    if term is None:
        term = next((column for column in profiler.strongest if not profiler.is_category(column)), None)
    column = profiler.columns_of(term)[0]
    if profiler.is_category(column):
        raise OptionError(
            f"A curve needs a numeric column, and {quoted(column)} is not one. Draw its effect."
        )
    fit, rows = profiler.fit, profiler.rows
    grid = profiler.grid(column)
    title = "Fitted curve, other columns typical" if len(fit.design.predictors) > 1 else "Fitted curve"
    ax = axes(ax, title, short(column, 40) + profiler.remark, short(profiler.response))
    y = floats(rows, "fitted") + floats(rows, "residual")
    entries = [(_along_numbers(ax, profiler, column, y, curves_of(profiler, None))[0], "fit")]
    if _has_bands(fit):
        entries.append((ax.collections[-1], "95% confidence"))
    # Twenty scores are the fewest that can vouch for 95%.
    conformal = fit.calibration is not None and fit.calibration.count >= 20
    if conformal or _has_bands(fit):
        interval = "conformal" if conformal else "prediction"
        values = profiler.predicted({column: grid}, interval)
        band = ax.fill_between(grid, values["lower"], values["upper"], facecolor=(BLUE, 0.1), zorder=1)
        band.set(edgecolor=(GREY, 0.5), linewidth=0.5)
        entries.append((band, f"95% {interval}"))
    legend(ax, entries)
    return ax


@checked
def fitted_curve(
    source: Checkable, data: Any = None, *, term: str | None = None, ax: Axes | None = None
) -> Axes:
    """The data along one numeric column, with the fitted curve and its confidence and prediction bands.

    `term` names the column; by default, the one that moves the prediction most. Any other columns are
    held at their medians or commonest levels, so the points scatter more widely than the band.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"x": [1.0, 2, 3, 4, 5], "y": [2.0, 4, 7, 8, 9]}
    >>> plots.fitted_curve(od.fit(data, "y ~ log(x)"), data).get_xlabel()
    'x'
    """
    return draw_curve(Profiler(diagnosed(source, data)), term, ax)
