"""Adds newer rows to older ones that are discounted, and keeps count of what the older ones still tell.

A discount is no precision weight: an old row is as noisy as a new one, and only counts as less than a row.
So the squared residuals add up to σ²·(Σd − Σd·h), for discounts d and leverages h.
"""

from collections.abc import Collection
from dataclasses import replace
from numbers import Real

import numpy as np
import polars as pl

from ordinate.errors import OptionError
from ordinate.fitted.memory import Memory
from ordinate.kernels.pair import Floats
from ordinate.kernels.rows import RESPONSE_TERM
from ordinate.moments.absorbed.levels import LevelSums
from ordinate.moments.cells import diagonals
from ordinate.moments.moments import Moments
from ordinate.text import as_typed
from ordinate.training.gathering.main_pass import Gathered

_LEAST_FACTOR = 1e-30


def check_forgetting(factor: float) -> None:
    if isinstance(factor, bool) or not isinstance(factor, Real) or not _LEAST_FACTOR <= float(factor) <= 1:
        raise OptionError(
            f"{as_typed('--forget', 'forget')} is {factor!r}. "
            f"Give a forgetting factor from {_LEAST_FACTOR:g} to 1, which forgets nothing."
        )


def joined(older: Gathered, newer: Gathered, factor: float) -> Gathered:
    if factor == 1 and not (older.memories or newer.memories):
        return older + newer
    older, newer = _faded(older, factor, _memories(newer)), _faded(newer, 1.0, _memories(older))
    total = older + newer
    assert older.moments is not None and total.moments is not None
    before, memories = _memories(older), _memories(newer)
    for group, share in zip(older.moments.groups, _older_shares(older.moments, total.moments).tolist()):
        old = before[group]
        if new := memories.get(group):
            old = Memory(old.rows + new.rows, share * old.discount + (1 - share) * new.discount)
        memories[group] = old
    return replace(total, memories=memories)


def discount_of(gathered: Gathered, factor: float, other: Gathered) -> float:
    """What `joined` multiplies the weights of an only group by."""
    return _discounts(gathered, factor, _memories(other))[1][0]


def _faded(gathered: Gathered, factor: float, others: Collection[str]) -> Gathered:
    memories, factors = _discounts(gathered, factor, others)
    if gathered.moments and min(factors) < 1:
        of_groups = dict(zip(memories, factors))
        sums = {group: own * of_groups[group] for group, own in (gathered.sampling_sums or {}).items()}
        moments = gathered.moments.discounted(np.array(factors))
        gathered = replace(gathered, moments=moments, sampling_sums=sums)
    return replace(gathered, memories=memories)


def _discounts(
    gathered: Gathered, factor: float, others: Collection[str]
) -> tuple[dict[str, Memory], list[float]]:
    """With pooled levels, a group that is not among the others puts off its discount until it is.

    Its spreads would otherwise fade with its rows, and take the levels' effects with them.
    """
    if factor < 1 and gathered.design.formula.absorbed[1:]:
        raise OptionError(
            "Forgetting does not go with several absorbed categories, since the rows that connect their "
            "levels would fade away. Leave it out, or fit all the rows again with weights."
        )
    memories, factors = _memories(gathered), []
    for group, memory in memories.items():
        owed = max(factor * memory.owed, _LEAST_FACTOR)
        if gathered.design.has_pooled and group not in others:
            memories[group], owed = replace(memory, owed=owed), 1.0
        else:
            memories[group] = Memory(max(owed * memory.rows, _LEAST_FACTOR), owed * memory.discount)
        factors.append(owed)
    return memories, factors


def _memories(gathered: Gathered) -> dict[str, Memory]:
    counts = zip(gathered.moments.groups, gathered.moments.counts.tolist()) if gathered.moments else ()
    return {group: Memory(count, 1.0) for group, count in counts} | dict(gathered.memories or {})


def _older_shares(older: Moments, total: Moments) -> Floats:
    """For each older group, the share of the leverage that its older rows hold.

    That is taken as their mean share of each column's squares and of each level's weight. It comes close
    both for rows that are alike from part to part, and for levels that come and go.
    """
    groups, size = len(older.groups), len(older.keys)  # both come first in the total
    squares = diagonals(total.held).hi[:groups]
    counted = (squares > 0) & np.array([key[0] != RESPONSE_TERM for key in total.keys])
    counted[:, 0] = total.level_sums is None  # the levels take the intercept's place
    shifts = 2 * (older.exponents - total.exponents[:size])
    own = np.ldexp(diagonals(older.held).hi, shifts)
    shares = np.divide(own, squares[:, :size], out=np.zeros_like(own), where=counted[:, :size]).sum(axis=1)
    counts = counted.sum(axis=1)
    if older.level_sums and total.level_sums:
        for old, new in zip(older.level_sums.categories, total.level_sums.categories):
            both = _weights(old).join(_weights(new), on=("group", "level"), maintain_order="left")
            of_levels = np.ldexp(both["weight"].to_numpy(), shifts[0]) / both["weight_right"].to_numpy()
            shares += np.bincount(both["group"], of_levels, groups)
            counts += np.bincount(new.groups)[:groups]
    return np.asarray(shares / counts)


def _weights(levels: LevelSums) -> pl.DataFrame:
    columns = {"group": levels.groups.astype(np.int64), "level": levels.labels.values.cast(pl.String)}
    return pl.DataFrame({**columns, "weight": levels.totals.hi[:, 0]})
