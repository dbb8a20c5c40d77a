"""Lets the curve of the time follow rows that are later than those which placed its knots."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ordinate.design.bases.trend import knots_up_to
from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch
from ordinate.design.quantiles import Quantiles
from ordinate.design.rows.sample import Sample
from ordinate.scan.plans import Plan
from ordinate.tables.batch import Batch
from ordinate.tables.columns.column_type import label_of
from ordinate.text import quoted

_STRAY = 2.0  # a gap before the latest time, in spans of all the others


def with_later_knots(design: Design, sample: Sample) -> Plan[tuple[Design, list[str]]]:
    """The same design, unless some row is later. One without a trend takes no pass."""
    found = ((yield partial(_latest, design, sample)) if design.trends else None) or {}
    notes = []
    for column, each in found.items():
        first = design.state_of(design.plain_curves[column])[0]
        notes += stray_notes(design, column, [first, design.trends[column].end, *each.highs[-2:].tolist()])
    return _up_to(design, {column: float(each.highs[-1]) for column, each in found.items()}), notes


def stray_notes(design: Design, column: str, times: Sequence[float]) -> list[str]:
    """A mistyped year would pass for the end of the data. The times include the first and the latest two."""
    first, *_, before, last = sorted(times)
    if last - before <= _STRAY * (before - first):
        return []
    late, others = (label_of(time, design.kinds[column]) for time in (last, before))
    return [
        f"{quoted(column)} has the value {late}, long after the others end at {others}. If it is a mistake, "
        "correct it and fit again, since the trend and the intervals between the two cannot be trusted."
    ]


def with_knots_of(design: Design, others: Sequence[Design]) -> Design:
    """For a merge. New knots follow from the old, so designs that began alike end alike."""
    for other in others:
        design = _up_to(design, {c: trend.end for c, trend in other.trends.items() if c in design.trends})
    return design


def _up_to(design: Design, ends: Mapping[str, float]) -> Design:
    for column, end in ends.items():
        if end > (trend := design.trends[column]).end:
            key = design.plain_curves[column].key
            knots = knots_up_to(design.state[key], end)
            trends = {**design.trends, column: replace(trend, end=min(end, knots[-1]))}
            design = replace(design, state={**design.state, key: knots}, trends=trends)
    return design


def _latest(design: Design, sample: Sample, batch: AnyBatch) -> dict[str, Quantiles]:
    used = sample.rows(design, batch).batch
    used = used if isinstance(used, Batch) else used.named(design.predictors)
    times = {column: used.numbers(column)[~used.missing(column)] for column in design.trends}
    return {column: Quantiles.of(np.unique(own)[-2:]) for column, own in times.items() if len(own)}
