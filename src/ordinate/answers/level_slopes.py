"""What the slopes of a grouping's levels add to an average marginal effect."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from ordinate.design.design import Design
from ordinate.design.encoding import Encoded
from ordinate.fitted.levels import RowLevels
from ordinate.formula.terms import Factor, term_columns


def taking_part(design: Design, column: str, asked: Collection[str]) -> list[int]:
    """The groupings whose effects change with the column, if that rests on the slopes of any.

    Random effects are the population's, which are zero, unless the question names their grouping.
    """
    formula, found = design.formula, []
    for k, grouping in enumerate(formula.groupings):
        if column in grouping.used_columns and (
            formula.absorbed or not set(grouping.columns).isdisjoint(asked)
        ):
            found.append(k)
    return found if any(formula.groupings[k].slopes for k in found) else []


def has_slopes_in(design: Design, column: str) -> bool:
    return column in term_columns(design.formula.slope_factors)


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
