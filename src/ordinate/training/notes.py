"""Says in plain words what a fit did and met."""

import numpy as np

from ordinate.design.design import Design
from ordinate.design.sample import Dropped
from ordinate.errors import DataError
from ordinate.inference.fit import Fit
from ordinate.model.frames import relations
from ordinate.text import counted, listed

_MANY_DROPPED = 0.05
_MOST_RELATIONS = 12


def _blame(dropped: Dropped) -> str:
    worst = sorted(dropped.by_column.items(), key=lambda item: (-item[1], item[0]))
    return listed((f"{column} ({count:,})" for column, count in worst), 6)


def _can_impute(design: Design, dropped: Dropped) -> bool:
    return design.fills is None and bool(
        set(dropped.by_column) & set(design.predictors) - set(design.outcomes)
    )


def no_rows(design: Design, dropped: Dropped, source: str) -> DataError:
    if dropped.missing:
        advice = (
            "Leave those columns out, or use --missing impute."
            if _can_impute(design, dropped)
            else "Fill them in, or use other rows."
        )
        return DataError(
            f"No rows of {source} are left: {dropped.missing:,} have a missing value, in {_blame(dropped)}. {advice}"
        )
    if dropped.zero_weight:
        return DataError(f"No rows of {source} are left: every weight is zero.")
    return DataError(f"There are no rows of data in {source}: it is empty below its header.")


def dropped_notes(design: Design, dropped: Dropped, n: float) -> list[str]:
    notes = []
    if dropped.missing:
        many = dropped.missing > _MANY_DROPPED * (float(n) + dropped.missing) and _can_impute(design, dropped)
        notes.append(
            f"Dropped {counted(dropped.missing, 'row')} with a missing value, in {_blame(dropped)}."
            + " --missing impute would keep them." * many
        )
    if dropped.zero_weight:
        notes.append(f"Left out {counted(dropped.zero_weight, 'row')} of weight zero.")
    return notes


def fit_notes(fit: Fit) -> list[str]:
    solution, notes = fit.solution, list(fit.solution.notes)
    if solution.relations:
        found = [f"{name} = {relation}" for name, relation in relations(fit, most_terms=8).items()]
        if solution.method == "least norm":
            notes.append(
                "The design is singular, so this is the answer of least norm among many that fit equally well."
            )
        verdict = "Dependent" if solution.method == "least norm" else "Aliased, so not estimated"
        notes += [f"{verdict}: {text}" for text in found[:_MOST_RELATIONS]]
        if len(found) > _MOST_RELATIONS:
            notes.append(
                f"{len(found) - _MOST_RELATIONS:,} more columns depend on earlier ones; --json lists each under 'aliased'."
            )
    elif solution.aliased.any():
        notes.append(
            f"Aliased, so not estimated: {listed(np.array(fit.layout.names)[solution.aliased].tolist())}."
        )
    if single := [column for column, levels in fit.layout.levels.items() if len(levels) == 1]:
        notes.append(
            f"There is only one level of {listed(single)} in the rows used, so there is nothing to compare it with."
        )
    if fit.df_resid <= 1e-9:
        notes.append(
            "There are no more rows than coefficients, so the fit is exact and has no σ, errors or tests."
        )
    elif solution.is_penalised and fit.df_resid < 2:
        notes.append(
            "The fit all but passes through its rows, so σ and the intervals say little about the noise. "
            "Use --conformal for intervals."
        )
    elif solution.total_norm == 0:
        notes.append("The response is constant, so the fit is perfect and R² is undefined.")
    elif solution.residual_norm == 0:
        notes.append(
            "The fit is perfect, to rounding: σ and the standard errors are 0. Was the response computed from the terms?"
        )
    if solution.digits is not None and solution.digits < 6 and "distance" not in solution.details:
        notes.append(
            "The columns are so nearly dependent that few digits of the coefficients are sure. Centre them, or use poly()."
        )
    if not fit.design.formula.intercept:
        notes.append("Without an intercept, R² and F are measured about zero rather than about the mean.")
    if solution.is_penalised and "lasso" in solution.details:
        zeros = int(((solution.estimates.hi == 0) & ~solution.aliased).sum())
        notes.append(
            f"The lasso set {zeros:,} of {len(solution.aliased):,} coefficients to zero. Such a fit has no standard errors or p-values."
        )
    elif solution.is_penalised and solution.unit_errors is not None:
        notes.append("A penalised fit has no p-values. Its errors and intervals are those of the posterior.")
    return notes


def bound_notes(fit: Fit, lower: np.ndarray, upper: np.ndarray) -> list[str]:
    held = np.array(fit.layout.names)[
        (fit.solution.estimates.hi == lower) | (fit.solution.estimates.hi == upper)
    ].tolist()
    return [
        f"Held at a bound: {listed(held, 12)}. A bounded fit has no standard errors."
        if held
        else "No bound is reached. Fit without bounds for standard errors."
    ]
