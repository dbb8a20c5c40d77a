"""Takes the moments of another library's arrays where they lie. The host gets sums, and a few rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ordinate.kernels.dispatch import PlainProducts
from ordinate.kernels.pair import Floats, Pair, two_sum
from ordinate.kernels.rows import Key
from ordinate.kernels.slices import BLOCK_ROWS, probed_products, sliced_products, unshifted
from ordinate.moments.gather import NotFinite
from ordinate.moments.moments import EMPTY, Moments
from ordinate.moments.plain import aim, pays, rounding_of, sampled

_SAFE_POWER = 80  # values and weights within 2^±80 need no scaling


class Unsuited(NotFinite):
    """The device has no doubles, or some rows must be dropped or refused. That is work for the host."""


def device_moments(
    x: Any, y: Any, weights: Any | None, keys: tuple[Key, ...], *, frequency: bool = False
) -> tuple[Moments, Floats, Floats, Floats]:
    """Return the moments of [1 x y], and each column's least value, greatest value and sum.

    The sums count `frequency` weights, and no others. `y` and `weights` are moved to x's device.
    """
    from array_api_compat import array_namespace, device

    xp, place, count = array_namespace(x), device(x), int(x.shape[0])
    if "float64" not in xp.__array_namespace_info__().dtypes(device=place):
        raise Unsuited("The device has no double precision.")

    def doubles(array: Any) -> Any:
        if isinstance(array, np.ndarray):
            array = np.array(array, dtype=np.float64)  # some libraries refuse reversed or read-only arrays
        return xp.astype(xp.asarray(array, device=place), xp.float64)

    matrix = xp.concat([xp.ones((count, 1), dtype=xp.float64, device=place), doubles(x), doubles(y)], axis=1)
    low, high = _fetched(xp.min(matrix, axis=0)), _fetched(xp.max(matrix, axis=0))
    sizes = np.maximum(np.abs(low), np.abs(high))
    if not np.isfinite(sizes).all():
        raise Unsuited("Some value is missing or infinite.")
    powers = np.frexp(sizes)[1].astype(np.int64)
    powers[np.abs(powers) < _SAFE_POWER] = 0
    w, half, log_weights = None if weights is None else doubles(weights), 0, 0.0
    totals = _fetched(xp.sum(matrix * w[:, None] if frequency and w is not None else matrix, axis=0))
    if np.isnan(totals).any():  # JAX's min and max can skip a NaN, but no sum does
        raise Unsuited("Some value is missing.")
    if w is not None:
        most = float(xp.max(w))
        if not bool(xp.all(w > 0)) or most == np.inf or (frequency and bool(xp.any(w != xp.floor(w)))):
            raise Unsuited("Some weight is zero or cannot be used.")
        log_weights, half = float(xp.sum(xp.log(w))), int(np.frexp(most)[1]) // 2
        half *= 2 * abs(half) >= _SAFE_POWER
        w = w * 2.0**-half * 2.0**-half
    if powers.any():
        for share in (powers // 2, powers - powers // 2):  # 2^-power itself may not be a double
            matrix = matrix * doubles(np.ldexp(1.0, -share))
    exponents = np.where(sizes == 0, EMPTY, powers + half)
    plain = _plain_products(xp, place, matrix, w, keys, np.ldexp([low, high], -powers))
    sums, rounding = plain or (_summed(xp, place, partial(sliced_products, xp), matrix, w), 0.0)
    counts = np.array([float(count)]), np.array([log_weights])
    return Moments(keys, sums[None], exponents, *counts, rounding=rounding), low, high, totals


def _plain_products(
    xp: Any, place: Any, matrix: Any, weights: Any | None, keys: tuple[Key, ...], ends: Floats
) -> tuple[Pair, float] | None:
    """The products and their rounding, or None if these rows need pairs."""
    if not pays(*matrix.shape):
        return None
    at = xp.asarray(sampled(matrix.shape[0]), device=place)
    sample_weights = None if weights is None else _fetched(xp.take(weights, at))
    if (aimed := aim(_fetched(xp.take(matrix, at, axis=0)), sample_weights, keys)) is None:
        return None
    shift, probe = (xp.asarray(each, device=place) for each in aimed)
    matrix = matrix - shift
    if weights is not None:
        matrix *= xp.sqrt(weights)[:, None]
    probed = _summed(xp, place, lambda blocks, _: probed_products(xp, blocks, probe), matrix, None)
    sums, shifted, errors = unshifted(probed, *aimed)
    rounding = rounding_of(PlainProducts(sums[None], shifted, errors, *ends), aimed[1], keys)
    return None if rounding is None else (sums, rounding)


def _summed(
    xp: Any, place: Any, products: Callable[[Any, Any], tuple[Any, Any]], matrix: Any, weights: Any | None
) -> Pair:
    """All blocks go through the same few stacked matrix products, and are then added by halves."""

    def padded(array: Any, multiple: int) -> Any:
        if not (lacking := -array.shape[0] % multiple):
            return array
        return xp.concat([array, xp.zeros((lacking, *array.shape[1:]), dtype=xp.float64, device=place)])

    rows = min(BLOCK_ROWS, matrix.shape[0])
    blocks = xp.reshape(padded(matrix, rows), (-1, rows, matrix.shape[1]))
    block_weights = None if weights is None else xp.reshape(padded(weights, rows), (-1, rows))
    hi, lo = products(blocks, block_weights)
    while hi.shape[0] > 1:
        hi, lo = padded(hi, 2), padded(lo, 2)
        hi, lost = two_sum(hi[0::2, ...], hi[1::2, ...])
        hi, lo = two_sum(hi, lost + (lo[0::2, ...] + lo[1::2, ...]))
    return Pair(_fetched(hi)[0], _fetched(lo)[0])


def _fetched(array: Any) -> Floats:
    return np.array(np.from_dlpack(array, device="cpu"), dtype=np.float64)
