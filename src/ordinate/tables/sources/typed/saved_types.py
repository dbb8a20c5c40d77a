"""The types that a Parquet or Arrow file records beside its columns, and that a Polars scan passes over."""

import json
import re
import sys
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polars as pl

from ordinate.errors import DataError
from ordinate.tables.sources.marks import facts_of, marked, unmarked
from ordinate.tables.sources.series import arrow_levels, category, from_extension, labels_of
from ordinate.text import quoted

_ODD_OFFSET = re.compile(r"[+-]\d\d:(?!00)\d\d")
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


class SavedTypes:
    """Restores a file's columns to what the frame that was saved held."""

    def __init__(self, scan: pl.LazyFrame, path: Path, is_parquet: bool) -> None:
        self.scan, self.path, self.is_parquet = scan, path, is_parquet
        self._pandas = {column.get("field_name"): column for column in self._pandas_columns()}
        self._zones: dict[str, str] = {}
        self._levels: dict[str, pl.Series | None] = {}
        zones = [(column.get("metadata") or {}).get("timezone") for column in self._pandas.values()]
        if any(_ODD_OFFSET.fullmatch(zone or "") for zone in zones):
            self._read_in_utc()
        try:
            self.scan.collect_schema()
        except pl.exceptions.PanicException as error:
            if re.search("_interval|Union", str(error)):
                raise DataError(
                    f"{path.name} has a column of intervals or unions, which Polars cannot read from a file. "
                    "Save it without that column, or in Python pass "
                    + ("duckdb.read_parquet(path)." if is_parquet else "the table that pyarrow reads.")
                ) from None
            if "time zone" not in str(error):
                raise
            self._read_in_utc()
        if is_parquet and not self._zones:
            self._widen_int96()

    @cached_property
    def schema(self) -> pl.Schema:
        return self.scan.collect_schema()

    @property
    def header(self) -> list[str]:
        return ["" if _UNNAMED_INDEX.fullmatch(name) else name for name in self.schema]

    def restored(self, column: pl.Series) -> pl.Series:
        """The column, or a part of it, with its marks."""
        name = column.name
        if name in self._zones:
            return marked(column, zone=self._zones[name])
        if name not in self._levels:
            self._levels[name] = self._levels_of(name)
        levels = self._levels[name]
        if levels is None or levels.dtype == pl.Struct:  # not a category, though it may be bins or periods
            try:
                return from_extension(column, levels)
            except ImportError:
                where = f"{self.path.name}, column {quoted(name)}"
                raise DataError(f"{where}: pandas' periods need pandas. Run: pip install pandas") from None
        dtype, facts = facts_of(levels.dtype)
        column = unmarked(self._labels(column, unmarked(levels)).cast(dtype))
        return marked(column, **facts) if facts else column

    def cells(self, column: pl.Series) -> pl.Series:
        """As `restored`, but with no list of levels, so that the rows of several files can be joined."""
        dtype = column.dtype
        is_plain = isinstance(dtype, pl.Float64) and self._levels.get(column.name, dtype) is None
        if is_plain or dtype.is_integer() or isinstance(dtype, pl.Categorical | pl.Enum):
            return column
        column = unmarked(self.restored(column))
        return column.cast(pl.Categorical) if column.dtype == pl.Enum else column

    def _labels(self, column: pl.Series, levels: pl.Series) -> pl.Series:
        if isinstance(column.dtype, pl.Extension) and column.dtype.ext_name() == "pandas.period":
            import pandas as pd

            freq = json.loads(column.dtype.ext_metadata() or "{}")["freq"]
            ordinals = column.ext.storage()
            names = {n: str(pd.Period(ordinal=n, freq=freq)) for n in ordinals.drop_nulls().unique()}
            return ordinals.replace_strict(names, default=None, return_dtype=pl.String)
        if column.dtype.is_float():  # whether 1.0 is spelled 1 depends on all the levels, not on this part
            labels = levels.cast(pl.String)
            return column.replace_strict(labels.cast(column.dtype), labels, default=None)
        return labels_of(from_extension(column))

    def _levels_of(self, name: str) -> pl.Series | None:
        """A category's levels in its own type, or the ends of a column's bins."""
        dtype, saved = self.schema[name], self._pandas.get(name, {})
        is_declared = saved.get("pandas_type") == "categorical"
        may_be_dictionary = is_declared or dtype == pl.Categorical
        if may_be_dictionary and (levels := self._dictionary(name)) is not None:
            return levels
        is_bins = isinstance(dtype, pl.Extension) and dtype.ext_name() == "pandas.interval"
        if not (is_bins or is_declared):
            return None
        values = self.scan.select(pl.nth(self.schema.names().index(name)).unique()).collect().to_series()
        if is_bins:
            return values.ext.storage()
        if isinstance(dtype, pl.Extension):
            return category(self._labels(values.ext.storage().sort().ext.to(dtype), values), ordered=True)
        is_text = dtype in (pl.Categorical, pl.String)
        levels = category((values.cast(pl.String) if is_text else values).drop_nulls().sort(), ordered=False)
        if not (saved.get("metadata") or {}).get("ordered"):
            return levels
        if find_spec("pyarrow") and self.is_parquet:
            note = "is an ordered category, but Parquet keeps the order only of text, so its levels are "
            return marked(levels, note=note + "sorted. For another order, save it as text or in Feather.")
        note = "is an ordered category, but its levels are sorted. To read its order: pip install pyarrow"
        return marked(levels, note=note)

    def _dictionary(self, name: str) -> pl.Series | None:
        if not find_spec("pyarrow"):
            return None
        import pyarrow as pa
        import pyarrow.parquet as pq

        with pa.memory_map(str(self.path)) as file:
            if self.is_parquet:
                parquet = pq.ParquetFile(file)
                schema, batches = parquet.schema_arrow, parquet.iter_batches(columns=[name])
            elif self.path.suffix.lower() == ".arrows":
                batches = pa.ipc.open_stream(file)
                schema = batches.schema
            else:
                ipc = _opened(file)
                schema, batches = ipc.schema, map(ipc.get_batch, range(ipc.num_record_batches))
            field = schema.field(name)
            from_polars = any(key.startswith(b"_PL_") for key in field.metadata or {})
            kind = getattr(field.type, "storage_type", field.type)
            if from_polars or not pa.types.is_dictionary(kind):
                return None
            dictionaries: list[Any] = []
            for batch in batches:  # each row group has its own
                column = batch.column(name)
                dictionary = getattr(column, "storage", column).dictionary
                if not dictionaries or not dictionary.equals(dictionaries[-1]):
                    dictionaries.append(dictionary)
            if not dictionaries:
                return None
            whole = pa.concat_arrays(dictionaries)
            if isinstance(dtype := self.schema[name], pl.Extension):  # bins or periods
                labels = self._labels(pl.Series(whole).ext.to(dtype), pl.Series())
                return category(labels.unique(maintain_order=True), ordered=True)
            return arrow_levels(whole if len(dictionaries) == 1 else whole.unique(), kind.ordered)

    def _pandas_columns(self) -> list[dict[str, Any]]:
        with self.path.open("rb") as file:
            if self.is_parquet:
                text = pl.read_parquet_metadata(file).get("pandas", "")
            else:  # Polars gives no metadata of an Arrow file. It stands as JSON in the first message
                head = file.read(128)
                start = head.find(b"\xff" * 4) + 4
                head += file.read(min(int.from_bytes(head[start : start + 4], "little"), 1 << 26))
                text = head[max(0, head.find(b'{"index_columns"')) :].decode(errors="replace")
        with suppress(ValueError, KeyError, TypeError):
            return [dict(column) for column in json.JSONDecoder().raw_decode(text)[0]["columns"]]
        return []

    def _read_in_utc(self) -> None:
        """Polars cannot open a file that has a zone such as +05:30."""
        if not find_spec("pyarrow"):
            raise DataError(f"{self.path.name} has a time zone that needs pyarrow. Run: pip install pyarrow")
        import pyarrow as pa
        import pyarrow.parquet as pq

        table = pq.ParquetFile(self.path).read() if self.is_parquet else _opened(self.path).read_all()
        for j, field in enumerate(table.schema):
            if _ODD_OFFSET.fullmatch(getattr(field.type, "tz", None) or ""):
                self._zones[field.name] = field.type.tz
                table = table.set_column(j, field.name, table[j].cast(pa.timestamp(field.type.unit, "UTC")))
        self.scan = pl.DataFrame(table).lazy()

    def _widen_int96(self) -> None:
        """As nanoseconds, INT96 times outside 1678-2262 are clipped. Only they take another unit."""
        schema = dict(self.scan.collect_schema())
        for j, (name, dtype) in enumerate(schema.items()):
            if isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns":
                wider = schema | {name: pl.Datetime("us", dtype.time_zone)}
                scan = pl.scan_parquet(self.path, glob=False, hive_partitioning=False, schema=wider)
                with suppress(pl.exceptions.PolarsError):
                    scan.select(pl.nth(j)).head(1).collect()
                    self.scan, schema[name] = scan, wider[name]


def _opened(file: Any) -> Any:
    """pandas' hook for bins fails on a category of them, so such a file is opened without the hook."""
    import pyarrow as pa

    try:
        return pa.ipc.open_file(file)
    except TypeError:
        hook = sys.modules["pandas.core.arrays.arrow.extension_types"].ArrowIntervalType(pa.int64(), "left")
        pa.unregister_extension_type(hook.extension_name)
        try:
            return pa.ipc.open_file(file)
        finally:
            pa.register_extension_type(hook)
