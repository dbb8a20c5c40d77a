"""Chooses and draws the pictures of a report."""

import io
import warnings
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from urllib.parse import quote

import numpy as np

from ordinate.display.plots import descent, estimates, residuals, tuning
from ordinate.display.plots.drawing.canvas import blank, house_style, write
from ordinate.display.plots.drawing.labels import lines_for
from ordinate.display.plots.drawing.scales import ChanceScale, MeanScale, scale_of
from ordinate.display.plots.effects.curves import Effect
from ordinate.display.plots.effects.heat_map import Surface
from ordinate.display.plots.effects.pictures import draw_curve, draw_effect, effect_of
from ordinate.display.plots.event_study import event_study, is_event_study
from ordinate.display.plots.profiles import Profiler
from ordinate.display.plots.quantiles import coefficient_by_quantile
from ordinate.display.report.sentences import effect_sentence
from ordinate.errors import OptionError
from ordinate.evaluation.result import Evaluation
from ordinate.model.diagnosis import Diagnosis
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.model.quantile_models import QuantileModels
from ordinate.prediction.drivers.measurement import Driver, Drivers
from ordinate.text import counted, listed

MOST_EFFECTS = 8
_MOST_PAIRS = 2  # among those
_MOST_LEVELS = 24
_WIDTH, _HEIGHT = 4.6, 3.4  # inches: small enough that the type can be read on a phone
_HOW_TO_READ = (
    "Each picture changes one thing in the real rows, and averages their predictions. "
    "The dots are {dots} of the data, with the part of everything else taken out. "
    "Most sentences leave out a column's rare, extreme values."
)
_CHECKS = {
    residuals.residuals: "A bend in the local mean shows a curve that the model lacks.",
    residuals.qq: "Normal errors follow the line. Ends that leave it show skew or heavy tails.",
    residuals.scale_location: "The local mean is level if the errors have the same spread throughout.",
    residuals.leverage: "The labelled rows move the fit most. Rows far to the right have unusual inputs.",
}
_OF_OWN_SHAPE = {
    residuals.qq: "The rows follow the line if the model gives them the right spread and shape.",
    residuals.scale_location: "The local mean is level if the model's spread follows that of the rows.",
}
_BINNED = "One group in twenty leaves the band by chance. A run of them shows a curve that the model lacks."


@dataclass(frozen=True)
class Picture:
    source: str  # a data address
    title: str
    caption: str
    is_tall: bool


@dataclass(frozen=True)
class Gallery:
    title: str
    lead: str
    pictures: list[Picture]


def picture(
    draw: Callable[..., object], caption: str = "", names: Collection[str] = (), extra: float = 0.0
) -> list[Picture]:
    """Nothing, if the picture does not suit the model. One that lists `names` grows, as by `extra` inches."""
    height = extra + max(_HEIGHT, (0.06 + 0.16 * lines_for(names)) * min(len(names) + 4, 30))
    with house_style(), warnings.catch_warnings():
        # The browser sets the text, in fonts that have what Matplotlib's lack.
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        figure, file = blank((_WIDTH, height)), io.BytesIO()
        ax = figure.add_subplot()
        try:
            draw(ax=ax)
        except OptionError:
            return []
        write(figure, file, "svg", dpi=120)
    svg = " ".join(file.getvalue().decode().split())
    source = "data:image/svg+xml;charset=utf-8," + quote(svg, " /:=+,;()")
    return [Picture(source, ax.get_title("left").replace("\n", ""), caption, height > 1.6 * _HEIGHT)]


def _checks(found: Diagnosis, most: int = len(_CHECKS)) -> list[Picture]:
    captions, scale = dict(_CHECKS), scale_of(found._fit)
    if residuals.has_own_shape(found._fit) or found._fit.noise:
        captions |= _OF_OWN_SHAPE
    if isinstance(scale, MeanScale):
        captions[residuals.residuals] = _BINNED
    if isinstance(scale, ChanceScale):  # a chance settles its own spread and shape
        captions = {draw: caption for draw, caption in captions.items() if draw not in _OF_OWN_SHAPE}
    chosen = list(captions.items())[:most]
    return [each for draw, caption in chosen for each in picture(partial(draw, found), caption)]


def _how_to_read(model: Model) -> str:
    return _HOW_TO_READ.format(
        dots="groups of rows" if isinstance(scale_of(model._fit), MeanScale) else "rows"
    )


def _pairs(model: Model, profiler: Profiler) -> list[str]:
    """The terms of two columns that can change apart, largest first."""
    ranked = model.importance()["term"].to_list() if model._fit.term_sizes else []
    found: dict[frozenset[str], str] = {}
    for term in [*ranked, *profiler.terms]:
        if len(own := profiler.terms.get(term, [])) == 2 and own[1] not in profiler.companions(own[:1]):
            found.setdefault(frozenset(own), term)
        if len(found) == _MOST_PAIRS:
            break
    return list(found.values())


def _effects_of(profiler: Profiler, driver: Driver) -> Iterator[Effect]:
    """After the first come the parts of a date, unless they do little beside the whole of it."""
    for place, column in enumerate(profiler.drawn_along(driver)):
        effect = Effect.of(profiler, column, _MOST_LEVELS)
        height = max((np.ptp(curve.averages.values) for curve in effect.curves), default=0)
        if any(curve.x[1:] for curve in effect.curves) and (
            not place or 2 * height > (driver.importance or 0)
        ):
            yield effect


def _effect(effect: Effect | Surface, prefix: str = "") -> list[Picture]:
    draw, caption = partial(draw_effect, effect), prefix + effect_sentence(effect)
    if isinstance(effect, Effect):
        return picture(draw, caption, effect.levels)
    slanted = max(map(len, effect.across.names), default=0)
    return picture(draw, caption, effect.up.names, extra=0.05 * min(slanted, 30))


def of_drivers(model: Model, found: Diagnosis, drivers: Drivers | None) -> Gallery:
    """The effects of the largest drivers and pairs, each with its sentence."""
    profiler, lead = Profiler(found, drivers), _how_to_read(model)
    pairs = [effect_of(profiler, term, _MOST_LEVELS) for term in _pairs(model, profiler)]
    shown, rest = list[Effect](), list(profiler.drivers)
    while rest and len(shown) + len(pairs) < MOST_EFFECTS:
        shown += _effects_of(profiler, rest.pop(0))
    if any(isinstance(pair, Surface) for pair in pairs):
        lead += " A coloured map changes two things: blue is above the average, and orange below."
    if rest:
        lead += f" {counted(len(rest), 'smaller one is', 'smaller ones are')} not shown."
    formula = model._fit.design.formula
    if formula.absorbed:
        lead += f" Rows are compared within the same {formula.grouping_name}."
    if pooled := [category.name for category in model._fit.random_effects]:
        lead += f" The lines are for the whole population, not for one {listed(pooled, last='or')}."
    pictures = [each for effect in (*shown, *pairs) for each in _effect(effect)]
    return Gallery("How the prediction changes", lead, pictures)


def of_first_drivers(
    models: Models, found: dict[str, Diagnosis], drivers: dict[str, Drivers | None]
) -> Gallery:
    pictures = []
    for label, own in found.items():
        profiler = Profiler(own, drivers[label])
        for term in profiler.strongest[:1]:
            lead = "" if models._key == "response" else f"{models._named(label)}. "
            pictures += _effect(Effect.of(profiler, term, _MOST_LEVELS), lead)
    lead = f"Each model's strongest column is shown. {_how_to_read(next(iter(models.values())))}"
    return Gallery("How the prediction changes", lead, pictures)


def _predictions(evaluation: Evaluation | None, found: Diagnosis | None) -> list[Picture]:
    pictures = []
    if scored := evaluation or found:
        caption = "A perfect prediction lies on the line. The largest misses are labelled."
        pictures += picture(partial(residuals.actual_vs_predicted, scored), caption)
        if pictures and pictures[0].title.startswith(residuals.CALIBRATION):
            caption = "If the chances are right, the groups lie near the line."
            pictures = [replace(pictures[0], caption=caption)]
    if evaluation:
        caption = "More rows will help while the held-out error is still falling."
        pictures += picture(partial(tuning.learning_curve, evaluation), caption)
    return pictures


def of_model(model: Model, found: Diagnosis | None, evaluation: Evaluation | None) -> Iterator[Gallery]:
    fit, profiler, pictures = model._fit, found and Profiler(found), []
    if profiler and len(fit.design.predictors) == 1:
        pictures += picture(partial(draw_curve, profiler, None))
    if is_event_study(fit):
        caption = "Each period is compared with the reference. Before the event, effects should be near zero."
        pictures += picture(partial(event_study, model), caption)
    pictures += _predictions(evaluation, found)
    comparable = fit.moments is not None and len(fit.layout.names) > 2
    units = "In standard deviations of the response, for one of the coefficient's own column."
    if fit.likelihood.link_name:
        units = "For one standard deviation of the coefficient's own column."
    draw = partial(estimates.coefficients, model, standardized=comparable)
    pictures += picture(draw, units if comparable else "", fit.layout.names)
    yield Gallery("The fit in pictures", "", pictures)
    if found:
        yield Gallery("Residuals", "On the training rows.", _checks(found))
    path = picture(partial(tuning.penalty_path, model))
    yield Gallery("Penalty", "", [*path, *picture(partial(tuning.validation_curve, model))])
    if fit.solution.trace:
        caption = "Each contour is a level of the loss, with any other coefficients at their best."
        contours = picture(partial(descent.loss_contours, model), caption)
        yield Gallery("Descent", "", [*picture(partial(descent.loss, model)), *contours])


def of_models(
    models: Models, found: dict[str, Diagnosis], evaluation: Evaluation | None
) -> Iterator[Gallery]:
    yield Gallery("The fit in pictures", "", _predictions(evaluation, None))
    terms = models.coefficients["term"].unique(maintain_order=True).to_list()
    pictures = []
    for term in terms[:MOST_EFFECTS]:
        if isinstance(models, QuantileModels):
            pictures += picture(partial(coefficient_by_quantile, models, term=term))
        else:
            pictures += picture(
                partial(estimates.coefficient_by_group, models, term=term), names=list(models)
            )
    lead = f"The first {MOST_EFFECTS} of {len(terms):,}." if len(terms) > MOST_EFFECTS else ""
    yield Gallery("Coefficients compared", lead, pictures)
    for label, own in found.items():
        yield Gallery(f"Residuals: {label}", "", _checks(own, most=2))
