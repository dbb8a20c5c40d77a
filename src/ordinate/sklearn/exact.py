"""The estimators whose penalty is given. Their `partial_fit` adds moments, and so is exact."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.utils.metadata_routing import UNUSED

from ordinate import options
from ordinate.errors import OptionError
from ordinate.kernels.pair import Floats
from ordinate.options import check_choice, check_number
from ordinate.sklearn import steering
from ordinate.sklearn._fitting.array_tuning import net_strengths
from ordinate.sklearn._fitting.iterated import Iterated
from ordinate.sklearn._fitting.partial_moments import Seen, fitted_at_once, one_target, total_weight
from ordinate.sklearn._fitting.sparse_first import sparse_answers
from ordinate.sklearn.base import Linear, by_target, members
from ordinate.sklearn.paths import enet_path
from ordinate.solvers.lasso import Descended
from ordinate.tables.arrays import ArrayTable
from ordinate.training.request import Request

_RIDGE_SOLVERS = "auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"


def request_for(lasso: float, ridge: float, positive: bool) -> Request:
    unpenalised = None if positive else options.MinNorm()
    return Request.of(
        penalty=options.Lasso(lasso, ridge=ridge, standardize=False) if lasso or ridge else unpenalised,
        bounds="positive" if positive else None,
    )


def descent_figures(fitted: Any, weight: float) -> tuple[list[int], list[float]]:
    """Each target's sweeps and duality gap. A direct solve counts as one step that leaves no gap."""
    sweeps, gaps = [], []
    for model in members(fitted):
        solution = model._fit.solution
        if isinstance(solution, Descended) and solution.sweeps:
            sweeps.append(solution.sweeps)
            gaps.append(solution.gap / (2 * weight))
        else:
            sweeps.append(int(solution.details.get("lsqr_steps", 1)))
            gaps.append(0.0)
    return sweeps, gaps


@dataclass(frozen=True, eq=False)
class _PutOff:
    """What `model_` is made from, after a fit that found the coefficients by iteration."""

    source: ArrayTable | Seen
    names: Sequence[str] | None
    intercept: bool
    threads: int | None
    requests: list[Request]

    def seen(self) -> Seen:
        if isinstance(self.source, Seen):
            return self.source
        return Seen.of(self.source, self.names, self.intercept, self.threads)


class _Exact(Linear):
    positive: bool

    def _strengths(self, weight: float) -> list[tuple[float, float]]:
        """Ordinate's lasso and ridge penalties for rows of this total weight: one pair, or one a target."""
        raise NotImplementedError

    def _describe(self, steps: list[int], gaps: list[float]) -> None:
        """Set the attributes that tell how the solver went, from each target's steps and duality gap."""

    def _threads(self) -> int | None:
        return steering.threads(getattr(self, "n_jobs", None))

    def _requests(self, table: ArrayTable, weight: float) -> list[Request]:
        strengths, responses = self._strengths(weight), table.whole.responses
        assert responses is not None
        if len(strengths) not in (1, responses.shape[1]):
            raise OptionError(
                f"alpha has {len(strengths)} values, and the number of targets is {responses.shape[1]}. "
                "Give one value, or one for each target."
            )
        return [request_for(lasso, ridge, self.positive) for lasso, ridge in strengths]

    def _finish(self, seen: Seen, fitted: Any) -> Self:
        self._seen_ = seen
        self.__dict__.pop("_put_off_", None)
        self._keep(fitted)._describe(*descent_figures(fitted, seen.weight))
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to these rows alone."""
        table = self._table(X, y, sample_weight, reset=True)
        weight = total_weight(table)
        requests = self._requests(table, weight)
        if answers := sparse_answers(table, self.fit_intercept, self._strengths(weight), self.positive):
            return self._put_off(table, requests, answers)
        return self._finish(*_fitted(table, self._names, self.fit_intercept, requests, self._threads()))

    def _put_off(self, table: ArrayTable, requests: list[Request], answers: list[Iterated]) -> Self:
        # The caller may change the arrays or the parameters before the model is asked for.
        rows = table.whole.mapped(lambda array: array.copy())
        own = ArrayTable(rows.predictors, rows.responses, rows.weights)
        self._put_off_ = _PutOff(own, self._names, self.fit_intercept, self._threads(), requests)
        self.coef_ = self._per_target([each.slopes for each in answers])
        self.intercept_ = (
            self._per_target([each.intercept for each in answers]) if self.fit_intercept else 0.0
        )
        weight = total_weight(table)
        self._describe([each.steps for each in answers], [each.gap / (2 * weight) for each in answers])
        return self

    def _rows_seen(self) -> Seen | None:
        put_off = vars(self).get("_put_off_")
        return put_off.seen() if put_off else getattr(self, "_seen_", None)

    @cached_property
    def model_(self) -> Any:  # type: ignore[override]
        """The `Model`. After an iterated fit of a sparse matrix, it is made when it is first asked for."""
        if not (put_off := vars(self).get("_put_off_")):
            raise AttributeError(f"This {type(self).__name__} has no model_ yet. Call fit first.")
        seen = put_off.seen()
        self._seen_, self.model_ = seen, _from_moments(seen, put_off.requests)
        self.__dict__.pop("_put_off_", None)
        return self.model_

    def __sklearn_is_fitted__(self) -> bool:
        return "_put_off_" in vars(self) or "model_" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds moments, and never the training rows."""
        state = dict(super().__getstate__())
        if put_off := state.get("_put_off_"):
            state["_put_off_"] = replace(put_off, source=put_off.seen().packed())
        return state

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to these rows and all those before, as one `fit` of them all would."""
        earlier = self._rows_seen()
        table = self._table(X, y, sample_weight, reset=earlier is None)
        seen = Seen.of(table, self._names, self.fit_intercept, self._threads()).after(earlier)
        return self._finish(seen, _from_moments(seen, self._requests(table, seen.weight)))


def _fitted(
    table: ArrayTable,
    names: Sequence[str] | None,
    intercept: bool,
    requests: list[Request],
    threads: int | None,
) -> tuple[Seen, Any]:
    seen, fitted = fitted_at_once(table, names, intercept, requests[0], threads)
    if len(requests) == 1:
        return seen, fitted
    if seen.gathered.moments:
        return seen, _from_moments(seen, requests)
    models: list[Any] = [
        fitted_at_once(one_target(table, i), names, intercept, request, threads)[1]
        for i, request in enumerate(requests)
    ]
    return seen, by_target(models)


def _from_moments(seen: Seen, requests: list[Request]) -> Any:
    if len(requests) == 1:
        return seen.fitted(requests[0])
    return by_target([target.fitted(request) for target, request in zip(seen.targets(), requests)])


class LinearRegression(_Exact):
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
        if self.positive or "lsqr_steps" in model.details:
            raise AttributeError("A fit with positive=True, or of a very wide sparse matrix, has no rank_.")
        return model.rank - int(self.fit_intercept)

    @property
    def singular_(self) -> Floats:
        """The singular values of `X`, centred if there is an intercept."""
        seen = self._rows_seen()
        if seen is None or seen.gathered.moments is None:
            raise AttributeError(
                "There is no singular_ before a fit, or after one of far more columns than rows."
            )
        return seen.singular_values()


class Ridge(_Exact):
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
        if "_put_off_" in vars(self):
            self.solver_ = "sparse_cg"
        elif self.positive:
            self.solver_ = "coordinate_descent"
        elif "lsqr_steps" in members(self.model_)[0].details:
            self.solver_ = "lsqr"
        else:
            self.solver_ = "cholesky" if self._seen_.gathered.moments else "svd"


class ElasticNet(_Exact):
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
        steering.share("l1_ratio", self.l1_ratio)
        return [net_strengths(float(self.alpha), float(self.l1_ratio), weight)]

    def _describe(self, steps: list[int], gaps: list[float]) -> None:
        self.n_iter_, self.dual_gap_ = steps if self._has_targets_ else steps[0], self._per_target(gaps)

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
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            copy_X=copy_X,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
        )
