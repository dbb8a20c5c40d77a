"""The length of a window or a half-life: a number of rows, or a span of time."""

import math
import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from ordinate.errors import OptionError
from ordinate.kernels.pair import Floats
from ordinate.tables.batch import Batch
from ordinate.tables.time.times import DAY_MS, times_of
from ordinate.text import as_typed, quoted

_CLOCK_UNITS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000}
_DAY_UNITS = {"d": DAY_MS, "w": 7 * DAY_MS}
_MONTH_UNITS = {"mo": 1, "q": 3, "y": 12}
_MEAN_MONTH = 365.2425 / 12 * DAY_MS
_MOST_MONTHS = 120_000
_OWN_UNIT = "i"
_UNITS = [*_CLOCK_UNITS, *_DAY_UNITS, *_MONTH_UNITS, _OWN_UNIT]


@dataclass(frozen=True)
class Span:
    """As Polars writes one. Days and longer go by the local calendar, and `i` is a numeric column's unit."""

    count: float
    unit: str
    option: str

    def check(self, column: str, is_date: bool) -> None:
        if is_date and self.unit == _OWN_UNIT:
            raise OptionError(
                f"{quoted(column)} holds dates, so give {self.option} in a unit such as d or mo."
            )
        if not is_date and self.unit != _OWN_UNIT:
            raise OptionError(
                f"{self.option} is a span of dates, but {quoted(column)} holds numbers. Give a number "
                f"of rows, or a span in the column's own units, such as 10{_OWN_UNIT}."
            )

    @property
    def size(self) -> float:
        """In the units of `instants`."""
        months = {unit: count * _MEAN_MONTH for unit, count in _MONTH_UNITS.items()}
        return self.count * {**_CLOCK_UNITS, **_DAY_UNITS, **months, _OWN_UNIT: 1}[self.unit]

    def instants(self, batch: Batch, column: str) -> Floats:
        """The column's own numbers, or for dates milliseconds."""
        return batch.numbers(column) if self.unit == _OWN_UNIT else np.rint(batch.numbers(column) * DAY_MS)

    def limits(self, batch: Batch, column: str) -> tuple[Floats, Floats]:
        """Each row's time, and the latest time that is too early for its window."""
        if self.unit not in (*_DAY_UNITS, *_MONTH_UNITS):
            times = self.instants(batch, column)
            is_whole = self.count.is_integer() and (times == np.rint(times)).all()
            # 0.3 − 0.2 falls short of 0.1, which would let that row in.
            return times, times - self.size + (0 if is_whole else 2 * np.spacing(np.abs(times) + self.size))
        local = times_of(batch, column).dt.replace_time_zone(None)
        times = local.cast(pl.Int64).cast(pl.Float64).to_numpy()
        if self.unit in _DAY_UNITS:
            return times, times - self.size
        months = min(int(self.count * _MONTH_UNITS[self.unit]), _MOST_MONTHS)
        return times, local.dt.offset_by(f"-{months}mo").cast(pl.Int64).cast(pl.Float64).to_numpy()


def length_of(name: str, given: float | str | None, *, is_whole: bool) -> float | Span | None:
    """From the keyword `name`. With `is_whole`, rows and months cannot be split."""
    if given is None:
        return None
    option, text = as_typed("--" + name.replace("_", "-"), name), str(given).strip()
    found = re.fullmatch(rf"([\d.]+(?:e[+-]?\d+)?) *({'|'.join(_UNITS)})?", text)
    try:
        count, unit = (float(found[1]), found[2]) if found else (0.0, None)
    except ValueError:
        count, unit = 0.0, None
    is_split = is_whole and not (count * _MONTH_UNITS.get(unit or "", 1)).is_integer()
    if not 0 < count < math.inf or (is_split and unit in (None, *_MONTH_UNITS)):
        raise OptionError(
            f"{option} is {quoted(text)}. Give a {'whole ' * is_whole}number of rows above zero, or a span "
            "such as 90d. The units are ms, s, m (minutes), h, d, w, mo, q, y, and i for a column of numbers."
        )
    return Span(count, unit, option) if unit else count
