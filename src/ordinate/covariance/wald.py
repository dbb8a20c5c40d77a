"""Wald's F test of several contrasts together, under the fit's own covariance."""

import math

import numpy as np

from ordinate.errors import warn
from ordinate.fitted.fit import Fit
from ordinate.kernels.pair import Floats
from ordinate.solvers.arrow import Arrow

_SINGULAR = 1e-11  # the least eigenvalue of a covariance, over the greatest


def wald_test(fit: Fit, directions: Floats, gaps: Floats) -> tuple[float, float]:
    """Return F and its denominator's degrees of freedom.

    The contrasts are the rows of `directions`, in whitened coordinates, and their estimates miss by `gaps`.
    """
    factor, df = fit.own_df.joint(directions) if fit.own_df else (1.0, fit.df_tests)
    if not len(gaps) or not fit.sigma > 0:
        return math.inf if len(gaps) and fit.sigma == 0 else math.nan, df
    q, r = np.linalg.qr(directions.T)
    if fit.unmeasured and fit.unmeasured.spoils_test(q.T):
        warn(f"A test is left empty, since some part of what it tests rests on {fit.unmeasured.cause}.")
        return math.nan, df
    shares = np.linalg.solve(r.T, gaps / fit.sigma)
    if fit.meat is None:
        return float(shares @ shares) / len(gaps), df
    return factor * mean_square(shares, q.T @ fit.meat @ q), df


def overall_mean_square(shares: Floats, meat: Floats | Arrow, first: int) -> float:
    """`mean_square` of the coordinates from `first` on, which is one if there is an intercept."""
    if not isinstance(meat, Arrow):
        return mean_square(shares[first:], meat[first:, first:])
    tested = np.append(np.zeros(first), shares[first:])
    products = meat.inverse_products(np.column_stack([tested, np.eye(len(shares), first)]), _SINGULAR)
    if products is None:
        return math.nan
    explained = products[0, 1] ** 2 / products[1, 1] if first else 0.0
    return float(products[0, 0] - explained) / (len(shares) - first)


def mean_square(shares: Floats, covariance: Floats) -> float:
    """shares'·covariance⁻¹·shares, over their number. NaN if it is singular, as with too few clusters."""
    from scipy.linalg.lapack import dpocon, dpotrf, dtrtrs

    lower, failed = dpotrf(covariance.T, lower=1)
    least = _SINGULAR / len(shares) ** 0.5  # the 1-norm, in which LAPACK estimates it, grows with the size
    if failed or not dpocon(lower, np.linalg.norm(covariance, 1), uplo="L")[0] > least:
        return math.nan
    return float(np.square(dtrtrs(lower, shares, lower=1)[0]).mean())
