"""R quotes all text but not its NA, so in such a file a bare NA is missing and "NA" is Namibia.

Neither parser tells which cells had quotes. So a quoted NA is disguised for them, and then restored.
"""

import re

import polars as pl

_LOOKED_AT = 1 << 16  # characters
_IN_QUOTES = re.compile(r'"[^"]*(?:""[^"]*)*"')
_NO_TEXT = re.compile(r"\b(?:NA|NaN|Inf|TRUE|FALSE|true|false)\b|(?<=\d)[eETZ]")
_DISGUISE = "N\x01A"


def quotes_its_text(above: str, data: str) -> bool:
    """Whether quotes stand where nothing calls for them, and no word in the first rows of data lacks them."""
    rows = data[: data.rfind("\n", 0, _LOOKED_AT)] if len(data) > _LOOKED_AT else data
    cells = (found[0][1:-1] for found in _IN_QUOTES.finditer(above + rows))
    if not any(re.fullmatch(r"[\w.-]+", cell) for cell in cells):
        return False
    bare = _IN_QUOTES.sub(" ", rows).partition('"')[0]  # the last row may be cut inside a cell
    return not re.search(r"[^\W\d_]", _NO_TEXT.sub("", bare))


def is_in(chunk: bytes) -> bool:
    return b"NA" in b'"'.join(chunk.split(b'"')[::2])  # every other stretch lies between quotes


def holds_na(frame: pl.DataFrame) -> bool:
    return any((column == "NA").any() for column in frame if column.dtype == pl.String)


def disguised(chunk: bytes) -> bytes:
    return chunk.replace(b'"NA"', f'"{_DISGUISE}"'.encode())


def restored(frame: pl.DataFrame) -> pl.DataFrame:
    text = pl.col(pl.String)
    return frame.with_columns(pl.when(text != "NA").then(text.str.replace_all(_DISGUISE, "NA", literal=True)))
