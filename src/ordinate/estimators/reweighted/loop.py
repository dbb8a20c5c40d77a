"""Iteratively reweighted least squares: gather the working moments, solve them, and move on."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ordinate.design.rows.sample import Sample
from ordinate.estimators.base import Estimator, Task
from ordinate.fitted.linear import LinearPredictor
from ordinate.kernels.pair import Floats
from ordinate.scan.plans import Job, Plan
from ordinate.solvers.exact import Factored
from ordinate.solvers.solution import Solution

_EFFECTS = 1e-3  # their weight in a step, since one level among thousands may always be creeping


class Stepper(Protocol):
    """Where the reweighting stands, and how it moves. Each kind of likelihood has its own."""

    def job(self, sample: Sample) -> Job:
        """It gives the working moments where it stands, and sums of its own."""

    def accepts(self, sums: Any) -> bool:
        """Whether those moments are worth solving. If not, it has stepped back."""

    def advance(self, found: LinearPredictor, sums: Any, solution: Solution) -> bool:
        """Move on, now that this is the solution of those moments. Returns whether it has settled."""


@dataclass(frozen=True, eq=False)
class Reweighting:
    solution: Solution
    task: Task  # with the moments that the solution is of
    passes: int = 0
    has_settled: bool = False


def reweighting(
    task: Task, squares: Estimator, stepper: Stepper, last: Reweighting, most: int
) -> Plan[Reweighting]:
    """Carry on from the `last` until it settles, or has had the `most` passes. `squares` solves each step."""
    solution, working, passes, has_settled = last.solution, last.task, last.passes, False
    while passes < most and not has_settled:
        moments, sums = yield stepper.job(task.sample)
        passes += 1
        if stepper.accepts(sums):
            working = task.with_moments(moments)
            solution = yield from squares.solve(working)
            has_settled = stepper.advance(linear_of(working, solution), sums, solution)
    return Reweighting(solution, working, passes, has_settled)


def linear_of(task: Task, solution: Solution) -> LinearPredictor:
    levels = task.levels.under(solution.shrinkage).at(solution.estimates, task.response)
    return LinearPredictor(task.layout, solution.estimates, levels, task.response)


def units_of(task: Task) -> Callable[[Floats], Floats]:
    """Turns a change of θ and the effects into about what it does to √w times a typical fitted value."""
    problem = task.problem
    whitened = Factored.of(problem).whitening()

    def units(change: Floats) -> Floats:
        theta, effects = change[: problem.size], change[problem.size :]
        share = _EFFECTS * math.sqrt(problem.weight / problem.n / max(len(effects), 1))
        return np.concatenate([whitened(theta) / problem.n**0.5, share * effects])

    return units
