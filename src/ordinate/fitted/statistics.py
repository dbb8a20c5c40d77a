"""The figures about a whole fit, and the t and F distributions that its tests refer to."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ordinate.kernels.pair import Floats, Mask
from ordinate.options import check_number


@dataclass(frozen=True)
class Statistics:
    """NaN for what the fit's likelihood does not define."""

    n: float
    df_resid: float
    sigma: float = math.nan
    sigma_ml: float = math.nan
    r_squared: float = math.nan
    adj_r_squared: float = math.nan
    within_r_squared: float = math.nan
    f_statistic: float = math.nan
    f_df: tuple[float, float] = (math.nan, math.nan)
    log_lik: float = math.nan
    parameters: float = math.nan
    log_evidence: float = math.nan

    @property
    def f_p_value(self) -> float:
        return float(f_p_value(self.f_statistic, *self.f_df))

    @property
    def aic(self) -> float:
        return 2 * self.parameters - 2 * self.log_lik

    @property
    def bic(self) -> float:
        return math.log(self.n) * self.parameters - 2 * self.log_lik


def t_quantile(df: Any, level: float) -> Any:
    """The half-width, in scale units, of a central interval."""
    from scipy.special import stdtrit

    check_number("The level", level, 0, 1, strict=True)
    return -stdtrit(df, (1 - level) / 2)


@np.errstate(all="ignore")
def coefficient_columns(
    estimates: Floats, errors: Floats, df: Any, level: float, tests: Mask | bool
) -> dict[str, Floats]:
    from scipy.special import stdtr

    statistic = np.where(tests, estimates / errors, np.nan)
    reach = t_quantile(df, level) * errors
    return {
        "estimate": estimates,
        "std_error": errors,
        "statistic": statistic,
        "p_value": 2 * stdtr(df, -np.abs(statistic)),
        "conf_low": estimates - reach,
        "conf_high": estimates + reach,
    }


@np.errstate(over="ignore")
def f_p_value(statistic: Any, df1: Any, df2: Any) -> Any:
    """With no end to the second degrees of freedom, F times the first is χ²."""
    from scipy.special import chdtrc, fdtrc

    return np.where(np.isinf(df2), chdtrc(df1, np.multiply(df1, statistic)), fdtrc(df1, df2, statistic))[()]


def chi_square_p(statistic: float, df: float) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(df, statistic))
