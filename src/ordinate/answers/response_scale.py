"""Under a link, carries answers from the linear predictor to the response, by the delta method."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from ordinate.answers.contrasts import Contrasts
from ordinate.fitted.fit import Fit
from ordinate.fitted.levels.doubt import LevelDoubt
from ordinate.fitted.likelihoods.family import Family
from ordinate.kernels.pair import Floats, Mask


@dataclass(frozen=True, kw_only=True, eq=False)
class Gradients(Contrasts):
    """Answers that are not linear in θ. The weights are their gradients, and the constants their values.

    Every term takes part in such a gradient, if only by setting the level of the mean. So what an answer is
    about, and hence its test and degrees of freedom, is told by the same question on the link's scale.
    """

    on_link: Contrasts

    def combined(self, matrix: Any) -> Self:
        return replace(super().combined(matrix), on_link=self.on_link.combined(matrix))

    def values(self, fit: Fit) -> Floats:
        return self.constants

    def df(self, fit: Fit) -> Floats | float:
        return self.on_link.df(fit)

    def about_levels(self, doubt: LevelDoubt) -> Mask:
        return self.on_link.about_levels(doubt)

    def tested(self, fit: Fit) -> Mask | bool:
        return self.on_link.tested(fit)

    def _level_variances(self, fit: Fit, z: Floats) -> Floats:
        """Where a sandwich does not cover levels that only set the scale, the model's own variance does."""
        variances = super()._level_variances(fit, z)
        lacking = np.isnan(variances)
        if self.on_link.levels is not None:
            lacking &= abs(self.on_link.levels).sum(axis=1) < 1e-12
        return np.where(lacking, fit.levels.variances(self.levels.tocsr()), variances)


def of_means(fit: Fit, linear: Contrasts) -> Contrasts:
    """The response's mean at each of these values of the linear predictor."""
    from scipy.sparse import diags_array

    if not isinstance(family := fit.likelihood, Family):
        return linear
    values = linear.values(fit)
    scaled = linear.combined(diags_array(fit.link.derivatives(values)[0]))
    return Gradients(scaled.weights, family.mean(values), scaled.levels, on_link=linear)


def through_link(fit: Fit, table: pl.DataFrame) -> pl.DataFrame:
    """From a table of linear predictors to one of means. Their intervals stay in range, and none is zero."""
    if not isinstance(family := fit.likelihood, Family):
        return table
    columns = {name: family.mean(table[name].to_numpy()) for name in ("estimate", "conf_low", "conf_high")}
    columns["std_error"] = (
        fit.link.derivatives(table["estimate"].to_numpy())[0] * table["std_error"].to_numpy()
    )
    columns |= dict.fromkeys(("statistic", "p_value"), np.full(len(table), np.nan))
    return table.with_columns(pl.DataFrame(columns, nan_to_null=True))


def possible_sums(fit: Fit, table: pl.DataFrame, weights: Any) -> pl.DataFrame:
    """Ends the intervals of sums of means where those must: two probabilities differ by one at most."""
    if not isinstance(family := fit.likelihood, Family):
        return table
    up, down = (sign * (sign * weights).maximum(0) for sign in (1, -1))
    up.eliminate_zeros()
    down.eliminate_zeros()
    low, high = (np.full(weights.shape[1], end, np.float64) for end in family.ends)
    ends = (pl.Series(up @ low + down @ high), pl.Series(up @ high + down @ low))
    return table.with_columns(pl.col("conf_low", "conf_high").clip(*ends))
