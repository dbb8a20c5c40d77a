"""A progress bar for long passes, shown only on a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")
_PATIENCE = 1.0  # seconds


def with_progress(
    items: Iterator[T], label: str, share_read: Callable[[], float], start: float
) -> Iterator[T]:
    """`start` is when the whole work began, so that many short passes get a bar too."""
    for item in items:
        yield item
        if time.monotonic() - start > _PATIENCE and sys.stderr is not None and sys.stderr.isatty():
            break
    else:
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(label), total=1.0 if share_read() else None)
        for item in items:
            bar.update(task, completed=share_read())
            yield item
