"""The year, month, weekday, hour and day of the year of dates, by the clocks of their zone.

Times are days since 1970 in UTC. Their own offsets, or else the column's zone, say how they are written.
"""

import math
from collections.abc import Collection
from datetime import MAXYEAR, MINYEAR, UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache, partial
from zoneinfo import ZoneInfo

import numpy as np

from ordinate.design.functions.kinds import Discrete, Scope, State, Transform
from ordinate.formula.nodes import columns_in
from ordinate.kernels.pair import Floats, Ints
from ordinate.kernels.rows import Codes
from ordinate.tables.batch import whole_levels
from ordinate.tables.columns.clocks import SEVERAL_ZONES, plain_zone

CALENDAR = {"year": 0, "month": 12, "weekday": 7, "hour": 24, "dayofyear": 366}  # each one's period, if any
HOUR, DAY = 3600, 86_400  # seconds
_ERA = 146_097  # the days of 400 years, after which the calendar repeats
_FARTHEST = 1e10  # days; the seconds of a farther date would not be exact
_SPAN = 1 << 25  # seconds, about a year: a zone's changes are looked up one span at a time
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST, _LAST = -719_161 * DAY, 2_932_895 * DAY  # within the years that `datetime` knows


class DatePart(Transform, Discrete):
    takes_name = is_calendar = True
    reads = "any"

    @property
    def column(self) -> str:
        return columns_in(self)[0]

    @property
    def label(self) -> str:
        return f"{self.function}({self.column})"

    @property
    def period(self) -> int:
        return CALENDAR[self.function]

    @property
    def shows_holidays(self) -> bool:
        return self.function == "dayofyear"

    def value(self, scope: Scope) -> Floats:
        zone = scope.zone(self)
        term = partial(part_of, self.function, scope.numbers(self.argument), zone)
        return term(scope.offsets(self.column, term))

    def levels(self, scope: Scope) -> Codes[str]:
        return Codes(*whole_levels(self.value(scope)))

    def ordered(self, labels: Collection[str], state: State) -> tuple[str, ...]:
        return tuple(sorted(labels, key=float))


def part_of(function: str, days: Floats, zone: str | None, offsets: Floats | None = None) -> Floats:
    """One calendar function of days since 1970 in UTC. A missing date gives NaN."""
    known = np.abs(days) < _FARTHEST
    seconds = _whole_seconds(np.where(known, days, 0.0))
    if offsets is not None:
        seconds += offsets.astype(np.int64)
    elif zone and len(seconds):
        seconds += _offsets(seconds, zone)
    day = seconds // DAY
    if function == "hour":
        values = (seconds - day * DAY) // 3600
    elif function == "weekday":
        values = (day + 3) % 7 + 1  # 1970 began on a Thursday
    else:
        eras = day // _ERA
        values = _era_table(function).take(day - eras * _ERA)
        if function == "year":
            values = values + 400 * eras
    return np.where(known, values, np.nan)


def packed(days: Floats) -> Floats:
    """Dates as numbers such as 20220131."""
    year, month = part_of("year", days, None), part_of("month", days, None)
    dates = np.floor(np.nan_to_num(days)).astype(np.int64).astype("datetime64[D]")
    day = (dates - dates.astype("datetime64[M]")).astype(np.int64) + 1
    return np.asarray(10_000 * year + 100 * month + day)


def offsets_in(zone: str | None, days: Floats) -> Ints:
    """The zone's offset at each date, in seconds."""
    return _offsets(_whole_seconds(np.where(np.abs(days) < _FARTHEST, days, 0.0)), zone or "UTC")


def whole_years(low: float, high: float, zone: str | None) -> tuple[float, float]:
    """A range of dates, widened to the first and the last moment of its years."""
    first, last = part_of("year", np.array([low, high]), zone).tolist()
    if not MINYEAR < first <= last < MAXYEAR:
        return low, high
    start, end = (datetime(int(year), 1, 1, tzinfo=zone_named(zone)) for year in (first, last + 1))
    return start.timestamp() / DAY, math.nextafter(end.timestamp() / DAY, -math.inf)


def _whole_seconds(days: Floats) -> Ints:
    """The last whole second that is not after each date.

    13:00 is held as the double nearest to s / 86,400, which may be just short of it. So the nearest
    second is turned into days in the same way, and the two doubles are compared.
    """
    nearest = np.rint(days * DAY)
    return np.asarray(nearest - (nearest / DAY > days), dtype=np.int64)


@cache
def _era_table(function: str) -> Ints:
    """The year, month or day of the year of each day in the 400 years from 1970."""
    days = np.arange(_ERA).astype("datetime64[D]")
    if function == "month":
        return days.astype("datetime64[M]").astype(np.int64) % 12 + 1
    years = days.astype("datetime64[Y]")
    return years.astype(np.int64) + 1970 if function == "year" else (days - years).astype(np.int64) + 1


def zone_named(name: str | None) -> tzinfo:
    """From an IANA name, or a fixed offset such as +02:00."""
    if name is None or name in ("UTC", SEVERAL_ZONES):
        return UTC
    offset = plain_zone(name).removeprefix("UTC")
    if offset.startswith(("+", "-")):
        return datetime.fromisoformat(f"2000-01-01T00:00{offset}").tzinfo or UTC
    return ZoneInfo(name)


def local_label(label: str, zone: str | None, offset: float | None = None) -> str:
    """A level that is labelled in UTC, by its own offset or else by the zone's clocks.

    An hour that those repeat gets its offset.
    """
    try:
        moment = datetime.fromisoformat(label).replace(tzinfo=UTC).astimezone(zone_named(zone))
        if offset is not None and moment.utcoffset() != timedelta(seconds=offset):
            moment = moment.astimezone(timezone(timedelta(seconds=offset)))
    except (ValueError, OverflowError):  # missing, or beyond the calendar
        return label
    if moment.fold:
        return moment.isoformat(" ")
    return moment.replace(tzinfo=None).isoformat(" ").removesuffix(" 00:00:00")


def _offsets(seconds: Ints, zone: str) -> Ints:
    seconds = np.clip(seconds, _FIRST, _LAST)
    spans = seconds // _SPAN
    first = int(spans.min())
    used = np.flatnonzero(np.bincount(spans - first)) + first
    starts, offsets = np.array([change for span in used.tolist() for change in _changes(zone, span)]).T
    return np.asarray(offsets.take(np.searchsorted(starts, seconds, side="right") - 1))


def offsets_between(zone: str, start: int, end: int) -> list[tuple[int, int]]:
    """Each second from which the zone has a new offset, with that offset. The first holds at `start`."""
    found = [(start, _offset_at(zone, start))]
    if isinstance(zone_named(zone), timezone):  # a fixed offset
        return found
    for span in range(start // _SPAN, end // _SPAN + 1):
        for second, offset in _changes(zone, span):
            if start < second < end and offset != found[-1][1]:
                found.append((second, offset))
    return found


def _offset_at(zone: str, second: int) -> int:
    moment = _EPOCH + timedelta(seconds=min(max(second, _FIRST), _LAST))
    return int((moment.astimezone(zone_named(zone)).utcoffset() or timedelta()).total_seconds())


@lru_cache(maxsize=4096)
def _changes(zone: str, span: int) -> tuple[tuple[int, int], ...]:
    """The offset at a span's start, then each change, by bisection. No zone has changed twice in a day."""
    start, end = span * _SPAN, (span + 1) * _SPAN - 1
    found = [(start, _offset_at(zone, start))]
    for before in range(start, end, DAY):
        after = min(before + DAY, end)
        if (offset := _offset_at(zone, after)) != found[-1][1]:
            while after - before > 1:
                middle = (before + after) // 2
                before, after = (before, middle) if _offset_at(zone, middle) == offset else (middle, after)
            found.append((after, offset))
    return tuple(found)
