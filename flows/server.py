"""Prefect's server, for as long as a command needs one, unless the user has their own.

This is the one module that uses names outside Prefect's public interface: `create_app` and `EventsWorker`.
Run as a program, it is that server.
"""

import gc
import os
import re
import select
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import httpx
from prefect import get_client
from prefect.context import FlowRunContext, TaskRunContext
from prefect.logging.handlers import APILogHandler
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from topictrail.errors import InputError
from topictrail.tasks.analytics import analytics_off

_START_SECONDS = 300
_RECORDING_SECONDS = 10


def users_server() -> str | None:
    """Return the server that the user names, or else the one that their own flow is running on."""
    context = FlowRunContext.get() or TaskRunContext.get()
    return get_current_settings().api.url or (str(context.client.api_url).rstrip("/") if context else None)


@contextmanager
def prefect_server(
    port: int | None = None, meanwhile: Callable[[], Any] = lambda: None, reports: Sequence[Path] = ()
) -> Iterator[str]:
    """Yield the API's address. With a `port`, a server that we start has its UI and its scheduler too.

    It then serves the `reports` of some workspaces as well. `meanwhile` is called while the server starts.
    """
    with analytics_off(), _no_proxy_for_loopback():
        if address := users_server():
            _check_access(address)
            yield address
        else:
            with _own_server(port, meanwhile, reports) as address, temporary_settings({PREFECT_API_URL: address}):
                _check_access(address)
                yield address


def _check_access(address: str) -> None:
    shown = re.sub(r"//[^/]*@", "//", address)
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            cause = str(error).replace(address, shown).partition("\n")[0]
            raise InputError(f"No Prefect server answers at {shown} ({cause}). Start it, or unset PREFECT_API_URL.")
        try:
            client.request("POST", "/flows/count", json={})
        except httpx.HTTPStatusError as refusal:
            raise InputError(
                f"The Prefect server at {shown} refused a request ({refusal.response.status_code}). If it wants a "
                "password, set PREFECT_API_AUTH_STRING to USER:PASSWORD, or set PREFECT_API_KEY."
            ) from None


@contextmanager
def _no_proxy_for_loopback() -> Iterator[None]:
    """Prefect's clients would send even their calls to this machine to `http_proxy`."""
    before = {name: os.environ.get(name) for name in ("no_proxy", "NO_PROXY")}
    os.environ.update(
        dict.fromkeys(
            before,
            "*"
            if "*" in before.values()
            else ",".join([*filter(None, set(before.values())), "127.0.0.1", "localhost"]),
        )
    )
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({name: value} if value is not None else {})


def await_records(flow_run: Any, tasks: int) -> None:
    """Wait until the server has recorded a run's tasks. It works in the background, and a stop loses the rest."""
    _flush_clients()
    finished = {
        "flow_runs": {"id": {"any_": [str(flow_run)]}},
        "task_runs": {"state": {"type": {"any_": ["COMPLETED"]}}},
    }
    deadline = time.monotonic() + _RECORDING_SECONDS
    with get_client(sync_client=True) as client:
        while client.request("POST", "/task_runs/count", json=finished).json() < tasks and time.monotonic() < deadline:
            time.sleep(0.05)


@contextmanager
def _own_server(port: int | None, meanwhile: Callable[[], Any], reports: Sequence[Path]) -> Iterator[str]:
    try:
        listener = socket.create_server(("127.0.0.1", port or 0))
    except OSError:
        raise InputError(
            f"Port {port} is in use. Choose another with --port, or set PREFECT_API_URL to that server."
        ) from None
    address, settings = f"http://127.0.0.1:{listener.getsockname()[1]}", get_current_settings()
    defaults = {
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": address,  # By default any web page may call the API.
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_ENABLED": str(bool(port)),
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": settings.server.ui.static_directory or str(settings.home / "ui"),
    }
    with (
        listener,
        tempfile.TemporaryFile() as log,
        # It ends when its input closes, which even a killed parent cannot fail to do.
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno()), "full" if port else "temporary", *reports],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=defaults | dict(os.environ),
            pass_fds=[listener.fileno()],
            start_new_session=True,
        ) as process,
    ):
        assert process.stdout
        meanwhile()
        _await_start(process.stdout, log)
        try:
            yield f"{address}/api"
        finally:
            _flush_clients()


def _flush_clients() -> None:
    from prefect.events.worker import EventsWorker

    EventsWorker.drain_all(timeout=_RECORDING_SECONDS)
    APILogHandler().flush()


def _await_start(signal: IO[bytes], log: IO[bytes]) -> None:
    if not select.select([signal], [], [], _START_SECONDS)[0] or not os.read(signal.fileno(), 1):
        log.seek(0)
        cause = (log.read().decode(errors="replace").strip().splitlines() or ["no answer"])[-1]
        raise InputError(f"Prefect's server did not start ({cause}). Check PREFECT_HOME, or set PREFECT_API_URL.")


def _serve(descriptor: int, temporary: bool, reports: list[str]) -> None:
    """Serve on the socket that the parent hands over, say so on the output, and stop when the input closes."""
    ready = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.disable()  # Until it is up: starting makes millions of objects, and no garbage.
    import uvicorn
    from filelock import FileLock
    from prefect.server.api.server import create_app
    from starlette.middleware.trustedhost import TrustedHostMiddleware

    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    starting = FileLock(home / "topictrail-start.lock", thread_local=False)  # Two first runs would race to migrate.

    def announce() -> None:
        while not server.started:
            time.sleep(0.02)
        gc.freeze()
        gc.enable()
        starting.release()
        os.write(ready, b"!")

    starting.acquire()
    app: Any = create_app(ephemeral=temporary, final=True)
    if reports:
        from topictrail.flows.reports import with_reports

        app = with_reports(list(map(Path, reports)), app)
    app = TrustedHostMiddleware(app, ["127.0.0.1", "localhost"])
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="on"))
    threading.Thread(target=announce, daemon=True).start()
    server.run([socket.socket(fileno=descriptor)])


def _end_with_parent() -> None:
    """Exit at once: what is committed is safe in SQLite, and a graceful stop takes seconds."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2] == "temporary", sys.argv[3:])
