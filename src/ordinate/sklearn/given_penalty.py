"""How an estimator whose penalty is given fits: at once, chunk by chunk, or by iteration first."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from ordinate import options
from ordinate.errors import OptionError
from ordinate.estimators.penalised.coordinate_descent import LassoSolution
from ordinate.scan.plans import add
from ordinate.sklearn._fitting.arrays import TrainingArrays
from ordinate.sklearn._fitting.partial_moments import AccumulatedMoments
from ordinate.sklearn._fitting.sparse_first import sparse_answers
from ordinate.sklearn.base import Linear, by_target
from ordinate.training.request.request import Request
from ordinate.training.results import members


def request_for(lasso: float, ridge: float, positive: bool) -> Request:
    unpenalised = None if positive else options.MinNorm()
    penalty = options.Lasso(lasso, ridge=ridge, standardize=False) if lasso or ridge else unpenalised
    return Request.of(penalty=penalty, bounds="positive" if positive else None)


def descent_figures(fitted: Any, weight: float) -> tuple[list[int], list[float]]:
    """Each target's sweeps and duality gap. A direct solve counts as one step that leaves no gap."""
    sweeps, gaps = [], []
    for model in members(fitted):
        solution = model._fit.solution
        if isinstance(solution, LassoSolution) and solution.sweeps:
            sweeps.append(solution.sweeps)
            gaps.append(solution.gap / (2 * weight))
        else:
            sweeps.append(1 if solution.lsqr_steps is None else solution.lsqr_steps)
            gaps.append(0.0)
    return sweeps, gaps


@dataclass(frozen=True, eq=False)
class DeferredModel:
    """What `model_` is made from, after a fit that found the coefficients by iteration."""

    source: TrainingArrays | AccumulatedMoments
    requests: list[Request]

    def moments(self) -> AccumulatedMoments:
        return self.source if isinstance(self.source, AccumulatedMoments) else self.source.moments()


class GivenPenalty(Linear):
    positive: bool

    def _strengths(self, weight: float) -> list[tuple[float, float]]:
        """Ordinate's lasso and ridge penalties for rows of this total weight: one pair, or one a target."""
        raise NotImplementedError

    def _describe(self, steps: list[int], gaps: list[float]) -> None:
        """Set the attributes that tell how the solver went, from each target's steps and duality gap."""

    def _requests(self, weight: float, targets: int) -> list[Request]:
        strengths = self._strengths(weight)
        if len(strengths) not in (1, targets):
            raise OptionError(
                f"alpha has {len(strengths)} values, and the number of targets is {targets}. "
                "Give one value, or one for each target."
            )
        return [request_for(lasso, ridge, self.positive) for lasso, ridge in strengths]

    def _finish(self, moments: AccumulatedMoments, fitted: Any) -> Self:
        self._moments_ = moments
        self.__dict__.pop("_deferred_", None)
        self._keep(fitted)._describe(*descent_figures(fitted, moments.weight))
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to these rows alone."""
        arrays = self._arrays(X, y, sample_weight, reset=True)
        weight = arrays.total_weight
        requests = self._requests(weight, arrays.y.shape[1])
        if not (answers := sparse_answers(arrays, self._strengths(weight), self.positive)):
            return self._finish(*_fitted(arrays, requests))
        # The caller may change the arrays or the parameters before the model is asked for.
        self._deferred_ = DeferredModel(arrays.copy(), requests)
        self.coef_ = self._per_target([each.slopes for each in answers])
        self.intercept_ = self._per_target([each.intercept for each in answers]) if arrays.intercept else 0.0
        self._describe([each.steps for each in answers], [each.gap / (2 * weight) for each in answers])
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to these rows and all those before, as one `fit` of them all would."""
        earlier = self._moments_so_far()
        arrays = self._arrays(X, y, sample_weight, reset=earlier is None)
        moments = add(earlier, arrays.moments())
        requests = self._requests(moments.weight, arrays.y.shape[1])
        return self._finish(moments, _from_moments(moments, requests))

    def _moments_so_far(self) -> AccumulatedMoments | None:
        deferred = vars(self).get("_deferred_")
        return deferred.moments() if deferred else getattr(self, "_moments_", None)

    @cached_property
    def model_(self) -> Any:  # type: ignore[override]
        """The `Model`. After an iterated fit of a sparse matrix, it is made when it is first asked for."""
        if not (deferred := vars(self).get("_deferred_")):
            raise AttributeError(f"This {type(self).__name__} has no model_ yet. Call fit first.")
        moments = deferred.moments()
        self._moments_, self.model_ = moments, _from_moments(moments, deferred.requests)
        del self._deferred_
        return self.model_

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds moments, and never the training rows."""
        state = dict(super().__getstate__())
        if deferred := state.get("_deferred_"):
            state["_deferred_"] = replace(deferred, source=deferred.moments().packed())
        return state


def _fitted(arrays: TrainingArrays, requests: list[Request]) -> tuple[AccumulatedMoments, Any]:
    moments, fitted = arrays.fitted(requests[0])
    if len(requests) == 1:
        return moments, fitted
    if moments.gathered.moments:
        return moments, _from_moments(moments, requests)
    return moments, by_target([own.fitted(request)[1] for own, request in zip(arrays.targets(), requests)])


def _from_moments(moments: AccumulatedMoments, requests: list[Request]) -> Any:
    if len(requests) == 1:
        return moments.fitted(requests[0])
    return by_target([own.fitted(request) for own, request in zip(moments.targets(), requests)])
