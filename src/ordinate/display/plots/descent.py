"""Pictures of a descent."""

from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ordinate.arguments import checked
from ordinate.display.plots.drawing import canvas
from ordinate.display.plots.drawing.canvas import BLUE, INK, ORANGE, axes, legend, log_ticks
from ordinate.display.plots.drawing.labels import label_points, short
from ordinate.display.plots.estimates import places_of
from ordinate.display.plots.rows import floats, model_of
from ordinate.errors import ConvergenceError, OptionError
from ordinate.evaluation.result import Evaluation
from ordinate.files import PathLike, atomic
from ordinate.kernels.pair import Floats
from ordinate.model.model import Model
from ordinate.model.penalty_path import scales_of
from ordinate.solvers.exact import Factored
from ordinate.solvers.penalty import penalty_ties
from ordinate.text import number, quoted

TraceSource = Model | Evaluation | ConvergenceError | pl.DataFrame
_MEASURES = ("step", "loss", "gradient_norm", "learning_rate")
_MOST_FRAMES = 40


def _trace_of(source: TraceSource) -> pl.DataFrame:
    if not isinstance(source, ConvergenceError | pl.DataFrame):
        return model_of(source).trace
    trace = source.trace if isinstance(source, ConvergenceError) else source
    if not isinstance(trace, pl.DataFrame) or not set(_MEASURES) <= set(trace.columns) or trace.is_empty():
        raise OptionError(
            "This is not the trace of a descent. Give model.trace, or a ConvergenceError's trace."
        )
    return trace


def _rate(trace: pl.DataFrame) -> str:
    rates = trace["learning_rate"]
    return f"learning rate {number(rates[0], 3)}" if rates.n_unique() == 1 else "varying learning rate"


def loss(source: TraceSource, *, ax: Axes | None = None) -> Axes:
    """The loss at each step of a descent: a model's, or a diverged one's `ConvergenceError`.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"x": [1.0, 2, 3, 4, 5], "y": [2.0, 4, 7, 8, 9]}
    >>> plots.loss(od.fit(data, "y ~ x", solver="gd")).get_xlabel()
    'Step'
    """
    trace = _trace_of(source)
    descent = model_of(source)._fit.solution.descent if isinstance(source, Model | Evaluation) else None
    by_epoch = descent is not None and descent.unit == "epoch"
    ax = axes(ax, f"Loss, {_rate(trace)}", "Epoch" if by_epoch else "Step", "Loss (sum of squares)")
    values = floats(trace, "loss")
    known = np.isfinite(values)
    ax.plot(floats(trace, "step")[known], values[known], ".-" if len(trace) < 60 else "-", color=BLUE)
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    if known.any() and values[known].max() > 100 * values[known].min() > 0:
        ax.set_yscale("log")
        log_ticks(ax.yaxis, 8)
    return ax


def _loss_quadratic(model: Model, terms: Sequence[str] | None) -> tuple[list[str], Floats, Floats, float]:
    """Two coefficients, their optimum c, a matrix A and the least loss: at c + A·u the loss is least + |u|².

    The other coefficients take their best values at each point, so no path lies below its contour.
    """
    fit = model._fit
    if fit.offers.path == "lasso" or model._record.bounds:
        raise OptionError("Contours are drawn for least squares and ridge, and not for a lasso or bounds.")
    system = fit.problem("Drawing the contours of the loss")
    if fit.offers.shrinks:
        scales = scales_of(fit, model._record, system)
        system = system.with_ridge(fit.solution.ridge, scales, penalty_ties(fit.layout))
    optimum, names = Factored.of(system).solution(), fit.layout.names
    assert optimum.triangle is not None
    free = np.flatnonzero(~optimum.aliased).tolist()
    if terms is None:
        sizes = np.abs(optimum.estimates.hi) * system.spreads()[0, :-1]  # zero for the intercept
        places = sorted(sorted(free, key=lambda j: sizes[j])[-2:])
    else:
        places = places_of(terms, names)
    if len(places) != 2 or len(set(places) & set(free)) != 2:
        raise OptionError("Contours need two different coefficients, neither of them aliased.")
    shape = np.asarray(np.linalg.qr(optimum.triangle.inverse()[places].T, mode="r")).T
    return [names[j] for j in places], optimum.estimates.hi[places], shape, optimum.residual_norm**2


def _contours(
    source: Model | Evaluation, trace: TraceSource | None, terms: Sequence[str] | None, ax: Axes | None
) -> tuple[Axes, Line2D, pl.DataFrame]:
    """Draw the loss's level ellipses and the descent's path. Return the path's line and its steps too."""
    model = model_of(source)
    steps = _trace_of(model if trace is None else trace)
    names, centre, shape, least = _loss_quadratic(model, terms)
    columns = [f"estimate[{name}]" if name in _MEASURES else name for name in names]
    for name in columns:
        if name not in steps.columns:
            raise OptionError(f"The trace has no coefficient {quoted(name)}. Give that of the same formula.")
    steps = steps.filter(np.isfinite(steps.select(columns).to_numpy()).all(axis=1))
    path, losses = steps.select(columns).to_numpy(), floats(steps, "loss")

    # A diverging path soon leaves the picture, so that its first steps can still be seen.
    near = np.vstack([centre, path[(losses <= 30 * losses[0]) | (np.arange(len(path)) < 2)]])
    span = np.ptp(near, axis=0)
    reach = np.hypot(*shape.T)
    span = np.maximum(span, 0.3 * reach * (span / reach).max()) if span.any() else reach
    middle = near.min(axis=0) / 2 + near.max(axis=0) / 2
    low, high = middle - 0.75 * span, middle + 0.75 * span
    ax = axes(ax, f"Descent, {_rate(steps)}", short(names[0]), short(names[1]))
    corners = np.array([[x, y] for x in (low[0], high[0]) for y in (low[1], high[1])])
    farthest = np.hypot(*np.linalg.solve(shape, (corners - centre).T)).max()
    digits = 3 + int(np.clip(np.log10(1 + 10 * least / farthest**2), 0, 6))  # enough to tell the rings apart
    angles, labels = np.linspace(0, 2 * np.pi, 721), []
    for k, radius in enumerate(farthest * np.linspace(0.15, 1, 12) ** 2):
        ring = centre + radius * (shape @ [np.cos(angles), np.sin(angles)]).T
        ax.plot(*ring.T, color=BLUE, linewidth=0.7, alpha=0.6)
        ax.fill(*ring.T, color=BLUE, alpha=0.03, linewidth=0)
        inside = ring[(np.abs(ring - middle) < 0.65 * span).all(axis=1)]
        if len(inside) and k % 2 and k > 1:
            x, y = inside[inside[:, 1].argmax()]
            labels.append((x, y, number(least + radius**2, digits)))
    label_points(ax, labels, BLUE)
    (line,) = ax.plot(*path.T, ".-", color=ORANGE, linewidth=1, markersize=4)
    (start,) = ax.plot(*path[0], "o", color=ORANGE, markerfacecolor="white")
    (best,) = ax.plot(*centre, "*", color=INK, markersize=9)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    legend(ax, [(start, "start"), (line, "path"), (best, "optimum")])
    return ax, line, steps


@checked
def loss_contours(
    source: Model | Evaluation,
    *,
    trace: TraceSource | None = None,
    terms: Sequence[str] | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The contours of the loss over two coefficients, `terms`, with the path that descent took.

    By default they are the two that move the prediction most. The contours come from the model's moments.
    For a descent that left none (SGD, or one that diverged), give an exact fit of the same formula, and the
    descent as `trace`.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"x": [1.0, 2, 3, 4, 5], "y": [2.0, 4, 7, 8, 9]}
    >>> solver = od.GradientDescent(learning_rate=0.03, precondition=False)
    >>> plots.loss_contours(od.fit(data, "y ~ x", solver=solver)).get_title("left")
    'Descent, learning rate 0.03'
    """
    return _contours(source, trace, terms, ax)[0]


@checked
def descent_animation(
    source: Model | Evaluation,
    *,
    trace: TraceSource | None = None,
    terms: Sequence[str] | str | None = None,
    ax: Axes | None = None,
) -> FuncAnimation:
    """`loss_contours` step by step. It returns the animation, which has `save` and `to_jshtml`.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"x": [1.0, 2, 3, 4, 5], "y": [2.0, 4, 7, 8, 9]}
    >>> "<img" in plots.descent_animation(od.fit(data, "y ~ x", solver="gd")).to_jshtml()
    True
    """
    ax, line, steps = _contours(source, trace, terms, ax)
    path, label, half = np.asarray(line.get_xydata()), ax.get_xlabel(), _MOST_FRAMES // 2
    frames = list(range(len(path)))
    if len(path) > _MOST_FRAMES:  # each early step, then ever faster
        frames = frames[:half] + np.geomspace(half, len(path) - 1, half).round().astype(int).tolist()

    def show(frame: int) -> list[Artist]:
        line.set_data(*path[: frame + 1].T)
        step = steps.row(frame, named=True)
        ax.xaxis.label.set_text(f"{label}\nstep {step['step']:,}, loss {number(step['loss'])}")
        return [line]

    figure = ax.get_figure(root=True)
    assert figure is not None
    show(frames[-1])  # so that a layout leaves room for the second line
    return FuncAnimation(figure, show, frames, interval=150)


def save_animation(draw: Callable[..., FuncAnimation], path: PathLike) -> None:
    """Matplotlib writes animations only to a name, so the file takes a detour."""
    with canvas.house_style(), TemporaryDirectory() as folder:
        figure, draft = canvas.blank(), Path(folder, "descent.gif")
        animation = draw(ax=figure.add_subplot())
        canvas.settle(figure)
        with atomic(path) as file:
            animation.save(draft, writer="pillow", dpi=90)
            file.write(draft.read_bytes())
