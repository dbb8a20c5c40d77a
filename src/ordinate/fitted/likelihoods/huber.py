"""Huber's loss: a Gaussian middle with Laplace tails."""

from dataclasses import dataclass

import numpy as np

from ordinate.fitted.likelihoods.base import Facts
from ordinate.fitted.likelihoods.resistant import ResistantLikelihood
from ordinate.fitted.linear import Residuals
from ordinate.fitted.statistics import Statistics
from ordinate.kernels.pair import Floats
from ordinate.text import number


@dataclass(frozen=True, kw_only=True)
class HuberLikelihood(ResistantLikelihood):
    kind = "Huber"
    typed_as = "--huber", "loss=Huber()"
    method = "Huber regression"
    adjective = "Huber's"
    measure = "Huber-weighted RMSE"

    alpha: float | None = None  # the penalty of scikit-learn's objective, which has the scale in it too

    def weights(self, rows: Residuals) -> Floats:
        return np.asarray(self.limit / np.maximum(rows.sizes, self.limit))

    def curvatures(self, rows: Residuals) -> Floats:
        return (rows.sizes <= self.limit).astype(np.float64)

    def headline(self, statistics: Statistics, errors: str | None) -> Facts:
        found = super().headline(statistics, errors)
        if self.alpha is not None:
            found["Scale"] = f"{number(self.scale)}, estimated with the coefficients"
        return found

    def details(self) -> dict[str, float]:
        return super().details() | ({} if self.alpha is None else {"alpha": self.alpha})
