"""Rows in the form that stochastic descent takes them, and the way back to the model's columns."""

from dataclasses import replace

import numpy as np

from ordinate.design.encoding import AnyBatch
from ordinate.design.layout import Layout
from ordinate.design.rows.sample import Sample
from ordinate.estimators.descent.shuffled_rows import Pile
from ordinate.kernels.pair import Floats
from ordinate.kernels.rows import INTERCEPT, Key, Sparse, union
from ordinate.solvers.solution import Trace
from ordinate.tables.arrays import ArrayBatch, on_host


class ColumnOrder:
    """The descent's columns: dense, sparse, spare, and last the intercept.

    A spare column is a category's reference level. Learning it apart, then folding it into the
    intercept, removes the one slow direction that treatment contrasts give the loss.
    """

    def __init__(self, layout: Layout, all_sparse: bool, with_spares: bool) -> None:
        self.layout, design = layout, layout.design
        own = [key for key in layout.keys if key != INTERCEPT]
        self.dense = tuple(key for key in own if len(key) == 2 and not all_sparse)
        self.spares: list[Key] = []
        for index, term in enumerate(design.formula.terms if with_spares else ()):
            if design.has_intercept_column and len(term) == 1 and (column := design.category(term[0])):
                cells = [(index, 0, level) for level in layout.levels[column]]
                self.spares += [cell for cell, place in zip(cells, layout.positions(cells)) if place < 0]
        sparse = [key for key in own if len(key) > 2 or all_sparse]
        self.keys = (*self.dense, *sparse, *self.spares, INTERCEPT)
        self.places = {key: place for place, key in enumerate(self.keys)}
        self.in_layout = layout.positions(self.keys)
        self.in_descent = union(self.keys, layout.keys)[1]

    def folded(self, theta: Floats) -> Floats:
        """From the descent's order to the model's, along the last axis."""
        result = theta[..., self.in_descent]
        for spare in self.spares:
            effect = theta[..., self.places[spare], None]
            result += effect * ((self.layout.terms < 0) * 1.0 - (self.layout.terms == spare[0]))
        return result

    def trace(self, trace: Trace) -> Trace:
        return Trace(trace.measures, None if trace.estimates is None else self.folded(trace.estimates))

    def spread(self, values: Floats) -> Floats:
        return np.append(values, 0.0)[self.in_layout]


def pile_of(order: ColumnOrder, sample: Sample, response: int, batch: AnyBatch) -> Pile | None:
    used = sample.rows(order.layout.design, batch)
    if not used:
        return None
    rows, n_dense = used.encoded.rows, len(order.dense)
    y = np.ascontiguousarray(used.response(response).hi)
    places = np.array([order.places.get(key, -1) for key in rows.keys])
    if isinstance(used.batch, ArrayBatch) and not rows.sparse:
        dense = on_host(used.batch.predictors)
    else:
        dense = replace(rows, sparse=None).arranged(np.where(places < n_dense, places, -1), n_dense)
    sparse = rows.sparse
    if sparse:
        firsts = np.zeros(len(places), bool)  # a pair's low half is beyond what descent can use
        firsts[np.unique(places, return_index=True)[1]] = True
        indices = np.where(firsts, places, -1)[rows.n_dense + sparse.indices] - n_dense
        kept = indices >= 0
        starts = np.concatenate([[0], np.cumsum(kept)])[sparse.starts]
        sparse = Sparse(starts, indices[kept], sparse.entry_values()[kept], len(order.keys) - 1 - n_dense)
    dense = np.ascontiguousarray(dense, dtype=np.float64)
    return Pile(dense, y, rows.weights, sparse if sparse and sparse.width else None)
