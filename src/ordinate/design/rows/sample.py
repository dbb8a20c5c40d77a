"""Which rows a fit uses, and the count of those that it does not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch, Encoded, encode
from ordinate.design.expressions import Evaluator
from ordinate.design.rows.duplicates import Duplicates
from ordinate.design.rows.row_filter import RowFilter
from ordinate.errors import DataError
from ordinate.formula.nodes import columns_in
from ordinate.kernels.pair import Floats, Ints, Mask, Pair
from ordinate.kernels.rows import NO_RESPONSE, response_key
from ordinate.tables.arrays import ArrayBatch, is_sparse, on_host

Partition = Callable[[Any], Ints]
"""Gives each row of a batch its part, or -1 for none."""


@dataclass(frozen=True)
class Dropped:
    missing: int = 0
    zero_weight: int = 0
    by_column: dict[str, int] = field(default_factory=dict)
    filtered: int = 0
    undecided: int = 0  # of the filtered rows, those where the condition was missing

    def __add__(self, other: Dropped) -> Dropped:
        return Dropped(
            self.missing + other.missing,
            self.zero_weight + other.zero_weight,
            dict(Counter(self.by_column) + Counter(other.by_column)),
            self.filtered + other.filtered,
            self.undecided + other.undecided,
        )


@dataclass(frozen=True, eq=False)
class SampleRows:
    """The rows of one batch that a fit uses. It is false if there are none."""

    design: Design
    batch: AnyBatch
    weights: Floats | None
    dropped: Dropped
    repeats: Floats | None = None  # the frequency weights, as they were given
    shares: Floats | None = None  # of an observation, for each repeat, where copies count as one between them
    duplicates: Duplicates | None = None
    sampling: Floats | None = None  # the sampling weights, on the fit's scale

    def __bool__(self) -> bool:
        return self.batch.count > 0

    @cached_property
    def counts(self) -> Floats:
        """For how many observations each row counts."""
        repeats = np.ones(self.batch.count) if self.repeats is None else self.repeats
        return repeats if self.shares is None else repeats * self.shares

    @cached_property
    def precisions(self) -> Floats:
        """The weight of one observation: a row that counts several has weight one for each."""
        return self.weights_or_ones() / self.counts

    @property
    def represented(self) -> Floats:
        """What each row counts for in an average over the population."""
        own = np.ones(self.batch.count) if self.repeats is None else self.repeats
        return own if self.sampling is None else own * self.sampling

    @property
    def represented_counts(self) -> Floats:
        """The same, on the scale of `counts`."""
        return self.counts if self.sampling is None else self.counts * self.sampling

    @property
    def noise_precisions(self) -> Floats:
        """σ² over the variance of one observation, on which a sampling weight has no bearing."""
        return self.precisions if self.sampling is None else self.weights_or_ones() / self.represented_counts

    @cached_property
    def together(self) -> Floats | float:
        """How many observations go when one of a row's is left out: those of all its copies."""
        if self.duplicates is None:
            return 1.0
        return self.duplicates.of(self.batch) * (1.0 if self.shares is None else self.shares)

    def without(self, duplicates: Duplicates) -> SampleRows:
        """Of rows that are all in one batch: each set of copies as one row, and other repeats as weights."""
        keys = duplicates.identity.hashes(self.batch)[1]
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        sets = np.bincount(places, self.counts)[places] / duplicates.of(self.batch)
        is_first = np.isin(np.arange(len(keys)), firsts)
        repeats = np.maximum(np.rint(sets), 1)[is_first]
        batch, weights = self.batch.take(is_first), repeats * self.precisions[is_first]
        sampling = None if self.sampling is None else self.sampling[is_first]
        return SampleRows(self.design, batch, weights, self.dropped, repeats, sampling=sampling)

    def weights_or_ones(self) -> Floats:
        return np.ones(self.batch.count) if self.weights is None else self.weights

    @cached_property
    def encoded(self) -> Encoded:
        return encode(self.design, self.batch, self.weights)

    def response(self, index: int) -> Pair:
        """One response, less the offset. Arrays bring all responses along; a table only the design's own."""
        if index == NO_RESPONSE:
            return Pair.zeros(self.batch.count)
        if isinstance(self.batch, ArrayBatch):
            return Pair.of(on_host(self.batch.responses)[:, index])
        rows = self.encoded.rows
        backwards = zip(rows.keys[rows.n_dense - 1 :: -1], rows.dense[::-1])  # a term may be a whole matrix
        halves = [column for key, column in backwards if key == response_key(0)][::-1]
        return Pair(*halves) if len(halves) == 2 else Pair.of(halves[0])

    def observed(self, index: int) -> Floats:
        """One response as it was given."""
        if isinstance(self.batch, ArrayBatch) or not self.design.formula.offsets:
            return self.response(index).hi
        return Evaluator(self.design, self.batch).numbers(self.design.formula.responses[0].node)

    def losses(self, errors: Floats, weights: Floats, part: slice) -> tuple[Floats, float]:
        """Each row's weighted cost of missing its response by each column of errors, and the total weight."""
        return weights[:, None] * np.square(errors), float(weights.sum())


@dataclass(frozen=True, eq=False)
class Sample:
    """The only way from a batch to the rows of a fit: fold, filter, needed columns and weights."""

    where: RowFilter | None = None
    required: tuple[str, ...] = ()  # columns outside the formula that must have a value
    parts: tuple[tuple[Partition, tuple[int, ...]], ...] = ()  # a row must be in one of each rule's parts
    is_complete: bool = False  # an earlier pass found no gap in these rows
    working: Callable[[SampleRows], SampleRows] | None = None  # gives the rows of a reweighted fit
    duplicates: Duplicates | None = None  # the copies that were found among these rows
    most_copies: float | None = None  # a row with more weighs only as much as this many
    share: float = 1.0  # of an observation, that each row counts for
    own_repeats: Callable[[AnyBatch, Floats], Floats] | None = None  # how many of a row's are in this sample
    lacking: tuple[str, ...] = ()  # columns of the formula that the table lacks, and need have no value

    def weights(self, design: Design, batch: AnyBatch) -> Floats | None:
        given = weights_of(design, batch)
        return self.own_repeats(batch, given) if self.own_repeats and given is not None else given

    def tickets(self, batch: AnyBatch) -> Ints:
        """The rows' numbers, except that copies share one."""
        return self.duplicates.tickets(batch) if self.duplicates else batch.rows

    def with_known_copies(self) -> Sample:
        """The rows that can be left out one at a time, each with its copies."""
        return self.among(self.duplicates.known, [0]) if self.duplicates else self

    def among(self, partition: Partition, parts: Sequence[int]) -> Sample:
        return replace(self, parts=(*self.parts, (partition, tuple(parts))))

    def requiring(self, columns: Sequence[str]) -> Sample:
        return replace(self, required=(*self.required, *columns))

    @property
    def columns(self) -> list[str]:
        """Those that it reads besides the design's."""
        return [*self.required, *(self.where.needs() if self.where else ())]

    def chosen(self, batch: Any) -> tuple[Any, Dropped]:
        """The rows in the fold that pass the filter, complete or not. These are the rows that are scored."""
        for partition, parts in self.parts:
            batch = batch.take(np.isin(partition(batch), parts))
        if self.where is None:
            return batch, Dropped()
        truths = self.where.truths(batch)
        kept = batch.take(truths == 1)
        return kept, Dropped(filtered=batch.count - kept.count, undecided=int(np.isnan(truths).sum()))

    def rows(self, design: Design, batch: AnyBatch, *, trusting: bool = False) -> SampleRows:
        """The chosen rows, less those with a missing value or a weight of zero.

        With `trusting`, arrays are not searched for gaps: the kernel will notice any.
        """
        batch, dropped = self.chosen(batch)
        if not self.is_complete and (gaps := self._gaps(design, batch, trusting)):
            incomplete = np.logical_or.reduce(list(gaps.values()))
            by_column = {column: int(mask.sum()) for column, mask in gaps.items()}
            dropped = replace(dropped, missing=int(incomplete.sum()), by_column=by_column)
            batch = batch.take(~incomplete)
        weights = self.weights(design, batch)
        if weights is not None:
            check_weights(design, batch, weights)
            if zeros := int(np.count_nonzero(weights == 0)):
                dropped = replace(dropped, zero_weight=zeros)
                batch, weights = batch.take(weights > 0), weights[weights > 0]
        weights, shares = design.weighting.scaled(weights), self._shares(batch)
        repeats, sampling = design.weighting.repeats(weights), design.weighting.sampling(weights)
        if shares is not None:
            weights = shares if weights is None else weights * shares
        rows = SampleRows(design, batch, weights, dropped, repeats, shares, self.duplicates, sampling)
        return self.working(rows) if rows and self.working else rows

    def _shares(self, batch: AnyBatch) -> Floats | None:
        if self.duplicates and self.most_copies:
            return self.share * np.minimum(self.most_copies / self.duplicates.of(batch), 1)
        return None if self.share == 1 else np.full(batch.count, self.share)

    def _gaps(self, design: Design, batch: AnyBatch, trusting: bool) -> dict[str, Mask]:
        if isinstance(batch, ArrayBatch):
            if trusting and batch.weights is None and batch.clusters is None:
                return {}
            return array_gaps(design, batch, trusting)
        optional = {*design.imputed, *self.lacking} - set(self.required)
        needed = (c for c in (*design.outcomes, *design.predictors, *self.required) if c not in optional)
        gaps = {column: batch.missing(column) for column in needed if not batch.is_finite(column)}
        return {column: mask for column, mask in gaps.items() if mask.any()}


@np.errstate(all="ignore")
def weights_of(design: Design, batch: AnyBatch) -> Floats | None:
    if isinstance(batch, ArrayBatch):
        return batch.host_weights()
    if design.weights is None or set(columns_in(design.weights.node)) - batch.column_types.keys():
        return None
    return np.ascontiguousarray(Evaluator(design, batch).numbers(design.weights.node))


def check_weights(design: Design, batch: AnyBatch, weights: Floats) -> None:
    bad, rule = ~(np.isfinite(weights) & (weights >= 0)), "finite and not negative"
    if design.weighting.are_repeats and not bad.any():
        bad, rule = weights != np.floor(weights), "whole numbers when they count rows"
    if bad.any() and design.weights:
        row = int(bad.argmax())
        raise DataError(
            f"{batch.place(row)}: the weight {design.weights.label} is {weights[row]:g}. "
            f"Weights must be {rule}; mend or remove such rows."
        )


@np.errstate(all="ignore")
def array_gaps(design: Design, batch: ArrayBatch, trusting: bool = False) -> dict[str, Mask]:
    gaps: dict[str, Mask] = {}
    responses = [factor.label for factor in design.formula.responses]
    if batch.responses is not None and (count := batch.responses.shape[1]) > len(responses):
        responses = [f"y{i + 1}" for i in range(count)]  # the design has one of them
    named = [(batch.weights, ["weights"]), (batch.clusters, batch.cluster_names)]
    if not trusting:
        named += [(batch.responses, responses), (batch.predictors, design.predictors)]
    for array, names in named:
        values = None if array is None else on_host(array)
        if values is None or np.isfinite(values.sum()):
            continue
        if is_sparse(values):
            entries = values.tocoo()
            bad = ~np.isfinite(entries.data)
            rows, places, found = entries.row[bad], entries.col[bad], entries.data[bad]
        else:
            rows, places = np.nonzero(~np.isfinite(matrix := values.reshape(batch.count, -1)))
            found = matrix[rows, places]
        if np.isinf(found).any():
            at = np.isinf(found).argmax()
            cell = f"{batch.place(rows[at])}: {names[places[at]]}"
            raise DataError(f"{cell} is {found[at]}, an infinite value. Mend or remove it.")
        for place in np.unique(places):
            gaps[names[place]] = np.bincount(rows[places == place], minlength=batch.count) > 0
    return gaps
