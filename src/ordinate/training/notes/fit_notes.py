"""Says in plain words what a fit did and met."""

from dataclasses import replace

import numpy as np

from ordinate.design.design import Design
from ordinate.design.rows.sample import Dropped
from ordinate.errors import DataError
from ordinate.fitted.fit import Fit
from ordinate.formula.nodes import Name
from ordinate.model.frames import relations
from ordinate.notes import Note
from ordinate.tables.arrays import ArrayTable
from ordinate.text import counted, listed
from ordinate.training.context import Context
from ordinate.training.notes.absorbed_notes import absorbed_notes
from ordinate.training.notes.binary_notes import binary_notes
from ordinate.training.notes.coding_notes import coding_notes
from ordinate.training.notes.joint_notes import joint_notes
from ordinate.training.request.events import event_notes

_MANY_DROPPED = 0.05
_MOST_RELATIONS = 12
_SPOILS = "That suits prediction, but it can bias the coefficients, and it spoils their tests and intervals."


def _gaps(dropped: Dropped) -> str:
    worst = sorted(dropped.by_column.items(), key=lambda item: (-item[1], item[0]))
    return listed((f"{column} ({count:,})" for column, count in worst), 6)


def _imputable(design: Design, dropped: Dropped, context: Context) -> list[str]:
    """The columns with gaps that `--missing impute` would fill. Arrays and updates have no such option."""
    if design.fills is not None or context.scanner is None or isinstance(context.scanner.table, ArrayTable):
        return []
    if design.formula.instruments:
        return []
    fillable = set(replace(design, fills={}).imputed) - set(context.sample.required)
    return [column for column in dropped.by_column if column in fillable]


def _surely_kept(dropped: Dropped, imputable: list[str]) -> int:
    """At least this many of the dropped rows lack nothing else."""
    others = [count for column, count in dropped.by_column.items() if column not in imputable]
    return dropped.missing - sum(others)


def lags_lost(design: Design, dropped: Dropped) -> str:
    if not design.timeline or design.lags.keys().isdisjoint(dropped.by_column):
        return ""
    return design.timeline.rule


def no_rows(design: Design, dropped: Dropped, context: Context) -> DataError:
    source, where = context.source, context.sample.where
    if dropped.missing:
        advice = "Fill them in, or use other rows."
        if _surely_kept(dropped, _imputable(design, dropped, context)) > 0:
            advice = f"Leave those columns out, or use --missing impute. {_SPOILS}"
        advice = lags_lost(design, dropped) or advice
        reason = f"{dropped.missing:,} have a missing value, in {_gaps(dropped)}. {advice}"
    elif dropped.zero_weight:
        reason = "every weight is zero."
    elif where and dropped.filtered:
        advice = "Check the filter's values and spelling."
        reason = f"{where.text} is true in none of its {dropped.filtered:,}. {advice}"
    else:
        return DataError(f"There are no rows of data in {source}: it is empty below its header.")
    return DataError(f"No rows of {source} are left: {reason}")


def dropped_notes(design: Design, dropped: Dropped, n: float, context: Context) -> list[str]:
    where = context.sample.where
    notes = [where.note(dropped.filtered, dropped.undecided)] if where else []
    if dropped.missing:
        notes.append(f"Dropped {counted(dropped.missing, 'row')} with a missing value, in {_gaps(dropped)}.")
        imputable = _imputable(design, dropped, context)
        if _surely_kept(dropped, imputable) > _MANY_DROPPED * (n + dropped.missing):
            fills_all = len(imputable) == len(dropped.by_column)
            which = "them" if fills_all else f"those that lack only {listed(imputable)}"
            notes[-1] += f" --missing impute would keep {which}. {_SPOILS}"
        notes[-1] = f"{notes[-1]} {lags_lost(design, dropped)}".rstrip()
    if dropped.zero_weight:
        notes.append(f"Left out {counted(dropped.zero_weight, 'row')} of weight zero.")
    return notes


def fit_notes(fit: Fit) -> list[str]:
    solution, notes = fit.solution, [*event_notes(fit.design), *joint_notes(fit), *fit.solution.notes]
    if solution.relations:
        found = [f"{name} = {relation}" for name, relation in relations(fit, most_terms=8).items()]
        verdict = "Aliased, so not estimated" if solution.aliased.any() else "Dependent"
        notes += [Note("dependence", f"{verdict}: {text}") for text in found[:_MOST_RELATIONS]]
        if (more := len(found) - _MOST_RELATIONS) > 0:
            notes.append(f"{more:,} more columns depend on earlier ones; --json lists each under 'aliased'.")
    elif solution.aliased.any():
        names = listed(np.array(fit.layout.names)[solution.aliased].tolist())
        notes.append(Note("dependence", f"Aliased, so not estimated: {names}."))
    if single := [column for column, levels in fit.layout.levels.items() if len(levels) == 1]:
        notes.append(
            f"There is only one level of {listed(single)} in the rows used, "
            "so there is nothing to compare it with."
        )
    if fit.df_resid <= 1e-9:
        notes.append(
            "There are no more rows than coefficients, so the fit is exact and has no σ, errors or tests."
        )
    elif fit.offers.shrinks and fit.df_resid < 2:
        notes.append(
            "The fit all but passes through its rows, so σ and the intervals say little about the noise. "
            f"Use {'--interval conformal' if fit.calibration else '--conformal'} for intervals."
        )
    elif solution.total_norm == 0:
        undefined = " and R² is undefined" if fit.likelihood.has_gaussian_noise else ""
        notes.append(f"The response is constant, so the fit is perfect{undefined}.")
    elif solution.residual_norm == 0:
        notes.append(
            "The fit is perfect, to rounding: σ and the standard errors are 0. "
            "Was the response computed from the terms?"
        )
    if solution.digits is not None and solution.digits < 6 and solution.trace is None:
        powers = "" if fit.design.target else " For powers of a column, use poly() without raw=."
        notes.append(
            "The columns are so nearly dependent that few digits of the coefficients are sure. "
            f"Centre them, or leave one out.{powers}"
        )
    notes += [*absorbed_notes(fit), *binary_notes(fit), *coding_notes(fit), *_flat_smooth_notes(fit)]
    if not fit.design.formula.intercept and fit.likelihood.has_gaussian_noise:
        notes.append("Without an intercept, R² and F are measured about zero rather than about the mean.")
    return notes


def _flat_smooth_notes(fit: Fit) -> list[str]:
    """After an update, or with `like=`, the rows may reach beyond knots that were learned from others."""
    notes = []
    for call in fit.design.flat_ended:
        if isinstance(column := call.argument, Name):
            first, last = fit.design.ends(call)
            low, high = fit.training.ranges.get(column.name, (first, last))
            if low < first or high > last:
                notes.append(
                    f"The rows reach beyond the knots of {call.title}, and the curve is flat there. "
                    "To let it bend, fit all the rows afresh."
                )
    return list(dict.fromkeys(notes))
