"""From a fit and some new rows to the distribution of their responses, and to every kind of interval."""

from dataclasses import dataclass, replace

import numpy as np

from ordinate.errors import OptionError
from ordinate.fitted.distributions.base import Distribution
from ordinate.fitted.distributions.student import StudentT
from ordinate.fitted.fit import Fit
from ordinate.fitted.levels.base import TOO_MANY_LEVELS
from ordinate.fitted.likelihoods.family import Family
from ordinate.fitted.linear import Applied
from ordinate.fitted.predictive.conformal import half_widths
from ordinate.fitted.statistics import t_quantile
from ordinate.kernels.pair import Floats
from ordinate.prediction.new_levels import with_doubt_in_spreads
from ordinate.prediction.variances import mean_variances, model_variances, unseen_variances

INTERVALS = ("confidence", "prediction", "conformal")
WHOLE = "distribution"  # asks for the distribution itself, in place of an interval
NO_NOISE = "too few training rows to tell the noise"


@dataclass(frozen=True, eq=False)
class NewRows:
    """Some rows that one fit predicts."""

    fit: Fit
    applied: Applied
    centre: Floats  # xθ, with any offset
    noise: Floats  # the variance of each row's own error, over σ²
    noise_df: Floats | None = None  # of that variance, where fewer rows tell it than tell σ
    inflation: Floats | float = 1.0  # by which that undid the bias of maximum likelihood, which xθ's shares
    gaps: Floats | float = 0.0  # the standard deviation of xθ that imputed values and later times leave

    def distribution(self) -> Distribution:
        """P(Y|X), on the scale of the formula's left side. Prediction intervals and scores come from it."""
        student = self._student(self.noise)
        return (
            student if self.noise_df is None else replace(student, df=np.minimum(student.df, self.noise_df))
        )

    def interval(self, kind: str, level: float) -> tuple[Floats, Floats]:
        if kind == "conformal":
            return self._conformal(level)
        if kind == "confidence":
            low, high = map(self.fit.likelihood.mean, self._student(0.0).interval(level))
            return low, high
        return self.distribution().interval(level)

    def model_doubt(self, own: Floats, has_leverages: bool) -> Floats:
        """The variance of xθ over σ², where each row's own is `own`. It may take the mean leverage."""
        if has_leverages:
            return model_variances(self.fit, self.applied, self.fit.triangle("An interval"))
        return own * self.fit.mean_leverage / (1 - self.fit.mean_leverage)

    def unseen_levels(
        self, of_means: Floats, own: Floats, most_df: float = np.inf
    ) -> tuple[Floats | float, Floats | float]:
        """The standard deviation that they add to the linear predictor, and the rows' degrees of freedom."""
        if not np.any(unseen := unseen_variances(self.fit, self.applied)):
            return 0.0, most_df
        total = of_means + unseen + own
        squares, df = with_doubt_in_spreads(self.fit, self.applied, total, of_means)
        deviations = self.fit.sigma * np.sqrt(np.maximum(unseen + (squares - total), 0))
        return deviations, np.where(unseen > 0, np.minimum(df, most_df), most_df)

    def _student(self, noise: Floats | float) -> StudentT:
        """About xθ, with the scale σ·√(the variance of xθ + that of unseen levels + noise), and `gaps`."""
        fit, applied = self.fit, self.applied
        of_means = mean_variances(fit, applied, "An interval") * self.inflation
        variances = of_means + unseen_variances(fit, applied) + noise
        squares, df = with_doubt_in_spreads(fit, applied, variances, of_means)
        scale = fit.sigma * np.sqrt(squares)
        return StudentT(self.centre, np.hypot(scale, self.gaps) if np.any(self.gaps) else scale, df)

    def _conformal(self, level: float) -> tuple[Floats, Floats]:
        fit, applied = self.fit, self.applied
        assert fit.calibration is not None
        squares, df = with_doubt_in_spreads(fit, applied, self.noise + unseen_variances(fit, applied), None)
        reach = half_widths(fit.calibration, self.centre, level) * np.sqrt(squares)
        df = df if self.noise_df is None else np.minimum(df, self.noise_df)
        if np.ndim(df):  # an unseen level, or a σ from few rows, has heavier tails than the calibration
            reach = StudentT(self.centre, reach / t_quantile(np.inf, level), df).reach(level)
        reach = np.hypot(reach, t_quantile(np.inf, level) * self.gaps) if np.any(self.gaps) else reach
        return self.centre - reach, self.centre + reach


def refusal(fit: Fit, kind: str, level: float) -> OptionError | None:
    """Why this fit cannot give this kind of interval, if it cannot."""
    purpose = "The distribution" if kind == WHOLE else f"A {kind} interval"
    try:
        if kind == "conformal":
            if fit.calibration is None:
                raise OptionError("This model has no conformal calibration. Fit it with --conformal.")
            half_widths(fit.calibration, fit.calibration.knots, level)
        elif kind != "confidence" and fit.noise and fit.noise.learned:
            if fit.noise.learned.has_leverages:
                fit.triangle(purpose)
        elif kind != "confidence" and isinstance(family := fit.likelihood, Family):
            if fit.moments is None and family.needs_leverages:
                fit.triangle(purpose)
        elif kind != "confidence" and not fit.likelihood.has_gaussian_noise:
            raise OptionError(
                f"{purpose} assumes Gaussian noise, which {fit.method} does not. Fit by least squares."
            )
        else:
            fit.triangle(purpose)
    except OptionError as error:
        if kind == "prediction":
            instead = "ask for" if fit.calibration else "fit with --conformal, and ask for"
            return OptionError(f"{error} Or {instead} --interval conformal.")
        return error
    return None


def why_unsure(fit: Fit, kind: str) -> str:
    """Why a row that has a prediction has no interval."""
    spreads = fit.solution.shrinkage.estimated_spreads if fit.solution.shrinkage else ()
    if fit.random_effects and not all(spread.df for spread in spreads):
        return "the other terms explain the random effects in full, so the spread of new ones is unknown"
    if isinstance(fit.likelihood, Family) and kind != "confidence":
        return NO_NOISE if fit.noise or fit.df_resid <= 1e-9 else "the row is too far from those in training"
    if not (fit.robust or fit.levels.has_leverages or kind == "conformal"):
        return TOO_MANY_LEVELS
    if not (fit.robust and fit.levels) or kind == "conformal":
        return NO_NOISE
    column = fit.design.formula.grouping_name
    if fit.robust.levels is None:
        return f"this model holds no robust errors for the levels of {column}"
    if fit.levels.has_slopes:
        return f"the line of this level of {column} goes through a row exactly, so its error is unknown"
    unit = "cluster" if fit.robust.sandwich and fit.robust.sandwich.clusters else "row"
    return f"this level of {column} lies within one {unit}, so its error is unknown"
