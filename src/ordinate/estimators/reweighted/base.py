"""What the estimators that reweight have in common."""

from dataclasses import dataclass, replace

from ordinate.design.design import Design
from ordinate.estimators.base import Estimator
from ordinate.fitted.fit import Fit
from ordinate.fitted.offers import Offers
from ordinate.solvers.solution import Solution


@dataclass(frozen=True, kw_only=True)
class Reweighted(Estimator):
    squares: Estimator  # what is solved under each set of weights

    goes_wide = "never"

    @property
    def steps(self) -> tuple[Estimator, ...]:
        return (self, *self.squares.steps)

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
