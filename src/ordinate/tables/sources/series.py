"""Turns a column of pandas, Arrow, NumPy or Python into a Polars series that keeps its type."""

import json
import re
import sys
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from ordinate.tables.sources import tensors
from ordinate.tables.sources.marks import marked, unmarked
from ordinate.text import listed, quoted

_DECIMAL_DIGITS = 38  # the most that Polars holds


def library_of(data: Any) -> str:
    return str(type(data).__module__).lstrip("_").partition(".")[0]


def frame_of(columns: list[pl.Series]) -> pl.DataFrame:
    """One or more named columns of one length, without the cost of the general constructor."""
    return columns[0].to_frame().hstack(columns[1:], in_place=True)


def without_missing_codes(values: pl.Series, na: Sequence[str]) -> pl.Series:
    """Among numbers, -999 stands for -999.0 too."""
    codes = pl.Series(na, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls().to_list()
    return values.set(values.is_in(codes).fill_null(False), None) if codes else values


def series_of(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return _from_objects(values.to_list()) if values.dtype == pl.Object else from_extension(values)
    if library_of(values) == "pandas":
        return _from_pandas(values)
    if library_of(values) == "pyarrow":
        return _from_arrow(values)
    if tensors.is_tensor(values):
        return series_of(tensors.to_numpy(tensors.plain(values)))
    if not isinstance(values, np.ndarray):
        return _from_objects([values] if isinstance(values, date | None) or np.isscalar(values) else values)
    if values.ndim != 1:
        raise ValueError(f"it has {values.ndim} dimensions")
    if values.dtype == object or np.ma.isMaskedArray(values):
        return _from_objects(values.tolist())
    is_bfloat16 = values.dtype.kind == "V" and np.can_cast(values.dtype, float)
    if values.dtype.kind == "f" or is_bfloat16:
        return pl.Series(values.astype(np.float32 if values.itemsize == 4 else np.float64, copy=False))
    if values.dtype.kind in "Mm":
        unit = "ns" if np.datetime_data(values.dtype)[0] == "ns" and values.dtype.kind == "m" else "us"
        return pl.Series(values.astype(f"{values.dtype.kind}8[{unit}]"))
    return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False))


def _from_objects(values: Any) -> pl.Series:
    pandas = sys.modules.get("pandas")
    absent = getattr(pandas, "NA", None)
    items = [None if item is absent or item != item else item for item in values]
    kinds = {type(item) for item in items} - {type(None)}

    def all_are(kind: Any) -> bool:
        return bool(kinds) and all(issubclass(each, kind) for each in kinds)

    if all_are(np.timedelta64) or all_are(np.datetime64):
        return series_of(np.array(items, dtype="m8[us]" if all_are(np.timedelta64) else "M8[us]"))
    if Decimal in kinds and all_are(Decimal | int):
        return _from_decimals([None if item is None else Decimal(item) for item in items])
    if len(kinds) > 1 and all_are(int | float | np.number | Decimal):
        return _as_floats(items)
    if all_are(datetime) and all(item.tzinfo for item in items if item):
        zones = {_zone_name(zone) for zone in {id(i.tzinfo): i.tzinfo for i in items if i}.values()}
        if len(zones) > 1:  # only text holds an offset for each cell
            return pl.Series([item and _with_offset(item) for item in items], dtype=pl.String)
        times = [item and item.astimezone(UTC).replace(tzinfo=None) for item in items]
        return in_zone(pl.Series(times, dtype=pl.Datetime("us")), zones.pop())
    if all_are(timedelta):
        return pl.Series(items, dtype=pl.Duration("us"))
    if pandas and (all_are(pandas.Period) or all_are(pandas.Interval)):
        typed = pandas.Series(items)
        if typed.dtype != object:
            return _from_pandas(typed)
    if len(kinds) <= 1:
        try:
            series = pl.Series(items)
        except (TypeError, OverflowError, pl.exceptions.PolarsError):  # such as lists of several types
            series = pl.Series(dtype=pl.Object)
        if "Object" not in str(series.dtype):
            return series
    return pl.Series([None if item is None else str(item) for item in items], dtype=pl.String)


def _with_offset(time: datetime) -> str:
    """An offset of old that is not whole minutes has no spelling that is read back."""
    is_odd = (time.utcoffset() or timedelta()).total_seconds() % 60
    return (time.astimezone(UTC) if is_odd else time).isoformat()


def _as_floats(items: Sequence[Any]) -> pl.Series:
    return pl.Series([None if item is None else float(item) for item in items], dtype=pl.Float64)


def _from_decimals(items: Sequence[Decimal | None]) -> pl.Series:
    """Exact where one scale holds them all, and otherwise the nearest doubles."""
    present = [item for item in items if item is not None]
    if not all(item.is_finite() for item in present):
        return _as_floats(items)
    scale = max(0, *(-int(item.as_tuple().exponent) for item in present))
    if scale + max(0, *(item.adjusted() + 1 for item in present)) > _DECIMAL_DIGITS:
        return _as_floats(items)
    digits = pl.Series([None if item is None else f"{item:f}" for item in items], dtype=pl.String)
    return digits.cast(pl.Decimal(_DECIMAL_DIGITS, scale))


def _zone_name(zone: tzinfo) -> str:
    """A name from the time zone database, or a fixed offset such as +05:30."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):  # zoneinfo, pytz
        return str(name)
    if file := getattr(zone, "_filename", None):  # dateutil
        return str(file).rpartition("zoneinfo/")[2]
    minutes = int((zone.utcoffset(None) or timedelta()).total_seconds() / 60)
    hours, rest = divmod(abs(minutes), 60)
    return f"{'-' if minutes < 0 else '+'}{hours:02}:{rest:02}" if minutes else "UTC"


def in_zone(times: pl.Series, zone: str) -> pl.Series:
    """Give times in UTC their zone. Polars has no type for an offset that is not whole hours."""
    unit: Any = getattr(times.dtype, "time_unit", "us")
    try:
        return times.to_physical().cast(pl.Datetime(unit, zone))
    except pl.exceptions.PolarsError:
        return marked(times.to_physical().cast(pl.Datetime(unit, "UTC")), zone=zone)


def _from_pandas(values: Any) -> pl.Series:
    if not hasattr(values, "iloc"):  # an index or a bare array
        values = sys.modules["pandas"].Series(values)
    kind = values.dtype.name.partition("[")[0]
    if kind == "interval":
        return _from_pandas(values.astype("category"))
    if kind == "category":
        categories = values.cat.categories
        if categories.dtype.name.lower() == "float32":  # saved models label these levels as doubles
            categories = categories.astype(float)
        is_ranges = categories.dtype.name.startswith(("interval", "period"))
        levels = pl.Series(map(str, categories)) if is_ranges else series_of(categories.to_series())
        codes = pl.Series(values.cat.codes.to_numpy()).replace(-1, None)
        return category(levels, values.cat.ordered or is_ranges).gather(codes)
    if kind == "period":
        return series_of(values.dt.start_time.to_numpy())
    if isinstance(values.dtype, np.dtype) and values.dtype != object:
        return series_of(values.to_numpy())
    if kind == "Float32":
        return series_of(values.to_numpy(np.float32, na_value=np.nan)).fill_nan(None)
    if getattr(values.dtype, "storage", None) == "pyarrow":
        return _from_arrow(values.array.__arrow_array__())
    if zone := getattr(values.dtype, "tz", None):
        return in_zone(series_of(values.dt.tz_convert(None).to_numpy()), _zone_name(zone))
    return _from_objects(values.to_numpy(dtype=object, na_value=None).tolist())


def category(levels: pl.Series, ordered: bool) -> pl.Series:
    """A category's levels, given in their declared order, as a series of the category's type."""
    levels = unmarked(levels)
    labels = labels_of(levels)
    if ordered:
        return labels.cast(pl.Enum(labels.drop_nulls()))
    usual = labels.gather(levels.arg_sort()).drop_nulls()
    typed = labels.cast(pl.Enum(usual) if levels.dtype.is_numeric() else pl.Categorical)
    if usual.equals(labels.drop_nulls()):
        return typed
    order = listed(map(quoted, labels.drop_nulls().to_list()), 4)
    return marked(
        typed,
        note=f"declares its categories in the order {order}, but is not ordered, so its levels are sorted. "
        "To keep that order, make it an ordered category: .cat.as_ordered() in pandas.",
    )


def labels_of(levels: pl.Series) -> pl.Series:
    if levels.dtype.is_float() and (levels == levels.floor()).all():
        levels = levels.cast(pl.Int64)
    if levels.dtype == pl.Duration:
        return levels.dt.to_string("polars")
    return levels.cast(pl.String)


def _from_arrow(values: Any) -> pl.Series:
    arrow, kind = sys.modules["pyarrow"], values.type
    if arrow.types.is_dictionary(kind):
        whole = values.combine_chunks() if hasattr(values, "chunks") else values
        return arrow_levels(whole.dictionary, kind.ordered).gather(pl.Series(whole.indices))
    if zone := getattr(kind, "tz", None):
        return in_zone(pl.Series(values.cast(arrow.timestamp(kind.unit))), zone)
    if kind == arrow.month_day_nano_interval():
        return pl.Series([each and _length(*each) for each in values.to_pylist()], dtype=pl.Duration("us"))
    if re.search("month_day_nano_interval|_union<", str(kind)):  # Polars has no such types
        return _from_objects([None if each is None else str(each) for each in values.to_pylist()])
    is_uuid = getattr(kind, "extension_name", "") == "arrow.uuid"
    if is_uuid or arrow.types.is_decimal256(kind):
        return _from_objects(values.to_pylist())
    return from_extension(pl.Series(values))


def _length(months: int, days: int, nanoseconds: int) -> timedelta:
    """As DuckDB and PostgreSQL measure an interval: a year is 365.25 days, and a further month 30."""
    years = int(months / 12)
    return timedelta(365.25 * years + 30 * (months - 12 * years) + days, microseconds=nanoseconds // 1000)


def arrow_levels(dictionary: Any, ordered: bool) -> pl.Series:
    name = getattr(dictionary.type, "extension_name", "")
    if name == "pandas.period":
        return category(pl.Series(map(str, dictionary.to_pandas())), ordered=True)
    return category(_from_arrow(dictionary), ordered or name == "pandas.interval")


def from_extension(series: pl.Series, bins: pl.Series | None = None) -> pl.Series:
    """pandas' bins and periods, as Arrow holds them. `bins` are all the column's, if this is only a part."""
    if not isinstance(series.dtype, pl.Extension):
        return series
    name, storage = series.dtype.ext_name(), series.ext.storage()
    if not name.startswith("pandas."):
        return storage
    facts = json.loads(series.dtype.ext_metadata() or "{}")
    if name == "pandas.period":
        import pandas as pd

        ordinals = storage.fill_null(np.iinfo(np.int64).min).to_numpy()
        return _from_pandas(pd.PeriodIndex.from_ordinals(ordinals, freq=facts["freq"])).alias(series.name)
    brackets = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}[facts["closed"]]
    ends = (storage if bins is None else bins).drop_nulls().unique().sort()
    labels = [f"{brackets[0]}{each['left']}, {each['right']}{brackets[1]}" for each in ends]
    rows = storage.struct.unnest().join(
        ends.struct.unnest().with_columns(label=pl.Series(labels, dtype=pl.Enum(labels))),
        on=["left", "right"],
        how="left",
        maintain_order="left",
    )
    return rows["label"].alias(series.name)
