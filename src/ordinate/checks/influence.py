"""Each training row's residual, leverage and influence, without refitting."""

from dataclasses import replace

import numpy as np
import polars as pl

from ordinate.design.encoding import AnyBatch
from ordinate.design.rows.sample import Sample
from ordinate.fitted.fit import Fit
from ordinate.fitted.levels.base import TOO_MANY_LEVELS
from ordinate.fitted.leverage import leverages
from ordinate.fitted.likelihoods.family import Family, bounded
from ordinate.fitted.linear import Residuals
from ordinate.fitted.separated import without_separated
from ordinate.fitted.working_rows import WorkingRows
from ordinate.kernels.pair import Floats
from ordinate.tables.batch import Batch

COLUMNS = (
    "fitted",
    "residual",
    "standardized_residual",
    "studentized_residual",
    "leverage",
    "cooks_distance",
    "loo_residual",
)


@np.errstate(all="ignore")
def measures(fit: Fit, rows: Residuals, leverage: Floats) -> dict[str, Floats]:
    """What needs a residual is undefined for a row of leverage one, which is fitted exactly."""
    room = np.where(leverage == 1, np.nan, 1 - leverage)
    factors = np.sqrt(rows.used.noise_precisions / np.where(np.isnan(leverage), 1, room))
    standardized = rows.residuals * factors / (fit.sigma or np.nan)
    studentized = standardized * np.sqrt((fit.df_resid - 1) / np.maximum(fit.df_resid - standardized**2, 0))
    if fit.solution.noise and not fit.likelihood.has_gaussian_noise:  # no one row moves a resistant σ
        studentized = standardized
    cooks = standardized**2 * leverage / room / (fit.solution.df_model + fit.levels.rank)
    if rows.used.sampling is not None:  # a row pulls by its weight, and θ varies by the design effect
        cooks *= rows.used.sampling / fit.design.weighting.design_effect
    values = rows.fitted, rows.residuals, standardized, studentized, leverage, cooks, rows.residuals / room
    found = dict(zip(COLUMNS, values))
    if isinstance(family := fit.likelihood, Family):
        return found | _under_family(fit, family, rows, np.where(np.isnan(leverage), 1, room), found)
    return found


def _under_family(
    fit: Fit, family: Family, rows: Residuals, room: Floats, working: dict[str, Floats]
) -> dict[str, Floats]:
    """As R's `rstandard` and `rstudent` of a `glm`. Leaving a row out is taken as one Newton step."""
    y, linear = rows.used.observed(fit.response), bounded(rows.fitted)
    signs, (deviances, fall) = np.sign(rows.residuals), _deviances(fit, family, rows, room)
    others = np.maximum(family.deviance - deviances / room, 0) / (fit.df_resid - 1)
    is_one = family.has_known_variance or family.known_dispersion
    left_out = bounded(linear + rows.residuals - working["loo_residual"])
    return {
        "fitted": family.mean(linear),
        "residual": y - family.mean(linear),
        "standardized_residual": signs * np.sqrt(deviances / room) / (fit.sigma or np.nan),
        "studentized_residual": signs * np.sqrt(fall / (1 if is_one else others)),
        "loo_residual": y - family.mean(left_out),
    }


def _deviances(fit: Fit, family: Family, rows: Residuals, room: Floats) -> tuple[Floats, Floats]:
    """Each row's own, and about how far the fit's would fall without it (Williams, 1987)."""
    each = family.deviances(rows.used.observed(fit.response), bounded(rows.fitted))
    own = np.maximum(each, 0) * given_weights(rows) / rows.used.represented_counts
    return own, own + rows.used.noise_precisions * rows.residuals**2 * (1 - room) / room


@np.errstate(all="ignore")
def outlier_scores(fit: Fit, rows: Residuals, values: dict[str, Floats]) -> Floats:
    """The sizes of the studentised residuals.

    A family's are scaled by the larger of the other rows' two dispersions: the deviance's is too small for
    sparse counts, and Pearson's for skewed amounts. A count's is at least one, and what it has beyond that is
    let grow with the mean, as a negative binomial's does.
    """
    if not isinstance(family := fit.likelihood, Family):
        return np.abs(values["studentized_residual"])
    room = np.where(values["leverage"] == 1, np.nan, 1 - np.nan_to_num(values["leverage"]))
    deviances, fall = _deviances(fit, family, rows, room)
    pearson = fit.solution.residual_norm**2 - rows.precisions * rows.residuals**2 / room
    others = np.maximum(family.deviance - deviances / room, pearson) / (fit.df_resid - 1)
    if family.known_dispersion:
        others = np.maximum(others, family.known_dispersion)
    elif not family.has_dispersion:
        least = rows.used.observed(fit.response) % 1 == 0
        growth = np.maximum(values["fitted"] / fit.training.means[0], 1)
        others = least + np.maximum(others - least, 0) * growth
    return np.asarray(np.sqrt(fall / others))


def given_weights(rows: Residuals) -> Floats:
    """The rows' own, rather than working ones."""
    return (rows.used.given if isinstance(rows.used, WorkingRows) else rows.used).weights_or_ones()


def fitted_rows(fit: Fit, sample: Sample, batch: AnyBatch) -> Residuals | None:
    """Those of a batch of the training table."""
    rows = without_separated(fit, sample.rows(fit.design, batch))
    return fit.linear.residuals_of(rows) if rows else None


def influence_rows(fit: Fit, sample: Sample, batch: Batch) -> tuple[pl.DataFrame, tuple[float, float]]:
    """One row for each input row; and the count and squared error of those used, to check against the fit."""
    rows = fitted_rows(fit, sample, batch)
    table = np.full((len(COLUMNS), batch.count), np.nan)
    notes = pl.Series("note", ["not used in the fit"]).new_from_index(0, batch.count)
    if rows:
        used = rows.batch.rows - batch.first_row
        leverage = leverages(fit.triangle("Leverage"), rows)
        table[:, used] = list(measures(fit, rows, leverage).values())
        notes = notes.scatter(used, None).scatter(used[leverage == 1], "leverage is one: fitted exactly")
        table[2:, used[np.isnan(leverage)]] = np.nan  # only the fitted values and the residuals are left
        notes = notes.scatter(used[np.isnan(leverage)], f"no leverage: {TOO_MANY_LEVELS}")
    frame = pl.DataFrame({"row": batch.row_numbers, **dict(zip(COLUMNS, table))}, nan_to_null=True)
    return frame.with_columns(notes), totals(fit, rows) if rows else (0.0, 0.0)


def totals(fit: Fit, rows: Residuals) -> tuple[float, float]:
    """The number of these rows, and their share of the fit's squared error."""
    if fit.intercept_shift:  # the fit's error was measured before that
        solved = fit.solution.estimates - fit.intercept_shift * (fit.layout.terms < 0)
        given = rows.used.given if isinstance(rows.used, WorkingRows) else rows.used
        rows = replace(fit.linear, estimates=solved).residuals_of(given)
    shares = (rows.residuals / (fit.solution.residual_norm or np.inf)) ** 2
    return float(rows.copies.sum()), float(rows.weights @ shares)


def mismatch(fit: Fit, count: float, share_of_squares: float) -> str | None:
    """Says so if the rows just read were not the ones that were fitted."""
    is_exact = fit.solution.residual_norm <= 1e-9 * fit.solution.total_norm
    is_rough = isinstance(fit.likelihood, Family) and fit.likelihood.drift > 0  # as after an update
    if abs(count - fit.n) < 1e-3 and (is_exact or is_rough or abs(share_of_squares - 1) < 1e-3):
        return None
    return (
        f"These {count:,.0f} usable rows are not the {fit.n:,.0f} that the model was fitted on. Leverage and "
        "influence hold for training rows only; score rates new ones."
    )
