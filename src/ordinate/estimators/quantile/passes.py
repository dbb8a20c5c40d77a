"""What the passes of a quantile regression gather: the rows near a plane, and sums of the others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ordinate import limits
from ordinate.design.encoding import AnyBatch
from ordinate.design.layout import Layout
from ordinate.design.sample import Sample
from ordinate.errors import LimitError
from ordinate.kernels.pair import Floats, Ints, Mask
from ordinate.scan.lottery import Stream, row_uniforms

_CELLS = 1 << 17  # dense rows are formed this many numbers at a time
_ROUNDING = 1e-13  # of the terms of a residual; a smaller one is zero


@dataclass(frozen=True, eq=False)
class Block:
    """Weighted rows, with the response as the last column."""

    xy: Floats
    weights: Floats
    keys: Floats  # equal for equal rows

    def __getitem__(self, rows: Ints) -> Block:
        return Block(self.xy[rows], self.weights[rows], self.keys[rows])

    @property
    def x(self) -> Floats:
        return self.xy[:, :-1]

    @property
    def y(self) -> Floats:
        return self.xy[:, -1]

    def jitter(self) -> Floats:
        """Between -1/2 and 1/2. Added to y in a small dose, it puts tied rows in an order."""
        spread = self.keys * 1e5
        return spread - np.rint(spread)

    def signs(self, theta: Floats) -> tuple[Floats, Floats]:
        """The residuals, and their signs."""
        plane = np.append(-theta, 1)
        residuals = self.xy @ plane
        rounding = np.abs(self.xy) @ np.abs(_ROUNDING * plane)
        return residuals, np.sign(residuals) * (np.abs(residuals) > rounding)

    def merged(self) -> Block:
        """Equal rows as one, so that discrete data take little room."""
        order = np.argsort(self.keys, kind="stable")
        repeats = np.flatnonzero(np.diff(self.keys[order]) == 0)
        repeats = repeats[(self.xy[order[repeats]] == self.xy[order[repeats + 1]]).all(axis=1)]
        if not len(repeats):
            return self
        starts = np.delete(np.arange(len(order)), repeats + 1)
        firsts = order[starts]
        return Block(self.xy[firsts], np.add.reduceat(self.weights[order], starts), self.keys[firsts])


@dataclass(frozen=True, eq=False)
class ShiftedColumns:
    """How a batch becomes blocks: aliased columns are left out, and those far from zero are moved there."""

    layout: Layout
    sample: Sample
    response: int
    kept: Mask
    shifts: Floats  # of the kept columns, then of the response
    mixture: Floats  # of the same, for a row's key
    whitener: Floats  # x times this has a mean squared length of 1
    weight: float  # of all the rows
    seed: int

    def blocks(self, batch: AnyBatch) -> Iterator[tuple[Block, Ints]]:
        """Also the numbers of the rows."""
        rows = self.sample.rows(self.layout.design, batch)
        if not rows:
            return
        encoded, width = rows.encoded.rows, len(self.shifts)
        places = np.append(np.where(self.kept, np.cumsum(self.kept) - 1, -1), -1)
        positions = places[self.layout.positions(encoded.keys)]
        y, weights = rows.response(self.response).hi, rows.weights_or_ones()
        numbers, step = rows.batch.rows, max(256, _CELLS // width)
        for start in range(0, encoded.count, step):
            part = slice(start, start + step)
            xy = encoded.take(part).arranged(positions, width)
            xy[:, -1] = y[part]
            for j in np.flatnonzero(self.shifts):
                xy[:, j] -= self.shifts[j]
            yield Block(xy, weights[part], xy @ self.mixture), numbers[part]

    def remoteness(self, block: Block) -> Floats:
        """Each row's leverage, over its weight's share of the total leverage."""
        z = self.whitener.T @ block.x.T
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

    def sides(self, block: Block, remoteness: Floats) -> Floats:
        """-1 for a row safely below, 1 for one safely above, and 0 for one in the band."""
        residuals = block.y - block.x @ self.theta + self.dose * block.jitter()
        spreads = np.maximum(np.abs(self.spreads @ block.x.T), self.floors[:, None])
        down, up = spreads * (self.doubt * np.sqrt(remoteness))
        sides = (residuals > up) * 1.0 - (residuals < -down)
        for trial in self.trials:
            sides[sides * block.signs(trial)[1] < 0] = 0
        return np.asarray(sides)


@dataclass(frozen=True, eq=False)
class Kept:
    """Rows one by one, and the sums of those on each side: Σw·x, Σw·y, Σw·jitter and Σw."""

    blocks: list[Block]
    cells: int
    sums: Floats

    def __add__(self, other: Kept) -> Kept:
        if self.cells + other.cells > limits.WIDE_CELLS:
            raise LimitError(
                f"This quantile needs over {limits.WIDE_CELLS:,} numbers in memory at once, which is the "
                "limit. Use fewer columns or fewer rows."
            )
        return Kept(self.blocks + other.blocks, self.cells + other.cells, self.sums + other.sums)

    def rows(self) -> tuple[Block, Floats]:
        """Each side is one heavy row at its mean. Also each row's jitter. The blocks are used up."""
        sums = self.sums[self.sums[:, -1] > 0]
        means = sums[:, :-1] / sums[:, -1:]
        near = _joined(self.blocks).merged()
        self.blocks.clear()
        sides = Block(means[:, :-1], sums[:, -1], np.zeros(len(sums)))
        return _joined([near, sides]), np.append(near.jitter(), means[:, -1])


def _joined(blocks: Sequence[Block]) -> Block:
    return Block(*map(np.concatenate, zip(*((each.xy, each.weights, each.keys) for each in blocks))))


def gather(columns: ShiftedColumns, size: float, band: Band | None, batch: AnyBatch) -> Kept | None:
    """Of a sample of about `size` rows, which may be infinite, keep those in the band.

    Heavy rows and remote ones are drawn more often and weigh less for it, so no rare level is missed.
    """
    blocks, sums = [], np.zeros((2, len(columns.shifts) + 2))
    for block, numbers in columns.blocks(batch):
        remoteness = columns.remoteness(block)
        if np.isfinite(size):
            chances = np.minimum(size * (block.weights / columns.weight) * (1 + remoteness) / 2, 1)
            uniforms = row_uniforms(numbers, Stream.QUANTILE_SAMPLE.seeded(columns.seed))
            drawn = np.flatnonzero(uniforms < chances)
            weights, remoteness = block.weights[drawn] / chances[drawn], remoteness[drawn]
            block = Block(block.xy[drawn], weights, block.keys[drawn])
        if band:
            sides = band.sides(block, remoteness)
            shares = np.array([sides < 0, sides > 0]) * block.weights
            sums += np.column_stack([shares @ block.xy, shares @ block.jitter(), shares.sum(axis=1)])
            block = block[np.flatnonzero(sides == 0)]
        blocks.append(block)
    if not blocks:
        return None
    near = _joined(blocks).merged()
    return Kept([near], near.xy.size, sums)


@dataclass(frozen=True, eq=False)
class Checked:
    """What all the rows say of a plane."""

    wrong: int  # rows that were summed on one side and lie on the other
    sums: Floats  # Σw·loss, Σw below the plane, and Σw on it
    residuals: list[Floats]  # of a sample, above their weights

    def __add__(self, other: Checked) -> Checked:
        return Checked(self.wrong + other.wrong, self.sums + other.sums, self.residuals + other.residuals)


def check(
    columns: ShiftedColumns, band: Band | None, theta: Floats, q: float, share: float, batch: AnyBatch
) -> Checked | None:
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
    return Checked(wrong, sums, kept) if kept else None
