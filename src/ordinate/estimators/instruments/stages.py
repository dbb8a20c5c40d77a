"""Two-stage least squares from one set of moments.

The columns are ordered [W Z X]: the exogenous terms, the instruments and the endogenous terms. Factoring
[W Z] gives the coordinates of X and y in their span. The products of those coordinates are the moments of the
second stage, still in pairs, so no digits are lost between the stages.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ordinate.kernels.dispatch import pair_products
from ordinate.kernels.pair import Floats, Ints, Mask, Pair
from ordinate.solvers.exact import Factored
from ordinate.solvers.problem import Problem
from ordinate.solvers.solution import Solution


@dataclass(frozen=True, eq=False)
class Regression:
    """Least squares on some combinations of the columns [W Z X]."""

    mixing: Floats  # columns × regressors
    lower: Floats  # the factor of the regressors' products
    effects: Floats  # the estimates in whitened coordinates
    weights: Floats  # the residual is y, if it `has_response`, less the columns times these
    residual_norm: float
    has_response: bool = True


@dataclass(frozen=True, eq=False)
class Stages:
    problem: Problem
    n_exogenous: int
    n_endogenous: int

    @property
    def _known(self) -> int:
        """The number of columns in [W Z]."""
        return self.problem.size - self.n_endogenous

    @cached_property
    def _own(self) -> Ints:
        """The places of the model's columns, [W X]."""
        return np.concatenate([np.arange(self.n_exogenous), np.arange(self._known, self.problem.size)])

    @cached_property
    def _first(self) -> Factored:
        """Its responses are the endogenous columns, and last y."""
        return Factored.of(replace(self.problem, size=self._known))

    @cached_property
    def _plain(self) -> Solution:
        return Factored.of(self.problem.only(self._own)).solution()

    @cached_property
    def _second(self) -> Factored:
        places = np.append(self._own, self.problem.size)
        rows = self._first.steps.factor[0].take(places, 0).take(np.flatnonzero(self.useful), 1).transposed()
        return Factored.of(replace(self.problem.only(self._own), held=pair_products(rows)[None]))

    @property
    def useful(self) -> Mask:
        """Which columns of [W Z] add something to those before them."""
        return np.asarray(self._first.steps.kept[0, : self._known])

    @property
    def n_instruments(self) -> int:
        return int(self.useful[self.n_exogenous :].sum())

    @property
    def estimated(self) -> Ints:
        """The endogenous columns that are not aliased, counted among the endogenous ones."""
        return np.flatnonzero(~self._plain.aliased[self.n_exogenous :])

    def unidentified(self) -> Ints:
        """The model's columns that the instruments do not move apart from the others."""
        return np.flatnonzero(~self._second.steps.kept[0, : len(self._own)] & ~self._plain.aliased)

    @cached_property
    def solution(self) -> Solution:
        second, plain = self._second.solution(), self._plain
        stages = [second, *(self._first.solution(j) for j in self.estimated.tolist())]
        return replace(
            second,
            method="two-stage least squares",
            residual_norm=plain.residual_norm and self.problem.only(self._own).misfit(second.estimates)[0],
            total_norm=plain.total_norm,
            relations=plain.relations,
            digits=min(stage.digits or 0.0 for stage in stages),
        )

    def projected_norm(self) -> float:
        """The norm of the part of the residuals that the instruments explain."""
        return float(self._second.residual_norms()[0])

    @cached_property
    def _fitted(self) -> Floats:
        """Each endogenous column's first stage, and last y's, as a column of weights on [W Z X]."""
        weights = [self._first.estimates(j).hi[0] for j in range(self.n_endogenous + 1)]
        return np.vstack([np.array(weights).T, np.zeros((self.n_endogenous, len(weights)))])

    def second_stage(self) -> Regression:
        """Its regressors are the fitted columns, but its residuals are those of the real ones."""
        columns = np.eye(self.problem.size)[:, self._own]
        fitted = np.hstack([columns[:, : self.n_exogenous], self._fitted[:, :-1]])
        weights = columns @ self.solution.estimates.hi
        return _regression(self._second, fitted, weights, self.solution.residual_norm)

    def first_stage(self, column: int) -> Regression:
        columns = np.eye(self.problem.size)
        weights = self._fitted[:, column] - columns[self._known + column]
        residual_norm = float(self._first.residual_norms(column)[0])
        found = _regression(self._first, columns[:, : self._known], weights, residual_norm, column)
        return replace(found, has_response=False)

    def reduced_form(self, column: int, slope: float) -> Regression:
        """The regression of y − slope·x on [W Z], for one endogenous column x."""
        first = self.first_stage(column)
        weights = self._fitted[:, -1] - slope * first.weights
        effects = self._first.effects(self.n_endogenous)[0, self.useful] - slope * first.effects
        residual_norm = self.problem.misfit(Pair.of(weights))[0]
        return Regression(first.mixing, first.lower, effects, weights, residual_norm)

    def residuals(self) -> Regression:
        """The regression of the second stage's residuals on [W Z], whose scores keep those residuals."""
        second, size = self.second_stage(), self._known
        first = _regression(
            self._first, np.eye(self.problem.size)[:, :size], second.weights, second.residual_norm
        )
        effects = np.array([self._first.effects(j)[0, self.useful] for j in range(self.n_endogenous + 1)])
        # Only the instruments' effects are wanted, and W has none there.
        return replace(first, effects=effects[-1] - second.weights[size:] @ effects[:-1])

    def spare_directions(self) -> Floats:
        """Orthonormal columns, among the whitened instruments, that move no endogenous column."""
        moved = [self.first_stage(j).effects[-self.n_instruments :] for j in self.estimated.tolist()]
        return np.linalg.qr(np.reshape(moved, (-1, self.n_instruments)).T, mode="complete")[0][
            :, len(moved) :
        ]

    def augmented(self) -> Regression:
        """The model with the fitted endogenous columns added last, for Wu and Hausman's test."""
        size = len(self._own)
        columns = np.r_[:size, self.n_exogenous : size]
        problem, projected = self.problem.only(self._own[columns]), self._second.problem.only(columns)
        products, added = problem.products.copy(), slice(size, len(columns))
        products[:, added] = projected.products[:, added]
        products[:, :, added] = projected.products[:, :, added]
        factored = Factored.of(replace(problem, held=products))
        regressors = np.hstack([np.eye(self.problem.size)[:, self._own], self._fitted[:, :-1]])
        weights = regressors @ factored.estimates().hi[0]
        return _regression(factored, regressors, weights, float(factored.residual_norms()[0]))


def _regression(
    factored: Factored, regressors: Floats, weights: Floats, residual_norm: float, response: int = 0
) -> Regression:
    size = factored.problem.size
    kept = factored.steps.kept[0, :size]
    lower, effects = factored.lower()[:size][kept], factored.effects(response)[0, kept]
    return Regression(regressors[:, kept], lower, effects, weights, residual_norm)
