"""Labels beside points, which step aside from each other."""

from collections.abc import Iterable
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

from ordinate.display.canvas import INK, PLAIN

_PLACES = ((1, 1), (-1, 1), (1, -1), (-1, -1), (1.5, 0), (-1.5, 0), (0, 1.5), (0, -1.5))


class _Usher(Artist):
    """Places the labels just before they are drawn, because only then is the size of the axes known."""

    def __init__(self, ax: Axes, labels: list[Annotation]) -> None:
        super().__init__()
        self._ax, self._labels = ax, labels
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        taken: list[Bbox] = []
        for label in self._labels:
            label.set_visible(True)
            for x, y in _PLACES:
                label.xyann = (3 * x, 3 * y)
                label.set_horizontalalignment("left" if x > 0 else "right" if x < 0 else "center")
                label.set_verticalalignment("bottom" if y > 0 else "top" if y < 0 else "center")
                box = label.get_window_extent(renderer).padded(1)
                inside = self._ax.bbox.contains(box.x0, box.y0) and self._ax.bbox.contains(box.x1, box.y1)
                if inside and not box.count_overlaps(taken):
                    taken.append(box)
                    break
            else:
                label.set_visible(False)


def label_points(ax: Axes, points: Iterable[tuple[float, float, str]], colour: str = INK) -> None:
    """Earlier points have first choice. A label for which there is no room is left out."""
    labels = [
        ax.annotate(
            text,
            (x, y),
            (3, 3),
            textcoords="offset points",
            fontsize=8,
            color=colour,
            in_layout=False,
            **PLAIN,
        )
        for x, y, text in points
    ]
    ax.add_artist(_Usher(ax, labels))
