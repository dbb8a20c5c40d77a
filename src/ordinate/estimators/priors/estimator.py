"""A prior for each term, with its strength chosen by the evidence: smooths, interactions, pooled levels."""

from dataclasses import dataclass, replace

import numpy as np

from ordinate.design.design import Design
from ordinate.design.layout import Layout
from ordinate.design.priors import priors_of
from ordinate.estimators.base import Estimator, Task
from ordinate.estimators.penalised.bounds import Box, bound_notes
from ordinate.estimators.penalised.data import MomentData
from ordinate.estimators.penalised.leave_one_out import ActiveSetFits, Press, left_out
from ordinate.estimators.penalised.ridge import error_notes
from ordinate.estimators.priors.doubt import doubt
from ordinate.estimators.priors.equations import Equations
from ordinate.estimators.priors.evidence import Evidence
from ordinate.estimators.priors.shrunk import Shrunk
from ordinate.estimators.priors.tied_lines import with_tied_lines
from ordinate.fitted.fit import Fit
from ordinate.fitted.levels.base import TOO_MANY_LEVELS
from ordinate.fitted.offers import Offers
from ordinate.moments.moments import Moments
from ordinate.notes import Note
from ordinate.scan.lottery import Stream
from ordinate.scan.partitions import Share
from ordinate.scan.plans import Plan
from ordinate.solvers.solution import ChosenPriors, Shrinkage, Solution, Trace
from ordinate.solvers.ties import Ties
from ordinate.text import number

_ROUNDS = 6
# On all the priors at once. None is below one: the priors have seen the rows that are left out, which
# flatters a looser fit.
_FACTORS = 10.0 ** np.linspace(4, 0, 41)
_LEFT_OUT_WORK = 5e9  # rows × columns², past which only some of the rows are left out
_LEAST_LEFT_OUT = 2_500


@dataclass(frozen=True, kw_only=True)
class PriorForEachTerm(Estimator):
    """With `smooths_only` this is plain REML. Otherwise all terms have priors, which are pulled together.

    Then leave-one-out error chooses one factor on them all.
    """

    factor: float | None = None
    shrinks_trends: bool = False  # as its design does, which leaves no term a test
    guides_descent: bool = False  # which, like bounds, cannot take a smooth whose line is tied to its bends

    chosen: ChosenPriors | None = None

    takes = frozenset({"robust errors", "absorbed", "by", "pooled", "bounds", "descent"})

    @property
    def tuned(self) -> tuple[str, ...]:
        return ("strength",) if self.factor is None else ()

    @property
    def offers(self) -> Offers:
        has_tests = self.smooths_only and not (self.shrinks_trends or self.bounds)
        return Offers(shrinks=True, free_tests=has_tests, robust_errors=not self.bounds)

    def weighs_evidence(self, design: Design) -> bool:
        return True

    def as_tuned(self, solution: Solution) -> Estimator:
        return replace(self, factor=solution.ridge or 1.0)

    def as_chosen(self, solution: Solution) -> Estimator:
        return replace(self, factor=solution.ridge or 1.0, chosen=solution.chosen)

    def notes(self, fit: Fit) -> list[str]:
        return [] if self.offers.free_tests else [*error_notes(fit), *bound_notes(fit, self.bounds)]

    def solve(self, task: Task) -> Plan[Solution]:
        evidence, chosen = self._choice(task)
        variances, converged = chosen.variances, chosen.have_converged
        *by_term, of_levels = evidence.by_term(variances)
        fit = Shrunk(evidence.equations, evidence.priors, by_term, float((1 / of_levels).sum()))
        factor, path, loo_rmse, notes = self.factor or 1.0, None, None, []
        if self.tuned and not task.levels.has_leverages:
            notes.append(
                f"The evidence alone chose the priors. No rows were left out, since {TOO_MANY_LEVELS}."
            )
        elif self.tuned and evidence.equations.spare_rows > 0:
            path, press, share = yield from _path(task, fit)
            # One mistyped row would otherwise have all the terms shrunk, for the sake of its own error.
            errors = press.squares if self.shrinks_trends else press.squares - press.worst
            # A few rows of many would only mislead, and tests need the strengths of REML.
            best = errors.argmin() if share == 1 and (self.shrinks_trends or not self.smooths_only) else -1
            factor, loo_rmse = float(_FACTORS[best]), float(press.rmse[best])
            notes.append(_choice_note(factor, f"{task.measure} is {number(loo_rmse)}", share))
        if factor != 1:
            fit = replace(fit, variances=[each / factor for each in by_term])
        if not converged:
            failure = "The strengths of the priors did not converge. Use fewer smooth or pooled terms."
            notes.append(Note("unconverged", failure))
        log_weights = task.log_weights - task.levels.log_determinant
        solution = fit.solution(log_weights, len(task.layout.design.formula.terms))
        if self.bounds:
            solution = self._within_bounds(task, solution)
            notes.append("Those strengths and that error are of the fit without bounds.")
        else:
            solution = replace(solution, converged=converged)
            if solution.noise and not (self.shrinks_trends or task.is_step):
                solution = replace(solution, doubt=doubt(evidence, variances, factor, task.layout))
                solution = self._with_inference(task, solution, fit)
        solution = replace(solution, chosen=chosen if task.is_step else None)
        return replace(solution, path=path, ridge=factor, loo_rmse=loo_rmse, notes=(*notes, *solution.notes))

    def _choice(self, task: Task) -> tuple[Evidence, ChosenPriors]:
        assert task.moments is not None
        equations = _equations(task.moments, task.layout, task.response)
        noise = task.dispersion, task.layout.design.weighting.design_effect
        if self.chosen:
            return Evidence.of(equations, self.chosen.priors, *noise), self.chosen
        columns = task.original.problem if task.original else equations.problem
        priors = priors_of(task.layout, columns.means(), columns.deviations())
        if self.offers.free_tests and not (self.bounds or self.guides_descent):
            priors = with_tied_lines(priors, equations, task.layout)
        evidence = Evidence.of(equations, priors, *noise)
        if not self.smooths_only:
            return evidence, ChosenPriors(priors, evidence.pulled(evidence.start(), _ROUNDS), True)
        variances, converged = evidence.settled()
        return evidence, ChosenPriors(priors, variances, converged)

    def _with_inference(self, task: Task, solution: Solution, fit: Shrunk) -> Solution:
        """With the doubt about the strengths in its errors, and what the tests beside smooths need."""
        assert solution.unit_errors is not None and solution.shrinkage and solution.noise
        shrinkage, (sigma, df) = solution.shrinkage, solution.noise
        if self.smooths_only and task.layout.smooth.any():
            shrinkage = replace(shrinkage, tests=fit.tests(task.layout.smooth))
            df = max(task.problem.n - task.levels.rank - solution.df_model, 1.0)
        errors = solution.with_doubt(solution.unit_errors)
        return replace(solution, unit_errors=errors, shrinkage=shrinkage, noise=(sigma, df))

    def _within_bounds(self, task: Task, free: Solution) -> Solution:
        scales, ties = Ties.of_roots(free.prior_roots, len(task.layout.keys))
        box = Box.of(replace(MomentData.of(task), ties=ties), task.layout, self.bounds, scales)
        return replace(box.solution(0.0, 1.0), log_evidence=free.log_evidence, shrinkage=free.shrinkage)


def evidence_of(
    moments: Moments,
    layout: Layout,
    response: int,
    dispersion: float | None = None,
    design_effect: float = 1.0,
) -> Evidence:
    equations = _equations(moments, layout, response)
    priors = priors_of(layout, equations.problem.means(), equations.problem.deviations())
    return Evidence.of(equations, priors, dispersion, design_effect)


def _equations(moments: Moments, layout: Layout, response: int) -> Equations:
    return Equations.of(moments, layout.keys, response, layout.penalised, bool(layout.design.formula.pooled))


def _path(task: Task, fit: Shrunk) -> Plan[tuple[Trace | None, Press, float]]:
    """Also the share of the rows that were left out. Beside bumps, a path that chooses nothing is slow."""
    rows = max(_LEAST_LEFT_OUT, _LEFT_OUT_WORK / max(len(task.layout.keys), 1) ** 2)
    if (share := min(rows / task.n_rows, 1.0)) < 1:
        some = Share(share, Stream.PATH_THINNING.seeded(task.seed), task.sample.duplicates)
        task = replace(task, sample=task.sample.among(some, [0]))
    is_whole = share == 1 or not task.layout.design.joints
    spectrum, factors = (fit.spectrum(), _FACTORS) if is_whole else (fit.as_it_is(), _FACTORS[-1:])
    fits = [ActiveSetFits(spectrum)]
    of_levels = Shrinkage(np.empty(0), np.empty(0), fit.pooling)
    press = yield from left_out(task, factors, spectrum.estimates(factors), fits, of_levels)
    return fit.path(spectrum, factors, loo_rmse=press.rmse) if is_whole else None, press, share


def _choice_note(factor: float, error: str, share: float) -> str:
    note = "The evidence chose the strength of each term's prior."
    if factor != 1:
        note += f" All were then multiplied by {number(factor, 3)}, which predicts left-out rows better."
    rows = "" if share == 1 else f", on a seeded {number(100 * share, 2)}% of the rows"
    return Note("priors", f"{note} The leave-one-out {error}{rows}.")
