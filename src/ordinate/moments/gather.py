"""Takes the moments of a block of rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ordinate import limits
from ordinate.errors import DataError
from ordinate.kernels.pair import Floats, Ints, Pair
from ordinate.kernels.rows import Codes, LevelCodes, Rows, union
from ordinate.moments.absorbed.levels import LevelSums
from ordinate.moments.absorbed.panel import Panel
from ordinate.moments.cells import FilledCells, compact, diagonals, products_of
from ordinate.moments.moments import EMPTY, Moments, check_size
from ordinate.moments.plain import checked_products

SAFE_SQUARES = 2.0**-400, 2.0**400  # here, the low halves of products and of their ratios are still normal


class NotFinite(DataError):
    """Some value is missing or infinite. The caller knows where to look."""


def moments_of(
    rows: Rows,
    groups: Codes[str] | None = None,
    groupings: Sequence[Codes[str]] = (),
    most_columns: int = limits.MOMENT_COLUMNS,
    *,
    with_logs: bool = True,
    in_pairs: bool = False,
) -> tuple[Moments, Floats, Floats]:
    """Return the moments, and the least and greatest value of each dense column."""
    codes, labels = (groups.codes, tuple(groups.labels)) if groups else (None, ("",))
    check_size(rows.keys, len(labels), most_columns)
    log_weights, counts = np.zeros(len(labels)), np.array([float(rows.count)])
    if codes is not None:
        counts = np.bincount(codes, minlength=len(labels)).astype(np.float64)
    if rows.weights is not None and with_logs:  # only a likelihood needs them
        logs = np.log(rows.weights)
        log_weights += logs.sum() if codes is None else np.bincount(codes, logs, len(labels))

    # The sums of levels are later subtracted, which would leave the rounding of plain products behind.
    plain = None if in_pairs or groups or groupings else checked_products(rows)
    sums, low, high, rounding = plain or (*products_of(rows, codes, len(labels)), 0.0)
    squares = diagonals(sums).hi.max(axis=0)
    exponents = np.zeros(len(rows.keys), dtype=np.int64)
    if not (squares.min() > SAFE_SQUARES[0] and squares.max() < SAFE_SQUARES[1]):
        sizes = _sizes(rows, low, high)
        if not ((sizes == 0) | ((squares > SAFE_SQUARES[0]) & (squares < SAFE_SQUARES[1]))).all():
            rows, exponents = _scaled(rows, sizes)
            sums, rounding = products_of(rows, codes, len(labels))[0], 0.0
        if not np.isfinite((sums.values if isinstance(sums, FilledCells) else sums).hi).all():
            raise NotFinite("A product of columns is too large to hold. Rescale them.")
        exponents[sizes == 0] = EMPTY
    levels: LevelSums | Panel | None = None
    if len(groupings) > 1:
        levels = Panel.of(rows, codes, list(map(LevelCodes.of, groupings)))
    elif groupings:
        levels = LevelSums.of(rows, codes, LevelCodes.of(groupings[0]))
    moments = Moments(rows.keys, sums, exponents, counts, log_weights, labels, levels, rounding=rounding)
    return _folded(moments), low, high


def _folded(moments: Moments) -> Moments:
    """Add up the two halves of each column that came as a pair."""
    if len(set(moments.keys)) == len(moments.keys):
        return moments
    keys, places = union((), moments.keys)
    exponents = np.full(len(keys), EMPTY)
    np.maximum.at(exponents, places, moments.exponents)
    moments = moments.rescaled(exponents[places])
    firsts = np.unique(places, return_index=True)[1]
    seconds = np.setdiff1d(np.arange(len(places)), firsts)

    def fold(sums: Pair) -> Pair:
        result = sums[..., firsts]
        result[..., places[seconds]] += sums[..., seconds]
        return result

    levels = moments.level_sums and moments.level_sums.with_columns(fold)
    sums = compact(fold(fold(moments.sums).transposed()))
    return replace(moments, keys=keys, held=sums, exponents=exponents, level_sums=levels)


def _sizes(rows: Rows, low: Floats, high: Floats) -> Floats:
    sizes = np.zeros(len(rows.keys))
    sizes[: rows.n_dense] = np.maximum(np.abs(low), np.abs(high))
    if rows.sparse:
        with np.errstate(invalid="ignore"):
            np.maximum.at(sizes, rows.n_dense + rows.sparse.indices, np.abs(rows.sparse.entry_values()))
    return sizes


def _scaled(rows: Rows, sizes: Floats) -> tuple[Rows, Ints]:
    """Bring every column, and the weights, near one by powers of two."""
    powers = np.frexp(sizes)[1]
    powers[0] = 0  # the ones stay ones, like an absorbed level's indicator
    dense = np.ldexp(rows.dense_matrix(), -powers[: rows.n_dense])
    sparse = rows.sparse
    if sparse:
        values = np.ldexp(sparse.entry_values(), -powers[rows.n_dense + sparse.indices])
        sparse = replace(sparse, values=values)
    half = 0 if rows.weights is None else int(np.frexp(rows.weights.max())[1]) // 2
    weights = None if rows.weights is None else np.ldexp(rows.weights, -2 * half)
    return replace(rows, dense=(dense,), sparse=sparse, weights=weights), powers.astype(np.int64) + half
