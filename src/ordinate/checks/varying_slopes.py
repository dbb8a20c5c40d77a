"""Whether a column's slope differs between the levels of a random or absorbed category.

The test is the F of a slope for each level, fitted to the residuals. Noise that grows with the column would
pass that too. So a second test uses only the products of different rows in a level, which have the mean zero
however uneven the noise is. Within a level, d = Σw·(x − x̄)² and s = Σw·(x − x̄)·r.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ordinate.design.expressions import Evaluator
from ordinate.design.functions.kinds import Basis
from ordinate.fitted.fit import Fit
from ordinate.fitted.linear import Residuals
from ordinate.formula.terms import Grouping, PooledGrouping, Term
from ordinate.kernels.labels import Labels
from ordinate.kernels.pair import Floats, Ints
from ordinate.tables.batch import Batch

_MOST_COLUMNS, _MOST_LEVELS = 40, 5_000  # of more levels, an evenly spaced share is looked at
_LEAST_LEVELS = 3
_ROUNDING = 1e-9  # of a column's squares in a level

SlopeSums = dict[Grouping, Floats]
"""For each grouping, 15 sums × columns × levels."""


@dataclass(frozen=True)
class VaryingSlope:
    grouping: Grouping
    term: Term
    column: str
    f: float
    p_value: float
    robust_p_value: float
    understated: float  # the factor by which the variance of the common slope is too small
    spread: float  # the standard deviation of the levels' slopes


def _columns(fit: Fit) -> Ints:
    """Those of the free main effects, other than curves."""
    layout, has_tests = fit.layout, fit.offers.tests or fit.offers.free_tests
    is_gaussian = fit.likelihood.is_least_squares and fit.design.weighting.has_likelihood
    if not (is_gaussian and has_tests and fit.term_sizes):
        return np.empty(0, np.int64)
    is_plain = [len(term) == 1 and not isinstance(term[0].node, Basis) for term in fit.design.formula.terms]
    is_free = ~layout.penalised & ~fit.solution.aliased & (fit.term_sizes.deviations > 0)
    return np.flatnonzero(np.array([*is_plain, False])[layout.terms] & is_free)[:_MOST_COLUMNS]


def _levels(fit: Fit, rows: Residuals) -> Iterator[tuple[Grouping, int, Ints]]:
    """Each grouping, with the number of its levels and each row's place among them."""
    assert isinstance(rows.batch, Batch)
    yield from zip(fit.levels.groupings, map(len, fit.levels.labels), rows.applied.levels.places)
    for name, term in fit.design.formula.pooled_terms.items():
        known, own = fit.layout.levels[name], Evaluator(fit.design, rows.batch).levels(name)
        places = Labels.of(known).places(Labels.of(own.labels))[own.codes]
        yield PooledGrouping.of_term(term), len(known), places


def slope_sums(fit: Fit, rows: Residuals, leverage: Floats) -> SlopeSums | None:
    if not ((fit.levels or fit.random_effects) and fit.sigma > 0 and len(columns := _columns(fit))):
        return None
    assert fit.term_sizes is not None
    places = np.full(len(fit.layout.keys) + 1, -1)
    places[columns] = np.arange(len(columns))
    matrix = rows.applied.encoded.rows.arranged(places[rows.applied.positions], len(columns))
    matrix = (matrix - fit.term_sizes.means[columns]) / fit.term_sizes.deviations[columns]
    weights, scores = rows.weights, rows.weights * rows.residuals / fit.sigma
    squares = scores**2 / rows.copies / np.where(leverage < 1, 1 - leverage, 1)

    def by_level(count: int, levels: Ints, x: Floats) -> Floats:
        stride = -(-count // _MOST_LEVELS)
        size = -(-count // stride)
        bins = np.where((levels >= 0) & (levels % stride == 0), levels // stride, size)
        powers = (
            (rows.copies, 1),
            (scores * rows.residuals / fit.sigma, 1),
            (weights, 3),
            (scores, 2),
            (squares, 3),
            (squares**2 / rows.copies, 5),
        )
        return np.array(
            [np.bincount(bins, own * x**k, size + 1)[:-1] for own, ks in powers for k in range(ks)]
        )

    return {
        grouping: np.stack([by_level(count, levels, x) for x in matrix.T], axis=1)
        for grouping, count, levels in _levels(fit, rows)
    }


def varying_slopes(fit: Fit, sums: SlopeSums) -> list[VaryingSlope]:
    """A test for each grouping and each column that changes within its levels and has no slope there yet."""
    assert fit.term_sizes is not None
    found = []
    for grouping, own in sums.items():
        for k, j in enumerate(_columns(fit)):
            term = fit.design.formula.terms[fit.layout.terms[j]]
            unit = fit.sigma / fit.term_sizes.deviations[j]
            if term not in grouping.slopes and (test := _tests(own[:, k, own[0, k] > 0], unit)):
                found.append(VaryingSlope(grouping, term, fit.layout.names[j], *test))
    return found


def _tests(sums: Floats, unit: float) -> tuple[float, float, float, float, float] | None:
    """The figures of a `VaryingSlope`."""
    from scipy.special import chdtrc, fdtrc

    (count, rr), w, r, q, qq = np.split(sums, [2, 5, 7, 10])
    means = w[1] / w[0]

    def central(raw: Floats) -> Floats:
        """From the sums with each power of x, that with the highest power of x − x̄."""
        k = len(raw) - 1
        return np.asarray(sum(math.comb(k, i) * (-means) ** (k - i) * own for i, own in enumerate(raw)))

    varies = central(w) > _ROUNDING * w[2]
    d, s, v, diagonal = (central(raw)[varies] for raw in (w, r, q, qq))
    within, df = (rr - r[0] ** 2 / w[0]).sum(), count.sum() - len(count) - len(d)
    if len(d) < _LEAST_LEVELS or df < 1:
        return None
    noise, shares = max(within - s @ (s / d), _ROUNDING * within, 1e-300) / df, d / d.sum()
    s = s - shares * s.sum()
    f = s @ (s / d) / (len(d) - 1) / noise
    ratio = max(f - 1, 0) * (len(d) - 1) / (d @ (1 - shares))  # τ² over the noise's variance
    z = (s @ s - v @ (1 - shares)) / np.sqrt(2 * max((v * v - diagonal).sum(), _ROUNDING * v @ v, 1e-300))
    levels = 1 / (shares @ shares)  # which give that sum the skew of a χ²
    robust_p = chdtrc(levels, max(levels + z * np.sqrt(2 * levels), 0))
    return f, fdtrc(len(d) - 1, df, f), robust_p, 1 + ratio * (d @ shares), unit * np.sqrt(ratio * noise)
