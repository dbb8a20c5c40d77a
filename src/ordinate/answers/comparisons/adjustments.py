"""P-values and intervals that allow for the other answers in their family."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ordinate import limits
from ordinate.answers.comparisons.max_t import MaxT
from ordinate.answers.comparisons.tukey import range_exceeds, range_quantiles
from ordinate.answers.contrasts import Contrasts
from ordinate.errors import LimitError
from ordinate.fitted.fit import Fit
from ordinate.fitted.statistics import t_quantile
from ordinate.kernels.pair import Floats, Ints
from ordinate.text import as_typed


@dataclass(frozen=True, eq=False)
class Tests:
    """Those of one family that have a standard error."""

    statistics: Floats  # |t|
    df: Floats
    n_levels: int  # that are compared
    correlations: Callable[[], Floats]

    @property
    def p_values(self) -> Floats:
        from scipy.special import stdtr

        return np.asarray(2 * stdtr(self.df, -self.statistics))


@dataclass(frozen=True)
class Adjustment:
    words: str
    apply: Callable[[Tests, float], tuple[Floats, Floats]]  # the p-values, and the half-widths in errors


def _none(tests: Tests, level: float) -> tuple[Floats, Floats]:
    return tests.p_values, t_quantile(tests.df, level)


def _bonferroni(tests: Tests, level: float) -> tuple[Floats, Floats]:
    count = len(tests.df)
    return np.minimum(count * tests.p_values, 1), t_quantile(tests.df, 1 - (1 - level) / count)


def _holm(tests: Tests, level: float) -> tuple[Floats, Floats]:
    """A stepwise test has no intervals of its own, so they are Bonferroni's."""
    p_values = tests.p_values
    order = np.argsort(p_values)
    p_values[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(p_values, 1), _bonferroni(tests, level)[1]


@np.errstate(divide="ignore")
def _sidak(tests: Tests, level: float) -> tuple[Floats, Floats]:
    count = len(tests.df)
    return -np.expm1(count * np.log1p(-tests.p_values)), t_quantile(tests.df, level ** (1 / count))


def _tukey(tests: Tests, level: float) -> tuple[Floats, Floats]:
    p_values = np.empty(len(tests.df))
    for df in np.unique(tests.df):
        own = tests.df == df
        p_values[own] = range_exceeds(np.sqrt(2) * tests.statistics[own], tests.n_levels, df)
    return p_values, range_quantiles(level, tests.n_levels, tests.df) / np.sqrt(2)


def _dunnett(tests: Tests, level: float) -> tuple[Floats, Floats]:
    if len(tests.df) > limits.JOINT_TESTS:
        raise LimitError(
            f"Dunnett's method takes up to {limits.JOINT_TESTS} comparisons at once, and there are "
            f"{len(tests.df):,}. Give {as_typed('--adjust holm', 'adjust=' + repr('holm'))}."
        )
    largest = MaxT.of(tests.correlations())
    distinct, places = np.unique(tests.df, return_inverse=True)
    reach = np.array([largest.quantile(level, df) for df in distinct])[places]
    return np.array([*map(largest.exceeds, tests.statistics, tests.df)]), reach


ADJUSTMENTS = {
    "tukey": Adjustment("Tukey's adjustment", _tukey),
    "dunnett": Adjustment("Dunnett's adjustment", _dunnett),
    "bonferroni": Adjustment("Bonferroni's adjustment", _bonferroni),
    "holm": Adjustment("Holm's adjustment of p-values and Bonferroni's of intervals", _holm),
    "sidak": Adjustment("Sidak's adjustment", _sidak),
    "none": Adjustment("p-values and intervals unadjusted", _none),
}


def correlations(fit: Fit, contrasts: Contrasts, rows: Ints, errors: Floats) -> Floats:
    """From the error of each difference of two standardised rows, so that every kind of error has them.

    If one is unknown they are all taken as zero, which by Šidák's inequality errs on the safe side.
    """
    from scipy.sparse import csr_array

    count = len(rows)
    scaling = csr_array((1 / errors[rows], rows, np.arange(count + 1)), (count, len(errors)))
    found = np.eye(count)
    for i in range(1, count):
        gaps = contrasts.combined(scaling[:i] - scaling[[i] * i]).errors(fit)
        found[i, :i] = found[:i, i] = 1 - gaps**2 / 2
    return found if np.isfinite(found).all() else np.eye(count)
