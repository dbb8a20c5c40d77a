"""How the evidence is spread over the clusters: what one alone fixes, and what only a few do.

With A the Σw·z·z' of a cluster's whitened rows, the clusters' A add up to the identity, and a cluster alone
fixes each direction in which its A is one. Forming every A would cost more than the sandwich itself, so they
are taken from a sample of the rows, which that pass draws on its way. If the sample is faithful in every
direction, and no cluster stands out in it, then none does in the data. Only otherwise is a pass added.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ordinate.covariance.meat import clusters_of, sums_at
from ordinate.covariance.scores import ScoredRows, Scores
from ordinate.fitted.leverage import LEVERAGE_ONE
from ordinate.kernels.labels import Labels
from ordinate.kernels.pair import Floats, Ints
from ordinate.kernels.rows import INTERCEPT, LevelCodes, Rows
from ordinate.moments.gather import moments_of
from ordinate.moments.keyed import KeyColumn
from ordinate.moments.moments import Moments
from ordinate.scan.lottery import Stream, row_uniforms
from ordinate.scan.plans import Plan, together
from ordinate.solvers.problem import Problem
from ordinate.tables.batch import distinct

_LEAST_ROWS, _ROWS_PER_COLUMN, _MOST_CELLS = 20_000, 30, 1 << 23  # of a sample
_FAITHFUL = 2  # the factor by which a sample's Σw·z·z' may miss the identity
_SUSPECT = 0.3  # absorbed levels pass a part of a lone cluster's leverage on to the clusters that share them
_SUSPECTS_IN_A_PASS = 8
_NOTHING = 1e-10  # of a whitened square


@dataclass(frozen=True, eq=False)
class DrawnRows:
    """Some rows, weighted so as to stand for all."""

    parts: list[tuple[list[pl.Series], Floats, Floats, list[Floats]]]  # the clusters, w, z and `_levels`
    is_whole: bool

    def __add__(self, later: DrawnRows) -> DrawnRows:
        return DrawnRows(self.parts + later.parts, self.is_whole and later.is_whole)

    @cached_property
    def weights(self) -> Floats:
        return np.concatenate([part[1] for part in self.parts])

    @cached_property
    def z(self) -> Floats:
        return np.vstack([part[2] for part in self.parts])

    @cached_property
    def levels(self) -> list[Floats]:
        return list(map(np.concatenate, zip(*(part[3] for part in self.parts))))

    @cached_property
    def ways(self) -> list[tuple[Ints, pl.Series]]:
        """For each way of clustering, each row's place among the labels, and those."""
        ways = zip(*(part[0] for part in self.parts))
        frames = (pl.concat([labels.to_frame("") for labels in way], how="vertical_relaxed") for way in ways)
        return [distinct(frame.to_series()) for frame in frames]

    @cached_property
    def spectrum(self) -> tuple[Floats, Floats]:
        """Of Σw·z·z', in the directions that the rows reach."""
        values, vectors = np.linalg.eigh((self.z.T * self.weights) @ self.z)
        return values[values > _NOTHING], vectors[:, values > _NOTHING]

    @cached_property
    def whitener(self) -> Floats:
        return np.asarray(self.spectrum[1] / np.sqrt(self.spectrum[0]))

    @cached_property
    def units(self) -> Floats:
        """The rows times √w, in coordinates in which their own products are the identity."""
        return np.asarray(self.z @ self.whitener * np.sqrt(self.weights)[:, None])

    @property
    def is_faithful(self) -> bool:
        values = self.spectrum[0]
        return len(values) == self.z.shape[1] and bool((np.abs(np.log(values)) < np.log(_FAITHFUL)).all())

    @cached_property
    def suspects(self) -> list[_Suspect]:
        return list(self._suspects())

    def _suspects(self) -> Iterator[_Suspect]:
        leverages = np.einsum("ij,ij->i", self.units, self.units)
        for way, (places, _) in enumerate(self.ways):
            bars = _SUSPECT * np.maximum(1 - np.bincount(places, self.weights) / self.weights.sum(), 0.1)
            for place in np.flatnonzero(np.bincount(places, leverages) > bars).tolist():
                own = self.units[places == place]
                values, vectors = np.linalg.eigh(own @ own.T if len(own) < len(own.T) else own.T @ own)
                values, vectors = values[values > _NOTHING], vectors[:, values > _NOTHING]
                if values[-1] > bars[place]:
                    axes = own.T @ vectors / np.sqrt(values) if len(own) < len(own.T) else vectors
                    yield _Suspect(way, place, values, self.whitener @ axes, bars[place])

    def effective_clusters(self, contrasts: Floats) -> Floats:
        """For each whitened row, 1 / Σ(a cluster's share of its classical variance)².

        That is Carter, Schnepel and Steigerwald's G* for independent noise. Of two ways, it is the lesser.
        """
        squares = np.square(self.units @ (contrasts @ self.whitener).T)
        shares = (sums_at(places, len(labels), squares) for places, labels in self.ways)
        with np.errstate(all="ignore"):
            return np.asarray(1 / np.max([((own / own.sum(0)) ** 2).sum(0) for own in shares], axis=0))


@dataclass(frozen=True, eq=False)
class _Suspect:
    """A cluster that holds much of some direction."""

    way: int
    place: int
    leverages: Floats  # the eigenvalues of its A, other than zero
    axes: Floats  # a whitened column for each
    bar: float  # from which a leverage may be that of a lone direction

    @property
    def lone(self) -> Floats:
        return self.axes[:, self.leverages > LEVERAGE_ONE]

    @property
    def is_settled(self) -> bool:
        return bool(((self.leverages > LEVERAGE_ONE) | (self.leverages < self.bar)).all())


def sample_size(scores: Scores) -> int:
    """Zero if the design is too wide for a sample to be held."""
    rank = scores.triangle.rank
    least = min(_ROWS_PER_COLUMN * rank, scores.n)
    if not 0 < least * rank <= _MOST_CELLS:
        return 0
    return int(max(least, min(max(_LEAST_ROWS, scores.n / 200), _MOST_CELLS / 4 / rank)))


def drawn_evenly(scores: Scores, rows: ScoredRows, clusters: Sequence[KeyColumn]) -> DrawnRows | None:
    """One row at random from each run of row numbers, so that the others cost nothing."""
    if not (size := sample_size(scores)):
        return None
    step, numbers = int(np.ceil(scores.n / size)), rows.batch.rows
    runs = np.arange(numbers[0] // step, numbers[-1] // step + 1)
    wanted = runs * step + (row_uniforms(runs, Stream.CLUSTER_SAMPLE.seeded()) * step).astype(np.int64)
    at = np.minimum(np.searchsorted(numbers, wanted), len(numbers) - 1)
    return _drawn(scores, rows, clusters, at[numbers[at] == wanted], 1 / step)


def _drawn_by_leverage(scores: Scores, rows: ScoredRows, columns: Sequence[str], factor: float) -> DrawnRows:
    """A chance in proportion to the leverage misses no direction, however few rows hold it."""
    parts = scores.whitened(rows, np.arange(len(rows.weights)))
    lengths = np.concatenate([np.einsum("ij,ij->i", z, z) for _, z in parts])
    chances = np.minimum(factor * rows.weights * lengths, 1)
    at = np.flatnonzero(row_uniforms(rows.batch.rows, Stream.CLUSTER_SAMPLE.seeded()) < chances)
    return _drawn(scores, rows, [clusters_of(rows, column) for column in columns], at, chances[at])


def _drawn(
    scores: Scores, rows: ScoredRows, clusters: Sequence[KeyColumn], at: Ints, chances: Floats | float
) -> DrawnRows:
    labels = [  # NumPy spares a wait for Polars' threads
        own.labels[own.codes[at]]
        if own.labels.dtype == pl.String
        else pl.Series(own.labels.to_numpy()[own.codes[at]])
        for own in clusters
    ]
    part = (
        labels,
        rows.weights[at] / chances,
        _whitened(scores, rows, at),
        _levels(rows, at),
    )
    return DrawnRows([part], len(at) == len(rows.weights) and bool(np.all(chances == 1)))


def _levels(rows: ScoredRows, at: Ints) -> list[Floats]:
    """For each grouping, these rows' places among its levels, beside the columns of its slopes."""
    levels = rows.applied.levels.take(at)
    return [
        np.column_stack([places, *own]).astype(np.float64)
        for places, own in zip(levels.places, levels.slopes)
    ]


def _whitened(scores: Scores, rows: ScoredRows, at: Ints) -> Floats:
    return np.vstack([z for _, z in scores.whitened(rows, at)])


def lone_directions(
    scores: Scores, columns: Sequence[str], drawn: DrawnRows, shares_levels: bool
) -> Plan[tuple[Floats, DrawnRows]]:
    """Unit whitened rows that one cluster alone fixes, and the sample that showed them.

    `shares_levels` says that some absorbed level has rows in several clusters.
    """
    if not drawn.is_whole and (not drawn.is_faithful or any(each.lone.size for each in drawn.suspects)):
        factor = sample_size(scores) / max(scores.triangle.rank, drawn.spectrum[0].sum())
        drawn = yield scores.job(_drawn_by_leverage, columns, factor)
    unsettled = [each for each in drawn.suspects if shares_levels and not each.is_settled]
    found = [each.lone for each in drawn.suspects if each not in unsettled]
    for start in range(0, len(unsettled), _SUSPECTS_IN_A_PASS):
        some = unsettled[start : start + _SUSPECTS_IN_A_PASS]
        found += yield from together([_lost_without(scores, columns, drawn, each) for each in some])
    bases = [np.linalg.qr(each)[0].T for each in found if each.size]
    lone = np.vstack([np.empty((0, scores.triangle.rank)), *bases])
    # Where a penalty outweighs the rows, their residuals are not forced to zero.
    return lone[np.square(lone @ drawn.spectrum[1]) @ drawn.spectrum[0] > 0.5], drawn


def _lost_without(
    scores: Scores, columns: Sequence[str], drawn: DrawnRows, suspect: _Suspect
) -> Plan[Floats]:
    """The directions in which the other clusters' rows do not vary within the absorbed levels."""
    (places, labels), axes = drawn.ways[suspect.way], suspect.axes
    if drawn.is_whole:
        rest = places != suspect.place
        moments = _moments(drawn.z[rest] @ axes, drawn.weights[rest], [own[rest] for own in drawn.levels])
    else:
        axes, label = drawn.whitener, labels.cast(pl.String)[suspect.place]
        moments = yield scores.job(_moments_without, columns[suspect.way], label, axes)
    problem = Problem.of(moments, moments.keys[1:], ())
    products = np.ldexp(problem.products.hi[0], problem.exponents[:, None] + problem.exponents)
    values, vectors = np.linalg.eigh(products)
    return np.asarray(axes @ vectors[:, values < 1 - LEVERAGE_ONE])


def _moments_without(
    scores: Scores, rows: ScoredRows, column: str, label: str, axes: Floats
) -> Moments | None:
    clusters = clusters_of(rows, column)
    rest = np.flatnonzero((clusters.labels.cast(pl.String) != label).to_numpy()[clusters.codes])
    levels = _levels(rows, rest)
    return _moments(_whitened(scores, rows, rest) @ axes, rows.weights[rest], levels) if len(rest) else None


def _moments(z: Floats, weights: Floats, levels: Sequence[Floats]) -> Moments:
    keys, codes = (INTERCEPT, *((j, 0) for j in range(z.shape[1]))), []
    for given, *slopes in (own.T for own in levels):
        places, labels = distinct(pl.Series(given.astype(np.int64)))
        slope_keys = tuple((a, 0) for a in range(len(slopes)))
        codes.append(LevelCodes(places.astype(np.int64), Labels(labels), slope_keys, tuple(slopes)))
    rows = Rows(len(z), keys, (np.ones(len(z)), z), weights=weights)
    return moments_of(rows, groupings=codes, with_logs=False)[0]


def unreached(products: Floats, count: int) -> Floats:
    """For a design too wide to sample: the directions in which every cluster's score is zero.

    The scores of `count` clusters span one direction fewer at most. If they do, the rest shows nothing.
    """
    from scipy.linalg import lapack, qr

    factor, pivots, rank, _ = lapack.dpstrf(products, tol=_NOTHING * max(products.diagonal().max(), 1))
    if rank >= min(count - 1, len(products)):
        return products[:0]
    return np.asarray(qr(np.triu(factor[:rank]).T[np.argsort(pivots)])[0].T[rank:])
