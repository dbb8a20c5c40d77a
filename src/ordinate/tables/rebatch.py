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
    rest_carried: pl.DataFrame | None = None
    for frame, carried in pieces:
        rest = frame if rest is None or not rest.height else rest.vstack(frame)
        if rest_carried is None:
            rest_carried = carried
        elif carried is not None:
            rest_carried = pl.concat([rest_carried, carried], how="vertical_relaxed")
        while rest.height >= size:
            yield rest.head(size), None if rest_carried is None else rest_carried.head(size)
            rest = rest.slice(size)
            rest_carried = None if rest_carried is None else rest_carried.slice(size)
    if rest is not None and rest.height:
        yield rest, rest_carried
