"""Splits text into cells, and finds the separator under which the header makes sense."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import islice

from ordinate import limits
from ordinate.tables.sources.header import SEARCHED_ROWS, Header, find_header

SPACED = ("spaces", "aligned")  # runs of one or more spaces, and of two or more
_SEPARATORS = (",", ";", "\t", "|", *SPACED)


def records(text: str, separator: str, strict: bool = True) -> tuple[Iterator[list[str]], io.StringIO]:
    """Return the rows of cells, and the file that they are read from."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))
    file = io.StringIO(text, newline="")
    lines: Iterator[str] = file
    if separator == "aligned":
        lines, separator = (re.sub(r" {2,}", "\t", line.strip()) + "\n" for line in lines), "\t"
    elif separator == "spaces":
        lines, separator = (line.strip() + "\n" for line in lines), " "
    elif '" ' in text:
        padding = re.compile(f'(?<=[^"{re.escape(separator)}]") +(?={re.escape(separator)}|\r|$)')
        lines = (padding.sub("", line) for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), file


def find_dialect(
    text: str, wanted: Collection[str], given: str | None, skip: int
) -> tuple[str, Header] | None:
    candidates: Collection[str] = _SEPARATORS
    if given:
        candidates = SPACED if given == "spaces" else [given]
    elif declared := re.match(r'"?sep=(.)"?\W*?(?:\r|\n)', text):
        candidates = declared.groups()
    found: list[tuple[str, Header]] = []
    for separator in candidates:
        rows = list(islice(records(text, separator, strict=False)[0], skip + 2 * SEARCHED_ROWS))
        if header := find_header(rows, wanted, skip):
            found.append((separator, header))
            if header.score[:3] == (len(wanted), True, 1.0) and wanted:
                break
    # Spaces turn up in any text, so they separate only where the wanted columns say so.
    return max(
        found, key=lambda item: (*item[1].score[:2], item[0] not in SPACED, item[1].score), default=None
    )
