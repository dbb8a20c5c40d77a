"""A finished table, and its text as Markdown or HTML."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from ordinate.model.text.blocks import TextTable
from ordinate.model.text.html import table_html
from ordinate.text import printable

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_MARKUP = re.compile(r"[\\`*\[\]|$~^<>&]|(?<![^\W_])_|_(?![^\W_])")  # an underscore within a word is plain


@dataclass(frozen=True, kw_only=True)
class PaperTable:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    footer: Sequence[Sequence[str]] = ()  # rows about whole models
    notes: Sequence[str] = ()
    name_columns: int = 1  # so many columns stand to the left, and the others to the right


def _escaped(text: str) -> str:
    return _MARKUP.sub(lambda found: _ENTITIES.get(found[0], f"\\{found[0]}"), printable(text))


def _paragraph(notes: str) -> str:
    """At the start of a line, further marks would open a heading or a list."""
    return re.sub(r"^(\d*)([#+.)-])", r"\1\\\2", _escaped(notes).lstrip())


def markdown(table: PaperTable) -> str:
    columns = []
    for place, column in enumerate(zip(table.header, *table.rows, *table.footer)):
        title, *texts = map(_escaped, column)
        width = max(3, len(title), *map(len, texts))
        pad = str.ljust if place < table.name_columns else str.rjust
        columns.append([pad(title, width), pad(":", width, "-"), *(pad(text, width) for text in texts)])
    text = "".join(f"| {' | '.join(row)} |\n" for row in zip(*columns))
    return f"{text}\n{_paragraph(' '.join(table.notes))}\n" if table.notes else text


def html(table: PaperTable) -> str:
    text = table_html(TextTable("", table.header, [*table.rows, *table.footer])) + "\n"
    return f"{text}<p>{escape(printable(' '.join(table.notes)))}</p>\n" if table.notes else text
