"""Each column's mean and spread alone, for designs too wide for their cross-products."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ordinate import limits
from ordinate.errors import LimitError
from ordinate.kernels.pair import Floats
from ordinate.kernels.rows import Key, Rows, union
from ordinate.moments.moments import Moments


@dataclass(frozen=True, eq=False)
class ColumnMoments:
    keys: tuple[Key, ...]
    count: float
    weight: float
    log_weight: float
    means: Floats
    squares: Floats  # Σw·(x − mean)²

    @staticmethod
    def of_moments(moments: Moments) -> ColumnMoments:
        sums, index, exponents = moments.sums[0], np.arange(len(moments.keys)), moments.powers
        means = sums[0] / sums[0, 0]
        squares = np.ldexp(np.maximum((sums[index, index] - means * sums[0]).hi, 0), 2 * exponents)
        weight = float(np.ldexp(sums.hi[0, 0], 2 * exponents[0]))
        totals = float(moments.counts[0]), weight, float(moments.log_weights[0])
        return ColumnMoments(moments.keys, *totals, np.ldexp(means.hi, exponents - exponents[0]), squares)

    @staticmethod
    def of(rows: Rows) -> ColumnMoments:
        w = np.ones(rows.count) if rows.weights is None else rows.weights
        total, means, squares = float(w.sum()), [], []
        for piece in rows.dense:
            matrix = piece.reshape(rows.count, -1)
            for_means, for_squares = np.zeros((2, matrix.shape[1]))
            step, first = max(1, (1 << 16) // matrix.shape[1]), matrix[0].astype(np.float64)
            for start in range(0, rows.count, step):  # about a value of the column, and within the cache
                shifted, part = matrix[start : start + step] - first, w[start : start + step]
                for_means += part @ shifted
                for_squares += part @ np.square(shifted, out=shifted)
            means.append(first + for_means / total)
            squares.append(np.maximum(for_squares - for_means**2 / total, 0))
        if sparse := rows.sparse:
            at, values, each = sparse.indices, sparse.entry_values(), w[sparse.entry_rows()]
            mean = np.bincount(at, each * values, sparse.width) / total
            absent = np.maximum(total - np.bincount(at, each, sparse.width), 0)
            means.append(mean)
            squares.append(np.bincount(at, each * (values - mean[at]) ** 2, sparse.width) + absent * mean**2)
        keys, places = union((), rows.keys)
        firsts = np.unique(places, return_index=True)[1]  # a pair's low half is below a double's notice
        columns = (np.concatenate(parts)[firsts] for parts in (means, squares))
        return ColumnMoments(keys, rows.count, total, float(np.log(w).sum()), *columns)

    def __add__(self, other: ColumnMoments) -> ColumnMoments:
        """Chan, Golub and LeVeque's pairwise update of means and sums of squares."""
        keys, places = union(self.keys, other.keys)
        if len(keys) > limits.DESIGN_COLUMNS:
            raise LimitError(f"The design has over {limits.DESIGN_COLUMNS:,} columns, which is the limit.")
        first, second = np.zeros((2, 2, len(keys)))
        first[:, : len(self.keys)] = self.means, self.squares
        second[:, places] = other.means, other.squares
        weight, gap = self.weight + other.weight, second[0] - first[0]
        means = first[0] + gap * other.weight / weight
        squares = first[1] + second[1] + gap**2 * self.weight * other.weight / weight
        totals = self.count + other.count, weight, self.log_weight + other.log_weight
        return ColumnMoments(keys, *totals, means, squares)

    def chosen(self, keys: tuple[Key, ...]) -> ColumnMoments:
        places = np.minimum(union(self.keys, keys)[1], len(self.keys))
        columns = (np.append(values, 0.0)[places] for values in (self.means, self.squares))
        return ColumnMoments(keys, self.count, self.weight, self.log_weight, *columns)
