"""What a smooth interaction adds to the prediction, over a grid of its two columns, in colour."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap

from ordinate.display.plots.canvas import BLUE, ORANGE, PLAIN, axes, style_ticks
from ordinate.display.plots.labels import name_rows, room_for_names, short
from ordinate.display.plots.profiles import Profiler
from ordinate.display.plots.rows import floats
from ordinate.display.plots.ticks import mark_changes, mark_dates
from ordinate.kernels.pair import Floats, Ints, Mask

_CELLS = 30  # along a number
_MOST_ACROSS = 20  # levels
_SHADES = LinearSegmentedColormap.from_list("changes", [ORANGE, "white", BLUE])  # as the bars of `explain`
_UNKNOWN = "#c9cdd2"


@dataclass(frozen=True, eq=False)
class Bins:
    """The cells along one of the two columns."""

    column: str
    values: list[Any]  # at which each cell is predicted
    edges: Floats
    places: Ints  # the cell of each shown row, or -1
    names: list[str]  # none for a number
    reach: int = 0  # how many cells a row vouches for on either hand

    @staticmethod
    def of(profiler: Profiler, column: str, room: int) -> "Bins":
        if not profiler.is_category(column):
            return Bins.of_numbers(profiler, column)
        levels = profiler.shown_levels(column, room)
        at = {name: place for place, name in enumerate(levels)}
        places = np.array([at.get(profiler.label(column, value), -1) for value in profiler.raw[column]])
        edges = np.linspace(-0.5, len(levels) - 0.5, len(levels) + 1)
        return Bins(column, list(levels.values()), edges, places, list(levels))

    @staticmethod
    def of_numbers(profiler: Profiler, column: str) -> "Bins":
        """A column of few values has a cell for each. Of any other, the rare ends are left out."""
        x = floats(profiler.raw, column)
        values, reach = np.unique(x[np.isfinite(x)]), 0
        if len(values) > _CELLS:
            low, high = profiler.quantiles(column, [0.005, 0.995])
            if low == high:
                low, high = values[0], values[-1]
            values, reach = np.linspace(low, high, _CELLS), 1
        steps = np.diff(values) if len(values) > 1 else np.ones(1)
        edges = np.append(values - np.append(steps[0], steps)[: len(values)] / 2, values[-1] + steps[-1] / 2)
        places = np.searchsorted(edges, x) - 1
        return Bins(column, values.tolist(), edges, np.where(places < len(values), places, -1), [], reach)

    def title(self, profiler: Profiler) -> str:
        total = profiler.count_levels(self.column) if self.names else 0
        shown = f"\n(the commonest {len(self.names)} of {total:,} levels)" if len(self.names) < total else ""
        return short(self.column) + shown


@dataclass(frozen=True, eq=False)
class Surface:
    across: Bins
    up: Bins
    heights: Floats  # a row for each cell of `up`
    counts: Ints  # of the shown rows in each cell

    @staticmethod
    def of(profiler: Profiler, term: str, room: int) -> "Surface":
        """`room` is for levels one above another, where more fit than side by side."""
        columns = profiler.columns_of(term)
        if profiler.is_category(columns[0]):
            columns = sorted(columns, key=profiler.count_levels)
        across, up = Bins.of(profiler, columns[0], _MOST_ACROSS), Bins.of(profiler, columns[1], room)
        varied = {
            across.column: across.values * len(up.values),
            up.column: [value for value in up.values for _ in across.values],
        }
        heights = profiler.contribution(term, varied).reshape(len(up.values), -1)
        counts, inside = np.zeros(heights.shape, np.int64), (up.places >= 0) & (across.places >= 0)
        np.add.at(counts, (up.places[inside], across.places[inside]), 1)
        return Surface(across, up, heights, np.where(np.isfinite(heights), counts, 0))

    @property
    def supported(self) -> Mask:
        """The cells that hold a row, or are next to one along a number."""
        from scipy.ndimage import maximum_filter

        size = (2 * self.up.reach + 1, 2 * self.across.reach + 1)
        return np.asarray(maximum_filter(self.counts, size, mode="constant") > 0)


def _mark_axes(ax: Axes, profiler: Profiler, across: Bins, up: Bins) -> None:
    if across.names:
        ax.set_xticks(range(len(across.names)), [short(name, 14) for name in across.names], **PLAIN)
    else:
        mark_dates(ax.xaxis, profiler, across.column)
    if len("".join(across.names)) > 30 or len(profiler.names(across.column)) > 7:
        for label in ax.get_xticklabels():
            label.set(rotation=45, horizontalalignment="right", rotation_mode="anchor")
    if up.names:
        name_rows(ax, up.names, 18)
        ax.grid(False, axis="y")
        ax.set_ylim(up.edges[-1], up.edges[0])
    else:
        mark_dates(ax.yaxis, profiler, up.column)


def draw_heat_map(profiler: Profiler, term: str, title: str, ax: Axes | None) -> Axes:
    ax, link = axes(ax, title, "", ""), profiler.fit.link
    surface = Surface.of(profiler, term, room_for_names(ax))
    across, up = surface.across, surface.up
    shown = np.ma.masked_where(~surface.supported, surface.heights)
    mesh = ax.pcolormesh(across.edges, up.edges, shown, cmap=_SHADES, norm=CenteredNorm(), rasterized=True)
    ax.set_facecolor(_UNKNOWN)
    remark = "" if surface.supported.all() else "\n(grey where rows are few or none)"
    ax.set_xlabel(across.title(profiler) + remark)
    ax.set_ylabel(up.title(profiler))
    _mark_axes(ax, profiler, across, up)
    bar = ax.figure.colorbar(mesh, ax=ax)
    bar.set_label(f"Change in {short(link.response, 24)} from the pair", fontsize=9, **PLAIN)
    style_ticks(bar.ax.yaxis)
    mark_changes(bar.ax.yaxis, link)
    return ax
