"""The main pass: the moments of the training rows, with the counts and ranges that go with them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ordinate import limits
from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch, array_keys
from ordinate.design.expressions import Evaluator
from ordinate.design.rows.sample import Dropped, Partition, Sample, SampleRows
from ordinate.fitted.memory import Memory
from ordinate.formula.nodes import written
from ordinate.formula.terms import term_label
from ordinate.kernels.pair import Floats
from ordinate.kernels.rows import INTERCEPT, Codes
from ordinate.moments.columns import ColumnMoments
from ordinate.moments.device import device_moments
from ordinate.moments.gather import NotFinite, moments_of
from ordinate.moments.moments import Moments, TooWide, check_size
from ordinate.scan.partitions import level_counts
from ordinate.scan.plans import Plan, add
from ordinate.tables.arrays import ArrayBatch, is_on_device
from ordinate.tables.batch import Batch
from ordinate.text import quoted
from ordinate.training.context import Context
from ordinate.training.gathering.extent import Extent
from ordinate.training.request.spec import Spec

_WIDE_AT_LEAST = 500


@dataclass(frozen=True, eq=False)
class Gathered:
    design: Design
    dropped: Dropped
    moments: Moments | None = None
    columns: ColumnMoments | None = None
    extent: Extent | None = None
    group_dropped: dict[str, Dropped] | None = None
    group_levels: dict[tuple[str, str, str], int] | None = None  # (group, column, level), see `crossed_only`
    surplus: dict[str, float] | None = None  # in each group, Σ over the rows of their other copies
    memories: dict[str, Memory] | None = None  # of each group, if older rows were discounted
    sampling_sums: dict[str, Floats] | None = None  # in each group, the count, Σw and Σw² of sampling weights

    @cached_property
    def n(self) -> float:
        if self.moments:
            return float(self.moments.counts.sum())
        return self.columns.count if self.columns else 0.0

    @cached_property
    def log_weights(self) -> float:
        if self.moments:
            return float(self.moments.log_weights.sum())
        return self.columns.log_weight if self.columns else 0.0

    @property
    def memory(self) -> Memory | None:
        """That of the only group."""
        return self.memories[""] if self.memories else None

    def __add__(self, other: Gathered) -> Gathered:
        with _naming_the_widest_term(self.design):
            moments = add(self.moments, other.moments)
        return Gathered(
            self.design,
            self.dropped + other.dropped,
            moments,
            add(self.columns, other.columns),
            add(self.extent, other.extent),
            add(self.group_dropped, other.group_dropped),
            add(self.group_levels, other.group_levels),
            add(self.surplus, other.surplus),
            sampling_sums=add(self.sampling_sums, other.sampling_sums),
        )

    def weighed(self, factor: float) -> Gathered:
        """Had every sampling weight been multiplied by this."""
        moments, columns, extent = self.moments, self.columns, self.extent
        if moments:  # a typical row then has the weight one, and only a likelihood would read the logs
            counts = moments.counts
            moments = replace(moments.counted(factor), counts=counts, log_weights=np.zeros(len(counts)))
        if columns:
            weight, squares = factor * columns.weight, factor * columns.squares
            columns = replace(columns, weight=weight, squares=squares, log_weight=0.0)
        extent = extent and replace(extent, sums=factor * extent.sums, count=factor * extent.count)
        sums = {group: own * (1, factor, factor**2) for group, own in (self.sampling_sums or {}).items()}
        return replace(self, moments=moments, columns=columns, extent=extent, sampling_sums=sums)


@dataclass(frozen=True, eq=False)
class MainPass:
    """With `most_columns` at zero, each column is summarised alone."""

    design: Design
    sample: Sample
    by: str | None = None
    most_columns: int = limits.MOMENT_COLUMNS
    stops_if_rows_are_few: bool = False  # raising TooWide, so that the rows are held in place of moments

    @staticmethod
    def of(design: Design, spec: Spec, context: Context) -> MainPass:
        most = 0 if context.wide else spec.estimator.most_columns
        stops = spec.can_go_wide(design) and spec.estimator.goes_wide == "if rows are few"
        return MainPass(design, context.sample, spec.by, most, stops)

    def everything(self) -> Plan[Gathered]:
        return (yield self._gather) or Gathered(self.design, Dropped())

    def by_part(self, partition: Partition, parts: int) -> Plan[list[Gathered]]:
        found = (yield partial(self._of_parts, partition)) or {}
        return [found.get(part) or Gathered(self.design, Dropped()) for part in range(parts)]

    def _of_parts(self, partition: Partition, batch: AnyBatch) -> dict[int, Gathered]:
        """A filtered row is in no part, so the first part keeps the count of them all."""
        chosen, _ = self.sample.chosen(batch)
        parts = partition(chosen)
        rest = replace(self, sample=replace(self.sample, where=None, parts=()), stops_if_rows_are_few=False)
        present = np.unique(parts[parts >= 0]).tolist()
        found = {part: rest._gather(chosen.take(parts == part)) for part in present}
        if self.sample.where:
            found[0] = add(found.get(0), self._filtered(batch))
        return found

    def _filtered(self, batch: AnyBatch) -> Gathered:
        chosen, dropped = self.sample.chosen(batch)
        if self.by is None or not dropped.filtered:
            return Gathered(self.design, dropped)
        before = level_counts(self.by, replace(self.sample, where=None), batch)
        after = level_counts(self.by, Sample(), chosen)
        by_group = {label: Dropped(filtered=count - after.get(label, 0)) for label, count in before.items()}
        return Gathered(self.design, dropped, group_dropped=by_group)

    def _gather(self, batch: AnyBatch) -> Gathered:
        if isinstance(batch, ArrayBatch) and self.most_columns:
            with suppress(NotFinite):  # then find the gaps after all
                is_whole = not (self.sample.parts or self.sample.duplicates) and batch.clusters is None
                if is_whole and is_on_device(batch.predictors) and self.design.weighting.has_likelihood:
                    return self._on_device(batch)
                return self._summary(self.sample.rows(self.design, batch, trusting=True))
        rows = self.sample.rows(self.design, batch)
        gathered = self._summary(rows)
        if self.by and (rows.dropped.missing or rows.dropped.filtered):
            missing = _missing_by_group(self.sample.chosen(batch)[0], self.by, rows.dropped)
            return replace(gathered, group_dropped=add(missing, self._filtered(batch).group_dropped))
        return gathered

    def _on_device(self, batch: ArrayBatch) -> Gathered:
        x_keys, y_keys = array_keys(batch)
        keys, frequency = (INTERCEPT, *x_keys, *y_keys), self.design.weighting.are_repeats
        with _naming_the_widest_term(self.design):
            check_size(keys, 1, self._column_limit(batch))
        moments, low, high, sums = device_moments(
            batch.predictors, batch.responses, batch.weights, keys, frequency=frequency
        )
        extent = Extent.of_arrays(batch, (low, high), sums[-len(y_keys) :], float(sums[0]))
        return Gathered(self.design, Dropped(), self._recounted(moments), None, extent)

    def _column_limit(self, batch: AnyBatch) -> int:
        if self.stops_if_rows_are_few and batch.first_row == 0 and batch.count < 1000:
            return min(self.most_columns, max(_WIDE_AT_LEAST, 4 * batch.count))
        return self.most_columns

    def _recounted(self, moments: Moments) -> Moments:
        """Under frequency weights the count of rows is Σw, which is the moment of the ones."""
        if not self.design.weighting.are_repeats:
            return moments
        counts = np.rint(np.ldexp(moments.sums.hi[:, 0, 0], 2 * moments.exponents[0]))
        return replace(moments, counts=counts, log_weights=np.zeros(len(counts)))

    def _summary(self, used: SampleRows) -> Gathered:
        design, batch = self.design, used.batch
        if not used:
            return Gathered(design, used.dropped)
        rows, copies = used.encoded.rows, used.repeats if used.sampling is None else used.represented
        if not self.most_columns:
            columns = ColumnMoments.of(rows)
            if design.weighting.are_repeats or used.shares is not None:
                logs = float(used.counts @ np.log(used.precisions))
                columns = replace(columns, count=float(used.counts.sum()), log_weight=logs)
            whole = Extent.of(design, batch, copies)
            surplus, sums = _surplus(used, None), _sampling_sums(used, None)
            return Gathered(design, used.dropped, None, columns, whole, surplus=surplus, sampling_sums=sums)
        groups, extent, levels = None, None, None
        if self.by and isinstance(batch, Batch):
            groups = Codes(*batch.levels(self.by)).take(np.arange(batch.count))
            extent = Extent.of_groups(design, batch, copies, groups)
            levels = _levels_by_group(design, batch, groups)
        with _naming_the_widest_term(design):
            # A second stage keeps only the little that the instruments explain, but all of the rounding.
            moments, low, high = moments_of(
                rows,
                groups,
                used.encoded.groupings,
                self._column_limit(batch),
                in_pairs=bool(design.formula.instruments),
            )
        extent = extent or Extent.of(design, batch, copies, (low, high))
        if used.shares is None:
            moments = self._recounted(moments)
        else:
            log_weights = _by_group(used.counts * np.log(used.precisions), groups)
            moments = replace(moments, counts=_by_group(used.counts, groups), log_weights=log_weights)
        surplus, sums = _surplus(used, groups), _sampling_sums(used, groups)
        return Gathered(design, used.dropped, moments, None, extent, None, levels, surplus, None, sums)


def _by_group(values: Floats, groups: Codes[str] | None) -> Floats:
    return np.asarray(np.bincount(groups.codes, values) if groups else values.sum(keepdims=True), np.float64)


def _surplus(used: SampleRows, groups: Codes[str] | None) -> dict[str, float] | None:
    if used.duplicates is None:
        return None
    sums = _by_group(used.counts * (used.together - 1), groups)
    return dict(zip(groups.labels if groups else [""], sums.tolist()))


def _sampling_sums(used: SampleRows, groups: Codes[str] | None) -> dict[str, Floats] | None:
    if used.sampling is None:
        return None
    sums = np.column_stack([_by_group(used.counts * used.sampling**power, groups) for power in range(3)])
    return dict(zip(groups.labels if groups else [""], sums))


def crossed_only(design: Design) -> list[str]:
    """The categories that come only times a number. That may be zero, and hide a level from the moments."""
    terms = [[design.category(factor) for factor in term] for term in design.formula.terms]
    counted = {column for term in terms if all(term) for column in term}
    columns = dict.fromkeys(column for term in terms for column in term)
    return [column for column in columns if column and column not in counted]


def _levels_by_group(design: Design, batch: Batch, groups: Codes[str]) -> dict[tuple[str, str, str], int]:
    found = {}
    for column in crossed_only(design):
        levels = Evaluator(design, batch).levels(column)
        for cell in np.unique(groups.codes * len(levels.labels) + levels.codes).tolist():
            group, level = divmod(cell, len(levels.labels))
            found[groups.labels[group], column, levels.labels[level]] = 1
    return found


def _missing_by_group(batch: Batch, by: str, dropped: Dropped) -> dict[str, Dropped]:
    if not dropped.missing:
        return {}
    codes, labels = batch.levels(by)
    gaps = {column: batch.missing(column) for column in dropped.by_column}
    counts = {column: np.bincount(codes[mask], minlength=len(labels)) for column, mask in gaps.items()}
    rows = np.bincount(codes[np.logical_or.reduce(list(gaps.values()))], minlength=len(labels))
    return {
        labels[i]: Dropped(int(rows[i]), 0, {column: int(n[i]) for column, n in counts.items() if n[i]})
        for i in np.flatnonzero(rows).tolist()
    }


@contextmanager
def _naming_the_widest_term(design: Design) -> Iterator[None]:
    try:
        yield
    except TooWide as error:
        sizes = np.bincount([key[0] for key in set(error.keys) if key[0] >= 0])
        term = design.formula.terms[int(sizes.argmax())]
        width, limit = sizes.sum(), limits.MOMENT_COLUMNS
        problem = f"The design has at least {width:,} columns; the limit for moments is {limit:,}."
        ways = ["use fewer terms"]
        if column := next(filter(None, map(design.category, term)), None):
            problem += f" {quoted(term_label(term))} alone has {sizes.max():,} levels or more."
            ways = ["merge its rare levels" if design.target else "leave it out if it is an identifier"]
            if len(term) == 1 and not (design.formula.groupings or design.target):
                ways.append(f"absorb it, as in y ~ x | {written(column)}")
        raise TooWide(problem, f"You can {', or '.join(ways)}.").about(column) from None
