"""The average prediction along one column, and at each of a few values of a second."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ordinate.answers.averages import Averages
from ordinate.display.plots.binning import Groups
from ordinate.display.plots.effects.averaging import Changes, budget
from ordinate.display.plots.profiles import Profiler
from ordinate.display.plots.rows import floats
from ordinate.kernels.pair import Floats, Ints, Mask

MOST_CURVES = 4
USUAL = (0.05, 0.95)  # the quantiles between which a sentence follows a number
_COARSE, _FINE = 40, 200  # points along a number
MOST_IN_OWN_ORDER = 6


@dataclass(frozen=True, eq=False)
class Curve:
    held: dict[str, Any]  # any second column, and its value
    x: list[Any]  # numbers, or levels. All are where the curve has rows
    averages: Averages

    def take(self, places: list[int]) -> "Curve":
        return replace(self, x=[self.x[j] for j in places], averages=self.averages.take(places))


@dataclass(frozen=True, eq=False)
class Effect:
    profiler: Profiler
    term: str
    columns: list[str]  # the one along the axis, and any second
    carried: list[str]  # those that move with them
    curves: list[Curve]
    levels: dict[str, Any]  # those that are drawn, in order, if the first column is a category
    changes: Changes

    @property
    def column(self) -> str:
        return self.columns[0]

    @staticmethod
    def of(profiler: Profiler, term: str, room: int) -> "Effect":
        """`room` is for the names of levels. A curve that the data do not settle is left out."""
        column, *others = columns = profiler.columns_of(term)
        helds = [{c: value} for c in others for value in _few_values(profiler, c)] or [{}]
        carried = profiler.companions(columns)
        levels = profiler.shown_levels(column, room) if profiler.is_category(column) else {}
        is_binned = not levels and bool(set(profiler.companions([column])) & set(carried))
        points = []
        for held in helds:
            rows, sampled = (
                rows_at(profiler, frame, held, helds) for frame in (profiler.raw, profiler.sample)
            )
            if levels:
                own = _at_levels(profiler, column, levels, rows, sampled)
            elif is_binned:
                own = _in_bins(profiler, column, sampled)
            else:
                own = [(x, np.flatnonzero(sampled)) for x in _grid(profiler, columns, rows, len(helds))]
            points.append([(x, donors) for x, donors in own if len(donors) or not carried])
        every = [(held | {column: x}, donors) for held, own in zip(helds, points) for x, donors in own]
        given = {c: [at[c] for at, _ in every] for c in (others if is_binned else columns)}
        changes = Changes(profiler, given, [column] * is_binned + carried, [donors for _, donors in every])
        curves = _curves(changes, helds, [[x for x, _ in own] for own in points]) if every else []
        return Effect(profiler, term, columns, carried, curves, levels, changes)._in_order()

    def _in_order(self) -> "Effect":
        """Without the levels that have no prediction. Many with no order of their own go by their heights."""
        if not self.levels:
            return self
        heights: dict[str, float] = {}
        for curve in reversed(self.curves):
            heights |= zip(self.names(curve), curve.averages.values)
        names = [name for name in self.levels if name in heights]
        if len(names) > MOST_IN_OWN_ORDER and not self.profiler.has_order(self.column):
            names.sort(key=lambda name: -heights[name])
        return replace(self, levels={name: self.levels[name] for name in names})

    def names(self, curve: Curve) -> list[str]:
        return [self.profiler.label(self.column, level) for level in curve.x]

    def rows_of(self, curve: Curve, frame: Any) -> Mask:
        helds = [{c: value} for c in curve.held for value in _few_values(self.profiler, c)]
        return rows_at(self.profiler, frame, curve.held, helds)

    def heights(self, curve: Curve, frame: Any) -> Floats:
        """The curve's height at each row's own value."""
        if not self.levels:
            return np.interp(floats(frame, self.column), curve.x, curve.averages.values)
        known = dict(zip(self.names(curve), curve.averages.values))
        return np.array([known.get(name, np.nan) for name in self.profiler.labels(frame, self.column)])


def _curves(changes: Changes, helds: Sequence[dict[str, Any]], xs: Sequence[list[Any]]) -> list[Curve]:
    averages, curves = changes.averages(), []
    for held, x, ends in zip(helds, xs, pairwise(accumulate(map(len, xs), initial=0))):
        curve = Curve(held, x, averages.take(slice(*ends)))
        if known := np.flatnonzero(np.isfinite(curve.averages.values)).tolist():
            curves.append(curve.take(known))
    return curves


def _few_values(profiler: Profiler, column: str) -> list[Any]:
    """At which a second column is held."""
    if profiler.is_category(column):
        return list(profiler.shown_levels(column, MOST_CURVES).values())
    values = profiler.values(column).tolist()
    return values if len(values) <= MOST_CURVES else sorted(set(profiler.quantiles(column, [0.1, 0.5, 0.9])))


def rows_at(profiler: Profiler, frame: Any, held: dict[str, Any], every: Sequence[dict[str, Any]]) -> Mask:
    """The rows that have the held level, or are nearer the held number than any of the others."""
    for column, value in held.items():
        if profiler.is_category(column):
            return np.asarray(profiler.labels(frame, column) == profiler.label(column, value))
        x, values = floats(frame, column), np.array([each[column] for each in every])
        return np.asarray(np.isfinite(x) & (values[np.abs(x[:, None] - values).argmin(axis=1)] == value))
    return np.ones(len(frame), bool)


def _at_levels(
    profiler: Profiler, column: str, levels: dict[str, Any], rows: Mask, sampled: Mask
) -> list[tuple[Any, Ints]]:
    present, own = set(profiler.labels(profiler.raw, column)[rows]), profiler.labels(profiler.sample, column)
    return [(x, np.flatnonzero(sampled & (own == name))) for name, x in levels.items() if name in present]


def _in_bins(profiler: Profiler, column: str, sampled: Mask) -> list[tuple[Any, Ints]]:
    """Bins of equal size, each at the value in it that is nearest its mean."""
    x = floats(profiler.sample, column)
    rows = np.flatnonzero(sampled & np.isfinite(x))
    if not len(rows):
        return []
    groups = Groups.along(x[rows], profiler.represented[rows], _COARSE)
    each = (rows[groups.codes == code] for code in range(groups.codes.max() + 1))
    means = groups.means(x[rows])
    return [(float(x[own][np.abs(x[own] - mean).argmin()]), own) for own, mean in zip(each, means)]


def _grid(profiler: Profiler, columns: list[str], rows: Mask, curves: int) -> list[float]:
    """Over the range of these rows, and closest where rows are many."""
    column = columns[0]
    x, values = floats(profiler.raw, column)[rows], profiler.values(column)
    if not len(x := x[np.isfinite(x)]):
        return []
    if len(values) > 2 and column not in profiler.fit.design.parts:
        is_cheap = curves * _FINE * len(profiler.distinct_but_for(columns)[0]) <= budget(profiler)
        half = (_FINE if is_cheap else _COARSE) // 2
        if len(values) > half:
            values = np.array(profiler.quantiles(column, [*np.linspace(0, 1, half), *USUAL]))
        values = np.append(values, np.linspace(x.min(), x.max(), half))
    return list(np.unique(values[(x.min() <= values) & (values <= x.max())]).tolist())
