"""The leave-one-out error of many ridge fits, from one pass and no refitting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ordinate.design.encoding import AnyBatch
from ordinate.design.layout import Layout
from ordinate.design.sample import Sample
from ordinate.estimators.base import Task
from ordinate.inference.absorbed import indicators, joint_variances, level_means, require_leverages
from ordinate.inference.rowwise import sparse_matrix
from ordinate.kernels.labels import Labels
from ordinate.kernels.pair import Floats, Ints
from ordinate.kernels.rows import Codes, Rows, response_key
from ordinate.moments.moments import Moments
from ordinate.scan.plans import Plan
from ordinate.solvers.level_ridges import LevelRidges
from ordinate.solvers.shrunk import PriorSpectrum
from ordinate.solvers.spectrum import Ridges

_DENSE_ROWS, _SPARSE_ROWS = 512, 4096  # at a time


@dataclass(frozen=True, eq=False)
class Face:
    """The fits in which the same columns are free to move. Without bounds, that is all of both."""

    fits: Ints | slice
    columns: Ints | slice
    ridges: Ridges | PriorSpectrum


@dataclass(frozen=True, eq=False)
class Levels:
    """The absorbed levels' weights, and their means of the columns and of the response."""

    labels: list[Labels]
    weights: Floats
    means: Floats
    joint: Moments | None  # where there are several categories

    def of_rows(self, absorbed: Sequence[Codes[str]]) -> tuple[Any, Floats]:
        """The rows' indicators, and what their levels add to their leverage."""
        places = [known.places(Labels.of(own.labels))[own.codes] for known, own in zip(self.labels, absorbed)]
        ones = indicators(places, list(map(len, self.labels)))
        return ones, joint_variances(self.joint, ones) if self.joint else 1 / self.weights[places[0]]


def left_out_rmse(
    task: Task, strengths: Floats, thetas: Floats, faces: Sequence[Face], pooling: float = 0.0
) -> Plan[Floats]:
    """A fit without a row misses it by r / (1 − leverage). The strengths fall, and each has a row of θ."""
    levels = None
    if task.moments and task.moments.absorbed:
        weights, means = level_means(task.moments, (*task.layout.keys, response_key(task.response)), pooling)
        require_leverages(task.moments, "Tuning the penalty", "Give its strength.")
        labels = [category.labels for category in task.moments.absorbed.categories]
        levels = Levels(labels, weights, means, task.moments if task.moments.sweep else None)
    squares, weight = yield partial(
        _errors, task.layout, task.sample, task.response, levels, strengths, thetas, faces
    )
    return np.asarray(np.sqrt(squares / (weight or 1.0)))


def _errors(
    layout: Layout,
    sample: Sample,
    response: int,
    levels: Levels | None,
    strengths: Floats,
    thetas: Floats,
    faces: Sequence[Face],
    batch: AnyBatch,
) -> tuple[Floats, float] | None:
    used = sample.rows(layout.design, batch)
    if not used:
        return None
    rows, responses, weights = used.encoded.rows, used.response(response).hi, used.weights_or_ones()
    positions = layout.positions(rows.keys)
    found = levels.of_rows(used.encoded.absorbed) if levels else None
    squares, counted = np.zeros(len(strengths)), 0.0
    stays_sparse = levels is None and all(isinstance(face.ridges, LevelRidges) for face in faces)
    arranged, step = (sparse_matrix, _SPARSE_ROWS) if stays_sparse else (Rows.arranged, _DENSE_ROWS)
    for start in range(0, rows.count, step):
        part = slice(start, start + step)
        x, y = arranged(rows.take(part), positions, len(layout.keys)), responses[part]
        leverage = np.zeros((len(y), len(strengths)))
        if levels and found:
            means = found[0][part] @ levels.means
            x, y = x - means[:, :-1], y - means[:, -1]
            leverage += found[1][part, None]
        for face in faces:
            leverage[:, face.fits] += face.ridges.variances(x[:, face.columns], strengths[face.fits])
        room = 1 - (leverage if layout.design.frequency else leverage * weights[part, None])
        # A row that is fitted exactly even under the largest penalty says nothing about the penalty.
        telling = np.where(room[:, 0] < 1e-10, 0.0, weights[part])
        squares += telling @ np.square((y[:, None] - x @ thetas.T) / np.maximum(room, 1e-14))
        counted += float(telling.sum())
    return squares, counted
