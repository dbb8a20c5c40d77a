"""What delimited text and sheets share: a header that has to be found, and perhaps a footer."""

from collections.abc import Collection

from ordinate.tables.sources.reader import Reader
from ordinate.tables.sources.wrapped import innermost


class Grid(Reader):
    typed = False
    is_alone = True  # whether it is the source's only file, so that --rows can cut its footer off
    with_points: Collection[str] = ()  # the columns in which number cells are spelled with a decimal point


def footer_advice(reader: Reader, rows: int) -> str:
    """What to add to a message about what follows this many rows of data."""
    grid = innermost(reader)
    if rows < 1 or (isinstance(grid, Grid) and not grid.is_alone):
        return ""
    return f" If a footer starts there, leave it out with --rows {rows}."


def has_number_cells(reader: Reader, column: str) -> bool:
    """Whether a sheet's own numbers stand among the column's text, which rules out a decimal comma."""
    grid = innermost(reader)
    if not isinstance(grid, Grid) or not grid.with_points:
        return False
    return reader.header[reader.required(column)] in grid.with_points
