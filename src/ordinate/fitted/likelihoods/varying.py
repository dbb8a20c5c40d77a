"""Gaussian noise whose spread a formula gives. `Fit.noise` has each row's σ."""

from dataclasses import dataclass, replace

from ordinate.fitted.likelihoods.gaussian import GaussianLikelihood, MixedLikelihood
from ordinate.fitted.statistics import Statistics
from ordinate.text import number


@dataclass(frozen=True, kw_only=True)
class VaryingLikelihood(GaussianLikelihood):
    """Rows weigh 1/σ², scaled to a geometric mean of one. The fit's own σ is then that of a typical row."""

    kind = "Varying"
    typed_as = "--noise", "noise="
    method = "generalised least squares"
    has_sufficient_moments = False

    r_squared: float = 0.0  # without those weights, which would let a few calm rows decide it
    within_r_squared: float = 0.0
    noise_df: float = 1.0
    sigmas: tuple[float, float] = (0.0, 0.0)  # the least and the greatest among the training rows
    iterations: int = 0

    def statistics(self, gaussian: Statistics) -> Statistics:
        found = super().statistics(gaussian)
        adjustment = (1 - found.adj_r_squared) / ((1 - found.r_squared) or 1.0)
        return replace(
            found,
            r_squared=self.r_squared,
            adj_r_squared=1 - (1 - self.r_squared) * adjustment,
            within_r_squared=self.within_r_squared,
            parameters=found.parameters + self.noise_df - 1,
        )

    def _noise(self, statistics: Statistics) -> str:
        least, greatest = map(number, self.sigmas)
        return f"from {least} to {greatest}, and typically {number(statistics.sigma)}"

    def details(self) -> dict[str, float]:
        return {"iterations": self.iterations}


@dataclass(frozen=True, kw_only=True)
class VaryingMixedLikelihood(VaryingLikelihood, MixedLikelihood):
    kind = "VaryingMixed"
    method = "REML"
