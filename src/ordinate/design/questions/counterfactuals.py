"""Rows that are made up, or changed, in order to ask a model "what if?"."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ordinate.design.design import MISSING_LEVEL, Design
from ordinate.design.expressions import compared_number
from ordinate.design.functions.cut import Cut
from ordinate.formula.nodes import Name, columns_in
from ordinate.tables.batch import Batch
from ordinate.tables.columns.clocks import offsets_name


def cut_of(design: Design, column: str) -> str | None:
    """The category that stands for a number, if the model uses the number in one `cut` and nowhere else."""
    cuts = {name: call for name, call in design.derived.items() if isinstance(call, Cut)}
    uses = [factor.node for factor in design.all_factors if column in columns_in(factor.node)] if cuts else []
    return next((name for name, cut in cuts.items() if uses == [cut] and cut.argument == Name(column)), None)


def cell_of(design: Design, column: str, level: str) -> str | float:
    """A level's label as the value that a batch holds."""
    if (cut := cut_of(design, column)) and level in design.intervals(cut).labels:
        return design.intervals(cut).inside(level)
    if design.kinds[column] == "text":
        return "" if level == MISSING_LEVEL else level
    return np.nan if level == MISSING_LEVEL else compared_number(level, column, design)


def _series(design: Design, column: str, cells: Sequence[Any]) -> pl.Series:
    return pl.Series(column, cells, pl.String if design.kinds[column] == "text" else pl.Float64)


def batch_of(design: Design, columns: Mapping[str, Sequence[Any]], count: int) -> Batch:
    series = [_series(design, column, cells) for column, cells in columns.items()]
    types = {column: design.reading(column) for column in columns}
    return Batch(pl.DataFrame(series or [pl.zeros(count, eager=True)]), types, (), "a made-up table", 0, 0)


def with_cells(design: Design, batch: Batch, cells: Mapping[str, Any]) -> Batch:
    """The same rows, with each of some columns set to one value."""
    if not cells:
        return batch
    singles = (_series(design, column, [cell]) for column, cell in cells.items())
    frame = batch.frame.with_columns(single.new_from_index(0, batch.frame.height) for single in singles)
    frame = frame.drop(map(offsets_name, cells), strict=False)  # a made-up time is in the model's zone
    types = {**batch.column_types, **{column: design.reading(column) for column in cells}}
    return replace(batch, frame=frame, column_types=types, _arrays={}, _extremes={}, _levels={}, _coded={})
