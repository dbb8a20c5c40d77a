"""Rows of a family's fit that are gone but for their working moments.

Those moments are the quadratic model of the rows' deviance about their own fit. A change of η that all the
rows share needs no such model: under a log link it multiplies every weight and variance alike.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ordinate.estimators.reweighted.deviance import Deviances
from ordinate.estimators.reweighted.separation import require_agreement
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.family import Family, LevelEnd, bounded, family_of
from ordinate.fitted.linear import LinearPredictor
from ordinate.kernels.pair import Floats
from ordinate.kernels.rows import Codes, response_key
from ordinate.moments.moments import Moments
from ordinate.solvers.problem import Problem


@dataclass(frozen=True, eq=False)
class EarlierRows:
    moments: Moments  # at the last weights
    deviances: Deviances
    drift: float  # as in `Family`
    separated: float
    separated_levels: frozenset[LevelEnd]
    rank: float  # the least of any fit that left separated rows out

    @staticmethod
    def kept_by(fit: Fit, moments: Moments) -> EarlierRows:
        """`moments` are the fit's, under the keys that they are to have."""
        family, given = family_of(fit.likelihood), fit.given_moments
        assert given is not None
        weight = Problem.of(given.overall, (), ()).weight
        sums = Deviances.kept_by(family, fit.solution.residual_norm**2, weight)
        rank = rank_of(fit) if family.separated else math.inf
        return EarlierRows(
            moments, sums, family.drift, family.separated, frozenset(family.separated_levels), rank
        )

    def joined(self, other: EarlierRows, family: Family) -> EarlierRows:
        if self.separated and other.separated:
            require_agreement(family, self.separated_levels, other.separated_levels)
        return EarlierRows(
            self.moments + other.moments,
            self.deviances.joined(other.deviances, family),
            self.drift + other.drift,
            self.separated + other.separated,
            self.separated_levels | other.separated_levels,
            min(self.rank, other.rank),
        )

    def counted(self, share: float) -> EarlierRows:
        """As `Moments.counted`."""
        sums = self.deviances.times(share)
        return replace(self, moments=self.moments.counted(share), deviances=sums, drift=share * self.drift)

    def discounted(self, factor: float) -> EarlierRows:
        """Such rows have no log-likelihood."""
        if factor == 1:
            return self
        moments = self.moments.discounted(np.array([factor]))
        sums = replace(self.deviances.times(factor), constant=math.nan)
        return replace(self, moments=moments, deviances=sums, drift=factor * self.drift)

    def mean_move(self, linear: LinearPredictor) -> float:
        """Of η, from their own fit to this one. Beside an intercept, their own η has the mean of z."""
        means = Problem.of(self.moments.overall, linear.layout.keys, [linear.response]).means()
        move = float(means[:-1] @ linear.estimates.hi - means[-1])
        categories = self.moments.level_sums.categories if self.moments.level_sums else ()
        levels = linear.levels.of_rows([Codes(np.arange(len(c.labels)), c.labels) for c in categories])
        for category, places, effects in zip(
            categories, levels.places, linear.levels.split(linear.levels.effects)
        ):
            own = effects.reshape(-1, category.width)[places] * (places >= 0)[:, None]
            move += float(own.ravel() @ category.sums.hi[:, 0] / category.totals.hi[:, 0].sum())
        return move

    def moved(
        self, move: float, family: Family, response: int, offset: float, *, newton: bool
    ) -> EarlierRows:
        """Reweighted for this change of every η, as one row at their mean η would be."""
        if not move:
            return self
        problem, sums = Problem.of(self.moments.overall, (), [response]), self.deviances
        before = bounded(problem.means() + offset)
        y, after = family.mean(before), bounded(before + move)
        rows = problem.weight / family.information(before).item()
        weight, residual = (
            each.item() for each in (family.observed if newton else family.expected)(y, after)
        )
        scale = rows * weight / problem.weight
        pearson = sums.pearson * _variance(family, before) / _variance(family, after)
        moments = self.moments.counted(scale).shifted(
            response_key(response), move + residual, pearson - scale * sums.pearson
        )
        deviance = sums.deviance + rows * family.deviances(y, after).item()
        sums = replace(sums, deviance=deviance, pearson=pearson + rows * weight * residual**2)
        return replace(self, moments=moments, deviances=sums, drift=scale * self.drift)


def rank_of(fit: Fit) -> int:
    return int((~fit.solution.aliased).sum()) + fit.levels.rank


def _variance(family: Family, linear: Floats) -> float:
    """V(μ), from Pearson's χ² of a zero, which is μ²/V(μ)."""
    weight, residual = family.expected(np.zeros(1), linear)
    return float((np.square(family.mean(linear) / residual) / weight).item())
