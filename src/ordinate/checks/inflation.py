"""Variance inflation, and standardised coefficients, from the moments."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from ordinate.design.bases.bumps import Joint
from ordinate.design.bases.smooth import Side
from ordinate.design.design import Design
from ordinate.design.questions.date_parts import split
from ordinate.fitted.fit import Fit
from ordinate.formula.functions import Pooled
from ordinate.formula.terms import has, term_columns, term_label
from ordinate.kernels.pair import Floats
from ordinate.kernels.rows import INTERCEPT, Key
from ordinate.moments.moments import Moments
from ordinate.solvers.exact import Factored
from ordinate.solvers.problem import Problem


def inflation(fit: Fit) -> pl.DataFrame:
    """Fox and Monette's generalised VIF, which for one column is the usual 1 / (1 − R²).

    A surface's columns can mimic any other term on either of its sides, and only the priors tell them apart.
    Such a surface has no figure, and takes no part in the others'. Nor do pooled categories.
    """
    moments, terms = fit.moments_for("Variance inflation"), split(fit.design).formula.terms
    overlapping = overlapping_terms(fit.design)
    shown = [index for index, term in enumerate(terms) if not has(term, Pooled)]
    taking_part = {-1, *shown} - overlapping
    keys = [key for key in fit.layout.keys if key[0] in taking_part]
    table = _inflation(fit, fit.levels.within(moments), keys, shown)
    is_known = pl.Series([index not in overlapping for index in shown], dtype=pl.Boolean)
    return table.with_columns(pl.when(is_known).then(pl.exclude("term")))


def overlapping_terms(design: Design) -> set[int]:
    """The surfaces that share a column with another term."""
    terms = split(design).formula.terms
    columns = [term_columns(term) for term in terms]
    uses = Counter(column for own in columns for column in own)
    surfaces = [index for index, term in enumerate(terms) if has(term, Side) or has(term, Joint)]
    return {index for index in surfaces if any(uses[column] > 1 for column in columns[index])}


def inflation_between_columns(fit: Fit) -> pl.DataFrame:
    """The same among the first terms to use each column, about their means.

    Later terms on a column, such as I(x^2) or x:g after x, overlap with it by design and harm nothing.
    """
    assert fit.moments is not None
    chosen = []
    seen: set[str] = set()
    for index, term in enumerate(fit.design.formula.terms):
        columns = term_columns(term)
        if seen.isdisjoint(columns):
            chosen.append(index)
            seen.update(columns)
    wanted = set(chosen)
    keys = [] if fit.levels else [INTERCEPT]
    keys += [key for key in fit.layout.keys if key[0] in wanted]
    return _inflation(fit, fit.moments, keys, chosen)


def _inflation(fit: Fit, moments: Moments, keys: Sequence[Key], indices: Sequence[int]) -> pl.DataFrame:
    """Among these columns. A term's is the determinant of its block of X'WX times that of the inverse's."""
    triangle = Factored.of(Problem.of(moments, keys, [fit.response])).solution().triangle
    assert triangle is not None
    terms, inverse = np.array([key[0] for key in keys])[triangle.kept], triangle.inverse()[triangle.kept]
    first = 1 if (terms < 0).any() else 0  # the place of the first slope
    rows = []
    for index in indices:
        own = terms == index
        sides = (np.linalg.qr(part[own, first:].T)[1].diagonal() for part in (triangle.lower, inverse))
        log_vif = 2 * sum(float(np.log(np.abs(side)).sum()) for side in sides) if own.any() else math.inf
        with np.errstate(over="ignore"):
            vifs = np.exp([log_vif, log_vif / max(own.sum(), 1)]).tolist()
        rows.append((term_label(fit.design.formula.terms[index]), int(own.sum()), *vifs))
    schema = {"term": pl.String, "df": pl.Int64, "vif": pl.Float64, "vif_per_df": pl.Float64}
    return pl.DataFrame(rows, schema=schema, orient="row")


def overall_deviations(fit: Fit, purpose: str) -> Floats:
    """Standard deviations of the columns, and last of the response, over all rows: not within levels."""
    moments = fit.given_moments or fit.moments_for(purpose)
    problem = Problem.of(moments.overall, fit.layout.keys, [fit.response])
    return np.asarray(problem.spreads()[0] / problem.weight**0.5)


def standardising_factors(fit: Fit) -> Floats:
    """Each column's standard deviation over the response's. The scale of a link has no unit to take out."""
    deviations = overall_deviations(fit, "A standardised coefficient")
    return np.asarray(deviations[:-1] / (1.0 if fit.likelihood.link_name else deviations[-1] or np.nan))
