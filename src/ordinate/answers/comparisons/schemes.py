"""Which differences to take among some levels: all pairs, against a control, interactions, or planned."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product
from numbers import Real
from typing import Any, ClassVar

from ordinate.errors import OptionError, warn
from ordinate.text import as_typed, listed, near_or_known, number, quoted

Cell = tuple[str, ...]  # a level of each column that is compared
Weights = Mapping[Cell, float]
Spelling = Callable[[str, Any], str]  # from a column and a value that the user wrote, to the level's label


def name_of(cell: Cell) -> str:
    return ":".join(cell)


@dataclass(frozen=True)
class Compared:
    """All that a question has to compare, in any of its families."""

    columns: Sequence[str]
    cells: Sequence[Cell]
    control: Cell
    spelling: Spelling

    def of(self, column: str) -> list[str]:
        return list(dict.fromkeys(cell[self.columns.index(column)] for cell in self.cells))

    def level(self, column: str, value: Any) -> str:
        known = self.of(column)
        label = str(value) if str(value) in known else self.spelling(column, value)
        if label not in known:
            hint = near_or_known(label, known[:2000], 8)
            raise OptionError(f"{quoted(column)} has no level {quoted(label)} in this question. {hint}")
        return label

    def cell(self, key: Any) -> Cell:
        """From a level, a tuple of them, or their names between colons."""
        if len(self.columns) == 1:
            return (self.level(self.columns[0], key),)
        named = {name_of(cell): cell for cell in self.cells}
        parts = key if isinstance(key, tuple) else named.get(key) or str(key).split(":")
        if len(parts) != len(self.columns):
            raise OptionError(
                f"{quoted(key)} is no cell of {':'.join(self.columns)}. "
                f"Name a level of each column, as in {quoted(name_of(self.cells[0]))}."
            )
        return tuple(map(self.level, self.columns, parts))


class Scheme:
    adjustment: ClassVar[str] = "none"  # the default

    @property
    def are_differences(self) -> bool:
        """Whether the weights of each contrast cancel."""
        return True

    def columns(self, leading: Sequence[str], others: Sequence[str]) -> list[str]:
        """Those to compare across: the ones asked about, and any of the table's others that it needs."""
        return list(leading)

    def contrasts(
        self, levels: Compared, families: Sequence[Sequence[Cell]]
    ) -> Iterator[tuple[int, str, Weights]]:
        """Each one's family, name and weights."""
        for place, cells in enumerate(families):
            for name, weights in self._among(cells, levels):
                yield place, name, weights

    def _among(self, cells: Sequence[Cell], levels: Compared) -> Iterator[tuple[str, Weights]]:
        raise NotImplementedError


def _difference(first: Cell, second: Cell) -> tuple[str, Weights]:
    return f"{name_of(first)} - {name_of(second)}", {first: 1.0, second: -1.0}


class Pairwise(Scheme):
    """Each level less each later one."""

    adjustment = "tukey"

    def _among(self, cells: Sequence[Cell], levels: Compared) -> Iterator[tuple[str, Weights]]:
        return (_difference(*pair) for pair in combinations(cells, 2))


class Reference(Scheme):
    """Each level less the reference level, or less the first of a family that lacks it."""

    def _among(self, cells: Sequence[Cell], levels: Compared) -> Iterator[tuple[str, Weights]]:
        control = levels.control if levels.control in cells else cells[0]
        return (_difference(cell, control) for cell in cells if cell != control)


class Control(Reference):
    adjustment = "dunnett"

    def contrasts(
        self, levels: Compared, families: Sequence[Sequence[Cell]]
    ) -> Iterator[tuple[int, str, Weights]]:
        for column, taken in zip(levels.columns, levels.control):
            for level in levels.of(column):
                if level.casefold() == "control" and level != taken:
                    warn(
                        f"The control is the first level of {column}, which is {quoted(taken)}. To compare "
                        f"with {quoted(level)}, write C({column}, ref={level!r}) in the formula."
                    )
        return super().contrasts(levels, families)


class Interaction(Scheme):
    """Differences of differences: each pair of one column's levels, across each pair of another's."""

    adjustment = "holm"

    def columns(self, leading: Sequence[str], others: Sequence[str]) -> list[str]:
        columns = [*leading, *others][: max(len(leading), 2)]
        if len(columns) < 2:
            how = as_typed("--by", "by")
            raise OptionError(f"An interaction needs a second column beside {columns[0]}. Name it in {how}.")
        return columns

    def _among(self, cells: Sequence[Cell], levels: Compared) -> Iterator[tuple[str, Weights]]:
        present = set(cells)
        pairs = [combinations(dict.fromkeys(own), 2) for own in zip(*cells)]
        for backwards in product(*pairs[::-1]):
            weights = _product([{first: 1.0, second: -1.0} for first, second in backwards[::-1]])
            if present.issuperset(weights):
                yield ":".join(f"({first} - {second})" for first, second in backwards[::-1]), weights


def _product(each: Sequence[Mapping[str, float]]) -> Weights:
    return {cell: math.prod(own[level] for own, level in zip(each, cell)) for cell in product(*each)}


@dataclass(frozen=True)
class Planned(Scheme):
    """By name: weights by level or cell, or else weights by level for each column, which are multiplied."""

    given: Mapping[Any, Any]

    def __post_init__(self) -> None:
        if not (self.given and all(isinstance(own, Mapping) and own for own in self.given.values())):
            example = {"a - b": {"a": 1, "b": -1}}
            raise OptionError(
                f"contrasts needs a name for each set of weights, each by level, as in {example}."
            )
        for name, own in self.given.items():
            for weights in own.values() if _is_product(own) else [own]:
                _check_weights(name, weights)

    @property
    def are_differences(self) -> bool:
        each = (own.values() if _is_product(own) else [own] for own in self.given.values())
        return all(any(min(own.values()) < 0 < max(own.values()) for own in parts) for parts in each)

    def columns(self, leading: Sequence[str], others: Sequence[str]) -> list[str]:
        named = [column for own in self.given.values() if _is_product(own) for column in own]
        for column in named:
            if column not in (known := [*leading, *others]):
                hint = near_or_known(column, known)
                raise OptionError(f"The question has no column {quoted(column)} to weigh. {hint}")
        return list(dict.fromkeys([*leading, *named]))

    def contrasts(
        self, levels: Compared, families: Sequence[Sequence[Cell]]
    ) -> Iterator[tuple[int, str, Weights]]:
        """A family that lacks one of a contrast's levels goes without it."""
        planned = {str(name): _resolved(name, own, levels) for name, own in self.given.items()}
        for name, weights in planned.items():
            lacking = [[cell for cell in weights if cell not in cells] for cells in map(set, families)]
            partly = [name_of(own[0]) for own in lacking if 0 < len(own) < len(weights) or all(lacking)]
            problem = f"The contrast {quoted(name)} needs {listed(map(quoted, dict.fromkeys(partly)))}"
            if all(lacking):
                raise OptionError(f"{problem}, but its levels do not occur together. Choose some that do.")
            if partly:
                warn(f"{problem}, so it is left out where the rows lack that.")
        for place, cells in enumerate(map(set, families)):
            yield from ((place, name, own) for name, own in planned.items() if cells.issuperset(own))


def _is_product(given: Mapping[Any, Any]) -> bool:
    return all(isinstance(own, Mapping) for own in given.values())


def _check_weights(name: str, weights: Mapping[Any, Any]) -> None:
    """Weights of one sign make an average or a sum. Those of both make a difference, and must cancel."""
    for level, weight in weights.items():
        if not (isinstance(weight, Real) and math.isfinite(weight)):
            raise OptionError(
                f"The contrast {quoted(name)} gives {quoted(level)} the weight {weight!r}. Give a number."
            )
    up, down = (math.fsum(max(sign * weight, 0) for weight in weights.values()) for sign in (1, -1))
    if not (up or down):
        raise OptionError(f"The contrast {quoted(name)} has no weight but zero. Give some levels a weight.")
    if up and down and not math.isclose(up, down, rel_tol=1e-9):
        raise OptionError(
            f"The weights of {quoted(name)} do not add up to zero: the positive ones make {number(up, 10)}, "
            f"and the negative ones -{number(down, 10)}. To compare averages, make those 1 and -1, with "
            "exact shares such as 1/3."
        )


def _resolved(name: str, given: Mapping[Any, Any], levels: Compared) -> Weights:
    def by_label(weights: Mapping[Any, Any], label: Callable[[Any], Any]) -> dict[Any, float]:
        found = {label(key): float(weight) for key, weight in weights.items()}
        if len(found) < len(weights):
            raise OptionError(f"The contrast {quoted(name)} names a level twice. Give each one weight.")
        return {key: weight for key, weight in found.items() if weight}

    if not _is_product(given):
        return by_label(given, levels.cell)
    each = []
    for column in levels.columns:
        equal = dict.fromkeys(levels.of(column), 1 / len(levels.of(column)))
        each.append(by_label(given.get(column, equal), partial(levels.level, column)))
    return _product(each)


NAMED = {"control": Control(), "interaction": Interaction()}
