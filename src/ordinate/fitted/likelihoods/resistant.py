"""What the losses that weigh wild rows down have in common: they are M-estimators with a robust scale."""

from dataclasses import dataclass
from typing import ClassVar

from ordinate.fitted.likelihoods.base import Facts, Likelihood
from ordinate.fitted.linear import Residuals
from ordinate.fitted.statistics import Statistics
from ordinate.kernels.pair import Floats
from ordinate.text import number


@dataclass(frozen=True, kw_only=True)
class ResistantLikelihood(Likelihood):
    """A convex loss ρ of a row's size √w·|r|, which is squared well within `limit` and absolute far beyond.

    It gives `weights` and `curvatures`, and `estimators/reweighted/resistant` does the rest.
    """

    threshold: float  # in scales
    scale: float = 0.0  # the median size, over that of a standard normal
    iterations: int = 0

    option = "loss"
    adjective: ClassVar[str]  # as in "Huber's loss"

    @property
    def own_errors(self) -> str:
        return self.adjective

    @property
    def limit(self) -> float:
        return self.threshold * self.scale

    def weights(self, rows: Residuals) -> Floats:
        """ρ′(size) / size, by which reweighting multiplies each row's own weight."""
        raise NotImplementedError

    def curvatures(self, rows: Residuals) -> Floats:
        """ρ″(size), which the standard errors need."""
        raise NotImplementedError

    def scores(self, rows: Residuals, sigma: float) -> Floats:
        return rows.residuals * self.weights(rows) / sigma

    def statistics(self, gaussian: Statistics) -> Statistics:
        return Statistics(gaussian.n, gaussian.df_resid, sigma=self.scale)

    def headline(self, statistics: Statistics, errors: str | None) -> Facts:
        found = {
            "Loss": f"{self.adjective}, which is absolute beyond {self.threshold:g} scales",
            "Scale": f"{number(self.scale)}, from the median absolute residual",
        }
        return found | ({"Std. errors": f"{self.adjective}, for noise of even spread"} if errors else {})

    def details(self) -> dict[str, float]:
        return {"scale": self.scale, "iterations": self.iterations}
