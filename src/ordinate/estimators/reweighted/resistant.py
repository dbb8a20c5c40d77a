"""Fits any resistant likelihood by reweighting, with Anderson's acceleration.

The scale comes from the median absolute residual, as in MASS's `rlm`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ordinate.design.quantiles import Quantiles
from ordinate.design.rows.sample import Sample
from ordinate.estimators.base import Estimate, Estimator, Task
from ordinate.estimators.reweighted.anderson import Anderson
from ordinate.estimators.reweighted.base import Reweighted
from ordinate.estimators.reweighted.errors import unweighted_factor, with_sandwich
from ordinate.estimators.reweighted.loop import Reweighting, linear_of, reweighting, units_of
from ordinate.estimators.reweighted.passes import MEDIAN_OF_NORMAL, Iterate, LossSums
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.resistant import ResistantLikelihood
from ordinate.fitted.linear import LinearPredictor
from ordinate.fitted.robust import Sandwich
from ordinate.kernels.pair import Floats
from ordinate.notes import Note
from ordinate.scan.lottery import Top
from ordinate.scan.plans import Job, Plan
from ordinate.solvers.solution import Solution
from ordinate.text import counted, listed, number

# The size of the last step, over the scale. Passes over few rows are cheap, so those go on for longer.
_SETTLED, _SETTLED_FOR_EACH_ROW, _ROUGHLY_SETTLED = (1e-9, 1e-6), 1e-12, 1e-2
_MOST_PASSES, _MOST_ACCELERATED = 500, 100
_FIRST_WINDOW = 0.05  # about the median. One that lies outside is found by the next pass
_ROUNDING = 1e-15  # of the fitted values
_VANISHED = 1e-40  # of the first scale. Where the fitted values tend to zero, so does their rounding
_ON_A_PLANE = "About half of the rows may lie on one plane. Fit the median instead, with --quantile 0.5."
_UNDER_A_PENALTY = "Use fewer smooth terms, or give --ridge a larger strength."


class _Accelerated:
    """Each pass takes its scale from the one before, so that one pass serves a whole step."""

    def __init__(self, task: Task, start: Iterate, goal: float) -> None:
        self.found = self._here = start  # the latest solution, and the point ahead of it that is tried next
        self._units, self._goal, self._anderson = _units(task), goal, Anderson()
        self._recent, self._least, self._steps = (math.inf, math.inf), 0.0, 0

    def job(self, sample: Sample) -> Job:
        last = self._recent[1]
        window = min(4 * last / self._here.scale + 1e-4, 1) if last < math.inf else _FIRST_WINDOW
        return partial(self._here.reweighted, sample, window)

    def accepts(self, sums: Quantiles) -> bool:
        return True

    def advance(self, found: LinearPredictor, sums: Quantiles, solution: Solution) -> bool:
        here, median = self._here, self._here.median(sums)
        self.found = replace(here, linear=found).with_scale(median / MEDIAN_OF_NORMAL)
        image = self.found.vector()
        step = self._units((image - here.vector()).hi)
        rounding = _ROUNDING * _norm(self._units(image.hi)[:-1])
        self._least, self._steps = self._least or _VANISHED * median, self._steps + 1
        if median <= max(50 * rounding, self._least):
            self.found = self.found.with_scale(0.0)
            return True
        # Steps must shrink, or a scale of zero could draw in a fit that plain steps lead away from it.
        if _norm(step) > max(self._recent) or self._steps > _MOST_ACCELERATED:
            self._anderson = Anderson()
        self._recent, ahead = (self._recent[1], _norm(step)), self._anderson.ahead(image, step)
        self._here = self.found.moved(ahead).with_scale(max(float(ahead.hi[-1]), self.found.scale / 1000))
        return _norm(step) <= self._goal * here.scale + rounding


@dataclass(frozen=True, kw_only=True)
class ResistantRegression(Reweighted):
    likelihood: ResistantLikelihood

    takes = frozenset({"robust errors", "absorbed", "by"})

    def estimate(self, task: Task) -> Plan[Estimate]:
        # The many priors of `--auto` are held while θ settles, since choosing them costs more than a pass.
        holds_priors = task.layout.design.is_searched
        task = replace(task, is_step=holds_priors)
        first = tuning = yield from self.squares.solve(task)
        start = Iterate(linear_of(task, first), self.likelihood).with_scale(
            first.residual_norm / task.problem.n**0.5
        )
        if first.residual_norm:
            sizes, lone_rows = yield partial(start.sizes, first.triangle, task.sample)
            start = replace(start, lone_rows=lone_rows)
            # A first scale of zero would stop at once, where least squares just happens to meet many rows.
            start = start.with_scale(max(start.median(sizes) / MEDIAN_OF_NORMAL, start.scale * 1e-9))
        iterate, progress, squares = start, Reweighting(first, task), self.squares
        held = self.squares.as_chosen if holds_priors else self.squares.as_tuned
        # Wild rows misled that first choice, so it is made again without their pull.
        for _ in range((1 + holds_priors) if self.tuned else 0):
            squares = held(tuning)
            iterate, progress = yield from _settled(task, squares, iterate, progress, _ROUGHLY_SETTLED)
            if iterate.scale:
                working, rows = progress.task, iterate.working
                if holds_priors:  # Huber's weights leave a wild row a large square, which passes for noise
                    moments = yield partial(iterate.clipped_moments, task.sample)
                    working, rows = task.with_moments(moments), iterate.clipped
                working = replace(working, sample=replace(task.sample, working=rows))
                tuning = yield from self.squares.solve(replace(working, measure=self.likelihood.measure))
                squares = held(tuning)
        goal = float(np.clip(_SETTLED_FOR_EACH_ROW * task.n_rows, *_SETTLED))
        if first.shrinkage:  # each step searches for the priors' variances, and finds them no more finely
            goal = _SETTLED[1]
        iterate, progress = yield from _settled(task, squares, iterate, progress, goal)
        if holds_priors:
            last = yield from squares.solve(replace(progress.task, is_step=False))
            progress = replace(progress, solution=last)
        solution = replace(
            progress.solution,
            total_norm=first.total_norm,
            explained_norm=None,
            digits=None,
            converged=progress.has_settled and progress.solution.converged,
            loo_rmse=tuning.loo_rmse,
            log_evidence=None,
            notes=tuple(dict.fromkeys([*(tuning.notes if self.tuned else ()), *progress.solution.notes])),
            path=tuning.path,
        )
        solution = yield from self._with_own_errors(task, iterate, progress, solution)
        effects = iterate.linear.levels.effects
        levels = replace(task.levels.solved(solution, task.response), effects=effects)
        return Estimate(solution, replace(iterate.likelihood, iterations=progress.passes), levels)

    def _with_own_errors(
        self, task: Task, iterate: Iterate, progress: Reweighting, solution: Solution
    ) -> Plan[Solution]:
        notes, n = solution.notes, task.problem.n
        if not progress.has_settled:
            advice = _UNDER_A_PENALTY if task.layout.penalised.any() else _ON_A_PLANE
            failure = f"{self.likelihood.adjective} reweighting did not converge in {_MOST_PASSES} passes."
            notes += (Note("unconverged", f"{failure} {advice}"),)
        if not iterate.scale:
            if residual_norm := solution.residual_norm and task.problem.misfit(solution.estimates)[0]:
                notes += (
                    "More than half of the rows lie exactly on the fit, so the scale is zero, the other rows "
                    "have no say, and there are no standard errors.",
                )
            return replace(
                solution, residual_norm=residual_norm, triangle=None, unit_errors=None, notes=notes
            )
        sums, furthest = yield partial(iterate.final_sums, task.sample)
        totals, limit = LossSums(*sums.tolist()), iterate.likelihood.limit
        df = solution.df_model + task.levels.df
        assert solution.triangle is not None
        triangle, errors = unweighted_factor(solution.triangle, progress.task, task)
        sigma = limit * totals.error_scale(n, df, iterate.lone_rows)
        return replace(
            solution,
            residual_norm=min(limit * math.sqrt(totals.squares), np.finfo(float).max),
            triangle=triangle,
            unit_errors=np.where(solution.aliased, np.nan, solution.with_doubt(errors)),
            noise=None if math.isnan(sigma) else (sigma, n - df),
            notes=(*notes, *self._weight_notes(totals.beyond, n, furthest)),
        )

    def _weight_notes(self, count: float, n: float, furthest: Top) -> list[str]:
        rows = [f"{row} (weight {number(weight, 2)})" for row, weight in furthest.frame.iter_rows()]
        found = f"{self.likelihood.adjective} loss weighed down {counted(count, 'row')} ({count / n:.0%})"
        return [f"{found}, most of all data row {listed(rows)}."] if count else []

    def with_errors(self, fit: Fit, task: Task, sandwich: Sandwich | None) -> Plan[tuple[Fit, list[str]]]:
        if sandwich and fit.solution.triangle and fit.sigma > 0:
            return with_sandwich(fit, task.sample, sandwich)
        return super().with_errors(fit, task, sandwich)


def _settled(
    task: Task, squares: Estimator, start: Iterate, last: Reweighting, goal: float
) -> Plan[tuple[Iterate, Reweighting]]:
    if not start.scale:
        return start, replace(last, has_settled=True)
    stepper = _Accelerated(task, start, goal)
    last = yield from reweighting(task, squares, stepper, last, _MOST_PASSES)
    return stepper.found, last


def _units(task: Task) -> Callable[[Floats], Floats]:
    """An iterate has its scale after θ and the effects."""
    units = units_of(task)
    return lambda change: np.append(units(change[:-1]), change[-1])


def _norm(values: Floats) -> float:
    return float(np.hypot.reduce(values, initial=0.0))
