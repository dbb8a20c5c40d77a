"""The flags that say how to fit, and their translation into the arguments of `fit` and `evaluate`."""

import functools
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import ordinate as od
from ordinate.cli.options import MOST_USED, each_once, flag, names_in, numbers_in
from ordinate.errors import OptionError
from ordinate.text import quoted

_common = functools.partial(flag, MOST_USED)
_model = functools.partial(flag, "Model")
_losses = functools.partial(flag, "In place of least squares")
_prior = functools.partial(flag, "Penalties and bounds")
_descent = functools.partial(flag, "Descent")
_time = functools.partial(flag, "Time")
_errors = functools.partial(flag, "Errors and intervals")

_SAME_IN_PYTHON = (
    "target family weights frequency_weights sampling_weights missing auto order seed se lags conformal noise"
    " time horizon"
)
_SOLVERS_OF_FLAG = {
    **dict.fromkeys(("learning_rate", "tol", "no_precondition"), ("gd", "sgd")),
    **dict.fromkeys(("max_steps", "line_search", "momentum"), ("gd",)),
    **dict.fromkeys(("epochs", "batch_size", "schedule", "no_shuffle", "no_average"), ("sgd",)),
}


@dataclass(frozen=True)
class Method:
    target: Annotated[
        str | None, _common("In place of a formula: predict this column from all the others.", metavar="COL")
    ] = None
    weights: Annotated[str | None, _model("Precision weights: a column, or 1/area.", metavar="EXPR")] = None
    frequency_weights: Annotated[str | None, _model("How many rows each row stands for.", metavar="EXPR")] = (
        None
    )
    sampling_weights: Annotated[
        str | None, _model("A survey's weights. Errors are robust, and averages weighted.", metavar="EXPR")
    ] = None
    missing: Annotated[Literal["drop", "impute"] | None, _model("What to do with incomplete rows.")] = None
    auto: Annotated[bool, _model("Impute, smooth, find pairs and calendar terms.", "--auto")] = False
    order: Annotated[
        int | None, _model("The most columns in a term of --auto; 1 is additive.", metavar="N")
    ] = None
    noise: Annotated[
        str | None, _model("Terms that log σ is linear in, as in 'x + site'; or auto.", metavar="TERMS")
    ] = None
    by: Annotated[
        list[str] | None,
        _model("Fit one model for each level of a column, a:b or month(day).", metavar="COL"),
    ] = None
    where: Annotated[
        list[str] | None, _common("Use only the rows where this is true. Repeat for more.", metavar="EXPR")
    ] = None
    seed: Annotated[int, _model("For splits, folds and shuffling.")] = 0

    family: Annotated[
        Literal["gaussian", "poisson", "gamma", "binomial"] | None,
        _common("For counts, for amounts above zero, or for yes or no.", metavar="poisson|gamma|binomial"),
    ] = None
    huber: Annotated[bool, _losses("Huber's loss, which weighs wild rows down.", "--huber")] = False
    quantile: Annotated[
        list[str] | None, _losses("Fit this quantile, or several, as in 0.1,0.5,0.9.", metavar="Q")
    ] = None

    ridge: Annotated[
        list[str] | None, _prior("A Gaussian prior: a strength, several, or auto.", metavar="L")
    ] = None
    lasso: Annotated[
        list[str] | None, _prior("A Laplace prior: a strength, several, or auto.", metavar="L")
    ] = None
    bayes: Annotated[bool, _prior("The full posterior; --ridge sets the prior's strength.", "--bayes")] = (
        False
    )
    min_norm: Annotated[bool, _prior("The least-norm answer to a singular problem.", "--min-norm")] = False
    no_standardize: Annotated[bool, _prior("Penalise in the columns' own units.", "--no-standardize")] = False
    positive: Annotated[bool, _prior("No coefficient but the intercept may be negative.", "--positive")] = (
        False
    )
    bound: Annotated[
        list[str] | None, _prior("A term's range; either end may be empty.", metavar="TERM=LOW:HIGH")
    ] = None
    rising: Annotated[
        list[str] | None, _prior("The prediction never falls as this column rises.", metavar="COL")
    ] = None
    falling: Annotated[
        list[str] | None, _prior("The prediction never rises as this column rises.", metavar="COL")
    ] = None

    solver: Annotated[Literal["exact", "gd", "sgd"], _descent("The default is exact.")] = "exact"
    learning_rate: Annotated[float | None, _descent("By default it is chosen for you.", metavar="R")] = None
    tol: Annotated[float | None, _descent("How near the optimum is near enough.")] = None
    no_precondition: Annotated[bool, _descent("Do not centre and scale inside.", "--no-precondition")] = False
    max_steps: Annotated[int | None, _descent("gd: give up after this many steps.")] = None
    line_search: Annotated[bool, _descent("gd: take the best step along each gradient.", "--line-search")] = (
        False
    )
    momentum: Annotated[float | None, _descent("gd: the share of the last step to keep.")] = None
    epochs: Annotated[int | None, _descent("sgd: the most passes over the rows.")] = None
    batch_size: Annotated[int | None, _descent("sgd: rows in each step.")] = None
    schedule: Annotated[Literal["constant", "decay"] | None, _descent("sgd: how the rate changes.")] = None
    no_shuffle: Annotated[bool, _descent("sgd: keep the file's order.", "--no-shuffle")] = False
    no_average: Annotated[bool, _descent("sgd: report the last iterate.", "--no-average")] = False

    time: Annotated[
        str | None,
        _common("The column that orders the rows. evaluate trains on the earlier ones.", metavar="COL"),
    ] = None
    series: Annotated[
        list[str] | None, _time("A column, or a:b, whose levels each have their own times.", metavar="COL")
    ] = None
    horizon: Annotated[
        int | None, _time("The steps ahead to choose lags for, or for evaluate to backtest.", metavar="N")
    ] = None

    se: Annotated[
        Literal["classical", "HC0", "HC1", "HC2", "HC3", "HAC"] | None,
        _common(
            "Robust errors. HAC is Newey–West, or Driscoll–Kraay in a panel. "
            "With --cluster, HC2 and HC3 are CR2 and CR3, for few clusters.",
            metavar="HC0-3|HAC|classical",
        ),
    ] = None
    cluster: Annotated[
        list[str] | None, _common("Cluster by a column, a:b or month(day), or by two.", metavar="COL")
    ] = None
    lags: Annotated[int | None, _errors("How many rows or periods apart HAC errors may be correlated.")] = (
        None
    )
    conformal: Annotated[bool, _errors("Calibrate intervals on held-out errors.", "--conformal")] = False

    def arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SAME_IN_PYTHON.split()} | {
            "where": all_of(self.where),
            "solver": self._solver(),
            "penalty": self._penalty(),
            "loss": self._loss(),
            "bounds": self._bounds(),
            "monotone": self._monotone(),
            "by": names_in(self.by) or None,
            "series": names_in(self.series) or None,
            "cluster": names_in(self.cluster),
        }

    def _solver(self) -> Any:
        options: dict[str, Any] = {}
        for name, solvers in _SOLVERS_OF_FLAG.items():
            value = getattr(self, name)
            if value is None or value is False:
                continue
            if self.solver not in solvers:
                raise OptionError(f"--{name.replace('_', '-')} goes with --solver {' or '.join(solvers)}.")
            options[name.removeprefix("no_")] = False if name.startswith("no_") else value
        if self.solver == "exact":
            return None
        return od.GradientDescent(**options) if self.solver == "gd" else od.SGD(**options)

    def _loss(self) -> Any:
        if not self.quantile:
            return od.Huber() if self.huber else None
        if self.huber:
            raise OptionError("Give --huber or --quantile, not both.")
        quantiles = numbers_in("--quantile", self.quantile)
        return od.Quantile(quantiles if len(quantiles) > 1 else quantiles[0])

    def _penalty(self) -> Any:
        ridge, lasso = _strength("--ridge", self.ridge), _strength("--lasso", self.lasso)
        standardize = not self.no_standardize
        if (self.min_norm and (self.bayes or self.ridge or self.lasso)) or (self.bayes and self.lasso):
            raise OptionError("--min-norm goes with no penalty, and --bayes only with --ridge. Choose one.")
        if self.min_norm:
            return od.MinNorm()
        if self.bayes:
            return od.Bayes("auto" if ridge is None else ridge, standardize=standardize)
        if lasso is not None:
            return od.Lasso(lasso, ridge=ridge or 0.0, standardize=standardize)
        if ridge is not None or ((self.auto or self.target) and self.no_standardize):
            return od.Ridge("auto" if ridge is None else ridge, standardize=standardize)
        if self.no_standardize:
            raise OptionError(
                "--no-standardize goes with --ridge, --lasso or --bayes. For descent, see --no-precondition."
            )
        return None

    def _monotone(self) -> dict[str, str]:
        rising, falling = names_in(self.rising), names_in(self.falling)
        if both := [column for column in rising if column in falling]:
            raise OptionError(f"{quoted(both[0])} is both --rising and --falling. Choose one.")
        return dict.fromkeys(rising, "rising") | dict.fromkeys(falling, "falling")

    def _bounds(self) -> dict[str, tuple[float | None, float | None]] | None:
        bounds = []
        for text in ["*=0:"] * self.positive + (self.bound or []):
            term, _, span = text.rpartition("=")
            try:
                low, high = (float(end) if end.strip() else None for end in span.split(":"))
            except ValueError:
                raise OptionError(
                    f"--bound is {quoted(text)}. Write TERM=LOW:HIGH, such as area=0: or age=-5:5."
                ) from None
            bounds.append((term.strip(), (low, high)))
        return each_once("--bound", bounds) or None


def all_of(filters: list[str] | None) -> str | None:
    from ordinate.design.rows.row_filter import RowFilter

    if not filters or len(filters) == 1:
        return filters[0] if filters else None
    # Each is read by itself, so that a bracket or a quote left open cannot reach into the next.
    return " & ".join(f"({RowFilter.parse(text).text})" for text in filters)


def _strength(name: str, texts: list[str] | None) -> Any:
    if not texts or texts == ["auto"]:
        return "auto" if texts else None
    values = numbers_in(name, texts, "a number, several with commas between, or auto")
    return values if len(values) > 1 else values[0]
