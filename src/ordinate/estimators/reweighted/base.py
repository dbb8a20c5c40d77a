"""What the estimators that reweight have in common."""

from dataclasses import dataclass, replace

from ordinate.estimators.base import Estimator, Wrapper
from ordinate.fitted.offers import Offers
from ordinate.solvers.solution import Solution


@dataclass(frozen=True, kw_only=True)
class Reweighted(Wrapper):
    squares: Estimator  # what is solved under each set of weights

    @property
    def inner(self) -> Estimator:
        return self.squares

    @property
    def offers(self) -> Offers:
        return replace(self.squares.offers, path=None)

    def as_tuned(self, solution: Solution) -> Estimator:
        return replace(self, squares=self.squares.as_tuned(solution))
