"""The simplex method for the pinball loss. A vertex is a plane through as many rows as there are columns."""

from dataclasses import dataclass

import numpy as np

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


def independent_rows(x: Floats, order: Ints) -> Ints:
    """The first rows in `order` that span the columns, which must be orthonormal."""
    width = x.shape[1]
    chosen: list[int] = []
    missing = np.eye(width)  # projects on what the chosen rows do not span
    # The second round takes what is left, and some row always has a large part in that.
    for least in (1e-4, 1e-9):
        for start in range(0, len(order), 2 * width + 64):
            rows = order[start : start + 2 * width + 64]
            floors, rest = least * np.linalg.norm(x[rows], axis=1), x[rows] @ missing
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


def simplex(x: Floats, y: Floats, weights: Floats, quantiles: Floats, basis: Ints) -> SimplexOutcome:
    """Go downhill from vertex to vertex, as far along each edge as pays (Barrodale and Roberts, 1973).

    Off the basis a row pulls with w·q or w·(q - 1), by its sign. The vertex is optimal if the basis can
    balance that with pulls of its own between those two limits. y should be of order 1 or less.
    """
    basis, random = basis.copy(), np.random.default_rng(0)
    up, down = weights * quantiles, weights * (quantiles - 1)
    lengths = np.sqrt(np.einsum("ij,ij->i", x, x))
    inverse = np.linalg.inv(x[basis])
    theta = inverse @ y[basis]
    # From here the residuals are carried along, so that rounding cannot flip a tie back and forth.
    residuals = y - x @ theta
    residuals[np.abs(residuals) <= _ROUNDING * (np.abs(y) + lengths * np.linalg.norm(theta))] = 0
    noise = _ROUNDING * float(weights @ lengths)
    for step in range(1000 + 200 * len(basis)):
        if step % _FRESH == _FRESH - 1:
            inverse = np.linalg.inv(x[basis])
        ties = np.flatnonzero(residuals == 0)
        residuals[ties] = _TIE * (random.random(len(ties)) - 1 + quantiles[ties])
        residuals[basis] = 0
        pulls = np.where(residuals > 0, up, down)
        pulls[basis] = 0
        needed = -(pulls @ x) @ inverse
        excess, reach = np.maximum(needed - up[basis], down[basis] - needed), np.linalg.norm(inverse, axis=0)
        leaving = int(np.argmax(excess / reach))
        is_optimal = excess[leaving] <= noise * reach[leaving]

        # Along the edge the leaving row's residual takes the sign of the pull that it cannot give.
        sign = -1.0 if 2 * needed[leaving] > up[basis[leaving]] + down[basis[leaving]] else 1.0
        rates = x @ (sign * inverse[:, leaving])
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

        row = x[entering] @ inverse
        column = inverse[:, leaving] / row[leaving]
        inverse -= np.outer(column, row)
        inverse[:, leaving], basis[leaving] = column, entering
    return SimplexOutcome(basis, step + 1, False, True)


def _turning_point(distances: Floats, rises: Floats, fall: float) -> int:
    """The row at which the slope, which starts at -fall and rises at each row, stops being negative."""
    nearest = np.argpartition(distances, 255)[:256] if len(distances) > 256 else np.arange(len(distances))
    if rises[nearest].sum() < fall:
        nearest = np.arange(len(distances))
    order = nearest[np.argsort(distances[nearest])]
    return int(order[min(int(np.searchsorted(np.cumsum(rises[order]), fall)), len(order) - 1)])
