"""The spread of new rows under noise that varies, with a note wherever a row has none."""

from dataclasses import replace

import numpy as np

from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch, encode
from ordinate.errors import DataError
from ordinate.fitted.linear import Applied
from ordinate.fitted.predictive.noise import PREDICTION, Noise, with_predictions
from ordinate.kernels.pair import Ints
from ordinate.prediction.intervals import NewRows
from ordinate.prediction.learned_noise import LearnedRows
from ordinate.prediction.novelty import note_novelty
from ordinate.prediction.row_notes import RowNotes
from ordinate.prediction.unknowns import of_flat_ends
from ordinate.tables.batch import Batch
from ordinate.text import listed


def with_own_noise(new: NewRows, noise: Noise, batch: AnyBatch, places: Ints, notes: RowNotes) -> NewRows:
    """The rows, each with its own σ. That is NaN where it is unknown, which costs only the interval."""
    design, predictions = new.fit.design, new.centre
    batch = _named(noise, design, batch)
    if PREDICTION in noise.design.predictors:
        batch = with_predictions(batch, predictions)
    if noise.learned:  # it reads only what the model does, and takes any level
        sigmas, ends = noise.sigmas(batch), of_flat_ends(new.fit, batch)
        return LearnedRows(**vars(new), learned=noise.learned, df=noise.df, sigmas=sigmas, flat_ends=ends)
    own, found = RowNotes(batch.count), np.full(batch.count, np.nan)
    inflation, df = np.ones(batch.count), np.full(batch.count, np.inf)
    own.blocked |= notes.blocked[places] | ~np.isfinite(predictions)
    for column in noise.columns:
        is_own = column not in design.predictors or column in notes.ungrouped
        if is_own and not batch.is_finite(column):
            filled = column in design.imputed
            reason = f"{column} is missing" + (" and was imputed" if filled else "")
            own.add(np.flatnonzero(batch.missing(column) & ~own.blocked), reason, blocks=not filled)
    if len(rows := np.flatnonzero(~own.blocked)):
        batch = batch.take(~own.blocked)
        encoded = encode(noise.design, batch, predicting=True)
        for factor, bad in encoded.unusable:
            own.add(rows[bad], f"{factor.label} is infinite or undefined", blocks=True)
        ranges = {column: ends for column, ends in noise.ranges.items() if column not in design.ranged}
        note_novelty(noise.layout, ranges, batch, np.arange(len(rows)), rows, own)
        found[rows] = np.exp(2 * (noise.log_sigmas(encoded) - np.log(noise.unit)))
        assert noise.joint is not None
        inflation[rows], df[rows] = noise.joint.doubt(Applied(noise.linear, encoded))
        is_wild = ~((found > 0) & (found < np.inf)) & ~own.blocked
        own.add(np.flatnonzero(is_wild), "the noise is too large or too small to hold", blocks=True)
    said = {reason for _, reason, _ in notes.entries}
    for rows, reason, levels in own.entries:
        if reason in own.blocking:
            notes.add(places[rows], f"no interval: {reason}", blocks=False, levels=levels)
        elif reason not in said:
            notes.add(places[rows], reason, blocks=False, levels=levels)
    variances = new.noise * np.where(own.blocked, np.nan, found * inflation)
    return replace(new, noise=variances, noise_df=np.fmin(df, np.inf), inflation=inflation)


def _named(noise: Noise, design: Design, batch: AnyBatch) -> Batch:
    """A plain array has the columns of the model's terms, in their order."""
    if isinstance(batch, Batch):
        return batch
    if lacking := [column for column in noise.columns if column not in design.predictors]:
        raise DataError(
            f"This interval needs {listed(lacking)} too. Give a frame, a dict of columns or a file."
        )
    return batch.named(design.predictors)
