"""A finished table, before any format is chosen."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class PaperTable:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    footer: Sequence[Sequence[str]] = ()  # rows about whole models
    notes: Sequence[str] = ()
    name_columns: int = 1  # so many columns stand to the left, and the others to the right
