"""The first and last period of each series in a model with lags, which keeps none of the rows themselves.

So an update is given earlier rows to look back to, and counts only those that the model does not have.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from ordinate.design.design import Design
from ordinate.design.rows.sample import Sample
from ordinate.errors import DataError, OptionError
from ordinate.kernels.pair import Ints
from ordinate.scan.plans import Plan
from ordinate.tables.batch import Batch
from ordinate.tables.time.timeline import PERIOD, SPANS, Timeline
from ordinate.text import as_typed, counted, quoted


def with_spans(design: Design, sample: Sample, imputes: bool) -> Plan[Design]:
    if not (design.timeline and design.lags):
        return design
    filled = replace(design, fills={}) if imputes else design
    parts = yield partial(_spans, filled, design.timeline, sample)
    return _holding(design, parts or [])


@dataclass(frozen=True, eq=False)
class Later:
    """Part 1 has the rows after the last that a model has of their series, and part 0 the others."""

    timeline: Timeline
    spans: pl.DataFrame

    @staticmethod
    def than(design: Design) -> "Later":
        if not design.timeline or design.timeline.spans is None:
            raise OptionError(
                "A model with lags that comes from evaluate does not know where its series end. "
                "To add rows to it, fit it with fit."
            )
        return Later(design.timeline, design.timeline.spans)

    def __call__(self, batch: Batch) -> Ints:
        rows = _periods(self.timeline, batch).join(self.spans, "series", "left", maintain_order="left")
        return (rows["period"] > rows["last"]).fill_null(True).to_numpy().astype(np.int64)

    def continued(
        self, design: Design, sample: Sample, source: str
    ) -> Plan[tuple[Timeline | None, list[str]]]:
        """With the spans of some new rows, which must reach back as far as their lags do; and any note."""
        job = partial(_spans, design, self.timeline, sample)
        parts, earlier = (yield lambda batch: (job(batch), int((self(batch) == 0).sum()))) or ([], 0)
        reach, first, last = max(lag.reach for lag in design.lags.values()), pl.col("first"), pl.col("last")
        short = _joined(parts).join(self.spans, "series", suffix=" before", maintain_order="left")
        first_before, last_before = pl.col("first before"), pl.col("last before")
        needed = pl.max_horizontal(last_before + 1 - reach, first_before)
        short = short.filter(last > last_before, first > needed, first - reach <= last_before)
        if short.height:
            series = self.timeline.series
            whose = f" of {series} {quoted(short['series'][0])}" if series else ""
            raise DataError(
                f"{source}: the first new rows{whose} have nothing to look back to, since a model keeps no "
                f"rows. Include the {counted(reach, 'step')} before them, or more. Those serve only for the "
                "lags, and are not counted again."
            )
        note = f"{counted(earlier, 'row')} no later than the model's own served only for the lags."
        return _holding(design, [self.spans, *parts]).timeline, [note] if earlier else []


def lags_conflict(a: Design, b: Design) -> str | None:
    """Why two models cannot be merged."""
    if not (a.lags and b.lags):
        return None
    first, second = (each.timeline and each.timeline.columns for each in (a, b))
    if first != second:
        return f"their {as_typed('--time or --series', 'time= or series=')} differ."
    one, other = Later.than(a), Later.than(b)
    steps = [each.step for each in (one.timeline, other.timeline) if each.step]
    if len({(step.unit, step.size, step.origin) for step in steps}) > 1:
        return "their lags go by different steps of time. Fit the later one with --like."
    if (shared := one.spans.join(other.spans, "series", maintain_order="left")).height:
        series = one.timeline.series
        which = f"{series} {quoted(shared['series'][0])}" if series else "one series"
        return f"both have rows of {which}, so the lags from one into the other would be lost. Use update."
    return None


def with_all_spans(design: Design, designs: Sequence[Design]) -> Design:
    """Of models that are merged."""
    if not (design.lags and designs[1:]):
        return design
    for place, later in enumerate(designs):
        if conflict := next(filter(None, (lags_conflict(own, later) for own in designs[1:place])), None):
            raise OptionError(f"Model {place + 1} cannot be merged with those before it: {conflict}")
    return _holding(design, [Later.than(own).spans for own in designs])


def _holding(design: Design, parts: list[pl.DataFrame]) -> Design:
    assert design.timeline
    spans = _joined(parts)
    n_series = max(spans.height, design.timeline.n_series)
    return replace(design, timeline=replace(design.timeline, spans=spans.drop_nulls(), n_series=n_series))


def _joined(parts: list[pl.DataFrame]) -> pl.DataFrame:
    spans = pl.concat([pl.DataFrame(schema=SPANS), *parts]).group_by("series", maintain_order=True)
    return spans.agg(pl.min("first"), pl.max("last"))


def _periods(timeline: Timeline, batch: Batch) -> pl.DataFrame:
    rows = pl.DataFrame({"period": batch.numbers(PERIOD)}, nan_to_null=True).cast(pl.Int64)
    if timeline.series is None:
        return rows.with_columns(series=pl.lit(""))
    codes, labels = batch.coded(timeline.series)
    return rows.with_columns(series=labels.cast(pl.String)[codes])


def _spans(design: Design, timeline: Timeline, sample: Sample, batch: Batch) -> list[pl.DataFrame]:
    """A series ends with the last row that was fitted. Later ones may be waiting for their response."""
    is_fitted = np.isin(batch.rows, sample.rows(design, batch).batch.rows, kind="table")
    rows = _periods(timeline, batch).with_columns(is_fitted=is_fitted).drop_nulls()
    ends = {"first": pl.min("period"), "last": pl.col("period").filter("is_fitted").max()}
    return [rows.group_by("series", maintain_order=True).agg(**ends)]
