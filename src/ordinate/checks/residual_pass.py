"""One pass over the training rows that gathers all that the checks and the pictures need."""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
import polars as pl

from ordinate.checks.durbin_watson import serial_sums
from ordinate.checks.family_sums import FamilySums, family_sums
from ordinate.checks.influence import fitted_rows, given_weights, measures, outlier_scores, totals
from ordinate.checks.previous_rows import lag_matches, period_sums, response_forms
from ordinate.checks.varying_slopes import SlopeSums, slope_sums
from ordinate.covariance.neighbours import Neighbours
from ordinate.design.encoding import AnyBatch
from ordinate.design.expressions import Evaluator
from ordinate.design.quantiles import Quantiles
from ordinate.design.rows.sample import Sample
from ordinate.fitted.fit import Fit
from ordinate.fitted.leverage import whitened_rows
from ordinate.fitted.likelihoods.family import Family
from ordinate.fitted.linear import Residuals
from ordinate.formula.nodes import Name
from ordinate.kernels.pair import Floats
from ordinate.moments.keyed import KeyedSums
from ordinate.scan.lottery import Stream, Top, row_uniforms
from ordinate.scan.plans import AddsByField, add
from ordinate.tables.batch import Batch

SAMPLE_ROWS = 3_000
_EXTREME_ROWS = 25
_MOST_PROBES = 40


def probes_of(fit: Fit) -> list[str]:
    """The numeric columns along which curvature and spread are looked for, besides the fitted values."""
    return [column for column, (low, high) in fit.training.ranges.items() if high > low][:_MOST_PROBES]


@dataclass(frozen=True)
class Responses(AddsByField):
    """Counts of rows, which tell what family would suit."""

    negative: int
    zero: int
    not_binary: int
    impossible: int  # fitted values that no probability can be

    @classmethod
    def of(cls, y: Floats, fitted: Floats) -> Self:
        masks = y < 0, y == 0, (y != 0) & (y != 1), np.abs(fitted - 0.5) > 0.5 + 1e-9
        return cls(*(int(mask.sum()) for mask in masks))

    @property
    def are_binary(self) -> bool:
        return not self.not_binary


@dataclass(frozen=True, eq=False)
class ResidualSums(AddsByField):
    """e is the weighted residual over σ, and c is a probe, moved to about unit size."""

    totals: tuple[float, float]  # the rows, and their share of the fit's squared error
    powers: Floats  # Σeᵏ for k = 0 to 4
    serial: Neighbours
    by_period: KeyedSums[Floats] | None
    lag_matches: Floats
    extras: Floats  # A'WA for A = [r/σ, e², ones, then c² and c³ of the fitted values and c² of each column]
    explained: Floats  # Z'WA
    spread: Floats  # for each probe, the products of [1, c, c², |e|]
    standardized: Quantiles
    left_out: Floats  # Σ copies, Σ copies·d², Σw and Σw·d², for leave-one-out residuals d over σ
    n_leverage_one: int
    kept: dict[str, Top]  # a sample of the rows, and the extremes of each measure
    responses: Responses
    family: FamilySums | None
    slopes: SlopeSums | None


def residual_sums(fit: Fit, sample: Sample, batch: AnyBatch) -> ResidualSums | None:
    rows = fitted_rows(fit, sample, batch)
    if rows is None:
        return None
    assert isinstance(rows.batch, Batch)
    evaluator, copies, count = Evaluator(fit.design, rows.batch), rows.copies, rows.batch.count
    sigma = fit.sigma if fit.sigma > 0 else np.inf
    e = np.sqrt(rows.used.noise_precisions) * rows.residuals / sigma
    probes = [_fitted_probe(fit, rows)]
    columns = [evaluator.numbers(Name(column)) for column in probes_of(fit)]
    for column, numbers in zip(probes_of(fit), columns):
        low, high = fit.training.ranges[column]
        probes.append((numbers - (low / 2 + high / 2)) / (high / 2 - low / 2))
    ones = np.ones(count)
    curves = [probes[0] ** 2, probes[0] ** 3, *(c * c for c in probes[1:])]
    extras = np.array([rows.residuals / sigma, e * e, ones, *curves])
    weighted, leverage, explained = extras * rows.weights, np.full(count, np.nan), np.zeros((1, len(extras)))
    if not fit.has_leverages:
        serial = serial_sums(fit, rows, slice(None), e, np.empty((count, 0)))
    else:
        runs = []
        for part, z, own in whitened_rows(fit.triangle("Leverage"), rows):
            leverage[part], explained = own, explained + (weighted[:, part] @ z).T
            runs.append(serial_sums(fit, rows, part, e[part], z))
        serial = reduce(add, runs)
    spread = np.array([(basis := np.array([ones, c, c * c, np.abs(e)])) * copies @ basis.T for c in probes])

    values = measures(fit, rows, leverage)
    known, d = ~np.isnan(values["loo_residual"]), np.nan_to_num(values["loo_residual"] / sigma)
    standardized = values["standardized_residual"]
    is_finite = np.isfinite(standardized)
    weights, family, counts = given_weights(rows), fit.likelihood, rows.used.represented_counts
    repeats = None if fit.design.weighting.represented(weights) is None else counts[is_finite]
    return ResidualSums(
        totals=totals(fit, rows),
        powers=np.array([copies.sum(), *(copies @ each for each in (e, e * e, e * e * e, np.square(e * e)))]),
        serial=serial,
        by_period=period_sums(fit, rows, e),
        lag_matches=lag_matches(response_forms(fit, rows, evaluator), columns),
        extras=weighted @ extras.T,
        explained=explained,
        spread=spread,
        standardized=Quantiles.of(standardized[is_finite], repeats),
        left_out=np.array([counts @ known, counts @ (d * d), weights @ known, weights @ (d * d)]),
        n_leverage_one=int((leverage == 1).sum()),
        kept=_kept_rows(fit, rows.batch, values, outlier_scores(fit, rows, values)),
        responses=Responses.of(rows.used.observed(fit.response), values["fitted"]),
        family=family_sums(fit, family, rows, probes, leverage) if isinstance(family, Family) else None,
        slopes=slope_sums(fit, rows, leverage),
    )


def _fitted_probe(fit: Fit, rows: Residuals) -> Floats:
    """A linear predictor under a link has no units to take out."""
    if isinstance(family := fit.likelihood, Family):
        return rows.fitted - family.linear(np.array(fit.training.means[0]))
    deviation = fit.solution.total_norm / fit.n**0.5 / np.exp(fit.training.log_weights / fit.n / 2)
    return np.asarray((rows.fitted - fit.training.means[0]) / (deviation or 1.0))


def _kept_rows(fit: Fit, batch: Batch, values: dict[str, Floats], outliers: Floats) -> dict[str, Top]:
    """A random sample, and the extremes that it would lose. Raw columns are prefixed to keep them apart."""
    raw = batch.frame if batch.chosen is None else batch.frame[batch.chosen]
    frame = pl.DataFrame({"row": batch.row_numbers, **values}).hstack(raw.rename(lambda name: f"data:{name}"))
    scores: dict[str, Floats] = {
        "cooks": values["cooks_distance"],
        "outlier": outliers,
        "leverage": np.where(values["leverage"] < 1, values["leverage"], np.nan),
        "alone": np.where(values["leverage"] == 1, -batch.rows, np.nan),
        **{f"{sign}{name}": sign * values[name] for name in ("fitted", "residual") for sign in (1, -1)},
    }
    kept = {name: Top.of(frame, score, _EXTREME_ROWS) for name, score in scores.items()}
    for column in probes_of(fit):
        kept |= {f"{sign}data:{column}": Top.of(frame, sign * batch.numbers(column), 2) for sign in (1, -1)}
    draws = row_uniforms(batch.rows, Stream.PLOT_SAMPLE.seeded())
    return kept | {"sample": Top.of(frame, draws, SAMPLE_ROWS)}
