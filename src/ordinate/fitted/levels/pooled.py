"""The levels of the random groupings that have no columns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ordinate.fitted.levels.base import Levels
from ordinate.kernels.dispatch import matmul
from ordinate.kernels.pair import Floats, Pair
from ordinate.kernels.rows import INTERCEPT, Key, response_key
from ordinate.moments.moments import Moments
from ordinate.solvers.mixed.factor import LevelFactor
from ordinate.solvers.mixed.products import LevelProducts
from ordinate.solvers.problem import Problem
from ordinate.solvers.solution import Covariance, Shrinkage


@dataclass(frozen=True, kw_only=True, eq=False)
class PooledLevels(Levels):
    """Each level's effects are Λu, where the draws u are independent, with the variance σ²."""

    covariances: Sequence[Covariance] = ()
    known_factor: LevelFactor | None = None  # the solver's, which serves while the covariances are the same

    takes_unseen = True

    def under(self, shrinkage: Shrinkage | None) -> Self:
        assert shrinkage is not None
        return replace(self, covariances=shrinkage.level_covariances)

    def at(self, estimates: Pair, response: int) -> Self:
        assert self.moments is not None
        effects = self.factor.effects(self.factor.solved(self._pulls(estimates, response)))[:, 0]
        total = Problem.of(self.moments.overall, (INTERCEPT,), [response]).spreads()[0, -1]
        return replace(self, effects=effects, total_norm=float(total))

    def explained_squares(self, estimates: Pair, response: int) -> float:
        """What the effects take from the squared residuals of these estimates."""
        pulls = self._pulls(estimates, response)
        draws = self.factor.solved(pulls)
        return float(np.vdot(draws, pulls + draws))

    def _pulls(self, estimates: Pair, response: int) -> Floats:
        """Λ'Z'W(y − Xθ), as a column."""
        sums, exponents = self._sums((*self.keys, response_key(response)))
        direction = Pair.joined([-estimates, Pair.of([1.0])]).scaled(exponents)
        return self.factor.loaded(self.factor.products.centred(matmul(sums, direction).reshape(-1, 1)).hi)

    def _sums(self, keys: Sequence[Key]) -> tuple[Pair, Any]:
        """Z'WX, and the exponents of its columns."""
        assert self.moments is not None
        chosen = self.moments.chosen((INTERCEPT, *keys))
        assert chosen.level_sums is not None
        return chosen.level_sums.sums[:, 1:], chosen.powers[1:] + chosen.powers[0]

    @property
    def df(self) -> float:
        return sum(own.df for own in self.covariances)

    def nested_df(self, nested: Collection[int]) -> float:
        return sum(own.df for own in self.covariances if own.grouping in nested)

    def within(self, moments: Moments) -> Moments:
        return moments.overall

    def axes(self, grouping: int) -> tuple[Floats, Floats]:
        own = [each for each in self.covariances if each.grouping == grouping]
        axes = np.hstack([np.empty((self.widths[grouping], 0)), *(each.axes for each in own)])
        return axes, np.concatenate([[], *(each.variances for each in own)])

    @cached_property
    def factor(self) -> LevelFactor:
        assert self.moments is not None
        each = map(self.axes, range(len(self.labels)))
        roots, known = [axes * np.sqrt(own) for axes, own in each], self.known_factor
        if known and all(map(np.array_equal, known.roots, roots)):
            return known
        return LevelFactor(LevelProducts.of(self.moments), roots)

    @cached_property
    def draws(self) -> Floats:
        found = []
        for grouping, effects in enumerate(self.split(self.effects)):
            axes, variances = self.axes(grouping)
            sizes = np.abs(axes).max(axis=1, initial=1e-300)
            inverse = np.linalg.pinv(axes / sizes[:, None])
            found.append((effects.reshape(-1, len(axes)) / sizes @ inverse.T / np.sqrt(variances)).ravel())
        return np.concatenate(found)

    @cached_property
    def draw_means(self) -> Floats:
        """Draws × columns: the draws that each column would have as the response."""
        sums, exponents = self._sums(self.keys)
        centred = np.ldexp(self.factor.products.centred(sums).hi, exponents)
        return self.factor.solved(self.factor.loaded(centred))

    @cached_property
    def means(self) -> Floats:
        return self.factor.effects(self.draw_means)

    @cached_property
    def weights(self) -> Floats:
        """Of a lone random intercept."""
        return self.factor.products.blocks[0][:, 0, 0] + 1 / self.axes(0)[1]

    def variances(self, contrasts: Any) -> Floats:
        return self.factor.variances(contrasts)
