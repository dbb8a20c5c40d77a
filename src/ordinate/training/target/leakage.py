"""Target leakage: finds, in a sample of rows, the columns that merely restate the target."""

import math
from bisect import bisect_right
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from ordinate.kernels.pair import Floats
from ordinate.training.auto.identifiers import is_sorted_sample, midranks

_LEAST_EVIDENCE = 14.0  # chance puts rows in such an order less than once in e¹⁴, a million, times
_MANY_VALUES = 50
_STRAYS = 0.02  # the share of many values that may be out of order, as mistyped cells would be
_NEARLY_ONE = 0.9999  # a correlation of ranks; that of a diamond's weight and price is 0.96
_WIDEST_GAP = 8  # between bins, in spacings of the values within them
_PAIR_ROWS, _LEAST_PAIR_ROWS, _MOST_PAIRED = 200, 20, 300


@dataclass(frozen=True)
class Leak:
    columns: tuple[str, ...]  # one, or two in the table's order
    how: str


@np.errstate(all="ignore")
def find_leaks(y: Floats, columns: Mapping[str, Floats], texts: Collection[str]) -> list[Leak]:
    """The columns that are monotone in y, and the pairs whose sum, difference, product or ratio is y.

    The rows are in random order. NaN is missing, and the `texts` have a code for each level.
    """
    found = []
    for name, x in columns.items():
        known = np.isfinite(x)
        if how := (_leak_in_levels if name in texts else _leak_in_numbers)(x[known], y[known]):
            found.append(Leak((name,), how))
    taken = {*texts, *(each.columns[0] for each in found)}
    names = [name for name in columns if name not in taken][:_MOST_PAIRED]
    if len(names) > 1:
        xs, y = np.column_stack([columns[name][:_PAIR_ROWS] for name in names]), y[:_PAIR_ROWS]
        pairs = dict.fromkeys(_additive_pairs(np.log(xs), np.log(y)), "it is their product or ratio")
        pairs |= dict.fromkeys(_additive_pairs(xs, y), "it is their sum or difference")
        found += [Leak((names[i], names[j]), how) for (i, j), how in pairs.items()]
    return found


def _leak_in_numbers(x: Floats, y: Floats) -> str | None:
    if min(_log_permutations(x), _log_permutations(y)) < _LEAST_EVIDENCE:
        return None
    correlation = np.corrcoef(midranks(x), midranks(y))[0, 1]
    x = x if correlation > 0 else -x
    counts = len(np.unique(x)), len(np.unique(y))
    coarse, fine = (x, y) if counts[0] < counts[1] else (y, x)
    if _is_binned(coarse, fine):
        if counts[0] == counts[1]:
            return None if _is_response_to_grid(x, y) else "each fixes the other, as a copy on any scale does"
        return "one is a rounded or binned copy of the other"
    if min(counts) < _MANY_VALUES or abs(correlation) < 0.8:
        return None
    if abs(correlation) >= _NEARLY_ONE or _share_out_of_order(x, y) <= _STRAYS:
        return "they put the rows in almost exactly the same order"
    return None


def _is_response_to_grid(x: Floats, y: Floats) -> bool:
    """Whether x has even steps, as doses do, and y follows smoothly. A copy or a rank of y would not do both.

    y must rise with x. If its steps are even too, it may be x in another unit.
    """
    x, y = np.unique(x), np.unique(y)
    is_even = [np.ptp(steps) < 1e-6 * steps.mean() for steps in (np.diff(x), np.diff(y))]
    return is_even[0] and not is_even[1] and len(x) > 3 and not is_sorted_sample(x, y)


def _leak_in_levels(codes: Floats, y: Floats) -> str | None:
    """Levels have no order of their own, so they take that of the target, which lessens the evidence."""
    levels, places, counts = np.unique(codes, return_inverse=True, return_counts=True)
    evidence = min(_log_permutations(codes), _log_permutations(y)) - math.lgamma(len(levels) + 1)
    if evidence < _LEAST_EVIDENCE or 4 * len(levels) > len(y):
        return None
    means = np.bincount(places, y) / counts
    ranks = means.argsort(kind="stable").argsort().astype(np.float64)
    is_coarser = len(levels) <= len(np.unique(y))
    return "its levels are ranges of the target" if is_coarser and _is_binned(ranks[places], y) else None


def _log_permutations(values: Floats) -> float:
    """The log of the multinomial coefficient: the number of different orders that these values can take."""
    counts = np.unique(values, return_counts=True)[1]
    return math.lgamma(len(values) + 1) - sum(map(math.lgamma, counts[counts > 1] + 1))


def _is_binned(coarse: Floats, fine: Floats) -> bool:
    """Whether `coarse` is a function of `fine` that never falls, with bins that touch.

    A cause with a large effect also sorts the rows without overlap, but it leaves gaps between its levels.
    """
    order = np.lexsort((coarse, fine))
    coarse, fine = coarse[order], fine[order]
    steps, is_cut = np.diff(fine), np.diff(coarse) > 0
    if (np.diff(coarse) < 0).any() or (steps[is_cut] == 0).any():
        return False
    if np.count_nonzero(steps[~is_cut]) <= is_cut.sum():  # too few values share a bin to show a gap
        return True
    bins = np.cumsum(is_cut)
    inside = ~is_cut & (steps > 0)
    size = bins[-1] + 1
    spacings = np.bincount(bins[inside], steps[inside], size) / np.bincount(bins[inside], minlength=size)
    gaps = steps[is_cut] / np.fmax(spacings[:-1], spacings[1:])
    return bool(np.mean(gaps > _WIDEST_GAP) < 0.5)


def _share_out_of_order(x: Floats, y: Floats) -> float:
    """The share of the distinct points outside the longest subsequence in which y never falls as x rises."""
    points = sorted(set(zip(x.tolist(), y.tolist())))
    ends: list[float] = []  # patience sorting: the lowest last value of a subsequence of each length
    for _, value in points:
        place = bisect_right(ends, value)
        ends[place : place + 1] = [value]
    return 1 - len(ends) / len(points)


def _additive_pairs(xs: Floats, y: Floats) -> list[tuple[int, int]]:
    """The pairs of columns with y = a ± b + constant to within rounding, where both of them are needed."""
    whole, spreads, pairs = _variances(y[:, None])[0], _variances(xs), set()
    for i in range(xs.shape[1]):
        rest = (y - xs[:, i])[:, None]
        left = np.fmin(_variances(rest - xs), _variances(rest + xs))
        close = (left < 1e-4 * whole) & (left < 1e-2 * np.minimum(spreads, spreads[i]))
        pairs |= {(min(i, j), max(i, j)) for j in np.flatnonzero(close).tolist() if j != i}
    return sorted(pairs)


def _variances(matrix: Floats) -> Floats:
    """Of each column's finite values; NaN where they are too few."""
    known = np.isfinite(matrix)
    counts = known.sum(axis=0)
    deviations = np.where(known, matrix - matrix.sum(axis=0, where=known) / counts, 0)
    return np.where(counts >= _LEAST_PAIR_ROWS, (deviations**2).sum(axis=0) / counts, np.nan)
