"""Predictions of training rows as fits without them would make them, from the leverages."""

import numpy as np

from ordinate.design.questions.inverse import inverse_of
from ordinate.design.rows.sample import Sample
from ordinate.fitted.distributions.pieces import Pieces
from ordinate.fitted.distributions.student import StudentT
from ordinate.fitted.fit import Fit
from ordinate.fitted.leverage import leverages_with_copies
from ordinate.fitted.linear import Residuals
from ordinate.kernels.pair import Floats
from ordinate.prediction.predictor import Predicted, Predictor
from ordinate.scan.partitions import ByLevel
from ordinate.tables.batch import Batch

_PURPOSE = "Leaving one out"


def left_out(predictor: Predictor, sample: Sample, batch: Batch, predicted: Predicted) -> Predicted:
    """Without row i, least squares would miss it by r / (1 − leverage)."""
    values, pieces = predicted.columns["prediction"].copy(), []
    for label, fit in predictor.fits.items():
        own = sample.among(ByLevel(predictor.by, {label: 0}), [0]) if predictor.by else sample
        if rows := fit.linear.residuals(own, batch):
            fit.levels.require_leverages(_PURPOSE, "Absorb fewer levels.")
            at = np.searchsorted(batch.rows, rows.batch.rows)
            leverage = leverages_with_copies(fit.triangle(_PURPOSE), rows)
            values[at] -= rows.residuals * leverage / np.where(leverage == 1, np.nan, 1 - leverage)
            if predicted.distribution and fit.noise is None:
                pieces.append((at, _distribution(fit, rows, leverage, values[at])))
            reason = "the other rows say nothing of it (its leverage is one)"
            predicted.notes.add(at[leverage == 1], reason, blocks=True)
    undo = inverse_of(predictor.design)
    original = {"prediction_original": undo(values)} if undo else {}
    return Predicted(
        {"prediction": values, **original}, predicted.notes, Pieces(pieces, ~predicted.notes.blocked)
    )


def _distribution(fit: Fit, rows: Residuals, leverage: Floats, centre: Floats) -> StudentT:
    """σ is left out too, which a model of the noise cannot be. Like a fold, it has no robust errors."""
    copies, room = rows.used.together, 1 - leverage
    df = np.where(fit.df_resid > copies, fit.df_resid - copies, np.nan) + np.zeros(len(room))
    spared = copies * rows.precisions * (rows.residuals / fit.sigma) ** 2 / room
    doubt = fit.design.weighting.design_effect * leverage / copies / room / rows.precisions
    variances = np.fmax(fit.df_resid - spared, 0) / df * (1 / rows.used.noise_precisions + doubt)
    return StudentT(centre, fit.sigma * np.sqrt(variances), df)
