"""What every kind of levels answers, for the categories that have no columns.

Their indicators are eliminated from the normal equations (Frisch–Waugh–Lovell), so each level's effect is its
mean residual. An array over the levels has those of the first grouping, then those of the second, and so on.
Where a grouping has slopes, each of its levels has several entries: its intercept, and then its slopes.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from operator import mul
from typing import Any, ClassVar, Self

import numpy as np

from ordinate import limits
from ordinate.errors import LimitError
from ordinate.formula.terms import Grouping
from ordinate.kernels.labels import Labels
from ordinate.kernels.pair import Floats, Ints, Mask, Pair
from ordinate.kernels.rows import Codes, Key, LevelCodes, Sparse
from ordinate.moments.moments import Moments
from ordinate.solvers.absorbed import level_effects, level_means
from ordinate.solvers.solution import Shrinkage, Solution

TOO_MANY_LEVELS = f"the absorbed categories besides the largest have over {limits.DENSE_LEVELS:,} levels"


@dataclass(frozen=True, kw_only=True, eq=False)
class Levels:
    """What every kind answers. By itself it stands for no levels at all, and is false."""

    groupings: tuple[Grouping, ...] = ()
    labels: tuple[Sequence[str], ...] = ()  # of each grouping
    slope_keys: tuple[tuple[Key, ...], ...] = ()  # likewise
    rank: int = 0  # the levels that are not redundant
    moments: Moments | None = None  # a slim model has none
    keys: Sequence[Key] = ()  # the columns that `means` are taken of
    effects: Floats = field(default_factory=lambda: np.empty(0))
    total_norm: float = 0.0  # of the response about its overall mean
    drift: Floats | None = None  # a change in the effects that the training rows do not show

    are_free: ClassVar[bool] = False  # whether they take the intercept's place, and rows are compared within
    takes_unseen: ClassVar[bool] = False  # whether a new level can be predicted, by the average effect

    def __bool__(self) -> bool:
        return bool(self.groupings)

    @property
    def widths(self) -> list[int]:
        """How many effects a level has, in each grouping."""
        return [1 + len(keys) for keys in self.slope_keys]

    @property
    def has_slopes(self) -> bool:
        return any(self.slope_keys)

    @cached_property
    def starts(self) -> list[int]:
        """Where each grouping begins in an array over the levels, and then its end."""
        return list(accumulate(map(mul, map(len, self.labels), self.widths), initial=0))

    def solved(self, solution: Solution, response: int) -> Self:
        """With the effects that go with this solution."""
        return self.under(solution.shrinkage).at(solution.estimates, response)

    def under(self, shrinkage: Shrinkage | None) -> Self:
        """With any prior that the evidence chose for them."""
        return self

    def at(self, estimates: Pair, response: int) -> Self:
        """With each level's mean residual at these estimates as its effect."""
        if not self:
            return self
        assert self.moments is not None
        effects, total_norm = level_effects(self.moments, self.keys, estimates, response)
        return replace(self._holding(effects), total_norm=total_norm)

    def _holding(self, effects: Pair) -> Self:
        return replace(self, effects=effects.hi)

    @property
    def df(self) -> float:
        """The degrees of freedom that the effects use up."""
        return self.rank

    def nested_df(self, nested: Collection[int]) -> float:
        """Of `df`, what clustered errors do not count, since these groupings lie within the clusters."""
        return 0

    def within(self, moments: Moments) -> Moments:
        """The moments that the columns are solved from."""
        return moments

    def axes(self, grouping: int) -> tuple[Floats, Floats]:
        """The effects that each of a level's random draws stands for, and its variance over σ²."""
        return np.empty((self.widths[grouping], 0)), np.empty(0)

    @property
    def log_determinant(self) -> float:
        """What integrating the effects out under a flat prior adds to log |X'WX|."""
        return 0.0

    @cached_property
    def _weights_and_means(self) -> tuple[Floats, Floats]:
        assert self.moments is not None
        return level_means(self.moments, self.keys)

    @property
    def weights(self) -> Floats:
        """Σw of each level, with that of any prior."""
        return self._weights_and_means[0]

    @property
    def means(self) -> Floats:
        """Levels × columns. With several groupings, these are the levels' effects on each column."""
        return self._weights_and_means[1]

    @cached_property
    def centred_means(self) -> tuple[Floats, Floats]:
        """An origin for each column, and the means less that, which keep their digits far from zero."""
        return np.zeros(len(self.keys)), self.means

    def variances(self, contrasts: Any) -> Floats:
        """The variance over σ², were θ known, of each row of a sparse matrix times the effects."""
        return np.asarray(contrasts.power(2) @ (1 / self.weights))

    def robust_variances(self, contrasts: Any, terms: Floats, z: Floats) -> Floats:
        """What the effects add under a sandwich, from the `terms` that `covariance/meat.py` describes."""
        return np.asarray(
            contrasts.power(2) @ terms[:, 0] + 2 * np.einsum("ij,ij->i", z, contrasts @ terms[:, 1:])
        )

    @property
    def has_leverages(self) -> bool:
        return True

    def require_leverages(self, purpose: str, advice: str) -> None:
        if not self.has_leverages:
            why = f"{purpose} needs each row's leverage, and {TOO_MANY_LEVELS}, the limit."
            raise LimitError(f"{why} {advice}")

    def unconnected(self, contrasts: Any) -> Mask:
        """The rows of a sparse matrix over the levels whose sum of effects the data do not settle."""
        if self.drift is None:
            return np.zeros(contrasts.shape[0], bool)
        return np.asarray(np.abs(contrasts @ self.drift) > 1e-6)

    def unfixed(self, contrasts: Any) -> Mask:
        """Of those rows, the ones that need a slope which its level has too few rows to fix."""
        return np.zeros(contrasts.shape[0], bool)

    @property
    def settle_all(self) -> bool:
        """Whether no row of known levels is `unconnected`."""
        return self.drift is None

    @cached_property
    def are_intercepts(self) -> Mask:
        each = (np.tile(np.arange(width) == 0, len(own)) for own, width in zip(self.labels, self.widths))
        return np.concatenate([np.empty(0, bool), *each])

    def added_to(self, rows: RowLevels) -> Floats | Pair:
        """What the effects add to each row."""
        return rows.total(self.effects)

    def split(self, values: Floats) -> list[Floats]:
        """An array over the levels, as one for each grouping."""
        return [values[start:end] for start, end in pairwise(self.starts)]

    def each(self) -> Iterator[tuple[Grouping, Sequence[str], Floats]]:
        """Each grouping, with its labels and their effects."""
        return zip(self.groupings, self.labels, self.split(self.effects) if self else ())

    @cached_property
    def _known(self) -> list[Labels]:
        return list(map(Labels.of, self.labels))

    def of_rows(self, codes: Sequence[Codes[str]]) -> RowLevels:
        places = [known.places(Labels.of(own.labels))[own.codes] for known, own in zip(self._known, codes)]
        slopes = [LevelCodes.of(own).slopes_at(keys) for own, keys in zip(codes, self.slope_keys)]
        return RowLevels(self, places, slopes)


NO_LEVELS = Levels()


@dataclass(frozen=True, eq=False)
class RowLevels:
    """The levels of some rows."""

    levels: Levels
    places: list[Ints]  # for each grouping, each row's place among its labels, or -1 for an unseen level
    slopes: list[tuple[Floats, ...]]  # for each grouping, the columns of its slopes

    @property
    def single(self) -> Ints | None:
        """The places, if there is just one grouping and no slope. Only then does an effect stand alone."""
        return self.places[0] if len(self.places) == 1 and not self.slopes[0] else None

    def take(self, rows: Ints) -> RowLevels:
        slopes = [tuple(z[rows] for z in own) for own in self.slopes]
        return RowLevels(self.levels, [places[rows] for places in self.places], slopes)

    def indicators(self) -> Any:
        """A sparse matrix over all the levels, with what multiplies each effect. An unseen level has none."""
        return self.sparse().to_scipy()

    def sparse(self) -> Sparse:
        indices, values = [], []
        for places, slopes, start in zip(self.places, self.slopes, self.levels.starts):
            first, is_seen = start + np.maximum(places, 0) * (1 + len(slopes)), places >= 0
            indices += [first + a for a in range(1 + len(slopes))]
            values += [is_seen.astype(np.float64), *(np.where(is_seen, z, 0.0) for z in slopes)]
        starts, width = np.arange(len(indices[0]) + 1) * len(indices), self.levels.starts[-1]
        return Sparse(starts, np.column_stack(indices).ravel(), np.column_stack(values).ravel(), width)

    def orthogonal(self) -> list[Floats]:
        """For each absorbed category, what multiplies the orthogonal effects of each row's level."""
        bases = self.levels.moments.bases if self.levels.moments else ()
        return [basis.values(*own) for basis, own in zip(bases, zip(self.places, self.slopes))]

    def each(self, values: Floats, part: slice = slice(None)) -> Iterator[Floats]:
        """For each grouping, each row's entry of an array over the levels. It is zero for an unseen level.

        With slopes, that is the intercept's entry plus each slope's times its column.
        """
        for places, slopes, own in zip(self.places, self.slopes, self.levels.split(values)):
            first = places[part] * (1 + len(slopes)) if slopes else places[part]
            found = own.take(first, 0)
            for a, z in enumerate(slopes, 1):
                found += (own.take(first + a, 0).T * z[part]).T
            found[places[part] < 0] = 0
            yield found

    def total(self, values: Floats, part: slice = slice(None)) -> Floats:
        """The sum of those entries over the groupings."""
        return reduce(np.add, self.each(values, part))

    def with_effects(self, linear: Pair) -> Pair:
        return linear + self.levels.added_to(self) if self.places else linear

    def demeaned(self, matrix: Floats, part: slice = slice(None)) -> Floats:
        """The columns of this part of the rows, less their levels' means."""
        if not self.places:
            return matrix
        origin, means = self.levels.centred_means
        moved = matrix - origin
        moved -= self.total(means, part)
        return moved

    def variances(self) -> Floats | float:
        """What the levels' own means add to x'(X'WX)⁻¹x. NaN if there are too many to tell."""
        if self.places and self.single is None:
            return self.levels.variances(self.indicators())
        return self.total(1 / self.levels.weights) if self.places else 0.0

    def unseen_draws(self) -> Iterator[tuple[Floats, Floats]]:
        """For each grouping, rows × draws of the squared weights, which are zero for a level that was seen.

        Also each draw's variance over σ².
        """
        for k, (places, slopes) in enumerate(zip(self.places, self.slopes)):
            axes, variances = self.levels.axes(k)
            weights = np.column_stack([np.ones(len(places)), *slopes]) @ axes
            yield np.where(places[:, None] < 0, weights**2, 0.0), variances

    def unseen_variances(self) -> Floats | float:
        """Over σ². An unseen level's effects are a draw from the prior."""
        return sum((weights @ variances for weights, variances in self.unseen_draws()), 0.0)
