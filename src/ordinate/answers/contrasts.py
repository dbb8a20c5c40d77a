"""The one mechanism behind every question: a matrix applied to θ and to its covariance."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ordinate.errors import OptionError, warn
from ordinate.fitted.fit import Fit
from ordinate.fitted.levels import TOO_MANY_LEVELS
from ordinate.fitted.statistics import coefficient_columns
from ordinate.kernels.pair import Floats, Mask
from ordinate.text import counted, listed, quoted


@dataclass(frozen=True, eq=False)
class Contrasts:
    """Each row asks for weights·θ + levels·(the absorbed effects) + constant."""

    weights: Floats
    constants: Floats
    levels: Any = None  # sparse; None if no absorbed effect takes part

    def combined(self, matrix: Any) -> Contrasts:
        """Sums of these rows, one for each row of a sparse matrix."""
        levels = None if self.levels is None else matrix @ self.levels
        return Contrasts(matrix @ self.weights, matrix @ self.constants, levels)

    def values(self, fit: Fit) -> Floats:
        values = ((fit.solution.estimates * self.weights).sum(axis=1) + self.constants).hi
        return values if self.levels is None else np.asarray(values + self.levels @ fit.levels.effects)

    def _within(self, fit: Fit) -> Floats:
        """A level's effect is its mean response less its mean x times θ, which moves the weights on θ."""
        if self.levels is None or fit.moments is None:
            return self.weights
        return np.asarray(self.weights - self.levels @ fit.levels.means)

    def unsettled(self, fit: Fit) -> dict[int, Mask]:
        """For each dependent column, the rows whose answer would change with the choice of what to alias."""
        weights, found = self._within(fit), {}
        sizes = np.abs(self.weights) + np.abs(weights - self.weights)
        for j, relation in fit.solution.relations.items():
            broken = np.abs(weights[:, j] - weights @ relation) > 1e-8 * (
                sizes @ np.abs(relation) + sizes[:, j]
            )
            if broken.any():
                found[j] = broken
        return found

    def errors(self, fit: Fit) -> Floats:
        """Of the model's own kind: classical, robust or posterior. NaN where it has none."""
        triangle, robust = fit.solution.triangle, fit.robust
        if triangle is None:
            return np.full(len(self.weights), np.nan)
        z = triangle.whitened(self._within(fit))
        # The rows are scaled so that their squares stay in range.
        sizes = np.abs(z).max(axis=1, initial=0.0) + float(self.levels is not None)
        units = z / np.where(sizes > 0, sizes, 1)[:, None]
        variances = np.einsum(
            "ij,ij->i", units, units @ robust.meat if robust and robust.meat is not None else units
        )
        if self.levels is not None:
            variances += self._level_variances(fit, z) / sizes**2
        return np.asarray(fit.sigma * sizes * np.sqrt(np.maximum(variances, 0)))

    def df(self, fit: Fit) -> Floats | float:
        """The degrees of freedom of each row's t."""
        triangle = fit.solution.triangle
        if triangle is None or fit.own_df is None:
            return fit.df_tests
        z = triangle.whitened(self._within(fit))
        if self.levels is None:
            return fit.own_df.each(z)
        weights, means = fit.levels.weights, fit.levels.means
        shares = self.levels.multiply(1 / weights).tocsr()
        change = shares.power(2).sum(axis=1) - 2 * np.einsum("ij,ij->i", z, triangle.whitened(shares @ means))
        return fit.own_df.each(z, self._level_variances(fit, z), fit.levels.pooling * change)

    def tested(self, fit: Fit) -> Mask | bool:
        """Where only the free terms have tests, a row has one if no pooled level and no smooth takes part."""
        if not fit.offers.free_tests:
            return fit.offers.tests
        sizes = np.abs(self.weights)
        shrunk = sizes[:, fit.layout.penalised].sum(axis=1)
        if self.levels is not None and fit.levels.pooling:
            shrunk += abs(self.levels).sum(axis=1)
        return np.asarray(shrunk <= 1e-12 * sizes.max(axis=1, initial=0.0))

    def _level_variances(self, fit: Fit, z: Floats) -> Floats:
        levels = self.levels.tocsr(copy=True)
        levels.data[np.abs(levels.data) < 1e-13] = 0  # what is left where two equal averages cancel
        levels.eliminate_zeros()
        if fit.robust is None or fit.random_effects:
            return fit.levels.variances(levels)
        taking_part = np.diff(levels.indptr)
        if (terms := fit.robust.levels) is None:
            return np.where(taking_part > 0, np.nan, 0.0)
        variances = levels.power(2) @ terms[:, 0] + 2 * np.einsum("ij,ij->i", z, levels @ terms[:, 1:])
        # Clusters and lags tie one level's mean to another's, and the model does not keep that.
        return np.where((taking_part > 1) & fit.robust.ties_rows, np.nan, variances)


def _why_aliased(fit: Fit, column: int) -> str:
    return (
        f"it depends on the aliased term {quoted(fit.layout.names[column])}, so the "
        "data do not settle it. Leave that term out of the formula, or ask about levels that occur together."
    )


def _not_estimable(fit: Fit, contrasts: Contrasts) -> Iterator[tuple[Mask, str]]:
    """Rows that the data do not settle, with the reason."""
    if unsettled := contrasts.unsettled(fit):
        yield np.logical_or.reduce(list(unsettled.values())), _why_aliased(fit, next(iter(unsettled)))
    if contrasts.levels is not None:
        why = "it joins absorbed levels that the data do not connect. Ask for differences, or for slopes."
        yield fit.levels.unconnected(contrasts.levels), why


def answers(fit: Fit, contrasts: Contrasts, labels: pl.DataFrame) -> pl.DataFrame:
    """The labels, then the columns of `coefficients`. A row that is not estimable is null, with a warning."""
    values, errors = contrasts.values(fit), contrasts.errors(fit)
    for lost, why in _not_estimable(fit, contrasts):
        if not lost.any():
            continue
        if lost.all():
            raise OptionError(f"The answer is not estimable: {why}")
        names = listed(", ".join(map(str, row)) for row in labels.filter(lost).iter_rows())
        warn(f"The answer for {names} is not estimable: {why}")
        values, errors = np.where(lost, np.nan, values), np.where(lost, np.nan, errors)
    unknown = int((np.isnan(errors) & ~np.isnan(values)).sum())
    if unknown and not (fit.robust or fit.levels.has_leverages):
        warn(f"An answer in which absorbed effects take part has no standard error, since {TOO_MANY_LEVELS}.")
    if unknown and fit.robust and fit.robust.meat is not None:
        warn(
            f"{counted(unknown, 'answer has', 'answers have')} no standard error: "
            f"these errors ({fit.robust.label}) "
            f"do not cover the effects of {fit.design.formula.grouping_name}. "
            "Differences in which they cancel have one."
        )
    columns = coefficient_columns(values, errors, contrasts.df(fit), 0.95, tests=contrasts.tested(fit))
    labels = labels.rename({name: f"{name} (level)" for name in labels.columns if name in columns})
    return labels.hstack(pl.DataFrame(columns, nan_to_null=True))


def covariance(fit: Fit) -> pl.DataFrame:
    inverse, names = fit.sigma * fit.triangle("The covariance").inverse(), fit.layout.names
    meat = fit.robust.meat if fit.robust else None
    matrix = inverse @ (inverse if meat is None else inverse @ meat).T
    unknown = np.isnan(fit.std_errors())
    matrix[unknown], matrix[:, unknown] = np.nan, np.nan
    columns = {
        "estimate[term]" if name == "term" else name: row for name, row in zip(names, (matrix + matrix.T) / 2)
    }
    return pl.DataFrame({"term": pl.Series(names, dtype=pl.String), **columns}, nan_to_null=True)
