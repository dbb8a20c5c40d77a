"""The fit of a thin sample of many rows. It starts Newton's method so near its end that it saves passes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch
from ordinate.design.rows.sample import Sample, SampleRows
from ordinate.estimators.base import Task
from ordinate.fitted.likelihoods.family import Family
from ordinate.fitted.linear import Applied, LinearPredictor
from ordinate.kernels.pair import Floats, Pair
from ordinate.scan.plans import Plan
from ordinate.tables.arrays import ArrayBatch, is_sparse, on_host
from ordinate.tables.batch import Batch

_LEAST_ROWS, _MOST_CELLS = 200_000, 2_000_000  # of the whole, and of the sample
_LEAST_STRIDE, _ROWS_A_COLUMN = 13, 100
_MARGIN = 1.0  # of η, beyond the sample's range


def thin_sample(task: Task) -> Plan[tuple[Task, AnyBatch] | None]:
    """Rows at an even stride as one batch, with their task. None where they would not pay for themselves."""
    width, sample = len(task.layout.keys) + 1, task.sample
    stride = max(_LEAST_STRIDE, task.n_rows * width // _MOST_CELLS) | 1
    if task.n_rows < max(_LEAST_ROWS, stride * _ROWS_A_COLUMN * width) or task.levels or task.earlier:
        return None
    if not (batches := (yield partial(_every, stride, task.layout.design, sample))):
        return None
    batch = _stacked(batches)
    return replace(task, sample=Sample(is_complete=True), n_rows=batch.count), batch


def guided(family: Family, linear: LinearPredictor, thin: AnyBatch) -> partial[SampleRows]:
    """The working rows at the sample's fit, which is not trusted far beyond what the sample held."""
    held = Applied(linear, Sample(is_complete=True).rows(linear.layout.design, thin).encoded).values().hi
    return partial(_working, family, linear, float(held.min()) - _MARGIN, float(held.max()) + _MARGIN)


def _working(
    family: Family, linear: LinearPredictor, low: float, high: float, rows: SampleRows
) -> SampleRows:
    values: Floats = Applied(linear, rows.encoded).values().hi.clip(low, high)
    offset = rows.encoded.offset
    values = values if offset is None else values + Pair.of(offset).hi
    return family.working(rows, linear.response, values, newton=True)


def _every(stride: int, design: Design, sample: Sample, batch: AnyBatch) -> list[AnyBatch] | None:
    batch = sample.rows(design, batch).batch
    at = np.flatnonzero(batch.rows % stride == 0)
    if isinstance(batch, ArrayBatch):
        return [ArrayBatch(*batch.mapped(lambda array: on_host(array)[at]).arrays[:3])]
    return [batch.holding(batch.frame[batch.rows[at] - batch.first_row])]


def _stacked(batches: list[Any]) -> AnyBatch:
    first = batches[0]
    if isinstance(first, Batch):
        return first.holding(
            pl.concat([batch.frame for batch in batches], how="diagonal_relaxed", rechunk=True)
        )
    return ArrayBatch(*(_rows_joined(arrays) for arrays in zip(*(batch.arrays[:3] for batch in batches))))


def _rows_joined(arrays: Sequence[Any]) -> Any:
    if is_sparse(arrays[0]):
        from scipy.sparse import vstack

        return vstack(arrays, format="csr")
    return None if arrays[0] is None else np.concatenate(arrays)
