"""Update and merge: moments add, so the fit of all the rows needs none of the old ones."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, Literal

from ordinate.arguments import checked
from ordinate.covariance.sandwich import NO_RESIDUALS
from ordinate.design.design import Design
from ordinate.design.rows.sample import Sample
from ordinate.errors import OptionError
from ordinate.fitted.robust import why_no_errors
from ordinate.forks import fork_safe
from ordinate.formula.terms import Factor
from ordinate.kernels.dispatch import PRECISION
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.model.passes.inputs import is_matrix, matrix_table, table_for
from ordinate.notes import of_kind
from ordinate.scan.backends import scanned
from ordinate.scan.plans import Plan, together, without_passes
from ordinate.scan.scanner import Scanner
from ordinate.tables.arrays import ArrayTable
from ordinate.tables.table import Table
from ordinate.text import as_typed, counted, listed, quoted
from ordinate.training.context import Context
from ordinate.training.duplicates.search import copies_in, minding_copies
from ordinate.training.gathering.main_pass import Gathered, MainPass
from ordinate.training.gathering.new_gaps import with_new_flags
from ordinate.training.groups import groups_of_gathered
from ordinate.training.pipeline import fit_gathered
from ordinate.training.request.spec import Spec
from ordinate.training.results import members, one_or_many, shared_design, warn_unconverged
from ordinate.training.target.balance import kept_shifts
from ordinate.training.trend.later_rows import with_later_knots
from ordinate.training.trend.learning import kept_wanders
from ordinate.training.updates.families import refitted_family
from ordinate.training.updates.forgetting import check_forgetting, joined
from ordinate.training.updates.learned_noise import after_merge, after_update, has_learned_noise
from ordinate.training.updates.merge_checks import joint_design, merge_conflict
from ordinate.training.updates.recovery import recovered_estimator, recovered_pass, with_terms_of
from ordinate.training.updates.spans import Later

_LEAST_COARSE_DIGITS = 10
_LATER = " and later data"


@fork_safe
@checked
def update(
    model: Model | Models,
    data: Any,
    *,
    forget: float = 1.0,
    se: Literal["classical"] | None = None,
    threads: int | None = None,
    scheduler: Any = None,
) -> Any:
    """Return the fit of the model's rows and these together. For arrays, pass `(X, y)` or `(X, y, weights)`.

    `forget` multiplies the weight of the older rows. Knots, scales and fills stay as they were learned,
    except that the trend of a date follows later rows.
    Under a family the result is close to that fit rather than exact.
    With lags, include the earlier rows that the new ones look back to. They are not counted again.
    Robust errors need the old rows, so a model that had them gets none, unless `se` is `"classical"`.

    >>> import ordinate as od
    >>> model = od.fit({"y": [1.0, 2.1, 2.9], "x": [1.0, 2, 3]}, "y ~ x")
    >>> od.update(model, {"y": [4.2], "x": [4.0]}).n
    4
    """
    check_forgetting(forget)
    _check_errors(se, shared_design(model))
    design, old = shared_design(model), recovered_pass(model, "Updating")
    by = model.by if isinstance(model, Models) else None
    record = members(model)[0]._record
    ordering = design.timeline.columns if design.timeline else ()
    sample = Sample(record.where, (by, *ordering) if by else ordering)
    if record.group and not by:  # one group's model takes only that group's rows
        sample = replace(record.sample, required=(record.group[0], *ordering), share=1.0)
    table = _new_rows(design, data, sample)
    if members(model)[0]._fit.likelihood.adds_working_moments:
        table.expect_many_passes()
    return scanned(table, partial(_updated, model, old, sample, forget, se), threads, scheduler)


def _updated(
    model: Model | Models, old: Gathered, sample: Sample, forget: float, se: str | None, scanner: Scanner
) -> Model | Models:
    table = scanner.table
    design, notes = shared_design(model), list[str]()
    timeline = design.timeline
    if design.lags:
        later = Later.than(design)
        timeline, notes = scanner.run(later.continued(design, sample, table.name))
        sample = sample.among(later, [1])
    new, rows = scanner.run(_new_sums(model, Context(scanner, table.name, sample)))
    notes = [*table.notes, *rows.notes, *notes]
    if forget != 1:
        notes.append(f"The older rows' weights were multiplied by {forget:g}.")
    if new.moments is None:
        notes.append(f"No rows were added: {table.name} has none to use.")
    kinds = {c: reading.kind for c, reading in table.column_types.items()} if isinstance(table, Table) else {}
    total = joined(with_terms_of(new.design, old), new, forget)
    total = replace(total, design=replace(total.design.widened(kinds), timeline=timeline))
    spec, context = _request([model], total, [_source(model), table.name], notes, se)
    updated = _refitted([model], total, spec, context, forget, rows)
    return scanner.run(after_update(updated, model, forget)) if has_learned_noise(model) else updated


def _new_sums(model: Model | Models, context: Context) -> Plan[tuple[Gathered, Context]]:
    """Where the earlier rows had copies, even a few new ones are taken for such."""
    design, each, by = shared_design(model), members(model), getattr(model, "by", None)
    spec, plan = Spec(estimator=recovered_estimator(each[0]), by=by), partial(_gathered, design, by)
    if each[0]._record.n_copies is None or not spec.estimator.weighs_evidence(design):
        return plan(context)
    expected = any(member._record.share < 1 for member in each)
    return minding_copies(copies_in([design], [spec], context.sample, are_expected=expected), context, plan)


def _gathered(design: Design, by: str | None, context: Context) -> Plan[tuple[Gathered, Context]]:
    """Only a trend, and the first gaps of a column, cost a further pass."""
    sample = context.sample
    design, strays = yield from with_later_knots(design, sample)
    context = context.noting(*strays)
    plans: list[Plan[Any]] = [MainPass(design, sample, by).everything(), with_new_flags(design, sample)]
    gathered, (wider, notes) = yield from together(plans)
    if wider is not design:
        gathered = yield from MainPass(wider, sample, by).everything()
    return gathered, context.noting(*notes)


def _check_errors(se: str | None, design: Design) -> None:
    if se and not design.weighting.has_likelihood:
        raise OptionError(
            f"Errors under sampling weights need all the rows. Leave {as_typed('--se', 'se')} out, for the "
            "estimates alone, or fit all the rows together."
        )
    if se not in (None, "classical"):
        raise OptionError(
            f"{as_typed('--se', 'se')} is {quoted(se)}, but only 'classical' errors follow from the moments. "
            "For any others, fit all the rows together."
        )


def _wants_robust_errors(model: Model) -> bool:
    return bool(model._fit.robust) or model._fit.offers.lost_errors or NO_RESIDUALS in model._notes


def _are_arrays(data: Any) -> bool:
    """Whether this is (X, y) or (X, y, weights), rather than a tuple of paths or of frames."""
    if not isinstance(data, tuple) or len(data) not in (2, 3):
        return False
    return is_matrix(data[0]) or is_matrix(data[1]) or len(getattr(data[1], "shape", ())) == 1


def _new_rows(design: Design, data: Any, sample: Sample) -> Table | ArrayTable:
    if not _are_arrays(data):
        return table_for(design, data, outcomes=True, labels=sample.columns, in_time_order=bool(design.lags))
    if design.formula.instruments:
        raise OptionError("This model has instruments, so give a table with named columns.")
    if sample.columns:
        raise OptionError(
            f"The fit was grouped or filtered by {quoted(sample.columns[0])}, "
            "so give a table that has that column."
        )
    known = design.predictors
    names = [str(name) for name in getattr(data[0], "columns", known)]
    if names != known:
        raise OptionError(f"X has the columns {listed(names)}, but the model has {listed(known)}.")
    table, wanted = matrix_table(design, *data), len(design.formula.responses)
    given = 0 if table.whole.responses is None else table.whole.responses.shape[1]
    if given != wanted:
        columns, responses = counted(given, "column"), counted(wanted, "response")
        raise OptionError(f"y has {columns}, but the model has {responses}.")
    if design.weights and table.whole.weights is None:
        raise OptionError("This model has weights, so give (X, y, weights).")
    if not design.weights and table.whole.weights is not None:
        raise OptionError("This model has no weights, so give (X, y).")
    if design.formula.responses != tuple(map(Factor.column, design.outcomes[:wanted])):
        raise OptionError("This model transforms its response, so give a table with named columns.")
    return table


@checked
def merge(*models: Model | Models, forget: float = 1.0, se: Literal["classical"] | None = None) -> Any:
    """Return the fit of all the models' rows together.

    With `forget`, the models are taken as oldest first, and each counts that much less than the next.
    `se` is as in `update`.

    >>> import ordinate as od
    >>> parts = [od.fit({"y": [1.0 + i, 2.1, 2.9], "x": [1.0, 2, 3]}, "y ~ x") for i in range(2)]
    >>> od.merge(*parts).n
    6
    """
    if not models:
        raise OptionError("merge needs at least one model.")
    if isinstance(models[0], list | tuple):
        raise OptionError("Give each model as an argument of its own: merge(a, b), or merge(*models).")
    check_forgetting(forget)
    _check_errors(se, shared_design(models[0]))
    for place, model in enumerate(models[1:], 2):
        if difference := merge_conflict(models[0], model):
            raise OptionError(f"Models 1 and {place} cannot be merged: {difference}")
    design = joint_design(list(map(shared_design, models)))
    found = (recovered_pass(model, f"Merging model {place}") for place, model in enumerate(models, 1))
    parts = (with_terms_of(design, part) for part in found)
    total = reduce(lambda older, newer: joined(older, newer, forget), parts)
    total = replace(total, design=replace(total.design, timeline=design.timeline))
    notes = [f"Each model's rows have {forget:g} times the weight of the next one's."] if forget != 1 else []
    for model in models:
        total = replace(total, design=total.design.widened(shared_design(model).kinds))
    spec, context = _request(models, total, list(map(_source, models)), notes, se)
    return after_merge(_refitted(models, total, spec, context, forget), models, forget)


def _source(model: Model | Models) -> str:
    first = members(model)[0]._record
    if isinstance(model, Models) and first.group:
        return first.trained_on.removesuffix(f" where {first.group[0]} is {quoted(first.group[1])}")
    return first.trained_on


def _request(
    models: Sequence[Model | Models], gathered: Gathered, sources: list[str], notes: list[str], se: str | None
) -> tuple[Spec, Context]:
    """How the rows are to be fitted together, with notes on what is lost."""
    fitted = [member for model in models for member in members(model)]
    latest, by = members(models[-1]), getattr(models[0], "by", None)
    estimator = recovered_estimator(latest[0])
    if estimator.tuned:
        if len({estimator.as_tuned(member._fit.solution).steps[-1].penalty for member in latest}) > 1:
            raise OptionError(
                "Each of these models tuned its own penalty, which needs the old rows. "
                "Fit them with a given strength."
            )
        estimator = estimator.as_tuned(latest[0]._fit.solution)
        notes.append("The penalty stays as it was tuned, since tuning it again needs the old rows.")
    if was_robust := any(map(_wants_robust_errors, fitted)):
        none = f"There are no standard errors, tests or intervals: {why_no_errors(gathered.design)}."
        notes.append("These errors are classical, as asked, in place of the robust ones." if se else none)
    if any(member._fit.calibration for member in fitted):
        notes.append("Conformal intervals need the old rows, so their calibration was dropped.")
    if any(member._record.held_out for member in fitted):
        notes.append("The held-out error was that of the earlier fit, so it was dropped.")
    if any(member._record.drivers for member in fitted):
        again = as_typed("ordinate drivers MODEL DATA", "model.drivers(data)")
        notes.append(f"The drivers were measured on the earlier rows, so they were dropped. Use {again}.")
    notes += dict.fromkeys(note for model in models for note in of_kind("leakage", model._notes))
    if any(member._fit.solution.trace for member in fitted):
        notes.append("The rows together were solved exactly, rather than by descent.")
    if gathered.design.state or gathered.design.fills:
        trends = gathered.design.trends
        but = f", but the trend in {listed(trends)} follows later rows" if trends else ""
        notes.append(f"Scales, knots and fills stay as they were first learned{but}.")
    sources = list(dict.fromkeys(sources))
    source = listed(sources)
    if len(sources) > 2 or (len(sources) > 1 and (len(source) > 120 or sources[0].endswith(_LATER))):
        source = sources[0].removesuffix(_LATER) + _LATER
    groups = {member._record.group for member in fitted}
    group = groups.pop() if len(groups) == 1 and not by else None
    spec = Spec(estimator=estimator, by=by, loses_errors=was_robust and not se)
    context = Context(None, source, Sample(latest[0]._record.where), notes=tuple(notes), group=group)
    context = replace(context, kept_shifts=kept_shifts(fitted), kept_wanders=kept_wanders(fitted))
    context = replace(context, discounts_copies=any(member._record.n_copies is not None for member in fitted))
    return spec, context


def _refitted(
    models: Sequence[Model | Models],
    gathered: Gathered,
    spec: Spec,
    context: Context,
    forget: float,
    new_rows: Context | None = None,
) -> Model | Models:
    if spec.estimator.likelihood.adds_working_moments:
        context = replace(context, scanner=new_rows.scanner, sample=new_rows.sample) if new_rows else context
        plan = refitted_family(models, gathered, spec, context, forget)
        return warn_unconverged(context.scanner.run(plan) if context.scanner else without_passes(plan))
    if spec.by:
        return warn_unconverged(without_passes(groups_of_gathered(gathered, spec, context)))
    refitted = without_passes(fit_gathered(gathered, spec, context))
    if gathered.moments and gathered.moments.precision > PRECISION:
        for model in refitted:
            _check_coarse(model)
    return warn_unconverged(one_or_many(refitted))


def _check_coarse(model: Model) -> None:
    """The first release took some moments in plain doubles. They serve only a well conditioned fit."""
    solution = model._fit.solution
    if solution.aliased.any():
        doubt = "tell whether a column depends on the others"
    elif solution.residual_norm == 0:
        doubt = "tell whether the fit is perfect"
    elif solution.digits is not None and solution.digits < _LEAST_COARSE_DIGITS:
        doubt = f"give more than {solution.digits:g} sure digits"
    else:
        return
    raise OptionError(
        f"The moments of these wide arrays were taken in plain doubles, too coarse to {doubt} now that the "
        "rows are together. Fit each part again with this release, which keeps more digits."
    )
