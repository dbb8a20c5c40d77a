"""The levels of crossed columns. A label is its parts between colons, as in north:2020."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from ordinate.kernels.labels import Labels
from ordinate.kernels.rows import Codes
from ordinate.tables.batch import MISSING, distinct

_SPECIAL = r"([\\:])"  # in a part these get a backslash, so that no two combinations share a label


def crossed_levels(columns: Sequence[Codes[str]]) -> Codes[str]:
    """A row that lacks any part has the missing label."""
    codes, labels = columns[0].codes, _escaped(columns[0])
    for other in columns[1:]:
        codes, present = distinct(pl.Series(codes * len(other.labels) + other.codes))
        first, second = np.divmod(present.to_numpy(), len(other.labels))
        labels = labels[first] + ":" + _escaped(other)[second]
    if labels.has_nulls():
        places, labels = distinct(labels.fill_null(MISSING))
        codes = places[codes]
    return Codes(codes, Labels(labels))


def _escaped(levels: Codes[str]) -> pl.Series:
    labels = Labels.of(levels.labels).values.cast(pl.String)
    return labels.replace(MISSING, None).str.replace_all(_SPECIAL, r"\$1")


def crossed_label(parts: Iterable[str]) -> str:
    return ":".join(re.sub(_SPECIAL, r"\\\1", part) for part in parts)


def parts_of(label: str) -> list[str]:
    return [re.sub(r"(?s)\\(.)", r"\1", part) for part in re.findall(r"(?s)(?:\\.|[^\\:])+", label)]
