"""The average prediction over a grid of two columns, in colour."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap

from ordinate.display.plots.drawing.canvas import BLUE, ORANGE, PLAIN, axes, folded, style_ticks
from ordinate.display.plots.drawing.labels import name_rows, short
from ordinate.display.plots.drawing.scales import scale_of
from ordinate.display.plots.effects.averaging import Changes
from ordinate.display.plots.effects.curves import MOST_IN_OWN_ORDER
from ordinate.display.plots.effects.ticks import mark_heights, mark_values
from ordinate.display.plots.profiles import Profiler
from ordinate.display.plots.rows import floats
from ordinate.kernels.pair import Floats, Ints

_CELLS = 14  # along a number
_MOST_VALUES = 24  # of a number that has a cell for each, as the hour has
_MOST_ACROSS = 12  # levels
_SLANTED_LINE = 30
_SHADES = LinearSegmentedColormap.from_list("changes", [ORANGE, "white", BLUE])  # as the bars of `explain`
_UNKNOWN = "#c9cdd2"


@dataclass(frozen=True, eq=False)
class Bins:
    """The cells along one of the two columns."""

    column: str
    values: list[Any]  # at which each cell is predicted
    edges: Floats
    places: Ints  # the cell of each sampled row, or -1
    names: list[str]  # none for a number
    is_rough: bool = False  # whether a cell holds a range of values

    @staticmethod
    def of(profiler: Profiler, column: str, room: int) -> "Bins":
        if not profiler.is_category(column):
            return Bins.of_numbers(profiler, column)
        levels = profiler.shown_levels(column, room)
        own, fitted = profiler.labels(profiler.sample, column), floats(profiler.sampled_rows, "fitted")
        names = [name for name in levels if name in own]
        if len(names) > MOST_IN_OWN_ORDER and not profiler.has_order(column):
            names.sort(key=lambda name: -fitted[own == name].mean())
        levels, at = {name: levels[name] for name in names}, {name: j for j, name in enumerate(names)}
        places = np.array([at.get(name, -1) for name in own])
        edges = np.linspace(-0.5, len(levels) - 0.5, len(levels) + 1)
        return Bins(column, list(levels.values()), edges, places, list(levels))

    @staticmethod
    def of_numbers(profiler: Profiler, column: str) -> "Bins":
        """A column of few values has a cell for each. Of any other, the rare ends are left out."""
        x = floats(profiler.sample, column)
        values = np.unique(x[np.isfinite(x)])
        if is_rough := len(values) > _MOST_VALUES:
            low, high = profiler.quantiles(column, [0.005, 0.995])
            if low == high:
                low, high = values[0], values[-1]
            values = np.linspace(low, high, _CELLS)
        steps = np.diff(values) if len(values) > 1 else np.ones(1)
        edges = np.append(values - np.append(steps[0], steps)[: len(values)] / 2, values[-1] + steps[-1] / 2)
        places = np.searchsorted(edges, x) - 1
        return Bins(column, values.tolist(), edges, np.where(places < len(values), places, -1), [], is_rough)

    def is_cut(self, profiler: Profiler) -> bool:
        return 0 < len(self.names) < profiler.count_values(self.column)

    def title(self, profiler: Profiler) -> str:
        shown = f"\n(the commonest {len(self.names)} of {profiler.count_values(self.column):,} levels)"
        return short(self.column) + shown * self.is_cut(profiler)


@dataclass(frozen=True, eq=False)
class Surface:
    profiler: Profiler
    across: Bins
    up: Bins
    carried: list[str]  # the columns that move with those two
    heights: Floats  # a row for each cell of `up`; NaN in a cell that has no rows
    counts: Ints  # of the sampled rows in each cell

    @property
    def columns(self) -> list[str]:
        return [self.across.column, self.up.column]

    @staticmethod
    def of(profiler: Profiler, term: str, room: int) -> "Surface":
        """`room` is for levels one above another, where more fit than side by side."""
        columns = profiler.columns_of(term)
        if profiler.is_category(columns[0]):
            columns = sorted(columns, key=profiler.count_levels)
        across, up = Bins.of(profiler, columns[0], _MOST_ACROSS), Bins.of(profiler, columns[1], room)
        shape, carried = (len(up.values), len(across.values)), profiler.companions(columns)
        cells = np.where((up.places >= 0) & (across.places >= 0), up.places * shape[1] + across.places, -1)
        counts, heights = np.bincount(cells[cells >= 0], minlength=math.prod(shape)), np.full(shape, np.nan)
        if len(filled := np.flatnonzero(counts)):
            places = zip((up, across), np.divmod(filled, shape[1]))
            given = {bins.column: [bins.values[j] for j in own] for bins, own in places}
            changes = Changes(profiler, given, carried, [np.flatnonzero(cells == cell) for cell in filled])
            heights.flat[filled] = changes.averages(intervals=False).values
        counts = np.where(np.isfinite(heights), counts.reshape(shape), 0)
        return Surface(profiler, across, up, carried, heights, counts)


def _mark_axes(ax: Axes, profiler: Profiler, across: Bins, up: Bins) -> None:
    if across.names:
        names = [folded(short(name), _SLANTED_LINE) for name in across.names]
        ax.set_xticks(range(len(names)), names, linespacing=1, **PLAIN)
    else:
        mark_values(ax.xaxis, profiler, across.column)
    if (
        max(map(len, across.names), default=0) * len(across.names) > 24
        or len(profiler.names(across.column)) > 7
    ):
        for label in ax.get_xticklabels():
            label.set(rotation=60, horizontalalignment="right", rotation_mode="anchor")
    if up.names:
        name_rows(ax, up.names)
        ax.grid(False, axis="y")
        ax.set_ylim(up.edges[-1], up.edges[0])
    else:
        mark_values(ax.yaxis, profiler, up.column)


def draw_heat_map(surface: Surface, title: str, ax: Axes | None) -> Axes:
    """Blue is above the average prediction, and orange below."""
    profiler, across, up = surface.profiler, surface.across, surface.up
    remark = "" if surface.counts.all() else "\n(grey where there are no rows)"
    ax = axes(ax, title, across.title(profiler) + remark, up.title(profiler))
    shown, scale = np.ma.masked_invalid(surface.heights), scale_of(profiler.fit)
    norm = CenteredNorm(profiler.centre)
    mesh = ax.pcolormesh(across.edges, up.edges, shown, cmap=_SHADES, norm=norm, rasterized=True)
    ax.set_facecolor(_UNKNOWN)
    _mark_axes(ax, profiler, across, up)
    bar = ax.figure.colorbar(mesh, ax=ax)
    bar.set_label(folded(scale.title, 36), fontsize=9, **PLAIN)
    if shown.min() < shown.max():
        bar.ax.set_ylim(shown.min(), shown.max())
    style_ticks(bar.ax.yaxis)
    mark_heights(bar.ax.yaxis, profiler)
    return ax
