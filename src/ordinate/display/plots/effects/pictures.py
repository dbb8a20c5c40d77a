"""Pictures of the fitted relation along one column."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from ordinate.arguments import checked
from ordinate.display.plots.binning import Groups
from ordinate.display.plots.drawing.canvas import BLUE, COLOURS, GREY, ORANGE, axes, dots, legend
from ordinate.display.plots.drawing.labels import name_rows, room_for_names, short
from ordinate.display.plots.drawing.scales import ChanceScale, MeanScale, scale_of
from ordinate.display.plots.effects.curves import MOST_CURVES, Curve, Effect
from ordinate.display.plots.effects.heat_map import Surface, draw_heat_map
from ordinate.display.plots.effects.ticks import mark_heights, mark_values
from ordinate.display.plots.profiles import Profiler
from ordinate.display.plots.rows import Checkable, diagnosed, floats
from ordinate.errors import OptionError
from ordinate.fitted.likelihoods.family import family_of
from ordinate.kernels.pair import Floats
from ordinate.prediction.intervals import refusal
from ordinate.scan.lottery import Stream, row_uniforms
from ordinate.text import listed, quoted

_MOST_GROUPS = 20
_HEADROOM = 1.6  # times the highest point or curve
_Entries = list[tuple[Artist, str]]  # of a legend


@dataclass(frozen=True, eq=False)
class Points:
    """What an effect shows of the rows: each one's residual, added to the curve's height at its value."""

    effect: Effect
    is_adjusted: bool = True  # if not, the rows are shown as they are

    name: ClassVar[str] = "rows"

    @property
    def raw(self) -> pl.DataFrame:
        return self.effect.profiler.raw

    @property
    def remark(self) -> str:
        return self.effect.profiler.remark

    def along_numbers(self, curve: Curve) -> tuple[Floats, Floats]:
        values = self.effect.profiler.values(self.effect.column)
        width = np.ptp(values) / 8 if len(values) == 2 else 0  # two stacks of points would hide their number
        return self._placed(curve, floats(self.raw, self.effect.column), width)

    def along_levels(self, curve: Curve, places: Floats, width: float) -> tuple[Floats, Floats]:
        return self._placed(curve, places, width)

    def _placed(self, curve: Curve, x: Floats, width: float) -> tuple[Floats, Floats]:
        profiler, rows = self.effect.profiler, self.effect.profiler.rows
        heights = self.effect.heights(curve, self.raw) if self.is_adjusted else floats(rows, "fitted")
        y = np.clip(heights + floats(rows, "residual"), *profiler.possible)
        jitter = row_uniforms(rows["row"].to_numpy(), Stream.PLOT_JITTER.seeded()) - 0.5
        shown = self.effect.rows_of(curve, self.raw) & np.isfinite(x + y)
        return (x + width * jitter)[shown], y[shown]


class GroupedPoints(Points):
    """Under a family, the means of groups of the sampled rows."""

    name = "groups"

    @property
    def raw(self) -> pl.DataFrame:
        return self.effect.profiler.sample

    @property
    def remark(self) -> str:
        return self.effect.profiler.sample_remark

    def along_numbers(self, curve: Curve) -> tuple[Floats, Floats]:
        x = floats(self.raw, self.effect.column)
        return self._grouped(curve, x, partial(Groups.along, most=_MOST_GROUPS))

    def along_levels(self, curve: Curve, places: Floats, width: float) -> tuple[Floats, Floats]:
        return self._grouped(curve, places + width / 3, Groups.by_value)

    def _grouped(
        self, curve: Curve, x: Floats, grouping: Callable[[Floats, Floats], Groups]
    ) -> tuple[Floats, Floats]:
        profiler = self.effect.profiler
        fitted = floats(profiler.sampled_rows, "fitted")
        y = fitted + floats(profiler.sampled_rows, "residual")
        heights = self.effect.heights(curve, self.raw) if self.is_adjusted else fitted
        if not (rows := self.effect.rows_of(curve, self.raw) & np.isfinite(x + heights)).any():
            return x[rows], y[rows]
        groups, family = grouping(x[rows], profiler.weights[rows]), family_of(profiler.fit.likelihood)
        return groups.means(x[rows]), groups.adjusted(family, y[rows], fitted[rows], heights[rows])


def _has_band(curve: Curve) -> bool:
    return bool(np.isfinite(curve.averages.lower).any())


def _along_numbers(ax: Axes, points: Points) -> list[Artist]:
    lines: list[Artist] = []
    for curve, colour in zip(points.effect.curves, COLOURS):
        dots(ax, *points.along_numbers(curve), colour)
        colour, found = colour if curve.held else ORANGE, curve.averages
        lines += ax.plot(
            curve.x, found.values, "-" if len(curve.x) > 2 else "D-", color=colour, ms=5, zorder=4
        )
        if _has_band(curve):
            ax.fill_between(curve.x, found.lower, found.upper, color=colour, alpha=0.3, zorder=3, lw=0)
    mark_values(ax.xaxis, points.effect.profiler, points.effect.column)
    return lines


def _along_levels(ax: Axes, points: Points) -> list[Artist]:
    effect = points.effect
    places = {name: place for place, name in enumerate(effect.levels)}
    own = np.array([places.get(name, np.nan) for name in effect.profiler.labels(points.raw, effect.column)])
    width = 0.7 / len(effect.curves)
    marks = list[Artist]()
    for k, (curve, colour) in enumerate(zip(effect.curves, COLOURS)):
        shift = (k + 0.5) * width - 0.35
        down, across = points.along_levels(curve, own + shift, 0.8 * width)
        dots(ax, across, down, colour)
        colour, found = colour if curve.held else ORANGE, curve.averages
        at = np.array([places[name] for name in effect.names(curve)]) + shift
        order = np.argsort(at)
        style: dict[str, Any] = {"color": colour, "ms": 5, "mec": "white", "mew": 0.6, "zorder": 4}
        marks += ax.plot(found.values[order], at[order], "D", **style)
        if _has_band(curve):
            ax.hlines(at, found.lower, found.upper, color=colour, linewidth=2, zorder=3)
    name_rows(ax, list(effect.levels))
    return marks


def _limit_heights(ax: Axes, profiler: Profiler, *, is_across: bool = False) -> None:
    """To what the response can be. Means start at zero, and a wide band must not flatten the rest."""
    axis, (least, most) = ax.xaxis if is_across else ax.yaxis, profiler.possible
    low, high = axis.get_view_interval()
    if isinstance(scale_of(profiler.fit), MeanScale):
        drawn = np.concatenate([np.asarray(line.get_data()[not is_across], np.float64) for line in ax.lines])
        low, high = 0, min(high, _HEADROOM * np.max(drawn, initial=0, where=np.isfinite(drawn)))
    low, high = max(low, least), min(high, most)
    if margin := 0.02 * max(high - low, 0):
        (ax.set_xlim if is_across else ax.set_ylim)(
            low - margin * (low == least), high + margin * (high == most)
        )


def is_heat_map(profiler: Profiler, term: str) -> bool:
    """A smooth interaction is one, unless it is of a number and so few values that each can have a curve."""
    if term not in profiler.interactions:
        return False
    first, second = profiler.columns_of(term)
    return profiler.is_category(first) or profiler.count_values(second) > MOST_CURVES


def effect_of(profiler: Profiler, term: str | None, room: int) -> Effect | Surface:
    """`room` is for the names of levels, one above another."""
    columns = profiler.columns_of(term)
    term = term if term and term in profiler.terms else columns[0]
    return (Surface if is_heat_map(profiler, term) else Effect).of(profiler, term, room)


def title_of(effect: Effect | Surface) -> str:
    return f"Effect of {listed(map(short, effect.columns))}"


def _carried_remark(effect: Effect) -> str:
    names = effect.profiler.whole_names(effect.carried, effect.columns)
    return f"\n(with {listed(map(short, names), 2)} moving too)" if names else ""


def _require_curves(effect: Effect) -> None:
    if not effect.curves:
        raise OptionError(
            f"The data do not settle the effect of {quoted(effect.term)}, so there is nothing to draw. "
            "The model's notes name any aliased terms: leave them out of the formula."
        )


def draw_effect(effect: Effect | Surface, ax: Axes | None) -> Axes:
    """A partial-dependence plot with partial residuals, or a smooth interaction's heat map."""
    if isinstance(effect, Surface):
        return draw_heat_map(effect, title_of(effect), ax)
    _require_curves(effect)
    profiler, scale = effect.profiler, scale_of(effect.profiler.fit)
    points, name = (GroupedPoints if isinstance(scale, MeanScale) else Points)(effect), short(effect.column)
    remarks = _carried_remark(effect) + points.remark
    if is_across := bool(effect.levels):
        if len(effect.levels) < (total := profiler.count_levels(effect.column)):
            name += f"\n(the commonest {len(effect.levels)} of {total:,} levels)"
        ax = axes(ax, title_of(effect), scale.title + remarks, name)
        marks = _along_levels(ax, points)
    else:
        ax = axes(ax, title_of(effect), name + remarks, scale.title)
        marks = _along_numbers(ax, points)
    _limit_heights(ax, profiler, is_across=is_across)
    mark_heights(ax.xaxis if is_across else ax.yaxis, profiler)
    entries: _Entries = [
        (mark, f"{short(column)} = {short(profiler.spelled(column, value))}")
        for mark, curve in zip(marks, effect.curves)
        for column, value in curve.held.items()
    ]
    if not entries:
        entries = [(marks[0], "average, 95%" if _has_band(effect.curves[0]) else "average")]
        entries += [
            (line, f"{points.name}, adjusted") for line in ax.lines[-2:-1] if np.size(line.get_xydata())
        ]
    legend(ax, entries, columns=2)
    return ax


@checked
def effect(source: Checkable, data: Any = None, *, term: str | None = None, ax: Axes | None = None) -> Axes:
    """The average prediction over the rows as one column is changed, with partial residuals.

    `term` is a term or a column; by default, the column that moves the prediction most. An interaction
    of two columns gets a curve for each of a few values of the second. A pair, smooth(a, b), is a heat
    map, or curves if it is of a number and up to four values. Nothing is drawn where there are no rows.
    Under a family the curve is the mean or the chance, and each point is a group of rows.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"x": [1.0, 2, 3, 4, 5], "g": list("ababa"), "y": [2.0, 4, 7, 8, 9]}
    >>> ax = plots.effect(od.fit(data, "y ~ x + g"), data, term="g")
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['a', 'b']
    """
    profiler = Profiler(diagnosed(source, data))
    categories = list(filter(profiler.is_category, columns := profiler.columns_of(term)))
    ax = axes(ax, "", "", "")
    room = room_for_names(ax, (name for column in categories for name in profiler.levels(column)))
    return draw_effect(effect_of(profiler, term, room - len(columns) - 1), ax)


def draw_curve(profiler: Profiler, term: str | None, ax: Axes | None) -> Axes:
    if term is None:
        term = next((column for column in profiler.strongest if not profiler.is_category(column)), None)
    column = profiler.columns_of(term)[0]
    if profiler.is_category(column):
        raise OptionError(
            f"A curve needs a numeric column, and {quoted(column)} is not one. Draw its effect."
        )
    fit, scale, effect = profiler.fit, scale_of(profiler.fit), Effect.of(profiler, column, 0)
    _require_curves(effect)
    points = (GroupedPoints if isinstance(scale, ChanceScale) else Points)(effect, is_adjusted=False)
    title = "Fitted curve, averaged over the rows" if len(fit.design.predictors) > 1 else "Fitted curve"
    response = scale.title if isinstance(scale, ChanceScale) else short(profiler.response)
    ax = axes(ax, title, short(column) + _carried_remark(effect) + points.remark, response)
    entries: _Entries = [(_along_numbers(ax, points)[0], "fit")]
    if _has_band(curve := effect.curves[0]):
        entries.append((ax.collections[-1], "95% confidence"))
    # Twenty scores are the fewest that can vouch for 95%.
    conformal = fit.calibration is not None and fit.calibration.count >= 20
    interval = "conformal" if conformal else "prediction"
    if isinstance(scale, ChanceScale):  # a band for a single yes or no would hold everything
        entries.append((ax.lines[0], points.name))
        scale.mark(ax.yaxis)
    elif len(curve.x) == effect.changes.count and fit.sigma > 0 and not refusal(fit, interval, 0.95):
        lower, upper = (curve.averages.values + reach for reach in effect.changes.reaches(interval))
        if np.isfinite(lower).any():
            band = ax.fill_between(curve.x, lower, upper, facecolor=(BLUE, 0.1), zorder=1)
            band.set(edgecolor=(GREY, 0.5), linewidth=0.5)
            entries.append((band, f"95% {interval}"))
    _limit_heights(ax, profiler)
    legend(ax, entries)
    return ax


@checked
def fitted_curve(
    source: Checkable, data: Any = None, *, term: str | None = None, ax: Axes | None = None
) -> Axes:
    """The data along one numeric column, with the fitted curve and its confidence and prediction bands.

    `term` names the column; by default, the one that moves the prediction most. The curve and the bands are
    averaged over any other columns, so the points scatter more widely than the band.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"x": [1.0, 2, 3, 4, 5], "y": [2.0, 4, 7, 8, 9]}
    >>> plots.fitted_curve(od.fit(data, "y ~ log(x)"), data).get_xlabel()
    'x'
    """
    return draw_curve(Profiler(diagnosed(source, data)), term, ax)
