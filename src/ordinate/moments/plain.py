"""Takes products in plain doubles where their measured error shows that pairs are not needed.

Each batch is judged alone. Its error must be small against its own matrix in every direction, and then it
stays so whatever rows are added.
"""

from functools import cache

import numpy as np

from ordinate.kernels import dispatch
from ordinate.kernels.dispatch import PlainProducts
from ordinate.kernels.pair import Floats, Ints, Mask, Pair
from ordinate.kernels.rows import RESPONSE_TERM, Key, Rows, Sparse
from ordinate.moments.cells import FilledCells, compact

# The error that a direction may have, as a share of its squares. One with a response in it shows only in σ.
OF_COLUMNS, OF_RESPONSES = 2.0**-44, 2.0**-37
_LEAST_ERROR = 2.0**-55  # shifting and weighing round each value, which the probe does not see
_UNPROBED_ERROR = 2.0**-47  # the worst that a block's sum can have
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 512, 128
_FEWEST_PRODUCTS, _MOST_SPARSE = 20_000_000, 400


def pays(count: int, width: int) -> bool:
    return width >= 8 and count >= 4 * max(_SAMPLE_ROWS, width) and count * width**2 >= _FEWEST_PRODUCTS


def sampled(count: int) -> Ints:
    """Rows spread by the golden ratio, so that they miss no long run and follow no cycle."""
    return (np.arange(_SAMPLE_ROWS) * 0.6180339887498949 % 1 * count).astype(np.int64)


@np.errstate(all="ignore")
def checked_products(rows: Rows) -> tuple[Pair | FilledCells, Floats, Floats, float] | None:
    """As `products_of`, and the rounding. None if these rows need pairs."""
    n_dense, sparse = rows.n_dense, rows.sparse
    if not pays(rows.count, n_dense):
        return None
    if sparse and (
        sparse.width > _MOST_SPARSE or n_dense * rows.count < 8 * len(sparse.indices) + 16 * rows.count
    ):
        return None  # most of the time goes to the sparse columns
    dense = rows.without_sparse()
    sample = dense.take(sampled(rows.count))
    if (aimed := aim(sample.dense_matrix(), sample.weights, dense.keys)) is None:
        return None
    shift, probe = aimed
    found = dispatch.plain_products(dense, shift, probe)
    if (rounding := rounding_of(found, probe, dense.keys)) is None:
        return None
    if not sparse:
        return found.sums, found.low, found.high, rounding
    sums, explained = _beside(rows, sparse, found.sums[0], shift)
    if (rounding := rounding_of(found, probe, dense.keys, explained)) is None:
        sums[:, :n_dense, :n_dense] = dispatch.cross_products(dense)[0]
    return compact(sums), found.low, found.high, rounding or 0.0


@np.errstate(all="ignore")
def aim(sample: Floats, weights: Floats | None, keys: tuple[Key, ...]) -> tuple[Floats, Floats] | None:
    """Each column's shift, and the probe. None if even this sample is too ill conditioned."""
    shares = np.full(len(sample), 1 / len(sample)) if weights is None else weights / weights.sum()
    offsets = sample - sample[0]
    means = shares @ offsets
    offsets -= means
    offsets *= np.sqrt(shares)[:, None]
    spreads = np.sqrt(np.einsum("ij,ij->j", offsets, offsets))
    if not (np.isfinite(spreads).all() and (sample[:, 0] == 1).all()):
        return None
    varies = spreads > 0
    tried = np.flatnonzero(varies)[-_SAMPLE_COLUMNS:]
    scaled = offsets[:, tried] / spreads[tried]
    least_errors = np.full(len(tried), 2 * _LEAST_ERROR)
    if not _bears(scaled.T @ scaled, least_errors, [keys[j] for j in tried.tolist()]):
        return None
    grid = np.ldexp(1.0, np.frexp(spreads)[1] - 3)  # a shift of few bits leaves whole numbers exact
    shift = np.where(varies, np.rint((sample[0] + means) / grid) * grid, sample[0])
    shift[0], spreads[0], varies[0] = 0, 1, True
    return shift, np.where(varies, _signs(len(keys)) / spreads, 0)


@np.errstate(all="ignore")
def rounding_of(
    found: PlainProducts, probe: Floats, keys: tuple[Key, ...], explained: Floats | None = None
) -> float | None:
    """The error of a column's products as a share of the spreads, or None if some direction has too much.

    `explained` is the part of the shifted products that other columns account for.
    """
    varies: Mask = found.low < found.high
    varies[0] = True
    at = np.flatnonzero(varies | (found.shifted.diagonal() != 0))
    matrix = found.shifted.copy() if len(at) == len(keys) else found.shifted[np.ix_(at, at)]
    norms = np.sqrt(matrix.diagonal())
    # Each error is a row of the scaled matrix of errors, times a vector of signs: about that row's length.
    pulls = np.abs(probe[at]) * norms
    probed = pulls > 0
    errors = np.abs(found.errors[at]) / norms / np.minimum(pulls, np.sort(pulls[probed])[probed.sum() // 2])
    least = _LEAST_ERROR if explained is None else 4 * _LEAST_ERROR
    typical = np.maximum(np.sqrt(np.mean(errors[probed] ** 2)), least)
    errors = np.where(probed, np.maximum(errors, typical), np.maximum(_UNPROBED_ERROR, typical))
    centred = 1 - (matrix[0, 1:] / norms[0] / norms[1:]) ** 2
    if explained is not None:
        matrix -= explained[np.ix_(at, at)]
        matrix[0], matrix[:, 0], matrix[0, 0] = 0, 0, norms[0] ** 2
    matrix /= norms
    matrix /= norms[:, None]
    if not _bears(matrix, errors, [keys[j] for j in at.tolist()]):
        return None
    return float((errors / np.append(1, centred)).max())


def _beside(rows: Rows, sparse: Sparse, corner: Pair, shift: Floats) -> tuple[Pair, Floats]:
    """All the products, and the part of the shifted dense ones that the ones and sparse columns explain."""
    size, n_dense = len(rows.keys), rows.n_dense
    sums = Pair.zeros(1, size, size)
    dispatch.add_sparse_products(rows, sparse, None, sums)
    # A category's columns add up to the ones, so the products of the ones must be as exact as theirs.
    lengths = np.diff(sparse.starts)
    if sparse.values is None and lengths.min() == lengths.max() > 0:
        totals = sums[0, n_dense:, :n_dense].sum() / float(lengths[0])
    else:
        ones = Sparse.indicators(np.zeros(rows.count, np.int64), 1)
        totals = dispatch.scatter(rows.without_sparse(), ones)[0]
    corner = corner + (_of_means(totals) - _of_means(corner[0]))
    corner[0], corner[:, 0] = totals, totals
    sums[0, :n_dense, :n_dense] = (corner + corner.transposed()) * 0.5
    others = np.append(0, n_dense + np.flatnonzero(sums.hi[0].diagonal()[n_dense:]))
    side, inner = sums[0, others], sums.hi[0][np.ix_(others, others)]
    norms = np.sqrt(inner.diagonal())[:, None]
    crossed = (side[:, :n_dense] - side[:, np.zeros(n_dense, np.int64)] * shift).hi / norms
    inner = inner / norms / norms.T + 1e-11 * np.eye(len(others))
    return sums, crossed.T @ np.linalg.solve(inner, crossed)


def _of_means(totals: Pair) -> Pair:
    return totals[:, None] * (totals / totals[0])[None]


def _bears(matrix: Floats, errors: Floats, keys: list[Key]) -> bool:
    """Whether the errors are small against the matrix in every direction. Its diagonal is overwritten."""
    size = max((j + 1 for j, key in enumerate(keys) if key[0] != RESPONSE_TERM), default=0)
    squares = matrix.diagonal().copy()
    for end, tolerance in (len(keys), OF_RESPONSES), (size, OF_COLUMNS):
        np.fill_diagonal(matrix, squares - errors / tolerance)
        try:
            if not np.isfinite(np.linalg.cholesky(matrix[:end, :end].T).diagonal()).all():
                return False
        except np.linalg.LinAlgError:
            return False
    return True


@cache
def _signs(width: int) -> Floats:
    """Of unequal sizes, so that equal errors do not cancel."""
    draws = np.random.default_rng(0).uniform(-0.5, 0.5, width)
    return np.asarray(draws + 0.75 * np.sign(draws))
