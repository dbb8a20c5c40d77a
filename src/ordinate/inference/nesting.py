"""F tests between nested models, and what can be told of their nesting without the rows."""

import math
from collections.abc import Sequence
from typing import Any

import polars as pl

from ordinate.design.design import Design
from ordinate.errors import OptionError, warn
from ordinate.formula.functions import option
from ordinate.formula.nodes import Call, columns_in
from ordinate.formula.terms import Factor, Term
from ordinate.inference.fit import Fit
from ordinate.inference.statistics import f_p_value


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
            df = before.df_resid - fit.df_resid
            squares = max(before.solution.residual_norm**2 - row["rss"], 0.0)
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
    same = a.formula.responses == b.formula.responses and (a.weights, a.frequency) == (b.weights, b.frequency)
    if not same:
        raise OptionError(f"{names} must have the same response and the same weights to be compared.")
    spread = small.solution.total_norm / small.n**0.5 if a.weights is None else 0.0
    if small.n != large.n or not math.isclose(*(f.means[0] for f in (small, large)), abs_tol=1e-9 * spread):
        raise OptionError(
            f"{names} were not fitted to the same rows ({small.n:,.0f} and {large.n:,.0f} of them). "
            "Drop the incomplete rows first, so that both see the same."
        )
    worse = large.solution.residual_norm > small.solution.residual_norm * (1 + 1e-12)
    if worse or not set(a.predictors) <= set(b.predictors):
        raise OptionError(f"{names} are not nested. Compare them by AIC, or with evaluate.")
    if not _shows_nesting(a, b):
        warn(
            f"The formulas {names} do not show that they are nested. "
            "The F test holds only if the second can reproduce every fit of the first."
        )


def _shows_nesting(small: Design, large: Design) -> bool:
    def terms(design: Design) -> list[Term]:
        absorbed = design.formula.absorbed
        return [*design.formula.terms, *([(Factor.column(absorbed),)] if absorbed else [])]

    def spans(other: Factor, factor: Factor) -> bool:
        if column := large.category(other):
            return columns_in(factor.node) == [column]
        node, degree = factor.node, 1
        if isinstance(node, Call) and node.function == "poly":
            degree, node = option(node, "degree"), node.arguments[0]
        if isinstance(other.node, Call) and other.function in ("poly", "bs", "ns", "smooth"):
            reach = option(other.node, "degree") if other.function in ("poly", "bs") else 1
            if other.node.arguments[0] == node and degree <= reach:
                return True
        return other == factor

    def is_within(term: Term, other: Term) -> bool:
        return len(term) == len(other) and all(any(spans(o, factor) for o in other) for factor in term)

    constant = large.formula.intercept or any(all(map(large.category, term)) for term in large.formula.terms)
    return (
        (constant or not small.formula.intercept)
        and set(small.formula.offsets) == set(large.formula.offsets)
        and all(any(is_within(term, other) for other in terms(large)) for term in terms(small))
    )
