"""Says what is worth knowing about the absorbed levels of a fit."""

import numpy as np
import polars as pl

from ordinate.fitted.fit import Fit
from ordinate.fitted.levels.absorbed import SlopedLevels
from ordinate.formula.nodes import written
from ordinate.kernels.labels import Labels
from ordinate.moments.absorbed.panel import Panel
from ordinate.notes import Note
from ordinate.text import counted, listed, quoted

_MANY_PERIODS = 30
_UNCONNECTED = (
    "The rows do not connect all the absorbed levels. The coefficients are unharmed, "
    "but effects can be compared only within a connected set."
)
_TIED = (
    "The rows do not tell all the absorbed effects apart, as when a trend can move between the slopes and "
    "another category. The coefficients are unharmed, but the effects are one of many that fit as well."
)


def absorbed_notes(fit: Fit) -> list[str]:
    if not fit.levels.are_free:
        return []
    text = _TIED if fit.levels.has_slopes else _UNCONNECTED
    unconnected = [] if fit.levels.drift is None else [Note("unconnected levels", text)]
    return [
        *_singleton_notes(fit),
        *_unfixed_notes(fit),
        *unconnected,
        *_instrument_notes(fit),
        *_lag_notes(fit),
    ]


def _lag_notes(fit: Fit) -> list[str]:
    design, timeline = fit.design, fit.design.timeline
    if not (timeline and design.response_lags) or design.formula.instruments:
        return []
    return [
        f"With {grouping.name} absorbed and about {counted(round(periods), 'row')} to each, the "
        f"coefficient of the lagged response is too low, by the order of 1/{periods:.0f} (Nickell's bias), "
        "and the others shift with it. No kind of standard error allows for that."
        for grouping, labels, _ in fit.levels.each()
        if grouping.name == timeline.series and (periods := fit.n / len(labels)) < _MANY_PERIODS
    ]


def _unfixed_notes(fit: Fit) -> list[str]:
    if not isinstance(levels := fit.levels, SlopedLevels):
        return []
    notes = []
    for (grouping, labels, _), (places, _), width in zip(levels.each(), levels.relations, levels.widths):
        if len(own := np.unique(places // width)):
            named = listed(Labels.of(labels).values[own].cast(pl.String))
            notes.append(
                f"In {counted(len(own), 'level')} of {grouping.label} ({named}), the rows are too few or too "
                "alike to fix a slope. Such a slope costs no degree of freedom, and a row that needs it gets "
                "no prediction."
            )
    return notes


def _singleton_notes(fit: Fit) -> list[str]:
    if not (fit.moments and isinstance(panel := fit.moments.level_sums, Panel)):
        return []
    found = []
    for k, grouping in enumerate(fit.levels.groupings):
        counts = (
            fit.levels.split(fit.levels.weights)[k][:: fit.levels.widths[k]]
            if fit.design.weighting.are_repeats
            else panel.row_counts(k)
        )
        if count := int((counts == 1).sum()):
            found.append(f"{counted(count, 'level')} of {grouping.name}")
    if not found:
        return []
    return [
        f"Singletons, which have just one row, were kept: {listed(found)}. "
        "Such a row is fitted exactly, and does not move the coefficients."
    ]


def _instrument_notes(fit: Fit) -> list[str]:
    """What follows the bar in R's ivreg is an instrument, and these columns look more like one."""
    formula, notes = fit.design.formula, []
    for grouping, labels, _ in fit.levels.each():
        column = grouping.columns[0]
        name = written(column)
        is_one_number = grouping.is_column and fit.design.kinds[column] == "number"
        if not is_one_number or formula.slope_factors or formula.endogenous or f"C({name})" in formula.text:
            continue
        values = Labels.of(labels).values
        has_fractions = values.dtype == pl.String and (values.cast(pl.Float64, strict=False) % 1 != 0).any()
        if formula.terms and (has_fractions or len(labels) == 2):
            first_term = ":".join(factor.source for factor in formula.terms[0])
            example = f"{formula.responses[0].source} ~ 1 | {first_term} ~ {name}"
            notes.append(
                f"{quoted(column)} is absorbed as a category, though it is a number with "
                f"{'fractions' if has_fractions else 'just two values'}. If it is an instrument, as in R's "
                f"ivreg, write {example}. If it is a category, C({name}) says so."
            )
    return notes
