"""Which columns put a table's rows in order, and what is known of that order."""

from dataclasses import dataclass

from ordinate.tables.time.step import Step

# Batches in time order hold these numbers too. No formula can name them.
PERIOD = "\0period"  # neighbours differ by one. Where times have no step, it is the time itself
SERIES = "\0series"  # 0, 1, 2, …


@dataclass(frozen=True)
class Timeline:
    time: str
    series: str | None = None
    lags: tuple[str, ...] = ()  # the columns that are computed along it, inner ones first
    # These are known once the rows have been sorted.
    step: Step | None = None
    n_series: int = 0
    repeats: bool = False  # whether any time comes twice in a series

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.time, self.series) if self.series else (self.time,)
