"""How `--auto` reads the columns that only `.` brought. Nobody asked for one, so none stops the work."""

from collections.abc import Collection, Iterable

from ordinate.errors import OrdinateError
from ordinate.tables.columns.column_type import PACKED_DATE, ColumnType, parse, tidied
from ordinate.tables.columns.spellings import is_missing_word
from ordinate.tables.table import Table
from ordinate.text import quoted
from ordinate.training.auto.identifiers import is_named_as_identifier

_EARLIEST = 1.8e7  # of packed dates


class DotColumns:
    def __init__(self, table: Table, *, auto: bool, named: Collection[str]) -> None:
        """Trouble in a column that an option has `named` does stop the work."""
        self.table, self.auto, self._named = table, auto, named
        self.brought: set[str] = set()
        self.left_out: dict[str, OrdinateError] = {}
        self.packed_dates: list[str] = []
        self._not_dates: set[str] = set()

    def among(self, columns: list[str]) -> list[str]:
        """Those that `.` stands for."""
        if not self.auto:
            return columns
        self.brought.update(columns)
        for column in (column for column in columns if column not in self._named):
            try:
                for reader in self.table.readers:
                    reader.required(column)
            except OrdinateError as error:  # its name is repeated, or some file lacks it
                self.left_out.setdefault(column, error)
        return [column for column in columns if column not in self.left_out]

    def find_packed_dates(self, columns: Iterable[str]) -> None:
        """Those whose first cells are all days of the calendar, such as 20220131."""
        readings = {c: self.table.column_types[c] for c in columns if c not in self._not_dates}
        names = [c for c, read in readings.items() if not (read.declared or is_named_as_identifier(c))]
        self.packed_dates = []
        for column, raw in self.table.first_cells(names)[1].items():
            if raw.dtype.is_numeric() and not (raw.cast(float) >= _EARLIEST).any():
                continue
            cells = tidied(raw, self.table.source.na).drop_nulls()
            cells = cells.filter(~is_missing_word(cells))
            is_shaped = len(cells) and cells.str.contains(r"^(?:1[89]|2[01])\d{6}(?:\.0+)?$").all()
            if is_shaped and not parse(cells, ColumnType("date", PACKED_DATE)).has_nulls():
                self.packed_dates.append(column)

    def gives_way(self, error: OrdinateError) -> bool:
        """Whether the column at fault can be read in another way, or be left out. If so, it will be."""
        column = error.column
        if column is None or column not in self.brought or column in self.left_out:
            return False
        if column in self.packed_dates:  # a later cell is no date
            self.packed_dates.remove(column)
            self._not_dates.add(column)
        elif column in self._named:
            return False
        else:
            self.left_out[column] = error
        return len(self.left_out) < len(self.brought)

    def notes(self, used: Collection[str]) -> list[str]:
        notes = [f"{quoted(c)} is read as dates, written year, month, day." for c in self.packed_dates]
        return notes + [
            f"{quoted(column)} is left out of the model until this is settled: {error}"
            for column, error in self.left_out.items()
            if column not in used
        ]
