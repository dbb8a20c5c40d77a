"""The pinball loss, which is the log-likelihood of an asymmetric Laplace distribution."""

from dataclasses import asdict, dataclass

import numpy as np

from ordinate.fitted.likelihoods.base import Facts, Likelihood
from ordinate.fitted.linear import Residuals
from ordinate.fitted.statistics import Statistics
from ordinate.kernels.pair import Floats
from ordinate.text import number


@dataclass(frozen=True, kw_only=True)
class QuantileLikelihood(Likelihood):
    kind = "Quantile"
    typed_as = "--quantile", "loss=Quantile()"
    option = "loss"
    metric = "pinball_loss"
    is_solved_by_squares = False

    q: float
    pinball_loss: float = 0.0  # its mean over the training rows
    share_below: float = 0.0
    share_on: float | None = None
    window_low: float | None = None  # the residuals between these two give the density at the fit
    window_high: float | None = None
    iterations: int = 0
    alpha: float | None = None  # the penalty of scikit-learn's objective

    @property
    def window(self) -> tuple[float, float]:
        return self.window_low or 0.0, self.window_high or 0.0

    def scores(self, rows: Residuals, sigma: float) -> Floats:
        low, high = self.window
        is_below = rows.residuals < 1e-7 * (low - high)  # a row on the fit is not, whatever the rounding
        return np.where(is_below, self.q - 1, self.q)

    @property
    def quantile(self) -> float:
        return self.q

    def metrics(self, mae: float, mean_error: float, share_below: float) -> dict[str, float]:
        """The pinball loss of an error e is |e|/2 + (q − 1/2)·e."""
        return {"pinball_loss": mae / 2 + (self.q - 0.5) * mean_error, "share_below": share_below}

    def headline(self, statistics: Statistics, errors: str | None) -> Facts:
        return {
            "Quantile": f"{self.q:g}, with {self.share_below:.1%} of the rows below the fit",
            "Pinball loss": number(self.pinball_loss),
        }

    def details(self) -> dict[str, float]:
        return {name: value for name, value in asdict(self).items() if name != "q" and value is not None}
