"""Tables for whole terms, from the moments: analysis of variance, and variance inflation."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from ordinate.formula.nodes import columns_in
from ordinate.formula.terms import term_label
from ordinate.inference.fit import Fit
from ordinate.inference.statistics import f_p_value, wald_statistic
from ordinate.kernels.pair import Floats, Ints
from ordinate.kernels.rows import INTERCEPT
from ordinate.solvers.exact import Factored
from ordinate.solvers.problem import Problem


def _table(fit: Fit, rows: list[tuple[str, float, float, float]]) -> pl.DataFrame:
    rows.append(("Residuals", fit.df_resid, fit.solution.residual_norm**2, math.nan))
    terms, *numbers = zip(*rows)
    df, squares, f = np.array(numbers, dtype=np.float64)
    with np.errstate(all="ignore"):
        columns = {
            "sum_sq": squares,
            "mean_sq": squares / df,
            "statistic": f,
            "p_value": f_p_value(f, df, fit.df_tests),
        }
    return pl.DataFrame({"term": terms, "df": df.astype(np.int64), **columns}, nan_to_null=True)


def _row(fit: Fit, term: int, directions: Floats, effects: Floats) -> tuple[str, float, float, float]:
    statistic = wald_statistic(fit, directions, effects) if len(effects) else math.nan
    return term_label(fit.design.formula.terms[term]), len(effects), float(effects @ effects), statistic


def sequential(fit: Fit) -> pl.DataFrame:
    """What each term adds to those before it. As in R, a term that is wholly aliased has no row."""
    kept = fit.triangle("ANOVA", least_squares=True).kept
    effects, terms = Factored.of(fit.problem("ANOVA")).effects()[0, kept], fit.layout.terms[kept]
    axes = np.eye(len(terms))
    present = np.unique(terms[terms >= 0])
    return _table(fit, [_row(fit, term, axes[terms == term], effects[terms == term]) for term in present])


def drop_one(fit: Fit) -> pl.DataFrame:
    """What each term adds to all the others, leaving alone a term that an interaction contains."""
    triangle, problem = fit.triangle("ANOVA", least_squares=True), fit.problem("ANOVA")
    formula = fit.design.formula
    effects = Factored.of(problem).effects()[0, triangle.kept]
    inverse = triangle.inverse()
    rows = []
    for index, term in enumerate(formula.terms):
        if any(set(term) < set(other) for other in formula.terms):
            continue
        own = fit.layout.terms == index
        # The other terms' aliased columns may step in for some of what is dropped.
        standing_in = [
            relation[own & triangle.kept] for j, relation in fit.solution.relations.items() if not own[j]
        ]
        directions = inverse[own & triangle.kept]
        if len(directions) and np.any(standing_in):
            from scipy.linalg import null_space

            scaled = np.array([r / np.abs(r).max() for r in standing_in if r.any()])
            directions = null_space(scaled, rcond=1e-10).T @ directions
        axes = np.linalg.qr(directions.T)[0].T
        rows.append(_row(fit, index, axes, axes @ effects))
    return _table(fit, rows)


def inflation(fit: Fit) -> pl.DataFrame:
    """Fox and Monette's generalised VIF, which for one column is the usual 1 / (1 − R²)."""
    problem = fit.problem("Variance inflation")
    return _inflation(fit, problem, fit.layout.terms, range(len(fit.design.formula.terms)))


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
