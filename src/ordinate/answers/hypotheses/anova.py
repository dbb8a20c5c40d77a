"""Analysis of variance: a test for each whole term, from the moments."""

import math

import numpy as np
import polars as pl

from ordinate.answers.contrasts import Contrasts
from ordinate.answers.hypotheses.sum_coding import sum_coded
from ordinate.covariance.wald import wald_test
from ordinate.errors import OptionError
from ordinate.fitted.fit import Fit
from ordinate.fitted.statistics import f_p_value
from ordinate.formula.terms import term_label
from ordinate.kernels.pair import Floats, Mask
from ordinate.solvers.exact import Factored
from ordinate.text import listed, quoted

_Row = tuple[str, float, float, float, float]  # the term, its df and sum of squares, F and its second df


def _table(fit: Fit, rows: list[_Row]) -> pl.DataFrame:
    rows.append(("Residuals", fit.df_resid, fit.solution.residual_norm**2, math.nan, math.nan))
    terms, *numbers = zip(*rows)
    df, squares, f, df_tests = np.array(numbers, dtype=np.float64)
    if not fit.likelihood.is_least_squares:  # the tests are Wald's
        squares = np.full(len(df), np.nan)
    with np.errstate(all="ignore"):
        columns = {"df": df.astype(np.int64), "sum_sq": squares, "mean_sq": squares / df, "statistic": f}
    return pl.DataFrame({"term": terms, **columns, "p_value": f_p_value(f, df, df_tests)}, nan_to_null=True)


def _row(fit: Fit, term: int, axes: Floats, effects: Floats, tested: Floats | None = None) -> _Row:
    """`axes` are orthonormal whitened rows, and `effects` the whitened estimates."""
    tested = axes if tested is None else tested
    label = term_label(fit.design.formula.terms[term]) if term >= 0 else "Intercept"
    return label, len(axes), float(np.square(axes @ effects).sum()), *wald_test(fit, tested, tested @ effects)


def sequential(fit: Fit) -> pl.DataFrame:
    """What each term adds to those before it. As in R, a term that is wholly aliased has no row."""
    if not fit.likelihood.link_name:  # a family's tests are Wald's, on the working rows
        fit.require_squares("A sequential ANOVA", "Ask for type II, whose tests are Wald's.")
    effects, terms = _effects(fit), fit.layout.terms[fit.triangle("ANOVA").kept]
    axes = np.eye(len(terms))
    rows = [_row(fit, term, axes[terms == term], effects) for term in np.unique(terms[terms >= 0])]
    return _table(fit, rows)


def directions_of(fit: Fit, dropped: Mask) -> Floats:
    """Orthonormal whitened rows that span what these columns add to all the others."""
    triangle = fit.triangle("ANOVA", least_squares=True)
    directions = triangle.inverse()[dropped & triangle.kept]
    # The other terms' aliased columns may step in for some of what is dropped.
    standing_in = [r[dropped & triangle.kept] for j, r in fit.solution.relations.items() if not dropped[j]]
    if len(directions) and np.any(standing_in):
        from scipy.linalg import null_space

        relations = np.array([r / np.abs(r).max() for r in standing_in if r.any()])
        directions = null_space(relations, rcond=1e-10).T @ directions
    return np.asarray(np.linalg.qr(directions.T)[0].T)


def _effects(fit: Fit) -> Floats:
    """The whitened estimates. For least squares they are Q'y, as R's `effects` gives them."""
    kept = fit.triangle("ANOVA", least_squares=True).kept
    if not fit.likelihood.is_least_squares:
        return fit.whitened_estimates()
    return np.asarray(Factored.of(fit.problem("ANOVA")).effects()[0, kept])


def relatives_of(fit: Fit, index: int) -> Mask:
    """The columns of the interactions that contain a term."""
    terms = fit.design.formula.terms
    return np.isin(fit.layout.terms, [i for i, other in enumerate(terms) if set(terms[index]) < set(other)])


def drop_one(fit: Fit) -> pl.DataFrame:
    """What each term adds to all the others, leaving alone a term that an interaction contains."""
    terms, effects = fit.design.formula.terms, _effects(fit)
    outer = [i for i, term in enumerate(terms) if not any(set(term) < set(other) for other in terms)]
    return _table(fit, [_row(fit, i, directions_of(fit, fit.layout.terms == i), effects) for i in outer])


def type_two(fit: Fit) -> pl.DataFrame:
    """What each term adds to all those that do not contain it.

    As in `car`, a robust test takes the part of the term that is uncorrelated, under that covariance, with
    its interactions.
    """
    from scipy.linalg import null_space

    effects, rows = _effects(fit), []
    for index in range(len(fit.design.formula.terms)):
        relatives = relatives_of(fit, index)
        inner = directions_of(fit, relatives)
        both = directions_of(fit, relatives | (fit.layout.terms == index))
        own = tested = null_space(inner @ both.T).T @ both if len(inner) else both
        if len(inner) and (meat := fit.meat) is not None:
            tested = own - own @ meat @ inner.T @ np.linalg.pinv(inner @ meat @ inner.T) @ inner
        rows.append(_row(fit, index, own, effects, tested))
    return _table(fit, rows)


def sum_coded_rows(fit: Fit, index: int) -> Floats:
    weights = sum_coded(fit.layout, index)
    if Contrasts(weights, np.zeros(len(weights))).unsettled(fit):
        aliased = listed(quoted(fit.layout.names[j]) for j in fit.solution.relations)
        raise OptionError(
            f"Type III tests are not estimable here, since {aliased} is aliased, as with an empty cell. "
            "Use type II."
        )
    return weights


def type_three(fit: Fit) -> pl.DataFrame:
    """Whether each term would be zero, were every category coded to sum to zero."""
    effects, triangle, rows = _effects(fit), fit.triangle("ANOVA"), []
    for index in range(-1 if fit.design.has_intercept_column else 0, len(fit.design.formula.terms)):
        axes = np.linalg.qr(triangle.whitened(sum_coded_rows(fit, index)).T)[0].T
        rows.append(_row(fit, index, axes, effects))
    return _table(fit, rows)


KINDS = {"sequential": sequential, "drop-one": drop_one, "II": type_two, "III": type_three}
