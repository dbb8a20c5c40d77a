"""The connection to a Dask cluster, and what can go wrong with it."""

import pkgutil
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
from distributed import Client, KilledWorker

from ordinate.errors import OptionError
from ordinate.text import listed, quoted

CONNECT_SECONDS = 4.0
FIRST_WORKER_SECONDS = 8.0
NO_WORKER_SECONDS = 60.0  # in mid-pass: long enough for a lost worker to be started again
ADAPTIVE_SECONDS = 900.0  # an adaptive cluster may have to queue for its machines
# A job may hold a large model or the first rows' cells. That is not the user's to mend.
_LARGE_GRAPHS = {"distributed.admin.large-graph-warning-threshold": "1GB"}


class Link:
    def __init__(self, client: Any) -> None:
        self.client, self.name = client, f"the Dask scheduler at {client.scheduler.address}"
        self._summons: Any = None

    def _patience(self, seconds: float) -> float:
        adaptive = getattr(getattr(self.client, "cluster", None), "_adaptive", None)
        return ADAPTIVE_SECONDS if adaptive and adaptive.periodic_callback else seconds

    def held(self, tasks: list[Any]) -> list[Any]:
        """The same tasks, computed once in one graph. The workers keep the results while these live."""
        with dask.config.set(_LARGE_GRAPHS):
            return list(self.client.persist(tasks)) if tasks else []

    def threads(self) -> int:
        return int(sum(self.client.nthreads().values()))

    def start(self, task: Any) -> Any:
        """A future of a delayed task. Its graph stays with the scheduler, so lost work is done again."""
        with dask.config.set(_LARGE_GRAPHS):
            return self.client.compute(task)

    def result(self, future: Any) -> Any:
        """Wait for as long as the cluster has workers. An error of the task's own is raised as it was."""
        try:
            staffed = time.monotonic()
            while not future.done():
                with suppress(TimeoutError):
                    future.exception(timeout=1)  # waits, and fetches nothing
                if future.done() or self.threads():
                    staffed = time.monotonic()
                elif time.monotonic() - staffed > self._patience(NO_WORKER_SECONDS):
                    raise OptionError(f"All the workers of {self.name} have gone. Start some, and run again.")
            if future.status != "error":
                return future.result()
            error = future.exception()
        except (CancelledError, OSError) as lost:
            raise OptionError(f"Lost {self.name} in mid-pass. Start it, and run again.") from lost
        if isinstance(error, KilledWorker):
            raise OptionError(
                f"Several workers of {self.name} died on the same part of the data. "
                "Give them more memory or fewer threads; their logs say more."
            ) from error
        raise error

    def check(self) -> None:
        """Every process needs this release: the scheduler too, since it unpacks the tasks."""
        # An adaptive cluster starts no worker until there is work.
        self._summons = None if self.threads() else self.client.submit(abs, 0, pure=False)
        try:
            self.client.wait_for_workers(1, timeout=self._patience(FIRST_WORKER_SECONDS))
        except TimeoutError:
            advice = f"Start some with: dask worker {self.client.scheduler.address}"
            raise OptionError(f"There are no workers on {self.name}. {advice}") from None
        # A function of the standard library can be run where this package is missing.
        ask = pkgutil.resolve_name, "ordinate:__version__"
        own, found = ask[0](ask[1]), self.client.run(*ask, on_error="return")
        try:
            found["the scheduler"] = self.client.run_on_scheduler(*ask)
        except ImportError as error:
            found["the scheduler"] = error
        # A worker that has just died is no reason to stop: the others take its share.
        odd = {place: got for place, got in found.items() if got != own and not isinstance(got, OSError)}
        if odd:
            states = (
                f"{place} cannot import it" if isinstance(got, Exception) else f"{place} has {got}"
                for place, got in sorted(odd.items())
            )
            raise OptionError(
                f"The cluster needs ordinate {own} everywhere, but {listed(states, 4)}. "
                "Run there, in a clone of that release: pip install '.[dask]'"
            )


@contextmanager
def connected(scheduler: Any) -> Iterator[Link]:
    """`scheduler` is an address, a cluster or a client. A client that the caller made is left open."""
    with ExitStack() as stack:
        client = scheduler
        if not isinstance(scheduler, Client):
            address = getattr(scheduler, "scheduler_address", scheduler)
            if not isinstance(address, str) or ":" not in address:
                advice = "Give a Dask client, or an address such as tcp://HOST:8786."
                raise OptionError(f"The scheduler is {quoted(scheduler)}. {advice}")
            try:
                client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError, RuntimeError) as error:
                raise OptionError(
                    f"Cannot reach a Dask scheduler at {quoted(address)}. Check the address, which "
                    "`dask scheduler` prints as it starts, or leave --scheduler out to work in local threads."
                ) from error
            stack.callback(client.close)
        if client.status != "running" or client.asynchronous:
            raise OptionError("The Dask client is closed or asynchronous. Give an open, blocking one.")
        link = Link(client)
        link.check()
        yield link
