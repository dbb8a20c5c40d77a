"""The options of a fit as the user gave them, each checked by itself."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ordinate.design.row_filter import RowFilter
from ordinate.design.sample import Sample
from ordinate.errors import OptionError
from ordinate.inference.robust import KINDS
from ordinate.options import (
    EVERY_TERM,
    SGD,
    Bounds,
    GradientDescent,
    Lasso,
    Penalty,
    Ridge,
    Solver,
    check_choice,
    check_count,
)
from ordinate.text import quoted

_SOLVERS = {"exact": None, "gd": GradientDescent(), "sgd": SGD()}


@dataclass(frozen=True, kw_only=True)
class Request:
    solver: Solver | None = None
    penalty: Penalty | None = None
    bounds: Bounds = field(default_factory=dict)
    se: str = "classical"
    cluster: tuple[str, ...] = ()
    lags: int | None = None
    missing: str | None = None
    auto: bool = False
    conformal: bool = False
    by: str | None = None
    where: RowFilter | None = None
    seed: int = 0

    @staticmethod
    def of(
        *,
        solver: Any = None,
        penalty: Any = None,
        bounds: Any = None,
        cluster: str | Sequence[str] | None = None,
        where: str | None = None,
        **others: Any,
    ) -> Request:
        """From the keywords of `fit`. The others are kept as they come."""
        request = Request(
            solver=_solver(solver),
            penalty=_penalty(penalty),
            bounds=_bounds(bounds),
            cluster=tuple(dict.fromkeys([cluster] if isinstance(cluster, str) else cluster or ())),
            where=None if where is None else RowFilter.parse(where),
            **others,
        )
        check_choice("--se", request.se, KINDS)
        check_choice("--missing", request.missing, ("drop", "impute", None))
        check_count("The seed", request.seed, 0)
        if request.lags is not None:
            check_count("--lags", request.lags, 0)
        if not isinstance(request.by, str | None):
            raise OptionError(f"by is {request.by!r}. Give the name of one column.")
        if len(request.cluster) > 2:
            raise OptionError("--cluster takes one column or two.")
        return request

    @property
    def sample(self) -> Sample:
        return Sample(self.where, (*self.cluster, self.by) if self.by else self.cluster)


def _solver(given: Any) -> Solver | None:
    if isinstance(given, str):
        check_choice("The solver", given, tuple(_SOLVERS))
        return _SOLVERS[given]
    if not isinstance(given, Solver | None):
        raise OptionError(
            f"The solver is {given!r}. Give GradientDescent(), SGD(), or nothing for the exact one."
        )
    return given


def _penalty(given: Any) -> Penalty | None:
    """A strength of zero is no penalty of that kind."""
    if not isinstance(given, Penalty | None):
        raise OptionError(f"The penalty is {given!r}. Give Ridge(), Lasso(), Bayes() or MinNorm().")
    if isinstance(given, Lasso) and given.strength == 0:
        given = Ridge(given.ridge, standardize=given.standardize)
    return None if isinstance(given, Ridge) and given.strength == 0 else given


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
                f"The bounds of {quoted(name)} are {pair!r}. "
                "Give a low and a high number, in that order; None is no bound."
            )
        bounds[str(name)] = (low if low > -math.inf else None, high if high < math.inf else None)
    return bounds
