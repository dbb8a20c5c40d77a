"""The check of serial correlation, by the test that suits the model."""

import numpy as np

from ordinate.checks import remedies
from ordinate.checks.breusch_godfrey import BreuschGodfrey, breusch_godfrey
from ordinate.checks.check import CORRELATION, LAGGED_CORRELATION, NO_TEST, RARE, REAL, UNCLEAR, Check
from ordinate.checks.durbin_watson import durbin_watson, has_p_value
from ordinate.checks.previous_rows import lagged_column, shared_shocks
from ordinate.checks.residual_pass import ResidualSums, probes_of
from ordinate.design.rows.sample import Sample
from ordinate.fitted.fit import Fit
from ordinate.scan.plans import Plan
from ordinate.text import as_typed

_NAME = "serial correlation"


def serial_check(fit: Fit, sample: Sample, sums: ResidualSums) -> Plan[Check | None]:
    """Breusch and Godfrey's test takes a further pass."""
    design = fit.design
    if design.weighting.are_repeats:
        return None
    by_formula = bool(design.response_lags)
    column = None if by_formula else lagged_column(sums.lag_matches, probes_of(fit))
    is_lagged = by_formula or column is not None
    inflation = shared_shocks(sums.by_period)
    if not is_lagged and (has_p_value(fit) or not design.timeline):
        return _by_durbin_watson(fit, sums, inflation)
    found = yield from breusch_godfrey(fit, sample, column, inflation)
    return (
        _by_breusch_godfrey(fit, found, is_lagged, inflation)
        if found
        else Check(_NAME, "none", doubt=NO_TEST)
    )


def _by_durbin_watson(fit: Fit, sums: ResidualSums, inflation: float) -> Check | None:
    from scipy.special import chdtrc

    if not (found := durbin_watson(fit, sums.serial, sums.powers[2])):
        return None
    statistic, p_value, correlation, products = found
    if sums.family and sums.family.neighbours:  # two rare events side by side are no pattern
        p_value = float(np.maximum(p_value, chdtrc(1, products**2 / sums.family.neighbours)))
    doubt = _without_series(fit)
    if inflation > 1:
        doubt = UNCLEAR if p_value < REAL and abs(correlation) > CORRELATION else None
        p_value = float(np.maximum(p_value, chdtrc(1, abs(products * correlation) / inflation)))
    finding = (
        _correlated(fit, correlation, inflation)
        if p_value < REAL and abs(correlation) > CORRELATION
        else None
    )
    return Check(_NAME, "Durbin–Watson", statistic, p_value, correlation, finding, doubt=doubt)


def _by_breusch_godfrey(fit: Fit, found: BreuschGodfrey, is_lagged: bool, inflation: float) -> Check:
    """It is unclear if uneven variance, shared shocks or the bias of short series could explain it."""
    r, bar, finding = found.correlation, LAGGED_CORRELATION if is_lagged else CORRELATION, None
    if found.p_value < REAL and found.robust_p_value < RARE and abs(r) > bar:
        finding = _correlated(fit, r, inflation)
        if is_lagged:
            finding = (
                f"Each error is correlated with the one before (r = {r:.2f}). Beside a lagged response that "
                f"biases the coefficients, which no robust errors cure; {remedies.for_lagged_response(fit)}."
            )
    is_unclear = is_lagged and found.plain_p_value < REAL and found.statistic > fit.n * bar**2
    doubt = UNCLEAR if is_unclear or found.bias > CORRELATION else _without_series(fit)
    return Check(_NAME, "Breusch–Godfrey", found.statistic, found.p_value, r, finding, doubt=doubt)


def _without_series(fit: Fit) -> str | None:
    """A panel that is sorted by time alone has no row beside the one before it."""
    timeline = fit.design.timeline
    is_panel = timeline and timeline.repeats and not timeline.series and fit.design.formula.groupings
    return f"needs {as_typed('--series', 'series=')}" if is_panel else None


def _correlated(fit: Fit, correlation: float, inflation: float) -> str:
    cure = remedies.for_serial_correlation(fit, shares_shocks=inflation > 1)
    rows = "Rows that are next in time" if fit.design.timeline else "Neighbouring rows"
    return f"{rows} have correlated errors (r = {correlation:.2f}); {cure}."
