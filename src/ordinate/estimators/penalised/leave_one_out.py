"""The leave-one-out error of many ridge fits, from one pass and no refitting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from ordinate.design.encoding import AnyBatch
from ordinate.design.layout import Layout
from ordinate.design.rows.sample import Sample, SampleRows
from ordinate.estimators.base import Task
from ordinate.fitted.levels.base import NO_LEVELS, Levels
from ordinate.fitted.linear import sparse_matrix
from ordinate.kernels.pair import Floats, Ints
from ordinate.kernels.rows import Rows, response_key
from ordinate.pool import shared
from ordinate.scan.plans import Plan
from ordinate.solvers.level_ridges import LevelRidges
from ordinate.solvers.solution import Shrinkage

_DENSE_ROWS, _SPARSE_ROWS = 512, 4096  # at a time


class RidgePath(Protocol):
    def variances(self, x: Any, strengths: Floats, /) -> Floats:
        """Rows × strengths: x'(X'WX + penalty)⁻¹x."""


@dataclass(frozen=True, eq=False)
class ActiveSetFits:
    """The fits in which no bound holds these columns. Without bounds, that is all of both."""

    ridges: RidgePath
    fits: Ints | slice = field(default_factory=lambda: slice(None))
    columns: Ints | slice = field(default_factory=lambda: slice(None))


@dataclass(frozen=True, eq=False)
class Press:
    """The weighted sum of squared deleted residuals at each strength."""

    squares: Floats
    weight: float
    worst: Floats  # the part of the row, with its copies, that the last strength misses most

    def __add__(self, later: "Press") -> "Press":
        worst = later.worst if later.worst[-1] > self.worst[-1] else self.worst
        return Press(self.squares + later.squares, self.weight + later.weight, worst)

    @property
    def rmse(self) -> Floats:
        return np.asarray(np.sqrt(self.squares / (self.weight or 1.0)))


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """The deleted residuals r / (1 − leverage) of ridge fits, whose squares add up to Allen's PRESS."""

    layout: Layout
    strengths: Floats
    thetas: Floats  # a row for each strength
    active_sets: Sequence[ActiveSetFits]
    levels: Levels = NO_LEVELS  # with their means of the columns, and last of the response

    def residuals(self, used: SampleRows, response: int) -> Iterator[tuple[Floats, Floats]]:
        """For a few rows at a time: each one's deleted residual at each strength, and the weight to give it.

        A row's copies are left out with it. That weight is zero for a row that even the first fit meets
        exactly: it says nothing of the penalty.
        """
        layout, strengths, levels = self.layout, self.strengths, self.levels
        rows, responses, weights = used.encoded.rows, used.response(response).hi, used.weights_or_ones()
        positions, taken_out = layout.positions(rows.keys), used.precisions * used.together
        own = levels.of_rows(used.encoded.groupings)
        of_levels = np.broadcast_to(own.variances(), rows.count)
        is_sparse = not levels and all(isinstance(each.ridges, LevelRidges) for each in self.active_sets)
        arranged, step = (sparse_matrix, _SPARSE_ROWS) if is_sparse else (Rows.arranged, _DENSE_ROWS)

        def of_part(part: slice) -> tuple[Floats, Floats]:
            x, y = arranged(rows.take(part), positions, len(layout.keys)), responses[part]
            leverage = np.repeat(of_levels[part, None], len(strengths), axis=1)
            if levels:
                means = own.total(levels.means, part)
                x, y = x - means[:, :-1], y - means[:, -1]
            for each in self.active_sets:
                leverage[:, each.fits] += each.ridges.variances(x[:, each.columns], strengths[each.fits])
            room = 1 - leverage * taken_out[part, None]
            deleted = (y[:, None] - x @ self.thetas.T) / np.maximum(room, 1e-14)
            return deleted, np.where(room[:, 0] < 1e-10, 0.0, weights[part])

        return shared(of_part, (slice(start, start + step) for start in range(0, rows.count, step)))

    def press(self, sample: Sample, response: int, batch: AnyBatch) -> Press | None:
        if not (used := sample.rows(self.layout.design, batch)):
            return None
        found, start, shares = [], 0, used.together / used.counts
        for deleted, weights in self.residuals(used, response):
            part = slice(start, start := start + len(weights))
            losses, weight = used.losses(deleted, weights, part)
            worst = (losses[:, -1] * shares[part]).argmax()
            found.append(Press(losses.sum(axis=0), weight, losses[worst] * shares[part][worst]))
        return sum(found[1:], found[0])


def left_out(
    task: Task,
    strengths: Floats,
    thetas: Floats,
    active_sets: Sequence[ActiveSetFits],
    shrinkage: Shrinkage | None = None,
) -> Plan[Press]:
    """The leave-one-out error at each strength, in one pass. The strengths fall, and each has a row of θ."""
    levels = replace(task.levels, keys=(*task.layout.keys, response_key(task.response))).under(shrinkage)
    levels.require_leverages("Tuning the penalty", "Give its strength.")
    fits = LeaveOneOut(task.layout, strengths, thetas, active_sets, levels)
    press: Press = yield partial(fits.press, task.sample.with_known_copies(), task.response)
    return press
