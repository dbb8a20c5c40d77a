"""Readers that stand around another: one stops early, and one adds the columns that folders name."""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from ordinate.tables.sources.reader import Reader


class Wrapped(Reader):
    def __init__(self, inner: Reader) -> None:
        self.inner, self.header = inner, inner.header
        self.name, self.path, self.notes = inner.name, inner.path, inner.notes
        self.typed, self.separator = inner.typed, inner.separator
        self.rows_before_data, self.hint = inner.rows_before_data, inner.hint


def innermost(reader: Reader) -> Reader:
    return innermost(reader.inner) if isinstance(reader, Wrapped) else reader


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


class Partitioned(Wrapped):
    """A file under folders named `column=value`. Each constant is a series of one value."""

    def __init__(self, inner: Reader, constants: dict[str, pl.Series]) -> None:
        super().__init__(inner)
        self.constants, self.header = constants, [*inner.header, *constants]

    def frames(self, columns: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        own = [j for j in columns if j < len(self.inner.header)]
        for frame in self.inner.frames(own or [0], numeric):
            self.share_read = self.inner.share_read
            series = [
                frame.to_series(own.index(j))
                if j in own
                else self.constants[self.header[j]].new_from_index(0, frame.height)
                for j in columns
            ]
            yield pl.DataFrame([each.alias(str(j)) for j, each in zip(columns, series)])

    def split(self) -> list[Reader]:
        return [Partitioned(part, self.constants) for part in self.inner.split()]
