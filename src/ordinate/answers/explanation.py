"""A prediction as the average prediction plus one contribution for each term."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch
from ordinate.design.functions.kinds import rounded
from ordinate.design.rows.sample import Sample
from ordinate.fitted.fit import Fit
from ordinate.fitted.linear import Applied
from ordinate.formula.terms import term_label
from ordinate.kernels.pair import Floats
from ordinate.scan.plans import Plan

_OWN_COLUMNS = ("baseline", "prediction", "prediction_original", "note")


def contributors(design: Design) -> list[str]:
    """The terms, any absorbed category and any offset. One whose name is taken is headed `term[name]`."""
    formula = design.formula
    names = [term_label(term) for term in formula.terms]
    for grouping in formula.groupings:
        names.append(f"| {grouping.name}" if grouping.label in names else grouping.label)
    if formula.offsets:
        names.append(" + ".join(offset.label for offset in formula.offsets))
    return [f"term[{name}]" if name in _OWN_COLUMNS else name for name in names]


def importance(fit: Fit) -> pl.DataFrame:
    sizes = fit.term_sizes_for("Importance")
    values = np.append(sizes.importance, sizes.level_importance)
    terms = pl.Series(contributors(fit.design)[: len(values)], dtype=pl.String)
    table = pl.DataFrame({"term": terms, "importance": values}, nan_to_null=True)
    return table.sort("importance", descending=True, nulls_last=True, maintain_order=True)


def within_limits(fit: Fit, linear: Floats, parts: list[Floats]) -> list[Floats]:
    """The prediction on the link's scale, and its parts. At a limit, the terms' shrink alike to add up."""
    if not fit.limits:
        return [linear, *parts]
    ends = (-np.inf, np.log(fit.limits.high)) if fit.likelihood.link_name else fit.limits
    held, baseline = np.where(np.isfinite(linear), np.clip(linear, *ends), np.nan), np.clip(parts[0], *ends)
    moves = linear - parts[0]
    shares = np.where(
        (held == linear) & (baseline == parts[0]) | (moves == 0), 1.0, (held - baseline) / moves
    )
    return [held, baseline, *(part * shares for part in parts[1:])]


def contributions(fit: Fit, applied: Applied) -> list[Floats]:
    """The baseline, and then a column for each of `contributors`."""
    rows, sizes = applied.encoded.rows, fit.term_sizes_for("An explanation")
    theta, count = applied.coefficients().hi, len(sizes.importance)
    owners = np.array([key[0] for key in rows.keys])
    table, centred = np.zeros((count, rows.count)), np.zeros(len(sizes.means), bool)
    columns = (column for piece in rows.dense for column in piece.reshape(rows.count, -1).T)
    for j, (column, place) in enumerate(zip(columns, applied.positions)):
        if owners[j] >= 0 and place >= 0:
            # Centring first keeps the digits of a column far from zero. A pair's low half has no mean.
            table[owners[j]] += theta[j] * (column - (0.0 if centred[place] else sizes.means[place]))
            centred[place] = True
    if sparse := rows.sparse:
        at = rows.n_dense + sparse.indices
        np.add.at(table, (owners[at], sparse.entry_rows()), theta[at] * sparse.entry_values())
    averages = fit.solution.estimates * sizes.means
    table -= np.bincount(fit.layout.terms + 1, np.where(centred, 0.0, averages.hi), count + 1)[1:, None]
    found = [np.full(rows.count, (averages.sum() + sum(sizes.level_means)).hi), *table]
    found += [own - mean for own, mean in zip(applied.levels.each(fit.levels.effects), sizes.level_means)]
    return found if applied.encoded.offset is None else [*found, rounded(applied.encoded.offset)]


def with_measured_importance(fit: Fit, sample: Sample) -> Plan[Fit]:
    """Without moments, the spread of a term of several columns, such as a spline, takes a pass."""
    sizes = fit.kept_term_sizes
    if sizes is None or not np.isnan(sizes.importance).any():
        return fit
    sums = yield partial(_squared_contributions, fit, sample)
    return replace(fit, kept_term_sizes=replace(sizes, importance=np.sqrt(sums[1:] / sums[0])))


def _squared_contributions(fit: Fit, sample: Sample, batch: AnyBatch) -> Floats | None:
    """The rows' weight, and then each term's weighted sum of squares."""
    rows = sample.rows(fit.design, batch)
    if not rows:
        return None
    terms = contributions(fit, Applied(fit.linear, rows.encoded))[1 : 1 + len(fit.design.formula.terms)]
    weights = rows.weights_or_ones()
    return np.array([weights.sum(), *(weights @ term**2 for term in terms)])
