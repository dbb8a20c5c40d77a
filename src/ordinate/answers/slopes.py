"""Average marginal effects: how the prediction changes with one column, averaged over the rows.

Under a link each row's change is taken on the response's scale, and those are averaged.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ordinate import limits
from ordinate.answers.comparisons.comparison import Comparison, row_labels
from ordinate.answers.comparisons.schemes import Reference
from ordinate.answers.contrasts import Contrasts, level_weights
from ordinate.answers.level_slopes import differentiated, in_own_levels, on_effects, taking_part
from ordinate.answers.question import Question, crossed, model_levels, reference_of
from ordinate.answers.response_scale import Gradients
from ordinate.design.design import Design
from ordinate.design.encoding import Encoded, encode
from ordinate.design.expressions import Evaluator
from ordinate.design.functions.elementwise import Elementwise
from ordinate.design.functions.kinds import rounded
from ordinate.design.layout import Layout, ordered
from ordinate.design.questions.counterfactuals import cell_of, with_cells
from ordinate.design.questions.date_parts import advice_on_parts, with_parts
from ordinate.design.questions.derivatives import Differentiator, has_step
from ordinate.design.rows.sample import Sample
from ordinate.errors import DataError, LimitError, OptionError, warn
from ordinate.fitted.fit import Fit
from ordinate.fitted.levels.base import RowLevels
from ordinate.fitted.likelihoods.family import Family
from ordinate.fitted.linear import Applied
from ordinate.fitted.links import LogitLink, LogLink
from ordinate.fitted.separated import without_separated
from ordinate.fitted.statistics import coefficient_columns
from ordinate.formula.nodes import Name, columns_in, walk
from ordinate.kernels.dispatch import combine, scatter
from ordinate.kernels.pair import Floats, Pair
from ordinate.kernels.rows import Sparse
from ordinate.scan.partitions import level_counts
from ordinate.scan.plans import AddsByField, Plan
from ordinate.tables.batch import Batch
from ordinate.text import as_typed, counted, quoted

ELASTICITIES = ("elasticity", "elasticity_low", "elasticity_high")

# Rows whose columns are those of the linear predictor or of its derivative, and the terms that count, or all.
_Part = tuple[Encoded, set[int] | None]


@dataclass(frozen=True, eq=False)
class _Sums(AddsByField):
    """Over one group's rows. The arrays have a row for each setting and level, the levels varying fastest."""

    count: float
    on_link: Floats  # the model's columns, and then the offset
    gradients: Floats | None = None  # under a link: by the model's columns, and then the answer itself
    levels: Any = None  # the same by the levels' effects; sparse
    scaled: Floats | None = None  # for an elasticity: as `on_link`, with each row's slope times its own value
    link_levels: Any = None  # as `on_link`, by the levels' effects, if their slopes take part; sparse
    scaled_levels: Any = None  # as `scaled`, likewise


def slopes(
    fit: Fit, question: Question, comparison: Comparison, design: Design, sample: Sample
) -> Plan[pl.DataFrame]:
    """`design` and `sample` choose the rows to average over."""
    column, by, settings = question.column, question.groups, crossed(question.at)
    levels = yield from _levels(fit, column, design, sample)
    if levels and column in (*question.at, *by):
        raise OptionError(
            f"{quoted(column)} is a category, so all its levels are compared. Leave it out of at and by."
        )
    shown = list(dict.fromkeys([*question.by, *question.varied]))
    if comparison.scheme and not (levels or shown):
        raise OptionError(
            f"{quoted(column)} is a number, with one slope. To compare its slopes, name a column in "
            f"{as_typed('--by', 'by')}, or give several values in {as_typed('--at', 'at')}."
        )
    if not levels and any(has_step(factor.node, column) for factor in design.all_factors):
        warn(
            f"The prediction jumps at some values of {column}, and a slope leaves the jumps out. "
            "To see them, ask for means at chosen values." + advice_on_parts(design, column)
        )
    n_left_out, found = yield partial(_group_sums, fit, design, sample.requiring(by), question, levels)
    if n_left_out:
        warn(f"The average leaves out {counted(n_left_out, 'row')} that the fit cannot predict.")
    if not found:
        raise DataError("The data has no complete rows to average over. Give the training data.")
    orders = [_ordered(design, name, {group[k] for group in found}) for k, name in enumerate(by)]
    ranks = [{label: rank for rank, label in enumerate(order)} for order in orders]
    groups = sorted(found, key=lambda group: [rank[label] for rank, label in zip(ranks, group)][::-1])
    cells = [setting | dict(zip(by, group)) for group in groups for setting in settings]
    rows = [{name: cell[name] for name in shown} for cell in cells]
    sums, leading = [found[group] for group in groups], shown[: question.crosses_by or 1]
    if levels:
        rows = [{column: level} | row for row in rows for level in levels]
        each = _averaged(sums, _level_weights(fit, question, rows) if sums[0].link_levels is None else None)
        asked = replace(comparison, scheme=comparison.scheme or Reference())
        table = asked.among(fit, question, each, rows, [column], of="levels")
        return comparison.stated(_with_term(column, len(table), table))
    if comparison.scheme:
        table = comparison.among(fit, question, _averaged(sums, None), rows, leading, of="slopes")
        return comparison.stated(_with_term(column, len(table), table))
    labels = _with_term(column, len(rows), row_labels(fit, rows, "contrast"))
    table = comparison.of_rows(fit, _averaged(sums, None), rows, labels, leading)
    if unit := _elasticity_unit(fit, column):
        table = table.hstack(_elasticities(fit, sums, unit, comparison.level))
        table = table.with_columns(pl.when(pl.col("estimate").is_not_null()).then(pl.col(*ELASTICITIES)))
    return comparison.stated(table)


def _with_term(column: str, count: int, table: pl.DataFrame) -> pl.DataFrame:
    others = table.rename({"term": "term (level)"}, strict=False)
    return pl.DataFrame([pl.Series("term", [column] * count), *others])


def _level_weights(fit: Fit, question: Question, rows: Sequence[Mapping[str, str]]) -> Any:
    """On the absorbed effects, if the column has some."""
    column, design = question.column, fit.design
    counting = (own for own in design.formula.groupings if design.takes_part(own, question.named))
    groupings = (*counting, *design.crossed_terms.values())
    holders = [own.columns for own in groupings if column in own.columns]
    if any(len(columns) > 1 for columns in holders):
        raise OptionError(
            f"{quoted(column)} groups the rows in a crossing, so it has no slopes. Ask for its means."
        )
    return level_weights(fit, [{column: row[column]} for row in rows]) if holders else None


def _elasticity_unit(fit: Fit, column: str) -> float | None:
    """The log of the response for each unit of the linear predictor, if both it and the column are logged."""
    roots = (factor.node for factor in (*fit.design.all_factors, *fit.design.formula.offsets))
    calls = (node for root in roots for node in walk(root) if isinstance(node, Elementwise))
    logs = (call for call in calls if call.function.startswith("log"))
    if isinstance(link := fit.link, LogitLink) or column not in columns_in(*logs):
        return None
    return math.log(link.base) if isinstance(link, LogLink) else None


def _elasticities(fit: Fit, groups: Sequence[_Sums], unit: float, level: float) -> pl.DataFrame:
    """The average of ∂ log y / ∂ log x, which is linear in θ, and its interval."""
    scaled = [
        _Sums(own.count / unit, own.scaled, link_levels=own.scaled_levels)
        for own in groups
        if own.scaled is not None
    ]
    own = _averaged(scaled, None)
    found = coefficient_columns(own.values(fit), own.errors(fit), own.df(fit), level, tests=False)
    figures = (found[name] for name in ("estimate", "conf_low", "conf_high"))
    return pl.DataFrame(dict(zip(ELASTICITIES, figures)), nan_to_null=True)


def _averaged(groups: Sequence[_Sums], level_weights: Any) -> Contrasts:
    """From sums to means."""
    from scipy.sparse import diags_array, vstack

    matrix = diags_array(np.repeat([1 / own.count for own in groups], len(groups[0].on_link)))
    flat = matrix @ np.vstack([own.on_link for own in groups])
    if groups[0].link_levels is not None:
        level_weights = (matrix @ vstack([own.link_levels for own in groups])).tocsr()
    on_link = Contrasts(flat[:, :-1], flat[:, -1], level_weights)
    if not (gradients := [own.gradients for own in groups if own.gradients is not None]):
        return on_link
    flat = matrix @ np.vstack(gradients)
    levels = None if groups[0].levels is None else (matrix @ vstack([own.levels for own in groups])).tocsr()
    return Gradients(flat[:, :-1], flat[:, -1], levels, on_link=on_link)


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
    return levels and list(dict.fromkeys([reference_of(fit, column, levels), *levels]))


@np.errstate(all="ignore")
def _group_sums(
    fit: Fit, design: Design, sample: Sample, question: Question, levels: list[str], batch: Batch
) -> tuple[int, dict[tuple[str, ...], _Sums]]:
    """The number of rows like separated ones, and each group's sums over the others."""
    usable = sample.rows(design, with_parts(design, batch))
    rows = without_separated(fit, usable)
    n_left_out = usable.batch.count - rows.batch.count
    if not rows:
        return n_left_out, {}
    assert isinstance(rows.batch, Batch)
    column, settings = question.column, crossed(question.at)
    _refuse_unseen(fit.layout, rows.batch, {column, *question.at})
    repeats = rows.represented
    coded = [rows.batch.levels(name) for name in question.groups]
    crossing = np.column_stack([np.zeros(len(repeats), np.int64), *(codes for codes, _ in coded)])
    present, places = np.unique(crossing, axis=0, return_inverse=True)
    if len(present) * len(settings) * max(len(levels), 1) > limits.ANSWERS:
        raise LimitError(
            f"The question has over {limits.ANSWERS:,} answers. Go by a column with fewer values."
        )
    members = Sparse(np.arange(len(repeats) + 1), places.reshape(-1), repeats, len(present))
    on_link, gradients, of_levels, scaled, link_levels, scaled_levels = [], [], [], [], [], []
    sloped = taking_part(fit.design, column, question.named)
    is_elastic = not levels and _elasticity_unit(fit, column)
    for setting in settings:
        for choice in [setting | {column: level} for level in levels] or [setting]:
            cells = {name: cell_of(design, name, label) for name, label in choice.items()}
            changed = with_cells(design, rows.batch, cells)
            parts = [_whole(fit, changed)] if levels else list(_rates(fit.design, changed, column))
            on_link.append(_summed(fit.layout, changed, parts, members))
            by_effect = _by_effect(fit, changed, parts, sloped) if sloped else None
            link_levels += [] if by_effect is None else [members.to_scipy().T @ by_effect]
            if is_elastic:
                sizes = repeats * Evaluator(fit.design, changed).numbers(Name(column))
                sized = replace(members, values=sizes)
                scaled.append(_summed(fit.layout, changed, parts, sized))
                scaled_levels += [] if by_effect is None else [sized.to_scipy().T @ by_effect]
            if isinstance(family := fit.likelihood, Family):
                (encoded, _), rates = (parts[0], None) if levels else (_whole(fit, changed), parts)
                whole = in_own_levels(fit.design, encoded, rows.batch, question.named), None
                own, by_level = _through_link(fit, family, changed, whole, rates, by_effect, members)
                gradients.append(own)
                of_levels += [] if by_level is None else [by_level]
    groups = [tuple(labels[code] for (_, labels), code in zip(coded, row[1:])) for row in present]
    counts = np.bincount(members.indices, repeats).tolist()
    found = on_link, gradients, of_levels, scaled, link_levels, scaled_levels
    each = (_by_group(sums, len(groups)) for sums in found)
    return n_left_out, dict(zip(groups, map(_Sums, counts, *each)))


def _by_group(matrices: list[Any], count: int) -> list[Any]:
    """From matrices with a row for each group, to one for each group with a row from each."""
    from scipy.sparse import issparse, vstack

    if not matrices:
        return [None] * count
    stacked = vstack(matrices, format="csr") if issparse(matrices[0]) else np.vstack(matrices)
    return [stacked[group::count] for group in range(count)]


def _whole(fit: Fit, batch: Batch) -> _Part:
    return encode(fit.design, batch, predicting=True), None


def _rates(design: Design, batch: Batch, column: str) -> Iterator[_Part]:
    """The product rule: differentiate one factor at a time, and take the terms that hold it."""
    for factor in (*design.all_factors, *design.formula.offsets):
        if column in columns_in(factor.node) and not design.category(factor):
            evaluator = Differentiator(design, batch, factor.node, column)
            holders = {index for index, term in enumerate(design.formula.terms) if factor in term}
            encoded = encode(design, batch, predicting=True, evaluator=evaluator)
            yield differentiated(design, encoded, factor), holders


def _by_effect(fit: Fit, batch: Batch, parts: Sequence[_Part], groupings: Sequence[int]) -> Any:
    """What multiplies each effect of these groupings in each row; sparse."""
    found = []
    for encoded, terms in parts:
        rows = _known_levels(Applied(fit.linear, encoded), batch, groupings)
        found.append(on_effects(rows, groupings, with_intercepts=terms is None))
    return sum(found[1:], found[0])


def _known_levels(applied: Applied, batch: Batch, groupings: Iterable[int]) -> RowLevels:
    levels = applied.linear.levels
    for k in () if levels.takes_unseen else groupings:
        if (places := applied.levels.places[k]).min() < 0:
            row, codes = int(places.argmin()), applied.encoded.groupings[k]
            raise _no_level(batch, row, codes.labels[int(codes.codes[row])], levels.groupings[k].name)
    return applied.levels


def _through_link(
    fit: Fit,
    family: Family,
    batch: Batch,
    whole: _Part,
    rates: list[_Part] | None,
    by_effect: Any,
    members: Sparse,
) -> tuple[Floats, Any]:
    """Each group's sum of the mean μ, or of its slope μ′·r if `rates` make up r, as in `_Sums.gradients`."""

    def weighted(factors: Floats) -> Sparse:
        return replace(members, values=members.entry_values() * factors)

    levels = _known_levels(Applied(fit.linear, whole[0]), batch, range(len(fit.levels.groupings)))
    linear = _values(fit, whole) + levels.with_effects(Pair.zeros(batch.count)).hi
    first, second = fit.link.derivatives(linear)
    values, by_linear, sums = family.mean(linear), first, np.zeros(1)
    if rates is not None:
        rate = sum((_values(fit, part) for part in rates), np.zeros(batch.count))
        rate += 0 if by_effect is None else by_effect @ fit.levels.effects
        values, by_linear = first * rate, second * rate
        sums = _summed(fit.layout, batch, rates, weighted(first))
    sums = sums + _summed(fit.layout, batch, [whole], weighted(by_linear))
    sums[:, -1] = members.to_scipy().T @ values
    by_level = weighted(by_linear).to_scipy().T @ levels.indicators() if fit.levels else None
    if rates is not None and by_effect is not None:
        by_level += weighted(first).to_scipy().T @ by_effect
    return sums, by_level


def _values(fit: Fit, part: _Part) -> Floats:
    """Each row's sum of its terms and offset."""
    encoded, terms = part
    counts = np.array([terms is None or key[0] in terms for key in encoded.rows.keys], np.float64)
    return encoded.with_offset(combine(encoded.rows, Applied(fit.linear, encoded).coefficients() * counts)).hi


def _summed(layout: Layout, batch: Batch, parts: Sequence[_Part], members: Sparse) -> Floats:
    """Each group's sums of the model's columns, and then of the offset."""
    sums = np.zeros((members.width, len(layout.keys) + 1))
    for encoded, terms in parts:
        for factor, bad in encoded.unusable:
            raise DataError(
                f"{batch.place(int(bad.argmax()))}: "
                f"{factor.label}, or its slope, is infinite or undefined there. Leave such rows out."
            )
        keys = encoded.rows.keys
        for key, place, column in zip(keys, layout.positions(keys), scatter(encoded.rows, members).hi.T):
            if place >= 0 and (terms is None or key[0] in terms):
                sums[:, place] += column
        if encoded.offset is not None:
            sums[:, -1] += members.to_scipy().T @ rounded(encoded.offset)
    return sums


def _refuse_unseen(layout: Layout, batch: Batch, replaced: set[str]) -> None:
    formula = layout.design.formula
    pooled = formula.pooled_terms.values()  # their effects cancel in any slope or difference
    needed = {layout.design.category(f) for term in formula.terms if term not in pooled for f in term}
    for column, known in layout.known_levels.items():
        levels = Evaluator(layout.design, batch).levels(column)
        unseen = ~levels.are_in(known)
        if column in needed - replaced and unseen.any():
            row = int(unseen.argmax())
            raise _no_level(batch, row, levels.labels[levels.codes[row]], column)


def _no_level(batch: Batch, row: int, level: str, column: str) -> DataError:
    return DataError(
        f"{batch.place(row)}: the model has no level {quoted(level)} of {quoted(column)}. "
        "Give the training data, or leave such rows out."
    )
