"""Streams a table of one row for each input row: to a frame of the caller's kind, or to a file."""

import io
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import polars as pl

from ordinate.errors import DataError, OptionError
from ordinate.files import PathLike, atomic, format_for, print_utf8, refuse_overwrite
from ordinate.model.text.spreadsheet import is_formula, warn_of_formulas, without_formulas
from ordinate.scan.backends import scanned
from ordinate.scan.plans import add
from ordinate.scan.scanner import Scanner
from ordinate.tables.arrays import ArrayTable
from ordinate.tables.columns.spellings import in_days
from ordinate.tables.rebatch import BATCH_BYTES, LONG_ROW_BYTES
from ordinate.tables.sources.frames.kept import in_kind_of
from ordinate.tables.sources.opening import files_of
from ordinate.tables.table import Table
from ordinate.text import as_typed, quoted
from ordinate.xlsx import check_size, write_workbook

AnyTable = Table | ArrayTable
RowJob = Callable[[Any], tuple[pl.DataFrame, Any]]
"""Gives a batch's rows, and a summary of them that adds."""


@dataclass
class RowRequest:
    """The rows to read, which of their columns to copy, where the result goes and what does the work."""

    data: Any
    keep: Sequence[str] | str = ()
    output: PathLike | None = None
    threads: int | None = None
    scheduler: Any = None

    def __post_init__(self) -> None:
        if self.output is not None:  # refuse a format that we do not write, before any row is read
            format_for("rows", self.output)
        if not isinstance(self.keep, str):
            self.keep = list(self.keep)  # a forked child pickles it, which a dict's keys would not allow


def kept_columns(keep: Sequence[str] | str, own: Sequence[str]) -> list[str]:
    """The names as a list. None may be repeated, or be one of the output's own."""
    keep = [keep] if isinstance(keep, str) else list(keep)
    if clash := [name for i, name in enumerate(keep) if name in own or name in keep[:i]]:
        raise OptionError(
            f"{as_typed('--keep', 'keep')} would give two columns named {quoted(clash[0])}. "
            "Leave it out, or rename it."
        )
    return keep


def _finished(job: RowJob, is_csv: bool, batch: Any) -> tuple[pl.DataFrame, Any]:
    """The rows with their kept columns. The summary gains the count of cells that were changed for CSV."""
    frame, summary = job(batch)
    kept = getattr(batch, "kept", None)
    frame = frame if kept is None else kept.hstack(frame)
    frame, changed = without_formulas(frame) if is_csv else (frame, 0)
    return frame, (summary, changed)


def streamed(table: AnyTable, job: RowJob, empty: pl.DataFrame, asked: RowRequest) -> tuple[Any, Any]:
    """Return the rows, or None if they went to `output` ("-" is standard output), and the summaries' sum."""
    data, output = asked.data, asked.output
    form = None if output is None else format_for("rows", output) or "csv"
    separator = {"csv": ",", "tsv": "\t"}.get(form or "")
    job, printed = partial(_finished, job, bool(separator)), list[int]()

    def attempt(scanner: Scanner) -> tuple[Any, Any]:
        total = None

        def frames() -> Iterator[pl.DataFrame]:
            nonlocal total
            for frame, summary in scanner.each(job):
                total = add(total, summary)
                yield frame

        if output is None:
            rows = pl.concat(list(frames()) or [empty], how="vertical_relaxed")
            return in_kind_of(data, rows, table.kept), total
        if output == "-":
            _print(_as_csv(frames(), empty, ","), printed, table.name)
            return None, total
        refuse_overwrite(output, files_of(data))
        if form == "xlsx":
            _write_sheet(frames(), empty, output)
            return None, total
        with atomic(output) as file:
            if separator and not scanner.is_remote:
                file.writelines(_as_csv(frames(), empty, separator))
            else:
                total = _write_in_parts(scanner, job, empty, file, Path(output), separator)
        return None, total

    rows, total = scanned(table, attempt, asked.threads, asked.scheduler)
    summary, changed = total or (None, 0)
    if separator:
        warn_of_formulas(changed + sum(map(is_formula, empty.columns)))
    return rows, summary


def write_rows(frame: pl.DataFrame, output: PathLike) -> None:
    """A table that is already whole."""
    table = Table(frame, [])
    table.select({}, frame.columns)
    streamed(table, lambda _: (pl.DataFrame(), None), frame.clear(), RowRequest(None, output=output))


def _header(columns: list[str], separator: str) -> bytes:
    names, _ = without_formulas(pl.DataFrame([columns], orient="row"))
    return names.write_csv(include_header=False, separator=separator).encode()


def _as_csv(frames: Iterator[pl.DataFrame], empty: pl.DataFrame, separator: str) -> Iterator[bytes]:
    header = True
    for frame in frames:
        if nested := [column.name for column in frame if column.dtype.is_nested()]:
            raise OptionError(f"CSV cannot hold the column {quoted(nested[0])}. Write to a .parquet file.")
        frame = frame.with_columns(in_days(c).alias(c.name) for c in frame if c.dtype == pl.Duration)
        text = io.BytesIO()
        text.write(_header(frame.columns, separator) if header else b"")
        frame.write_csv(text, include_header=False, separator=separator)
        yield text.getvalue()
        header = False
    if header:
        yield _header(empty.columns, separator)


def _write_sheet(frames: Iterator[pl.DataFrame], empty: pl.DataFrame, output: PathLike) -> None:
    """Writing cells is slow, so the rows are first gathered and counted."""
    parts, count = [], 0
    for frame in frames:
        count += frame.height
        check_size(count, frame.width)
        if unfit := [c.name for c in frame if c.dtype.is_nested() or c.dtype == pl.Binary]:
            raise OptionError(f"Excel cannot hold the column {quoted(unfit[0])}. Write to a .parquet file.")
        parts.append(frame)
    table = pl.concat(parts or [empty], how="vertical_relaxed")
    write_workbook(output, table.columns, table.iter_rows())


def _print(pieces: Iterator[bytes], printed: list[int], source: str) -> None:
    """What is printed cannot be taken back, so a second start must repeat it exactly, and skips it."""
    try:
        for place, piece in enumerate(pieces):
            if place == len(printed):
                printed.append(hash(piece))
                print_utf8(piece)
            elif printed[place] != hash(piece):
                raise DataError(
                    f"{source}: late cells show that the rows already printed were misread. "
                    "Say how to read them with --decimal or --date-format, or write to a file with -o."
                )
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OptionError(f"Cannot write to standard output: {error.strerror or error}.") from error


def _write_part(job: RowJob, folder: str, batch: Any) -> tuple[list[str], Any]:
    frame, summary = job(batch)
    path = os.path.join(folder, f"{batch.first_row}.arrow")
    with atomic(path, durable=False) as file:
        frame.write_ipc(file)
    return [path], summary


def _group_rows(table: pl.LazyFrame, paths: list[str]) -> int | None:
    """Polars holds several row groups at once, so long rows get smaller groups than its own."""
    row_bytes = sum(map(os.path.getsize, paths)) // max(1, table.select(pl.len()).collect().item())
    return max(1, BATCH_BYTES // row_bytes) if row_bytes > LONG_ROW_BYTES else None


def _write_in_parts(
    scanner: Scanner, job: RowJob, empty: pl.DataFrame, file: IO[bytes], output: Path, separator: str | None
) -> Any:
    """Each batch is written where it is computed, in a folder beside the output, and then they are joined."""
    target = output.expanduser()
    is_device = target.exists() and not target.is_file()
    beside = None if is_device else target.resolve().parent
    with tempfile.TemporaryDirectory(prefix=".ordinate-", dir=beside) as folder:
        paths, summary = scanner.total(partial(_write_part, job, folder)) or ([], None)
        parts = [pl.scan_ipc(path, glob=False) for path in paths]
        table = pl.concat(parts, how="vertical_relaxed", parallel=False) if parts else empty.lazy()
        try:
            if separator is None:
                table.sink_parquet(file, row_group_size=_group_rows(table, paths))
            else:
                file.write(_header(table.collect_schema().names(), separator))
                file.flush()
                table.sink_csv(file, include_header=False, separator=separator)
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error).partition("\n")[0]) from error
    return summary
