"""How a model came to be: what it was fitted on, and with what options."""

from dataclasses import asdict, dataclass, field

from ordinate.design.rows.row_filter import RowFilter
from ordinate.design.rows.sample import Sample
from ordinate.fitted.autoregression.accuracy import Accuracy
from ordinate.options import Bounds, Directions, Penalty
from ordinate.prediction.drivers.measurement import Drivers
from ordinate.prediction.verdict import Verdict
from ordinate.scan.partitions import ByLevel
from ordinate.text import counted

Several = tuple[str | None, tuple[str, ...]]
"""For several models, the grouping column and the notes that concern them all."""


@dataclass(frozen=True)
class Latest:
    """Held-out rows that all come after the training rows."""

    column: str
    after: str  # the last time in training, as it is printed
    span: float  # from there to the last held-out row: in days, or in the column's own units


@dataclass(frozen=True)
class HeldOut:
    """A target's error on held-out rows, in its own units. The baseline always guesses the training mean."""

    rmse: float
    mae: float
    baseline_rmse: float
    baseline_mae: float
    rows: float
    training_rows: float
    fits: int = 1  # that took turns
    latest: Latest | None = None  # None if the rows were drawn at random

    @property
    def details(self) -> dict[str, float]:
        found = {name: value for name, value in asdict(self).items() if name not in ("fits", "latest")}
        found |= {"latest_span": self.latest.span} if self.latest else {}
        return {f"held_out_{name}": value for name, value in found.items()}

    @property
    def verdict(self) -> Verdict:
        return Verdict(self.rmse, self.baseline_rmse)

    def basis(self, by: str | None) -> str:
        """Which rows these are."""
        pooled = f", pooled over every {by}" if by else ""
        if latest := self.latest:
            rows = f"the latest {counted(self.rows, 'row')}, with {latest.column} after {latest.after}"
            return f"{rows}, held out of a trial fit on {counted(self.training_rows, 'earlier one')}{pooled}"
        fits = "a trial fit" if self.fits == 1 else f"{self.fits} trial fits in turn, each"
        trial = f"{fits} on {counted(self.training_rows, 'other')}"
        return f"{counted(self.rows, 'row')} held out of {trial}{pooled}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Record:
    trained_on: str
    n_dropped: int = 0
    n_filtered: int = 0
    n_copies: float | None = None  # the rows that the fit's count leaves out as copies; None if it never does
    share: float = 1.0  # of an observation, that each row counts for in the moments
    notes: tuple[str, ...] = ()
    penalty: Penalty | None = None
    bounds: Bounds = field(default_factory=dict)
    monotone: Directions = field(default_factory=dict)
    where: RowFilter | None = None
    required: tuple[str, ...] = ()  # columns outside the formula whose gaps dropped rows
    group: tuple[str, str] | None = None  # the column and the level, for one model of many
    held_out: HeldOut | None = None  # of a target; pooled, for one group of many
    drivers: Drivers | None = None  # where `--auto` measured them on the training rows

    @property
    def sample(self) -> Sample:
        """What finds the training rows in their table again."""
        sample = Sample(self.where, self.required, share=self.share)
        if self.group is None:
            return sample
        column, level = self.group
        return sample.requiring([column]).among(ByLevel(column, {level: 0}), [0])


@dataclass(frozen=True)
class SeriesRecord:
    """Of a target with a time column."""

    trained_on: str
    n: int
    n_dropped: int
    n_series: int
    periods: int
    horizon: int
    accuracy: Accuracy
    notes: tuple[str, ...]
