"""The precisions of the noise and of the slopes that maximise the evidence, for `BayesianRidge`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ordinate.errors import DataError
from ordinate.kernels.pair import Floats
from ordinate.solvers.problem import Problem
from ordinate.solvers.reduced import Reduced
from ordinate.solvers.spectrum import Spectrum


@dataclass(frozen=True)
class GammaPrior:
    """A prior on a precision, and where the search for that precision starts."""

    shape: float
    rate: float
    start: float | None


@dataclass(frozen=True, eq=False)
class Precisions:
    """Point estimates of 1/σ² and of the slopes' prior precision, and the slopes' posterior given both."""

    noise: float
    prior: float
    rounds: int
    converged: bool
    scores: Floats  # the log evidence with the priors' terms, before each round and after the last
    centre: Floats
    root: Floats  # the covariance is root·rootᵀ

    @property
    def covariance(self) -> Floats:
        return self.root @ self.root.T

    def deviations(self, rows: Any) -> Floats:
        """Of a new response at each row, dense or sparse. A slice at a time, since the product is dense."""
        shift = self.centre @ self.root
        slices = (rows[start : start + 1024] @ self.root - shift for start in range(0, rows.shape[0], 1024))
        return np.concatenate([np.sqrt((part**2).sum(axis=1) + 1 / self.noise) for part in slices])


def learned_precisions(
    problem: Problem, noise: GammaPrior, prior: GammaPrior, tol: float, most: int
) -> Precisions:
    """MacKay's updates: with γ well-determined slopes, λ ← γ / ‖θ‖² and α ← (Σw − γ) / Σw·r².

    Unlike `best_strength`, this gives the two precisions independent priors and counts weights as rows.
    """
    slopes, tiny = np.arange(problem.size) >= problem.intercept, float(np.finfo(float).eps)
    spectrum, weight = Spectrum.of(Reduced.of(problem, slopes.astype(np.float64))), problem.weight
    alpha, lam = noise.start or 1 / (problem.spreads()[0, -1] ** 2 / weight + tiny), prior.start or 1.0
    rounds, converged, last, scores = 0, False, None, []

    def score(alpha: float, lam: float) -> float:
        priors = prior.shape * np.log(lam) - prior.rate * lam
        priors = priors + noise.shape * np.log(alpha) - noise.rate * alpha
        misfit = alpha * spectrum.penalised_errors(np.array([lam / alpha]))[0]
        volume = spectrum.log_volumes(np.array([lam / alpha]))[0]
        return float(priors + (weight * np.log(alpha / (2 * np.pi)) - misfit - volume) / 2)

    while rounds < most and not converged:
        scores.append(score(alpha, lam))
        strength = np.array([lam / alpha])
        theta, error = spectrum.coefficients(strength)[0], spectrum.squared_errors(strength)[0]
        determined = spectrum.degrees_of_freedom(strength)[0] - spectrum.reduced.free_rank
        above = np.array([determined + 2 * prior.shape, weight - determined + 2 * noise.shape])
        below = np.array([theta @ theta + 2 * prior.rate, error + 2 * noise.rate])
        if min(*above, *below) <= 0:
            raise DataError(
                "These rows do not settle the precisions. Give their priors positive shapes and rates, "
                "and use weights that add up to more than the number of columns."
            )
        lam, alpha = above / below
        rounds, converged, last = rounds + 1, last is not None and np.abs(last - theta).sum() < tol, theta
    # The directions that the rows say nothing about keep the prior's variance.
    known = len(spectrum.values)
    basis = np.linalg.qr(spectrum.directions.T, mode="complete")[0]
    root = basis / np.sqrt(alpha * np.pad(spectrum.values, (0, len(basis) - known)) ** 2 + lam)
    centre = problem.means()[: problem.size][slopes] if problem.intercept else np.zeros(problem.size)
    scores.append(score(alpha, lam))
    return Precisions(float(alpha), float(lam), rounds, bool(converged), np.array(scores), centre, root)
