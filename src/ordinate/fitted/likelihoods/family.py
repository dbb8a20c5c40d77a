"""What the generalised linear models have in common: a link, and a variance that follows the mean."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from ordinate.design.design import Design
from ordinate.design.rows.sample import SampleRows
from ordinate.errors import DataError
from ordinate.fitted.distributions.base import Distribution
from ordinate.fitted.distributions.negative_binomial import WHOLE
from ordinate.fitted.likelihoods.base import Facts, Likelihood
from ordinate.fitted.likelihoods.scatter import Bins, Means, Scatter, binned
from ordinate.fitted.linear import Residuals
from ordinate.fitted.links import Link, LogLink
from ordinate.fitted.statistics import Statistics
from ordinate.fitted.working_rows import WorkingRows
from ordinate.formula.terms import Formula
from ordinate.kernels.pair import Floats, Mask, Pair
from ordinate.text import number, quoted

FURTHEST = 300.0  # a linear predictor is taken no further, so that the squares of its exponential are finite
LevelEnd = tuple[str, str, float]  # a category, a level, and the response of some of its separated rows


@dataclass(frozen=True, kw_only=True)
class Family(Likelihood):
    """An exponential family, with the log link unless it has another. `estimators/reweighted/family` fits it.

    In its methods η is the linear predictor, μ the mean, and V(μ) the variance over the dispersion.
    """

    deviance: float = 0.0
    null_deviance: float = 0.0  # with only the offset and any intercept
    null_model: tuple[float, float, float] = (0.0, 0.0, 0.0)  # its least deviance, its mean and its weight
    log_lik: float | None = None
    dispersion: float | None = None  # Pearson's: Σw·(y − μ)²/V(μ) over the residual degrees of freedom
    mean_information: float = 0.0  # the working weight of a row whose own weight is one
    iterations: int = 0
    separated: float = 0.0
    separated_levels: tuple[LevelEnd, ...] = ()
    drift: float = 0.0  # Σw·Δη² of the rows whose weights an update or a merge kept, since they got them
    is_mixed: bool = False
    takes_dispersion_as_one: bool = False  # in its errors
    scatter: Bins = ()

    option = "family"
    link_name = "log"
    measure = "root mean deviance"
    has_leverages = adds_working_moments = True
    metric = "deviance"
    ends = (0.0, math.inf)

    has_dispersion: ClassVar[bool] = False  # whether that is a parameter of the distribution
    is_canonical: ClassVar[bool] = True  # whether the observed information is the expected one

    # What each family gives

    def is_possible(self, y: Floats, rows: SampleRows) -> Mask:
        raise NotImplementedError

    def requirement(self, value: float, response: str) -> str:
        """What the response must be, and what to do about this value."""
        raise NotImplementedError

    def expected(self, y: Floats, linear: Floats) -> tuple[Floats, Floats]:
        """The working weights μ′²/V(μ) of Fisher's scoring, and the working residuals (y − μ)/μ′."""
        raise NotImplementedError

    def observed(self, y: Floats, linear: Floats) -> tuple[Floats, Floats]:
        """The same for Newton's method. Their product, the score, is the same."""
        return self.expected(y, linear)

    def deviances(self, y: Floats, linear: Floats) -> Floats:
        """Twice the log-likelihood that each row lacks of a perfect fit, for a dispersion of one."""
        raise NotImplementedError

    def constants(self, y: Floats, precisions: Floats) -> Floats:
        """Each row's part of the log-likelihood that does not depend on θ."""
        raise NotImplementedError

    def distribution(self, rows: Means, scatter: Scatter) -> Distribution:
        """That of new rows' responses, with the spread that the training rows showed."""
        raise NotImplementedError

    @property
    def needs_leverages(self) -> bool:
        """Whether the doubt in θ changes its distribution."""
        return True

    def has_counts(self, scatter: Scatter) -> bool:
        """Whether its responses are taken to be counts, or counts over their weights."""
        return scatter.support != "continuous" and not scatter.is_too_even_for_counts()

    def sizes(self, means: Floats, precisions: Floats) -> Floats:
        """See `scatter.py`."""
        return precisions

    def are_counts(self, totals: Floats, precisions: Floats) -> Mask:
        """Whether each w·y is a whole number."""
        return np.asarray(np.abs(totals - np.rint(totals)) <= WHOLE)

    def log_likelihood(self, deviance: float, constant: float, weight: float) -> float:
        """From sums over the rows."""
        return constant - deviance / 2

    def bend(self) -> float:
        """The typical size of μ″/μ′ in the training rows."""
        return 1.0

    def mean(self, linear: Floats) -> Floats:
        return np.asarray(np.exp(linear))

    def linear(self, mean: Floats) -> Floats:
        """The link."""
        return np.asarray(np.log(mean))

    def link(self, design: Design) -> Link:
        return LogLink(design.formula.responses[0].label, math.e)

    # What follows from that

    def information(self, linear: Floats) -> Floats:
        return self.expected(np.ones(len(linear)), bounded(linear))[0]

    def scatter_of(self, rows: Residuals, y: Floats, pearson: Floats) -> dict[int, Floats]:
        """`pearson` has each row's (y − μ)²/V(μ)."""
        means, precisions = self.mean(bounded(rows.fitted)), rows.used.noise_precisions
        is_end = (y == self.ends[0]) | (y == self.ends[1])
        flags = is_end, y != np.rint(y), ~self.are_counts(precisions * y, precisions)
        counts = rows.used.represented_counts
        return binned(self.sizes(means, precisions), counts, precisions * pearson, y / means, flags)

    def row_dispersions(self, linear: Floats, precisions: Floats) -> Floats:
        """What each row's variance is to V(μ), up to one factor. Conformal scores are scaled by it."""
        scatter, sizes = Scatter.of(self.scatter, 1.0), self.sizes(self.mean(linear), precisions)
        # The same rows calibrate them, so a trend in the spread needs four times the usual evidence.
        found = scatter.dispersions(np.append(sizes, scatter.sizes[0]), trust=0.25)
        return np.asarray(found[:-1] / found[-1] / precisions)

    def linear_within(self, means: Floats) -> Floats:
        """The link, where rounding may have taken a mean to an end of its range."""
        with np.errstate(divide="ignore"):
            return bounded(self.linear(np.clip(means, self.ends[0], np.nextafter(self.ends[1], 0))))

    def checked(self, rows: SampleRows, response: int) -> Floats:
        """The response, if the family allows it."""
        y = rows.observed(response)
        if not (is_possible := self.is_possible(y, rows)).all():
            row, factor = int(is_possible.argmin()), rows.design.formula.responses[0]
            problem = f"{rows.batch.place(row)}: {quoted(factor.label)} is {y[row]:.15g}"
            requirement = self.requirement(float(y[row]), factor.source)
            if rows.design.target:  # nobody named the family
                advice = "Mend or remove such rows, or fit all the rows afresh."
                requirement = (
                    f"{requirement.partition('. ')[0]}. That family was chosen for the target. {advice}"
                )
            raise DataError(f"{problem}, but {requirement}")
        return y

    def working(
        self, rows: SampleRows, response: int, linear: Floats, *, newton: bool = False
    ) -> WorkingRows:
        y, offset = self.checked(rows, response), rows.encoded.offset
        weights, residuals = (self.observed if newton else self.expected)(y, bounded(linear))
        target = linear + residuals if offset is None else linear + residuals - Pair.of(offset).hi
        working = WorkingRows.of(rows, response, weights, Pair.of(target))
        return replace(working, deviances=partial(self._deviances_of, y))

    def _deviances_of(self, y: Floats, linear: Floats, part: slice) -> Floats:
        return self.deviances(y[part, None], bounded(linear))

    def scores(self, rows: Residuals, sigma: float) -> Floats:
        return rows.residuals / sigma

    @property
    def has_random_effects(self) -> bool:
        return self.is_mixed

    @property
    def has_known_variance(self) -> bool:
        return self.takes_dispersion_as_one

    @property
    def separated_rows(self) -> float:
        return self.separated

    @cached_property
    def levels_left_out(self) -> Mapping[str, Mapping[str, set[float]]]:
        found: dict[str, dict[str, set[float]]] = {}
        for column, level, end in self.separated_levels:
            found.setdefault(column, {}).setdefault(level, set()).add(end)
        return found

    def statistics(self, gaussian: Statistics) -> Statistics:
        """F is Wald's."""
        return Statistics(
            gaussian.n,
            gaussian.df_resid,
            f_statistic=gaussian.f_statistic,
            f_df=gaussian.f_df,
            log_lik=math.nan if self.log_lik is None else self.log_lik,
            parameters=gaussian.parameters - 1 + self.has_dispersion,
        )

    def headline(self, statistics: Statistics, errors: str | None) -> Facts:
        told = f"{number(self.deviance, 6)} on {number(statistics.df_resid, 6)} degrees of freedom"
        if self.null_deviance:
            told += f"; the terms explain {1 - self.deviance / self.null_deviance:.1%} of the null's"
        return {"Link": self.link_name, "Deviance": told}

    def facts(self, statistics: Statistics, robust: str | None, formula: Formula) -> Facts:
        found = {}
        if self.dispersion is not None and self.known_dispersion is None:
            taken = ", which the errors take to be 1" if self.takes_dispersion_as_one else ""
            found["Dispersion"] = f"{number(self.dispersion)} (Pearson's){taken}"
        if self.log_lik is not None:
            criteria = f"AIC {number(statistics.aic, 6)}, BIC {number(statistics.bic, 6)}"
            found["Log-likelihood"] = f"{number(self.log_lik, 6)}, {criteria}"
        return found | super().facts(statistics, robust, formula)

    def figures(self, statistics: Statistics) -> dict[str, float | None]:
        return {
            "Deviance": self.deviance,
            "Deviance explained": 1 - self.deviance / self.null_deviance if self.null_deviance else None,
            "Dispersion": None if self.known_dispersion else self.dispersion,
            "Log-likelihood": self.log_lik,
            "AIC": statistics.aic,
        }

    def details(self) -> dict[str, float]:
        found = {name: getattr(self, name) for name in ("deviance", "null_deviance", "iterations")}
        found |= {} if self.dispersion is None else {"dispersion": self.dispersion}
        return found | ({"separated_rows": self.separated} if self.separated else {})


def family_of(likelihood: Likelihood) -> Family:
    assert isinstance(likelihood, Family)
    return likelihood


def bounded(linear: Floats) -> Floats:
    return np.clip(linear, -FURTHEST, FURTHEST)
