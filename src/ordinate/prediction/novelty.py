"""Notes on the predicted rows that go beyond what training showed."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch
from ordinate.design.expressions import Evaluator
from ordinate.design.layout import Layout
from ordinate.fitted.fit import Fit
from ordinate.fitted.linear import Applied
from ordinate.fitted.separated import breaks_relations
from ordinate.formula.nodes import Name, columns_in
from ordinate.kernels.pair import Floats, Ints, Mask
from ordinate.prediction.row_notes import RowNotes
from ordinate.tables.batch import Batch
from ordinate.text import number

_UNCONNECTED = "the training rows do not connect these absorbed levels, so they do not settle the prediction"
_TIED = "the training rows do not tell these absorbed effects apart, so they do not settle the prediction"
_UNFIXED = "the training rows of its absorbed level are too few or too alike to fix the level's slope"
_ODD = "the row is unlike those in training, so its prediction may be far off"
_ALIASED = "the prediction depends on an aliased term, so the data do not settle it"
_SEPARATED = "the row is like those that were left out of the fit, for which an effect is infinite"
_Ranges = Mapping[str, Any]  # each column's two ends: numbers, or arrays with one for each row


def note_novelty(
    layout: Layout,
    covered: _Ranges,
    batch: AnyBatch,
    rows: Ints,
    places: Ints,
    notes: RowNotes,
    separated: Mapping[str, Collection[str]] | None = None,
) -> None:
    """Levels and values that training did not have."""
    if not isinstance(batch, Batch):
        return
    chosen = slice(None) if len(rows) == batch.count else rows
    for column, known in layout.known_levels.items():
        levels = Evaluator(layout.design, batch).levels(column)
        if all(label in known for label in levels.labels):
            continue
        unseen = ~levels.are_in(known)[chosen]
        crossing = layout.design.crossed_terms.get(column)
        if (unseen := unseen & notes.have_level(places, crossing.columns if crossing else [column])).any():
            averaged = layout.takes_unseen(column)
            left_out = separated.get(column, ()) if separated else ()
            notes.add_unseen(places[unseen], column, levels.take(rows[unseen]), left_out, averaged=averaged)
    for reason, outside in _outside(layout.design, covered, batch, chosen):
        notes.add(places[outside & ~notes.blocked[places]], reason, blocks=False)
        notes.outside[places[outside]] = True


def note_unseen_slopes(fit: Fit, batch: AnyBatch, rows: Ints, places: Ints, notes: RowNotes) -> None:
    """No level of a grouping has an effect for a new level of its slope."""
    for column, known in fit.slope_levels.items():
        assert isinstance(batch, Batch)
        levels = Evaluator(fit.design, batch).levels(column).take(rows)
        unseen = ~levels.are_in(known)
        notes.add_unseen(places[unseen], column, levels.take(unseen), (), averaged=False)


def note_unsettled(fit: Fit, applied: Applied, places: Ints, notes: RowNotes) -> None:
    """Rows about which the fit can say little."""
    averaged = fit.levels.takes_unseen
    for grouping, codes, own in zip(fit.levels.groupings, applied.encoded.groupings, applied.levels.places):
        if (unseen := own < 0).any() and (
            unseen := unseen & notes.have_level(places, grouping.columns)
        ).any():
            left_out = fit.likelihood.levels_left_out.get(grouping.name, ())
            notes.add_unseen(places[unseen], grouping.name, codes.take(unseen), left_out, averaged=averaged)
    if not fit.levels.settle_all:
        indicators = applied.levels.indicators()
        notes.add(places[fit.levels.unfixed(indicators) & ~notes.blocked[places]], _UNFIXED, blocks=True)
        apart = fit.levels.unconnected(indicators) & ~notes.blocked[places]
        notes.add(places[apart], _TIED if fit.levels.has_slopes else _UNCONNECTED, blocks=False)
    if fit.odd_rows:
        odd = fit.odd_rows.among(applied.encoded.rows, applied.positions)
        notes.add(places[odd & ~(notes.blocked | notes.outside | notes.unseen)[places]], _ODD, blocks=False)
    if fit.solution.relations:
        broken = breaks_relations(fit, applied) & ~notes.blocked[places]
        is_separated = bool(fit.likelihood.separated_rows)
        notes.add(places[broken], _SEPARATED if is_separated else _ALIASED, blocks=is_separated)


def note_capped(fit: Fit, linear: Floats, places: Ints, notes: RowNotes) -> None:
    if fit.likelihood.link_name and fit.limits:
        reason = f"the prediction was cut to {number(fit.limits.high)}, since it went far beyond training"
        notes.add(places[fit.likelihood.mean(linear) > fit.limits.high], reason, blocks=False)


def _outside(
    design: Design, covered: _Ranges, batch: Batch, rows: Ints | slice
) -> Iterator[tuple[str, Mask]]:
    """Rows beyond the training range; and those within it, since an update, but where a smooth is flat."""
    beyond: dict[str, Mask] = {}
    for column, (low, high) in sorted(covered.items()):
        if isinstance(rows, slice) and not isinstance(low, np.ndarray):
            least, greatest = batch.extremes(column)
            if low <= least <= greatest <= high:
                continue
        values = batch.numbers(column)[rows]
        if (outside := (values < low) | (values > high)).any():
            beyond[column] = outside
            yield f"{column} is outside the training range", outside
    for call in design.flat_ended:
        (first, last), argument = design.ends(call), call.argument
        if isinstance(argument, Name) and isinstance(rows, slice):
            least, greatest = batch.extremes(argument.name)
            if first <= least <= greatest <= last:
                continue
        x = Evaluator(design, batch).numbers(argument)[rows]
        flat = (x < first) | (x > last)
        for column in beyond.keys() & columns_in(call):
            flat &= ~beyond[column]
        yield f"{call.title} is flat here, beyond the rows that placed its knots", flat


def infinite_directions(fit: Fit) -> list[Floats]:
    """After separation, the changes of θ that move no row of the fit. A row that they move gets NaN."""
    is_known = fit.solution.relations and not (fit.levels and fit.moments is None)
    return list(fit.solution.null_space()) if is_known and fit.likelihood.separated_rows else []
