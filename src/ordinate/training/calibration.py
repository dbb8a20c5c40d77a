"""Calibrates conformal intervals on held-out errors."""

from dataclasses import replace

import numpy as np

from ordinate.errors import DataError
from ordinate.fitted.distributions.base import Distribution
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.family import Family, bounded
from ordinate.fitted.predictive import conformal
from ordinate.fitted.predictive.conformal import Calibration
from ordinate.scan.plans import Plan
from ordinate.training.context import Context
from ordinate.training.held_out import Draw, HeldOutRows, Refit, held_out_rows
from ordinate.training.request.spec import Spec

_LARGEST_SCORE = 8.0


def calibration(fit: Fit, spec: Spec, context: Context, refit: Refit) -> Plan[Calibration]:
    held = yield from held_out_rows(fit, spec, context, refit, Draw(conformal.SAMPLE_ROWS, spec.seed))
    if held is None:
        raise DataError(
            "No held-out errors are left to calibrate conformal intervals on. Use more rows, or fewer terms."
        )
    if isinstance(family := fit.likelihood, Family):
        linear = bounded(held.linear)
        squares = family.deviances(held.y, linear) / family.row_dispersions(linear, held.precisions)
        held = replace(held, errors=np.sqrt(np.maximum(squares, 0)))
    return _calibrated(held, context)


def calibration_of(distribution: Distribution, held: HeldOutRows, context: Context) -> Calibration:
    """A row's score is the normal score of the narrowest central interval that holds its response."""
    from scipy.special import ndtri

    below, above = distribution.cdf(np.nextafter(held.y, -np.inf)), 1 - distribution.cdf(held.y)
    scores = np.clip(ndtri(np.maximum(below, above)), 0, _LARGEST_SCORE)
    return _calibrated(replace(held, linear=np.zeros(len(scores)), errors=scores), context)


def _calibrated(held: HeldOutRows, context: Context) -> Calibration:
    duplicates = context.sample.duplicates
    copies = duplicates.typical if duplicates and duplicates.is_whole else 1.0
    return conformal.calibrate(held.linear, held.errors, held.repeats, copies * held.design_effect)
