"""Quick fits of some terms to a sample of the training rows, for the searches of `--auto`.

Under a family these are of its working rows, so a residual is on the link's scale.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ordinate.design.design import Design
from ordinate.design.encoding import Encoded, encode
from ordinate.design.layout import Layout, levels_in
from ordinate.design.quantiles import Quantiles
from ordinate.design.rows.sample import SampleRows
from ordinate.errors import DataError
from ordinate.estimators.priors.estimator import evidence_of
from ordinate.estimators.priors.evidence import Evidence, Round
from ordinate.fitted.likelihoods.base import Likelihood
from ordinate.fitted.likelihoods.family import Family
from ordinate.fitted.likelihoods.resistant import ResistantLikelihood
from ordinate.fitted.linear import sparse_matrix
from ordinate.formula.terms import Factor, PooledGrouping, Term
from ordinate.kernels.dispatch import combine
from ordinate.kernels.labels import Labels
from ordinate.kernels.pair import Floats, Ints, Pair
from ordinate.kernels.rows import Rows, response_key
from ordinate.moments.gather import moments_of
from ordinate.moments.moments import Moments
from ordinate.solvers.absorbed import level_effects

_MOST_LEVERAGE = 0.8
_OUTLYING = 3.0  # times the typical residual
_MEDIAN_SQUARE, _RESISTANT_STEPS = 0.455, 3  # of a standard normal; refits without the wild rows' pull
_LONGEST_STEP = 2.0  # of a row's linear predictor, since scoring overshoots where the mean is far too low
_MOST_STEPS, _SETTLED = 8, 0.1  # of reweighting, and the typical move of the linear predictor that ends it
Variances = Mapping[Term, Floats]  # of each prior; that of the absorbed levels is under ()


@dataclass(frozen=True, eq=False)
class TermsFit:
    """Some terms, fitted to the sample."""

    layout: Layout
    moments: Moments
    variances: Variances
    gains: Mapping[Term, float]
    theta: Floats
    evidence: Evidence
    found: Round

    def gains_among(self, terms: Collection[Term]) -> dict[Term, float]:
        """Had the other terms been left out, which is to give them no variance."""
        variances = np.concatenate([own * (term in terms) for term, own in self.variances.items()])
        return dict(zip(self.variances, self.evidence.gains(self.evidence.round(variances)).tolist()))

    def unit_variances(self, rows: Rows) -> Floats:
        """Of these rows' predictions about their mean, over σ²."""
        found, keys = self.found, self.layout.keys
        root = self.evidence.in_columns(found.inverse.T * found.scales[:, None], found.active)
        moves = sparse_matrix(
            rows, self.layout.positions(rows.keys), len(keys)
        ) @ self.evidence.equations.lifted(root)
        return np.asarray(np.square(moves - moves.mean(axis=0)).sum(axis=1))


class SampleFit:
    def __init__(
        self, design: Design, response: Factor, rows: SampleRows, by: str | None, likelihood: Likelihood
    ) -> None:
        formula = replace(design.formula, responses=(response,))
        # Groups share their terms, but not their heights. A sample has too few rows to leave levels free.
        if first := formula.groupings[0].factors if formula.groupings else by and (Factor.column(by),):
            formula = replace(formula, absorbed=(), pooled=(PooledGrouping(first),))
        self.rows, self.counts = replace(rows, design=replace(design, formula=formula)), rows.counts
        self.design_effect = rows.design.weighting.design_effect
        self.family = likelihood if isinstance(likelihood, Family) else None
        self.resists = isinstance(likelihood, ResistantLikelihood)
        self.weights = rows.weights_or_ones()  # under a family, the working ones
        self.linear = np.zeros(rows.batch.count)  # at which those were taken

    def scaled(self, residuals: Floats) -> Floats:
        """To one variance, with the outliers cut back. Only times a sampling weight is their mean zero."""
        sampling = (represented := self.rows.represented_counts) / self.counts
        return np.asarray(
            sampling * residuals * np.sqrt(self.weights / represented * self.damping(residuals))
        )

    def left_out(self, fit: TermsFit, scaled: Floats, at: Ints) -> Floats:
        """The scaled residuals of some rows, had the fit not seen each."""
        is_chosen = np.isin(np.arange(len(scaled)), at)
        rows = encode(fit.layout.design, self.rows.batch.take(is_chosen)).rows
        leverages = self.weights[at] / self.counts[at] * fit.unit_variances(rows)
        return np.asarray(scaled[at] / (1 - np.minimum(leverages, _MOST_LEVERAGE)))

    def damping(self, residuals: Floats) -> Floats:
        """A factor on each weight, so that no row counts for more than a residual of `_OUTLYING` would."""
        counts = self.rows.represented_counts
        squares = residuals**2 * (self.weights / counts)
        typical = float(np.average(squares, weights=counts))
        if self.resists:  # the wild rows that such a loss is for would rule the mean
            typical = float(Quantiles.of(squares, counts).at(np.array([0.5]))[0]) / _MEDIAN_SQUARE or typical
        bar = _OUTLYING**2 * typical
        is_outlying = squares > bar
        # A rare event has a large residual, but is no outlier.
        if self.family and not self.family.has_dispersion:
            is_outlying &= (
                self.rows.noise_precisions * self.family.deviances(self.rows.observed(0), self.linear) > bar
            )
        return np.where(is_outlying, bar / np.maximum(squares, 1e-300), 1.0)

    def additive(self) -> tuple[TermsFit, Floats]:
        """The fit without interactions. A family's is reweighted until it has roughly settled."""
        whole = np.ones(self.rows.batch.count)
        if self.family is None:
            trial, residuals = self.fitted(self.rows, whole, {}, 4)
            for _ in range(_RESISTANT_STEPS if self.resists else 0):
                trial, residuals = self.fitted(self.rows, self.damping(residuals), {}, 4)
            return trial, residuals
        y = self.family.checked(self.rows, 0)
        if np.ptp(y) == 0:
            raise DataError("The sample's response does not vary.")
        self.linear = self.family.linear((y + np.average(y, weights=self.weights)) / 2)
        variances: Variances = {}
        for _ in range(_MOST_STEPS):
            before = self.linear
            trial, residuals = self.fitted(self.rows, whole, variances, 1 if variances else 2)
            variances = trial.variances
            if np.mean((self.linear - before) ** 2) < _SETTLED**2:
                break
        return trial, residuals

    def fitted(
        self, rows: SampleRows, damping: Floats, start: Variances, rounds: int
    ) -> tuple[TermsFit, Floats]:
        """The fit of these rows' terms, and each row's residual. Under a family it is one step of scoring."""
        working = self.family.working(rows, 0, self.linear) if self.family else rows
        encoded, design = working.encoded, rows.design
        layout = Layout(design, levels_in(design, encoded.rows.keys), all_levels=True)
        own = encoded.rows
        is_rough = design is not self.rows.design  # pairs are only judged, and fitted again
        # The spread of a number within a level would be lost beside a large mean.
        keys = own.keys[own.n_dense :]
        if is_rough and own.sparse and not layout.standardised[layout.positions(keys)].any():
            own = replace(own, sparse=replace(own.sparse, is_rough=True))
        own = replace(own, weights=working.weights_or_ones() * damping)
        moments = moments_of(own, None, encoded.groupings, with_logs=False)[0]
        trial = self._solved(layout, replace(moments, counts=np.array([self.counts.sum()])), start, rounds)
        residuals = _residuals(trial, encoded)
        if self.family is None:
            return trial, residuals
        y = rows.observed(0)
        step = self.family.expected(y, self.linear)[1] - residuals
        self.linear = self.linear + np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
        factors, residuals = self.family.expected(y, self.linear)
        self.weights = rows.weights_or_ones() * factors
        return trial, residuals

    def _solved(self, layout: Layout, moments: Moments, start: Variances, rounds: int) -> TermsFit:
        design = layout.design
        dispersion = self.family.known_dispersion if self.family else None
        evidence = evidence_of(moments, layout, 0, dispersion, self.design_effect)
        evidence = replace(evidence, is_rough=design is not self.rows.design)
        terms = [*(design.formula.terms[prior.term] for prior in evidence.priors), ()]
        known = [start.get(term, own) for term, own in zip(terms, evidence.by_term(evidence.start()))]
        variances = evidence.pulled(np.concatenate(known), rounds)
        found = evidence.round(variances)
        gains = dict(zip(terms, evidence.gains(found).tolist()))
        by_term = dict(zip(terms, evidence.by_term(variances)))
        return TermsFit(layout, moments, by_term, gains, evidence.estimates(found).hi, evidence, found)


def _residuals(trial: TermsFit, encoded: Encoded) -> Floats:
    rows, moments = encoded.rows, trial.moments
    is_response = [key == response_key(0) for key in rows.keys]
    coefficients = is_response - np.append(trial.theta, 0.0)[trial.layout.positions(rows.keys)]
    residuals = combine(rows, Pair.of(coefficients)).hi
    if moments.level_sums is None or not encoded.groupings:
        return residuals
    pooling = float(1 / trial.variances[()][0])
    effects = level_effects(moments, trial.layout.keys, Pair.of(trial.theta), 0, pooling)[0].hi
    places = moments.level_sums.categories[0].labels.places(Labels.of(encoded.groupings[0].labels))
    return np.asarray(residuals - effects[places[encoded.groupings[0].codes]])
