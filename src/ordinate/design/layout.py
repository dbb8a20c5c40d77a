"""The model's columns, in order and by name, once the levels are known. Contrasts follow R."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product, repeat
from typing import Self

import numpy as np

from ordinate import limits
from ordinate.design.bases.bumps import Joint
from ordinate.design.bases.smooth import CubicSmooth, HatSmooth, Side, Smooth
from ordinate.design.crossing import parts_of
from ordinate.design.design import MISSING_LEVEL, Design
from ordinate.design.functions.kinds import Basis
from ordinate.errors import LimitError
from ordinate.formula.functions import Function, Pooled, Wrapper
from ordinate.formula.nodes import Name, Node
from ordinate.formula.terms import Factor, Grouping, Term, term_label
from ordinate.kernels.pair import Floats, Ints, Mask
from ordinate.kernels.rows import INTERCEPT, Key
from ordinate.tables.columns.column_type import label_of
from ordinate.text import quoted

LevelsByColumn = Mapping[str, tuple[str, ...]]
"""The levels of each column that is used as a category, in order."""
_Column = tuple[Key, tuple[str | int, ...]]  # its key, and the level or the column of each factor


def levels_in(design: Design, keys: Iterable[Key]) -> LevelsByColumn:
    cells = [key for key in keys if len(key) > 2]
    if not cells:
        return {}
    columns = [[column for f in term if (column := design.category(f))] for term in design.formula.terms]
    found: dict[str, set[str]] = {column: set() for names in columns for column in names}
    for term, _, *cell in cells:
        for column, level in zip(columns[term], cell):
            found[column].add(level)
    return {column: ordered(design, column, levels) for column, levels in found.items()}


def ordered(design: Design, column: str, levels: Iterable[str]) -> tuple[str, ...]:
    """Numbers by value, an ordered category in its own order, other text by code point; missing last."""
    present = set(levels)
    if call := design.derived.get(column):
        return call.ordered(present, design.state_of(call))
    if grouping := design.crossings.get(column):
        return _ordered_cells(design, grouping, present)
    real = sorted(present - {MISSING_LEVEL})
    if design.kinds[column] == "number" or column in design.paddings:
        real.sort(key=float)
    if column in design.orders:
        real = list(dict.fromkeys([*(level for level in design.orders[column] if level in present), *real]))
    return tuple(dict.fromkeys([*real, *present & {MISSING_LEVEL}]))


def _by_value(label: str) -> float:
    return np.inf if label == MISSING_LEVEL else float(label)


def _ordered_cells(design: Design, grouping: Grouping, labels: set[str]) -> tuple[str, ...]:
    """By their parts, of which the first changes slowest."""
    cells = {label: parts_of(label) if grouping.factors[1:] else [label] for label in labels}
    ranks = []
    for factor, levels in zip(grouping.factors, map(set, zip(*cells.values()))):
        is_calendar = factor.label in design.parts or not isinstance(factor.node, Name)
        order = sorted(levels, key=_by_value) if is_calendar else ordered(design, factor.label, levels)
        ranks.append({level: rank for rank, level in enumerate(order)})
    return tuple(sorted(cells, key=lambda label: [own[part] for own, part in zip(ranks, cells[label])]))


@dataclass(frozen=True, eq=False)
class Layout:
    design: Design
    levels: LevelsByColumn
    all_levels: bool = False  # a penalised category has no reference level

    @cached_property
    def _codings(self) -> list[list[Sequence[str] | range]]:
        """For each factor of each term, the levels that get a column, or the range of its numeric columns.

        By R's rule of marginality, a category loses its reference level if the term without it is within
        an earlier term.
        """
        design = self.design
        codings = []
        earlier: list[frozenset[Factor]] = []
        spanned = design.formula.intercept
        for term in design.formula.terms:
            coding: list[Sequence[str] | range] = []
            for factor in term:
                if not (column := design.category(factor)):
                    coding.append(range(design.width(factor)))
                    continue
                if isinstance(factor.node, Wrapper):  # its prior settles what a reference level would
                    coding.append(self.levels[column])
                    continue
                rest = frozenset(term) - {factor}
                contrasts = spanned and (not rest or any(rest <= other for other in earlier))
                spanned = True  # without an intercept, the first category takes its place
                levels = self.levels[column]
                asked = self.reference(factor, column)
                reference = asked if asked in levels else levels[0]
                if factor.option("relevel"):
                    levels = (reference, *(x for x in levels if x != reference))
                has_reference = contrasts and not self.all_levels
                coding.append([x for x in levels if x != reference] if has_reference else levels)
            if self.levels:
                earlier.append(frozenset(term))
            codings.append(coding)
        return codings

    def reference(self, factor: Factor, column: str) -> str:
        """The level that `ref=` asks for, which the rows may lack; else the first."""
        levels = self.levels[column]
        if (given := factor.option("ref")) is None:
            return levels[0]
        kind = self.design.kinds.get(column, "text")  # a derived category is no column
        if isinstance(given, str):
            return given.capitalize() if kind == "boolean" else given
        if factor.option("relevel") and given in range(1, len(levels) + 1):  # R counts the levels
            return levels[int(given) - 1]
        return label_of(given, kind)

    @cached_property
    def references(self) -> dict[Factor, str]:
        """The level that has no column, for each category that lacks one in some term."""
        found = {}
        for term, coding in zip(self.design.formula.terms, self._codings) if self.levels else ():
            for factor, kept in zip(term, coding):
                if (column := self.design.category(factor)) and len(kept) < len(self.levels[column]):
                    (found[factor],) = set(self.levels[column]).difference(kept)
        return found

    def without_instruments(self) -> Self:
        if not self.design.formula.instruments:
            return self
        design = self.design.without_instruments()
        used = set(map(design.category, design.factors))
        return replace(self, design=design, levels={c: own for c, own in self.levels.items() if c in used})

    def absent_references(self) -> list[tuple[Factor, str, str]]:
        """Each factor whose reference is not among the levels, with its column and that label."""
        absent = []
        for factor in self.design.factors if self.levels else ():
            column = self.design.category(factor)
            if column and (label := self.reference(factor, column)) not in self.levels[column]:
                absent.append((factor, column, label))
        return absent

    @cached_property
    def _widths(self) -> list[int]:
        return [math.prod(map(len, coding)) for coding in self._codings]

    def sizes(self, term: int) -> list[int]:
        """How many columns or levels each factor of a term brings."""
        return list(map(len, self._codings[term]))

    def coding(self, term: int, place: int) -> Floats:
        """Levels × columns, for the category at this place in a term. A reference level's row is zero."""
        column = self.design.category(self.design.formula.terms[term][place])
        assert column is not None
        return np.equal.outer(self.levels[column], self._codings[term][place]).astype(np.float64)

    def check_width(self, most: int, advice: str = "") -> None:
        widths = self._widths
        total = sum(widths) + int(self.design.has_intercept_column)
        if total > most:
            term = term_label(self.design.formula.terms[widths.index(max(widths))])
            raise LimitError(
                f"The design has {total:,} columns, {max(widths):,} of them "
                f"from {quoted(term)}; the limit is {most:,}. {advice}".strip()
            )

    @cached_property
    def _columns(self) -> list[_Column]:
        self.check_width(limits.DESIGN_COLUMNS)
        columns: list[_Column] = [(INTERCEPT, ())] if self.design.has_intercept_column else []
        for index, coding in enumerate(self._codings):
            for backwards in product(*reversed(coding)):
                j = 0
                cell = []
                for choices, choice in zip(reversed(coding), backwards):
                    if isinstance(choice, int):
                        j = j * len(choices) + choice
                    else:
                        cell.append(choice)
                columns.append(((index, j, *cell[::-1]), backwards[::-1]))  # type: ignore[arg-type]
        return columns

    @cached_property
    def keys(self) -> tuple[Key, ...]:
        return tuple(key for key, _ in self._columns)

    @cached_property
    def names(self) -> tuple[str, ...]:
        terms = self.design.formula.terms
        return tuple(_name(terms[key[0]], own) if own else "Intercept" for key, own in self._columns)

    @cached_property
    def terms(self) -> Ints:
        """Each column's term, or -1 for the intercept."""
        return np.array([key[0] for key in self.keys], dtype=np.int64)

    @cached_property
    def standardised(self) -> Mask:
        """The columns that involve a numeric variable, other than through `smooth`."""

        def is_numeric(factor: Factor) -> bool:
            if isinstance(factor.node, Name):
                return self.design.kinds[factor.node.name] in ("number", "date")
            return not isinstance(factor.node, Function) or factor.node.is_standardised

        return self._columns_with(is_numeric)

    @cached_property
    def smooth(self) -> Mask:
        """The columns of smooths, of one column or of two."""
        return self._columns_of(Smooth)

    @cached_property
    def penalised(self) -> Mask:
        """Under a penalty that was asked for, all but the intercept. Otherwise smooths and pooled levels."""
        return self.terms >= 0 if self.all_levels else self.smooth | self.pooled

    @property
    def frees_lines(self) -> bool:
        """Whether the straight parts of smooths are left free, as the terms beside them are."""
        return not (self.all_levels or self.design.shrinks_trends)

    @cached_property
    def bends(self) -> Mask:
        """The columns that take any but the first of a cubic smooth's."""
        bends = self._columns_of(CubicSmooth)
        for j in np.flatnonzero(bends):
            own = zip(self.design.formula.terms[self.terms[j]], self._columns[j][1])
            bends[j] = any(place for factor, place in own if isinstance(factor.node, CubicSmooth))
        return bends

    @cached_property
    def lines(self) -> Mask:
        """The columns that are a free straight part by themselves. Hats have none."""
        if not (self.frees_lines and self.design.has_smooth):
            return np.zeros(len(self.keys), bool)
        others = self._columns_of(HatSmooth, Joint, Pooled)
        return self.smooth & ~self.bends & ~others

    @cached_property
    def pooled(self) -> Mask:
        """The columns of the (1 | g) that are among the terms."""
        return self._columns_of(Pooled)

    def takes_unseen(self, column: str) -> bool:
        """Whether a level that training lacked can be given the average effect."""
        uses = (factor for factor in self.design.factors if self.design.category(factor) == column)
        return self.all_levels or all(isinstance(factor.node, Wrapper) for factor in uses)

    def takes_unseen_in(self, key: Key) -> bool:
        """The same for a column that the model lacks."""
        term = self.design.formula.terms[key[0]]
        return self.all_levels or all(isinstance(f.node, Wrapper) for f in term if self.design.category(f))

    def _columns_of(self, *kinds: type[Function]) -> Mask:
        return self._columns_with(lambda factor: isinstance(factor.node, kinds))

    def _columns_with(self, test: Callable[[Factor], bool]) -> Mask:
        """The columns whose term has a factor that passes the test."""
        by_term = [any(map(test, term)) for term in self.design.formula.terms]
        return np.array([*by_term, False])[self.terms]  # the intercept's term, -1, picks the False

    @cached_property
    def _places(self) -> dict[Key, int]:
        return {key: place for place, key in enumerate(self.keys)}

    @cached_property
    def known_levels(self) -> dict[str, frozenset[str]]:
        return {column: frozenset(levels) for column, levels in self.levels.items()}

    @cached_property
    def siblings(self) -> dict[Key, list[int]]:
        """The places of the columns that differ only in their levels."""
        found: dict[Key, list[int]] = {}
        for place, key in enumerate(self.keys):
            found.setdefault(key[:2], []).append(place)
        return found

    def columns_of_curve(self, call: Node) -> Mask:
        """Those of the term that is this call alone."""
        nodes = [[factor.node for factor in term] for term in self.design.formula.terms]
        return np.asarray(self.terms == nodes.index([call]))

    def positions(self, keys: Sequence[Key]) -> Ints:
        """Where each key stands among the model's columns, or -1."""
        return np.array(list(map(self._places.get, keys, repeat(-1))), dtype=np.int64)


@lru_cache(maxsize=8)
def plain_layout(design: Design, all_levels: bool) -> Layout:
    """Without categories the layout follows from the design, and repeated fits of arrays can share it."""
    return Layout(design, {}, all_levels)


def _name(term: Term, choices: tuple[str | int, ...]) -> str:
    parts: list[str] = []
    for place, (factor, choice) in enumerate(zip(term, choices)):
        shown = choice if isinstance(choice, str) else choice + 1
        if isinstance(factor.node, Side) and place and term[place - 1].source == factor.source:
            parts[-1] = f"{parts[-1][:-1]}, {shown}]"
        elif isinstance(choice, str) or isinstance(factor.node, Basis):
            parts.append(f"{factor.label}[{shown}]")
        else:
            parts.append(factor.label)
    return ":".join(parts)
