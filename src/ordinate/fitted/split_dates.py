"""A fit seen with the parts of its dates as columns, so that a question can be about a month or a weekday."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ordinate.design.functions.calendar import part_of
from ordinate.design.questions.date_parts import split
from ordinate.fitted.fit import Fit


def with_dates_split(fit: Fit, named: Collection[str] = ()) -> Fit:
    """The same fit, with calendar calls as columns of their own. See `date_parts.split`."""
    design = split(fit.design, named)
    if not design.parts:
        return fit
    ranges = {column: ends for column, ends in fit.training.ranges.items() if column in design.ranged}
    for name, call in design.parts.items():
        column = call.column
        if not call.period and name in design.ranged and column in fit.training.ranges:
            ends = np.array(fit.training.ranges[column])
            first, last = part_of(call.function, ends, design.zones.get(column))
            ranges[name] = float(first), float(last)
    # A `cut` of a part has a new name.
    before, after = (map(each.category, each.factors) for each in (fit.design, design))
    levels = {new: fit.layout.levels[old] for old, new in zip(before, after) if old and new}
    layout = replace(fit.layout, design=design, levels=levels)
    return replace(fit, layout=layout, training=replace(fit.training, ranges=ranges))
