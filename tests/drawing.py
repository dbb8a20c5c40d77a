"""Draws a picture, and reads its labels back."""

import itertools

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from ordinate.display.plots.drawing import canvas
from ordinate.display.plots.effects.pictures import effect_of
from ordinate.display.plots.profiles import Profiler
from ordinate.display.report.sentences import effect_sentence


def drawn(picture, *args, size=canvas.SIZE, **options):
    ax = canvas.blank(size).add_subplot()
    assert picture(*args, ax=ax, **options) is ax
    return ax


def sentence(diagnosis, term):
    """What the report says beside the picture."""
    return effect_sentence(effect_of(Profiler(diagnosis), term, 30))


def labels(ax):
    """Each text that is really drawn, with its place."""
    surface, found, draw = FigureCanvasAgg(ax.figure), [], Text.draw

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            found.append((text.get_text(), Text.get_window_extent(text, renderer)))

    canvas.settle(ax.figure)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", record)
        surface.draw()
    return found


def assert_readable(ax):
    found, page = labels(ax), ax.figure.bbox.padded(1)
    assert len(found) > 5
    assert [text for text, box in found if not (page.contains(*box.p0) and page.contains(*box.p1))] == []
    assert [(a, b) for (a, one), (b, other) in itertools.combinations(found, 2) if one.overlaps(other)] == []
