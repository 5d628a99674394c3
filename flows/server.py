"""Prefect's server, for as long as a command needs one, unless the user has their own."""

import os
import select
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from topictrail.errors import InputError

_START_SECONDS = 300
_RECORDING_SECONDS = 10


def users_server() -> str | None:
    from prefect.settings import get_current_settings

    return get_current_settings().api.url


@contextmanager
def prefect_server(port: int | None = None, meanwhile: Iterable[Callable[[], Any]] = ()) -> Iterator[str]:
    """The API's address. With a `port`, a server that we start has its UI and its scheduler too.

    `meanwhile` is work that would have to be done anyway, and is done while the server starts.
    """
    from prefect.settings import PREFECT_API_URL, temporary_settings

    if own := users_server():
        with _answering(own):
            yield own
        return
    try:
        listener = socket.create_server(("127.0.0.1", port or 0))
    except OSError:
        raise InputError(
            f"Port {port} is in use. Choose another with --port, or set PREFECT_API_URL to that server."
        ) from None
    with listener, tempfile.TemporaryFile() as log:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        command = [
            sys.executable,
            "-P",
            "-m",
            "topictrail.flows.server_process",
            str(listener.fileno()),
            "full" if port else "temporary",
        ]
        # It ends when its input closes, which even a killed parent cannot fail to do.
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        ) as process:
            assert process.stdin
            assert process.stdout
            _await_start(process.stdout, log, iter(meanwhile))
            try:
                with temporary_settings({PREFECT_API_URL: f"{address}/api"}):
                    yield f"{address}/api"
            finally:
                _flush_clients()
                process.stdin.close()
                process.wait()


def await_records(flow_run: Any, tasks: int) -> None:
    """The server records tasks in the background, and loses those that it has not reached when it stops."""
    from prefect import get_client

    _flush_clients()
    finished = {
        "flow_runs": {"id": {"any_": [str(flow_run)]}},
        "task_runs": {"state": {"type": {"any_": ["COMPLETED"]}}},
    }
    deadline = time.monotonic() + _RECORDING_SECONDS
    with get_client(sync_client=True) as client:
        while client.request("POST", "/task_runs/count", json=finished).json() < tasks and time.monotonic() < deadline:
            time.sleep(0.05)


def _flush_clients() -> None:
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(timeout=_RECORDING_SECONDS)
    APILogWorker.drain_all(timeout=_RECORDING_SECONDS)


def _await_start(signal: IO[bytes], log: IO[bytes], meanwhile: Iterator[Callable[[], Any]]) -> None:
    while not select.select([signal], [], [], 0)[0] and (work := next(meanwhile, None)):
        work()
    if not select.select([signal], [], [], _START_SECONDS)[0] or not os.read(signal.fileno(), 1):
        log.seek(0)
        cause = (log.read().decode(errors="replace").strip().splitlines() or ["no answer"])[-1]
        raise InputError(f"Prefect's server did not start ({cause}). Check PREFECT_HOME, or set PREFECT_API_URL.")


@contextmanager
def _answering(address: str) -> Iterator[None]:
    """The client that asks is the one that a flow goes on to use."""
    from prefect.context import SyncClientContext

    with SyncClientContext.get_or_create() as context:
        if error := context.client.api_healthcheck():
            raise InputError(f"No Prefect server answers at {address} ({error}). Start it, or unset PREFECT_API_URL.")
        yield
