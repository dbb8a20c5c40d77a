"""Opens further data for a fitted model, with the column types of training."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ordinate.design.design import Design
from ordinate.design.function_table import FUNCTIONS
from ordinate.design.rows.label_columns import LabelColumns, columns_behind
from ordinate.design.rows.time_order import TimeOrder, needs_behind
from ordinate.errors import DataError
from ordinate.formula.groupings import grouping_named
from ordinate.formula.nodes import Name, columns_in
from ordinate.formula.terms import Grouping
from ordinate.tables.arrays import ArrayTable, checked_array, dense_on_host, is_on_device, is_sparse
from ordinate.tables.columns.column_type import ColumnType, Need
from ordinate.tables.sources.frames.memory import is_dask
from ordinate.tables.sources.source import Format2Source
from ordinate.tables.table import Table
from ordinate.text import quoted


def is_matrix(data: Any) -> bool:
    if isinstance(data, np.ndarray):
        return data.dtype.names is None
    if isinstance(data, list):
        return bool(data) and isinstance(data[0], list | tuple | int | float)
    return is_sparse(data) or is_on_device(data) or (is_dask(data) and not hasattr(data, "columns"))


def matrix_table(design: Design, matrix: Any, responses: Any = None, weights: Any = None) -> ArrayTable:
    terms = design.formula.terms
    are_names = all(len(term) == 1 and isinstance(term[0].node, Name) for term in terms)
    has_levels = design.formula.groupings or any(design.category(term[0]) for term in terms)
    if not are_names or has_levels or design.formula.offsets:
        raise DataError(
            "This model's formula needs named columns. Give a frame, a dict of columns or a file."
        )
    table = ArrayTable(matrix, responses, weights)
    if table.width != len(terms):
        raise DataError(
            f"X has {table.width} columns but the model has {len(terms)}. Give one row for each observation."
        )
    return table


def as_trained(design: Design, data: Any) -> Any:
    """The data, to be read as the model's training rows were."""
    return Format2Source.of(data) if design.reads_as_format_2 else data


def needs_of(design: Design, outcomes: bool, labels: Sequence[str], weights: bool) -> dict[str, Need]:
    needs = {column: design.need(column) for column in columns_behind(labels, design.label_columns)}
    needs.update(design.needs(outcomes))
    if weights and design.weights and design.weighting.are_precisions:
        needs |= {column: design.need(column) for column in columns_in(design.weights.node)}
    return needs


def table_for(
    design: Design,
    data: Any,
    *,
    outcomes: bool,
    labels: Sequence[str] = (),
    if_present: Sequence[str] = (),
    weights: bool = False,
    keep: Sequence[str] = (),
    keep_empty: bool = False,
    may_lack: Sequence[str] = (),
    in_time_order: bool = False,
) -> Table:
    """`labels` are further columns to read as names, such as clusters.

    Those of `may_lack` that the data do not have are blank. Without `in_time_order` rows come as they are.
    """
    if not outcomes and is_matrix(data):
        data = (data, None)
    if isinstance(data, tuple) and len(data) in (2, 3) and is_matrix(data[0]):  # (X, y) or (X, y, weights)
        matrix = matrix_table(design, *data).whole.predictors
        columns = dense_on_host(matrix).T
        given = [dense_on_host(checked_array(values, "y")) for values in data[1:] if values is not None]
        data = dict(zip([*design.predictors, *design.outcomes], [*columns, *given]))
    needs = needs_of(design, outcomes, labels, weights)
    table = Table(as_trained(design, data), [*_with_sources(design, needs), *keep], keep_empty=keep_empty)
    for name in (name for name in labels if name in needs and name not in design.kinds):
        if not (grouping := grouping_named(name, FUNCTIONS, table.has)).is_column:  # of a question
            design = replace(design, label_columns={**design.label_columns, name: grouping})
            needs = needs_of(design, outcomes, labels, weights)
    optional = columns_behind(if_present, design.label_columns)
    needs |= {column: design.need(column) for column in optional if table.has(column)}
    for column in may_lack:
        if table.lacks(column) and column not in columns_behind(labels, design.label_columns):
            table.blank[column] = ColumnType(design.kinds[column], is_lacking=True)
            del needs[column]
    timeline, extended = design.timeline, [*labels, *if_present]
    is_lagged = not design.lags.keys().isdisjoint(needs)
    is_given = is_lagged and all(table.has(column) for column in needs if column in design.lags)
    if timeline and (in_time_order or (is_lagged and not is_given)):
        wanted = _with_sources(design, needs)
        ordering = columns_behind(timeline.columns, design.label_columns)
        if lacking := [column for column in ordering if table.lacks(column)]:
            raise DataError(
                f"{table.name} has no column {quoted(lacking[0])}, which puts its rows in order. "
                "Give it, with the earlier rows that any lags look back to."
            )
        lags = {name: lag for name, lag in design.lags.items() if name in wanted}
        needs = {c: needs.get(c) or design.need(c) for c in (*wanted, *ordering) if c not in lags}
        table.order = TimeOrder(timeline, lags, design, in_time_order)
        extended += timeline.columns
    if not needs and not keep:  # an intercept alone still has to count the rows
        needs = {table.other_columns([])[0]: "text"}
    table.select(needs, keep)
    if computed := computable(design, table, extended):
        table.extended = LabelColumns(computed, design)
    table.batch_rows = design.batch_rows()
    return table


def _with_sources(design: Design, needs: Mapping[str, Need]) -> list[str]:
    """These columns, and those that their lags are computed from."""
    return list(needs_behind(needs, design.lags))


def computable(design: Design, table: Table, names: Sequence[str]) -> dict[str, Grouping]:
    """The design's `label_columns` that are among these names, if the table serves all their parts."""
    asked = {name: grouping for name, grouping in design.label_columns.items() if name in names}
    return {name: own for name, own in asked.items() if table.column_types.keys() >= set(own.columns)}
