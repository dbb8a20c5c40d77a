"""Brings a design with far more columns than rows into memory."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ordinate import limits
from ordinate.design.encoding import AnyBatch, encode
from ordinate.design.screening import screen
from ordinate.errors import LimitError
from ordinate.inference.rowwise import response_of
from ordinate.moments.columns import ColumnMoments
from ordinate.scan.plans import Plan
from ordinate.tables.arrays import ArrayBatch
from ordinate.training.setting import inner_folds
from ordinate.training.solving import Data, Rows, Task


def in_memory(task: Task, summary: ColumnMoments) -> Plan[Task]:
    size = len(task.layout.keys)
    if summary.count * size > limits.WIDE_CELLS or summary.count > limits.MOMENT_COLUMNS:
        raise LimitError(
            f"The design has {summary.count:,.0f} rows and {size:,} columns. The limits are {limits.MOMENT_COLUMNS:,} columns; or, for a wider "
            f"one, {limits.MOMENT_COLUMNS:,} rows and {limits.WIDE_CELLS:,} cells. Use --solver sgd with --ridge, or absorb a category."
        )
    x, y, weights, parts = (np.concatenate(column) for column in (yield partial(_matrix, task)))
    frequency = task.layout.design.frequency
    folds: list[tuple[Data, Data]] = [
        (
            Rows(x[~held], y[~held], weights[~held], frequency),
            Rows(x[held], y[held], weights[held], frequency),
        )
        for part in np.unique(parts)
        if not (held := parts == part).all()
    ]
    return replace(task, data=Rows(x, y, weights, frequency), folds=folds)


def _matrix(task: Task, batch: AnyBatch) -> tuple[list[np.ndarray], ...] | None:
    layout, screened = task.layout, screen(task.layout.design, task.subset(batch), task.recipe.also)
    if not screened.batch.count:
        return None
    rows = encode(layout.design, screened.batch, screened.weights).rows
    y = response_of(rows, task.response if isinstance(batch, ArrayBatch) else 0).hi
    parts = inner_folds(task.recipe)(screened.batch) if task.recipe.tunes_by_folds else np.zeros(rows.count)
    weights = np.ones(rows.count) if rows.weights is None else rows.weights
    return [rows.arranged(layout.positions(rows.keys), len(layout.keys))], [y], [weights], [parts]
