"""Stochastic gradient descent: the LMS rule θ ← θ + R·w·(y − xθ)·x, over shuffled rows."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ordinate.estimators.descent.shuffled_rows import ShuffledRows
from ordinate.estimators.descent.tracing import BLOWN_UP, Tracer
from ordinate.kernels.dispatch import active, aligned, compressed
from ordinate.kernels.pair import Floats
from ordinate.options import SGD
from ordinate.solvers.solution import Descent, Trace

_SLICE_ROWS = 1 << 16  # between calls the rates of sparse columns are set anew, and Ctrl-C is heard


@dataclass(frozen=True, eq=False)
class ColumnStatistics:
    """What is known of the columns: the dense ones, the sparse ones, and last the intercept."""

    n_dense: int
    rows: int
    weight: float
    means: Floats
    variances: Floats
    ridge: Floats  # the penalty on each squared coefficient
    intercept: bool
    response_mean: float


@dataclass(frozen=True, eq=False)
class DescentOutcome:
    theta: Floats
    converged: bool
    descent: Descent
    trace: Trace


LossAndGradient = Callable[[Floats], tuple[float, Floats]]
"""Gives the loss at θ, and half its downhill gradient."""


class _Rates:
    """The rate of each column: a diagonal (Jacobi) preconditioner, times 1 / √(1 + rows seen / horizon)."""

    def __init__(self, shuffled: ShuffledRows, columns: ColumnStatistics, options: SGD) -> None:
        dense, size = columns.n_dense, len(columns.means)
        self.sparse = slice(dense, size - 1)
        entries = np.full(size, float(columns.rows))
        if size > dense + 1:
            indices = (pile.sparse.indices for pile in shuffled.piles() if pile.sparse)
            counts = sum(np.bincount(each, minlength=size - 1 - dense) for each in indices)
            entries[self.sparse] = np.maximum(counts, 1)
        self.frequency = entries / columns.rows
        self.decay = aligned(columns.ridge / entries)
        centred = options.precondition and columns.intercept
        self.centre = aligned(columns.means[:dense] if centred else np.zeros(dense))
        self.squares = columns.variances + (columns.means - np.pad(self.centre, (0, size - dense))) ** 2
        self.gain = aligned(np.ones(size))
        weight = columns.weight / columns.rows
        curvature = weight * self.squares / self.frequency + self.decay  # in a row that holds the column
        if options.precondition:
            self.gain[:] = np.divide(1, curvature, out=np.zeros(size), where=curvature > 0)
        if not columns.intercept:
            self.gain[-1] = 0
        self.reach = float(self.gain @ (curvature * self.frequency)) or 1.0
        self.rate = options.learning_rate or 0.25 / (self.reach * options.batch_size**0.5)
        self.clip = options.learning_rate is None
        self.boosted = self.clip and options.precondition and size > dense + 1
        self.horizon = np.inf
        if options.schedule == "decay" or (options.schedule is None and self.clip):
            self.horizon = 20 * self.reach * options.batch_size if self.clip else columns.rows

    def gains(self, seen: int) -> Floats:
        """Each column's multiple of the rate. A rare level's decays with the count of its own few rows."""
        if not self.boosted:
            return self.gain
        gain, frequency = self.gain.copy(), self.frequency[self.sparse]
        per_row = max(float(frequency.sum()), 1.0)
        own = self.reach / per_row / np.sqrt(1 + seen * frequency / (self.horizon * per_row / self.reach))
        gain[self.sparse] *= own * np.sqrt(1 + seen / self.horizon)
        return gain


def loss_over_rows(shuffled: ShuffledRows, columns: ColumnStatistics, theta: Floats) -> tuple[float, Floats]:
    dense = columns.n_dense
    gradient = -columns.ridge * theta
    loss = float(columns.ridge @ theta**2)
    for pile in shuffled.piles():
        sparse = pile.sparse.to_scipy() if pile.sparse else None
        errors = pile.response - theta[-1] - pile.dense @ theta[:dense]
        errors -= 0 if sparse is None else sparse @ theta[dense:-1]
        weighted = errors if pile.weights is None else errors * pile.weights
        loss += float(weighted @ errors)
        of_sparse = [] if sparse is None else weighted @ sparse
        gradient += np.concatenate([weighted @ pile.dense, of_sparse, [weighted.sum() * columns.intercept]])
    return loss, gradient


@np.errstate(over="ignore", invalid="ignore")
def stochastic_descent(
    shuffled: ShuffledRows,
    columns: ColumnStatistics,
    options: SGD,
    objective: LossAndGradient,
    least_loss: float | None,
    start: Floats | None = None,
) -> DescentOutcome:
    """Run epochs. With `average`, the estimate is the Polyak–Ruppert mean of the later half of them.

    Converged means within `tol` of the least loss or, if that is unknown, a settled loss and gradient.
    """
    steps = _Rates(shuffled, columns, options)
    tracer = Tracer()
    size = len(columns.means)
    shift = np.pad(steps.centre, (0, size - columns.n_dense))
    theta = aligned(np.zeros(size) if start is None else start)
    if start is None and options.precondition and columns.intercept:
        theta[-1] = columns.response_mean
    first_loss, gradient = objective(theta)
    tracer.record(0, first_loss, gradient, steps.rate, theta)
    theta[-1] += shift @ theta

    recent: deque[Floats] = deque()
    total = np.zeros(size)  # of the recent means
    losses = [first_loss]
    seen = 0
    epochs = options.epochs or int(np.clip(3_000_000 // columns.rows, 100, 20_000))
    for epoch in range(1, epochs + 1):
        mean = _epoch(shuffled, steps, options, theta, seen)
        seen += columns.rows
        recent.append(mean)
        total = total + mean - (recent.popleft() if len(recent) > (epoch + 1) // 2 else 0)
        estimate = total / len(recent) if options.average else theta.copy()
        estimate[-1] -= shift @ estimate
        loss, gradient = objective(estimate) if np.isfinite(estimate).all() else (np.inf, estimate)
        losses.append(loss)
        slack = options.tol * max(loss, 1e-4 * first_loss)
        if least_loss is None:
            curvature = np.maximum(columns.weight * steps.squares + columns.ridge, 1e-300)
            pulls = (gradient - shift * gradient[-1]) ** 2 / curvature
            converged = epoch >= 4 and abs(losses[epoch // 2] - loss) <= slack and pulls.sum() <= slack
        else:
            converged = loss - least_loss <= slack
        blown = not steps.clip and not loss <= BLOWN_UP * first_loss
        if blown or converged or epoch == epochs or tracer.wants(epoch):
            tracer.record(epoch, loss, gradient, steps.rate / np.sqrt(1 + seen / steps.horizon), estimate)
        if blown:
            raise tracer.diverged(f"in epoch {epoch}", steps.rate, _stable_rate(shuffled, steps, options))
        if converged and options.tol:
            break
    return DescentOutcome(estimate, bool(converged), Descent("epoch", epoch, steps.rate), tracer.trace())


def _epoch(shuffled: ShuffledRows, steps: _Rates, options: SGD, theta: Floats, seen: int) -> Floats:
    """Move θ through every row once, and return the mean of its values on the way."""
    before, first = theta.copy(), seen
    lag = aligned(np.zeros(len(theta)))
    batch = options.batch_size
    for pile in shuffled.piles(batch):
        order = shuffled.rng.permutation(len(pile)) if shuffled.rng else np.arange(len(pile))
        while len(order):
            wanted = min(_SLICE_ROWS, 64 + seen // 2) if steps.boosted else _SLICE_ROWS
            count = -(-wanted // batch) * batch  # rounded up to whole batches
            rows, order = order[:count], order[count:]
            data = pile.dense, compressed(pile.sparse), pile.response, pile.weights
            rates = steps.gains(seen), steps.decay, steps.rate, steps.horizon
            active().lms(*data, rows, steps.centre, *rates, batch, steps.clip, seen, theta, lag)
            seen += len(rows)
    return theta - (lag - first * (theta - before)) / (seen - first)


def _stable_rate(shuffled: ShuffledRows, steps: _Rates, options: SGD) -> float:
    """Below 2 / w‖x‖² for the longest row, no step can overshoot by more than it corrects."""
    longest = 0.0
    dense = len(steps.centre)
    for pile in shuffled.piles():
        reach = (pile.dense - steps.centre) ** 2 @ steps.gain[:dense] + steps.gain[-1]
        reach += pile.sparse.to_scipy().power(2) @ steps.gain[dense:-1] if pile.sparse else 0
        weighted = reach if pile.weights is None else reach * pile.weights
        longest = max(longest, float(weighted.max(initial=0.0)))
    return 2 / (longest * options.batch_size + float((steps.gain * steps.decay).max()))
