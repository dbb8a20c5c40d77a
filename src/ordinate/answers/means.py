"""Adjusted means as in R's emmeans: other categories weigh equally, and numbers are at their means.

Under a link it is the linear predictor that is averaged, as with its `type = "response"`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from ordinate import limits
from ordinate.answers.contrasts import Contrasts, answers, level_weights
from ordinate.answers.question import Question, crossed, label_columns, model_levels, require_predictor
from ordinate.answers.response_scale import of_means, possible_differences, through_link
from ordinate.answers.tukey import range_exceeds, range_quantiles
from ordinate.design.counterfactuals import batch_of, cell_of
from ordinate.design.date_parts import advice_on_parts, with_parts
from ordinate.design.design import Design
from ordinate.design.encoding import encode
from ordinate.design.expressions import Evaluator
from ordinate.design.functions.kinds import rounded
from ordinate.design.layout import ordered
from ordinate.design.sample import Sample
from ordinate.errors import DataError, LimitError, OptionError
from ordinate.fitted.fit import Fit
from ordinate.fitted.separated import without_separated
from ordinate.formula.nodes import Name, columns_in
from ordinate.kernels.dispatch import scatter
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


def means(fit: Fit, question: Question, pairwise: bool, design: Design, sample: Sample) -> Plan[Means]:
    """`design` and `sample` choose the rows that the numbers' means are taken over."""
    if question.column in question.by:
        raise OptionError(f"{quoted(question.column)} is both the column asked about and the one to go by.")
    shown = list(dict.fromkeys([question.column, *question.by, *question.varied]))
    for name in question.by:
        require_predictor(fit.design, name)
    others = [column for column in design.predictors if model_levels(fit, column) is None]
    found = yield partial(_column_sums, fit, design, sample, others)
    if found is None:
        raise DataError(
            "The data has no complete rows to take the columns' means from. Give the training data."
        )
    count, sums, seen = found
    levels = _levels(fit, question, design, seen, shown)
    _check_size(math.prod(len(levels[name]) for name in shown), fit)
    rows = crossed({name: levels[name] for name in shown})
    centres = {column: total / count for column, total in sums.items() if column not in question.at}
    contrasts = _averaged(fit, rows, _averaged_over(fit, design, levels, centres))
    asked = {*shown, *question.at}
    for category in fit.pooled:  # its average is that of the prior, which is zero
        if category.columns is not None and category.name not in asked:
            contrasts.weights[:, category.columns] = 0
    if fit.levels.are_free or not asked.isdisjoint(design.formula.grouping_columns):
        only = {column: values[0] for column, values in question.at.items()}
        contrasts = replace(contrasts, levels=level_weights(fit, [only | row for row in rows]))
    if pairwise:
        table = _pairwise(fit, of_means(fit, contrasts), rows, shown, len(levels[question.column]))
        table = possible_differences(fit, table)
    else:
        table = through_link(fit, answers(fit, contrasts, label_columns(fit, rows, shown)))
        table = table.with_columns(pl.col("estimate", "conf_low", "conf_high").clip(*fit.limits))
    pooled = [category.name for category in fit.pooled if category.name not in asked]
    centres = {column: centre for column, centre in centres.items() if column not in asked}
    averaged = {
        column: len(own) for column, own in levels.items() if column not in {*asked, *centres, *pooled}
    }
    return Means(table, centres, averaged, pooled)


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
    only_absorbed = set(design.formula.grouping_columns) - set(fit.layout.levels)
    cells: dict[str, list[Any]] = {column: [centre] for column, centre in centres.items()}
    for column, own in levels.items():
        if column not in centres:
            needed = own[:1] if column in only_absorbed else own
            cells[column] = [cell_of(design, column, level) for level in needed]
    return cells


def _check_size(count: int, fit: Fit) -> None:
    if count > limits.ANSWERS or count * (len(fit.layout.keys) + 1) > limits.WIDE_CELLS // 10:
        raise LimitError(
            f"The question has {count:,} answers, which is too many. Choose some levels with at."
        )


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


@np.errstate(all="ignore")
def _averaged(fit: Fit, rows: list[dict[str, str]], cells: Mapping[str, Sequence[Any]]) -> Contrasts:
    """Each term is averaged over its own columns alone, so that many categories make no large grid."""
    design, layout = fit.design, fit.layout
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


def _pairwise(
    fit: Fit, each: Contrasts, rows: list[dict[str, str]], shown: list[str], count: int
) -> pl.DataFrame:
    """Each level less each later one, with p-values and intervals adjusted within each family by Tukey."""
    from scipy.sparse import eye_array

    if count < 2:
        raise OptionError(f"{quoted(shown[0])} has one level here, so there are no pairs.")
    _check_size(len(rows) * (count - 1) // 2, fit)
    starts = range(0, len(rows), count)
    pairs = [(start + i, start + j) for start in starts for i, j in combinations(range(count), 2)]
    first, second = np.array(pairs).T
    picks, column = eye_array(len(rows), format="csr"), shown[0]
    names = pl.Series("contrast", [f"{rows[i][column]} - {rows[j][column]}" for i, j in pairs])
    labels = label_columns(fit, [rows[i] for i in first], shown[1:])
    labels = labels.rename({"contrast": "contrast (level)"}, strict=False)
    differences = each.combined(picks[first] - picks[second])
    table = answers(fit, differences, pl.DataFrame([names, *labels]))
    if table["std_error"].is_null().all():
        return table
    ranges = np.sqrt(2) * np.abs(table["statistic"].to_numpy())
    df = np.broadcast_to(differences.df(fit), len(ranges))
    reach = pl.Series(range_quantiles(0.95, count, df) / np.sqrt(2)) * pl.col("std_error")
    p_values = np.empty(len(ranges))
    for own in np.unique(df):
        p_values[df == own] = range_exceeds(ranges[df == own], count, own)
    return table.with_columns(
        p_value=pl.Series(p_values, nan_to_null=True),
        conf_low=pl.col("estimate") - reach,
        conf_high=pl.col("estimate") + reach,
    )
