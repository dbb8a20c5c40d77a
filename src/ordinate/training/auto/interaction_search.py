"""Finds the interactions of columns, by forward selection in a seeded sample of the training rows.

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
from ordinate.design.expressions import Evaluator
from ordinate.design.function_table import FUNCTIONS
from ordinate.design.functions.cut import Cut
from ordinate.design.quantiles import Quantiles
from ordinate.design.rows.sample import SampleRows
from ordinate.fitted.likelihoods.base import Likelihood
from ordinate.formula.functions import Categorical, Pooled
from ordinate.formula.literals import node_of
from ordinate.formula.nodes import Node, canonical
from ordinate.formula.terms import Term, parse_term, term_columns
from ordinate.kernels.pair import Floats, Ints
from ordinate.tables.batch import Batch
from ordinate.training.auto.joint_search import MOST_COLUMNS, joint_term
from ordinate.training.auto.sample_fit import SampleFit, TermsFit
from ordinate.training.auto.widths import Widths

LEAST_ROWS = 50
_ROUNDS, _ADDED_A_ROUND = 3, 10
_TO_STAY, _TO_BE_KEPT = 0.5, 3.0  # log evidence, for another round and in the end


_WIDEST = 600
_MOST_LEVELS = 30  # of a category in a term of many columns, whose order is learned from the response


_MOST_SIDES, _SHORTLIST = 60, 200  # columns, and candidates that are ranked again
_CELL_VARIANCES = np.geomspace(0.003, 3, 7)[:, None]  # over σ²

Values = Mapping[Node, Quantiles]  # of each number over all the training rows, so that the knots span them


@dataclass(frozen=True, eq=False)
class _Side:
    """A column that may take part in an interaction."""

    source: str
    node: Node
    period: float
    knots: tuple[float, ...]  # none for a category
    size: int
    bins: tuple[Ints, Ints]  # each row's, among few and among more


def with_interactions(
    design: Design,
    rows: SampleRows,
    widths: Widths,
    values: Values,
    by: str | None,
    likelihood: Likelihood,
    apart: Collection[str],
    monotone: Collection[str],
    order: int,
) -> Design:
    """The design with the interactions that any response has evidence for, and with their knots.

    None has over `order` columns, or one that is to stay `apart`. One of over two has no `monotone`
    column, and is yet to get its bumps.
    """
    terms, state, responses = design.formula.terms, dict(design.state), design.formula.responses
    for response in responses:  # they share one design, so each gets the terms of all
        fit = SampleFit(design, response, rows, by, likelihood)
        search = _Search(fit, replace(widths, responses=len(responses)), values)
        terms = (*terms, *search.run(apart, monotone, order if len(responses) == 1 else 2))
        state = state | search.state
    found = replace(design, formula=replace(design.formula, terms=tuple(dict.fromkeys(terms))), state=state)
    return replace(found, state={name: state[name] for name in found.learned_calls if name in state})


class _Search:
    def __init__(self, fit: SampleFit, widths: Widths, values: Values) -> None:
        assert isinstance(fit.rows.batch, Batch)
        self.fit, self.base, self.batch = fit, fit.rows.design, fit.rows.batch
        self.state, self.widths, self.values = dict(self.base.state), widths, values

    def run(self, apart: Collection[str], monotone: Collection[str], order: int) -> list[Term]:
        """The interactions to keep, best first."""
        sides = dict(self._sides())
        taken = sum(map(self.base.numeric_width, self.base.formula.terms))
        taken += sum(side.size - 1 for side in sides.values() if not side.knots)
        sides = {term: side for term, side in sides.items() if set(term_columns(term)).isdisjoint(apart)}
        if len(sides) < 2 or taken >= self.widths.columns:
            return []
        trial, residuals = self.fit.additive()
        additive = trial, self.fit.scaled(residuals)
        strongest = sorted(sides, key=lambda term: -trial.gains[term])[:_MOST_SIDES]
        untried = list(combinations([side for term, side in sides.items() if term in strongest], 2))
        added: dict[Term, int] = {}
        room = self.widths.room_for_interactions(len(trial.layout.keys))
        for _ in range(_ROUNDS):
            added = {term: width for term, width in added.items() if trial.gains[term] > _TO_STAY}
            damping, before = self.fit.damping(residuals), len(added)
            untried = self._ranked(untried, residuals, damping)[:_SHORTLIST]
            for a, b in list(untried):
                if len(added) - before < _ADDED_A_ROUND and sum(added.values()) + a.size * b.size <= room:
                    added[self._interaction(a, b)] = a.size * b.size
                    untried.remove((a, b))
            if len(added) == before:
                break
            trial, residuals = self.fit.fitted(self._rows(list(added)), damping, trial.variances, 2)
            if max(trial.gains[term] for term in list(added)[before:]) < _TO_BE_KEPT:
                break
        pairs = self._pruned(list(added), trial)
        sides = {term: side for term, side in sides.items() if set(term_columns(term)).isdisjoint(monotone)}
        nodes = self._coordinates(sides, pairs, trial)[: min(order, MOST_COLUMNS)]
        room = self.widths.room_for_bumps(taken + sum(added[term] for term in pairs))
        joint = joint_term(nodes, self.fit, additive, (trial, self.fit.scaled(residuals)), room)
        return [*pairs, joint] if joint else pairs

    def _coordinates(self, sides: Mapping[Term, _Side], pairs: list[Term], trial: TermsFit) -> list[Node]:
        """The columns that a term of many may take: first those in pairs, and by their own evidence."""
        paired = {factor.bare for term in pairs for factor in term}
        ranked = sorted(sides, key=lambda term: (sides[term].node not in paired, -trial.gains[term]))
        nodes = (
            side.node for side in map(sides.__getitem__, ranked) if side.knots or side.size <= _MOST_LEVELS
        )
        sources = (node.source if isinstance(node, Categorical) else node for node in nodes)
        return list(dict.fromkeys(node for node in sources if not isinstance(node, Cut)))

    def _pruned(self, added: list[Term], trial: TermsFit) -> list[Term]:
        """Backward elimination. Two terms may stand in for each other, so the weak ones go by halves."""
        gains = trial.gains
        while True:
            added.sort(key=lambda term: -gains[term])
            weak = sum(gains[term] < _TO_BE_KEPT for term in added)
            if weak < 3:
                return added[: len(added) - weak]
            added = added[: -math.ceil(weak / 2)]
            gains = trial.gains_among({*self.base.formula.terms, *added, ()})

    def _sides(self) -> Iterator[tuple[Term, _Side]]:
        design, evaluator = self.base, Evaluator(self.base, self.batch)
        for term in (term for term in design.formula.terms if len(term) == 1):
            factor, call = term[0], term[0].node
            if (column := design.category(factor)) and not isinstance(call, Pooled):
                levels = evaluator.levels(column).take(np.arange(self.batch.count))
                bins = levels.codes, levels.codes
                yield term, _Side(factor.source, call, 0.0, (), len(levels.labels), bins)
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
        weights = self.fit.weights * damping
        count = self.fit.counts.sum()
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

    def _with(self, added: list[Term]) -> Design:
        formula = replace(self.base.formula, terms=(*self.base.formula.terms, *added))
        return replace(self.base, formula=formula, state=dict(self.state))

    def _rows(self, added: list[Term]) -> SampleRows:
        return replace(self.fit.rows, design=self._with(added))
