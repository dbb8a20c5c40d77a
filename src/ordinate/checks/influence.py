"""Each training row's residual, leverage and influence, without refitting."""

import numpy as np
import polars as pl

from ordinate.design.sample import Sample
from ordinate.fitted.fit import Fit
from ordinate.fitted.levels import TOO_MANY_LEVELS
from ordinate.fitted.leverage import leverages
from ordinate.fitted.linear import Residuals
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
    factors = np.sqrt(rows.precisions / np.where(np.isnan(leverage), 1, room))
    standardized = rows.residuals * factors / (fit.sigma or np.nan)
    studentized = standardized * np.sqrt((fit.df_resid - 1) / np.maximum(fit.df_resid - standardized**2, 0))
    if fit.solution.noise and not fit.likelihood.has_gaussian_noise:  # no one row moves a resistant σ
        studentized = standardized
    cooks = standardized**2 * leverage / room / (fit.solution.df_model + fit.levels.rank)
    values = rows.fitted, rows.residuals, standardized, studentized, leverage, cooks, rows.residuals / room
    return dict(zip(COLUMNS, values))


def influence_rows(fit: Fit, sample: Sample, batch: Batch) -> tuple[pl.DataFrame, tuple[float, float]]:
    """One row for each input row; and the count and squared error of those used, to check against the fit."""
    rows = fit.linear.residuals(sample, batch)
    table = np.full((len(COLUMNS), batch.count), np.nan)
    notes = pl.Series("note", ["not used in the fit"]).new_from_index(0, batch.count)
    if rows:
        used = rows.batch.rows - batch.first_row
        leverage = leverages(fit.triangle("Leverage"), rows)
        table[:, used] = list(measures(fit, rows, leverage).values())
        notes = notes.scatter(used, None).scatter(used[leverage == 1], "leverage is one: fitted exactly")
        table[2:, used[np.isnan(leverage)]] = np.nan  # only the fitted values and the residuals are left
        notes = notes.scatter(used[np.isnan(leverage)], f"no leverage: {TOO_MANY_LEVELS}")
    frame = pl.DataFrame({"row": batch.rows + 1, **dict(zip(COLUMNS, table))}, nan_to_null=True)
    return frame.with_columns(notes), totals(fit, rows) if rows else (0.0, 0.0)


def totals(fit: Fit, rows: Residuals) -> tuple[float, float]:
    """The number of these rows, and their share of the fit's squared error."""
    shares = (rows.residuals / (fit.solution.residual_norm or np.inf)) ** 2
    return float(rows.copies.sum()), float(rows.weights @ shares)


def mismatch(fit: Fit, count: float, share_of_squares: float) -> str | None:
    """Says so if the rows just read were not the ones that were fitted."""
    is_exact = fit.solution.residual_norm <= 1e-9 * fit.solution.total_norm
    if abs(count - fit.n) < 1e-3 and (is_exact or abs(share_of_squares - 1) < 1e-3):
        return None
    return (
        f"These {count:,.0f} usable rows are not the {fit.n:,.0f} that the model was fitted on. Leverage and "
        "influence hold for training rows only; score rates new ones."
    )
