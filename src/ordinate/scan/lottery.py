"""Seeded choices of rows that depend on a row's number alone, never on the chunking."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, unique

import numpy as np
import polars as pl

from ordinate.kernels.hashes import split_mix
from ordinate.kernels.pair import Floats, Ints
from ordinate.tables.batch import Batch


@unique
class Stream(Enum):
    """Each use of `row_uniforms` has draws of its own, since two uses of the same draws pick related rows."""

    HOLD_OUT = 0  # an evaluation's split, or its folds
    PENALTY_FOLDS = 1
    CALIBRATION_FOLDS = 2
    INNER_SPLIT = 3
    LEARNING_CURVE = 4
    TARGET_SURVEY = 5
    TARGET_TRIAL = 6
    TARGET_THINNING = 7
    INTERACTION_SEARCH = 8
    PATH_THINNING = 9
    CALIBRATION_SAMPLE = 10
    CLUSTER_SAMPLE = 100
    QUANTILE_SAMPLE = 101
    QUANTILE_RESIDUALS = 102
    DRIVERS = 200
    REPEATS = 1_000_003  # its multiples are added to the seed of the parts that repeats are dealt between
    PLOT_SAMPLE = -2  # pictures take no seed, and a seed is never negative, so theirs meet no other stream
    PLOT_JITTER = -3
    PLOT_TIES = -4

    def seeded(self, seed: int = 0) -> int:
        """This stream's seed, given the user's."""
        return seed + self.value


def row_uniforms(rows: Ints, seed: int) -> Floats:
    """A uniform draw for each row number."""
    return np.asarray(split_mix(rows, seed) / 2.0**64)


@dataclass(frozen=True, eq=False)
class Top:
    """The rows with the largest scores, best first. With uniforms for scores, that is a random sample."""

    frame: pl.DataFrame
    scores: Floats
    size: int

    @staticmethod
    def of(frame: pl.DataFrame, scores: Floats, size: int) -> Top:
        scores = np.where(np.isnan(scores), -np.inf, scores)
        bar = np.partition(scores, -size)[-size] if len(scores) > size else -np.inf
        near = np.flatnonzero((scores >= bar) & (scores > -np.inf))
        best = near[np.argsort(-scores[near], kind="stable")[:size]]
        return Top(frame[best], scores[best], size)

    def __add__(self, later: Top) -> Top:
        frame = pl.concat([self.frame, later.frame], how="diagonal_relaxed")
        return Top.of(frame, np.concatenate([self.scores, later.scores]), self.size)


@dataclass(frozen=True, eq=False)
class RowSample:
    """A random sample of a table's rows, which do not know where they came from."""

    top: Top
    like: Batch  # without rows

    @staticmethod
    def of(batch: Batch, size: int, seed: int) -> RowSample:
        scores = np.full(batch.frame.height, np.nan)
        scores[batch.rows - batch.first_row] = row_uniforms(batch.rows, seed)
        like = replace(batch.holding(batch.frame.clear()), first_row=0, first_row_in_source=0)
        return RowSample(Top.of(batch.frame, scores, size), like)

    def __add__(self, later: RowSample) -> RowSample:
        return RowSample(self.top + later.top, self.like)

    def batch(self) -> Batch:
        return self.like.holding(self.top.frame)
