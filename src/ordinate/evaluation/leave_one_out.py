"""Predictions of training rows as fits without them would make them, from the leverages."""

import numpy as np

from ordinate.design.inverse import inverse_of
from ordinate.design.sample import Sample
from ordinate.fitted.leverage import leverages_with_copies
from ordinate.prediction.predictor import Predicted, Predictor
from ordinate.scan.partitions import ByLevel
from ordinate.tables.batch import Batch

_PURPOSE = "Leaving one out"


def left_out(predictor: Predictor, sample: Sample, batch: Batch, predicted: Predicted) -> Predicted:
    """Without row i, least squares would miss it by r / (1 − leverage)."""
    values = predicted.columns["prediction"].copy()
    for label, fit in predictor.fits.items():
        own = sample.among(ByLevel(predictor.by, {label: 0}), [0]) if predictor.by else sample
        if rows := fit.linear.residuals(own, batch):
            fit.levels.require_leverages(_PURPOSE, "Absorb fewer levels.")
            at = np.searchsorted(batch.rows, rows.batch.rows)
            leverage = leverages_with_copies(fit.triangle(_PURPOSE), rows)
            values[at] -= rows.residuals * leverage / np.where(leverage == 1, np.nan, 1 - leverage)
            reason = "the other rows say nothing of it (its leverage is one)"
            predicted.notes.add(at[leverage == 1], reason, blocks=True)
    undo = inverse_of(predictor.design)
    original = {"prediction_original": undo(values)} if undo else {}
    return Predicted({"prediction": values, **original}, predicted.notes)
