"""Standard errors of γ. Those of Gaussian noise would be far too small under heavy tails.

Each is the largest of three: that of the residuals' overall kurtosis; the jackknife's (HC3), which sees a
wild row among few; and that of the model's own clusters or lags, if it has any.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ordinate.covariance.sandwich import meat_of
from ordinate.covariance.scores import Scores
from ordinate.design.rows.sample import Sample, SampleRows
from ordinate.estimators.noise.rows import JointPoint
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.gaussian import GaussianLikelihood
from ordinate.fitted.predictive.noise import Noise
from ordinate.fitted.robust import Sandwich
from ordinate.scan.plans import Plan, together


def with_noise_errors(fit: Fit, sample: Sample, sandwich: Sandwich | None) -> Plan[Noise]:
    """The fit's noise comes with the errors of the overall kurtosis."""
    noise, design = fit.noise, fit.design
    assert noise is not None and noise.joint is not None
    axes = noise.joint.triangle.inverse()
    point = JointPoint(replace(fit.linear, linearised=None), noise)
    if fit.solution.shrinkage and fit.has_leverages:
        point = replace(point, triangle=fit.solution.triangle)
    needed = [column for column in (*design.outcomes, *design.predictors) if column not in design.imputed]
    scores = Scores(
        linear=noise.linear,
        likelihood=GaussianLikelihood(),
        sample=replace(sample.requiring(needed), working=partial(_for_gamma, point)),
        triangle=noise.joint.triangle,
        sigma=1.0,
        n=fit.n,
        df_resid=max(fit.n - len(axes.T), 1),
        timeline=design.timeline,
    )
    kinds = [Sandwich("HC3")]
    if sandwich and sandwich.ties_rows:
        kinds.append(replace(sandwich, kind="classical") if sandwich.clusters else sandwich)
    meats = yield from together([meat_of(scores, kind) for kind in kinds])
    variances = np.max([np.einsum("ij,ij->i", axes @ meat.matrix, axes) for meat in meats], axis=0)
    errors = np.maximum(noise.errors, np.sqrt(np.maximum(variances, 0)))
    return replace(noise, errors=errors, df=min(noise.df, meats[-1].df))


def _for_gamma(point: JointPoint, rows: SampleRows) -> SampleRows:
    return point.at(replace(rows, design=point.linear.layout.design)).for_gamma()
