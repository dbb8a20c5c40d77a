"""What a source knows about a column and a Polars type cannot say, carried as an extension type.

A reader's sample keeps its marks, since the sample settles the readings. Its frames do not.
"""

import json

import polars as pl

_NAME = "ordinate.mark"


def marked(series: pl.Series, **facts: str) -> pl.Series:
    """The facts are a `zone`, or a `note` that follows the column's name."""
    known = facts_of(series.dtype)[1]
    series = unmarked(series)
    return series.ext.to(pl.Extension(_NAME, series.dtype, json.dumps(known | facts)))


def facts_of(dtype: pl.DataType) -> tuple[pl.DataType, dict[str, str]]:
    """The type under the mark, and what the mark says."""
    if isinstance(dtype, pl.Extension) and dtype.ext_name() == _NAME:
        storage = pl.Series(dtype=dtype).ext.storage().dtype
        return storage, json.loads(dtype.ext_metadata() or "{}")
    return dtype, {}


def unmarked(series: pl.Series) -> pl.Series:
    return series.ext.storage() if facts_of(series.dtype)[1] else series


def without_marks(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([unmarked(column) for column in frame])


pl.register_extension_type(_NAME, pl.Extension)
