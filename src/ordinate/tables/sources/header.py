"""Finds the header among the first rows of a text file or a sheet."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ordinate.tables.sources.reader import folded
from ordinate.text import counted

SEARCHED_ROWS = 100


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    rows_before_data: int
    notes: tuple[str, ...]
    score: tuple[int, bool, float, int, int]  # for choosing among separators


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str], skip: int) -> Header | None:
    """The header is the first row that holds the most wanted columns and is as wide as the table."""
    filled = [i for i, row in enumerate(rows) if any(cell.strip() for cell in row)]
    if not filled:
        return None
    names = {folded(name) for name in wanted}
    width, agreeing = Counter(len(rows[i]) for i in reversed(filled)).most_common(1)[0]

    def merit(i: int) -> tuple[int, bool, bool, bool, int]:
        cells = {folded(cell) for cell in rows[i]} - {""}
        return len(names & cells), i >= skip, len(cells) > 1, abs(len(rows[i]) - width) <= 1, -i

    at = max([i for i in filled if i < skip + SEARCHED_ROWS] or filled, key=merit)
    header = tuple(cell.strip() for cell in rows[at])
    start = max(at, skip) + 1
    above = sum(i < start and i != at and not rows[i][0].startswith("sep=") for i in filled)
    notes = [f"Skipped {counted(above, 'row')} above the data."] if above else []
    for place, name in enumerate(header):
        if not name and any(row[place].strip() for row in rows[start:] if place < len(row)):
            notes.append(f"Column {place + 1} has no name, so it is not used.")
    fits = len(header) > 1 and len(header) <= width <= len(header) + 1
    # A single column holds any mark that it likes, such as a decimal comma.
    within = sum(not "".join(rows[i][len(header) :]).strip() for i in filled)
    n_wanted = merit(at)[0]
    agreeing_share = agreeing / len(filled) if fits else 0.0
    score = n_wanted, fits, agreeing_share, width if fits else 0, within
    return Header(header, start, tuple(notes), score)
