"""The plan of one fit: prepare → gather → solve → errors → model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from ordinate import limits
from ordinate.answers.explanation import with_measured_importance
from ordinate.answers.hypotheses.smooth_tests import with_smooth_tests
from ordinate.design.design import Design
from ordinate.design.layout import Layout, levels_in, plain_layout
from ordinate.design.text_checks import check_levels
from ordinate.errors import ConvergenceError, DataError
from ordinate.estimators.base import Estimate, Task
from ordinate.estimators.reweighted.separation import Separation
from ordinate.fitted.fit import Fit, TrainingRows
from ordinate.fitted.memory import counted_for_spreads, with_noise_of
from ordinate.fitted.predictive.odd_rows import OddRows, flags_odd_rows
from ordinate.fitted.term_sizes import TermSizes
from ordinate.model.frames import trace_table
from ordinate.model.model import Model
from ordinate.model.record import Record
from ordinate.prediction.drivers.measurement import drawn_rows, drivers_among
from ordinate.scan.plans import Plan, add, together
from ordinate.solvers.absorbed import with_outcome_of_sweep
from ordinate.solvers.exact import Factored
from ordinate.solvers.problem import Problem
from ordinate.text import listed
from ordinate.training.calibration import calibration
from ordinate.training.context import Context
from ordinate.training.duplicates.effective_size import with_copies_as_one
from ordinate.training.gathering.main_pass import Gathered, MainPass
from ordinate.training.gathering.weight_scale import with_mean_weight_one
from ordinate.training.noise.learning import NOT_LEARNED, with_learned_noise
from ordinate.training.notes.fit_notes import dropped_notes, fit_notes, no_rows
from ordinate.training.notes.readings import cluster_notes, reading_notes
from ordinate.training.request.name_checks import absence_notes, check_names
from ordinate.training.request.spec import Spec
from ordinate.training.target.balance import balanced
from ordinate.training.trend.learning import wander_of


def fit_prepared(design: Design, spec: Spec, context: Context) -> Plan[list[Model]]:
    """One model for each response, from a design that has learned its knots, scales and fills."""
    main_pass = MainPass.of(design, spec, context)
    folds = spec.estimator.folds(spec.seed, context.sample.duplicates)
    if folds is None or context.wide:
        return (yield from fit_gathered((yield from main_pass.everything()), spec, context))
    parts = yield from main_pass.by_part(folds, len(folds.pattern))
    return (yield from fit_gathered(reduce(add, parts), spec, context, parts))


def fit_gathered(
    gathered: Gathered,
    spec: Spec,
    context: Context,
    folds: Sequence[Gathered] = (),
    again: Callable[[Context], Plan[list[Model]]] | None = None,
) -> Plan[list[Model]]:
    """From the sums of the training rows to one model for each response. Separated rows start it `again`."""
    try:
        return (yield from _solved(gathered, spec, context, folds))
    except Separation as raised:
        separation = raised
    if gathered.design.formula.responses[1:]:
        raise DataError(
            f"Some rows are predicted exactly by {listed(separation.causes)}, and must be left out for "
            "one response alone. Fit each response by itself."
        )
    restart = again or partial(fit_prepared, gathered.design, spec)
    (model,) = yield from restart(context.within(context.sample.among(separation, [0])))
    record = replace(model._record, notes=(*model._record.notes, separation.note(model._fit)))
    return [Model(separation.recorded_in(model._fit, is_update=again is not None), record)]


def _solved(gathered: Gathered, spec: Spec, context: Context, folds: Sequence[Gathered]) -> Plan[list[Model]]:
    gathered, folds = with_mean_weight_one(gathered, folds)
    design, summary = gathered.design, gathered.moments or gathered.columns
    if summary is None or gathered.extent is None:
        raise no_rows(design, gathered.dropped, context)
    levels, all_levels = levels_in(design, summary.keys), spec.estimator.all_levels
    layout = Layout(design, levels, all_levels) if levels else plain_layout(design, all_levels)
    layout = layout.without_instruments()
    check_levels(levels, context.inferred_categories & set(levels), gathered.n, context.source)
    context = context.noting(*reading_notes(gathered, levels, context))
    if context.is_part:
        context = context.noting(*absence_notes(layout, spec.estimator.bounds))
    else:
        check_names(layout, spec.estimator.bounds)
    if gathered.surplus and context.discounts_copies and spec.estimator.weighs_evidence(design):
        gathered, context = with_copies_as_one(gathered, context)
    if gathered.moments:
        layout.check_width(limits.MOMENT_COLUMNS, "Cross fewer categories, or absorb one.")
    task, count = task_of(gathered, layout, spec, context, folds), len(design.formula.responses)
    if spec.quantiles:
        return (yield from together([_model(gathered, task, own, context) for own in spec.quantiles]))
    if count == 1:
        return [(yield from _model(gathered, task, spec, context))]
    plans = [_model(gathered, _for_response(task, i), spec, context) for i in range(count)]
    return (yield from together(plans))


def task_of(
    gathered: Gathered, layout: Layout, spec: Spec, context: Context, folds: Sequence[Gathered] = ()
) -> Task:
    """That of the first response."""
    moments, count = gathered.moments, len(gathered.design.formula.responses)
    assert gathered.extent is not None

    if moments and gathered.memory and layout.design.has_pooled:
        moments = counted_for_spreads(moments, gathered.memory, layout)

    @cache
    def factored() -> Factored:
        assert moments is not None
        return Factored.of(Problem.of(moments, layout.keys, range(count)))

    return Task(
        layout=layout,
        sample=context.sample if gathered.dropped.missing else replace(context.sample, is_complete=True),
        response=0,
        seed=spec.seed,
        n_rows=gathered.extent.rows,
        log_weights=gathered.log_weights,
        means=gathered.extent.sums[:, 0] / gathered.extent.count,
        moments=moments,
        columns=gathered.columns,
        folds=[fold.moments for fold in folds if fold.moments],
        factored=factored,
        scanner=context.scanner,
        start=context.start,
    )


def _for_response(task: Task, index: int) -> Task:
    """All responses were fitted on the same rows, so later passes must drop those that another lacks."""
    whole = task.layout.design
    own = one_response(whole, index)
    others = [column for column in whole.outcomes if column not in own.outcomes]
    layout = replace(task.layout, design=own)
    return replace(task, layout=layout, sample=task.sample.requiring(others), response=index)


def one_response(design: Design, index: int) -> Design:
    formula = design.formula
    if len(formula.responses) == 1:
        return design
    text, response = formula.text, formula.responses[index]
    tilde = next(i for i, sign in enumerate(text) if sign == "~" and text.count("`", 0, i) % 2 == 0)
    own = replace(formula, text=f"{response.source} {text[tilde:]}", responses=(response,))
    return replace(design, formula=own)


def _model(gathered: Gathered, task: Task, spec: Spec, context: Context) -> Plan[Model]:
    """The rows for any drivers are drawn in the first pass that the fit takes anyway."""
    fitting = _model_without_drivers(gathered, task, spec, context)
    if not (spec.keeps_drivers and context.scanner):
        return (yield from fitting)
    sample, is_group = replace(task.sample, most_copies=None), context.group is not None
    plans: list[Plan[Any]] = [
        fitting,
        drawn_rows(task.layout.design, sample, seed=spec.seed, is_group=is_group),
    ]
    model, drawn = yield from together(plans)
    drivers, _ = yield from drivers_among(model._fit, drawn)
    return Model(model._fit, replace(model._record, drivers=drivers))


def _model_without_drivers(gathered: Gathered, task: Task, spec: Spec, context: Context) -> Plan[Model]:
    estimator = spec.estimator
    try:
        estimate = yield from estimator.estimate(task)
    except ConvergenceError as error:
        error.trace = trace_table(error.trace, task.layout.names)
        raise
    fit = yield from with_measured_importance(_fit(gathered, task, spec, estimate), task.sample)
    errors = estimator.with_errors(fit, task, spec.sandwich)
    plans: list[Plan[Any]] = [errors, cluster_notes(spec.sandwich.clusters if spec.sandwich else (), context)]
    plans.append(wander_of(fit, context.within(task.sample)))
    (fit, error_notes), on_labels, wander = yield from together(plans)
    fit = with_smooth_tests(replace(fit, wander=wander) if wander else fit)
    fit = yield from balanced(fit, context.within(task.sample))
    context = context.noting(*(note for note in on_labels if note not in context.notes))
    refit, own = partial(fit_prepared, gathered.design), context.within(task.sample)
    if spec.auto_noise:
        fit = yield from with_learned_noise(fit, task.n_rows, spec, own, refit)
        context = context if fit.noise else context.noting(NOT_LEARNED)
    if spec.conformal and not fit.calibration:
        fit = replace(fit, calibration=(yield from calibration(fit, spec, own, refit)))
    assert gathered.extent is not None
    n_copies = 0.0 if context.sample.share == 1 else gathered.extent.count - fit.n
    notes = (
        *context.notes,
        *dropped_notes(fit.design, gathered.dropped, fit.n + n_copies, context),
        *fit_notes(fit),
        *estimator.notes(fit),
        *error_notes,
    )
    record = Record(
        trained_on=context.source,
        n_dropped=gathered.dropped.missing,
        n_filtered=gathered.dropped.filtered,
        n_copies=n_copies if context.discounts_copies else None,
        share=context.sample.share,
        notes=notes,
        penalty=estimator.penalty,
        bounds=estimator.bounds,
        monotone=estimator.monotone,
        where=task.sample.where,
        required=(*task.sample.required, *fit.design.instrument_columns),
        group=context.group,
        held_out=context.held_out,
    )
    return Model(fit, record)


def _fit(gathered: Gathered, task: Task, spec: Spec, estimate: Estimate) -> Fit:
    moments, extent, offers = gathered.moments, gathered.extent, spec.estimator.offers
    assert extent is not None
    solution = estimate.solution
    if moments:
        solution = with_outcome_of_sweep(solution, estimate.levels.within(moments))
    if gathered.memory and not task.layout.design.has_pooled:
        solution = with_noise_of(solution, gathered.memory, estimate.levels.df)
    sizes = None
    if gathered.columns:
        sizes = TermSizes.of_columns(task.layout, solution.estimates, gathered.columns)
    elif moments and (offers.no_moments or estimate.moments):
        sizes = TermSizes.of_moments(task.layout, solution.estimates, moments, task.response, estimate.levels)
    moments, log_weights = estimate.moments or moments, (estimate.moments or gathered).log_weights
    odd_rows, design = None, task.layout.design
    if flags_odd_rows(design) and moments and solution.triangle:
        odd_rows = OddRows.of(task.layout, solution.triangle, moments, task.response)
    if spec.loses_errors:
        solution = replace(solution, triangle=None, unit_errors=None)
        offers = replace(offers, lost_errors=True)
    ends = zip(gathered.design.ranged, extent.low.tolist(), extent.high.tolist())
    ranged = set(design.ranged)
    ranges = {column: (low, high) for column, low, high in ends if low <= high and column in ranged}
    means = tuple((extent.sums[task.response] / extent.count).tolist())
    return Fit(
        layout=task.layout,
        solution=solution,
        offers=offers,
        likelihood=estimate.likelihood,
        levels=estimate.levels,
        moments=None if offers.no_moments else moments,
        given_moments=gathered.moments if estimate.moments else None,
        response=task.response,
        training=TrainingRows(
            gathered.n, float(np.sum(log_weights)), ranges, means, gathered.memory, extent.target_range
        ),
        noise=estimate.noise,
        odd_rows=odd_rows,
        kept_term_sizes=sizes,
    )
