"""The effects of the levels that have no columns, with their slopes, in SQL."""

from collections.abc import Iterator, Sequence

import numpy as np

from ordinate.design.design import Design
from ordinate.fitted.levels.absorbed import RELATION_ROUNDING, SlopedLevels
from ordinate.fitted.levels.base import Levels
from ordinate.formula.terms import Grouping
from ordinate.kernels.pair import Floats
from ordinate.kernels.rows import Key
from ordinate.model.sql.stages import Sql
from ordinate.model.sql.values import Values


def level_summands(levels: Levels, effects: Floats, values: Values) -> Iterator[Sql]:
    """Of an array over the levels."""
    unseen = 0.0 if levels.takes_unseen else None
    for k, own in enumerate(levels.split(effects)):
        yield from _products(levels, k, levels.labels[k], own.reshape(-1, levels.widths[k]), unseen, values)


def need_unfixed_slopes(levels: Levels, values: Values) -> Iterator[Sql]:
    """The twin of `SlopedLevels.unfixed`: conditions, of which any one says that a row has no prediction."""
    s = values.s
    for k, (places, relations) in enumerate(levels.relations if isinstance(levels, SlopedLevels) else ()):
        owners, slopes = np.divmod(places, levels.widths[k])
        for slope in np.unique(slopes):
            labels = [levels.labels[k][owner] for owner in owners[slopes == slope].tolist()]
            parts = list(map(s.let, _products(levels, k, labels, relations[slopes == slope], 0.0, values)))
            sizes = s.joined("+", [s.call("ABS", part.copy()) for part in parts])
            yield s.apply(s.call("ABS", s.joined("+", parts)), ">", s.apply(sizes, "*", RELATION_ROUNDING))


def _products(
    levels: Levels, k: int, labels: Sequence[str], effects: Floats, otherwise: Sql, values: Values
) -> Iterator[Sql]:
    """For the ones and each slope of a grouping: the entry of the row's level, times the slope's column."""
    grouping = levels.groupings[k]
    for key, own in zip((None, *levels.slope_keys[k]), effects.T):
        found = values.by_label(grouping, dict(zip(labels, own.tolist())), otherwise)
        yield values.s.joined("*", [found, *_factors(values.design, grouping, key, values)]) if key else found


def _factors(design: Design, grouping: Grouping, key: Key, values: Values) -> Iterator[Sql]:
    """What is multiplied to give a slope's column. The columns of the first numeric factor vary fastest."""
    term, column, *cell = key
    for factor in grouping.slopes[term]:
        if category := design.category(factor):
            yield values.lookup(category, {cell.pop(0): 1.0}, 0.0, fill=category in design.imputed)
        else:
            column, own = divmod(column, design.width(factor))
            yield values.columns(factor.node)[own]
