"""The offsets from UTC with which times are written, and the zone that they suggest."""

import re
from typing import NamedTuple, Self

import polars as pl

from ordinate.tables.sources.marks import facts_of, unmarked

SEVERAL_ZONES = "several"  # in place of a zone's name
_OFFSET = r"(?:\d:\d\d(?:[.,]\d+)?|T\d{4,6})\s*(?:[AaPp][Mm]\s*)?(?:GMT|UTC)?([+-])(\d\d?):?(\d\d)?"
_SAYS_UTC = r"\d\s*(?:Z|UTC|GMT)\s*$"
_CHANGING_ZONES = {
    "America": "New_York Chicago Denver Los_Angeles Anchorage Halifax St_Johns Mexico_City Sao_Paulo",
    "Europe": "London Paris Athens Moscow Istanbul",
    "Australia": "Sydney Adelaide",
    "Asia": "Jerusalem Tehran",
    "Africa": "Cairo",
    "Chile": "Continental",
    "Pacific": "Auckland",
}


class Season(NamedTuple):
    """One offset, which may be only the winter or the summer of a zone. Its text serves as a zone's name."""

    offset: str
    zone: str  # a well-known one that had this offset at all the times seen
    midnights: bool  # whether each of those was a midnight

    def __str__(self) -> str:
        return f"{self.offset} {self.zone}{' midnights' * self.midnights}"

    @classmethod
    def named(cls, name: str | None) -> Self | None:
        found = re.fullmatch(r"([+-]\S+) (\S+)( midnights)?", name or "")
        return cls(found[1], found[2], bool(found[3])) if found else None


def plain_zone(name: str) -> str:
    """A season goes by its offset."""
    return season.offset if (season := Season.named(name)) else name


def offsets_name(column: str) -> str:
    """Under this name a batch holds the offsets of a column of times."""
    return f"\0{column}"


def offsets(raw: pl.Series, spelling: str | None, utc_is_lost: bool = False) -> pl.Series:
    """Each cell's offset in seconds, zero if it has none. Null for a typed time in UTC, which has lost it.

    With `utc_is_lost`, so has text that says that it is in UTC.
    """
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
    seconds = pl.repeat(None, len(raw), dtype=pl.Int32, eager=True)
    if cells.str.contains(":.*[+-]|T.{4,}[+-]").any():  # far quicker than the pattern itself
        sign, hours, minutes = cells.str.extract_groups(_OFFSET).struct.unnest()
        seconds = 3600 * (sign + hours).cast(pl.Int32) + 60 * (sign + minutes).cast(pl.Int32).fill_null(0)
    if not utc_is_lost or raw.dtype != pl.String:
        return seconds.fill_null(0)
    is_utc = (seconds == 0).fill_null(raw.str.contains(_SAYS_UTC))
    return seconds.fill_null(0).set(is_utc.fill_null(False), None)


def zone_of(days: pl.Series, seconds: pl.Series) -> str:
    """Their one offset or season, or else the first well-known zone that had these offsets then."""
    days, seconds = days.drop_nulls(), seconds.filter(days.is_not_null())
    zones = (f"{area}/{town}" for area, towns in _CHANGING_ZONES.items() for town in towns.split())
    zone = next((zone for zone in zones if agree(zone, days, seconds)), None)
    if seconds.n_unique() > 1:
        return zone or SEVERAL_ZONES
    hours, minutes = divmod(abs(seconds[0]) // 60, 60)
    offset = f"{'-' if seconds[0] < 0 else '+'}{hours:02}:{minutes:02}"
    midnights = (((days * 86_400).round() + seconds) % 86_400 == 0).all()
    return str(Season(offset, zone, bool(midnights))) if zone else offset


def agree(zone: str | None, days: pl.Series, seconds: pl.Series) -> bool:
    """Whether the zone has these offsets at these days since 1970."""
    if zone == SEVERAL_ZONES:
        return True
    zone = zone and plain_zone(zone)
    if zone and "/" in zone:
        expected = _in_zone((days * 86_400_000).round().cast(pl.Datetime("ms", "UTC")), zone)
    else:
        expected = offsets(pl.Series([f"0:00{zone}"]), None)[0]
    return bool((seconds == expected).filter(days.is_not_null()).all())


def _in_zone(times: pl.Series, zone: str) -> pl.Series:
    clocks = times.dt.convert_time_zone(zone).dt
    return (clocks.base_utc_offset() + clocks.dst_offset()).dt.total_seconds().cast(pl.Int32)
