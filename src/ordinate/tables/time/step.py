"""The step of a time column, which numbers its times so that neighbours differ by one."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import polars as pl

from ordinate.tables.time.times import DAY_MS

Unit = Literal["number", "twelfth", "packed month", "instant", "clock", "day", "business day", "month"]
"""A twelfth is a month written as 2020.083, and a packed month as 202002.

Instants and clocks count milliseconds, in UTC and locally.
"""

NUMERIC_UNITS: tuple[Unit, ...] = ("packed month", "number", "twelfth")  # the first that fits is taken
_MONTHLY_UNITS = ("month", "twelfth", "packed month")
MONTH_END = 31
_HOUR, _YEAR = DAY_MS // 24, 365.25
_TO_MONDAY = 3  # 1970 began on a Thursday
_SPANS = {
    "week": 7 * DAY_MS,
    "day": DAY_MS,
    "hour": _HOUR,
    "minute": 60_000,
    "second": 1000,
    "millisecond": 1,
}


@dataclass(frozen=True)
class Step:
    """Period p holds the ticks from `origin + p * size` on, so series need not fall on the same days."""

    unit: Unit
    size: int
    origin: int = 0
    phase: int = 0  # of the first time: the day of the month under months, or else the time of day
    zone: str | None = None

    @classmethod
    def of(cls, times: pl.Series, series: pl.Series | None = None) -> "Step | None":
        """The longest step that fits every gap within a series. None if there is no such step."""
        frame = pl.DataFrame({"time": times}).with_columns(series=0 if series is None else series)
        frame = frame.drop_nulls().unique().sort("series", "time")
        return Gaps.of(frame["time"], frame["series"]).step()

    def period(self, time: pl.Expr) -> pl.Expr:
        return (_ticks(self.unit, time) - self.origin) // self.size

    def time(self, period: pl.Expr) -> pl.Expr:
        """The inverse of `period`: whole numbers, or datetimes that fall as the first time did."""
        ticks = period.cast(pl.Int64) * self.size + self.origin
        if self.unit == "packed month":
            return ticks // 12 * 100 + ticks % 12 + 1
        if self.unit in NUMERIC_UNITS:
            return ticks if self.unit == "number" else ticks / 12
        if self.unit == "instant":
            instants = ticks.cast(pl.Datetime("ms", self.zone and "UTC"))
            return instants.dt.convert_time_zone(self.zone) if self.zone else instants
        if self.unit == "month":
            first = pl.date(ticks // 12, ticks % 12 + 1, 1)
            day = first.dt.month_end().dt.day().clip(upper_bound=self.phase)
            ticks = (first.cast(pl.Int64) + day - 1) * DAY_MS
        elif self.unit != "clock":
            ticks = (ticks if self.unit == "day" else _calendar_days(ticks)) * DAY_MS + self.phase
        return self._zoned(ticks)

    def after(self, time: pl.Expr, steps: int | pl.Expr) -> pl.Expr:
        """Some steps later, on the same weekday or day of the month. Dates come back as datetimes."""
        ticks = (pl.lit(steps) if isinstance(steps, int) else steps).cast(pl.Int64) * self.size
        if self.unit in ("instant", "packed month", "twelfth"):
            later = replace(self, size=1, origin=0).time(_ticks(self.unit, time) + ticks)
            return later if self.unit == "instant" else later.cast(pl.Float64)
        if self.unit == "number":
            return time + ticks
        clock = _ticks("clock", time)
        if self.unit == "month":
            later = clock.cast(pl.Datetime("ms")).dt.offset_by(pl.format("{}mo", ticks))
            end = later.dt.month_end()
            was_cut_short = (time.dt.day() == time.dt.month_end().dt.day()) & (time.dt.day() < self.phase)
            spare = (end.dt.day().cast(pl.Int64) - self.phase).clip(lower_bound=0) * DAY_MS
            clock = pl.when(was_cut_short).then(end.cast(pl.Int64) - spare).otherwise(later.cast(pl.Int64))
        elif self.unit == "business day":
            clock = _calendar_days(_ticks(self.unit, time) + ticks) * DAY_MS + clock % DAY_MS
        else:
            clock = clock + (ticks * DAY_MS if self.unit == "day" else ticks)
        return self._zoned(clock)

    def _zoned(self, clock: pl.Expr) -> pl.Expr:
        """A time that daylight saving skips becomes the one an hour later."""
        if not self.zone:
            return clock.cast(pl.Datetime("ms"))
        local = (each.cast(pl.Datetime("ms")).dt for each in (clock, clock + _HOUR))
        zoned = (t.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null") for t in local)
        return pl.coalesce(zoned)

    @property
    def seasons(self) -> tuple[int, ...]:
        """The steps in each cycle of the calendar that such data may follow, shortest first."""
        cycles: tuple[float, ...] = ()
        if self.unit in _MONTHLY_UNITS:
            cycles = (12,)
        elif self.unit == "business day":
            cycles = (5, 261)
        elif self.unit == "day":
            cycles = (7, round(_YEAR / self.size) * self.size)
        elif self.unit != "number":
            cycles = (60_000, _HOUR, DAY_MS, 7 * DAY_MS)
        return tuple(int(n) // self.size for n in cycles if n % self.size == 0 and n > self.size)[:3]

    def __str__(self) -> str:
        size, name = self.size, str(self.unit)
        if self.unit == "number":
            return str(size)
        if self.unit in _MONTHLY_UNITS:
            spans = {"year": 12, "quarter": 3, "month": 1}
            size, name = next((size // n, name) for name, n in spans.items() if size % n == 0)
        elif self.unit != "business day":
            size *= DAY_MS if self.unit == "day" else 1
            size, name = next((size // n, name) for name, n in _SPANS.items() if size % n == 0)
        return f"{size} {name}{'s' * (size != 1)}"


def _ticks(unit: Unit, time: pl.Expr) -> pl.Expr:
    if unit == "packed month":
        return time.cast(pl.Int64) // 100 * 12 + time.cast(pl.Int64) % 100 - 1
    if unit in NUMERIC_UNITS:
        return (time if unit == "number" else (time * 12.0).round()).cast(pl.Int64)
    if unit == "instant":
        return time.dt.epoch("ms")
    if unit == "month":
        return time.dt.year().cast(pl.Int64) * 12 + time.dt.month() - 1
    if unit == "clock":
        return time.map_batches(_on_the_clock, pl.Int64, is_elementwise=True)
    days = time.dt.date().cast(pl.Int64)
    if unit == "business day":  # a weekend counts as its Friday
        return (days + _TO_MONDAY) // 7 * 5 + ((days + _TO_MONDAY) % 7).clip(upper_bound=4)
    return days


def _on_the_clock(times: pl.Series) -> pl.Series:
    return (times if times.dtype == pl.Date else times.dt.replace_time_zone(None)).dt.epoch("ms")


def _calendar_days(business_days: pl.Expr) -> pl.Expr:
    return business_days // 5 * 7 + business_days % 5 - _TO_MONDAY


@dataclass(frozen=True)
class Gaps:
    """What the gaps between neighbouring times have in common. Those of runs of sorted rows add."""

    divisors: dict[Unit, int]  # the greatest common one, in each unit that tells all the neighbours apart
    shortest: float  # in milliseconds
    days: tuple[int, int] = (MONTH_END, 1)  # the least and the greatest day of the month, but for its end
    crosses_weekend: bool = False
    first: pl.Series | None = None  # one time

    @classmethod
    def of(cls, times: pl.Series, series: pl.Series) -> Self:
        """The rows are sorted by series and time, and none is missing."""
        follows = ((series == series.shift()) & (times != times.shift())).fill_null(False).to_numpy()[1:]
        frame, time, first = times.to_frame("time"), pl.col("time"), times.head(1) if len(times) else None

        def ticks(unit: Unit) -> np.ndarray:
            return frame.select(_ticks(unit, time)).to_series().to_numpy()

        units: list[Unit] = ["instant", "clock", "day", "month"]
        if not times.dtype.is_temporal():
            values = times.cast(pl.Float64).to_numpy()
            if not (np.abs(values) < 2.0**53).all():
                return cls({}, math.inf)
            units = ["number"] if (values % 1 == 0).all() else []
            if units and ((values > 180_000) & (values < 220_000) & ((values - 1) % 100 < 12)).all():
                units.append("packed month")
            units += ["twelfth"] if (np.abs((values % 1 * 12 + 0.5) % 1 - 0.5) < 0.05).all() else []
        elif (times.dt.weekday() <= 5).all():
            units.append("business day")
        gaps = {unit: np.diff(ticks(unit))[follows] for unit in units}
        divisors = {unit: int(np.gcd.reduce(own)) for unit, own in gaps.items() if (own > 0).all()}
        if not times.dtype.is_temporal():
            return cls(divisors, math.inf, first=first)
        inner = frame.select(time.dt.day().filter(time.dt.day() < time.dt.month_end().dt.day()))["time"]
        days = int(inner.to_numpy().min(initial=MONTH_END)), int(inner.to_numpy().max(initial=1))
        crosses = "business day" in gaps and bool((gaps["business day"] < gaps["day"]).any())
        return cls(divisors, float(gaps["instant"].astype(float).min(initial=math.inf)), days, crosses, first)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            {u: math.gcd(own, other.divisors[u]) for u, own in self.divisors.items() if u in other.divisors},
            min(self.shortest, other.shortest),
            (min(self.days[0], other.days[0]), max(self.days[1], other.days[1])),
            self.crosses_weekend or other.crosses_weekend,
            other.first if self.first is None else self.first,
        )

    def step(self) -> Step | None:
        unit = self._unit()
        if self.first is None or unit is None or not (size := self.divisors[unit]):
            return None
        frame, time = self.first.to_frame("time"), pl.col("time")
        origin, phase = frame.select(_ticks(unit, time)).item() % size, 0
        if unit == "month":
            phase = self.days[0] if self.days[0] >= self.days[1] else self.first.dt.day().item()
        elif unit in ("day", "business day"):
            phase = frame.select(_ticks("clock", time)).item() % DAY_MS
        return Step(unit, size, origin, phase, getattr(self.first.dtype, "time_zone", None))

    def _unit(self) -> Unit | None:
        sizes = self.divisors
        if "instant" not in sizes:
            return next((unit for unit in NUMERIC_UNITS if unit in sizes), None)
        exact = max(sizes["instant"], sizes.get("clock", 0))
        is_exact = exact >= self.shortest  # some neighbours are just one such step apart
        goes_by_month = self.days[0] >= self.days[1] or not (is_exact or sizes.get("day", 1) % 7 == 0)
        if "month" in sizes and self.shortest >= 25 * DAY_MS and goes_by_month:
            return "month"
        if "day" in sizes and (exact % DAY_MS == 0 or (self.shortest >= DAY_MS / 2 and not is_exact)):
            is_business = "business day" in sizes and sizes["day"] == 1 and self.crosses_weekend
            return "business day" if is_business else "day"
        return "instant" if exact == sizes["instant"] else "clock"
