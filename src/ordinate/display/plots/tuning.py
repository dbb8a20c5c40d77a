"""Pictures of how the fit changes with its penalty, and with the number of rows."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from ordinate.display.plots.drawing.canvas import BLUE, COLOURS, GREY, INK, ORANGE, axes, legend, log_ticks
from ordinate.display.plots.drawing.labels import short
from ordinate.display.plots.estimates import column_spreads
from ordinate.display.plots.rows import floats, model_of
from ordinate.errors import OptionError
from ordinate.evaluation.result import Evaluation
from ordinate.kernels.pair import Floats, Mask
from ordinate.model.model import Model
from ordinate.model.penalty_path import path_of
from ordinate.solvers.solution import Trace
from ordinate.text import number

_CRITERIA = {"cv_rmse": "RMSE over folds", "loo_rmse": "Leave-one-out RMSE", "log_evidence": "Log evidence"}


def _penalty_axes(
    ax: Axes | None, title: str, y: str, model: Model, path: Trace
) -> tuple[Axes, Floats, Mask]:
    """Axes with the penalty on a log scale, the strengths above zero, and the mask that picks those."""
    kind = "lasso" if "lasso" in path.measures else "ridge"
    strengths, own = path.measures[kind], getattr(model._fit.solution, kind)
    usable = strengths > 0
    if not usable.any():
        raise OptionError("This path has no penalty above zero to draw.")
    ax = axes(ax, title, f"{kind.capitalize()} penalty (dashed: this model's, {number(own)})", y)
    ax.set_xscale("log")
    log_ticks(ax.xaxis, 7)
    ax.axvline(own or np.nan, color=INK, linestyle="--", linewidth=1)
    return ax, strengths[usable], usable


def penalty_path(source: Model | Evaluation, *, ax: Axes | None = None) -> Axes:
    """Each coefficient as the penalty grows, with the six largest named.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"x": [1.0, 2, 3, 4, 5], "z": [1.0, 0, 2, 0, 1], "y": [2.0, 4, 7, 8, 9]}
    >>> plots.penalty_path(od.fit(data, "y ~ x + z", penalty=od.Lasso(0.5))).get_xscale()
    'log'
    """
    model = model_of(source)
    fit = model._fit
    path, spreads = path_of(fit, model._record), column_spreads(fit)
    if path.estimates is None:
        raise OptionError(
            "This model has too many columns for its path to be kept. Draw its validation curve."
        )
    y = "Coefficient" if spreads is None else "Coefficient × its column's SD"
    ax, x, usable = _penalty_axes(ax, "Penalty path", y, model, path)
    scales = 1 if spreads is None else spreads
    first = 1 if fit.design.has_intercept_column else 0  # the place of the first slope
    values = (path.estimates * scales)[usable]
    order = first + np.argsort(-np.abs(fit.solution.estimates.hi * scales)[first:], kind="stable")
    rest = [np.column_stack([x, values[:, j]]) for j in order[len(COLOURS) :]]
    ax.add_collection(LineCollection(rest, colors=GREY, alpha=0.4, linewidths=0.6, rasterized=len(rest) > 50))
    lines = [ax.plot(x, values[:, j], color=colour)[0] for j, colour in zip(order, COLOURS)]
    if lines:
        legend(ax, [(line, short(fit.layout.names[j])) for line, j in zip(lines, order)], 2)
    return ax


def validation_curve(source: Model | Evaluation, *, ax: Axes | None = None) -> Axes:
    """The held-out error, or the evidence, by which the penalty was chosen.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"x": [1.0, 2, 3, 4, 5], "z": [1.0, 0, 2, 0, 1], "y": [2.0, 4, 7, 8, 9]}
    >>> plots.validation_curve(od.fit(data, "y ~ x + z", penalty=od.Ridge("auto"))).get_ylabel()
    'Leave-one-out RMSE'
    """
    model = model_of(source)
    path = model._fit.solution.path
    criterion = next((name for name in _CRITERIA if path and name in path.measures), None)
    if path is None or criterion is None:
        raise OptionError(
            "This model has no validation curve. Fit with --ridge auto, --lasso auto or --bayes, "
            "and save it in full."
        )
    title = "Evidence for the penalty" if criterion == "log_evidence" else "Validation curve"
    label = _CRITERIA[criterion].replace("RMSE", model._fit.likelihood.measure)
    ax, x, usable = _penalty_axes(ax, title, label[0].upper() + label[1:], model, path)
    ax.plot(x, path.measures[criterion][usable], ".-", color=BLUE, markersize=3)
    return ax


def learning_curve(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Training and held-out error against the number of training rows. A wide gap calls for more rows.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"x": [float(i) for i in range(200)], "y": [2.0 * i + i % 3 for i in range(200)]}
    >>> plots.learning_curve(od.evaluate(data, "y ~ x", curve=True)).get_xlabel()
    'Training rows'
    """
    if not isinstance(evaluation, Evaluation) or evaluation.curve is None:
        raise OptionError("A learning curve comes from an evaluation made with --curve.")
    curve, rows = evaluation.curve, floats(evaluation.curve, "training_rows")
    ax = axes(ax, "Learning curve", "Training rows", "RMSE" if "train_rmse" in curve else "Mean deviance")
    (training,) = ax.plot(rows, floats(curve, curve.columns[1]), "o-", color=BLUE, markersize=4)
    (held_out,) = ax.plot(rows, floats(curve, curve.columns[2]), "s-", color=ORANGE, markersize=4)
    legend(ax, [(training, "training"), (held_out, "held out")])
    return ax
