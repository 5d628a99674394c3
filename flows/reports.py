"""Serve the reports of some workspaces on loopback, so that a run in Prefect's UI can link to its own."""

import hmac
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import uvicorn
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from topictrail.tasks.ui import report_token
from topictrail.workspace.folder import Workspace

# The sandbox gives a report an origin of its own, away from Prefect's API.
_HEADERS = {
    "Content-Security-Policy": "sandbox allow-scripts",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
}


def with_reports(workspaces: list[Path], otherwise: ASGIApp) -> ASGIApp:
    """Answer /reports/TOKEN/RELEASE, where the release is a number or `latest`."""

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        asked = re.fullmatch(r"/reports/([0-9a-f]+)/([0-9]{1,9}|latest)", scope.get("path", ""))
        await (_report(workspaces, *asked.groups()) if asked else otherwise)(scope, receive, send)

    return app


@contextmanager
def serving_reports(workspaces: list[Path], ports: list[int]) -> Iterator[str]:
    """Yield the address of a server of reports alone, on the first of some ports that is free, or else on any."""
    for port in [*ports, 0]:
        with suppress(OSError):
            listener = socket.create_server(("127.0.0.1", port))
            break
    app = TrustedHostMiddleware(
        with_reports(workspaces, PlainTextResponse("Not found", 404)), ["127.0.0.1", "localhost"]
    )
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, lifespan="off"))
    threading.Thread(target=server.run, args=[[listener]], daemon=True).start()
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True


def _report(workspaces: list[Path], token: str, release: str) -> Response:
    for workspace in map(Workspace, workspaces):
        if workspace.exists and hmac.compare_digest(token, report_token(workspace)):
            folder = workspace.path / ("latest" if release == "latest" else f"releases/{int(release):06}")
            if (report := folder / "report.html").is_file():
                return FileResponse(report, headers=_HEADERS)
            return PlainTextResponse(
                "This release is not kept. End the address with /latest for the latest, if there is one.", 404
            )
    return PlainTextResponse("Not found", 404)
