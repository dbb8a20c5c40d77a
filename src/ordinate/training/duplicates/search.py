"""Looks for copies during a plan's first pass, and starts the plan again if there are any."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch
from ordinate.design.rows.duplicates import Duplicates, Identity
from ordinate.design.rows.sample import Sample
from ordinate.formula.terms import term_columns
from ordinate.kernels.pair import Floats
from ordinate.scan.plans import Plan, alongside
from ordinate.text import counted, number
from ordinate.training.context import Context
from ordinate.training.duplicates.census import Census
from ordinate.training.duplicates.chance import DistinctRows
from ordinate.training.request.spec import Spec

T = TypeVar("T")
_HARMLESS = 1.1  # copies of an average row, as when one row in twenty is there twice
_BY_CHANCE_TOO = 4  # a row that comes this many times as often as its copies explain is dealt out singly
_FEW_CELLS = 200  # among the most rows that a census holds; then no row has much leverage
_LEAST_HEAVY_ROWS, _TRIMMED_AT = 30, 4


@dataclass(frozen=True, eq=False)
class FoundCopies:
    duplicates: Duplicates
    most_copies: float | None
    note: str

    def told_to(self, context: Context) -> Context:
        sample = replace(context.sample, duplicates=self.duplicates, most_copies=self.most_copies)
        return context.within(sample).noting(self.note)


def minding_copies(
    search: Plan[FoundCopies | None], context: Context, plan: Callable[[Context], Plan[T]]
) -> Plan[T]:
    """The plan, with the search in its first passes. If that finds copies, the plan starts again."""
    found, rest = yield from alongside(search, plan(context))
    return (yield from (plan(found.told_to(context)) if found else rest))


def minding_own_copies(
    design: Design, spec: Spec, context: Context, plan: Callable[[Context], Plan[T]]
) -> Plan[T]:
    """For one fit. It takes no search unless copies could mislead it."""
    if not spec.minds_copies(design):
        return plan(context)
    return minding_copies(copies_in([design], [spec], context.sample), context, plan)


def copies_in(
    designs: Sequence[Design], specs: Sequence[Spec], sample: Sample, *, are_expected: bool = False
) -> Plan[FoundCopies | None]:
    """Rows are compared in the columns that these designs read."""
    identity = _identity(designs, specs[0].by)
    census = yield partial(_census, designs[0], identity, sample)
    is_lookup = [designs[0].kinds.get(column) for column in identity.predictors] == ["text"]
    if not (judged := census and _judged(census, identity, is_lookup, are_expected)):
        return None
    duplicates, counts = judged
    trims = all(spec.estimator.weighs_evidence(design) for spec, design in zip(specs, designs))
    most = _most_copies(duplicates.copies, counts) if trims else None
    return FoundCopies(duplicates, most, _note(duplicates, counts, most))


def _identity(designs: Sequence[Design], by: str | None) -> Identity:
    design = designs[0]
    responses = term_columns(design.formula.responses)
    precisions = () if design.weighting.are_repeats else (c for c in design.outcomes if c not in responses)
    columns = (*(c for each in designs for c in each.predictors), *precisions, *filter(None, [by]))
    return Identity(tuple(sorted(set(columns))), tuple(responses))


def _census(design: Design, identity: Identity, sample: Sample, batch: AnyBatch) -> Census | None:
    rows = sample.rows(design, batch)
    return Census.of(identity, rows) if rows else None


def _judged(
    census: Census, identity: Identity, is_lookup: bool, are_expected: bool
) -> tuple[Duplicates, Floats] | None:
    """Also the count of each of their rows."""
    if not census.has_repeats:
        return None
    merged = census.merged()
    keys, cells, responses, counts, firsts = (
        merged.frame[name].to_numpy() for name in ("key", "cell", "response", "count", "first")
    )
    if counts @ counts < _HARMLESS * counts.sum():
        return None
    cells = np.unique(cells, return_inverse=True)[1]
    copies = DistinctRows(cells, responses, counts).copies(is_lookup=is_lookup, are_expected=are_expected)
    if copies is None or (typical := float(counts @ copies / counts.sum())) < _HARMLESS:
        return None
    ranks = np.where(counts <= _BY_CHANCE_TOO * copies, firsts.argsort().argsort(), -1)
    is_whole, order = merged.bar is None, keys.argsort()
    is_enough = bool(is_whole or copies.min() == copies.max() or cells.max() < _FEW_CELLS)
    each = keys[order], copies[order], ranks[order]
    return Duplicates(identity, *each, typical, is_whole, is_enough), counts[order]


def _most_copies(copies: Floats, counts: Floats) -> float | None:
    """Weight trimming, if a few rows would otherwise outweigh all the others and leave no evidence."""
    most, least = float(copies.max()), _TRIMMED_AT * float(np.median(copies))
    while most > least and _LEAST_HEAVY_ROWS * most > counts @ np.minimum(most / copies, 1):
        most = max(np.floor(0.9 * most), least)
    return float(most) if most < copies.max() else None


def _note(duplicates: Duplicates, counts: Floats, most: float | None) -> str:
    rows, originals = counts.sum(), (counts / duplicates.copies).sum()
    found = f"{rows - originals:,.0f} of the {counted(rows, 'row')}"
    if not duplicates.is_whole:
        found = f"About {1 - originals / rows:.0%} of the rows"
    trimmed = f" No row weighs more than {number(most)} copies would." if most else ""
    return (
        f"{found} repeat another in the response and every predictor, which seems too many for chance. "
        "They may be natural ties, but are taken for copies, "
        f"and are never held out from each other.{trimmed}"
    )
