"""Carries learned noise through an update or a merge, where the old rows' errors are no longer at hand."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ordinate.fitted.fit import Fit
from ordinate.fitted.predictive.noise import Noise, with_predictions
from ordinate.fitted.predictive.shape import Form
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.scan.lottery import Stream, row_uniforms
from ordinate.scan.plans import Plan, together
from ordinate.training.held_out import HeldOutRows, left_out_rows
from ordinate.training.noise.learning import draw_for, learned_noise, means_of
from ordinate.training.noise.support import Support, support_of
from ordinate.training.results import members

_SHARE_TO_LEARN_ANEW, _ROWS_TO_LEARN_ANEW = 0.75, 500  # or as many rows as it was first learned from
_LARGEST_SCORE = 6.0

_ANEW = "Fit all the rows together to learn it anew."
_RELEARNED = "The noise was learned anew from the latest rows, which outweigh the earlier ones."
_RESCALED = f"The noise keeps its learned terms and shape, and its size follows the new rows too. {_ANEW}"
_MERGED = (
    f"The noise is that of the part with the most rows, widened for any larger errors of the rest. {_ANEW}"
)
_DROPPED = f"The noise that was learned does not suit these rows, so it was dropped. {_ANEW}"


def has_learned_noise(result: Model | Models) -> bool:
    return any(_is_learned(member._fit) for member in members(result))


def after_update(updated: Model | Models, earlier: Model | Models, forget: float) -> Plan[Model | Models]:
    """Takes one more pass over the new rows."""
    plans = [_updated(model, _parts(label, [earlier]), forget) for label, model in _by_label(updated).items()]
    return _holding(updated, (yield from together(plans)))


def after_merge(merged: Model | Models, parts: Sequence[Model | Models], forget: float) -> Model | Models:
    """The parts come with the oldest first."""
    if not any(map(has_learned_noise, parts)):
        return merged
    return _holding(
        merged, [_merged(model, _parts(label, parts), forget) for label, model in _by_label(merged).items()]
    )


def _updated(model: Model, earlier: Sequence[Fit], forget: float) -> Plan[Model]:
    fit, sample = model._fit, model._record.sample
    draw = draw_for(fit, 0, np.nan)
    plans: list[Plan[Any]] = [left_out_rows(fit, sample, draw), support_of(fit, sample)]
    held, support = yield from together(plans)
    old = earlier[0].noise if earlier else None
    share = 1 - forget * sum(each.training.remembered for each in earlier) / fit.training.remembered
    if old and support:
        support += Support(_form(old).is_floored, _form(old).is_whole)
    needed = min(old.df, _ROWS_TO_LEARN_ANEW) if old else 0
    is_anew = held and share >= _SHARE_TO_LEARN_ANEW and held.counts.sum() >= needed
    if is_anew and (found := learned_noise(fit, held, support)):
        return _with_noise(model, found[0], _RELEARNED)
    if not old:
        return model
    if support and not (old := _within(old, support)):
        return _with_noise(model, None, _DROPPED)
    ratio = _mean_square_score(fit, old, held) if held else 1.0
    return _with_noise(model, old.times(float(np.sqrt(1 - share + share * ratio))), _RESCALED)


def _mean_square_score(fit: Fit, noise: Noise, held: HeldOutRows) -> float:
    """Of the rows' normal scores, which is one if the noise suits them, whatever its shape.

    A value that has mass takes a random place within it, as in Dunn and Smyth's quantile residuals.
    """
    from scipy.special import ndtri

    assert noise.learned is not None
    shape, sigmas = noise.learned.shape, noise.sigmas(with_predictions(held.batch, held.linear))
    found = shape.at(held.linear).about(shape.form, means_of(fit, held), sigmas / np.sqrt(held.precisions))
    below, up_to = found.cdf(np.nextafter(held.y, -np.inf)), found.cdf(held.y)
    places = row_uniforms(round(fit.n) + np.arange(len(below)), Stream.CALIBRATION_FOLDS.seeded())
    scores = ndtri(below + places * (up_to - below)).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
    return float(np.average(scores**2, weights=held.counts))


def _merged(model: Model, parts: Sequence[Fit], forget: float) -> Model:
    """It is never narrowed, since the other parts' errors may be smaller for reasons that it knows."""
    if not (learned := [part for part in parts if _is_learned(part)]):
        return model
    sizes = [part.training.remembered * forget**age for age, part in enumerate(reversed(learned))]
    largest = learned[-1 - int(np.argmax(sizes))]
    noise, forms = largest.noise, [_form(part.noise) for part in learned if part.noise]
    assert noise is not None
    lowest = model._fit.training.ranges.get(model._fit.design.target or "", (0.0, 0.0))[0]
    is_floored = lowest >= 0 and all(form.is_floored for form in forms)
    if not (noise := _within(noise, Support(is_floored, all(form.is_whole for form in forms)))):
        return _with_noise(model, None, _DROPPED)
    ratio = float(np.fmax(model._fit.sigma / largest.sigma, 1)) if largest.sigma else 1.0
    factor = _form(noise).widened(np.array(noise.unit), ratio**2) / noise.unit
    return _with_noise(model, noise.times(float(factor)), _MERGED)


def _within(noise: Noise, support: Support) -> Noise | None:
    """Without a floor or a rounding that the response has since broken. A root or a log needs its floor."""
    assert noise.learned is not None
    shape, form = noise.learned.shape, _form(noise)
    if form.is_floored and not support.is_never_negative:
        if form.power != 1:
            return None
        shape, form = replace(shape, zeros=None), replace(form, is_floored=False)
    shape = replace(shape, form=replace(form, is_whole=form.is_whole and support.is_whole))
    return replace(noise, learned=replace(noise.learned, shape=shape))


def _with_noise(model: Model, noise: Noise | None, note: str) -> Model:
    fit = model._fit
    if noise and noise.learned:
        learned = replace(noise.learned, has_leverages=noise.learned.has_leverages and fit.has_leverages)
        noise = replace(noise, learned=learned, df=min(noise.df, max(fit.training.remembered - 1, 1)))
        note += " Prediction intervals need no standard errors, so they remain." * fit.offers.lost_errors
    return Model(replace(fit, noise=noise), replace(model._record, notes=(*model._record.notes, note)))


def _is_learned(fit: Fit) -> bool:
    return bool(fit.noise and fit.noise.learned)


def _form(noise: Noise) -> Form:
    assert noise.learned is not None
    return noise.learned.shape.form


def _by_label(result: Model | Models) -> dict[str, Model]:
    return dict(result) if isinstance(result, Models) else {"": result}


def _parts(label: str, results: Sequence[Model | Models]) -> list[Fit]:
    return [own[label]._fit for own in map(_by_label, results) if label in own]


def _holding(result: Model | Models, models: Sequence[Model]) -> Model | Models:
    if isinstance(result, Model):
        return models[0]
    return Models._of(dict(zip(result, models)), result.by, result._notes)
