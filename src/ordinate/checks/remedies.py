"""What to advise for each finding: only what this model takes, and does not have already."""

from collections.abc import Sequence

from ordinate.checks.residual_pass import ResidualSums
from ordinate.design.bases.smooth import Smooth
from ordinate.design.date_parts import split
from ordinate.fitted.fit import Fit
from ordinate.formula.nodes import Name, columns_in, written
from ordinate.text import listed, shell_word


def _log_of_response(fit: Fit, sums: ResidualSums) -> list[str]:
    is_bare = isinstance(fit.design.formula.responses[0].node, Name) and not fit.design.target  # it has tried
    # The least response is a fitted value plus a residual, so a zero comes with their rounding.
    is_positive = -sums.kept["least response"].scores[0] > 1e-12 * abs(fit.training.means[0])
    return ["a log of the response"] if is_bare and is_positive and not fit.design.formula.offsets else []


def _intervals(fit: Fit, others: list[str]) -> str:
    conformal = "--interval conformal" if fit.calibration else "--conformal"
    return f"for honest prediction intervals use {listed([conformal, *others], last='or')}"


def _noise_terms(fit: Fit, columns: Sequence[str]) -> str | None:
    """The noise's terms with these columns added, if the model can take any."""
    design, noise = fit.design, fit.design.noise
    has_chosen = design.target or (fit.noise and not noise)
    if not fit.likelihood.is_least_squares or fit.solution.descent or has_chosen:
        return None
    added = [c for c in columns if c in design.kinds and not (noise and c in noise.predictors)]
    are_codes = [c in fit.layout.levels and design.kinds[c] != "text" for c in added]
    terms = [f"C({written(c)})" if is_code else written(c) for c, is_code in zip(added, are_codes)]
    return " + ".join([noise.formula.text, *terms] if noise else terms) if terms else None


def for_uneven_variance(fit: Fit, sums: ResidualSums, columns: Sequence[str]) -> str:
    """`columns` are those that the spread seems to change with."""
    cure = _without_a_noise_formula(fit, sums)
    if not (terms := _noise_terms(fit, columns)):
        return cure
    return f"fit with --noise {shell_word(terms)} to allow for it" + (
        f" ({cure})" if fit.robust else f", or {cure}"
    )


def _without_a_noise_formula(fit: Fit, sums: ResidualSums) -> str:
    weights = [] if fit.design.weights or fit.noise else ["weights"]
    intervals = _intervals(fit, [*weights, *_log_of_response(fit, sums)])
    if fit.robust:
        return f"the standard errors already allow for it, but {intervals}"
    kind = "HC3" if fit.likelihood.has_gaussian_noise else "HC1"  # leverages are those of least squares
    return f"use --se {kind}, and {intervals}" if fit.offers.robust_errors else intervals


def for_odd_shape(fit: Fit, sums: ResidualSums, *, is_skewed: bool, is_heavy: bool) -> str:
    intervals = _intervals(fit, _log_of_response(fit, sums) if is_skewed else [])
    return intervals + resistant_fits(fit) if is_heavy else intervals


def resistant_fits(fit: Fit) -> str:
    """The end of a sentence, which offers the losses which this model takes, if any."""
    is_plain = fit.likelihood.has_sufficient_moments and fit.offers.robust_errors and not fit.pooled
    if not is_plain or fit.solution.method not in ("least squares", "ridge", "REML"):
        return ""
    losses = "--huber" if fit.offers.shrinks or fit.levels else "--huber or --quantile 0.5"
    sandwich = fit.robust and fit.robust.sandwich
    errors = " (with --se HC1)" if sandwich and sandwich.leverage_power else ""
    return f", or fit with {losses}{errors}, which resists wild rows"


def for_bend(fit: Fit, sums: ResidualSums, column: str | None) -> str:
    if fit.design.target:  # there is no formula to change
        return "a further column that explains it, added to the table, may help"
    design = split(fit.design)  # a smooth of the month is not one of the date
    if column is None:
        bare = (factor.node.name for factor in design.factors if isinstance(factor.node, Name))
        straight = any(name in fit.training.ranges for name in bare)
        options = [*_log_of_response(fit, sums), *(["smooth()"] if straight else []), "an interaction"]
        return f"try {listed(options, last='or')}"
    own = [factor for factor in design.factors if column in columns_in(factor.node)]
    if any(isinstance(f.node, Smooth) and not design.category(f) for f in own):
        return f"give the smooth of {column} a larger df, or try an interaction"
    is_plain = bool(own) and all(isinstance(f.node, Name) for f in own)
    can_log = is_plain and fit.training.ranges[column][0] > 0 and fit.design.kinds[column] == "number"
    return f"try smooth({written(column)})" + (" or its log" if can_log else "")


def for_serial_correlation(fit: Fit) -> str:
    if fit.robust and fit.robust.ties_rows:
        return "check that the lags or clusters of the standard errors cover them"
    if not fit.offers.robust_errors:
        return "intervals will be too narrow, so judge the model with evaluate and --time or --groups"
    cure = "use --se HAC for rows in time order, or --cluster for rows in groups"
    if units := fit.design.formula.grouping_columns:
        cure = f"cluster the errors by {units[0]}"
    sandwich = fit.robust and fit.robust.sandwich
    return f"in place of --se {sandwich.kind}, {cure}" if sandwich else cure


def for_leverage_one(fit: Fit) -> str:
    if fit.levels.are_free:
        unit = " or ".join(grouping.name for grouping in fit.levels.groupings)
        return f"if that row is the only one of its {unit}, it does no harm to the other coefficients"
    cure = (
        "merge rare levels"
        if fit.layout.levels
        else f"use fewer {'columns' if fit.design.target else 'terms'}"
    )
    return cure if fit.layout.all_levels or fit.pooled else f"{cure} or use --ridge auto"
