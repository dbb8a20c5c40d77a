"""Users' names in a picture: shortened, listed along an axis, or beside points and clear of each other."""

import re
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Bbox

from ordinate.display.plots.drawing.canvas import GREY, INK, PLAIN, fold_titles, folded
from ordinate.text import printable

_ROW_POINTS = 12
_LINE, _LONGEST = 28, 72  # characters: of a line of a name along an axis, and of any name
_DIRECTIONS = ((1, 1), (-1, 1), (1, -1), (-1, -1), (1.5, 0), (-1.5, 0), (0, 1.5), (0, -1.5))
_DISTANCES = (3, 12, 24)  # points; past the first, a line leads back to the spot
# How a label is aligned, by the sign of its offset from the spot.
_HORIZONTAL = {1: "left", -1: "right", 0: "center"}
_VERTICAL = {1: "bottom", -1: "top", 0: "center"}


def _elided(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[most // 2 + 1 - most :]}"


def short(name: str, most: int = _LONGEST) -> str:
    """Each long part of a name such as town[Ames]:area loses its middle, so that no part is lost whole."""
    name = printable(name)
    parts = re.split(r"([][:]+)", name)
    for limit in range(most, 4, -1):
        text = "".join(_elided(part, limit) for part in parts)
        if len(text) <= most:
            return text
    return _elided(name, most)


def lines_for(names: Iterable[str]) -> int:
    """How many lines the longest takes along an axis."""
    return 1 + max((folded(short(name), _LINE).count("\n") for name in names), default=0)


def room_for_names(ax: Axes, names: Iterable[str] = ()) -> int:
    """How many of these fit one above another."""
    return max(2, int(ax.bbox.height * 72 / ax.figure.dpi / (_ROW_POINTS + 9 * (lines_for(names) - 1))))


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    ax.set_yticks(range(len(names)), [folded(short(name), _LINE) for name in names], linespacing=1, **PLAIN)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y", color=GREY, alpha=0.2, linewidth=0.5)
    ax.set_axisbelow(True)
    fold_titles(ax)


class _LabelPlacer(Artist):
    """Places the labels just before they are drawn, because only then is the size of the axes known."""

    def __init__(self, ax: Axes, labels: list[Annotation]) -> None:
        super().__init__()
        self._ax, self._labels = ax, labels
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        spots = [self._ax.transData.transform(label.xy) for label in self._labels]
        # A label that came close to another's spot could be taken for its name.
        reserved = [Bbox([spot, spot]).padded(renderer.points_to_pixels(5)) for spot in spots]
        taken: list[Bbox] = []
        for j, label in enumerate(self._labels):
            label.set_visible(True)
            box = self._placed(label, renderer, [*taken, *reserved[:j], *reserved[j + 1 :]])
            label.set_visible(box is not None)
            if box is not None:
                taken.append(box)

    def _placed(self, label: Annotation, renderer: Any, obstacles: list[Bbox]) -> Bbox | None:
        assert label.arrow_patch is not None
        for distance, (x, y) in product(_DISTANCES, _DIRECTIONS):
            label.xyann = (distance * x, distance * y)
            label.set(horizontalalignment=_HORIZONTAL[np.sign(x)], verticalalignment=_VERTICAL[np.sign(y)])
            label.update_positions(renderer)
            box = Text.get_window_extent(label, renderer).padded(1)
            inside = self._ax.bbox.contains(*box.p0) and self._ax.bbox.contains(*box.p1)
            if inside and not box.count_overlaps(obstacles):
                label.arrow_patch.set_visible(distance > _DISTANCES[0])
                return box
        return None


def label_points(ax: Axes, points: Iterable[tuple[float, float, str]], colour: str = INK) -> None:
    """Earlier points have first choice. A label for which there is no room is left out."""
    leader = {"arrowstyle": "-", "color": GREY, "linewidth": 0.6, "shrinkA": 0, "shrinkB": 2}
    style = {"textcoords": "offset points", "fontsize": 8, "color": colour, "in_layout": False, **PLAIN}
    labels = [ax.annotate(text, (x, y), (3, 3), arrowprops=leader, **style) for x, y, text in points]
    ax.add_artist(_LabelPlacer(ax, labels))
