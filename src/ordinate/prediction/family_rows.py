"""New rows under a family, with its own distribution."""

from dataclasses import dataclass

import numpy as np

from ordinate.fitted.distributions.base import Distribution
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.family import Family, bounded, family_of
from ordinate.fitted.likelihoods.scatter import Means, Scatter
from ordinate.fitted.linear import Applied
from ordinate.fitted.predictive.conformal import half_widths
from ordinate.fitted.statistics import t_quantile
from ordinate.kernels.pair import Floats
from ordinate.prediction.intervals import NewRows

_FURTHEST, _HALVINGS = 64.0, 44  # how far from η a conformal bound is sought, and how finely


@dataclass(frozen=True, eq=False)
class FamilyRows(NewRows):
    """The doubt in θ is a row's leverage times its own variance, so it needs no sandwich."""

    def distribution(self) -> Distribution:
        family, linear = family_of(self.fit.likelihood), bounded(self.centre)
        own = self.noise / family.information(linear)
        of_means = self.model_doubt(own, self.fit.has_leverages and family.needs_leverages)
        unknown = np.square(np.hypot(self.unseen_levels(of_means, own)[0], self.gaps)) + np.zeros(len(own))
        rows = Means(linear, 1 / self.noise, of_means / own, unknown)
        return family.distribution(rows, Scatter.of(family.scatter, self.fit.df_resid))

    def _conformal(self, level: float) -> tuple[Floats, Floats]:
        """The responses whose deviance residual is within the calibration's, and further for unknowns."""
        fit, family = self.fit, family_of(self.fit.likelihood)
        linear = family.linear_within(family.mean(self.centre))
        assert fit.calibration is not None
        deviances = np.square(half_widths(fit.calibration, linear, level)) * family.row_dispersions(
            linear, 1 / self.noise
        )
        own = self.noise / family.information(linear)
        of_levels, df = self.unseen_levels(self.model_doubt(own, has_leverages=False), own)
        unknown = t_quantile(df, level) * np.hypot(of_levels, self.gaps)
        lower, upper = (_bound(family, linear, deviances, unknown, side) for side in (-1, 1))
        if not family.has_counts(scatter := Scatter.of(family.scatter, fit.df_resid)):
            return lower, upper
        exposure = 1 / self.noise if scatter.support == "rates" else 1.0
        nearest = np.rint(family.mean(linear) * exposure)  # so that no interval is empty
        lower, upper = np.ceil(lower * exposure - 1e-9) + 0.0, np.floor(upper * exposure + 1e-9)
        return np.minimum(lower, nearest) / exposure, np.minimum(
            np.maximum(upper, nearest) / exposure, family.ends[1]
        )


def new_rows(fit: Fit, applied: Applied, centre: Floats, noise: Floats) -> NewRows:
    return (FamilyRows if isinstance(fit.likelihood, Family) else NewRows)(fit, applied, centre, noise)


def _bound(family: Family, linear: Floats, deviances: Floats, unknown: Floats, side: int) -> Floats:
    """The response to one side of the mean that has this deviance, by bisection, or the end of the range."""
    move = np.zeros(len(linear))
    for step in (_FURTHEST * 0.5 ** np.arange(1, _HALVINGS)).tolist():
        move += step * (family.deviances(family.mean(linear + side * (move + step)), linear) <= deviances)
    move = np.where(move > _FURTHEST - 1e-6, np.inf if side < 0 else _FURTHEST, move)
    return family.mean(linear + side * np.hypot(move, unknown)) + 0 * deviances
