"""What doubt about a spread does to the prediction of a level that training never saw.

The levels' means vary by τ² + v, where v is their own sampling variance, and its estimate is a scaled χ².
That gives τ² a confidence distribution, which reaches above zero even where the estimate is zero. A new
response is then a scale mixture of normals, and is taken as the Student's t whose gamma precision fits
it best. That is exact where the levels outweigh the noise.
"""

from collections.abc import Iterator

import numpy as np

from ordinate.fitted.fit import Fit
from ordinate.fitted.linear import Applied
from ordinate.kernels.pair import Floats, Mask
from ordinate.prediction.variances import interval_df
from ordinate.solvers.solution import Spread

_NODES = 24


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
    rows = np.flatnonzero(np.logical_or.reduce([mask for _, mask in unseen]))
    scores, weights = np.polynomial.hermite_e.hermegauss(_NODES)
    weights, totals = weights / weights.sum(), sum(spread.total * mask[rows] for spread, mask in unseen)
    if of_means is None:
        means = sum(spread.total / (spread.df + 1) * mask[rows] for spread, mask in unseen)
        squares = variances[rows] + means
    else:
        means, squares = of_means[rows], variances[rows]
    gain = 1 + np.fmin(means / totals, 1)  # the estimate's own variance grows with the spreads
    rest, gap = np.ones(len(rows)), np.full(len(rows), 1e-12)
    plain = squares
    for spread, mask in unseen:
        if not spread.df:
            squares = np.where(mask[rows], np.nan, squares)
            continue
        changes = spread.total * (spread.df / chdtri(spread.df, ndtr(scores).clip(max=1 - 1e-16)) - 1)
        moves = np.outer(mask[rows] * gain / plain, np.maximum(changes, -spread.variance))
        ratios = np.maximum(1 + moves, 1e-6)
        precision = (1 / ratios) @ weights
        squares, gap = squares / precision, gap + np.log(precision) + np.log(ratios) @ weights
        rest -= mask[rows] * gain * spread.variance / plain
    # Minka's closed form for a gamma's shape, from the gap between the log of its mean and its mean log.
    of_spreads = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (6 * gap)
    df, variances = np.full(len(variances), own_df), variances.copy()
    df[rows], variances[rows] = 1 / (1 / of_spreads + rest**2 / own_df), squares
    return variances, df


def _unseen(fit: Fit, applied: Applied) -> Iterator[tuple[Spread, Mask]]:
    """Each spread that some rows draw a new level from, with those rows."""
    shrinkage, rows = fit.solution.shrinkage, applied.encoded.rows
    if shrinkage is None or not fit.sigma > 0:
        return
    columns = applied.unseen_columns() if rows.sparse else []
    for spread in shrinkage.estimated_spreads:
        mask = np.zeros(rows.count, bool)
        if spread.term is None:
            mask = applied.levels.places[0] < 0
        elif rows.sparse and (own := [j - rows.n_dense for j in columns if rows.keys[j][0] == spread.term]):
            mask[rows.sparse.entry_rows()[np.isin(rows.sparse.indices, own)]] = True
        # Under `--auto`, the other categories stand in for one that tells nothing of its own spread.
        if mask.any() and (spread.df or fit.random_effects):
            yield spread, mask
