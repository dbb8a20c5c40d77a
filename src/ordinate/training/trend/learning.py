"""Learns how a trend carries on before the fit, and how far the rows stray from it after."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ordinate.design.bases.trend import Trend
from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch
from ordinate.design.expressions import Evaluator
from ordinate.design.layout import Layout
from ordinate.design.rows.sample import Sample, SampleRows
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.base import Likelihood
from ordinate.fitted.predictive.wander import Wander
from ordinate.kernels.pair import Floats
from ordinate.model.model import Model
from ordinate.scan.plans import Plan
from ordinate.tables.batch import Batch
from ordinate.text import listed
from ordinate.training.auto.sample_fit import SampleFit
from ordinate.training.context import Context
from ordinate.training.trend.backtest import TrendBacktest, best_rule, stretch_sums
from ordinate.training.trend.later_rows import stray_notes

_MOST_SERIES = 20  # of the groups, whose backtests choose the rule for all
_IN_STEP = 0.95  # a date with this correlation to the time shares its trend, as that of shipping does
_REACH, _REACH_UNDER_A_LINK = 5.0, 1.5  # in spans; growth that multiplies gets out of hand sooner
_BEYOND_CHANCE = 1.2  # a trial has fewer rows to learn from, and so misses by a little more anyway
_ONE_TRIAL = 1.25 * 1.4  # from a mean size to a standard deviation, with room for the doubt in one figure
_NUDGE = 1e-4


def with_trends(
    design: Design, time: str, rows: SampleRows, by: str | None, likelihood: Likelihood
) -> Design:
    """From an additive fit of the sampled rows. Groups and responses share one rule."""
    batch, curves = rows.batch, design.plain_curves
    assert isinstance(batch, Batch)
    others = (c for c in curves if c != time and design.kinds[c] == "date")
    dates = [c for c in others if len(design.state_of(curves[c])) > 2 and _are_in_step(batch, time, c)]
    knots = {column: design.state_of(curves[column]) for column in (time, *dates)}
    groups = batch.levels(by)[0] if by else np.zeros(batch.count, np.int64)
    largest = np.argsort(-np.bincount(groups), kind="stable")[:_MOST_SERIES]
    times, ends, backtests = batch.numbers(time), (knots[time][0], knots[time][-1]), []
    for response in design.formula.responses:
        fit = SampleFit(design, response, rows, by, likelihood)
        additive, residuals = fit.additive()
        values = residuals + _heights(additive.layout, additive.theta, list(knots), batch)
        for own in (groups == group for group in largest):
            sums = stretch_sums(times[own], values[own], fit.weights[own], ends)
            backtests.append(TrendBacktest.of(sums, len(knots[time])))
    share, window = best_rule(list(filter(None, backtests)))
    reach = _REACH_UNDER_A_LINK if likelihood.link_name else _REACH
    return replace(design, trends={c: Trend(own[-1], share, window, reach) for c, own in knots.items()})


def trend_notes(design: Design) -> list[str]:
    if not design.trends:
        return []
    trend, columns = next(iter(design.trends.values())), listed(design.trends)
    notes = [
        n for c in design.trends for n in stray_notes(design, c, design.state_of(design.plain_curves[c]))
    ]
    opening = f"Past the latest row, the trend in {columns}"
    if not trend.share:
        return [*notes, f"{opening} stays flat, since backtests support no slope."]
    share = "" if trend.share == 1 else f"{trend.share:.0%} of "
    window = "all" if trend.window == 1 else f"the latest {trend.window:.0%} of"
    return [*notes, f"{opening} carries on at {share}its slope over {window} the time, as backtests support."]


def wander_of(fit: Fit, context: Context) -> Plan[Wander | None]:
    """Backtests need the rows, so an update or a merge keeps what it had."""
    if context.scanner is None or context.group in context.kept_wanders or not fit.design.trends:
        return context.kept_wanders.get(context.group)
    time, trend = next(iter(fit.design.trends.items()))
    first, last = fit.training.ranges.get(time, (0.0, 0.0))
    if first == last:
        return None
    trial = None if context.group else context.held_out  # that of groups is pooled
    span = trial.latest.span if trial and trial.latest else 0.0
    if (found := (yield partial(_sums, fit, context.sample, time, last - span))) is None:
        return None
    sums, (count, misses, rates) = found[0], found[1].tolist()
    if not (backtest := TrendBacktest.of(sums, len(fit.design.state_of(fit.design.plain_curves[time])))):
        return None
    wander = backtest.wander(trend, last - first)
    if not (trial and rates):
        return wander
    # The trial also saw the other effects drift. Mean sizes are compared, since wild rows rule squares.
    expected = _BEYOND_CHANCE * misses / count * fit.n / max(fit.df_resid, 1)
    excess = math.sqrt(max(1 - (expected / trial.mae) ** 2, 0)) * trial.mae if trial.mae else 0.0
    return wander.at_least(_ONE_TRIAL * excess * count / rates, span)


def kept_wanders(models: Sequence[Model]) -> dict[tuple[str, str] | None, Wander | None]:
    """For each group, that of its model with the most rows."""
    ranked = sorted(models, key=lambda model: (model._fit.wander is not None, model.n))
    return {model._record.group: model._fit.wander for model in ranked}


def _sums(fit: Fit, sample: Sample, time: str, cut: float, batch: AnyBatch) -> tuple[Floats, Floats] | None:
    """Those of the stretches. Then for the rows after the cut: Σ1, Σ|y − μ| and Σdμ/dη."""
    if (rows := fit.linear.residuals(sample, batch)) is None or not isinstance(own := rows.batch, Batch):
        return None
    values = rows.residuals + _heights(fit.layout, fit.solution.estimates.hi, list(fit.design.trends), own)
    times, counts = own.numbers(time), rows.used.represented_counts
    rates = (fit.likelihood.mean(rows.fitted + _NUDGE) - fit.likelihood.mean(rows.fitted)) / _NUDGE
    latest = np.array([np.ones(own.count), np.abs(rows.residuals) * rates, rates]) @ (counts * (times > cut))
    return stretch_sums(times, values, rows.weights, fit.training.ranges[time]), latest


def _heights(layout: Layout, theta: Floats, columns: Sequence[str], batch: Batch) -> Floats:
    """The sum of these columns' curves at each row."""
    evaluator, total = Evaluator(layout.design, batch), np.zeros(batch.count)
    for column in columns:
        call = layout.design.plain_curves[column]
        heights = theta[layout.columns_of_curve(call)]
        total += sum(
            heights[at] * x for at, x in layout.design.hats_of(call)(evaluator.numbers(call.argument))
        )
    return total


@np.errstate(all="ignore")
def _are_in_step(batch: Batch, time: str, other: str) -> bool:
    both = np.array([batch.numbers(time), batch.numbers(other)])
    both = both[:, np.isfinite(both).all(axis=0)]
    return both.shape[1] > 2 and bool(np.corrcoef(both)[0, 1] > _IN_STEP)
