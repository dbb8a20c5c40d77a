"""Sorts any number of rows in bounded memory. Sorted runs of them wait on disk."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import polars as pl

from ordinate.errors import LimitError
from ordinate.tables.batch import Ints, distinct
from ordinate.tables.spool import Spool

RUN_BYTES = 1 << 25
_BLOCKS = 128  # in a run. Merging holds one block of every run
_BLOCK = "\0block"


class FrameSpool:
    """Frames that are needed again. The first `in_memory` bytes of them stay as they are."""

    def __init__(self, frames: Iterable[pl.DataFrame] = (), in_memory: int = RUN_BYTES) -> None:
        self._held: list[pl.DataFrame | int] = []
        self._room, self._disk = in_memory, Spool(share=0.9)
        for frame in frames:
            self.append(frame)

    def append(self, frame: pl.DataFrame) -> None:
        self._room -= int(frame.estimated_size())
        try:
            held = frame if self._room > 0 else self._disk.append(frame.write_ipc_stream(None).getbuffer())
            self._held.append(held)
        except OSError as error:
            raise LimitError(
                f"Sorting the rows by time needs more room in {tempfile.gettempdir()} ({error.strerror}). "
                "Set TMPDIR to a larger disk."
            ) from None

    def __len__(self) -> int:
        return len(self._held)

    def __getitem__(self, place: int) -> pl.DataFrame:
        held = self._held[place]
        return pl.read_ipc_stream(self._disk[held]) if isinstance(held, int) else held

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return map(self.__getitem__, range(len(self)))


def sorted_frames(frames: Iterable[pl.DataFrame], by: Sequence[str]) -> Iterator[pl.DataFrame]:
    """The last of `by` must tell all the rows apart. Nulls come last. Rows in order need no sorting."""
    held, last, frames = FrameSpool(), list[pl.DataFrame](), iter(frames)
    column = pl.col(by[-1])
    rises = column > column.shift()
    for column in map(pl.col, reversed(by[:-1])):
        rises = (column > column.shift()) | ((column == column.shift()) & rises)
    for frame in frames:
        keys = pl.concat([*last, frame.select(by)])
        if not keys.select(rises.slice(1).fill_null(False).all()).item():
            frames = chain(iter(held), [frame], frames)
            del held  # so that its room is freed once it has been read
            yield from _merged(frames, by)
            return
        held.append(frame)
        last = [keys.tail(1)]
    yield from held


def _merged(frames: Iterable[pl.DataFrame], by: Sequence[str]) -> Iterator[pl.DataFrame]:
    """The runs' blocks are read back in the order of their first rows.

    Whatever sorts before the first row of the latest block is then in its final place.
    """
    blocks, firsts = FrameSpool(in_memory=0), list[pl.DataFrame]()
    for run, is_last in _runs(frames):
        run = _sorted(run, by)
        if is_last and not firsts:
            yield run
            return
        size = run.height // _BLOCKS + 1
        firsts.append(_copied(run.select(by).gather_every(size)))
        for block in run.iter_slices(size):
            blocks.append(block)
    if not firsts:
        return
    order = _sorted(pl.concat(firsts).with_row_index(_BLOCK), by)
    rest, read = run.clear(), 0
    for run, is_last in _runs((blocks[place] for place in order[_BLOCK]), _BLOCKS):
        read += _BLOCKS
        run = _sorted(pl.concat([rest, run]), by)
        settled = run.height if is_last else run[by[-1]].index_of(order[by[-1]][read - 1]) or 0
        rest = _copied(run.slice(settled))
        yield run.head(settled)


def _sorted(frame: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """By one whole number for each row, which takes a fraction of the time of comparing several columns."""
    keys = np.zeros(frame.height, np.int64)
    for name in by:
        ranks = _ranks(frame[name])
        size = int(ranks.max(initial=0)) + 1
        if int(keys.max(initial=0)) >= (1 << 62) // size:
            keys = _ranks(pl.Series(keys))
        keys = keys * size + ranks
    return frame.rechunk()[np.argsort(keys)]


def _ranks(column: pl.Series) -> Ints:
    """Small whole numbers in the order of the values, with nulls last."""
    if column.dtype == pl.String:
        codes, labels = distinct(column.fill_null(""))
        ranks = np.argsort(labels.arg_sort().to_numpy()).take(codes)
    else:
        values = column.fill_null(0).to_numpy()
        if np.abs(values).max(initial=0) < 1 << 31 and (values == (whole := values.astype(np.int64))).all():
            ranks = whole - whole.min(initial=0)
        else:
            ranks = np.unique(values, return_inverse=True)[1]
    return np.where(column.is_null().to_numpy(), ranks.max() + 1, ranks) if column.has_nulls() else ranks


def _copied(frame: pl.DataFrame) -> pl.DataFrame:
    """So that it does not keep a whole run alive."""
    return pl.read_ipc_stream(frame.write_ipc_stream(None).getvalue())


def _runs(frames: Iterable[pl.DataFrame], count: int | None = None) -> Iterator[tuple[pl.DataFrame, bool]]:
    """The frames joined up to `RUN_BYTES`, or `count` at a time; and whether that is the last of them."""
    held, size = list[pl.DataFrame](), 0.0
    for frame in frames:
        if len(held) == count if count else size >= RUN_BYTES:
            run, held, size = pl.concat(held), [], 0
            yield run, False
        held.append(frame)
        size += frame.estimated_size()
    if held:
        yield pl.concat(held), True
