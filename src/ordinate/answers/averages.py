"""Partial dependence: the mean prediction over some rows, under each of several changes to them."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from ordinate.answers.contrasts import Contrasts
from ordinate.design.encoding import encode
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.family import Family
from ordinate.fitted.linear import Applied
from ordinate.fitted.separated import breaks_relations
from ordinate.fitted.statistics import t_quantile
from ordinate.kernels.dispatch import combine, scatter
from ordinate.kernels.pair import Floats, Mask
from ordinate.kernels.rows import Sparse
from ordinate.tables.batch import Batch


@dataclass(frozen=True, eq=False)
class Averages:
    """One for each change, with its 95% interval. NaN where there is none."""

    values: Floats
    lower: Floats
    upper: Floats
    left_out: float  # the share of the rows for which the data do not settle every change

    def take(self, places: slice | list[int]) -> "Averages":
        return replace(self, values=self.values[places], lower=self.lower[places], upper=self.upper[places])


class ChangedRows:
    """The same rows under the first change, then under the second, and so on.

    A random effect is zero, which is the population's, unless its category is among the `changed` columns.
    """

    @np.errstate(all="ignore")
    def __init__(self, fit: Fit, batch: Batch, changed: Collection[str]) -> None:
        self.fit, self.applied = fit, Applied(fit.linear, encode(fit.design, batch, predicting=True))
        self._kept_columns = np.ones(len(fit.layout.keys) + 1)
        self._kept_effects = fit.effects_asked_for(changed)
        for category in fit.random_effects:
            if category.columns is not None and category.name not in changed:
                self._kept_columns[category.columns] = 0
        applied, encoded = self.applied, self.applied.encoded
        linear = combine(encoded.rows, applied.coefficients() * self._kept_columns[applied.positions])
        if self._kept_effects.all():
            linear = applied.levels.with_effects(linear)
        else:
            linear += applied.levels.total(fit.levels.effects * self._kept_effects)
        self.linear = encoded.with_offset(linear).hi

    def _are_settled(self) -> Mask:
        levels, applied = self.fit.levels, self.applied
        lost = ~np.isfinite(self.linear) | breaks_relations(self.fit, applied)
        for _, unusable in applied.encoded.unusable:
            lost |= unusable
        for places in () if levels.takes_unseen else applied.levels.places:
            lost |= places < 0
        if not levels.settle_all:
            lost |= levels.unconnected(applied.levels.indicators())
        return np.asarray(~lost)

    @np.errstate(all="ignore")
    def averages(self, weights: Floats, *, intervals: bool) -> Averages:
        """Every change is averaged over the same rows: those for which the data settle them all."""
        settled = self._are_settled().reshape(-1, len(weights))
        known = np.asarray(settled.any(axis=1))
        usable = weights * settled[known].all(axis=0)
        shares = np.where(known[:, None], usable / (usable.sum() or 1), 0.0)
        means = np.where(shares > 0, self.fit.mean(self.linear).reshape(shares.shape), 0)
        values = np.where(shares.any(axis=1), (shares * means).sum(axis=1), np.nan)
        lower = upper = values * np.nan
        if intervals and self.fit.solution.triangle is not None and self.fit.sigma > 0 and shares.any():
            lower, upper = self._interval(shares, values)
        return Averages(values, lower, upper, float(1 - usable.sum() / weights.sum()))

    def _interval(self, shares: Floats, values: Floats) -> tuple[Floats, Floats]:
        """By the delta method. Under a link it is symmetric on the link's scale, and so stays in range."""
        fit, applied, family, centres = self.fit, self.applied, self.fit.likelihood, values
        if isinstance(family, Family):
            centres = family.linear(values)
            rates = fit.link.derivatives(self.linear)[0].reshape(shares.shape)
            shares = np.where(shares > 0, shares * rates / fit.link.derivatives(centres)[0][:, None], 0)
        rows = np.flatnonzero(shares > 0)
        members = Sparse(np.arange(len(rows) + 1), rows // shares.shape[1], shares.ravel()[rows], len(shares))
        encoded = applied.encoded.rows
        sums = scatter(encoded if len(rows) == encoded.count else encoded.take(rows), members).hi
        gradients = np.zeros((len(self._kept_columns), len(shares)))
        np.add.at(gradients, applied.positions, sums.T)
        contrasts = Contrasts((gradients.T * self._kept_columns)[:, :-1], np.zeros(len(shares)))
        if self._kept_effects.any():
            levels = (
                members.to_scipy().T
                @ applied.levels.take(rows).indicators().multiply(self._kept_effects).tocsr()
            )
            contrasts = replace(contrasts, levels=levels.tocsr())
        reach = t_quantile(contrasts.df(fit), 0.95) * contrasts.errors(fit)
        return fit.mean(centres - reach), fit.mean(centres + reach)
