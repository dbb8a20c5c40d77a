"""The estimators whose penalty is given. Their `partial_fit` adds moments, and so is exact."""

from __future__ import annotations

from typing import Any, Self

from ordinate import options
from ordinate.errors import OptionError
from ordinate.kernels.pair import Floats
from ordinate.options import check_count, check_number
from ordinate.sklearn.base import Linear, members
from ordinate.training.partial_moments import Seen, fitted_at_once, total_weight
from ordinate.training.request import Request


class _Exact(Linear):
    positive: bool

    def _strengths(self, weight: float) -> tuple[float, float]:
        """Ordinate's lasso and ridge penalties, for rows of this total weight."""
        raise NotImplementedError

    def _threads(self) -> int | None:
        return None

    def _request(self, weight: float) -> Request:
        lasso, ridge = self._strengths(weight)
        unpenalised = None if self.positive else options.MinNorm()
        return Request.of(
            penalty=options.Lasso(lasso, ridge=ridge, standardize=False) if lasso or ridge else unpenalised,
            bounds="positive" if self.positive else None,
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to these rows alone."""
        table = self._table(X, y, sample_weight, reset=True)
        request = self._request(total_weight(table))
        self._seen_, fitted = fitted_at_once(table, self._names, self.fit_intercept, request, self._threads())
        return self._keep(fitted)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to these rows and all those before, as one `fit` of them all would."""
        earlier = getattr(self, "_seen_", None)
        table = self._table(X, y, sample_weight, reset=earlier is None)
        seen = Seen.of(table, self._names, self.fit_intercept, self._threads()).after(earlier)
        self._keep(seen.fitted(self._request(seen.weight)))
        self._seen_ = seen
        return self


class LinearRegression(_Exact):
    """Least squares, with the answer of least norm if the design is singular.

    Args:
        fit_intercept: Whether to fit an intercept.
        copy_X: Either way, `X` is never written to.
        n_jobs: The number of threads. `None` and -1 are as many as this process may use.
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
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept, self.copy_X, self.n_jobs, self.positive = fit_intercept, copy_X, n_jobs, positive

    def _strengths(self, weight: float) -> tuple[float, float]:
        return 0.0, 0.0

    def _threads(self) -> int | None:
        if self.n_jobs in (None, -1):
            return None
        check_count("n_jobs", self.n_jobs, 1)
        return self.n_jobs

    @property
    def rank_(self) -> int:
        """The rank of `X`, centred if there is an intercept."""
        model = members(self.model_)[0]
        if self.positive or "lsqr_steps" in model.details:
            raise AttributeError("A fit with positive=True, or of a very wide sparse matrix, has no rank_.")
        return model.rank - int(self.fit_intercept)

    @property
    def singular_(self) -> Floats:
        """The singular values of `X`, centred if there is an intercept."""
        if self._seen_.gathered.moments is None:
            raise AttributeError("A fit of far more columns than rows has no singular_.")
        return self._seen_.singular_values()


class Ridge(_Exact):
    """Minimises Σw·(y − xθ)² + `alpha`·Σθ².

    Args:
        alpha: The penalty, one for all targets.
        fit_intercept: Whether to fit an intercept, which is never penalised.
        copy_X: Either way, `X` is never written to.
        positive: Keep the coefficients at zero or above.

    >>> from ordinate.sklearn import Ridge
    >>> Ridge(alpha=5).fit([[1.0], [2], [3], [4]], [1.0, 2, 3, 4]).coef_
    array([0.5])
    """

    def __init__(
        self, alpha: float = 1.0, *, fit_intercept: bool = True, copy_X: bool = True, positive: bool = False
    ) -> None:
        self.alpha, self.fit_intercept, self.copy_X, self.positive = alpha, fit_intercept, copy_X, positive

    def _strengths(self, weight: float) -> tuple[float, float]:
        check_number("alpha", self.alpha, 0)
        return 0.0, float(self.alpha)


class ElasticNet(_Exact):
    """Minimises Σw·(y − xθ)² / 2Σw + `alpha`·`l1_ratio`·Σ|θ| + `alpha`·(1 − `l1_ratio`)·Σθ² / 2.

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

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        copy_X: bool = True,
        positive: bool = False,
    ) -> None:
        self.alpha, self.l1_ratio = alpha, l1_ratio
        self.fit_intercept, self.copy_X, self.positive = fit_intercept, copy_X, positive

    def _strengths(self, weight: float) -> tuple[float, float]:
        check_number("alpha", self.alpha, 0)
        check_number("l1_ratio", self.l1_ratio, 0)
        if self.l1_ratio > 1:
            raise OptionError(f"l1_ratio is {self.l1_ratio!r}. Give a number from 0 to 1.")
        whole, share = weight * float(self.alpha), float(self.l1_ratio)
        return 2 * whole * share, whole * (1 - share)

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix, with a row for each target."""
        from scipy.sparse import csr_matrix

        return csr_matrix(self.coef_)


class Lasso(ElasticNet):
    """Minimises Σw·(y − xθ)² / 2Σw + `alpha`·Σ|θ|. It is `ElasticNet` with an `l1_ratio` of one.

    >>> from ordinate.sklearn import Lasso
    >>> Lasso(alpha=0.25).fit([[1.0, 0], [2, 1], [3, 1], [4, 0]], [1.0, 2, 3, 4]).coef_
    array([0.8, 0. ])
    """

    def __init__(
        self, alpha: float = 1.0, *, fit_intercept: bool = True, copy_X: bool = True, positive: bool = False
    ) -> None:
        super().__init__(alpha, l1_ratio=1.0, fit_intercept=fit_intercept, copy_X=copy_X, positive=positive)
