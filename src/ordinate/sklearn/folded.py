"""The lasso and the elastic net, with the penalty chosen on folds."""

from typing import Any, Self

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from ordinate.errors import OptionError
from ordinate.sklearn._fitting.array_tuning import ElasticNetProblem, GivenFolds, net_strengths
from ordinate.sklearn.base import Linear, warn_unfinished
from ordinate.sklearn.given_penalty import descent_figures, request_for
from ordinate.sklearn.ignored_parameters import check_share
from ordinate.sklearn.paths import enet_path, given_alphas, lasso_path


class _OnFolds(Linear):
    _takes_targets = False
    eps: float
    alphas: Any
    n_alphas: int | None
    cv: Any
    positive: bool

    def _choose(self, X: Any, y: Any, sample_weight: Any, l1_ratio: Any, params: dict[str, Any]) -> float:
        """Fit, and return the `l1_ratio` that was chosen."""
        arrays = self._arrays(X, y, sample_weight, reset=True)
        ratios = np.atleast_1d(l1_ratio).tolist()
        for ratio in ratios or [l1_ratio]:
            check_share("l1_ratio", ratio)
        alphas = given_alphas(self.alphas, self.n_alphas, self.eps)
        routed = self._routed(sample_weight, params)
        extras = routed.splitter.split if routed else {}
        splits = list(check_cv(self.cv).split(arrays.x, arrays.y[:, 0], **extras))
        if not splits:
            raise OptionError("cv gave no folds. A generator serves only one fit, so give a list.")
        folds = GivenFolds(arrays, splits)
        net = ElasticNetProblem.of(arrays, folds.data, self.positive)
        grids = np.array([net.grid(alphas, ratio, self.eps) for ratio in ratios])
        errors, converged = folds.errors(net, grids, ratios)
        if not converged:
            warn_unfinished("Coordinate descent did not converge on some folds. Use larger alphas.")
        row, best = np.unravel_index(errors.mean(axis=2).argmin(), grids.shape)
        self.alpha_, self.mse_path_ = float(grids[row, best]), np.squeeze(errors)
        self.alphas_ = grids if isinstance(alphas, int) and len(ratios) > 1 else grids[0]
        weight = arrays.total_weight
        model = folds.fitted(request_for(*net_strengths(self.alpha_, ratios[row], weight), self.positive))
        (self.n_iter_,), (self.dual_gap_,) = descent_figures(model, weight)
        self._keep(model)
        return float(ratios[row])

    def get_metadata_routing(self) -> Any:
        """Metadata such as `groups` go to the `split` of `cv`."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        splitter = self.cv if hasattr(self.cv, "split") else None  # reading a generator would use it up
        return router.add(splitter=splitter, method_mapping=MethodMapping().add(caller="fit", callee="split"))


class ElasticNetCV(_OnFolds):
    """`ElasticNet`, with the `alpha` and `l1_ratio` of least mean squared error over the folds.

    The parameters that are not listed only steer scikit-learn's solver, and change nothing here.

    Args:
        l1_ratio: The lasso's share of the penalty, or a list of shares to try.
        eps: The smallest penalty of the grid, as a share of the largest.
        n_alphas: The older name for a count of `alphas`.
        alphas: The size of the grid, or the penalties to try.
        fit_intercept: Whether to fit an intercept, which is never penalised.
        cv: A count of unshuffled folds (five by default), a splitter, or pairs of row numbers.
        n_jobs: The number of threads.
        positive: Keep the coefficients at zero or above.

    >>> from ordinate.sklearn import ElasticNetCV
    >>> X, y = [[1.0], [2], [3], [4], [5], [6]], [1.0, 2.1, 2.9, 4, 5.1, 6]
    >>> ElasticNetCV(alphas=[0.01, 1], cv=3).fit(X, y).alpha_
    0.01
    """

    path = staticmethod(enet_path)

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        n_alphas: int | None = None,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        cv: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.l1_ratio, self.eps, self.n_alphas, self.alphas, self.cv = l1_ratio, eps, n_alphas, alphas, cv
        self.fit_intercept, self.positive, self.n_jobs = fit_intercept, positive, n_jobs
        self.precompute, self.max_iter, self.tol, self.copy_X = precompute, max_iter, tol, copy_X
        self.verbose, self.random_state, self.selection = verbose, random_state, selection

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose `alpha_` and `l1_ratio_`, and fit to all the rows with them. `params` are routed to `cv`."""
        self.l1_ratio_ = self._choose(X, y, sample_weight, self.l1_ratio, params)
        return self


class LassoCV(_OnFolds):
    """`Lasso`, with the `alpha` of least mean squared error over the folds. See `ElasticNetCV`.

    >>> from ordinate.sklearn import LassoCV
    >>> X, y = [[1.0], [2], [3], [4], [5], [6]], [1.0, 2.1, 2.9, 4, 5.1, 6]
    >>> LassoCV(cv=3).fit(X, y).mse_path_.shape
    (100, 3)
    """

    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        n_alphas: int | None = None,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: int = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.eps, self.n_alphas, self.alphas, self.cv = eps, n_alphas, alphas, cv
        self.fit_intercept, self.positive, self.n_jobs = fit_intercept, positive, n_jobs
        self.precompute, self.max_iter, self.tol, self.copy_X = precompute, max_iter, tol, copy_X
        self.verbose, self.random_state, self.selection = verbose, random_state, selection

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose `alpha_`, and fit to all the rows with it. `params` are routed to `cv`."""
        self._choose(X, y, sample_weight, 1.0, params)
        return self
