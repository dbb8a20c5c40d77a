"""Cuts a run of frames to size."""

from collections.abc import Iterator

import polars as pl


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
    """Cut at fixed row counts, so that the same rows give the same bits in any format."""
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
    if rest is not None and rest.height:
        yield rest, rest_kept
