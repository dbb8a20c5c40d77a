"""Cuts a run of frames to size."""

from collections.abc import Iterator

import polars as pl

BATCH_BYTES = 1 << 23  # of cells that are only passed through
LONG_ROW_BYTES = 1 << 9  # beyond which a count of rows is no safe measure of memory


def without_last_row(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    held = None
    for frame in frames:
        if frame.height:
            if held is not None:
                yield held
            held = frame
    if held is not None:
        yield held.head(-1)


def in_batches(
    pieces: Iterator[tuple[pl.DataFrame, pl.DataFrame | None]], size: int
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame | None]]:
    """Cut at fixed row counts, so that the same rows give the same bits in any format.

    Kept cells may be long, so a batch also ends once they fill `BATCH_BYTES`.
    """
    rest: pl.DataFrame | None = None
    rest_kept: pl.DataFrame | None = None
    for frame, kept in pieces:
        rest = frame if rest is None or not rest.height else rest.vstack(frame)
        if rest_kept is None:
            rest_kept = kept
        elif kept is not None:
            rest_kept = pl.concat([rest_kept, kept], how="vertical_relaxed")
        while rest.height >= size:
            yield rest.head(size), None if rest_kept is None else rest_kept.head(size)
            rest = rest.slice(size)
            rest_kept = None if rest_kept is None else rest_kept.slice(size)
        if rest.height and rest_kept is not None and rest_kept.estimated_size() >= BATCH_BYTES:
            yield rest, rest_kept
            rest = rest_kept = None
    if rest is not None and rest.height:
        yield rest, rest_kept
