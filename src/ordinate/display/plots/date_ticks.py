"""The ticks of an axis along a date, or along a part of one."""

from matplotlib import dates
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from ordinate.display.plots.profiles import Profiler


def mark_dates(axis: Axis, profiler: Profiler, column: str) -> None:
    """Any other column keeps its ticks."""
    if profiler.fit.design.kinds[column] == "date":
        # Matplotlib counts days from 1970, as we do.
        locator = dates.AutoDateLocator(minticks=3, maxticks=6)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    elif names := profiler.names(column):
        grid = profiler.grid(column)
        axis.set_ticks(grid, [names[value][:3] for value in grid])
    elif column in profiler.fit.design.parts:
        axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 3, 5, 10]))
        axis.set_major_formatter("{x:.0f}")
