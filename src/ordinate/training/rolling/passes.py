"""The two passes of a rolling fit: one finds its columns, and one fits its windows."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ordinate.design.design import Design
from ordinate.design.layout import Layout, levels_in
from ordinate.design.rows.sample import Dropped, Sample
from ordinate.design.text_checks import check_levels
from ordinate.errors import DataError, FormulaError, LimitError, OptionError, warn
from ordinate.kernels.pair import Floats, Ints
from ordinate.kernels.rows import Key, Rows, response_key
from ordinate.kernels.windows import WindowFits
from ordinate.pool import in_order
from ordinate.tables.batch import Batch
from ordinate.tables.columns.column_type import EXACT_INTEGERS
from ordinate.tables.time.timeline import SERIES
from ordinate.text import counted, listed, quoted
from ordinate.training.context import Context
from ordinate.training.notes.fit_notes import lags_lost
from ordinate.training.request.name_checks import check_names
from ordinate.training.rolling.lengths import Span
from ordinate.training.rolling.row_order import ResultsByRow
from ordinate.training.rolling.windows import Cutter, TimedRows, Windows

MOST_COLUMNS = 200  # each row costs the cube of them


@dataclass(frozen=True, eq=False)
class Rolling:
    design: Design
    sample: Sample
    time: str
    window: float | Span | None
    half_life: float | Span | None

    def layout(self, context: Context) -> Layout:
        """Warns of the rows that are in no fit."""
        assert context.scanner is not None
        keys, count, dropped = set[Key](), 0, Dropped()
        for own, rows, lost in context.scanner.each(self._survey):
            keys, count, dropped = keys.union(own), count + rows, dropped + lost
        gaps = listed(f"{column} ({n:,})" for column, n in dropped.by_column.items())
        if not count:
            why = f" Values are missing in {gaps}." if gaps else ""
            raise DataError(
                f"{context.source} has no row to fit.{why} {lags_lost(self.design, dropped)}".strip()
            )
        layout = Layout(self.design, levels_in(self.design, keys))
        check_levels(layout.levels, context.inferred_categories & set(layout.levels), count, context.source)
        check_names(layout, {})
        if not layout.keys:
            raise FormulaError("The formula has no coefficient to fit. Give it a term or an intercept.")
        if len(layout.keys) > MOST_COLUMNS:
            raise LimitError(
                f"The formula gives {len(layout.keys):,} columns, and the limit of a rolling fit is "
                f"{MOST_COLUMNS}. Leave out a category, or name it as the series."
            )
        needed = sum(len(key) == 2 for key in layout.keys)  # a window may lack the levels of a category
        if isinstance(self.window, float) and self.window < needed:
            raise OptionError(
                f"A window of {counted(self.window, 'row')} cannot fix {needed} coefficients. Lengthen it."
            )
        notes = list(context.notes)
        if dropped.missing:
            notes.append(f"Left {counted(dropped.missing, 'row')} out of the windows, for gaps in {gaps}.")
            notes += filter(None, [lags_lost(self.design, dropped)])
        if notes:
            warn(" ".join(notes))
        return layout

    def _survey(self, batch: Batch) -> tuple[tuple[Key, ...], int, Dropped]:
        if (bad := np.abs(batch.numbers(self.time)) >= EXACT_INTEGERS).any():
            raise DataError(
                f"{batch.place(int(bad.argmax()))}: {quoted(self.time)} is too large to be told from the "
                "times near it. Give the times as dates, or count them from a later start."
            )
        rows = self.sample.rows(self.design, batch)
        return rows.encoded.rows.keys if rows else (), rows.batch.count, rows.dropped

    def results(self, layout: Layout, context: Context, *, spills: bool) -> ResultsByRow:
        """For each row: n, the estimates, their errors, σ and R²."""
        scanner, carries = context.scanner, self.window is None
        assert scanner is not None
        fits = WindowFits(
            np.array([len(key) > 2 for key in layout.keys]),
            self.design.has_intercept_column,
            self.design.weighting.are_repeats,
            self.half_life.size if isinstance(self.half_life, Span) else self.half_life,
            carries,
        )
        parts = scanner.each(partial(self._timed, layout))
        windows = Cutter(self.window, self.half_life).windows(part for part in parts if len(part))
        results = ResultsByRow(2 * len(layout.keys) + 3, scanner.table.batch_rows, spills=spills)
        has_estimate = False
        for rows, values in in_order(partial(_fitted, fits), windows, 1 if carries else scanner.threads):
            results.add(rows, values)
            has_estimate = has_estimate or not np.isnan(values[1:]).all()
        if not has_estimate:
            warn(
                "No window has estimates. Either no series has enough rows for one, or in every window a "
                "term is constant or a combination of the others."
            )
        return results

    def _timed(self, layout: Layout, batch: Batch) -> TimedRows:
        """The rows that have a place in time and pass the filter."""
        batch = self.sample.chosen(batch.take(~np.isnan(batch.numbers(SERIES))))[0]
        rows = Sample().rows(self.design, batch)
        is_used = slice(None) if rows.batch.count == batch.count else np.isin(batch.rows, rows.batch.rows)

        def spread(values: Floats) -> Floats:
            if isinstance(is_used, slice):
                return values
            every = np.zeros((*values.shape[:-1], batch.count))
            every[..., is_used] = values
            return every

        hi, lo = _halves(rows.encoded.rows, layout) if rows else (np.zeros((len(layout.keys) + 1, 0)), None)
        return TimedRows(
            batch.row_numbers - 1,
            batch.numbers(SERIES),
            batch.numbers(self.time),
            spread(rows.counts),
            spread(hi),
            None if lo is None else spread(lo),
            None if rows.weights is None else spread(rows.weights),
            np.array(self.window.limits(batch, self.time)) if isinstance(self.window, Span) else None,
            self.half_life.instants(batch, self.time) if isinstance(self.half_life, Span) else None,
        )


def _halves(rows: Rows, layout: Layout) -> tuple[Floats, Floats | None]:
    """The layout's columns and the response. A key that comes twice is a number held as a pair."""
    width, seen = len(layout.keys) + 1, set[Key]()
    places, is_low = layout.positions(rows.keys), np.zeros(len(rows.keys), bool)
    for j, key in enumerate(rows.keys):
        places[j], is_low[j] = width - 1 if key == response_key(0) else places[j], key in seen
        seen.add(key)
    hi = rows.arranged(np.where(is_low, -1, places), width).T
    return hi, rows.arranged(np.where(is_low, places, -1), width).T if is_low.any() else None


def _fitted(fits: WindowFits, windows: Windows) -> tuple[Ints, Floats]:
    values = np.empty((2 * len(fits.optional) + 3, len(windows.rows)))
    values[0] = windows.n
    fits.of(*windows.arguments, values[1:])
    values[1:, np.flatnonzero(~windows.is_full)] = np.nan
    return windows.rows, values
