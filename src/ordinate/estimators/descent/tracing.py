"""The record of a descent, and the error that ends one that diverges."""

import numpy as np

from ordinate.errors import ConvergenceError
from ordinate.kernels.pair import Floats
from ordinate.solvers.solution import TRACE_COLUMNS, Trace

_EVERY_STEP_UP_TO = 1_000
BLOWN_UP = 1e6  # times the first loss


class Tracer:
    """Keeps every early step, then ever fewer, so that a long descent stays small."""

    def __init__(self) -> None:
        self.measures: list[tuple[float, float, float, float]] = []
        self.estimates: list[Floats] = []

    def wants(self, step: int) -> bool:
        return step <= _EVERY_STEP_UP_TO or step >= 1.005 * self.measures[-1][0]

    def record(self, step: int, loss: float, gradient: Floats, rate: float, theta: Floats) -> None:
        self.measures.append((step, loss, float(np.linalg.norm(gradient)), rate))
        if len(theta) <= TRACE_COLUMNS:
            self.estimates.append(theta.copy())

    def trace(self) -> Trace:
        columns = dict(zip(("step", "loss", "gradient_norm", "learning_rate"), np.array(self.measures).T))
        return Trace(columns, np.array(self.estimates) if self.estimates else None)

    def diverged(self, when: str, rate: float, stable: float) -> ConvergenceError:
        error = ConvergenceError(
            f"Descent diverged {when}: the learning rate {rate:g} is too large. The largest stable rate "
            f"is about {stable:.4g}. Use a smaller one, or leave it out to have one chosen."
        )
        error.trace = self.trace()
        return error
