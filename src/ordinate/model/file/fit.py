"""One fit in a model file: its coefficients, its factor and its record."""

from dataclasses import asdict, replace
from typing import get_args

import numpy as np
from msgspec import structs

from ordinate import limits, options
from ordinate.design.design import Design
from ordinate.design.function_table import FUNCTIONS
from ordinate.design.layout import Layout
from ordinate.design.row_filter import RowFilter
from ordinate.fitted.fit import Fit, TrainingRows
from ordinate.fitted.likelihoods.registry import LIKELIHOODS
from ordinate.fitted.offers import Offers
from ordinate.formula.nodes import CONSTANTS
from ordinate.formula.terms import Factor
from ordinate.kernels.pair import Pair
from ordinate.kernels.rows import response_key
from ordinate.model.file import schema
from ordinate.model.file.design import check_design
from ordinate.model.file.matrices import (
    require,
    restored_array,
    restored_factor,
    restored_mask,
    stored_factor,
)
from ordinate.model.file.moments import restored_moments
from ordinate.model.file.optional_parts import (
    restored_calibration,
    restored_drivers,
    restored_levels,
    restored_odd_rows,
    restored_robust,
    restored_shrinkage,
    restored_trace,
    stored_calibration,
    stored_drivers,
    stored_levels,
    stored_odd_rows,
    stored_robust,
    stored_shrinkage,
    stored_trace,
)
from ordinate.model.frames import strict
from ordinate.model.held_out import HeldOut
from ordinate.model.record import Record
from ordinate.moments.moments import Moments
from ordinate.notes import Note, kind_of
from ordinate.solvers.solution import Descent, Method, Solution, Triangle


def stored_fit(label: str, fit: Fit, record: Record, moments_index: int | None) -> schema.Fit:
    solution, triangle = fit.solution, fit.solution.triangle
    return schema.Fit(
        label=label,
        response=fit.design.formula.responses[0].source,
        formula=fit.design.formula.text,
        trained_on=record.trained_on,
        notes=stored_notes(record.notes),
        n=float(fit.n),
        n_dropped=record.n_dropped,
        log_weights=float(fit.training.log_weights),
        means=fit.training.means,
        ranges=dict(fit.training.ranges),
        levels={column: list(levels) for column, levels in fit.layout.levels.items()},
        all_levels=fit.layout.all_levels,
        also_required=list(record.required),
        where=record.where.text if record.where else None,
        n_filtered=record.n_filtered,
        offers=schema.Offers(**asdict(fit.offers)),
        penalty=record.penalty and schema.Penalty(type(record.penalty).__name__, asdict(record.penalty)),  # type: ignore[arg-type]
        likelihood=getattr(schema, fit.likelihood.kind)(**asdict(fit.likelihood)),
        bounds=dict(record.bounds),
        method=solution.method,
        columns=list(fit.layout.names),
        estimates=solution.estimates.hi.tolist(),
        estimates_low=solution.estimates.lo.tolist(),
        aliased=np.flatnonzero(solution.aliased).tolist(),
        relations=[
            (j, np.flatnonzero(r).tolist(), r[r != 0].tolist()) for j, r in solution.relations.items()
        ],
        residual_norm=solution.residual_norm,
        total_norm=solution.total_norm,
        explained_norm=solution.explained_norm,
        df_model=float(solution.df_model),
        digits=solution.digits,
        converged=bool(solution.converged),
        noise=strict(solution.noise),
        ridge=float(solution.ridge),
        lasso=float(solution.lasso),
        loo_rmse=solution.loo_rmse,
        log_evidence=solution.log_evidence,
        descent=schema.Descent(**asdict(solution.descent)) if solution.descent else None,
        lsqr_steps=solution.lsqr_steps,
        unit_errors=None if solution.unit_errors is None else strict(solution.unit_errors.tolist()),
        factor_columns=None if triangle is None else np.flatnonzero(triangle.kept).tolist(),
        factor=None if triangle is None else stored_factor(triangle.factor),
        robust=stored_robust(fit.robust),
        absorbed=stored_levels(fit.levels),
        calibration=stored_calibration(fit.calibration),
        drivers=None if moments_index is not None else stored_drivers(fit.drivers),
        held_out=None if record.held_out is None else schema.HeldOut(**asdict(record.held_out)),
        shrinkage=stored_shrinkage(solution.shrinkage),
        odd_rows=stored_odd_rows(fit.odd_rows),
        coefficient_df=None if fit.coefficient_df is None else fit.coefficient_df.tolist(),
        trace=stored_trace(solution.trace),
        path=stored_trace(solution.path),
        moments_index=moments_index,
        moments_response=fit.response,
    )


def stored_notes(notes: tuple[str, ...]) -> list[schema.Note]:
    return [schema.Note(kind_of(note), str(note)) for note in notes]


def restored_notes(saved: list[schema.Note]) -> tuple[str, ...]:
    return tuple(Note(note.kind, note.text) if note.kind else note.text for note in saved)


def restored_fit(
    saved: schema.Fit, design: Design, file: schema.File, shared: dict[int, Moments]
) -> tuple[Fit, Record]:
    """`shared` keeps the moments already restored, since several responses have one set between them."""
    response = Factor.parse(saved.response, FUNCTIONS, design.formula.constants)
    design = replace(design, formula=replace(design.formula, text=saved.formula, responses=(response,)))
    check_design(design)
    design = design.without_instruments()
    layout = Layout(
        design, {column: tuple(levels) for column, levels in saved.levels.items()}, saved.all_levels
    )
    layout.check_width(len(saved.columns))
    require(
        list(layout.names) == saved.columns and set(saved.ranges) <= set(design.ranged), "the list of columns"
    )
    require(
        set(saved.levels) == {column for f in design.factors if (column := design.category(f))},
        "the list of levels",
    )
    size, moments = len(saved.columns), None
    solution = replace(_solution(saved, size), shrinkage=restored_shrinkage(saved, design))
    levels = restored_levels(saved.absorbed, layout, solution.shrinkage)
    robust = restored_robust(saved.robust, solution, levels)
    if (index := saved.moments_index) is not None and file.moments is not None:
        moments = shared[index] = shared.get(index) or restored_moments(file.moments[index], design, levels)
        require(response_key(saved.moments_response) in moments.keys, "the moments' response")
    elif levels:  # its intervals need each level's means
        solution = replace(solution, triangle=None)
    fit = Fit(
        layout=layout,
        solution=solution,
        likelihood=LIKELIHOODS[type(saved.likelihood).__name__](**structs.asdict(saved.likelihood)),
        levels=replace(levels, moments=moments),
        offers=Offers(**structs.asdict(saved.offers)),
        training=TrainingRows(saved.n, saved.log_weights, saved.ranges, saved.means),
        moments=moments,
        response=saved.moments_response,
        robust=robust,
        calibration=restored_calibration(saved.calibration),
        odd_rows=restored_odd_rows(saved.odd_rows, size),
        kept_drivers=restored_drivers(saved.drivers, layout),
        kept_df=None if saved.coefficient_df is None else restored_array(saved.coefficient_df, size),
    )
    record = Record(
        trained_on=saved.trained_on,
        n_dropped=saved.n_dropped,
        notes=restored_notes(saved.notes),
        penalty=getattr(options, saved.penalty.kind)(**saved.penalty.options) if saved.penalty else None,
        bounds=saved.bounds,
        required=tuple(saved.also_required),
        where=None if saved.where is None else _filter(saved.where, design),
        n_filtered=saved.n_filtered,
        group=(file.model.by, saved.label) if file.model.by else None,
        held_out=None if saved.held_out is None else HeldOut(**structs.asdict(saved.held_out)),
    )
    return fit, record


def _solution(saved: schema.Fit, size: int) -> Solution:
    require(saved.method in get_args(Method), "the method")
    # What is derived from these must stay within the range of doubles.
    explained, total = saved.explained_norm or 0, saved.total_norm
    require(not total or explained / total < 1e100, "the explained sum of squares")
    errors = [error for error in saved.unit_errors or () if error is not None]
    require(all(0 <= error * saved.residual_norm < 1e300 for error in errors), "a standard error")
    triangle, relations = None, {}
    if saved.factor is not None and saved.factor_columns is not None:
        kept = restored_mask(saved.factor_columns, size)
        rank = int(kept.sum())
        require(rank <= limits.MOMENT_COLUMNS, "the factor")
        triangle = Triangle(restored_factor(saved.factor, rank), kept)
    require(len(saved.relations) * size <= limits.MOMENT_CELLS, "the number of relations")
    for column, places, slopes in saved.relations:
        require(column < size, "a relation")
        relations[column] = np.zeros(size)
        relations[column][places] = slopes
    return Solution(
        method=saved.method,  # type: ignore[arg-type]
        estimates=Pair(restored_array(saved.estimates, size), restored_array(saved.estimates_low, size)),
        aliased=restored_mask(saved.aliased, size),
        residual_norm=saved.residual_norm,
        total_norm=saved.total_norm,
        explained_norm=saved.explained_norm,
        df_model=saved.df_model,
        triangle=triangle,
        unit_errors=None if saved.unit_errors is None else restored_array(saved.unit_errors, size),
        relations=relations,
        digits=saved.digits,
        converged=saved.converged,
        noise=saved.noise,
        ridge=saved.ridge,
        lasso=saved.lasso,
        loo_rmse=saved.loo_rmse,
        log_evidence=saved.log_evidence,
        descent=Descent(**structs.asdict(saved.descent)) if saved.descent else None,
        lsqr_steps=saved.lsqr_steps,
        trace=restored_trace(saved.trace, size),
        path=restored_trace(saved.path, size),
    )


def _filter(text: str, design: Design) -> RowFilter:
    """Every column of the filter has a saved type, so any other name was a constant."""
    return replace(RowFilter.parse(text, CONSTANTS.keys() - design.kinds.keys()), zones=design.zones)
