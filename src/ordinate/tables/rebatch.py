"""Cuts a run of frames to size."""

from collections.abc import Iterator

import polars as pl

BATCH_BYTES = 1 << 23  # of cells that are only passed through
LONG_ROW_BYTES = 1 << 9  # beyond which a count of rows is no safe measure of memory
Piece = tuple[pl.DataFrame, pl.DataFrame]  # the converted columns, and the kept ones, which may be none


def without_last_row(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    held = None
    for frame in frames:
        if frame.height:
            if held is not None:
                yield held
            held = frame
    if held is not None:
        yield held.head(-1)


def in_batches(pieces: Iterator[Piece], size: int) -> Iterator[Piece]:
    """Cut at fixed row counts, so that the same rows give the same bits in any format.

    Kept cells may be long, so a batch also ends once they fill `BATCH_BYTES`.
    """
    rest = rest_kept = pl.DataFrame()
    for frame, kept in pieces:
        rest = rest.vstack(frame) if rest.height else frame
        rest_kept = pl.concat([rest_kept, kept], how="vertical_relaxed") if rest_kept.width else kept
        while rest.height >= size:
            yield rest.head(size), rest_kept.head(size)
            rest, rest_kept = rest.slice(size), rest_kept.slice(size)
        if rest.height and rest_kept.estimated_size() >= BATCH_BYTES:
            yield rest, rest_kept
            rest = rest_kept = pl.DataFrame()
    if rest.height:
        yield rest, rest_kept
