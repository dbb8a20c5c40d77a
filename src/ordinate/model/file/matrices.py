"""Arrays in a model file. A matrix is rows of numbers, or if it is large, compressed bytes as text."""

from typing import Any

import numpy as np

from ordinate import limits
from ordinate.kernels.pair import Floats, Pair
from ordinate.model.file import schema
from ordinate.model.file.packing import packed, unpacked
from ordinate.model.file.schema import Matrix
from ordinate.moments.cells import FilledCells
from ordinate.solvers.arrow import Arrow
from ordinate.solvers.factor import Bordered, CholeskyFactor, DenseFactor
from ordinate.solvers.solution import Triangle

_MOST_SPELLED = 2_500  # numbers


def require(holds: object, what: str) -> None:
    """The reader reports a ValueError as damage to the file."""
    if not holds:
        raise ValueError(f"{what} does not fit the rest")


def restored_array(values: Any, *shape: int) -> Floats:
    array = np.array(values, dtype=np.float64)
    require(array.shape == shape or array.size == 0 == np.prod(shape), "the size of an array")
    return array.reshape(shape)


def stored(matrix: Floats, *, lower: bool = False) -> Matrix:
    """With `lower`, only the lower triangle of a square matrix is kept."""
    rows = [row[: i + 1] for i, row in enumerate(matrix)] if lower else matrix
    if matrix.size <= _MOST_SPELLED:
        return [row.tolist() for row in rows]
    return packed(np.concatenate(rows) if lower else matrix.ravel())


def restored(saved: Matrix | None, count: int, width: int, *, lower: bool = False) -> Floats:
    """Raises ValueError if it does not hold `count` rows of this width."""
    size = count * (count + 1) // 2 if lower else count * width
    if isinstance(saved, str):
        values = unpacked(saved, size)
    else:
        lengths = list(range(1, count + 1)) if lower else [width] * count
        require(saved is not None and list(map(len, saved)) == lengths, "the size of a matrix")
        values = np.concatenate([[], *(saved or ())])
    if not lower:
        return values.reshape(count, width)
    matrix = np.zeros((count, count))
    matrix[np.tri(count, dtype=bool)] = values
    return matrix


def stored_factor(factor: CholeskyFactor) -> Matrix | schema.Bordered:
    if not isinstance(factor, Bordered):
        return stored(factor.dense(), lower=True)
    parts = factor.first, factor.last, factor.diagonal[None], factor.links
    return schema.Bordered(factor.block.start, factor.block.stop, *map(stored, parts))


def restored_factor(saved: Matrix | schema.Bordered, rank: int) -> CholeskyFactor:
    factor: CholeskyFactor
    if isinstance(saved, schema.Bordered):
        start, stop = saved.start, saved.stop
        require(start <= stop <= rank, "the block of the factor")
        first, last = restored(saved.first, rank, start), restored(saved.last, rank - stop, rank)
        inside = restored(saved.diagonal, 1, stop - start)[0]
        factor = Bordered(first, last, inside, restored(saved.links, stop - start, start))
        diagonal = np.concatenate([first.diagonal(), inside, last.diagonal(stop)])
    else:
        factor = DenseFactor(restored(saved, rank, rank, lower=True))
        diagonal = factor.dense().diagonal()
    require((diagonal > 0).all(), "the factor")
    return factor


def restored_triangle(saved: Matrix | schema.Bordered, columns: list[int], size: int) -> Triangle:
    kept = np.zeros(size, bool)
    kept[columns] = True
    rank = int(kept.sum())
    require(rank <= limits.MOMENT_COLUMNS, "the factor")
    return Triangle(restored_factor(saved, rank), kept)


def stored_meat(meat: Floats | Arrow) -> Matrix | schema.Arrow:
    if not isinstance(meat, Arrow):
        return stored(meat)
    ties = np.empty((3, 0))
    if meat.ties is not None:
        cells = meat.ties.tocoo()
        ties = np.array([cells.row, cells.col, cells.data])[:, cells.row < cells.col]
    diagonal, border, corner, shear = map(stored, (meat.diagonal[None], meat.border, meat.corner, meat.shear))
    return schema.Arrow(diagonal, border, corner, shear, ties.shape[1], stored(ties))


def restored_meat(saved: Matrix | schema.Arrow | None, factor: CholeskyFactor) -> Floats | Arrow:
    if not isinstance(saved, schema.Arrow):
        return restored(saved, len(factor), len(factor))
    axes = factor.sparse_axes
    require(axes, "the meat")
    assert axes
    count, width = len(axes.lengths), axes.n_dense
    border, shear = (restored(part, count, width) for part in (saved.border, saved.shear))
    diagonal, corner = restored(saved.diagonal, 1, count)[0], restored(saved.corner, width, width)
    ties = None
    if saved.n_ties:
        from scipy.sparse import csr_array

        require(saved.n_ties < count**2, "the meat")
        rows, columns, values = restored(saved.ties, 3, saved.n_ties)
        require(((rows >= 0) & (rows < columns) & (columns < count)).all(), "the meat")
        ties = csr_array((values, (rows.astype(np.int64), columns.astype(np.int64))), shape=(count, count))
    return Arrow(axes, diagonal, border, corner, shear, None if ties is None else ties + ties.T)


def stored_sums(sums: Pair | FilledCells) -> tuple[Matrix, Matrix, list[int] | None]:
    """The high and low halves of one group's lower triangle, and their places if zeros are left out."""
    if isinstance(sums, Pair):
        return stored(sums.hi[0], lower=True), stored(sums.lo[0], lower=True), None
    places, own = sums.rows * sums.size + sums.columns, np.flatnonzero(sums.rows >= sums.columns)
    own = own[places[own].argsort()]
    return stored(sums.values.hi[None, own]), stored(sums.values.lo[None, own]), places[own].tolist()


def restored_sums(saved: schema.Moments) -> Pair | FilledCells:
    size, halves = len(saved.keys), (saved.high, saved.low)
    if saved.cells is None:
        triangles = (restored(half, size, size, lower=True) for half in halves)
        return Pair(*((lower + np.tril(lower, -1).T)[None] for lower in triangles))
    places = np.array(saved.cells, dtype=np.int64)
    rows, columns = np.divmod(places, size)
    if not ((np.diff(places) > 0).all() and (rows < size).all() and (columns <= rows).all()):
        raise ValueError("the cells of the moments do not fit the rest")
    values, off = Pair(*(restored(half, 1, len(places))[0] for half in halves)), rows > columns
    mirrored = np.append(rows, columns[off]), np.append(columns, rows[off])
    return FilledCells(size, *mirrored, Pair.joined([values, values[off]]))
