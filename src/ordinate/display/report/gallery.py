"""Chooses and draws the pictures of a report."""

import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from urllib.parse import quote

from ordinate.display.plots import descent, effects, estimates, residuals, tuning
from ordinate.display.plots.canvas import blank, house_style, write
from ordinate.display.plots.event_study import event_study, is_event_study
from ordinate.display.plots.profiles import Profiler
from ordinate.display.plots.scales import Chances, Means, scale_of
from ordinate.display.report.sentences import effect_sentence
from ordinate.errors import OptionError
from ordinate.evaluation.result import Evaluation
from ordinate.model.diagnosis import Diagnosis
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.text import counted

MOST_EFFECTS = 8
_LEAST_INTERACTIONS = 2  # are shown even if they rank lower
_WIDTH, _HEIGHT = 4.6, 3.4  # inches: small enough that the type can be read on a phone
_HOW_TO_READ = (
    "Each picture shows the prediction as one thing varies and the rest stay at typical values. "
    "The dots are {dots} of the data, adjusted to those typical values. "
    "The sentences leave out a column's rare, extreme values."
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


def _picture(draw: Callable[..., object], caption: str = "", names: int = 0) -> list[Picture]:
    """Nothing, if the picture does not suit the model. One that lists `names` grows to hold them."""
    with house_style(), warnings.catch_warnings():
        # The browser sets the text, in fonts that have what Matplotlib's lack.
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        figure, file = blank((_WIDTH, max(_HEIGHT, 0.22 * min(names + 2, 32)))), io.BytesIO()
        ax = figure.add_subplot()
        try:
            draw(ax=ax)
        except OptionError:
            return []
        write(figure, file, "svg", dpi=120)
    svg = " ".join(file.getvalue().decode().split())
    source = "data:image/svg+xml;charset=utf-8," + quote(svg, " /:=+,;()")
    return [Picture(source, ax.get_title("left"), caption, names > 20)]


def _checks(found: Diagnosis, most: int = len(_CHECKS)) -> list[Picture]:
    captions, scale = dict(_CHECKS), scale_of(found._fit)
    if residuals.has_own_shape(found._fit) or found._fit.noise:
        captions |= _OF_OWN_SHAPE
    if isinstance(scale, Means):
        captions[residuals.residuals] = _BINNED
    if isinstance(scale, Chances):  # a chance settles its own spread and shape
        captions = {draw: caption for draw, caption in captions.items() if draw not in _OF_OWN_SHAPE}
    chosen = list(captions.items())[:most]
    return [picture for draw, caption in chosen for picture in _picture(partial(draw, found), caption)]


def _how_to_read(model: Model) -> str:
    return _HOW_TO_READ.format(dots="groups of rows" if isinstance(scale_of(model._fit), Means) else "rows")


def _ranked_terms(model: Model, profiler: Profiler) -> list[str]:
    """The columns and the interactions of two, in the order of the ranking if the model has one."""
    ranked = model.importance()["term"].to_list() if model._fit.term_sizes else []
    crossed = [term for term, own in profiler.terms.items() if len(own) == 2]
    terms: dict[frozenset[str], str] = {}
    for term in [*ranked, *(() if ranked else profiler.strongest), *crossed, *profiler.terms]:
        if 1 <= len(own := profiler.terms.get(term, [])) <= 2:
            terms.setdefault(frozenset(own), own[0] if len(own) == 1 else term)
    return list(terms.values())


def _effect(profiler: Profiler, term: str, prefix: str = "") -> list[Picture]:
    columns = profiler.columns_of(term)
    listed = filter(profiler.is_category, columns if effects.is_heat_map(profiler, term) else columns[:1])
    names = max(map(profiler.count_levels, listed), default=0)
    caption = prefix + effect_sentence(profiler, term)
    return _picture(partial(effects.draw_effect, profiler, term), caption, names)


def of_drivers(model: Model, found: Diagnosis) -> Gallery:
    """The effects of the most important terms, each with its sentence."""
    profiler, lead = Profiler(found), _how_to_read(model)
    terms = _ranked_terms(model, profiler)
    interactions = [term for term in terms if term in profiler.interactions]
    shown = list(dict.fromkeys([*terms[:MOST_EFFECTS], *interactions[:_LEAST_INTERACTIONS]]))
    if any(effects.is_heat_map(profiler, term) for term in shown):
        lead += " A coloured map shows what two things do together: blue raises, and orange lowers."
    if len(terms) > len(shown):
        lead += f" {counted(len(terms) - len(shown), 'other is', 'others are')} not shown."
    formula = model._fit.design.formula
    if formula.absorbed:
        name = formula.grouping_name
        lead += f" Rows are compared within the same {name}, which has no picture of its own."
    pictures = [picture for term in shown for picture in _effect(profiler, term)]
    return Gallery("How the prediction changes", lead, pictures)


def of_first_drivers(models: Models, found: dict[str, Diagnosis]) -> Gallery:
    pictures = []
    for label, own in found.items():
        profiler = Profiler(own)
        for term in _ranked_terms(models[label], profiler)[:1]:
            pictures += _effect(profiler, term, f"{models.by} = {label}. " if models.by else "")
    lead = f"Each model's strongest column is shown. {_how_to_read(next(iter(models.values())))}"
    return Gallery("How the prediction changes", lead, pictures)


def _predictions(evaluation: Evaluation | None, found: Diagnosis | None) -> list[Picture]:
    pictures = []
    if scored := evaluation or found:
        caption = "A perfect prediction lies on the line. The largest misses are labelled."
        pictures += _picture(partial(residuals.actual_vs_predicted, scored), caption)
        if pictures and pictures[0].title.startswith(residuals.CALIBRATION):
            caption = "If the chances are right, the groups lie near the line."
            pictures = [replace(pictures[0], caption=caption)]
    if evaluation:
        caption = "More rows will help while the held-out error is still falling."
        pictures += _picture(partial(tuning.learning_curve, evaluation), caption)
    return pictures


def of_model(model: Model, found: Diagnosis | None, evaluation: Evaluation | None) -> Iterator[Gallery]:
    fit, profiler, pictures = model._fit, found and Profiler(found), []
    if profiler and len(fit.design.predictors) == 1:
        pictures += _picture(partial(effects.draw_curve, profiler, None))
    if is_event_study(fit):
        caption = "Each period is compared with the reference. Before the event, effects should be near zero."
        pictures += _picture(partial(event_study, model), caption)
    pictures += _predictions(evaluation, found)
    comparable = fit.moments is not None and len(fit.layout.names) > 2
    units = "In standard deviations of the response, for one of the coefficient's own column."
    if fit.likelihood.link_name:
        units = "For one standard deviation of the coefficient's own column."
    draw = partial(estimates.coefficients, model, standardized=comparable)
    pictures += _picture(draw, units if comparable else "", len(fit.layout.names))
    yield Gallery("The fit in pictures", "", pictures)
    if found:
        yield Gallery("Residuals", "On the training rows.", _checks(found))
    path = _picture(partial(tuning.penalty_path, model))
    yield Gallery("Penalty", "", [*path, *_picture(partial(tuning.validation_curve, model))])
    if fit.solution.trace:
        caption = "Each contour is a level of the loss, with any other coefficients at their best."
        contours = _picture(partial(descent.loss_contours, model), caption)
        yield Gallery("Descent", "", [*_picture(partial(descent.loss, model)), *contours])


def of_models(
    models: Models, found: dict[str, Diagnosis], evaluation: Evaluation | None
) -> Iterator[Gallery]:
    yield Gallery("The fit in pictures", "", _predictions(evaluation, None))
    terms = models.coefficients["term"].unique(maintain_order=True).to_list()
    pictures = []
    for term in terms[:MOST_EFFECTS]:
        pictures += _picture(partial(estimates.coefficient_by_group, models, term=term), names=len(models))
    lead = f"The first {MOST_EFFECTS} of {len(terms):,}." if len(terms) > MOST_EFFECTS else ""
    yield Gallery("Coefficients compared", lead, pictures)
    for label, own in found.items():
        yield Gallery(f"Residuals: {label}", "", _checks(own, most=2))
