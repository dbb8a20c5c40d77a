"""The picture of one coefficient across quantiles."""

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from ordinate.arguments import checked
from ordinate.display.plots.drawing.canvas import BLUE, GREY, ORANGE, axes, legend
from ordinate.display.plots.drawing.labels import short
from ordinate.display.plots.drawing.ticks import mark_changes
from ordinate.display.plots.estimates import rows_of_term
from ordinate.display.plots.rows import floats
from ordinate.errors import OptionError
from ordinate.fitted.fit import Fit
from ordinate.fitted.links import LogLink
from ordinate.model.models import Models
from ordinate.model.quantile_models import QuantileModels
from ordinate.solvers.exact import Factored
from ordinate.solvers.problem import Problem
from ordinate.text import as_typed, listed

_MOST_TICKS = 9


def _least_squares(fit: Fit, term: str) -> float | None:
    """Of the same rows and weights, from the moments. A slim model has none."""
    if fit.moments is None:
        return None
    solution = Factored.of(Problem.of(fit.moments, fit.layout.keys)).solution(0)
    return float(solution.estimates.hi[fit.layout.names.index(term)])


@checked
def coefficient_by_quantile(models: Models, *, term: str | None = None, ax: Axes | None = None) -> Axes:
    """One coefficient across the quantiles, with its 95% intervals, and the estimate of least squares.

    By default it is the first after the intercept. Each interval holds for its own quantile alone.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"x": [1.0, 2, 3, 4, 5, 6], "y": [1.0, 2, 4, 3, 8, 5]}
    >>> plots.coefficient_by_quantile(od.fit(data, "y ~ x", loss=od.Quantile([0.3, 0.7]))).get_title("left")
    'Coefficient of x'
    """
    if not isinstance(models, QuantileModels):
        how = as_typed("--quantile 0.1,0.5,0.9", "loss=Quantile([0.1, 0.5, 0.9])")
        raise OptionError(f"This picture compares the quantiles of one fit. Fit with {how}.")
    term, table = rows_of_term(models, term)
    fit = next(iter(models.values()))._fit
    at, squares = np.array(table["quantile"].to_list(), dtype=np.float64), _least_squares(fit, term)
    low, high = floats(table, "conf_low"), floats(table, "conf_high")

    label = "Quantile"
    if unsure := table.filter(pl.col("conf_low").is_null())["quantile"].to_list():
        label += f"\n(no interval can be had for {listed(unsure, 4)})"
    if squares is None:
        label += "\n(a slim model cannot show least squares)"
    in_percent = isinstance(fit.link, LogLink) and term != "Intercept"
    ax = axes(ax, f"Coefficient of {short(term)}", label, "Change for one unit" if in_percent else "Estimate")
    (line,) = ax.plot(at, floats(table, "estimate"), "o-", color=BLUE, markersize=4, linewidth=1.5)
    entries: list[tuple[Artist, str]] = [(line, "Quantile regression")]
    if len(unsure) < len(table):
        band = ax.fill_between(at, low, high, color=BLUE, alpha=0.18, linewidth=0)
        ax.vlines(at, low, high, color=BLUE, alpha=0.3, linewidth=1)  # a lone interval has no band
        entries.append((band, "95% interval"))
    if squares is not None:
        entries.append((ax.axhline(squares, color=ORANGE, linewidth=1.5, linestyle="--"), "Least squares"))
    bottom, top = ax.get_ylim()
    if bottom < 0 < top:
        ax.axhline(0, color=GREY, linewidth=1, zorder=1)
    ax.set_xlim(-0.02, 1.02)
    if len(at) <= _MOST_TICKS and np.diff(at).min(initial=1) > 0.07:
        ax.set_xticks(at)
    legend(ax, entries)
    if in_percent:
        mark_changes(ax.yaxis, fit.link)
    return ax
