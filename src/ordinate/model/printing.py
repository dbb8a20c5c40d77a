"""Text for a terminal, laid out for 80 columns."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Literal

from ordinate.notes import kind_of
from ordinate.text import printable

WIDTH = 80

Style = Literal["", "bold", "dim", "yellow"]
Line = tuple[str, Style]
"""Text and its style. The style shows on a terminal only."""


def wrapped(text: str, style: Style = "", first: str = "", later: str = "") -> list[Line]:
    lines = textwrap.wrap(
        printable(text), WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False
    )
    return [(line, style) for line in lines]


def formula_lines(formula: str) -> list[Line]:
    return wrapped(shortened(formula), "bold", later="    ")


def more_coefficients(count: int) -> Line:
    return f"… and {count:,} more. --json, or model.coefficients, has them all.", "dim"


def narrowed(cells: Sequence[Sequence[str]], spare: int) -> list[Sequence[str]]:
    """The header and rows, less the column at `spare` if they are too wide with it."""
    if sum(max(map(len, column)) + 2 for column in zip(*cells)) <= WIDTH + 2:
        return list(cells)
    return [[*row[:spare], *row[spare + 1 :]] for row in cells]


def grid(header: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1) -> list[Line]:
    """The first `labels` columns are flush left and the others right. A long name gets its own line."""
    from rich.cells import cell_len

    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(cell_len(row[j]) for row in cells) + 2 for j in range(1, len(header))]
    room = min(max(cell_len(row[0]) for row in cells), max(WIDTH - sum(widths), 8))
    lines: list[Line] = []
    for name, *values in cells:
        if cell_len(name) > room:
            lines += wrapped(name, later="  ")
            name = ""
        text = name + " " * (room - cell_len(name))
        for j, (value, width) in enumerate(zip(values, widths), 1):
            gap = " " * (width - 2 - cell_len(value))
            text += f"  {value}{gap}" if j < labels else f"  {gap}{value}"
        lines.append((text.rstrip(), ""))
    return [(lines[0][0], "bold"), ("─" * min(room + sum(widths), WIDTH), "dim"), *lines[1:]]


def note_lines(notes: Iterable[str]) -> list[Line]:
    # A relation starts a line of its own, so that it is seldom broken.
    parts = [
        re.split("(?<=:) ", note, maxsplit=1) if kind_of(note) == "dependence" else [note] for note in notes
    ]
    lines = [
        line
        for note in parts
        for i, part in enumerate(note)
        for line in wrapped(part, "yellow", "  " if i else "• ", "  ")
    ]
    return [("", ""), ("Notes", "bold"), *lines] if lines else []


def plain(lines: Iterable[Line]) -> str:
    return "\n".join(text for text, _ in lines)


def shortened(text: str, most: int = 400) -> str:
    return text if len(text) <= most else text[: most - 2] + " …"
