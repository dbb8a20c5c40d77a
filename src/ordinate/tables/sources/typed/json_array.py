"""Reads a JSON array of records, whole."""

import json
from collections.abc import Collection, Iterator, Sequence

import polars as pl

from ordinate import limits
from ordinate.errors import DataError, LimitError
from ordinate.tables.sources.reader import Reader, readable
from ordinate.tables.sources.series import series_of
from ordinate.tables.sources.text.lines import Lines
from ordinate.text import quoted


class JsonArray(Reader):
    """Any record may bring a column, and one that lacks a column has a gap there."""

    def __init__(self, lines: Lines, most: int | None) -> None:
        self.name, self.path = lines.name, lines.path
        content = lines.head(limits.JSON_ARRAY_BYTES + 1)
        if len(content) > limits.JSON_ARRAY_BYTES:
            raise LimitError(
                f"{self.name} is a JSON array of over {limits.JSON_ARRAY_BYTES >> 20} MB, which is too much "
                "to read whole. Write one record on each line, as jq -c '.[]' does, or save it as Parquet."
            )
        with readable(self.name, "a JSON array", ValueError, RecursionError):
            self.records = json.loads(lines.decoded(content))[:most]
        for row, record in enumerate(self.records, 1):
            if not isinstance(record, dict):
                raise DataError(
                    f"{self.name}, data row {row}: {quoted(json.dumps(record))} is not a record. "
                    'Give each row as an object, such as {"price": 12, "area": 3}.'
                )
        self.header = list({name: None for record in self.records for name in record})
        if not self.header:
            raise DataError(f"{self.name} is empty. It needs one JSON object for each row.")

    def frames(self, columns: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        with readable(self.name, "a JSON array", ValueError, RecursionError):
            cells = {str(j): series_of([row.get(self.header[j]) for row in self.records]) for j in columns}
        yield pl.DataFrame(cells)
