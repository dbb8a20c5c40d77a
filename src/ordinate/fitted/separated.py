"""Finds the rows that a fit left out as separated, when it meets their table again.

The model keeps no row numbers. But an infinite effect moves those rows and no fitted one, so each has a level
that the fit lacks, or breaks a relation between its columns.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ordinate.design.encoding import encode
from ordinate.design.expressions import Evaluator
from ordinate.design.rows.sample import SampleRows
from ordinate.fitted.fit import Fit
from ordinate.fitted.linear import Applied
from ordinate.fitted.links import LogitLink
from ordinate.kernels.pair import Mask
from ordinate.tables.batch import Batch

RELATION_TOLERANCE = 1e-7  # of the sizes of its parts, by which a row may miss a relation between columns


def without_separated(fit: Fit, rows: SampleRows) -> SampleRows:
    if not (rows and fit.likelihood.separated_rows):
        return rows
    kept = ~_are_unfitted(fit, rows)
    weights, repeats, shares, sampling = (
        a if a is None else a[kept] for a in (rows.weights, rows.repeats, rows.shares, rows.sampling)
    )
    batch = rows.batch.take(kept)
    return replace(rows, batch=batch, weights=weights, repeats=repeats, shares=shares, sampling=sampling)


def outcome(fit: Fit, ends: Collection[float]) -> str:
    """What some separated rows had for a response."""
    link = fit.link
    if not isinstance(link, LogitLink):
        return f"every row had {link.response} = 0"
    share = "only some rows" if len(ends) > 1 else "every row" if 1 in ends else "no row"
    return f"{share} had {link.event}"


def outcomes_of_levels(fit: Fit, column: str) -> list[str]:
    levels = fit.likelihood.levels_left_out.get(column, {})
    return [f"{column} = {level} (where {outcome(fit, ends)})" for level, ends in levels.items()]


def _are_unfitted(fit: Fit, rows: SampleRows) -> Mask:
    applied = Applied(fit.linear, encode(fit.design, rows.batch, predicting=True))
    found = breaks_relations(fit, applied)
    for column, known in fit.layout.known_levels.items():
        if isinstance(rows.batch, Batch) and not fit.layout.takes_unseen(column):
            levels = Evaluator(fit.design, rows.batch).levels(column)
            found |= ~levels.are_in(known)
    if fit.levels.are_free:
        found |= np.min(applied.levels.places, axis=0) < 0
        found |= fit.levels.unconnected(applied.levels.indicators())
    return found


def breaks_relations(fit: Fit, applied: Applied) -> Mask:
    """Rows that are not orthogonal to the null space: an aliased column breaks its relation to the others."""
    if not fit.solution.relations or (fit.levels and fit.moments is None):
        return np.zeros(applied.encoded.rows.count, bool)
    null = fit.solution.null_space()
    slack = RELATION_TOLERANCE * np.abs(fit.levels.means).max(axis=0) if fit.levels else 0
    broken = []
    for _, x in applied.matrices():
        rounding = (RELATION_TOLERANCE * np.abs(x) + slack) @ np.abs(null).T
        broken.append((np.abs(x @ null.T) > rounding).any(axis=1))
    return np.concatenate(broken)
