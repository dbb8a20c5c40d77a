"""A table as Markdown."""

import re

from ordinate.display.paper.table import PaperTable
from ordinate.text import printable

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_MARKUP = re.compile(r"[\\`*\[\]|$~^<>&]|(?<![^\W_])_|_(?![^\W_])")  # an underscore within a word is plain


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
