"""The plan of a target's fit: an overview → a trial of each form of P(Y|X) → the best, on all the rows."""

from collections.abc import Sequence
from dataclasses import replace

from ordinate.errors import DataError
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.notes import Note
from ordinate.scan.plans import Plan, together
from ordinate.text import counted, listed, number, quoted
from ordinate.training.context import Context
from ordinate.training.preparation import Recipe
from ordinate.training.request.spec import Spec
from ordinate.training.target.overview import Overview, leakage_notes, overviewed
from ordinate.training.target.trial import FEW_ROWS, FitRecipe, Trial, if_sound, trials_of

_LEAST_ROWS = 20
_NEAR_TIE, _NEAR_TIE_IF_SKEWED = 0.99, 1.03  # factors on the RMSE of the plain form
_CELLS_FOR_GAMMA = 50_000  # with more, its trial is slow, and it hardly ever beats Poisson's RMSE


def fit_target(recipe: Recipe, spec: Spec, context: Context, fit: FitRecipe) -> Plan[Model | Models]:
    """Only the context's rows are fitted and scored. But a fold tries the forms that the whole would.

    A family that turns out to have no finite fit gives way to the next best form, with that one's error.
    """
    design = recipe.design
    assert design.target is not None
    name = quoted(design.target)
    columns = [c for c in design.predictors if design.kinds[c] != "date" and c != recipe.time]
    columns = [] if context.is_part else columns
    samples = dict.fromkeys([recipe.sample, context.sample])
    overviews = yield from together(
        [overviewed(design, sample, columns, recipe.time, spec.seed) for sample in samples]
    )
    overview, own = overviews[0], overviews[-1]
    if overview is None or own is None:  # the main pass will say why no row is left
        return (yield from fit(recipe, spec, context))
    if overview.low == overview.high and not context.is_part:
        raise DataError(
            f"The target {name} is {overview.low:g} in every row used, so there is nothing to predict. "
            "Choose a column that varies."
        )
    drawn = own.sample.frame.unique(maintain_order=True) if context.sample.duplicates else own.sample.frame
    context = context.noting(*leakage_notes(design, columns, drawn))
    forms = [spec] if context.wide else _forms(spec, overview, len(design.formula.terms))
    if context.scanner and forms != [spec]:
        context.scanner.table.expect_many_passes()
    while True:
        trials = []
        if overview.count >= _LEAST_ROWS and (forms[1:] or not context.is_part):  # nobody reads a fold's
            trials = yield from trials_of(recipe, forms, context, own, fit)
        best = _best(trials, spec, own)
        form = best.spec if best else forms[0]
        told = _with_error(context, best, overview.count, recipe.time)
        plan = fit(recipe, form, told.noting(*_choice_notes(name, spec, form, trials, overview)))
        if form is spec:
            return (yield from plan)
        if (fitted := (yield from if_sound(plan))) is not None:
            return fitted
        forms = [other for other in forms if other is not form] or [spec]
        context = context.noting(
            f"The {_title(form)} was set aside, since it has no finite fit of every row."
        )


def _forms(spec: Spec, overview: Overview, terms: int) -> list[Spec]:
    """Those that the target's values allow. The first serves where no rows can be held out."""
    families = {each.estimator.likelihood.kind: each for each in spec.families}
    if overview.is_yes_or_no:
        return [families.get("Binomial", spec)]
    is_small = overview.rows * terms <= _CELLS_FOR_GAMMA
    is_allowed = {"Poisson": overview.low >= 0, "Gamma": overview.low > 0 and is_small}
    return [spec, *(each for kind, each in families.items() if is_allowed.get(kind))]


def _best(trials: Sequence[Trial], plain: Spec, overview: Overview) -> Trial | None:
    """A near tie goes to the plain form, whose effects simply add.

    But a few rows rule the RMSE of a very skewed amount, and would rule that form's effects too.
    With few rows to judge by, a family must also win by more than chance. Gamma must always beat Poisson so,
    since it heeds the largest rows least, and may miss them by far more than one trial shows.
    """
    factor = _NEAR_TIE_IF_SKEWED if overview.is_skewed else _NEAR_TIE
    is_small = overview.count < (FEW_ROWS if overview.is_skewed else 4 * FEW_ROWS)
    kept: list[Trial] = []
    for trial in trials:  # the plain form, Poisson, gamma
        if all(trial.clearly_beats(rival) for rival in kept if is_small or rival.spec is not plain):
            kept.append(trial)
    return min(kept, key=lambda t: t.held_out.rmse * (factor if t.spec is plain else 1), default=None)


def _with_error(context: Context, best: Trial | None, count: float, time: str | None) -> Context:
    if best is None:
        return context.noting(
            f"With {counted(round(count), 'row')}, too few could be held out to measure the error "
            "or to compare forms. Expect new rows to be missed by more than these."
        )
    if time and not best.held_out.latest:
        context = context.noting(
            f"The earlier rows by {time} could not be fitted by themselves, so rows were held out at random. "
            "Expect later rows to be missed by more."
        )
    if best.held_out.verdict.is_no_better:
        no_gain = "On held-out rows, the model does no better than guessing the average."
        context = context.noting(Note("no gain", no_gain))
    return replace(context, held_out=best.held_out)


def _title(form: Spec) -> str:
    return form.estimator.likelihood.method or "Gaussian form"


def _choice_notes(
    name: str, spec: Spec, form: Spec, trials: Sequence[Trial], overview: Overview
) -> list[str]:
    if overview.is_yes_or_no and form is not spec:
        return [f"{name} is a yes or no, so the fit is a {_title(form)}, and predictions are probabilities."]
    if spec.families and overview.low < 0:
        return [f"No log link was tried, since {name} has values as low as {number(overview.low)}."]
    if len(trials) < 2:
        return []
    errors = listed(f"{number(each.held_out.rmse)} for the {_title(each.spec)}" for each in trials)
    effects = "add" if form is spec else "multiply"
    note = f"Held-out rows chose the {_title(form)}, in which effects {effects}. The RMSE was {errors}."
    is_lowest = min(trials, key=lambda each: each.held_out.rmse).spec is form
    return [note if is_lowest else f"{note} No other form was clearly better."]
