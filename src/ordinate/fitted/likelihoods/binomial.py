"""Yes or no, or the share of yeses in as many trials as the row's weight: logistic regression."""

import math
from dataclasses import dataclass

import numpy as np

from ordinate.design.design import Design
from ordinate.design.rows.sample import SampleRows
from ordinate.fitted.distributions.base import Distribution
from ordinate.fitted.distributions.shares import Bernoulli, Beta, BetaBinomial
from ordinate.fitted.likelihoods.family import Family
from ordinate.fitted.likelihoods.scatter import Means, Scatter
from ordinate.fitted.links import Link, LogitLink
from ordinate.kernels.pair import Floats, Mask
from ordinate.text import as_typed

_ROUNDING = 0.00501  # of a share that was written to two decimals
_STEPS = 1000.0  # to which a share of no trials is rounded, so that its ends have a chance


@dataclass(frozen=True, kw_only=True)
class BinomialLikelihood(Family):
    kind = "Binomial"
    typed_as = "--family binomial", "family='binomial'"
    method = "logistic regression"
    takes_labels = True
    ends = (0.0, 1.0)
    known_dispersion = 1.0
    link_name = "logit"

    def is_possible(self, y: Floats, rows: SampleRows) -> Mask:
        has_trials = rows.design.weighting.are_precisions
        return (y >= 0) & (y <= 1) if has_trials else (y == 0) | (y == 1)

    def requirement(self, value: float, response: str) -> str:
        advice = f"To make this value the event, write I({response} == {value:.15g}) for the response."
        if 0 < value < 1:
            advice = f"For a share of some trials, give their number as {as_typed('--weights', 'weights=')}."
        return f"a binomial response is 0 or 1, true or false, or text with two levels. {advice}"

    def expected(self, y: Floats, linear: Floats) -> tuple[Floats, Floats]:
        odds = np.exp(linear)
        return odds / np.square(1 + odds), y * (1 + 1 / odds) - (1 - y) * (1 + odds)

    def deviances(self, y: Floats, linear: Floats) -> Floats:
        lost = np.log1p(np.exp(-np.abs(linear))) + np.where(linear > 0, (1 - y) * linear, -y * linear)
        return np.asarray(2 * (lost - _entropies(y)))

    def constants(self, y: Floats, precisions: Floats) -> Floats:
        from scipy.special import betaln

        if not (entropies := _entropies(y)).any():
            return entropies
        ways = -np.log1p(precisions) - betaln(precisions * y + 1, precisions * (1 - y) + 1)
        return np.asarray(ways - precisions * entropies)

    @property
    def needs_leverages(self) -> bool:
        return Scatter.of(self.scatter, math.inf).support != "whole"

    def are_counts(self, totals: Floats, precisions: Floats) -> Mask:
        is_near = np.abs(totals - np.rint(totals)) <= _ROUNDING * precisions
        return np.asarray(is_near & super().are_counts(precisions, precisions))

    def distribution(self, rows: Means, scatter: Scatter) -> Distribution:
        """A yes or a no needs only its chance. Shares of trials are beta-binomial."""
        if not self.needs_leverages:
            return Bernoulli(rows.linear)
        mean, between = self._mixed(rows)
        within = scatter.dispersions(rows.precisions) / rows.precisions
        if has_trials := self.has_counts(scatter):
            trials = np.maximum(np.rint(rows.precisions), 1)
            within = np.maximum(within, 1 / trials)
        else:
            trials = np.full(len(mean), _STEPS)
        ratio = between + (1 - between) * within * (1 + rows.leverages)
        if not (has_trials or scatter.ends.any()):
            return Beta.of(mean, ratio)
        return BetaBinomial(Beta.of(mean, (trials * ratio - 1) / np.maximum(trials - 1, 1)), trials)

    def _mixed(self, rows: Means) -> tuple[Floats, Floats | float]:
        """The mean chance over what is unknown, and its variance over mean·(1 − mean), by quadrature."""
        if not rows.unknown.any():
            return self.mean(rows.linear), 0.0
        scores, weights = np.polynomial.hermite_e.hermegauss(24)
        chances = self.mean(rows.linear[:, None] + np.outer(np.sqrt(rows.unknown), scores))
        mean = np.average(chances, axis=1, weights=weights)
        variance = np.average(np.square(chances - mean[:, None]), axis=1, weights=weights)
        return mean, variance / np.maximum(mean * (1 - mean), 1e-300)

    def bend(self) -> float:
        """The root mean square of 1 − 2p."""
        return math.sqrt(max(1 - 4 * self.mean_information, 0))

    def mean(self, linear: Floats) -> Floats:
        from scipy.special import expit

        return np.asarray(expit(linear))

    def linear(self, mean: Floats) -> Floats:
        return np.asarray(np.log(mean) - np.log1p(-mean))

    def link(self, design: Design) -> Link:
        label = design.formula.responses[0].label
        event = "".join(f"{label} = {levels[1]}" for levels in design.events.values()) or label
        return LogitLink(f"the odds of {event}", math.e, event)


def _entropies(shares: Floats) -> Floats:
    """Zero for a plain yes or no."""
    from scipy.special import entr

    if not (shares * (1 - shares)).any():
        return np.zeros(shares.shape)
    return np.asarray(entr(shares) + entr(1 - shares))
