"""Random effects, and any smooths beside them, by REML from the moments."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from ordinate.design.design import Design
from ordinate.design.priors import priors_of
from ordinate.estimators.base import Estimate, Estimator, Task
from ordinate.estimators.mixed.criterion import Point
from ordinate.estimators.mixed.equations import MixedEquations
from ordinate.estimators.mixed.newton import is_capped, minimum
from ordinate.estimators.mixed.notes import NO_NOISE_LEFT, UNCONVERGED, mixed_notes
from ordinate.estimators.priors.doubt import doubt
from ordinate.estimators.priors.equations import Equations
from ordinate.estimators.priors.shrunk import Shrunk, spread_of
from ordinate.estimators.priors.tied_lines import with_tied_lines
from ordinate.fitted.fit import Fit
from ordinate.fitted.levels.pooled import PooledLevels
from ordinate.fitted.likelihoods.base import Likelihood
from ordinate.fitted.likelihoods.gaussian import MixedLikelihood
from ordinate.fitted.offers import Offers
from ordinate.scan.plans import Plan
from ordinate.scan.threads import blas_threads
from ordinate.solvers.solution import ChosenPriors, Covariance, Solution


@dataclass(frozen=True, kw_only=True)
class MixedModel(Estimator):
    likelihood: Likelihood = field(default_factory=MixedLikelihood)
    smooths_only: bool = True
    shrinks_trends: bool = False  # as its design does
    chosen: ChosenPriors | None = None

    takes = frozenset({"robust errors", "absorbed", "by", "pooled", "bounds", "descent"})

    @property
    def offers(self) -> Offers:
        return Offers(shrinks=True, free_tests=True, robust_errors=True)

    def weighs_evidence(self, design: Design) -> bool:
        """Without smooths it is lme4's model, which counts every row."""
        return design.has_smooth

    def as_chosen(self, solution: Solution) -> Estimator:
        return replace(self, chosen=solution.chosen)

    def notes(self, fit: Fit) -> list[str]:
        return mixed_notes(fit)

    def solve(self, task: Task) -> Plan[Solution]:
        yield from ()
        return self._solved(task)[0]

    def estimate(self, task: Task) -> Plan[Estimate]:
        """The levels keep the solver's factor, which their tests would otherwise make again."""
        yield from ()
        solution, point = self._solved(task)
        levels = task.levels.under(solution.shrinkage)
        if not isinstance(levels, PooledLevels):
            return Estimate(solution, self.likelihood, levels.solved(solution, task.response))
        levels = replace(levels, known_factor=point.factor)
        return Estimate(solution, self.likelihood, levels.at(solution.estimates, task.response))

    def _solved(self, task: Task) -> tuple[Solution, Point]:
        mixed, notes = self._equations(task), []
        if self.chosen:
            point = mixed.at(self.chosen.covariances, self.chosen.variances)
            converged = self.chosen.have_converged
        else:
            with blas_threads(1):  # idle threads would spin through all the sparse products
                point, converged = minimum(mixed.start())
            notes += [NO_NOISE_LEFT] if is_capped(point.blocks) else []
        evidence, variances = mixed.without_levels(point), point.prior_variances
        fit = Shrunk(evidence.equations, evidence.priors, evidence.by_term(variances)[:-1], 0.0)
        log_weights = task.log_weights - task.levels.log_determinant - point.factor.log_determinant
        solution = fit.solution(log_weights, len(task.layout.design.formula.terms))
        solution = _with_levels(solution, point, evidence.equations.problem.weight)
        shrinkage, errors = solution.shrinkage, solution.unit_errors
        assert shrinkage and errors is not None
        if task.is_step:
            chosen = ChosenPriors(evidence.priors, variances, converged, shrinkage.covariances)
            solution = replace(solution, chosen=self.chosen or chosen)
        elif solution.noise and task.layout.smooth.any() and not self.shrinks_trends:
            shrinkage = replace(shrinkage, tests=fit.tests(task.layout.smooth))
            solution = replace(solution, doubt=doubt(evidence, variances, 1.0, task.layout))
            solution = replace(solution, shrinkage=shrinkage, unit_errors=solution.with_doubt(errors))
        notes += [] if converged else [UNCONVERGED]
        return replace(solution, converged=converged, ridge=1.0, notes=tuple(notes)), point

    def _equations(self, task: Task) -> MixedEquations:
        assert task.moments is not None
        layout = task.layout
        equations = Equations.of(
            task.levels.within(task.moments), layout.keys, task.response, layout.penalised, pools=False
        )
        if self.chosen:
            priors = self.chosen.priors
        else:
            columns = task.original.problem if task.original else equations.problem
            priors = priors_of(layout, columns.means(), columns.deviations())
            priors = with_tied_lines(priors, equations, layout)
        return MixedEquations.of(equations, priors, task.moments, layout, task.response, task.dispersion)


def _with_levels(solution: Solution, point: Point, weight: float) -> Solution:
    """From the solution of the equations that the levels were integrated out of."""
    assert solution.shrinkage is not None
    found, covariances, spreads = point.derivatives, [], []
    own = iter(i for i, direction in enumerate(found.directions) if direction.row == direction.column)
    for block in point.blocks:
        if block.grouping is not None:
            at = [next(own) for _ in block.variances]
            df = max(float(found.traces[at].sum()) / 2, 0.0)
            covariances.append(Covariance(block.grouping, block.axes, block.variances, block.rank, df))
            each = zip(block.variances, found.traces[at] / 2, found.information[at, at] / 4)
            spreads += [spread_of(None, *map(float, axis), weight=weight) for axis in each]
    shrinkage = replace(
        solution.shrinkage,
        level_df=sum(covariance.df for covariance in covariances),
        covariances=tuple(covariances),
        estimated_spreads=(*solution.shrinkage.estimated_spreads, *spreads),
    )
    squares = solution.residual_norm**2 - float(np.square(point.level_draws).sum())
    return replace(solution, shrinkage=shrinkage, residual_norm=math.sqrt(max(squares, 0)))
