"""Newton's steps for a family, each shortened until it is sure to lower the penalised deviance."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ordinate.design.encoding import AnyBatch
from ordinate.design.rows.sample import Sample, SampleRows
from ordinate.fitted.likelihoods.family import Family, bounded
from ordinate.fitted.linear import Applied, LinearPredictor, Residuals
from ordinate.kernels.pair import Floats
from ordinate.moments.moments import Moments
from ordinate.scan.plans import Job
from ordinate.solvers.solution import Solution

_QUADRATIC = 0.3  # over so short a move of η, the deviance is near enough to its quadratic model
_TRUSTED = 4.0  # a move of η that a wild step is cut back to
_RUNNING, _RESTING = 0.3, 1e-6  # separated rows move by about one in every step, and the others by nothing


@dataclass(frozen=True)
class Movement:
    """What a step did to the rows' η."""

    model: float  # Σw·Δη², by which the deviance would exceed its tangent if it were quadratic
    excess: float  # by which it really does
    outward: float  # the largest move of a row whose response is at an end of its range, towards that end
    others: float  # the largest of any other

    @property
    def largest(self) -> float:
        return max(self.outward, self.others)

    def __add__(self, other: Movement) -> Movement:
        moves = max(self.outward, other.outward), max(self.others, other.others)
        return Movement(self.model + other.model, self.excess + other.excess, *moves)


@dataclass(frozen=True, eq=False)
class Point:
    """θ and the levels' effects, and the step that led to them."""

    family: Family
    linear: LinearPredictor
    step: LinearPredictor | None = None

    def gathered(self, sample: Sample, batch: AnyBatch) -> tuple[Moments, Movement | None] | None:
        if (rows := self.linear.residuals(sample, batch)) is None:
            return None
        working = self.family.working(rows.used, self.linear.response, rows.fitted, newton=True)
        return working.moments(), self._movement(rows, working) if self.step else None

    def moves(self, rows: Residuals) -> tuple[Floats, Floats]:
        """Each row's change of η in the step, and that change where it is outward."""
        assert self.step is not None
        y, (low, high) = rows.used.observed(self.linear.response), self.family.ends
        moves = Applied(self.step, rows.applied.encoded).values().hi
        return moves, np.abs(moves) * ((moves < 0) & (y == low) | (moves > 0) & (y == high))

    def _movement(self, rows: Residuals, working: SampleRows) -> Movement:
        moves, outward = self.moves(rows)
        largest = float(outward.max()), float((np.abs(moves) - outward).max())
        if max(largest) < _QUADRATIC:
            return Movement(model := float(working.weights_or_ones() @ moves**2), model, *largest)
        y = rows.used.observed(self.linear.response)
        after = bounded(rows.fitted)
        before = bounded(rows.fitted - moves)
        (weights, residuals), change = self.family.observed(y, before), after - before
        rise = self.family.deviances(y, after) - self.family.deviances(y, before)
        excess = rows.weights @ (rise + 2 * weights * residuals * change)
        return Movement(float(rows.weights @ (weights * change**2)), float(excess), *largest)


class Newton:
    """A `Stepper`. It has settled after a step that moves no η by `goal`, whose square is the error left.

    Any convex penalty is allowed for without being known. Since the whole step δ minimises the penalised
    quadratic model, a share t of it lowers the true objective by at least 2t·δ′Hδ, less the excess of the
    deviance over its tangent.
    """

    def __init__(self, point: Point, goal: float, patience: int) -> None:
        """Under a penalty, rows may run for a while on their way to an optimum, and need `patience`."""
        self.point, self._goal, self._patience, self._share = point, goal, patience, 1.0
        self.movements: list[Movement] = []  # of the steps that were taken
        self.is_separated = False  # then `point.step` is a direction in which the likelihood rises for ever

    def job(self, sample: Sample) -> Job:
        return partial(self.point.gathered, sample)

    def accepts(self, sums: Movement | None) -> bool:
        if sums is None or sums.largest < _QUADRATIC or sums.excess <= 1.5 * sums.model / self._share:
            return True
        assert self.point.step is not None
        kept = 0.5 if sums.excess < 100 * sums.model else min(0.5, _TRUSTED / sums.largest)
        back = _plus(self.point.linear, self.point.step, kept - 1)
        self.point = replace(self.point, linear=back, step=_plus(self.point.step, self.point.step, kept - 1))
        self._share *= kept
        return False

    def advance(self, found: LinearPredictor, sums: Movement | None, solution: Solution) -> bool:
        if sums:
            self.movements.append(sums)
            is_running = sums.outward > _RUNNING and sums.others < _RESTING
            if is_running and len(self.movements) > self._patience:
                self.is_separated = True
                return True
        has_settled = sums is not None and self._share == 1 and sums.largest < self._goal
        self.point, self._share = towards(self.point, found), 1.0
        return has_settled


def towards(point: Point, found: LinearPredictor) -> Point:
    return replace(point, linear=found, step=_plus(found, point.linear, -1))


def _plus(linear: LinearPredictor, other: LinearPredictor, times: float) -> LinearPredictor:
    levels = replace(linear.levels, effects=linear.levels.effects + times * other.levels.effects)
    return replace(linear, estimates=linear.estimates + other.estimates * times, levels=levels)
