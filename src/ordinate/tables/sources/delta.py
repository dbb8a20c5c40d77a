"""Reads the current rows of a Delta table."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from ordinate.errors import DataError
from ordinate.tables.sources.frames.queries import Evaluated
from ordinate.tables.sources.frames.streams import packed
from ordinate.tables.sources.reader import Reader, readable
from ordinate.tables.sources.typed.formats import Lazy
from ordinate.text import how_to_install

_KIND = "a Delta table"
_READ_BY_POLARS = {"deletionVectors", "timestampNtz", "variantType", "variantType-preview"}


def delta_reader(path: Path, name: str) -> Reader:
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise DataError(f"{name} is {_KIND}, which needs deltalake. {how_to_install('delta')}") from None
    with readable(name, _KIND, DeltaError):
        try:
            table = DeltaTable(path)
            protocol = table.protocol()
            if protocol.min_reader_version == 2 or set(protocol.reader_features or ()) - _READ_BY_POLARS:
                return Queried(table, name)
        except DeltaError as error:
            if "support" not in (reason := str(error).partition("\n")[0]):
                raise
            advice = "Export it as Parquet with the program that wrote it."
            raise DataError(f"{name} is {_KIND} that deltalake cannot read: {reason}. {advice}") from error
        return Lazy(pl.scan_delta(table), name, _KIND, path)


class Queried(Evaluated):
    """Through deltalake's own engine, for what Polars cannot read, such as column mapping."""

    def __init__(self, table: Any, name: str) -> None:
        from deltalake import QueryBuilder

        self.name, self.header = name, [field.name for field in table.schema().fields]
        self.engine = QueryBuilder().register("source", table)
        self.engine.execute("SET datafusion.execution.target_partitions = 1").read_all()  # a fixed order
        self.engine.execute("SELECT * FROM source LIMIT 1").read_all()

    def _run(self, columns: Sequence[int]) -> Iterator[bytes]:
        names = [self.header[j] for j in columns]
        chosen = ", ".join('"' + name.replace('"', '""') + '"' for name in names)
        with readable(self.name, _KIND, Exception):  # the stream raises that very class
            for batch in self.engine.execute(f"SELECT {chosen} FROM source"):
                yield packed(pl.DataFrame(batch), names, self.name)
