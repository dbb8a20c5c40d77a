"""Times are days since 1970 in UTC. A column's zone says how they are written."""

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo


def zone_named(name: str | None) -> tzinfo:
    """From an IANA name, or a fixed offset such as +02:00."""
    if name is None or name == "UTC":
        return UTC
    offset = name.removeprefix("UTC")
    if offset.startswith(("+", "-")):
        return datetime.fromisoformat(f"2000-01-01T00:00{offset}").tzinfo or UTC
    return ZoneInfo(name)


def local_label(label: str, zone: str) -> str:
    """A level that is labelled in UTC, by the zone's clocks. An hour that they repeat gets its offset."""
    try:
        moment = datetime.fromisoformat(label).replace(tzinfo=UTC).astimezone(zone_named(zone))
    except (ValueError, OverflowError):  # missing, or beyond the calendar
        return label
    if moment.fold:
        return moment.isoformat(" ")
    return moment.replace(tzinfo=None).isoformat(" ").removesuffix(" 00:00:00")
