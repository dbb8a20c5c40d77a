"""The one mechanism behind every question: a matrix applied to θ and to its covariance."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from ordinate.design.crossing import parts_of
from ordinate.errors import OptionError, warn
from ordinate.fitted.fit import Fit
from ordinate.fitted.levels.base import TOO_MANY_LEVELS
from ordinate.fitted.levels.doubt import LevelDoubt
from ordinate.fitted.robust import why_no_errors
from ordinate.fitted.statistics import coefficient_columns
from ordinate.kernels.pair import Floats, Mask
from ordinate.kernels.rows import Sparse
from ordinate.text import counted, listed, quoted


@dataclass(frozen=True, eq=False)
class Contrasts:
    """Each row asks for weights·θ + levels·(the absorbed effects) + constant."""

    weights: Floats
    constants: Floats
    levels: Any = None  # sparse; None if no absorbed effect takes part

    def combined(self, matrix: Any) -> Self:
        """Sums of these rows, one for each row of a sparse matrix."""
        levels = None if self.levels is None else matrix @ self.levels
        return replace(self, weights=matrix @ self.weights, constants=matrix @ self.constants, levels=levels)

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
            rounding = 1e-8 * (sizes @ np.abs(relation) + sizes[:, j])
            broken = np.abs(weights[:, j] - weights @ relation) > rounding
            if broken.any():
                found[j] = broken
        return found

    def errors(self, fit: Fit) -> Floats:
        """Of the model's own kind: classical, robust or posterior. NaN where it has none."""
        if (triangle := fit.solution.triangle) is None:
            return np.full(len(self.weights), np.nan)
        z = triangle.whitened(self._within(fit))
        # The rows are scaled so that their squares stay in range.
        sizes = np.abs(z).max(axis=1, initial=0.0) + float(self.levels is not None)
        units = z / np.where(sizes > 0, sizes, 1)[:, None]
        variances = np.einsum("ij,ij->i", units, units if fit.meat is None else units @ fit.meat)
        if self.levels is not None:
            variances += self._level_variances(fit, z) / sizes**2
        if fit.level_doubt and (rows := self.about_levels(fit.level_doubt)).any():
            variances[rows] += (fit.level_doubt.variances(z, self.levels) / sizes**2)[rows]
        variances[self.unmeasured(fit)] = np.nan
        return np.asarray(fit.sigma * sizes * np.sqrt(np.maximum(variances, 0)))

    def about_levels(self, doubt: LevelDoubt) -> Mask:
        """The rows whose error allows for doubt about the spreads. For the others, their t does."""
        return doubt.takes_part(self.weights, self.levels)

    def unmeasured(self, fit: Fit) -> Mask:
        """The rows that rest on a direction whose variance the residuals cannot show."""
        if fit.unmeasured is None:
            return np.zeros(len(self.weights), bool)
        z = fit.triangle("An error").whitened(self._within(fit))
        others = np.zeros(len(z)) if self.levels is None else fit.levels.variances(self.levels.tocsr())
        sizes = np.abs(z).max(axis=1) + np.sqrt(others)
        sizes[sizes == 0] = 1
        return fit.unmeasured.spoils(z / sizes[:, None], others / sizes / sizes)

    def df(self, fit: Fit) -> Floats | float:
        """The degrees of freedom of each row's t."""
        triangle = fit.solution.triangle
        if triangle is None or fit.own_df is None:
            return fit.df_tests
        z = triangle.whitened(self._within(fit))
        if self.levels is None or (fit.level_doubt and fit.levels.takes_unseen):
            df = fit.own_df.each(z)
        elif not (shrinkage := fit.solution.shrinkage) or not shrinkage.pooling:
            df = fit.own_df.each(z, self._level_variances(fit, z))
        else:  # a file of format 2
            shares = self.levels.multiply(1 / fit.levels.weights).tocsr()
            cross = np.einsum("ij,ij->i", z, triangle.whitened(shares @ fit.levels.means))
            change = shrinkage.pooling * (shares.power(2).sum(axis=1) - 2 * cross)
            df = fit.own_df.each(z, self._level_variances(fit, z), change)
        if fit.level_doubt:  # where it widens the error, t need not allow for the spreads again
            df[self.about_levels(fit.level_doubt)] = fit.df_tests
        return df

    def tested(self, fit: Fit) -> Mask | bool:
        """Where only the free terms have tests, a row has one if no pooled level and no smooth takes part."""
        if not fit.offers.free_tests:
            return fit.offers.tests
        sizes = np.abs(self.weights)
        shrunk = sizes[:, fit.layout.penalised].sum(axis=1)
        if self.levels is not None and fit.levels.takes_unseen:
            shrunk += abs(self.levels).sum(axis=1)
        return np.asarray(shrunk <= 1e-12 * sizes.max(axis=1, initial=0.0))

    def _level_variances(self, fit: Fit, z: Floats) -> Floats:
        """What the levels' effects add to each row's variance over σ², as `covariance/meat.py` describes."""
        levels = self.levels.tocsr(copy=True)
        levels.data[np.abs(levels.data) < 1e-13] = 0  # what is left where two equal averages cancel
        levels.eliminate_zeros()
        if fit.robust is None or fit.has_model_level_errors:
            return fit.levels.variances(levels)
        taking_part = np.diff(levels.indptr)
        if (terms := fit.robust.levels) is None:
            return np.where(taking_part > 0, np.nan, 0.0)
        variances = fit.levels.robust_variances(levels, terms, z)
        # Clusters and lags tie one level's mean to another's, and the model does not keep that.
        return np.where((taking_part > 1) & fit.robust.ties_rows, np.nan, variances)


def level_weights(fit: Fit, rows: Sequence[Mapping[str, str]], slopes: Sequence[Floats] = ()) -> Any:
    """For each row, the weights on the absorbed effects: equal ones on the levels that agree with the row.

    `slopes` has each grouping's rows × slopes of their columns. Without it, slopes get no weight.
    """
    from scipy.sparse import hstack

    weights = [weights_in(grouping.part_names, labels, rows) for grouping, labels, _ in fit.levels.each()]
    slopes = slopes or [np.zeros((len(rows), width - 1)) for width in fit.levels.widths]
    return hstack(list(map(_with_slopes, weights, slopes)), format="csr")


def _with_slopes(weights: Any, slopes: Floats) -> Any:
    """From a column for each level to one for each effect."""
    width = 1 + slopes.shape[1]
    factors = np.column_stack([np.ones(len(slopes)), slopes]).repeat(np.diff(weights.indptr), axis=0)
    indices = (weights.indices[:, None] * width + np.arange(width)).ravel()
    values = (weights.data[:, None] * factors).ravel()
    return Sparse(weights.indptr * width, indices, values, weights.shape[1] * width).to_scipy()


def weights_in(category: Sequence[str], labels: Sequence[str], rows: Sequence[Mapping[str, str]]) -> Any:
    from scipy.sparse import csr_array

    named = [column for column in category if column in rows[0]]
    places: dict[tuple[str, ...], Any] = {} if named else {(): np.arange(len(labels))}
    for place, label in enumerate(labels if named else ()):
        parts = dict(zip(category, parts_of(label) if category[1:] else [label]))
        places.setdefault(tuple(parts[column] for column in named), []).append(place)
    cells = [tuple(row[column] for column in named) for row in rows]
    if unseen := [":".join(cell) for cell in cells if cell not in places]:
        crossing = ":".join(named)
        raise OptionError(f"The model has not seen {quoted(unseen[0])} of {crossing}. Choose others with at.")
    counts = np.array([len(places[cell]) for cell in cells])
    entries = np.repeat(1 / counts, counts), np.concatenate([places[cell] for cell in cells])
    return csr_array((*entries, np.cumsum([0, *counts])), shape=(len(rows), len(labels)))


def _not_estimable(fit: Fit, contrasts: Contrasts) -> Iterator[tuple[Mask, str]]:
    """Rows that the data do not settle, with the reason."""
    if unsettled := contrasts.unsettled(fit):
        why = (
            f"it depends on the aliased term {quoted(fit.layout.names[next(iter(unsettled))])}, so the data "
            "do not settle it. Leave that term out of the formula, or ask about levels that occur together."
        )
        yield np.logical_or.reduce(list(unsettled.values())), why
    if contrasts.levels is not None:
        why = (
            "it needs the slope of an absorbed level whose rows are too few or too alike to fix it. "
            "The model's notes name such levels. Ask about the others, or fit without them."
        )
        yield (unfixed := fit.levels.unfixed(contrasts.levels.tocsr())), why
        why = "it joins absorbed levels that the data do not connect. Ask for differences, or for slopes."
        if fit.levels.has_slopes:
            why = "the data do not tell the absorbed effects in it apart. Ask for differences between levels."
        # A gradient has the response's units.
        sizes = np.maximum(abs(contrasts.levels) @ fit.levels.are_intercepts, 1)
        yield fit.levels.unconnected(contrasts.levels.multiply(1 / sizes[:, None]).tocsr()) & ~unfixed, why


def answers(fit: Fit, contrasts: Contrasts, labels: pl.DataFrame, level: float = 0.95) -> pl.DataFrame:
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
    unmeasured = contrasts.unmeasured(fit) & ~np.isnan(values)
    if fit.unmeasured and unmeasured.any():
        names = listed(", ".join(map(str, row)) for row in labels.filter(unmeasured).iter_rows())
        warn(f"The answer for {names} has no standard error, since it rests on {fit.unmeasured.cause}.")
    unknown = int((np.isnan(errors) & ~np.isnan(values) & ~unmeasured).sum())
    if unknown and not (fit.robust or fit.levels.has_leverages):
        warn(f"An answer in which absorbed effects take part has no standard error, since {TOO_MANY_LEVELS}.")
    if unknown and fit.robust and fit.meat is not None:
        warn(
            f"{counted(unknown, 'answer has', 'answers have')} no standard error: these errors "
            f"({fit.robust.label}) do not cover the effects of {fit.design.formula.grouping_name}. "
            "Differences in which they cancel have one."
        )
    if fit.offers.lost_errors:
        warn(f"The answers have no standard errors: {why_no_errors(fit.design)}.")
    columns = coefficient_columns(values, errors, contrasts.df(fit), level, tests=contrasts.tested(fit))
    labels = labels.rename({name: f"{name} (level)" for name in labels.columns if name in columns})
    return labels.hstack(pl.DataFrame(columns, nan_to_null=True))


def covariance(fit: Fit) -> pl.DataFrame:
    inverse, names = fit.sigma * fit.triangle("The covariance").inverse(), fit.layout.names
    matrix = inverse @ (inverse if fit.meat is None else inverse @ fit.meat).T
    if fit.level_doubt:
        matrix += np.diag((fit.sigma * fit.level_doubt.of_coefficients) ** 2)
    unknown = np.isnan(fit.std_errors())
    matrix[unknown], matrix[:, unknown] = np.nan, np.nan
    headings = ["estimate[term]" if name == "term" else name for name in names]
    columns = dict(zip(headings, (matrix + matrix.T) / 2))
    return pl.DataFrame({"term": pl.Series(names, dtype=pl.String), **columns}, nan_to_null=True)
