"""Huber's regression by reweighted passes, with the scale from the median absolute residual, as in MASS."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from ordinate.estimators.base import Estimator, Task
from ordinate.inference import huber
from ordinate.inference.absorbed import Absorbed
from ordinate.inference.fit import Fit
from ordinate.inference.huber import Clipping
from ordinate.inference.offers import Offers
from ordinate.inference.robust import Sandwich
from ordinate.kernels.pair import Floats, Pair
from ordinate.notes import Note
from ordinate.options import Huber
from ordinate.scan.lottery import Top
from ordinate.scan.plans import Plan
from ordinate.solvers.anderson import Anderson
from ordinate.solvers.exact import Factored
from ordinate.solvers.factor import DenseFactor
from ordinate.solvers.solution import Solution, Triangle
from ordinate.text import counted, listed, number

# The size of the last step, over the scale. Passes over few rows are cheap, so those go on for longer.
_SETTLED, _SETTLED_FOR_EACH_ROW, _ROUGHLY_SETTLED = (1e-9, 1e-6), 1e-12, 1e-2
_MOST_PASSES, _MOST_ACCELERATED = 500, 100
_FIRST_WINDOW = 0.05  # about the median. One that lies outside is found by the next pass
_ROUNDING = 1e-15  # of the fitted values
_VANISHED = 1e-40  # of the first scale. Where the fitted values tend to zero, so does their rounding
_EFFECTS = 1e-3  # their weight in a step, since one level among thousands may always be creeping
_KEPT_DETAILS = ("ridge", "loo_rmse")


@dataclass(frozen=True, eq=False)
class _Progress:
    fit: Fit
    reweighted: Task  # with the moments that the fit was solved from
    passes: int = 0
    has_settled: bool = False

    @property
    def scale(self) -> float:
        return self.fit.solution.details["scale"]


@dataclass(frozen=True, kw_only=True)
class HuberRegression(Estimator):
    loss: Huber
    squares: Estimator  # what is solved under each set of weights

    takes = frozenset({"robust errors", "absorbed", "by"})
    typed_as = "--huber", "loss=Huber()"

    @property
    def goes_wide(self) -> Literal["never"]:
        return "never"

    @property
    def tuned(self) -> tuple[str, ...]:
        return self.squares.tuned

    @property
    def offers(self) -> Offers:
        return replace(self.squares.offers, squares=False, path=None)

    def as_tuned(self, details: Mapping[str, float]) -> Estimator:
        return replace(self, squares=self.squares.as_tuned(details))

    def notes(self, fit: Fit) -> list[str]:
        return self.squares.notes(fit)

    def solve(self, task: Task) -> Plan[Solution]:
        tuning = yield from self.squares.solve(task)
        start = _fit(task, tuning, tuning.residual_norm / task.problem.n**0.5)
        if tuning.residual_norm:
            sizes = yield partial(self._clipping(start).sizes, task.sample)
            # A first scale of zero would stop at once, where least squares just happens to meet many rows.
            scale = max(float(sizes.at(0.5)) / huber.MEDIAN_OF_NORMAL, start.solution.details["scale"] * 1e-9)
            start = _moved(start, _point(start), scale)
        progress, squares = _Progress(start, task), self.squares
        if self.tuned:  # wild rows misled that first choice, so it is made again without their pull
            squares = self.squares.as_tuned(tuning.details)
            progress = yield from self._settled(task, squares, progress, _ROUGHLY_SETTLED)
            if progress.scale:
                sample = replace(task.sample, reweigh=self._clipping(progress.fit).weights)
                tuning = yield from self.squares.solve(replace(progress.reweighted, sample=sample))
                squares = self.squares.as_tuned(tuning.details)
        goal = float(np.clip(_SETTLED_FOR_EACH_ROW * task.n_rows, *_SETTLED))
        progress = yield from self._settled(task, squares, progress, goal)
        solution, absorbed = progress.fit.solution, progress.fit.absorbed
        details = {key: value for key, value in tuning.details.items() if key in _KEPT_DETAILS}
        solution = replace(
            solution,
            method="Huber regression",
            total_norm=start.solution.total_norm,
            explained_norm=None,
            digits=None,
            converged=progress.has_settled and solution.converged,
            details=details | {"scale": progress.scale, "iterations": progress.passes},
            notes=tuple(dict.fromkeys([*(tuning.notes if self.tuned else ()), *solution.notes])),
            path=tuning.path,
            effects=absorbed.effects if absorbed else None,
        )
        return (yield from self._with_own_errors(task, progress, solution))

    def _clipping(self, fit: Fit) -> Clipping:
        return Clipping(fit, self.loss.threshold * fit.solution.details["scale"])

    def _settled(self, task: Task, squares: Estimator, start: _Progress, goal: float) -> Plan[_Progress]:
        """Each pass takes its scale from the one before, so that one pass serves a whole step."""
        fit, units, anderson, recent = start.fit, _units(task), Anderson(), (math.inf, math.inf)
        progress, least = replace(start, has_settled=True), 0.0
        for passes in range(start.passes + 1, _MOST_PASSES + 1):
            if not (scale := fit.solution.details["scale"]):
                return progress
            window = min(4 * recent[1] / scale + 1e-4, 1) if recent[1] < math.inf else _FIRST_WINDOW
            moments, sizes = yield partial(self._clipping(fit).reweighted, task.sample, window)
            reweighted = task.with_moments(moments)
            solution = yield from squares.solve(reweighted)
            median = float(sizes.at(0.5))
            found = _fit(reweighted, solution, median / huber.MEDIAN_OF_NORMAL)
            image = _point(found)
            step, rounding = units((image - _point(fit)).hi), _ROUNDING * _norm(units(image.hi)[:-1])
            least = least or _VANISHED * median
            if median <= max(50 * rounding, least):
                return _Progress(_moved(found, _point(found), 0.0), reweighted, passes, True)
            progress = _Progress(found, reweighted, passes, _norm(step) <= goal * scale + rounding)
            if progress.has_settled:
                break
            # Steps must shrink, or a scale of zero could draw in a fit that plain steps lead away from it.
            if _norm(step) > max(recent) or passes > _MOST_ACCELERATED:
                anderson.forget()
            recent, ahead = (recent[1], _norm(step)), anderson.ahead(image, step)
            fit = _moved(found, ahead, max(float(ahead.hi[-1]), progress.scale / 1000))
        return progress

    def _with_own_errors(self, task: Task, progress: _Progress, solution: Solution) -> Plan[Solution]:
        fit, notes = progress.fit, solution.notes
        if not progress.has_settled:
            notes += (
                Note(
                    "unconverged",
                    f"Huber's reweighting did not converge in {_MOST_PASSES} passes, as happens when "
                    "about half of the rows lie on one plane. Fit the median instead, with --quantile 0.5.",
                ),
            )
        if not progress.scale:
            if residual_norm := solution.residual_norm and task.problem.misfit(solution.estimates)[0]:
                notes += (
                    "More than half of the rows lie exactly on the fit, so the scale is zero, the other rows "
                    "have no say, and there are no standard errors.",
                )
            return replace(
                solution, residual_norm=residual_norm, triangle=None, unit_errors=None, notes=notes
            )
        clipping = self._clipping(fit)
        sums, furthest = yield partial(clipping.census, task.sample)
        triangle, errors = _unweighted(fit.triangle("Huber's errors"), progress.reweighted, task)
        sigma = huber.error_scale(clipping.limit, sums, fit.n, fit.df_model)
        return replace(
            solution,
            residual_norm=min(clipping.limit * math.sqrt(sums[2]), np.finfo(float).max),
            triangle=triangle,
            unit_errors=np.where(solution.aliased, np.nan, errors),
            noise=None if math.isnan(sigma) else (sigma, fit.df_resid),
            notes=(*notes, *_weight_notes(sums[0], fit.n, furthest)),
        )

    def with_errors(self, fit: Fit, task: Task, sandwich: Sandwich | None) -> Plan[tuple[Fit, list[str]]]:
        if sandwich and fit.solution.triangle and fit.sigma > 0:
            return (yield from huber.with_sandwich(self._clipping(fit), task.sample, sandwich))
        return (yield from super().with_errors(fit, task, sandwich))


def _fit(task: Task, solution: Solution, scale: float) -> Fit:
    """Enough of a fit to give residuals."""
    moments, absorbed = task.moments, None
    if moments and moments.absorbed:
        absorbed = Absorbed.of(moments, task.layout.keys, solution.estimates, task.response)
    return Fit(
        layout=task.layout,
        solution=replace(solution, details={"scale": scale}),
        offers=Offers(),
        n=task.problem.n,
        response=task.response,
        absorbed=absorbed,
    )


def _point(fit: Fit) -> Pair:
    """θ, any absorbed effects, and the scale."""
    rest = np.append(fit.absorbed.effects if fit.absorbed else [], fit.solution.details["scale"])
    return Pair.joined([fit.solution.estimates, Pair.of(rest)])


def _moved(fit: Fit, point: Pair, scale: float) -> Fit:
    size = len(fit.layout.keys)
    solution = replace(fit.solution, estimates=point[:size], details={"scale": scale})
    return replace(
        fit, solution=solution, absorbed=fit.absorbed and replace(fit.absorbed, effects=point.hi[size:-1])
    )


def _units(task: Task) -> Callable[[Floats], Floats]:
    """Turns a change of the point into about what it does to √w times a typical row's fitted value."""
    problem = task.problem
    lower = Factored.of(problem).lower()[: problem.size] / problem.n**0.5

    def units(change: Floats) -> Floats:
        theta, effects = change[: problem.size], change[problem.size : -1]
        share = _EFFECTS * math.sqrt(problem.weight / problem.n / max(len(effects), 1))
        return np.concatenate([theta @ lower, share * effects, change[-1:]])

    return units


def _norm(values: Floats) -> float:
    return float(np.hypot.reduce(values, initial=0.0))


def _unweighted(triangle: Triangle, reweighted: Task, task: Task) -> tuple[Triangle, Floats]:
    """The factor with the same penalty, but without Huber's weights, and its errors for σ = 1."""
    if task.layout.penalised.any():
        change = huber.change_of_products(triangle, reweighted.problem, task.problem)
        triangle = Triangle(DenseFactor(triangle.lower @ np.linalg.cholesky(change)), triangle.kept)
        return triangle, np.hypot.reduce(triangle.inverse(), axis=1, initial=0.0)
    plain = task.factored().solution(task.response)
    assert plain.triangle is not None and plain.unit_errors is not None
    return plain.triangle, plain.unit_errors


def _weight_notes(count: float, n: float, furthest: Top) -> list[str]:
    if not count:
        return []
    rows = [
        f"{row} (weight {number(1 / size, 2)})" for row, size in zip(furthest.frame["row"], furthest.scores)
    ]
    return [
        f"Huber's loss weighed down {counted(count, 'row')} ({count / n:.0%}), "
        f"most of all data row {listed(rows)}."
    ]
