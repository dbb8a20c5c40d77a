"""New rows under noise that was learned from held-out errors."""

from dataclasses import dataclass

import numpy as np

from ordinate.fitted.distributions.base import Distribution
from ordinate.fitted.leverage import unit_variances
from ordinate.fitted.predictive.conformal import half_widths
from ordinate.fitted.predictive.noise import Learned
from ordinate.fitted.predictive.shape import RowMeans
from ordinate.kernels.pair import Floats
from ordinate.prediction.intervals import NewRows

_LEAST_TAIL = 1e-12


@dataclass(frozen=True, kw_only=True, eq=False)
class LearnedRows(NewRows):
    """The doubt in θ multiplies a row's own σ, as its leverage did in training. Unknowns add to it."""

    learned: Learned
    df: float
    sigmas: Floats  # for a weight of one
    flat_ends: Floats | float  # see `unknowns.py`

    def distribution(self) -> Distribution:
        return self._distribution(self.learned.has_leverages)

    def _conformal(self, level: float) -> tuple[Floats, Floats]:
        """The calibration holds normal scores, so it says which of the distribution's intervals to give."""
        from scipy.special import ndtr

        assert self.fit.calibration is not None
        tail = ndtr(-half_widths(self.fit.calibration, np.zeros(1), level)[0])
        return self._distribution(has_leverages=False).interval(1 - 2 * max(tail, _LEAST_TAIL))

    def _distribution(self, has_leverages: bool) -> Distribution:
        fit, shape = self.fit, self.learned.shape
        own = self.noise / fit.likelihood.information(self.centre)  # of the working response, over σ²
        if has_leverages:  # without the doubt about the priors, which the held-out errors hold already
            of_means = unit_variances(fit.triangle("An interval"), self.applied)
        else:
            of_means = self.model_doubt(own, has_leverages=False)
        of_levels, df = self.unseen_levels(of_means, own, self.df)
        unknown = np.hypot(np.hypot(self.gaps, self.flat_ends), of_levels)
        rows = RowMeans.of(fit.mean, self.centre, 1 + of_means / own, unknown)
        return shape.at(self.centre).about(shape.form, rows, self.sigmas * np.sqrt(self.noise), df)
