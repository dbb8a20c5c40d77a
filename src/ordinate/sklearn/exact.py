"""The estimators whose penalty is given. Their `partial_fit` adds moments, and so is exact."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.utils.metadata_routing import UNUSED

from ordinate.kernels.pair import Floats
from ordinate.options import check_choice, check_number
from ordinate.sklearn._fitting.array_tuning import net_strengths
from ordinate.sklearn.given_penalty import GivenPenalty
from ordinate.sklearn.ignored_parameters import check_share
from ordinate.sklearn.paths import enet_path
from ordinate.training.results import members

_RIDGE_SOLVERS = "auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"


class LinearRegression(GivenPenalty):
    """Least squares, with the answer of least norm if the design is singular.

    Args:
        fit_intercept: Whether to fit an intercept.
        copy_X: Either way, `X` is never written to.
        tol: It only steers scikit-learn's solver, and changes nothing here.
        n_jobs: The number of threads. `None` and -1 are as many as this process may use, and -2 one fewer.
        positive: Keep the coefficients at zero or above.

    >>> from ordinate.sklearn import LinearRegression
    >>> fitted = LinearRegression().fit([[1.0], [2], [3], [4]], [3.0, 5, 7, 9.5])
    >>> fitted.coef_, round(fitted.model_.std_errors["x1"], 4)
    (array([2.15]), 0.0866)
    """

    _keeps_column = True

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept, self.copy_X, self.n_jobs, self.positive = fit_intercept, copy_X, n_jobs, positive
        self.tol = tol

    def _strengths(self, weight: float) -> list[tuple[float, float]]:
        return [(0.0, 0.0)]

    @property
    def rank_(self) -> int:
        """The rank of `X`, centred if there is an intercept."""
        model = members(self.model_)[0]
        if self.positive or model._fit.solution.lsqr_steps is not None:
            raise AttributeError("A fit with positive=True, or of a very wide sparse matrix, has no rank_.")
        return model.rank - int(self.fit_intercept)

    @property
    def singular_(self) -> Floats:
        """The singular values of `X`, centred if there is an intercept."""
        moments = self._moments_so_far()
        if moments is None or moments.gathered.moments is None:
            raise AttributeError(
                "There is no singular_ before a fit, or after one of far more columns than rows."
            )
        return moments.singular_values()


class Ridge(GivenPenalty):
    """Minimises Σw·(y − xθ)² + `alpha`·Σθ².

    The parameters that are not listed only steer scikit-learn's solver, and change nothing here.

    Args:
        alpha: The penalty: one for all targets, or one for each.
        fit_intercept: Whether to fit an intercept, which is never penalised.
        copy_X: Either way, `X` is never written to.
        positive: Keep the coefficients at zero or above.

    >>> from ordinate.sklearn import Ridge
    >>> Ridge(alpha=5).fit([[1.0], [2], [3], [4]], [1.0, 2, 3, 4]).coef_
    array([0.5])
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha, self.fit_intercept, self.copy_X, self.positive = alpha, fit_intercept, copy_X, positive
        self.max_iter, self.tol, self.solver, self.random_state = max_iter, tol, solver, random_state

    def _strengths(self, weight: float) -> list[tuple[float, float]]:
        check_choice("solver", self.solver, _RIDGE_SOLVERS)
        alphas = np.ravel(self.alpha).tolist()
        for alpha in alphas:
            check_number("alpha", alpha, 0)
        return [(0.0, float(alpha)) for alpha in alphas]

    def _describe(self, steps: list[int], gaps: list[float]) -> None:
        self.n_iter_ = np.array(steps)
        if "_deferred_" in vars(self):
            self.solver_ = "sparse_cg"
        elif self.positive:
            self.solver_ = "coordinate_descent"
        elif members(self.model_)[0]._fit.solution.lsqr_steps is not None:
            self.solver_ = "lsqr"
        else:
            self.solver_ = "cholesky" if self._moments_.gathered.moments else "svd"


class ElasticNet(GivenPenalty):
    """Minimises Σw·(y − xθ)² / 2Σw + `alpha`·`l1_ratio`·Σ|θ| + `alpha`·(1 − `l1_ratio`)·Σθ² / 2.

    The parameters that are not listed only steer scikit-learn's solver, and change nothing here.

    Args:
        alpha: The penalty.
        l1_ratio: The lasso's share of it, from 0 to 1.
        fit_intercept: Whether to fit an intercept, which is never penalised.
        copy_X: Either way, `X` is never written to.
        positive: Keep the coefficients at zero or above.

    >>> from ordinate.sklearn import ElasticNet
    >>> ElasticNet(alpha=0.5).fit([[1.0], [2], [3], [4]], [1.0, 2, 3, 4]).coef_.round(4)
    array([0.6667])
    """

    __metadata_request__fit = {"check_input": UNUSED}  # noqa: RUF012
    path = staticmethod(enet_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha, self.l1_ratio = alpha, l1_ratio
        self.fit_intercept, self.copy_X, self.positive = fit_intercept, copy_X, positive
        self.precompute, self.max_iter, self.tol, self.warm_start = precompute, max_iter, tol, warm_start
        self.random_state, self.selection = random_state, selection

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit to these rows alone. The input is checked whatever `check_input` is."""
        return super().fit(X, y, sample_weight)

    def _strengths(self, weight: float) -> list[tuple[float, float]]:
        check_number("alpha", self.alpha, 0)
        check_share("l1_ratio", self.l1_ratio)
        return [net_strengths(float(self.alpha), float(self.l1_ratio), weight)]

    def _describe(self, steps: list[int], gaps: list[float]) -> None:
        self.n_iter_, self.dual_gap_ = steps if self._has_targets_ else steps[0], self._per_target(gaps)

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix, with a row for each target."""
        return csr_matrix(self.coef_)


class Lasso(ElasticNet):
    """Minimises Σw·(y − xθ)² / 2Σw + `alpha`·Σ|θ|. It is `ElasticNet` with an `l1_ratio` of one.

    >>> from ordinate.sklearn import Lasso
    >>> Lasso(alpha=0.25).fit([[1.0, 0], [2, 1], [3, 1], [4, 0]], [1.0, 2, 3, 4]).coef_
    array([0.8, 0. ])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha, self.l1_ratio = alpha, 1.0
        self.fit_intercept, self.copy_X, self.positive = fit_intercept, copy_X, positive
        self.precompute, self.max_iter, self.tol, self.warm_start = precompute, max_iter, tol, warm_start
        self.random_state, self.selection = random_state, selection
