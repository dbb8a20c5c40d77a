"""Adjusted means as in R's emmeans: other categories weigh equally, and numbers are at their means.

Under a link it is the linear predictor that is averaged, as with its `type = "response"`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ordinate import limits
from ordinate.answers.comparisons.comparison import Comparison, most_answers, row_labels
from ordinate.answers.contrasts import Contrasts, level_weights, weights_in
from ordinate.answers.nests import Nests, Row, nests
from ordinate.answers.question import Question, model_levels, require_predictor
from ordinate.answers.response_scale import of_means, through_link
from ordinate.design.design import Design
from ordinate.design.encoding import encode
from ordinate.design.expressions import Evaluator
from ordinate.design.functions.kinds import rounded
from ordinate.design.layout import Layout, levels_in, ordered
from ordinate.design.questions.counterfactuals import batch_of, cell_of
from ordinate.design.questions.date_parts import advice_on_parts, with_parts
from ordinate.design.rows.sample import Sample
from ordinate.errors import DataError, LimitError, OptionError
from ordinate.fitted.fit import Fit
from ordinate.fitted.levels.categories import PooledCategory
from ordinate.fitted.separated import without_separated
from ordinate.formula.nodes import Name, columns_in
from ordinate.formula.terms import term_columns
from ordinate.kernels.dispatch import scatter
from ordinate.kernels.pair import Floats
from ordinate.kernels.rows import Sparse
from ordinate.scan.plans import Plan
from ordinate.tables.batch import Batch
from ordinate.text import as_typed, quoted


@dataclass(frozen=True)
class Means:
    """The answer, and what became of the predictors that the question does not name."""

    table: pl.DataFrame
    centres: Mapping[str, float]  # the numbers that are held at their means
    averaged: Mapping[str, int]  # how many levels of each category weigh equally
    pooled: Sequence[str]  # the categories whose effect is zero
    nested: Mapping[str, Sequence[str]]  # each nested category's parents


def means(
    fit: Fit, question: Question, comparison: Comparison, design: Design, sample: Sample
) -> Plan[Means]:
    """`design` and `sample` choose the rows that give the numbers' means, and the cells of any nests."""
    for name in question.by:
        if name in question.columns:
            raise OptionError(f"{quoted(name)} is both the column asked about and the one to go by.")
        require_predictor(fit.design, name)
    absorbed = {column for grouping in design.formula.absorbed for column in grouping.columns}
    grouped = {column for grouping in design.crossed_terms.values() for column in grouping.columns}
    # A number that also groups random effects is still held at its mean.
    numbers = {*design.formula.grouping_columns, *grouped}.intersection(design.ranged)
    numbers -= {*absorbed, *fit.layout.levels}
    others = [c for c in design.predictors if c in numbers or model_levels(fit, c) is None]
    found = yield partial(_column_sums, fit, design, sample, others)
    if found is None:
        raise DataError(
            "The data has no complete rows to take the columns' means from. Give the training data."
        )
    count, sums, seen = found
    named = list(dict.fromkeys([*question.columns, *question.by, *question.varied]))
    levels = _levels(fit, question, design, seen, named)
    nested = yield from nests(fit, [*named, *question.at], design, sample)
    only = {column: values[0] for column, values in question.at.items() if column not in named}
    parents = [parent for parent in nested.parents([*named, *only]) if parent not in only]
    shown = [*named, *parents]
    rows = nested.cells(only, {name: levels[name] for name in shown}, most_answers(fit))
    centres = {column: total / count for column, total in sums.items() if column not in question.at}
    cells, shares = nested.spread(rows, levels, most_answers(fit, limits.NESTED_CELLS))
    values = _averaged_over(fit, design, levels, centres)
    contrasts = _averaged(fit.layout, cells, values)
    asked = {*shown, *question.at}
    for category in fit.pooled:  # its average is that of the prior, which is zero
        if category.columns is not None and category.name not in asked:
            contrasts.weights[:, category.columns] = _weights_on_cells(fit, category, cells, asked)
    if fit.levels.are_free or fit.effects_asked_for(asked).any():
        weights = level_weights(fit, cells, _slope_means(fit, cells, values))
        contrasts = replace(contrasts, levels=weights.multiply(fit.effects_asked_for(asked)).tocsr())
    table = _table(fit, question, comparison, contrasts.combined(shares), rows, shown, nested)
    pooled = [category.name for category in fit.pooled if category.name not in asked]
    centres = {column: centre for column, centre in centres.items() if column not in asked}
    averaged = {
        column: len(own) for column, own in levels.items() if column not in {*asked, *centres, *pooled}
    }
    return Means(table, centres, averaged, pooled, {column: own.parents for column, own in nested.of.items()})


def _weights_on_cells(fit: Fit, category: PooledCategory, rows: Sequence[Row], asked: set[str]) -> Any:
    """Of a random (1 | a:b), a row about the levels of a or b takes the average of its own cells."""
    crossing = fit.design.crossed_terms.get(category.name)
    if crossing is None or not fit.design.takes_part(crossing, asked):
        return 0
    return weights_in(crossing.part_names, category.labels, rows).toarray()


def aligned(found: Sequence[Means]) -> list[Means]:
    """With the same columns in every table, though only some of the models have a nest."""
    tables = sorted((own.table.clear() for own in found), key=lambda table: -table.width)
    empty = pl.concat(tables, how="diagonal")
    return [replace(own, table=pl.concat([empty, own.table], how="diagonal")) for own in found]


def _table(
    fit: Fit,
    question: Question,
    comparison: Comparison,
    each: Contrasts,
    rows: Sequence[Row],
    shown: Sequence[str],
    nested: Nests,
) -> pl.DataFrame:
    """A nested column's levels are compared across its parents, unless the question goes by those."""
    unasked = [
        parent for parent in nested.parents(question.columns) if parent in shown and parent not in question.by
    ]
    if comparison.scheme is None:
        rows = [{name: row[name] for name in shown} for row in rows]
        table = through_link(
            fit, comparison.of_rows(fit, each, rows, row_labels(fit, rows), [*question.columns, *unasked])
        )
        return comparison.stated(
            table.with_columns(pl.col("estimate", "conf_low", "conf_high").clip(*fit.limits))
        )
    leading = [
        name for name in nested.needed_to_name(question.columns) if name in (*question.columns, *unasked)
    ]
    rows = [{name: row[name] for name in shown if name in leading or name not in unasked} for row in rows]
    return comparison.stated(comparison.among(fit, question, of_means(fit, each), rows, leading, of="means"))


def _levels(
    fit: Fit, question: Question, design: Design, seen: Mapping[str, Mapping[str, int]], shown: Sequence[str]
) -> dict[str, Sequence[str]]:
    """Each predictor's levels. A number has none, unless the question chose its values."""
    levels = {
        column: model_levels(fit, column) or _few_values(design, column, seen.get(column))
        for column in design.predictors
    }
    levels |= question.at
    if lacking := [name for name in shown if not levels[name]]:
        example = as_typed(f"--at {lacking[0]}=1,2", f"at={{{lacking[0]!r}: [1, 2]}}")
        raise OptionError(
            f"{quoted(lacking[0])} is a number. Choose its values, as in {example}, or ask for its slopes."
            + advice_on_parts(design, lacking[0])
        )
    return levels


def _averaged_over(
    fit: Fit, design: Design, levels: Mapping[str, Sequence[str]], centres: Mapping[str, float]
) -> dict[str, list[Any]]:
    """Each predictor's values. One that is only absorbed is in no term, so any one of its levels will do."""
    crossed = (column for grouping in design.crossed_terms.values() for column in grouping.columns)
    only_absorbed = {*design.formula.grouping_columns, *crossed} - set(fit.layout.levels)
    only_absorbed -= {*design.ranged, *term_columns(design.formula.slope_factors)}
    cells: dict[str, list[Any]] = {column: [centre] for column, centre in centres.items()}
    for column, own in levels.items():
        if column not in centres:
            needed = own[:1] if column in only_absorbed else own
            cells[column] = [cell_of(design, column, level) for level in needed]
    return cells


def _column_sums(
    fit: Fit, design: Design, sample: Sample, columns: list[str], batch: Batch
) -> tuple[Any, ...] | None:
    """The number of rows, each number's sum, and the values of each text or two-valued column."""
    rows = without_separated(fit, sample.rows(design, with_parts(design, batch)))
    if not rows:
        return None
    assert isinstance(rows.batch, Batch)
    evaluator, sums, seen = Evaluator(design, rows.batch), {}, {}
    repeats = rows.represented
    for column in columns:
        if design.kinds[column] == "text":
            seen[column] = dict.fromkeys(evaluator.levels(column).take(np.arange(len(repeats))).labels, 1)
            continue
        values = evaluator.numbers(Name(column))
        sums[column] = float(repeats @ values)
        seen[column] = dict.fromkeys(["0", "1"] if np.isin(values, (0, 1)).all() else ["any"], 1)
    return float(repeats.sum()), sums, seen


def _few_values(design: Design, column: str, seen: Mapping[str, int] | None) -> Sequence[str]:
    """Those of a column that the model does not hold as a category, such as a flag of 0 and 1."""
    if design.kinds[column] == "text":
        return ordered(design, column, seen or ())
    if design.kinds[column] == "boolean":
        return "False", "True"
    return () if seen is None or "any" in seen else ("0", "1")


def _slope_means(fit: Fit, rows: list[dict[str, str]], cells: Mapping[str, Sequence[Any]]) -> list[Floats]:
    """For each grouping, rows × slopes of the averages of its slopes' columns."""
    found = []
    for design, keys in zip(fit.design.slope_designs, fit.levels.slope_keys):
        layout = Layout(design, levels_in(design, keys), all_levels=True)
        found.append(
            _averaged(layout, rows, cells).weights[:, layout.positions(keys)]
            if keys
            else np.empty((len(rows), 0))
        )
    return found


@np.errstate(all="ignore")
def _averaged(layout: Layout, rows: list[dict[str, str]], cells: Mapping[str, Sequence[Any]]) -> Contrasts:
    """Each term is averaged over its own columns alone, so that many categories make no large grid."""
    design = layout.design
    parts = [*design.formula.terms, design.formula.offsets, ()]  # the last, at -1, is the intercept
    averaged = [
        tuple(c for c in columns_in(*(f.node for f in part)) if c not in rows[0] and len(cells[c]) > 1)
        for part in parts
    ]
    weights, offsets = np.zeros((len(rows), len(layout.keys))), np.zeros(len(rows))
    for columns in set(averaged):
        size = math.prod(len(cells[column]) for column in columns)
        count = size * len(rows)
        if count * design.entries > limits.WIDE_CELLS:
            raise LimitError(
                f"The means need a grid of {count:,} rows, which is too large. Choose some levels with at."
            )
        grid = {column: [values[0]] * count for column, values in cells.items()}
        shape = len(rows), *(len(cells[column]) for column in columns)
        places = np.indices(shape).reshape(len(shape), -1)
        for name in rows[0]:
            grid[name] = np.repeat([cell_of(design, name, row[name]) for row in rows], size).tolist()
        grid |= {column: [cells[column][i] for i in at] for column, at in zip(columns, places[1:])}
        encoded = encode(design, batch_of(design, grid, count), predicting=True)
        for factor, _ in encoded.unusable:
            raise OptionError(
                f"{factor.label} is infinite or undefined at these values. Choose others with at."
            )
        sums = scatter(encoded.rows, Sparse.indicators(places[0].astype(np.int64), len(rows))).hi / size
        for key, place, column in zip(encoded.rows.keys, layout.positions(encoded.rows.keys), sums.T):
            if place >= 0 and averaged[key[0]] == columns:
                weights[:, place] += column
        if encoded.offset is not None and averaged[-2] == columns:
            offsets = rounded(encoded.offset).reshape(len(rows), size).mean(axis=1)
    return Contrasts(weights, offsets)
