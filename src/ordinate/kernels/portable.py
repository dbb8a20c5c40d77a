"""The native kernels again in NumPy, call for call: for installs without a compiler, and as a check."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ordinate.kernels.pair import Floats, Ints, Pair, two_product
from ordinate.kernels.portable_windows import windows as windows
from ordinate.kernels.rows import Sparse
from ordinate.kernels.slices import BLOCK_ROWS, probed_products, sliced_products, unshifted

Dense = list[NDArray[Any]]
Compressed = tuple[Ints, Ints, Floats | None]


def _matrix(dense: Dense, rows: Ints | slice, count: int) -> Floats:
    """A copy, with each column in one run, which is how NumPy is fastest on a few of them."""
    columns = [np.empty((0, count)), *(np.atleast_2d(piece[rows].T) for piece in dense)]
    return np.concatenate(columns, out=np.empty((sum(map(len, columns)), count))).T


@np.errstate(all="ignore")
def gram(
    count: int,
    dense: Dense,
    weights: Floats | None,
    order: Ints | None,
    bounds: Ints,
    hi: Floats,
    lo: Floats,
    low: Floats,
    high: Floats,
) -> None:
    out = Pair(hi, lo)[:, : len(low), : len(low)]
    for group in range(len(bounds) - 1):
        for begin in range(bounds[group], bounds[group + 1], BLOCK_ROWS):
            end = min(begin + BLOCK_ROWS, bounds[group + 1])
            rows = slice(begin, end) if order is None else order[begin:end]
            matrix = _matrix(dense, rows, end - begin)
            np.minimum(low, matrix.min(axis=0), out=low)
            np.maximum(high, matrix.max(axis=0), out=high)
            out[group] += Pair(*sliced_products(np, matrix, None if weights is None else weights[rows]))


@np.errstate(all="ignore")
def plain_gram(
    count: int,
    dense: Dense,
    weights: Floats | None,
    shift: Floats,
    probe: Floats,
    hi: Floats,
    lo: Floats,
    shifted: Floats,
    errors: Floats,
    low: Floats,
    high: Floats,
) -> None:
    total = Pair.zeros(len(shift) + 1, len(shift))
    for begin in range(0, count, BLOCK_ROWS):
        rows = slice(begin, min(begin + BLOCK_ROWS, count))
        matrix = _matrix(dense, rows, rows.stop - begin)
        np.minimum(low, matrix.min(axis=0), out=low)
        np.maximum(high, matrix.max(axis=0), out=high)
        matrix -= shift
        if weights is not None:
            matrix *= np.sqrt(weights[rows, None])
        total += Pair(*probed_products(np, matrix, probe))
    Pair(hi, lo)[:], shifted[:], errors[:] = unshifted(total, shift, probe)


def _add_at(out: Pair, places: Ints, terms: Pair) -> None:
    """out[places] += terms, where places repeat. Terms cut to a grid add exactly (Rump's extraction)."""
    used, codes = np.unique(places, return_inverse=True)
    rest, total = terms.hi, Pair.of(np.bincount(codes, terms.lo, len(used)))
    for _ in range(2):
        shift = np.ldexp(3.0, np.frexp(np.bincount(codes, np.abs(rest), len(used)))[1])[codes]
        leading = (rest + shift) - shift
        rest, total = rest - leading, total + np.bincount(codes, leading, len(used))
    out[used] += total + np.bincount(codes, rest, len(used))


@np.errstate(all="ignore")
def scatter(
    count: int,
    dense: Dense,
    sparse: Compressed | None,
    weights: Floats | None,
    left: Compressed,
    hi: Floats,
    lo: Floats,
) -> None:
    width, out = hi.shape[1], Pair(hi, lo).reshape(-1)
    for begin in range(0, count, BLOCK_ROWS // 8):
        block = np.arange(begin, min(begin + BLOCK_ROWS // 8, count))
        part = Sparse(*left, hi.shape[0]).take(block)
        rows, starts = block[part.entry_rows()], part.indices * width
        factors = Pair(*two_product(part.entry_values(), 1.0 if weights is None else weights[rows]))
        matrix = _matrix(dense, rows, len(rows))
        places = starts[:, None] + np.arange(matrix.shape[1])
        _add_at(out, places.reshape(-1), (factors[:, None] * matrix).reshape(-1))
        if sparse:
            right = Sparse(*sparse, width).take(rows)
            owners = right.entry_rows()
            places = starts[owners] + matrix.shape[1] + right.indices
            _add_at(out, places, factors[owners] * right.entry_values())


@np.errstate(all="ignore")
def combine(
    count: int,
    dense: Dense,
    sparse: Compressed | None,
    coef_hi: Floats,
    coef_lo: Floats,
    hi: Floats,
    lo: Floats,
) -> None:
    coefficients, out = Pair(coef_hi, coef_lo), Pair(hi, lo)
    columns = [column for piece in dense for column in np.atleast_2d(piece.T)]
    for j, column in enumerate(columns):
        out[:] += coefficients[j] * column.astype(np.float64)
    if sparse:
        entries = Sparse(*sparse, 0)
        lengths, values = np.diff(entries.starts), entries.entry_values()
        for k in range(lengths.max(initial=0)):
            rows = np.flatnonzero(lengths > k)
            at = entries.starts[rows] + k
            out[rows] += coefficients[len(columns) + entries.indices[at]] * values[at]


def meet(left: Compressed, right: Compressed, weights: Floats, out: Floats) -> None:
    a, b = (Sparse(*each, width).to_scipy() for each, width in zip((left, right), out.shape))
    out += (a.T @ b.multiply(weights[:, None])).toarray()


def sandwich(matrix: Compressed, scales: Floats, x: Floats, out: Floats) -> None:
    b = Sparse(*matrix, len(x)).to_scipy()
    out += b.T @ (b @ x * scales[:, None])


@np.errstate(all="ignore")
def eliminate(
    hi: Floats,
    lo: Floats,
    norms: Floats,
    n_design: int,
    max_rank: Ints,
    tolerance: float,
    begin: int,
    end: int,
    factor: Floats,
    slopes: Floats,
    residual: Floats,
    kept: NDArray[np.uint8],
) -> None:
    """Left-looking Cholesky: settle column j, then update the slopes of all later ones at once."""
    products, lower, fitted, rests = Pair(hi, lo), Pair(*factor), Pair(*slopes), Pair(*residual)
    for j in range(begin, end):
        if j >= n_design:  # a response, which no later column is regressed on
            row = lower[:, j, :n_design]
            rests[:, j] = products[:, j, j] - (row * row).sum(axis=1)
            continue
        column = products[:, j:, j] - (lower[:, j:, :j] * lower[:, j : j + 1, :j]).sum(axis=2)
        rests[:, j] = column[:, 0]
        reach = norms[:, j] + (np.abs(fitted.hi[:, j]) * norms).sum(axis=1)
        keep = (kept.sum(axis=1) < max_rank) & (np.sqrt(column.hi[:, 0]) > tolerance * reach)
        kept[:, j] = keep
        pivot = column[keep, :1]
        lower[keep, j:, j] = column[keep] / pivot.sqrt()
        share = column[keep, 1:] / pivot
        fitted[keep, j + 1 :, :j] -= share[:, :, None] * fitted[keep, j : j + 1, :j]
        fitted[keep, j + 1 :, j] = share


@np.errstate(all="ignore")
def lms(
    dense: Floats,
    sparse: Compressed | None,
    response: Floats,
    weights: Floats | None,
    order: Ints,
    centre: Floats,
    gain: Floats,
    decay: Floats,
    rate: float,
    horizon: float,
    batch: int,
    clip: bool,
    seen: int,
    theta: Floats,
    lag: Floats,
) -> None:
    """The Widrow–Hoff rule over the rows in `order`, a batch at a time. `lag` gives the iterates' mean."""
    always = np.append(np.arange(len(centre)), len(theta) - 1)

    def entries(row: int) -> tuple[Ints, Floats]:
        values = np.append(dense[row] - centre, 1.0)
        if not sparse:
            return always, values
        starts, indices, given = sparse
        own = slice(starts[row], starts[row + 1])
        more = np.ones(own.stop - own.start) if given is None else given[own]
        return np.append(always, len(centre) + indices[own]), np.append(values, more)

    for first in range(0, len(order), batch):
        steps, reach = [], 0.0
        for row in order[first : first + batch]:
            (at, z), weight = entries(row), 1.0 if weights is None else weights[row]
            steps.append((at, weight * (response[row] - z @ theta[at]) * z))
            reach += float(weight * (z * z) @ gain[at])
        now = rate / np.sqrt(1 + (seen + first) / horizon)
        if clip and now * reach > 1:
            now = 1 / reach
        for at, pull in steps:
            change = gain[at] * now * (pull - decay[at] * theta[at])
            theta[at] += change
            lag[at] += (seen + first) * change


def coordinate_descent(
    products: Floats,
    l1: Floats,
    lower: Floats,
    upper: Floats,
    tolerance: float,
    max_sweeps: int,
    theta: Floats,
    gradient: Floats,
) -> int:
    """Cyclic soft-thresholding within bounds, by glmnet's covariance updates. Returns the sweeps taken."""
    for sweep in range(1, max_sweeps + 1):
        largest = 0.0
        for j in np.flatnonzero(np.diagonal(products) > 0):
            pull = gradient[j] + products[j, j] * theta[j]
            following = np.sign(pull) * max(abs(pull) - l1[j] / 2, 0.0) / products[j, j]
            following = min(max(following, lower[j]), upper[j])
            if change := following - theta[j]:
                theta[j] = following
                gradient -= change * products[j]
                largest = max(largest, change * change * products[j, j])
        if largest <= tolerance:
            return sweep
    return max_sweeps
