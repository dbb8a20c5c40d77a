"""The part of a linear predictor that some columns enter, which is all that a change in them can move."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from ordinate.design.design import Design
from ordinate.design.encoding import encode
from ordinate.fitted.fit import Fit
from ordinate.fitted.linear import Applied
from ordinate.fitted.separated import breaks_relations
from ordinate.formula.terms import term_columns
from ordinate.kernels.dispatch import combine
from ordinate.kernels.pair import Mask, Pair
from ordinate.tables.batch import Batch


@dataclass(frozen=True, eq=False)
class Part:
    """The intercept, with the terms, offsets and levels that use any of `columns`."""

    fit: Fit
    columns: frozenset[str]
    terms: list[int]

    @classmethod
    def each(cls, fit: Fit, sets: Iterable[Collection[str]]) -> list[Self]:
        uses: dict[str, set[int]] = {column: set() for column in fit.design.predictors}
        for index, term in enumerate(fit.design.formula.terms):
            for column in term_columns(term):
                uses[column].add(index)
        return [cls(fit, frozenset(own), sorted({i for c in own for i in uses[c]})) for own in sets]

    @cached_property
    def _groupings(self) -> list[bool]:
        return [not self.columns.isdisjoint(own.used_columns) for own in self.fit.design.formula.groupings]

    @cached_property
    def design(self) -> Design:
        """It keeps all the groupings or none, since their levels are looked up together."""
        whole = self.fit.design.formula
        offsets = tuple(own for own in whole.offsets if self.columns.intersection(term_columns([own])))
        formula = replace(whole, terms=tuple(whole.terms[index] for index in self.terms), offsets=offsets)
        formula = formula if any(self._groupings) else replace(formula, absorbed=(), pooled=())
        return replace(self.fit.design, formula=formula)

    @property
    def is_additive(self) -> bool:
        """Whether it uses no other column."""
        formula = self.design.formula
        grouped = (
            column for own in compress(formula.groupings, self._groupings) for column in own.used_columns
        )
        return self.columns >= {*term_columns((*self.design.factors, *formula.offsets)), *grouped}

    def values(self, batch: Batch) -> Pair:
        """NaN for a row whose prediction the fit does not settle. Only the whole can tell of aliasing."""
        runs = np.arange(batch.count) // self.design.batch_rows()
        found = [self._values(batch.take(runs == run)) for run in range(runs[-1] + 1)]
        return Pair(np.concatenate([own.hi for own in found]), np.concatenate([own.lo for own in found]))

    @np.errstate(all="ignore")
    def _values(self, batch: Batch) -> Pair:
        fit, encoded = self.fit, encode(self.design, batch, predicting=True)
        keys = tuple(key if key[0] < 0 else (self.terms[key[0]], *key[1:]) for key in encoded.rows.keys)
        applied = Applied(fit.linear, replace(encoded, rows=replace(encoded.rows, keys=keys)))
        values = combine(applied.encoded.rows, applied.coefficients())
        for effects in compress(applied.levels.each(fit.levels.effects), self._groupings):
            values = values + effects
        return encoded.with_offset(values) + np.where(self._are_unsettled(applied), np.nan, 0.0)

    def _are_unsettled(self, applied: Applied) -> Mask:
        fit, found = self.fit, np.zeros(applied.encoded.rows.count, bool)
        for _, unusable in applied.encoded.unusable:
            found |= unusable
        if fit.levels.are_free and applied.levels.places:
            found |= np.min(applied.levels.places, axis=0) < 0
            found |= fit.levels.unconnected(applied.levels.indicators())
        if fit.solution.aliased.any() and self.columns.issuperset(fit.design.predictors):
            found |= breaks_relations(fit, applied)
        return found


def aliased_columns(fit: Fit) -> set[str]:
    """Those whose change may give a row a prediction that depends on which term was aliased."""
    if not (fit.solution.aliased.any() and fit.solution.relations):
        return set()
    formula, owners = fit.design.formula, np.unique(fit.layout.terms[fit.solution.null_space().any(axis=0)])
    factors = (factor for index in owners[owners >= 0] for factor in formula.terms[index])
    return {*term_columns(factors), *formula.grouping_columns, *term_columns(formula.slope_factors)}
