"""The conjugate posterior, with its prior's strength given or of greatest evidence."""

from dataclasses import dataclass, replace

from ordinate.design.design import Design
from ordinate.estimators.base import Estimator, Task
from ordinate.estimators.penalised.data import data_of, scales_and_notes
from ordinate.estimators.penalised.posterior import best_strength, posterior
from ordinate.estimators.penalised.ridge import error_notes
from ordinate.fitted.fit import Fit
from ordinate.fitted.offers import Offers
from ordinate.options import Bayes
from ordinate.scan.plans import Plan
from ordinate.solvers.level_ridges import ridges_of
from ordinate.solvers.solution import Solution
from ordinate.text import number


@dataclass(frozen=True, kw_only=True)
class Posterior(Estimator):
    penalty: Bayes

    takes = frozenset({"absorbed", "by"})
    typed_as = "--bayes", "penalty=Bayes()"
    offers = Offers(shrinks=True)

    def weighs_evidence(self, design: Design) -> bool:
        return self.penalty.strength == "auto"

    def as_tuned(self, solution: Solution) -> Estimator:
        return replace(self, penalty=replace(self.penalty, strength=solution.ridge))

    def notes(self, fit: Fit) -> list[str]:
        return error_notes(fit)

    def solve(self, task: Task) -> Plan[Solution]:
        data = yield from data_of(task, may_stay_sparse=False)
        scales, notes = scales_and_notes(task.layout, data, self.penalty.standardize)
        ridges, strength = ridges_of(data.reduced(scales)), self.penalty.strength
        if strength == "auto":
            strength, edge = best_strength(ridges, self.penalty)
            notes += (f"The prior's strength, {number(strength)}, is the one of greatest evidence.", *edge)
        mode = replace(data.ridge(scales, strength, ridges), notes=notes)
        return posterior(mode, ridges, self.penalty, task.log_weights - task.levels.log_determinant)
