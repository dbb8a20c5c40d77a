"""Splits text into cells, and finds the separator under which the header makes sense."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import islice

from ordinate import limits
from ordinate.tables.sources.source import Source
from ordinate.tables.sources.text.header import SEARCHED_ROWS, Header, find_header

SPACED = ("spaces", "aligned")  # runs of one or more spaces, and of two or more
_SEPARATORS = (",", ";", "\t", "|", *SPACED)
_WITHOUT_HEADER = ("\t", ";", "|", ",", *SPACED)  # the comma comes late, since it may be a decimal mark


def records(text: str, separator: str, strict: bool = True) -> tuple[Iterator[list[str]], io.StringIO]:
    """Return the rows of cells, and the file that they are read from."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))
    file = io.StringIO(text, newline="")
    lines: Iterator[str] = file
    if separator == "aligned":
        lines, separator = (re.sub(r"[ \t]{2,}", "\t", line.strip()) + "\n" for line in lines), "\t"
    elif separator == "spaces":
        lines, separator = (_without_tabs(line.strip()) + "\n" for line in lines), " "
    elif '" ' in text:
        padding = re.compile(f'(?<=[^"{re.escape(separator)}]") +(?={re.escape(separator)}|\r|$)')
        lines = (padding.sub("", line) for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), file


def _without_tabs(line: str) -> str:
    return re.sub(r'("[^"]*")|\t', lambda found: found[1] or " ", line) if "\t" in line else line


def find_dialect(text: str, wanted: Collection[str], source: Source) -> tuple[str, Header] | None:
    """Try each separator, and return the one whose header scores best, with that header."""
    candidates: Collection[str] = _SEPARATORS if source.header else _WITHOUT_HEADER
    if source.sep:
        candidates = SPACED if source.sep == "spaces" else [source.sep]
    elif declared := re.match(r'"?sep=(.)"?\W*?(?:\r|\n)', text):
        candidates = declared.groups()
    found: dict[str, Header] = {}
    for separator in candidates:
        rows = list(islice(records(text, separator, strict=False)[0], source.skip + 2 * SEARCHED_ROWS))
        if header := find_header(rows, wanted, source):
            found[separator] = header
            if header.score[:3] == (len(wanted), True, 1.0) and wanted:
                break
    tabs, spaces = found.get("\t"), found.get("spaces")
    is_mixed = tabs and spaces and (spaces.names == tabs.names or not source.header)
    if is_mixed and found["spaces"].score[:3] > found["\t"].score[:3]:
        del found["\t"]  # some rows have spaces where others have tabs

    def merit(item: tuple[str, Header]) -> tuple[object, ...]:
        separator, header = item
        is_plain_column = separator == "," and not header.score[1] and not source.header
        # Spaces turn up in any text, so they separate only where the wanted columns say so.
        return *header.score[:2], separator not in SPACED, header.score, is_plain_column

    return max(found.items(), key=merit, default=None)
