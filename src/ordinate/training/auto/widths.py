"""How `--auto` spends its columns: which category is absorbed, and how many knots each curve gets."""

import math
from dataclasses import dataclass, replace
from typing import Self

from ordinate import limits
from ordinate.design.bases.smooth import Side, Smooth
from ordinate.design.design import Design
from ordinate.design.functions.calendar import DatePart
from ordinate.design.learned_state import Profile
from ordinate.formula.nodes import Name, columns_in
from ordinate.text import listed

_MOST_COLUMNS = 2_000
_MANY_LEVELS = 300  # the largest category is absorbed from here on
_LEVEL_CELLS = 5_000_000  # absorbed levels × columns
_ALL_KNOTS = 420
_LEAST_ROOM = 300
_LEAST_KNOTS, _MOST_KNOTS = 6, 100


@dataclass(frozen=True)
class Widths:
    rows: float  # of one model
    columns: int  # the most for the whole design
    curves: int
    responses: int = 1

    @classmethod
    def of(cls, design: Design, profiles: dict[str, Profile], by: str | None) -> Self:
        any_column, groups = next(iter(profiles.values())), level_count(profiles[by]) if by else 1
        columns = min(_MOST_COLUMNS, math.isqrt(limits.MOMENT_CELLS // 8 // groups))
        for absorbed in design.formula.grouping_columns:
            columns = min(columns, _LEVEL_CELLS // level_count(profiles[absorbed]))
        curves = sum(isinstance(f.node, Smooth) and not isinstance(f.node, Side) for f in design.factors)
        return cls((any_column.values.n + any_column.missing) / groups, columns, max(curves, 1))

    def room_for_interactions(self, taken: int) -> int:
        """In columns. Few rows cannot settle many more, and the time grows with their cube."""
        wanted = max(900 + self.rows / 6 - taken, _LEAST_ROOM)
        return int(min(wanted, (self.columns - taken) / self.responses))

    def room_for_bumps(self, taken: int) -> int:
        return self.columns * 3 // 2 - taken

    def knots(self, call: Smooth) -> int:
        """For a smooth, or for one side of an interaction."""
        if call.count:
            return call.count
        if isinstance(call, Side):
            usual = min(max(round(1.1 * self.rows**0.25), 7), 12)
        else:
            share = min(_ALL_KNOTS, self.columns // 2) // self.curves
            least = min(max(3 * limits.AUTO_TERMS // self.curves, 3), _LEAST_KNOTS)
            usual = max(min(int(1.3 * self.rows**0.4), _MOST_KNOTS, share), least)
        if not (isinstance(call.argument, DatePart) and call.argument.shows_holidays):
            return usual
        # A holiday falls on one day of the year, or on one weekday of one week.
        fine = min(self.rows // 30, 73) if isinstance(call, Side) else min(self.rows // 3, 366)
        return max(usual, min(int(fine), self.columns // (2 + self.curves)))


def level_count(profile: Profile) -> int:
    """Past the limit of exact quantiles this is a guess from above: no more levels than rows."""
    values = profile.values
    return int(values.n if values.shift else len(values.counts)) + (profile.missing > 0)


def with_largest_pooled(design: Design, profiles: dict[str, Profile], *, auto: bool) -> Design:
    """Absorb the pooled category of most levels. To `--auto`, any large category is a pooled one."""
    terms = design.formula.pooled_terms
    if auto:
        alone = {design.category(t[0]) or "": t for t in design.formula.terms if len(t) == 1}
        large = [c for c in alone if c in profiles and level_count(profiles[c]) >= _MANY_LEVELS]
        terms |= {column: alone[column] for column in large}
    if design.formula.groupings or not terms:
        return design
    largest = max(terms, key=lambda name: level_count(profiles[name]))
    return replace(design, formula=design.formula.pooling(terms[largest]))


def within_limit(design: Design, profiles: dict[str, Profile]) -> tuple[Design, list[str]]:
    """Leave out the largest of the categories that `.` brought, until the rest have room in the moments."""
    counts = {
        term: level_count(profiles[node.name])
        for term in design.formula.terms
        if len(term) == 1 and isinstance(node := term[0].node, Name) and design.category(term[0])
        if node.name in design.formula.from_dot
    }
    left_out = []
    while sum(counts.values()) > limits.MOMENT_COLUMNS - 3 * _ALL_KNOTS:
        left_out.append(max(counts, key=counts.__getitem__))
        del counts[left_out[-1]]
    if not left_out:
        return design, []
    terms = tuple(term for term in design.formula.terms if term not in left_out)
    names = listed(columns_in(*(term[0].node for term in left_out)), 40)
    note = f"--auto left out, since only one category can have thousands of levels: {names}."
    return replace(design, formula=replace(design.formula, terms=terms)), [note]
