"""Pictures that compare the means of groups of rows with their predictions."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from ordinate.display.plots.binning import Groups
from ordinate.display.plots.drawing.canvas import BLUE, GREY, ORANGE, axes, legend, log_ticks
from ordinate.display.plots.drawing.scales import ChanceScale, MeanScale, mark_chances
from ordinate.display.plots.profiles import Profiler
from ordinate.display.plots.rows import floats
from ordinate.fitted.likelihoods.family import family_of
from ordinate.text import number

_Z = 1.96
_MOST_CHANCES, _MOST_BINS = 10, 20
_WIDE = 30  # the ratio of the ends, beyond which an axis is logarithmic


def draw_calibration(rows: pl.DataFrame, title: str, name: str, remark: str, ax: Axes | None) -> Axes:
    """The share of yeses against the mean chance, with Wilson's interval at Kish's effective size."""
    chances, weights = floats(rows, "prediction"), floats(rows, "weight")
    groups = Groups.of_chances(chances, weights, _MOST_CHANCES)
    x, shares = groups.means(chances), groups.means(floats(rows, "actual"))
    k = _Z**2 * groups.sums(weights / floats(rows, "copies")) / groups.sums(1.0) ** 2
    centre, reach = (shares + k / 2) / (1 + k), np.sqrt(k * shares * (1 - shares) + k * k / 4) / (1 + k)
    ax = axes(ax, title, f"Predicted chance of {name}{remark}", "Actual share")
    ax.vlines(x, centre - reach, centre + reach, color=BLUE, linewidth=1.5)
    (marks,) = ax.plot(x, shares, "o", color=BLUE, markersize=4.5)
    ax.plot([x.min(), x.max()], [x.min(), x.max()], color=GREY, linewidth=1)
    mark_chances(ax.xaxis)
    mark_chances(ax.yaxis)
    legend(ax, [(marks, "groups of rows, with 95% interval")])
    return ax


@np.errstate(all="ignore")
def draw_binned_residuals(profiler: Profiler, scale: MeanScale, ax: Axes | None) -> Axes:
    """The band takes the larger of a group's own scatter and the family's, as either can be too small."""
    family, rows, weights = family_of(profiler.fit.likelihood), profiler.sampled_rows, profiler.weights
    fitted, errors = floats(rows, "fitted"), floats(rows, "residual")
    groups = (Groups.of_chances if isinstance(scale, ChanceScale) else Groups.along)(
        fitted, weights, _MOST_BINS
    )
    x, y = groups.means(fitted), groups.means(errors)
    information, working = family.expected(fitted + 1, family.linear(fitted))  # of a residual of one
    dispersion = family.known_dispersion or family.dispersion or 0
    variances = np.nan_to_num(dispersion / (information * working**2))
    scatter = np.square(errors - y[groups.codes]) * weights / profiler.copies
    reach = _Z * np.sqrt(np.maximum(groups.sums(variances), groups.sums(scatter))) / groups.sums(1.0)
    label = f"Fitted {scale.title[0].lower()}{scale.title[1:]}{profiler.sample_remark}"
    ax = axes(ax, "Binned residuals", label, "Actual less fitted")
    band = ax.fill_between(x, -reach, reach, color=GREY, alpha=0.25, linewidth=0)
    ax.axhline(0, color=GREY, linewidth=1)
    (marks,) = ax.plot(x, y, "o", color=BLUE, markersize=4.5)
    beyond = np.abs(y) > reach
    ax.plot(x[beyond], y[beyond], "o", color=ORANGE, markersize=4.5)
    if not isinstance(scale, ChanceScale) and x[-1] > _WIDE * x[0] > 0:
        ax.set_xscale("log")
        log_ticks(ax.xaxis, 6)
        ax.xaxis.set_major_formatter(lambda value, _: number(value))
    scale.mark(ax.xaxis)
    scale.mark(ax.yaxis)
    legend(ax, [(marks, "groups of rows"), (band, "95% by chance")])
    return ax
