"""A batch's time column as Polars has times, on the clock by which it was written."""

import polars as pl

from ordinate.tables.batch import Batch
from ordinate.tables.columns.clocks import offsets

DAY_MS = 86_400_000  # milliseconds, which is all the precision that a double of days can be trusted with


def times_of(batch: Batch, column: str) -> pl.Series:
    """Numbers stay as they are. Dates become datetimes in their zone, or on their own clocks without one."""
    values, reading = pl.Series(column, batch.numbers(column), nan_to_null=True), batch.column_types[column]
    if reading.kind != "date":
        return values
    instants = (values * DAY_MS).round().cast(pl.Int64)
    zone = reading.zone
    if zone and "/" in zone and zone[0] not in "+-":
        return instants.cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(zone)
    usual = offsets(pl.Series([f"0:00{(zone or '').partition(' ')[0]}"]), None)[0]
    own = batch.offsets(column)
    seconds = usual if own is None else pl.Series(own, nan_to_null=True).fill_null(usual).cast(pl.Int64)
    return (instants + 1000 * seconds).cast(pl.Datetime("ms"))
