"""Opens a table for some formulas, and binds each to the table's columns and their types."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from ordinate.design.design import Design, first_needs
from ordinate.design.function_table import FUNCTIONS
from ordinate.design.functions.calendar import DatePart
from ordinate.design.functions.kinds import learns
from ordinate.design.rows.label_columns import LabelColumns, label_kind
from ordinate.design.rows.row_filter import RowFilter
from ordinate.design.rows.sample import Sample
from ordinate.design.rows.time_order import TimeOrder, needs_behind
from ordinate.errors import DataError, FormulaError, OptionError, OrdinateError
from ordinate.formula.expansion import expand, named_columns
from ordinate.formula.groupings import grouping_named, possible_columns
from ordinate.formula.lags import lags_in
from ordinate.formula.nodes import CONSTANTS, Name, Node, columns_in, walk
from ordinate.formula.noise import expand_noise
from ordinate.formula.parser import parse_formula, parse_terms
from ordinate.formula.terms import Factor, Formula, Grouping, term_columns
from ordinate.model.passes.inputs import as_trained
from ordinate.scan.scanner import Scanner
from ordinate.tables.columns.column_type import ColumnType, Need
from ordinate.tables.table import Table
from ordinate.tables.time.timeline import Timeline
from ordinate.text import as_typed, quoted
from ordinate.training.auto.dot_columns import DotColumns
from ordinate.training.context import Context
from ordinate.training.request.events import first_words, words_as_response
from ordinate.training.request.request import Request
from ordinate.training.request.stata_dates import check_comparisons, unit_notes
from ordinate.weighting import Weighting

_STRENGTH: dict[Need, int] = {"label": 0, "any": 1}


class Binding:
    """`extra` are columns that the work needs and that `.` must leave out, such as the folds."""

    def __init__(
        self,
        data: Any,
        formulas: Sequence[str],
        weights: str | None,
        weighting: Weighting,
        request: Request,
        extra: Mapping[str, Need] | None = None,
        like: Design | None = None,
    ) -> None:
        """With `like`, the rows are read and filtered as that design's were."""
        syntaxes = [parse_formula(formula) for formula in formulas]
        self.weighting = weighting
        extra = extra or {}
        self.has_target = request.target is not None
        named = [name for syntax in syntaxes for name in named_columns(syntax)]
        noise = request.noise_terms
        named += [*(named_columns(parse_terms(noise)) if noise else ()), *Sample(request.where).columns]
        named += [column for text in (*request.sample.required, *extra) for column in possible_columns(text)]
        data = as_trained(like, data) if like else data
        self.table = table = Table(data, [name for name in named if name not in CONSTANTS] or named)
        table.has_formula = not self.has_target
        self._like, self._label_columns = like, dict[str, Grouping]()
        by = request.by and self.column_for(request.by)
        cluster = tuple(dict.fromkeys(map(self.column_for, request.cluster)))
        series = request.series and self.column_for(request.series)
        self.request = request = replace(request, by=by, cluster=cluster, series=series)
        self._sample = request.sample
        extra = {self.column_for(name) if need == "label" else name: need for name, need in extra.items()}
        extra = {name: need for name, need in extra.items() if name not in self._label_columns}
        used = [name for name in CONSTANTS if name in named or name in (weights or "")]
        constants = [name for name in used if not _is_column(name, table, named)]
        syntaxes = [parse_formula(formula, constants) for formula in formulas]
        responses = columns_in(*(node for syntax in syntaxes for node in syntax.responses))
        self.noise = expand_noise(parse_terms(noise, constants), FUNCTIONS, responses) if noise else None
        where = request.where and RowFilter.parse(request.where.text, constants)
        if where and like:
            where = replace(where, reads_as_format_2=like.reads_as_format_2)
        self.weights = None if weights is None else _weights(weights, table, constants)
        apart = [name for name, need in extra.items() if need == "label"]
        apart += (
            filter(table.has, self._label_columns[by].part_names)
            if by in self._label_columns
            else filter(None, [by])
        )
        apart += [self.weights.node.name] if self.weights and isinstance(self.weights.node, Name) else []
        self.many_groups = bool(request.by)
        self._takes_labels = request.likelihood.takes_labels
        if self.has_target and not self._takes_labels:
            self._takes_labels = request.chooses_family and _has_two_labels(table, named[0])
            _check_target(table, named[0], "any" if self._takes_labels else "numeric")
        self.dot = DotColumns(table, auto=request.auto, named=request.monotone)
        self._syntaxes, self._request, self._where = syntaxes, request, where
        self._extra, self._apart = extra, apart
        self._bind()
        table.recover = self._recovered if self.dot.brought else None

    def column_for(self, text: str) -> str:
        """The name under which batches hold a grouping: a column of the table, or one that it computes."""

        def is_column(name: str) -> bool:
            return any(reader.place(name) is not None for reader in self.table.readers)

        grouping = grouping_named(text, FUNCTIONS, is_column)
        if grouping.is_column:
            return grouping.name
        name = text if is_column(grouping.source) else grouping.source
        self._label_columns[name] = grouping
        self.table.extended = LabelColumns(self._label_columns, self._like)
        return name

    def _recovered(self, error: OrdinateError) -> bool:
        """Whether the column at fault has given way, so that the work can start again."""
        if gives_way := self.dot.gives_way(error):
            self._bind()
        return gives_way

    def _bind(self) -> None:
        while True:
            try:
                return self._select()
            except OrdinateError as error:
                if not self.dot.gives_way(error):
                    raise self._of_text_response(error) or error from None

    def _of_text_response(self, error: OrdinateError) -> DataError | None:
        """A better error, where the column at fault is a response that holds only words."""
        responses = (node for syntax in self._syntaxes for node in syntax.responses)
        if not isinstance(error, DataError) or error.column is None or Name(error.column) not in responses:
            return None
        return words_as_response(self.table, error.column)

    def _select(self) -> None:
        """Expand the formulas, and settle how to read the columns that they need."""
        table, where = self.table, self._where
        self.formulas = [
            expand(syntax, FUNCTIONS, lambda used: self.dot.among(table.other_columns([*used, *self._apart])))
            for syntax in self._syntaxes
        ]
        self.formulas = [replace(f, from_dot=f.from_dot - set(self._request.monotone)) for f in self.formulas]
        self.dummies: list[str] = []
        if not self._request.likelihood.is_solved_by_squares:  # no mean takes a level out of this loss
            self.dummies = [formula.grouping_name for formula in self.formulas if formula.groupings]
            self.formulas = [formula.with_dummies() for formula in self.formulas]
        for syntax in self._syntaxes:  # a misspelt column is an error even where the formula removes it
            table.other_columns(named_columns(syntax))
        self.needs: dict[str, Need] = {}
        labels: Mapping[str, Need] = {
            c: "label" for c in self._sample.required if c not in self._label_columns
        }
        self._order = table.order = self._time_order()
        times: Mapping[str, Need] = {self._order.timeline.time: "numeric"} if self._order else {}
        for needs in (labels, times, self._extra, *map(self._first_needs, self._all_formulas)):
            for column, need in needs.items():
                if _STRENGTH.get(need, 2) >= _STRENGTH.get(self.needs.get(column, "label"), 2):
                    self.needs[column] = need
        if self._takes_labels:
            responses = (factor.node for formula in self.formulas for factor in formula.responses)
            self.needs |= {node.name: "any" for node in responses if isinstance(node, Name)}
        if where:  # the filter takes a column as the fit reads it, and never changes its type
            self.needs = where.needs() | self.needs
        lags = self._order.lags if self._order else {}
        self.needs = {c: need for c, need in needs_behind(self.needs, lags).items() if c not in lags}
        self.needs |= dict.fromkeys(self._calendar_columns(), "date")
        table.select(self.needs)
        if displays := self._stata_dates():
            check_comparisons(self._nodes(), displays)
        named = {column for syntax in self._syntaxes for column in named_columns(syntax)}
        named.update(columns_in(self.weights.node) if self.weights else ())
        named.update(first_needs(self.noise, None) if self.noise else ())
        free = (column for column, need in self.needs.items() if need in ("any", "numeric"))
        may_be_packed = (self.dot.brought - named) | self._taken_as_dates() | set(times)
        self.dot.find_packed_dates(c for c in free if c in may_be_packed)
        if self.dot.packed_dates:
            self.needs |= dict.fromkeys(self.dot.packed_dates, "date")
            table.select(self.needs)
        self.float32_columns = _float32_columns(table)
        where = where and replace(where, float32_columns=self.float32_columns)
        where = where and replace(where, packed_dates=frozenset(self.dot.packed_dates))
        self._sample = replace(self._sample, where=where)

    def _time_order(self) -> TimeOrder | None:
        time, series, lags = self._request.time, self._request.series, lags_in(self._nodes())
        if time is None:
            if lags:
                order, each = as_typed("--time", "time="), as_typed("--series", "series=")
                raise OptionError(
                    f"{next(iter(lags))} needs {order}, a column of dates or whole numbers that puts the "
                    f"rows in order. If there are several series, give {each} too."
                )
            return None
        if time == series:
            raise OptionError(f"{quoted(time)} cannot be both the time and the series.")
        trained = self._like and self._like.timeline
        return TimeOrder(Timeline(time, series, step=trained.step if trained else None), lags, self._like)

    def _first_needs(self, formula: Formula) -> dict[str, Need]:
        return first_needs(formula, self.weights, self._label_columns.values())

    @property
    def _all_formulas(self) -> list[Formula]:
        return [*self.formulas, *filter(None, [self.noise])]

    @property
    def zones(self) -> dict[str, str]:
        """Late cells may change those that offsets suggest."""
        return {column: reading.zone for column, reading in self.table.served_types.items() if reading.zone}

    @property
    def sample(self) -> Sample:
        where = self._sample.where
        return replace(self._sample, where=replace(where, zones=self.zones)) if where else self._sample

    def _nodes(self) -> list[Node]:
        """Of every factor, and of the filter."""
        terms = (term for each in self._all_formulas for term in (*each.terms, each.offsets, each.responses))
        others = filter(None, [self.weights, self._where.condition if self._where else None])
        groupings = [
            *self._label_columns.values(),
            *(own for each in self.formulas for own in each.groupings),
        ]
        return [
            factor.node
            for term in (*terms, others, *((*own.factors, *own.slope_factors) for own in groupings))
            for factor in term
        ]

    def _stata_dates(self) -> dict[str, str]:
        return {
            column: display
            for reader in self.table.readers
            if reader.stata_dates
            for column in self.needs
            if (display := reader.stata_dates.get(reader.header[reader.required(column)]))
        }

    def _calendar_columns(self) -> list[str]:
        """The years and times of day that calendar functions take, and no arithmetic needs as numbers."""
        filters = self._where.needs() if self._where else {}
        free = [column for column, need in self.needs.items() if "numeric" not in (need, filters.get(column))]
        if not (possible := list(filter(self.table.can_be_dates, free))):
            return []
        return [column for column in possible if column in self._taken_as_dates()]

    def _taken_as_dates(self) -> set[str]:
        return {node.column for root in self._nodes() for node in walk(root) if isinstance(node, DatePart)}

    def designs(self) -> list[Design]:
        """Under the types as they are known now; late cells may change them."""
        noise = self._design(self.noise) if self.noise else None
        designs = [self._design(formula, noise) for formula in self.formulas]
        self.table.batch_rows = min(design.batch_rows(self.many_groups) for design in designs)
        return designs

    def context(self, scanner: Scanner) -> Context:
        used = {column for formula in self.formulas for column in first_needs(formula, None)}
        notes = (*self.table.notes, *self.dot.notes(used), *self._nesting_notes(), *self._constant_notes())
        if displays := self._stata_dates():
            notes += tuple(unit_notes(self._nodes(), displays))
        if self.dummies:
            notes += (f"A quantile absorbs nothing, so each level of {self.dummies[0]} has a coefficient.",)
        return Context(scanner, self.table.name, self.sample, self.inferred_categories(), notes)

    def _constant_notes(self) -> list[str]:
        reader, notes = self.table.readers[0], []
        for name in filter(self.needs.__contains__, CONSTANTS):
            if (column := reader.header[reader.required(name)].strip()) != name:
                notes.append(
                    f"{name} was taken for the column {quoted(column)}. "
                    f"If you meant R's constant, write {CONSTANTS[name]:.17g} or rename the column."
                )
        return notes

    def _nesting_notes(self) -> list[str]:
        """Between numbers, a slash is more often meant as a ratio."""
        notes = []
        for formula in self.formulas:
            design = self._design(formula)
            for source, factors in formula.nestings:
                if all(f in design.factors and _is_one_number(design, f) for f in factors):
                    notes.append(
                        f"Among terms, a/b means a + a:b, as in R, so {source} is not a ratio. "
                        f"For the ratio, write I({source})."
                    )
        return list(dict.fromkeys(notes))

    def _design(self, formula: Formula, noise: Design | None = None) -> Design:
        columns = (*self._first_needs(formula), *self.sample.columns, *(noise.kinds if noise else ()))
        computed = {name: ColumnType(label_kind(grouping)) for name, grouping in self._label_columns.items()}
        timeline, served = None, self.table.served_types
        if self._order:
            columns = tuple(needs_behind(dict.fromkeys(columns, "any"), self._order.lags))
            timeline = replace(self._order.timeline, lags=tuple(c for c in self._order.lags if c in columns))
        readings = {column: computed.get(column) or served[column] for column in columns} | computed
        orders = {column: reading.order for column, reading in readings.items() if reading.order}
        design = Design(
            formula,
            {column: reading.kind for column, reading in readings.items()},
            self.weights,
            self.weighting,
            orders,
            zones={column: zone for column, zone in self.zones.items() if column in readings},
            packed_dates=frozenset(self.dot.packed_dates).intersection(readings),
            own_clocks=frozenset(
                column
                for column, reading in readings.items()
                if reading.kind == "date" and (reading.own_clock or not reading.zone)
            ),
            float32_columns=self.float32_columns.intersection(readings),
            target=term_columns(formula.responses)[0] if self.has_target and formula.responses else None,
            noise=noise,
            label_columns=self._label_columns,
            timeline=timeline,
        )
        _refuse_namesakes(design)
        paddings = {column: reading.padding for column, reading in readings.items() if reading.padding}
        if not paddings:
            return design
        # A number that a term compares has a range, so it stays a number in later tables.
        ranged = {*design.ranged, *(noise.ranged if noise else ())}
        return replace(design, paddings={c: own for c, own in paddings.items() if c not in ranged})

    def inferred_categories(self) -> frozenset[str]:
        """The text columns that nothing but their spelling makes categories, less those of `--auto`'s dot."""
        nodes = (factor.node for formula in self.formulas for term in formula.terms for factor in term)
        bare = {node.name: self.table.served_types[node.name] for node in nodes if isinstance(node, Name)}
        chosen = [name for formula in self.formulas if self._request.auto for name in formula.from_dot]
        texts = frozenset(name for name, read in bare.items() if read.kind == "text" and not read.declared)
        return texts.difference(chosen)


def _refuse_namesakes(design: Design) -> None:
    """Random effects go by their grouping's name, so it must not be that of a column in use."""
    names = [*design.crossings, *(own.name for own in design.formula.pooled if not own.is_column)]
    for name in names:
        if name in design.kinds and name not in design.label_columns:
            raise FormulaError(f"{name} is both a column and a grouping. Rename the column.").about(name)


def _weights(text: str, table: Table, constants: Sequence[str]) -> Factor:
    is_column = table.has(text) or text in CONSTANTS
    weights = Factor.column(text) if is_column else Factor.parse(text, FUNCTIONS, constants)
    if any(map(learns, walk(weights.node))):
        raise OptionError(
            f"The weights {weights.label} cannot use scale() or center(), which learn from the data."
        )
    return weights


def _has_two_labels(table: Table, column: str) -> bool:
    """Whether the first rows are text with no more than two levels. A later pass checks the rest."""
    try:
        table.select({column: "any"})
    except DataError:
        return False
    return table.column_types[column].kind == "text" and len(first_words(table, column)) <= 2


def _check_target(table: Table, column: str, need: Need) -> None:
    try:
        table.select({column: need})
    except DataError as error:
        problem = f"The target {quoted(column)} must be a column of numbers, or have just two levels."
        raise DataError(f"{problem}\n{error}") from None
    if table.column_types[column].kind == "date":
        raise DataError(
            f"The target {quoted(column)} is a date. Choose a column of numbers, such as a count of days."
        )


def _is_column(name: str, table: Table, named: Sequence[str]) -> bool:
    """Columns are found in any letter case, but a formula that uses both `t` and `T` means two things."""
    found = {r.header[place].strip() for r in table.readers if (place := r.place(name)) is not None}
    return name in found or bool(found.difference(named))


def _is_one_number(design: Design, factor: Factor) -> bool:
    kinds = {design.kinds[column] for column in columns_in(factor.node)}
    return kinds == {"number"} and not design.category(factor) and design.width(factor) == 1


def _float32_columns(table: Table) -> frozenset[str]:
    reader = table.readers[0]
    numbers = [name for name, read in table.column_types.items() if read.kind == "number"]
    places = {name: reader.required(name) for name in numbers}
    distinct = sorted(set(places.values()))
    sample = reader.sample(distinct) if reader.typed and places else None
    types = {} if sample is None else dict(zip(distinct, sample.dtypes))
    return frozenset(name for name, place in places.items() if types.get(place) == pl.Float32)
