"""Fits a generalised linear model by reweighting.

Priors are chosen on the working rows and then held while θ settles, in turns. That is Gu's performance
iteration, and with pooled levels it is Breslow and Clayton's penalised quasi-likelihood.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from ordinate.design.encoding import AnyBatch
from ordinate.design.rows.sample import SampleRows
from ordinate.errors import DataError
from ordinate.estimators.base import Estimate, Task
from ordinate.estimators.reweighted.base import Reweighted
from ordinate.estimators.reweighted.deviance import Deviances, deviances_of, null_intercept
from ordinate.estimators.reweighted.loop import Reweighting, linear_of
from ordinate.estimators.reweighted.newton import Point
from ordinate.estimators.reweighted.separation import (
    NoFiniteFit,
    Separation,
    check_levels,
    level_tallies,
)
from ordinate.estimators.reweighted.settling import (
    ROUGHLY_SETTLED,
    SETTLED,
    Position,
    Working,
    WorkingPass,
    working_task,
)
from ordinate.estimators.reweighted.tuning import StrengthSearch
from ordinate.estimators.reweighted.warm_start import guided, thin_sample
from ordinate.fitted.fit import Fit
from ordinate.fitted.levels.base import Levels
from ordinate.fitted.likelihoods.family import Family, family_of
from ordinate.fitted.linear import LinearPredictor
from ordinate.fitted.robust import Sandwich
from ordinate.kernels.pair import Floats
from ordinate.moments.moments import Moments
from ordinate.notes import Note
from ordinate.options import Lasso, Ridge
from ordinate.scan.plans import Plan, on_batch
from ordinate.solvers.solution import Solution
from ordinate.text import as_typed, number, quoted

# How often priors may be chosen, and the Σw·Δη²/σ² for each degree of freedom that ends it sooner.
_FOR_TESTS, _FOR_PREDICTION = (40, 1e-7), (4, 0.05)
_FEW_FOR_A_LEVEL = 20
_OVERDISPERSED = 1.5


@dataclass(frozen=True, kw_only=True)
class FamilyRegression(Reweighted):
    likelihood: Family
    estimates_dispersion: bool = False  # in classical errors, where R's `glm` would take it to be one

    takes = frozenset({"robust errors", "bounds", "absorbed", "by", "pooled"})
    robust_advice: ClassVar[str] = "Use"

    def estimate(self, task: Task) -> Plan[Estimate]:
        family = replace(self.likelihood, is_mixed=self.squares.likelihood.has_random_effects)
        task = replace(task, dispersion=family.known_dispersion, measure=family.measure, is_step=True)
        position = yield from self._fitted(task)
        choice, point, progress = position.choice, position.point, position.progress
        working = progress.task
        if not family.is_canonical:  # the errors are those of the expected information
            working = yield from working_task(task, point)
        solution = yield from self.squares.as_chosen(choice).solve(replace(working, is_step=False))
        levels = working.levels.solved(solution, task.response)
        linear = replace(point.linear, estimates=solution.estimates, levels=levels)
        family, sums = yield from self._measured(family, linear, task, solution)
        df = task.problem.n - solution.df_model - levels.df
        family = sums.recorded_in(family, task.layout.design, df)
        notes = tuple(dict.fromkeys((*choice.notes, *solution.notes)))
        if not progress.has_settled:
            advice = "Centre and scale the columns, or use fewer terms."
            notes += (Note("unconverged", f"The {family.method} did not converge. {advice}"),)
        solution = replace(
            solution,
            residual_norm=math.sqrt(sums.pearson),
            noise=_noise(family, solution, df),
            converged=progress.has_settled and solution.converged,
            digits=None,
            log_evidence=None,
            notes=notes,
        )
        moments = working.moments
        assert moments is not None
        typical = np.log(working.problem.weight / moments.counts)  # a few tiny weights would rule their logs
        moments = replace(moments, log_weights=moments.counts * typical)
        family = replace(family, mean_information=working.problem.weight / task.problem.weight)
        return Estimate(solution, replace(family, iterations=progress.passes), levels, moments)

    def _measured(
        self, family: Family, linear: LinearPredictor, task: Task, solution: Solution
    ) -> Plan[tuple[Family, Deviances]]:
        sums = yield from deviances_of(family, linear, task.sample, (yield from null_intercept(family, task)))
        assert sums is not None
        return family, sums

    def _fitted(self, task: Task, goal: float = SETTLED) -> Plan[Position]:
        working, squares, search = (yield from self._first(task)), self.squares, None
        if self.tuned and isinstance(squares.penalty, Ridge | Lasso):
            search = StrengthSearch(task, squares, squares.penalty)
        choice = yield from (search.strongest(working) if search else squares).solve(working)
        point = Point(self.likelihood, linear_of(working, choice))
        position = Position(choice, point, Reweighting(choice, working, 1))
        if search:
            position = yield from search.best(position, working)
        elif choice.shrinkage:
            position = yield from self._with_priors_chosen(task, position)
        return (yield from position.settled(task, squares, goal))

    def _with_priors_chosen(self, task: Task, position: Position) -> Plan[Position]:
        squares, has_tests = self.squares, self.offers.free_tests
        most, little = _FOR_TESTS if has_tests else _FOR_PREDICTION
        for done in range(most - 1):
            choice = position.choice
            squares = squares.as_tuned(choice) if has_tests else squares  # REML leaves no rows out
            position = yield from position.settled(task, squares, SETTLED if has_tests else ROUGHLY_SETTLED)
            noise = task.dispersion or (choice.residual_norm**2 / task.problem.n)
            if done and position.first_move <= little * noise * choice.df_model:
                break
            working = yield from working_task(task, position.point)
            position = position.choosing((yield from squares.solve(working)), working)
        return position

    def _first(self, task: Task) -> Plan[Task]:
        """The working rows at a sample's fit, or else at means halfway from each response to their mean."""
        family, (low, high) = self.likelihood, self.likelihood.ends
        centre = task.mean if low < task.mean < high else low + 0.5  # the pass will say what is wrong
        working = yield from self._warm_start(task)
        start = WorkingPass.of(task, working or partial(_halfway, family, task.response, centre))
        moments, tallies = yield partial(_started, family, task.levels, start)
        if task.mean in family.ends:
            response = quoted(task.layout.design.formula.responses[0].label)
            raise NoFiniteFit(
                f"{response} is {task.mean:g} in every row used, so there is nothing to explain."
            )
        if tallies is not None and not task.earlier:  # which may have the rows that a level lacks here
            yield from check_levels(task, tallies)
        return start.posing(task, moments)

    def _warm_start(self, task: Task) -> Plan[Working | None]:
        """None unless the sample has a fit with the same columns. The next pass tells of any fault."""
        if self.tuned or self.squares.weighs_evidence(task.layout.design) or task.layout.design.has_pooled:
            return None
        if not (found := (yield from thin_sample(task))):
            return None
        thin, batch = found
        try:
            position = on_batch(self._fitted(thin, ROUGHLY_SETTLED), batch)
        except (DataError, Separation):
            return None
        if (position.progress.solution.aliased > task.factored().solution(task.response).aliased).any():
            return None
        return guided(self.likelihood, position.point.linear, batch)

    def with_errors(self, fit: Fit, task: Task, sandwich: Sandwich | None) -> Plan[tuple[Fit, list[str]]]:
        if sandwich is None and (self.likelihood.known_dispersion or not self.estimates_dispersion):
            fit = with_classical_errors(fit)
        return (yield from super().with_errors(fit, task, sandwich))

    def notes(self, fit: Fit) -> list[str]:
        family = family_of(fit.likelihood)
        notes, is_binary = self.squares.notes(fit), family.known_dispersion is not None
        if family.is_mixed:
            caution = " With few rows to a level, that shrinks the spread and the coefficients somewhat."
            notes.append(f"The fit is by penalised quasi-likelihood (PQL).{caution * is_binary}")
        elif is_binary and fit.levels.are_free and fit.training.n < _FEW_FOR_A_LEVEL * fit.levels.rank:
            each = fit.n / fit.levels.rank
            notes.append(
                f"With about {number(each, 2)} rows to an absorbed level, logistic coefficients come out too "
                f"large, by very roughly {1 / max(each - 1, 1):.0%}. Least squares has no such bias."
            )
        if family.has_known_variance and _is_overdispersed(family, fit.df_resid):
            notes.append(
                f"The rows vary {number(family.dispersion, 3)} times as much as the family allows, so these "
                f"errors are too small. {self.robust_advice} {as_typed('--se HC1', 'se=' + repr('HC1'))}."
            )
        if (
            self.estimates_dispersion
            and fit.error_kind == "classical"
            and not (is_binary or family.has_dispersion)
        ):
            notes.append("The errors allow for the estimated dispersion, as those of R's quasipoisson do.")
        return notes


def with_classical_errors(fit: Fit) -> Fit:
    """Those of R's `glm`, at the family's own variance. But a target, or the evidence, measures σ."""
    family = family_of(fit.likelihood)
    is_measured = fit.solution.shrinkage or fit.design.target
    if family.has_dispersion or (is_measured and not family.known_dispersion):
        return fit
    solution = replace(fit.solution, noise=(1.0, max(fit.df_resid, 1.0)))
    return replace(fit, solution=solution, likelihood=replace(family, takes_dispersion_as_one=True))


def _noise(family: Family, solution: Solution, df: float) -> tuple[float, float] | None:
    if family.known_dispersion:
        return family.known_dispersion**0.5, max(df, 1.0)
    return solution.noise


def _is_overdispersed(family: Family, df: float) -> bool:
    return (family.dispersion or 0) > max(_OVERDISPERSED, 1 + 4 * math.sqrt(2 / max(df, 1)))


def _halfway(family: Family, response: int, centre: float, rows: SampleRows) -> SampleRows:
    return family.working(rows, response, family.linear((family.checked(rows, response) + centre) / 2))


def _started(
    family: Family, levels: Levels, own: WorkingPass, batch: AnyBatch
) -> tuple[Moments, Floats | None] | None:
    if (rows := own.rows(batch)) is None:
        return None
    return rows.moments(), level_tallies(family, levels, rows, rows.index) if levels.are_free else None
