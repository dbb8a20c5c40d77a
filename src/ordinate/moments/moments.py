"""The moments of some rows, for one group or many."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from ordinate import limits
from ordinate.errors import LimitError
from ordinate.kernels.dispatch import PRECISION
from ordinate.kernels.pair import Floats, Ints, Mask, Pair
from ordinate.kernels.rows import Key, union
from ordinate.moments.absorbed.basis import LevelBasis, basis_of
from ordinate.moments.absorbed.levels import LevelSums, floored
from ordinate.moments.absorbed.panel import Panel
from ordinate.moments.absorbed.sweep import Sweep
from ordinate.moments.cells import FilledCells, compact

EMPTY = -(1 << 20)  # the exponent of a column of zeros, so that any other outweighs it
_PLAIN_POWER = 150  # a column whose norm is within 2^±150 needs no exponent


class TooWide(LimitError):
    """There are too many columns for moments. The caller knows their names."""

    def __init__(self, problem: str, advice: str = "", keys: tuple[Key, ...] = ()) -> None:
        super().__init__(f"{problem} {advice}".rstrip())
        self.problem, self.keys = problem, keys


def check_size(keys: tuple[Key, ...], groups: int, most: int = limits.MOMENT_COLUMNS) -> None:
    if len(keys) > most and len(set(keys)) > most:
        raise TooWide(f"The design has over {most:,} columns.", keys=keys)
    if groups * len(keys) ** 2 > limits.MOMENT_CELLS:
        raise LimitError(
            f"{groups:,} groups of {len(keys):,} columns need over {limits.MOMENT_CELLS:,} moments, "
            "which is the limit. Use fewer groups or fewer columns."
        )


def _widened(levels: LevelSums | Panel, columns: Ints, width: int) -> Any:
    """Put column j at columns[j], among zeros."""

    def widen(sums: Pair) -> Pair:
        wider = Pair.zeros(sums.shape[0], width)
        wider[:, columns] = sums
        return wider

    return levels if np.array_equal(columns, np.arange(width)) else levels.with_columns(widen)


@dataclass(frozen=True, eq=False)
class Moments:
    """Σw·zᵢ·zⱼ = sums[group, i, j] · 2^(exponents[i] + exponents[j]). The first column is the ones."""

    keys: tuple[Key, ...]
    held: Pair | FilledCells
    exponents: Ints  # zero unless a column is so large or small that its squares would not fit
    counts: Floats  # rows in each group
    log_weights: Floats  # Σ log w in each group
    groups: tuple[str, ...] = ("",)
    level_sums: LevelSums | Panel | None = None  # of the categories that are absorbed or pooled
    precision: float = PRECISION  # a product's error as a share of the norms, which decides what is zero
    rounding: float = 0.0  # that of plain products, as a share of the spreads. It is small in every direction

    @cached_property
    def sums(self) -> Pair:
        """This is kept once it is formed, so what needs only some columns takes them with `chosen` first."""
        return self.held.dense() if isinstance(self.held, FilledCells) else self.held

    @property
    def powers(self) -> Ints:
        """The exponents, with zero for a column of zeros."""
        return np.where(self.exponents == EMPTY, 0, self.exponents)

    @cached_property
    def bases(self) -> list[LevelBasis]:
        """Of each absorbed category."""
        return list(map(basis_of, self.level_sums.categories)) if self.level_sums else []

    @cached_property
    def sweep(self) -> Sweep | None:
        """Of a single group, if several categories are absorbed. One solve serves all uses of the columns."""
        panel = self.level_sums
        return Sweep.of(self.sums[0], panel, self.bases) if isinstance(panel, Panel) else None

    @property
    def needs_sweep(self) -> bool:
        """Whether the absorbed effects are not orthogonal as they stand."""
        levels = self.level_sums
        return isinstance(levels, Panel) or bool(levels and levels.slope_keys)

    @cached_property
    def _swept(self) -> Moments:
        assert self.level_sums
        if self.sweep is None:
            sums = self.bases[0].orthogonal(self.level_sums.sums)
            return replace(self, level_sums=self.level_sums.with_sums(sums))
        largest = self.level_sums.categories[self.sweep.equations.connections.order[0]]
        sums = self.sweep.products.reshape(*self.sums.shape)
        return replace(self, held=sums, level_sums=largest.with_sums(self.sweep.level_sums))

    @property
    def swept(self) -> Moments:
        """The moments of what the smaller absorbed categories leave, with the largest as the only one.

        Its `sums` are those of orthogonal effects, so they go with its `weights`, and not with its `blocks`.
        """
        return self._swept if self.needs_sweep else self

    @cached_property
    def swept_norms(self) -> Floats:
        """Products err by precision·norm², so larger norms carry the sweep's error into every judgement."""
        sweep, levels, squares = self.sweep, self.swept.level_sums, np.zeros(len(self.keys))
        assert isinstance(levels, LevelSums)
        order = sweep.equations.connections.order if sweep else [0]
        if levels.slope_keys:
            squares += self.bases[order[0]].squared_sizes(levels.sums.hi / levels.weights.hi[:, None])
        if sweep is None:
            return np.sqrt(squares)
        ends = np.cumsum(np.diff(sweep.equations.connections.starts)[order[1:]])
        for k, effects in zip(order[1:], np.split(sweep.effects, ends)):
            squares += self.bases[k].squared_sizes(effects)
        return np.asarray(np.hypot(np.sqrt(squares), sweep.errors / np.sqrt(self.precision)))

    @property
    def overall(self) -> Moments:
        """Without the sums of the levels, so that nothing is taken within them."""
        return replace(self, level_sums=None) if self.level_sums else self

    @property
    def absorbed_rank(self) -> int:
        """The absorbed effects that are not redundant."""
        if self.sweep:
            return self.sweep.equations.rank
        if not isinstance(levels := self.level_sums, LevelSums):
            return 0
        return len(levels.labels) * levels.width - len(self.bases[0].unfixed)

    def picked(self, values: Floats, keys: Sequence[Key]) -> Floats:
        """From an array whose last axis is these columns, the chosen ones. An unseen one is zero."""
        places = np.minimum(union(self.keys, tuple(keys))[1], len(self.keys))
        return np.concatenate([values, np.zeros((*values.shape[:-1], 1))], axis=-1).take(places, -1)

    def __add__(self, other: Moments) -> Moments:
        """Match columns by key and groups by label, bring both to the larger exponents, and add."""
        same = self.keys == other.keys and self.groups == other.groups
        keys, columns = (self.keys, np.arange(len(self.keys))) if same else union(self.keys, other.keys)
        groups, places = union(self.groups, other.groups)
        check_size(keys, len(groups))
        own, exponents = np.arange(len(self.keys)), np.full(len(keys), EMPTY)
        exponents[own] = self.exponents
        exponents[columns] = np.maximum(exponents[columns], other.exponents)
        first, second = self.rescaled(exponents[own]), other.rescaled(exponents[columns])
        sums: Pair | FilledCells
        if len(groups) == 1 and (isinstance(first.held, FilledCells) or isinstance(second.held, FilledCells)):
            earlier = FilledCells.of(first.held).moved(own, len(keys))
            sums = compact(earlier + FilledCells.of(second.held).moved(columns, len(keys)))
        elif same:
            sums = first.sums + second.sums
        else:
            sums = Pair.zeros(len(groups), len(keys), len(keys))
            sums[: len(self.groups), : len(own), : len(own)] = first.sums
            sums[np.ix_(places, columns, columns)] += second.sums
        totals = np.zeros((2, len(groups)))
        totals[:, : len(self.groups)] = self.counts, self.log_weights
        totals[:, places] += np.array([other.counts, other.log_weights])
        levels = None
        if first.level_sums and second.level_sums:
            later = second.level_sums if self.groups == other.groups else second.level_sums.regrouped(places)
            levels = _widened(first.level_sums, own, len(keys)) + _widened(later, columns, len(keys))
        errors = max(self.precision, other.precision), max(self.rounding, other.rounding)
        return Moments(keys, sums, exponents, totals[0], totals[1], groups, levels, *errors)

    def rescaled(self, exponents: Ints) -> Moments:
        shift = np.where(self.exponents == EMPTY, 0, self.exponents - exponents)
        if not shift.any():
            return self
        levels = self.level_sums and self.level_sums.scaled(shift[0] + shift)
        held = self.held
        if isinstance(held, FilledCells):
            held = replace(held, values=held.values.scaled(shift[held.rows] + shift[held.columns]))
        else:
            held = held.scaled(shift[:, None] + shift)
        return replace(self, held=held, exponents=exponents, level_sums=levels)

    def discounted(self, factor: Floats) -> Moments:
        """The moments had every weight been multiplied by its group's factor."""
        weights, empty = self.sums.hi[:, 0, 0], self.exponents == EMPTY
        factors = floored(factor, weights, weights.max())
        levels = self.level_sums and self.level_sums.discounted(factors)
        moments = replace(self, held=self.sums * factors[:, None, None], level_sums=levels)
        # A level that is not seen again fades without end, so its size moves into its exponent.
        squares = moments.sums.hi.diagonal(axis1=1, axis2=2).max(axis=0)
        powers = moments.exponents + np.frexp(squares)[1] // 2
        return moments.rescaled(np.where(empty, EMPTY, np.where(np.abs(powers) < _PLAIN_POWER, 0, powers)))

    def counted(self, share: float) -> Moments:
        """The moments had each row been this share of an observation: weights and counts both scale."""
        if share == 1:
            return self
        held, levels = self.held, self.level_sums and self.level_sums.times(share)
        held = replace(held, values=held.values * share) if isinstance(held, FilledCells) else held * share
        counts, log_weights = self.counts * share, self.log_weights * share
        return replace(self, held=held, counts=counts, log_weights=log_weights, level_sums=levels)

    def shifted(self, key: Key, shift: float, squares: float) -> Moments:
        """Of one group, had `shift` been added to this column. Then `squares` is added to its Σw·z² alone."""
        j, exponents = self.keys.index(key), self.exponents.copy()
        exponents[j] = max(exponents[j], exponents[0])
        moments, step = self.rescaled(exponents), float(np.ldexp(shift, exponents[0] - exponents[j]))

        def with_shift(sums: Pair) -> Pair:
            sums = sums.copy()
            sums[..., j] += sums[..., 0] * step
            return sums

        sums = with_shift(with_shift(moments.sums).transposed())
        sums[:, j, j] += np.ldexp(squares, -2 * exponents[j])
        levels = moments.level_sums and moments.level_sums.with_columns(with_shift)
        return replace(moments, held=sums, exponents=exponents, level_sums=levels)

    def group(self, index: int, present: Mask) -> Moments:
        """One group's moments, with its own absorbed levels and only the columns that are `present` in it."""
        keys, only = tuple(compress(self.keys, present)), slice(index, index + 1)
        sums, exponents = self.sums[only][:, present][:, :, present], self.exponents[present]
        levels = self.level_sums and self.level_sums.group(index).with_columns(lambda own: own[:, present])
        totals = self.counts[only], self.log_weights[only]
        return Moments(keys, sums, exponents, *totals, ("",), levels, self.precision, self.rounding)

    def chosen(self, keys: Sequence[Key]) -> Moments:
        """These columns, in this order. One that was never seen is all zeros."""
        if tuple(keys) == self.keys:
            return self
        known = {key: place for place, key in enumerate(self.keys)}
        places = np.array([known.get(key, -1) for key in keys], dtype=np.int64)
        exponents, unseen, zero = self.exponents[places], places < 0, Pair.of(0.0)
        sums: Pair | FilledCells
        if isinstance(self.held, FilledCells) and len(set(keys)) == len(keys):
            sums = self.held.taken(places)
        else:
            sums = self.sums.square(places)
            if unseen.any():
                sums[:, unseen], sums[:, :, unseen] = zero, zero
        of_levels = self.level_sums.sums.take(places, 1) if self.level_sums else Pair.zeros(0, len(keys))
        if unseen.any():
            exponents[unseen], of_levels[:, unseen] = EMPTY, zero
        levels = self.level_sums and self.level_sums.with_sums(of_levels)
        return replace(self, keys=tuple(keys), held=sums, exponents=exponents, level_sums=levels)
