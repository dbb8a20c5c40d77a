"""The plan of one fit: learn, gather, solve, then any pass for errors or intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ordinate import limits
from ordinate.design.design import Design
from ordinate.design.layout import Layout, levels_in, plain_layout
from ordinate.design.suspects import check_levels
from ordinate.errors import ConvergenceError, LimitError, OptionError
from ordinate.estimators.sgd import by_stochastic_descent
from ordinate.estimators.wide import solved_wide
from ordinate.inference.absorbed import Absorbed
from ordinate.inference.fit import Fit
from ordinate.inference.robust import with_robust_errors
from ordinate.model.frames import course_table
from ordinate.model.model import Model
from ordinate.model.record import Record
from ordinate.moments.columns import ColumnMoments
from ordinate.options import SGD, Lasso, Ridge
from ordinate.scan.plans import Plan, together
from ordinate.solvers.absorbed import level_effects
from ordinate.solvers.exact import Factored
from ordinate.solvers.problem import Problem
from ordinate.solvers.solution import Solution
from ordinate.training import notes as wording
from ordinate.training.calibration import calibration
from ordinate.training.context import Setting, has_smooth, inner_folds
from ordinate.training.main_pass import Gathered, all_but_each, summed
from ordinate.training.naming import absence_notes, check_names, limits_of
from ordinate.training.preparation import learned
from ordinate.training.solving import Task, solved


def fitting(design: Design, setting: Setting, *, learn: bool = True) -> Plan[list[Model]]:
    """One model for each response."""
    recipe = setting.recipe
    if design.formula.absorbed and (recipe.solver or recipe.penalty or recipe.bounds or has_smooth(design)):
        raise OptionError(
            "An absorbed category goes with plain least squares only. For a penalty or descent, write it as C(name)."
        )
    if learn:
        design, notes = yield from learned(design, recipe, setting.subset)
        setting = replace(setting, notes=(*setting.notes, *notes))
    folds: list[Gathered] = []
    if isinstance(recipe.penalty, Lasso) and recipe.tunes_by_folds and not setting.wide:
        folds = yield from setting.gathering(design).by_part(inner_folds(recipe), recipe.penalty.folds)
        gathered = summed(folds)
    else:
        gathered = yield from setting.gathering(design).everything()
    return (yield from finishing(gathered, setting, [fold for fold in folds if fold.moments]))


def one_response(design: Design, index: int) -> Design:
    formula = design.formula
    if len(formula.responses) == 1:
        return design
    text = f"{formula.responses[index].source} ~{formula.text[_tilde(formula.text) + 1 :]}"
    return replace(
        design, formula=replace(formula, text=text, responses=formula.responses[index : index + 1])
    )


def _tilde(text: str) -> int:
    return next(i for i, sign in enumerate(text) if sign == "~" and text.count("`", 0, i) % 2 == 0)


def finishing(gathered: Gathered, setting: Setting, folds: Sequence[Gathered] = ()) -> Plan[list[Model]]:
    """From the sums of the training rows to one model for each response."""
    design, summary = gathered.design, gathered.moments or gathered.columns
    if summary is None:
        raise wording.no_rows(design, gathered.dropped, setting.source)
    levels = levels_in(design, summary.keys)
    all_levels = setting.recipe.keeps_all_levels
    layout = Layout(design, levels, all_levels) if levels else plain_layout(design, all_levels)
    n = summary.count if isinstance(summary, ColumnMoments) else float(summary.counts[0])
    check_levels(layout.levels, setting.unvouched & set(layout.levels), n, setting.source)
    if setting.is_part:
        setting = replace(setting, notes=(*setting.notes, *absence_notes(layout, setting.recipe.bounds)))
    else:
        check_names(layout, setting.recipe.bounds)
    if setting.recipe.penalty is None and has_smooth(design):
        if setting.recipe.is_robust or setting.recipe.bounds:
            raise OptionError(
                "smooth() is penalised, so it does not go with robust errors or bounds. Use ns(x, df=5) instead."
            )
        setting = replace(setting, recipe=replace(setting.recipe, penalty=Ridge(), smooths_only=True))
    count, factored = len(design.formula.responses), None
    if gathered.moments:
        layout.check_width(limits.MOMENT_COLUMNS, "Cross fewer categories, or absorb one.")
        if not (setting.recipe.is_penalised or setting.recipe.bounds):
            factored = Factored.of(Problem.of(gathered.moments, layout.keys, range(count)))
    if count == 1:
        return [(yield from _model(gathered, layout, setting, folds, factored, 0))]
    layouts = [replace(layout, design=one_response(design, index)) for index in range(count)]
    return (
        yield from together(
            [_model(gathered, own, setting, folds, factored, index) for index, own in enumerate(layouts)]
        )
    )


def _model(
    gathered: Gathered,
    layout: Layout,
    setting: Setting,
    folds: Sequence[Gathered],
    factored: Factored | None,
    response: int,
) -> Plan[Model]:
    recipe, moments, design, extent = setting.recipe, gathered.moments, layout.design, gathered.extent
    assert extent is not None
    # All responses were fitted on the same rows, so later passes must drop those that another lacks.
    others = tuple(column for column in gathered.design.outcomes if column not in design.outcomes)
    setting = setting.within(replace(setting.subset, required=others)) if others else setting
    try:
        solution, n, log_weights = yield from _solution(gathered, layout, setting, folds, factored, response)
    except ConvergenceError as error:
        error.trace = course_table(error.trace, layout.names)
        raise
    ranges = {
        c: (low, high)
        for c, low, high in zip(design.ranged, extent.low.tolist(), extent.high.tolist())
        if low <= high
    }
    fit = Fit(
        layout=layout,
        solution=solution,
        n=n,
        log_weights=log_weights,
        moments=None if isinstance(recipe.solver, SGD) else moments,
        response=response,
        ranges=ranges,
        means=tuple((extent.sums[response] / extent.count).tolist()),
        absorbed=Absorbed(
            moments.absorbed.labels, *level_effects(moments, layout.keys, solution.estimates, response)
        )
        if moments and moments.absorbed
        else None,
    )
    notes = [*setting.notes, *wording.dropped_notes(design, gathered.dropped, n), *wording.fit_notes(fit)]
    if recipe.bounds:
        notes += wording.bound_notes(fit, *limits_of(layout, recipe.bounds))
    if recipe.is_robust:
        fit, more = yield from with_robust_errors(fit, setting.subset, recipe.se, recipe.cluster, recipe.lags)
        notes += more
    if recipe.conformal:
        fit = replace(
            fit,
            calibration=(
                yield from calibration(fit, gathered.design, setting, partial(fitting, learn=False))
            ),
        )
    also = (*recipe.cluster, *others)
    record = Record(
        trained_on=setting.source, n_dropped=gathered.dropped.missing, notes=tuple(notes), penalty=recipe.penalty, bounds=recipe.bounds,
        also=also, group=setting.group,
    )  # fmt: skip
    return Model(fit, record)


def _solution(
    gathered: Gathered,
    layout: Layout,
    setting: Setting,
    folds: Sequence[Gathered],
    factored: Factored | None,
    response: int,
) -> Plan[tuple[Solution, float, float]]:
    recipe, moments, summary, optimum = setting.recipe, gathered.moments, gathered.columns, None
    if moments:
        single = factored and len(gathered.design.formula.responses) == 1
        problem = factored.problem if factored and single else Problem.of(moments, layout.keys, [response])
        n, log_weights = problem.n, float(moments.log_weights[0])
        sides = (
            [
                [Problem.of(g.moments, layout.keys, [response]) for g in side if g.moments]
                for side in (all_but_each(folds), folds)
            ]
            if len(folds) > 1
            else [[], []]
        )
        task = Task(
            layout, problem, recipe, setting.subset, log_weights, response, list(zip(*sides)), factored
        )
        optimum = yield from solved(task)
        summary = ColumnMoments.of_moments(moments) if isinstance(recipe.solver, SGD) else None
    else:
        assert summary is not None
        n, log_weights = summary.count, summary.log_weight
        if isinstance(recipe.penalty, Ridge) and not (
            layout.all_levels and (isinstance(recipe.penalty.strength, float) or not recipe.solver)
        ):
            raise LimitError(
                f"Choosing this penalty needs moments, and the design is over their limit of {limits.MOMENT_COLUMNS:,} columns. Give --ridge a number."
            )
        task = Task(layout, None, recipe, setting.subset, log_weights, response)  # type: ignore[arg-type]
        if not recipe.solver:
            optimum = yield from solved_wide(task, summary, setting)
    if isinstance(recipe.solver, SGD):
        assert setting.scanner is not None and summary is not None and gathered.extent is not None
        optimum = by_stochastic_descent(
            task, recipe.solver, setting.scanner, summary, optimum, gathered.extent.rows, setting.start
        )
    assert optimum is not None
    return optimum, n, log_weights
