"""A family's fit of new rows together with earlier ones, which are gone but for their working moments.

Those are added to the working moments of the new rows in every step. Between whole fits, each earlier part
is reweighted for the mean change of its η, which is Newton's method again.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import reduce
from typing import Any

import numpy as np

from ordinate.errors import OptionError
from ordinate.estimators.base import Estimate, Estimator, Task
from ordinate.estimators.reweighted.deviance import Deviances, deviances_of, has_intercept
from ordinate.estimators.reweighted.earlier import EarlierRows, rank_of
from ordinate.estimators.reweighted.family import FamilyRegression
from ordinate.estimators.reweighted.loop import Reweighting, linear_of
from ordinate.estimators.reweighted.newton import Point
from ordinate.estimators.reweighted.settling import SETTLED, Position
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.family import Family, bounded, family_of
from ordinate.fitted.linear import LinearPredictor
from ordinate.fitted.robust import Sandwich
from ordinate.scan.plans import Plan, on_batch
from ordinate.solvers.solution import Solution
from ordinate.text import counted, number

_NO_MOVE, _LAST_MOVE, _LONGEST_MOVE, _MOST_FITS = 0.002, 0.03, 2.0, 50
_TOO_UNLIKE = (
    "The parts are too unlike each other, or too small, for their moments to add under a family{}. "
    "Fit all the rows together. If the older rows no longer matter, fit the new ones alone."
)
# A fit is refused if its means may be off both by this share and by this many standard errors.
_MOST_SHARE, _MOST_ERRORS = 0.05, 1.0


@dataclass(frozen=True, kw_only=True)
class ContinuedRegression(FamilyRegression):
    parts: Sequence[Sequence[EarlierRows]]  # each with the rows of every response
    has_new_rows: bool

    robust_advice = "Fit all the rows together with"

    def estimate(self, task: Task) -> Plan[Estimate]:
        family, response = self.likelihood, task.response
        scale = task.sample.share / task.layout.design.weighting.mean
        parts = [part[response].counted(scale) for part in self.parts]
        offset = task.mean - float(task.problem.means()[-1]) if task.layout.design.formula.offsets else 0.0
        moves, is_last = np.zeros(len(parts)), False
        for _ in range(_MOST_FITS):
            moved = (p.moved(m, family, response, offset, newton=not is_last) for p, m in zip(parts, moves))
            earlier = reduce(lambda a, b: a.joined(b, family), moved)
            one_fit = _WithEarlierRows(**options_of(self), earlier=earlier, has_new_rows=self.has_new_rows)
            found = yield from one_fit.estimate(task)
            if is_last or not has_intercept(task.layout.design):
                return found
            linear = LinearPredictor(task.layout, found.solution.estimates, found.levels, response)
            changes = np.array([part.mean_move(linear) for part in parts]) - moves
            if not moves.any() and np.abs(changes).max() < _NO_MOVE:
                return found
            moves += changes.clip(-_LONGEST_MOVE, _LONGEST_MOVE)
            is_last = np.abs(changes).max() < _LAST_MOVE
        raise OptionError(_TOO_UNLIKE.format(""))

    def with_errors(self, fit: Fit, task: Task, sandwich: Sandwich | None) -> Plan[tuple[Fit, list[str]]]:
        fit = _as_remembered(fit) if fit.training.memory else fit
        left_out = f"An earlier fit left out {counted(fit.likelihood.separated_rows, 'row')}"
        if any(rank_of(fit) > part[task.response].rank for part in self.parts):
            raise OptionError(
                f"{left_out} that its terms would predict exactly. The others bring levels or effects that "
                "it lacked, so those rows may count now, and it has not kept them. Fit all the rows together."
            )
        notes = [_closeness(fit), *([f"{left_out} as separated."] if fit.likelihood.separated_rows else [])]
        fit, _ = yield from super().with_errors(fit, task, sandwich)
        return fit, notes


def options_of(estimator: Estimator) -> dict[str, Any]:
    """Those of a `FamilyRegression`."""
    return {field.name: getattr(estimator, field.name) for field in fields(FamilyRegression)}


@dataclass(frozen=True, kw_only=True)
class _WithEarlierRows(FamilyRegression):
    earlier: EarlierRows
    has_new_rows: bool

    def estimate(self, task: Task) -> Plan[Estimate]:
        plan = super().estimate(replace(task, earlier=self.earlier.moments))
        return (yield from plan) if self.has_new_rows else on_batch(plan, None)

    def _fitted(self, task: Task, goal: float = SETTLED) -> Plan[Position]:
        if self.has_new_rows:
            return (yield from super()._fitted(task, goal))
        working = task.with_moments(None)
        choice = yield from self.squares.solve(working)
        point = Point(self.likelihood, linear_of(working, choice))
        return Position(choice, point, Reweighting(choice, working, has_settled=True))

    def _measured(
        self, family: Family, linear: LinearPredictor, task: Task, solution: Solution
    ) -> Plan[tuple[Family, Deviances]]:
        """The earlier rows' deviance has risen by as much as their working sum of squares."""
        earlier, sums = self.earlier, self.earlier.deviances
        intercept = float(bounded(family.linear(np.array(sums.null.mean))))
        if new := (yield from deviances_of(family, linear, task.sample, intercept)):
            sums = sums.joined(new, family)
        rise = max(solution.residual_norm**2 - sums.pearson, -sums.deviance)
        sums = replace(sums, deviance=sums.deviance + rise, pearson=sums.pearson + rise)
        levels = tuple(sorted(earlier.separated_levels))
        family = replace(family, separated=earlier.separated, separated_levels=levels)
        return replace(family, drift=max(earlier.drift + rise, 0.0)), sums


def _as_remembered(fit: Fit) -> Fit:
    """Discounted rows count as fewer, for the dispersion and for the weight of a typical one."""
    dispersion = fit.solution.residual_norm**2 / fit.df_resid if fit.df_resid > 1e-9 else None
    typical = math.log(fit.problem("Updating").weight / fit.training.remembered)
    family = replace(family_of(fit.likelihood), dispersion=dispersion)
    return replace(fit, likelihood=family, training=replace(fit.training, log_weights=fit.n * typical))


def _closeness(fit: Fit) -> str:
    """A move u of η changes a mean by about u + bend·u²/2, of which the working moments have only u."""
    family, weight = family_of(fit.likelihood), fit.problem("Updating").weight
    share = family.bend() * family.drift / (2 * weight)
    error = math.sqrt((family.known_dispersion or family.dispersion or 0) / weight)
    if share > max(_MOST_SHARE, _MOST_ERRORS * error):
        raise OptionError(_TOO_UNLIKE.format(f": the means could be off by {share:.0%}"))
    size = f"about {number(100 * share, 1)}%" if share > 0.002 else "well under 1%"
    return (
        "The earlier rows keep their last weights, so this is close to the fit of all the rows rather than "
        f"exact. On average its means are off by {size}."
    )
