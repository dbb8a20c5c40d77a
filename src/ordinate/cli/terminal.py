"""Results to standard output, warnings and errors to standard error, and the exit status."""

from __future__ import annotations

import io
import json
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ordinate.errors import ConvergenceError, OrdinateError, OrdinateWarning
from ordinate.files import printing
from ordinate.text import IN_COMMAND, LEGIBLE, printable

if TYPE_CHECKING:
    import polars as pl

    from ordinate.model.text.blocks import Block

BAD_INPUT, NOT_CONVERGED, INTERRUPTED, PIPE_CLOSED, TERMINATED = 2, 3, 130, 141, 143


def choose_encodings() -> None:
    """A terminal has its own encoding. A file or a pipe gets UTF-8, where Windows would pick a code page."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors=LEGIBLE)


@printing()
def _print_blocks(blocks: Sequence[Block]) -> None:
    from ordinate.model.text.terminal import as_lines

    lines = as_lines(blocks)
    if not sys.stdout.isatty():
        print("\n".join(text for text, _ in lines))
        return
    from rich.console import Console
    from rich.text import Text

    Console().print(Text("\n").join(Text(text, style) for text, style in lines), soft_wrap=True)


@printing()
def _print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_result(result: Any, as_json: bool) -> None:
    if as_json:
        _print_json(result.to_dict())
    else:
        _print_blocks(result._blocks("terminal"))


def print_table(
    table: pl.DataFrame,
    as_json: bool,
    model: Any = None,
    caption: str = "",
    holds: Any = None,
    below: Sequence[Block] = (),
) -> None:
    from ordinate.model.answer_summary import answer_blocks
    from ordinate.model.frames import strict

    if as_json:
        _print_json(strict(table.to_dicts()))
    else:
        _print_blocks([*answer_blocks(table, model, caption, holds), *below])


def _print_error(kind: str, message: object) -> None:
    print(f"{kind}: " + "\n".join(map(printable, str(message).split("\n"))), file=sys.stderr)


class _Terminated(KeyboardInterrupt):
    """SIGTERM, raised so that it unwinds the work as Ctrl-C does."""


def _terminate(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not cut the cleaning short
    raise _Terminated


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Only the main thread may set a handler, and one that the caller chose is left alone."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def reporting() -> Iterator[None]:
    """A user's mistake ends in a message and a status, never in a traceback."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", OrdinateWarning)
        warnings.showwarning = lambda message, *_, **__: _print_error("Warning", message)
        outside = IN_COMMAND.set(True)
        try:
            with _unwinding_on_sigterm():
                yield
        except OrdinateError as error:
            _print_error("Error", error)
            sys.exit(NOT_CONVERGED if isinstance(error, ConvergenceError) else BAD_INPUT)
        except MemoryError:
            advice = "Lower --chunk-rows or --threads, or use fewer terms."
            _print_error("Error", f"There is not enough memory. {advice}")
            sys.exit(BAD_INPUT)
        except KeyboardInterrupt as stop:
            _print_error("Interrupted", "any earlier output file is untouched.")
            sys.exit(TERMINATED if isinstance(stop, _Terminated) else INTERRUPTED)
        except OSError as error:
            if not isinstance(error, BrokenPipeError):
                subject = error.filename or "Cannot write the result"
                _print_error("Error", f"{subject}: {error.strerror or error}.")
            if sys.stdout is sys.__stdout__:  # or Python would complain again as it flushes on exit
                os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            sys.exit(PIPE_CLOSED if isinstance(error, BrokenPipeError) else BAD_INPUT)
        finally:
            IN_COMMAND.reset(outside)
