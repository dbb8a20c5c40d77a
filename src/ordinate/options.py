"""The small objects that choose a solver, a prior or a loss, and the checks of a single option."""

import math
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Literal

from ordinate import limits
from ordinate.arguments import check_fields
from ordinate.errors import OptionError
from ordinate.text import as_typed, quoted

Strength = float | Literal["auto"] | Sequence[float]


def check_number(name: str, value: Any, low: float, high: float = math.inf, *, strict: bool = False) -> None:
    if not isinstance(value, Real) or not low <= float(value) < high or (strict and value == low):
        limit = f"above {low:g}" if strict else f"{low:g} or more"
        ceiling = f" and below {high:g}" if high < math.inf else ""
        raise OptionError(f"{name} is {value!r}. Give a number, {limit}{ceiling}.")


def check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or not least <= int(value) < 2**63:
        raise OptionError(f"{name} is {value!r}. Give a whole number, {least} or more.")


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        named = ", ".join(repr(choice) for choice in choices if choice is not None)
        raise OptionError(f"{name} is {value!r}. Give one of {named}.")


def _tidy_strength(options: object, field: str, flag: str) -> None:
    value, name = getattr(options, field), as_typed(flag, field)
    if isinstance(value, str):
        if value != "auto":
            raise OptionError(f"{name} is {value!r}. Give a number, 0 or more, or 'auto'.")
    elif hasattr(value, "__len__") and getattr(value, "ndim", None) != 0 and len(value):
        for each in value:
            check_number(f"A candidate for {name}", each, 0, strict=True)
        object.__setattr__(options, field, tuple(sorted(map(float, value), reverse=True)))
    else:
        check_number(name, value, 0)
        object.__setattr__(options, field, float(value))


@dataclass(frozen=True)
class Ridge:
    """A Gaussian prior: adds `strength`·Σθ² to the squared error.

    `"auto"`, or a list of candidates, picks the strength by exact leave-one-out error.

    >>> import ordinate as od
    >>> data = {"y": [1.0, 2, 3, 4], "x": [1.0, 2, 3, 4]}
    >>> round(od.fit(data, "y ~ x", penalty=od.Ridge(4)).estimates["x"], 12)
    0.5
    """

    strength: Strength = "auto"
    _: KW_ONLY
    standardize: bool = True

    def __post_init__(self) -> None:
        check_fields(self)
        _tidy_strength(self, "strength", "--ridge")


@dataclass(frozen=True)
class Lasso:
    """A Laplace prior: adds `strength`·Σ|θ|, and with `ridge` also ridge·Σθ² (the elastic net).

    `"auto"`, or a list of candidates, picks by the error over `folds` seeded folds.

    >>> import ordinate as od
    >>> data = {"y": [1.0, 2, 3, 4], "x": [1.0, 2, 3, 4]}
    >>> od.fit(data, "y ~ x", penalty=od.Lasso(100)).estimates["x"]
    0.0
    """

    strength: Strength = "auto"
    _: KW_ONLY
    ridge: Strength = 0.0
    standardize: bool = True
    folds: int = 10

    def __post_init__(self) -> None:
        check_fields(self)
        _tidy_strength(self, "strength", "--lasso")
        _tidy_strength(self, "ridge", "--ridge")
        check_count("folds", self.folds, 2)


@dataclass(frozen=True)
class Bayes:
    """The conjugate posterior: θ ~ N(0, σ²/`strength`) and σ² ~ inverse gamma(`noise_shape`, `noise_scale`).

    `"auto"` picks the strength of greatest evidence. The default prior on σ² is 1/σ².

    >>> import ordinate as od
    >>> data = {"y": [1.0, 2.2, 2.9, 4.1], "x": [1.0, 2, 3, 4]}
    >>> od.fit(data, "y ~ x", penalty=od.Bayes()).sample(100, seed=1).shape
    (100, 3)
    """

    strength: float | Literal["auto"] = "auto"
    _: KW_ONLY
    standardize: bool = True
    noise_shape: float = 0.0
    noise_scale: float = 0.0

    def __post_init__(self) -> None:
        check_fields(self)
        if not isinstance(self.strength, str) or self.strength != "auto":
            check_number(as_typed("--ridge", "strength"), self.strength, 0, strict=True)
        check_number("noise_shape", self.noise_shape, 0)
        check_number("noise_scale", self.noise_scale, 0)


@dataclass(frozen=True)
class MinNorm:
    """Of all least-squares answers to a singular problem, the one with the least Σθ².

    >>> import ordinate as od
    >>> data = {"y": [2.0, 4, 6], "a": [1.0, 2, 3], "b": [1.0, 2, 3]}
    >>> round(od.fit(data, "y ~ a + b", penalty=od.MinNorm()).estimates["b"], 12)
    1.0
    """


@dataclass(frozen=True, kw_only=True)
class GradientDescent:
    """Batch gradient descent on the moments.

    Args:
        learning_rate: A fixed rate. By default it comes from the curvature.
        tol: Stop when θ changes by less than this share, and the gradient puts the optimum as near.
        max_steps: Give up, as not converged, after this many steps.
        line_search: Take the best step along each gradient.
        momentum: The share of the last step that is kept. By default it is used only where the
            rate is not given and plain descent would crawl.
        precondition: Centre and scale inside. That changes the path and never the optimum.

    >>> import ordinate as od
    >>> solver = od.GradientDescent(learning_rate=0.1, precondition=False)
    >>> od.fit({"y": [2.0, 4], "x": [1.0, 2]}, "y ~ 0 + x", solver=solver).trace["x"][:3].to_list()
    [0.0, 1.0, 1.5]
    """

    learning_rate: float | None = None
    tol: float = 1e-10
    max_steps: int = 100_000
    line_search: bool = False
    momentum: float | None = None
    precondition: bool = True

    def __post_init__(self) -> None:
        check_fields(self)
        _check_descent(self.learning_rate, self.tol)
        check_count(as_typed("--max-steps", "max_steps"), self.max_steps, 1)
        if self.momentum is not None:
            check_number(as_typed("--momentum", "momentum"), self.momentum, 0, 1)
        if self.line_search and (self.learning_rate or self.momentum):
            raise OptionError(
                "A line search picks its own steps. Leave out the learning rate and the momentum."
            )


@dataclass(frozen=True, kw_only=True)
class SGD:
    """Stochastic gradient descent: the LMS rule, streamed over the rows.

    Args:
        learning_rate: The first rate. By default it comes from the size of the rows.
        schedule: `"constant"` or `"decay"`. By default a given rate is constant and ours decays.
        epochs: The most passes over the rows. By default 100, and more on a small table.
        batch_size: Rows whose steps are added up.
        shuffle: Visit the rows in a new seeded order each epoch.
        average: Report the mean of the iterates over the later half of the epochs.
        tol: Stop when the loss is within this share of its least.
        precondition: Centre and scale inside.

    >>> import ordinate as od
    >>> data = {"y": [1.0, 3.1, 4.9, 7.2], "x": [0.0, 1, 2, 3]}
    >>> round(od.fit(data, "y ~ x", solver=od.SGD()).estimates["x"], 1)
    2.0
    """

    learning_rate: float | None = None
    schedule: Literal["constant", "decay"] | None = None
    epochs: int | None = None
    batch_size: int = 1
    shuffle: bool = True
    average: bool = True
    tol: float = 1e-4
    precondition: bool = True

    def __post_init__(self) -> None:
        check_fields(self)
        _check_descent(self.learning_rate, self.tol)
        check_choice(as_typed("--schedule", "schedule"), self.schedule, ("constant", "decay", None))
        check_count(as_typed("--batch-size", "batch_size"), self.batch_size, 1)
        if self.epochs is not None:
            check_count(as_typed("--epochs", "epochs"), self.epochs, 1)


@dataclass(frozen=True)
class Loss:
    """What `loss=` takes. It asks for the likelihood of the same name, and gives that its fields."""

    @property
    def several(self) -> tuple["Loss", ...]:
        """The loss of each model, if it asks for a model for each of a list."""
        return ()


@dataclass(frozen=True)
class Huber(Loss):
    """Huber's loss: squared up to `threshold` scales from the fit, and absolute beyond.

    The scale comes from the median absolute residual. The default is 95% efficient under Gaussian noise.

    >>> import ordinate as od
    >>> data = {"y": [1.0, 2.1, 2.9, 4.0, 5.1, 5.9, 700], "x": [1.0, 2, 3, 4, 5, 6, 7]}
    >>> round(od.fit(data, "y ~ x", loss=od.Huber()).estimates["x"])
    1
    """

    threshold: float = 1.345

    def __post_init__(self) -> None:
        check_fields(self)
        check_number("threshold", self.threshold, 0, strict=True)
        object.__setattr__(self, "threshold", float(self.threshold))


@dataclass(frozen=True)
class Quantile(Loss):
    """The pinball loss, whose fit has the share `q` of the rows below it. The default is the median.

    A list of quantiles gives `Models`, keyed by quantile from low to high, which share their passes.

    >>> import ordinate as od
    >>> od.fit({"y": [1.0, 2, 3, 4, 500]}, "y ~ 1", loss=od.Quantile(0.5)).estimates
    {'Intercept': 3.0}
    >>> od.fit({"y": [1.0, 2, 3, 4, 500]}, "y ~ 1", loss=od.Quantile([0.25, 0.75]))[0.75].estimates
    {'Intercept': 4.0}
    """

    q: float | Sequence[float] = 0.5

    def __post_init__(self) -> None:
        check_fields(self)
        name, is_list = as_typed("--quantile", "q"), isinstance(self.q, Iterable)
        given: list[Any] = (
            [*self.q] if isinstance(self.q, Iterable) and not isinstance(self.q, str) else [self.q]
        )
        for q in given:
            check_number(name, q, 0, 1, strict=True)
        # np.arange(0.1, 1, 0.1) has 0.30000000000000004, which must be found as 0.3.
        each = sorted(float(f"{float(q):.15g}") for q in given)
        if not 0 < len(set(each)) == len(each) <= limits.QUANTILES:
            raise OptionError(
                f"{name} is {reprlib.repr(each)}. Give from 1 to {limits.QUANTILES} quantiles, each once."
            )
        object.__setattr__(self, "q", tuple(each) if is_list else float(given[0]))

    @property
    def several(self) -> tuple[Loss, ...]:
        return tuple(map(Quantile, self.q)) if isinstance(self.q, tuple) else ()


def _check_descent(learning_rate: float | None, tol: float) -> None:
    if learning_rate is not None:
        check_number(as_typed("--learning-rate", "learning_rate"), learning_rate, 0, strict=True)
    check_number(as_typed("--tol", "tol"), tol, 0, 1)


Penalty = Ridge | Lasso | Bayes | MinNorm
Solver = GradientDescent | SGD
Bounds = Mapping[str, tuple[float | None, float | None]]
Direction = Literal["rising", "falling"]
Directions = Mapping[str, Direction]  # by column
SIGNS = {"rising": 1, "falling": -1}
EVERY_TERM = "*"  # as the name of a bound

_SOLVERS = {"exact": None, "gd": GradientDescent(), "sgd": SGD()}


def solver_of(given: Any) -> Solver | None:
    if isinstance(given, str):
        check_choice(as_typed("--solver", "solver"), given, tuple(_SOLVERS))
        return _SOLVERS[given]
    if not isinstance(given, Solver | None):
        advice = "Give GradientDescent(), SGD(), or nothing for the exact one."
        raise OptionError(f"solver is {given!r}. {advice}")
    return given


def penalty_of(given: Any) -> Penalty | None:
    """A strength of zero is no penalty of that kind."""
    if not isinstance(given, Penalty | None):
        raise OptionError(f"penalty is {given!r}. Give Ridge(), Lasso(), Bayes() or MinNorm().")
    if isinstance(given, Lasso) and given.strength == 0:
        given = Ridge(given.ridge, standardize=given.standardize)
    return None if isinstance(given, Ridge) and given.strength == 0 else given


def loss_of(given: Any) -> Loss | None:
    if not isinstance(given, Loss | None):
        raise OptionError(f"loss is {given!r}. Give Huber(), Quantile(0.5), or nothing for least squares.")
    return given


def bounds_of(given: Any) -> Bounds:
    if given is None:
        return {}
    if isinstance(given, str) and given == "positive":
        return {EVERY_TERM: (0.0, None)}
    if not isinstance(given, Mapping):
        raise OptionError("Give bounds as 'positive', or as ranges by term, such as {'area': (0, None)}.")
    bounds: dict[str, tuple[float | None, float | None]] = {}
    for name, ends in given.items():
        try:
            low, high = ends
            low = -math.inf if low is None else float(low)
            high = math.inf if high is None else float(high)
        except (TypeError, ValueError):
            low = high = math.nan
        if not low <= high or low == math.inf or high == -math.inf:
            raise OptionError(
                f"The bounds of {quoted(name)} are {ends!r}. "
                "Give a low and a high number, in that order; None is no bound."
            )
        bounds[str(name)] = (low if low > -math.inf else None, high if high < math.inf else None)
    return bounds


def directions_of(given: Any) -> Directions:
    if not isinstance(given, Mapping | None):
        raise OptionError(
            f"monotone is {given!r}. Give a direction for each column, as {{'area': 'rising'}}."
        )
    for column, direction in (given or {}).items():
        check_choice(f"The direction of {quoted(str(column))}", direction, list(SIGNS))
    return {str(column): direction for column, direction in (given or {}).items()}
