"""The offsets from UTC with which times are written, and the zone that they suggest."""

import re

import polars as pl

from ordinate.tables.sources.marks import facts_of, unmarked

SEVERAL_ZONES = "several"  # in place of a zone's name
_OFFSET = r"(?:\d:\d\d(?:[.,]\d+)?|T\d{4,6})\s*(?:[AaPp][Mm]\s*)?(?:GMT|UTC)?([+-])(\d\d?):?(\d\d)?"
_CHANGING_ZONES = {
    "America": "New_York Chicago Denver Los_Angeles Anchorage Halifax St_Johns Mexico_City Sao_Paulo",
    "Europe": "London Paris Athens Moscow Istanbul",
    "Australia": "Sydney Adelaide",
    "Asia": "Jerusalem Tehran",
    "Africa": "Cairo",
    "Chile": "Continental",
    "Pacific": "Auckland",
}


def offsets_name(column: str) -> str:
    """Under this name a batch holds the offsets of a column of times."""
    return f"\0{column}"


def offsets(raw: pl.Series, spelling: str | None) -> pl.Series:
    """Each cell's offset in seconds, zero if it has none. Null for a typed time in UTC, which has lost it."""
    dtype, facts = facts_of(raw.dtype)
    zone = facts.get("zone") or getattr(dtype, "time_zone", None)
    if zone in ("UTC", "Etc/UTC"):
        return pl.repeat(None, len(raw), dtype=pl.Int32, eager=True)
    if zone and "zone" not in facts:
        return _in_zone(raw, zone)
    if zone:  # an offset for which Polars has no type
        raw = pl.repeat(f"0:00{zone}", len(raw), eager=True)
    is_literal = re.search("%[HIRTXcs]", spelling or "") and not re.search("%[:#]*z", spelling or "")
    cells = pl.Series([""]) if is_literal or raw.dtype.is_temporal() else unmarked(raw).cast(pl.String)
    if not cells.str.contains(":.*[+-]|T.{4,}[+-]").any():  # far quicker than the pattern itself
        return pl.zeros(len(raw), pl.Int32, eager=True)
    sign, hours, minutes = cells.str.extract_groups(_OFFSET).struct.unnest()
    seconds = 3600 * (sign + hours).cast(pl.Int32) + 60 * (sign + minutes).cast(pl.Int32).fill_null(0)
    return seconds.fill_null(0)


def zone_of(days: pl.Series, seconds: pl.Series) -> str:
    """Their one offset, or else the first well-known zone whose clocks had these offsets at these times."""
    seconds = seconds.filter(days.is_not_null())
    if seconds.n_unique() == 1:
        hours, minutes = divmod(abs(seconds[0]) // 60, 60)
        return f"{'-' if seconds[0] < 0 else '+'}{hours:02}:{minutes:02}"
    zones = (f"{area}/{town}" for area, towns in _CHANGING_ZONES.items() for town in towns.split())
    return next((zone for zone in zones if agree(zone, days.drop_nulls(), seconds)), SEVERAL_ZONES)


def agree(zone: str | None, days: pl.Series, seconds: pl.Series) -> bool:
    """Whether the zone has these offsets at these days since 1970."""
    if zone == SEVERAL_ZONES:
        return True
    if zone and "/" in zone:
        expected = _in_zone((days * 86_400_000).round().cast(pl.Datetime("ms", "UTC")), zone)
    else:
        expected = offsets(pl.Series([f"0:00{zone}"]), None)[0]
    return bool((seconds == expected).filter(days.is_not_null()).all())


def _in_zone(times: pl.Series, zone: str) -> pl.Series:
    clocks = times.dt.convert_time_zone(zone).dt
    return (clocks.base_utc_offset() + clocks.dst_offset()).dt.total_seconds().cast(pl.Int32)
