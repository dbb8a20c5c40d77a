"""What one check found, and the bars that its effect must clear."""

import math
from dataclasses import dataclass

from ordinate.fitted.fit import Fit

REAL = 1e-3  # the p-value below which an effect is not put down to chance
SPREAD = 0.15  # how much the typical error varies along a probe, as a share of its mean
BEND = 0.02  # the share of the unexplained variation that a curve would remove
UNDERSTATED = 1.2  # the factor by which a slope's variance is too small, if it differs between levels
RARE = 1e-2  # the same for the most extreme row, once the number of rows is allowed for
SKEW, KURTOSIS, CORRELATION, INFLATION, COOKS = 0.5, 1.0, 0.15, 10.0, 0.5
LAGGED_CORRELATION = 0.03  # beside a lagged response, whose coefficient it biases by at least as much
OUTLIER, GROSS = 4.0, 10.0  # studentised residuals

FITTED = "the fitted value"  # the first probe
TOO_FEW, NO_TEST, UNCLEAR = "too few rows to tell", "no valid test", "unclear"
# With fewer residual degrees of freedom than these, a check would miss even a gross fault.
_LEAST_DF = {
    "outlier": 3,
    "influence": 3,
    "constant variance": 30,
    "curvature": 8,
    "normal errors": 20,
    "serial correlation": 15,
}
# The same under a family, whose score tests trust no variance and so need more.
_LEAST_FAMILY_DF = {
    "outlier": 3,
    "influence": 3,
    "dispersion": 30,
    "variance": 100,
    "curvature": 30,
    "calibration": 100,
    "serial correlation": 30,
}


@dataclass(frozen=True)
class Check:
    name: str
    test: str  # the classical test whose statistic is given
    statistic: float = math.nan
    p_value: float = math.nan
    effect: float = math.nan
    finding: str | None = None
    is_present: bool = False  # whether the effect is there, though this model may allow for it
    doubt: str | None = None  # the verdict, where the test is passed but something else could explain that

    def verdict(self, fit: Fit) -> str:
        if self.finding:
            return "see the finding"
        if self.is_present:
            return "allowed for"
        if self.test == "none" and not fit.design.weighting.has_likelihood:
            return NO_TEST
        if self.doubt:
            return self.doubt
        return TOO_FEW if fit.df_resid < least_df(fit).get(self.name, 0) else "fine"


def hinted(p_value: float, is_large: bool) -> str | None:
    """The doubt about an effect that would matter, and that chance would seldom give."""
    return UNCLEAR if p_value < RARE and is_large else None


def least_df(fit: Fit) -> dict[str, int]:
    return _LEAST_FAMILY_DF if fit.likelihood.link_name else _LEAST_DF
