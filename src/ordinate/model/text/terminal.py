"""Draws blocks for a terminal, laid out for 80 columns."""

import re
import textwrap
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from ordinate.keywords import in_callers_terms
from ordinate.model.text.blocks import Block, Bullets, Footnote, Heading, Paragraph, TextTable, shortened
from ordinate.notes import kind_of
from ordinate.text import legible, printable

WIDTH = 80

Style = Literal["", "bold", "dim", "yellow"]
Line = tuple[str, Style]
"""Text and its style. The style shows on a terminal only."""


def as_lines(blocks: Iterable[Block]) -> list[Line]:
    """A blank line parts the blocks, but a footnote stays with its table."""
    lines: list[Line] = []
    for block in blocks:
        drawn = _drawn(block)
        if lines and drawn and not isinstance(block, Footnote):
            lines.append(("", ""))
        lines += drawn
    return lines


def narrowed(table: TextTable, spare: int) -> TextTable:
    """The table, less the column at `spare` if it is too wide with it."""
    cells = [table.header, *table.rows]
    if sum(max(map(len, column)) + 2 for column in zip(*cells)) <= WIDTH + 2:
        return table
    header, *rows = ([*row[:spare], *row[spare + 1 :]] for row in cells)
    return replace(table, header=header, rows=rows)


def _drawn(block: Block) -> list[Line]:
    match block:
        case Heading(formulas, lead):
            lines = [line for text in formulas for line in _wrapped(shortened(text), "bold", later="    ")]
            return lines + _wrapped(lead)
        case Paragraph(text):
            return _wrapped(text)
        case Footnote(text):
            return _wrapped(in_callers_terms(text), "dim")
        case Bullets(title, items, if_none):
            lines = [line for item in items for line in _bullet(in_callers_terms(item))] or _wrapped(if_none)
            return [(legible(title), "bold"), *lines] if lines else []
        case TextTable():
            return _columns(block) if block.header and block.rows else _facts(block)


def _wrapped(text: str, style: Style = "", first: str = "", later: str = "") -> list[Line]:
    text, first = legible(printable(text)), legible(first)
    lines = textwrap.wrap(text, WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)
    return [(line, style) for line in lines]


def _bullet(text: str) -> list[Line]:
    # A relation starts a line of its own, so that it is seldom broken.
    parts = re.split("(?<=:) ", text, maxsplit=1) if kind_of(text) == "dependence" else [text]
    return [line for part, lead in zip(parts, ("• ", "  ")) for line in _wrapped(part, "yellow", lead, "  ")]


def _facts(table: TextTable) -> list[Line]:
    return [
        line for label, text in table.rows for line in _wrapped(text, "", legible(label).ljust(16), " " * 16)
    ]


def _columns(table: TextTable) -> list[Line]:
    """A name that is too long for the first column gets a line of its own."""
    from rich.cells import cell_len

    header = [table.corner or table.header[0], *table.header[1:]]
    cells = [[legible(printable(cell)) for cell in row] for row in (header, *table.rows)]
    widths = [max(cell_len(row[j]) for row in cells) + 2 for j in range(1, len(header))]
    room = min(max(cell_len(row[0]) for row in cells), max(WIDTH - sum(widths), 8))
    lines: list[Line] = []
    for name, *values in cells:
        if cell_len(name) > room:
            lines += _wrapped(name, later="  ")
            name = ""
        text = name + " " * (room - cell_len(name))
        for j, (value, width) in enumerate(zip(values, widths), 1):
            gap = " " * (width - 2 - cell_len(value))
            text += f"  {value}{gap}" if j < table.name_columns else f"  {gap}{value}"
        lines.append((text.rstrip(), ""))
    return [(lines[0][0], "bold"), (legible("─") * min(room + sum(widths), WIDTH), "dim"), *lines[1:]]
