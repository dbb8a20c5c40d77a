"""Finds the header among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ordinate.tables.sources.reader import Preamble, folded
from ordinate.tables.sources.source import Source
from ordinate.text import counted

SEARCHED_ROWS = 100
_PREAMBLE_ROWS = 10
_VALUE = re.compile(r"[\W_]*\d[\d\W_eETZ]*")  # a number or a date, in most of their spellings
_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,;|\s+-]*(?:[eE][+-]?\d+)?|NA|(?i:nan)|")


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    rows_before_data: int
    notes: tuple[str, ...]
    score: tuple[int, bool, float, int, int]  # for choosing among separators
    hint: str = ""  # what to try when a column is not found
    preamble: Preamble = field(default_factory=Preamble)


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str], source: Source) -> Header | None:
    """Rows beyond those that the source asks for have no say."""

    def among(top: Sequence[Sequence[str]]) -> Header | None:
        return _named(top, wanted, source.skip) if source.header else _numbered(top, source.skip)

    header = among(rows)
    if header is None or source.rows is None:
        return header
    data = [i for i in range(header.rows_before_data, len(rows)) if "".join(rows[i]).strip()]
    return among(rows[: data[source.rows]]) if len(data) > source.rows else header


def _numbered(rows: Sequence[Sequence[str]], skip: int) -> Header | None:
    start = max(skip, 1) if rows and rows[0] and rows[0][0].startswith("sep=") else skip
    widths = Counter(len(row) for row in rows[start:] if "".join(row).strip())
    if not widths:
        return None
    width, agreeing = widths.most_common(1)[0]
    share = agreeing / widths.total()
    fits = width > 1 and share >= 0.5
    names = tuple(f"V{place + 1}" for place in range(width))
    return Header(names, start, (), (0, fits, share if fits else 0.0, 0, 0))


def _has_row_names(header: Sequence[str], data: Sequence[Sequence[str]]) -> bool:
    """R's write.table starts each row with a name of its own, and gives that column no heading."""
    longer = [row for row in data if len(row) == len(header) + 1]
    names = {row[0] for row in longer}
    return (
        len(header) > 1
        and 2 * sum(bool(row[-1].strip()) for row in longer) > len(data)
        and len(data[0]) == len(header) + 1
        and len(names) == len(longer)
        and not any(re.fullmatch(r"-?\d*\.\d+", name) for name in names)
    )


def _headless_hint(header: Sequence[str], wanted: Collection[str]) -> str:
    advice = "has no header, pass --no-header, and call the columns V1, V2 and so on."
    if all(_NUMBER.fullmatch(name) for name in header):
        return f"Its first row is all numbers. If the table {advice}"
    has_fraction = any(re.fullmatch(r"-?\d*[.,]\d+", name) for name in header)
    return f"If the table {advice}" if has_fraction or any(re.fullmatch(r"V\d+", n) for n in wanted) else ""


def _named(rows: Sequence[Sequence[str]], wanted: Collection[str], skip: int) -> Header | None:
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
    has_row_names = _has_row_names(header, [rows[i] for i in filled if i >= start])
    if has_row_names:
        notes = notes[: bool(above)]
        notes.append("The header is one cell short, so the first cell of each row is taken as its name.")
    fits = len(header) > 1 and len(header) <= width <= len(header) + 1
    # A single column holds any mark that it likes, such as a decimal comma.
    within = sum(not "".join(rows[i][len(header) :]).strip() for i in filled)
    n_wanted = merit(at)[0]
    agreeing_share = agreeing / len(filled) if fits else 0.0
    score = n_wanted, fits, agreeing_share, width if fits else 0, within
    names_found = ("", *header) if has_row_names else header
    preamble = _preamble(rows, [i for i in filled if i >= start])
    return Header(names_found, start, tuple(notes), score, _headless_hint(header, wanted), preamble)


def _preamble(rows: Sequence[Sequence[str]], data: Sequence[int]) -> Preamble:
    """`data` are the places of the rows under the header. The last few show which columns hold values."""
    late = (rows[i] for i in data[len(data) // 2 :][-3:])
    valued = {j for row in late for j, cell in enumerate(row) if _VALUE.fullmatch(cell)}
    count = 0
    for number, i in enumerate(data[:_PREAMBLE_ROWS], 1):
        cells = [cell.strip() for j, cell in enumerate(rows[i]) if j in valued]
        if any(map(_VALUE.fullmatch, cells)):
            break
        if not all(map(_NUMBER.fullmatch, cells)):  # a row of gaps may be data
            count = number
    return Preamble(tuple(data[:_PREAMBLE_ROWS]), count)
