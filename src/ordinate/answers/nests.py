"""Categories that lie within others, as schools do in the arms of a trial. They are found as emmeans does.

The formula nests b in a if it has b only together with a, as `a/b` does. The data nest it if each level of b
has one level of a. Means then keep to the cells that occur, and each level weighs equally within its parents.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from typing import Any, Self

import numpy as np
import polars as pl

from ordinate.answers.question import model_levels, too_many_answers
from ordinate.design.design import Design
from ordinate.design.expressions import Evaluator
from ordinate.design.questions.date_parts import with_parts
from ordinate.design.rows.sample import Sample
from ordinate.errors import OptionError, warn
from ordinate.fitted.fit import Fit
from ordinate.fitted.separated import without_separated
from ordinate.formula.nodes import columns_in
from ordinate.scan.plans import Plan
from ordinate.tables.batch import Batch
from ordinate.text import listed

Row = dict[str, str]
_Columns = tuple[str, ...]  # the parents, and then the column within them


@dataclass(frozen=True)
class Nest:
    parents: tuple[str, ...]
    levels: Mapping[tuple[str, ...], Sequence[str]]  # within each cell of the parents that has rows

    @property
    def has_own_labels(self) -> bool:
        """Whether a level tells its parents, as it does not where each school has a room 1."""
        levels = [level for own in self.levels.values() for level in own]
        return 0 < len(levels) == len(set(levels))

    def within(self, row: Row) -> Sequence[str] | None:
        return self.levels.get(tuple(row[parent] for parent in self.parents))


@dataclass(frozen=True)
class Nests:
    of: Mapping[str, Nest]

    def parents(self, columns: Sequence[str]) -> list[str]:
        """Those that the columns need beside them, at any depth."""
        direct = {column: nest.parents for column, nest in self.of.items()}
        found = (parent for column in columns for parent in _ancestors(direct, column))
        return [parent for parent in dict.fromkeys(found) if parent not in columns]

    def needed_to_name(self, columns: Sequence[str]) -> list[str]:
        """The columns, and the parents without which their labels would repeat."""
        repeating = [c for c in columns if c in self.of and not self.of[c].has_own_labels]
        return list(dict.fromkeys([*columns, *self.parents(repeating)]))

    def cells(self, fixed: Row, levels: Mapping[str, Sequence[str]], most: int) -> list[Row]:
        """The combinations of these levels that occur, with the first column varying fastest."""
        levels = {**levels, **{column: [level] for column, level in fixed.items()}}
        ranks = {column: {level: rank for rank, level in enumerate(own)} for column, own in levels.items()}
        rows: list[Row] = [{}]
        for column in self._outside_in(levels):
            nest, known = self.of.get(column), ranks[column]
            options = [(nest.within(row) or ()) if nest and nest.levels else known for row in rows]
            options = [own if own is known else [level for level in own if level in known] for own in options]
            if (count := sum(map(len, options))) > most:
                raise too_many_answers(most)
            if not count:
                parents = listed(self.parents([column]))
                raise OptionError(
                    f"{column} is nested in {parents}, and these levels do not meet. Choose others with at."
                )
            rows = [row | {column: level} for row, own in zip(rows, options) for level in own]
        return sorted(rows, key=lambda row: [ranks[column][row[column]] for column in reversed(ranks)])

    def _outside_in(self, columns: Iterable[str]) -> list[str]:
        return sorted(columns, key=lambda column: len(self.parents([column])))

    def spread(
        self, rows: Sequence[Row], levels: Mapping[str, Sequence[str]], most: int
    ) -> tuple[list[Row], Any]:
        """The cells of the nests under the rows, and the matrix that averages them into the rows.

        With more than `most`, the rows stay as they are, and an answer that needs the cells is not estimable.
        """
        from scipy.sparse import csr_array, eye_array

        cells = [(place, 1.0, row) for place, row in enumerate(rows)]
        inner = [column for column, nest in self.of.items() if nest.levels and column not in rows[0]]
        columns = [column for column in (*self.parents(inner), *inner) if column not in rows[0]]
        for column in self._outside_in(columns):
            nest = self.of.get(column)
            options = [(nest and nest.within(row)) or levels[column] for _, _, row in cells]
            if sum(map(len, options)) > most:
                return list(rows), eye_array(len(rows), format="csr")
            cells = [
                (place, share / len(own), row | {column: level})
                for (place, share, row), own in zip(cells, options)
                for level in own
            ]
        places, shares, found = zip(*cells)
        return list(found), csr_array((shares, (places, range(len(found)))), (len(rows), len(found)))


@dataclass(frozen=True, eq=False)
class _Cells:
    """The combinations that occur. A guess at a nest is dropped once some level has two parents."""

    table: pl.DataFrame | None
    is_guess: bool

    @classmethod
    def of(cls, table: pl.DataFrame, is_guess: bool) -> Self:
        table = table.unique()
        return cls(None if is_guess and table[:, -1].n_unique() < len(table) else table, is_guess)

    def __add__(self, later: Self) -> Self:
        if self.table is None or later.table is None:
            return self if self.table is None else later
        return self.of(pl.concat([self.table, later.table]), self.is_guess)


def nests(fit: Fit, asked: Sequence[str], design: Design, sample: Sample) -> Plan[Nests]:
    """The rows are read only if the model may lack some cells, so a few rows cannot suggest a false nest."""
    categories, lacks_cells = _categories(fit, asked), _has_redundant_levels(fit)
    written = _written(fit, categories)
    wanted: dict[_Columns, bool] = dict.fromkeys(permutations(categories, 2) if lacks_cells else (), True)
    if lacks_cells or fit.layout.all_levels:
        wanted |= {(*parents, column): False for column, parents in written.items()}
    count, found = (yield partial(_cells, fit, design, sample, wanted)) or (0, {}) if wanted else (0, {})
    tables: dict[str, list[pl.DataFrame]] = {column: [] for column in written}
    parents = {column: list(own) for column, own in written.items()}
    for (*outer, column), cells in found.items():
        if cells.table is None or any(column in _ancestors(parents, parent) for parent in outer):
            continue
        levels = list(model_levels(fit, column) or ())
        table = cells.table.filter(pl.col(column).is_in(levels))
        if levels and table[column].n_unique() == len(levels):
            tables.setdefault(column, []).append(table)
            parents[column] = list(dict.fromkeys([*parents.get(column, ()), *outer]))
            if count < fit.n and len(table) > len(levels):
                warn(f"The cells of {column} are those in this data, which lacks some of the training rows.")
    return Nests({column: _nest(column, own, tables[column]) for column, own in parents.items()})


def _ancestors(parents: Mapping[str, Sequence[str]], column: str) -> list[str]:
    found = list(parents.get(column, ()))
    for parent in found:
        found += [other for other in parents.get(parent, ()) if other not in found]
    return found


def _nest(column: str, parents: Sequence[str], tables: Sequence[pl.DataFrame]) -> Nest:
    if not tables or {name for table in tables for name in table.columns} != {*parents, column}:
        return Nest(tuple(parents), {})
    joined = tables[0]
    for table in tables[1:]:
        joined = joined.join(table, [name for name in table.columns if name in joined.columns])
    cells = joined.sort(column).group_by(parents).agg(column)
    return Nest(tuple(parents), {tuple(row[:-1]): row[-1] for row in cells.iter_rows()})


def _categories(fit: Fit, asked: Sequence[str]) -> list[str]:
    """The columns with fixed effects of their own, after any flag that the question names."""
    design, random = fit.design, {category.name for category in fit.random_effects}
    absorbed = [own.name for own in design.formula.absorbed]
    columns = dict.fromkeys(c for c in (*fit.layout.levels, *absorbed) if c in design.predictors)
    flags = [c for c in asked if c not in columns and model_levels(fit, c) is None and _is_flag(fit, c)]
    return [*flags, *(c for c in columns if c not in random and len(model_levels(fit, c) or ()) > 1)]


def _is_flag(fit: Fit, column: str) -> bool:
    return fit.design.kinds[column] == "boolean" or fit.covered.get(column) == (0, 1)


def _has_redundant_levels(fit: Fit) -> bool:
    free = sum(len(labels) - 1 for labels in fit.levels.labels) + 1
    return bool(fit.solution.relations) or (fit.levels.are_free and fit.levels.rank < free)


def _written(fit: Fit, categories: Sequence[str]) -> dict[str, list[str]]:
    """For each column that the formula nests, its parents."""
    formula = fit.design.formula
    terms = [set(columns_in(*(factor.node for factor in term))) for term in formula.terms]
    terms += [set(own.columns) for own in formula.absorbed]

    def always_with(column: str) -> set[str]:
        return set.intersection(*[term for term in terms if column in term] or [{column}])

    found = {}
    for column in categories:
        if always_with(column) in terms and always_with(column) <= set(categories):
            found[column] = [
                c for c in categories if c in always_with(column) and column not in always_with(c)
            ]
    return {column: parents for column, parents in found.items() if parents}


def _cells(
    fit: Fit, design: Design, sample: Sample, wanted: Mapping[_Columns, bool], batch: Batch
) -> tuple[float, dict[_Columns, _Cells]] | None:
    rows = without_separated(fit, sample.rows(design, with_parts(design, batch)))
    if not rows:
        return None
    assert isinstance(rows.batch, Batch)
    evaluator = Evaluator(design, rows.batch)
    coded = {column: evaluator.levels(column) for column in {c for own in wanted for c in own}}
    codes = pl.DataFrame({column: own.codes for column, own in coded.items()})
    labels = {column: pl.Series(column, list(own.labels), pl.String) for column, own in coded.items()}
    found = {}
    for columns, is_guess in wanted.items():
        table = _Cells.of(codes[list(columns)], is_guess).table
        named = None if table is None else pl.DataFrame([labels[c].gather(table[c]) for c in columns])
        found[columns] = _Cells(named, is_guess)
    return float(rows.batch.count if rows.repeats is None else np.sum(rows.repeats)), found
