"""The levels of crossed absorbed columns. A label is its parts between colons, as in north:2020."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from ordinate.kernels.labels import Labels
from ordinate.kernels.rows import Codes
from ordinate.tables.batch import distinct


def crossed_levels(columns: Sequence[Codes[str]]) -> Codes[str]:
    codes, labels = columns[0].codes, _escaped(columns[0])
    for other in columns[1:]:
        codes, present = distinct(pl.Series(codes * len(other.labels) + other.codes))
        first, second = np.divmod(present.to_numpy(), len(other.labels))
        labels = labels[first] + ":" + _escaped(other)[second]
    return Codes(codes, Labels(labels))


def _escaped(levels: Codes[str]) -> pl.Series:
    """A part's own colons get a backslash, so that no two combinations share a label."""
    return Labels.of(levels.labels).values.cast(pl.String).str.replace_all(r"([\\:])", r"\$1")


def parts_of(label: str) -> list[str]:
    return [re.sub(r"(?s)\\(.)", r"\1", part) for part in re.findall(r"(?s)(?:\\.|[^\\:])+", label)]
