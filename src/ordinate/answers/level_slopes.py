"""What the slopes of a grouping's levels add to an average marginal effect."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from ordinate.design.design import Design
from ordinate.design.encoding import Encoded, encode
from ordinate.fitted.levels.base import RowLevels
from ordinate.formula.terms import Factor
from ordinate.tables.batch import Batch


def taking_part(design: Design, column: str, asked: Collection[str]) -> list[int]:
    """The groupings whose effects change with the column, if that rests on the slopes of any.

    Random effects are the population's, which are zero, unless the question names their grouping.
    """
    formula, found = design.formula, []
    for k, grouping in enumerate(formula.groupings):
        if column in grouping.used_columns and design.takes_part(grouping, asked):
            found.append(k)
    return found if any(formula.groupings[k].slopes for k in found) else []


def in_own_levels(design: Design, changed: Encoded, batch: Batch, asked: Collection[str]) -> Encoded:
    """A row of `batch` that is given another treatment stays in its plot of (1 | block:treatment)."""
    groupings = design.formula.groupings
    stays = [
        not design.takes_part(own, asked) and not set(own.columns).isdisjoint(asked) for own in groupings
    ]
    if not any(stays):
        return changed
    each = zip(encode(design, batch, predicting=True).groupings, changed.groupings, stays)
    kept = (
        replace(old, slope_keys=new.slope_keys, slopes=new.slopes) if stay else new for old, new, stay in each
    )
    return replace(changed, groupings=tuple(kept))


def differentiated(design: Design, encoded: Encoded, factor: Factor) -> Encoded:
    """Of rows in which one factor gave its derivative: a slope that lacks it has a column of zeros."""
    groupings = []
    for grouping, own in zip(design.formula.groupings, encoded.groupings):
        holds = (factor in grouping.slopes[key[0]] for key in own.slope_keys)
        slopes = tuple(z if kept else np.zeros(len(z)) for z, kept in zip(own.slopes, holds))
        groupings.append(replace(own, slopes=slopes))
    return replace(encoded, groupings=tuple(groupings))


def on_effects(rows: RowLevels, groupings: Collection[int], *, with_intercepts: bool) -> Any:
    """As `RowLevels.indicators`, for only some groupings."""
    levels = rows.levels
    counts = np.repeat([k in groupings for k in range(len(levels.groupings))], np.diff(levels.starts))
    matrix = rows.indicators()
    matrix.data *= (counts if with_intercepts else counts & ~levels.are_intercepts)[matrix.indices]
    matrix.eliminate_zeros()
    return matrix
