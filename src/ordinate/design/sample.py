"""Chooses the rows that a fit can use, and keeps count of the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch
from ordinate.design.expressions import Evaluator, rounded
from ordinate.errors import DataError
from ordinate.formula.nodes import columns_in
from ordinate.kernels.pair import Floats, Mask
from ordinate.tables.arrays import ArrayBatch, is_sparse, on_host
from ordinate.tables.batch import Batch


@dataclass(frozen=True)
class Dropped:
    missing: int = 0
    zero_weight: int = 0
    by_column: dict[str, int] = field(default_factory=dict)

    def __add__(self, other: Dropped) -> Dropped:
        by_column = dict(Counter(self.by_column) + Counter(other.by_column))
        return Dropped(self.missing + other.missing, self.zero_weight + other.zero_weight, by_column)


@dataclass(frozen=True, eq=False)
class Screened:
    batch: AnyBatch
    weights: Floats | None
    dropped: Dropped


def screen(design: Design, batch: AnyBatch, also: Sequence[str] = (), *, trusting: bool = False) -> Screened:
    """Drop rows with a missing value (in the `also` columns too) or a weight of zero.

    With `trusting`, arrays are not searched for gaps: the kernel will notice any.
    """
    if isinstance(batch, Batch):
        columns = dict.fromkeys([*design.outcomes, *design.predictors, *also])
        required = set(columns) - (set(design.imputed) - set(also))
        gaps = {
            column: mask
            for column in columns
            if column in required and not batch.is_finite(column) and (mask := batch.missing(column)).any()
        }
    else:
        gaps = {} if trusting and batch.weights is None else array_gaps(design, batch, trusting)
    missing = np.logical_or.reduce(list(gaps.values())) if gaps else None
    if missing is not None:
        batch = batch.take(~missing)
    weights, zeros = weights_of(design, batch), 0
    if weights is not None:
        _check_weights(design, batch, weights)
        if zeros := int(np.count_nonzero(weights == 0)):
            batch, weights = batch.take(weights > 0), weights[weights > 0]
    by_column = {column: int(mask.sum()) for column, mask in gaps.items()}
    return Screened(batch, weights, Dropped(0 if missing is None else int(missing.sum()), zeros, by_column))


@np.errstate(all="ignore")
def weights_of(design: Design, batch: AnyBatch) -> Floats | None:
    if isinstance(batch, ArrayBatch):
        return batch.host_weights()
    if design.weights is None or not all(
        column in batch.readings for column in columns_in(design.weights.node)
    ):
        return None
    return np.ascontiguousarray(rounded(Evaluator(design, batch).column(design.weights.node)))


def _check_weights(design: Design, batch: AnyBatch, weights: Floats) -> None:
    bad, rule = ~(np.isfinite(weights) & (weights >= 0)), "finite and not negative"
    if design.frequency and not bad.any():
        bad, rule = weights != np.floor(weights), "whole numbers when they count rows"
    if bad.any() and design.weights:
        row = int(bad.argmax())
        raise DataError(
            f"{batch.place(row)}: the weight {design.weights.label} is {weights[row]:g}. "
            f"Weights must be {rule}; mend or remove such rows."
        )


@np.errstate(all="ignore")
def array_gaps(design: Design, batch: ArrayBatch, only_weights: bool = False) -> dict[str, Mask]:
    gaps: dict[str, Mask] = {}
    responses = [factor.label for factor in design.formula.responses]
    named = [
        (batch.weights, ["weights"]),
        (batch.responses, responses),
        (batch.predictors, design.predictors),
    ]
    for array, names in named[: 1 if only_weights else None]:
        values = None if array is None else on_host(array)
        if values is None or np.isfinite(values.sum()):
            continue
        if is_sparse(values):
            entries = values.tocoo()
            bad = ~np.isfinite(entries.data)
            rows, places, found = entries.row[bad], entries.col[bad], entries.data[bad]
        else:
            rows, places = np.nonzero(~np.isfinite(matrix := values.reshape(batch.count, -1)))
            found = matrix[rows, places]
        if np.isinf(found).any():
            at = np.isinf(found).argmax()
            raise DataError(
                f"{batch.place(rows[at])}: {names[places[at]]} is {found[at]}, an infinite value. Mend or remove it."
            )
        for place in np.unique(places):
            gaps[names[place]] = np.bincount(rows[places == place], minlength=batch.count) > 0
    return gaps
