"""The look that all pictures share. It is set on each axes, never in Matplotlib's global settings."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.ticker import Formatter, LogLocator, MaxNLocator, NullFormatter

from ordinate.errors import OptionError
from ordinate.files import PathLike, atomic
from ordinate.kernels.pair import Floats
from ordinate.text import listed, number, printable

BLUE, ORANGE, GREY, INK = "#0072b2", "#d55e00", "#8a9199", "#22272e"
COLOURS = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's, for colour blindness
SIZE = (6.4, 4.4)
FORMATS = ("png", "svg", "pdf")
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # so that $x_1$ is not mathematics
_GAPS: dict[str, Any] = {"handlelength": 1.2, "handletextpad": 0.5, "columnspacing": 1, "labelspacing": 0.3}
_DIGIT_POINTS, _LETTER_POINTS, _BOLD_POINTS = 5, 4.8, 6.4  # the widths of a tick's, a label's and a title's
_LEAST_LETTERS = 16
_JOINT = r"[ _.:/(\[]"


class _TickLabels(Formatter):
    """Whole values with as many digits as tell the ticks apart. A corner offset would be easy to miss."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return number(x, 6)

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        step = abs(values[1] - values[0]) if len(values) > 1 else 0
        if not step:
            return [self(value) for value in values]
        digits = max(4, math.ceil(math.log10(max(map(abs, values)) / step)) + 1)
        return [number(v if abs(v) > 1e-6 * step else 0.0, digits).replace("-", "−") for v in values]


class _SpacedTicks(MaxNLocator):
    """Round values along the x axis, thinned until their labels stand apart."""

    def __call__(self) -> Any:
        assert self.axis is not None
        ticks = np.asarray(super().__call__())
        low, high = self.axis.get_view_interval()
        ax = self.axis.axes  # type: ignore[union-attr]
        gap = abs((ticks[1] - ticks[0]) / (high - low)) * ax.bbox.width * 72 / ax.figure.dpi
        every = math.ceil(_DIGIT_POINTS * (1 + max(map(len, _TickLabels().format_ticks(list(ticks))))) / gap)
        return ticks[np.abs(ticks).argmin() % every :: every]


def axes(ax: Axes | None, title: str, x: str, y: str) -> Axes:
    """The caller's axes or new ones, titled and tidied."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=SIZE, layout="constrained").add_subplot()
    elif not isinstance(ax, Axes):
        raise OptionError(f"ax is a {type(ax).__name__}. Give one Matplotlib Axes, or leave it out.")
    ax.set_title(title, loc="left", fontsize=10, fontweight="bold", **PLAIN)
    ax.set_xlabel(x, fontsize=9, **PLAIN)
    ax.set_ylabel(y, fontsize=9, **PLAIN)
    fold_titles(ax)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    style_ticks(ax.xaxis, _SpacedTicks)
    style_ticks(ax.yaxis)
    return ax


def folded(text: str, width: int) -> str:
    """In lines of about `width` characters, which end at a space or a joint of a name if there is one.

    Such breaks from an earlier fold are undone.
    """
    lines = []
    for line in re.sub(f"(?<={_JOINT})\n", "", text).split("\n"):
        while len(line) > width + 1:
            end = max((joint.end() for joint in re.finditer(_JOINT, line[: width + 1])), default=width)
            if (space := line.rfind(" ", width // 2, end)) > 0:  # rather than within a name
                end = space + 1
            lines.append(line[:end])
            line = line[end:]
        lines.append(line)
    return "\n".join(lines)


def _points(ax: Axes) -> tuple[float, float]:
    """The width that the names along the y axis leave, and the height."""
    names = ax.yaxis.get_major_formatter().format_ticks(list(ax.get_yticks())) if ax.yaxis_inverted() else []
    longest = max((len(line) for name in names for line in name.split("\n")), default=0)
    width, height = (length * 72 / ax.figure.dpi for length in (ax.bbox.width, ax.bbox.height))
    return max(width - _DIGIT_POINTS * max(longest - 6, 0), width / 3), height


def fold_titles(ax: Axes) -> None:
    """Break the title and the axes' labels where they would run off the figure."""
    width, height = _points(ax)
    for text, room in ((ax.xaxis.label, width), (ax.yaxis.label, height)):
        text.set_text(folded(text.get_text(), max(int(room / _LETTER_POINTS), _LEAST_LETTERS)))
    title = folded(ax.get_title("left"), max(int(width / _BOLD_POINTS), _LEAST_LETTERS))
    ax.set_title(title, loc="left", fontsize=10, fontweight="bold", **PLAIN)


def style_ticks(axis: Axis, locator: type[MaxNLocator] = MaxNLocator) -> None:
    axis.set_tick_params(labelsize=8, color=GREY)
    axis.set_major_locator(locator(6, steps=[1, 2, 5, 10], min_n_ticks=3))
    axis.set_major_formatter(_TickLabels())


def log_ticks(axis: Axis, most: int) -> None:
    axis.set_major_locator(LogLocator(numticks=most))
    axis.set_minor_formatter(NullFormatter())


def legend(ax: Axes, entries: Sequence[tuple[Artist, str]], columns: int = 3) -> None:
    """Put a legend between the title and the data, where it can hide neither."""
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2}
    letters = max(int(_points(ax)[0] / _LETTER_POINTS), _LEAST_LETTERS)
    marks, names = [mark for mark, _ in entries], [folded(name, letters) for _, name in entries]
    while columns > 1 and sum(sorted(len(name) + 3 for name in names)[-columns:]) > letters + 6:
        columns -= 1
    box = ax.legend(marks, names, ncols=columns, fontsize=8, frameon=False, borderpad=0, **place, **_GAPS)
    for text in box.get_texts():
        text.set(**PLAIN)
    room = 7 + 11.5 * math.ceil(len(entries) / columns) + 9.5 * "".join(names).count("\n")
    ax.set_title(ax.get_title("left"), loc="left", pad=room, fontsize=10, fontweight="bold", **PLAIN)


def dots(ax: Axes, x: Floats, y: Floats, colour: str = BLUE) -> Artist:
    """Scatter points, fainter the more there are. Many become one image, which keeps vector files small."""
    many = len(x) > 300
    alpha = float(np.clip(16 / max(len(x), 1) ** 0.5, 0.3, 0.8))
    style = {"markersize": 2.8 if many else 4.5, "markeredgewidth": 0, "alpha": alpha, "rasterized": many}
    return ax.plot(x, y, "o", color=colour, **style)[0]  # type: ignore[arg-type]


def blank(size: tuple[float, float] = SIZE) -> Figure:
    """A figure that pyplot never hears of, so that it needs no display and no closing."""
    return Figure(figsize=size)


def settle(figure: Figure) -> None:
    """Lay the figure out once. An engine left on it would do so twice, and draw twice, at each save."""
    TightLayoutEngine(pad=0.6).execute(figure)


def format_of(path: PathLike, formats: Sequence[str] = FORMATS) -> str:
    suffix = Path(path).suffix.lower()[1:]
    if suffix not in formats:
        endings = listed((f".{name}" for name in formats), last="or")
        raise OptionError(f"Cannot save this picture as {printable(str(path))}. End the name with {endings}.")
    return suffix


@contextmanager
def house_style() -> Iterator[None]:
    """For the files that we write: the same bytes each time, whatever the user's Matplotlib settings."""
    with matplotlib.style.context(["default", {"svg.fonttype": "none", "svg.hashsalt": "ordinate"}]):
        yield


def write(figure: Figure, file: BinaryIO, format: str, dpi: int = 150) -> None:
    undated: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    settle(figure)
    figure.savefig(file, format=format, dpi=dpi, metadata=undated.get(format))


def save(draw: Callable[..., object], path: PathLike) -> None:
    """Call `draw` with new axes as `ax`, and write the picture in the format that the name ends in."""
    with house_style():
        figure = blank()
        draw(ax=figure.add_subplot())
        with atomic(path) as file:
            write(figure, file, format_of(path))
