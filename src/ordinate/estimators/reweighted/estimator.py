"""Iteratively reweighted least squares, with Anderson's acceleration, for any resistant likelihood.

The scale comes from the median absolute residual, as in MASS's `rlm`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ordinate.design.design import Design
from ordinate.estimators.base import Estimate, Estimator, Task
from ordinate.estimators.reweighted.anderson import Anderson
from ordinate.estimators.reweighted.errors import unweighted_factor, with_sandwich
from ordinate.estimators.reweighted.passes import MEDIAN_OF_NORMAL, Census, Iterate
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.resistant import ResistantLikelihood
from ordinate.fitted.linear import LinearPredictor
from ordinate.fitted.offers import Offers
from ordinate.fitted.robust import Sandwich
from ordinate.kernels.pair import Floats
from ordinate.notes import Note
from ordinate.scan.lottery import Top
from ordinate.scan.plans import Plan
from ordinate.solvers.exact import Factored
from ordinate.solvers.solution import Solution
from ordinate.text import counted, listed, number

# The size of the last step, over the scale. Passes over few rows are cheap, so those go on for longer.
_SETTLED, _SETTLED_FOR_EACH_ROW, _ROUGHLY_SETTLED = (1e-9, 1e-6), 1e-12, 1e-2
_MOST_PASSES, _MOST_ACCELERATED = 500, 100
_FIRST_WINDOW = 0.05  # about the median. One that lies outside is found by the next pass
_ROUNDING = 1e-15  # of the fitted values
_VANISHED = 1e-40  # of the first scale. Where the fitted values tend to zero, so does their rounding
_EFFECTS = 1e-3  # their weight in a step, since one level among thousands may always be creeping
_ON_A_PLANE = "About half of the rows may lie on one plane. Fit the median instead, with --quantile 0.5."
_UNDER_A_PENALTY = "Use fewer smooth terms, or give --ridge a larger strength."


@dataclass(frozen=True, eq=False)
class _Progress:
    iterate: Iterate
    solution: Solution
    reweighted: Task  # with the moments that the solution is of
    passes: int = 0
    has_settled: bool = False


@dataclass(frozen=True, kw_only=True)
class Reweighted(Estimator):
    likelihood: ResistantLikelihood
    squares: Estimator  # what is solved under each set of weights

    takes = frozenset({"robust errors", "absorbed", "by"})
    goes_wide = "never"

    @property
    def tuned(self) -> tuple[str, ...]:
        return self.squares.tuned

    @property
    def offers(self) -> Offers:
        return replace(self.squares.offers, path=None)

    def weighs_evidence(self, design: Design) -> bool:
        return self.squares.weighs_evidence(design)

    def as_tuned(self, solution: Solution) -> Estimator:
        return replace(self, squares=self.squares.as_tuned(solution))

    def notes(self, fit: Fit) -> list[str]:
        return self.squares.notes(fit)

    def estimate(self, task: Task) -> Plan[Estimate]:
        first = tuning = yield from self.squares.solve(task)
        start = Iterate(_linear(task, first), self.likelihood).with_scale(
            first.residual_norm / task.problem.n**0.5
        )
        if first.residual_norm:
            sizes, lone_rows = yield partial(start.sizes, first.triangle, task.sample)
            start = replace(start, lone_rows=lone_rows)
            # A first scale of zero would stop at once, where least squares just happens to meet many rows.
            start = start.with_scale(max(start.median(sizes) / MEDIAN_OF_NORMAL, start.scale * 1e-9))
        progress, squares = _Progress(start, first, task), self.squares
        if self.tuned:  # wild rows misled that first choice, so it is made again without their pull
            squares = self.squares.as_tuned(tuning)
            progress = yield from self._settled(task, squares, progress, _ROUGHLY_SETTLED)
            if progress.iterate.scale:
                sample = replace(task.sample, reweigh=progress.iterate.weights)
                tuning = yield from self.squares.solve(replace(progress.reweighted, sample=sample))
                squares = self.squares.as_tuned(tuning)
        goal = float(np.clip(_SETTLED_FOR_EACH_ROW * task.n_rows, *_SETTLED))
        if first.shrinkage:  # each step searches for the priors' variances, and finds them no more finely
            goal = _SETTLED[1]
        progress = yield from self._settled(task, squares, progress, goal)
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
        solution = yield from self._with_own_errors(task, progress, solution)
        effects = progress.iterate.linear.levels.effects
        levels = replace(task.levels.solved(solution, task.response), effects=effects)
        return Estimate(solution, replace(progress.iterate.likelihood, iterations=progress.passes), levels)

    def _settled(self, task: Task, squares: Estimator, start: _Progress, goal: float) -> Plan[_Progress]:
        """Each pass takes its scale from the one before, so that one pass serves a whole step."""
        here, units, anderson, recent = start.iterate, _units(task), Anderson(), (math.inf, math.inf)
        progress, least = replace(start, has_settled=True), 0.0
        for passes in range(start.passes + 1, _MOST_PASSES + 1):
            if not here.scale:
                return progress
            window = min(4 * recent[1] / here.scale + 1e-4, 1) if recent[1] < math.inf else _FIRST_WINDOW
            moments, sizes = yield partial(here.reweighted, task.sample, window)
            reweighted = task.with_moments(moments)
            solution = yield from squares.solve(reweighted)
            median = here.median(sizes)
            found = replace(here, linear=_linear(reweighted, solution)).with_scale(median / MEDIAN_OF_NORMAL)
            image = found.vector()
            step, rounding = units((image - here.vector()).hi), _ROUNDING * _norm(units(image.hi)[:-1])
            least = least or _VANISHED * median
            if median <= max(50 * rounding, least):
                return _Progress(found.with_scale(0.0), solution, reweighted, passes, True)
            has_settled = _norm(step) <= goal * here.scale + rounding
            progress = _Progress(found, solution, reweighted, passes, has_settled)
            if has_settled:
                break
            # Steps must shrink, or a scale of zero could draw in a fit that plain steps lead away from it.
            if _norm(step) > max(recent) or passes > _MOST_ACCELERATED:
                anderson = Anderson()
            recent, ahead = (recent[1], _norm(step)), anderson.ahead(image, step)
            here = found.moved(ahead).with_scale(max(float(ahead.hi[-1]), found.scale / 1000))
        return progress

    def _with_own_errors(self, task: Task, progress: _Progress, solution: Solution) -> Plan[Solution]:
        iterate, notes, n = progress.iterate, solution.notes, task.problem.n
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
        sums, furthest = yield partial(iterate.census, task.sample)
        census, limit = Census(*sums.tolist()), iterate.likelihood.limit
        df = solution.df_model + task.levels.df
        assert solution.triangle is not None
        triangle, errors = unweighted_factor(solution.triangle, progress.reweighted, task)
        sigma = limit * census.error_scale(n, df, iterate.lone_rows)
        return replace(
            solution,
            residual_norm=min(limit * math.sqrt(census.squares), np.finfo(float).max),
            triangle=triangle,
            unit_errors=np.where(solution.aliased, np.nan, solution.with_doubt(errors)),
            noise=None if math.isnan(sigma) else (sigma, n - df),
            notes=(*notes, *self._weight_notes(census.beyond, n, furthest)),
        )

    def _weight_notes(self, count: float, n: float, furthest: Top) -> list[str]:
        rows = [f"{row} (weight {number(weight, 2)})" for row, weight in furthest.frame.iter_rows()]
        found = f"{self.likelihood.adjective} loss weighed down {counted(count, 'row')} ({count / n:.0%})"
        return [f"{found}, most of all data row {listed(rows)}."] if count else []

    def with_errors(self, fit: Fit, task: Task, sandwich: Sandwich | None) -> Plan[tuple[Fit, list[str]]]:
        if sandwich and fit.solution.triangle and fit.sigma > 0:
            return with_sandwich(fit, task.sample, sandwich)
        return super().with_errors(fit, task, sandwich)


def _linear(task: Task, solution: Solution) -> LinearPredictor:
    levels = task.levels.at(solution.estimates, task.response)
    return LinearPredictor(task.layout, solution.estimates, levels, task.response)


def _units(task: Task) -> Callable[[Floats], Floats]:
    """Turns a change of an iterate into about what it does to √w times a typical row's fitted value."""
    problem = task.problem
    lower = Factored.of(problem).lower()[: problem.size] / problem.n**0.5

    def units(change: Floats) -> Floats:
        theta, effects = change[: problem.size], change[problem.size : -1]
        share = _EFFECTS * math.sqrt(problem.weight / problem.n / max(len(effects), 1))
        return np.concatenate([theta @ lower, share * effects, change[-1:]])

    return units


def _norm(values: Floats) -> float:
    return float(np.hypot.reduce(values, initial=0.0))
