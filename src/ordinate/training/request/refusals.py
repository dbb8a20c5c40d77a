"""The options of a fit that do not go together. They are refused before any pass, as the user typed them."""

import re

from ordinate.design.design import Design
from ordinate.errors import OptionError
from ordinate.estimators.base import Estimator
from ordinate.estimators.monotone.uses import typed
from ordinate.fitted.robust import Sandwich
from ordinate.options import EVERY_TERM, SGD, Bayes, Lasso, MinNorm, Ridge
from ordinate.text import as_typed
from ordinate.training.request.request import Request
from ordinate.training.request.slope_checks import check_absorbed_slopes

_ESTIMATOR = "an estimator that does not declare it"
_ROBUST = "Robust errors are for plain least squares, ridge and smooth terms. Leave one of the two out."
_DESCENT = "Descent takes a ridge penalty only. Use the exact solver."
_POOLED = "The evidence chooses its prior. Leave that option out, or write C(g) in place of (1 | g)."
_TWO_STAGE = "Two-stage least squares takes no penalty, prior or bound, and only complete rows. Leave it out."
_ADJUSTED = "It is for plain least squares. Leave the kind of errors out, for the usual clustered ones."
_PANEL = "Absorb that category too, or put all but one before the bar, as C(year)."
_CLUSTERS = "Leave the kind of errors out, or give HC0 for no small-sample factor, or HC2 for few clusters."
_LOSS = "That is for least squares. Leave one of the two out."
_QUANTILE = "A quantile takes no penalty. Give a formula, with a curve as ns(x, df=4), or use Huber's loss."
_NO_MEAN = "It learns the noise about a fit of the mean. For intervals here, use conformal calibration."
_OWN_SPREAD = "A family's spread follows its mean. Leave the noise out, or use --noise auto."
_OWN_NOISE = "A target learns its own noise. Leave the noise out, or give a formula, 'y ~ .', with --auto."
_UNTIED = (
    "That cannot tie neighbouring hats together. Leave it out, or fit a formula with smooth(x) by itself."
)
_GIVEN_STRENGTH = "Give its strength, and compare strengths with evaluate."
_HEIGHTS = "The coefficients of hats are heights. To keep a curve's direction, use --rising or --falling."
_NOT_DRAWN = "Such errors take the weights for precisions. Leave the kind of errors out, for HC1."
_NO_SPREADS = (
    "Random effects would need a weight for each stage of the sampling. "
    "Leave them out or absorb the category, and cluster the errors by the sampling units."
)

# An option, what it does not go with, and what to do.
_REFUSALS = (
    ("monotone", "descent", "Use the exact solver."),
    ("monotone", "bounds", "Leave the bounds out. For the sign of a column's effect, make it monotone too."),
    ("monotone", "no posterior", "Use a ridge penalty, or none."),
    ("monotone", "quantile", "Use Huber's loss, or least squares."),
    ("monotone", "instruments", "Two-stage least squares takes no constraint. Leave it out."),
    ("adjusted clusters", "monotone", _ADJUSTED),
    *(("noise", other, _LOSS) for other in ("loss", "instruments")),
    ("noise", "descent", "Use the exact solver."),
    ("noise", "family", _OWN_SPREAD),
    ("noise", "target", _OWN_NOISE),
    *(("instruments", other, _TWO_STAGE) for other in ("penalty", "auto", "impute", "pooled", "bounds")),
    ("instruments", "descent", "Use the exact solver."),
    ("instruments", "smooth", "Write a curve as ns(x, df=4), which has no prior."),
    *(("loss", other, _LOSS) for other in ("instruments", "pooled", "descent", "bounds", "other penalty")),
    *(("family", other, _LOSS) for other in ("instruments", "descent", "Gaussian prior")),
    ("loss", "adjusted errors", "Leverages are those of least squares. Use HC1."),
    *(("quantile", other, _QUANTILE) for other in ("auto", "penalty", "smooth")),
    *(("auto noise", other, _NO_MEAN) for other in ("loss", "instruments")),
    ("tied hats", "no ties", _UNTIED),
    ("tied hats", "bounded smooth", _HEIGHTS),
    ("random slopes", "auto", "Give a formula without it. A curve may be written as smooth(x)."),
    ("random slopes", "absorbed", "Put that category before the bar, as C(year) or as (1 | year)."),
    ("pooled", "descent", _POOLED),
    ("pooled", "bounds", _POOLED),
    ("pooled", "several absorbed", _PANEL),
    ("pooled", _ESTIMATOR, _POOLED),
    ("robust errors", _ESTIMATOR, _ROBUST),
    ("robust errors", "bounds", _ROBUST),
    ("descent", _ESTIMATOR, _DESCENT),
    ("descent", "bounds", _DESCENT),
    ("bounds", _ESTIMATOR, "Bounds go with least squares, ridge and the lasso."),
    ("absorbed", _ESTIMATOR, "Use the exact solver."),
    ("by", _ESTIMATOR, "Use the exact solver."),
    ("by", "several responses", "Fit each response by itself."),
    ("several quantiles", "by", "Fit one quantile at a time, or one group at a time with --where."),
    ("several quantiles", "several responses", "Fit each response by itself."),
    ("clusters", "errors without clusters", _CLUSTERS),
    ("adjusted clusters", "two clusters", "Cluster by one column, or leave the kind of errors out."),
    ("adjusted clusters", "pooled", _ADJUSTED),
    ("adjusted clusters", "shrinkage", _ADJUSTED),
    ("clusters", "lags", "Choose clustered errors or Newey–West errors."),
    ("lags", "errors without lags", "Lags belong to Newey–West errors, which are HAC."),
    ("Newey–West", "frequency weights", "Newey–West errors need the rows in time order, one by one."),
    ("sampling weights", "classical errors", _NOT_DRAWN),
    ("sampling weights", "pooled", _NO_SPREADS),
    ("sampling weights", "noise", "That needs a likelihood. For intervals that vary, use --noise auto."),
    ("sampling weights", "Bayes", "A posterior needs a likelihood. Use a ridge penalty, or none."),
    *(("tuned on folds", other, _GIVEN_STRENGTH) for other in ("several absorbed", "absorbed slopes")),
)


def refuse_clashes(request: Request, design: Design, estimator: Estimator) -> None:
    check_absorbed_slopes(design)
    given = _given(request, design, estimator)
    for option, other, advice in _REFUSALS:
        if option not in given:
            continue
        if other == _ESTIMATOR:
            clashing = [as_typed(*step.typed_as) for step in estimator.steps if option not in step.takes]
        else:
            clashing = [given[other]] if other in given else []
        if clashing:
            first = re.sub("^a(?=n? )", "A", given[option])
            raise OptionError(f"{first} does not go with {clashing[0]}. {advice}")


def _given(request: Request, design: Design, estimator: Estimator) -> dict[str, str]:
    """The options of the table that are in use, each in the user's own words."""
    formula, likelihood, penalty = design.formula, request.likelihood, request.penalty
    bounds = as_typed("--positive" if EVERY_TERM in request.bounds else "--bound", "bounds=")
    auto = as_typed("--target", "target=") if request.target else as_typed("--auto", "auto=True")
    loss = as_typed(*likelihood.typed_as)
    absorbed = " + ".join(own.label for own in formula.absorbed)
    bounds_a_smooth = any("smooth(" in n or (n == EVERY_TERM and design.has_smooth) for n in request.bounds)
    options = (  # a name, whether it is in use, and the words
        ("descent", request.solver, as_typed("--solver", "solver=")),
        ("bounds", request.bounds, bounds),
        ("monotone", request.monotone, typed(next(iter(request.monotone.values()), ""))),
        ("by", request.by, as_typed("--by", "by=")),
        ("auto", request.auto, auto),
        ("target", request.target, auto),
        ("tied hats", request.auto or design.ties_hats, auto if request.auto else "a smooth with hats="),
        ("no ties", isinstance(request.solver, SGD), as_typed("--solver sgd", "solver=SGD()")),
        ("no ties", isinstance(penalty, MinNorm), as_typed("--min-norm", "penalty=MinNorm()")),
        ("bounded smooth", bounds_a_smooth, "a bound on a smooth"),
        ("noise", design.noise, "a formula for the noise"),
        ("auto noise", request.noise == "auto", as_typed("--noise auto", "noise='auto'")),
        ("impute", request.missing == "impute", as_typed("--missing impute", "missing='impute'")),
        (f"{design.weighting.name} weights", design.weights, design.weighting.typed),
        ("pooled", design.has_pooled, "a random effect"),
        ("random slopes", any(own.slopes for own in formula.pooled), "a random slope"),
        ("absorbed", formula.absorbed, f"an absorbed category (| {absorbed})"),
        ("several absorbed", len(formula.absorbed) > 1, "several absorbed categories"),
        ("absorbed slopes", formula.absorbed and formula.slope_factors, "absorbed slopes"),
        ("several responses", len(formula.responses) > 1, "several responses"),
        ("instruments", formula.instruments, "a formula with instruments"),
        ("smooth", design.has_smooth, "smooth()"),
        ("penalty", penalty, "a penalty"),
        ("other penalty", penalty and not isinstance(penalty, Ridge), "a penalty other than ridge"),
        ("no posterior", isinstance(penalty, Lasso | MinNorm), "a penalty other than ridge or Bayes"),
        ("Bayes", isinstance(penalty, Bayes), as_typed("--bayes", "penalty=Bayes()")),
        ("tuned on folds", isinstance(penalty, Lasso) and estimator.tuned, "a penalty tuned on folds"),
        (likelihood.option, likelihood.option, loss),
        (
            "Gaussian prior",
            penalty and not isinstance(penalty, Ridge | Lasso),
            "a penalty other than ridge or the lasso",
        ),
        ("quantile", not likelihood.is_solved_by_squares, loss),
        ("several quantiles", request.quantiles, "a list of quantiles"),
    )
    given = {name: words for name, is_in_use, words in options if is_in_use}
    if not estimator.offers.tests:
        given["shrinkage"] = given.get("penalty") or given.get("auto") or given.get("smooth", "a prior")
    return given | _given_errors(request)


def _given_errors(request: Request) -> dict[str, str]:
    given = {}
    if request.se == "classical" and not request.cluster and request.lags is None:
        given["classical errors"] = as_typed("--se classical", "se='classical'")
    if request.se and request.se != "classical":
        given["robust errors"] = se = as_typed(f"--se {request.se}", f"se={request.se!r}")
        if request.se == "HAC":
            given["Newey–West"] = given["errors without clusters"] = se
        else:
            given["errors without lags"] = se
        if Sandwich(request.se).leverage_power:
            given["adjusted errors"] = se
            if request.cluster:
                given["adjusted clusters"] = f"{se} with clusters"
    if request.lags is not None:
        given["robust errors"] = given["lags"] = given["Newey–West"] = as_typed("--lags", "lags=")
    if request.cluster:
        given["robust errors"] = given["clusters"] = as_typed("--cluster", "cluster=")
    if len(request.cluster) > 1:
        given["two clusters"] = "two-way clustering"
    return given
