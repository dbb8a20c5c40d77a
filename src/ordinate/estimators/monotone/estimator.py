"""Any estimator that has normal equations, with its optimum moved to the nearest one that is monotone.

The priors, the degrees of freedom and the covariance stay those of the free fit. A covariance that took the
active constraints as known would claim that a flat stretch is exactly flat, and its intervals would miss.
"""

import math
from collections import Counter
from dataclasses import dataclass, replace

from ordinate.estimators.base import Estimator, Task, Wrapper
from ordinate.estimators.monotone.projection import Projection, projected
from ordinate.estimators.monotone.slopes import slopes_of
from ordinate.fitted.fit import Fit
from ordinate.fitted.levels.pooled import PooledLevels
from ordinate.fitted.offers import Offers
from ordinate.kernels.pair import Pair
from ordinate.notes import Note
from ordinate.options import SIGNS, Directions
from ordinate.scan.plans import Plan
from ordinate.solvers.solution import Solution
from ordinate.text import listed, quoted


@dataclass(frozen=True, kw_only=True)
class MonotoneRegression(Wrapper):
    free: Estimator

    takes = frozenset({"robust errors", "absorbed", "by", "pooled"})

    @property
    def inner(self) -> Estimator:
        """A search for the strength sets this one's penalty."""
        return replace(self.free, penalty=self.penalty)

    @property
    def offers(self) -> Offers:
        return replace(self.free.offers, tests=False, free_tests=False, path=None)

    def as_tuned(self, solution: Solution) -> Estimator:
        return kept_monotone(self.inner.as_tuned(solution), self.monotone)

    def as_chosen(self, solution: Solution) -> Estimator:
        return kept_monotone(self.inner.as_chosen(solution), self.monotone)

    def solve(self, task: Task) -> Plan[Solution]:
        solution = yield from self.inner.solve(task)
        assert solution.triangle is not None
        slopes = list(slopes_of(task.layout, self.monotone))
        found = projected(solution.estimates.hi, solution.triangle, slopes)
        return solution if found is None else _moved(task, solution, found)

    def notes(self, fit: Fit) -> list[str]:
        ways = ([column for column, own in self.monotone.items() if own == way] for way in SIGNS)
        kept = [f"{way} in {listed(columns, 40)}" for way, columns in zip(SIGNS, ways) if columns]
        notes = [
            f"The prediction is kept {', and '.join(kept)}, whatever the other columns are. There are no "
            "p-values, and the errors and intervals take no credit for the constraint."
        ]
        for column, count in Counter(slope.column for slope in slopes_of(fit.layout, self.monotone)).items():
            if count > 1:
                notes.append(
                    f"The terms use {count} functions of {quoted(column)}, and each is kept "
                    f"{self.monotone[column]} by itself. One smooth would leave the curve more freedom."
                )
        if fit.solution.loo_rmse is not None:
            notes.append(Note("priors", "The leave-one-out error is that of the fit without the constraint."))
        return [*notes, *self.free.notes(fit)]


def kept_monotone(free: Estimator, monotone: Directions) -> Estimator:
    if not monotone:
        return free
    shared = {"penalty": free.penalty, "likelihood": free.likelihood, "smooths_only": free.smooths_only}
    return MonotoneRegression(free=free, monotone=monotone, **shared)  # type: ignore[arg-type]


def _moved(task: Task, free: Solution, found: Projection) -> Solution:
    """With the residuals of the new θ, so that σ grows where the rows disagree with the constraint."""
    estimates, noise = Pair.of(found.theta), free.noise
    norm = task.problem.misfit(estimates)[0]
    if isinstance(levels := task.levels.under(free.shrinkage), PooledLevels):
        norm = math.sqrt(max(norm * norm - levels.explained_squares(estimates, task.response), 0))
    return replace(
        free,
        estimates=estimates,
        residual_norm=norm,
        explained_norm=None,
        digits=None,
        log_evidence=None,
        noise=noise and (math.hypot(noise[0], found.distance / math.sqrt(noise[1])), noise[1]),
    )
