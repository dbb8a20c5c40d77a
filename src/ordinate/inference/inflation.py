"""Variance inflation, and standardised coefficients, from the moments."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from ordinate.formula.nodes import columns_in
from ordinate.formula.terms import term_label
from ordinate.inference.fit import Fit
from ordinate.kernels.pair import Floats, Ints
from ordinate.kernels.rows import INTERCEPT
from ordinate.solvers.exact import Factored
from ordinate.solvers.problem import Problem


def inflation(fit: Fit) -> pl.DataFrame:
    """Fox and Monette's generalised VIF, which for one column is the usual 1 / (1 − R²).

    Pooled categories take no part.
    """
    problem = fit.problem("Variance inflation")
    indices = [i for i, term in enumerate(fit.design.formula.terms) if term[0].function != "pooled"]
    if fit.pooled:
        columns = np.flatnonzero(np.isin(fit.layout.terms, [-1, *indices]))
        return _inflation(fit, problem.only(columns), fit.layout.terms[columns], indices)
    return _inflation(fit, problem, fit.layout.terms, indices)


def inflation_between_columns(fit: Fit) -> pl.DataFrame:
    """The same among the first terms to use each column, about their means.

    Later terms on a column, such as I(x^2) or x:g after x, overlap with it by design and harm nothing.
    """
    assert fit.moments is not None
    chosen = []
    seen: set[str] = set()
    for index, term in enumerate(fit.design.formula.terms):
        columns = columns_in(*(factor.node for factor in term))
        if seen.isdisjoint(columns):
            chosen.append(index)
            seen.update(columns)
    wanted = set(chosen)
    keys = [] if fit.absorbed else [INTERCEPT]
    keys += [key for key in fit.layout.keys if key[0] in wanted]
    problem = Problem.of(fit.moments, keys, [fit.response])
    return _inflation(fit, problem, np.array([key[0] for key in keys]), chosen)


def _inflation(fit: Fit, problem: Problem, owners: Ints, indices: Sequence[int]) -> pl.DataFrame:
    """`owners` has the term of each of the problem's columns, or -1 for an intercept."""
    triangle = Factored.of(problem).solution().triangle
    assert triangle is not None
    terms, inverse = owners[triangle.kept], triangle.inverse()[triangle.kept]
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


def standardising_factors(fit: Fit) -> Floats:
    """Each column's standard deviation over the response's."""
    spreads = fit.spreads("A standardised coefficient")
    return np.asarray(spreads[:-1] / (spreads[-1] or np.nan))
