"""The passes that come before the moments, and that run only when the formula needs them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ordinate import limits
from ordinate.design.bases.bumps import Joint
from ordinate.design.bases.hats import knots_for
from ordinate.design.bases.smooth import HatSmooth
from ordinate.design.design import MISSING_LEVEL, Design
from ordinate.design.functions.kinds import Learner
from ordinate.design.learned_state import Profile, ready_calls, summarise, with_fills
from ordinate.design.quantiles import Quantiles
from ordinate.design.rows.sample import Sample, SampleRows
from ordinate.errors import DataError
from ordinate.estimators.base import Estimator
from ordinate.estimators.priors.estimator import PriorForEachTerm
from ordinate.formula.nodes import Name, Node
from ordinate.formula.terms import has
from ordinate.model.text.spelling import printed_term
from ordinate.moments.moments import TooWide
from ordinate.scan.plans import Plan, together
from ordinate.tables.batch import Batch
from ordinate.text import counted, listed, number, quoted
from ordinate.training.auto.interaction_search import LEAST_ROWS, with_interactions
from ordinate.training.auto.joint_search import with_bumps
from ordinate.training.auto.survey import Survey, drawn_rows
from ordinate.training.auto.terms import bounded_columns, with_auto_terms
from ordinate.training.auto.widths import Widths, with_largest_pooled, within_limit
from ordinate.training.request.events import text_responses, with_events
from ordinate.training.request.spec import Spec
from ordinate.training.trend.learning import trend_notes, with_trends
from ordinate.training.trend.time_column import time_column


@dataclass(frozen=True, eq=False)
class Recipe:
    """The choices that rules make: the columns that are left out, smoothed or pooled, and the calendar terms.

    The rows of the model that is returned settle them. Trials and folds follow the same recipe, so that their
    error is that model's. What is estimated or tuned, they learn again from their own rows.
    """

    design: Design
    sample: Sample  # the rows that settled it
    surveys: Mapping[Sample, Survey | None] = field(default_factory=dict)  # of those rows, and of known parts
    notes: tuple[str, ...] = ()
    seeks_pairs: bool = False
    time: str | None = None  # the column that says when each row happened


def learns(design: Design, spec: Spec) -> bool:
    has_state = bool(design.learned_calls or (design.noise and design.noise.learned_calls))
    return spec.impute or spec.auto or has_state or bool(text_responses(design))


def recipe_for(design: Design, spec: Spec, sample: Sample, parts: Sequence[Sample] = ()) -> Plan[Recipe]:
    """The `parts` that will be fitted too are surveyed in the same pass, which saves them one."""
    design = yield from with_events(design, sample)
    if not (spec.impute or spec.auto):
        return Recipe(design, sample)
    formula = design.formula.with_pooled_terms() if spec.auto else design.formula
    design = replace(design, formula=formula, fills={} if spec.impute else None)
    samples = [sample, *parts]
    surveys = dict(zip(samples, (yield from together([_surveyed(design, spec, each) for each in samples]))))
    if (survey := surveys[sample]) is None:
        return Recipe(design, sample)
    profiles, written = survey.profiles, design.formula.pooled_terms
    if not spec.auto:
        return Recipe(design, sample, surveys)
    time = spec.dated_by if spec.dated_by in design.predictors else time_column(design, survey)
    if time:  # however it counts the rows, it is no identifier
        design = replace(design, formula=replace(design.formula, from_dot=design.formula.from_dot - {time}))
    estimator, has_room = spec.estimator, len(design.formula.terms) <= limits.AUTO_TERMS
    design, notes = with_auto_terms(design, survey, bounded_columns(design, estimator.bounds), spec.monotone)
    pools = not estimator.bounds and all("pooled" in step.takes for step in estimator.steps)
    before, design = design.formula.grouping_name, with_largest_pooled(design, profiles, auto=pools)
    if design.formula.grouping_name not in (before, *written):
        notes.append(f"--auto took the many levels of {design.formula.grouping_name} as random effects.")
    design, left_out = within_limit(design, profiles) if pools else (design, [])
    seeks_pairs = has_room and Widths.of(design, profiles, spec.by).rows >= LEAST_ROWS
    return Recipe(
        design, sample, surveys, (*notes, *left_out), seeks_pairs, time if time in design.predictors else None
    )


def prepared(recipe: Recipe, spec: Spec, sample: Sample) -> Plan[tuple[Design, list[str]]]:
    """The recipe's design with its fills, scales, knots and pairs, all from the sample's rows, and notes."""
    design, survey, notes = recipe.design, recipe.surveys.get(sample), list(recipe.notes)
    if recipe.surveys and sample not in recipe.surveys and (spec.impute or spec.auto):
        survey = yield from _surveyed(design, spec, sample)
    if survey and spec.impute:
        design = with_fills(design, survey.profiles)
        notes += _imputation_notes(design, survey.profiles)
    if design.noise:
        needed = [c for c in (*design.outcomes, *design.predictors) if c not in design.imputed]
        design = replace(design, noise=(yield from _learned(design.noise, sample.requiring(needed)))[0])
    if survey and spec.auto:
        design, found = yield from _searched(design, survey, recipe, spec, sample)
        notes += found
    else:
        design = (yield from _learned(design, sample))[0]
    if not design.joints:
        return design, notes
    drawn = (
        survey.drawn if survey and survey.drawn else (yield partial(drawn_rows, design, sample, spec.seed))
    )
    if drawn is None:  # the main pass will say why no row is left
        return design, notes
    rows, written = _rows_of(design, drawn.batch(), sample), [call.key for call in recipe.design.joints]
    return with_bumps(design, rows, spec.by, spec.estimator.likelihood, written), notes


def _searched(
    design: Design, survey: Survey, recipe: Recipe, spec: Spec, sample: Sample
) -> Plan[tuple[Design, list[str]]]:
    widths = Widths.of(design, survey.profiles, spec.by)
    seeks_pairs = recipe.seeks_pairs and len(design.formula.terms) > 1 and spec.order > 1
    if duplicates := sample.duplicates:
        widths = replace(widths, rows=widths.rows / duplicates.typical)
        seeks_pairs &= len(duplicates.keys) >= LEAST_ROWS
    design, values = yield from _learned(design, sample, widths)
    design = _with_trends(design, recipe.time, survey, spec, sample) if recipe.time else design
    design, notes = (
        _with_interactions(design, survey, widths, values, spec, sample) if seeks_pairs else (design, [])
    )
    return design, [*notes, *trend_notes(design)]


def _with_trends(design: Design, time: str, survey: Survey, spec: Spec, sample: Sample) -> Design:
    curve = design.plain_curves.get(time)
    if curve is None or len(design.state_of(curve)) < 3:
        return design
    base = replace(design.formula, terms=tuple(t for t in design.formula.terms if not has(t, Joint)))
    try:
        rows = _rows_of(replace(design, formula=base), survey.rows, sample)
        found = with_trends(rows.design, time, rows, spec.by, spec.estimator.likelihood)
    except (DataError, TooWide):  # the main pass will meet it too, and can name the row or the term
        return design
    return replace(design, trends=found.trends)


def _rows_of(design: Design, drawn: Batch, sample: Sample) -> SampleRows:
    rows = Sample().rows(design, drawn)
    if (weights := rows.sampling) is not None:
        weighting = design.weighting.measured(len(weights), float(weights.sum()), float(weights @ weights))
        rows = Sample().rows(replace(design, weighting=weighting), drawn)
    return rows.without(sample.duplicates) if sample.duplicates else rows


def _surveyed(design: Design, spec: Spec, sample: Sample) -> Plan[Survey | None]:
    columns = list(dict.fromkeys([*design.predictors, *design.formula.pooled_terms]))
    columns = [*columns, *design.noise_columns] if spec.impute else columns
    columns = [*columns, spec.by] if spec.by and spec.auto else columns
    survey: Survey | None = yield partial(Survey.of, design, sample, columns, spec)
    return survey


def _learned(
    design: Design, sample: Sample, widths: Widths | None = None
) -> Plan[tuple[Design, dict[Node, Quantiles]]]:
    """The design with the state of each function, in one pass for each depth of nesting.

    Under `--auto`, `widths` sets the number of hats, and the quantiles of each argument with hats come back.
    """
    values = {}
    while calls := ready_calls(design):
        summaries = yield partial(_summaries, design, sample, calls)
        if summaries is None:  # the main pass will say why no row is left
            break
        state = dict(design.state)
        for name, call in calls.items():
            if widths and isinstance(call, HatSmooth):
                state[name] = knots_for(summaries[name], widths.knots(call), call.period)
                values[call.argument] = summaries[name]
            else:
                state[name] = call.learn(summaries[name])
        design = replace(design, state=state)
    return design, values


def _with_interactions(
    design: Design, survey: Survey, widths: Widths, values: dict[Node, Quantiles], spec: Spec, sample: Sample
) -> tuple[Design, list[str]]:
    profiles, estimator, formula = survey.profiles, spec.estimator, design.formula
    numbers = (c for c in design.predictors if design.kinds[c] != "text" and profiles[c].values.n)
    values = {Name(column): profiles[column].values for column in numbers} | values
    written = tuple(term for term in formula.terms if not has(term, Joint))
    order = min(spec.order, 2) if design.joints else spec.order
    base = replace(design, formula=replace(formula, terms=written))
    apart = bounded_columns(design, estimator.bounds)
    notes = []
    if order > 2 and len(written) > 2 and not _takes_bumps(estimator, design):
        order = 2
        notes = ["--auto tries no term of three or more columns with a penalty, bounds or a descent."]
    try:
        rows = _rows_of(base, survey.rows, sample)
        found = with_interactions(
            base, rows, widths, values, spec.by, estimator.likelihood, apart, spec.monotone, order
        )
    except (DataError, TooWide):  # the main pass will meet it too, and can name the row or the term
        return design, []
    added = found.formula.terms[len(written) :]
    if labels := [printed_term(found, term) for term in added if not has(term, Joint)]:
        notes.insert(0, f"--auto found {counted(len(labels), 'pair')}: {listed(labels, 40)}.")
    return replace(found, formula=replace(formula, terms=(*formula.terms, *added))), notes


def _takes_bumps(estimator: Estimator, design: Design) -> bool:
    """They need a prior of their own."""
    has_descent = any(isinstance(step, PriorForEachTerm) and step.guides_descent for step in estimator.steps)
    return estimator.weighs_evidence(design) and not (estimator.penalty or estimator.bounds or has_descent)


def _summaries(
    design: Design, sample: Sample, calls: dict[str, Learner], batch: Batch
) -> dict[str, Any] | None:
    rows = sample.rows(design, batch)
    if not rows:
        return None
    assert isinstance(rows.batch, Batch)
    return {name: summarise(call, design, rows.batch, rows.repeats) for name, call in calls.items()}


def _imputation_notes(design: Design, profiles: dict[str, Profile]) -> list[str]:
    fills = {**((design.noise and design.noise.fills) or {}), **(design.fills or {})}
    gaps = {column: count for column in design.imputed if (count := profiles[column].missing)}
    numbers = [f"{c} ({count:,} with {number(fills[c], 6)})" for c, count in gaps.items() if c in fills]
    levels = [f"{c} ({count:,})" for c, count in gaps.items() if c not in fills]
    notes = []
    if numbers:
        how = "filled with the median, and flagged by a missing() term"
        notes.append(f"Missing numbers were {how}: {listed(numbers, 12)}.")
    if levels:
        notes.append(f"Missing categories became the level {quoted(MISSING_LEVEL)}: {listed(levels, 12)}.")
    return notes
