"""Readers that stand around another: one stops early, and one adds the columns that folders name."""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from ordinate.tables.sources.reader import Reader


class Wrapped(Reader):
    def __init__(self, inner: Reader) -> None:
        self.inner, self.header = inner, inner.header
        self.name, self.path, self.notes = inner.name, inner.path, inner.notes
        self.typed, self.separator = inner.typed, inner.separator
        self.preamble, self.hint = inner.preamble, inner.hint
        self.is_alone, self.with_points, self.codes = inner.is_alone, inner.with_points, inner.codes
        self.as_dates, self.stata_dates = inner.as_dates, inner.stata_dates

    def tells_na_apart(self) -> bool:
        return self.inner.tells_na_apart()


class FirstRows(Wrapped):
    def __init__(self, inner: Reader, count: int) -> None:
        super().__init__(inner)
        self.count = count

    def frames(self, columns: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        left = self.count
        for frame in self.inner.frames(columns, numeric):
            self.share_read = max(self.inner.share_read, 1 - left / self.count)
            yield frame.head(left)
            left -= frame.height
            if left <= 0:
                return

    def sample(self, columns: Sequence[int]) -> pl.DataFrame | None:
        """A typed source may say more of its types in its own sample."""
        first = self.inner.sample(columns)
        return None if first is None else first.head(self.count)


class Partitioned(Wrapped):
    """A file under folders named `column=value`. Each constant is a series of one value."""

    def __init__(self, inner: Reader, constants: dict[str, pl.Series]) -> None:
        super().__init__(inner)
        self.constants, self.header = constants, [*inner.header, *constants]

    def frames(self, columns: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        for frame in self.inner.frames(self._own(columns), numeric):
            self.share_read = self.inner.share_read
            yield self._completed(frame, columns)

    def sample(self, columns: Sequence[int]) -> pl.DataFrame | None:
        first = self.inner.sample(self._own(columns))
        return None if first is None else self._completed(first, columns)

    def _own(self, columns: Sequence[int]) -> list[int]:
        """At least one column of the file is read, to count its rows."""
        return [j for j in columns if j < len(self.inner.header)] or [0]

    def _completed(self, frame: pl.DataFrame, columns: Sequence[int]) -> pl.DataFrame:
        found = dict(zip(self._own(columns), frame))
        for j, constant in enumerate(self.constants.values(), len(self.inner.header)):
            found[j] = constant.new_from_index(0, frame.height)
        return pl.DataFrame([found[j].alias(str(j)) for j in columns])

    def split(self) -> list[Reader]:
        return [Partitioned(part, self.constants) for part in self.inner.split()]
