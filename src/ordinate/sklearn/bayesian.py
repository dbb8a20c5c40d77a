"""Ridge regression whose penalty and noise are those of greatest evidence."""

from typing import Any, Self

import numpy as np

from ordinate.options import Bayes, check_count, check_number
from ordinate.scan.plans import add
from ordinate.sklearn._fitting.partial_moments import AccumulatedMoments, penalised_task
from ordinate.sklearn._fitting.precisions import GammaPrior, learned_precisions
from ordinate.sklearn.base import Linear, by_target, warn_unfinished
from ordinate.training.request.request import Request


class BayesianRidge(Linear):
    """Learns the precision of the noise, `alpha_`, and that of the coefficients, `lambda_`.

    Args:
        max_iter: The most rounds of MacKay's updates.
        tol: Stop when the coefficients change by less than this in all.
        alpha_1: The shape of the gamma prior on `alpha_`.
        alpha_2: Its rate.
        lambda_1: The shape of the gamma prior on `lambda_`.
        lambda_2: Its rate.
        alpha_init: Where `alpha_` starts; by default, one over the variance of `y`.
        lambda_init: Where `lambda_` starts; by default, one.
        compute_score: Keep the log evidence of each round in `scores_`.
        fit_intercept: Whether to fit an intercept, which has a flat prior.
        copy_X: Either way, `X` is never written to.
        verbose: Nothing is printed either way.

    >>> from ordinate.sklearn import BayesianRidge
    >>> fitted = BayesianRidge().fit([[1.0], [2], [3], [4]], [1.0, 2.2, 2.9, 4.1])
    >>> [part.round(2) for part in fitted.predict([[2.5]], return_std=True)]
    [array([2.55]), array([0.13])]
    """

    def __init__(
        self,
        *,
        max_iter: int = 300,
        tol: float = 1e-3,
        alpha_1: float = 1e-6,
        alpha_2: float = 1e-6,
        lambda_1: float = 1e-6,
        lambda_2: float = 1e-6,
        alpha_init: float | None = None,
        lambda_init: float | None = None,
        compute_score: bool = False,
        fit_intercept: bool = True,
        copy_X: bool = True,
        verbose: bool = False,
    ) -> None:
        self.compute_score, self.verbose = compute_score, verbose
        self.max_iter, self.tol, self.fit_intercept, self.copy_X = max_iter, tol, fit_intercept, copy_X
        self.alpha_1, self.alpha_2, self.alpha_init = alpha_1, alpha_2, alpha_init
        self.lambda_1, self.lambda_2, self.lambda_init = lambda_1, lambda_2, lambda_init

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to these rows alone."""
        self._forget()
        return self.partial_fit(X, y, sample_weight)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to these rows and all those before, as one `fit` of them all would."""
        self._check_switches("compute_score")
        check_count("max_iter", self.max_iter, 1)
        for name in ("tol", "alpha_1", "alpha_2", "lambda_1", "lambda_2"):
            check_number(name, getattr(self, name), 0)
        for name in ("alpha_init", "lambda_init"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 0, strict=True)
        earlier = getattr(self, "_moments_", None)
        moments = add(earlier, self._arrays(X, y, sample_weight, reset=earlier is None).moments())
        noise = GammaPrior(self.alpha_1, self.alpha_2, self.alpha_init)
        prior = GammaPrior(self.lambda_1, self.lambda_2, self.lambda_init)
        found, models = [], []
        for target in moments.targets():
            problem = penalised_task(target.gathered).problem
            learned = learned_precisions(problem, noise, prior, self.tol, self.max_iter)
            strength = learned.prior / learned.noise
            penalty = Bayes(strength, standardize=False, noise_shape=self.alpha_1, noise_scale=self.alpha_2)
            found.append(learned)
            models.append(target.fitted(Request.of(penalty=penalty)))
        if not all(each.converged for each in found):
            warn_unfinished(f"The precisions did not converge in {self.max_iter} rounds. Raise max_iter.")
        self._moments_: AccumulatedMoments = moments
        self._learned_ = found
        self.alpha_ = self._per_target([each.noise for each in found])
        self.lambda_ = self._per_target([each.prior for each in found])
        self.sigma_ = self._per_target([each.covariance for each in found])
        self.n_iter_ = max(each.rounds for each in found)
        self.X_offset_, self.X_scale_ = found[0].centre, np.ones(self.n_features_in_)
        self.scores_: Any = []
        if self.compute_score:
            self.scores_ = [each.scores for each in found] if self._has_targets_ else found[0].scores
        return self._keep(by_target(models))

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the predictive mean, and with `return_std` its standard deviation too."""
        mean = super().predict(X)
        if not return_std:
            return mean
        rows = self._rows(X)
        return mean, np.transpose(self._per_target([each.deviations(rows) for each in self._learned_]))
