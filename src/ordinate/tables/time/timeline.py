"""Which columns put a table's rows in order, and what is known of that order."""

from dataclasses import dataclass, field

import polars as pl

from ordinate.tables.time.step import Step

# Batches in time order hold these numbers too. No formula can name them.
PERIOD = "\0period"  # neighbours differ by one. Where times have no step, it is the time itself
SERIES = "\0series"  # 0, 1, 2, …
SPANS = pl.Schema({"series": pl.String(), "first": pl.Int64(), "last": pl.Int64()})


@dataclass(frozen=True)
class Timeline:
    time: str
    series: str | None = None
    lags: tuple[str, ...] = ()  # the columns that are computed along it, inner ones first
    # These are known once the rows have been sorted.
    step: Step | None = None
    n_series: int = 0
    repeats: bool = False  # whether any time comes twice in a series
    spans: pl.DataFrame | None = field(default=None, compare=False)  # the periods that a fit with lags has

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.time, self.series) if self.series else (self.time,)

    @property
    def rule(self) -> str:
        """Why a lag may be missing."""
        steps = f"Lags go by {self.time}" + (f" in steps of {self.step}" if self.step else "")
        rule = f"{steps}, and are missing at the start of a series and after a gap."
        if self.step and self.step.unit == "business day":
            rule += (
                " A holiday is a gap. To step over holidays, number the trading days 1, 2, 3 in a column, "
                "and give that as the time."
            )
        return rule
