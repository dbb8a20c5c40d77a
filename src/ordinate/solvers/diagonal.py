"""Cholesky in pairs and in formula order, in time that is linear in the levels of one large category."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from ordinate.kernels.dispatch import Elimination, eliminate, matmul
from ordinate.kernels.pair import Floats, Ints, Mask, Pair
from ordinate.moments.cells import FilledCells, diagonals
from ordinate.solvers.factor import Bordered
from ordinate.solvers.problem import Problem

_FEWEST_LEVELS = 200  # below this the dense kernel is as fast
_LEVELS_PER_COLUMN = 4  # and so it is with fewer levels than this for each other column
_RUN = 64  # levels that are factored together
_MOST_GROWTH = 256.0  # of the terms of an entry of the factor, over the norm of its row


@dataclass(frozen=True, eq=False)
class BlockElimination:
    """What `Elimination` holds for one group, without any array of levels by levels."""

    residual: Pair
    kept: Mask
    lower: Bordered
    variances: Floats  # the diagonal of the inverse of the kept columns' products
    slopes_of: Callable[[int], Pair]
    densely: Callable[[], Elimination]  # for the few solvers that need the whole factor in pairs

    @property
    def factor(self) -> Pair:
        return self.densely().factor

    @property
    def slopes(self) -> Pair:
        return self.densely().slopes


def _diagonal_block(problem: Problem) -> tuple[FilledCells, slice] | None:
    """The products, and their longest run of columns that never meet, if it is worth the trouble."""
    size, held = problem.size, problem.held
    least = max(_FEWEST_LEVELS, len(problem.exponents) * _LEVELS_PER_COLUMN // (_LEVELS_PER_COLUMN + 1))
    if size < least or len(problem.counts) > 1:
        return None
    if isinstance(held, Pair) and (held.hi[0].diagonal(-1) == 0).sum() < least - 1:
        return None
    cells = FilledCells.of(held)
    earlier = (cells.columns < cells.rows) & (cells.rows < size) & (cells.values.hi != 0)
    latest = np.full(size, -1)  # the last earlier column that each one meets
    np.maximum.at(latest, cells.rows[earlier], cells.columns[earlier])
    starts = np.arange(size)
    stops = np.searchsorted(np.maximum.accumulate(latest), starts)
    start = int((stops - starts).argmax())
    return (cells, slice(start, int(stops[start]))) if stops[start] - start >= least else None


def _divided(values: Pair, divisors: Pair, kept: Mask) -> Pair:
    """Each row over its divisor, or zeros where it is not kept."""
    result = Pair.zeros(*values.shape)
    result[kept] = values[kept] / divisors[kept][:, None]
    return result


def _residual_makers(steps: Elimination) -> Pair:
    """Row j combines the columns into the residual of column j."""
    return -steps.slopes[0] + np.eye(steps.kept.shape[1])


def _bordered_matrix(others: Pair, squares: Pair, crossed: Pair, start: int) -> tuple[Pair, Ints]:
    """The products of a run of levels and the other columns, with the levels' places, from `start` on."""
    count = squares.shape[0]
    size = others.shape[0] + count
    inside, outside = np.arange(start, start + count), np.r_[:start, start + count : size]
    matrix = Pair.zeros(size, size)
    matrix[np.ix_(outside, outside)], matrix[inside, inside] = others, squares
    matrix[np.ix_(inside, outside)] = crossed
    matrix[np.ix_(outside, inside)] = crossed.transposed()
    return matrix, inside


def eliminate_by_block(problem: Problem, ranks: Ints, tolerance: float) -> BlockElimination | None:
    """Return what `eliminate` would, by block elimination of a category's diagonal block D.

    With B the levels' products with the other columns, taking levels out leaves the Schur complement
    C − B'D⁻¹B. Each run of levels is factored beside that small matrix, and is then subtracted from it.
    So the cost is linear in the levels, not cubic: a fit of 3,000 takes under three times as long as 300.
    None if there is no such block, or if the dense kernel might be more accurate or alias otherwise.
    """
    if not (found := _diagonal_block(problem)):
        return None
    (cells, block), norms, size = found, problem.norms[0], len(problem.exponents)
    start, stop = block.start, block.stop
    levels, others = np.arange(start, stop), np.r_[:start, stop:size]
    border = cells.whole_rows(others).transposed()
    squares, crossed = diagonals(cells)[0, block], border[block]

    def factored(matrix: Pair, columns: Ints, n_design: int, taken_out: int) -> Elimination:
        return eliminate(matrix[None], norms[None, columns], n_design, ranks - taken_out, tolerance)

    residual, kept = Pair.zeros(size), np.zeros(size, bool)
    rest = border[others]  # the Schur complement of the levels so far
    head = factored(rest[:start, :start], others[:start], start, 0) if start else None
    if head:
        residual[:start], kept[:start] = head.residual[0], head.kept[0]
    last, on_first = np.zeros((size - stop, size)), Pair.zeros(len(levels), start)
    run = max(_RUN, len(others))
    for begin in range(0, len(levels), run):
        own = slice(begin, begin + run)
        at, count = levels[own], len(levels[own])
        matrix, inside = _bordered_matrix(rest, squares[own], crossed[own], start)
        steps = factored(matrix, np.insert(others, start, at), start + count, int(kept[block].sum()))
        if (steps.kept[0, :start] != kept[:start]).any():
            return None
        residual[at], kept[at] = steps.residual[0, inside], steps.kept[0, inside]
        on_first[own] = steps.slopes[0, inside, :start]
        last[:, at] = steps.factor.hi[0, start + count :][:, inside]
        means = _divided(crossed[own], squares[own], kept[at])
        rest = rest - matmul(means.transposed(), crossed[own])

    tail = factored(rest, others, problem.size - len(levels), int(kept[block].sum()))
    if (tail.kept[0, :start] != kept[:start]).any():
        return None
    residual[stop:], kept[stop:] = tail.residual[0, start:], tail.kept[0, start:]
    means, makers = _divided(crossed, squares, kept[block]), _residual_makers(tail)
    on_levels = matmul(means, makers.transposed())

    roots = np.sqrt(np.where(kept, residual.hi, 0))
    first, turned = np.zeros((size, start)), np.zeros((len(levels), start))
    if head:  # the first columns are made orthonormal in pairs, so that doubles serve from there on
        diagonal = head.factor[0, others[:start], others[:start]]
        whitener = _divided(_residual_makers(head), diagonal, kept[:start])
        first[:start] = head.factor.hi[0]
        first[start:] = matmul(border[start:, :start], whitener.transposed()).hi
        turned = matmul(on_first, head.factor[0]).hi
    last[:, :start], last[:, stop:] = first[stop:], tail.factor.hi[0, start:, start:]
    links = -turned / np.where(kept, roots, np.inf)[block, None]

    # The small problems judged each column without its slopes on the levels that were taken out.
    shares = np.abs(first[block]) / np.sqrt(np.where(squares.hi > 0, squares.hi, np.inf))[:, None]
    stretch = norms[block] / np.sqrt(np.where(kept[block], squares.hi, np.inf))
    reach = norms.copy()
    reach[block] += np.abs(on_first.hi) @ norms[:start] + np.abs(turned) @ (stretch @ shares)
    reach[stop:] += np.abs(tail.slopes.hi[0, start:]) @ norms[others]
    reach[stop:] += norms[block] @ np.abs(on_levels.hi[:, start:])
    later = np.maximum.accumulate(shares[:0:-1])[::-1]
    growth = (np.abs(links[:-1]) * later).sum(axis=1).max()
    if (roots <= tolerance * reach)[kept].any() or growth > _MOST_GROWTH:
        return None

    inverses, variances = 1 / np.where(tail.kept[0], tail.residual.hi[0], np.inf), np.zeros(size)
    variances[others] = np.einsum("j,jk,jk->k", inverses, makers.hi, makers.hi)
    variances[block] = np.einsum("j,kj,kj->k", inverses, on_levels.hi, on_levels.hi)
    variances[block] += 1 / np.where(kept[block], squares.hi, np.inf)

    def slopes_of(column: int) -> Pair:
        slopes = Pair.zeros(size)
        if column >= stop:
            place = column - len(levels)
            slopes[others], slopes[block] = tail.slopes[0, place], on_levels[:, place]
        elif column >= start:
            slopes[:start] = on_first[column - start]
            slopes[start:column] = -matmul(means[: column - start, :start], slopes[:start])
        elif head:
            slopes[:start] = head.slopes[0, column]
        return slopes

    lower = Bordered(first, last, roots[block], links)
    densely = cache(lambda: eliminate(problem.products, problem.norms, problem.size, ranks, tolerance))
    return BlockElimination(residual[None], kept[None], lower, variances, slopes_of, densely)
