"""The exact gradient and Hessian of a mixed model's deviance, in the covariance of its draws.

That covariance is σ²·I, and a direction G changes it to σ²·(I + x·G). Let M be I less the draws' posterior
covariance over σ², and u their posterior mean over σ. Then the deviance has the derivatives (Harville, 1977)

    tr(GM) − u'Gu        and        2·u'GMG̃u − tr(GMG̃M).

M is M₀ − TT'. M₀ takes θ as known and comes from the levels' factor, and the loadings T say how each draw
moves with the whitened θ. Draws that are columns of the model have M₀ = I.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np

from ordinate.kernels.pair import Floats
from ordinate.solvers.mixed.factor import Crossing, LevelFactor


@dataclass(frozen=True)
class Direction:
    """An entry of X, where a grouping's Λ becomes Λ(I + X). So G is X + X' for each level."""

    grouping: int
    row: int
    column: int

    @classmethod
    def within(cls, grouping: int, draws: range) -> list[Self]:
        """The lower triangle of some correlated draws."""
        return [cls(grouping, row, column) for column, row in combinations_with_replacement(draws, 2)]

    def matrix(self, size: int) -> Floats:
        half = np.zeros((size, size))
        half[self.row, self.column] = 1
        return half + half.T

    def moved(self, factor: LevelFactor, draws: Floats) -> Floats:
        """G times some columns of draws."""
        found = np.zeros(draws.shape)
        source, target = (factor.by_grouping(each)[self.grouping] for each in (draws, found))
        target[:, self.row] = source[:, self.column]
        target[:, self.column] += source[:, self.row]
        return found


@dataclass(frozen=True, eq=False)
class Draws:
    """Those of the levels come first, and then those that are columns of the model."""

    factor: LevelFactor
    directions: Sequence[Direction]
    shares: Floats  # further directions × the draws that are columns. Each G is twice such a diagonal
    loadings: Floats  # T
    means: Floats  # u


@dataclass(frozen=True, eq=False)
class Derivatives:
    directions: Sequence[Direction]
    traces: Floats  # tr(GM)
    information: Floats  # tr(GMG̃M), which is the expected Hessian
    sizes: Floats  # u'Gu
    average: Floats  # u'GMG̃u, the mean of the expected and the observed Hessian
    shares: Floats  # T'GT

    @classmethod
    def of(cls, draws: Draws) -> Self:
        factor, shares, count = draws.factor, 2 * draws.shares, len(draws.directions)
        both, total = np.column_stack([draws.loadings, draws.means]), count + len(draws.shares)
        of_levels, of_columns = both[: factor.size], both[factor.size :]
        traces, (information, tied, average) = np.zeros(total), np.zeros((3, total, total))
        if (directions := tuple(draws.directions)) not in factor.known_traces:
            factor.known_traces[directions] = _with_theta_known(factor, directions)
        traces[:count], information[:count, :count] = factor.known_traces[directions]
        traces[count:], information[count:, count:] = shares.sum(axis=1), shares @ shares.T
        grams = np.empty((total, both.shape[1], both.shape[1]))  # [T u]'G[T u]
        for i, direction in enumerate(draws.directions):
            moved = direction.moved(factor, of_levels)
            grams[i], left = of_levels.T @ moved, factor.by_grouping(moved - factor.solved(moved))
            for j, other in enumerate(draws.directions[: i + 1]):
                a, b = left[other.grouping], factor.by_grouping(of_levels)[other.grouping]
                sums = np.einsum("ij,ij->j", a[:, other.row], b[:, other.column])
                sums += np.einsum("ij,ij->j", a[:, other.column], b[:, other.row])
                tied[i, j] = tied[j, i] = sums[:-1].sum()
                average[i, j] = average[j, i] = sums[-1]
        for i, own in enumerate(shares, count):
            grams[i] = (of_columns[own > 0].T * own[own > 0]) @ of_columns[own > 0]
        tied[count:, count:] = (shares * np.square(of_columns[:, :-1]).sum(axis=1)) @ shares.T
        average[count:, count:] = (shares * of_columns[:, -1] ** 2) @ shares.T
        inner, pulls = grams[:, :-1, :-1], grams[:, -1, :-1]
        flat = inner.reshape(total, inner.shape[1] ** 2)
        traces -= np.trace(inner, axis1=1, axis2=2)
        information += flat @ flat.T - 2 * tied
        return cls(draws.directions, traces, information, grams[:, -1, -1], average - pulls @ pulls.T, inner)

    @property
    def gradient(self) -> Floats:
        return self.traces - self.sizes

    def hessian(self) -> Floats:
        """In X, at a fixed σ. The covariance is (I + X)(I + X)', whose XX' bends the deviance too."""
        bends, gradient = np.diag(self.gradient), dict(zip(self.directions, self.gradient))
        for i, a in enumerate(self.directions):
            for j, b in enumerate(self.directions[: i + 1]):
                if (a.grouping, a.column) == (b.grouping, b.column):
                    bends[i, j] = bends[j, i] = gradient[Direction(a.grouping, a.row, b.row)]
        return 2 * self.average - self.information + bends


def _with_theta_known(factor: LevelFactor, directions: Sequence[Direction]) -> tuple[Floats, Floats]:
    """tr(GM₀) and tr(GM₀G̃M₀)."""
    traces, squares = np.zeros(len(directions)), np.zeros((len(directions),) * 2)
    size, crossing = factor.own.shape[1], factor.crossing
    at = [i for i, each in enumerate(directions) if each.grouping == factor.products.largest]
    moves = np.array([directions[i].matrix(size) for i in at]).reshape(len(at), size, size)
    # The largest grouping's M₀ is D − RCR', where D = I − E has only the levels' own blocks.
    own = (np.eye(size) - factor.own).reshape(len(factor.own), size * size)
    spread = crossing.spread(size) if crossing else None
    shared = _own_blocks(crossing, size, spread).reshape(own.shape) if crossing else 0 * own
    traces[at] = moves.reshape(len(at), size * size) @ (own - shared).sum(axis=0)
    meetings = (own.T @ (own - 2 * shared)).reshape((size,) * 4)
    squares[np.ix_(at, at)] = np.einsum("iab,jcd,bcda->ij", moves, moves, meetings)
    if crossing is None:
        return traces, squares
    halves = list(_halves(factor, crossing, directions, spread))
    for i, (rows, with_inverse, with_rest) in enumerate(halves):
        traces[i] += 0 if with_rest is None else with_rest[:, rows].diagonal().sum()
        for j, (columns, *others) in enumerate(halves[: i + 1]):
            is_apart = with_rest is not None and others[1] is not None
            a, b = (with_rest, others[1]) if is_apart else (with_inverse, others[0])
            squares[i, j] = squares[j, i] = squares[i, j] + _trace(a[:, columns], b[:, rows])
    return traces, squares


def _trace(a: Any, b: Any) -> float:
    """tr(ab), of two dense matrices or two sparse ones."""
    return float(np.einsum("ij,ji->i", a, b).sum() if isinstance(a, np.ndarray) else (a * b.T).sum())


def _own_blocks(crossing: Crossing, size: int, spread: Floats | None) -> Floats:
    """Each level's block of RCR'."""
    ties = [crossing.ties[a::size] for a in range(size)]
    found = np.empty((crossing.ties.shape[0] // size, size, size))
    for a, b in combinations_with_replacement(range(size), 2):
        if spread is None:
            found[:, a, b] = found[:, b, a] = crossing.forms(ties[a], ties[b])
        else:
            found[:, a, b] = found[:, b, a] = ties[a].multiply(spread[b::size]).sum(axis=1)
    return found


def _halves(
    factor: LevelFactor, crossing: Crossing, directions: Sequence[Direction], spread: Floats | None
) -> Iterator[tuple[slice, Any, Any]]:
    """For the largest grouping, R'GR·C. For another, its own rows of G·C and of G·(I − C)."""
    from scipy.sparse import csr_array, eye, kron

    inverse, total = crossing.inverse, len(factor.others)
    is_dense = isinstance(inverse, np.ndarray)
    rest = (np.eye(total) if is_dense else csr_array(eye(total))) - inverse
    for each in directions:
        size, span = factor.roots[each.grouping].shape[1], factor.spans[each.grouping]
        if each.grouping == factor.products.largest and spread is not None:
            a, b = slice(each.row, None, size), slice(each.column, None, size)
            half = crossing.ties[a].T @ spread[b]
            half += half if a == b else crossing.ties[b].T @ spread[a]
            yield slice(None), half, None
        elif each.grouping == factor.products.largest:
            half = crossing.ties[each.row :: size].T @ crossing.ties[each.column :: size]
            half = half.toarray() if is_dense else half.tocsr()
            yield slice(None), (half + half.T) @ inverse, None
        else:
            start, count = int(np.searchsorted(factor.others, span.start)), span.stop - span.start
            rows, move = slice(start, start + count), csr_array(kron(eye(count // size), each.matrix(size)))
            yield rows, move @ inverse[rows], move @ rest[rows]
