"""What to advise for each finding: only what this model takes, and does not have already."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from ordinate.checks.family_advice import is_skewed_amount, suitable_family
from ordinate.checks.residual_pass import ResidualSums
from ordinate.checks.varying_slopes import VaryingSlope
from ordinate.design.bases.smooth import Smooth
from ordinate.design.questions.date_parts import split
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.family import family_of
from ordinate.formula.nodes import Name, columns_in, written
from ordinate.formula.terms import PooledGrouping
from ordinate.text import listed, shell_word

_MANY_SERIES = 20


def _with_log_link(fit: Fit, sums: ResidualSums) -> list[str]:
    """A family keeps the mean and takes zeros. A log is left for the fits that take no family."""
    if family := suitable_family(fit, sums.responses):
        return [f"--family {family}"]
    design, responses = fit.design, sums.responses
    is_bare = isinstance(design.formula.responses[0].node, Name) and not fit.likelihood.link_name
    can_log = is_bare and not (
        responses.negative or responses.zero or design.formula.offsets or design.target
    )
    return ["a log of the response"] if can_log else []


def for_its_kind(fit: Fit, sums: ResidualSums) -> str | None:
    """For yes or no, a count or a skewed amount, where a family is the one cure for several findings."""
    family = suitable_family(fit, sums.responses)
    if family == "binomial":
        return "for probabilities, fit with --family binomial"
    if family and is_skewed_amount(sums):
        return f"fit with --family {family}, which expects skew and a spread that grows with the mean"
    return None


def _has_learned_noise(fit: Fit) -> bool:
    return bool(fit.noise and fit.noise.learned)


def _intervals(fit: Fit, others: list[str]) -> str:
    conformal = "--interval conformal" if fit.calibration else "--conformal"
    return f"for honest prediction intervals use {listed([conformal, *others], last='or')}"


def _noise_terms(fit: Fit, columns: Sequence[str]) -> str | None:
    """The noise's terms with these columns added or curved, if the model can take any."""
    design, noise = fit.design, fit.design.noise
    has_chosen = design.target or (fit.noise and not noise)
    if not fit.likelihood.is_least_squares or fit.solution.descent or has_chosen:
        return None
    present = [":".join(factor.source for factor in term) for term in noise.formula.terms] if noise else []
    terms = dict(zip(present, present))  # a line that the noise has already becomes a curve
    for column in filter(design.kinds.__contains__, columns):
        name, is_category = written(column), column in fit.layout.levels
        if not (noise and column in noise.predictors):
            terms[name] = f"C({name})" if is_category and design.kinds[column] != "text" else name
        elif name in terms and not is_category:
            terms[name] = f"smooth({name})"
    has_offsets = noise and noise.formula.offsets
    return None if has_offsets or [*terms.values()] == present else " + ".join(terms.values())


def for_uneven_variance(fit: Fit, sums: ResidualSums, columns: Sequence[str]) -> str | None:
    """`columns` are those that the spread seems to change with. None if the model allows for it."""
    if _has_learned_noise(fit):  # the intervals do, and the errors of any tests may not
        return "use --se HC3" if fit.offers.robust_errors and not (fit.robust or fit.design.target) else None
    if cure := for_its_kind(fit, sums):
        return (
            cure if fit.robust or not fit.offers.robust_errors else f"{cure}, or keep this fit with --se HC3"
        )
    cure = _without_a_noise_formula(fit, sums)
    if not (terms := _noise_terms(fit, columns)):
        return cure
    return f"fit with --noise {shell_word(terms)} to allow for it" + (
        f" ({cure})" if fit.robust else f", or {cure}"
    )


def _without_a_noise_formula(fit: Fit, sums: ResidualSums) -> str:
    weights = [] if fit.design.weights or fit.noise else ["weights"]
    intervals = _intervals(fit, [*weights, *_with_log_link(fit, sums)])
    if fit.robust:
        return f"the standard errors already allow for it, but {intervals}"
    kind = "HC3" if fit.likelihood.has_gaussian_noise else "HC1"  # leverages are those of least squares
    return f"use --se {kind}, and {intervals}" if fit.offers.robust_errors else intervals


def for_dispersion(fit: Fit) -> str:
    return "use --se HC1" if fit.offers.robust_errors else "judge the model with evaluate"


def for_other_variance(fit: Fit, *, with_mean_alone: bool) -> str | None:
    """Under a family. None where both the errors and the prediction intervals allow for it."""
    cures = ["use --se HC1"] if fit.offers.robust_errors and not (fit.robust or fit.design.target) else []
    if not (fit.noise or (with_mean_alone and not family_of(fit.likelihood).has_dispersion)):
        cures.append("for honest prediction intervals use --noise auto")
    return ", and ".join(cures) or None


def for_odd_shape(fit: Fit, sums: ResidualSums, *, is_skewed: bool, is_heavy: bool) -> str | None:
    if _has_learned_noise(fit):
        return None
    if cure := for_its_kind(fit, sums):
        return cure
    intervals = _intervals(fit, _with_log_link(fit, sums) if is_skewed else [])
    return intervals + for_wild_rows(fit, sums) if is_heavy else intervals


def for_wild_rows(fit: Fit, sums: ResidualSums) -> str:
    """The end of a sentence, if anything helps. A loss would miss the mean of a skewed amount."""
    if cure := for_its_kind(fit, sums):
        return f", or {cure}"
    if not sums.responses.negative and is_skewed_amount(sums):
        return ""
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
        options = [*_with_log_link(fit, sums), *(["smooth()"] if straight else []), "an interaction"]
        return f"try {listed(options, last='or')}"
    own = [factor for factor in design.factors if column in columns_in(factor.node)]
    if any(isinstance(f.node, Smooth) and not design.category(f) for f in own):
        return f"give the smooth of {column} a larger df, or try an interaction"
    is_plain = bool(own) and all(isinstance(f.node, Name) for f in own)
    can_log = is_plain and fit.training.ranges[column][0] > 0 and fit.design.kinds[column] == "number"
    return f"try smooth({written(column)})" + (" or its log" if can_log else "")


def for_varying_slope(fit: Fit, slope: VaryingSlope) -> str | None:
    """None if levels are absorbed, and the errors are clustered already."""
    grouping, design = slope.grouping, fit.design
    wider = replace(grouping, slopes=(*grouping.slopes, slope.term))
    if isinstance(grouping, PooledGrouping) and grouping.parts:
        return f"add {PooledGrouping(grouping.factors, (slope.term,), intercept=False).source}"
    if not design.formula.absorbed:
        new, old = (each.source.replace("(1 + ", "(", 1) for each in (wider, grouping))
        return f"write {new} in place of {old}"
    if fit.robust and fit.robust.ties_rows:
        return None
    cure = f"cluster the errors by {grouping.name}"
    if design.has_pooled:
        return cure
    return f"{cure}, or absorb {wider.source} in place of {grouping.source} if that term is only a control"


def for_serial_correlation(fit: Fit, shares_shocks: bool) -> str:
    if fit.robust and fit.robust.ties_rows:
        return "check that the lags or clusters of the standard errors cover them"
    if not fit.offers.robust_errors:
        return "intervals will be too narrow, so judge the model with evaluate and --time or --groups"
    cure = "use --se HAC for rows in time order, or --cluster for rows in groups"
    if timeline := fit.design.timeline:
        has_many = timeline.n_series >= _MANY_SERIES and not shares_shocks
        cure = f"cluster the errors by {timeline.series}" if has_many else "use --se HAC"
    elif units := fit.design.formula.groupings:
        cure = f"cluster the errors by {units[0].part_names[0]}"
    sandwich = fit.robust and fit.robust.sandwich
    return f"in place of --se {sandwich.kind}, {cure}" if sandwich else cure


def for_lagged_response(fit: Fit) -> str:
    design, further = fit.design, "the response from one step further back"
    if design.target:
        return "judge the model with evaluate and --time"
    if design.response_lags and "diff(" not in (response := design.formula.responses[0].source):
        further = f"lag({response}, {next(k for k in count(1) if k not in design.response_lags)})"
    return f"add {further}, and a lag of each other term"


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
