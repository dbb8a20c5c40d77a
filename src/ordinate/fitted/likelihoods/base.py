"""What every form of P(Y|X, θ) answers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from ordinate.design.design import Design
from ordinate.design.rows.sample import SampleRows
from ordinate.fitted.linear import Residuals
from ordinate.fitted.links import Link, link_of
from ordinate.fitted.statistics import Statistics
from ordinate.formula.terms import Formula
from ordinate.kernels.pair import Floats

Facts = dict[str, str]
"""Lines of a summary, by their labels."""


@dataclass(frozen=True, kw_only=True)
class Likelihood:
    """Its fields are what the user chose, and then what the fit found. The model file keeps them all."""

    kind: ClassVar[str]  # its name in the model file, and that of any option object that asks for it
    typed_as: ClassVar[tuple[str, str]] = ("", "")  # the flag and the keyword, for a refusal
    option: ClassVar[str] = ""  # the row of the table of refusals that it comes under
    default_errors: ClassVar[str] = "classical"
    method: ClassVar[str] = ""  # what the fit is called, in place of its solver's name
    link_name: ClassVar[str] = ""  # empty for the identity
    measure: ClassVar[str] = "RMSE"  # the error that a penalty is tuned by
    metric: ClassVar[str] = "rmse"  # the field of a score by which its fits are ranked

    ends: ClassVar[tuple[float, float]] = (-math.inf, math.inf)  # of the mean, which no finite θ reaches
    known_dispersion: ClassVar[float | None] = None  # where the response can have no other

    # Whether θ minimises squared error, so that there are sums of squares.
    is_least_squares: ClassVar[bool] = False
    # Whether the fit has a hat matrix, which tells what leaving a row out would do.
    has_leverages: ClassVar[bool] = False
    # Whether a new row has a Gaussian distribution, so that there are prediction intervals and an R².
    has_gaussian_noise: ClassVar[bool] = False
    # Whether θ follows from the moments of one pass, so that the rows are not needed to update it.
    has_sufficient_moments: ClassVar[bool] = False
    # Whether it can be updated all the same, nearly exactly, from the moments at its last weights.
    adds_working_moments: ClassVar[bool] = False
    # Whether weighted least squares finds θ, in one step or many. Penalties and absorbed levels need that.
    is_solved_by_squares: ClassVar[bool] = True
    # Whether the response may be text with two levels.
    takes_labels: ClassVar[bool] = False

    @property
    def has_random_effects(self) -> bool:
        """Whether pooled levels are draws that tests allow for, rather than merely shrunk coefficients."""
        return False

    @property
    def has_known_variance(self) -> bool:
        """Whether its own errors take no σ from the rows, so that their tests are z rather than t."""
        return False

    @property
    def separated_rows(self) -> float:
        """How many rows were left out since only an infinite θ would fit them."""
        return 0

    @property
    def levels_left_out(self) -> Mapping[str, Mapping[str, set[float]]]:
        """Of each category, the levels that had only such rows, with the responses of those rows."""
        return {}

    def mean(self, linear: Floats) -> Floats:
        """The inverse of the link: the response's mean at these values of the linear predictor."""
        return linear

    def information(self, linear: Floats) -> Floats | float:
        """The working weight that it expects of a row of weight one."""
        return 1.0

    def working(self, rows: SampleRows, response: int, linear: Floats) -> SampleRows:
        """The rows of the least-squares problem whose normal equations are its own, at these values."""
        return rows

    def scores(self, rows: Residuals, sigma: float) -> Floats:
        """Each row's ψ, where θ solves Σw·ψ·x = 0. It has no unit: one in the residual's is divided by σ."""
        raise NotImplementedError

    def link(self, design: Design) -> Link:
        return link_of(design)

    @property
    def own_errors(self) -> str:
        """What its standard errors are called, without a sandwich."""
        return "classical"

    @property
    def quantile(self) -> float | None:
        """The share of the rows that should lie below their prediction; None if it aims at their centre."""
        return None

    def metrics(self, mae: float, mean_error: float, share_below: float) -> dict[str, float]:
        """The fields that it adds to a score, from means over the rows."""
        return {}

    def statistics(self, gaussian: Statistics) -> Statistics:
        """Its own figures about the whole fit, given those that Gaussian noise would have."""
        return Statistics(gaussian.n, gaussian.df_resid)

    def headline(self, statistics: Statistics, errors: str | None) -> Facts:
        """What a summary says first about the whole fit. `errors` names its standard errors, if any."""
        raise NotImplementedError

    def facts(self, statistics: Statistics, robust: str | None, formula: Formula) -> Facts:
        """What it says after the levels. `robust` names any sandwich."""
        return {"Std. errors": robust} if robust else {}

    def figures(self, statistics: Statistics) -> dict[str, float | None]:
        """What a paper's table says of the whole fit, besides any R² and σ."""
        return {}

    def details(self) -> dict[str, float]:
        """Its share of `Model.details`."""
        return {}
