"""Reads a typed file of long cells by bytes. Polars' stream holds whole row groups, whatever their size."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import polars as pl

from ordinate.tables.rebatch import LONG_ROW_BYTES

_PIECE_BYTES = 1 << 24
_ROWS_MEASURED = 256


def rows_in_a_piece(scan: pl.LazyFrame, total: int, parquet: Path | None) -> int | None:
    """Judged by the first rows. None if they are short."""
    varying = scan.select(pl.selectors.by_dtype(pl.String, pl.Binary) | pl.selectors.nested())
    if total <= _ROWS_MEASURED or not varying.collect_schema():
        return None
    is_heavy = parquet and parquet.stat().st_size > LONG_ROW_BYTES * total  # else pyarrow's import is spared
    first = next(pieces(varying, total, _ROWS_MEASURED, parquet if is_heavy else None))
    row_bytes = int(first.estimated_size()) // first.height
    return max(1, _PIECE_BYTES // row_bytes) if row_bytes > LONG_ROW_BYTES else None


def pieces(scan: pl.LazyFrame, total: int, rows: int, parquet: Path | None) -> Iterator[pl.DataFrame]:
    """`parquet` is the file, if the scan has all its rows.

    For each slice Polars loads a whole row group's compressed bytes, where pyarrow reads a page at a time.
    """
    schema = scan.collect_schema()
    texts = [name for name, dtype in schema.items() if dtype == pl.String]
    if not (parquet and texts and find_spec("pyarrow")):
        yield from (scan.slice(start, rows).collect() for start in range(0, total, rows))
        return
    others, start = scan.select(pl.nth([j for j, name in enumerate(schema) if name not in texts])), 0
    for text in _text_by_pages(parquet, texts, rows):
        columns = text | others.slice(start, count := len(text[texts[0]])).collect().to_dict()
        yield pl.DataFrame({name: columns[name] for name in schema})
        start += count


def _text_by_pages(path: Path, names: list[str], rows: int) -> Iterator[dict[str, pl.Series]]:
    from pyarrow import ArrowException
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            for batch in file.iter_batches(rows, columns=names, use_threads=False):
                batch.validate(full=True)  # it takes the file's word that text is UTF-8
                yield {name: pl.Series(name, batch[name]).cast(pl.String) for name in names}
    except ArrowException as error:
        raise OSError(str(error)) from error
