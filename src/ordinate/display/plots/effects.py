"""Pictures of the fitted relation along one column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from ordinate.arguments import checked
from ordinate.display.plots.binning import Groups
from ordinate.display.plots.canvas import BLUE, COLOURS, GREY, ORANGE, axes, dots, legend
from ordinate.display.plots.heat_map import draw_heat_map
from ordinate.display.plots.labels import name_rows, room_for_names, short
from ordinate.display.plots.profiles import Profiler
from ordinate.display.plots.rows import Checkable, diagnosed, floats
from ordinate.display.plots.scales import Chances, Means, scale_of
from ordinate.display.plots.ticks import mark_changes, mark_dates
from ordinate.errors import OptionError
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.family import family_of
from ordinate.fitted.links import Link, LogLink
from ordinate.kernels.pair import Floats, Mask
from ordinate.prediction.intervals import refusal
from ordinate.scan.lottery import Stream, row_uniforms
from ordinate.text import number, quoted

_MOST_CURVES, _MOST_GROUPS = 4, 20
_HEADROOM = 1.6  # times the highest point or curve
# What a second column is held at, the rows nearest that, and the curve's name.
Curve = tuple[dict[str, Any], Mask, str]


def _has_bands(fit: Fit) -> bool:
    return fit.solution.triangle is not None and fit.sigma > 0


@dataclass(frozen=True, eq=False)
class Points:
    """What an effect shows of the rows: each one's partial residual."""

    profiler: Profiler
    columns: Sequence[str]  # the others are made typical; with none, the rows are shown as they are

    name: ClassVar[str] = "rows"

    @property
    def raw(self) -> pl.DataFrame:
        return self.profiler.raw

    @property
    def remark(self) -> str:
        return self.profiler.remark

    @cached_property
    def _values(self) -> Floats:
        rows = self.profiler.rows
        heights = self.profiler.heights(self.columns, self.raw) if self.columns else floats(rows, "fitted")
        return heights + floats(rows, "residual")

    def along_numbers(self, x: Floats, rows: Mask) -> tuple[Floats, Floats]:
        return x[rows], self._values[rows]

    def along_levels(self, places: Floats, rows: Mask, width: float) -> tuple[Floats, Floats]:
        jitter = row_uniforms(self.profiler.rows["row"].to_numpy(), Stream.PLOT_JITTER.seeded()) - 0.5
        return (places + width * jitter)[rows], self._values[rows]


class GroupedPoints(Points):
    """Under a family, the means of groups of the sampled rows."""

    name = "groups"

    @property
    def raw(self) -> pl.DataFrame:
        return self.profiler.sample

    @property
    def remark(self) -> str:
        return self.profiler.sample_remark

    def along_numbers(self, x: Floats, rows: Mask) -> tuple[Floats, Floats]:
        return self._grouped(x, rows, partial(Groups.along, most=_MOST_GROUPS))

    def along_levels(self, places: Floats, rows: Mask, width: float) -> tuple[Floats, Floats]:
        return self._grouped(places + width / 3, rows, Groups.by_value)

    def _grouped(
        self, x: Floats, rows: Mask, grouping: Callable[[Floats, Floats], Groups]
    ) -> tuple[Floats, Floats]:
        profiler, fitted = self.profiler, floats(self.profiler.sampled_rows, "fitted")
        y = fitted + floats(profiler.sampled_rows, "residual")
        heights = profiler.heights(self.columns, self.raw) if self.columns else fitted
        if not (rows := rows & np.isfinite(x) & np.isfinite(heights)).any():
            return x[rows], y[rows]
        groups, family = grouping(x[rows], profiler.weights[rows]), family_of(profiler.fit.likelihood)
        return groups.means(x[rows]), groups.adjusted(family, y[rows], fitted[rows], heights[rows])


def curves_of(profiler: Profiler, second: str | None, raw: pl.DataFrame | None = None) -> list[Curve]:
    """One curve, or one for each of a few values of an interaction's second column."""
    raw = profiler.raw if raw is None else raw
    if second is None:
        return [({}, np.ones(len(raw), bool), "")]
    if profiler.is_category(second):
        values = profiler.commonest(second)[:_MOST_CURVES]
        names = [profiler.label(second, value) for value in values]
        own = np.array([profiler.label(second, value) for value in raw[second]])
        masks = [own == name for name in names]
    else:
        values = sorted(set(profiler.quantiles(second, [0.1, 0.5, 0.9])))
        is_date = profiler.fit.design.kinds[second] == "date" or second in profiler.fit.design.parts
        names = [profiler.label(second, value) if is_date else number(value) for value in values]
        nearest = np.abs(floats(raw, second)[:, None] - values).argmin(axis=1)
        masks = [nearest == k for k in range(len(values))]
    titles = [f"{short(second, 12)} = {short(name, 14)}" for name in names]
    return [({second: value}, mask, title) for value, mask, title in zip(values, masks, titles)]


def _along_numbers(ax: Axes, points: Points, column: str, curves: list[Curve]) -> list[Artist]:
    profiler = points.profiler
    x, grid = floats(points.raw, column), profiler.grid(column)
    lines: list[Artist] = []
    for (held, rows, _), colour in zip(curves, COLOURS):
        interval = "confidence" if _has_bands(profiler.fit) else None
        values = profiler.predicted({column: grid} | {c: [v] * len(grid) for c, v in held.items()}, interval)
        dots(ax, *points.along_numbers(x, rows), colour)
        colour = colour if held else ORANGE
        lines += ax.plot(grid, values["prediction"], color=colour, zorder=4)
        if interval:
            ax.fill_between(grid, values["lower"], values["upper"], color=colour, alpha=0.3, zorder=3, lw=0)
    mark_dates(ax.xaxis, profiler, column)
    return lines


def _along_levels(ax: Axes, points: Points, column: str, curves: list[Curve]) -> list[Artist]:
    profiler = points.profiler
    levels = profiler.shown_levels(column, room_for_names(ax) - len(curves) - 1)
    names, total = list(levels), profiler.count_levels(column)
    if len(names) < total:
        ax.set_ylabel(f"{ax.get_ylabel()}\n(the commonest {len(names)} of {total:,} levels)")
    places = {name: place for place, name in enumerate(names)}
    own = np.array([places.get(profiler.label(column, value), np.nan) for value in points.raw[column]])
    width = 0.7 / len(curves)
    marks = list[Artist]()
    for k, ((held, rows, _), colour) in enumerate(zip(curves, COLOURS)):
        varied = {column: [levels[name] for name in names]} | {c: [v] * len(names) for c, v in held.items()}
        values = profiler.predicted(varied, "confidence" if _has_bands(profiler.fit) else None)
        shift = (k + 0.5) * width - 0.35
        down, across = points.along_levels(own + shift, rows & ~np.isnan(own), 0.8 * width)
        dots(ax, across, down, colour)
        colour = colour if held else ORANGE
        at = np.arange(len(names)) + shift
        marks += ax.plot(values["prediction"], at, "D", color=colour, ms=5, mec="white", mew=0.6, zorder=4)
        if "lower" in values:
            ax.hlines(at, values["lower"], values["upper"], color=colour, linewidth=2, zorder=3)
    name_rows(ax, names)
    return marks


def _mark_means(ax: Axes, scale: Means, *, is_across: bool = False) -> None:
    """From zero up. Where rows are few, a band may leave the picture rather than flatten the rest."""
    drawn = np.concatenate([np.asarray(line.get_data()[not is_across], np.float64) for line in ax.lines])
    axis, top = ax.xaxis if is_across else ax.yaxis, np.max(drawn, initial=0, where=np.isfinite(drawn))
    if top := min(max(axis.get_view_interval()), _HEADROOM * top):
        (ax.set_xlim if is_across else ax.set_ylim)(-0.02 * top, top)
    scale.mark(axis)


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
    scale, is_across = scale_of(profiler.fit), profiler.is_category(column)
    points = (GroupedPoints if isinstance(scale, Means) else Points)(profiler, [column, *others])
    curves = curves_of(profiler, others[0] if others else None, points.raw)
    link, centre = profiler.fit.link, float(profiler.predicted(profiler.typical.to_dict())["prediction"][0])
    if not np.isfinite(centre):  # there is nothing for a percentage to be of
        link = Link(profiler.response)
    is_relative = isinstance(link, LogLink)
    response = f"{short(link.response, 18)}, against a typical row" if is_relative else short(link.response)
    response = scale.title if isinstance(scale, Means) else response
    if is_across:
        ax = axes(ax, title, response + points.remark, short(column))
        marks = _along_levels(ax, points, column, curves)
    else:
        ax = axes(ax, title, short(column, 40) + points.remark, response)
        marks = _along_numbers(ax, points, column, curves)
    if isinstance(scale, Means):
        _mark_means(ax, scale, is_across=is_across)
    else:
        mark_changes(ax.xaxis if is_across else ax.yaxis, link, centre)
    if others:
        entries = [(mark, name) for mark, (_, _, name) in zip(marks, curves)]
        legend(ax, entries, columns=1 if is_across else 2)
    else:
        effect = "prediction, 95%" if _has_bands(profiler.fit) else "prediction"
        legend(ax, [(marks[0], effect), (ax.lines[-2], f"{points.name}, adjusted")])
    return ax


@checked
def effect(source: Checkable, data: Any = None, *, term: str | None = None, ax: Axes | None = None) -> Axes:
    """A term's effect with partial residuals, the other columns held at their medians or commonest levels.

    `term` is a term or a column; by default, the column that moves the prediction most. An interaction
    of two columns gets a curve for each of a few values of the second. A pair, smooth(a, b), is a heat
    map of what it adds to the prediction, or curves if it is of a number and up to four levels.
    Under a family the curve is the mean or the chance, and each point is a group of rows.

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
    fit, grid, scale = profiler.fit, profiler.grid(column), scale_of(profiler.fit)
    points = (GroupedPoints if isinstance(scale, Chances) else Points)(profiler, [])
    title = "Fitted curve, other columns typical" if len(fit.design.predictors) > 1 else "Fitted curve"
    response = scale.title if isinstance(scale, Chances) else short(profiler.response)
    ax = axes(ax, title, short(column, 40) + points.remark, response)
    entries = [(_along_numbers(ax, points, column, curves_of(profiler, None, points.raw))[0], "fit")]
    if _has_bands(fit):
        entries.append((ax.collections[-1], "95% confidence"))
    # Twenty scores are the fewest that can vouch for 95%.
    conformal = fit.calibration is not None and fit.calibration.count >= 20
    interval = "conformal" if conformal else "prediction"
    if isinstance(scale, Chances):  # a band for a single yes or no would hold everything
        entries.append((ax.lines[0], points.name))
    elif conformal or (_has_bands(fit) and not refusal(fit, interval, 0.95)):
        values = profiler.predicted({column: grid}, interval)
        band = ax.fill_between(grid, values["lower"], values["upper"], facecolor=(BLUE, 0.1), zorder=1)
        band.set(edgecolor=(GREY, 0.5), linewidth=0.5)
        entries.append((band, f"95% {interval}"))
    if isinstance(scale, Means):
        _mark_means(ax, scale)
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
