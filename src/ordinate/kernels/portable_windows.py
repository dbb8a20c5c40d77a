"""The twin of native/windows.hpp: least squares for each of a run of windows, from sums that only add."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ordinate.kernels.pair import Floats, Ints, Pair

# Pairs hold 31 digits. A column that the others explain to one part in this many, in squares, leaves 12.
_MOST_INFLATION = 1e19
_ALIASED_INFLATION = 1e26  # of the unshifted columns: rounding of the input explains the rest, as in a fit
_PERFECT_FIT = 1e-29  # and it explains a residual sum of squares below this share
_LEAST_SQUARE = 1e-250  # below it, the low half of a pair is about to underflow
_LEAST_FREEDOM = 1e-5  # as a share of the faded count, of which the degrees of freedom are a difference


def _running(sums: Pair, clock: Floats, powers: Floats, *, fades: bool) -> Pair:
    """Running totals by doubling (Hillis and Steele). With `fades`, each is as of its own row's clock."""
    sums, step = sums.copy(), 1
    while step < len(clock):
        earlier = sums[:-step]
        if fades:
            earlier = earlier * _fading(clock[:-step] - clock[step:], powers)
        sums[step:] = sums[step:] + earlier
        step *= 2
    return sums


def _fading(ages: Floats, powers: Floats) -> Floats:
    return np.exp2(ages)[:, None] ** powers


@np.errstate(all="ignore")
def windows(
    hi: Floats,
    lo: Floats | None,
    weights: Floats | None,
    clock: Floats | None,
    half_life: float,
    are_repeats: bool,
    has_intercept: bool,
    shifts: bool,
    optional: NDArray[np.uint8],
    starts: Ints,
    ends: Ints,
    carried: Floats,
    out: Floats,
) -> None:
    """A window's sums are Z'WZ, then Z'FWZ if the weights fade by F, then its count."""
    (m, count), fades = hi.shape, clock is not None
    rows = Pair(hi.T, (0 * hi if lo is None else lo).T)
    weights = np.ones(count) if weights is None else weights
    powers = np.array([1.0] * (m * m) + [2.0] * (m * m * fades) + [1.0])
    size, clock = len(powers), np.zeros(count) if clock is None else clock
    kept, centre = Pair(carried[:size], carried[size : 2 * size]), carried[-m - 1 : -1]

    def moments(at: Any) -> Pair:
        z, w = rows[at] - centre, weights[at]
        products = ((z * w[:, None])[:, :, None] * z[:, None, :]).reshape(len(w), m * m)
        counts = Pair.of(w if are_repeats else np.ones(len(w)))
        parts = [products] * (1 + fades) + [counts[:, None]]
        return Pair(np.hstack([part.hi for part in parts]), np.hstack([part.lo for part in parts]))

    sums, centres = Pair.zeros(len(ends), size), np.zeros((len(ends), m))
    filled, first = np.flatnonzero(starts < ends), 0
    lows = starts[filled]
    while first < len(filled):
        start = lows[first]
        pivot = 0 if start < 0 else ends[filled[first]]
        own = filled[first : (first := int(np.searchsorted(lows, pivot)))]
        if start < 0:
            suffix, now = kept[None].take(0 * own, 0), carried[-1]
        else:
            centre[1:] = hi[1:, pivot - 1] * shifts
            now, back = clock[pivot - 1], np.arange(start, pivot)[::-1]
            faded = moments(back) * _fading((clock[back] - now) / half_life, powers)
            suffix = _running(faded, clock[back], powers, fades=False)[pivot - 1 - starts[own]]
        later = slice(pivot, ends[own[-1]])
        times = np.append(now, clock[later])
        ages = (times - now) / half_life
        prefix = _running(Pair.joined([Pair.zeros(1, size), moments(later)]), ages, powers, fades=fades)
        sums[own] = suffix * _fading(-ages[ends[own] - pivot], powers) + prefix[ends[own] - pivot]
        centres[own], carried[-1] = centre, times[-1]
    if len(ends):
        kept[:] = sums[-1]
    squares = sums[:, :-1].reshape(len(ends), 1 + fades, m, m)
    out[:] = _solved(squares, sums.hi[:, -1], centres, optional, has_intercept)


def _product(left: Pair, right: Pair) -> Pair:
    return (left[:, :, :, None] * right[:, None]).sum(axis=2)


def _solved(squares: Pair, counts: Floats, centres: Floats, optional: Any, has_intercept: bool) -> Floats:
    """Gaussian elimination gives M with M·Z'WZ·M' = D. The last row of M holds −θ, and of D the RSS."""
    a, (n, layers, m, _) = squares[:, 0].copy(), squares.shape
    p, each = m - 1, np.arange(m - 1)
    empty = squares.hi[:, -1, each, each] < _LEAST_SQUARE
    absent = empty & (optional > 0) & (centres[:, :p] == 0)
    a.hi[:, each, each] = np.where(absent, 1, np.where(empty, np.nan, a.hi[:, each, each]))
    norms, inverse = np.einsum("nii->ni", a.hi).copy(), Pair.of(np.tile(np.eye(m), (n, 1, 1)))
    explained = np.zeros(n)
    for j in range(p):
        shares = a[:, j + 1 :, j] / a[:, j, j : j + 1]
        explained += shares.hi[:, -1] * a.hi[:, p, j] * (j >= has_intercept)
        a[:, j + 1 :, j + 1 :] -= shares[:, :, None] * a[:, None, j + 1 :, j]
        inverse[:, j + 1 :] -= shares[:, :, None] * inverse[:, None, j]
    pivots, rss, unshifted = a[:, each, each], a.hi[:, p, p], norms + centres**2 * norms[:, :1]
    plain = (inverse.hi[:, :p, :p] ** 2 / pivots.hi[:, :, None]).sum(axis=1)
    is_apart = (plain * norms[:, :p] < _MOST_INFLATION) & (plain * unshifted[:, :p] < _ALIASED_INFLATION)
    is_sound = np.isfinite(rss) & (is_apart & (pivots.hi > 0)).all(axis=1)
    summed, given = ((inverse.hi[:, p] ** 2 * sizes).sum(axis=1) for sizes in (norms, unshifted))
    scaled = inverse[:, :p, :p] / pivots[:, :, None]
    inverse[:, :, 0] -= (inverse * centres[:, None]).sum(axis=2)  # the intercept of the unshifted columns
    if layers > 1:
        meat = _product(_product(scaled, squares[:, 1, :p, :p]), scaled.transposed())
        spent, rows = (meat[:, each, each] * pivots).sum(axis=1).hi, inverse[:, :p, :p]
        variances = (_product(meat, rows) * rows).sum(axis=1).hi
    else:
        spent = p - absent.sum(axis=1)
        variances = (inverse.hi[:, :p, :p] ** 2 / pivots.hi[:, :, None]).sum(axis=1)
    is_resolved = (rss * _MOST_INFLATION > summed) & (rss > _LEAST_SQUARE)
    is_perfect = (rss <= _PERFECT_FIT * given) & ((given == 0) | (given > _LEAST_SQUARE))
    rest, df = np.select([is_resolved, is_perfect], [rss, 0], np.nan), counts - spent
    sigma, total = np.where(df > _LEAST_FREEDOM * counts, np.sqrt(rest / df), np.nan), explained + rss.clip(0)
    r_squared = np.where(
        (total * _MOST_INFLATION > summed) & (total > _LEAST_SQUARE), explained / total, np.nan
    )
    estimates, errors = 0.0 - inverse.hi[:, p, :p], sigma[:, None] * np.sqrt(variances)
    estimates[absent] = errors[absent] = np.nan
    return np.where(is_sound, np.vstack([estimates.T, errors.T, sigma, r_squared]), np.nan)
