"""Cuts a table into parts that workers read for themselves, and finds where each part's rows stand."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from typing import Any

from dask import delayed

from ordinate.errors import DataError
from ordinate.scan.dask.link import Link
from ordinate.tables.arrays import ArrayBatch, ArrayTable
from ordinate.tables.sources.frames.queries import DaskFrame, Partitions
from ordinate.tables.sources.reader import Reader
from ordinate.tables.sources.text.delimited import Delimited
from ordinate.tables.sources.text.lines import count_byte
from ordinate.tables.table import Part, Table


class Sealed:
    """Keeps Dask from taking a value apart in search of tasks, as it would a tuple or a dataclass."""

    def __init__(self, value: Any) -> None:
        self.value = value


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    return delayed(function, pure=False)(*arguments)


def placed(reader: Reader) -> Any:
    """A task that gives the reader on a worker. A Dask frame's partition is computed there."""
    if isinstance(reader, Partitions):
        return task(_holding, Sealed(reader.header), *reader.partitions)
    return Sealed(reader)


def _holding(header: Sealed, *partitions: Any) -> Sealed:
    return Sealed(Partitions(header.value, partitions))


def array_batches(table: ArrayTable, link: Link) -> list[Any]:
    """A task for each run of rows that a chunk of X holds. The workers compute them once, and keep them."""
    from dask.array import asarray

    x = table.whole.predictors

    def pieces(array: Any) -> Sequence[Any]:
        if array is None:
            return [None] * len(x.chunks[0])
        chunked = asarray(array).rechunk((x.chunks[0], *array.shape[1:]))
        # Optimised one by one, X and y would each get their own run of the steps that they share.
        return list(chunked.to_delayed(optimize_graph=False).flat)

    runs = zip(x.chunks[0], accumulate(x.chunks[0], initial=0), *map(pieces, table.whole.arrays))
    return link.held([task(ArrayBatch, *arrays, start) for count, start, *arrays in runs if count])


@dataclass(frozen=True)
class _Count:
    rows: int | None  # None where the part cannot be read by itself
    quotes: int = 0


def table_parts(table: Table, link: Link) -> list[tuple[int, Part]]:
    """Each part with the number of its source. Where there are several, one pass counts their rows."""
    splits = [_held(reader, table, link).split() for reader in table.readers]
    if sum(map(len, splits)) == 1:
        return [(0, Part(splits[0][0]))]
    light = Sealed(table.without_readers())

    def counts(readers: Sequence[Reader], strict: bool = False) -> Iterator[_Count]:
        tasks = [task(_counted, light, placed(reader), strict) for reader in readers]
        return iter(link.result(link.start(task(list, tasks))) if tasks else ())

    found = counts(list(chain.from_iterable(splits)))
    sources = [_rejoined([(reader, next(found)) for reader in split]) for split in splits]
    again = counts([reader for source in sources for reader, rows in source if rows is None])
    parts: list[tuple[int, Part]] = []
    first_row = 0
    for number, source in enumerate(sources):
        sizes, row = [next(again).rows if rows is None else rows for _, rows in source], 0
        own: list[Part] = []
        for (reader, _), rows in zip(source, sizes):
            if unreadable := rows is None:
                # Only a reading from here to the end tells a fault in the file from a bad cut.
                reader = _joined(reader, source[-1][0])
                (_text_of(reader) or reader).rows_before = row
                rows = next(counts([reader], strict=True)).rows
            if rows:
                own.append(Part(reader, first_row + row, row, ends_source=False))
                row += rows
            if unreadable:
                break
        own[-1:] = [replace(part, ends_source=True) for part in own[-1:]]
        parts += [(number, part) for part in own]
        first_row += row - (row > 0 and table.source.last_row == "drop")
    return parts


def _held(reader: Reader, table: Table, link: Link) -> Reader:
    """A Dask frame is computed once, so that the count and every later pass see the same rows."""
    if not isinstance(reader, DaskFrame):
        return reader
    needed = {reader.required(name) for name in (*table.column_types, *table.kept)}
    return reader.held_by(link.client, needed or {0})


def _counted(table: Sealed, sealed: Sealed, strict: bool) -> _Count:
    reader: Reader = sealed.value
    table.value._check_unchanged(reader)
    text, rows = _text_of(reader), None
    if text is None or text.lines.span is None:
        return _Count(reader.count_rows())
    with nullcontext() if strict else suppress(DataError):  # the cut may be inside a quoted cell
        rows = reader.count_rows()
    return _Count(rows, sum(count_byte(chunk, b'"') for chunk, _ in text.lines.chunks()))


def _rejoined(parts: list[tuple[Reader, _Count]]) -> list[tuple[Reader, int | None]]:
    """A part that ends inside a quoted cell takes in the next ones, until its quotes pair up."""
    result, rest = [], iter(parts)
    for reader, count in rest:
        quotes = count.quotes if count.rows is None else 0
        while quotes % 2 and (later := next(rest, None)):
            reader, quotes = _joined(reader, later[0]), quotes + later[1].quotes
        result.append((reader, count.rows))
    return result


def _text_of(reader: Reader) -> Delimited | None:
    inner = getattr(reader, "inner", reader)  # a file under `column=value` folders is wrapped
    return inner if isinstance(inner, Delimited) else None


def _joined(first: Reader, last: Reader) -> Reader:
    """The part of a text file from the start of one part to the end of another."""
    joined = copy.deepcopy(first)
    start, end = _text_of(joined), _text_of(last)
    assert start and end and start.lines.span and end.lines.span
    start.lines = replace(start.lines, span=(start.lines.span[0], end.lines.span[1]))
    return joined
