"""Keeps calls working in a forked child, where Polars would wait for ever on threads that were not copied.

Once Polars has started its threads, a child made by `fork` sends each call that reads a table to a
fresh interpreter. Everywhere else the decorator only calls the function.
"""

import functools
import io
import os
import pickle
import sys
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

from ordinate.errors import OptionError, warn
from ordinate.files import print_utf8

F = TypeVar("F", bound=Callable[..., Any])


class _State:
    polars_is_running = False  # as of the last fork
    stranded = False
    helper: Any = None
    lock = threading.Lock()


def _before_fork() -> None:
    tasks = Path("/proc/self/task")
    try:
        names = [(task / "comm").read_text() for task in tasks.iterdir()] if "polars" in sys.modules else []
        _State.polars_is_running = any(name.startswith(("polars", "async-exec", "tokio")) for name in names)
    except OSError:
        _State.polars_is_running = True


def _in_child() -> None:
    _State.stranded |= _State.polars_is_running
    _State.helper = None
    _State.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)


def fork_safe(function: F) -> F:
    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if _State.stranded:
            return _call_in_helper(call, arguments, options)
        return function(*arguments, **options)

    return cast(F, call)


def _call_in_helper(function: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    import subprocess

    try:
        request = pickle.dumps((os.getcwd(), function, arguments, options))
    except (TypeError, AttributeError, pickle.PicklingError) as error:
        raise OptionError(
            "A stream cannot be read in a process forked after Polars had started. "
            "Start processes with multiprocessing.get_context('spawn')."
        ) from error
    with _State.lock:
        code = f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as f; f.serve()"
        command = [sys.executable, "-c", code]
        helper = _State.helper or subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        _State.helper = None
        assert helper.stdin and helper.stdout
        helper.stdin.write(request)
        helper.stdin.flush()
        try:
            while isinstance(answer := pickle.load(helper.stdout), bytes):  # noqa: S301 (our own child)
                print_utf8(answer)
        except BaseException:
            helper.kill()
            raise
        _State.helper = helper  # only one that has answered is fit to ask again
    result, failed, warned = answer
    for message, category in warned:
        warn(message, category)
    if failed:
        raise result
    return result


class _Relay(io.BytesIO):
    """Sends what the helper prints ahead of its answer, for the caller's own standard output."""

    def __init__(self, answers: BinaryIO) -> None:
        self._answers = answers

    def write(self, data: Any) -> int:
        pickle.dump(bytes(data), self._answers)
        self._answers.flush()
        return len(data)


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    sys.stdout = io.TextIOWrapper(_Relay(answers), "utf-8", write_through=True)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        folder, function, arguments, options = pickle.load(sys.stdin.buffer)  # noqa: S301
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                os.chdir(folder)
                outcome = function(*arguments, **options), False
            except Exception as error:
                outcome = error, True
        answers.write(pickle.dumps((*outcome, [(str(each.message), each.category) for each in caught])))
        answers.flush()
