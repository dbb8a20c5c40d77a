"""θ and γ by maximum likelihood, as in `nlme::gls`. Beside priors that the evidence chooses, γ is REML's."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ordinate.design.rows.duplicates import Duplicates
from ordinate.estimators.base import Estimate, Estimator, Task
from ordinate.estimators.noise.errors import with_noise_errors
from ordinate.estimators.noise.outcome import Outcome
from ordinate.estimators.noise.rows import JointPoint
from ordinate.estimators.noise.start import even_noise
from ordinate.estimators.noise.steps import Steps, collapse
from ordinate.estimators.reweighted.base import Reweighted
from ordinate.estimators.reweighted.loop import Reweighting, linear_of, reweighting
from ordinate.estimators.reweighted.settling import WorkingPass
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.varying import VaryingLikelihood, VaryingMixedLikelihood
from ordinate.fitted.robust import Sandwich
from ordinate.notes import Note
from ordinate.scan.partitions import Shuffled
from ordinate.scan.plans import Plan, together
from ordinate.solvers.solution import Solution

# The length of the last step, in σ. Passes over few rows are cheap, so those go on for longer.
_SETTLED, _SETTLED_FOR_EACH_ROW, _ROUGHLY_SETTLED = (1e-10, 1e-8), 1e-13, 1e-2
_SETTLED_WITH_PRIORS = 1e-6  # each step searches for their variances, and finds them no more finely
_MOST_PASSES = 200


@dataclass(frozen=True, kw_only=True)
class NoiseRegression(Reweighted):
    takes = frozenset({"robust errors", "bounds", "absorbed", "by", "pooled"})
    typed_as = VaryingLikelihood.typed_as

    def folds(self, seed: int, duplicates: Duplicates | None) -> Shuffled | None:
        return self.squares.folds(seed, duplicates)

    def estimate(self, task: Task) -> Plan[Estimate]:
        steps, choice, progress = yield from self._settled(replace(task, is_step=True))
        working = replace(progress.task, is_step=False, log_weights=task.log_weights)
        solution = yield from self.squares.as_chosen(progress.solution).solve(working)
        levels = working.levels.solved(solution, task.response)
        point, n = replace(steps.point, linear=linear_of(working, solution)), task.problem.n
        triangle = solution.triangle if levels.has_leverages else None
        outcome = Outcome(point, steps.solved(is_step=False), triangle, n, n - solution.df_model - levels.df)
        totals = yield partial(outcome.final_sums, task.sample)
        if totals.pinned:
            raise collapse(totals.pinned)
        noise = outcome.noise(steps.sums, totals)
        notes = (*choice.notes, *solution.notes, *outcome.notes(totals))
        if not progress.has_settled:
            advice = "Use fewer terms in the noise, or merge its rare levels."
            notes += (Note("unconverged", f"The noise did not converge in {_MOST_PASSES} passes. {advice}"),)
        solution = replace(
            solution,
            converged=progress.has_settled and solution.converged,
            digits=None,
            loo_rmse=choice.loo_rmse,
            path=choice.path,
            notes=tuple(dict.fromkeys(notes)),
        )
        even = yield from self.squares.as_chosen(choice).solve(replace(task, is_step=True))
        total = task.levels.solved(even, task.response).total_norm if levels.are_free else even.total_norm
        kind = VaryingMixedLikelihood if self.squares.likelihood.has_random_effects else VaryingLikelihood
        likelihood = kind(
            r_squared=1 - totals.squares * (noise.unit / total) ** 2,
            within_r_squared=1 - totals.squares * (noise.unit / even.total_norm) ** 2,
            noise_df=float(outcome.gamma.df_model),
            sigmas=(math.exp(steps.sums.calmest[0]), math.exp(steps.sums.wildest)),
            iterations=progress.passes,
        )
        assert working.moments is not None and task.moments is not None
        moments = replace(working.moments, log_weights=task.moments.log_weights)
        return Estimate(solution, likelihood, levels, moments, noise)

    def _settled(self, task: Task) -> Plan[tuple[Steps, Solution, Reweighting]]:
        """Also the solution that last chose the penalty."""
        choice = yield from self.squares.solve(task)
        noise, survey = yield from even_noise(task, choice.residual_norm / task.problem.n**0.5)
        is_restricted = bool(choice.shrinkage) and task.levels.has_leverages
        start = JointPoint(linear_of(task, choice), noise, choice.triangle if is_restricted else None)
        steps, progress = Steps(task, start, survey), Reweighting(choice, task)
        # The noisy rows ruled that first choice, so it is made again under the weights.
        if self.tuned or self.weighs_evidence(task.layout.design):
            steps.restart(_ROUGHLY_SETTLED)
            progress = yield from reweighting(task, self._held(choice), steps, progress, _MOST_PASSES)
            choice = yield from self._chosen_under(steps.point, progress.task)
        has_priors = choice.shrinkage or noise.design.has_smooth
        goal = float(np.clip(_SETTLED_FOR_EACH_ROW * task.n_rows, *_SETTLED))
        steps.restart(_SETTLED_WITH_PRIORS if has_priors else goal)
        progress = yield from reweighting(task, self._held(choice), steps, progress, _MOST_PASSES)
        return steps, choice, progress

    def _chosen_under(self, point: JointPoint, working: Task) -> Plan[Solution]:
        """The penalty that the rows choose, weighted by the noise at this point."""
        own = WorkingPass.of(working, replace(point.linear, linearised=point.noise.working).working)
        folds = self.folds(working.seed, own.sample.duplicates)
        parts = [moments for _, moments in (yield from own.in_folds(folds))] if folds else []
        task = replace(working, sample=own.sample, folds=parts, measure="weighted RMSE")
        return (yield from self.squares.solve(task))

    def _held(self, choice: Solution) -> Estimator:
        """Tests need the priors of REML under the final weights. Predictions do with those of the choice."""
        return self.squares.as_tuned(choice) if self.offers.free_tests else self.squares.as_chosen(choice)

    def with_errors(self, fit: Fit, task: Task, sandwich: Sandwich | None) -> Plan[tuple[Fit, list[str]]]:
        plans: list[Plan[Any]] = [
            super().with_errors(fit, task, sandwich),
            with_noise_errors(fit, task.sample, sandwich),
        ]
        (fit, notes), noise = yield from together(plans)
        return replace(fit, noise=noise), notes
