"""What every format provides: its column names, and its rows as raw frames."""

import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from ordinate.errors import DataError, FormulaError, OrdinateError
from ordinate.text import listed, quoted, suggestion

SAMPLE_ROWS = 10_000


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@dataclass(frozen=True)
class Preamble:
    """The first rows under a header, which may hold units or questions rather than data."""

    skips: tuple[int, ...] = ()  # for each of a few rows, the --skip that leaves it out with those above
    rows: int = 0  # how many have only words in the columns of numbers

    def advice(self, row: int) -> str:
        """The start of a sentence, where no data has come by this row. It is empty for a late row."""
        rows = max(row, self.rows)
        if rows > len(self.skips):
            return ""
        what = "that is a row of units" if rows == 1 else f"the first {rows} rows are notes"
        them = "it" if rows == 1 else "them"
        return f"If {what} under the header, leave {them} out with --skip {self.skips[rows - 1]}"


class Reader:
    """One file, frame or stream, or a part of one."""

    name: str  # for messages
    header: Sequence[str]  # an unnamed column is ""
    path: Path | None = None
    typed = True  # whether the format has types of its own, so that text was meant as text
    separator: str | None = None
    notes: Sequence[str] = ()
    preamble = Preamble()
    rows_before = 0  # of a part: the data rows in the parts before it
    hint = ""  # what to try when a column is not found
    share_read = 0.0  # the share read so far, where that is known
    is_alone = True  # whether it is the source's only file, so that --rows can cut its footer off
    with_points: Collection[str] = ()  # a sheet's columns in which number cells have a decimal point
    codes: Mapping[str, Mapping[str, float]] = {}  # of each labelled column, the number behind each label
    as_dates: Mapping[str, Callable[[pl.Series], pl.Series]] = {}  # of numbers that can serve as dates
    stata_dates: Mapping[str, str] = {}  # the display format of each number that was made a date

    def frames(self, columns: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        """Yield the columns at these places, in this order. Those in `numeric` should hold plain numbers."""
        raise NotImplementedError

    def sample(self, columns: Sequence[int]) -> pl.DataFrame | None:
        first = next(self.frames(columns, ()), None)
        return None if first is None else first.head(SAMPLE_ROWS)

    def split(self) -> list["Reader"]:
        """Cut the rows into parts that can be read independently, and return them in order."""
        return [self]

    @property
    def first_named(self) -> int:
        return next(place for place, name in enumerate(self.header) if name)

    def count_rows(self) -> int:
        return sum(frame.height for frame in self.frames([self.first_named], ()))

    def footer_advice(self, rows: int) -> str:
        """What to add to a message about what follows this many rows of data."""
        can_cut = rows >= 1 and self.is_alone
        return f" If a footer starts there, leave it out with --rows {rows}." if can_cut else ""

    def tells_na_apart(self) -> bool:
        """Whether it writes a bare NA for a missing value, so that a quoted one is meant as text."""
        return False

    def has_number_cells(self, column: str) -> bool:
        """Whether a sheet's own numbers stand among the column's text, which rules out a decimal comma."""
        return self.header[self.required(column)] in self.with_points

    def as_needed(self, column: str, raw: pl.Series, need: str) -> pl.Series:
        """The codes behind labels where a number is needed, and a year or a time of day where a date is."""
        if need == "date" and self.as_dates:
            to_dates = self.as_dates.get(self.header[self.required(column)])
            return to_dates(raw) if to_dates and raw.dtype != pl.Enum else raw
        is_coded = self.codes and need in ("number", "numeric")
        codes = self.codes.get(self.header[self.required(column)]) if is_coded else None
        return raw.cast(pl.String).replace_strict(codes, return_dtype=pl.Float64) if codes else raw

    @cached_property
    def _places(self) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        exact: dict[str, list[int]] = {}
        loose: dict[str, list[int]] = {}
        for place, name in enumerate(self.header):
            exact.setdefault(name.strip(), []).append(place)
            loose.setdefault(folded(name), []).append(place)
        return exact, loose

    def place(self, name: str) -> int | None:
        """Find a column by its name, or failing that by its name in another case or Unicode form."""
        exact, loose = self._places
        places = exact.get(name.strip()) or loose.get(folded(name), [])
        if len(places) > 1:
            where = " and ".join(f"{place + 1} ({quoted(self.header[place])})" for place in places[:2])
            raise DataError(
                f"{self.name}: the column name {quoted(name)} is repeated, at columns {where}. "
                "Rename one of them."
            )
        return places[0] if places else None

    def required(self, name: str) -> int:
        place = self.place(name)
        if place is None:
            names = [title for title in self.header if title]
            near = suggestion(name, names) or f"Its columns are {listed(map(quoted, names), 12)}."
            raise FormulaError(f"{self.name} has no column {quoted(name)}. {near} {self.hint}".strip())
        return place


@contextmanager
def readable(name: str, what: str, *others: type[Exception]) -> Iterator[None]:
    """Turn a library's complaint about a source into our error."""
    from_polars = pl.exceptions.PolarsError, pl.exceptions.PanicException
    complaints: tuple[type[BaseException], ...] = (*from_polars, OSError, EOFError, *others)
    try:
        yield
    except OrdinateError:
        raise
    except complaints as error:
        reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0][:200]
        advice = "Check that it is whole and of that kind."
        raise DataError(f"Cannot read {name} as {what}: {reason}. {advice}") from error
