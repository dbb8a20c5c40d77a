"""A family's θ under a penalty that is held: the working rows at a point, and Newton's steps from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch
from ordinate.design.rows.sample import Sample, SampleRows
from ordinate.estimators.base import Estimator, Task
from ordinate.estimators.reweighted.loop import Reweighting, linear_of, reweighting
from ordinate.estimators.reweighted.newton import Newton, Point, towards
from ordinate.estimators.reweighted.separation import NoFiniteFit, remedy, separation_along
from ordinate.fitted.working_rows import WorkingRows
from ordinate.moments.moments import Moments
from ordinate.scan.partitions import Shuffled
from ordinate.scan.plans import Plan
from ordinate.solvers.solution import Solution

SETTLED, ROUGHLY_SETTLED = 1e-3, 0.25  # the largest move of η in the last step
_MOST_PASSES, _PATIENCE = 100, 20

Working = Callable[[SampleRows], SampleRows]


@dataclass(frozen=True, eq=False)
class WorkingPass:
    design: Design
    sample: Sample  # of working rows

    @classmethod
    def of(cls, task: Task, working: Working) -> Self:
        return cls(task.layout.design, replace(task.sample, working=working))

    def rows(self, batch: AnyBatch) -> WorkingRows | None:
        rows = self.sample.rows(self.design, batch)
        return rows if isinstance(rows, WorkingRows) else None

    def moments(self, batch: AnyBatch) -> Moments | None:
        return rows.moments() if (rows := self.rows(batch)) else None

    def in_folds(self, folds: Shuffled) -> Plan[list[tuple[Self, Moments]]]:
        """Each fold that has rows, with its moments, from one pass."""
        each = [replace(self, sample=self.sample.among(folds, [k])) for k in range(len(folds.pattern))]
        found = yield partial(_moments_of_each, each)
        return [(own, moments) for own, moments in zip(each, found) if moments]

    def posing(self, task: Task, moments: Moments) -> Task:
        """The task of the least-squares problem that these working rows pose."""
        return replace(task.with_moments(moments), sample=self.sample)


def _moments_of_each(passes: Sequence[WorkingPass], batch: AnyBatch) -> tuple[Moments | None, ...]:
    return tuple(own.moments(batch) for own in passes)


def working_task(task: Task, point: Point) -> Plan[Task]:
    """With the expected information as weights."""
    own = WorkingPass.of(task, replace(point.linear, linearised=point.family.working).working)
    return own.posing(task, (yield own.moments))


@dataclass(frozen=True, eq=False)
class Position:
    """How far a fit has come."""

    choice: Solution  # the one that last chose the penalty
    point: Point
    progress: Reweighting
    first_move: float = 0.0  # Σw·Δη² of the step that followed that choice

    def choosing(self, choice: Solution, working: Task) -> Self:
        """With a step to this solution of the working task."""
        return replace(self, choice=choice, point=towards(self.point, linear_of(working, choice)))

    def settled(self, task: Task, squares: Estimator, goal: float) -> Plan[Self]:
        is_held = squares.offers.shrinks or bool(squares.bounds or squares.monotone)
        newton, most = Newton(self.point, goal, _PATIENCE * is_held), self.progress.passes + _MOST_PASSES
        last = yield from reweighting(task, squares.as_chosen(self.choice), newton, self.progress, most)
        if newton.is_separated:
            raise (yield from separation_along(task, newton.point))
        if not (last.has_settled or (newton.movements and newton.movements[-1].largest < ROUGHLY_SETTLED)):
            raise NoFiniteFit(
                f"The estimates were still growing after {_MOST_PASSES} passes. {remedy(task.layout.design)}"
            )
        return replace(self, point=newton.point, progress=last, first_move=newton.movements[0].model)
