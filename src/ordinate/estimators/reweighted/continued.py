"""A family's fit of new rows together with earlier ones, which are gone but for their working moments.

Those moments are the quadratic model of the earlier rows' deviance about their own fit. They are added to
the working moments of the new rows in every step, as in Luo and Song's renewable estimation.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ordinate.errors import OptionError
from ordinate.estimators.base import Estimate, Task
from ordinate.estimators.reweighted.deviance import Deviances, deviances_of
from ordinate.estimators.reweighted.family import FamilyRegression
from ordinate.estimators.reweighted.loop import Reweighting, linear_of
from ordinate.estimators.reweighted.newton import Point
from ordinate.estimators.reweighted.settling import Position
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.family import Family, bounded, family_of
from ordinate.fitted.linear import LinearPredictor
from ordinate.fitted.robust import Sandwich
from ordinate.moments.moments import Moments
from ordinate.scan.plans import Plan
from ordinate.solvers.solution import Solution
from ordinate.text import counted, number

# A fit is refused if its means may be off both by this share and by this many standard errors.
_MOST_SHARE, _MOST_ERRORS = 0.05, 1.0


@dataclass(frozen=True, eq=False)
class EarlierRows:
    moments: Moments  # at the last weights
    deviances: Deviances
    drift: float  # as in `Family`
    separated: float
    rank: float  # the least of any part that left separated rows out

    def joined(self, other: EarlierRows, family: Family) -> EarlierRows:
        return EarlierRows(
            self.moments + other.moments,
            self.deviances.joined(other.deviances, family),
            self.drift + other.drift,
            self.separated + other.separated,
            min(self.rank, other.rank),
        )

    def counted(self, share: float) -> EarlierRows:
        """As `Moments.counted`."""
        sums = self.deviances.times(share)
        return replace(self, moments=self.moments.counted(share), deviances=sums, drift=share * self.drift)

    def discounted(self, factor: float) -> EarlierRows:
        """Such rows have no log-likelihood."""
        if factor == 1:
            return self
        moments = self.moments.discounted(np.array([factor]))
        sums = replace(self.deviances.times(factor), constant=math.nan)
        return replace(self, moments=moments, deviances=sums, drift=factor * self.drift)


def rank_of(fit: Fit) -> int:
    return int((~fit.solution.aliased).sum()) + fit.levels.rank


@dataclass(frozen=True, kw_only=True)
class ContinuedRegression(FamilyRegression):
    earlier: tuple[EarlierRows, ...]  # for each response
    has_new_rows: bool

    robust_advice = "Fit all the rows together with"

    def estimate(self, task: Task) -> Plan[Estimate]:
        plan = super().estimate(replace(task, earlier=self._earlier(task).moments))
        if self.has_new_rows:
            return (yield from plan)
        try:
            while True:
                plan.send(None)  # what a pass over no rows finds
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]

    def _earlier(self, task: Task) -> EarlierRows:
        return self.earlier[task.response].counted(task.sample.share)

    def _fitted(self, task: Task) -> Plan[Position]:
        if self.has_new_rows:
            return (yield from super()._fitted(task))
        working = task.with_moments(None)
        choice = yield from self.squares.solve(working)
        point = Point(self.likelihood, linear_of(working, choice))
        return Position(choice, point, Reweighting(choice, working, has_settled=True))

    def _measured(
        self, family: Family, linear: LinearPredictor, task: Task, solution: Solution
    ) -> Plan[tuple[Family, Deviances]]:
        """The earlier rows' deviance has risen by as much as their working sum of squares."""
        earlier = self._earlier(task)
        sums = earlier.deviances
        intercept = float(bounded(family.linear(np.array(sums.null.mean))))
        if new := (yield from deviances_of(family, linear, task.sample, intercept)):
            sums = sums.joined(new, family)
        rise = max(solution.residual_norm**2 - sums.pearson, -sums.deviance)
        sums = replace(sums, deviance=sums.deviance + rise, pearson=sums.pearson + rise)
        return replace(family, drift=max(earlier.drift + rise, 0.0), separated=earlier.separated), sums

    def with_errors(self, fit: Fit, task: Task, sandwich: Sandwich | None) -> Plan[tuple[Fit, list[str]]]:
        earlier = self.earlier[task.response]
        fit = _as_remembered(fit) if fit.training.memory else fit
        if rank_of(fit) > earlier.rank:
            raise OptionError(
                f"An earlier fit left out {counted(earlier.separated, 'row')} that its terms would predict "
                "exactly. The other rows bring levels or effects that it lacked, so those rows may count "
                "now, and it has not kept them. Fit all the rows together."
            )
        notes = [_closeness(fit)]
        if earlier.separated:
            notes.append(f"An earlier fit left out {counted(earlier.separated, 'row')} as separated.")
        fit, _ = yield from super().with_errors(fit, task, sandwich)
        return fit, notes


def _as_remembered(fit: Fit) -> Fit:
    """Discounted rows count as fewer, for the dispersion and for the weight of a typical one."""
    dispersion = fit.solution.residual_norm**2 / fit.df_resid if fit.df_resid > 1e-9 else None
    typical = math.log(fit.problem("Updating").weight / fit.training.remembered)
    family = replace(family_of(fit.likelihood), dispersion=dispersion)
    return replace(fit, likelihood=family, training=replace(fit.training, log_weights=fit.n * typical))


def _closeness(fit: Fit) -> str:
    """A move u of η changes a mean by e^u − 1, where the working moments have u. The rest is about u²/2."""
    family, weight = family_of(fit.likelihood), fit.problem("Updating").weight
    share = family.drift / (2 * weight)
    error = math.sqrt((family.known_dispersion or family.dispersion or 0) / weight)
    if share > max(_MOST_SHARE, _MOST_ERRORS * error):
        raise OptionError(
            "The parts are too unlike each other, or too small, for their moments to add under a family: the "
            f"means could be off by {share:.0%}. Fit all the rows together. If the older rows no longer "
            "matter, fit the new ones alone."
        )
    size = f"about {number(100 * share, 1)}%" if share > 1e-4 else "under 0.01%"
    return (
        "The earlier rows keep their last weights, so this is close to the fit of all the rows rather than "
        f"exact. On average its means may be off by {size}."
    )
