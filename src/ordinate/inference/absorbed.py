"""The levels of the absorbed categories, as a fitted model knows them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ordinate import limits
from ordinate.errors import LimitError
from ordinate.kernels.labels import Labels
from ordinate.kernels.pair import Floats, Ints, Mask, Pair
from ordinate.kernels.rows import Codes, Key, Sparse
from ordinate.moments.moments import Moments
from ordinate.solvers.absorbed import level_effects

TOO_MANY_LEVELS = f"the absorbed categories besides the largest have over {limits.DENSE_LEVELS:,} levels"


@dataclass(frozen=True, eq=False)
class Absorbed:
    """An array over the levels has those of the first category, then those of the second, and so on."""

    categories: tuple[Sequence[str], ...]  # the labels of each
    effects: Floats
    total_norm: float  # of the response about its overall mean
    rank: int  # the levels that are not redundant
    drift: Floats | None = None  # a change in the effects that the training rows do not show

    @staticmethod
    def of(
        moments: Moments, keys: Sequence[Key], estimates: Pair, response: int, pooling: float = 0.0
    ) -> Absorbed:
        assert moments.absorbed
        return Absorbed(
            tuple(category.labels for category in moments.absorbed.categories),
            *level_effects(moments, keys, estimates, response, pooling),
            moments.absorbed_rank,
            moments.sweep.equations.drift() if moments.sweep else None,
        )

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum([0, *map(len, self.categories[:-1])])

    def split(self, values: Floats) -> list[Floats]:
        """An array over the levels, as one for each category."""
        return np.split(values, self.starts[1:])

    @cached_property
    def _known(self) -> list[Labels]:
        return list(map(Labels.of, self.categories))

    def places(self, levels: Sequence[Codes[str]]) -> list[Ints]:
        """For each category, each row's place among its levels, or -1."""
        return [known.places(Labels.of(own.labels))[own.codes] for known, own in zip(self._known, levels)]

    def unconnected(self, contrasts: Any) -> Mask:
        """The rows of a sparse matrix over the levels whose sum of effects the data do not settle."""
        if self.drift is None:
            return np.zeros(contrasts.shape[0], bool)
        return np.asarray(np.abs(contrasts @ self.drift) > 1e-6)


def indicators(places: Sequence[Ints], sizes: Sequence[int]) -> Any:
    """A sparse matrix over all the levels, with a one at each row's levels. An unseen level has none."""
    own, starts = np.column_stack(places), np.cumsum([0, *sizes])
    rows, values = np.arange(len(own) + 1) * len(sizes), (own >= 0).ravel().astype(np.float64)
    return Sparse(rows, (np.maximum(own, 0) + starts[:-1]).ravel(), values, int(starts[-1])).to_scipy()


def level_means(moments: Moments, keys: Sequence[Key], pooling: float = 0.0) -> tuple[Floats, Floats]:
    """Each level's weight and means. A pooled level's prior counts as rows of zeros, of weight `pooling`.

    With several categories, the means are the levels' effects on each column.
    """
    chosen = moments.swept.chosen((moments.keys[0], *keys))
    assert chosen.absorbed
    sums, exponents = chosen.absorbed.sums.hi, chosen.exponents
    weights = sums[:, 0] + np.ldexp(pooling, -2 * exponents[0])
    means = sums[:, 1:] / weights[:, None]
    if sweep := moments.sweep:
        weights = sweep.equations.weights
        means = sweep.equations.together(means, moments.picked(sweep.effects, keys))
    return np.ldexp(weights, 2 * exponents[0]), np.ldexp(means, exponents[1:] - exponents[0])


def has_few_enough_levels(moments: Moments | None) -> bool:
    """Whether leverages can be had, as far as the absorbed categories go."""
    return not (moments and moments.sweep) or moments.sweep.equations.is_direct


def require_leverages(moments: Moments | None, purpose: str, advice: str) -> None:
    if not has_few_enough_levels(moments):
        raise LimitError(f"{purpose} needs each row's leverage, and {TOO_MANY_LEVELS}, the limit. {advice}")


def joint_variances(moments: Moments, contrasts: Any) -> Floats:
    """For several categories: the variance over σ² that the levels give each row of a sparse matrix."""
    assert moments.sweep
    if not has_few_enough_levels(moments):
        return np.where(abs(contrasts).sum(axis=1) > 0, np.nan, 0.0)
    return np.asarray(np.ldexp(moments.sweep.equations.variances(contrasts), -2 * moments.exponents[0]))
