"""Average marginal effects: how the prediction changes with one column, averaged over the rows."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ordinate import limits
from ordinate.answers.contrasts import Contrasts, answers, level_weights
from ordinate.answers.question import Question, crossed, label_columns, model_levels
from ordinate.design.counterfactuals import cell_of, with_cells
from ordinate.design.date_parts import advice_on_parts, with_parts
from ordinate.design.derivatives import Differentiator, has_step
from ordinate.design.design import Design
from ordinate.design.encoding import Encoded, encode
from ordinate.design.expressions import Evaluator
from ordinate.design.functions.kinds import rounded
from ordinate.design.layout import Layout, ordered
from ordinate.design.sample import Sample
from ordinate.errors import DataError, LimitError, OptionError, warn
from ordinate.fitted.fit import Fit
from ordinate.formula.nodes import columns_in
from ordinate.kernels.dispatch import scatter
from ordinate.kernels.pair import Floats
from ordinate.kernels.rows import Sparse
from ordinate.scan.partitions import level_counts
from ordinate.scan.plans import Plan
from ordinate.tables.batch import Batch
from ordinate.text import quoted


def slopes(fit: Fit, question: Question, design: Design, sample: Sample) -> Plan[pl.DataFrame]:
    """`design` and `sample` choose the rows to average over."""
    column, by, settings = question.column, question.groups, crossed(question.at)
    levels = yield from _levels(fit, column, design, sample)
    if levels and column in (*question.at, *by):
        raise OptionError(
            f"{quoted(column)} is a category, so all its levels are compared. Leave it out of at and by."
        )
    if not levels and any(has_step(factor.node, column) for factor in design.factors):
        warn(
            f"The prediction jumps at some values of {column}, and a slope leaves the jumps out. "
            "To see them, ask for means at chosen values." + advice_on_parts(design, column)
        )
    found = yield partial(_group_sums, fit.layout, design, sample.requiring(by), question, levels)
    if not found:
        raise DataError("The data has no complete rows to average over. Give the training data.")
    orders = [_ordered(design, name, {group[k] for group in found}) for k, name in enumerate(by)]
    ranks = [{label: rank for rank, label in enumerate(order)} for order in orders]
    groups = sorted(found, key=lambda group: [rank[label] for rank, label in zip(ranks, group)][::-1])
    averages = np.array([found[group][1] / found[group][0] for group in groups])
    if levels:
        averages = averages[:, :, 1:] - averages[:, :, :1]
    names = [f"{level} - {levels[0]}" for level in levels[1:]] if levels else [""]
    rows = [setting | dict(zip(by, group)) for group in groups for setting in settings for _ in names]
    flat, repeats = averages.reshape(len(rows), -1), len(rows) // len(names)
    holders = [own.columns for own in design.formula.groupings if levels and column in own.columns]
    if any(len(columns) > 1 for columns in holders):
        raise OptionError(
            f"{quoted(column)} is absorbed in a crossing, so it has no slopes. Ask for its means."
        )
    weights = None
    if holders:
        each = [{column: level} for level in levels]
        weights = level_weights(fit, each[1:] * repeats) - level_weights(fit, each[:1] * len(rows))
    contrast = [pl.Series("contrast", names * repeats)] if levels else []
    labels = [pl.Series("term", [column] * len(rows)), *contrast]
    shown = label_columns(fit, rows, list(dict.fromkeys([*question.by, *question.varied])))
    shown = shown.rename({name: f"{name} (level)" for name in ("term", "contrast")}, strict=False)
    return answers(fit, Contrasts(flat[:, :-1], flat[:, -1], weights), pl.DataFrame([*labels, *shown]))


def _ordered(design: Design, column: str, labels: set[str]) -> list[str]:
    if column in design.kinds:
        return list(ordered(design, column, labels))
    numbers = pl.Series(sorted(labels)).cast(pl.Float64, strict=False)
    return sorted(labels) if numbers.has_nulls() else sorted(labels, key=float)


def _levels(fit: Fit, column: str, design: Design, sample: Sample) -> Plan[list[str]]:
    """A category's levels with its reference first; none for a number."""
    levels = list(model_levels(fit, column) or ())
    if not levels and design.kinds[column] == "boolean":
        levels = ["False", "True"]
    elif not levels and design.kinds[column] == "text":  # it comes only in comparisons
        counts = yield partial(level_counts, column, sample)
        levels = list(ordered(design, column, set(counts or ()) - {""}))
    if len(levels) == 1:
        raise OptionError(f"{quoted(column)} has one level, so there is nothing to compare it with.")
    if len(levels) > limits.MOMENT_COLUMNS:
        raise LimitError(
            f"{quoted(column)} has {len(levels):,} levels, too many to compare. See the model's effects."
        )
    references = [own for factor, own in fit.layout.references.items() if column in columns_in(factor.node)]
    first = [level for level in references if level in levels][:1]
    return list(dict.fromkeys([*first, *levels]))


@np.errstate(all="ignore")
def _group_sums(
    layout: Layout, design: Design, sample: Sample, question: Question, levels: list[str], batch: Batch
) -> dict[tuple[str, ...], tuple[float, Floats]] | None:
    """For each group, its rows and their sums: settings × levels × (the model's columns, then the offset)."""
    rows = sample.rows(design, with_parts(design, batch))
    if not rows:
        return None
    assert isinstance(rows.batch, Batch)
    column, settings = question.column, crossed(question.at)
    _refuse_unseen(layout, rows.batch, {column, *question.at})
    repeats = np.ones(rows.batch.count) if rows.repeats is None else rows.repeats
    coded = [rows.batch.levels(name) for name in question.groups]
    crossing = np.column_stack([np.zeros(len(repeats), np.int64), *(codes for codes, _ in coded)])
    present, places = np.unique(crossing, axis=0, return_inverse=True)
    if len(present) * len(settings) * max(len(levels), 1) > limits.ANSWERS:
        raise LimitError(
            f"The question has over {limits.ANSWERS:,} answers. Go by a column with fewer values."
        )
    members = Sparse(np.arange(len(repeats) + 1), places.reshape(-1), repeats, len(present))
    sums = np.zeros((len(present), len(settings), max(len(levels), 1), len(layout.keys) + 1))
    for i, setting in enumerate(settings):
        cells = {name: cell_of(design, name, label) for name, label in setting.items()}
        for j, level in enumerate(levels):
            changed = with_cells(design, rows.batch, cells | {column: cell_of(design, column, level)})
            sums[:, i, j] = _summed(layout, changed, encode(design, changed, predicting=True), members)
        if not levels:
            sums[:, i, 0] = _summed_rates(layout, with_cells(design, rows.batch, cells), column, members)
    groups = [tuple(labels[code] for (_, labels), code in zip(coded, row[1:])) for row in present]
    return dict(zip(groups, zip(np.bincount(members.indices, repeats).tolist(), sums)))


def _summed_rates(layout: Layout, batch: Batch, column: str, members: Sparse) -> Any:
    """The product rule: differentiate one factor at a time, and take the terms that hold it."""
    design = layout.design
    total: Any = 0.0
    for factor in (*design.factors, *design.formula.offsets):
        if column in columns_in(factor.node) and not design.category(factor):
            evaluator = Differentiator(design, batch, factor.node, column)
            encoded = encode(design, batch, predicting=True, evaluator=evaluator)
            holders = {index for index, term in enumerate(design.formula.terms) if factor in term}
            total = total + _summed(layout, batch, encoded, members, holders)
    return total


def _summed(
    layout: Layout, batch: Batch, encoded: Encoded, members: Sparse, terms: set[int] | None = None
) -> Floats:
    """Each group's sums of the model's columns, or of those of some terms, and then of the offset."""
    for factor, bad in encoded.unusable:
        raise DataError(
            f"{batch.place(int(bad.argmax()))}: "
            f"{factor.label}, or its slope, is infinite or undefined there. Leave such rows out."
        )
    sums, keys = np.zeros((members.width, len(layout.keys) + 1)), encoded.rows.keys
    for key, place, column in zip(keys, layout.positions(keys), scatter(encoded.rows, members).hi.T):
        if place >= 0 and (terms is None or key[0] in terms):
            sums[:, place] += column
    if encoded.offset is not None:
        sums[:, -1] = members.to_scipy().T @ rounded(encoded.offset)
    return sums


def _refuse_unseen(layout: Layout, batch: Batch, replaced: set[str]) -> None:
    formula = layout.design.formula
    pooled = formula.pooled_terms.values()  # their effects cancel in any slope or difference
    needed = {layout.design.category(f) for term in formula.terms if term not in pooled for f in term}
    for column, known in layout.known_levels.items():
        levels = Evaluator(layout.design, batch).levels(column)
        unseen = np.array([label not in known for label in levels.labels])[levels.codes]
        if column in needed - replaced and unseen.any():
            row = int(unseen.argmax())
            raise DataError(
                f"{batch.place(row)}: the model has no level {quoted(levels.labels[levels.codes[row]])} of "
                f"{quoted(column)}. Give the training data, or leave such rows out."
            )
