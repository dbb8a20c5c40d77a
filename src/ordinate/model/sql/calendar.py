"""The calendar functions in SQL. They are arithmetic, so a session's own time zone plays no part."""

from collections.abc import Callable

from sqlglot import exp

from ordinate.design.functions.calendar import DAY, HOUR, offsets_between
from ordinate.model.sql.functions import truth
from ordinate.model.sql.stages import Sql, Stages, cast, text
from ordinate.tables.columns.clocks import Season, plain_zone

_YEAR_1800, _YEAR_2100 = -62_091 * DAY, 47_482 * DAY  # no zone changed its clocks before the first
_MARCH_OF_YEAR_0 = -719_468  # in days since 1970


def _whole_seconds(s: Stages, days: Sql) -> Sql:
    nearest = s.let(s.call("FLOOR", s.apply(s.apply(days, "*", DAY), "+", 0.5)))
    return s.let(s.apply(nearest, "-", truth(s, s.apply(s.apply(nearest, "/", DAY), ">", days))))


def offset_in(s: Stages, zone: str, days: Sql) -> Sql:
    seconds = _whole_seconds(s, days)
    return s.apply(_local(s, seconds, zone), "-", seconds)


def offset_by_season(
    s: Stages, season: Season, days: Sql, usual: Sql, term: Callable[[Sql], Sql] | None
) -> Sql:
    """The offset of a time in UTC, or NULL where an hour's doubt about it would change `term`."""
    branches = [(s.apply(offset_in(s, season.zone, days), "==", usual), usual)]
    if season.midnights:
        _, second = _divided(s, s.let(s.apply(_whole_seconds(s, days), "+", usual)), DAY)
        for late in (-HOUR, 0, HOUR):
            branches.append((s.apply(second, "==", late % DAY), s.apply(usual, "-", late)))
    if term:
        before, after = (s.let(term(s.let(s.apply(usual, sign, HOUR)))) for sign in "-+")
        branches.append((s.apply(before, "!=", after), exp.Null()))
    return s.let(s.case(branches, usual))


def part_of(s: Stages, function: str, days: Sql, zone: str | None, offset: Sql = None) -> Sql:
    """The twin of `design.functions.calendar.part_of`."""
    seconds = _whole_seconds(s, days)
    if offset is not None:
        seconds = s.let(s.apply(seconds, "+", offset))
    elif zone:
        seconds = s.let(_local(s, seconds, zone))
    day, second = _divided(s, seconds, DAY)
    if function == "hour":
        return _floor(s, second, 3600)
    if function == "weekday":
        return s.apply(_divided(s, s.apply(day, "+", 3), 7)[1], "+", 1)
    return _civil(s, function, day)


def _floor(s: Stages, value: Sql, divisor: float) -> Sql:
    return s.call("FLOOR", s.apply(value, "/", divisor))


def _divided(s: Stages, value: Sql, divisor: float) -> tuple[Sql, Sql]:
    """The whole quotient and the remainder."""
    x = s.let(value)
    quotient = s.let(_floor(s, x, divisor))
    return quotient, s.let(s.apply(x, "-", s.apply(quotient, "*", divisor)))


def _civil(s: Stages, function: str, day: Sql) -> Sql:
    """Years are counted from March, so that a leap day is the last of its year.

    Then a century is 146,097 quarters of a day, a year is 1,461, and five months are 153 days.
    """

    def quarters(days: Sql) -> Sql:
        return s.apply(s.apply(days, "*", 4), "+", 3)

    century, rest = _divided(s, quarters(s.apply(day, "-", _MARCH_OF_YEAR_0)), 146_097)
    year, rest = _divided(s, quarters(_floor(s, rest, 4)), 1_461)
    since_march = s.let(_floor(s, rest, 4))
    is_next_year = s.apply(since_march, ">=", 306)  # January or February
    if function == "year":
        return s.joined("+", [s.apply(century, "*", 100), year, truth(s, is_next_year)])
    if function == "month":
        months = _floor(s, s.apply(s.apply(since_march, "*", 5), "+", 2), 153)
        return s.apply(months, "+", s.case([(is_next_year, -9)], 3))
    # Every fourth year is a leap year, but a century's first only in every fourth century.
    count = s.case([(s.apply(year, "==", 0), century)], year)
    is_leap = s.apply(_divided(s, count, 4)[1], "==", 0)
    return s.apply(since_march, "+", s.case([(is_next_year, -305), (is_leap, 61)], 60))


def _local(s: Stages, seconds: Sql, zone: str) -> Sql:
    """Seconds since 1970 by the zone's clocks.

    SQLite knows no zones, and PostgreSQL takes a name such as CET for a fixed offset. There the offsets
    are listed, and a zone that still changes its clocks in 2099 gives NULL from 2100 on.
    """
    zone = plain_zone(zone)
    if zone == "UTC":
        return seconds
    if "/" in zone and s.dialect != "sqlite":
        clock = s.call("TIMEZONE", text(zone), s.call("TO_TIMESTAMP", seconds))
        return cast(s.call("DATE_PART", text("epoch"), clock), "double")
    (_, earliest), *changes = offsets_between(zone, _YEAR_1800, _YEAR_2100)
    if not changes:
        return s.apply(seconds, "+", earliest)
    branches: list[tuple[int, Sql]] = list(reversed(changes))
    if changes[-1][0] > _YEAR_2100 - 366 * DAY:
        branches.insert(0, (_YEAR_2100, exp.Null()))
    offset = s.case(((s.apply(seconds, ">=", start), offset) for start, offset in branches), earliest)
    return s.apply(seconds, "+", offset)
