"""Ticks on the axes of an effect: the predictions, and the values of a column."""

from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from ordinate.display.plots.drawing.scales import MeanScale, scale_of
from ordinate.display.plots.drawing.ticks import mark_changes, mark_dates
from ordinate.display.plots.profiles import Profiler
from ordinate.text import number


def mark_heights(axis: Axis, profiler: Profiler) -> None:
    """Tick an axis of predictions. Those of a logged response are percentages about their average."""
    if isinstance(scale := scale_of(profiler.fit), MeanScale):
        scale.mark(axis)
    else:
        mark_changes(axis, scale.link, profiler.centre)


def mark_values(axis: Axis, profiler: Profiler, column: str) -> None:
    """Tick an axis at values that its column can have: dates, their parts, two values or whole numbers."""
    values = profiler.values(column)
    if profiler.fit.design.kinds[column] == "date":
        mark_dates(axis)
    elif names := profiler.names(column):
        axis.set_ticks(values, [names[value][:3] for value in values])
    elif len(values) <= 2:
        axis.set_ticks(values, [number(value, 6) for value in values])
    elif column in profiler.fit.design.parts:
        axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 3, 5, 10]))
        axis.set_major_formatter("{x:.0f}")
    elif (values % 1 == 0).all():
        axis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
