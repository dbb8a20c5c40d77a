"""Finds the interactions of two columns, by forward selection in a seeded sample of the training rows.

Each round fits the terms so far, ranks the candidates by the pattern that they show in the residuals, as
the FAST screen of explainable boosting does, and tries the best. One stays only if the evidence is for it.
Outliers are weighed down, here and nowhere else, so that no term is chosen just to explain them.
Under a family these are its working rows, so a pair is a departure from adding up on the link's scale.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from ordinate.design.bases.hats import knots_for
from ordinate.design.bases.smooth import Side, Smooth
from ordinate.design.design import Design
from ordinate.design.encoding import Encoded
from ordinate.design.expressions import Evaluator
from ordinate.design.function_table import FUNCTIONS
from ordinate.design.layout import Layout, levels_in
from ordinate.design.quantiles import Quantiles
from ordinate.design.sample import SampleRows
from ordinate.errors import DataError
from ordinate.estimators.priors.estimator import evidence_of
from ordinate.fitted.likelihoods.base import Likelihood
from ordinate.fitted.likelihoods.family import Family
from ordinate.fitted.likelihoods.resistant import ResistantLikelihood
from ordinate.formula.functions import Pooled
from ordinate.formula.literals import node_of
from ordinate.formula.nodes import Node, canonical
from ordinate.formula.terms import PooledGrouping, Term, parse_term, term_columns
from ordinate.kernels.dispatch import combine
from ordinate.kernels.labels import Labels
from ordinate.kernels.pair import Floats, Ints, Pair
from ordinate.kernels.rows import response_key
from ordinate.moments.gather import moments_of
from ordinate.moments.moments import Moments
from ordinate.solvers.absorbed import level_effects
from ordinate.tables.batch import Batch
from ordinate.training.auto.widths import Widths

LEAST_ROWS = 50
_ROUNDS, _ADDED_A_ROUND = 3, 10
_TO_STAY, _TO_BE_KEPT = 0.5, 3.0  # log evidence, for another round and in the end
_OUTLYING = 3.0  # times the typical residual
_MEDIAN_SQUARE, _RESISTANT_STEPS = 0.455, 3  # of a standard normal; refits without the wild rows' pull
_WIDEST = 600
_LONGEST_STEP = 2.0  # of a row's linear predictor, since scoring overshoots where the mean is far too low
_MOST_STEPS, _SETTLED = 8, 0.1  # of reweighting, and the typical move of the linear predictor that ends it
_MOST_SIDES, _SHORTLIST = 60, 200  # columns, and candidates that are ranked again
_CELL_VARIANCES = np.geomspace(0.003, 3, 7)[:, None]  # over σ²

Values = Mapping[Node, Quantiles]  # of each number over all the training rows, so that the knots span them
Variances = Mapping[Term, Floats]  # of each prior; that of the absorbed levels is under ()


@dataclass(frozen=True, eq=False)
class _Side:
    """A column that may take part in an interaction."""

    source: str
    node: Node
    period: float
    knots: tuple[float, ...]  # none for a category
    size: int
    bins: tuple[Ints, Ints]  # each row's, among few and among more


@dataclass(frozen=True, eq=False)
class _Trial:
    """Some terms, fitted to the sample."""

    layout: Layout
    moments: Moments
    variances: Variances
    gains: Mapping[Term, float]
    theta: Floats


def with_interactions(
    design: Design,
    rows: SampleRows,
    widths: Widths,
    values: Values,
    by: str | None,
    likelihood: Likelihood,
    apart: Collection[str],
) -> Design:
    """The design with the interactions that any response has evidence for, and with their knots.

    None of them has a column that is to stay `apart`.
    """
    terms, state, responses = design.formula.terms, dict(design.state), design.formula.responses
    formula = design.formula
    # Groups share their terms, but not their heights. A sample has too few rows to leave levels free.
    if first := formula.groupings[0].columns if formula.groupings else by and (by,):
        formula = replace(formula, absorbed=(), pooled=(PooledGrouping(first),))
    for response in responses:  # they share one design, so each gets the terms of all
        own = replace(design, formula=replace(formula, responses=(response,)))
        search = _Search(own, rows, replace(widths, responses=len(responses)), values, likelihood)
        terms, state = (*terms, *search.run(apart)), state | search.state
    found = replace(design, formula=replace(design.formula, terms=tuple(dict.fromkeys(terms))), state=state)
    return replace(found, state={name: state[name] for name in found.learned_calls})


class _Search:
    def __init__(
        self, base: Design, rows: SampleRows, widths: Widths, values: Values, likelihood: Likelihood
    ) -> None:
        assert isinstance(rows.batch, Batch)
        self.base, self.state, self.widths, self.values = base, dict(base.state), widths, values
        self.rows, self.batch, self.counts = rows, rows.batch, rows.counts
        self.family = likelihood if isinstance(likelihood, Family) else None
        self.resists = isinstance(likelihood, ResistantLikelihood)
        self.weights = rows.weights_or_ones()  # under a family, the working ones
        self.linear = np.zeros(rows.batch.count)  # at which those were taken

    def run(self, apart: Collection[str]) -> list[Term]:
        """The interactions to keep, best first."""
        sides = dict(self._sides())
        taken = sum(map(self.base.numeric_width, self.base.formula.terms))
        taken += sum(side.size - 1 for side in sides.values() if not side.knots)
        sides = {term: side for term, side in sides.items() if set(term_columns(term)).isdisjoint(apart)}
        if len(sides) < 2 or taken >= self.widths.columns:
            return []
        trial, residuals = self._additive()
        strongest = sorted(sides, key=lambda term: -trial.gains[term])[:_MOST_SIDES]
        untried = list(combinations([side for term, side in sides.items() if term in strongest], 2))
        added: dict[Term, int] = {}
        room = self.widths.room_for_interactions(len(trial.layout.keys))
        for _ in range(_ROUNDS):
            added = {term: width for term, width in added.items() if trial.gains[term] > _TO_STAY}
            damping, before = self._damping(residuals), len(added)
            untried = self._ranked(untried, residuals, damping)[:_SHORTLIST]
            for a, b in list(untried):
                if len(added) - before < _ADDED_A_ROUND and sum(added.values()) + a.size * b.size <= room:
                    added[self._interaction(a, b)] = a.size * b.size
                    untried.remove((a, b))
            if len(added) == before:
                break
            trial, residuals = self._fitted(self._rows(list(added)), damping, trial.variances, 2)
            if max(trial.gains[term] for term in list(added)[before:]) < _TO_BE_KEPT:
                break
        return self._pruned(list(added), trial)

    def _pruned(self, added: list[Term], trial: _Trial) -> list[Term]:
        """Backward elimination. Two terms may stand in for each other, so the weak ones go by halves."""
        while True:
            added.sort(key=lambda term: -trial.gains[term])
            weak = sum(trial.gains[term] < _TO_BE_KEPT for term in added)
            if weak < 3:
                return added[: len(added) - weak]
            added = added[: -math.ceil(weak / 2)]
            design, earlier = self._with(added), trial.layout.design.formula.terms
            places = {earlier.index(term): place for place, term in enumerate(design.formula.terms)}
            keys = [key for key in trial.moments.keys if key[0] < 0 or key[0] in places]
            renamed = tuple((places.get(key[0], key[0]), *key[1:]) for key in keys)
            moments = replace(trial.moments.chosen(keys), keys=renamed)
            trial = self._solved(design, moments, trial.variances, 0)

    def _sides(self) -> Iterator[tuple[Term, _Side]]:
        design, evaluator = self.base, Evaluator(self.base, self.batch)
        for term in (term for term in design.formula.terms if len(term) == 1):
            factor, call = term[0], term[0].node
            if (column := design.category(factor)) and not isinstance(call, Pooled):
                levels = evaluator.levels(column).take(np.arange(self.batch.count))
                yield (
                    term,
                    _Side(factor.source, call, 0.0, (), len(levels.labels), (levels.codes, levels.codes)),
                )
                continue
            node, period = (call.argument, call.period) if isinstance(call, Smooth) else (call, 0.0)
            if node in self.values:
                yield term, self._number(node, evaluator.numbers(node), period)

    def _number(self, node: Node, x: Floats, period: float) -> _Side:
        count = self.widths.knots(Side("side", (node,)))
        x = np.mod(x, period) if period else x
        knots = knots_for(self.values[node], count, period)

        def bins(most: int) -> Ints:
            edges = knots_for(self.values[node], most + 1)
            return np.searchsorted(edges if len(edges) <= most else edges[1:-1], x)

        source = canonical(node)
        return _Side(source, node, period, knots, len(knots), (bins(3), bins(count)))

    def _interaction(self, a: _Side, b: _Side) -> Term:
        term = parse_term([f"smooth({a.source}, {b.source})"], FUNCTIONS)
        if [factor.option("period") for factor in term] != [a.period, b.period]:  # the formula gave its own
            periods = canonical(node_of((a.period, b.period)))
            term = parse_term([f"smooth({a.source}, {b.source}, period={periods})"], FUNCTIONS)
        self.state |= {canonical(f.node): side.knots for f, side in zip(term, (a, b)) if side.knots}
        return term

    def _ranked(
        self, untried: list[tuple[_Side, _Side]], residuals: Floats, damping: Floats
    ) -> list[tuple[_Side, _Side]]:
        """By the evidence that the cells of a two-way table differ in their mean residual."""
        weights = self.weights * damping
        count = self.counts.sum()
        weights = weights * count / weights.sum()
        scaled = weights * residuals / (math.sqrt(weights @ residuals**2 / count) or 1)

        def evidence(first: Ints, second: Ints, width: int) -> float:
            cells = first * width + second
            totals, sums = np.bincount(cells, weights), np.bincount(cells, scaled)
            each = sums**2 / (totals + 1 / _CELL_VARIANCES) - np.log1p(totals * _CELL_VARIANCES)
            return float(each.sum(axis=1).max())

        scores = {
            (a, b): max(evidence(*bins, b.size + 2) for bins in zip(a.bins, b.bins))
            for a, b in untried
            if a.size * b.size <= _WIDEST and min(a.size, b.size) > 1
        }
        return sorted(scores, key=lambda sides: -scores[sides])

    def _damping(self, residuals: Floats) -> Floats:
        """A factor on each weight, so that no row counts for more than a residual of `_OUTLYING` would."""
        squares = residuals**2 * (self.weights / self.counts)
        typical = float(np.average(squares, weights=self.counts))
        if self.resists:  # the wild rows that such a loss is for would rule the mean
            typical = (
                float(Quantiles.of(squares, self.counts).at(np.array([0.5]))[0]) / _MEDIAN_SQUARE or typical
            )
        bar = _OUTLYING**2 * typical
        is_outlying = squares > bar
        if (
            self.family and not self.family.has_dispersion
        ):  # a rare event has a large residual, but is no outlier
            is_outlying &= (
                self.rows.precisions * self.family.deviances(self.rows.observed(0), self.linear) > bar
            )
        return np.where(is_outlying, bar / np.maximum(squares, 1e-300), 1.0)

    def _with(self, added: list[Term]) -> Design:
        formula = replace(self.base.formula, terms=(*self.base.formula.terms, *added))
        return replace(self.base, formula=formula, state=dict(self.state))

    def _rows(self, added: list[Term]) -> SampleRows:
        return replace(self.rows, design=self._with(added))

    def _additive(self) -> tuple[_Trial, Floats]:
        """The fit without interactions. A family's is reweighted until it has roughly settled."""
        self.rows, whole = self._rows([]), np.ones(self.batch.count)
        if self.family is None:
            trial, residuals = self._fitted(self.rows, whole, {}, 4)
            for _ in range(_RESISTANT_STEPS if self.resists else 0):
                trial, residuals = self._fitted(self.rows, self._damping(residuals), {}, 4)
            return trial, residuals
        y = self.family.checked(self.rows, 0)
        if np.ptp(y) == 0:
            raise DataError("The sample's response does not vary.")
        self.linear = self.family.linear((y + np.average(y, weights=self.weights)) / 2)
        variances: Variances = {}
        for _ in range(_MOST_STEPS):
            before = self.linear
            trial, residuals = self._fitted(self.rows, whole, variances, 1 if variances else 2)
            variances = trial.variances
            if np.mean((self.linear - before) ** 2) < _SETTLED**2:
                break
        return trial, residuals

    def _fitted(
        self, rows: SampleRows, damping: Floats, start: Variances, rounds: int
    ) -> tuple[_Trial, Floats]:
        """The fit of these rows' terms, and each row's residual. Under a family it is one step of scoring."""
        working = self.family.working(rows, 0, self.linear) if self.family else rows
        encoded = working.encoded
        encoded = replace(encoded, rows=replace(encoded.rows, weights=working.weights_or_ones() * damping))
        moments = moments_of(encoded.rows, None, encoded.groupings)[0]
        moments = replace(moments, counts=np.array([self.counts.sum()]))
        trial = self._solved(rows.design, moments, start, rounds)
        residuals = _residuals(trial, encoded)
        if self.family is None:
            return trial, residuals
        y = rows.observed(0)
        step = self.family.expected(y, self.linear)[1] - residuals
        self.linear = self.linear + np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
        factors, residuals = self.family.expected(y, self.linear)
        self.weights = rows.weights_or_ones() * factors
        return trial, residuals

    def _solved(self, design: Design, moments: Moments, start: Variances, rounds: int) -> _Trial:
        layout = Layout(design, levels_in(design, moments.keys), all_levels=True)
        evidence = evidence_of(moments, layout, 0, self.family.known_dispersion if self.family else None)
        terms = [*(design.formula.terms[prior.term] for prior in evidence.priors), ()]
        known = [start.get(term, own) for term, own in zip(terms, evidence.by_term(evidence.start()))]
        variances = evidence.pulled(np.concatenate(known), rounds)
        found = evidence.round(variances)
        gains = dict(zip(terms, evidence.gains(found).tolist()))
        by_term = dict(zip(terms, evidence.by_term(variances)))
        return _Trial(layout, moments, by_term, gains, evidence.estimates(found).hi)


def _residuals(trial: _Trial, encoded: Encoded) -> Floats:
    rows, moments = encoded.rows, trial.moments
    is_response = [key == response_key(0) for key in rows.keys]
    coefficients = is_response - np.append(trial.theta, 0.0)[trial.layout.positions(rows.keys)]
    residuals = combine(rows, Pair.of(coefficients)).hi
    if moments.level_sums is None or not encoded.groupings:
        return residuals
    pooling = float(1 / trial.variances[()][0])
    effects = level_effects(moments, trial.layout.keys, Pair.of(trial.theta), 0, pooling)[0]
    places = moments.level_sums.categories[0].labels.places(Labels.of(encoded.groupings[0].labels))
    return np.asarray(residuals - effects[places[encoded.groupings[0].codes]])
