"""The levels of absorbed categories, which are fixed effects: one or several, with or without slopes."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ordinate.fitted.levels.base import Levels, RowLevels
from ordinate.kernels.dispatch import matmul
from ordinate.kernels.pair import Floats, Ints, Mask, Pair
from ordinate.kernels.rows import Sparse
from ordinate.moments.absorbed.sweep import Sweep
from ordinate.solvers.absorbed import level_means
from ordinate.solvers.solution import Solution

_NO_DRIFT = 1e-7  # what a solver leaves of a slope that takes no part in a tie
RELATION_ROUNDING = 1e-12  # of the terms of a sum that should be zero


@dataclass(frozen=True, kw_only=True, eq=False)
class AbsorbedLevels(Levels):
    """One category of fixed effects."""

    are_free = True

    @cached_property
    def centred_means(self) -> tuple[Floats, Floats]:
        assert self.moments is not None
        overall = self.moments.overall.chosen((self.moments.keys[0], *self.keys))
        sums, exponents = overall.sums.hi[0, 0], overall.exponents
        origin = np.ldexp(sums[1:] / sums[0], exponents[1:] - exponents[0])
        return origin, self._raw(level_means(self.moments, self.keys, origin)[1])

    def _raw(self, orthogonal: Floats) -> Floats:
        return orthogonal

    def nested_df(self, nested: Collection[int]) -> float:
        """They cost no more than an intercept."""
        return self.rank - 1 if nested else 0

    @property
    def log_determinant(self) -> float:
        return float(np.log(self.weights).sum())


@dataclass(frozen=True, kw_only=True, eq=False)
class PanelLevels(AbsorbedLevels):
    """Several categories of fixed effects. Their indicators are not orthogonal, so a `Sweep` solves them."""

    @property
    def _sweep(self) -> Sweep:
        assert self.moments and self.moments.sweep
        return self.moments.sweep

    def solved(self, solution: Solution, response: int) -> Self:
        return replace(super().solved(solution, response), drift=self._sweep.equations.drift())

    def nested_df(self, nested: Collection[int]) -> float:
        return max(min(self._sweep.equations.connections.rank(list(nested)), self.rank) - 1, 0)

    @property
    def has_leverages(self) -> bool:
        return self.moments is None or self._sweep.equations.is_direct

    def variances(self, contrasts: Any) -> Floats:
        """NaN where there are too many levels to tell."""
        if not self.has_leverages:
            return np.where(abs(contrasts).sum(axis=1) > 0, np.nan, 0.0)
        assert self.moments is not None
        variances = self._sweep.equations.variances(contrasts)
        return np.asarray(np.ldexp(variances, -2 * self.moments.exponents[0]))


@dataclass(frozen=True, kw_only=True, eq=False)
class SlopedLevels(AbsorbedLevels):
    """Fixed effects with slopes. They are solved as orthogonal ones, and given as intercepts and slopes."""

    # Where a slope's column is far from zero, the intercept cancels most of its part, so both are pairs.
    low_effects: Floats = field(default_factory=lambda: np.empty(0))
    # For each grouping, the places and relations of its unfixed slopes, as in a `LevelBasis`.
    relations: tuple[tuple[Ints, Floats], ...] = ()

    @cached_property
    def transform(self) -> Any:
        """A sparse matrix from what multiplies each effect to what multiplies each orthogonal one."""
        from scipy.sparse import block_diag

        assert self.moments is not None
        return block_diag([basis.matrix() for basis in self.moments.bases], format="csr")

    def _holding(self, effects: Pair) -> Self:
        assert self.moments is not None
        bases, spans = self.moments.bases, pairwise(self.starts)
        raw = Pair.joined([basis.raw(effects[start:end]) for basis, (start, end) in zip(bases, spans)])
        relations = tuple((basis.unfixed, basis.relations) for basis in bases)
        return replace(self, effects=raw.hi, low_effects=raw.lo, relations=relations)

    def solved(self, solution: Solution, response: int) -> Self:
        found = super().solved(solution, response)
        if (drift := found.drift) is None:
            return found
        drift = np.where(self.are_intercepts | (np.abs(drift) > _NO_DRIFT), drift, 0.0)
        return replace(found, drift=self.transform.T @ drift)

    def added_to(self, rows: RowLevels) -> Pair:
        return matmul(rows.sparse(), Pair(self.effects, self.low_effects))

    @cached_property
    def means(self) -> Floats:
        return self._raw(super().means)

    def _raw(self, orthogonal: Floats) -> Floats:
        return np.asarray(self.transform.T @ orthogonal)

    @cached_property
    def _transposed(self) -> Any:
        return self.transform.T.tocsr()

    def variances(self, contrasts: Any) -> Floats:
        return super().variances(contrasts @ self._transposed)

    def robust_variances(self, contrasts: Any, terms: Floats, z: Floats) -> Floats:
        (width,), q = self.widths, contrasts @ self._transposed
        variances, entries = 2 * np.einsum("ij,ij->i", z, (q @ terms)[:, width:]), q.tocoo()
        for a in range(width if q.nnz else 0):
            partners = q[entries.row, entries.col - entries.col % width + a]
            variances += np.bincount(entries.row, entries.data * terms[entries.col, a] * partners, len(z))
        return np.asarray(variances)

    @cached_property
    def _relations(self) -> Any:
        """A sparse matrix over all the levels, with a column for each unfixed slope."""
        from scipy.sparse import vstack

        parts = []
        for (places, rows), start, width in zip(self.relations, self.starts, self.widths):
            at = (start + places - places % width)[:, None] + np.arange(width)
            starts = np.arange(len(places) + 1) * width
            parts.append(Sparse(starts, at.ravel(), rows.ravel(), self.starts[-1]).to_scipy())
        return vstack(parts).T.tocsr()

    def unfixed(self, contrasts: Any) -> Mask:
        sizes = abs(contrasts) @ abs(self._relations)
        excess = abs(contrasts @ self._relations) - RELATION_ROUNDING * sizes
        return np.asarray((excess > 0).sum(axis=1) > 0)

    @property
    def settle_all(self) -> bool:
        return self.drift is None and not any(len(places) for places, _ in self.relations)

    def unconnected(self, contrasts: Any) -> Mask:
        if self.drift is None:
            return self.unfixed(contrasts)
        sizes = abs(contrasts) @ np.abs(self.drift)
        # With no intercept to set the scale, a row of slopes has the units of their columns.
        bars = np.where(
            abs(contrasts) @ self.are_intercepts > 0, 1e-6 + RELATION_ROUNDING * sizes, 1e-6 * sizes
        )
        return np.asarray(self.unfixed(contrasts) | (np.abs(contrasts @ self.drift) > bars))


@dataclass(frozen=True, kw_only=True, eq=False)
class SlopedPanelLevels(SlopedLevels, PanelLevels):
    """Several categories of fixed effects, of which some have slopes."""
