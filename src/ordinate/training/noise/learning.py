"""The plan that learns the noise: held-out errors → the terms of log σ → the shape, for each form in turn."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ordinate.design.design import Design
from ordinate.design.layout import Layout
from ordinate.errors import DataError
from ordinate.fitted.distributions.base import Distribution
from ordinate.fitted.distributions.johnson import transformed
from ordinate.fitted.fit import Fit
from ordinate.fitted.predictive.noise import Learned, Noise, with_predictions
from ordinate.fitted.predictive.shape import Form, RowMeans, Shape
from ordinate.kernels.pair import Floats
from ordinate.prediction.unknowns import of_gaps
from ordinate.scan.plans import Plan, together
from ordinate.training.calibration import calibration_of
from ordinate.training.context import Context
from ordinate.training.held_out import Draw, HeldOutRows, Refit, held_out_rows
from ordinate.training.noise.contrast import contrast_of
from ordinate.training.noise.scale import fit_scale
from ordinate.training.noise.shape import covering, fit_shape
from ordinate.training.noise.support import Support, support_of
from ordinate.training.noise.terms import candidates, every_term, gap_terms, prediction_knots, with_terms
from ordinate.training.request.spec import Spec

_MOST_ROWS, _MOST_CELLS, _LEAST_ROWS = 20_000, 2_000_000, 3
_ROWS_FOR_THE_SHAPE = 4_000  # more than these tell the terms of log σ better, but hardly the shape
_COST_OF_A_TERM, _COST_OF_A_TRANSFORM = 1.5, 1.0  # in log evidence
_PERFECT = 1e-12  # errors below this share of the response are rounding

NOT_LEARNED = "The noise was not learned, since too few held-out rows have any error."


def with_learned_noise(fit: Fit, n_rows: int, spec: Spec, context: Context, refit: Refit) -> Plan[Fit]:
    """With any conformal calibration too. Without errors to learn from, the fit stays as it is."""
    draw = draw_for(fit, spec.seed, np.nan if context.sample.duplicates else n_rows)
    plans: list[Plan[Any]] = [held_out_rows(fit, spec, context, refit, draw), support_of(fit, context.sample)]
    try:
        held, support = yield from together(plans)
    except DataError:  # too few rows for folds
        return fit
    if not (found := held and learned_noise(fit, held, support, _tuned_strengths(fit, spec))):
        return fit
    noise, distribution = found
    calibration = calibration_of(distribution, held, context) if spec.conformal else None
    return replace(fit, noise=noise, calibration=calibration)


def draw_for(fit: Fit, seed: int, n_rows: float) -> Draw:
    """As many rows as the noise needs. Their number in the table is NaN if it is unknown."""
    size = max(min(_MOST_ROWS, _MOST_CELLS // max(len(fit.design.predictors), 1)), 1_000)
    return Draw(size, seed, keeps_columns=True, share=float(np.fmin(size / n_rows, 1)))


def means_of(fit: Fit, held: HeldOutRows) -> RowMeans:
    return RowMeans.of(fit.mean, held.linear, 1 / (1 - held.leverages), of_gaps(fit, held.batch))


def learned_noise(
    fit: Fit, held: HeldOutRows, support: Support, tuned_strengths: int = 0
) -> tuple[Noise, Distribution] | None:
    """Also returns the distribution of each held-out row, as if the noise had not seen it either."""
    rows = means_of(fit, held)
    if (
        held.repeats.sum() < _LEAST_ROWS
        or np.abs(held.y - rows.means).max() <= _PERFECT * np.abs(held.y).max()
    ):
        return None
    best = _best_trial(fit, held, rows, support)
    best = replace(best, shape=covering(best.shape, rows, best.sigmas, held.y, held.counts))
    noise = _noise(fit, best, held, rows, 1 + tuned_strengths**0.5 / fit.n)
    rows = replace(rows, doubt=np.full(len(held.y), 1 / (1 - fit.mean_leverage)))
    return noise, best.shape.at(held.linear).about(best.shape.form, rows, best.sigmas, noise.df)


@dataclass(frozen=True, eq=False)
class _Trial:
    """The noise in one form."""

    layout: Layout
    subjects: Design  # with whatever may widen an interval: those terms, and the flags of gaps
    estimates: Floats
    sigmas: Floats  # of each row, as if it had been left out
    shape: Shape
    log_evidence: float


@np.errstate(all="ignore")
def _best_trial(fit: Fit, held: HeldOutRows, rows: RowMeans, support: Support) -> _Trial:
    batch, counts = with_predictions(held.batch, held.linear), held.counts
    knots = prediction_knots(held.linear, _standard_errors(fit, held), counts)
    layout = every_term(fit.design, batch, counts, knots)
    terms, factors = candidates(layout, batch, counts), np.sqrt(held.precisions / rows.doubt)
    few = slice(_ROWS_FOR_THE_SHAPE)  # the rows are in random order

    def tried(form: Form) -> _Trial:
        errors, used = _errors(form, held.y, rows.means, counts)
        scale = fit_scale(terms, np.abs(errors) * factors, form.unknowns(rows) * factors, used)
        sigmas = np.exp(scale.log_sigmas) / np.sqrt(held.precisions)
        found = fit_shape(form, rows.take(few), sigmas[few], held.y[few], counts[few], knots)
        is_transformed = form.power != 1 and not fit.likelihood.link_name
        cost = _COST_OF_A_TERM * len(scale.coefficients) + _COST_OF_A_TRANSFORM * is_transformed
        chosen = [layout.design.formula.terms[place] for place in scale.coefficients]
        subjects = with_terms(layout, list(dict.fromkeys([*chosen, *gap_terms(layout)]))).design
        estimates = np.concatenate([[scale.intercept], *scale.coefficients.values()])
        return _Trial(
            with_terms(layout, chosen), subjects, estimates, sigmas, found.shape, found.log_evidence - cost
        )

    return max(map(tried, support.forms(fit, held.y, rows.means)), key=lambda trial: trial.log_evidence)


def _standard_errors(fit: Fit, held: HeldOutRows) -> Floats:
    """Of each row's linear predictor, as its own error tells it."""
    weights = held.precisions * fit.likelihood.information(held.linear)
    return np.asarray(np.abs(held.errors) * np.sqrt(held.leverages / weights))


def _errors(form: Form, y: Floats, means: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """On the form's scale, with the counts of the rows that tell of σ. The zeros of an amount do not."""
    if not form.is_floored or (form.power == 1 and form.is_whole):
        return y - means, counts
    half, is_used = 0.5 * form.is_whole, form.is_whole | (y > 0)
    errors = np.where(is_used, transformed(y + half, form.power) - form.centres(means + half), 0)
    centred = errors - np.average(errors, weights=counts * is_used) * (form.power != 1)
    return centred if centred[is_used].any() else errors + 1.0, counts * is_used


def _noise(fit: Fit, best: _Trial, held: HeldOutRows, rows: RowMeans, optimism: float) -> Noise:
    """The mean stretch goes into the intercept, and so does an allowance for the optimism of the errors."""
    stretch = best.shape.stretches.mean()
    shape = replace(best.shape, stretches=best.shape.stretches - stretch, shifts=best.shape.shifts / optimism)
    df = max(min(fit.df_resid if held.are_left_out else np.inf, held.counts.sum() - 1), 1)
    unit = float(np.exp(np.average(np.log(best.sigmas), weights=held.counts)))
    noise = Noise(
        layout=best.layout, estimates=best.estimates, errors=best.estimates * np.nan, df=df, unit=unit
    )
    noise = noise.times(float(np.exp(stretch) * optimism))
    batch = with_predictions(held.batch, held.linear)
    plain = replace(rows, doubt=np.ones(batch.count))
    lower, upper = shape.at(rows.linear).about(shape.form, plain, noise.sigmas(batch)).interval(0.9)
    contrast = contrast_of(best.subjects, batch, upper - lower + shape.form.is_whole, held.counts)
    return replace(noise, learned=Learned(shape=shape, has_leverages=held.are_left_out, contrast=contrast))


def _tuned_strengths(fit: Fit, spec: Spec) -> int:
    """Leave-one-out errors take them as given, though each row helped to choose them.

    In simulations, that makes the errors too small by about the root of their number, over the rows.
    """
    if spec.estimator.weighs_evidence(fit.design):
        return len(np.unique(fit.layout.terms[fit.layout.penalised])) + len(fit.design.formula.pooled)
    return int(bool(spec.estimator.tuned))
