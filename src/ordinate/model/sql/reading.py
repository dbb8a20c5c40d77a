"""A table's columns in SQL, each read as the model's own reader would: as text, a number or a time."""

import math
from collections.abc import Callable

from sqlglot import exp

from ordinate.design.design import Design
from ordinate.design.functions.calendar import DAY
from ordinate.model.sql.calendar import offset_by_season, offset_in
from ordinate.model.sql.cell_text import clock_and_offset
from ordinate.model.sql.functions import trimmed, truth
from ordinate.model.sql.stages import Sql, Stages, cast, is_null, source, text, try_cast
from ordinate.tables.columns.clocks import SEVERAL_ZONES, Season
from ordinate.tables.columns.column_type import NO_PACKED_DATE
from ordinate.tables.columns.spellings import MICROSECONDS_A_DAY

_TRUTHS = {"true": 1, "false": 0, "1": 1, "0": 0, "1.0": 1, "0.0": 0}
_FLOATS = ("DOUBLE", "FLOAT", "real", "double precision")  # as the three databases name them
TEXTS = ("VARCHAR", "text", "character varying", "character")
_DURATIONS = ("INTERVAL", "interval")
_TIMES = ("TIME", "TIME_NS", "TIME WITH TIME ZONE", "time without time zone", "time with time zone")
_INSTANTS = ("TIMESTAMP WITH TIME ZONE", "timestamp with time zone")  # which keep no offset
_JULIAN_1970 = 2440587.5


class ColumnReader:
    """What is missing is NULL."""

    def __init__(self, stages: Stages, design: Design) -> None:
        self.s, self.design = stages, design
        self._cells: dict[str, Sql] = {}

    def cell(self, column: str) -> Sql:
        """Trimmed text or a double, before any imputation."""
        if column not in self._cells:
            self._cells[column] = self.s.let(self._read(column))
        return self._cells[column].copy()

    def _has_type(self, column: str, names: tuple[str, ...]) -> Sql:
        found = self.s.call("PG_TYPEOF" if self.s.dialect == "postgres" else "TYPEOF", source(column))
        return exp.In(this=cast(found, "text"), expressions=list(map(text, names)))

    def _as_text(self, column: str) -> Sql:
        """A whole float is a code such as 1, not 1.0, and NaN is missing."""
        s, spelled = self.s, cast(source(column), "text")
        code = s.call("REPLACE", s.apply(spelled, "||", text(" ")), text(".0 "), text(""))
        code = s.call("NULLIF", s.call("LOWER", code), text("nan "))
        return s.case([(self._has_type(column, _FLOATS), code)], spelled)

    def _number(self, column: str) -> Sql:
        """A duration or a time of day is its days.

        Every branch must be valid for every type, so they go by way of text.
        """
        s, raw = self.s, source(column)
        spelled, is_text = cast(raw, "text"), self._has_type(column, TEXTS)
        branches = []
        for names, kind in ((_DURATIONS, "interval"), (_TIMES, "time")):
            seconds = cast(s.call("DATE_PART", text("epoch"), cast(spelled, kind)), "double")
            ticks = s.call("ROUND", s.apply(seconds, "*", 1e6))  # so that the days are rounded only once
            branches.append((self._has_type(column, names), s.apply(ticks, "/", MICROSECONDS_A_DAY)))
        if s.dialect == "duckdb":
            number, of_text = (try_cast(each, "double") for each in (raw, trimmed(s, spelled)))
            return s.case([*branches, (is_text, of_text)], number)
        # PostgreSQL hands a `real` to its clients as the shortest decimal, 0.1 rather than 0.10000000149.
        if column in self.design.float32_columns:
            branches.append((self._has_type(column, ("real",)), cast(cast(spelled, "float"), "double")))
        digits = s.case([(is_text, s.call("NULLIF", trimmed(s, spelled), text("")))], spelled)
        return s.case(branches, cast(digits, "double"))

    def _unpacked(self, column: str) -> Sql:
        """20220131, as a number or as text, becomes a date. So does the text of a column of real dates."""
        s = self.s
        cell = self._trimmed(column)
        for blank in NO_PACKED_DATE:
            cell = s.call("NULLIF", cell, text(blank))
        cell = s.let(cell)

        def part(start: int, length: int) -> Sql:
            return s.call("SUBSTR", cell, exp.Literal.number(start), exp.Literal.number(length))

        dashed = s.joined("||", [part(1, 4), text("-"), part(5, 2), text("-"), part(7, 2)])
        iso = s.let(s.case([(s.apply(s.call("LENGTH", cell), "==", 8), dashed)], cell))
        if s.dialect != "sqlite":
            return (try_cast if s.dialect == "duckdb" else cast)(iso, "timestamp")
        # SQLite would take a bare number for a Julian day, and the 31st of February for a day in March.
        day = s.call("DATE", s.call("JULIANDAY", iso))
        return s.case([(s.apply(s.call("INSTR", iso, day), "==", 1), iso)])

    def _trimmed(self, column: str) -> Sql:
        return self.s.let(self.s.call("NULLIF", trimmed(self.s, self._as_text(column)), text("")))

    def _instant(self, column: str) -> Sql:
        """The days of a time that may be text with an offset. Every type is read by way of its text."""
        s = self.s
        clock, offset = clock_and_offset(s, self._trimmed(column))
        if s.dialect == "sqlite":
            days = s.apply(s.call("JULIANDAY", clock), "-", _JULIAN_1970)
            ticks = s.call("ROUND", s.apply(days, "*", 864e5))
            return s.apply(s.apply(ticks, "-", s.apply(offset, "*", 1000)), "/", 864e5)
        seconds = cast(s.call("DATE_PART", text("epoch"), cast(clock, "timestamp")), "double")
        return s.apply(s.apply(seconds, "-", offset), "/", DAY)

    def offset(self, column: str, term: Callable[[Sql], Sql] | None = None) -> Sql:
        """The twin of `Evaluator.offsets`, with NULL for what that refuses."""
        if column not in self.design.own_clocks:
            return None
        s, zone = self.s, self.design.zones.get(column, "UTC")
        is_several = zone == SEVERAL_ZONES
        usual = 0 if zone == "UTC" or is_several else s.let(offset_in(s, zone, self._filled(column)))
        guess = exp.Null() if is_several else usual
        if season := Season.named(zone):
            guess = offset_by_season(s, season, self._filled(column), usual, term)
        cell = self._trimmed(column)
        clock, written = clock_and_offset(s, cell)
        is_instant = s.let(truth(s, self._has_type(column, _INSTANTS)))
        lost = [(is_null(self.cell(column)), usual), (s.apply(is_instant, "==", 1), guess)]
        if self.design.reading(column).utc_is_lost:
            is_marked = s.apply(s.call("RTRIM", clock, text("ZUTC")), "!=", cell)
            lost.append((s.apply(s.apply(written, "==", 0), "&", is_marked), guess))
        return s.let(s.case(lost, written))

    def _when_clock_shows(self, column: str, seconds: float) -> Sql:
        s = self.s

        def days(offset: Sql) -> Sql:
            return s.apply(s.apply(seconds, "-", offset), "/", DAY)

        def side(offset: Sql) -> Sql:
            gap = s.let(s.apply(self._filled(column), "-", days(offset)))
            return s.case([(s.apply(gap, ">", 0), 1), (s.apply(gap, "<", 0), -1)], 0)

        return days(self.offset(column, side))

    def _by_clock(self, column: str) -> Sql:
        """The days that a time's own clock shows. Whole microseconds keep equal times equal."""
        s = self.s
        ticks = s.call("ROUND", s.apply(self._filled(column), "*", MICROSECONDS_A_DAY))
        return s.let(
            s.apply(s.apply(ticks, "+", s.apply(self.offset(column), "*", 1e6)), "/", MICROSECONDS_A_DAY)
        )

    def _read(self, column: str) -> Sql:
        s, raw, kind = self.s, source(column), self.design.kinds[column]
        if kind == "text" and column not in self.design.paddings:
            return self._trimmed(column)
        if column in self.design.own_clocks and column in self.design.zones:
            return self._instant(column)
        if kind == "boolean":  # the only reading that suits booleans, integers and text alike
            words = s.call("LOWER", trimmed(s, cast(raw, "text")))
            return s.case(((text(word), value) for word, value in _TRUTHS.items()), of=words)
        if column in self.design.packed_dates:
            raw = self._unpacked(column)
        elif s.dialect == "sqlite":  # any of its columns may hold text
            raw = s.let(s.case([(self._has_type(column, ("text",)), trimmed(s, raw))], raw))
        if kind == "date" and s.dialect == "sqlite":  # it counts whole milliseconds
            days = s.apply(s.call("JULIANDAY", raw), "-", _JULIAN_1970)
            return s.apply(s.call("ROUND", s.apply(days, "*", 86_400_000)), "/", 86_400_000)
        if kind == "date":
            return s.apply(cast(s.call("DATE_PART", text("epoch"), raw), "double"), "/", 86_400)
        if s.dialect == "sqlite":  # it casts text that is no number, even empty text, to zero
            number = cast(raw, "double")
            whole = s.apply(s.call("TYPEOF", raw), "==", text("integer"))
            return s.case([(s.apply(s.apply(number, "==", raw), "|", whole), number)])
        return s.call("NULLIF", self._number(column), math.nan)

    def _filled(self, column: str) -> Sql:
        fill = (self.design.fills or {}).get(column)
        return self.cell(column) if fill is None else self.s.call("COALESCE", self.cell(column), fill)
