"""What doubt about a spread does to the prediction of a level that training never saw.

The levels' means vary by τ² + v, where v is their own sampling variance, and its estimate is a scaled χ².
That gives τ² a confidence distribution, which reaches above zero even where the estimate is zero. A new
response is then a scale mixture of normals, and is taken as the Student's t whose gamma precision fits
it best. That is exact where the levels outweigh the noise.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ordinate.fitted.fit import Fit
from ordinate.fitted.linear import Applied
from ordinate.kernels.pair import Floats
from ordinate.prediction.variances import interval_df

_NODES = 24


class _Unseen(NamedTuple):
    """A `Spread` for each row's random part in one grouping. It is zero where the level was seen."""

    variance: Floats
    total: Floats
    df: float


def with_doubt_in_spreads(
    fit: Fit, applied: Applied, variances: Floats, of_means: Floats | None
) -> tuple[Floats, Floats | float]:
    """Each row's squared scale over σ², and its degrees of freedom. Only unseen levels change them.

    `variances` take the spreads as known, and `of_means` is the estimate's part of them. Without that, as in
    a conformal interval, the noise is taken as known and the estimate as the mean of the levels.
    """
    from scipy.special import chdtri, ndtr

    own_df = np.inf if of_means is None else interval_df(fit, applied, of_means / variances)
    if not (unseen := list(_unseen(fit, applied))):
        return variances, own_df
    rows = np.flatnonzero(np.logical_or.reduce([own.total > 0 for own in unseen]))
    unseen = [_Unseen(own.variance[rows], own.total[rows], own.df) for own in unseen]
    scores, weights = np.polynomial.hermite_e.hermegauss(_NODES)
    weights, totals = weights / weights.sum(), sum(own.total for own in unseen)
    if of_means is None:
        means = sum(own.total / (own.df + 1) for own in unseen)
        squares = variances[rows] + means
    else:
        means, squares = of_means[rows], variances[rows]
    gain = 1 + np.fmin(means / totals, 1)  # the estimate's own variance grows with the spreads
    rest, gap = np.ones(len(rows)), np.full(len(rows), 1e-12)
    plain = squares
    for own in unseen:
        if not own.df:
            squares = np.where(own.total > 0, np.nan, squares)
            continue
        changes = np.outer(own.total, own.df / chdtri(own.df, ndtr(scores).clip(max=1 - 1e-16)) - 1)
        ratios = np.maximum(1 + (gain / plain)[:, None] * np.maximum(changes, -own.variance[:, None]), 1e-6)
        precision = (1 / ratios) @ weights
        squares, gap = squares / precision, gap + np.log(precision) + np.log(ratios) @ weights
        rest -= gain * own.variance / plain
    # Minka's closed form for a gamma's shape, from the gap between the log of its mean and its mean log.
    of_spreads = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (6 * gap)
    df, variances = np.full(len(variances), own_df), variances.copy()
    df[rows], variances[rows] = 1 / (1 / of_spreads + rest**2 / own_df), squares
    return variances, df


def _unseen(fit: Fit, applied: Applied) -> Iterator[_Unseen]:
    """Each grouping of which some rows have a new level."""
    shrinkage, rows = fit.solution.shrinkage, applied.encoded.rows
    if shrinkage is None or not fit.sigma > 0:
        return
    each = [(own.estimated, weights) for own, (weights, _) in zip(fit.pooled, applied.levels.unseen_draws())]
    each = each if fit.levels.takes_unseen else []
    columns = applied.unseen_columns() if rows.sparse else []
    for spread in shrinkage.estimated_spreads:
        if rows.sparse and (own := [j - rows.n_dense for j in columns if rows.keys[j][0] == spread.term]):
            weights = np.zeros((rows.count, 1))
            weights[rows.sparse.entry_rows()[np.isin(rows.sparse.indices, own)]] = 1
            each.append(([spread], weights))
    for spreads, weights in each:
        # Under `--auto`, the other categories stand in for one that tells nothing of its own spread.
        if spreads and weights.any() and ((df := min(own.df for own in spreads)) or fit.random_effects):
            yield _Unseen(
                weights @ [own.variance for own in spreads], weights @ [own.total for own in spreads], df
            )
