"""Tables for whole terms, from the moments: analysis of variance, and variance inflation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from ordinate.errors import OptionError
from ordinate.formula.nodes import columns_in
from ordinate.formula.terms import term_label
from ordinate.inference.fit import Fit
from ordinate.inference.statistics import f_p_value, wald_statistic
from ordinate.kernels.pair import Floats
from ordinate.solvers.exact import Factored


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
    return _table(
        fit,
        [
            _row(fit, term, axes[terms == term], effects[terms == term])
            for term in np.unique(terms[terms >= 0])
        ],
    )


def drop_one(fit: Fit) -> pl.DataFrame:
    """What each term adds to all the others, leaving alone a term that an interaction contains."""
    triangle, problem = fit.triangle("ANOVA", least_squares=True), fit.problem("ANOVA")
    formula, rows, whole = fit.design.formula, [], Factored.of(problem)
    effects, inverse = whole.effects()[0, triangle.kept], triangle.inverse()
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

            directions = (
                null_space(np.array([r / np.abs(r).max() for r in standing_in if r.any()]), rcond=1e-10).T
                @ directions
            )
        axes = np.linalg.qr(directions.T)[0].T
        rows.append(_row(fit, index, axes, axes @ effects))
    return _table(fit, rows)


def nested(fits: Sequence[Fit]) -> pl.DataFrame:
    """Each model against the one before it, with the noise of the largest."""
    largest, rows = fits[-1], []
    for before, fit in zip([None, *fits], fits):
        if fit.solution.is_penalised or fit.solution.unit_errors is None or fit.robust:
            raise OptionError(
                "Models are compared by least squares with classical errors. With robust ones, use wald."
            )
        row: dict[str, Any] = {
            "formula": fit.design.formula.text,
            "df_resid": int(fit.df_resid),
            "rss": fit.solution.residual_norm**2,
        }
        df = squares = f = math.nan
        if before:
            _check_nested(before, fit)
            df, squares = before.df_resid - fit.df_resid, before.solution.residual_norm**2 - row["rss"]
            f = math.nan if not df else squares / df / largest.sigma**2 if largest.sigma else math.inf
        rows.append(
            row
            | {
                "df": df,
                "sum_sq": squares,
                "statistic": f,
                "p_value": float(f_p_value(f, df, largest.df_resid)),
            }
        )
    return pl.DataFrame(rows).fill_nan(None).cast({"df": pl.Int64})


def _check_nested(small: Fit, large: Fit) -> None:
    a, b = small.design, large.design
    names = f"{a.formula.text!r} and {b.formula.text!r}"
    if small.n != large.n or not math.isclose(small.means[0], large.means[0], rel_tol=1e-9, abs_tol=1e-12):
        raise OptionError(
            f"{names} were not fitted to the same response on the same rows ({small.n:,.0f} and {large.n:,.0f}). "
            "Drop the incomplete rows first, so that both see the same."
        )
    # Bases can nest without sharing a term, as x does in poly(x, 2): then the columns must at least be shared.
    shared = (
        set(a.predictors) <= set(b.predictors)
        and a.weights == b.weights
        and a.formula.responses == b.formula.responses
    )
    extra = set(map(frozenset, a.formula.terms)) - set(map(frozenset, b.formula.terms))
    widened = {
        c
        for term in b.formula.terms
        for f in term
        if f.function in ("poly", "bs", "ns", "C")
        for c in columns_in(f.node)
    }
    plausible = all(widened & set(columns_in(*(f.node for f in term))) for term in extra)
    if not (shared and plausible) or large.solution.residual_norm > small.solution.residual_norm * (
        1 + 1e-12
    ):
        raise OptionError(f"{names} are not nested. Compare them by AIC, or with evaluate.")


def inflation(fit: Fit) -> pl.DataFrame:
    """Fox and Monette's generalised VIF, which for one column is the usual 1 / (1 − R²)."""
    factored = Factored.of(fit.problem("Variance inflation"))
    triangle, first = factored.solution().triangle, int(fit.design.has_intercept_column)
    assert triangle is not None
    terms, inverse = fit.layout.terms[triangle.kept], triangle.inverse()[triangle.kept]
    rows = []
    for index, term in enumerate(fit.design.formula.terms):
        own = terms == index
        sides = (np.linalg.qr(part[own, first:].T, mode="r").diagonal() for part in (triangle.lower, inverse))
        log_vif = 2 * sum(float(np.log(np.abs(side)).sum()) for side in sides) if own.any() else math.inf
        with np.errstate(over="ignore"):
            rows.append(
                (
                    term_label(term),
                    int(own.sum()),
                    float(np.exp(log_vif)),
                    float(np.exp(log_vif / max(own.sum(), 1))),
                )
            )
    return pl.DataFrame(
        rows,
        schema={"term": pl.String, "df": pl.Int64, "vif": pl.Float64, "vif_per_df": pl.Float64},
        orient="row",
    )


def standardising_factors(fit: Fit) -> Floats:
    """Each column's standard deviation over the response's."""
    spreads = fit.problem("A standardised coefficient").spreads()[0]
    return np.asarray(spreads[:-1] / (spreads[-1] or np.nan))
