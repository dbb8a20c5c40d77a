"""The coefficients as print and pictures show them. `coefficients` and JSON keep them as fitted."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ordinate.answers.contrasts import Contrasts
from ordinate.fitted.fit import Fit
from ordinate.fitted.statistics import coefficient_columns
from ordinate.model.frames import coefficient_table
from ordinate.model.record import Record
from ordinate.model.text.spelling import printed_term
from ordinate.solvers.penalty import penalty_scales, penalty_ties

FEW_LEVELS = 8  # a penalised category with more is one line


@dataclass(frozen=True)
class FoldedTerm:
    index: int
    label: str
    columns: int
    df: float  # effective; NaN if unknown
    importance: float


@np.errstate(all="ignore")
def folded_terms(fit: Fit, record: Record) -> list[FoldedTerm]:
    """The smooths and the penalised categories of many levels, most important first."""
    layout, solution = fit.layout, fit.solution
    if not fit.offers.shrinks:
        return []
    sizes, shares = fit.term_sizes, np.full(len(layout.keys), np.nan)
    if solution.shrinkage:
        owners, firsts = np.unique(layout.terms, return_index=True)
        shares[:] = 0
        shares[firsts[owners >= 0]] = solution.shrinkage.df[owners[owners >= 0]]
    elif solution.unit_errors is not None and sizes:  # the diagonal of (X'WX + P)⁻¹X'WX
        scales = penalty_scales(layout, sizes.deviations, getattr(record.penalty, "standardize", True))
        shares = 1 - solution.ridge * penalty_ties(layout).shrunk(
            scales, solution.unit_errors, solution.triangle
        )
    elif fit.offers.path == "lasso" and not solution.ridge:
        shares = penalty_ties(layout).are_nonzero(solution.estimates.hi).astype(np.float64)
    found = []
    for index, term in enumerate(fit.design.formula.terms):
        own = layout.terms == index
        many_levels = layout.all_levels and any(map(fit.design.category, term)) and own.sum() > FEW_LEVELS
        if many_levels or layout.smooth[own].any():
            importance = float(sizes.importance[index]) if sizes else np.nan
            df = max(float(shares[own].sum()), 0)
            found.append(FoldedTerm(index, printed_term(fit.design, term), int(own.sum()), df, importance))
    return sorted(found, key=lambda term: -np.nan_to_num(term.importance))


def centred_terms(fit: Fit) -> list[int]:
    """The penalised categories. The intercept could trade places with all of a category's levels at once,
    and the doubt about that, which no prediction feels, would swamp each level's own error."""
    design = fit.design
    if not (fit.layout.all_levels and design.formula.intercept and fit.layout.levels):
        return []
    if fit.solution.unit_errors is not None and fit.solution.triangle is None:
        return []  # the errors of the differences cannot be had
    return [i for i, term in enumerate(design.formula.terms) if len(term) == 1 and design.category(term[0])]


@np.errstate(all="ignore")
def shown_coefficients(fit: Fit) -> pl.DataFrame:
    """A penalised category's levels are differences from their mean, and the intercept takes in that mean."""
    table, centred = coefficient_table(fit, 0.95), centred_terms(fit)
    if not centred:
        return table
    owners, estimates = fit.layout.terms, fit.solution.estimates.hi.copy()
    for own in (owners == index for index in centred):
        estimates[owners < 0] += estimates[own].mean()
        estimates[own] -= estimates[own].mean()
    errors = fit.std_errors().copy()
    if fit.solution.triangle is not None:
        changed = np.flatnonzero(np.isin(owners, [-1, *centred]))
        weights = np.eye(len(owners))[changed]
        for own in (owners == index for index in centred):
            weights[np.ix_(own[changed], own)] -= 1 / own.sum()
            weights[np.ix_(owners[changed] < 0, own)] += 1 / own.sum()
        errors[changed] = Contrasts(weights, np.zeros(len(changed))).errors(fit)
    estimates[fit.solution.aliased] = np.nan
    columns = coefficient_columns(estimates, errors, fit.df_tests, 0.95, tests=False)
    return pl.DataFrame({"term": table["term"], **columns}, nan_to_null=True)
