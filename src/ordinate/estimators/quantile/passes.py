"""What the passes of a quantile regression gather: the rows near a plane, and sums of the others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ordinate import limits
from ordinate.design.encoding import AnyBatch
from ordinate.design.layout import Layout
from ordinate.design.rows.sample import Sample
from ordinate.errors import LimitError
from ordinate.estimators.quantile.levelled import Levelled, Matrix
from ordinate.fitted.linear import sparse_matrix
from ordinate.kernels.pair import Floats, Ints
from ordinate.scan.lottery import Stream, row_uniforms

_CELLS = 1 << 17  # dense rows are formed this many numbers at a time
_ROUNDING = 1e-13  # of the terms of a residual; a smaller one is zero


@dataclass(frozen=True, eq=False)
class RowBlock:
    """Weighted rows, with the response as the last column."""

    xy: Matrix
    weights: Floats
    keys: Floats  # equal for equal rows

    def __getitem__(self, rows: Ints) -> RowBlock:
        return RowBlock(self.xy[rows], self.weights[rows], self.keys[rows])

    @property
    def x(self) -> Matrix:
        return (
            replace(self.xy, rest=self.xy.rest[:, :-1]) if isinstance(self.xy, Levelled) else self.xy[:, :-1]
        )

    @property
    def y(self) -> Floats:
        return (self.xy.rest if isinstance(self.xy, Levelled) else self.xy)[:, -1]

    def jitter(self) -> Floats:
        """Between -1/2 and 1/2. Added to y in a small dose, it puts tied rows in an order."""
        spread = self.keys * 1e5
        return spread - np.rint(spread)

    def signs(self, theta: Floats) -> tuple[Floats, Floats]:
        """The residuals, and their signs."""
        plane = np.append(-theta, 1)
        residuals = self.xy @ plane
        rounding = abs(self.xy) @ np.abs(_ROUNDING * plane)
        return residuals, np.sign(residuals) * (np.abs(residuals) > rounding)

    def merged(self) -> RowBlock:
        """Equal rows as one, so that discrete data take little room."""
        order = np.argsort(self.keys, kind="stable")
        repeats = np.flatnonzero(np.diff(self.keys[order]) == 0)
        repeats = repeats[
            (_entries(self.xy[order[repeats]]) == _entries(self.xy[order[repeats + 1]])).all(axis=1)
        ]
        if not len(repeats):
            return self
        starts = np.delete(np.arange(len(order)), repeats + 1)
        firsts = order[starts]
        return RowBlock(self.xy[firsts], np.add.reduceat(self.weights[order], starts), self.keys[firsts])

    def side_sums(self, sides: Floats) -> Floats:
        """Σw·x, Σw·y, Σw·jitter and Σw, below and above. Each level has its own, so that they stay sparse."""
        xy, shares = self.xy, np.array([sides < 0, sides > 0]) * self.weights
        if not isinstance(xy, Levelled):
            return np.column_stack([shares @ xy, shares @ self.jitter(), shares.sum(axis=1)])
        columns = xy.values, *xy.rest.T, self.jitter(), 1.0
        return np.vstack([np.column_stack([xy.sums(side * each) for each in columns]) for side in shares])


def _entries(xy: Matrix) -> Floats:
    return np.column_stack([xy.codes, xy.values, xy.rest]) if isinstance(xy, Levelled) else xy


@dataclass(frozen=True, eq=False)
class ShiftedColumns:
    """How a batch becomes blocks: aliased columns are left out, and those far from zero are moved there."""

    layout: Layout
    sample: Sample
    response: int
    kept: Ints  # the places of the columns in the layout, with a large category's first
    level_scales: Floats  # one for each level of that category, if there is one
    shifts: Floats  # of the kept columns, then of the response
    mixture: Floats  # of the same, for a row's key
    whitener: Floats  # x times this, beside its level times its scale, has a mean squared length of 1
    weight: float  # of all the rows
    seed: int

    def blocks(self, batch: AnyBatch) -> Iterator[tuple[RowBlock, Ints]]:
        """Also the numbers of the rows."""
        rows = self.sample.rows(self.layout.design, batch)
        if not rows:
            return
        encoded, count = rows.encoded.rows, len(self.level_scales)
        places, shifts = np.full(len(self.layout.keys) + 1, -1), self.shifts[count:]
        places[self.kept] = np.arange(len(self.kept))
        positions, width = places[self.layout.positions(encoded.keys)], len(shifts)
        y, weights = rows.response(self.response).hi, rows.weights_or_ones()
        numbers, step = rows.batch.rows, max(256, _CELLS // width)
        for start in range(0, encoded.count, step):
            part = slice(start, start + step)
            own = encoded.take(part)
            rest = own.arranged(np.maximum(positions - count, -1), width)
            rest[:, -1] = y[part]
            for j in np.flatnonzero(shifts):
                rest[:, j] -= shifts[j]
            xy: Matrix = rest
            if count:
                cells = sparse_matrix(own, np.where(positions < count, positions, -1), count).tocoo()
                xy = Levelled(count, np.zeros(own.count, np.int64), np.zeros(own.count), rest)
                xy.codes[cells.row], xy.values[cells.row] = cells.col, cells.data
            yield RowBlock(xy, weights[part], xy @ self.mixture), numbers[part]

    def remoteness(self, block: RowBlock) -> Floats:
        """Each row's leverage, over its weight's share of the total leverage."""
        if isinstance(x := block.x, Levelled):
            levels = x.values * self.level_scales[x.codes]
            return np.asarray(levels**2 + np.square(x @ self.whitener).sum(axis=1))
        z = self.whitener.T @ x.T
        return np.asarray(np.einsum("ij,ij->j", z, z))


@dataclass(frozen=True, eq=False)
class Band:
    """The rows that are too near a plane to say on which side of the answer they lie."""

    theta: Floats
    dose: float  # of the jitter
    spreads: Floats  # two planes: how far the quantile moves down and up, for each unit of q
    floors: Floats  # the least of each, where the planes cross
    doubt: float  # in q, for a row of average leverage
    trials: tuple[Floats, ...] = ()  # a row on the wrong side of one of these planes is in the band too

    def sides(self, block: RowBlock, remoteness: Floats) -> Floats:
        """-1 for a row safely below, 1 for one safely above, and 0 for one in the band."""
        residuals = block.y - block.x @ self.theta + self.dose * block.jitter()
        spreads = np.maximum(np.abs([block.x @ plane for plane in self.spreads]), self.floors[:, None])
        down, up = spreads * (self.doubt * np.sqrt(remoteness))
        sides = (residuals > up) * 1.0 - (residuals < -down)
        for trial in self.trials:
            sides[sides * block.signs(trial)[1] < 0] = 0
        return np.asarray(sides)


@dataclass(frozen=True, eq=False)
class BandRows:
    """Rows one by one, and the sums of those on each side."""

    blocks: list[RowBlock]
    cells: int
    sums: Floats  # of `RowBlock.side_sums`

    def __add__(self, other: BandRows) -> BandRows:
        if self.cells + other.cells > limits.WIDE_CELLS:
            raise LimitError(
                f"This quantile needs over {limits.WIDE_CELLS:,} numbers in memory at once, which is the "
                "limit. Use fewer columns or fewer rows."
            )
        return BandRows(self.blocks + other.blocks, self.cells + other.cells, self.sums + other.sums)

    def rows(self) -> tuple[RowBlock, Floats]:
        """Each side is one heavy row at its mean. Also each row's jitter. The blocks are used up."""
        sums = self.sums[filled := np.flatnonzero(self.sums[:, -1] > 0)]
        means = sums[:, :-1] / sums[:, -1:]
        near = _joined(self.blocks).merged()
        self.blocks.clear()
        xy: Matrix = means[:, :-1]
        if isinstance(near.xy, Levelled):
            xy = Levelled(near.xy.count, filled % near.xy.count, means[:, 0], means[:, 1:-1])
        sides = RowBlock(xy, sums[:, -1], np.zeros(len(sums)))
        return _joined([near, sides]), np.append(near.jitter(), means[:, -1])


def _joined(blocks: Sequence[RowBlock]) -> RowBlock:
    xy, weights, keys = zip(*((each.xy, each.weights, each.keys) for each in blocks))
    joined = Levelled.joined(xy) if isinstance(xy[0], Levelled) else np.concatenate(xy)
    return RowBlock(joined, np.concatenate(weights), np.concatenate(keys))


def gather(columns: ShiftedColumns, size: float, band: Band | None, batch: AnyBatch) -> BandRows | None:
    """Of a sample of about `size` rows, which may be infinite, keep those in the band.

    Heavy rows and remote ones are drawn more often and weigh less for it, so no rare level is missed.
    """
    blocks, count = [], len(columns.level_scales)
    sums = np.zeros((2 * max(count, 1), len(columns.shifts) - max(count - 1, 0) + 2))
    for block, numbers in columns.blocks(batch):
        remoteness = columns.remoteness(block)
        if np.isfinite(size):
            chances = np.minimum(size * (block.weights / columns.weight) * (1 + remoteness) / 2, 1)
            uniforms = row_uniforms(numbers, Stream.QUANTILE_SAMPLE.seeded(columns.seed))
            drawn = np.flatnonzero(uniforms < chances)
            weights, remoteness = block.weights[drawn] / chances[drawn], remoteness[drawn]
            block = RowBlock(block.xy[drawn], weights, block.keys[drawn])
        if band:
            sides = band.sides(block, remoteness)
            sums += block.side_sums(sides)
            block = block[np.flatnonzero(sides == 0)]
        blocks.append(block)
    if not blocks:
        return None
    near = _joined(blocks).merged()
    return BandRows([near], near.xy.size, sums)


@dataclass(frozen=True, eq=False)
class PlaneCheck:
    """What all the rows say of a plane."""

    wrong: int  # rows that were summed on one side and lie on the other
    sums: Floats  # Σw·loss, Σw below the plane, and Σw on it
    residuals: list[Floats]  # of a sample, above their weights

    def __add__(self, other: PlaneCheck) -> PlaneCheck:
        return PlaneCheck(self.wrong + other.wrong, self.sums + other.sums, self.residuals + other.residuals)


def check(
    columns: ShiftedColumns, band: Band | None, theta: Floats, q: float, share: float, batch: AnyBatch
) -> PlaneCheck | None:
    """`share` of the residuals are kept."""
    wrong, sums, kept = 0, np.zeros(3), []
    for block, numbers in columns.blocks(batch):
        residuals, signs = block.signs(theta)
        residuals[signs == 0] = 0
        if band:
            # Only a row that has changed sides can be on the wrong one, which saves most of the leverages.
            before = block.y - block.x @ band.theta + band.dose * block.jitter()
            moved = np.flatnonzero(before * signs < 0)
            sides = band.sides(block[moved], columns.remoteness(block[moved]))
            wrong += int(np.count_nonzero(sides))
        sums += np.array([residuals * (q - (signs < 0)), signs < 0, signs == 0]) @ block.weights
        drawn = np.flatnonzero(row_uniforms(numbers, Stream.QUANTILE_RESIDUALS.seeded(columns.seed)) < share)
        kept.append(np.array([residuals[drawn], block.weights[drawn]]))
    return PlaneCheck(wrong, sums, kept) if kept else None
