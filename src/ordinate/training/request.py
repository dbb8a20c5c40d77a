"""The options of a fit, checked against each other once."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ordinate.errors import OptionError
from ordinate.inference.robust import KINDS
from ordinate.model.record import Bounds
from ordinate.options import (
    SGD,
    Bayes,
    GradientDescent,
    Lasso,
    MinNorm,
    Penalty,
    Ridge,
    Solver,
    check_choice,
    check_count,
)
from ordinate.text import quoted

EVERY_TERM = "*"


@dataclass(frozen=True, kw_only=True)
class Recipe:
    solver: Solver | None = None
    penalty: Penalty | None = None
    bounds: Bounds = field(default_factory=dict)
    se: str = "classical"
    cluster: tuple[str, ...] = ()
    lags: int | None = None
    impute: bool = False
    auto: bool = False
    conformal: bool = False
    by: str | None = None
    seed: int = 0
    skip_errors: bool = False  # whether clusters only decide which rows are used
    smooths_only: bool = False  # whether the penalty leaves all other terms free

    @staticmethod
    def of(
        *, solver: Any = None, penalty: Any = None, bounds: Any = None, se: str = "classical", cluster: str | Sequence[str] | None = None,
        lags: int | None = None, missing: str | None = None, auto: bool = False, conformal: bool = False, by: str | None = None, seed: int = 0,
    ) -> Recipe:  # fmt: skip
        if isinstance(solver, str):
            check_choice("The solver", solver, ("exact", "gd", "sgd"))
            solver = {"exact": None, "gd": GradientDescent(), "sgd": SGD()}[solver]
        if not isinstance(solver, GradientDescent | SGD | None):
            raise OptionError(
                f"The solver is {solver!r}. Give GradientDescent(), SGD(), or nothing for the exact one."
            )
        if not isinstance(penalty, Ridge | Lasso | Bayes | MinNorm | None):
            raise OptionError(f"The penalty is {penalty!r}. Give Ridge(), Lasso(), Bayes() or MinNorm().")
        if isinstance(penalty, Lasso) and penalty.strength == 0:
            penalty = Ridge(penalty.ridge, standardize=penalty.standardize)
        if isinstance(penalty, Ridge) and penalty.strength == 0:
            penalty = None
        check_choice("--se", se, KINDS)
        check_choice("--missing", missing, ("drop", "impute", None))
        check_count("The seed", seed, 0)
        if lags is not None:
            check_count("--lags", lags, 0)
        if by is not None and not isinstance(by, str):
            raise OptionError(f"by is {by!r}. Give the name of one column.")
        recipe = Recipe(
            solver=solver,
            penalty=Ridge() if auto and penalty is None else penalty,
            bounds=_bounds(bounds),
            se="HAC" if lags is not None and se == "classical" else se,
            cluster=tuple(dict.fromkeys([cluster] if isinstance(cluster, str) else cluster or ())),
            lags=lags,
            impute=missing == "impute" or (auto and missing is None),
            auto=auto,
            conformal=conformal,
            by=by,
            seed=int(seed),
        )
        recipe._check()
        return recipe

    @property
    def is_robust(self) -> bool:
        return (self.se != "classical" or bool(self.cluster)) and not self.skip_errors

    @property
    def is_penalised(self) -> bool:
        return isinstance(self.penalty, Ridge | Lasso | Bayes)

    @property
    def keeps_all_levels(self) -> bool:
        return self.is_penalised and not self.smooths_only

    @property
    def is_plain(self) -> bool:
        return not (self.solver or self.penalty or self.bounds or self.is_robust or self.conformal)

    @property
    def tunes_by_folds(self) -> bool:
        penalty = self.penalty
        return isinstance(penalty, Lasso) and not (
            isinstance(penalty.strength, float) and isinstance(penalty.ridge, float)
        )

    @property
    def also(self) -> tuple[str, ...]:
        """Columns outside the formula that a row must have."""
        return (*self.cluster, *filter(None, [self.by]))

    def _check(self) -> None:
        if self.is_plain:
            return
        tuned_ridge = isinstance(self.penalty, Ridge) and not isinstance(self.penalty.strength, float)
        clashes = {
            "Descent takes a ridge penalty only. For the lasso, Bayes, least norm or bounds, use the exact solver.": (
                self.solver and (isinstance(self.penalty, Lasso | Bayes | MinNorm) or self.bounds)
            ),
            "Bounds go with least squares, the lasso or a ridge penalty of given strength.": (
                self.bounds and (isinstance(self.penalty, Bayes | MinNorm) or tuned_ridge)
            ),
            "Robust and clustered errors are for plain least squares: not for a penalty, bounds or SGD.": (
                self.is_robust and (self.is_penalised or self.bounds or isinstance(self.solver, SGD))
            ),
            "--cluster takes one column or two.": len(self.cluster) > 2,
            f"--cluster does not go with --se {self.se}. Leave --se out, or give HC0 for no small-sample factor.": (
                self.cluster and self.se in ("HC2", "HC3", "HAC")
            ),
            "--lags goes with --se HAC.": self.lags is not None and self.se != "HAC",
            "--by does not go with SGD. Use the exact solver.": self.by and isinstance(self.solver, SGD),
        }
        for message, clash in clashes.items():
            if clash:
                raise OptionError(message)


def as_tuned(penalty: Penalty | None, details: Mapping[str, float]) -> Penalty | None:
    """The penalty with the strengths that a fit ended with."""
    if isinstance(penalty, Lasso):
        return replace(penalty, strength=details["lasso"], ridge=details.get("ridge", 0.0))
    return replace(penalty, strength=details["ridge"]) if isinstance(penalty, Ridge | Bayes) else penalty


def _bounds(given: Any) -> Bounds:
    if given is None:
        return {}
    if isinstance(given, str) and given == "positive":
        return {EVERY_TERM: (0.0, None)}
    if not isinstance(given, Mapping):
        raise OptionError("Give bounds as 'positive', or as ranges by term, such as {'area': (0, None)}.")
    bounds: dict[str, tuple[float | None, float | None]] = {}
    for name, pair in given.items():
        try:
            low, high = (
                default if side is None else float(side)
                for side, default in zip(pair, (-math.inf, math.inf), strict=True)
            )
        except (TypeError, ValueError):
            low = high = math.nan
        if not low <= high or low == math.inf or high == -math.inf:
            raise OptionError(
                f"The bounds of {quoted(name)} are {pair!r}. Give a low and a high number, in that order; None is no bound."
            )
        bounds[str(name)] = (low if low > -math.inf else None, high if high < math.inf else None)
    return bounds
