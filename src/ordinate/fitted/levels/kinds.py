"""The kind of levels that a formula has."""

from collections.abc import Sequence

from ordinate.fitted.levels.absorbed import AbsorbedLevels, PanelLevels, SlopedLevels, SlopedPanelLevels
from ordinate.fitted.levels.base import NO_LEVELS, Levels
from ordinate.fitted.levels.pooled import PooledLevels
from ordinate.formula.terms import Formula
from ordinate.kernels.rows import Key
from ordinate.moments.moments import Moments


def kind_of_levels(formula: Formula) -> type[Levels]:
    if formula.pooled:
        return PooledLevels
    if formula.slope_factors:
        return SlopedPanelLevels if formula.absorbed[1:] else SlopedLevels
    return PanelLevels if formula.absorbed[1:] else AbsorbedLevels if formula.absorbed else Levels


def unsolved_levels(formula: Formula, moments: Moments | None, keys: Sequence[Key]) -> Levels:
    """They have no effects until they are `solved`."""
    if moments is None or moments.level_sums is None:
        return NO_LEVELS
    categories = moments.level_sums.categories
    count = sum(len(own.labels) * own.width for own in categories)
    return kind_of_levels(formula)(
        groupings=formula.groupings,
        labels=tuple(category.labels for category in categories),
        slope_keys=tuple(category.slope_keys for category in categories),
        rank=count if formula.pooled else moments.absorbed_rank,
        moments=moments,
        keys=keys,
    )
