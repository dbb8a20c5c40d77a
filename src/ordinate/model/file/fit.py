"""One fit in a model file: its coefficients, its factor and its record."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import get_args

import numpy as np

from ordinate import limits, options
from ordinate.design.design import Design
from ordinate.design.function_table import FUNCTIONS
from ordinate.design.layout import Layout
from ordinate.design.rows.row_filter import RowFilter
from ordinate.fitted.fit import Fit, TrainingRows
from ordinate.fitted.likelihoods.registry import LIKELIHOODS
from ordinate.fitted.memory import Memory
from ordinate.fitted.offers import Offers
from ordinate.fitted.predictive.wander import Wander
from ordinate.formula.nodes import CONSTANTS
from ordinate.formula.terms import Factor
from ordinate.kernels.pair import Mask, Pair
from ordinate.kernels.rows import response_key
from ordinate.model.file import optional_parts, schema
from ordinate.model.file.design import check_design
from ordinate.model.file.factors import follows_from_priors, stored_roots, with_factor
from ordinate.model.file.matrices import require, restored_array, restored_triangle, stored_factor
from ordinate.model.file.moments import restored_moments
from ordinate.model.file.noise import restored_noise, stored_noise
from ordinate.model.file.twins import restored_as, stored_as
from ordinate.model.frames import strict
from ordinate.model.record import HeldOut, Latest, Record
from ordinate.moments.moments import Moments
from ordinate.notes import Note, kind_of
from ordinate.prediction.drivers.measurement import Driver
from ordinate.solvers.solution import Descent, Method, Solution


def stored_fit(label: str, fit: Fit, record: Record, places: Mapping[int, int]) -> schema.Fit:
    """`places` has those in the file of the moments that are saved, by their `id`."""
    moments_index = places.get(id(fit.moments))
    solution, triangle = fit.solution, fit.solution.triangle
    sizes = fit.term_sizes if moments_index is None else fit.kept_term_sizes  # or the moments give them again
    is_implied = follows_from_priors(fit)  # and then so do the draws for odd rows
    relations = [(j, np.flatnonzero(r).tolist(), r[r != 0].tolist()) for j, r in solution.relations.items()]
    return stored_as(
        schema.Fit,
        solution,
        record,
        fit.training,
        label=label,
        response=fit.design.formula.responses[0].source,
        formula=fit.design.formula.text,
        notes=stored_notes(record.notes),
        n=float(fit.n),
        log_weights=float(fit.training.log_weights),
        mean_weight=fit.design.weighting.mean,
        design_effect=fit.design.weighting.design_effect,
        levels={column: list(levels) for column, levels in fit.layout.levels.items()},
        all_levels=fit.layout.all_levels,
        also_required=record.required,
        where=record.where and record.where.text,
        offers=stored_as(schema.Offers, fit.offers),
        penalty=record.penalty and schema.Penalty(type(record.penalty).__name__, asdict(record.penalty)),  # type: ignore[arg-type]
        likelihood=stored_as(getattr(schema, fit.likelihood.kind), fit.likelihood),
        columns=list(fit.layout.names),
        estimates=solution.estimates.hi,
        estimates_low=solution.estimates.lo,
        aliased=np.flatnonzero(solution.aliased),
        relations=relations,
        df_model=float(solution.df_model),
        converged=bool(solution.converged),
        noise=strict(solution.noise),
        ridge=float(solution.ridge),
        lasso=float(solution.lasso),
        descent=solution.descent and stored_as(schema.Descent, solution.descent),
        unit_errors=strict(solution.unit_errors),
        factor_columns=triangle and np.flatnonzero(triangle.kept),
        factor=None if is_implied else triangle and stored_factor(triangle.factor),
        prior_roots=stored_roots(solution.prior_roots) if is_implied else None,
        robust=fit.robust and optional_parts.stored_robust(fit.robust),
        absorbed=optional_parts.stored_levels(fit.levels) if fit.levels else None,
        calibration=fit.calibration and stored_as(schema.Calibration, fit.calibration),
        term_sizes=sizes and optional_parts.stored_term_sizes(sizes),
        held_out=_stored_held_out(record.held_out) if record.held_out else None,
        wander=fit.wander and stored_as(schema.Wander, fit.wander),
        drivers=record.drivers and [stored_as(schema.Driver, driver) for driver in record.drivers],
        shrinkage=solution.shrinkage and optional_parts.stored_shrinkage(solution.shrinkage),
        doubt=None if solution.doubt is None else optional_parts.stored_doubt(solution.doubt),
        smooth_p_values=strict(fit.smooth_p_values),
        odd_rows=None if is_implied else fit.odd_rows and optional_parts.stored_odd_rows(fit.odd_rows),
        coefficient_df=fit.coefficient_df,
        trace=solution.trace and optional_parts.stored_trace(solution.trace),
        path=solution.path and optional_parts.stored_trace(solution.path),
        memory=fit.training.memory and stored_as(schema.Memory, fit.training.memory),
        varying_noise=fit.noise and stored_noise(fit.noise),
        gap_deviations=dict(fit.gap_deviations),
        intercept_shift=fit.intercept_shift,
        moments_index=moments_index,
        given_moments_index=places.get(id(fit.given_moments)),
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
    noise = restored_noise(saved.varying_noise) if saved.varying_noise else None
    if noise:
        require(set(noise.columns) <= design.kinds.keys(), "the noise's design")
        design = replace(design, noise=noise.design if noise.joint else None)
    layout = _layout(saved, design)
    design, size, moments, given = layout.design, len(saved.columns), None, None
    solution, tests = _solution(saved, design, size), saved.smooth_p_values
    levels = optional_parts.restored_levels(saved.absorbed, layout, solution.shrinkage)
    if (index := saved.moments_index) is not None and file.moments is not None:
        moments = shared[index] = shared.get(index) or restored_moments(file.moments[index], design, levels)
        require(response_key(saved.moments_response) in moments.keys, "the moments' response")
        if (index := saved.given_moments_index) is not None:
            given = shared[index] = shared.get(index) or restored_moments(file.moments[index], design, levels)
    odd_rows = optional_parts.restored_odd_rows(saved.odd_rows, size) if saved.odd_rows else None
    if moments and saved.prior_roots:
        solution, odd_rows = with_factor(solution, saved, layout, moments)
    robust = optional_parts.restored_robust(saved.robust, solution, levels) if saved.robust else None
    if levels and not moments:  # its intervals need each level's means
        solution = replace(solution, triangle=None)
    sizes = optional_parts.restored_term_sizes(saved.term_sizes, layout) if saved.term_sizes else None
    fit = Fit(
        layout=layout,
        solution=solution,
        likelihood=restored_as(LIKELIHOODS[type(saved.likelihood).__name__], saved.likelihood),
        levels=replace(levels, moments=moments),
        offers=restored_as(Offers, saved.offers),
        training=restored_as(TrainingRows, saved, memory=saved.memory and restored_as(Memory, saved.memory)),
        moments=moments,
        given_moments=given,
        response=saved.moments_response,
        intercept_shift=saved.intercept_shift,
        robust=robust,
        noise=noise,
        kept_gap_deviations=saved.gap_deviations,
        calibration=optional_parts.restored_calibration(saved.calibration) if saved.calibration else None,
        odd_rows=odd_rows,
        wander=restored_as(Wander, saved.wander) if saved.wander else None,
        kept_term_sizes=sizes,
        smooth_p_values=None if tests is None else restored_array(tests, len(design.formula.terms)),
        kept_df=None if saved.coefficient_df is None else restored_array(saved.coefficient_df, size),
    )
    record = restored_as(
        Record,
        saved,
        notes=restored_notes(saved.notes),
        penalty=getattr(options, saved.penalty.kind)(**saved.penalty.options) if saved.penalty else None,
        required=tuple(saved.also_required),
        where=None if saved.where is None else _filter(saved.where, design),
        group=(file.model.by, saved.label) if file.model.by else None,
        held_out=_restored_held_out(saved.held_out) if saved.held_out else None,
        drivers=None if saved.drivers is None else tuple(restored_as(Driver, own) for own in saved.drivers),
    )
    require(all(set(own.columns) <= set(design.predictors) for own in record.drivers or ()), "a driver")
    return fit, record


def _layout(saved: schema.Fit, design: Design) -> Layout:
    """The file's one design, with this fit's response, levels and scale of weights."""
    response = Factor.parse(saved.response, FUNCTIONS, design.formula.constants)
    design = replace(design, formula=replace(design.formula, text=saved.formula, responses=(response,)))
    weighting = replace(design.weighting, mean=saved.mean_weight, design_effect=saved.design_effect)
    design = replace(design, weighting=weighting)
    check_design(design)
    design = design.without_instruments()
    levels = {column: tuple(own) for column, own in saved.levels.items()}
    layout = Layout(design, levels, saved.all_levels)
    layout.check_width(len(saved.columns))
    has_ranges = set(saved.ranges) <= set(design.ranged)
    require(list(layout.names) == saved.columns and has_ranges, "the list of columns")
    require(set(levels) == set(filter(None, map(design.category, design.factors))), "the list of levels")
    return layout


def _solution(saved: schema.Fit, design: Design, size: int) -> Solution:
    require(saved.method in get_args(Method), "the method")
    require(saved.log_weights <= 709 * saved.n, "the weights")
    # What is derived from these must stay within the range of doubles.
    explained, total = saved.explained_norm or 0, saved.total_norm
    require(not total or explained / total < 1e100, "the explained sum of squares")
    errors = [error for error in saved.unit_errors or () if error is not None]
    require(all(0 <= error * saved.residual_norm < 1e300 for error in errors), "a standard error")
    triangle, relations = None, {}
    if saved.factor is not None and saved.factor_columns is not None:
        triangle = restored_triangle(saved.factor, saved.factor_columns, size)
    require(len(saved.relations) * size <= limits.MOMENT_CELLS, "the number of relations")
    for column, places, slopes in saved.relations:
        require(column < size, "a relation")
        relations[column] = np.zeros(size)
        relations[column][places] = slopes
    return restored_as(
        Solution,
        saved,
        estimates=Pair(restored_array(saved.estimates, size), restored_array(saved.estimates_low, size)),
        aliased=_mask(saved.aliased, size),
        triangle=triangle,
        prior_roots=(),
        unit_errors=None if saved.unit_errors is None else restored_array(saved.unit_errors, size),
        relations=relations,
        descent=saved.descent and restored_as(Descent, saved.descent),
        notes=(),  # they are the record's
        shrinkage=optional_parts.restored_shrinkage(saved, design),
        doubt=saved.doubt and optional_parts.restored_doubt(saved.doubt, size),
        trace=saved.trace and optional_parts.restored_trace(saved.trace, size),
        path=saved.path and optional_parts.restored_trace(saved.path, size),
    )


def _mask(places: list[int], size: int) -> Mask:
    mask = np.zeros(size, bool)
    mask[places] = True
    return mask


def _filter(text: str, design: Design) -> RowFilter:
    """Every column of the filter has a saved type, so any other name was a constant."""
    return replace(
        RowFilter.parse(text, CONSTANTS.keys() - design.kinds.keys()),
        zones=design.zones,
        float32_columns=design.float32_columns,
        packed_dates=design.packed_dates,
        reads_as_format_2=design.reads_as_format_2,
    )


def _stored_held_out(found: HeldOut) -> schema.HeldOut:
    return stored_as(schema.HeldOut, found, latest=found.latest and stored_as(schema.Latest, found.latest))


def _restored_held_out(saved: schema.HeldOut) -> HeldOut:
    return restored_as(HeldOut, saved, latest=saved.latest and restored_as(Latest, saved.latest))
