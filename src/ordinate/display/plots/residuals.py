"""Pictures of how the model misses."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from ordinate.design.expressions import Evaluator
from ordinate.design.quantiles import Quantiles
from ordinate.display.plots.calibration import draw_binned_residuals, draw_calibration
from ordinate.display.plots.drawing.canvas import GREY, ORANGE, axes, dots, legend
from ordinate.display.plots.drawing.labels import label_points, short
from ordinate.display.plots.drawing.scales import MeanScale, scale_of
from ordinate.display.plots.profiles import Profiler
from ordinate.display.plots.rows import Checkable, Plotted, diagnosed, floats, model_of, sampling_remark
from ordinate.errors import OptionError
from ordinate.evaluation.result import Evaluation
from ordinate.fitted.fit import Fit
from ordinate.fitted.levels.base import TOO_MANY_LEVELS
from ordinate.fitted.links import LogitLink
from ordinate.kernels.pair import Floats
from ordinate.model.diagnosis import Diagnosis
from ordinate.model.model import Model
from ordinate.model.score import Score
from ordinate.prediction.intervals import WHOLE, refusal
from ordinate.prediction.predictor import Predictor
from ordinate.scan.lottery import Stream, row_uniforms
from ordinate.tables.batch import MISSING

CALIBRATION = "Calibration"
_STANDARDISED = "standardized_residual"
_QUANTILE_RESIDUALS = WeakKeyDictionary[Diagnosis, Floats]()  # two pictures need them, and they are costly


def _name_worst(ax: Axes, rows: pl.DataFrame, x: Floats, y: Floats, badness: Floats, most: int = 3) -> None:
    worst = [int(i) for i in np.argsort(-badness, kind="stable")[:most] if badness[i] > 0]
    ax.plot(x[worst], y[worst], "o", color=ORANGE, markersize=4.5, markeredgewidth=0)
    label_points(ax, [(x[i], y[i], f"row {rows['row'][i]}") for i in worst])


def _trend(ax: Axes, x: Floats, y: Floats) -> None:
    """The means of equally full bins. Equal values of x always share a bin."""
    x, y = x[np.isfinite(y)], y[np.isfinite(y)]
    if len(x) >= 30:
        edges = np.quantile(x, np.linspace(0, 1, min(len(x) // 10, int(len(x) ** 0.35)) + 1)[1:-1])
        bins = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
        counts = np.bincount(bins)
        (line,) = ax.plot(np.bincount(bins, x) / counts, np.bincount(bins, y) / counts, color=ORANGE)
        legend(ax, [(line, "local mean")])


def _need_noise(found: Diagnosis) -> None:
    if not found._sums.standardized.n:
        raise OptionError("This picture needs standardised residuals, and a fit with no noise left has none.")


def has_own_shape(fit: Fit) -> bool:
    """Whether the model gives its rows a distribution that is not the bell curve."""
    return bool(fit.likelihood.link_name or (fit.noise and fit.noise.learned))


def _randomised_residuals(profiler: Profiler) -> Floats:
    """Dunn and Smyth's, of the sampled rows: standard normal if each row has the model's distribution.

    A value that has a mass of its own gets a random place within that mass.
    """
    from scipy.special import ndtri

    fit = profiler.fit
    if error := refusal(fit, WHOLE, 0.95):
        raise error
    design, batch, rows = fit.design, profiler.sample_batch, profiler.sampled_rows
    distribution = Predictor(design, {MISSING: fit}, interval=WHOLE)(batch).distribution
    assert distribution is not None
    y = Evaluator(design, batch).numbers(design.formula.responses[0].node)
    step = 1e-4 * np.fmin(distribution.std(), np.maximum(np.abs(y), 1))
    below, up_to = distribution.cdf(y - step), distribution.cdf(y)
    draws = row_uniforms(rows["row"].to_numpy(), Stream.PLOT_TIES.seeded())
    return np.asarray(ndtri(np.clip(below + draws * (up_to - below), 1e-15, 1 - 1e-15)))


def _quantile_residuals(found: Diagnosis) -> tuple[pl.DataFrame, str]:
    """The sampled rows that have one, in place of their standardised residual; and the remark on them."""
    profiler = Profiler(found)
    if found not in _QUANTILE_RESIDUALS:
        _QUANTILE_RESIDUALS[found] = _randomised_residuals(profiler)
    rows = profiler.sampled_rows.with_columns(pl.Series(_STANDARDISED, _QUANTILE_RESIDUALS[found]))
    rows = rows.with_columns(copies=profiler.copies).filter(pl.col(_STANDARDISED).is_not_nan())
    if rows.is_empty():
        raise OptionError("This picture needs the rows' distributions, and this model gives them none.")
    return rows, profiler.sample_remark


def _compared(source: Score | Diagnosis) -> tuple[pl.DataFrame, pl.DataFrame, str]:
    """The sampled rows with their weights; those and the extremes; and the remark on the latter."""
    if isinstance(source, Score):
        if not source.n:
            raise OptionError("No row was scored, so there is nothing to draw.")
        columns = ["row", "actual", "prediction"]
        rows = pl.concat([source._sample[columns], source.worst[columns]]).unique("row").sort("row")
        return source._sample, rows, sampling_remark(len(rows), source.n, True)
    profiler, fitted = Profiler(source), pl.col("fitted")
    both = {"actual": fitted + pl.col("residual"), "prediction": fitted}
    sample = profiler.sampled_rows.select(**both, weight=profiler.weights, copies=profiler.copies)
    return sample, profiler.rows.select("row", **both), profiler.remark


def actual_vs_predicted(source: Checkable | Score, data: Any = None, *, ax: Axes | None = None) -> Axes:
    """Actual against predicted values: a model's on any `data`, or an evaluation's on its held-out rows.

    For yes or no it shows calibration: the share of yeses in groups of rows, against their mean chance.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"x": [1.0, 2, 3, 4, 5], "y": [2.0, 4, 7, 8, 9]}
    >>> plots.actual_vs_predicted(od.fit(data, "y ~ x"), data).get_ylabel()
    'Actual y'
    """
    which, name, event = "", "value", "a yes"
    if not isinstance(source, Score):
        fit = source._fit if isinstance(source, Diagnosis) else model_of(source)._fit
        target = None if isinstance(source, Diagnosis) else fit.design.target  # is scored in its own units
        name = short(target or fit.design.formula.responses[0].label)
        event = short(fit.link.event) if isinstance(fit.link, LogitLink) else name
    if isinstance(source, Evaluation):
        source = list(source._scores().values())[-1]
        which = ", held out"
    elif isinstance(source, Model) and data is not None:
        source = source.score(data)
    sample, rows, remark = _compared(source if isinstance(source, Score) else diagnosed(source, data))
    x, y = floats(rows, "prediction"), floats(rows, "actual")
    if np.unique(y.round(12)).tolist() == [0, 1]:
        remark = remark.replace(" and the extremes", "")
        return draw_calibration(sample, f"{CALIBRATION}{which}", event, remark, ax)
    ax = axes(ax, f"Actual against predicted{which}", f"Predicted {name}{remark}", f"Actual {name}")
    dots(ax, x, y)
    ax.plot([x.min(), x.max()], [x.min(), x.max()], color=GREY, linewidth=1)
    _name_worst(ax, rows, x, y, np.abs(y - x))
    return ax


def residuals(source: Checkable, data: Any = None, *, ax: Axes | None = None) -> Axes:
    """Residuals against fitted values, with their local mean. A bend means that the model lacks a curve.

    Under a family they are binned: each point is the mean of a group of rows with like fitted values.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"x": [1.0, 2, 3, 4, 5], "y": [2.0, 4, 7, 8, 9]}
    >>> plots.residuals(od.fit(data, "y ~ x"), data).get_xlabel()
    'Fitted y'
    """
    plotted = Profiler(diagnosed(source, data))
    if isinstance(scale := scale_of(plotted.fit), MeanScale):
        return draw_binned_residuals(plotted, scale, ax)
    rows, sample = plotted.rows, plotted.sampled_rows
    x, y = floats(rows, "fitted"), floats(rows, "residual")
    ax = axes(ax, "Residuals against fitted", f"Fitted {short(plotted.response)}{plotted.remark}", "Residual")
    dots(ax, x, y)
    ax.axhline(0, color=GREY, linewidth=1)
    _trend(ax, floats(sample, "fitted"), floats(sample, "residual"))
    _name_worst(ax, rows, x, y, np.abs(y))
    return ax


def qq(source: Checkable, data: Any = None, *, ax: Axes | None = None) -> Axes:
    """The standardised residuals' quantiles, over all rows, against those of the normal distribution.

    Under a family or learned noise they are quantile residuals, which are normal if the model is right.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"x": [1.0, 2, 3, 4, 5], "y": [2.0, 4, 7, 8, 9]}
    >>> plots.qq(od.fit(data, "y ~ x").diagnose(data)).get_xlabel()
    'Normal quantile'
    """
    from scipy.special import ndtr, ndtri

    found = diagnosed(source, data)
    _need_noise(found)
    summary, kind, remark = found._sums.standardized, "Standardised", ""
    if has_own_shape(found._fit):
        rows, remark = _quantile_residuals(found)
        repeats = floats(rows, "copies") if found._fit.design.weighting.are_repeats else None
        summary, kind = Quantiles.of(floats(rows, _STANDARDISED), repeats), "Quantile"
    n = int(summary.n)
    ranks = np.arange(min(n, 3_000), dtype=np.float64)
    if n > len(ranks):  # evenly spread along the axis, which keeps every row of the far tails
        middle = np.floor(n * ndtr(np.linspace(1, -1, 1_000) * ndtri(0.5 / n)))
        ranks = np.unique(np.concatenate([ranks[:100], middle, n - 1 - ranks[:100]]))
    a = 3 / 8 if n <= 10 else 1 / 2  # R's plotting positions
    x = ndtri((ranks + 1 - a) / (n + 1 - 2 * a))
    ax = axes(ax, "Normal Q–Q", f"Normal quantile{remark}", f"{kind} residual")
    dots(ax, x, summary.ranked(ranks)).set_alpha(0.8)
    ax.plot(x[[0, -1]], x[[0, -1]], color=GREY, linewidth=1)
    return ax


def scale_location(source: Checkable, data: Any = None, *, ax: Axes | None = None) -> Axes:
    """The size of the standardised residuals against fitted values. A slope means unequal variance.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"x": [1.0, 2, 3, 4, 5], "y": [2.0, 4, 7, 8, 9]}
    >>> plots.scale_location(od.fit(data, "y ~ x"), data).get_ylabel()
    '√|standardised residual|'
    """
    plotted = Plotted(diagnosed(source, data))
    _need_noise(plotted.found)
    rows, sample, kind, remark = plotted.rows, plotted.sampled_rows, "standardised", plotted.remark
    if has_own_shape(plotted.found._fit):
        sample, remark = _quantile_residuals(plotted.found)
        rows, kind = sample, "quantile"
    x, y = floats(rows, "fitted"), np.sqrt(np.abs(floats(rows, _STANDARDISED)))
    ax = axes(ax, "Scale–location", f"Fitted {short(plotted.response)}{remark}", f"√|{kind} residual|")
    dots(ax, x, y)
    _trend(ax, floats(sample, "fitted"), np.sqrt(np.abs(floats(sample, _STANDARDISED))))
    _name_worst(ax, rows, x, y, y)
    ax.set_ylim(bottom=0)
    return ax


def leverage(source: Checkable, data: Any = None, *, ax: Axes | None = None) -> Axes:
    """Standardised residuals against leverage, with the rows of largest Cook's distance labelled.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"x": [1.0, 2, 3, 4, 9], "y": [2.0, 4, 7, 8, 9]}
    >>> plots.leverage(od.fit(data, "y ~ x"), data).texts[0].get_text()
    'row 5'
    """
    found = diagnosed(source, data)
    fit, alone = found._fit, found._sums.n_leverage_one
    if not fit.likelihood.has_leverages:
        fit.require_squares("Leverage")
    fit.triangle("Leverage")
    if not fit.levels.has_leverages:
        raise OptionError(f"This fit has no leverages, since {TOO_MANY_LEVELS}. Draw its residuals.")
    _need_noise(found)
    plotted = Plotted(found)
    rows = plotted.rows
    x, y = floats(rows, "leverage"), floats(rows, _STANDARDISED)
    label = f"Leverage (not shown: {alone:,} of leverage one)" if alone else "Leverage"
    ax = axes(ax, "Residuals against leverage", label + plotted.remark, "Standardised residual")
    dots(ax, x, y)
    ax.axhline(0, color=GREY, linewidth=1)
    _name_worst(ax, rows, x, y, floats(rows, "cooks_distance"), 5)
    ax.margins(y=0.08)
    right = min(1.08 * float(x[np.isfinite(y)].max()), 1.0) or 1.0
    ax.set(xlim=(0, right), ylim=ax.get_ylim())
    h = np.linspace(right / 200, right, 200)
    entries = []
    # A family's distance comes from Pearson's residual, and these are deviance residuals.
    for distance, dashes in () if fit.likelihood.link_name else ((0.5, "--"), (1, ":")):
        reach = np.sqrt(distance * (fit.solution.df_model + fit.levels.rank) * (1 - h) / h)
        if reach[-1] < np.abs(ax.get_ylim()).max():
            lines = ax.plot(h, reach, h, -reach, color=GREY, linestyle=dashes, linewidth=1)
            entries.append((lines[0], f"Cook's distance {distance:g}"))
    if entries:
        legend(ax, entries)
    return ax
