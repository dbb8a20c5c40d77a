"""A table's whereabouts, with the options that settle how to read it."""

import codecs
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, ClassVar, Literal

import numpy as np

from ordinate.arguments import check_fields
from ordinate.errors import OptionError
from ordinate.text import as_typed, quoted


def _is_count(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and 0 <= int(value) - least < 1 << 31


@dataclass(frozen=True, eq=False)
class Source:
    """Data with reading options. Anything that takes data takes a `Source`.

    A `Source` keeps what it has read of a stream, so it can be used again where the stream cannot.

    Args:
        data: A path, glob, folder, `"-"` for standard input, list of paths, frame or stream.
        sep: The separator: one character, `"tab"` or `"spaces"`.
        decimal: The decimal mark, `"."` or `","`.
        na: Further spellings of a missing value, in text columns too.
        encoding: The text encoding.
        skip: How many rows at the top, other than the header, hold no data.
        header: Whether a row names the columns. If not, they are `V1`, `V2` and so on.
        rows: Stop after this many rows of data, in all.
        date_format: A `strftime` pattern such as `"%d/%m/%Y"`.
        sheet: A workbook's sheet, by name or by number from 1.
        last_row: Whether to `"drop"` or `"keep"` a last row that looks like a total.
        chunk_rows: Rows held in memory at a time. It changes no result.

    >>> import io, ordinate as od
    >>> file = io.BytesIO(b"y;x\\n1,5;1\\n2,5;2\\n4,5;4\\n?;5\\n")
    >>> od.fit(od.Source(file, decimal=",", na=["?"]), "y ~ x").n_dropped
    1
    """

    data: Any
    _: KW_ONLY
    sep: str | None = None
    decimal: str | None = None
    na: Any = ()
    encoding: str = "utf-8"
    skip: int = 0
    header: bool = True
    rows: int | None = None
    date_format: str | None = None
    sheet: str | int | None = None
    last_row: Literal["drop", "keep"] | None = None
    chunk_rows: int | None = None
    _in_format_2: ClassVar[bool] = False
    _spooled: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        check_fields(self)
        if not isinstance(self.na, Iterable | Real):
            raise OptionError(f"na is {self.na!r}. Give a word or a number, or a list of them.")
        sep = {"tab": "\t", "\\t": "\t", " ": "spaces"}.get(self.sep or "", self.sep)
        object.__setattr__(self, "sep", sep)
        words = [self.na] if isinstance(self.na, str | Real) else self.na
        object.__setattr__(self, "na", tuple(str(word).strip() for word in words))
        if sep not in (None, "spaces") and (len(str(sep).encode()) != 1 or sep in ('"', "\r", "\n")):
            raise self._refusal("sep", "Give one ASCII character, 'tab' or 'spaces'.")
        if self.decimal not in (None, ".", ","):
            raise self._refusal("decimal", "Give '.' or ','.")
        if self.last_row not in (None, "drop", "keep"):
            raise self._refusal("last_row", "Give 'drop' or 'keep'.")
        chunk_rows = 1 if self.chunk_rows is None else self.chunk_rows
        if not (_is_count(self.skip, least=0) and _is_count(chunk_rows, least=1)):
            skip, chunk = as_typed("--skip", "skip"), as_typed("--chunk-rows", "chunk_rows")
            raise OptionError(f"{skip} must be a whole number, 0 or more, and {chunk} 1 or more.")
        if not isinstance(self.header, bool | np.bool_):  # pandas' 0 and None mean the opposite of ours
            raise OptionError(f"header is {quoted(self.header)}. Give True or False.")
        if self.rows is not None:
            if isinstance(self.rows, bool) or not isinstance(self.rows, Integral) or self.rows < 1:
                raise self._refusal("rows", "Give a whole number, 1 or more.")
            object.__setattr__(self, "rows", int(self.rows))
        try:
            "".encode(self.encoding)
        except (LookupError, UnicodeError):
            advice = "Try cp1252 or utf-16."
            raise OptionError(f"--encoding {quoted(self.encoding)} is unknown. {advice}") from None
        object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)

    def _refusal(self, name: str, advice: str) -> OptionError:
        option = as_typed(f"--{name.replace('_', '-')}", name)
        return OptionError(f"{option} is {quoted(getattr(self, name))}. {advice}")


class Format2Source(Source):
    """Data for a model from a file of format 1 or 2, to be read as the releases of those formats did."""

    _in_format_2 = True

    @classmethod
    def of(cls, data: Any) -> Source:
        given = data if isinstance(data, Source) else Source(data)
        source = cls(**{each.name: getattr(given, each.name) for each in fields(given) if each.init})
        object.__setattr__(source, "_spooled", given._spooled)
        return source
