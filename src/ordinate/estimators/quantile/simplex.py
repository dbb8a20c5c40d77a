"""The simplex method for the pinball loss. A vertex is a plane through as many rows as there are columns."""

from dataclasses import dataclass

import numpy as np

from ordinate.estimators.quantile.levelled import Levelled, LevelledInverse, Matrix, row_lengths
from ordinate.kernels.pair import Floats, Ints

_TIE = 1e-60  # a residual of zero is moved this far at random, so that no step has length zero
_ROUNDING = 64 * np.finfo(float).eps
_FRESH = 50  # steps between inversions of the basis


@dataclass(frozen=True, eq=False)
class SimplexOutcome:
    basis: Ints  # the rows that the plane passes through
    steps: int
    is_optimal: bool
    is_unique: bool  # False if an edge along which the loss is flat was seen


class _DenseInverse:
    def __init__(self, x: Floats) -> None:
        self._matrix: Floats = np.asarray(np.linalg.inv(x), np.float64)

    def times(self, right: Floats) -> Floats:
        return self._matrix @ right

    def after(self, left: Floats) -> Floats:
        return left @ self._matrix

    def column_lengths(self) -> Floats:
        return row_lengths(self._matrix.T)

    def exchange(self, leaving: int, entering: Floats) -> None:
        row = entering @ self._matrix
        column = self._matrix[:, leaving] / row[leaving]
        self._matrix -= np.outer(column, row)
        self._matrix[:, leaving] = column


def _inverse(x: Matrix) -> _DenseInverse | LevelledInverse:
    return LevelledInverse(x) if isinstance(x, Levelled) else _DenseInverse(x)


def independent_rows(x: Matrix, order: Ints) -> Ints:
    """The first rows in `order` that span the columns, which must be orthonormal."""
    lengths = row_lengths(x)
    if not isinstance(x, Levelled):
        return _spanning(x, lengths, order)
    is_faint = np.abs(x.values) <= 1e-4 * lengths
    pivots = x.firsts(np.append(order[~is_faint[order]], np.argsort(-np.abs(x.values))))
    if not x.rest.shape[1]:
        return pivots
    return np.append(pivots, _spanning(x.reduced(pivots, np.arange(len(order)))[0], lengths, order))


def _spanning(x: Floats, lengths: Floats, order: Ints) -> Ints:
    width = x.shape[1]
    chosen: list[int] = []
    missing = np.eye(width)  # projects on what the chosen rows do not span
    # The second round takes what is left, and some row always has a large part in that.
    for least in (1e-4, 1e-9):
        for start in range(0, len(order), 2 * width + 64):
            rows = order[start : start + 2 * width + 64]
            floors, rest = least * lengths[rows], x[rows] @ missing
            while len(new := np.flatnonzero(np.linalg.norm(rest, axis=1) > floors)):
                direction = missing @ rest[new[0]]
                direction /= np.linalg.norm(direction)
                chosen.append(int(rows[new[0]]))
                if len(chosen) == width:
                    return np.array(chosen)
                rows, floors, rest = rows[new[1:]], floors[new[1:]], rest[new[1:]]
                rest -= np.outer(rest @ direction, direction)
                missing -= np.outer(direction, direction)
    raise AssertionError("orthonormal columns have full rank")


def simplex(x: Matrix, y: Floats, weights: Floats, quantiles: Floats, basis: Ints) -> SimplexOutcome:
    """Go downhill from vertex to vertex, as far along each edge as pays (Barrodale and Roberts, 1973).

    Off the basis a row pulls with w·q or w·(q - 1), by its sign. The vertex is optimal if the basis can
    balance that with pulls of its own between those two limits. y should be of order 1 or less.
    """
    basis, random = basis.copy(), np.random.default_rng(0)
    up, down = weights * quantiles, weights * (quantiles - 1)
    lengths, inverse = row_lengths(x), _inverse(x[basis])
    theta = inverse.times(y[basis])
    # From here the residuals are carried along, so that rounding cannot flip a tie back and forth.
    residuals = y - x @ theta
    residuals[np.abs(residuals) <= _ROUNDING * (np.abs(y) + lengths * np.linalg.norm(theta))] = 0
    noise = _ROUNDING * float(weights @ lengths)
    for step in range(1000 + 200 * len(basis)):
        ties = np.flatnonzero(residuals == 0)
        residuals[ties] = _TIE * (random.random(len(ties)) - 1 + quantiles[ties])
        residuals[basis] = 0
        pulls = np.where(residuals > 0, up, down)
        pulls[basis] = 0
        needed = -inverse.after(pulls @ x)
        excess, reach = np.maximum(needed - up[basis], down[basis] - needed), inverse.column_lengths()
        leaving = int(np.argmax(excess / reach))
        is_optimal = excess[leaving] <= noise * reach[leaving]

        # Along the edge the leaving row's residual takes the sign of the pull that it cannot give.
        sign = -1.0 if 2 * needed[leaving] > up[basis[leaving]] + down[basis[leaving]] else 1.0
        rates = x @ inverse.times(sign * (np.arange(len(basis)) == leaving))
        rates[np.abs(rates) <= 1e-11 * reach[leaving] * lengths] = 0
        rates[basis] = 0
        crossed = np.flatnonzero(np.sign(rates) * residuals > 0)
        distances = residuals[crossed] / rates[crossed]
        if is_optimal or not len(crossed):
            is_flat = excess[leaving] >= -noise * reach[leaving] and distances.min(initial=1) > _ROUNDING
            return SimplexOutcome(basis, step, bool(is_optimal), not is_flat)
        last = _turning_point(distances, weights[crossed] * np.abs(rates[crossed]), excess[leaving])
        entering, rates[basis[leaving]] = crossed[last], sign
        moved = residuals - distances[last] * rates
        residuals = np.where(np.abs(moved) <= _ROUNDING * np.abs(residuals), 0, moved)

        basis[leaving] = entering
        if isinstance(inverse, _DenseInverse) and not isinstance(x, Levelled) and (step + 1) % _FRESH:
            inverse.exchange(leaving, x[entering])
        else:
            inverse = _inverse(x[basis])
    return SimplexOutcome(basis, step + 1, False, True)


def _turning_point(distances: Floats, rises: Floats, fall: float) -> int:
    """The row at which the slope, which starts at -fall and rises at each row, stops being negative."""
    nearest = np.argpartition(distances, 255)[:256] if len(distances) > 256 else np.arange(len(distances))
    if rises[nearest].sum() < fall:
        nearest = np.arange(len(distances))
    order = nearest[np.argsort(distances[nearest])]
    return int(order[min(int(np.searchsorted(np.cumsum(rises[order]), fall)), len(order) - 1)])
